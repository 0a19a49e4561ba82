//! How long each of a stack's clusters billed, by its launch record.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::arrival::start_by_markers;
use super::cost::{SHUTDOWN_MINUTES, START_UP_MINUTES};
use super::observe::cluster_of;
use super::preflight::with_timeout;
use super::probe::MIN_RETENTION;
use super::records::{Answer, Launch, Life};
use super::state::Phase;
use super::stranded::gpus;
use super::usage::Launches;
use crate::model::blueprint::Teardown;
use crate::model::compute::ComputeKind;
use crate::model::record::Record;
use crate::model::run::{ClusterRef, Placement, Status};
use crate::model::spend::{Rate, Rental, RunSpan};
use crate::platform::World;
use crate::platform::spend::RecordedRun;
use crate::store::Records;
use crate::util::progress::Progress;

/// EMR describes one cluster a second. An older launch has ended by the time of the next in any case.
const LAUNCHES_TO_CHECK: usize = 8;
/// A cluster that EMR has not listed this long after its request was never created.
const MAX_LISTING_LAG: SignedDuration = SignedDuration::from_mins(10);
const SHUTDOWN: SignedDuration = SignedDuration::from_mins(SHUTDOWN_MINUTES as i64);

pub async fn rentals(records: &Records<'_>, runs: &mut [RecordedRun], live: Option<&World>) -> Result<Vec<Rental>> {
    let Launches(mut launches) = Launches::read(records, |_| false).await?;
    let mut alive_at = None;
    if let Some((world, newest)) = live.zip(launches.first_mut())
        && newest.latest_end().is_none_or(|end| world.clock.now().duration_since(end) < MIN_RETENTION)
    {
        // Without an answer it counts until its deadline.
        alive_at = with_timeout(newest.catch_up(world)).await.unwrap_or(false).then(|| world.clock.now());
    }
    let ids = BTreeMap::from_iter(launches.iter().map(|launch| (&launch.token, launch.key())));
    let mut by_cluster: BTreeMap<&str, Vec<&RunSpan>> = BTreeMap::new();
    for RecordedRun { claim, outcome, span } in runs {
        let Placement::Emr(placement) = &claim.placement else { continue };
        let key = match &placement.cluster {
            ClusterRef::Id(id) => id,
            ClusterRef::Launch(token) => ids.get(token).copied().unwrap_or(token),
        };
        span.rental = Some(key.to_owned());
        if outcome.is_none() {
            span.start = start_by_markers(records, &claim.attempt, placement.shared_step.is_some());
        }
        by_cluster.entry(key).or_default().push(span);
    }
    let created = launches.iter().enumerate().filter(|(_, it)| !matches!(it.answer, Some(Answer::Refused(_))));
    let rentals = created.map(|(index, launch)| {
        // An apply ends every cluster that it can reach before it launches another.
        let successor = launches[..index].iter().rfind(|later| later.place.account == launch.place.account);
        let mut rental = launch.rental(by_cluster.get(launch.key()).map_or(&[], Vec::as_slice), successor);
        if let Some((end, now)) = rental.end.as_mut().zip(alive_at.filter(|_| index == 0)) {
            *end = (*end).max(now + SHUTDOWN);
        }
        rental
    });
    Ok(rentals.collect())
}

/// Writes down what EMR says of the latest clusters, which it forgets after two months.
pub async fn record_ends(world: &World, records: &Records<'_>, progress: &Progress) -> Result<()> {
    let Launches(launches) = Launches::read(records, |read| read.0.len() == LAUNCHES_TO_CHECK).await?;
    for (index, mut launch) in launches.into_iter().enumerate() {
        let (before, is_answered) = (launch.encode(), launch.answer.is_some());
        if launch.catch_up(world).await? && !is_answered {
            // EMR may have listed it only after the plan, and what becomes of a cluster is for a plan to say.
            if index > 0 {
                let id = launch.key();
                progress.note(&format!("warning: an earlier request's cluster {id} is running: see `gpuplan status`"));
            }
        } else if launch.encode() != before {
            records.write(&Launch::location(records.stack, &launch.token), &launch).await?;
        }
    }
    Ok(())
}

impl Launch {
    fn key(&self) -> &str {
        self.cluster_id().unwrap_or(&self.token)
    }

    fn rental(&self, runs: &[&RunSpan], successor: Option<&Self>) -> Rental {
        let inferred = [self.latest_end(), self.end_of_jobs(runs), successor.map(|next| next.requested_at)];
        let first = Rate { since: self.requested_at, hourly_usd: self.hourly_usd, gpus: self.gpus };
        let first_run = runs.iter().min_by_key(|run| run.submitted_at);
        Rental {
            key: self.key().to_owned(),
            kind: ComputeKind::Cluster,
            id: self.cluster_id().unwrap_or(&self.place.cluster_name).to_owned(),
            place: self.place.region.clone(),
            principal: self.principal.clone().or(first_run.map(|run| run.principal.clone())),
            start: self.life.map_or(self.requested_at, |life| life.created_at),
            end: self.life.map(|life| life.ended_at).or(inferred.into_iter().flatten().min()),
            is_end_known: self.life.is_some(),
            rates: [&[first], &self.later_prices[..]].concat(),
        }
    }

    /// Whatever became of its jobs.
    fn latest_end(&self) -> Option<Timestamp> {
        let margin = SignedDuration::from_mins(START_UP_MINUTES.into()) + SHUTDOWN;
        let deadline = self.deadline().filter(|_| !self.is_protected).and_then(|end| end.checked_add(margin).ok());
        deadline.into_iter().chain(self.ended_by).min()
    }

    /// When its teardown has ended it, if all of its runs are over.
    fn end_of_jobs(&self, runs: &[&RunSpan]) -> Option<Timestamp> {
        let last_apply = runs.iter().map(|run| run.submitted_at).max()?;
        let holds_it = |run: &&RunSpan| match (run.status, self.teardown) {
            (None, _) | (_, Some(Teardown::Manual)) => true,
            (Some(status), Some(Teardown::OnSuccess)) => {
                run.submitted_at == last_apply && !matches!(status, Status::Succeeded | Status::Skipped)
            }
            (_, Some(Teardown::AfterRun)) => false,
            // A record of 0.1.0, in which only a manual teardown could go without a deadline.
            (_, None) => self.deadline().is_none(),
        };
        let last_end = runs.iter().filter_map(|run| run.end).max().filter(|_| !runs.iter().any(holds_it))?;
        last_end.checked_add(SHUTDOWN).ok()
    }

    /// Adds what EMR knows and the record lacks. Returns whether the cluster was seen, and has not ended.
    async fn catch_up(&mut self, world: &World) -> Result<bool> {
        let client = world.emr.of(&self.place.region);
        let is_closed =
            self.life.is_some() || self.ended_by.is_some() || matches!(self.answer, Some(Answer::Refused(_)));
        if is_closed || *client.account().await? != self.place.account {
            return Ok(false);
        }
        let now = world.clock.now();
        let age = now.duration_since(self.requested_at);
        let id = cluster_of(world, self).await?;
        let cluster = if let Some(id) = &id { client.cluster(id).await? } else { None };
        let is_billing = cluster.as_ref().is_some_and(|cluster| cluster.phase != Phase::Ended);
        match cluster {
            Some(cluster) => {
                self.answer = Some(Answer::Cluster(cluster.id.clone()));
                let life = cluster.created_at.zip(cluster.ended_at);
                self.life = life.map(|(created_at, ended_at)| Life { created_at, ended_at });
                // A record of 0.1.0 has neither.
                if self.teardown.is_none() && cluster.is_alive() {
                    self.teardown = Some(if cluster.keep_alive { Teardown::Manual } else { Teardown::AfterRun });
                    self.is_protected = cluster.protected;
                    *self.later_prices.last_mut().map_or(&mut self.gpus, |rate| &mut rate.gpus) =
                        gpus(world, cluster).await;
                }
            }
            None if age >= MIN_RETENTION => self.ended_by = Some(now - MIN_RETENTION),
            None if id.is_none() && age >= MAX_LISTING_LAG => self.ended_by = Some(self.requested_at),
            None => {}
        }
        Ok(is_billing)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::model::spend::tests::at;

    fn launch(mut more: Value) -> Launch {
        let place = json!({ "account": "1", "region": "us-east-1", "cluster_name": "a" });
        let plain = json!({ "token": "t", "place": place, "requested_at": at(0), "fixed": { "max_runtime": "4h" }, "configurations": {} });
        for (key, value) in plain.as_object().unwrap() {
            more.as_object_mut().unwrap().entry(key).or_insert(value.clone());
        }
        from_value(more).unwrap()
    }

    /// In minutes, with one run that ended after an hour.
    fn end(launch: Value, status: Option<&str>, successor: Option<Value>) -> Option<i64> {
        let end = status.map(|_| at(1));
        let run =
            json!({ "name": "", "principal": "", "submitted_at": at(0), "status": status, "end": end, "share": 1 });
        let rental = self::launch(launch).rental(&[&from_value(run).unwrap()], successor.map(self::launch).as_ref());
        rental.end.map(|end| end.duration_since(at(0)).as_mins())
    }

    #[test]
    fn an_end_that_is_not_recorded_follows_from_the_teardown_the_deadline_or_the_next_launch() {
        let ends = |teardown: &str| {
            [Some("succeeded"), Some("failed"), None]
                .map(|status| end(json!({ "teardown": teardown }), status, None).unwrap())
        };
        assert_eq!(ends("after-run"), [65, 65, 255]);
        assert_eq!(ends("on-success"), [65, 255, 255]);
        assert_eq!(ends("manual"), [255, 255, 255]);
        assert_eq!(end(json!({ "is_protected": true }), None, None), None);
        assert_eq!(end(json!({ "fixed": {} }), None, None), None);
        assert_eq!([json!({}), json!({ "fixed": {} })].map(|old| end(old, Some("succeeded"), None)), [Some(65), None]);
        assert_eq!(end(json!({}), None, Some(json!({ "requested_at": at(2) }))), Some(120));
        assert_eq!(end(json!({ "life": { "created_at": at(0), "ended_at": at(9) } }), Some("failed"), None), Some(540));
    }
}
