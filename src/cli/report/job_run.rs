//! What the page shows of one attempt.

use anyhow::Result;
use jiff::Timestamp;

use crate::engine::publication::Publication;
use crate::engine::{Entry, failure};
use crate::model::failure::Cause;
use crate::model::run::{Leaderboard, Span, Timeline};
use crate::platform::World;

const LOG_BYTES: u64 = 16 << 10;

pub struct JobRun {
    pub attempt: Entry,
    pub spans: Vec<Span>,
    /// Its end.
    pub log: String,
    pub cause: Option<Cause>,
    pub publication: Publication,
    pub leaderboard: Option<Leaderboard>,
    pub out_of_date: Option<String>,
}

impl JobRun {
    pub async fn read(world: &World, attempt: Entry) -> Result<Self> {
        let log = attempt.at.log(&world.stack);
        let (spans, tail) =
            futures::try_join!(Timeline::spans_of(world, &attempt.at), world.storage.tail(&log, LOG_BYTES))?;
        let tail = tail.unwrap_or_default();
        let text = String::from_utf8_lossy(&tail);
        // Half a line could hold a secret without the name that gives it away.
        let log = if tail.len() as u64 == LOG_BYTES { text.split_once('\n').unwrap_or_default().1 } else { &text };
        let cause = match &attempt.outcome {
            Some(outcome) => failure::of_attempt(world, &attempt.at, outcome).await,
            None => None,
        };
        let log = world.secrets.in_log_of(attempt.claim.as_ref()).mask(log);
        Ok(Self {
            attempt,
            spans,
            log,
            cause,
            publication: Publication::default(),
            leaderboard: None,
            out_of_date: None,
        })
    }

    pub fn kind(&self) -> Option<&str> {
        self.attempt.claim.as_ref()?.key_inputs.0.get("kind")?.as_str()
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.attempt
            .claim
            .iter()
            .flat_map(|claim| claim.key_inputs.0.keys())
            .filter(|path| path.starts_with("jobs."))
            .map(String::as_str)
    }

    pub fn run_times(&self) -> Option<(Timestamp, Timestamp)> {
        let outcome = self.attempt.outcome.as_ref()?;
        outcome.started_at.zip(outcome.finished_at)
    }
}
