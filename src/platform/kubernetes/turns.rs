//! Jobs that do not fit their queue together start in turn. Otherwise their drivers could fill it, and wait for
//! executors for ever.

use super::api::Kind;
use super::client::Client;
use super::manifest::Bundle;
use super::spec::Spec;
use super::state::{ClusterQueue, LocalQueue, Queue};
use crate::model::desired::{Desired, Job};
use crate::model::run::AttemptRef;
use crate::platform::plan::{NewAttempt, Plan, Runs};
use crate::util::quantity::{Amounts, largest, sum};

/// The most that Volcano's or Kueue's queue gives out at once, as far as it has a limit and that can be read.
pub async fn read_quota(client: &Client, spec: &Spec) -> Option<Amounts> {
    if let Some(capability) = spec.own_capability() {
        return Some(capability);
    }
    if let Some(name) = spec.queue() {
        return Some(client.get::<Queue>(Kind::Queue.everywhere(), &name).await.ok()??.spec.capability);
    }
    let (scope, name) = (Kind::LocalQueue.within(&spec.table.namespace), spec.table.kueue_queue.as_ref()?);
    let local: LocalQueue = client.get(scope, name).await.ok()??;
    let queue: ClusterQueue = client.get(Kind::ClusterQueue.everywhere(), &local.spec.cluster_queue).await.ok()??;
    let quotas = queue.spec.resource_groups.into_iter().flat_map(|group| group.flavors).flat_map(|it| it.resources);
    queue.spec.cohort_name.is_none().then(|| sum(quotas.map(|quota| (quota.name, quota.nominal_quota))))
}

/// Where no queue says what fits, this many trials are created at once, and the scheduler packs them.
const DEFAULT_PARALLEL: usize = 16;

/// The most trials of a job that exist at once, whatever its queue holds.
pub fn most_at_once(spec: &Spec, job: &Job) -> usize {
    let Some(search) = &job.search else { return 1 };
    // Without a queue, trials of several pods could each get some, and wait for the rest for ever.
    let is_one_pod = |trial: &Job| trial.resources.has_workers && trial.resources.workers().unwrap_or(1) == 1;
    let has_queue = spec.table.volcano.is_some() || spec.table.kueue_queue.is_some();
    let default = if has_queue || search.trials.iter().all(is_one_pod) { DEFAULT_PARALLEL } else { 1 };
    search.parallel.map_or(default, |parallel| parallel as usize)
}

/// For each new attempt, those that must first leave the queue. A search takes its turn as one job.
pub fn take_turns(
    plan: &mut Plan,
    spec: &Spec,
    desired: &Desired,
    runs: &Runs,
    bundles: &[Bundle],
    quota: &Amounts,
) -> Vec<Vec<AttemptRef>> {
    let (jobs, mut bundles) = (Vec::from_iter(runs.by_job()), bundles.iter());
    let demand = |attempts: &&[NewAttempt]| {
        let (first, each) = (&attempts[0], largest(bundles.by_ref().take(attempts.len()).map(Bundle::demand)));
        let times = |count: usize| sum(std::iter::repeat_n(each.clone(), count).flatten());
        let fits =
            |count: &usize| times(*count).iter().all(|(name, all)| quota.get(name).is_none_or(|most| all <= most));
        let most = (1..=most_at_once(spec, &desired.jobs[&first.at.job])).take_while(fits).count();
        let is_needed = |other: &usize| first.needs.iter().any(|need| need.at.job == jobs[*other][0].at.job);
        let parallel = plan.limit_trials(&first.at.job, most);
        (Demand { amounts: times(parallel), needs: (0..jobs.len()).filter(is_needed).collect() }, parallel)
    };
    let (demands, parallel): (Vec<_>, Vec<_>) = jobs.iter().map(demand).unzip();
    let mut all = Vec::new();
    for ((attempts, ahead), parallel) in jobs.iter().zip(turns(&demands, quota)).zip(parallel) {
        let others = ahead.iter().flat_map(|&other| jobs[other]).map(|other| &other.at);
        let own = attempts.iter().map(|new| runs.trial_ahead_of(&new.at, parallel));
        all.extend(own.map(|sibling| others.clone().chain(sibling).cloned().collect()));
    }
    all
}

struct Demand {
    amounts: Amounts,
    /// The earlier jobs that it waits for anyway.
    needs: Vec<usize>,
}

/// For each job, the other earlier ones that must end first.
fn turns(jobs: &[Demand], quota: &Amounts) -> Vec<Vec<usize>> {
    let rival = |index: usize, beside: &[Vec<usize>]| {
        let mut beside = beside.concat();
        beside.sort_unstable();
        let total = sum(beside.iter().chain([&index]).flat_map(|&each| jobs[each].amounts.clone()));
        let is_short = |name: &String| {
            jobs[index].amounts.contains_key(name) && quota.get(name).is_some_and(|most| total[name] > *most)
        };
        beside.iter().copied().find(|&other| jobs[other].amounts.keys().any(is_short))
    };
    let needs = Vec::from_iter(jobs.iter().map(|job| job.needs.clone()));
    crate::platform::turns::turns(&needs, rival).into_iter().map(|turn| turn.ahead).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::quantity::Quantity;

    fn with_two_gpus(jobs: &[(u32, &[usize])]) -> Vec<Vec<usize>> {
        let gpus = |count| Amounts::from_iter((count > 0).then(|| ("gpu".to_owned(), Quantity::whole(count))));
        let jobs = jobs.iter().map(|&(count, needs)| Demand { amounts: gpus(count), needs: needs.into() });
        turns(&Vec::from_iter(jobs), &gpus(2))
    }

    #[test]
    fn a_job_waits_only_for_those_that_hold_what_it_lacks() {
        assert_eq!(with_two_gpus(&[(1, &[]), (1, &[]), (1, &[])]), [vec![], vec![], vec![0]]);
        assert_eq!(with_two_gpus(&[(0, &[]), (2, &[]), (2, &[]), (0, &[])]), [vec![], vec![], vec![1], vec![]]);
        assert_eq!(with_two_gpus(&[(2, &[]), (2, &[0]), (2, &[1])]), [[0; 0]; 3]);
    }
}
