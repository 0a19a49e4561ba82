//! Histories that chance comes to once in many thousands, each with its fault at every call or moment in turn.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::blueprint::{BOOTSTRAP, Blueprint, Cluster, HOME_REGION, INPUT, SHARED_NAMESPACE, Site};
use super::fault_rates::FaultRates;
use super::identity::Identity::{First, InOtherStore};
use super::link::{Class, Fault, FaultPlan, Link};
use super::scenario::{Scenario, UserCommand, stage};
use super::trace::{has_said, recorded};
use crate::engine::logs::{LogReader, applier, await_start};
use crate::engine::{Entry, Exit};
use crate::model::diagnostic::Code;
use crate::model::run::{History, Status};

const ON_EXISTING: Blueprint = Blueprint { site: Site::Existing, ..Blueprint::PLAIN };
const LEASE: Duration = Duration::from_secs(120);

fn in_namespace(namespace: &'static str) -> Blueprint {
    Blueprint { site: Site::Kubernetes { namespace }, ..Blueprint::PLAIN }
}

fn on_a_lasting(cluster: Cluster) -> Blueprint {
    let site = Site::Emr { region: HOME_REGION, has_own_groups: false, cluster };
    Blueprint { site, teardown: "manual", ..Blueprint::PLAIN }
}

/// Returns whether its fault struck.
#[track_caller]
fn play(case: u32, scenario: impl AsyncFn(&Scenario, u32)) -> bool {
    let staged = || {
        stage(case.into(), None, async |own| {
            own.populate(0);
            scenario(own, case).await;
            !own.has_escape.get()
        })
    };
    match recorded(|| catch_unwind(AssertUnwindSafe(staged))) {
        (Ok(Ok(has_struck)), _) => has_struck,
        (failure, trace) => panic!("{failure:?} in case {case}:\n{trace}"),
    }
}

#[track_caller]
pub fn each(cases: Range<u32>, scenario: impl AsyncFn(&Scenario, u32)) {
    for case in cases {
        assert!(play(case, &scenario), "nothing went wrong in case {case}");
    }
}

/// Goes on until the fault is due after the command's last call.
#[track_caller]
pub fn at_every_call(scenario: impl AsyncFn(&Scenario, u32)) {
    assert!((0..).take_while(|&call| play(call, &scenario)).count() > 0);
}

/// `sleeper` applies until its fault plan, and `next` as soon as it gets the lock. Returns how `next` exited.
async fn overtake(scenario: &Scenario, (sleeper, fault_plan): (Blueprint, FaultPlan), next: Blueprint) -> Option<Exit> {
    let second = async {
        sleep(Duration::from_secs(30)).await;
        scenario.run("second", next, UserCommand::Apply, None, &[]).await
    };
    let (_, exit) = futures::join!(scenario.run("first", sleeper, UserCommand::Apply, Some(fault_plan), &[]), second);
    scenario.check_after_recovery(next).await;
    exit
}

#[test]
fn what_arrives_late_in_a_namespace_that_the_stack_has_left_is_found() {
    for namespace in ["own", SHARED_NAMESPACE] {
        at_every_call(async |scenario, write| {
            let fault_plan = FaultPlan::before(Class::Write, write, Fault::Sleep(5 * LEASE));
            overtake(scenario, (in_namespace(namespace), fault_plan), ON_EXISTING).await;
        });
    }
}

#[test]
fn a_late_deletion_spares_the_note_of_a_namespace_that_is_in_use_again() {
    at_every_call(async |scenario, write| {
        let (blueprint, fault_plan) =
            (in_namespace("own"), FaultPlan::before(Class::Write, write, Fault::Sleep(5 * LEASE)));
        scenario.run("calm", blueprint, UserCommand::Apply, None, &[]).await;
        let comeback = async {
            sleep(Duration::from_secs(30)).await;
            scenario.run("second", Blueprint { arguments: (1, 0), ..blueprint }, UserCommand::Apply, None, &[]).await
        };
        futures::join!(scenario.run("first", blueprint, UserCommand::Destroy, Some(fault_plan), &[]), comeback);
        scenario.check_after_recovery(ON_EXISTING).await;
    });
}

#[test]
fn a_namespace_is_not_forgotten_by_a_move_that_could_not_read_it() {
    for namespace in ["own", SHARED_NAMESPACE] {
        at_every_call(async |scenario, read| {
            scenario.run("calm", in_namespace(namespace), UserCommand::Apply, None, &[]).await;
            scenario
                .run(
                    "first",
                    ON_EXISTING,
                    UserCommand::Apply,
                    Some(FaultPlan::before(Class::Read, read, Fault::Denial)),
                    &[],
                )
                .await;
            scenario.check_after_recovery(ON_EXISTING).await;
        });
    }
}

#[test]
fn an_attempt_that_starts_while_the_next_apply_plans_is_not_written_off() {
    for blueprint in [in_namespace(SHARED_NAMESPACE), ON_EXISTING] {
        let has_planned_again = Cell::new(false);
        each(0..100, async |scenario, moment| {
            let nap = Fault::Sleep(LEASE + Duration::from_millis(40) * moment);
            overtake(scenario, (blueprint, FaultPlan::before(Class::Compute, 0, nap)), blueprint).await;
            has_planned_again.set(has_planned_again.get() || has_said("has started after all"));
        });
        assert!(has_planned_again.get(), "no apply found its plan out of date: {blueprint:?}");
    }
}

#[test]
fn a_job_that_ends_while_an_apply_plans_does_not_fail_it() {
    let with_another_job = Blueprint { jobs: 3, ..Blueprint::PLAIN };
    for (next, sign) in [(Blueprint::PLAIN, "succeeded in the meantime"), (with_another_job, "ended in the meantime")] {
        let has_planned_again = Cell::new(false);
        each(0..40, async |scenario, call| {
            scenario.run("calm", Blueprint::PLAIN, UserCommand::Detach, None, &[]).await;
            while scenario.cloud.state().ledger.running().all(|run| run.at.job != "fit") {
                sleep(Duration::from_millis(500)).await;
            }
            let fault_plan = FaultPlan::before(Class::Read, call, Fault::Sleep(Duration::from_secs(50)));
            let exit = scenario.run("first", next, UserCommand::Apply, Some(fault_plan), &[]).await;
            assert_eq!(exit, Some(Exit::Done), "call {call}");
            scenario.check_exit(next, UserCommand::Apply, exit);
            has_planned_again.set(has_planned_again.get() || has_said(sign));
        });
        assert!(has_planned_again.get(), "no apply found its plan out of date: {next:?}");
    }
}

#[test]
fn a_lost_reply_runs_no_job_twice_however_long_the_listings_lag() {
    let holding = Blueprint { teardown: "on-success", ..Blueprint::PLAIN };
    for blueprint in [Blueprint::PLAIN, holding, ON_EXISTING] {
        each(0..12, async |scenario, lag| {
            scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(20 + 10 * u64::from(lag));
            let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::LostReply);
            let exit = scenario.run("first", blueprint, UserCommand::Apply, Some(fault_plan), &[]).await;
            assert_eq!(exit, Some(Exit::Done), "lag {lag}");
            scenario.check_exit(blueprint, UserCommand::Apply, exit);
            scenario.check_after_recovery(blueprint).await;
        });
    }
}

#[test]
fn a_rerun_whose_steps_are_listed_late_runs_once() {
    each(0..10, async |scenario, _| {
        scenario.run("calm", ON_EXISTING, UserCommand::Apply, None, &[]).await;
        {
            let state = &mut *scenario.cloud.state();
            state.ledger.spoiled.clone_from(&state.ledger.finished);
            state.fault_rates.listing_lag = Duration::from_secs(100);
        }
        let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::LostReply);
        let exit = scenario.run("first", ON_EXISTING, UserCommand::Apply, Some(fault_plan), &["etl".to_owned()]).await;
        assert_eq!((exit, scenario.cloud.state().ledger.finished.len()), (Some(Exit::Done), 4));
    });
}

#[test]
fn a_step_from_before_a_purge_is_not_taken_for_its_namesake() {
    each(0..3, async |scenario, _| {
        scenario.run("calm", ON_EXISTING, UserCommand::Apply, None, &[]).await;
        scenario.purge(ON_EXISTING).await;
        scenario.cloud.state().fault_rates =
            FaultRates { listing_lag: Duration::from_secs(20), ..FaultRates::default() };
        let exit = scenario.run("calm", ON_EXISTING, UserCommand::TakeOver, None, &[]).await;
        assert_eq!((exit, scenario.cloud.state().ledger.finished.len()), (Some(Exit::Done), 2));
        scenario.check_exit(ON_EXISTING, UserCommand::TakeOver, exit);
    });
}

#[test]
fn an_input_that_is_overwritten_and_put_back_leaves_no_stale_result() {
    for (blueprint, command) in [(Blueprint::PLAIN, UserCommand::Detach), (in_namespace("own"), UserCommand::Apply)] {
        each(0..20, async |scenario, moment| {
            scenario.cloud.state().is_meddled_with = true;
            let overwrite_input = async {
                for pause in [3 * moment + 1, 15] {
                    sleep(Duration::from_secs(pause.into())).await;
                    scenario.overwrite(INPUT);
                }
            };
            futures::join!(scenario.run("first", blueprint, command, None, &[]), overwrite_input);
            scenario.check_after_recovery(blueprint).await;
        });
    }
}

#[test]
fn no_spark_job_runs_on_a_cluster_that_started_while_its_bootstrap_script_was_another() {
    let blueprint = on_a_lasting(Cluster::WithBootstrap);
    // The next apply begins before the script is replaced and put back, or after.
    let scenario = async |scenario: &Scenario, nap: Option<FaultPlan>| {
        scenario.run("calm", Blueprint { jobs: 0, ..blueprint }, UserCommand::Detach, None, &[]).await;
        let overwrite_input = async {
            for pause in [2, 40] {
                sleep(Duration::from_secs(pause)).await;
                scenario.overwrite(BOOTSTRAP);
            }
        };
        let apply = async {
            sleep(Duration::from_secs(if nap.is_some() { 0 } else { 45 })).await;
            scenario.run("first", blueprint, UserCommand::Apply, nap, &[]).await
        };
        futures::join!(apply, overwrite_input);
        scenario.check_after_recovery(blueprint).await;
    };
    each(0..5, async |own, _| scenario(own, None).await);
    at_every_call(async |own, call| {
        scenario(own, Some(FaultPlan::before(Class::Read, call, Fault::Sleep(Duration::from_secs(45))))).await;
    });
}

#[test]
fn a_spark_setting_that_is_added_and_taken_back_leaves_no_trace() {
    let [plain, changed] = [Cluster::Plain, Cluster::WithSparkSetting].map(on_a_lasting);
    each(0..3, async |scenario, _| {
        for blueprint in [plain, changed] {
            scenario.run("calm", Blueprint { jobs: 0, ..blueprint }, UserCommand::Apply, None, &[]).await;
        }
        let exit = scenario.run("calm", plain, UserCommand::Apply, None, &[]).await;
        assert_eq!((exit, scenario.cloud.state().emr.marked(First.mark()).count()), (Some(Exit::Done), 1));
        scenario.check_exit(plain, UserCommand::Apply, exit);
    });
}

#[test]
fn no_job_starts_while_that_of_a_former_stack_may_write_its_table() {
    for blueprint in [in_namespace("own"), Blueprint::PLAIN] {
        let old = Blueprint { has_table: true, ..blueprint };
        each(0..20, async |scenario, _| {
            scenario.cloud.state().has_table = true;
            scenario.cloud.state().fault_rates.hung_job = 1.0;
            scenario.run("calm", old, UserCommand::Detach, None, &[]).await;
            while !has_said("and Hangs") {
                sleep(Duration::from_secs(1)).await;
            }
            let new = Blueprint { arguments: (1, 0), ..scenario.rename(old, InOtherStore).await };
            assert_eq!(scenario.run("calm", new, UserCommand::Apply, None, &[]).await, Some(Exit::Error));
            assert!(has_said("which `etl` of s3://store/gpuplan/sim may still write"));
            scenario.check_after_recovery(new).await;
        });
    }
}

#[test]
fn an_unknown_outcome_does_not_hide_the_files_in_the_way_of_its_rerun() {
    each(0..3, async |scenario, _| {
        let blueprint = Blueprint::PLAIN;
        scenario.run("calm", blueprint, UserCommand::Apply, None, &[]).await;
        scenario.purge(blueprint).await;
        scenario.cloud.stop_faults();
        let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::Kill);
        scenario.run("first", blueprint, UserCommand::TakeOver, Some(fault_plan), &[]).await;
        assert_eq!(scenario.forget(blueprint).await, ["etl", "fit"]);
        assert!(scenario.plan(blueprint).await.diagnostics.iter().any(|found| found.code == Code::ForeignFiles));
    });
}

#[test]
fn cancel_stops_a_step_that_is_not_listed_yet() {
    each(0..20, async |scenario, _| {
        scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(150);
        scenario
            .run("first", ON_EXISTING, UserCommand::Apply, Some(FaultPlan::after(Class::Compute, 0, Fault::Kill)), &[])
            .await;
        sleep(Duration::from_secs(30)).await;
        assert_eq!(scenario.run("calm", ON_EXISTING, UserCommand::Cancel, None, &[]).await, Some(Exit::Done));
        for _ in 0..60 {
            scenario.check_exit(ON_EXISTING, UserCommand::Cancel, Some(Exit::Done));
            sleep(Duration::from_secs(1)).await;
        }
    });
}

#[test]
fn a_job_that_completes_while_it_is_being_stopped_keeps_its_success() {
    let blueprint = in_namespace("own");
    for command in [UserCommand::Destroy, UserCommand::Cancel] {
        at_every_call(async |scenario, call| {
            scenario.run("calm", blueprint, UserCommand::Detach, None, &[]).await;
            let fault_plan = FaultPlan::before(Class::Read, call, Fault::Sleep(Duration::from_secs(50)));
            let exit = scenario.run("first", blueprint, command, Some(fault_plan), &[]).await;
            scenario.check_exit(blueprint, command, exit);
            scenario.check_after_recovery(blueprint).await;
        });
    }
}

#[test]
fn steps_that_were_sent_late_and_are_listed_later_are_not_taken_for_lost() {
    each(0..5, async |scenario, _| {
        scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(25);
        let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::Sleep(Duration::from_secs(40)));
        assert_eq!(
            scenario.run("first", ON_EXISTING, UserCommand::Apply, Some(fault_plan), &[]).await,
            Some(Exit::Done)
        );
        scenario.check_after_recovery(ON_EXISTING).await;
    });
}

#[test]
fn steps_that_were_sent_late_are_not_taken_for_lost_when_their_sender_may_not_list_them() {
    each(0..5, async |scenario, _| {
        scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(25);
        let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::Sleep(Duration::from_secs(40)));
        let revoke = async {
            sleep(Duration::from_secs(30)).await;
            scenario.cloud.state().fault_rates.denied = Some("ListSteps");
        };
        futures::join!(scenario.run("first", ON_EXISTING, UserCommand::Detach, Some(fault_plan), &[]), revoke);
        scenario.check_after_recovery(ON_EXISTING).await;
    });
}

#[test]
fn a_destroy_finds_the_cluster_that_a_sleeper_has_just_requested() {
    let blueprint = on_a_lasting(Cluster::Plain);
    each(0..5, async |scenario, _| {
        scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(25);
        let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::Sleep(10 * LEASE));
        let second = async {
            sleep(Duration::from_secs(30)).await;
            scenario.run("second", blueprint, UserCommand::Apply, None, &[]).await;
            scenario.run("second", blueprint, UserCommand::Destroy, None, &[]).await
        };
        futures::join!(scenario.run("first", blueprint, UserCommand::Apply, Some(fault_plan), &[]), second);
        let exit = scenario.run("calm", blueprint, UserCommand::Destroy, None, &[]).await;
        scenario.check_exit(blueprint, UserCommand::Destroy, exit);
    });
}

#[test]
fn an_attempt_that_is_written_off_as_it_ends_gives_no_second_result() {
    each(0..100, async |scenario, moment| {
        scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(25);
        let nap = LEASE + Duration::from_millis(40) * moment;
        overtake(scenario, (ON_EXISTING, FaultPlan::before(Class::Compute, 0, Fault::Sleep(nap))), ON_EXISTING).await;
    });
}

/// Follows the log of a running job, with a fault at the first poll. Returns how it ended, and how long that took.
fn follow_through(fault: Fault) -> (anyhow::Result<Status>, Duration) {
    let followed = stage(0, None, async |scenario| {
        scenario.populate(0);
        scenario.run("calm", ON_EXISTING, UserCommand::Detach, None, &[]).await;
        let calm = Link::new(&scenario.cloud, First, "calm", None).world();
        let history = History::recorded(&calm.storage, &calm.stack).await.unwrap();
        let mut run = Entry::read_all(&calm, history.0["fit"].current()).await.unwrap().remove(0);
        assert!(run.may_be_live());

        let world = &Link::new(&scenario.cloud, First, "logs", Some(FaultPlan::before(Class::Read, 0, fault))).world();
        let began = Instant::now();
        let read = LogReader { world, show: &|_| {}, warn: &|_| {} }.read(&mut run, true).await;
        (read.map(|_| run.status), began.elapsed())
    });
    followed.unwrap()
}

#[test]
fn following_a_log_outlasts_an_outage_and_gives_up_after_ten_minutes() {
    assert_eq!(follow_through(Fault::Outage(Duration::from_mins(9))).0.unwrap(), Status::Succeeded);
    let (ended, took) = follow_through(Fault::ExpiredCredentials);
    assert!(ended.is_err());
    assert_eq!(took.as_secs() / 60, 10);
}

#[test]
fn a_follower_waits_through_an_outage_until_the_job_has_really_started() {
    for blueprint in [Blueprint::PLAIN, ON_EXISTING, in_namespace("own")] {
        each(0..10, async |scenario, read| {
            let slow_start = FaultPlan::before(Class::Compute, 0, Fault::Sleep(Duration::from_secs(50)));
            let follow = async {
                let calm = Link::new(&scenario.cloud, First, "calm", None).world();
                while !applier(&calm).await.is_ok_and(|holder| holder.is_some()) {}
                let outage = FaultPlan::before(Class::Read, read, Fault::Outage(Duration::from_secs(5)));
                await_start(&Link::new(&scenario.cloud, First, "logs", Some(outage)).world(), "etl").await
            };
            let (_, run) =
                futures::join!(scenario.run("first", blueprint, UserCommand::Apply, Some(slow_start), &[]), follow);
            let run = run.unwrap().unwrap();
            assert!(run.status.is_live() || run.status == Status::Succeeded, "{run:?}");
        });
    }
}
