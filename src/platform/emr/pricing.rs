//! Asks AWS for today's prices, and what the last cluster cost. Neither is worth failing or holding up a plan.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;
use jiff::SignedDuration;

use super::client::Client;
use super::cost::products;
use super::diff::diff;
use super::observe::Actual;
use super::plan::cluster_to_keep;
use super::preflight::with_timeout;
use super::prices::{Pricing, Product};
use super::records::{Answer, Launch};
use super::spec::ClusterSpec;
use crate::model::cost::ListPrices;
use crate::model::desired::Desired;
use crate::model::diagnostic::Unchecked;
use crate::model::run::{ClusterRef, EmrPlacement, History, Placement};
use crate::platform::PendingJobs;
use crate::platform::World;

/// List prices change a few times a year.
const MAX_PRICE_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);

/// For a plan that runs or follows `jobs`.
pub async fn read_pricing(
    world: &World,
    spec: &ClusterSpec,
    desired: &Desired,
    jobs: &PendingJobs,
    history: &History,
    actual: &Actual,
) -> (Pricing, Option<Unchecked>) {
    let client = &*world.emr.of(&spec.region);
    let products = if spec.is_needed_for(jobs) { products(spec) } else { BTreeSet::new() };
    let now = world.clock.now();
    let recalled =
        recorded_prices(spec, jobs, actual).filter(|prices| now.duration_since(prices.read_at) < MAX_PRICE_AGE);
    let reads = products.into_iter().map(|product| async move {
        let price = match recalled.and_then(|prices| prices.usd.get(&product.stored_name()?)) {
            Some(&price) => Ok(Some(price)),
            None => with_timeout(read_price(world, client, &product)).await,
        };
        (product, price)
    });
    let last_cluster = with_timeout(last_cluster_cost(world, desired, jobs, history, actual));
    let (answers, last_cluster_usd) = futures::join!(join_all(reads), last_cluster);

    let mut quotes = Pricing {
        last_cluster_usd: last_cluster_usd.ok().flatten(),
        read_at: Some(recalled.map_or(now, |prices| prices.read_at)),
        is_recalled: recalled.is_some(),
        ..Pricing::default()
    };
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

/// Of a cluster that the plan neither changes nor gives work, so that no decision rests on its price.
fn recorded_prices<'a>(spec: &ClusterSpec, jobs: &PendingJobs, actual: &'a Actual) -> Option<&'a ListPrices> {
    let kept = cluster_to_keep(spec, actual)?;
    let is_left_alone = jobs.is_empty() && diff(spec, kept, &actual.groups).fields.is_empty();
    kept.details.launch.as_ref()?.list_prices.as_ref().filter(|_| is_left_alone)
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
    actual: &Actual,
) -> Result<Option<f64>> {
    let tokens = desired.jobs.keys().filter(|job| jobs.is_empty() || jobs.contains_key(*job)).filter_map(|job| {
        match &history.0.get(job)?.current().filter(|attempt| !attempt.status.is_live())?.claim.as_ref()?.placement {
            Placement::Emr(EmrPlacement { cluster: ClusterRef::Launch(token), .. }) => Some(token),
            _ => None,
        }
    });
    let has_ended = |token: &&String| actual.clusters.iter().all(|cluster| cluster.launch_token() != Some(token));
    let Some(token) = tokens.max().filter(has_ended) else { return Ok(None) };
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
