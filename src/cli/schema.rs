use anyhow::Result;

use super::Exit;
use super::terminal::print_json;
use crate::model::blueprint::schema;
use crate::model::saved_plan::SavedPlan;

#[derive(clap::Args)]
pub struct Args {
    /// Which file the schema is of
    #[arg(value_enum, default_value_t)]
    file: File,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum File {
    #[default]
    Blueprint,
    /// What plan --out writes
    Plan,
}

pub fn run(args: &Args) -> Result<Exit> {
    print_json(&match args.file {
        File::Blueprint => schema::published(),
        File::Plan => SavedPlan::schema(),
    })?;
    Ok(Exit::Done)
}
