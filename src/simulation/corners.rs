//! Histories that chance comes to once in many thousands, each with its mishap at every call or moment in turn.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::blueprint::{BOOTSTRAP, Blueprint, Cluster, HOME_REGION, INPUT, SHARED_NAMESPACE, Site};
use super::identity::Identity::{First, InOtherStore};
use super::link::{Class, Doom, Link, Mishap};
use super::story::{Command, Story, stage};
use super::trace::{has_said, recorded};
use super::weather::Weather;
use crate::diagnostic::Code;
use crate::engine::Exit;
use crate::logs::{LogReader, applier, await_start};
use crate::run::{Entry, History, Status};

const BORROWING: Blueprint = Blueprint { site: Site::Borrowed, ..Blueprint::PLAIN };
const LEASE: Duration = Duration::from_secs(120);

fn in_namespace(namespace: &'static str) -> Blueprint {
    Blueprint { site: Site::Kubernetes { namespace }, ..Blueprint::PLAIN }
}

fn on_a_lasting(cluster: Cluster) -> Blueprint {
    let site = Site::Emr { region: HOME_REGION, has_own_groups: false, cluster };
    Blueprint { site, teardown: "manual", ..Blueprint::PLAIN }
}

/// Returns whether its mishap struck.
#[track_caller]
fn play(case: u32, story: impl AsyncFn(&Story, u32)) -> bool {
    let staged = || {
        stage(case.into(), None, async |own| {
            own.populate(0);
            story(own, case).await;
            !own.has_escape.get()
        })
    };
    match recorded(|| catch_unwind(AssertUnwindSafe(staged))) {
        (Ok(Ok(has_struck)), _) => has_struck,
        (failure, trace) => panic!("{failure:?} in case {case}:\n{trace}"),
    }
}

#[track_caller]
fn each(cases: Range<u32>, story: impl AsyncFn(&Story, u32)) {
    for case in cases {
        assert!(play(case, &story), "nothing went wrong in case {case}");
    }
}

/// Goes on until the mishap is due after the command's last call.
#[track_caller]
fn at_every_call(story: impl AsyncFn(&Story, u32)) {
    assert!((0..).take_while(|&call| play(call, &story)).count() > 0);
}

/// `sleeper` applies until its doom, and `next` as soon as it gets the lock. Returns how `next` exited.
async fn overtake(story: &Story, (sleeper, doom): (Blueprint, Doom), next: Blueprint) -> Option<Exit> {
    let second = async {
        sleep(Duration::from_secs(30)).await;
        story.run("second", next, Command::Apply, None, &[]).await
    };
    let (_, exit) = tokio::join!(story.run("first", sleeper, Command::Apply, Some(doom), &[]), second);
    story.reckon(next).await;
    exit
}

#[test]
fn what_arrives_late_in_a_namespace_that_the_stack_has_left_is_found() {
    for namespace in ["own", SHARED_NAMESPACE] {
        at_every_call(async |story, write| {
            let doom = Doom::before(Class::Write, write, Mishap::Sleep(5 * LEASE));
            overtake(story, (in_namespace(namespace), doom), BORROWING).await;
        });
    }
}

#[test]
fn a_late_deletion_spares_the_note_of_a_namespace_that_is_in_use_again() {
    at_every_call(async |story, write| {
        let (blueprint, doom) = (in_namespace("own"), Doom::before(Class::Write, write, Mishap::Sleep(5 * LEASE)));
        story.run("calm", blueprint, Command::Apply, None, &[]).await;
        let comeback = async {
            sleep(Duration::from_secs(30)).await;
            story.run("second", Blueprint { arguments: (1, 0), ..blueprint }, Command::Apply, None, &[]).await
        };
        tokio::join!(story.run("first", blueprint, Command::Destroy, Some(doom), &[]), comeback);
        story.reckon(BORROWING).await;
    });
}

#[test]
fn a_namespace_is_not_forgotten_by_a_move_that_could_not_read_it() {
    for namespace in ["own", SHARED_NAMESPACE] {
        at_every_call(async |story, read| {
            story.run("calm", in_namespace(namespace), Command::Apply, None, &[]).await;
            story
                .run("first", BORROWING, Command::Apply, Some(Doom::before(Class::Read, read, Mishap::Denial)), &[])
                .await;
            story.reckon(BORROWING).await;
        });
    }
}

#[test]
fn an_attempt_that_starts_while_the_next_apply_plans_is_not_written_off() {
    for blueprint in [in_namespace(SHARED_NAMESPACE), BORROWING] {
        let has_planned_again = Cell::new(false);
        each(0..100, async |story, moment| {
            let nap = Mishap::Sleep(LEASE + Duration::from_millis(40) * moment);
            overtake(story, (blueprint, Doom::before(Class::Compute, 0, nap)), blueprint).await;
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
        each(0..40, async |story, call| {
            story.run("calm", Blueprint::PLAIN, Command::Detach, None, &[]).await;
            while story.cloud.state().ledger.running().all(|run| run.at.job != "fit") {
                sleep(Duration::from_millis(500)).await;
            }
            let doom = Doom::before(Class::Read, call, Mishap::Sleep(Duration::from_secs(50)));
            let exit = story.run("first", next, Command::Apply, Some(doom), &[]).await;
            assert_eq!(exit, Some(Exit::Done), "call {call}");
            story.check_exit(next, Command::Apply, exit);
            has_planned_again.set(has_planned_again.get() || has_said(sign));
        });
        assert!(has_planned_again.get(), "no apply found its plan out of date: {next:?}");
    }
}

#[test]
fn a_lost_reply_runs_no_job_twice_however_long_the_listings_lag() {
    let holding = Blueprint { teardown: "on-success", ..Blueprint::PLAIN };
    for blueprint in [Blueprint::PLAIN, holding, BORROWING] {
        each(0..12, async |story, lag| {
            story.cloud.state().weather.listing_lag = Duration::from_secs(20 + 10 * u64::from(lag));
            let doom = Doom::before(Class::Compute, 0, Mishap::LostReply);
            let exit = story.run("first", blueprint, Command::Apply, Some(doom), &[]).await;
            assert_eq!(exit, Some(Exit::Done), "lag {lag}");
            story.check_exit(blueprint, Command::Apply, exit);
            story.reckon(blueprint).await;
        });
    }
}

#[test]
fn a_rerun_whose_steps_are_listed_late_runs_once() {
    each(0..10, async |story, _| {
        story.run("calm", BORROWING, Command::Apply, None, &[]).await;
        {
            let state = &mut *story.cloud.state();
            state.ledger.spoiled.clone_from(&state.ledger.finished);
            state.weather.listing_lag = Duration::from_secs(100);
        }
        let doom = Doom::before(Class::Compute, 0, Mishap::LostReply);
        let exit = story.run("first", BORROWING, Command::Apply, Some(doom), &["etl".to_owned()]).await;
        assert_eq!((exit, story.cloud.state().ledger.finished.len()), (Some(Exit::Done), 4));
    });
}

#[test]
fn a_step_from_before_a_purge_is_not_taken_for_its_namesake() {
    each(0..3, async |story, _| {
        story.run("calm", BORROWING, Command::Apply, None, &[]).await;
        story.purge(BORROWING).await;
        story.cloud.state().weather = Weather { listing_lag: Duration::from_secs(20), ..Weather::default() };
        let exit = story.run("calm", BORROWING, Command::TakeOver, None, &[]).await;
        assert_eq!((exit, story.cloud.state().ledger.finished.len()), (Some(Exit::Done), 2));
        story.check_exit(BORROWING, Command::TakeOver, exit);
    });
}

#[test]
fn an_input_that_is_overwritten_and_put_back_leaves_no_stale_result() {
    for (blueprint, command) in [(Blueprint::PLAIN, Command::Detach), (in_namespace("own"), Command::Apply)] {
        each(0..20, async |story, moment| {
            story.cloud.state().is_meddled_with = true;
            let meddle = async {
                for pause in [3 * moment + 1, 15] {
                    sleep(Duration::from_secs(pause.into())).await;
                    story.overwrite(INPUT);
                }
            };
            tokio::join!(biased; story.run("first", blueprint, command, None, &[]), meddle);
            story.reckon(blueprint).await;
        });
    }
}

#[test]
fn no_spark_job_runs_on_a_cluster_that_started_while_its_bootstrap_script_was_another() {
    let blueprint = on_a_lasting(Cluster::WithBootstrap);
    // The next apply begins before the script is replaced and put back, or after.
    let story = async |story: &Story, nap: Option<Doom>| {
        story.run("calm", Blueprint { jobs: 0, ..blueprint }, Command::Detach, None, &[]).await;
        let meddle = async {
            for pause in [2, 40] {
                sleep(Duration::from_secs(pause)).await;
                story.overwrite(BOOTSTRAP);
            }
        };
        let apply = async {
            sleep(Duration::from_secs(if nap.is_some() { 0 } else { 45 })).await;
            story.run("first", blueprint, Command::Apply, nap, &[]).await
        };
        tokio::join!(biased; apply, meddle);
        story.reckon(blueprint).await;
    };
    each(0..5, async |own, _| story(own, None).await);
    at_every_call(async |own, call| {
        story(own, Some(Doom::before(Class::Read, call, Mishap::Sleep(Duration::from_secs(45))))).await;
    });
}

#[test]
fn a_spark_setting_that_is_added_and_taken_back_leaves_no_trace() {
    let [plain, changed] = [Cluster::Plain, Cluster::WithSparkSetting].map(on_a_lasting);
    each(0..3, async |story, _| {
        for blueprint in [plain, changed] {
            story.run("calm", Blueprint { jobs: 0, ..blueprint }, Command::Apply, None, &[]).await;
        }
        let exit = story.run("calm", plain, Command::Apply, None, &[]).await;
        assert_eq!((exit, story.cloud.state().emr.marked(First.mark()).count()), (Some(Exit::Done), 1));
        story.check_exit(plain, Command::Apply, exit);
    });
}

#[test]
fn no_job_starts_while_that_of_a_former_stack_may_write_its_table() {
    for blueprint in [in_namespace("own"), Blueprint::PLAIN] {
        let old = Blueprint { has_table: true, ..blueprint };
        each(0..20, async |story, _| {
            story.cloud.state().has_table = true;
            story.run("calm", old, Command::Detach, None, &[]).await;
            let new = Blueprint { arguments: (1, 0), ..story.rename(old, InOtherStore).await };
            assert_eq!(story.run("calm", new, Command::Apply, None, &[]).await, Some(Exit::Error));
            assert!(has_said("which `etl` of s3://store/gpuplan/sim may still write"));
            story.reckon(new).await;
        });
    }
}

#[test]
fn an_unknown_outcome_does_not_hide_the_files_in_the_way_of_its_rerun() {
    each(0..3, async |story, _| {
        let blueprint = Blueprint::PLAIN;
        story.run("calm", blueprint, Command::Apply, None, &[]).await;
        story.purge(blueprint).await;
        story.cloud.calm_down();
        let doom = Doom::before(Class::Compute, 0, Mishap::Kill);
        story.run("first", blueprint, Command::TakeOver, Some(doom), &[]).await;
        assert_eq!(story.forget(blueprint).await, ["etl", "fit"]);
        assert!(story.plan(blueprint).await.diagnostics.iter().any(|found| found.code == Code::ForeignFiles));
    });
}

#[test]
fn cancel_stops_a_step_that_is_not_listed_yet() {
    each(0..20, async |story, _| {
        story.cloud.state().weather.listing_lag = Duration::from_secs(150);
        story.run("first", BORROWING, Command::Apply, Some(Doom::after(Class::Compute, 0, Mishap::Kill)), &[]).await;
        sleep(Duration::from_secs(30)).await;
        assert_eq!(story.run("calm", BORROWING, Command::Cancel, None, &[]).await, Some(Exit::Done));
        for _ in 0..60 {
            story.check_exit(BORROWING, Command::Cancel, Some(Exit::Done));
            sleep(Duration::from_secs(1)).await;
        }
    });
}

#[test]
fn a_job_that_completes_while_it_is_being_stopped_keeps_its_success() {
    let blueprint = in_namespace("own");
    for command in [Command::Destroy, Command::Cancel] {
        at_every_call(async |story, call| {
            story.run("calm", blueprint, Command::Detach, None, &[]).await;
            let doom = Doom::before(Class::Read, call, Mishap::Sleep(Duration::from_secs(50)));
            let exit = story.run("first", blueprint, command, Some(doom), &[]).await;
            story.check_exit(blueprint, command, exit);
            story.reckon(blueprint).await;
        });
    }
}

#[test]
fn steps_that_were_sent_late_and_are_listed_later_are_not_taken_for_lost() {
    each(0..5, async |story, _| {
        story.cloud.state().weather.listing_lag = Duration::from_secs(25);
        let doom = Doom::before(Class::Compute, 0, Mishap::Sleep(Duration::from_secs(40)));
        assert_eq!(story.run("first", BORROWING, Command::Apply, Some(doom), &[]).await, Some(Exit::Done));
        story.reckon(BORROWING).await;
    });
}

#[test]
fn steps_that_were_sent_late_are_not_taken_for_lost_when_their_sender_may_not_list_them() {
    each(0..5, async |story, _| {
        story.cloud.state().weather.listing_lag = Duration::from_secs(25);
        let doom = Doom::before(Class::Compute, 0, Mishap::Sleep(Duration::from_secs(40)));
        let revoke = async {
            sleep(Duration::from_secs(30)).await;
            story.cloud.state().weather.denied = Some("ListSteps");
        };
        tokio::join!(story.run("first", BORROWING, Command::Detach, Some(doom), &[]), revoke);
        story.reckon(BORROWING).await;
    });
}

#[test]
fn a_destroy_finds_the_cluster_that_a_sleeper_has_just_requested() {
    let blueprint = on_a_lasting(Cluster::Plain);
    each(0..5, async |story, _| {
        story.cloud.state().weather.listing_lag = Duration::from_secs(25);
        let doom = Doom::before(Class::Compute, 0, Mishap::Sleep(10 * LEASE));
        let second = async {
            sleep(Duration::from_secs(30)).await;
            story.run("second", blueprint, Command::Apply, None, &[]).await;
            story.run("second", blueprint, Command::Destroy, None, &[]).await
        };
        tokio::join!(story.run("first", blueprint, Command::Apply, Some(doom), &[]), second);
        let exit = story.run("calm", blueprint, Command::Destroy, None, &[]).await;
        story.check_exit(blueprint, Command::Destroy, exit);
    });
}

#[test]
fn an_attempt_that_is_written_off_as_it_ends_gives_no_second_result() {
    each(0..100, async |story, moment| {
        story.cloud.state().weather.listing_lag = Duration::from_secs(25);
        let nap = LEASE + Duration::from_millis(40) * moment;
        overtake(story, (BORROWING, Doom::before(Class::Compute, 0, Mishap::Sleep(nap))), BORROWING).await;
    });
}

/// Follows the log of a running job, with a mishap at the first poll. Returns how it ended, and how long that took.
fn follow_through(mishap: Mishap) -> (anyhow::Result<Status>, Duration) {
    let followed = stage(0, None, async |story| {
        story.populate(0);
        story.run("calm", BORROWING, Command::Detach, None, &[]).await;
        let calm = Link::new(&story.cloud, First, "calm", None).world();
        let history = History::recorded(&calm.storage, &calm.stack).await.unwrap();
        let mut run = Entry::read_all(&calm, history.0["fit"].current()).await.unwrap().remove(0);
        assert!(run.may_be_live());

        let world = &Link::new(&story.cloud, First, "logs", Some(Doom::before(Class::Read, 0, mishap))).world();
        let began = Instant::now();
        let read = LogReader { world, show: &|_| {}, warn: &|_| {} }.read(&mut run, true).await;
        (read.map(|_| run.status), began.elapsed())
    });
    followed.unwrap()
}

#[test]
fn following_a_log_outlasts_an_outage_and_gives_up_after_ten_minutes() {
    assert_eq!(follow_through(Mishap::Outage(Duration::from_mins(9))).0.unwrap(), Status::Succeeded);
    let (ended, took) = follow_through(Mishap::ExpiredCredentials);
    assert!(ended.is_err());
    assert_eq!(took.as_secs() / 60, 10);
}

#[test]
fn a_follower_waits_through_an_outage_until_the_job_has_really_started() {
    for blueprint in [Blueprint::PLAIN, BORROWING, in_namespace("own")] {
        each(0..10, async |story, read| {
            let slow_start = Doom::before(Class::Compute, 0, Mishap::Sleep(Duration::from_secs(50)));
            let follow = async {
                let calm = Link::new(&story.cloud, First, "calm", None).world();
                while !applier(&calm).await.is_ok_and(|holder| holder.is_some()) {}
                let outage = Doom::before(Class::Read, read, Mishap::Outage(Duration::from_secs(5)));
                await_start(&Link::new(&story.cloud, First, "logs", Some(outage)).world(), "etl").await
            };
            let (_, run) = tokio::join!(story.run("first", blueprint, Command::Apply, Some(slow_start), &[]), follow);
            let run = run.unwrap().unwrap();
            assert!(run.status.is_live() || run.status == Status::Succeeded, "{run:?}");
        });
    }
}
