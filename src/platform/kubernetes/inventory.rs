//! Reads what decides whether a job can start. Any of it may be denied or slow, and is then left unchecked.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::api::{Error, Kind, Reply, Selector};
use super::client::Client;
use super::manifest::long_lived::DRIVER_PERMISSIONS;
use super::spec::Spec;
use super::state::{LimitRange, Node, Pod, Queue, Quota};
use crate::model::desired::Desired;
use crate::model::diagnostic::KeyPath;
use crate::model::run::Place;
use crate::platform::World;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Inventory {
    pub nodes: Reply<Vec<Node>>,
    /// In every namespace, those that hold their resources.
    pub pods: Reply<Vec<Pod>>,
    pub quotas: Reply<Vec<Quota>>,
    pub limit_ranges: Reply<Vec<LimitRange>>,
    pub queue: Reply<Option<Queue>>,
    /// Whether each object that the blueprint names exists.
    pub references: Vec<(Named, Reply<bool>)>,
    pub caller_may: BTreeMap<Permission, Reply<bool>>,
    /// For a service account that is not gpuplan's.
    pub driver_may: BTreeMap<Permission, Reply<bool>>,
}

#[derive(Debug)]
pub struct Named {
    pub kind: Kind,
    pub name: String,
    pub key: KeyPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub kind: Kind,
    pub subresource: Option<&'static str>,
    pub verb: &'static str,
}

impl Permission {
    pub fn each(kind: Kind, verbs: &'static [&'static str]) -> impl Iterator<Item = Self> {
        verbs.iter().map(move |verb| Self { kind, subresource: None, verb })
    }

    pub fn of_a_driver() -> impl Iterator<Item = Self> {
        DRIVER_PERMISSIONS.into_iter().flat_map(|(kind, verbs)| Self::each(kind, verbs))
    }

    /// What the stack's own Role grants, beside what it takes to follow a job.
    pub fn of_own_role() -> impl Iterator<Item = Self> {
        Self::of_a_driver().chain(Self::each(Kind::Pod, &["patch"]))
    }

    /// To create objects of a kind, find them again, and delete them.
    pub fn to_own(kind: Kind) -> impl Iterator<Item = Self> {
        Self::each(kind, &["create", "patch", "list", "delete"])
    }

    pub fn to_follow() -> impl Iterator<Item = Self> {
        let logs = Self { kind: Kind::Pod, subresource: Some("log"), verb: "get" };
        Self::each(Kind::Job, &["get"]).chain(Self::each(Kind::Pod, &["list"])).chain([logs])
    }

    fn attributes(self, namespace: &str) -> Json {
        let Self { kind, subresource, verb } = self;
        json!({ "namespace": kind.within(namespace).namespace, "group": kind.group(), "resource": kind.plural(), "subresource": subresource, "verb": verb })
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verb, self.kind.plural())?;
        self.subresource.iter().try_for_each(|part| write!(formatter, "/{part}"))
    }
}

async fn with_timeout<T>(read: impl Future<Output = Reply<T>>) -> Reply<T> {
    let late = |_| Err(Error { status: None, message: format!("no answer within {} s", TIMEOUT.as_secs()) });
    tokio::time::timeout(TIMEOUT, read).await.unwrap_or_else(late)
}

impl Inventory {
    pub async fn make(world: &World, spec: &Spec, desired: &Desired, place: &Place) -> Result<Self> {
        let (client, namespace) = (&*world.kubernetes.of(place).await?, place.namespace.as_str());
        let queue = async {
            let Some(name) = spec.queue() else { return Ok(None) };
            client.get(Kind::Queue.everywhere(), &name).await
        };
        let references = references(spec, desired).into_iter().map(|named| async {
            let found = with_timeout(client.get::<IgnoredAny>(named.kind.within(namespace), &named.name)).await;
            (named, found.map(|found| found.is_some()))
        });
        let ownable = Kind::OF_A_RUN.into_iter().chain(Kind::OF_THE_ACCOUNT).chain([Kind::Queue, Kind::Namespace]);
        let of_caller =
            ownable.flat_map(Permission::to_own).chain(Permission::to_follow()).chain(Permission::of_own_role());
        let account = spec.table.service_account.as_ref().map(|name| name.0.as_str());
        let (nodes, pods, quotas, limit_ranges, queue, references, caller_may, driver_may) = futures::join!(
            with_timeout(client.list(Kind::Node.everywhere(), Selector::All)),
            with_timeout(
                client.list(Kind::Pod.everywhere(), Selector::Fields("status.phase!=Succeeded,status.phase!=Failed"))
            ),
            with_timeout(client.list(Kind::ResourceQuota.within(namespace), Selector::All)),
            with_timeout(client.list(Kind::LimitRange.within(namespace), Selector::All)),
            with_timeout(queue),
            join_all(references),
            review(client, namespace, None, of_caller),
            review(client, namespace, account, Permission::of_a_driver().filter(|_| account.is_some())),
        );
        Ok(Self { nodes, pods, quotas, limit_ranges, queue, references, caller_may, driver_may })
    }
}

/// Asks about a service account or, without one, about the caller. A review changes nothing.
pub async fn review(
    client: &Client,
    namespace: &str,
    account: Option<&str>,
    rights: impl Iterator<Item = Permission>,
) -> BTreeMap<Permission, Reply<bool>> {
    let ask = |right: Permission| async move {
        let mut spec = json!({ "resourceAttributes": right.attributes(namespace) });
        let kind = if account.is_some() { Kind::LocalSubjectAccessReview } else { Kind::SelfSubjectAccessReview };
        if let Some(account) = account {
            spec["user"] = format!("system:serviceaccount:{namespace}:{account}").into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{namespace}")
            ]);
        }
        let scope = kind.within(namespace);
        let question = json!({ "apiVersion": kind.api_version(), "kind": kind.to_string(), "metadata": { "namespace": scope.namespace }, "spec": spec });
        (right, with_timeout(client.create(scope, &question)).await.map(|answer| answer["status"]["allowed"] == true))
    };
    join_all(rights.map(ask)).await.into_iter().collect()
}

fn references(spec: &Spec, desired: &Desired) -> Vec<Named> {
    let (table, top) = (&spec.table, KeyPath::from("kubernetes"));
    let mut all = Vec::new();
    let mut add = |kind, name: &str, key| all.push(Named { kind, name: name.to_owned(), key });
    let priority = table.volcano.as_ref().and_then(|volcano| volcano.priority_class.as_ref());
    let single = [
        (Kind::ServiceAccount, table.service_account.as_ref(), top.child("service_account")),
        (Kind::Secret, table.store_secret.as_ref(), top.child("store_secret")),
        (Kind::PriorityClass, priority, top.child("volcano").child("priority_class")),
    ];
    single.into_iter().for_each(|(kind, name, key)| name.iter().for_each(|name| add(kind, &name.0, key.clone())));
    table.kueue_queue.iter().for_each(|name| add(Kind::LocalQueue, name, top.child("kueue_queue")));
    for (index, name) in table.image_pull_secrets.iter().enumerate() {
        add(Kind::Secret, &name.0, top.child("image_pull_secrets").child(index));
    }
    for (volume, (source, name)) in
        table.volumes.iter().flat_map(|(key, volume)| volume.sources().map(move |source| (key, source)))
    {
        let kinds = [("claim", Kind::PersistentVolumeClaim), ("config_map", Kind::ConfigMap), ("secret", Kind::Secret)];
        let kind = kinds.into_iter().find(|(key, _)| *key == source);
        kind.iter().for_each(|&(_, kind)| add(kind, name, top.child("volumes").child(volume).child(source)));
    }
    for (_, job) in desired.variants() {
        for (variable, name) in
            job.definition.secrets().filter_map(|(variable, from)| Some((variable, from.secret.as_ref()?)))
        {
            add(Kind::Secret, name, job.resources.key.child("env_vars").child(variable));
        }
    }
    all
}
