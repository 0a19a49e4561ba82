//! Everything that EMR says of one cluster, as the JSON that it sends.
//!
//! An import must report each setting that it cannot carry over, even one that is newer than the SDK's types.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use aws_config::retry::RetryConfig;
use aws_sdk_emr::Client;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use serde_json::{Map, Value as Json};

use crate::clients::aws::{Aws, During};
use crate::model::blueprint::Release;
use crate::platform::emr::interface::{Description, Reply, has_idle_timeout};

const MAX_ATTEMPTS: u32 = 8;
/// As many as a blueprint can run.
const MAX_STEPS: usize = 255;

#[derive(Clone, Debug, Default)]
struct LastReply(Arc<Mutex<Vec<u8>>>);

impl Intercept for LastReply {
    fn name(&self) -> &'static str {
        "LastReply"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock().expect("nothing panics while capturing") =
            context.response().body().bytes().unwrap_or_default().into();
        Ok(())
    }
}

impl LastReply {
    fn json(&self) -> Result<Map<String, Json>> {
        let body = self.0.lock().expect("nothing panics while capturing");
        ensure!(!String::from_utf8_lossy(&body).contains(r"\u0000"), "a blueprint cannot hold a NUL character");
        if body.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(&body).context("EMR's reply is not JSON") }
    }

    /// Stops once it has more than `most`.
    async fn list(
        &self,
        field: &str,
        most: usize,
        page: impl AsyncFn(Option<String>) -> Reply<()>,
    ) -> Result<Vec<Json>> {
        let (mut items, mut marker) = (Vec::new(), None);
        loop {
            page(marker).await?;
            let reply = self.json()?;
            items.extend(reply.get(field).and_then(Json::as_array).into_iter().flatten().cloned());
            marker = reply.get("Marker").and_then(Json::as_str).filter(|next| !next.is_empty()).map(str::to_owned);
            if marker.is_none() || items.len() > most {
                return Ok(items);
            }
        }
    }
}

pub async fn describe(aws: &Aws, id: &str) -> Result<Description> {
    let (config, last) = (aws.config().await, LastReply::default());
    let region = aws.region().await;
    // These calls only read, so the SDK may repeat them.
    let retries = RetryConfig::standard().with_max_attempts(MAX_ATTEMPTS);
    let config = aws_sdk_emr::config::Builder::from(config).retry_config(retries).interceptor(last.clone());
    let emr = Client::from_conf(config.build());

    match emr.describe_cluster().cluster_id(id).send().await.during("DescribeCluster") {
        Err(error) if error.code == "InvalidRequestException" && error.message.contains("not valid") => {
            bail!("EMR knows no cluster {id} in {region}: check the id, --region and the account")
        }
        reply => reply.map(drop)?,
    }
    let Some(Json::Object(cluster)) = last.json()?.remove("Cluster") else { bail!("EMR's reply has no cluster") };
    let text = |field: &str| cluster.get(field).and_then(Json::as_str);

    let (mut groups, mut fleets) = (Vec::new(), Vec::new());
    if text("InstanceCollectionType") == Some("INSTANCE_FLEET") {
        let page = async |marker| {
            let request = emr.list_instance_fleets().cluster_id(id).set_marker(marker);
            request.send().await.map(drop).during("ListInstanceFleets")
        };
        fleets = last.list("InstanceFleets", usize::MAX, page).await?;
    } else {
        let page = async |marker| {
            let request = emr.list_instance_groups().cluster_id(id).set_marker(marker);
            request.send().await.map(drop).during("ListInstanceGroups")
        };
        groups = last.list("InstanceGroups", usize::MAX, page).await?;
    }
    let page = async |marker| {
        let request = emr.list_bootstrap_actions().cluster_id(id).set_marker(marker);
        request.send().await.map(drop).during("ListBootstrapActions")
    };
    let bootstrap = last.list("BootstrapActions", usize::MAX, page).await?;
    let page =
        async |marker| emr.list_steps().cluster_id(id).set_marker(marker).send().await.map(drop).during("ListSteps");
    let mut steps = last.list("Steps", MAX_STEPS, page).await?;
    let has_older_steps = steps.len() > MAX_STEPS;
    steps.truncate(MAX_STEPS);

    let mut idle_policy = Json::Null;
    if text("ReleaseLabel").and_then(Release::of_label).is_some_and(has_idle_timeout) {
        match emr.get_auto_termination_policy().cluster_id(id).send().await.during("GetAutoTerminationPolicy") {
            Err(error) if super::lacks_idle_policies(&error) => {}
            Err(error) => return Err(error.into()),
            Ok(_) => idle_policy = last.json()?.remove("AutoTerminationPolicy").unwrap_or_default(),
        }
    }
    Ok(Description { region, cluster, groups, fleets, bootstrap, steps, has_older_steps, idle_policy })
}
