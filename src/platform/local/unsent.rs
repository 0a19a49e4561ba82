//! A success whose result is still on this machine.
//!
//! The store may be out of reach when a long job ends, or the credentials may have expired. The next command that follows
//! or stops the attempt then starts its supervisor once more, only to send the result.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;

use super::{TASK_FILE, is_supervised, read_outcome, spawn_supervisor};
use crate::model::run::Outcome;

const UNSENT_FILE: &str = "unsent.json";
/// The same, once the second try has begun. There is no third, so that a store which refuses ends the attempt.
const RESUMED_FILE: &str = "resumed.json";

/// A note that cannot be written is no reason to hold the result back.
pub fn note(work: &Path, outcome: &Outcome) {
    let _ = serde_json::to_vec(outcome).map(|json| fs::write(work.join(UNSENT_FILE), json));
}

pub fn forget(work: &Path) {
    let _ = fs::remove_file(work.join(UNSENT_FILE));
}

pub fn is_waiting(work: &Path) -> bool {
    read_outcome(&work.join(UNSENT_FILE)).is_some()
}

pub fn resume(work: &Path) -> Result<()> {
    if is_supervised(work)? != Some(false) || !is_waiting(work) {
        return Ok(());
    }
    let task = File::open(work.join(TASK_FILE))?;
    task.lock()?;
    // Another command may have been first.
    match fs::rename(work.join(UNSENT_FILE), work.join(RESUMED_FILE)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.map_err(Into::into).and_then(|()| spawn_supervisor(work, task)),
    }
}

/// The outcome that [`resume`] has started this supervisor for.
pub fn resumed(work: &Path) -> Option<Outcome> {
    read_outcome(&work.join(RESUMED_FILE))
}
