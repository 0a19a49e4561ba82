use anyhow::{Context, Result, ensure};

use super::args::LockArgs;
use super::console::Console;
use super::selection::{Selected, Selection};
use crate::clients::world_of;
use crate::engine::{Exit, Frontend};

#[derive(clap::Args)]
#[command(mut_arg("job", |job| job.help("The job. With the default blueprint, it can stand alone")))]
#[command(mut_arg("take_over", |flag| flag.help("Also replace the files at `publish` that the stack did not write")))]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The attempt whose result to publish, as `runs` numbers it
    #[arg(long, value_name = "N")]
    attempt: u32,
    #[command(flatten)]
    lock: LockArgs,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let Selected { checked, job, trial } = &args.selection.read()?;
    ensure!(trial.is_none(), "name the job alone, and the trial by its --attempt, which `gpuplan runs` shows");
    let job = job.as_deref().context("name the job, as in: gpuplan publish fit --attempt 3")?;
    let (world, console) = (world_of(checked), Console { assumes_yes: args.lock.yes, ..Console::default() });
    // Only the checks of the whole blueprint say that `publish` is a place that may be written.
    let errors = checked.loaded.diagnostics.iter().filter(|found| found.is_error());
    console.show_diagnostics(&Vec::from_iter(errors.cloned()))?;
    args.lock.engine(checked, &world, &console).republish(job, args.attempt).await
}
