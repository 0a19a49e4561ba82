//! Finds a cluster among the kubeconfig's contexts, and retries calls to it. Every call that gpuplan makes can be repeated.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use async_trait::async_trait;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::api::{Api, Error, Reply, Scope, Selector};
use super::state::Pod;
use crate::model::diagnostic::suggest;
use crate::model::run::Place;
use crate::util::retry::retry;

const MAX_ATTEMPTS: u32 = 4;
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Context {
    pub name: Option<String>,
    pub server: String,
    pub is_current: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no kubeconfig at {}: name yours in KUBECONFIG", .0.display())]
pub struct NoKubeconfig(pub PathBuf);

#[async_trait]
pub trait Connector: Send + Sync {
    fn contexts(&self) -> Result<Vec<Context>>;
    async fn connect(&self, context: &Context) -> Result<Box<dyn Api>>;
}

pub struct Clusters {
    connector: Box<dyn Connector>,
    clients: Mutex<HashMap<Option<String>, Arc<Client>>>,
}

impl Clusters {
    pub fn new(connector: Box<dyn Connector>) -> Self {
        Self { connector, clients: Mutex::default() }
    }

    /// Where a blueprint's context, or else the current one, leads from this machine.
    pub fn locate(&self, context: Option<&str>, namespace: &str) -> Result<Place> {
        let contexts = self.connector.contexts()?;
        let found =
            contexts.iter().find(|known| context.map_or(known.is_current, |name| known.name.as_deref() == Some(name)));
        let found = found.ok_or_else(|| match context {
            Some(name) => {
                let names = contexts.iter().filter_map(|known| known.name.as_deref());
                anyhow!("the kubeconfig has no context `{name}`; {}", suggest(name, names, "it has none at all"))
            }
            None => anyhow!("the kubeconfig has no current context: set kubernetes.context"),
        })?;
        Ok(Place { context: found.name.clone(), server: found.server.clone(), namespace: namespace.to_owned() })
    }

    /// A noted place as this machine knows it. A server may go by another name here, or a tunnel to it have another port.
    pub(super) fn recognise(&self, noted: &Place) -> Option<Place> {
        let likeness = |known: &Context| (known.server == noted.server, known.name == noted.context, known.is_current);
        let contexts = self.connector.contexts().ok()?.into_iter();
        let found = contexts
            .filter(|known| {
                known.server == noted.server
                    || (known.name == noted.context && host(&known.server) == host(&noted.server))
            })
            .max_by_key(likeness)?;
        Some(Place { context: found.name, server: found.server, namespace: noted.namespace.clone() })
    }

    pub(super) async fn of(&self, place: &Place) -> Result<Arc<Client>> {
        let place = self.recognise(place).with_context(|| format!("the kubeconfig does not lead to {place}"))?;
        let mut clients = self.clients.lock().await;
        if !clients.contains_key(&place.context) {
            let context = Context { name: place.context.clone(), server: place.server.clone(), is_current: false };
            let api = self.connector.connect(&context).await.with_context(|| format!("cannot connect to {place}"))?;
            clients.insert(place.context.clone(), Arc::new(Client { api }));
        }
        Ok(clients[&place.context].clone())
    }
}

pub struct Client {
    api: Box<dyn Api>,
}

impl Client {
    pub async fn get<T: DeserializeOwned>(&self, scope: Scope<'_>, name: &str) -> Reply<Option<T>> {
        match with_retries(|| self.api.get(scope, name)).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => decode(reply?).map(Some),
        }
    }

    /// "Not found" means that the cluster does not have the kind.
    pub async fn list<T: DeserializeOwned>(&self, scope: Scope<'_>, selector: Selector<'_>) -> Reply<Vec<T>> {
        with_retries(|| self.api.list(scope, selector)).await?.into_iter().map(decode).collect()
    }

    pub async fn create(&self, scope: Scope<'_>, object: &Json) -> Reply<Json> {
        with_retries(|| self.api.create(scope, object)).await
    }

    pub async fn dry_run(&self, scope: Scope<'_>, object: &Json) -> Reply<()> {
        with_retries(|| self.api.dry_run(scope, object)).await
    }

    pub async fn apply(&self, scope: Scope<'_>, object: &Json) -> Reply<String> {
        with_retries(|| self.api.apply(scope, object)).await
    }

    pub async fn delete(&self, scope: Scope<'_>, name: &str, uid: &str) -> Reply<()> {
        match with_retries(|| self.api.delete(scope, name, uid)).await {
            // It is gone, and a conflict means that a namesake has taken its place.
            Err(error) if matches!(error.status, Some(404 | 409)) => Ok(()),
            reply => reply,
        }
    }

    /// Of the job's own container. See [`Api::log`].
    pub async fn log(&self, namespace: &str, pod: &Pod, follow: bool) -> Reply<BoxStream<'static, Reply<Vec<u8>>>> {
        with_retries(|| self.api.log(namespace, &pod.metadata.name, pod.role().name(), follow)).await
    }

    pub async fn contents(&self, namespace: &str) -> Reply<Vec<(String, Json)>> {
        with_retries(|| self.api.contents(namespace)).await
    }
}

/// A context's name says little: many clusters are `default` or `kubernetes-admin@kubernetes`.
fn host(server: &str) -> Option<String> {
    url::Url::parse(server).ok()?.host_str().map(str::to_owned)
}

pub fn decode<T: DeserializeOwned>(object: Json) -> Reply<T> {
    serde_json::from_value(object)
        .map_err(|error| Error { status: Some(200), message: format!("cannot understand Kubernetes' answer: {error}") })
}

async fn with_retries<T, F: Future<Output = Reply<T>>>(call: impl Fn() -> F) -> Reply<T> {
    let silence = || Error { status: None, message: "no answer from Kubernetes within a minute".to_owned() };
    let call = || async { tokio::time::timeout(CALL_TIMEOUT, call()).await.unwrap_or_else(|_| Err(silence())) };
    let is_worth_it = |error: &Error, attempts| error.is_transient() && attempts < MAX_ATTEMPTS;
    retry(call, |error, attempts| is_worth_it(error, attempts).then(|| Duration::from_millis(125 << attempts))).await
}
