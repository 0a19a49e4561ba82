//! A job declares that a result exists for its run key. This is what follows from that.

use super::{Attempt, JobHistory, Status};
use crate::util::digest::Digest;

#[derive(Debug)]
pub enum Decision<'a> {
    Done(&'a Attempt),
    Attach(&'a Attempt),
    Run {
        /// The newest attempt that had this same key.
        previous: Option<&'a Attempt>,
    },
    /// It may have run already, so running it again is the user's choice.
    Unknown(&'a Attempt),
}

impl<'a> Decision<'a> {
    /// The attempt that it rests on, if any has the key.
    pub fn attempt(&self) -> Option<&'a Attempt> {
        match *self {
            Self::Done(attempt) | Self::Attach(attempt) | Self::Unknown(attempt) => Some(attempt),
            Self::Run { previous } => previous,
        }
    }
}

/// `can_go_on` says whether a live attempt's compute is staying.
pub fn decide<'a>(
    history: &'a JobHistory,
    key: &Digest,
    rerun: bool,
    can_go_on: impl Fn(&Attempt) -> bool,
) -> Decision<'a> {
    let has_key = history.has_key(key);
    let with_key = || history.attempts.iter().rev().filter(|attempt| has_key(attempt));
    let previous = with_key().next();
    let success = with_key().find(|attempt| attempt.status == Status::Succeeded);
    match (previous, success.filter(|success| success.out_of_date.is_none())) {
        (Some(live), _) if !rerun && live.status.is_live() && live.out_of_date.is_none() && can_go_on(live) => {
            Decision::Attach(live)
        }
        (_, Some(success)) if !rerun => Decision::Done(success),
        (Some(lost), _) if !rerun && lost.status == Status::Unknown => Decision::Unknown(lost),
        _ => Decision::Run { previous },
    }
}
