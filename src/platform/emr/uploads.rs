//! What a running cluster has yet to read from `uploads/`, apart from its jobs.

use anyhow::{Context, Result};

use super::observe::observe;
use super::script::copied_content;
use super::spec::ClusterSpec;
use crate::model::blueprint::ExistingEmr;
use crate::platform::World;
use crate::store::Records;
use crate::store::artifact::UploadUse;
use crate::util::unread::Unread;

pub async fn uploads_in_use(
    world: &World,
    records: &Records<'_>,
    spec: Option<&ClusterSpec>,
    existing: Option<&ExistingEmr>,
) -> Result<Vec<UploadUse>> {
    let mut unread = Unread::default();
    let mut clusters = observe(world, records, spec, &mut unread).await.clusters;
    unread.0.into_iter().next().map_or(Ok(()), Err)?;
    if let Some(ExistingEmr { region, cluster_id, .. }) = existing {
        let cluster = world.emr.of(region).cluster(cluster_id).await;
        clusters.extend(cluster.with_context(|| format!("cannot read {cluster_id}"))?);
    }
    let mut uses = Vec::new();
    for cluster in clusters.iter().filter(|cluster| cluster.is_alive()) {
        let (client, id) = (world.emr.of(&cluster.region), &cluster.id);
        let reads = futures::try_join!(client.steps(id, |_| false), client.bootstrap_actions(id));
        let (steps, actions) = reads.with_context(|| format!("cannot tell what {id} still reads"))?;
        for digest in steps.iter().filter(|step| step.state.is_active()).filter_map(copied_content) {
            uses.push(UploadUse::new(digest, format!("cluster {id} has yet to copy it into HDFS")));
        }
        for script in actions.iter().filter_map(|action| action.in_place()) {
            uses.extend(UploadUse::at(&world.stack, &script, format!("new nodes of cluster {id} run it")));
        }
    }
    Ok(uses)
}
