//! `gc`: `search` says where to look, and `report` what was found.

mod report;
mod search;

use std::time::Duration;

use anyhow::Result;

use self::search::Search;
use super::Format;
use super::args::wait_time;
use super::console::Console;
use crate::cli::terminal::{print, print_error, print_json, warn};
use crate::clients;
use crate::engine::gc::{Collector, State};
use crate::engine::{Exit, Frontend};
use crate::model::s3_settings::S3Settings;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: Search,
    /// Remove what has expired
    #[arg(long)]
    delete: bool,
    /// How long after its deadline a resource expires
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = wait_time)]
    grace: Duration,
    /// Do not ask before removing
    #[arg(long, short)]
    yes: bool,
    /// How to print the resources
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let console = Console { assumes_yes: args.yes, ..Console::default() };
    let (findings, skipped) = args.search.run().await?;
    let world_for = |stack| clients::connect(stack, None, S3Settings::default());
    let (collector, mut report) = Collector::new(findings, skipped, args.grace, world_for, &console).await?;
    if args.format == Format::Text {
        print(report.text())?;
    }
    report.unread.iter().for_each(|failure| warn(failure));

    let mut exit = report.exit();
    if args.delete && report.count(State::Expired) > 0 {
        if args.format == Format::Json {
            print_error(report.text().trim_end());
        }
        console.confirm("Remove the expired ones?").await?;
        exit = collector.remove_expired(&mut report).await;
    }
    match args.format {
        Format::Json => print_json(&report)?,
        Format::Text => print(report.conclusion(args.delete))?,
    }
    Ok(exit)
}
