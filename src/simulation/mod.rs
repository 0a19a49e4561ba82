//! The real engine against a seeded simulation of EMR, EC2, S3 and Kubernetes, on tokio's paused clock.
//!
//! A seed decides a `story`: commands that meet with faults (`link`), on platforms that have bad days (`weather`).
//! The `ledger` and the `checks` hold it to the promises. `docs/simulation.md` says what is left out.

mod aws;
mod blueprint;
mod checks;
mod cloud;
mod commands;
mod edits;
mod fault_rates;
mod identity;
mod kubernetes;
mod ledger;
mod link;
mod regressions;
mod scenario;
mod tests;
mod trace;
mod trainer;
mod work;

pub use self::trace::Transcript;
pub use self::trainer::trainer;
