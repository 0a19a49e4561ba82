use anyhow::Result;

use super::args::{InputArgs, PolicyArgs};
use super::console::Console;
use super::terminal::{print, print_json};
use super::{Exit, Format};
use crate::engine::{Frontend, Mode};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    policies: PolicyArgs,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: &Args) -> Result<Exit> {
    let report = args
        .input
        .input()
        .read(Mode::Validate, &args.policies.paths())
        .map_or_else(|report| *report, |checked| checked.report(Mode::Validate));
    match args.format {
        Format::Json => print_json(&report)?,
        Format::Text => {
            Console::default().show_diagnostics(&report.diagnostics)?;
            print(format_args!("{} is valid.\n", report.name.as_deref().unwrap_or_default()))?;
        }
    }
    Ok(if report.error_count() == 0 { Exit::Done } else { Exit::Error })
}
