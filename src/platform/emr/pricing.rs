//! Asks AWS for today's prices, and what the last cluster cost. Neither is worth failing or holding up a plan.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;

use super::client::Client;
use super::cost::products;
use super::preflight::with_timeout;
use super::prices::{Pricing, Product};
use super::records::{Answer, Launch};
use super::spec::ClusterSpec;
use crate::model::desired::Desired;
use crate::model::diagnostic::Unchecked;
use crate::model::run::{ClusterRef, EmrPlacement, History, Placement};
use crate::platform::PendingJobs;
use crate::platform::World;

/// For a plan that runs or follows `jobs`.
pub async fn read_pricing(
    world: &World,
    spec: &ClusterSpec,
    desired: &Desired,
    jobs: &PendingJobs,
    history: &History,
) -> (Pricing, Option<Unchecked>) {
    let client = &*world.emr.of(&spec.region);
    let products = if spec.is_needed_for(jobs) { products(spec) } else { BTreeSet::new() };
    let reads = products.into_iter().map(|product| async move {
        let price = with_timeout(read_price(world, client, &product)).await;
        (product, price)
    });
    let last_cluster = with_timeout(last_cluster_cost(world, desired, jobs, history));
    let (answers, last_cluster_usd) = tokio::join!(join_all(reads), last_cluster);

    let mut quotes = Pricing { last_cluster_usd: last_cluster_usd.ok().flatten(), ..Pricing::default() };
    let mut unchecked = None;
    for (product, answer) in answers {
        match answer {
            Ok(price) => quotes.prices.extend(price.map(|price| (product, price))),
            Err(cause) => {
                unchecked.get_or_insert(Unchecked { code: "prices", reason: format!("today's prices: {cause:#}") });
            }
        }
    }
    (quotes, unchecked)
}

/// The highest of several. The list also has entries of zero, as for capacity that is paid for in advance.
async fn read_price(world: &World, client: &Client, product: &Product) -> Result<Option<f64>> {
    let now = world.clock.now();
    let prices = client.read_all(|api, page| api.prices(product, now, page)).await?;
    Ok(prices.into_iter().filter(|price| price.is_finite() && *price > 0.0).max_by(f64::total_cmp))
}

/// Of the newest cluster that was launched for the latest attempt of one of `jobs` or, without any, of any job.
async fn last_cluster_cost(
    world: &World,
    desired: &Desired,
    jobs: &PendingJobs,
    history: &History,
) -> Result<Option<f64>> {
    let tokens = desired.jobs.keys().filter(|job| jobs.is_empty() || jobs.contains_key(*job)).filter_map(|job| {
        match &history.0.get(job)?.current().filter(|attempt| !attempt.status.is_live())?.claim.as_ref()?.placement {
            Placement::Emr(EmrPlacement { cluster: ClusterRef::Launch(token), .. }) => Some(token),
            _ => None,
        }
    });
    let Some(token) = tokens.max() else { return Ok(None) };
    cluster_cost(world, token).await
}

/// Of its whole life, once EMR says that it has ended.
pub async fn cluster_cost(world: &World, token: &str) -> Result<Option<f64>> {
    let launch = world.storage.read(&Launch::location(&world.stack, token)).await?;
    let Some(Launch { hourly_usd: Some(hourly), answer: Some(Answer::Cluster(id)), place, .. }) = launch else {
        return Ok(None);
    };
    let cluster = world.emr.of(&place.region).cluster(&id).await?;
    let life = cluster.and_then(|cluster| Some(cluster.ended_at?.duration_since(cluster.created_at?)));
    Ok(life.map(|life| hourly * life.as_secs_f64() / 3600.0))
}
