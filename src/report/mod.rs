//! A run as one HTML page that loads nothing and runs nothing. The two `read`s do the I/O.
//!
//! maud escapes whatever is put into the page, so only the style sheet goes in as it is.

mod chart;
mod job;
mod price;
mod timeline;
mod training;
mod wording;

use anyhow::Result;
use jiff::Timestamp;
use maud::{DOCTYPE, PreEscaped, html};

use self::job::Section;
pub use self::price::Price;
use self::timeline::Stretch;
use self::wording::{lasting, moment};
use crate::failure::{self, Cause};
use crate::run::{Entry, Placement, Span, Status, Timeline};
use crate::secrets::Secrets;
use crate::stack::Stack;
use crate::text::{counted, printable};
use crate::world::World;

/// Near the start of every page.
pub const GENERATOR: &str = r#"<meta name="generator" content="gpuplan">"#;

const LOG_BYTES: u64 = 16 << 10;

pub struct JobRun {
    attempt: Entry,
    spans: Vec<Span>,
    /// Its end.
    log: String,
    cause: Option<Cause>,
    pub published: Option<String>,
    pub out_of_date: Option<String>,
}

impl JobRun {
    pub async fn read(world: &World, attempt: Entry) -> Result<Self> {
        let log = attempt.at.log(&world.stack);
        let (spans, tail) =
            tokio::try_join!(Timeline::spans_of(world, &attempt.at), world.storage.tail(&log, LOG_BYTES))?;
        let tail = tail.unwrap_or_default();
        let text = String::from_utf8_lossy(&tail);
        // Half a line could hold a secret without the name that gives it away.
        let log = if tail.len() as u64 == LOG_BYTES { text.split_once('\n').unwrap_or_default().1 } else { &text };
        let cause = match &attempt.outcome {
            Some(outcome) => failure::of_attempt(world, &attempt.at, outcome).await,
            None => None,
        };
        let log = world.secrets.in_log_of(attempt.claim.as_ref()).mask(log);
        Ok(Self { attempt, spans, log, cause, published: None, out_of_date: None })
    }

    fn kind(&self) -> Option<&str> {
        self.attempt.claim.as_ref()?.key_inputs.0.get("kind")?.as_str()
    }

    fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.attempt
            .claim
            .iter()
            .flat_map(|claim| claim.key_inputs.0.keys())
            .filter(|path| path.starts_with("jobs."))
            .map(String::as_str)
    }

    fn run_times(&self) -> Option<(Timestamp, Timestamp)> {
        let outcome = self.attempt.outcome.as_ref()?;
        outcome.started_at.zip(outcome.finished_at)
    }
}

pub struct Page<'a> {
    pub stack: &'a Stack,
    pub jobs: &'a [JobRun],
    pub not_run: &'a [String],
    pub price: Price,
    pub secrets: &'a Secrets,
    pub written_at: Timestamp,
}

impl Page<'_> {
    pub fn html(&self) -> String {
        let &Self { stack, jobs, secrets, written_at, .. } = self;
        let stretches = Stretch::all(jobs, written_at);
        let succeeded = jobs.iter().filter(|job| job.attempt.status == Status::Succeeded).count();
        let places: indexmap::IndexSet<String> =
            jobs.iter().filter_map(|job| job.attempt.placement().map(Placement::describe)).collect();
        let places = printable(&secrets.mask_prose(&Vec::from_iter(places).join(" and ")));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    (PreEscaped(GENERATOR))
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (stack.label()) ": gpuplan report" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header {
                        h1 { (stack.name) @if let Some(name) = &stack.environment { " " span.status.plain { (name) } } }
                        p.note { (counted(jobs.len(), "job")) @if !places.is_empty() { " on " (places) } }
                        @for job in self.not_run { p.reason.plain { "jobs." (job) " has not run with these settings." } }
                        dl.tiles {
                            div { dt { "Succeeded" } dd { (succeeded) " of " (jobs.len() + self.not_run.len()) } }
                            @if !stretches.is_empty() {
                                div { dt { "Time" } dd { (lasting(stretches.iter().map(Stretch::seconds).sum())) } }
                            }
                            div { dt { "Cost" } dd { (self.price.amount) } }
                        }
                        p.note { (self.price.basis) }
                    }
                    @if !stretches.is_empty() {
                        section { h2 { "Timeline" } @for stretch in &stretches { (stretch.draw()) } }
                    }
                    @for job in jobs { (Section { job, stack, secrets }.draw()) }
                    footer.note { "Written by gpuplan " (env!("CARGO_PKG_VERSION")) " at " (moment(written_at)) }
                }
            }
        };
        page.into_string() + "\n"
    }
}
