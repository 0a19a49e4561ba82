//! The cores and memory of jobs on Kubernetes that the price of their GPUs does not cover.

use super::pods::{at_once, hours};
use super::{Bound, Estimate, product};
use crate::desired::{Desired, Job};
use crate::platform::kubernetes::{Spec, footprint};

/// What comes with a GPU: its share of a p5.48xlarge.
const CORES_WITH_A_GPU: f64 = 24.0;
const GIB_WITH_A_GPU: f64 = 256.0;
/// As on general-purpose instances.
const GIB_WITH_A_CORE: f64 = 4.0;

/// The bounds by the hour and in all, for the jobs of `estimate`.
pub fn at_core_price(spec: &Spec, desired: &Desired, estimate: &Estimate, price: f64) -> (Bound, Bound) {
    let is_priced = |job: &Job| estimate.cost.lines.iter().any(|line| line.subject == job.resources.key.to_string());
    let jobs = desired.jobs.iter().filter(|(_, job)| is_priced(job));
    let hourly = Vec::from_iter(jobs.map(|(name, job)| (name.as_str(), job, product(&cores(spec, job), &Ok(price)))));
    let totals = hourly.iter().map(|(_, job, hourly)| Ok(hours(spec, job, desired)? * hourly.clone()?));
    (at_once(hourly.iter().map(|(name, _, hourly)| (*name, hourly)), desired), totals.sum())
}

/// Memory counts as the cores that it would come with, if those are more.
fn cores(spec: &Spec, job: &Job) -> Bound {
    let (mut cores, mut gib) = (0.0, 0.0);
    for pods in footprint(spec, job) {
        let (count, gpus) = (f64::from(pods.most?), pods.gpus_each?);
        cores += count * (pods.cores_each - gpus * CORES_WITH_A_GPU);
        gib += count * (pods.gib_each - gpus * GIB_WITH_A_GPU);
    }
    Ok(f64::max(cores, gib / GIB_WITH_A_CORE).max(0.0))
}
