//! Histogram gradient-boosted trees that give the same model, byte for byte, however the work is divided.
//!
//! This library is internal to gpuplan, and changes without notice. Its interface is the two commands, [`TrainArgs`] and [`PredictArgs`], for a host program to mount,
//! a [`TablePreview`] of a table's start, and the [`webhdfs`] client that the host shares. Inside, data flows
//! one way:
//!
//! ```text
//! storage ─► input ─► data ─► bins ─► boost ─► model, checkpoint
//!                                       ├─ Device: the rows and the loops over them (cpu, cuda)
//!                                       └─ Peers: sums over the other workers (network)
//! ```
//!
//! Nodes get one program, so this crate also has the [`runner`] of users' own commands, and the sampling of GPU [`usage`].
//!
//! The result is reproducible because every sum over rows is an integer sum (`fixed`), every random draw is a hash of
//! the seed and a position (`random`), and `exp` and `ln` are plain IEEE operations (`math`).

#![warn(missing_docs)]

mod bins;
mod boost;
mod checkpoint;
mod cli;
mod cpu;
mod credentials;
mod cuda;
mod data;
mod error;
mod fixed;
mod formats;
mod input;
mod math;
mod memory;
mod metric;
mod model;
mod network;
mod objective;
mod peers;
mod precision;
mod predictions;
mod preview;
mod progress;
mod random;
mod ranking;
mod run_signature;
pub mod runner;
mod settings;
mod storage;
#[cfg(test)]
mod testing;
mod tune;
pub mod usage;
pub mod webhdfs;

pub use cli::{DEFAULT_ROUNDS, PredictArgs, TrainArgs, check_tune};
pub use credentials::{CredentialSource, Credentials};
pub use cuda::{GpuMemory, estimate_gpu_memory};
pub use data::{Labels, Prospect, Roles, check_roles};
pub use error::Error;
pub use formats::{model_extension, predictions_extension};
pub use input::is_panic_handled;
pub use memory::Allocator;
pub use predictions::formula::as_text as as_spreadsheet_text;
pub use preview::{
    Files, HostFile, Reading, SavedModel, TablePreview, check_date_format, check_holdout, check_plain_file,
};
pub use settings::{SettingProblem, canonical_settings, check_settings, names_rounds, names_threads, reported_metrics};

/// Changes whenever the same data and settings would give another model file.
pub const ALGORITHM_VERSION: u32 = 2;

const VERSION: &[u8] = env!("CARGO_PKG_VERSION").as_bytes();

/// The release and the algorithm, in a section of their own. By it gpuplan knows a trainer that it cannot run, such as
/// one for another architecture.
#[doc(hidden)]
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".gpuplan.edition"))]
pub static EDITION: [u8; VERSION.len() + 1] = {
    let mut edition = [ALGORITHM_VERSION as u8; _];
    edition.split_at_mut(VERSION.len()).0.copy_from_slice(VERSION);
    edition
};
