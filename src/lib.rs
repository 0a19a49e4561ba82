//! Plan, run and tear down GPU training jobs from one TOML blueprint.
//!
//! gpuplan is a command, and its commands are its interface. This library is internal, and changes without notice.
//! `docs/architecture.md` is the way into the code.

// Much is there only for the clients. A build with both finds what nothing uses.
#![cfg_attr(not(all(feature = "aws", feature = "kubernetes")), allow(dead_code, unused_imports))]

mod activity;
mod artifact;
mod attempt_id;
mod aws_error;
mod bars;
mod blueprint;
mod bounded;
mod catalogue;
mod check;
mod cli;
mod clients;
mod clock;
mod cost;
mod desired;
mod diagnostic;
mod digest;
mod doctor;
mod engine;
mod executor;
mod failure;
mod gc;
mod import;
mod inspect;
mod interrupts;
mod job;
#[cfg(test)]
mod layers;
mod logs;
mod machine;
mod masking;
mod observe;
mod plan;
mod platform;
mod policy;
mod principal;
mod quantity;
mod report;
mod results;
mod retry;
mod run;
mod secrets;
#[cfg(test)]
mod simulation;
mod sizing;
mod stack;
mod starter;
mod store;
mod stranded;
mod tables;
mod text;
mod world;

pub use cli::main;
