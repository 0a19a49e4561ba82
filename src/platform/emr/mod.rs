//! EMR on EC2.
//!
//! `spec` and `state` are the two sides of the pure `diff`, `groups`, `roles` and `plan`. `observe`, `preflight` and
//! `probe` read, `apply` writes, and all go through `client` to the `api` trait, which `clients/` implements.

mod account;
mod api;
mod apply;
mod arrival;
mod attempt;
mod bootstrap;
mod capacity;
mod client;
mod complete;
mod deadline;
mod derived_config;
mod diff;
pub mod doctor;
mod environment;
mod existing;
mod gc;
mod groups;
mod growth;
mod keepalive;
mod launched;
mod nodes;
mod observe;
mod operation;
mod plan;
mod preflight;
mod pricing;
mod probe;
mod records;
mod roles;
mod script;
mod script_versions;
mod spec;
mod ssh_sources;
mod state;
mod stranded;
mod trainer;
mod update;
mod usage;
mod yarn;

pub use self::account::{caller_account, caller_arn, check_account};
pub use self::api::{Description, Preview, Previewer};
pub use self::apply::{Applier, cancel_step};
pub use self::arrival::abandon;
pub use self::bootstrap::OWN_NAME_PREFIX;
pub use self::capacity::ResourceManager;
pub use self::client::Regions;
pub use self::complete::complete;
pub use self::deadline::enforce_deadline;
pub use self::diff::is_fixed;
pub use self::environment::describe_environment;
pub use self::existing::{ExistingCluster, plan as plan_existing};
pub use self::gc::{GcSearch, Leftover};
pub use self::growth::late_nodes;
pub use self::launched::Launched;
pub use self::nodes::{MAX_TASK_GROUPS, NodeSet, split_task_name};
pub use self::observe::{Actual, observe};
pub use self::operation::{Assigned, Operation};
pub use self::plan::{ADDRESS as CLUSTER_ADDRESS, cluster_to_keep, plan, plan_removal};
pub use self::preflight::{preflight, unchecked_offline};
pub use self::pricing::{launch_cost, read_pricing};
pub use self::probe::probe;
pub use self::records::{ClusterRef, EmrPlacement};
pub use self::script::hdfs_copies;
pub use self::script_versions::Scripts;
pub use self::spec::{ClusterSpec, OWN_TAG_PREFIX, has_idle_timeout};
pub use self::ssh_sources::read_ssh_sources;
pub use self::stranded::{Neighbours, find_stranded};
pub use self::trainer::{NodePlatform, Trainer, TrainerUnavailable, find_trainer, is_graviton};
pub use self::usage::{Launches, last_requested};
pub use self::yarn::Layout;

/// What a client of AWS implements and speaks in, or a simulation of one.
pub mod interface {
    pub use super::api::*;
    pub use super::bootstrap::{BootstrapAction, OWN_NAME_PREFIX};
    pub use super::nodes::{Capacity, NodeSet, Nodes};
    pub use super::preflight::{Image, Instance, Lookups, RouteTable, Subnet, TypeDescription};
    pub use super::roles::{Iam, IamRequest, IamRole, Profile};
    pub use super::script::Script;
    pub use super::spec::{
        ClusterSpec, Configurations, Fixed, GroupIds, LAUNCH_TAG, MARK_TAG, MAX_RUNTIME_TAG, Tags, has_idle_timeout,
    };
    pub use super::state::*;
}
