use std::path::PathBuf;

use anyhow::Result;

use super::terminal::{print, print_error};
use super::{Exit, block_on};
use crate::clients::aws;
use crate::clients::aws::Aws;
use crate::import;
use crate::import::{Imported, Pasted};
use crate::model::blueprint::has_format;

#[derive(clap::Args)]
pub struct Args {
    /// Text with `aws emr create-cluster` or `spark-submit` commands in it; - is standard input
    #[arg(required_unless_present = "cluster_id", conflicts_with_all = ["cluster_id", "region"])]
    file: Option<PathBuf>,
    /// Read this EMR cluster instead
    #[arg(long, value_name = "ID", value_parser = formatted("cluster-id", "j-2AXXXXXXGAPLF"))]
    cluster_id: Option<String>,
    /// The cluster's region, if it is not the one that AWS is configured with
    #[arg(long, value_parser = formatted("region", "us-east-1"))]
    region: Option<String>,
}

fn formatted(format: &'static str, example: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| if has_format(format, text) { Ok(text.to_owned()) } else { Err(format!("write it like {example}")) }
}

pub fn run(args: Args) -> Result<Exit> {
    let imported = match args.cluster_id {
        Some(id) => import::from_cluster(&id, block_on(aws::describe(&Aws::new(args.region), &id))?)?,
        None => import::from_commands(&Pasted::read(&args.file.unwrap_or_default())?)?,
    };
    print(&imported.blueprint)?;
    imported.notes.iter().for_each(|note| print_error(format_args!("note: {note}")));
    print_error(next_step(&imported));
    Ok(Exit::Done)
}

fn next_step(Imported { required, environments, .. }: &Imported) -> String {
    let mut text = "Save the blueprint as gpuplan.toml, then run: gpuplan validate".to_owned();
    text.extend(environments.first().map(|first| format!(" --env {first}")));
    text.extend(required.iter().map(|name| format!(" --var {name}=…")));
    text.extend(environments.first().map(|_| format!("\nIts environments are {}.", environments.join(", "))));
    text
}
