//! Retries and paging, above the [`Api`] trait so that they also run against a simulation.

use super::preflight::RouteTable;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::OnceCell;

use super::api::{Api, Caller, ClusterFilter, GroupFilter, ListedCluster, Page, Reply, Request};
use super::bootstrap::BootstrapAction;
use super::probe::StepObservation;
use super::state::{Cluster, InstanceGroup, SecurityGroup, Step};
use crate::util::aws_error::{ApiError, FailureKind};
use crate::util::clock::Clock;
use crate::util::retry::{Backoff, retry};

const MAX_ATTEMPTS_WHEN_THROTTLED: u32 = 12;
const MAX_ATTEMPTS_WHEN_UNCERTAIN: u32 = 4;
/// How long after a call its effect may still be missing from EMR's listings.
const LISTING_LAG: SignedDuration = SignedDuration::from_secs(30);

/// Within EMR's slowest account-wide rate for reads: a burst of ten, then one every two seconds.
pub fn backoff() -> Backoff {
    Backoff::between(Duration::from_secs(1), Duration::from_secs(15))
}

/// Looks for the effect of a call sent at `sent_at`, until it is found or cannot be on its way any more.
pub async fn look_for<T, F>(clock: &dyn Clock, sent_at: Timestamp, look: impl Fn() -> F) -> anyhow::Result<Option<T>>
where
    F: Future<Output = anyhow::Result<Option<T>>>,
{
    // The call may have come from a machine whose clock is ahead of this one's.
    let certain_at = sent_at.min(clock.now()) + LISTING_LAG;
    loop {
        let is_certain = clock.now() >= certain_at;
        match look().await? {
            None if !is_certain => tokio::time::sleep(Duration::from_secs(3)).await,
            found => return Ok(found),
        }
    }
}

type Connector = Box<dyn Fn(&str) -> Reply<Box<dyn Api>> + Send + Sync>;

pub struct Regions {
    connect: Connector,
    clients: Mutex<HashMap<String, Arc<Client>>>,
}

impl Regions {
    pub fn new(connect: Connector) -> Self {
        Self { connect, clients: Mutex::default() }
    }

    /// How long a cluster that this process has just requested there may go unlisted.
    pub fn lag_of_open_launch(&self, region: &str) -> Option<Duration> {
        self.of(region).is_launching.load(Ordering::Relaxed).then(|| LISTING_LAG.unsigned_abs())
    }

    pub(super) fn of(&self, region: &str) -> Arc<Client> {
        let connect = || Client {
            api: (self.connect)(region),
            caller: OnceCell::new(),
            step_observations: Default::default(),
            launched: Default::default(),
            is_launching: AtomicBool::new(false),
            deadline_guard: Default::default(),
        };
        let mut clients = self.clients.lock().expect("nothing panics while connecting");
        clients.entry(region.to_owned()).or_insert_with(|| Arc::new(connect())).clone()
    }
}

pub struct Client {
    api: Reply<Box<dyn Api>>,
    caller: OnceCell<Caller>,
    /// By cluster, so that following many jobs costs no more calls than following one.
    pub step_observations: tokio::sync::Mutex<HashMap<String, StepObservation>>,
    /// Clusters' ids by their launch's token, where the answer was never recorded. Finding one takes a listing.
    pub launched: tokio::sync::Mutex<HashMap<String, String>>,
    /// A cluster was requested, and the store does not have the answer.
    pub is_launching: AtomicBool,
    /// Held by whichever wait is checking the cluster's deadline.
    pub deadline_guard: tokio::sync::Mutex<()>,
}

impl Client {
    fn api(&self) -> Reply<&dyn Api> {
        self.api.as_deref().map_err(Clone::clone)
    }

    pub async fn caller(&self) -> Reply<&Caller> {
        let api = self.api()?;
        self.caller.get_or_try_init(|| with_retries(true, || api.caller())).await
    }

    pub async fn account(&self) -> Reply<&String> {
        Ok(&self.caller().await?.account)
    }

    /// The clusters that have one of `names`, and the rest. Listings carry no tags, so those are the ones worth describing.
    pub async fn clusters_named(
        &self,
        filter: ClusterFilter,
        names: &[&str],
    ) -> Reply<(Vec<Cluster>, Vec<ListedCluster>)> {
        let api = self.api()?;
        let listed = pages(|page| api.clusters(filter, page), |_| false).await?;
        let (named, rest): (Vec<_>, _) = listed.into_iter().partition(|listed| names.contains(&listed.name.as_str()));
        let mut clusters = Vec::new();
        for namesake in named {
            clusters.extend(self.cluster(&namesake.id).await?);
        }
        Ok((clusters, rest))
    }

    pub async fn cluster(&self, id: &str) -> Reply<Option<Cluster>> {
        let api = self.api()?;
        with_retries(true, || api.cluster(id)).await
    }

    /// The cluster's instance groups, or its fleets.
    pub async fn instance_groups(&self, cluster: &Cluster) -> Reply<Vec<InstanceGroup>> {
        if cluster.has_fleets {
            self.read_all(|api, page| api.instance_fleets(&cluster.id, page)).await
        } else {
            self.read_all(|api, page| api.instance_groups(&cluster.id, page)).await
        }
    }

    pub async fn bootstrap_actions(&self, cluster: &str) -> Reply<Vec<BootstrapAction>> {
        self.read_all(|api, page| api.bootstrap_actions(cluster, page)).await
    }

    pub async fn read<'a, T>(&'a self, call: impl Fn(&'a dyn Api) -> BoxFuture<'a, Reply<T>>) -> Reply<T> {
        let api = self.api()?;
        with_retries(true, || call(api)).await
    }

    pub async fn read_all<'a, T>(
        &'a self,
        call: impl Fn(&'a dyn Api, Option<String>) -> BoxFuture<'a, Reply<Page<T>>>,
    ) -> Reply<Vec<T>> {
        let api = self.api()?;
        pages(|page| call(api, page), |_| false).await
    }

    /// The newest steps, and older ones until they are `enough`.
    pub async fn steps(&self, cluster: &str, enough: impl Fn(&[Step]) -> bool) -> Reply<Vec<Step>> {
        let api = self.api()?;
        pages(|page| api.steps(cluster, page), enough).await
    }

    /// The instance types that a release runs on here, until all that are `wanted` have appeared.
    pub async fn supported_types(&self, release: &str, wanted: &[&str]) -> Reply<Vec<String>> {
        let api = self.api()?;
        let has_all = |types: &[String]| wanted.iter().all(|name| types.iter().any(|listed| listed == name));
        pages(|page| api.supported_types(release, page), has_all).await
    }

    pub async fn idle_timeout(&self, cluster: &str) -> Reply<Option<crate::model::blueprint::Duration>> {
        let api = self.api()?;
        with_retries(true, || api.idle_timeout(cluster)).await
    }

    pub async fn security_groups(&self, filter: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
        let api = self.api()?;
        with_retries(true, || api.security_groups(filter)).await
    }

    pub async fn vpc(&self, subnet: Option<&str>) -> Reply<Option<String>> {
        let api = self.api()?;
        with_retries(true, || api.vpc(subnet)).await
    }

    pub async fn is_private(&self, subnet: &str, vpc: &str) -> Reply<bool> {
        let tables = self.read_all(|api, page| api.route_tables(vpc, page)).await?;
        Ok(RouteTable::is_private(&tables, subnet))
    }

    /// A request that is not idempotent is sent again only when it certainly had no effect.
    pub async fn send(&self, request: &Request) -> Reply<Option<String>> {
        let api = self.api()?;
        with_retries(request.is_idempotent(), || api.send(request)).await
    }
}

async fn pages<T, F>(fetch: impl Fn(Option<String>) -> F, enough: impl Fn(&[T]) -> bool) -> Reply<Vec<T>>
where
    F: Future<Output = Reply<Page<T>>>,
{
    let mut items = Vec::new();
    let mut next = None;
    loop {
        let page = with_retries(true, || fetch(next.clone())).await?;
        items.extend(page.items);
        next = page.next.filter(|marker| !marker.is_empty());
        if next.is_none() || enough(&items) {
            return Ok(items);
        }
    }
}

async fn with_retries<T, F: Future<Output = Reply<T>>>(is_idempotent: bool, call: impl Fn() -> F) -> Reply<T> {
    let delay = |error: &ApiError, attempts: u32| {
        let max_attempts = match error.fault {
            FailureKind::Throttled => MAX_ATTEMPTS_WHEN_THROTTLED,
            FailureKind::Uncertain if is_idempotent => MAX_ATTEMPTS_WHEN_UNCERTAIN,
            _ => 1,
        };
        let with_jitter = || Duration::from_millis(250 << attempts.min(6)).mul_f64(0.5 + fastrand::f64() / 2.0);
        (attempts < max_attempts).then(with_jitter)
    };
    retry(call, delay).await
}
