//! How much a job had left when it succeeded. Its node notes this, since after `--detach` nothing else looks until the
//! next command, and a deletion leaves no trace.

use serde::{Deserialize, Serialize};

use super::{Claim, Watch};
use crate::model::record::Record;

/// In bytes, at the least: a node looks at only so many files. `None` where it could not look.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sizes {
    /// The output folder's, then each [measured](Watch::is_measured) place's.
    pub sizes: Vec<Option<u64>>,
}

impl Record for Sizes {
    const FORMAT_VERSION: u32 = 1;
}

impl Sizes {
    pub fn of_output(&self) -> Option<u64> {
        *self.sizes.first()?
    }

    pub fn at(&self, claim: &Claim, watch: &Watch) -> Option<u64> {
        // Trials run side by side, so one may have counted another's temporary files.
        let measured = claim.watched.iter().filter(|before| claim.trial.is_none() && before.watch.is_measured());
        *measured.zip(self.sizes.iter().skip(1)).find(|(before, _)| before.watch == *watch)?.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let sizes = Sizes::decode(br#"{"format_version": 1, "sizes": [12, null]}"#).unwrap();
        assert_eq!((sizes.of_output(), sizes.sizes[1]), (Some(12), None));
    }
}
