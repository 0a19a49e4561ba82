//! Gathers what a plan is made from: the inputs' fingerprints, and what exists.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;

use crate::artifact::{Content, Fingerprint, RemoteFiles, RemoteState, digest_of_listing};
use crate::aws_error::is_refusal;
use crate::blueprint::{ExistingEmr, Reference, Work};
use crate::desired::{Artifact, Desired, Destination, Source};
use crate::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::digest::Digest;
use crate::plan::sources::is_written_first;
use crate::platform::{emr, kubernetes};
use crate::results::{self, Results};
use crate::run::History;
use crate::store::{Listing, Location, Storage};
use crate::world::World;

#[derive(Debug, Default)]
pub struct Inputs {
    pub artifacts: BTreeMap<String, Fingerprint>,
    /// Of the remote artifacts.
    pub listings: BTreeMap<String, Listing>,
    /// The bootstrap scripts in S3.
    pub scripts: emr::Scripts,
    /// The trainer for remote nodes, or why there is none. It is looked for only if a job may need it.
    pub trainer: Option<Result<emr::Trainer, emr::TrainerUnavailable>>,
    pub diagnostics: Vec<Diagnostic>,
    pub unchecked: Vec<Unchecked>,
}

impl Inputs {
    /// Without a world, remote inputs are left unread.
    pub async fn fingerprint(desired: &Desired, world: Option<&World>, trainer: Option<&Path>) -> Result<Self> {
        let mut inputs = Self::without_trainer(desired, world.map(|world| &world.storage)).await?;
        let uses_trainer = desired.jobs.values().any(|job| !matches!(job.definition.work, Work::Spark(_)));
        if uses_trainer && let Some(nodes) = emr::NodePlatform::of(desired, world).await? {
            inputs.trainer = Some(emr::find_trainer(&nodes, trainer).await);
        }
        Ok(inputs)
    }

    /// All that run keys are made of.
    pub async fn without_trainer(desired: &Desired, storage: Option<&Storage>) -> Result<Self> {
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
        let actions = desired.cluster().into_iter().flat_map(|spec| &spec.fixed.bootstrap);
        for (storage, script) in actions.filter_map(|action| storage.zip(action.in_place())) {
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

    pub fn trainer(&self) -> Option<&Arc<Content>> {
        Some(&self.trainer.as_ref()?.as_ref().ok()?.content)
    }

    /// A local artifact's content, and where it is uploaded to.
    pub fn upload_of(&self, name: &str, desired: &Desired) -> Option<(&Arc<Content>, Location)> {
        let Fingerprint::Local(content) = &self.artifacts[name] else { return None };
        match &desired.artifacts[name].destination {
            Some(Destination::Remote(destination)) => Some((content, destination.clone())),
            _ => Some((content, content.address(&desired.stack))),
        }
    }

    /// Where an artifact is before any copy into a cluster.
    pub fn origin_of(&self, name: &str, desired: &Desired) -> String {
        self.upload_of(name, desired)
            .map_or_else(|| desired.artifacts[name].source.to_string(), |(_, uploaded)| uploaded.to_string())
    }

    /// An artifact's URI as a job sees it.
    pub fn uri_of(&self, name: &str, desired: &Desired) -> String {
        let Artifact { destination, .. } = &desired.artifacts[name];
        destination.as_ref().map_or_else(|| self.origin_of(name, desired), Destination::uri)
    }

    /// Each artifact's URI as a job sees it, and its source from the blueprint's folder. The longest URIs come first.
    pub fn names(&self, desired: &Desired) -> Vec<(String, String)> {
        let folder = format!("{}/", desired.folder.display());
        let name = |(name, artifact): (&String, &Artifact)| {
            let source = artifact.source.to_string();
            (self.uri_of(name, desired), source.strip_prefix(&folder).unwrap_or(&source).to_owned())
        };
        let mut names = Vec::from_iter(desired.artifacts.iter().map(name));
        names.sort_by_key(|(uri, _)| std::cmp::Reverse(uri.len()));
        names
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
    let mut readers = desired.jobs.values().filter(|job| job.definition.references().any(|used| *used == reference));
    let is_read_in_place = desired.is_read_by_a_job(name) && desired.artifacts[name].destination.is_none();
    is_read_in_place && readers.all(|job| is_written_first(&files, job, desired))
}

/// The reads that failed. An apply stops at any of them, but no such failure may keep a destroy from ending a cluster.
#[derive(Debug, Default)]
pub struct Unread(pub Vec<anyhow::Error>);

impl Unread {
    pub fn note<T: Default>(&mut self, read: Result<T, impl Into<anyhow::Error>>) -> T {
        read.map_err(|error| self.0.push(error.into())).unwrap_or_default()
    }

    pub fn messages(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|error| format!("{error:#}"))
    }
}

/// Where to look for the stack's compute, besides the places that the store has noted.
pub struct Compute<'a> {
    pub cluster: Option<&'a emr::ClusterSpec>,
    pub existing_cluster: Option<&'a ExistingEmr>,
    pub namespace: Option<&'a kubernetes::Spec>,
    /// The stack is being destroyed.
    pub is_leaving: bool,
}

/// What exists. The default is what an offline plan assumes: nothing.
#[derive(Debug, Default)]
pub struct Actual {
    pub has_store: bool,
    pub history: History,
    pub results: Results,
    /// What is at each place that the blueprint uploads or publishes to.
    pub remote_state: BTreeMap<Location, RemoteState>,
    pub emr: emr::Actual,
    pub kubernetes: kubernetes::Actual,
    pub unread: Unread,
    pub diagnostics: Vec<Diagnostic>,
}

impl Actual {
    /// The runs and the compute: all that removing a stack has to know.
    pub async fn observe_compute(world: &World, compute: Compute<'_>) -> Self {
        let mut unread = Unread::default();
        let store = &world.stack.store;
        let has_store =
            unread.note(world.storage.bucket_exists(store).await.with_context(|| format!("cannot reach {store}")));
        let history = unread.note(History::read(world).await.map(Some));
        let mut emr = emr::observe(world, compute.cluster, &mut unread).await;
        compute.existing_cluster.inspect(|table| emr.spare(table));
        let mut kubernetes = kubernetes::observe(world, compute.namespace, compute.is_leaving, &mut unread).await;
        let history = history.unwrap_or_else(|| {
            kubernetes.spare_finished_jobs();
            History::default()
        });
        Self { has_store, history, emr, kubernetes, unread, ..Self::default() }
    }

    /// What it takes to tell which attempts are the blueprint's. No compute of the stack's own is asked for.
    pub async fn observe_results(world: &World, desired: &Desired, history: History) -> Result<Self> {
        let inputs = Inputs::without_trainer(desired, Some(&world.storage)).await?;
        let remote_state = observe_remote_state(world, &destinations(desired, &inputs)).await?;
        let mut actual = Self { history, remote_state, ..Self::default() };
        if let Some(table) = desired.existing_cluster() {
            actual.emr.existing_cluster = Some(emr::ExistingCluster::read(world, table).await?);
        }
        results::check(world, desired, &inputs, &mut actual).await?;
        Ok(actual)
    }

    pub async fn observe(world: &World, desired: &Desired, inputs: &Inputs) -> Result<Self> {
        let places = destinations(desired, inputs);
        let compute = Compute {
            cluster: desired.cluster(),
            existing_cluster: desired.existing_cluster(),
            namespace: desired.namespace(),
            is_leaving: false,
        };
        let (mut actual, remote_state) =
            tokio::join!(Self::observe_compute(world, compute), observe_remote_state(world, &places));
        if let Some(failure) = actual.unread.messages().next() {
            bail!("{failure}");
        }
        actual.remote_state.extend(remote_state?);
        for (content, to) in desired.artifacts.keys().filter_map(|name| inputs.upload_of(name, desired)) {
            if let Some(remote_state) = actual.remote_state.get_mut(&to) {
                remote_state.look_for_other_uploads(&world.storage, &to, content).await?;
            }
        }
        for to in desired.jobs.values().filter_map(|job| job.publish.as_ref()) {
            if let Some(remote_state) = actual.remote_state.get_mut(to) {
                remote_state.recognize_results(&world.storage, &world.stack, to).await?;
            }
        }

        for (key, to, _) in places.iter().filter(|(_, to, _)| to.bucket() != world.stack.store.bucket()) {
            if !world.storage.bucket_exists(to).await? {
                let message = format!("there is no bucket {}", to.bucket().unwrap_or_default());
                let help = "create it first: gpuplan creates only the store's bucket";
                actual.diagnostics.push(Diagnostic::error(Code::BadDestination, message, help).at(key.clone()));
            }
        }
        let copies = emr::hdfs_copies(desired, inputs);
        if let Some(cluster) = desired.cluster() {
            actual.emr.observe_details(world, cluster, &copies, &inputs.scripts).await?;
        } else if let Some(table) = desired.existing_cluster() {
            actual.emr.observe_existing(world, table, &copies).await?;
        }
        results::check(world, desired, inputs, &mut actual).await?;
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
