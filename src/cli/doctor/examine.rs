//! Checks that this machine has what an apply needs. The checks run side by side, and each has a time limit.

use std::path::Path;
use std::time::Duration;

use super::{credentials, programs, store};
use crate::clients;
use crate::clients::aws::Aws;
use crate::engine::Checked;
use crate::model::desired::Desired;
use crate::platform::finding::Finding;
use crate::platform::{Target, World, emr, kubernetes};

const TIMEOUT: Duration = Duration::from_secs(15);

type Findings = Vec<(&'static str, Finding)>;

/// Without a blueprint nothing is needed, so whatever is set up is tried, and nothing else is looked for.
pub async fn examine_machine(trainer: Option<&Path>) -> Findings {
    let aws = async {
        let aws = Aws::without_metadata_service().await;
        match with_timeout("AWS", credentials::find(&aws)).await {
            Ok(()) => {
                let region = aws.region().await;
                let regions = clients::regions(aws);
                let account = answer("AWS", emr::doctor::account(&regions, &region)).await;
                let clusters = match account.is_failure() {
                    true => None,
                    false => Some(("emr", answer("EMR", emr::doctor::listing(&regions, &region)).await.optional())),
                };
                [("credentials", account.optional())].into_iter().chain(clusters).collect()
            }
            Err(finding) => vec![("credentials", finding.optional())],
        }
    };
    let cluster = async {
        match clients::clusters().locate(None, "default") {
            Ok(_) => on_kubernetes(kubernetes::doctor::Needs::default()).await,
            Err(error) if error.is::<kubernetes::NoKubeconfig>() => {
                vec![("kubernetes", Finding::skipped("there is no kubeconfig").fix("for Kubernetes, set KUBECONFIG"))]
            }
            Err(error) if !cfg!(feature = "kubernetes") => vec![("kubernetes", Finding::skipped(error))],
            Err(error) => vec![("kubernetes", Finding::failed(error).fix(kubernetes::doctor::FIX_KUBECONFIG))],
        }
    };
    let trainer = emr::doctor::trainer(emr::NodePlatform::usual(), trainer);
    let (mut findings, cluster, gpu, trainer) = futures::join!(aws, cluster, programs::gpu(false), trainer);
    findings.extend(cluster.into_iter().map(|(check, finding)| (check, finding.optional())));
    findings.extend([("gpu", gpu), ("trainer", trainer.optional())]);
    findings
}

/// Checks what the blueprint needs, and nothing else.
pub async fn examine_stack(
    checked: &Checked,
    world: &World,
    target_is_known: bool,
    trainer: Option<&Path>,
) -> Findings {
    let desired = &checked.desired;
    let target = async {
        match &checked.target {
            _ if !target_is_known => vec![("target", Finding::skipped("its table in the blueprint has a mistake"))],
            Target::Local(_) => on_this_machine(desired).await,
            Target::Kubernetes(spec) => on_kubernetes(kubernetes::doctor::Needs::of(spec, desired)).await,
            Target::Emr(_) | Target::Existing(_) => Vec::new(),
        }
    };
    let (mut findings, target) = futures::join!(behind_credentials(checked, world, target_is_known, trainer), target);
    findings.extend(target);
    findings
}

async fn behind_credentials(
    Checked { desired, target, .. }: &Checked,
    world: &World,
    target_is_known: bool,
    trainer: Option<&Path>,
) -> Findings {
    // Its region or its cluster may be a stand-in.
    if target.region().is_some() && !target_is_known {
        return Vec::new();
    }
    let credentials = credentials::check(desired, target, world).await;
    let is_refused = credentials.as_ref().is_some_and(Finding::is_failure);
    let mut findings = Findings::from_iter(credentials.map(|finding| ("credentials", finding)));
    if is_refused {
        let waiting = [world.stack.store.bucket().map(|_| "store"), target.region().map(|_| "emr")];
        findings.extend(waiting.into_iter().flatten().map(|check| (check, Finding::skipped("it needs credentials"))));
        return findings;
    }
    let cluster = async {
        let Some(region) = target.region() else { return Vec::new() };
        let access = match target {
            Target::Existing(table) => answer("EMR", emr::doctor::existing_cluster(world, table)).await,
            _ => answer("EMR", emr::doctor::listing(&world.emr, region)).await,
        };
        let mut findings = vec![("emr", access)];
        if desired.jobs.values().any(|job| job.definition.work.program().is_ours())
            && let Some(nodes) = nodes_of(target, world).await
        {
            findings.push(("trainer", emr::doctor::trainer(nodes, trainer).await));
        }
        findings
    };
    let (store, cluster) = futures::join!(store::check(world), cluster);
    findings.extend([("store", store)].into_iter().chain(cluster));
    findings
}

async fn nodes_of(target: &Target, world: &World) -> Option<emr::NodePlatform> {
    match target {
        Target::Emr(own) => Some(emr::NodePlatform::of(&own.spec)),
        Target::Existing(table) => {
            tokio::time::timeout(TIMEOUT, emr::NodePlatform::of_existing(world, table)).await.ok()?.ok()?
        }
        _ => None,
    }
}

async fn on_this_machine(desired: &Desired) -> Findings {
    let mut works = desired.jobs.values().map(|job| &job.definition.work);
    let needs_gpu = desired.jobs.values().any(|job| job.resources.has_workers && job.resources.gpu_request().is_some());
    let spark = async {
        if works.any(|work| work.spark().is_some()) { Some(("spark", programs::spark().await)) } else { None }
    };
    let (gpu, spark) = futures::join!(programs::gpu(needs_gpu), spark);
    [("gpu", gpu)].into_iter().chain(spark).collect()
}

/// On a thread of its own, since a kubeconfig's login program blocks the one that runs it.
async fn on_kubernetes(needs: kubernetes::doctor::Needs) -> Findings {
    let runtime = tokio::runtime::Handle::current();
    let checks =
        tokio::task::spawn_blocking(move || runtime.block_on(kubernetes::doctor::run(&clients::clusters(), &needs)));
    let checks = with_timeout("Kubernetes", async { checks.await.map_err(Finding::failed) }).await;
    checks.unwrap_or_else(|silence| vec![("kubernetes", silence)])
}

pub async fn answer(service: &str, check: impl Future<Output = Finding>) -> Finding {
    with_timeout(service, async { Ok(check.await) }).await.unwrap_or_else(|silence| silence)
}

pub async fn with_timeout<T>(service: &str, call: impl Future<Output = Result<T, Finding>>) -> Result<T, Finding> {
    tokio::time::timeout(TIMEOUT, call).await.unwrap_or_else(|_| {
        let silence = Finding::failed(format!("{service} did not answer within {} seconds", TIMEOUT.as_secs()));
        Err(silence.fix("check the network, any VPN or proxy, and the address that is configured"))
    })
}
