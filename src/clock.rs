//! Time, behind a trait so that a simulation can supply it. Waits use tokio's timer, which a simulation can pause.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

/// Paces a poll: quick at first, then ever slower, so that a wait overshoots by at most a tenth.
#[derive(Clone, Copy)]
pub struct Pace {
    started: Instant,
    shortest: Duration,
    longest: Duration,
}

impl Pace {
    pub fn between(shortest: Duration, longest: Duration) -> Self {
        Self { started: Instant::now(), shortest, longest }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn interval(&self) -> Duration {
        (self.elapsed() / 10).clamp(self.shortest, self.longest)
    }

    pub async fn pause(&self) {
        tokio::time::sleep(self.interval()).await;
    }
}
