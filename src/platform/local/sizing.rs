//! What a job takes of this machine while it runs.

use std::sync::LazyLock;

use gpuplan_trainer::usage::visible_gpus;
use serde::{Deserialize, Serialize};

use crate::model::blueprint::Mib;
use crate::model::sizing::{JobResources, value};

pub static VISIBLE_GPUS: LazyLock<Vec<String>> = LazyLock::new(visible_gpus);

/// Spark's default for the driver.
const HEAP: Mib = Mib(1024);

/// The default is the whole machine's cores, and no stated memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalRequest {
    /// `None` for a job that starts a thread for each core.
    pub cores: Option<u32>,
    pub memory_mib: u64,
    /// How many a trial gets for itself. Any other job sees them all.
    pub gpus: usize,
}

pub fn on_this_machine(resources: &JobResources, spark_master: &str) -> LocalRequest {
    if resources.has_workers { of_workers(resources) } else { of_spark(resources, spark_master) }
}

/// A trial takes only its own GPUs. Its cores keep it apart from the jobs that take them all.
pub fn as_trial(resources: &JobResources, spark_master: &str) -> LocalRequest {
    let (request, workers) = (on_this_machine(resources, spark_master), resources.workers().unwrap_or(1));
    let each = value(&resources.executor.gpus).unwrap_or(resources.prefers_gpus.into());
    match each.saturating_mul(workers) as usize {
        gpus if resources.has_workers && (1..=VISIBLE_GPUS.len()).contains(&gpus) => {
            LocalRequest { cores: Some(resources.threads.unwrap_or(1).saturating_mul(workers)), gpus, ..request }
        }
        _ => request,
    }
}

fn of_workers(resources: &JobResources) -> LocalRequest {
    let workers = resources.workers().unwrap_or(1);
    // Jobs that use this machine's GPUs take all of its cores, and so never get the same ones.
    let uses_gpus = resources.gpu_request().is_some() || (resources.prefers_gpus && !VISIBLE_GPUS.is_empty());
    LocalRequest {
        cores: resources.threads.filter(|_| !uses_gpus).map(|threads| threads.saturating_mul(workers)),
        memory_mib: value(&resources.executor.overhead).map_or(0, |each| each.0 * u64::from(workers)),
        gpus: 0,
    }
}

fn of_spark(resources: &JobResources, master: &str) -> LocalRequest {
    let driver = resources.driver.or(1, HEAP, resources.overhead_factor());
    let (kind, numbers) = master.trim_end_matches(']').split_once('[').unwrap_or((master, "1"));
    let numbers = Vec::from_iter(numbers.split(',').map(|number| number.trim().parse::<u32>().ok()));
    let (cores, beside_driver) = match (kind, numbers.as_slice()) {
        // Tasks run in the driver's own process.
        ("local", &[threads, ..]) => (threads, resources.executor.other.0),
        ("local-cluster", &[Some(workers), Some(cores), Some(memory)]) => {
            (Some(workers.saturating_mul(cores)), u64::from(workers) * u64::from(memory))
        }
        _ => (Some(driver.cores), 0),
    };
    LocalRequest { cores, memory_mib: driver.memory().0.saturating_add(beside_driver), gpus: 0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::blueprint::properties::Given;

    #[test]
    fn spark_takes_what_its_master_says() {
        for (master, cores, memory_mib) in [
            ("local", Some(1), 1408),
            ("local[3]", Some(3), 1408),
            ("local[3, 4]", Some(3), 1408),
            ("local[*]", None, 1408),
            ("local-cluster[2,3,1000]", Some(6), 3408),
            ("spark://elsewhere:7077", Some(1), 1408),
        ] {
            let request = on_this_machine(&JobResources::default(), master);
            assert_eq!(request, LocalRequest { cores, memory_mib, gpus: 0 }, "{master}");
        }
    }

    #[test]
    fn a_trainer_takes_its_threads_and_memory_for_each_worker() {
        let mut resources = JobResources::default();
        resources.has_workers = true;
        assert_eq!(on_this_machine(&resources, "local"), LocalRequest { cores: None, memory_mib: 0, gpus: 0 });
        resources.threads = Some(2);
        resources.gang_size = Some(Given { value: 3, key: "workers".into() });
        resources.executor.overhead = Some(Given { value: Mib(100), key: "memory".into() });
        assert_eq!(on_this_machine(&resources, "local"), LocalRequest { cores: Some(6), memory_mib: 300, gpus: 0 });
    }
}
