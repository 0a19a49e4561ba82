//! Kubernetes' part of `doctor`. It only reads.

use super::NoKubeconfig;
use super::api::{Kind, Selector};
use super::client::{Client, Clusters};
use super::footprint::footprint;
use super::inventory::{Permission, review};
use super::manifest::pod::GPU;
use super::spec::Spec;
use super::state::Node;
use crate::model::desired::Desired;
use crate::platform::finding::Finding;
use crate::util::text::counted;

pub const FIX_KUBECONFIG: &str = "fix the kubeconfig, until `kubectl version` works";

/// The default is for no blueprint: only that the current context answers.
#[derive(Default)]
pub struct Needs {
    context: Option<String>,
    namespace: Option<String>,
    has_gpu_jobs: bool,
    may_grow: bool,
}

impl Needs {
    pub fn of(spec: &Spec, desired: &Desired) -> Self {
        Self {
            context: spec.table.context.clone(),
            namespace: Some(spec.table.namespace.clone()),
            has_gpu_jobs: desired
                .jobs
                .values()
                .flat_map(|job| footprint(spec, job))
                .any(|pods| pods.gpus_each.is_ok_and(|gpus| gpus > 0.0)),
            may_grow: spec.table.autoscaling,
        }
    }
}

pub async fn run(clusters: &Clusters, needs: &Needs) -> Vec<(&'static str, Finding)> {
    let failure = |problem: Finding| vec![("kubernetes", problem.fix(FIX_KUBECONFIG))];
    let connection = async {
        let place = clusters.locate(needs.context.as_deref(), needs.namespace.as_deref().unwrap_or("default"))?;
        anyhow::Ok((clusters.of(&place).await?, place))
    };
    let (client, place) = match connection.await {
        Ok(connection) => connection,
        Err(error) if error.is::<NoKubeconfig>() || !cfg!(feature = "kubernetes") => {
            return vec![("kubernetes", Finding::failed(error))];
        }
        Err(error) => return failure(Finding::failed(error)),
    };
    let mut denied = Vec::new();
    for (right, answer) in
        review(&client, &place.namespace, None, Permission::to_own(Kind::Job).chain(Permission::to_follow())).await
    {
        match answer {
            Ok(is_allowed) => denied.extend((!is_allowed).then(|| right.to_string())),
            Err(error) => return failure(Finding::failed(format!("{}: {error}", place.server))),
        }
    }
    let access = match &needs.namespace {
        None => Finding::ok(format!("{} answers", place.context.as_ref().unwrap_or(&place.server))),
        Some(_) if denied.is_empty() => Finding::ok(format!("you may run Jobs in {place}; a plan checks the rest")),
        Some(_) => Finding::failed(format!("in {place}, you may not {}", denied.join(", ")))
            .fix("ask for these permissions, or choose another namespace"),
    };
    vec![("kubernetes", access), ("nodes", gpus(&client, needs).await)]
}

async fn gpus(client: &Client, needs: &Needs) -> Finding {
    let nodes: Vec<Node> = match client.list(Kind::Node.everywhere(), Selector::All).await {
        Ok(nodes) => nodes,
        Err(error) if error.is_forbidden() => return Finding::skipped("you may not list them, and need not"),
        Err(error) => return Finding::skipped(error),
    };
    let gpus: f64 = nodes.iter().filter_map(|node| node.status.allocatable.get(GPU)).map(|gpus| gpus.units()).sum();
    let detail = format!("{} with {} in all", counted(nodes.len(), "node"), counted(gpus as usize, "GPU"));
    match needs {
        Needs { has_gpu_jobs: true, may_grow: false, .. } if gpus == 0.0 => Finding::failed(detail).fix(
            "install NVIDIA's device plugin, or set kubernetes.autoscaling = true if GPU nodes are added on demand",
        ),
        _ => Finding::ok(detail),
    }
}
