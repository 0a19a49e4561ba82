//! Files in S3 or HDFS that jobs use in place.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Content, Globs, RemoteState};
use crate::digest::Digest;
use crate::store::{Listing, Location, Storage};

/// A file, or some of the files of a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteFiles {
    pub location: Location,
    /// Globs. Without any, every file is included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<Location>,
}

impl RemoteFiles {
    pub fn new(location: Location, include: Vec<String>) -> Self {
        Self { location, include, exclude: Vec::new() }
    }

    pub fn is_same_place(&self, other: &Self) -> bool {
        (&self.location, &self.include) == (&other.location, &other.include)
    }

    pub fn overlaps(&self, other: &Location) -> bool {
        self.location.is_within(other) || other.is_within(&self.location)
    }

    /// Fails if the folder has more than `limit` files.
    pub async fn list(&self, storage: &Storage, limit: usize) -> Result<Listing> {
        let at = &self.location;
        // With rights over one prefix only, S3 refuses a missing file instead of saying that it is missing.
        let file = if at.key().is_empty() { Ok(Listing::new()) } else { storage.list_as(at, false).await };
        let folder = storage.list_at_most(at, limit);
        let mut listing = match file {
            Ok(file) if !file.is_empty() => file,
            Ok(_) => folder.await?,
            Err(refusal) => folder.await.ok().filter(|folder| !folder.is_empty()).ok_or(refusal)?,
        };
        let globs = Globs::new(&self.include)?;
        listing.retain(|path, _| globs.choose(path.as_ref()) && !self.excludes(path));
        Ok(listing)
    }

    pub fn digest_of_included(&self, listing: &Listing) -> Digest {
        let mut included = listing.clone();
        included.retain(|path, _| !self.excludes(path));
        digest_of_listing(&included)
    }

    /// Of the files that a job finds here beside an upload's own, if there are any.
    pub fn digest_of_others(&self, remote_state: &RemoteState, content: &Content) -> Option<Digest> {
        let mut others = remote_state.files.clone();
        others.retain(|path, _| {
            !(content.files.contains_key(path) || remote_state.is_own(path) || is_marker(path) || self.excludes(path))
        });
        (!others.is_empty()).then(|| digest_of_listing(&others))
    }

    fn excludes(&self, path: &str) -> bool {
        self.exclude.iter().any(|excluded| self.location.join(path).is_within(excluded))
    }
}

/// What Hadoop's committers leave beside a table. It holds no data.
pub fn is_marker(path: &str) -> bool {
    let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name == "_SUCCESS"
        || ["_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || (name.starts_with('.') && name.ends_with(".crc"))
}

/// Stands for the content of the listed files.
pub fn digest_of_listing(listing: &Listing) -> Digest {
    let files = listing.iter().filter(|(path, _)| !is_marker(path));
    Digest::of_json(&Vec::from_iter(files.map(|(path, entry)| (path, entry.size, &entry.version))))
}
