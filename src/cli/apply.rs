use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::args::{InputArgs, LockArgs, PolicyArgs};
use super::console::Console;
use crate::clients::{Mlflow, world_of};
use crate::engine::saved_plan::Reviewed;
use crate::engine::{ApplyOptions, Exit, Frontend, Mode, git};
use crate::model::saved_plan::Kind;

#[derive(clap::Args)]
#[command(mut_arg("blueprint", |file| file.value_name("BLUEPRINT|PLAN").help("The blueprint, or a plan that plan --out saved")))]
#[command(mut_arg("take_over", |flag| flag.help("Also end the runs that someone else started, and replace the files at `publish` that the stack did not write")))]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    policies: PolicyArgs,
    #[command(flatten)]
    lock: LockArgs,
    /// Start the jobs, and return without following them
    #[arg(long)]
    detach: bool,
    /// Run a job again although it has a result, and with it the jobs that depend on it
    #[arg(long, value_name = "JOB")]
    rerun: Vec<String>,
    /// Where a saved plan's blueprint is, if not where the plan says
    #[arg(long = "blueprint", value_name = "FILE")]
    moved_blueprint: Option<PathBuf>,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let (input, policies) = (args.input.input(), args.policies.paths());
    let reviewed = Reviewed::open(&input, args.moved_blueprint.as_deref())?;
    // A saved plan has been agreed to already.
    let console = Console { assumes_yes: args.lock.yes || reviewed.is_some(), ..Console::default() };
    let (rerun, checked) = match &reviewed {
        Some(reviewed) => {
            ensure!(args.rerun.is_empty(), "a saved plan cannot be added to: plan again, with --rerun and --out");
            (&reviewed.plan.rerun, reviewed.read(&policies, &console)?)
        }
        None => {
            ensure!(
                args.moved_blueprint.is_none(),
                "--blueprint goes with a saved plan: gpuplan apply PLAN --blueprint FILE"
            );
            (&args.rerun, input.read(Mode::Live, &policies).map_err(|report| console.refuse(&report))?)
        }
    };
    let (reviewed, mut world) = (reviewed.as_ref(), world_of(&checked));
    world.store.git = git::commit_of(&checked);
    let mlflow = checked.loaded.blueprint.tracking.as_ref().map(|table| Mlflow::at(&table.mlflow));
    let tracker = mlflow.as_ref().map(|server| server as _);
    let engine = args.lock.engine(&checked, &world, &console);
    match reviewed.map(|reviewed| reviewed.plan.kind) {
        Some(Kind::DestroyPlan) => engine.destroy(false, reviewed).await,
        _ => engine.apply(ApplyOptions { rerun, detach: args.detach, reviewed, tracker }).await,
    }
}
