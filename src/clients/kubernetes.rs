//! The [`Api`] by way of kube and the standard kubeconfig. kube's types go no further than this file.

use kube::client::AuthError;
use std::io::ErrorKind::NotFound;
use std::time::Duration;
use tokio::sync::OnceCell;

use anyhow::{Context as _, Result, bail};
use async_trait::async_trait;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, LogParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::discovery::{Discovery, verbs};
use kube::{Client, Config, discovery};
use serde_json::{Value as Json, json};

use crate::platform::kubernetes::NoKubeconfig;
use crate::platform::kubernetes::interface::{Api, Connector, Context, Error, Kind, Reply, Scope, Selector};

const PAGE: u32 = 500;

pub struct Kube;

#[async_trait]
impl Connector for Kube {
    fn contexts(&self) -> Result<Vec<Context>> {
        if is_in_a_pod() {
            return Ok(vec![Context {
                name: None,
                server: Config::incluster()?.cluster_url.to_string(),
                is_current: true,
            }]);
        }
        let file = match Kubeconfig::read() {
            Err(KubeconfigError::ReadConfig(cause, path)) if cause.kind() == NotFound => bail!(NoKubeconfig(path)),
            file => file.context("cannot read the kubeconfig")?,
        };
        let contexts = file.contexts.iter().filter_map(|named| {
            let cluster = file
                .clusters
                .iter()
                .find(|cluster| named.context.as_ref().is_some_and(|own| own.cluster == cluster.name))?;
            let is_current = file.current_context.as_ref() == Some(&named.name);
            Some(Context {
                name: Some(named.name.clone()),
                server: cluster.cluster.as_ref()?.server.clone()?,
                is_current,
            })
        });
        Ok(contexts.collect())
    }

    async fn connect(&self, context: &Context) -> Result<Box<dyn Api>> {
        let mut config = match &context.name {
            Some(name) => {
                Config::from_kubeconfig(&KubeConfigOptions { context: Some(name.clone()), ..Default::default() })
                    .await?
            }
            None => Config::incluster()?,
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        // Retries are made above this trait.
        config.default_retry = false;
        Ok(Box::new(Server { client: Client::try_from(config).map_err(Error::from)?, kueue_version: OnceCell::new() }))
    }
}

fn is_in_a_pod() -> bool {
    let has_file = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && std::env::var_os("KUBECONFIG").is_none() && !has_file
}

struct Server {
    client: Client,
    kueue_version: OnceCell<Option<String>>,
}

impl Server {
    /// What gpuplan reads of Kueue's objects is in each of its versions, and no one version is in every cluster.
    async fn api_version(&self, kind: Kind) -> Reply<&str> {
        if kind.group() != Kind::LocalQueue.group() {
            return Ok(kind.api_version());
        }
        let preferred = self.kueue_version.get_or_try_init(async || {
            let group =
                self.client.list_api_groups().await?.groups.into_iter().find(|group| group.name == kind.group());
            Reply::Ok(group.and_then(|group| Some(group.preferred_version?.group_version)))
        });
        Ok(preferred.await?.as_deref().unwrap_or(kind.api_version()))
    }

    async fn objects(&self, Scope { kind, namespace }: Scope<'_>) -> Reply<kube::Api<DynamicObject>> {
        let api_version = self.api_version(kind).await?;
        let resource = ApiResource {
            group: kind.group().to_owned(),
            version: api_version.rsplit('/').next().unwrap_or_default().to_owned(),
            api_version: api_version.to_owned(),
            kind: kind.to_string(),
            plural: kind.plural(),
        };
        Ok(match namespace {
            Some(namespace) => kube::Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => kube::Api::all_with(self.client.clone(), &resource),
        })
    }

    async fn post(&self, scope: Scope<'_>, object: &Json, dry_run: bool) -> Reply<Json> {
        let object = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
        let options = PostParams { field_manager: Some("gpuplan".to_owned()), dry_run };
        Ok(json!(self.objects(scope).await?.create(&options, &object).await?))
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 401 => Self {
                status: Some(401),
                message: "Kubernetes does not accept the kubeconfig's credentials: sign in again".to_owned(),
            },
            kube::Error::Api(status) => Self { status: Some(status.code), message: status.message.trim().to_owned() },
            other => {
                let error = anyhow::Error::from(other);
                match error.chain().find_map(|cause| plugin_failure(cause.downcast_ref()?)) {
                    Some(message) => Self { status: Some(401), message },
                    None => {
                        Self { status: None, message: format!("no answer from Kubernetes: {}", error.root_cause()) }
                    }
                }
            }
        }
    }
}

/// kube's own message has the plugin's variables and all of its output, as Rust prints them for debugging.
fn plugin_failure(error: &AuthError) -> Option<String> {
    let what = match error {
        AuthError::AuthExecStart(cause) => format!("cannot be started ({cause}): install it"),
        AuthError::AuthExecRun { out, .. } => {
            let said = String::from_utf8_lossy(&out.stderr);
            let said = if said.trim().is_empty() { out.status.to_string() } else { said.trim().to_owned() };
            format!("failed ({said}): sign in again")
        }
        AuthError::AuthExecParse(_) | AuthError::ExecPluginFailed => "printed no credentials: correct it".to_owned(),
        _ => return None,
    };
    Some(format!("the credential plugin that the kubeconfig names in `exec.command` {what}"))
}

#[async_trait]
impl Api for Server {
    async fn get(&self, scope: Scope<'_>, name: &str) -> Reply<Json> {
        Ok(match scope.kind {
            Kind::Secret => json!({ "metadata": self.objects(scope).await?.get_metadata(name).await?.metadata }),
            _ => json!(self.objects(scope).await?.get(name).await?),
        })
    }

    async fn list(&self, scope: Scope<'_>, selector: Selector<'_>) -> Reply<Vec<Json>> {
        let mut query = match selector {
            Selector::All => ListParams::default(),
            Selector::Label(key, value) => ListParams::default().labels(&format!("{key}={value}")),
            Selector::Fields(fields) => ListParams::default().fields(fields),
        };
        let (objects, mut found) = (self.objects(scope).await?, Vec::new());
        loop {
            query.limit = Some(PAGE);
            let next = if scope.kind == Kind::Secret {
                let page = objects.list_metadata(&query).await?;
                found.extend(page.items.iter().map(|secret| json!({ "metadata": secret.metadata })));
                page.metadata.continue_
            } else {
                let page = objects.list(&query).await?;
                found.extend(page.items.into_iter().map(|mut object| {
                    object.metadata.managed_fields = None;
                    json!(object)
                }));
                page.metadata.continue_
            };
            query.continue_token = next.filter(|token| !token.is_empty());
            if query.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    async fn create(&self, scope: Scope<'_>, object: &Json) -> Reply<Json> {
        self.post(scope, object, false).await
    }

    async fn dry_run(&self, scope: Scope<'_>, object: &Json) -> Reply<()> {
        self.post(scope, object, true).await.map(drop)
    }

    async fn apply(&self, scope: Scope<'_>, object: &Json) -> Reply<String> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let applied = self
            .objects(scope)
            .await?
            .patch(name, &PatchParams::apply("gpuplan").force(), &Patch::Apply(object))
            .await?;
        Ok(applied.metadata.uid.unwrap_or_default())
    }

    async fn delete(&self, scope: Scope<'_>, name: &str, uid: &str) -> Reply<()> {
        let policy = if scope.kind == Kind::Job { DeleteParams::foreground() } else { DeleteParams::background() };
        let options = policy.preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
        Ok(self.objects(scope).await?.delete(name, &options).await.map(drop)?)
    }

    async fn log(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        follow: bool,
    ) -> Reply<BoxStream<'static, Reply<Vec<u8>>>> {
        let options =
            LogParams { container: Some(container.to_owned()), follow, timestamps: true, ..LogParams::default() };
        let reader = kube::Api::<Pod>::namespaced(self.client.clone(), namespace).log_stream(pod, &options).await?;
        let lines = futures::stream::try_unfold(Box::pin(reader), |mut reader| async {
            let mut line = Vec::new();
            let length = reader.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents)?;
            Ok((length > 0).then_some((line, reader)))
        });
        Ok(lines.boxed())
    }

    async fn contents(&self, namespace: &str) -> Reply<Vec<(String, Json)>> {
        let installed = Discovery::new(self.client.clone()).exclude(&["metrics.k8s.io"]).run().await?;
        let kinds = installed.groups().flat_map(|group| group.resources_by_stability()).filter(|(_, kind)| {
            kind.scope == discovery::Scope::Namespaced
                && kind.supports_operation(verbs::LIST)
                && kind.supports_operation(verbs::DELETE)
        });
        let lists = kinds.map(|(resource, _)| async move {
            let objects = kube::Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
            let items = objects.list_metadata(&ListParams::default()).await?.items;
            Reply::Ok(items.into_iter().map(|item| (resource.kind.clone(), json!(item.metadata))).collect::<Vec<_>>())
        });
        Ok(try_join_all(lists).await?.concat())
    }
}
