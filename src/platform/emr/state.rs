//! What EMR and EC2 report, in gpuplan's terms.

use super::spec::TIME_SPENT_TAG;
use std::collections::BTreeSet;
use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::nodes::{Capacity, Nodes};
use super::records::Launch;
use super::spec::{Configurations, Fixed, LAUNCH_TAG, Tags};
use crate::model::blueprint::Duration;
use crate::model::change::Field;
use crate::model::location::Location;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Starting,
    Ready,
    Ending,
    Ended,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub region: String,
    pub id: String,
    pub phase: Phase,
    /// Why it is in this phase, in EMR's words.
    pub reason: String,
    pub created_at: Option<Timestamp>,
    pub ready_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub fixed: Fixed,
    pub zone: Option<String>,
    /// The primary node's host name, once it has one.
    pub host: Option<String>,
    /// Its nodes are in instance fleets, not in instance groups.
    pub has_fleets: bool,
    pub tags: Tags,
    pub protected: bool,
    pub keep_alive: bool,
    pub step_concurrency: u32,
    /// As it was launched.
    pub configurations: Configurations,
    /// Read only for a cluster that the blueprint may keep.
    pub details: Details,
}

#[derive(Clone, Debug, Default)]
pub struct Details {
    pub groups: Vec<InstanceGroup>,
    pub idle_timeout: Option<Duration>,
    /// Newest first, and as far back as the plan needs.
    pub steps: Vec<Step>,
    pub launch: Option<Launch>,
    /// The bootstrap scripts in S3 that have changed since its nodes ran them.
    pub edited_scripts: Vec<Field>,
    /// One that has been written since its launch, whatever it holds now.
    pub rewritten_script: Option<Location>,
    /// Noted only for a cluster that has a deadline.
    pub observed_at: Option<Timestamp>,
}

impl Cluster {
    pub fn launch_token(&self) -> Option<&str> {
        self.tags.get(LAUNCH_TAG).map(String::as_str)
    }

    pub fn is_alive(&self) -> bool {
        self.phase < Phase::Ending
    }

    /// The nodes arm their deadline while they start, so it is a few minutes later than this.
    pub fn earliest_deadline(&self) -> Option<Timestamp> {
        self.deadline_from(self.created_at?)
    }

    /// One that waited long for its nodes has that much longer. One that never got ready gets no more time.
    pub fn latest_deadline(&self) -> Option<Timestamp> {
        self.deadline_from(self.ready_at.or(self.created_at)?)
    }

    /// Its nodes should have ended it by `now`, and gpuplan may. They count whole minutes.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        let rounding = self.fixed.max_runtime.map_or(0, |limit| (60 - limit.seconds() % 60) % 60);
        let is_past = |deadline| now.duration_since(deadline) >= SignedDuration::from_secs(rounding.into());
        self.is_alive() && !self.protected && self.latest_deadline().is_some_and(is_past)
    }

    pub fn was_found_overdue(&self) -> bool {
        self.details.observed_at.is_some_and(|now| self.is_overdue(now))
    }

    fn deadline_from(&self, start: Timestamp) -> Option<Timestamp> {
        let spent = self.tags.get(TIME_SPENT_TAG).and_then(|spent| spent.parse::<Duration>().ok());
        start
            .checked_add(SignedDuration::from(self.fixed.max_runtime?) - spent.map(Into::into).unwrap_or_default())
            .ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Core,
    Task,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Core => "core",
            Self::Task => "task",
        }
    }
}

/// An instance group, or an instance fleet.
#[derive(Clone, Debug)]
pub struct InstanceGroup {
    pub id: String,
    pub role: Role,
    pub nodes: Nodes,
    pub requested: Capacity,
    pub running: Capacity,
    pub activity: Activity,
    /// What reconfiguration has laid, or is laying, over the cluster's configurations.
    pub overrides: Configurations,
    /// EMR numbers the configurations of groups, but not of fleets.
    pub applied_version: Option<i64>,
}

impl InstanceGroup {
    /// A fleet that changes its market has the right number of nodes all along, and a heavy node may pass a target.
    pub fn has_reached(&self, target: Capacity) -> bool {
        let heaviest = self.nodes.weights.values().copied().max().unwrap_or(1);
        let fills = |running: u32, target: u32| (target..target + heaviest).contains(&running);
        (fills(self.running.on_demand, target.on_demand) && fills(self.running.spot, target.spot))
            || (self.nodes.on_demand_fallback.is_some() && fills(self.running.total(), target.total()))
    }

    /// On-demand nodes that a fleet has fallen back on count as spot nodes.
    pub fn lacks_spot(&self, target: Capacity) -> bool {
        let spare = self.running.on_demand.saturating_sub(target.on_demand);
        self.running.spot + if self.nodes.on_demand_fallback.is_some() { spare } else { 0 } < target.spot
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    Steady,
    Changing,
    Reconfiguring,
    Stuck(String),
    Ended,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub id: String,
    pub name: String,
    pub state: StepState,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepState {
    Pending,
    Running,
    Completed,
    Failed(String),
    Cancelled,
    Interrupted,
}

impl StepState {
    pub fn is_active(&self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Clone, Debug)]
pub struct SecurityGroup {
    pub region: String,
    pub id: String,
    pub vpc: String,
    pub tags: Tags,
    pub ingress: BTreeSet<Rule>,
    pub egress: BTreeSet<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub protocol: String,
    pub ports: Option<(i32, i32)>,
    pub peer: Peer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Range(String),
    Group(String),
    PrefixList(String),
}

impl Rule {
    pub fn tcp(port: i32, peer: Peer) -> Self {
        Self { protocol: "tcp".to_owned(), ports: Some((port, port)), peer }
    }

    pub fn is_open_to_the_world(&self) -> bool {
        matches!(&self.peer, Peer::Range(range) if range.ends_with("/0"))
    }

    /// The TCP or UDP ports that it opens, if any.
    pub fn port_range(&self) -> Option<(i32, i32)> {
        match self.protocol.as_str() {
            "-1" => Some((0, 65535)),
            "tcp" | "udp" | "6" | "17" => self.ports,
            _ => None,
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Peer::Range(peer) | Peer::Group(peer) | Peer::PrefixList(peer)) = &self.peer;
        match self.ports {
            Some((first, last)) if first == last => write!(formatter, "{} {first} from {peer}", self.protocol),
            Some((first, last)) => write!(formatter, "{} {first}-{last} from {peer}", self.protocol),
            None => write!(formatter, "all ports from {peer}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(nodes: Nodes, on_demand: u32, spot: u32) -> InstanceGroup {
        InstanceGroup {
            id: String::new(),
            role: Role::Task,
            nodes,
            requested: Capacity::default(),
            running: Capacity { on_demand, spot },
            activity: Activity::Steady,
            overrides: Configurations::new(),
            applied_version: None,
        }
    }

    #[test]
    fn a_resize_is_over_once_weights_and_fallbacks_fill_the_target() {
        let target = Capacity { on_demand: 0, spot: 6 };
        let heavy = Nodes { weights: [("g5.12xlarge".to_owned(), 4)].into(), ..Nodes::default() };
        assert_eq!([4, 8, 12].map(|spot| fleet(heavy.clone(), 0, spot).has_reached(target)), [false, true, false]);

        let falling_back = Nodes { on_demand_fallback: Some(Duration::from_seconds(300)), ..Nodes::default() };
        let verdicts = |fleet: InstanceGroup| (fleet.has_reached(target), fleet.lacks_spot(target));
        assert_eq!(verdicts(fleet(Nodes::default(), 6, 0)), (false, true));
        assert_eq!(verdicts(fleet(falling_back.clone(), 6, 0)), (true, false));
        assert_eq!(verdicts(fleet(falling_back, 8, 0)), (false, false));
    }
}
