use std::borrow::Cow;
use std::io;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use serde::Serialize;
use tokio::sync::mpsc;

use super::runs::numbered;
use super::selection::{Selected, Selection};
use super::terminal::{print_error, warn};
use super::{Exit, Format};
use crate::clients::world_of;
use crate::engine::Entry;
use crate::engine::logs::{LogReader, applier, await_start, may_be_on_its_way};
use crate::model::run::{Attempt, AttemptId, AttemptRef, History, JobHistory};
use crate::platform::World;
use crate::util::text::layout::wrap;
use crate::util::text::printable;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Keep printing until the attempt has ended
    #[arg(long, short)]
    follow: bool,
    /// The attempt with this number, instead of the current one
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
    /// How to print the lines. With json, each is an object on a line of its own
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// Its JSON form is public.
#[derive(Serialize)]
struct Line<'a> {
    format_version: u32,
    job: &'a str,
    run: &'a AttemptId,
    line: Cow<'a, str>,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let selected = args.selection.read()?;
    let world = world_of(&selected.checked);
    // A lock that cannot be read is no reason to withhold a log.
    let waits = args.follow && args.attempt.is_none() && selected.trial.is_none();
    let applier = if waits { applier(&world).await.unwrap_or_default() } else { None };
    let history = History::recorded(&world.storage, &world.stack).await?;
    selected.checked.check_job(selected.job.as_deref(), history.0.keys())?;
    let jobs: Vec<_> = history.0.iter().filter(|(name, _)| selected.includes(name)).collect();
    let mut runs =
        Entry::read_all(&world, choose(&jobs, args.attempt.or(selected.trial_attempt(&world, &history).await?))?)
            .await?;
    runs.sort_by_key(Entry::submitted_at);
    let awaited = applier.map(|applier| set_aside_unstarted(&selected, &mut runs, &applier)).unwrap_or_default();

    let (failures, mut failure) = mpsc::unbounded_channel();
    let printer = Printer { args, world: &world, names_jobs: runs.len() + awaited.len() > 1, failures };
    let print_all = async {
        let mut has_any = !runs.is_empty();
        if args.follow {
            let started = try_join_all(runs.iter_mut().map(|run| printer.print(run)));
            let later = try_join_all(awaited.iter().map(|job| printer.print_once_started(job)));
            has_any |= futures::try_join!(started, later)?.1.contains(&true);
        } else {
            for run in &mut runs {
                printer.print(run).await?;
            }
        }
        let subject =
            selected.job.as_ref().map_or("no job of this stack has".to_owned(), |job| format!("`{job}` has not"));
        ensure!(has_any, "{subject} run yet, so there is no log");
        Ok(())
    };
    let failure = tokio::select! {
        failure = failure.recv() => failure,
        printed = print_all => printed.map(|()| failure.try_recv().ok())?,
    };
    match failure {
        Some(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot print the log"),
        _ => Ok(Exit::Done),
    }
}

/// Returns the jobs that `applier` may yet start, and leaves in `runs` only the others.
fn set_aside_unstarted<'a>(selected: &'a Selected, runs: &mut Vec<Entry>, applier: &str) -> Vec<&'a str> {
    let has_started = |job: &str| runs.iter().any(|run| run.at.job == job && !may_be_on_its_way(run));
    let jobs = selected.checked.desired.jobs.keys().map(String::as_str);
    let awaited: Vec<&str> = jobs.filter(|job| selected.includes(job) && !has_started(job)).collect();
    runs.retain(|run| !awaited.contains(&run.at.job.as_str()));
    if !awaited.is_empty() {
        print_error(wrap("", &format!("Waiting for {applier}'s apply to start {}.", awaited.join(", "))).trim_end());
    }
    awaited
}

fn choose<'a>(jobs: &[(&String, &'a JobHistory)], number: Option<u32>) -> Result<Vec<&'a Attempt>> {
    match (jobs, number) {
        ([], _) | (_, None) => Ok(jobs.iter().filter_map(|(_, job)| job.open_trial().or(job.current())).collect()),
        ([(name, job)], Some(number)) => Ok(vec![numbered(name, job, number)?]),
        ([(first, _), ..], Some(number)) => {
            bail!("each job numbers its own attempts, so name one, as in: gpuplan logs {first} --attempt {number}")
        }
    }
}

struct Printer<'a> {
    args: &'a Args,
    world: &'a World,
    names_jobs: bool,
    /// Of standard output. There is no use in following a log that nobody reads.
    failures: mpsc::UnboundedSender<io::Error>,
}

impl Printer<'_> {
    /// Returns whether it ever started.
    async fn print_once_started(&self, job: &str) -> Result<bool> {
        let Some(mut run) = await_start(self.world, job).await? else { return Ok(false) };
        self.print(&mut run).await.map(|()| true)
    }

    async fn print(&self, run: &mut Entry) -> Result<()> {
        let (at, address) = (run.at.clone(), run.at.address());
        let warn = |text: &str| warn(&format!("{address}: {text}"));
        run.unread.iter().for_each(|why| warn(&format!("only the store can be read: {why}")));
        let masker = self.world.secrets.in_log_of(run.claim.as_ref());
        let show = |line: &[u8]| {
            if let Err(error) = writeln!(io::stdout(), "{}", self.spell(&at, &masker.mask_log(line))) {
                let _ = self.failures.send(error);
            }
        };
        let reader = LogReader { world: self.world, show: &show, warn: &warn };
        let has_lines = reader.read(run, self.args.follow).await.with_context(|| address.clone())?;
        let lack = match (has_lines, run.may_be_live()) {
            (true, _) => "",
            (false, true) => ", and has no log yet",
            (false, false) => ", and left no log",
        };
        let reason = run.reason().map(|reason| format!(": {}", masker.mask(reason))).unwrap_or_default();
        print_error(wrap("", &format!("{address}: {}{lack}{reason}", at.id.describe(run.status))).trim_end());
        Ok(())
    }

    fn spell(&self, AttemptRef { job, id }: &AttemptRef, line: &[u8]) -> String {
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
        match self.args.format {
            Format::Json => serde_json::json!(Line { format_version: 1, job, run: id, line }).to_string(),
            Format::Text if self.names_jobs => printable(&format!("{job} | {line}")),
            Format::Text => printable(&line),
        }
    }
}
