//! Files in S3 or HDFS that jobs use in place.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::listing::Listing;
use crate::model::location::Location;
use crate::util::digest::Digest;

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

    pub fn digest_of_included(&self, listing: &Listing) -> Digest {
        let mut included = listing.clone();
        included.retain(|path, _| !self.excludes(path));
        digest_of_listing(&included)
    }

    pub fn excludes(&self, path: &str) -> bool {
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
