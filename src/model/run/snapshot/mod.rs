//! What the remote files of a job were before and after an attempt. No I/O.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::model::artifact::{Entry, Listing, RemoteFiles, digest_of_listing, is_marker};
use crate::model::location::Location;
use crate::util::digest::Digest;

/// A data lake's root in an argument must not make every plan list the lake.
const MAX_UNDECLARED_FILES: usize = 50_000;

/// Remote files that a job uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    #[serde(flatten)]
    pub files: RemoteFiles,
    pub access: Access,
    /// The overlapping places that other jobs name, and so may write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared: Vec<Location>,
    /// For an input that is expected to grow. Only the files that were planned are watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grows: Option<Growing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growing {
    pub artifact: String,
    /// The record of the files that were planned.
    pub file_set: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// An input whose content is in the run key.
    Pinned,
    /// An input that is written earlier in the same apply, so that the plan cannot know its content.
    Read,
    /// A URI in plain text.
    ReadOrWrite,
}

impl Watch {
    pub fn limit(&self) -> usize {
        if self.access == Access::ReadOrWrite { MAX_UNDECLARED_FILES } else { usize::MAX }
    }

    /// Whether a node notes how much is there once the job has succeeded.
    pub fn is_measured(&self) -> bool {
        let RemoteFiles { location, include, exclude } = &self.files;
        self.access == Access::ReadOrWrite && !location.key().is_empty() && include.is_empty() && exclude.is_empty()
    }

    fn digest_of_unshared(&self, listing: &Listing) -> Digest {
        let mut unshared = listing.clone();
        unshared.retain(|path, _| !self.shared.iter().any(|place| self.files.location.join(path).is_within(place)));
        digest_of_listing(&unshared)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    content: Digest,
    /// Of the times as well, which tell that a file was replaced and then put back.
    writes: Digest,
    newest: Option<Timestamp>,
}

impl Snapshot {
    pub fn of(listing: &Listing) -> Self {
        let content = digest_of_listing(listing);
        let writes = Digest::of_json(&(&content, Vec::from_iter(times(listing))));
        Self { content, writes, newest: times(listing).max() }
    }
}

fn times(listing: &Listing) -> impl Iterator<Item = Timestamp> {
    listing.iter().filter(|(path, _)| !is_marker(path)).filter_map(|(_, entry)| entry.modified)
}

pub fn written_until(listing: &Listing, end: Option<Timestamp>) -> Listing {
    let mut listing = listing.clone();
    listing.retain(|_, entry| end.is_none() || entry.modified <= end);
    listing
}

/// The files as they were when an attempt was claimed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Before {
    #[serde(flatten)]
    pub watch: Watch,
    /// `None` if they could not be listed.
    pub snapshot: Option<Snapshot>,
}

/// The files as an attempt left them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct After {
    #[serde(flatten)]
    pub watch: Watch,
    snapshot: Snapshot,
    unshared: Digest,
    pub written: Written,
}

/// How many of the files were written while the attempt ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Written {
    Nothing,
    Some,
    All,
}

/// Another job of the stack that names a place.
pub struct Writer {
    pub place: Location,
    pub started_at: Option<Timestamp>,
    /// Nobody has changed the place since.
    pub is_as_left: bool,
}

/// Why a success cannot be taken at its word.
#[derive(Debug, PartialEq, Eq)]
pub enum Objection {
    /// An input changed under it.
    Changed(String),
    /// An input has been replaced, and nobody looked at it between the attempt's end and then.
    Unverifiable(String),
}

impl Before {
    pub fn has_files(&self) -> bool {
        self.snapshot.as_ref().is_some_and(|before| before.newest.is_some())
    }

    pub fn is_as(&self, left: &After) -> bool {
        self.snapshot.as_ref().is_some_and(|before| before.content == left.snapshot.content)
    }

    pub fn has_content(&self, now: &Listing) -> bool {
        self.snapshot.as_ref().is_some_and(|before| before.content == digest_of_listing(now))
    }

    pub fn is_untouched(&self, now: &Listing) -> bool {
        self.snapshot == Some(Snapshot::of(now))
    }

    /// `is_late` says that the attempt did not end just now. Then only the files' times tell what came after it.
    pub fn compare(&self, now: &Listing, outcome: &Outcome, is_late: bool) -> Result<Option<After>, Objection> {
        let (Self { watch, snapshot: before }, location) = (self, &self.watch.files.location);
        let end = outcome.finished_at.filter(|_| is_late);
        let left = written_until(now, end);
        let (after, is_untouched_since) = (Snapshot::of(&left), left.len() == now.len());
        let is_changed = !self.is_untouched(&left);
        let has_new_files = before.as_ref().is_none_or(|before| after.newest > before.newest);
        let is_since_start =
            |time: Timestamp| outcome.started_at.is_none_or(|start| time.as_second() >= start.as_second());
        let written = match watch.access {
            Access::Pinned if !is_changed => return Ok(None),
            Access::Pinned if is_late && !(has_new_files && end.is_some()) => {
                let reason = format!("{location} has been written since the plan, so it may have read another version");
                return Err(Objection::Unverifiable(reason));
            }
            Access::Pinned => {
                let hint = "if the job writes there, move its output";
                return Err(Objection::Changed(format!("{location} changed after the plan was made ({hint})")));
            }
            Access::Read if is_changed && outcome.started_at.is_some_and(|start| after.newest > Some(start)) => {
                return Err(Objection::Changed(format!("{location} changed while the job read it")));
            }
            Access::ReadOrWrite if is_changed && has_new_files && after.newest.is_some_and(is_since_start) => {
                let is_new = |time| is_since_start(time) && before.as_ref().is_none_or(|old| Some(time) > old.newest);
                if is_untouched_since && times(&left).all(is_new) { Written::All } else { Written::Some }
            }
            Access::Read | Access::ReadOrWrite => Written::Nothing,
        };
        let mut after = After { written, ..After::unchanged(watch, &left) };
        // A deletion leaves no time. If nothing else has changed, it may have come after the attempt.
        if let Some(before) = before.as_ref().filter(|_| is_late && is_changed && !has_new_files) {
            after.snapshot = before.clone();
        }
        Ok(Some(after))
    }
}

impl After {
    pub fn unchanged(watch: &Watch, listing: &Listing) -> Self {
        let (snapshot, unshared) = (Snapshot::of(listing), watch.digest_of_unshared(listing));
        Self { watch: watch.clone(), snapshot, unshared, written: Written::Nothing }
    }

    /// For a place from which files were deleted before anyone had listed it. No listing is then as it was left.
    pub fn with_unknown_content(self) -> Self {
        Self { snapshot: Snapshot { content: Digest::of("unknown"), ..self.snapshot }, ..self }
    }

    /// A folder that held only the job's own files is no input, so others may add to it.
    fn still_counts(&self, now: &Listing) -> Listing {
        written_until(now, self.snapshot.newest.filter(|_| self.written == Written::All))
    }

    pub fn is_intact(&self, now: &Listing) -> bool {
        self.is_exactly(&self.still_counts(now))
    }

    pub fn is_exactly(&self, now: &Listing) -> bool {
        digest_of_listing(now) == self.snapshot.content
    }

    /// The same for `watch`, or `None` if the files have changed other than by `writers`.
    pub fn renew(&self, watch: &Watch, now: &Listing, writers: &[Writer]) -> Option<Self> {
        let now = self.still_counts(now);
        let is_excused = || {
            let is_theirs = |(path, entry): (&String, &Entry)| {
                let (file, time) = (watch.files.location.join(path), entry.modified.map(Timestamp::as_second));
                let may_have_written = |writer: &Writer| {
                    file.is_within(&writer.place) && time >= writer.started_at.map(Timestamp::as_second)
                };
                is_marker(path) || entry.modified <= self.snapshot.newest || writers.iter().any(may_have_written)
            };
            writers.iter().any(|writer| writer.is_as_left)
                && self.watch.digest_of_unshared(&now) == self.unshared
                && now.iter().all(is_theirs)
        };
        (self.is_intact(&now) || is_excused()).then(|| Self { written: self.written, ..Self::unchanged(watch, &now) })
    }
}

#[cfg(test)]
mod tests;
