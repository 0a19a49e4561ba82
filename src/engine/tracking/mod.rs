//! Makes each attempt that has ended one MLflow run. A marker among its records says that this is done, and a tag on
//! the run lets a later apply finish what an earlier one began.

mod run;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Value as Json, json};

use self::run::{ID_TAG, Run};
use crate::model::blueprint::Tracking;
use crate::model::run::{Attempt, History, TRACKED_PREFIX};
use crate::platform::World;
use crate::store::Condition;
use crate::util::digest::Digest;
use crate::util::progress::Progress;
use crate::util::text::counted;

/// MLflow's REST API.
#[async_trait(?Send)]
pub trait Server {
    /// `None` if what is asked for does not exist.
    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Option<Json>>;

    async fn post(&self, path: &str, body: &Json) -> Result<Json>;
}

/// For the holder of the lock. Its failure fails nothing.
pub async fn catch_up(world: &World, server: &dyn Server, table: &Tracking, progress: &Progress) {
    let mut sent = 0;
    let result = send_all(world, server, table, &mut sent).await;
    if sent > 0 {
        progress.note(&format!("tracking: sent {} to MLflow", counted(sent, "attempt")));
    }
    if let Err(error) = result {
        progress
            .note(&format!("warning: not every attempt is in MLflow yet, and the next apply tries again: {error:#}"));
    }
}

async fn send_all(world: &World, server: &dyn Server, table: &Tracking, sent: &mut usize) -> Result<()> {
    let name = table.experiment.clone().unwrap_or_else(|| world.stack.label());
    let marker = format!("{TRACKED_PREFIX}{}", Digest::of_json(&(table.mlflow.trim_end_matches('/'), &name)).short());
    let history = History::recorded(&world.storage, &world.stack).await?;
    let due = Vec::from_iter(history.attempts().filter(|it| it.is_recorded && !it.tracked.contains(&marker)));
    if due.is_empty() {
        return Ok(());
    }
    let mut experiment = Experiment::open(server, &name).await?;
    let mut refusal = None;
    for attempt in due {
        match experiment.send(world, &history, attempt.clone()).await {
            Ok(()) => {
                world
                    .storage
                    .put(&attempt.at.records(&world.stack).join(&marker), Bytes::new(), Condition::Always)
                    .await?;
                *sent += 1;
            }
            // One run that the server will not take must not keep the later ones from it.
            Err(error) if error.is::<Refused>() => refusal = refusal.or(Some(error.context(attempt.at.to_string()))),
            Err(error) => return Err(error),
        }
    }
    refusal.map_or(Ok(()), Err)
}

/// The server found fault with what it was sent.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

struct Experiment<'a> {
    server: &'a dyn Server,
    id: Json,
    /// The ids of the searches' runs.
    parents: BTreeMap<String, Option<Json>>,
}

impl<'a> Experiment<'a> {
    async fn open(server: &'a dyn Server, name: &str) -> Result<Self> {
        let id = match server.get("experiments/get-by-name", &[("experiment_name", name)]).await? {
            Some(found) => found["experiment"]["experiment_id"].clone(),
            None => server.post("experiments/create", &json!({ "name": name })).await?["experiment_id"].clone(),
        };
        id.as_str().context("this does not answer as MLflow does")?;
        Ok(Self { server, id, parents: BTreeMap::new() })
    }

    async fn send(&mut self, world: &World, history: &History, mut attempt: Attempt) -> Result<()> {
        attempt.complete(world).await?;
        let mut run = Run::of_attempt(world, &attempt);
        if let Some(parent) = Run::of_search(world, &attempt, &history.0[&attempt.at.job]) {
            if !self.parents.contains_key(&parent.id) {
                self.parents.insert(parent.id.clone(), self.write(&parent).await?);
            }
            run.tags.extend(self.parents[&parent.id].clone().map(|id| ("mlflow.parentRunId", id)));
        }
        self.write(&run).await.map(drop)
    }

    /// Returns the run's id, unless someone has deleted it. All of it can be sent again.
    async fn write(&self, run: &Run) -> Result<Option<Json>> {
        let filter = format!("tags.`{ID_TAG}` = '{}'", run.id);
        let search = json!({ "experiment_ids": [self.id], "filter": filter, "run_view_type": "ALL", "max_results": 1 });
        let info = match self.server.post("runs/search", &search).await?["runs"].get(0) {
            Some(found) => found["info"].clone(),
            None => self.server.post("runs/create", &run.creation(&self.id)).await?["run"]["info"].clone(),
        };
        if info["lifecycle_stage"] == "deleted" {
            return Ok(None);
        }
        let id = &info["run_id"];
        for batch in run.batches(id) {
            self.server.post("runs/log-batch", &batch).await?;
        }
        self.server.post("runs/update", &run.ending(id)).await?;
        Ok(Some(id.clone()))
    }
}
