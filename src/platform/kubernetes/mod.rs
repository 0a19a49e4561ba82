//! A Kubernetes namespace. An attempt is a Job, which stays until its outcome is recorded.
//!
//! `manifest` writes the objects, `preflight` checks them against the cluster, and `plan` and `job_status` decide: all
//! without I/O. `observe`, `probe` and `logs` read, `apply` writes, and they go through `client` to the `api` trait.

mod advice;
mod api;
mod apply;
mod check;
mod client;
mod cost;
mod devices;
pub mod doctor;
mod footprint;
mod gc;
mod inventory;
mod job_status;
mod logs;
mod manifest;
mod names;
mod observe;
mod operation;
mod places;
mod plan;
mod preflight;
mod probe;
mod removal;
mod runner;
mod sizing;
mod spec;
mod spend;
mod state;
mod stranded;
mod target;
mod template;
mod turns;
mod usage;
mod waiting;

#[cfg(test)]
pub use self::advice::Advisor;
pub use self::api::Error;
pub use self::check::{check, is_set_by_gpuplan};
pub use self::client::{Clusters, NoKubeconfig};
pub use self::gc::find_leftovers;
pub use self::observe::{Actual, observe};
pub use self::operation::{Operation, order};
pub use self::removal::{objection_to_purge, plan_removal};
pub use self::spec::Spec;
pub(super) use self::spend::{record_ends, rentals};
pub use self::stranded::find_stranded;
pub use self::target::capabilities;

/// What a client of an API server implements, or a simulation of one.
pub mod interface {
    pub use super::api::*;
    pub use super::client::{Connector, Context};
    #[cfg(test)]
    pub use super::names::ATTEMPT_ANNOTATION;
    #[cfg(test)]
    pub use super::names::MARK_LABEL;
}
