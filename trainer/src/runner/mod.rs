//! Runs a user's own command as one worker of a job, the same way on every platform.
//!
//! `worker` has the order of things: fetch the `inputs`, install the `environment`, restore the `checkpoints`, watch the
//! `process`, and save the `output` with its `metrics`. The workers do each step as a `gang`, and worker 0 prints the
//! `log` of all. `tools` gets the runner into a user's image.

mod checkpoints;
mod ending;
mod environment;
mod gang;
mod inputs;
mod log;
mod metrics;
mod output;
mod process;
mod tools;
mod worker;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::OnceLock;

use serde_json::Value as Json;

use self::ending::Ending;
pub use self::ending::{LOST_WORKER_STATUS, REPORT_START, TERMINATED_STATUS};
pub use self::environment::{Environment, INSTALLER, INSTALLER_FILE, INSTALLER_SETTINGS_FILE};
pub use self::inputs::Input;
pub use self::tools::{InstallArgs, launcher_in};
use crate::cli::{Job, WorkerArgs};
use crate::credentials::CredentialSource;
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::progress;
use crate::run_signature::RunSignature;
use crate::storage::Storage;
use crate::usage::UsageArgs;

/// Among an attempt's records.
pub const SIZES_FILE: &str = "sizes.json";
/// A data lake among a job's arguments must not hold up its end.
pub const MAX_FILES_MEASURED: usize = 10_000;

/// Run a command job's worker. Only gpuplan calls this
#[derive(Debug, clap::Args)]
pub struct RunArgs {
    /// The attempt's name
    #[arg(long)]
    run: String,
    /// The folder that the output is saved to
    #[arg(long)]
    output: String,
    /// A folder on this machine for the files that cannot be saved there. gpuplan then sends them
    #[arg(long)]
    unsent_output: Option<PathBuf>,
    /// The folder that checkpoints are saved to, and restored from
    #[arg(long)]
    checkpoints: String,
    /// The folder to save the log in, where nothing else does so
    #[arg(long)]
    log: Option<String>,
    /// A file beside the log, which stands for SIGTERM once it exists
    #[arg(long, requires = "log")]
    stop_marker: Option<String>,
    /// A file or a folder whose size to record beside the log, after a success
    #[arg(long = "measure", requires = "log")]
    measured_places: Vec<String>,
    /// The folder to work in
    #[arg(long, default_value = ".")]
    scratch: PathBuf,
    /// Where `install-runner` has left its files
    #[arg(long)]
    tools: Option<PathBuf>,
    /// The text that stands for the worker's own folder in the command, its variables and the options below
    #[arg(long)]
    placeholder: String,
    /// A file or a folder to fetch first, as JSON
    #[arg(long = "input", value_parser = from_json::<Input>)]
    inputs: Vec<Input>,
    /// Where the command starts [default: this process's folder]
    #[arg(long)]
    workdir: Option<String>,
    /// The Python packages to install, as JSON
    #[arg(long, value_parser = from_json::<Environment>)]
    requirements: Option<Environment>,
    /// How many GPUs each worker has
    #[arg(long, default_value_t = 0)]
    gpus: usize,
    /// Share this machine's GPUs out: this many to each worker, or with `auto` one each if there are enough
    #[arg(long)]
    assign_gpus: Option<GpuShare>,
    /// How many cores each worker has
    #[arg(long)]
    cores: Option<usize>,
    #[command(flatten)]
    usage: UsageArgs,
    #[command(flatten)]
    workers: WorkerArgs,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
enum GpuShare {
    Auto,
    Each(usize),
}

impl FromStr for GpuShare {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "auto" { Ok(Self::Auto) } else { text.parse().map(Self::Each) }
    }
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

struct Run<'a> {
    args: &'a RunArgs,
    /// What all workers have agreed on: a success's report, or why there is none.
    verdict: OnceLock<(bool, Result<Json, Ending>)>,
}

impl Job for Run<'_> {
    fn signature(&self) -> RunSignature {
        RunSignature::default().with("--run", &self.args.run)
    }

    fn threads(&self) -> Option<u16> {
        Some(1)
    }

    fn work(&self, storage: &Storage, peers: &dyn Peers) -> Result<()> {
        let verdict = worker::run(self.args, storage, peers)?;
        self.verdict.get_or_init(|| (peers.leads(), verdict));
        Ok(())
    }
}

impl RunArgs {
    /// Prints the log on stderr, and one line of JSON on stdout. It must be called before any thread is started.
    pub fn run(self, credentials: impl FnOnce() -> Option<CredentialSource>) -> Result<ExitCode, Error> {
        progress::show();
        self.tools.iter().for_each(|folder| tools::trust_certificates(folder));
        let run = Run { args: &self, verdict: OnceLock::new() };
        self.workers.run(&run, &Storage::new(credentials()))?;
        let (leads, verdict) = run.verdict.into_inner().expect("work that does not fail has a verdict");
        if leads {
            let _ = writeln!(std::io::stdout(), "{}", ending::report(&verdict));
        }
        Ok(verdict.map_or_else(|ending| ending.status(leads), |_| 0).into())
    }
}
