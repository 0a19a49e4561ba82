use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::args::InputArgs;
use super::console::read_identity;
use super::runs::Run;
use super::terminal::{print, print_json, warn};
use super::{Exit, Format};
use crate::clients::world_of;
use crate::engine::activity::Activity;
use crate::engine::current::{Current, read_history};
use crate::engine::idle::IdleCluster;
use crate::engine::publication::Publication;
use crate::engine::{Checked, Entry, StrandedCompute};
use crate::model::compute::{Access, ComputeState, LiveCompute, Stranded};
use crate::model::run::{Leaderboard, Status};
use crate::model::secrets::Secrets;
use crate::model::stack::Stack;
use crate::platform::World;
use crate::store::Lease;
use crate::util::text::layout::{hourly, length, moment, wrap};
use crate::util::text::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the status
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Its JSON form is public.
#[derive(Serialize)]
struct StatusReport<'a> {
    format_version: u32,
    #[serde(flatten)]
    stack: &'a Stack,
    lock: Option<Holder>,
    hourly_usd: Option<f64>,
    compute: &'a [LiveCompute],
    idle: Option<Idle>,
    jobs: BTreeMap<String, JobSummary>,
    not_run: Vec<String>,
    stranded: &'a [Stranded],
    unread: &'a [String],
    out_of_reach: &'a [String],
}

#[derive(Serialize)]
struct Idle {
    #[serde(flatten)]
    cluster: IdleCluster,
    /// Ends it.
    command: String,
}

#[derive(Serialize)]
struct JobSummary {
    #[serde(flatten)]
    run: Run,
    #[serde(flatten)]
    publication: Publication,
    out_of_date: Option<String>,
    /// How many of a search's trials have each status, in words.
    #[serde(skip)]
    tally: Option<String>,
}

#[derive(Serialize)]
struct Holder {
    holder: String,
    command: String,
    pid: u32,
    acquired_at: Timestamp,
    expires_at: Timestamp,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let checked = read_identity(&args.input.input())?;
    let (world, secrets) = (world_of(&checked), &checked.desired.secrets);
    let (mut activity, lease) =
        futures::join!(Activity::read(&world, checked.located_target()), Lease::in_force(&world));
    let lease = lease.map_err(|error| activity.unread.push(format!("{error:#}"))).ok().flatten();
    let leftovers = StrandedCompute::find(&checked, &world, &activity.observed, !activity.compute.is_empty()).await;

    let (jobs, not_run) = jobs(&checked, &world, &mut activity, secrets).await;
    let command = || match checked.target.existing_cluster() {
        // A plain destroy spares the cluster that the blueprint names as an existing one.
        Some(_) => checked.command_to_destroy(&world.stack),
        None => checked.input.command("destroy"),
    };
    let idle = activity.idle(world.clock.now()).map(|cluster| Idle { cluster, command: command() });
    let report = StatusReport {
        format_version: 1,
        stack: &world.stack,
        lock: lease.map(|Lease { holder, command, pid, acquired_at, expires_at, .. }| Holder {
            holder,
            command,
            pid,
            acquired_at,
            expires_at,
        }),
        hourly_usd: activity.hourly_usd(),
        compute: &activity.compute,
        idle,
        not_run: if activity.unread.is_empty() { not_run } else { Vec::new() },
        stranded: &leftovers.compute,
        jobs,
        unread: &activity.unread,
        out_of_reach: &activity.out_of_reach,
    };
    match args.format {
        Format::Json => print_json(&report)?,
        Format::Text => print(report.text(world.clock.now()) + &leftovers.text())?,
    }
    leftovers.unchecked.iter().for_each(|unchecked| warn(&format!("cannot tell {}", unchecked.reason)));
    activity.out_of_reach.iter().for_each(|place| warn(&format!("the stack has also used {place}")));
    activity.unread.iter().for_each(|failure| warn(failure));
    Ok(if activity.unread.is_empty() { Exit::Done } else { Exit::Error })
}

/// The blueprint's attempts and its jobs that have none. An attempt that may be live is shown whatever its settings.
async fn jobs(
    checked: &Checked,
    world: &World,
    activity: &mut Activity,
    secrets: &Secrets,
) -> (BTreeMap<String, JobSummary>, Vec<String>) {
    let (mut jobs, mut searches) = (BTreeMap::new(), IndexMap::new());
    let read = async {
        let current = Current::read(checked, world, read_history(world).await?).await;
        let entries = Entry::read_all(world, current.attempts.values()).await?;
        for (attempt, entry) in current.attempts.into_values().zip(entries) {
            let publication = Publication::read(checked, world, &attempt, false).await?;
            let (run, board) = (Run::of(&entry, &world.stack, secrets), current.searches.get(&attempt.at.job));
            let tally = board.map(Leaderboard::tally);
            jobs.insert(attempt.at.job, JobSummary { run, publication, out_of_date: attempt.out_of_date, tally });
        }
        searches = current.searches;
        anyhow::Ok(current.not_run)
    };
    let mut not_run = read.await.unwrap_or_else(|error| {
        let failure = format!("{error:#}");
        activity.unread.extend((!activity.unread.contains(&failure)).then_some(failure));
        Vec::new()
    });
    for live in activity.live_runs() {
        let is_trial = searches.get(&live.at.job).is_some_and(|board| board.has(&live.at.id));
        if !is_trial && jobs.get(&live.at.job).is_none_or(|shown| shown.run.run != live.at.id) {
            let (run, out_of_date) = (Run::of(live, &world.stack, secrets), Some("it has other settings".to_owned()));
            jobs.insert(
                live.at.job.clone(),
                JobSummary { run, publication: Publication::default(), out_of_date, tally: None },
            );
        }
    }
    not_run.retain(|job| !jobs.contains_key(job));
    (jobs, not_run)
}

impl JobSummary {
    fn text(&self, now: Timestamp) -> String {
        let mut text = self.run.status_text(now);
        text.extend(self.tally.iter().map(|tally| wrap("    trials     ", tally)));
        text.extend(self.publication.gate.iter().map(|verdict| wrap("    gate       ", &verdict.to_string())));
        let published = self.publication.describe().filter(|_| self.run.status == Status::Succeeded);
        text.extend(published.map(|published| wrap("    published  ", &published)));
        text.extend(self.out_of_date.iter().map(|why| wrap("    ", &format!("Out of date: {why}"))));
        text
    }
}

impl StatusReport<'_> {
    fn text(&self, now: Timestamp) -> String {
        let mut text = format!("{}\n", printable(&format!("{}, in {}", self.stack.label(), self.stack.store)));
        if let Some(Holder { holder, command, pid, acquired_at, .. }) = &self.lock {
            let since = moment(*acquired_at);
            text += &wrap("", &format!("Locked by {holder} (`gpuplan {command}`, process {pid}) since {since}"));
        }
        match self.compute {
            [] if self.unread.is_empty() => text += "No compute of its own is billing.\n",
            [] => text += "Its compute could not be read.\n",
            _ => text += &format!("\nCompute, at {}:\n", hourly(self.hourly_usd)),
        }
        for compute in self.compute {
            let age = compute.created_at.map(|start| now.duration_since(start));
            let age = age.filter(|_| compute.state != ComputeState::Unconfirmed);
            let age = age.map(|age| format!(". It has existed for {}.", length(age)));
            text += &wrap("  - ", &format!("{}{}", compute.describe(), age.unwrap_or_default()));
            let Access { console, shell, spark_ui } = &compute.access;
            // Never wrapped, so that each can be pasted.
            for (label, way) in [("console", console), ("shell", shell), ("Spark UI", spark_ui)] {
                text.extend(way.iter().map(|way| format!("    {label:8}  {}\n", printable(way))));
            }
        }
        if let Some(Idle { cluster, command }) = &self.idle {
            text += &format!("\n{}To end it: {}\n", wrap("", &cluster.describe()), printable(command));
        }
        if !self.jobs.is_empty() || !self.not_run.is_empty() {
            text += "\n";
        }
        text.extend(self.jobs.values().map(|job| job.text(now)));
        text.extend(
            self.not_run.iter().map(|job| wrap("", &format!("jobs.{job}: it has not run with these settings"))),
        );
        text
    }
}
