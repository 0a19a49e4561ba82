//! Finds each job's attempt for the blueprint as it is now, and checks that its result still holds.

mod trials;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use crate::engine::observe::Actual;
use crate::engine::planner::RunKey;
use crate::engine::planner::sources::Sources;
use crate::model::artifact::{Listing, RemoteFiles};
use crate::model::desired::{Desired, Job};
use crate::model::inputs::Inputs;
use crate::model::location::Location;
use crate::model::run::{
    Access, After, Attempt, AttemptId, JobHistory, Leaderboard, Objection, Status, Verified, Watch, Writer, Written,
    decide,
};
use crate::platform::{Operation, Target, World};
use crate::store::{CONCURRENCY, Records, verify};

#[derive(Debug, Default)]
pub struct Results {
    /// Each job's attempt with today's run key, if it has one. It may have failed, or be out of date.
    pub matching: BTreeMap<String, AttemptId>,
    /// Of the jobs whose searches have any trial with today's run keys.
    pub searches: BTreeMap<String, Leaderboard>,
    /// What an apply is to write down of these findings.
    pub records: Vec<Operation>,
    /// The URIs in plain text that could not be listed.
    pub unlisted: BTreeSet<Location>,
}

/// Fills in `actual.results`, and marks the attempts in `actual.history` that are out of date. It writes nothing.
pub async fn check(
    world: &World,
    records: &Records<'_>,
    desired: &Desired,
    target: &Target,
    inputs: &Inputs,
    actual: &mut Actual,
) -> Result<()> {
    let watches = desired.variants().flat_map(|(name, job)| Sources::of(name, job, desired, inputs, actual).watches);
    let watches = watches.filter(|(watch, _)| watch.access != Access::Pinned);
    let watches = BTreeMap::from_iter(watches.map(|(watch, _)| (watch.files.clone(), watch)));
    let listed = stream::iter(watches.values()).map(|watch| verify::list(&world.storage, watch));
    let listed: Vec<_> = listed.buffered(CONCURRENCY).try_collect().await?;
    let mut listings = BTreeMap::new();
    for (files, listing) in watches.into_keys().zip(listed) {
        actual.results.unlisted.extend(listing.is_none().then(|| files.location.clone()));
        listings.extend(listing.map(|listing| (files, listing)));
    }

    // A job's key has the attempts that it depends on, so the jobs go in waves.
    let mut waiting = Vec::from_iter(desired.jobs.keys().filter(|name| actual.history.0.contains_key(*name)));
    loop {
        let matching = &actual.results.matching;
        let is_ready = |name: &mut &String| desired.jobs[*name].upstream.iter().all(|need| matching.contains_key(need));
        let ready = Vec::from_iter(waiting.extract_if(.., is_ready));
        if ready.is_empty() {
            return Ok(());
        }
        let checker = &Checker { world, records, desired, target, inputs, actual, listings: &listings };
        let checks = ready.iter().map(|name| async move {
            let (job, key_of) =
                (&desired.jobs[*name], |job| RunKey::of(name, job, desired, target, inputs, checker.actual, matching));
            let found = match &job.search {
                Some(search) => checker.check_search(name, search, search.trials.iter().map(key_of).collect()).await,
                None => checker.check_job(name, job, &key_of(job)).await,
            };
            found.with_context(|| format!("cannot check the result of `{name}`"))
        });
        for (name, Found { history, id, leaderboard, records }) in ready.iter().zip(try_join_all(checks).await?) {
            actual.history.0.insert(name.to_string(), history);
            actual.results.matching.extend(id.map(|id| (name.to_string(), id)));
            actual.results.searches.extend(leaderboard.map(|board| (name.to_string(), board)));
            actual.results.records.extend(records);
        }
    }
}

/// Of one job.
struct Found {
    history: JobHistory,
    id: Option<AttemptId>,
    leaderboard: Option<Leaderboard>,
    records: Vec<Operation>,
}

struct Checker<'a> {
    world: &'a World,
    records: &'a Records<'a>,
    desired: &'a Desired,
    target: &'a Target,
    inputs: &'a Inputs,
    actual: &'a Actual,
    /// Of all that is watched and not pinned.
    listings: &'a BTreeMap<RemoteFiles, Listing>,
}

impl Checker<'_> {
    async fn check_job(&self, name: &str, job: &Job, key: &RunKey) -> Result<Found> {
        let (job, known) = (&job.definition, &self.actual.history.0[name]);
        let (mut history, mut records, mut of_older_trainer) = (known.clone(), Vec::new(), None);
        let is_current = |attempt: &Attempt| known.current().is_some_and(|current| current.at == attempt.at);
        let (has_key, has_key_of_release_1) = (known.has_key(&key.digest), known.has_key(&key.in_release_1));
        // The current one may be of 0.1.0, and stand for a key that has been respelled since.
        let may_match = |attempt: &&mut Attempt| {
            let may_stand_for_it = job.work.spark().is_some() && attempt.is_verified && is_current(attempt);
            has_key(attempt) || has_key_of_release_1(attempt) || may_stand_for_it
        };
        for attempt in history.attempts.iter_mut().rev().filter(may_match) {
            if job.work.runs_trainer() && !has_key(attempt) {
                attempt.out_of_date = Some("an earlier version of the trainer ran it".to_owned());
                let is_preferred = of_older_trainer.is_none() || is_current(attempt);
                of_older_trainer = is_preferred.then(|| attempt.at.id.clone()).or(of_older_trainer);
                continue;
            }
            let verified = self.identify(attempt, key).await?;
            if has_key(attempt) && attempt.status.is_live() {
                attempt.out_of_date = self.changed_under(attempt).await?;
            } else if has_key(attempt) && attempt.status == Status::Succeeded {
                records.extend(self.check_success(attempt, verified, key).await?);
                if attempt.status == Status::Succeeded {
                    if !job.require.is_empty() {
                        attempt.complete_from(self.records).await?;
                    }
                    break;
                }
            }
        }
        let can_go_on = |attempt: &Attempt| self.actual.can_go_on(attempt, self.target);
        let id = decide(&history, &key.digest, false, can_go_on).attempt().map(|attempt| attempt.at.id.clone());
        Ok(Found { history, id: id.or(of_older_trainer), leaderboard: None, records })
    }

    /// What an attempt of 0.1.0 did not record counts as unchanged, until an apply has noted how it is now.
    async fn identify(&self, attempt: &mut Attempt, key: &RunKey) -> Result<Option<Verified>> {
        let verified = self.verified(attempt).await?;
        if let Some(verified) = &verified {
            attempt.stands_for = Some(verified.key.clone());
        } else if attempt.status == Status::Succeeded || attempt.claim.is_some() {
            attempt.complete_from(self.records).await?;
            let is_of_release_1 = attempt.claim.as_ref().is_some_and(|claim| claim.settings.is_none());
            attempt.stands_for = is_of_release_1.then(|| key.digest.clone());
        }
        Ok(verified)
    }

    async fn verified(&self, attempt: &Attempt) -> Result<Option<Verified>> {
        if attempt.is_verified { self.records.read(&attempt.at.verified(&self.world.stack)).await } else { Ok(None) }
    }

    /// A running attempt whose input has been written cannot count, so it is not worth waiting for.
    async fn changed_under(&self, live: &Attempt) -> Result<Option<String>> {
        let watched = live.claim.iter().flat_map(|claim| &claim.watched);
        for before in watched.filter(|before| before.watch.access == Access::Pinned) {
            if !verify::list(&self.world.storage, &before.watch).await?.is_some_and(|now| before.is_untouched(&now)) {
                let (location, number) = (&before.watch.files.location, live.at.id.number);
                return Ok(Some(format!("{location} has been written since attempt {number} was planned")));
            }
        }
        Ok(None)
    }

    async fn check_success(
        &self,
        attempt: &mut Attempt,
        stored: Option<Verified>,
        key: &RunKey,
    ) -> Result<Option<Operation>> {
        let (number, is_trial) = (attempt.at.id.number, self.desired.jobs[&attempt.at.job].search.is_some());
        let verified = match (&stored, attempt.claim.as_ref().zip(attempt.outcome.as_ref())) {
            (Some(stored), _) => stored.clone(),
            (None, None) => return Ok(None),
            (None, Some((claim, outcome))) => match verify::verify(self.world, claim, outcome, true).await? {
                Ok(verified) => Verified { key: key.digest.clone(), ..verified },
                Err(Objection::Unverifiable(reason)) => {
                    attempt.out_of_date = Some(format!("attempt {number} ended unwatched, and {reason}"));
                    return Ok(None);
                }
                Err(Objection::Changed(reason)) => {
                    let failure = outcome.clone().rejected(&reason);
                    attempt.out_of_date = Some(format!("attempt {number} does not count: {reason}"));
                    (attempt.status, attempt.outcome) = (failure.status, Some(failure.clone()));
                    return Ok(Some(Operation::Reject(attempt.at.clone(), failure)));
                }
            },
        };
        let mut watched = Vec::new();
        for (watch, _) in key.watches.iter().filter(|(watch, _)| watch.access != Access::Pinned) {
            let left = verified.watched.iter().find(|left| left.watch.files.is_same_place(&watch.files));
            let Some(now) = self.listings.get(&watch.files) else {
                watched.extend(left.cloned());
                continue;
            };
            let left = match left {
                Some(left) => left.clone(),
                None => self.first_look(attempt, watch, now).await?,
            };
            // Where one trial writes, so may the others. Its result is its metrics and its own output.
            if is_trial && left.written != Written::Nothing {
                watched.push(left);
                continue;
            }
            watched.push(self.renew(attempt, &left, watch, now).await?.unwrap_or_else(|| {
                attempt.out_of_date = Some(format!("{} changed after attempt {number}", watch.files.location));
                left
            }));
        }
        for left in watched.iter().filter(|left| left.written != Written::Nothing) {
            if self.had_other_files(attempt, &left.watch.files).await? {
                attempt.written_over.push(left.watch.files.location.clone());
            }
        }
        let job = &self.desired.jobs[&attempt.at.job].definition;
        let is_result_watched = is_trial
            || !job.work.result().is_folder()
            || job.names_its_output(&attempt.at.job)
            || watched.iter().any(|left| left.written != Written::Nothing);
        if !is_result_watched && attempt.out_of_date.is_none() {
            attempt.out_of_date = overwritten(attempt, &self.actual.history.0[&attempt.at.job]);
        }
        // Its key is of the files that were planned. If only those are left, it may have read others that are gone.
        if let Some(name) = verified.grown.iter().find(|name| !self.inputs.left_out.contains_key(*name)) {
            attempt.out_of_date = Some(format!("attempt {number} may have read files that artifacts.{name} has lost"));
        }
        if verified.output.files > 0 {
            let now = verify::measure_output(self.world, &attempt.at).await?;
            attempt.is_deleted = now.files < verified.output.files || now.bytes < verified.output.bytes;
        }
        if attempt.is_deleted {
            attempt.out_of_date = Some(format!("the result of attempt {number} was deleted"));
        }
        let verified = Verified { watched, ..verified };
        Ok((stored.as_ref() != Some(&verified)).then(|| Operation::Verify(attempt.at.clone(), verified)))
    }

    /// Whether the place may be an input: it had files before the attempt, and not just those that its job last wrote.
    async fn had_other_files(&self, attempt: &mut Attempt, files: &RemoteFiles) -> Result<bool> {
        attempt.complete_from(self.records).await?;
        let Some(before) = attempt.before(files).filter(|before| before.has_files()) else { return Ok(false) };
        let attempts = &self.actual.history.0[&attempt.at.job].attempts;
        let Some(last) = attempts.iter().rfind(|other| other.at.id < attempt.at.id && other.is_verified) else {
            return Ok(true);
        };
        let mut left = self.verified(last).await?.into_iter().flat_map(|verified| verified.watched);
        Ok(!left.any(|left| left.written != Written::Nothing && before.is_as(&left)))
    }

    /// For files that could not be listed when the attempt was verified, or that 0.1.0 did not watch.
    async fn first_look(&self, attempt: &mut Attempt, watch: &Watch, now: &Listing) -> Result<After> {
        attempt.complete_from(self.records).await?;
        let before = attempt.before(&watch.files);
        let left = before
            .zip(attempt.outcome.as_ref())
            .and_then(|(before, outcome)| before.compare(now, outcome, true).ok()?);
        Ok(left.unwrap_or_else(|| After::unchanged(watch, now)))
    }

    /// A job is not run again for what a later job did to its files, nor for what another added beside its own.
    async fn renew(&self, attempt: &mut Attempt, left: &After, watch: &Watch, now: &Listing) -> Result<Option<After>> {
        // Whatever is new may be a later attempt's of this same job.
        let attempts = &self.actual.history.0[&attempt.at.job].attempts;
        if attempts.iter().any(|later| later.at.id > attempt.at.id && later.status != Status::Skipped) {
            return Ok(left.is_exactly(now).then(|| left.clone()));
        }
        if let Some(renewed) = left.renew(watch, now, &[]) {
            return Ok(Some(renewed));
        }
        attempt.complete_from(self.records).await?;
        let end = |attempt: &Attempt| attempt.outcome.as_ref()?.finished_at;
        let (mut writers, mut is_final) = (Vec::new(), true);
        for (name, history) in self.actual.history.0.iter().filter(|(name, _)| **name != attempt.at.job) {
            let newest = history.attempts.last();
            let Some(other) = newest.filter(|other| !matches!(other.status, Status::Skipped | Status::Pending)) else {
                continue;
            };
            let is_downstream = match self.desired.jobs.get(name) {
                Some(job) => job.upstream.contains(&attempt.at.job),
                None => {
                    other.claim.as_ref().is_some_and(|claim| claim.key_inputs.0.contains_key(&attempt.at.address()))
                }
            };
            let is_earlier = end(other).zip(end(attempt)).is_some_and(|(theirs, own)| theirs < own);
            if !is_earlier && (is_downstream || left.written != Written::Nothing) {
                let places = self.places_of(other, &watch.files).await?;
                is_final &= places.is_empty() || !other.status.is_live();
                writers.extend(places);
            }
        }
        // What a running job may have written is judged again once it has ended.
        Ok(left.renew(watch, now, &writers).map(|renewed| if is_final { renewed } else { left.clone() }))
    }

    /// Those near `files` that `writer` may have written.
    async fn places_of(&self, writer: &Attempt, files: &RemoteFiles) -> Result<Vec<Writer>> {
        let mut places = Vec::new();
        let Some(claim) = &writer.claim else { return Ok(places) };
        for before in claim
            .watched
            .iter()
            .filter(|it| it.watch.access == Access::ReadOrWrite && files.overlaps(&it.watch.files.location))
        {
            let Some(now) = &verify::list(&self.world.storage, &before.watch).await? else { continue };
            let left = match &writer.outcome {
                _ if writer.is_verified => {
                    let verified = self.verified(writer).await?;
                    verified.and_then(|all| all.watched.into_iter().find(|left| left.watch.files == before.watch.files))
                }
                Some(outcome) => {
                    let size = verify::sizes(self.world, claim).await?.at(claim, &before.watch);
                    let has_shrunk = verify::has_shrunk(&self.world.storage, &before.watch, size, now).await?;
                    before.compare(now, outcome, true).ok().flatten().filter(|_| !has_shrunk)
                }
                None => Some(After::unchanged(&before.watch, now)),
            };
            places.push(Writer {
                place: before.watch.files.location.clone(),
                started_at: writer.outcome.as_ref().and_then(|outcome| outcome.started_at),
                is_as_left: left.is_some_and(|left| left.is_exactly(now)),
            });
        }
        Ok(places)
    }
}

/// A job whose result gpuplan cannot see may write every attempt's to the same place.
fn overwritten(success: &Attempt, history: &JobHistory) -> Option<String> {
    let is_other =
        |later: &&Attempt| later.at.id > success.at.id && !history.have_same_key(&later.at.id, &success.at.id);
    let later = history.attempts.iter().filter(is_other).rfind(|later| later.status != Status::Skipped)?;
    let is_current = history.current().is_some_and(|current| current.at == success.at);
    let (later, own) = (later.at.id.number, success.at.id.number);
    (!is_current).then(|| format!("attempt {later} may have written over the result of attempt {own}"))
}
