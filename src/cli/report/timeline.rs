//! What happened when: the applies' operations, and each attempt's wait and run.

use jiff::Timestamp;
use maud::{Markup, html};

use super::job_run::JobRun;
use super::wording::{lasting, moment};
use crate::model::run::{Activity, Span, Status, WAITING_FOR_JOBS};
use crate::util::text::printable;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Bar {
    /// What the rows are sorted by. It keeps a job's wait above its run.
    order: Timestamp,
    from: Timestamp,
    to: Timestamp,
    address: String,
    doing: &'static str,
    class: &'static str,
}

/// Bars that belong on one axis. Jobs that ran days apart would leave each other no room.
pub struct Stretch {
    from: Timestamp,
    to: Timestamp,
    bars: Vec<Bar>,
}

impl Stretch {
    pub fn all(jobs: &[JobRun], now: Timestamp) -> Vec<Self> {
        let mut each: Vec<Self> = jobs.iter().filter_map(|job| Self::of(bars(job, jobs, now))).collect();
        each.sort_by_key(|stretch| stretch.from);
        let mut joined: Vec<Self> = Vec::new();
        for mut stretch in each {
            stretch.bars.extend(joined.pop_if(|last| last.to >= stretch.from).into_iter().flat_map(|last| last.bars));
            joined.extend(Self::of(stretch.bars));
        }
        joined
    }

    fn of(mut bars: Vec<Bar>) -> Option<Self> {
        bars.sort();
        bars.dedup();
        Some(Self { from: bars.iter().map(|bar| bar.from).min()?, to: bars.iter().map(|bar| bar.to).max()?, bars })
    }

    pub fn seconds(&self) -> f64 {
        self.to.duration_since(self.from).as_secs_f64()
    }

    pub fn draw(&self) -> Markup {
        let percent = |from: Timestamp, to: Timestamp| {
            format!("{:.2}%", 100.0 * to.duration_since(from).as_secs_f64() / self.seconds().max(1e-9))
        };
        html! {
            p.note { (lasting(self.seconds())) " from " (moment(self.from)) }
            .timeline {
                @for Bar { from, to, address, doing, class, .. } in &self.bars {
                    span.name { code { (printable(address)) } " " (doing) }
                    span.track { i class=(class) style={ "left:" (percent(self.from, *from)) ";width:" (percent(*from, *to)) } {} }
                    span.figure { (lasting(to.duration_since(*from).as_secs_f64())) }
                }
            }
        }
    }
}

fn bars(job: &JobRun, all: &[JobRun], now: Timestamp) -> Vec<Bar> {
    let of_operation = |span: &Span| {
        let (doing, class) = match span.activity {
            Activity::Upload => ("upload", "s2"),
            Activity::Provision => ("provisioning", "s1"),
            Activity::Publish => ("publishing", "s2"),
            Activity::Teardown => ("teardown", "s3"),
            Activity::Follow | Activity::Other => return None,
        };
        let class = if span.failed { "bad" } else { class };
        Some(Bar {
            order: span.started_at,
            from: span.started_at,
            to: span.finished_at.max(span.started_at),
            address: span.address.clone(),
            doing,
            class,
        })
    };
    job.spans.iter().filter_map(of_operation).chain(own_bars(job, all, now).unwrap_or_default()).collect()
}

fn own_bars(job: &JobRun, all: &[JobRun], now: Timestamp) -> Option<Vec<Bar>> {
    let (claim, status) = (job.attempt.claim.as_ref()?, job.attempt.status);
    let address = job.attempt.at.address();
    // A node's clock need not agree with this machine's.
    let bar = |from: Timestamp, to: Timestamp, doing, class| Bar {
        order: from,
        from,
        to: to.max(from),
        address: address.clone(),
        doing,
        class,
    };
    let class = match status {
        Status::Succeeded | Status::Running => "s0",
        Status::Pending | Status::Skipped => "",
        _ => "bad",
    };
    let Some((started, finished)) = job.run_times().filter(|_| status != Status::Skipped) else {
        let followed = job.spans.iter().filter(|span| span.activity == Activity::Follow && span.address == address);
        let last_seen = if status.is_live() { now } else { followed.map(|span| span.finished_at).max()? };
        let doing = match status {
            Status::Running => "under way",
            Status::Pending | Status::Skipped => "waiting",
            _ => "until it ended",
        };
        return Some(vec![bar(claim.claimed_at, last_seen, doing, class)]);
    };
    let is_behind_another = |other: &JobRun| {
        other.attempt.at != job.attempt.at
            && other.run_times().is_some_and(|(_, end)| (claim.claimed_at..=started).contains(&end))
    };
    let follows = job
        .dependencies()
        .any(|needed| job.spans.iter().any(|span| span.activity == Activity::Follow && span.address == needed));
    let wait = claim.placement.describe_wait(follows || all.iter().any(is_behind_another));
    let wait = wait.map(|label| (label, if label == WAITING_FOR_JOBS { "" } else { "s1" }));
    let doing = match job.kind() {
        Some("train") => "training",
        Some("predict") => "predicting",
        _ => "running",
    };
    let start = started.max(claim.claimed_at);
    let run = bar(start, start.checked_add(finished.duration_since(started)).ok()?, doing, class);
    Some(
        wait.map(|(doing, class)| Bar { order: start, ..bar(claim.claimed_at, start, doing, class) })
            .into_iter()
            .chain([run])
            .collect(),
    )
}
