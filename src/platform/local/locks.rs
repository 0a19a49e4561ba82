//! Files that their owner keeps locked. The kernel lets go of a lock however its process ends, and wakes those who wait.

use std::fs::{File, TryLockError};
use std::io;
use std::io::ErrorKind;
use std::path::Path;

/// `None` if there is no such file.
pub fn open(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

pub fn is_held(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub async fn released(file: File) -> io::Result<()> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // These waits last for hours, and would use up tokio's pool of blocking threads.
    std::thread::Builder::new().spawn(move || sender.send(file.lock_shared()))?;
    receiver.await.map_err(io::Error::other)?
}
