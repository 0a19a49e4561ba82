//! Whether several jobs fit a cluster at the same time.

use super::{DRIVER_HEAP, Yarn};
use crate::model::blueprint::Mib;
use crate::model::blueprint::properties::DYNAMIC_ALLOCATION;
use crate::model::sizing::{Container, JobResources, NodeCapacity, Sizing, value};

/// The driver of a job's workers only waits for them.
const LAUNCHER_MEMORY: Mib = Mib(1024);
/// More nodes than this change no verdict that matters, and would only take time.
const MAX_NODES: usize = 4096;

impl Yarn {
    pub fn holds_together(&self, jobs: &[(&JobResources, &Sizing)]) -> bool {
        self.place(jobs).is_some()
    }

    /// Their drivers may have half of it. Hadoop's own services need the rest.
    pub fn primary_holds<'a>(&self, jobs: impl Iterator<Item = &'a JobResources>) -> bool {
        let memory = |job: &JobResources| match job.has_workers || job.is_in_cluster_mode {
            true => LAUNCHER_MEMORY.0,
            false => value(&job.driver.heap).unwrap_or(DRIVER_HEAP).0,
        };
        self.primary_memory.is_some_and(|all| jobs.map(memory).fold(0, u64::saturating_add) <= all.0 / 2)
    }

    fn place(&self, jobs: &[(&JobResources, &Sizing)]) -> Option<()> {
        let (mut executors, mut masters) = (Vec::new(), Vec::new());
        for &(resources, fit) in jobs {
            self.can_share(resources, fit).then_some(())?;
            executors.push((fit.executor.as_ref()?, fit.executors?));
            masters.push(fit.driver.as_ref().or(fit.application_master.as_ref())?);
        }
        let mut free = Vec::new();
        for nodes in &self.nodes {
            free.extend(std::iter::repeat_n(
                (nodes.each.clone()?, nodes.hosts_masters),
                MAX_NODES.min(nodes.count as usize),
            ));
        }
        // EMR lets masters have half of the cluster.
        let memory_of_masters: u64 = masters.iter().map(|master| master.memory().0).sum();
        (self.primary_holds(jobs.iter().map(|(resources, _)| *resources))
            && memory_of_masters <= free.iter().map(|(room, _)| room.memory.0).sum::<u64>() / 2)
            .then_some(())?;

        let mut take = |container: &Container, is_master: bool| {
            let has_room = |(room, hosts_masters): &&mut (NodeCapacity, bool)| {
                (*hosts_masters || !is_master) && room.holds(container, self.counting()).0 > 0
            };
            free.iter_mut().find(has_room).map(|(room, _)| *room = room.without(container, self.counting()))
        };
        executors.sort_by_key(|(executor, _)| std::cmp::Reverse((executor.gpus, executor.memory())));
        executors.iter().try_for_each(|&(executor, count)| (0..count).try_for_each(|_| take(executor, false)))?;
        masters.iter().try_for_each(|master| take(master, true))
    }

    /// It must have a size of its own. A barrier stage in Spark's hands fails if it has to wait for a container.
    fn can_share(&self, resources: &JobResources, fit: &Sizing) -> bool {
        let is_dynamic = fit
            .derived
            .get(DYNAMIC_ALLOCATION)
            .map_or(value(&resources.dynamic_allocation) != Some(false), |it| it != "false");
        resources.count.is_some()
            && !is_dynamic
            && (resources.has_workers || !resources.is_gang)
            && (fit.gpus_each == 0 || self.schedules_gpus)
    }
}
