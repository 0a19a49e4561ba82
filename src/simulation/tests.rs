use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;

use super::blueprint::{Blueprint, Cluster, HOME_REGION, LONGEST_LIFE, Site};
use super::cloud::Safeguard;
use super::ledger::{Breach, Promise};
use super::link::{Class, Doom, Mishap};
use super::story::{Command, Story, stage};
use super::trace::recorded;
use crate::engine::Exit;

const SEEDS_IN_CI: u64 = 2000;
const MOST_FAILURES_SHOWN: usize = 20;

fn play(seed: u64) -> Result<(), Breach> {
    let panicked = |_| Err(Breach { promise: Promise::Convergence, detail: "it panicked".to_owned() });
    catch_unwind(|| stage(seed, None, Story::play)).unwrap_or_else(panicked)
}

/// `GPUPLAN_SEEDS` is a count, or a range such as `500..600`.
fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("GPUPLAN_SEEDS") else { return 0..SEEDS_IN_CI };
    let (first, end) = given.split_once("..").unwrap_or(("0", &given));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_history_keeps_the_promises() {
    if let Ok(seed) = std::env::var("GPUPLAN_SEED") {
        let (result, trace) = recorded(|| play(seed.parse().unwrap()));
        println!("{trace}");
        return result.unwrap();
    }
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let claimed =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| seeds.contains(seed));
        let failures = claimed.filter_map(|seed| Some(format!("GPUPLAN_SEED={seed}: {:?}\n", play(seed).err()?)));
        failures.take(MOST_FAILURES_SHOWN).collect::<String>()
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
fn assert_needed(safeguard: Safeguard, promise: Promise, story: impl AsyncFn(&Story)) {
    let breaks = |seed: &u64| stage(*seed, Some(safeguard), &story).is_err_and(|breach| breach.promise == promise);
    let first = || recorded(|| stage(0, Some(safeguard), &story));
    let seed = (0..SEEDS_IN_CI).find(breaks).unwrap_or_else(|| {
        let (result, trace) = first();
        panic!("no history misses the safeguard. The first ends in {result:?}:\n{trace}")
    });
    assert_eq!(stage(seed, None, &story), Ok(()));
}

/// Random histories get to this too rarely for a quick test.
async fn two_applies(story: &Story, doom: Option<Doom>, apart: Duration) {
    story.populate(0);
    // EMR would refuse a late launch whose security groups the other apply has deleted.
    let site = Site::Emr { region: HOME_REGION, has_own_groups: false, cluster: Cluster::Plain };
    let apply = |name, doom| story.run(name, Blueprint { site, ..Blueprint::PLAIN }, Command::Apply, doom, &[]);
    tokio::join!(apply("first", doom), sleep(apart).then(|()| apply("second", None)));
    sleep(LONGEST_LIFE).await;
}

#[test]
fn without_a_deadline_compute_outlives_it() {
    assert_needed(Safeguard::Deadline, Promise::Deadline, Story::play);
}

#[test]
fn with_the_sdks_retries_a_job_runs_twice() {
    assert_needed(Safeguard::NoBlindRetries, Promise::OneResult, Story::play);
}

#[test]
fn without_the_mark_other_peoples_resources_are_deleted() {
    assert_needed(Safeguard::Mark, Promise::Ownership, Story::play);
}

#[test]
fn without_conditional_writes_two_applies_run_a_job_twice() {
    let story = async |story: &Story| two_applies(story, None, Duration::ZERO).await;
    assert_needed(Safeguard::ConditionalWrites, Promise::OneResult, story);
}

#[test]
fn a_launch_that_outslept_its_lease_would_run_a_job_again() {
    let doom = Doom::before(Class::Compute, 0, Mishap::Sleep(Duration::from_secs(600)));
    let story = async |story: &Story| two_applies(story, Some(doom), Duration::from_secs(60)).await;
    assert_needed(Safeguard::LateStepStops, Promise::OneResult, story);
}

#[test]
fn without_its_marker_a_step_that_is_listed_late_would_run_beside_its_replacement() {
    let story = async |story: &Story| {
        story.populate(0);
        story.cloud.state().weather.listing_lag = Duration::from_secs(100);
        let blueprint = Blueprint { site: Site::Borrowed, ..Blueprint::PLAIN };
        story
            .run("first", blueprint, Command::Apply, Some(Doom::before(Class::Compute, 0, Mishap::LostReply)), &[])
            .await;
        sleep(LONGEST_LIFE).await;
    };
    assert_needed(Safeguard::StartMarker, Promise::OneResult, story);
}

#[test]
fn polling_stays_within_emrs_rates_beside_500_old_clusters() {
    for seed in 0..10 {
        let throttled = stage(seed, None, async |story| {
            story.populate(500);
            let blueprint = Blueprint { jobs: 5, ..Blueprint::PLAIN };
            // Then the store never learns the cluster's id.
            if seed % 2 == 1 {
                let doom = Doom::after(Class::Compute, 0, Mishap::Kill);
                assert_eq!(story.run("killed", blueprint, Command::Apply, Some(doom), &[]).await, None);
                sleep(Duration::from_secs(120)).await;
            }
            for command in [Command::Detach, Command::Apply, Command::Destroy] {
                assert_eq!(story.run("calm", blueprint, command, None, &[]).await, Some(Exit::Done));
            }
            assert!(story.plan(blueprint).await.changes.is_empty());
            story.cloud.state().emr.rates.throttled
        });
        assert_eq!(throttled, Ok(0), "seed {seed}");
    }
}
