//! One seed's history: commands that meet with faults, then none, and then the checks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::blueprint::{Blueprint, HOME_REGION, MAX_LIFETIME, OWN_NAMESPACE, SHARED_NAMESPACE};
use super::cloud::{Cloud, Safeguard};
use super::commands::gc;
use super::fault_rates::{FaultRates, chance, one_of, seconds};
use super::identity::Identity;
use super::ledger::{Promise, Violation};
use super::link::{FaultPlan, GC, Link, TAKE_OVER};
use super::{aws, kubernetes};
use crate::engine::{Exit, PlanReport};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::platform::emr::interface::Phase;

/// Every wait of the engine's has a limit, and all of them together are within this.
const COMMAND_TIMEOUT: Duration = Duration::from_hours(4);
const TWO_MONTHS: Duration = Duration::from_hours(62 * 24);
/// An apply may attach to a job that is doomed already, and the next may reuse a cluster that is near its deadline.
const MAX_APPLIES_WITHOUT_REST: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserCommand {
    Apply,
    Detach,
    /// An apply that may replace other files at `publish`.
    TakeOver,
    Destroy,
    Purge,
    Prune,
    Cancel,
    Gc,
}

#[derive(Default)]
pub struct Scenario {
    pub cloud: Arc<Cloud>,
    /// It may have ended a Job without being able to record that.
    has_failed_destroy: Cell<bool>,
    /// A command ended before its fault was due.
    pub has_escape: Cell<bool>,
    /// When the last command began.
    pub last_start: Cell<Timestamp>,
    pub last_overwrite: Cell<Timestamp>,
    /// The stacks that the blueprint no longer names.
    pub former: RefCell<BTreeMap<Identity, Blueprint>>,
    /// The stack may have no record of writing what is published.
    pub may_need_take_over: Cell<bool>,
}

/// Plays `scenario` in a runtime and a cloud of its own, with nothing left to chance but by `seed`.
pub fn stage<T>(
    seed: u64,
    without: Option<Safeguard>,
    scenario: impl AsyncFnOnce(&Scenario) -> T,
) -> Result<T, Violation> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let cloud = Arc::new(Cloud::new(without));
        fastrand::seed(seed);
        let own = Scenario { cloud: cloud.clone(), ..Scenario::default() };
        let result = Box::pin(scenario(&own)).await;
        cloud.state().ledger.first_violation.clone().map_or(Ok(result), Err)
    })
}

impl Scenario {
    pub async fn play(&self) {
        self.populate(if chance(0.03) { 500 } else { 2 });
        self.cloud.state().fault_rates = FaultRates::random();
        let mut blueprint = Blueprint::random();
        self.cloud.trace(format_args!("{:?}", self.cloud.state().fault_rates));
        self.cloud.state().has_table = blueprint.has_table;
        for act in 0..fastrand::u32(1..=3) {
            let is_meddled_with = chance(0.1);
            self.cloud.state().is_meddled_with = is_meddled_with;
            let meddling = OptionFuture::from(is_meddled_with.then(|| self.overwrite_input(blueprint)));
            (blueprint, _) = futures::join!(self.act(blueprint, act == 0), meddling);
            if std::mem::take(&mut self.cloud.state().is_meddled_with) {
                self.cloud.state().spoil_unverified();
            }
            sleep(one_of(&[seconds(0..3), seconds(0..60), seconds(0..600)])).await;
            blueprint = self.edit(blueprint).await;
        }
        self.check_after_recovery(blueprint).await;
    }

    /// Ends the faults, and holds all that has happened to the promises.
    pub async fn check_after_recovery(&self, blueprint: Blueprint) {
        self.cloud.trace(format_args!("the faults are over"));
        self.cloud.stop_faults();
        let has_rested = chance(0.4);
        if has_rested {
            sleep(2 * MAX_LIFETIME).await;
        }
        let rerun = if has_rested && chance(0.2) { self.forget(blueprint).await } else { Vec::new() };
        self.converge(blueprint, if has_rested { 1 } else { MAX_APPLIES_WITHOUT_REST }, rerun).await;
        self.check_records(blueprint.identity);
        let mut stacks = self.former.take();
        stacks.insert(blueprint.identity, blueprint);
        for blueprint in stacks.into_values() {
            let exit = self.run("closing", blueprint, UserCommand::Destroy, None, &[]).await;
            self.expect(exit == Some(Exit::Done), Promise::Convergence, || format!("the last destroy gave {exit:?}"));
            self.check_records(blueprint.identity);
            let left = self.leftovers(blueprint.identity);
            self.expect(left.is_empty(), Promise::Convergence, || format!("the last destroy left {left:?}"));
        }
        sleep(MAX_LIFETIME).await;
    }

    pub fn populate(&self, old_clusters: usize) {
        aws::Emr::populate(&self.cloud, old_clusters);
        let mut state = self.cloud.state();
        (state.ec2, state.kubernetes) = (aws::Ec2::shared(), kubernetes::Objects::shared());
        if chance(0.9) {
            state.s3.share();
        }
    }

    /// One command, or two at once. Returns the blueprint as it then is.
    pub async fn act(&self, blueprint: Blueprint, is_first: bool) -> Blueprint {
        use UserCommand::*;
        let later = [Apply, Apply, Apply, Apply, Detach, Detach, Destroy, Destroy, Cancel, Gc];
        let command = |is_first| one_of(if is_first { &[Apply, Apply, Detach][..] } else { &later });
        let fault_plan = |odds| chance(odds).then(FaultPlan::random);
        let own = if self.may_need_take_over.get() && chance(0.3) { TakeOver } else { command(is_first) };
        let first = self.run("first", blueprint, own, fault_plan(0.85), &[]);
        if chance(0.7) {
            let exit = first.await;
            self.check_exit(blueprint, own, exit);
            return blueprint;
        }
        let theirs = if fastrand::bool() { blueprint.edited() } else { blueprint };
        let rival = async {
            sleep(one_of(&[Duration::ZERO, seconds(0..300)])).await;
            self.run("second", theirs, command(false), fault_plan(0.3), &[]).await
        };
        // Otherwise who goes first depends on the number of polls, which hashing on a real thread changes.
        futures::join!(first, rival);
        theirs
    }

    /// `None` if it was killed.
    pub async fn run(
        &self,
        name: &'static str,
        blueprint: Blueprint,
        command: UserCommand,
        fault_plan: Option<FaultPlan>,
        rerun: &[String],
    ) -> Option<Exit> {
        self.cloud.trace(format_args!("{name}: {command:?} {blueprint:?}, {fault_plan:?}"));
        self.last_start.set(self.cloud.now());
        let name = match command {
            UserCommand::Gc => GC,
            UserCommand::TakeOver => TAKE_OVER,
            _ => name,
        };
        let link = Link::new(&self.cloud, blueprint.identity, name, fault_plan);
        let (world, read) = (link.world(), blueprint.read());
        let process = async {
            match command {
                UserCommand::Apply | UserCommand::Detach | UserCommand::TakeOver => {
                    Box::pin(read.apply(
                        &world,
                        command == UserCommand::Detach,
                        command == UserCommand::TakeOver,
                        rerun,
                    ))
                    .await
                }
                UserCommand::Destroy | UserCommand::Purge => {
                    Box::pin(read.destroy(&world, command == UserCommand::Purge)).await
                }
                UserCommand::Prune => Box::pin(read.prune(&world)).await,
                UserCommand::Cancel => Box::pin(read.cancel(&world, None)).await,
                UserCommand::Gc => {
                    let namespaces = [SHARED_NAMESPACE, OWN_NAMESPACE].map(str::to_owned);
                    Box::pin(gc(&world, HOME_REGION, &namespaces, |stack| link.world_of(stack))).await
                }
            }
        };
        let exit = timeout(COMMAND_TIMEOUT, link.run(process)).await;
        let is_cut_short = matches!(exit, Ok(None | Some(Exit::Interrupted)));
        if command == UserCommand::Destroy && (exit == Ok(Some(Exit::Error)) || is_cut_short && link.has_had_trouble())
        {
            self.has_failed_destroy.set(true);
        }
        self.has_escape.set(self.has_escape.get() || link.has_escaped());
        self.cloud.trace(format_args!("{name}: exits with {exit:?}"));
        self.expect(exit.is_ok(), Promise::Convergence, || format!("{command:?} does not end"));
        exit.ok().flatten()
    }

    pub async fn plan(&self, blueprint: Blueprint) -> PlanReport {
        Box::pin(blueprint.read().plan(&Link::new(&self.cloud, blueprint.identity, "plan", None).world())).await
    }

    /// Lets two months pass, after which EMR knows nothing of ended clusters. Returns the jobs that need `--rerun`.
    pub async fn forget(&self, blueprint: Blueprint) -> Vec<String> {
        sleep(TWO_MONTHS).await;
        {
            let mut state = self.cloud.state();
            state.emr.clusters.iter_mut().for_each(|cluster| cluster.is_forgotten = cluster.seen.phase == Phase::Ended);
            let mut finished = std::mem::take(&mut state.ledger.finished);
            finished.retain(|run| state.recorded_status(run).is_some() || state.kubernetes.has_job_of(run));
            state.ledger.finished = finished;
        }
        self.of_unknown_outcome(blueprint).await
    }

    pub async fn of_unknown_outcome(&self, blueprint: Blueprint) -> Vec<String> {
        let mut unknown = self.plan(blueprint).await.diagnostics;
        unknown.retain(|found| found.code == Code::UnknownOutcome);
        let is_named = |job: &&str| unknown.iter().any(|found| found.message.contains(&format!("`{job}`")));
        ["etl", "fit", "score"].into_iter().filter(is_named).map(str::to_owned).collect()
    }

    /// After an apply that failed, adds the flags or the wait that the history has made necessary, if there are any.
    async fn follow_advice(&self, blueprint: Blueprint, rerun: &[String]) -> Option<Option<Exit>> {
        let mut more =
            if self.has_failed_destroy.take() { self.of_unknown_outcome(blueprint).await } else { Vec::new() };
        let takes_over = self.may_need_take_over.get()
            && self.plan(blueprint).await.diagnostics.iter().any(|found| found.code == Code::ForeignFiles);
        let waits = self.must_wait_for_former_stack(blueprint).await;
        if waits {
            sleep(MAX_LIFETIME).await;
        } else if more.is_empty() && !takes_over {
            return None;
        }
        more.extend_from_slice(rerun);
        let command = if self.may_need_take_over.get() { UserCommand::TakeOver } else { UserCommand::Apply };
        Some(self.run("calm", blueprint, command, None, &more).await)
    }

    async fn must_wait_for_former_stack(&self, blueprint: Blueprint) -> bool {
        let is_billing = |old: &Identity| *old != blueprint.identity && !self.billing(*old).is_empty();
        let may_share_table = blueprint.has_table && self.former.borrow().keys().any(is_billing);
        let says_so = |found: &Diagnostic| found.code == Code::OtherStack && found.is_error();
        may_share_table && self.plan(blueprint).await.diagnostics.iter().any(says_so)
    }

    async fn converge(&self, blueprint: Blueprint, most_applies: u32, rerun: Vec<String>) {
        let mut obstacle = String::new();
        for applies in 0..most_applies {
            // An apply may ask for patience, as with a namespace that is still being deleted.
            sleep(Duration::from_secs(5) * applies).await;
            let mut exit = self.run("calm", blueprint, UserCommand::Apply, None, &rerun).await;
            if exit != Some(Exit::Done) {
                exit = self.follow_advice(blueprint, &rerun).await.unwrap_or(exit);
            }
            self.check_exit(blueprint, UserCommand::Apply, exit);
            obstacle = format!("apply gives {exit:?}");
            if exit == Some(Exit::Done) {
                let plan = self.plan(blueprint).await;
                if plan.is_sound() && plan.changes.is_empty() {
                    return;
                }
                obstacle = format!("the plan has {:?} and {:?}", plan.changes, plan.diagnostics);
            }
        }
        self.cloud.state().ledger.violation(Promise::Convergence, obstacle);
    }
}
