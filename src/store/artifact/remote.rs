//! Lists the files in S3 or HDFS that jobs use in place.

use anyhow::Result;

use super::remote_state::RemoteState;
use crate::model::artifact::{Content, Globs, Listing, RemoteFiles, digest_of_listing, is_marker};
use crate::store::Storage;
use crate::util::digest::Digest;

impl RemoteFiles {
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

    /// Of the files that a job finds here beside an upload's own, if there are any.
    pub fn digest_of_others(&self, remote_state: &RemoteState, content: &Content) -> Option<Digest> {
        let mut others = remote_state.files.clone();
        others.retain(|path, _| {
            !(content.files.contains_key(path) || remote_state.is_own(path) || is_marker(path) || self.excludes(path))
        });
        (!others.is_empty()).then(|| digest_of_listing(&others))
    }
}
