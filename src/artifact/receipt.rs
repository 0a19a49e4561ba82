//! What gpuplan put at a destination. With one listing, a receipt shows which files are still as they were sent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::stack::{Folder, Stack};
use crate::store::{Entry, Listing, LocalFile, Location, Record, Storage, Version};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub destination: Location,
    /// What the files are as a whole: a content digest, or the attempt that was published.
    pub subject: String,
    pub files: BTreeMap<String, Sent>,
    /// Paths that a transfer was about to write, and may have.
    pub pending: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub size: u64,
    pub version: Version,
    pub digest: Option<Digest>,
}

impl Record for Receipt {
    const FORMAT_VERSION: u32 = 1;
}

impl Receipt {
    pub fn location(stack: &Stack, destination: &Location) -> Location {
        stack.folder(Folder::Receipts).join(format!("{}.json", Digest::of_json(destination).half()))
    }
}

/// What is at a destination now.
#[derive(Clone, Debug)]
pub struct Holdings {
    pub receipt: Option<Receipt>,
    /// A digest is filled in where it is vouched for.
    pub files: Listing,
    /// The place is named after its content, so a file that is there at all is the right one.
    pub is_addressed_by_content: bool,
}

impl Holdings {
    pub fn empty(stack: &Stack, destination: &Location) -> Self {
        let is_addressed_by_content = destination.is_within(&stack.folder(Folder::Uploads));
        Self { receipt: None, files: Listing::new(), is_addressed_by_content }
    }

    pub async fn observe(storage: &Storage, stack: &Stack, destination: &Location, is_folder: bool) -> Result<Self> {
        let files = storage.list_as(destination, is_folder).await?;
        let mut holdings = Self { files, ..Self::empty(stack, destination) };
        if !holdings.is_addressed_by_content {
            holdings.receipt = storage.read(&Receipt::location(stack, destination)).await?;
        }
        for (path, sent) in holdings.receipt.iter().flat_map(|receipt| &receipt.files) {
            if let Some(entry) = holdings.files.get_mut(path).filter(|entry| entry.version == sent.version) {
                entry.digest = sent.digest.clone();
            }
        }
        Ok(holdings)
    }

    /// The entry at `path`, if it is known to hold the same bytes as `file`.
    pub fn matching(&self, path: &str, file: &LocalFile) -> Option<&Entry> {
        let is_same = |entry: &&Entry| self.is_addressed_by_content || entry.digest.as_ref() == Some(&file.digest);
        self.files.get(path).filter(|entry| entry.size == file.size).filter(is_same)
    }

    /// Whether gpuplan sent this file and nobody has touched it since. It may delete no other.
    pub fn is_own(&self, path: &str) -> bool {
        self.receipt.as_ref().zip(self.files.get(path)).is_some_and(|(receipt, entry)| {
            receipt.pending.contains(path) || receipt.files.get(path).is_some_and(|sent| sent.version == entry.version)
        })
    }

    pub fn own_files(&self) -> impl Iterator<Item = (&str, &Version)> {
        self.files.iter().filter(|(path, _)| self.is_own(path)).map(|(path, entry)| (path.as_str(), &entry.version))
    }

    pub fn is_intact_copy_of(&self, subject: &str) -> bool {
        let is_intact =
            |receipt: &Receipt| receipt.subject == subject && receipt.files.len() == self.own_files().count();
        self.receipt.as_ref().is_some_and(is_intact)
    }
}
