//! The note of why an attempt has not started. Its supervisor keeps it locked for as long as it is true.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::locks;

const NOTE_FILE: &str = "waiting.json";
/// Ignored by default, so it does no harm should the process id be of another machine or container.
pub const WAKE_SIGNAL: Signal = Signal::URG;

#[derive(Serialize, Deserialize)]
struct Note {
    supervisor: i32,
    reason: String,
}

pub struct Waiting<'a> {
    work: &'a Path,
    locked: Option<File>,
}

impl<'a> Waiting<'a> {
    pub fn new(work: &'a Path) -> Self {
        Self { work, locked: None }
    }

    /// A note that cannot be written is no reason to fail the job.
    pub fn because(&mut self, reason: String) {
        self.locked = self.write(&Note { supervisor: std::process::id().cast_signed(), reason }).ok();
    }

    fn write(&self, note: &Note) -> io::Result<File> {
        let draft = self.work.join(NOTE_FILE).with_extension("new");
        let mut file = File::create(&draft)?;
        file.lock()?;
        file.write_all(&serde_json::to_vec(note)?)?;
        fs::rename(draft, self.work.join(NOTE_FILE))?;
        Ok(file)
    }
}

/// With its file, while it is true.
fn read(work: &Path) -> Option<(Note, File)> {
    let file = File::open(work.join(NOTE_FILE)).ok().filter(|file| locks::is_held(file).unwrap_or(false))?;
    Some((serde_json::from_reader(io::BufReader::new(&file)).ok()?, file))
}

pub fn reason(work: &Path) -> Option<String> {
    read(work).map(|(note, _)| note.reason)
}

/// Has a waiting supervisor look for its cancel marker now. Another user's finds it at its next look.
pub fn wake(work: &Path) {
    if let Some(supervisor) = read(work).and_then(|(note, _)| Pid::from_raw(note.supervisor.max(0))) {
        let _ = kill_process(supervisor, WAKE_SIGNAL);
    }
}

/// Returns once the attempt no longer waits for the reason that was `shown`.
pub async fn changed(work: &Path, shown: &str) {
    if let Some((_, file)) = read(work).filter(|(note, _)| note.reason == shown) {
        let _ = locks::released(file).await;
    }
}
