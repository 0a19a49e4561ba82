use anyhow::Result;

use super::args::{InputArgs, LockArgs};
use super::console::{Console, read_identity};
use crate::clients::world_of;
use crate::engine::Exit;
use crate::model::location::Location;
use crate::model::stack::Stack;
use crate::platform::stranded::stack_labelled;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    lock: LockArgs,
    /// Also delete the stack's uploads, models, logs and run records from the store
    #[arg(long)]
    purge: bool,
    /// Destroy this stack instead, such as one that the blueprint named before
    #[arg(long, value_name = "STORE/NAME[.ENV]", value_parser = stack_at)]
    stack: Option<Stack>,
}

fn stack_at(root: &str) -> Result<Stack, &'static str> {
    let stack = root.trim_end_matches('/').rsplit_once('/').and_then(|(store, label)| {
        stack_labelled(label, store.parse().ok().filter(|store: &Location| store.bucket().is_some())?)
    });
    stack.ok_or("write it like s3://BUCKET/gpuplan/NAME, or s3://BUCKET/gpuplan/NAME.ENVIRONMENT")
}

pub async fn run(args: &Args) -> Result<Exit> {
    let mut checked = read_identity(&args.input.input())?;
    if let Some(stack) = &args.stack {
        (checked.desired.stack, checked.is_stack_given) = (stack.clone(), true);
    }
    let console = Console { assumes_yes: args.lock.yes, ..Console::default() };
    args.lock.engine(&checked, &world_of(&checked), &console).destroy(args.purge, None).await
}
