//! EMR clusters and their steps. Commands and live clusters both come to `cluster` as the AWS CLI's options.

mod cluster;
mod fields;
mod json;
mod live;
mod nodes;
mod options;
mod shorthand;
mod steps;

use anyhow::Result;

use super::context::Context;
use super::draft::Draft;
use super::shell::ShellCommand;
use super::spark::ImportedJob;
use crate::model::blueprint::has_format;
use crate::platform::emr::Description;

pub struct Cluster {
    pub draft: Draft,
    pub jobs: Vec<ImportedJob>,
}

pub struct Steps {
    /// The `[emr]` of the cluster that they are added to.
    pub table: Draft,
    /// The cluster's id is spelled out, so it is not one that the text itself creates.
    pub is_on_named_cluster: bool,
    /// As it was written, such as `${ID}`.
    pub id: String,
    pub jobs: Vec<ImportedJob>,
}

pub fn create_cluster(command: &ShellCommand, context: &mut Context) -> Result<Cluster> {
    cluster::read(options::read(command, context)?, context)
}

pub fn live_cluster(description: Description, context: &mut Context) -> Result<Cluster> {
    cluster::read(live::options(description, context), context)
}

pub fn add_steps(command: &ShellCommand, context: &mut Context) -> Result<Steps> {
    let mut options = options::read(command, context)?;
    let (id, region) = (options.text("--cluster-id"), options.text("--region"));
    let known_id = id.as_ref().and_then(|id| context.variables.resolve(id));
    let is_on_named_cluster = known_id.is_some_and(|id| has_format("cluster-id", &id));
    let jobs = steps::read(options.tables("--steps"), context)?;
    options.finish(context);
    let written = context.variables.spell(id.as_deref().unwrap_or_default());
    Ok(Steps { table: existing_cluster(id, region, context), is_on_named_cluster, id: written, jobs })
}

pub fn existing_cluster(id: Option<String>, region: Option<String>, context: &mut Context) -> Draft {
    let mut table = Draft::default();
    let id = id.unwrap_or_else(|| context.variables.ask("cluster_id", "the EMR cluster that runs the jobs"));
    table.set(&["emr"], "cluster_id", context.formatted(id, "cluster-id", "cluster_id"));
    table.set(&["emr"], "region", self::region(region, context));
    table
}

fn region(given: Option<String>, context: &mut Context) -> String {
    let region = given.unwrap_or_else(|| context.variables.ask("region", "the cluster's AWS region"));
    context.formatted(region, "region", "region")
}
