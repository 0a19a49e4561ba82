use anyhow::Result;

use super::Format;
use super::args::InputArgs;
use super::console::read_identity;
use super::terminal::{print, print_error, print_json};
use crate::clients::world_of;
use crate::engine::Exit;
use crate::engine::outputs::Outputs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let checked = read_identity(&args.input.input())?;
    let outputs = Outputs::read(&checked, &world_of(&checked)).await?;
    match args.format {
        Format::Json => print_json(&outputs)?,
        Format::Text if outputs.is_empty() => print_error("No job of this stack has run yet with these settings."),
        Format::Text => print(outputs)?,
    }
    Ok(Exit::Done)
}
