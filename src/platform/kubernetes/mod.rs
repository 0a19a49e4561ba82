//! A Kubernetes namespace. An attempt is a Job, which stays until its outcome is recorded.
//!
//! `manifest` writes the objects, `preflight` checks them against the cluster, and `plan` and `job_status` decide: all
//! without I/O. `observe`, `probe` and `logs` read, `apply` writes, and they go through `client` to the `api` trait.

mod api;
mod apply;
mod client;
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
mod records;
mod removal;
mod spec;
mod state;
mod stranded;
mod template;
mod usage;

pub use self::api::Error;
pub use self::apply::{perform, stop};
pub use self::client::{Clusters, NoKubeconfig};
pub use self::footprint::footprint;
pub use self::gc::{Leftover, find_leftovers};
pub use self::logs::Logs;
pub use self::manifest::{DISCOVERY_SCRIPT, OWN_FOLDER, download_path};
pub use self::names::{is_label_key, is_label_value};
pub use self::observe::{Actual, observe};
pub use self::operation::Operation;
pub use self::plan::plan;
pub use self::preflight::{left_unchecked, preflight};
pub use self::probe::probe;
pub use self::records::KubernetesPlacement;
pub use self::removal::{objection_to_purge, plan_logs, plan_removal};
pub use self::spec::{Spec, image_of, volumes_read_by};
pub use self::stranded::find_stranded;
pub use self::usage::user;

/// What a client of an API server implements, or a simulation of one.
pub mod interface {
    pub use super::api::*;
    pub use super::client::{Connector, Context};
    #[cfg(test)]
    pub use super::names::{ATTEMPT_ANNOTATION, MARK_LABEL};
}
