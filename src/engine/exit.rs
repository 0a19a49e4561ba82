use std::process::ExitCode;

use crate::model::saved_plan::Stale;
use crate::store::LockHeld;

/// The exit statuses. They are public.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Changes = 2,
    JobFailed = 3,
    Stale = 4,
    Locked = 5,
    Interrupted = 130,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        match error {
            _ if error.is::<LockHeld>() => Self::Locked,
            _ if error.is::<Stale>() => Self::Stale,
            _ => Self::Error,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
