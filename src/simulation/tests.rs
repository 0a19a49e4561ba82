use std::ops::Range;
use std::panic::{UnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;

use super::blueprint::{Blueprint, Cluster, HOME_REGION, MAX_LIFETIME, Site};
use super::cloud::Safeguard;
use super::fault_rates::{FaultRates, chance, one_of, seconds};
use super::ledger::{Promise, Violation};
use super::link::{Class, Fault, FaultPlan};
use super::scenario::{Scenario, UserCommand, stage};
use super::trace::recorded;
use crate::engine::Exit;

const SEEDS_IN_CI: u64 = 2000;
const MAX_FAILURES_SHOWN: usize = 20;

fn play(seed: u64) -> Result<(), Violation> {
    without_panics(|| stage(seed, None, Scenario::play))
}

fn without_panics(history: impl FnOnce() -> Result<(), Violation> + UnwindSafe) -> Result<(), Violation> {
    let panicked = |_| Err(Violation { promise: Promise::Convergence, detail: "it panicked".to_owned() });
    catch_unwind(history).unwrap_or_else(panicked)
}

/// `GPUPLAN_SEEDS` is a count, or a range such as `500..600`.
fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("GPUPLAN_SEEDS") else { return 0..SEEDS_IN_CI };
    let (first, end) = given.split_once("..").unwrap_or(("0", &given));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_history_keeps_the_promises() {
    play_all(seeds(), play);
}

/// A quarter as many, since each takes longer.
#[test]
fn every_history_of_a_search_keeps_the_promises() {
    let Range { start, end } = seeds();
    play_all(start / 4..end / 4, |seed| without_panics(|| stage(seed, None, Scenario::play_search)));
}

/// Each prune comes from a checkout without jobs or artifacts, so only open attempts keep an upload.
#[test]
fn every_history_with_prunes_keeps_the_promises() {
    async fn history(scenario: &Scenario) {
        scenario.populate(2);
        scenario.cloud.state().fault_rates = FaultRates::random();
        let mut blueprint = Blueprint::random();
        scenario.cloud.state().has_table = blueprint.has_table;
        for version in [0, 1, 0] {
            blueprint.arguments.0 = version;
            for (blueprint, command) in
                [(blueprint, UserCommand::Detach), (Blueprint { jobs: 0, ..blueprint }, UserCommand::Prune)]
            {
                let exit = scenario.run("first", blueprint, command, chance(0.4).then(FaultPlan::random), &[]).await;
                scenario.check_exit(blueprint, command, exit);
            }
            sleep(one_of(&[seconds(0..3), seconds(0..600)])).await;
        }
        scenario.check_after_recovery(blueprint).await;
    }
    let Range { start, end } = seeds();
    play_all(start / 20..end / 20, |seed| without_panics(|| stage(seed, None, history)));
}

fn play_all(seeds: Range<u64>, play: fn(u64) -> Result<(), Violation>) {
    if let Ok(seed) = std::env::var("GPUPLAN_SEED") {
        let (result, trace) = recorded(|| play(seed.parse().unwrap()));
        println!("{trace}");
        return result.unwrap();
    }
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let claimed =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| seeds.contains(seed));
        let failures = claimed.filter_map(|seed| Some(format!("GPUPLAN_SEED={seed}: {:?}\n", play(seed).err()?)));
        failures.take(MAX_FAILURES_SHOWN).collect::<String>()
    };
    let failures: String = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "to see a history, run this test again with its seed:\n{failures}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        let [first, second] = [(); 2].map(|()| recorded(|| play(seed)).1);
        assert!(first.contains("calm: exits with"));
        assert_eq!(first.lines().zip(second.lines()).find(|(first, second)| first != second), None, "seed {seed}");
    }
}

/// Some history that is sound with the safeguard breaks this promise without it.
#[track_caller]
fn assert_needed(safeguard: Safeguard, promise: Promise, scenario: impl AsyncFn(&Scenario)) {
    let breaks =
        |seed: &u64| stage(*seed, Some(safeguard), &scenario).is_err_and(|violation| violation.promise == promise);
    let first = || recorded(|| stage(0, Some(safeguard), &scenario));
    let seed = (0..SEEDS_IN_CI).find(breaks).unwrap_or_else(|| {
        let (result, trace) = first();
        panic!("no history misses the safeguard. The first ends in {result:?}:\n{trace}")
    });
    assert_eq!(stage(seed, None, &scenario), Ok(()));
}

/// Random histories get to this too rarely for a quick test.
async fn two_applies(scenario: &Scenario, fault_plan: Option<FaultPlan>, apart: Duration) {
    scenario.populate(0);
    // EMR would refuse a late launch whose security groups the other apply has deleted.
    let site = Site::Emr { region: HOME_REGION, has_own_groups: false, cluster: Cluster::Plain };
    let apply = |name, fault_plan| {
        scenario.run(name, Blueprint { site, ..Blueprint::PLAIN }, UserCommand::Apply, fault_plan, &[])
    };
    futures::join!(apply("first", fault_plan), sleep(apart).then(|()| apply("second", None)));
    sleep(MAX_LIFETIME).await;
}

#[test]
fn without_a_deadline_compute_outlives_it() {
    assert_needed(Safeguard::Deadline, Promise::Deadline, Scenario::play);
}

#[test]
fn with_the_sdks_retries_a_job_runs_twice() {
    assert_needed(Safeguard::NoBlindRetries, Promise::OneResult, Scenario::play);
}

#[test]
fn without_the_mark_other_peoples_resources_are_deleted() {
    assert_needed(Safeguard::Mark, Promise::Ownership, Scenario::play);
}

#[test]
fn without_conditional_writes_two_applies_run_a_job_twice() {
    let scenario = async |scenario: &Scenario| two_applies(scenario, None, Duration::ZERO).await;
    assert_needed(Safeguard::ConditionalWrites, Promise::OneResult, scenario);
}

#[test]
fn a_launch_that_outslept_its_lease_would_run_a_job_again() {
    let fault_plan = FaultPlan::before(Class::Compute, 0, Fault::Sleep(Duration::from_secs(600)));
    let scenario = async |scenario: &Scenario| two_applies(scenario, Some(fault_plan), Duration::from_secs(60)).await;
    assert_needed(Safeguard::LateStepStops, Promise::OneResult, scenario);
}

#[test]
fn without_its_marker_a_step_that_is_listed_late_would_run_beside_its_replacement() {
    let scenario = async |scenario: &Scenario| {
        scenario.populate(0);
        scenario.cloud.state().fault_rates.listing_lag = Duration::from_secs(100);
        let blueprint = Blueprint { site: Site::Existing, ..Blueprint::PLAIN };
        scenario
            .run(
                "first",
                blueprint,
                UserCommand::Apply,
                Some(FaultPlan::before(Class::Compute, 0, Fault::LostReply)),
                &[],
            )
            .await;
        sleep(MAX_LIFETIME).await;
    };
    assert_needed(Safeguard::StartMarker, Promise::OneResult, scenario);
}

#[test]
fn polling_stays_within_emrs_rates_beside_500_old_clusters() {
    for seed in 0..10 {
        let throttled = stage(seed, None, async |scenario| {
            scenario.populate(500);
            let blueprint = Blueprint { jobs: 5, ..Blueprint::PLAIN };
            // Then the store never learns the cluster's id.
            if seed % 2 == 1 {
                let fault_plan = FaultPlan::after(Class::Compute, 0, Fault::Kill);
                assert_eq!(scenario.run("killed", blueprint, UserCommand::Apply, Some(fault_plan), &[]).await, None);
                sleep(Duration::from_secs(120)).await;
            }
            for command in [UserCommand::Detach, UserCommand::Apply, UserCommand::Destroy] {
                assert_eq!(scenario.run("calm", blueprint, command, None, &[]).await, Some(Exit::Done));
            }
            assert!(scenario.plan(blueprint).await.changes.is_empty());
            scenario.cloud.state().emr.rates.throttled
        });
        assert_eq!(throttled, Ok(0), "seed {seed}");
    }
}
