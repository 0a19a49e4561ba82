//! What a stack has running at this moment, and what that costs. Reading it takes no lock and writes nothing.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::observe::{Compute, Unread};
use crate::platform::{emr, kubernetes};
use crate::run::{Attempt, Entry, History, Placement};
use crate::text::layout::moment;
use crate::world::World;

#[derive(Debug, Default)]
pub struct Activity {
    pub compute: Vec<LiveCompute>,
    /// Each job's current attempt, and every attempt that has no recorded outcome.
    pub runs: Vec<Entry>,
    /// The reads that failed.
    pub unread: Vec<String>,
    /// Other places that the stack has used, which cannot be reached from here.
    pub out_of_reach: Vec<String>,
    pub neighbours: emr::Neighbours,
}

/// A cluster of the stack's own that has not ended, or a Kubernetes Job that has not finished. Its JSON form is public.
#[derive(Clone, Debug, Serialize)]
pub struct LiveCompute {
    pub kind: ComputeKind,
    pub id: String,
    pub place: String,
    pub state: ComputeState,
    pub created_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// It needs nobody to end it once its work is done.
    pub ends_with_its_jobs: bool,
    pub hourly_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ComputeKind {
    Cluster,
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ComputeState {
    Starting,
    Running,
    Ending,
    /// The store says that it was requested, and its platform could not be asked.
    Unconfirmed,
}

impl Activity {
    pub async fn read(world: &World, compute: Compute<'_>) -> Self {
        let [mut on_emr, mut on_kubernetes, mut unread] = <[Unread; 3]>::default();
        let (runs, clusters, namespaces) = tokio::join!(
            async {
                Entry::read_all(world, of_interest(&History::recorded(&world.storage, &world.stack).await?)).await
            },
            emr::observe(world, compute.cluster, &mut on_emr),
            kubernetes::observe(world, compute.namespace, false, &mut on_kubernetes),
        );
        let mut activity = Self { runs: unread.note(runs), compute: clusters.live(world).await, ..Self::default() };
        if activity.compute.is_empty() && !on_emr.0.is_empty() {
            activity.compute.extend(unread.note(emr::last_requested(world).await));
        }
        activity.add_jobs(namespaces.live());

        let unasked = activity.runs.iter().filter_map(|run| run.unread.clone());
        for failure in [unread, on_emr, on_kubernetes].iter().flat_map(Unread::messages).chain(unasked) {
            if !activity.unread.contains(&failure) {
                activity.unread.push(failure);
            }
        }
        let accounts = clusters
            .out_of_reach
            .iter()
            .map(|place| format!("account {} in {}: these credentials do not reach it", place.account, place.region));
        let others = namespaces.out_of_reach.iter().map(|(place, why)| format!("{place}: {why}"));
        activity.out_of_reach = accounts.chain(others).collect();
        activity.out_of_reach.dedup();
        activity.neighbours = clusters.neighbours;
        activity
    }

    /// What may be running, going by the store alone.
    pub async fn recall(world: &World) -> Result<Self> {
        let (runs, cluster) = tokio::try_join!(
            async {
                Entry::recall_all(world, of_interest(&History::recorded(&world.storage, &world.stack).await?)).await
            },
            emr::last_requested(world)
        )?;
        let mut activity = Self { runs, compute: Vec::from_iter(cluster), ..Self::default() };
        activity.add_jobs(Vec::new());
        Ok(activity)
    }

    /// Only a claim knows what its Job costs, and it stands in for a Job that could not be seen.
    fn add_jobs(&mut self, mut jobs: Vec<LiveCompute>) {
        for run in &self.runs {
            let Some(Placement::Kubernetes(placement)) = run.placement() else { continue };
            match jobs.iter_mut().find(|job| job.id == placement.name) {
                Some(job) => job.hourly_usd = run.hourly_usd,
                None if run.may_be_live() => jobs.push(placement.unconfirmed(run.submitted_at())),
                None => {}
            }
        }
        self.compute.extend(jobs);
    }

    pub fn live_runs(&self) -> impl Iterator<Item = &Entry> {
        self.runs.iter().filter(|run| run.may_be_live())
    }

    pub fn is_idle(&self) -> bool {
        self.compute.is_empty() && self.live_runs().next().is_none()
    }

    /// Unknown if any part is, or if a failed read may hide all of it.
    pub fn hourly_usd(&self) -> Option<f64> {
        let total = self.compute.iter().map(|compute| compute.hourly_usd).sum::<Option<f64>>();
        total.filter(|_| self.unread.is_empty() || !self.compute.is_empty()).map(crate::cost::rounded)
    }
}

fn of_interest(history: &History) -> impl Iterator<Item = &Attempt> {
    history.0.values().flat_map(|job| {
        let is_current = |attempt: &Attempt| job.current().is_some_and(|current| current.at == attempt.at);
        job.attempts.iter().filter(move |attempt| !attempt.is_recorded || is_current(attempt))
    })
}

impl LiveCompute {
    /// What it is, and when it ends by itself.
    pub fn describe(&self) -> String {
        let Self { kind, id, place, state, deadline, ends_with_its_jobs, .. } = self;
        let noun = match kind {
            ComputeKind::Cluster => "cluster",
            ComputeKind::Job => "the Job",
        };
        let predicate = match state {
            ComputeState::Starting => "is starting",
            ComputeState::Running => "is running",
            ComputeState::Ending => "is ending",
            ComputeState::Unconfirmed => "was requested",
        };
        let end = match (state, deadline.map(moment), ends_with_its_jobs) {
            (ComputeState::Ending, ..) | (ComputeState::Unconfirmed, None, _) => String::new(),
            (_, Some(deadline), true) => format!(", until its work is done or about {deadline}"),
            (_, Some(deadline), false) => format!(", until about {deadline}"),
            (_, None, true) => ", until its work is done".to_owned(),
            (_, None, false) => ", with no deadline".to_owned(),
        };
        format!("{noun} {id} in {place} {predicate}{end}")
    }
}
