//! EMR on EC2, with instance groups.
//!
//! `spec` and `state` are the two sides of the pure `diff`, `groups` and `plan`. `observe` and `probe` read, `act`
//! writes, and both go through `client` to the `api` trait, which `sdk` implements.

mod act;
mod api;
mod client;
mod diff;
mod groups;
mod hold;
mod observe;
mod operation;
mod plan;
mod probe;
mod records;
mod script;
mod sdk;
mod spec;
mod state;
mod trainer;
mod update;

pub use self::act::{Actor, cancel_step};
pub use self::client::Regions;
pub use self::observe::{Actual, observe};
pub use self::operation::{Assigned, Operation};
pub use self::plan::{cluster_to_keep, namesakes, plan, plan_removal};
pub use self::probe::probe;
pub use self::records::Placement;
pub use self::script::hdfs_copies;
pub use self::sdk::{Preview, preview};
pub use self::spec::{ClusterSpec, OWN_TAG_PREFIX, has_idle_timeout};
pub use self::trainer::find_trainer;
