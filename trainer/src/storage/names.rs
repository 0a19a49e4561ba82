//! Which names in a folder count, and which a glob matches.

use crate::error::{Error, Result};

/// Whether a name inside a folder is a writer's bookkeeping, such as `_SUCCESS` or `.part-0.crc`.
pub(crate) fn is_bookkeeping(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("_$folder$")
}

/// The folders of `pattern` before its first wildcard, with their final slash; `None` if it has no wildcard.
pub(super) fn literal_folders(pattern: &str) -> Option<&str> {
    let literal = &pattern[..pattern.find(['*', '?', '['])?];
    Some(&literal[..literal.rfind('/').map_or(0, |slash| slash + 1)])
}

pub(super) fn invalid_glob(cause: glob::PatternError) -> Error {
    Error::new(format!("no such file, and not a valid glob ({})", cause.msg))
}

/// A glob for a store that has none of its own.
pub(super) struct Glob(glob::Pattern);

impl Glob {
    const OPTIONS: glob::MatchOptions = glob::MatchOptions {
        case_sensitive: true,
        require_literal_separator: true,
        require_literal_leading_dot: false,
    };

    pub fn new(pattern: &str) -> Result<Self> {
        glob::Pattern::new(pattern.trim_end_matches('/')).map(Self).map_err(invalid_glob)
    }

    /// Whether it matches the file, or a folder above it.
    pub fn selects(&self, file: &str) -> bool {
        let folders = file.match_indices('/').map(|(slash, _)| &file[..slash]);
        folders.chain([file]).any(|path| self.0.matches_with(path, Self::OPTIONS))
    }

    /// False if nothing in `folder` can be selected, so that it need not be listed.
    pub fn reaches_into(&self, folder: &str) -> bool {
        let matches = |(pattern, name)| glob::Pattern::new(pattern).map_or(true, |pattern| pattern.matches(name));
        self.0.as_str().split('/').take_while(|&pattern| pattern != "**").zip(folder.split('/')).all(matches)
    }
}
