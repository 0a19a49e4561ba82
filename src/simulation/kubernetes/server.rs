//! The API server.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};

use super::{controllers, is_complete, key, mark_of};
use crate::platform::kubernetes::interface::{
    Api, Connector, Context, Error, Kind, MARK_LABEL, Reply, Scope, Selector,
};
use crate::simulation::cloud::{Safeguard, State};
use crate::simulation::link::Class::{Compute, Read, Write};
use crate::simulation::link::{Class, Failure, Link};

/// A call's HTTP status, or its result.
type Answer<T> = Result<T, u16>;

pub struct Server(pub Arc<Link>);

#[async_trait]
impl Connector for Server {
    fn contexts(&self) -> Result<Vec<Context>> {
        Ok(vec![Context { name: Some("sim".to_owned()), server: "https://sim.example".to_owned(), is_current: true }])
    }

    async fn connect(&self, _: &Context) -> Result<Box<dyn Api>> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

fn error(status: Option<u16>) -> Error {
    Error { status, message: format!("Kubernetes answers {status:?}") }
}

fn class_of_write(kind: Kind) -> Class {
    if kind == Kind::Job { Compute } else { Write }
}

impl Server {
    async fn call<T>(
        &self,
        call: (&'static str, Class),
        kind: Kind,
        effect: impl FnOnce(&mut State) -> Answer<T>,
    ) -> Reply<T> {
        Err(error(match self.0.call(call, kind, effect).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(status)) => Some(status),
            Err(Failure::Expired) => Some(401),
            Err(Failure::Denied) => Some(403),
            Err(Failure::NoAnswer) => None,
        }))
    }

    fn note_complete<'a>(&self, shown: impl IntoIterator<Item = &'a Json>) {
        let complete = shown.into_iter().filter(|object| is_complete(object));
        self.0.complete_jobs.lock().unwrap().extend(complete.map(|job| job["metadata"]["uid"].to_string()));
    }

    /// A Job can complete between the last look of the process that is stopping it, and its deletion. That process has
    /// left a cancel marker, unless it could not use the store.
    fn excuse_loss(&self, state: &mut State, job: &Json) {
        let run = controllers::run_of(job);
        let is_being_stopped = state.s3.has(&run.record("cancel")) || self.0.has_had_trouble();
        let was_seen = self.0.complete_jobs.lock().unwrap().contains(&job["metadata"]["uid"].to_string());
        if is_being_stopped && !was_seen && state.recorded_status(&run).is_none() {
            state.ledger.finished.remove(&run);
        }
    }

    fn write(&self, state: &mut State, scope: Scope<'_>, sent: &Json) -> Answer<Json> {
        let (cloud, objects) = (&self.0.cloud, &mut state.kubernetes);
        let at = key(scope, sent["metadata"]["name"].as_str().unwrap());
        let mut object = sent.clone();
        if let Some(old) = objects.all.get_mut(&at) {
            state.ledger.touch(self.0.owns(mark_of(old)), || format!("{at:?} was changed"));
            for field in ["uid", "creationTimestamp", "deletionTimestamp"] {
                object["metadata"][field] = old["metadata"][field].clone();
            }
            old.get("status").inspect(|status| object["status"] = (*status).clone());
            old.clone_from(&object);
            return Ok(object);
        }
        match scope.namespace.map(|name| objects.all.get(&key(Kind::Namespace.everywhere(), name))) {
            Some(None) => return Err(404),
            Some(Some(namespace)) if !namespace["metadata"]["deletionTimestamp"].is_null() => return Err(403),
            _ => objects.created += 1,
        }
        object["metadata"]["uid"] = json!(objects.created.to_string());
        object["metadata"]["creationTimestamp"] = json!(cloud.now());
        objects.all.insert(at.clone(), object.clone());
        if scope.kind == Kind::Job {
            controllers::start_job(cloud, objects, at);
        }
        Ok(object)
    }
}

#[async_trait]
impl Api for Server {
    async fn get(&self, scope: Scope<'_>, name: &str) -> Reply<Json> {
        let get = |state: &mut State| state.kubernetes.all.get(&key(scope, name)).cloned().ok_or(404);
        self.call(("get", Read), scope.kind, get).await.inspect(|object| self.note_complete([object]))
    }

    async fn list(&self, scope: Scope<'_>, selector: Selector<'_>) -> Reply<Vec<Json>> {
        let is_selected = |object: &Json| match selector {
            Selector::Label(MARK_LABEL, _) if !self.0.cloud.has(Safeguard::Mark) => true,
            Selector::Label(label, value) => object["metadata"]["labels"][label] == value,
            Selector::All | Selector::Fields(_) => true,
        };
        let list = |state: &mut State| match scope.kind {
            Kind::PodGroup | Kind::Queue => Err(404),
            // The caller has no rights beyond namespaces.
            _ if scope.namespace.is_none() => Err(403),
            _ => Ok((state.kubernetes.all.range(key(scope, "")..key(scope, "~")).map(|(_, object)| object))
                .filter(|object| is_selected(object))
                .cloned()
                .collect()),
        };
        self.call(("list", Read), scope.kind, list).await.inspect(|objects| self.note_complete(objects))
    }

    async fn create(&self, scope: Scope<'_>, object: &Json) -> Reply<Json> {
        let Some(name) = object["metadata"]["name"].as_str() else {
            // A plan asks for dozens of access reviews, which would use up every fault plan.
            return Ok(json!({ "status": { "allowed": true } }));
        };
        let create = |state: &mut State| match state.kubernetes.all.contains_key(&key(scope, name)) {
            true => Err(409),
            false => self.write(state, scope, object),
        };
        self.call(("create", class_of_write(scope.kind)), scope.kind, create).await
    }

    async fn dry_run(&self, _: Scope<'_>, _: &Json) -> Reply<()> {
        Ok(())
    }

    async fn apply(&self, scope: Scope<'_>, object: &Json) -> Reply<String> {
        let applied =
            self.call(("apply", class_of_write(scope.kind)), scope.kind, |state| self.write(state, scope, object));
        Ok(applied.await?["metadata"]["uid"].as_str().unwrap().to_owned())
    }

    async fn delete(&self, scope: Scope<'_>, name: &str, uid: &str) -> Reply<()> {
        let delete = |state: &mut State| {
            let (cloud, at) = (&self.0.cloud, key(scope, name));
            let object = state.kubernetes.all.get(&at).ok_or(404_u16)?;
            if object["metadata"]["uid"] != uid {
                return Err(409);
            }
            state.ledger.touch(self.0.owns(mark_of(object)), || format!("{at:?} was deleted"));
            if is_complete(object) {
                self.excuse_loss(state, &object.clone());
            }
            controllers::delete(cloud, &mut state.kubernetes, at);
            Ok(())
        };
        self.call(("delete", class_of_write(scope.kind)), scope.kind, delete).await
    }

    async fn log(
        &self,
        namespace: &str,
        pod: &str,
        _: &str,
        follow: bool,
    ) -> Reply<BoxStream<'static, Reply<Vec<u8>>>> {
        let read = |state: &mut State| {
            let pod = state.kubernetes.all.get(&(Kind::Pod, namespace.to_owned(), pod.to_owned()));
            let report = pod.map(|pod| &pod["log"]).filter(|report| !report.is_null()).map(Json::to_string);
            let lines = ["working".to_owned()].into_iter().chain(report);
            let lines = stream::iter(lines.map(|line| Ok(format!("2027-01-15T08:00:00Z {line}").into_bytes())));
            Ok(if follow { lines.chain(stream::pending()).boxed() } else { lines.boxed() })
        };
        self.call(("log", Read), Kind::Pod, read).await
    }

    async fn contents(&self, namespace: &str) -> Reply<Vec<(String, Json)>> {
        let list = |state: &mut State| {
            let within = state.kubernetes.all.iter().filter(|((_, place, _), _)| place == namespace);
            let is_others = |object| mark_of(object).is_some_and(|mark| mark != self.0.identity.mark());
            state.kubernetes.has_lodger |= within.clone().any(|(_, object)| is_others(object));
            Ok(within.map(|((kind, ..), object)| (kind.to_string(), object["metadata"].clone())).collect())
        };
        self.call(("list", Read), Kind::Namespace, list).await
    }
}
