//! Gathers what a plan is made from: the inputs' fingerprints, and what exists.

use super::relaunch::Spent;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::future::try_join_all;

use crate::engine::planner::sources::is_written_first;
use crate::engine::results;
use crate::engine::results::Results;
use crate::model::artifact::{Content, Fingerprint, Listing, RemoteFiles, digest_of_listing};
use crate::model::blueprint::{Condition, Reference};
use crate::model::desired::{Desired, Source};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::model::inputs::Inputs;
use crate::model::location::Location;
use crate::model::run::{Attempt, History, Published, Salt};
use crate::platform::{Compute, Target, World};
use crate::store::artifact::{RemoteState, SentBefore};
use crate::store::{Records, Storage};
use crate::util::aws_error::is_refusal;
use crate::util::digest::Digest;
use crate::util::unread::Unread;

impl Inputs {
    /// Without a world, remote inputs are left unread.
    pub async fn fingerprint(
        desired: &Desired,
        target: &Target,
        world: Option<&World>,
        trainer: Option<&Path>,
    ) -> Result<Self> {
        let mut inputs = Self::without_trainer(desired, target, world.map(|world| &world.storage)).await?;
        if desired.jobs.values().any(|job| job.definition.work.program().is_ours()) {
            inputs.trainer = target.find_trainer(world, trainer).await?;
        }
        Ok(inputs)
    }

    /// All that run keys are made of.
    pub async fn without_trainer(desired: &Desired, target: &Target, storage: Option<&Storage>) -> Result<Self> {
        let mut inputs = Self::default();
        let reads = desired.artifacts.values().map(|artifact| fingerprint(&artifact.source, storage));
        for ((name, artifact), (fingerprint, listing)) in desired.artifacts.iter().zip(try_join_all(reads).await?) {
            match (&artifact.source, &fingerprint, storage) {
                (Source::Remote(remote, _), Fingerprint::Unknown, None) => {
                    inputs.unchecked.push(Unchecked { code: "remote-input", reason: format!("{remote} was not read") });
                }
                (Source::Remote(remote, _), Fingerprint::Unknown, Some(_))
                    if !is_yet_to_come(name, remote, desired) =>
                {
                    let help = "correct the URI; another job's result is {{jobs.NAME.output}}";
                    let problem = Diagnostic::error(Code::MissingFile, format!("there is nothing at {remote}"), help);
                    inputs.diagnostics.push(problem.at(artifact.key.clone()));
                }
                _ => {}
            }
            inputs.artifacts.insert(name.clone(), fingerprint);
            inputs.listings.extend(listing.map(|listing| (name.clone(), listing)));
        }
        for (storage, script) in target.scripts().into_iter().filter_map(|script| storage.zip(Some(script))) {
            let uploads = desired.artifacts.keys().filter_map(|name| inputs.upload_of(name, desired));
            let mut sent = uploads.filter_map(|(content, to)| content.files.get(script.path_below(&to)?.to_str()?));
            let digest = match sent.next().map(|file| file.digest.clone()) {
                Some(sent) => Some(sent),
                None => fingerprint_script(storage, &script).await?,
            };
            inputs.scripts.insert(script, digest);
        }
        Ok(inputs)
    }
}

/// Also gives a remote source's listing.
async fn fingerprint(source: &Source, storage: Option<&Storage>) -> Result<(Fingerprint, Option<Listing>)> {
    match (source, storage) {
        (Source::Local(selection), _) => Ok((Fingerprint::Local(Arc::new(Content::read(selection).await?)), None)),
        (Source::Remote(remote, globs), Some(storage)) => {
            let listing = RemoteFiles::new(remote.clone(), globs.written.clone()).list(storage, usize::MAX).await?;
            Ok(match listing.is_empty() {
                true => (Fingerprint::Unknown, None),
                false => (Fingerprint::Remote(digest_of_listing(&listing)), Some(listing)),
            })
        }
        _ => Ok((Fingerprint::Unknown, None)),
    }
}

/// `None` if it is missing, or is for the nodes' role alone.
async fn fingerprint_script(storage: &Storage, script: &Location) -> Result<Option<Digest>> {
    match storage.list_as(script, false).await {
        Err(error) if is_refusal(&error) => Ok(None),
        file => file.map(|file| (!file.is_empty()).then(|| digest_of_listing(&file))),
    }
}

/// Whether every job that reads a remote artifact comes after something that may write it.
fn is_yet_to_come(name: &str, remote: &Location, desired: &Desired) -> bool {
    let (reference, files) = (Reference::Artifact(name.to_owned()), RemoteFiles::new(remote.clone(), Vec::new()));
    let mut readers =
        desired.variants().map(|(_, job)| job).filter(|job| job.definition.references().any(|used| *used == reference));
    let is_read_in_place = desired.is_read_by_a_job(name) && desired.artifacts[name].destination.is_none();
    is_read_in_place && readers.all(|job| is_written_first(&files, job, desired))
}

/// What exists. The default is what an offline plan assumes: nothing.
#[derive(Debug, Default)]
pub struct Actual {
    pub has_store: bool,
    pub history: History,
    pub results: Results,
    /// For the jobs that have none, if the blueprint has secrets.
    pub new_salt: Option<Salt>,
    /// What is at each place that the blueprint uploads or publishes to.
    pub remote_state: BTreeMap<Location, RemoteState>,
    /// Of the files that those places lack.
    pub sent_before: SentBefore,
    /// Of the jobs whose gates compare with it.
    pub published: BTreeMap<String, Published>,
    pub compute: Compute,
    pub spent: Spent,
    /// The plan is to finish what an earlier apply started.
    pub is_collecting: bool,
    pub unread: Unread,
    pub diagnostics: Vec<Diagnostic>,
}

impl Actual {
    /// Whether a live attempt's compute is still there after an apply.
    pub fn can_go_on(&self, attempt: &Attempt, target: &Target) -> bool {
        attempt.claim.as_ref().is_some_and(|claim| target.keeps(&claim.placement, &self.compute))
    }

    /// The runs and the compute: all that removing a stack has to know.
    pub async fn observe_compute(world: &World, target: Option<&Target>, is_leaving: bool) -> Self {
        Self::compute_from(world, &world.indexed_records(), target, is_leaving).await
    }

    async fn compute_from(world: &World, records: &Records<'_>, target: Option<&Target>, is_leaving: bool) -> Self {
        let mut unread = Unread::default();
        let has_store = unread.note(world.store.exists().await);
        let history = unread.note(History::read_from(world, records).await.map(Some));
        let mut compute = Compute::observe(world, records, target, is_leaving, &mut unread).await;
        let history = history.unwrap_or_else(|| {
            compute.spare_outcomes();
            History::default()
        });
        Self { has_store, history, compute, unread, ..Self::default() }
    }

    /// What it takes to tell which attempts are the blueprint's. No compute of the stack's own is asked for.
    pub async fn observe_results(world: &World, desired: &Desired, target: &Target, history: History) -> Result<Self> {
        let inputs = Inputs::without_trainer(desired, target, Some(&world.storage)).await?;
        let remote_state = observe_remote_state(world, &destinations(desired, &inputs)).await?;
        let mut actual = Self { history, remote_state, ..Self::default() };
        target.observe_runtime(world, &mut actual.compute).await?;
        results::check(world, &world.records(), desired, target, &inputs, &mut actual).await?;
        Ok(actual)
    }

    pub async fn observe(world: &World, desired: &Desired, target: &Target, inputs: &Inputs) -> Result<Self> {
        let (places, records) = (destinations(desired, inputs), &world.indexed_records());
        let (mut actual, remote_state) = futures::join!(
            Self::compute_from(world, records, Some(target), false),
            observe_remote_state(world, &places)
        );
        if let Some(failure) = actual.unread.messages().next() {
            bail!("{failure}");
        }
        target.existing_cluster().inspect(|id| actual.compute.spare(id));
        actual.remote_state.extend(remote_state?);
        let mut missing = Vec::new();
        for (content, to) in desired.artifacts.keys().filter_map(|name| inputs.upload_of(name, desired)) {
            if let Some(remote_state) = actual.remote_state.get_mut(&to) {
                remote_state.look_for_other_uploads(&world.storage, &to, content).await?;
                missing.extend(remote_state.missing(content).map(|(path, file)| (to.join(path), file)));
            }
        }
        actual.sent_before = SentBefore::find(&world.storage, &world.stack, missing).await?;
        for (name, job, to) in desired.jobs.iter().filter_map(|(name, job)| Some((name, job, job.publish.as_ref()?))) {
            let Some(remote_state) = actual.remote_state.get_mut(to) else { continue };
            remote_state.recognize_results(&world.storage, &world.stack, to).await?;
            if job.definition.require.values().any(Condition::is_relative) {
                actual.published.insert(name.clone(), Published::read(world, to, remote_state).await?);
            }
        }

        for (key, to, _) in places.iter().filter(|(_, to, _)| to.bucket() != world.stack.store.bucket()) {
            if !world.storage.bucket_exists(to).await? {
                let message = format!("there is no bucket {}", to.bucket().unwrap_or_default());
                let help = "create it first: gpuplan creates only the store's bucket";
                actual.diagnostics.push(Diagnostic::error(Code::BadDestination, message, help).at(key.clone()));
            }
        }
        target.observe_details(world, desired, inputs, &mut actual.compute).await?;
        results::check(world, records, desired, target, inputs, &mut actual).await?;
        Ok(actual)
    }
}

/// Each place that the blueprint uploads or publishes to, with its key and whether it is a folder.
fn destinations(desired: &Desired, inputs: &Inputs) -> Vec<(KeyPath, Location, bool)> {
    let mut places = Vec::new();
    for name in desired.artifacts.keys() {
        let key = KeyPath::artifact(name).child("destination");
        places.extend(inputs.upload_of(name, desired).map(|(content, to)| (key, to, content.is_folder())));
    }
    for (name, job) in &desired.jobs {
        let is_folder = job.definition.work.result().is_folder();
        places.extend(job.publish.clone().map(|to| (KeyPath::job(name).child("publish"), to, is_folder)));
    }
    if let Some(trainer) = inputs.trainer() {
        places.push(("store".into(), trainer.address(&desired.stack), false));
    }
    places
}

async fn observe_remote_state(
    world: &World,
    places: &[(KeyPath, Location, bool)],
) -> Result<BTreeMap<Location, RemoteState>> {
    let reads = places.iter().map(|(_, to, is_folder)| async move {
        anyhow::Ok((to.clone(), RemoteState::observe(&world.storage, &world.stack, to, *is_folder).await?))
    });
    Ok(try_join_all(reads).await?.into_iter().collect())
}
