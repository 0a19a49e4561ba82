//! What is known of a file without its content.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::util::digest::Digest;

/// Starts the name of a file that is still being written. Hadoop, Spark and the trainer skip names with a leading dot.
pub const DRAFT_PREFIX: &str = ".gpuplan-draft-";

/// Changes whenever the object does: an ETag, or a file's size and time.
pub type Version = String;

#[derive(Clone, Debug)]
pub struct Entry {
    pub size: u64,
    pub version: Version,
    /// The content's digest, where it is known without reading the content.
    pub digest: Option<Digest>,
    /// When it was last written, by its server's clock. Unlike an ETag, this changes if the same bytes are put back.
    pub modified: Option<Timestamp>,
}

/// Entries by their path below the listed folder.
pub type Listing = BTreeMap<String, Entry>;

/// A file of this machine, as it was when it was fingerprinted.
#[derive(Clone, Debug)]
pub struct LocalFile {
    pub path: PathBuf,
    pub size: u64,
    pub digest: Digest,
}

impl LocalFile {
    /// What was planned is what is sent.
    pub fn confirm(&self, read: &Digest) -> Result<()> {
        ensure!(*read == self.digest, "{} changed after the plan was made: apply again", self.path.display());
        Ok(())
    }
}
