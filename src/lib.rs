//! Plan, run and tear down GPU training jobs from one TOML blueprint.
//!
//! gpuplan is a command, and its commands are its interface. `docs/architecture.md` is the way into the code.

mod activity;
mod artifact;
mod aws;
mod blueprint;
mod bounded;
mod catalogue;
mod check;
mod cli;
mod clock;
mod cost;
mod desired;
mod diagnostic;
mod digest;
mod doctor;
mod engine;
mod executor;
mod failure;
mod fit;
mod gc;
mod import;
mod inspect;
mod interrupts;
mod job;
mod logs;
#[cfg(test)]
#[path = "../trainer/src/testing/mutator.rs"]
mod mutator;
mod observe;
mod plan;
mod policy;
mod principal;
mod report;
mod results;
mod run;
mod secrets;
#[cfg(test)]
mod simulation;
mod stack;
mod starter;
mod store;
mod stranded;
mod tables;
mod target;
mod terminal;
mod text;
mod world;

pub use cli::main;
