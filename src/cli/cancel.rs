use std::time::Duration;

use anyhow::Result;

use super::Format;
use super::args::TakeOverArgs;
use super::console::Console;
use super::selection::{Selected, Selection};
use crate::clients::world_of;
use crate::engine::{Engine, Exit};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    take_over: TakeOverArgs,
    /// How to print what was stopped
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Nothing is asked, but a script that gives this to every command must not leave a job running.
    #[arg(long, short, hide = true)]
    yes: bool,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let Selected { checked, job, trial } = &args.selection.read()?;
    let (world, frontend) = (&world_of(checked), &Console { format: args.format, ..Console::default() });
    let engine = Engine { checked, world, frontend, lock_timeout: Duration::ZERO, take_over: args.take_over.take_over };
    engine.cancel(job.as_deref(), trial.as_deref()).await
}
