//! A cluster's life, which needs no client: it starts, runs its steps one at a time, and ends.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::node;
use super::rates::Rates;
use crate::model::location::Location;
use crate::platform::emr::interface::{
    Activity, Capacity, Fixed, InstanceGroup, MARK_TAG, Nodes, Phase, Role, Script, StepState, {self as api},
};
use crate::simulation::blueprint::{EXISTING_CLUSTER, HOME_REGION};
use crate::simulation::cloud::{Cloud, Safeguard, State};
use crate::simulation::fault_rates::{chance, one_of, seconds};
use crate::simulation::identity::NAME;
use crate::simulation::work::word;

#[derive(Default)]
pub struct Emr {
    pub clusters: Vec<Cluster>,
    pub rates: Rates,
}

#[derive(Default)]
pub struct Cluster {
    pub seen: api::Cluster,
    pub is_own: bool,
    pub listed_at: Timestamp,
    pub is_forgotten: bool,
    pub groups: Vec<InstanceGroup>,
    /// The bootstrap scripts as its nodes found them.
    pub installed: String,
    /// The bootstrap scripts that its nodes fetch as they start.
    pub scripts: Vec<Location>,
    /// Oldest first.
    pub steps: Vec<Step>,
    /// Its steps or its keep-alive have changed.
    pub news: Arc<Notify>,
    termination: Arc<Notify>,
}

pub struct Step {
    pub seen: api::Step,
    pub script: Location,
    pub listed_at: Timestamp,
    pub is_signalled: bool,
}

pub fn group(role: Role, nodes: Nodes, requested: Capacity) -> InstanceGroup {
    let (id, overrides) = (format!("ig-{}", role.name()), Default::default());
    InstanceGroup {
        id,
        role,
        nodes,
        requested,
        running: requested,
        activity: Activity::Steady,
        overrides,
        applied_version: Some(0),
    }
}

impl Emr {
    /// Other people's clusters: one that is there to run on, two with the stack's name, and some that have ended.
    pub fn populate(cloud: &Arc<Cloud>, old_clusters: usize) {
        let theirs = |id: String, name: &str, phase| {
            let fixed = Fixed {
                name: Some(name.to_owned()),
                release: Some("emr-7.14.0".to_owned()),
                applications: vec!["Spark".to_owned()],
                ..Fixed::default()
            };
            let (region, created_at) = (HOME_REGION.to_owned(), Some(Timestamp::UNIX_EPOCH));
            let seen = api::Cluster {
                id,
                region,
                phase,
                fixed,
                created_at,
                keep_alive: true,
                step_concurrency: 1,
                ..Default::default()
            };
            Cluster { seen, ..Cluster::default() }
        };
        let mut existing_cluster = theirs(EXISTING_CLUSTER.to_owned(), "shared", Phase::Ready);
        let nodes = Nodes { instance_type: "m5.xlarge".to_owned(), ..Nodes::default() };
        existing_cluster.groups = [Role::Primary, Role::Core]
            .map(|role| group(role, nodes.clone(), Capacity { on_demand: 1, spot: 0 }))
            .into();
        let mut other_stack = theirs("j-OTHER".to_owned(), NAME, Phase::Ready);
        other_stack.seen.tags.insert(MARK_TAG.to_owned(), "v1-other".to_owned());
        let clusters = &mut cloud.state().emr.clusters;
        clusters.extend([existing_cluster, other_stack, theirs("j-UNTAGGED".to_owned(), NAME, Phase::Ready)]);
        clusters.extend((0..old_clusters).map(|index| theirs(format!("j-OLD{index}"), NAME, Phase::Ended)));
        tokio::spawn(run_steps(cloud.clone(), 0));
    }

    pub fn marked(&self, mark: &str) -> impl Iterator<Item = &api::Cluster> {
        let all = self.clusters.iter().map(|cluster| &cluster.seen);
        all.filter(move |cluster| cluster.tags.get(MARK_TAG).is_some_and(|tag| tag == mark))
    }

    pub fn listed_alive(&self, mark: &str, region: &str, now: Timestamp) -> Vec<String> {
        let is_listed = |id: &String| self.clusters.iter().any(|one| one.seen.id == *id && one.listed_at <= now);
        let alive = self.marked(mark).filter(|cluster| cluster.is_alive() && cluster.region == region);
        alive.map(|cluster| cluster.id.clone()).filter(is_listed).collect()
    }

    pub fn list_all(&mut self, now: Timestamp) {
        for cluster in &mut self.clusters {
            cluster.listed_at = cluster.listed_at.min(now);
            cluster.steps.iter_mut().for_each(|step| step.listed_at = step.listed_at.min(now));
        }
    }
}

impl Cluster {
    /// What goes into a Spark job's result. A group has only its last reconfiguration over the cluster's settings.
    pub fn settings(&self) -> String {
        let layers = format!("{:?} {:?}", self.groups[0].overrides, self.seen.configurations);
        self.installed.clone() + word(&layers, "setting-").unwrap_or_default()
    }

    pub fn add_steps(&mut self, scripts: &[Script], listed_at: Timestamp) {
        for Script { name, location, .. } in scripts.iter().cloned() {
            let seen = api::Step {
                id: format!("s-{}-{}", self.seen.id, self.steps.len()),
                name,
                state: StepState::Pending,
                started_at: None,
                ended_at: None,
            };
            self.steps.push(Step { seen, script: location, listed_at, is_signalled: false });
        }
        self.news.notify_one();
    }

    pub fn terminate(&mut self, reason: &str) {
        if self.seen.is_alive() {
            (self.seen.phase, self.seen.reason) = (Phase::Ending, reason.to_owned());
            for step in self.steps.iter_mut().map(|step| &mut step.seen).filter(|step| step.state.is_active()) {
                let was_interrupted = step.state == StepState::Running && fastrand::bool();
                step.state = if was_interrupted { StepState::Interrupted } else { StepState::Cancelled };
            }
            self.termination.notify_one();
        }
    }
}

pub fn launch(cloud: &Arc<Cloud>, state: &mut State, cluster: Cluster, bootstrap: &[Script]) {
    let (index, termination) = (state.emr.clusters.len(), cluster.termination.clone());
    cloud.watch(cluster.seen.id.clone(), Duration::ZERO, move |state| {
        state.emr.clusters[index].seen.phase != Phase::Ended
    });
    state.emr.clusters.push(cluster);
    let deadline = bootstrap.first().filter(|_| cloud.has(Safeguard::Deadline)).map(|script| script.location.clone());
    let cloud = cloud.clone();
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = termination.notified() => {}
            reason = live(&cloud, index, deadline) => cloud.state().emr.clusters[index].terminate(reason),
        }
        cloud.trace(format_args!("cluster {index} is ending: {}", cloud.state().emr.clusters[index].seen.reason));
        sleep(seconds(2..40)).await;
        let seen = &mut cloud.state().emr.clusters[index].seen;
        (seen.phase, seen.ended_at) = (Phase::Ended, Some(cloud.now()));
    });
}

/// Returns why it ends.
async fn live(cloud: &Arc<Cloud>, index: usize, deadline: Option<Location>) -> &'static str {
    sleep(seconds(2..30)).await;
    let fault_rates = cloud.state().fault_rates.clone();
    if chance(fault_rates.failed_launch) {
        return one_of(&["VALIDATION_ERROR", "INTERNAL_ERROR"]);
    }
    let script = deadline.map(|at| cloud.state().s3.text(&at));
    let shutdown = async {
        match script {
            Some(Some(script)) => sleep(node::deadline(&script)).await,
            Some(None) => return "BOOTSTRAP_FAILURE",
            None => pending().await,
        }
        "INSTANCE_FAILURE"
    };
    let work = async {
        if chance(fault_rates.hung_start) {
            pending::<()>().await;
        }
        sleep(seconds(1..10)).await;
        become_ready(&mut cloud.state(), index);
        run_steps(cloud.clone(), index).await
    };
    tokio::select! { biased; reason = shutdown => reason, reason = work => reason }
}

fn become_ready(state: &mut State, index: usize) {
    let Cluster { seen, installed, scripts, .. } = &mut state.emr.clusters[index];
    installed.extend(scripts.iter().filter_map(|script| state.s3.text(script)));
    seen.phase = Phase::Ready;
    seen.fixed.groups.iter().for_each(|ids| state.ec2.link([&ids.primary, &ids.core]));
}

async fn run_steps(cloud: Arc<Cloud>, index: usize) -> &'static str {
    loop {
        sleep(seconds(0..3)).await;
        let (next, keeps_alive, news) = {
            let cluster = &mut cloud.state().emr.clusters[index];
            let next = cluster.steps.iter().position(|step| step.seen.state == StepState::Pending);
            if let Some(seen) = next.map(|next| &mut cluster.steps[next].seen) {
                (seen.state, seen.started_at) = (StepState::Running, Some(cloud.now()));
            }
            (next, cluster.seen.keep_alive, cluster.news.clone())
        };
        let Some(step) = next else {
            if !keeps_alive {
                return "ALL_STEPS_COMPLETED";
            }
            news.notified().await;
            continue;
        };
        cloud.watch(format!("step {step} of cluster {index}"), node::MAX_RETRY_TIME, move |state| {
            state.emr.clusters[index].steps[step].seen.state == StepState::Running
        });
        let Some(ending) = node::run_step(&cloud, index, step).await else { return "INSTANCE_FAILURE" };
        cloud.trace(format_args!("step {step} of cluster {index}: {ending:?}"));
        let seen = &mut cloud.state().emr.clusters[index].steps[step].seen;
        (seen.state, seen.ended_at) = (ending, Some(cloud.now()));
    }
}
