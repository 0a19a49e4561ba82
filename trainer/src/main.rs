//! `gpuplan train`, `gpuplan predict` and the runner alone, small enough to send to a cluster's nodes.

use gpuplan_trainer::runner::{InstallArgs, RunArgs};
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use gpuplan_trainer::{Allocator, PredictArgs, TrainArgs};

/// Training uses one stream, and CUDA's driver starts and stops sooner if it prepares for no more.
const CUDA_QUEUES: &str = "CUDA_DEVICE_MAX_CONNECTIONS";

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// gpuplan's gradient-boosting trainer
#[derive(Parser)]
#[command(version)]
enum Command {
    Train(Box<TrainArgs>),
    Predict(Box<PredictArgs>),
    #[command(hide = true)]
    Runner(Box<RunArgs>),
    #[command(hide = true)]
    InstallRunner(InstallArgs),
}

fn main() -> ExitCode {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !gpuplan_trainer::is_panic_handled() {
            print_panic(panic);
        }
    }));
    let outcome = match Command::try_parse() {
        Ok(Command::Train(args)) => {
            if std::env::var_os(CUDA_QUEUES).is_none() {
                // SAFETY: there is no other thread yet.
                unsafe { std::env::set_var(CUDA_QUEUES, "1") };
            }
            args.run(None).map(|()| ExitCode::SUCCESS)
        }
        Ok(Command::Predict(args)) => args.run(None).map(|()| ExitCode::SUCCESS),
        Ok(Command::Runner(args)) => args.run(|| None),
        Ok(Command::InstallRunner(args)) => args.run().map(|()| ExitCode::SUCCESS),
        Err(usage) => {
            let _ = usage.print();
            // Not clap's 2, which gpuplan keeps for a plan with changes.
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error}");
        ExitCode::FAILURE
    })
}
