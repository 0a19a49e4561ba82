//! An attempt's name is printed, and is part of its results' paths. Were it the plain start of a run key that a weak
//! secret went into, anyone who has the blueprint could find that secret by trying.

use serde::{Deserialize, Serialize};

use super::AttemptId;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::stack::{Folder, SALT_FILE, Stack};
use crate::util::digest::Digest;

/// A job gets one when it first runs in a blueprint that has secrets, and keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Salt {
    salt: String,
}

impl Record for Salt {
    const FORMAT_VERSION: u32 = 1;
}

impl Salt {
    pub fn new(random: [u8; 16]) -> Self {
        Self { salt: hex::encode(random) }
    }

    pub fn location(stack: &Stack, job: &str) -> Location {
        stack.folder(Folder::Runs).join(job).join(SALT_FILE)
    }

    pub fn digest(&self, text: &str) -> Digest {
        Digest::of_json(&(&self.salt, text))
    }

    pub fn name(&self, plain: &AttemptId) -> AttemptId {
        AttemptId::new(plain.number, &self.digest(plain.key()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_salt_gives_the_same_names() {
        let salt = Salt::decode(br#"{"format_version": 1, "salt": "000102030405060708090a0b0c0d0e0f"}"#).unwrap();
        assert_eq!(salt.name(&"3-9f86d081884c7d65".parse().unwrap()).to_string(), "3-2a965321d1a235f8");
    }
}
