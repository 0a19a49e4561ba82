//! What gpuplan put at a destination. With one listing, a receipt shows which files are still as they were sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::artifact::Version;
use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::stack::{Folder, Stack};
use crate::util::digest::Digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub destination: Location,
    /// What the files are as a whole: a content digest, or the attempt that was published.
    pub subject: String,
    pub files: BTreeMap<String, Sent>,
    /// What an upload was about to write, and may have. Version 1 noted only paths, which prove nothing.
    #[serde(default)]
    pub sending: BTreeMap<String, Sending>,
    /// The attempt that was published before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub size: u64,
    pub version: Version,
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sending {
    pub digest: Digest,
    /// The file that was there before.
    pub replaces: Option<Version>,
}

impl Record for Receipt {
    const FORMAT_VERSION: u32 = 2;
}

impl Receipt {
    /// Of a transfer that has ended.
    pub fn new(destination: &Location, subject: String, files: BTreeMap<String, Sent>) -> Self {
        Self { destination: destination.clone(), subject, files, sending: BTreeMap::new(), replaced: None }
    }

    pub fn location(stack: &Stack, destination: &Location) -> Location {
        stack.folder(Folder::Receipts).join(format!("{}.json", Digest::of_json(destination).half()))
    }
}
