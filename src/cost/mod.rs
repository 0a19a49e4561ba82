//! What a plan should cost, in US dollars. Nothing here does I/O.
//!
//! `cluster` prices an EMR cluster by `prices`, and `pods` counts GPU-hours on Kubernetes.

mod cluster;
mod cores;
mod pods;
mod prices;
mod stranded;
mod text;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cluster::{billed_hours, gpus_of, products};
pub use self::cores::at_core_price;
pub use self::pods::{at_gpu_price, hourly_in_pods};
pub use self::prices::{Pricing, Product};
pub use self::text::{Shown, at_most};
use crate::blueprint::Teardown;
use crate::desired::{Desired, Target};
use crate::diagnostic::KeyPath;
use crate::observe::Actual;
use crate::stranded::Stranded;

/// EMR takes up to this long to end a cluster.
pub const SHUTDOWN_MINUTES: u32 = 5;

/// Estimates, of which an unknown one is `None`. Its JSON form is public.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    /// While all of the compute runs.
    pub hourly_usd: Option<f64>,
    /// If the compute runs until its deadline, at its most expensive.
    pub max_usd: Option<f64>,
    /// The most GPU time that the stack can take before the deadline.
    pub gpu_hours: Option<f64>,
    /// What the last run of the same jobs cost.
    pub last_run_usd: Option<f64>,
    /// One for each set of nodes on EMR, and for each job on Kubernetes.
    pub lines: Vec<Line>,
    /// Where the prices come from, or why there are none.
    pub basis: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    pub subject: String,
    pub detail: String,
    pub hourly_usd: Option<f64>,
}

impl Cost {
    pub fn nothing() -> Self {
        Self { hourly_usd: Some(0.0), max_usd: Some(0.0), gpu_hours: Some(0.0), ..Self::default() }
    }
}

/// What stands in the way of a figure or of a rule, and how to remove it.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub key: KeyPath,
    pub message: String,
    pub help: String,
}

impl Obstacle {
    pub fn new(key: impl Into<KeyPath>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into(), help: help.into() }
    }

    fn no_deadline() -> Self {
        Self::new("teardown", "the compute has no deadline, so its cost has no bound", "set `max_runtime`")
    }
}

/// The most that a figure can come to, or why nobody can say.
pub type Bound = Result<f64, Obstacle>;

/// A cost, and the bounds that a policy is held against.
#[derive(Clone, Debug)]
pub struct Estimate {
    pub cost: Cost,
    pub hourly_usd: Bound,
    pub total_usd: Bound,
    /// In use at once.
    pub gpus: Bound,
    pub gpu_hours: Bound,
    /// The table that asks for the most.
    pub largest: KeyPath,
    /// What the blueprint has left running, and the figures include.
    pub stranded: Vec<Stranded>,
}

impl Estimate {
    /// For a plan that runs or follows `jobs`.
    pub fn new(desired: &Desired, jobs: &BTreeSet<String>, actual: &Actual, quotes: &Pricing) -> Self {
        let mut estimate = match &desired.target {
            Target::Emr(spec) if needs_own_cluster(desired, jobs) => {
                cluster::estimate(spec, &actual.emr.catalogue, quotes)
            }
            Target::Kubernetes(spec) if !jobs.is_empty() => pods::estimate(spec, desired, jobs),
            Target::Existing(table) if !jobs.is_empty() => Self::nothing(Some(format!(
                "{} is an existing cluster, and costs this stack nothing",
                table.cluster_id
            ))),
            _ => Self::nothing(None),
        };
        let last_run = match &desired.target {
            Target::Emr(_) => quotes.last_cluster_usd,
            Target::Kubernetes(spec) => pods::last_run(spec, desired, jobs, &actual.history),
            Target::Existing(_) | Target::Local { .. } => None,
        };
        estimate.cost.last_run_usd = last_run.map(rounded);
        estimate
    }

    pub fn of_blueprint(desired: &Desired) -> Self {
        Self::new(desired, &desired.jobs.keys().cloned().collect(), &Actual::default(), &Pricing::default())
    }

    fn nothing(basis: Option<String>) -> Self {
        Self {
            cost: Cost { basis, ..Cost::nothing() },
            hourly_usd: Ok(0.0),
            total_usd: Ok(0.0),
            gpus: Ok(0.0),
            gpu_hours: Ok(0.0),
            largest: KeyPath::default(),
            stranded: Vec::new(),
        }
    }
}

/// As if every job were to run. Needs no network and none of the blueprint's data.
pub fn of_blueprint(desired: &Desired) -> Cost {
    Estimate::of_blueprint(desired).cost
}

pub fn needs_own_cluster(desired: &Desired, jobs: &BTreeSet<String>) -> bool {
    desired.cluster().is_some_and(|spec| spec.teardown == Teardown::Manual || !jobs.is_empty())
}

/// Limits are compared with the figure that is printed, and not with the noise below it.
pub fn rounded(amount: f64) -> f64 {
    // An empty sum is a negative zero, which JSON would show.
    (amount * 10_000.0).round() / 10_000.0 + 0.0
}

fn known(bound: &Bound) -> Option<f64> {
    bound.as_ref().ok().copied().map(rounded)
}

fn product(first: &Bound, second: &Bound) -> Bound {
    Ok(first.clone()? * second.clone()?)
}

fn largest<'a>(parts: impl Iterator<Item = (&'a KeyPath, &'a Bound)>) -> KeyPath {
    let sizes = parts.filter_map(|(key, bound)| Some((key, known(bound)?)));
    sizes.max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(key, _)| key.clone()).unwrap_or_default()
}
