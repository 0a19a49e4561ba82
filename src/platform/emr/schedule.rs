//! Which of a cluster's jobs run side by side. EMR starts their steps together, and each script waits for its turn.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use super::attempt::name_suffix;
use super::catalogue::Catalogue;
use super::trials::{records_of, shared_step_name};
use super::yarn::Layout;
use crate::model::blueprint::{Reference, Release, Text};
use crate::model::desired::{Desired, Job, uris};
use crate::model::location::Location;
use crate::model::run::{AttemptRef, EmrPlacement, Placement};
use crate::model::sizing::Sizing;
use crate::model::stack::Stack;
use crate::platform::plan::{PendingSearch, Plan};
use crate::platform::traits::PlanContext;
use crate::platform::turns::{Turn, turns};

/// EMR's limit.
const MAX_CONCURRENCY: usize = 256;

#[derive(Default)]
pub struct Schedule {
    /// EMR runs several steps at once.
    pub is_concurrent: bool,
    /// The steps of the pending trials.
    shared_steps: BTreeMap<AttemptRef, String>,
    /// This and the rest are by job.
    ahead: BTreeMap<String, Vec<Location>>,
    beside: BTreeMap<String, Vec<String>>,
    searches: BTreeMap<String, PendingSearch>,
    /// Each attempt's part of all that may run at once, by GPUs.
    shares: BTreeMap<String, f64>,
}

/// A job as it takes its turn. A search is as large as its largest trial, and has the cluster to itself.
struct Contender<'a> {
    name: &'a str,
    job: &'a Job,
    fit: &'a Sizing,
}

impl Schedule {
    /// One step at a time, on a cluster of which nothing is known.
    pub fn serial(is_shared: bool, plan: &Plan, PlanContext { desired, history, runs, .. }: &PlanContext<'_>) -> Self {
        let mut shared_steps = BTreeMap::new();
        for claim in history.open_claims() {
            let Placement::Emr(EmrPlacement { shared_step: Some(name), .. }) = &claim.placement else { continue };
            shared_steps.insert(claim.attempt.clone(), name.clone());
        }
        for trials in runs.by_job().filter(|attempts| attempts[0].trial.is_some()) {
            let name = shared_step_name(&trials[0].at, name_suffix(desired, is_shared).as_deref());
            shared_steps.extend(trials.iter().map(|trial| (trial.at.clone(), name.clone())));
        }
        Self { shared_steps, searches: plan.searches.clone(), ..Self::default() }
    }

    /// For a cluster that runs this many steps at once.
    pub fn new(concurrency: u32, plan: &mut Plan, context: &PlanContext<'_>, layout: &Layout) -> Self {
        let (PlanContext { desired, runs, .. }, catalogue) = (*context, &context.compute.emr.catalogue);
        let mut schedule = Self { is_concurrent: concurrency > 1, ..Self::serial(layout.is_shared, plan, context) };
        let (groups, mut jobs) = (Vec::from_iter(runs.by_job()), Vec::new());
        for attempts in &groups {
            let largest = attempts.iter().max_by_key(|new| size(&new.fit)).unwrap_or(&attempts[0]);
            let name = largest.at.job.as_str();
            schedule.shares.insert(name.to_owned(), 1.0 / plan.parallel(name) as f64);
            jobs.push(Contender { name, job: &desired.jobs[name], fit: &largest.fit });
        }
        if !schedule.is_concurrent {
            // The owner of an existing cluster can raise its concurrency at any time.
            for first in groups.iter().map(|attempts| &attempts[0]).filter(|_| layout.is_shared) {
                schedule.ahead.insert(first.at.job.clone(), schedule.records_of(runs.needed_by(first), &desired.stack));
            }
            return schedule;
        }
        let name = |index: &usize| jobs[*index].name.to_owned();
        for (index, turn) in take_turns(&jobs, desired, layout, catalogue).into_iter().enumerate() {
            // Those of an earlier apply were given the room without this one in mind.
            let earlier = runs.attached.iter().filter(|other| !layout.is_shared || other.job == jobs[index].name);
            let rivals = turn.ahead.iter().flat_map(|&other| groups[other]).map(|other| &other.at);
            let ahead = runs.needed_by(&groups[index][0]).chain(earlier).chain(rivals);
            schedule.ahead.insert(name(&index), schedule.records_of(ahead, &desired.stack));
            for other in BTreeSet::from_iter(turn.beside.iter().flatten()) {
                schedule.beside.entry(name(other)).or_default().push(name(&index));
                schedule.beside.entry(name(&index)).or_default().push(name(other));
            }
            let weight = |job: &usize| size(jobs[*job].fit).0.max(1) as f64;
            let all = weight(&index)
                + turn.beside.iter().map(|chain| chain.iter().map(weight).fold(0.0, f64::max)).sum::<f64>();
            for member in turn.beside.iter().flatten().chain([&index]) {
                let share = schedule.shares.entry(name(member)).or_insert(1.0);
                *share = share.min(weight(member) / all);
            }
        }
        for (job, others) in &schedule.beside {
            let fits = plan.fits.iter_mut().filter(|fit| fit.address == format!("jobs.{job}"));
            fits.for_each(|fit| fit.beside = others.iter().map(|other| format!("jobs.{other}")).collect());
        }
        schedule
    }

    /// The folders in which the steps of `attempts` say how they ended.
    pub fn records_of<'a>(&self, attempts: impl Iterator<Item = &'a AttemptRef>, stack: &Stack) -> Vec<Location> {
        let folder = |at| self.shared_step_of(at).map_or_else(|| at.records(stack), |name| records_of(name, stack));
        IndexSet::<_>::from_iter(attempts.map(folder)).into_iter().collect()
    }

    pub fn shared_step_of(&self, attempt: &AttemptRef) -> Option<&String> {
        self.shared_steps.get(attempt)
    }

    /// The records of the steps that must have ended first, and that EMR would not wait for.
    pub fn ahead_of(&self, attempt: &AttemptRef) -> impl Iterator<Item = &Location> {
        self.ahead.get(&attempt.job).into_iter().flatten()
    }

    pub fn search(&self, job: &str) -> Option<&PendingSearch> {
        self.searches.get(job)
    }

    pub fn has_neighbours(&self, job: &str) -> bool {
        self.beside.contains_key(job) || self.search(job).is_some_and(|search| search.parallel > 1)
    }

    /// Of the cluster's price, unless all of it is the attempt's.
    pub fn share_of(&self, attempt: &AttemptRef) -> Option<f64> {
        self.shares.get(&attempt.job).copied().filter(|&share| share < 1.0)
    }
}

/// How many steps a cluster of the stack's own runs at once. It follows from the blueprint, whichever jobs are pending.
pub fn step_concurrency(desired: &Desired, release: Release, layout: &Layout, catalogue: &Catalogue) -> u32 {
    let fits = Vec::from_iter(desired.jobs.values().map(|job| layout.fit(job, catalogue)));
    let jobs = Vec::from_iter(desired.jobs.iter().zip(&fits).map(|((name, job), fit)| Contender { name, job, fit }));
    match take_turns(&jobs, desired, layout, catalogue).iter().map(|turn| turn.beside.len() + 1).max() {
        // A step that waits for its turn takes a place too.
        Some(most @ 2..) if release >= Release(5, 28) => (2 * most).min(MAX_CONCURRENCY) as u32,
        _ => 1,
    }
}

fn take_turns(jobs: &[Contender<'_>], desired: &Desired, layout: &Layout, catalogue: &Catalogue) -> Vec<Turn> {
    let yarn = layout.yarn(catalogue);
    let needs_of =
        |index: usize| Vec::from_iter((0..index).filter(|&other| jobs[index].job.upstream.contains(jobs[other].name)));
    let runs_alone = Vec::from_iter(jobs.iter().map(|&Contender { job, fit, .. }| {
        !layout.is_shared && (job.search.is_some() || !yarn.holds_together(&[(&job.resources, fit)]))
    }));
    let rival = |index: usize, beside: &[Vec<usize>]| {
        // Of equals it is the last, which frees the most.
        let largest = |chain: &Vec<usize>| chain.iter().copied().max_by_key(|&job| size(jobs[job].fit));
        let at_once = beside.iter().filter_map(largest).chain([index]);
        let together = Vec::from_iter(at_once.map(|each| (&jobs[each].job.resources, jobs[each].fit)));
        // On an existing cluster, YARN's queues share the room out.
        let needs_room = !layout.is_shared && (runs_alone[index] || !yarn.holds_together(&together));

        let clashes = |&other: &usize| runs_alone[other] || may_share_files(jobs[index].job, jobs[other].job, desired);
        let shortest = beside.iter().min_by_key(|chain| chain.len()).filter(|_| needs_room);
        beside.iter().flatten().copied().rfind(clashes).or_else(|| largest(shortest?))
    };
    turns(&Vec::from_iter((0..jobs.len()).map(needs_of)), rival)
}

/// Its GPUs, and then its memory.
pub fn size(fit: &Sizing) -> (u64, u64) {
    let (count, each) = (u64::from(fit.executors.unwrap_or(1)), fit.executor.clone().unwrap_or_default());
    (count * u64::from(each.gpus), count.saturating_mul(each.memory().0))
}

/// Nothing says whether a job reads or writes a URI that it is given as text, so such jobs keep their order.
fn may_share_files(first: &Job, second: &Job, desired: &Desired) -> bool {
    let in_s3 = first.uris.in_s3.iter().any(|own| second.uris.in_s3.iter().any(|other| own.overlaps(&other.location)));
    let is_near = |own: &String, other: &String| own.starts_with(other) || other.starts_with(own);
    let others = |job: &Job| {
        let has_destination = |name: &String| desired.artifacts.get(name).is_some_and(|it| it.destination.is_some());
        let below = uris::texts(&job.definition).flat_map(Text::paths_below_references);
        let below =
            below.filter(|(reference, _)| matches!(reference, Reference::Artifact(name) if has_destination(name)));
        Vec::from_iter(below.map(|(reference, path)| format!("{reference}/{path}")).chain(job.uris.others.clone()))
    };
    let theirs = others(second);
    in_s3 || others(first).iter().any(|own| theirs.iter().any(|other| is_near(own, other)))
}
