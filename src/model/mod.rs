//! What gpuplan reasons about. It reads a blueprint and the local files that it names, and nothing else: no network, no
//! store and no clock.

pub mod artifact;
pub mod attempt_id;
pub mod blueprint;
pub mod capabilities;
pub mod change;
pub mod check;
pub mod compute;
pub mod cost;
pub mod desired;
pub mod diagnostic;
pub mod failure;
pub mod inputs;
pub mod inspect;
pub mod job;
pub mod location;
pub mod masking;
pub mod policy;
pub mod record;
pub mod run;
pub mod s3_settings;
pub mod saved_plan;
pub mod secrets;
pub mod sizing;
pub mod spend;
pub mod stack;
