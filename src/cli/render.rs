use anyhow::Result;

use super::Format;
use super::args::{InputArgs, PolicyArgs};
use super::console::Console;
use super::terminal::{print, print_json};
use crate::clients::{aws, world_of};
use crate::engine::render::Rendering;
use crate::engine::{Exit, Frontend, Mode, plan, take_over};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Render the next apply, given what exists
    #[arg(long)]
    live: bool,
    /// Render a first apply, using no network (the default)
    #[arg(long, conflicts_with = "live")]
    offline: bool,
    /// Print secrets and the jobs' environment variables as they are sent
    #[arg(long)]
    show_secrets: bool,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let mode = if args.live { Mode::Live } else { Mode::Offline };
    let console = Console::default();
    let checked =
        args.input.input().read(mode, &PolicyArgs::default().paths()).map_err(|report| console.refuse(&report))?;
    let mut planned =
        plan::plan(&checked, args.live.then(|| world_of(&checked)).as_ref(), &[], plan::Purpose::Review).await;
    take_over::files(&mut planned.report, true);
    console.show_diagnostics(&planned.report.diagnostics)?;

    let secrets = (!args.show_secrets).then_some(&*checked.desired.secrets);
    let rendering = Rendering::of(&planned.plan, secrets, aws::preview).await?;
    match args.format {
        Format::Json => print_json(&rendering)?,
        Format::Text => print(rendering)?,
    }
    Ok(Exit::Done)
}
