//! What the scripts in `platform/emr/scripts` do with the settings that they were staged with.
//!
//! The scripts themselves are run by the tests against the bed, and in `tests/it/emr/scripts.rs`.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use serde_json::Value as Json;
use tokio::time::{Instant, sleep};

use crate::model::location::Location;
use crate::model::record::Record;
use crate::model::run::{Need, Outcome, Status};
use crate::platform::emr::interface::StepState;
use crate::simulation::cloud::{Cloud, Safeguard};
use crate::simulation::fault_rates::{JobOutcome, chance, seconds};
use crate::simulation::identity::Run;
use crate::simulation::work::Work;

const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// How long a step on a shared cluster waits for one that it needs to show signs of life.
const WAIT_FOR_NEED: Duration = Duration::from_secs(60);
const PAUSES_BETWEEN_ATTEMPTS: [u64; 4] = [0, 2, 10, 30];
/// The most that an unreachable store adds to a step: three requests before its job, each tried four times.
pub const MAX_RETRY_TIME: Duration = Duration::from_secs(3 * (42 + 4));

/// A value, or the values of a list.
fn setting(script: &str, name: &str) -> Vec<String> {
    let (_, rest) = script.split_once(&format!("\n{name}=")).unwrap();
    let words = rest.strip_prefix('(').map_or(rest.split_once('\n'), |list| list.split_once(")\n"));
    shlex::split(words.unwrap().0).unwrap()
}

/// Zero stands for no limit.
fn limit(script: &str, name: &str) -> Duration {
    match setting(script, name)[0].parse().unwrap() {
        0 => Duration::MAX,
        seconds => Duration::from_secs(seconds),
    }
}

pub fn deadline(script: &str) -> Duration {
    limit(script, "MINUTES") * 60
}

/// `None` if it takes the cluster with it.
pub async fn run_step(cloud: &Arc<Cloud>, cluster: usize, step: usize) -> Option<StepState> {
    let location = cloud.state().emr.clusters[cluster].steps[step].script.clone();
    let Some(script) = cloud.state().s3.text(&location) else { return Some(failed()) };
    let step = Step::new(cloud, cluster, step, script);
    match location.file_name() {
        "attempt.sh" => step.run().await,
        "trials.sh" => step.run_trials().await,
        "hold.sh" => Some(step.hold().await),
        other => panic!("no simulated blueprint calls for {other}"),
    }
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap()
}

fn failed() -> StepState {
    StepState::Failed("its step failed".to_owned())
}

struct Step<'a> {
    cloud: &'a Arc<Cloud>,
    cluster: usize,
    step: usize,
    script: String,
    /// The records of the attempts or the searches that it needs.
    needs: Vec<Location>,
}

enum Wait {
    Elapsed,
    Found,
    Signalled,
}

impl<'a> Step<'a> {
    fn new(cloud: &'a Arc<Cloud>, cluster: usize, step: usize, script: String) -> Self {
        let needs = script.contains("\nNEEDS=").then(|| setting(&script, "NEEDS")).into_iter().flatten();
        let needs = needs.map(|need| need.rsplit_once('/').unwrap().0.parse().unwrap()).collect();
        Self { cloud, cluster, step, needs, script }
    }

    fn is_trial(&self) -> bool {
        setting(&self.script, "IS_TRIAL") == ["true"]
    }

    fn status_in(&self, records: &Location) -> Option<Status> {
        Status::FINAL.into_iter().find(|status| self.has(&records.join(format!("{status}.json"))))
    }

    fn mark(&self, file: Location) {
        self.cloud.state().s3.write(file.key(), Default::default());
    }

    fn has(&self, at: &Location) -> bool {
        self.cloud.state().s3.has(at)
    }

    fn has_outcome(&self, run: &Run) -> bool {
        self.cloud.state().recorded_status(run).is_some()
    }

    fn reaches_store(&self) -> bool {
        !chance(self.cloud.state().fault_rates.failed_node_call)
    }

    /// Returns at the moment when a request gets through, if one does.
    async fn with_retries(&self) -> bool {
        for pause in PAUSES_BETWEEN_ATTEMPTS {
            sleep(Duration::from_secs(pause) + seconds(0..1)).await;
            if self.reaches_store() {
                return true;
            }
        }
        false
    }

    /// A look that does not reach the store finds nothing out.
    async fn wait(&self, length: Duration, look: impl Fn() -> bool) -> Wait {
        let started = Instant::now();
        while started.elapsed() < length {
            if self.cloud.state().emr.clusters[self.cluster].steps[self.step].is_signalled {
                return Wait::Signalled;
            }
            if self.reaches_store() && look() {
                return Wait::Found;
            }
            sleep(POLL_INTERVAL.min(length - started.elapsed())).await;
        }
        Wait::Elapsed
    }

    async fn hold(&self) -> StepState {
        let (release, is_needed) = (setting(&self.script, "RELEASE")[0].parse().unwrap(), std::sync::OnceLock::new());
        let judge_needs = || {
            !self.needs.iter().any(|need| self.has(&need.join("abandoned")))
                && !self
                    .needs
                    .iter()
                    .all(|need| matches!(self.status_in(need), Some(Status::Succeeded | Status::Skipped)))
        };
        let is_free = || !is_needed.get_or_init(judge_needs) || self.has(&release);
        match self.wait(limit(&self.script, "MOST_SECONDS"), is_free).await {
            Wait::Signalled => StepState::Cancelled,
            _ => StepState::Completed,
        }
    }

    async fn run_trials(&self) -> Option<StepState> {
        let (job, words) = (&setting(&self.script, "JOB_RECORDS")[0], setting(&self.script, "TRIALS"));
        let trials = Vec::from_iter(
            words.chunks(2).map(|pair| (Run::at(&format!("{job}/{}", pair[0])).unwrap(), pair[1].clone())),
        );
        let is_signalled = || self.cloud.state().emr.clusters[self.cluster].steps[self.step].is_signalled;
        let (mut waiting, mut running) = (trials.iter(), FuturesUnordered::new());
        let (began, most) = (Instant::now(), limit(&self.script, "MOST_SECONDS"));
        let parallel: usize = setting(&self.script, "PARALLEL")[0].parse().unwrap();
        loop {
            while running.len() < parallel
                && let Some((run, script)) =
                    waiting.find(|(run, _)| !self.has_outcome(run) && !is_signalled() && began.elapsed() < most)
            {
                running.push(self.run_trial(run, script));
            }
            match running.next().await {
                Some(ending) => ending?,
                None if is_signalled() => return Some(StepState::Cancelled),
                None => break,
            }
        }
        let among =
            Vec::from_iter(setting(&self.script, "AMONG").iter().map(|id| Run::at(&format!("{job}/{id}")).unwrap()));
        let any = |status| among.iter().any(|run| self.has(&run.outcome(status)));
        let status = match () {
            () if any(Status::Succeeded) => Status::Succeeded,
            () if any(Status::Failed) || any(Status::TimedOut) => Status::Failed,
            () => Status::Skipped,
        };
        let records: Location = setting(&self.script, "RECORDS")[0].parse().unwrap();
        if self.with_retries().await {
            if among.iter().any(|run| self.has(&run.record("abandoned"))) {
                self.mark(records.join("abandoned"));
            }
            self.mark(records.join(format!("{status}.json")));
        }
        Some(if status == Status::Succeeded { StepState::Completed } else { failed() })
    }

    async fn run_trial(&self, run: &Run, script: &str) -> Option<()> {
        let script = self.cloud.state().s3.text(&script.parse().unwrap());
        let ending = match script {
            Some(script) => Step::new(self.cloud, self.cluster, self.step, script).run().await?,
            None => failed(),
        };
        if ending == failed() && self.with_retries().await && !self.has_outcome(run) {
            let outcome = Outcome::because(Status::Interrupted, "its script ended without an outcome");
            self.cloud.state().s3.write(run.outcome(outcome.status).key(), outcome.encode());
        }
        Some(())
    }

    /// What comes before the job. Returns its command, or fails with how the step ends instead.
    async fn prepare(&self, run: &Run) -> Result<String, StepState> {
        let with_retries = async || if self.with_retries().await { Ok(()) } else { Err(failed()) };
        let heeds_markers = self.cloud.has(Safeguard::LateStepStops);
        let (cancel, abandoned) = (run.record("cancel"), run.record("abandoned"));
        with_retries().await?;
        if self.cloud.has(Safeguard::StartMarker) {
            self.cloud.state().s3.write(run.record("started").key(), Default::default());
        }
        let ahead = Vec::from_iter(setting(&self.script, "AHEAD").iter().map(|other| other.parse().unwrap()));
        if !ahead.is_empty() {
            let is_unwanted = || self.has(&cancel) || self.has(&abandoned) || self.has_outcome(run);
            self.wait(WAIT_FOR_NEED, || ahead.iter().all(|other| self.status_in(other).is_some()) || is_unwanted())
                .await;
        }
        if self.is_trial() {
            with_retries().await?;
            self.mark(run.record("waited"));
        }
        with_retries().await?;
        match () {
            () if heeds_markers && self.has_outcome(run) => return Err(failed()),
            () if self.has(&cancel) => return Err(self.finish(run, Status::Cancelled).await),
            () if heeds_markers && self.has(&abandoned) => return Err(self.finish(run, Status::Interrupted).await),
            () => {}
        }
        for need in &self.needs {
            with_retries().await?;
            if !self.has(&need.join("succeeded.json")) {
                return Err(self.finish(run, Status::Skipped).await);
            }
        }
        // `tests/it/emr/needs.rs` holds the nodes' own program to the same rules.
        let (mut command, file) = (self.script.clone(), self.script.split_once("\n  needs.json\n  "));
        let file = file.map(|(_, rest)| shlex::split(rest.lines().next().unwrap()).unwrap().remove(0));
        for need in file.map_or(Vec::new(), |text| serde_json::from_str::<Vec<Need>>(&text).unwrap()) {
            with_retries().await?;
            let outcome_of = |at| {
                let (other, state) = (Run { identity: run.identity, at }, self.cloud.state());
                Outcome::decode(state.s3.text(&other.outcome(state.recorded_status(&other)?))?.as_bytes()).ok()
            };
            match need.judge(&Vec::from_iter(need.attempts().into_iter().map(outcome_of))) {
                Ok(chosen) => need.bind(&mut command, &chosen),
                Err(_) => return Err(self.finish(run, Status::Skipped).await),
            }
        }
        Ok(command)
    }

    async fn run(&self) -> Option<StepState> {
        let run = &Run::at(&setting(&self.script, "RECORDS")[0]).unwrap();
        let command = match self.prepare(run).await {
            Ok(command) => command,
            Err(ending) => return Some(ending),
        };
        let (cloud, cancel) = (self.cloud, run.record("cancel"));
        let _life = cloud.start(run);
        let (began, timeout) = (Instant::now(), limit(&self.script, "TIMEOUT_SECONDS"));
        let settings = cloud.state().emr.clusters[self.cluster].settings();
        let is_unwanted = || self.has(&cancel) || (cloud.has(Safeguard::LateStepStops) && self.has_outcome(run));
        for _ in 0..setting(&self.script, "MOST_TRIES")[0].parse().unwrap() {
            let ((fate, length), time_left) =
                (cloud.state().fault_rates.fate(), timeout.saturating_sub(began.elapsed()));
            let work =
                Work::begin(&mut cloud.state(), run, &command, &settings).filter(|_| fate == JobOutcome::Succeeds);
            cloud.trace(format_args!("{run} starts on cluster {}, and {fate:?}", self.cluster));
            let status = match (self.wait(length.min(time_left), is_unwanted).await, work) {
                (Wait::Found, _) if self.has(&cancel) => Status::Cancelled,
                (Wait::Signalled | Wait::Found, _) => return Some(StepState::Cancelled),
                _ if time_left < length => Status::TimedOut,
                (_, Some(work)) => {
                    work.write(&mut cloud.state());
                    return Some(self.report(run, Status::Succeeded, work.report()).await);
                }
                _ if fate == JobOutcome::LosesItsNode && cloud.state().emr.clusters[self.cluster].is_own => {
                    return None;
                }
                _ => continue,
            };
            return Some(self.finish(run, status).await);
        }
        Some(self.finish(run, Status::Failed).await)
    }

    async fn finish(&self, run: &Run, status: Status) -> StepState {
        self.report(run, status, None).await
    }

    async fn report(&self, run: &Run, status: Status, report: Option<Json>) -> StepState {
        // Its log goes first.
        sleep(seconds(0..2)).await;
        let mut state = self.cloud.state();
        let is_recorded = !chance(state.fault_rates.lost_record);
        if is_recorded {
            let started_at = state.emr.clusters[self.cluster].steps[self.step].seen.started_at.map(whole_second);
            let finished_at = Some(whole_second(self.cloud.now()));
            let outcome = Outcome {
                started_at,
                finished_at,
                tries: Some(1),
                report,
                exit_code: (status == Status::Succeeded).then_some(0),
                ..Outcome::because(status, "its script says so")
            };
            state.s3.write(run.outcome(status).key(), outcome.encode());
        }
        if status != Status::Succeeded {
            return failed();
        }
        // A step of its own vouches for a job, and a shared one does not.
        if is_recorded || !self.is_trial() {
            state.ledger.finish(run);
        }
        StepState::Completed
    }
}
