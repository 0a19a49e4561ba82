//! EMR's part of `doctor`. It only reads.

use std::path::Path;

use super::api::ClusterFilter;
use super::{NodePlatform, Regions, existing, find_trainer};
use crate::model::blueprint::ExistingEmr;
use crate::model::inputs::Trainer;
use crate::platform::World;
use crate::platform::finding::Finding;
use crate::util::aws_error::{ApiError, FailureKind, SIGN_IN};

pub async fn account(regions: &Regions, region: &str) -> Finding {
    match regions.of(region).account().await {
        Ok(account) => Finding::ok(format!("for AWS account {account}")),
        Err(error) => failure(&error, SIGN_IN),
    }
}

pub async fn listing(regions: &Regions, region: &str) -> Finding {
    match regions.of(region).read(|api| api.clusters(ClusterFilter::NotEnded, None)).await {
        Ok(_) => Finding::ok(format!("you may list clusters in {region}; a plan checks roles, quotas and the network")),
        Err(error) => failure(&error, "ask for the permissions in gpuplan's docs/iam/apply.json"),
    }
}

pub async fn existing_cluster(world: &World, table: &ExistingEmr) -> Finding {
    match existing::describe(world, table).await {
        Ok(cluster) if cluster.is_alive() => Finding::ok(format!("{} is up in {}", cluster.id, table.region)),
        Ok(cluster) => Finding::failed(format!("{} has ended", cluster.id)).fix("name another in emr.cluster_id"),
        Err(error) => Finding::failed(error).fix("check the id, the region, and that you may describe the cluster"),
    }
}

pub async fn trainer(nodes: NodePlatform, named: Option<&Path>) -> Finding {
    match find_trainer(&nodes, named).await {
        Ok(Trainer { passed_over: Some(lack), .. }) => Finding::failed(lack.reason).fix(lack.help).optional(),
        Ok(Trainer { content, .. }) => {
            let paths: Vec<_> = content.files.values().map(|file| file.path.to_string_lossy()).collect();
            Finding::ok(format!("{} runs on {nodes}", paths.concat()))
        }
        Err(lack) => Finding::failed(lack.reason).fix(lack.help),
    }
}

fn failure(error: &ApiError, if_refused: &str) -> Finding {
    let fix =
        if error.fault == FailureKind::Refused { if_refused } else { "check the network and any proxy, and try again" };
    Finding::failed(error).fix(fix)
}
