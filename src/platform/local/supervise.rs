//! Runs one attempt on this machine, as `scripts/attempt.sh` does on EMR.

use std::fs;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use gpuplan_trainer::runner::INSTALLER_FILE;
use gpuplan_trainer::usage::{IDLE_REASON, IDLE_STATUS};
use indicatif::ProgressBar;
use jiff::SignedDuration;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use super::process::Processes;
use super::queue::{Queue, Ticket};
use super::waiting::{WAKE_SIGNAL, Waiting};
use super::{LOG_FILE, OUTCOME_FILE, RESERVE_FILE, TASK_FILE, Task, locks, unsent, work_folder};
use crate::model::artifact::LocalFile;
use crate::model::job::trainer::OUTPUT_FOLDER;
use crate::model::job::{CommandLine, Program};
use crate::model::run::{Claim, MAX_RUNTIME_PASSED, Need, Outcome, Status, benchmarks};
use crate::model::s3_settings::S3Settings;
use crate::model::stack::Stack;
use crate::platform::World;
use crate::platform::attempts::{conclude, settle_all};
use crate::store::{Condition, record_outcome, verify};
use crate::util::aws_error::is_transient;
use crate::util::retry::Backoff;

const REPORT_FILE: &str = "report.json";
const GRACE: Duration = Duration::from_secs(10);
/// As on Kubernetes. It has a last checkpoint to save.
const RUNNER_GRACE: Duration = Duration::from_secs(30);
const NEARLY_FULL_BYTES: u64 = 1 << 20;
const OUTAGE_TIMEOUT: Duration = Duration::from_mins(10);
/// For a waiting job that is cancelled by another machine or user, who cannot wake it.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_mins(1);

pub async fn supervise(work: &Path, connect: impl FnOnce(Stack, Option<String>, S3Settings) -> World) -> Result<()> {
    let task: Task = serde_json::from_slice(&fs::read(work.join(TASK_FILE))?)?;
    let supervisor = Supervisor { world: connect(task.stack.clone(), None, task.s3.clone()), task, work };
    let ran = match unsent::resumed(work) {
        Some(outcome) => async { supervisor.deliver(&supervisor.claim().await?, outcome).await }.await,
        None => supervisor.run().await,
    };
    let sent = with_retries(|| supervisor.send_log()).await;
    let _ = fs::remove_file(work.join(RESERVE_FILE));
    let mut outcome = ran?;
    if let Err(error) = &sent {
        let lack = format!("its log is only in {}: {error:#}", work.join(LOG_FILE).display());
        outcome.reason = Some(outcome.reason.map_or(lack.clone(), |reason| format!("{reason}; {lack}")));
    }
    // The store may take it even where this disk does not.
    let _ = fs::write(work.join(OUTCOME_FILE), serde_json::to_vec(&outcome)?);
    let Supervisor { world, task, .. } = &supervisor;
    with_retries(|| record_outcome(&world.storage, &task.stack, &task.attempt, outcome.clone())).await?;
    sent.and_then(|()| Ok(fs::remove_dir_all(work)?))
}

/// Outlasts an outage of S3, which would otherwise cost the whole job.
async fn with_retries<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> Result<T> {
    Backoff::between(Duration::from_secs(1), Duration::from_secs(20)).retry(OUTAGE_TIMEOUT, is_transient, call).await
}

struct Supervisor<'a> {
    world: World,
    task: Task,
    work: &'a Path,
}

enum Turn {
    /// A job that it needs did not succeed.
    Skip(Outcome),
    /// The command names the best trial of each search that it needs. There is no ticket if the queue cannot be used.
    Run(Box<CommandLine>, Option<Ticket>),
}

fn cancelled() -> Outcome {
    Outcome::cancelled()
}

impl Supervisor<'_> {
    async fn run(&self) -> Result<Outcome> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut stop = Box::pin(async {
            tokio::select! {
                () = sleep_for(self.task.deadline.map(|end| end.duration_since(self.world.clock.now()))) => {
                    Outcome::because(Status::TimedOut, MAX_RUNTIME_PASSED)
                }
                _ = terminate.recv() => Outcome::because(Status::Interrupted, "its supervisor was told to end"),
            }
        });
        let turn = tokio::select! {
            stopped = &mut stop => return Ok(stopped),
            watched = self.await_cancel() => return watched.map(|()| cancelled()),
            turn = self.await_turn() => turn?,
        };
        let (command, _ticket) = match turn {
            _ if self.is_cancelled().await => return Ok(cancelled()),
            Turn::Skip(skipped) => return Ok(skipped),
            Turn::Run(command, ticket) => (command, ticket),
        };

        let claim = self.claim().await?;
        let claim = match with_retries(|| verify::check_inputs(&self.world.storage, claim.clone())).await? {
            Ok(claim) => claim,
            Err(refusal) => return Ok(refusal),
        };
        let started_at = Some(self.world.clock.now());
        let mut timeout = Box::pin(sleep_for(self.task.timeout.map(Into::into)));
        let mut tries = 0;
        let outcome = loop {
            tries += 1;
            let mut job = match self.spawn(&command, tries).await {
                Ok(job) => job,
                Err(error) => break Outcome::because(Status::Failed, format!("{error:#}")),
            };
            let outcome = tokio::select! {
                exit = job.wait() => self.conclude(exit?).await?,
                () = self.sync_log_until_cancelled() => cancelled(),
                stopped = &mut stop => stopped,
                () = &mut timeout => Outcome::because(Status::TimedOut, "its timeout has passed"),
            };
            job.end(if self.task.command.program == Program::Runner { RUNNER_GRACE } else { GRACE }).await?;
            if outcome.status != Status::Failed || tries > self.task.retries {
                break outcome;
            }
        };
        let outcome = Outcome { tries: Some(tries), started_at, finished_at: Some(self.world.clock.now()), ..outcome };
        if self.has_result_to_send(&outcome) {
            unsent::note(self.work, &outcome);
        }
        self.deliver(&claim, outcome).await
    }

    async fn claim(&self) -> Result<Claim> {
        let claim = self.task.attempt.claim(&self.task.stack);
        with_retries(|| self.world.storage.read(&claim)).await?.context("its attempt record is gone")
    }

    fn has_result_to_send(&self, outcome: &Outcome) -> bool {
        outcome.status == Status::Succeeded && self.work.join(OUTPUT_FOLDER).exists()
    }

    async fn deliver(&self, claim: &Claim, outcome: Outcome) -> Result<Outcome> {
        if self.has_result_to_send(&outcome) {
            let folder = self.work.join(OUTPUT_FOLDER);
            self.send_all(&folder).await.with_context(|| format!("its result is only in {}", folder.display()))?;
        }
        // If this fails, the success is left for the next plan to verify.
        Ok(conclude(&self.world, claim, outcome.clone()).await.unwrap_or(outcome))
    }

    async fn send_all(&self, folder: &Path) -> Result<()> {
        let (output, progress) = (self.task.attempt.output(&self.task.stack), ProgressBar::hidden());
        let found: Vec<_> = walkdir::WalkDir::new(folder).into_iter().collect::<Result<_, _>>()?;
        for found in found.into_iter().filter(|found| found.file_type().is_file()) {
            let to = output.join(found.path().strip_prefix(folder)?.to_string_lossy());
            let file = LocalFile::read(found.into_path(), progress.clone()).await?;
            with_retries(|| self.world.storage.upload(&file, &to, &progress)).await?;
        }
        Ok(())
    }

    /// A job joins the queue only after those that it needs, so nothing in the queue waits for what is behind it.
    async fn await_turn(&self) -> Result<Turn> {
        let Task { stack, attempt, needs, ahead, request, command, .. } = &self.task;
        let mut waiting = Waiting::new(self.work);
        for other in needs.iter().flat_map(Need::attempts).chain(ahead.clone()) {
            if let Some(task) = locks::open(&work_folder(stack, &other)?.join(TASK_FILE))? {
                waiting.because(format!("waiting for {}", other.address()));
                locks::released(task).await?;
            }
        }
        let mut command = Box::new(command.clone());
        match with_retries(|| settle_all(&self.world, needs)).await? {
            Err(skipped) => return Ok(Turn::Skip(skipped)),
            Ok(chosen) => {
                for text in command.args.iter_mut().chain(command.env.values_mut()) {
                    chosen.iter().for_each(|(need, attempt)| need.bind(text, attempt));
                }
            }
        }
        let job = format!("{} of {}", attempt.address(), stack.label());
        let entered = async { Queue::of_this_machine()?.enter(job, *request, |why| waiting.because(why)).await }.await;
        // A container often has no home that can be written to.
        if let Err(error) = &entered {
            writeln!(self.open_log()?, "gpuplan: this job does not wait for others on this machine: {error:#}")?;
        }
        if let Some(ticket) = entered.as_ref().ok().filter(|ticket| !ticket.gpus.is_empty()) {
            command.env.entry("CUDA_VISIBLE_DEVICES".to_owned()).or_insert(ticket.gpus.join(","));
        }
        Ok(Turn::Run(command, entered.ok()))
    }

    /// The store being out of reach for a while is no reason to stop the job.
    async fn is_cancelled(&self) -> bool {
        matches!(self.world.storage.stat(&self.task.attempt.cancel_marker(&self.task.stack)).await, Ok(Some(_)))
    }

    /// For a job that waits.
    async fn await_cancel(&self) -> Result<()> {
        let mut wake = signal(SignalKind::from_raw(WAKE_SIGNAL.as_raw()))?;
        loop {
            let _ = tokio::time::timeout(CANCEL_CHECK_INTERVAL, wake.recv()).await;
            if self.is_cancelled().await {
                return Ok(());
            }
        }
    }

    /// Copies the log to the store as it grows, and returns once the attempt is asked to stop.
    async fn sync_log_until_cancelled(&self) {
        let longest = Duration::from_secs(if self.task.stack.store.bucket().is_some() { 10 } else { 1 });
        let backoff = Backoff::between(longest / 10, longest);
        let mut sent = 0;
        while !self.is_cancelled().await {
            let size = fs::metadata(self.work.join(LOG_FILE)).map_or(0, |log| log.len());
            if size != sent && self.send_log().await.is_ok() {
                sent = size;
            }
            tokio::time::sleep(backoff.interval() + Duration::from_secs(sent / 1_000_000)).await;
        }
    }

    async fn send_log(&self) -> Result<()> {
        let Ok(log) = tokio::fs::read(self.work.join(LOG_FILE)).await else { return Ok(()) };
        let log = self.task.masker.mask_log(&log);
        self.world.storage.put(&self.task.attempt.log(&self.task.stack), log.into(), Condition::Always).await.map(drop)
    }

    fn open_log(&self) -> std::io::Result<File> {
        OpenOptions::new().create(true).append(true).open(self.work.join(LOG_FILE))
    }

    async fn spawn(&self, command: &CommandLine, tries: u32) -> Result<Processes> {
        let Task { attempt, stack, .. } = &self.task;
        let mut log = self.open_log()?;
        if tries > 1 {
            writeln!(log, "gpuplan: try {tries} of {}", self.task.retries + 1)?;
            self.world.storage.delete_within(&attempt.output(stack), &|_| true).await?;
            let _ = fs::remove_dir_all(self.work.join(OUTPUT_FOLDER));
        }
        let (program, folder, stdout) = match command.program {
            Program::Trainer | Program::Runner => {
                (std::env::current_exe()?, self.work, File::create(self.work.join(REPORT_FILE))?)
            }
            Program::SparkSubmit => (spark_submit(), self.task.folder.as_path(), log.try_clone()?),
        };
        let mut process = Command::new(&program);
        for name in &self.task.secret_variables {
            process.env_remove(name);
        }
        process.envs(self.task.s3.trainer_env());
        if command.requirements.is_some() {
            process.args(self.write_installer()?);
        }
        process.args(&command.args).envs(&command.env).current_dir(folder);
        process.stdin(Stdio::null()).stdout(stdout).stderr(log);
        let failure = || match command.program {
            Program::Trainer | Program::Runner => format!("cannot start {}", program.display()),
            Program::SparkSubmit => format!("cannot start {}: put it on PATH, or set SPARK_HOME", program.display()),
        };
        Processes::spawn(process, failure).await
    }

    /// Returns the options that have Spark run it as its Python.
    fn write_installer(&self) -> Result<Vec<String>> {
        let mut command = self.task.command.clone();
        if let Some(settings) = &mut command.requirements {
            settings.python = settings.python.take().or(std::env::var("PYSPARK_PYTHON").ok());
        }
        for (name, text) in command.installer() {
            fs::write(self.work.join(name), text)?;
        }
        let installer = self.work.join(INSTALLER_FILE);
        fs::set_permissions(&installer, fs::Permissions::from_mode(0o755))?;
        Ok(vec!["--conf".to_owned(), format!("spark.pyspark.python={}", installer.display())])
    }

    async fn conclude(&self, exit: ExitStatus) -> Result<Outcome> {
        // On a full disk, the job could not say so in its log.
        let disk = rustix::fs::statvfs(self.work)?;
        let is_full = !exit.success() && disk.f_bavail.saturating_mul(disk.f_frsize) < NEARLY_FULL_BYTES;
        let reason = is_full.then(|| format!("the disk that holds {} is full", self.work.display()));
        let reason = reason.or(exit.signal().map(|signal| format!("it was ended by signal {signal}")));
        let is_ours = self.task.command.program.is_ours();
        if is_ours && exit.code() == Some(IDLE_STATUS.into()) {
            return Ok(Outcome::because(Status::TimedOut, IDLE_REASON));
        }
        let report = if is_ours { serde_json::from_slice(&fs::read(self.work.join(REPORT_FILE))?).ok() } else { None };
        let reason = reason.or(report.as_ref().and_then(Outcome::failure_in));
        let mut outcome = Outcome { reason, exit_code: exit.code(), ..Outcome::because(Status::Failed, "") };
        if !exit.success() {
            return Ok(outcome);
        }
        outcome.status = Status::Succeeded;
        outcome.set_report(report, &self.task.masker);
        if !is_ours {
            let log = self.task.masker.mask_log(&fs::read(self.work.join(LOG_FILE))?);
            outcome.benchmarks = benchmarks::lines_of(&String::from_utf8_lossy(&log));
        }
        Ok(outcome)
    }
}

pub fn spark_submit() -> PathBuf {
    std::env::var_os("SPARK_HOME")
        .map_or_else(|| "spark-submit".into(), |home| Path::new(&home).join("bin/spark-submit"))
}

async fn sleep_for(limit: Option<SignedDuration>) {
    match limit {
        Some(limit) => tokio::time::sleep(limit.try_into().unwrap_or_default()).await,
        None => std::future::pending().await,
    }
}
