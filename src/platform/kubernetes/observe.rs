//! Finds what carries the stack's mark, in every namespace that the stack has used.

use super::turns::read_quota;
use crate::util::quantity::Amounts;
use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::Value as Json;

use super::api::{Kind, Reply, Selector};
use super::client::{Client, decode};
use super::names::{MARK_LABEL, RUN_LABEL, timer_name};
use super::places::Note;
use super::spec::Spec;
use super::state::{BatchJob, Metadata};
use crate::model::run::Place;
use crate::platform::World;
use crate::store::Records;
use crate::util::unread::Unread;

#[derive(Debug, Default)]
pub struct Actual {
    /// The blueprint's own namespace. It is unknown offline.
    pub here: Option<Site>,
    pub elsewhere: Vec<Site>,
    /// Other places that the stack has used, and why each cannot be read.
    pub out_of_reach: Vec<(Place, String)>,
}

#[derive(Debug, Default)]
pub struct Site {
    pub place: Place,
    /// The store's notes that lead here.
    pub notes: Vec<Note>,
    /// The stack's own, but for the namespace.
    pub objects: Vec<Found>,
    /// Kinds that the caller may not list. The namespace is among them if it, or all that it holds, could not be read.
    pub unseen: BTreeSet<Kind>,
    pub lacks_volcano: bool,
    /// Of the blueprint's queue, as far as it is known.
    pub quota: Amounts,
    /// It admits only pods that meet the restricted Pod Security level.
    pub is_restricted: bool,
    pub namespace: Namespace,
}

#[derive(Debug, Default)]
pub enum Namespace {
    #[default]
    Missing,
    /// Or one that the caller may not read, and so cannot have created.
    Existing,
    Terminating,
    /// With a reason not to delete it, which is looked for only if the stack is leaving.
    Own(Box<Found>, Option<String>),
}

#[derive(Clone, Debug)]
pub struct Found {
    pub kind: Kind,
    pub metadata: Metadata,
    pub body: Json,
}

impl Found {
    pub fn new(kind: Kind, body: Json) -> Result<Self> {
        Ok(Self { kind, metadata: decode(body["metadata"].clone())?, body })
    }

    fn is_timer(&self) -> bool {
        self.kind == Kind::Job
            && self.metadata.label(RUN_LABEL).is_some_and(|run| timer_name(run) == self.metadata.name)
    }

    /// As opposed to the Job that is only its PodGroup's timer.
    pub fn is_attempts_job(&self) -> bool {
        self.kind == Kind::Job && !self.is_timer()
    }

    /// It keeps an attempt's place in a Volcano Queue.
    pub fn is_in_queue(&self) -> bool {
        self.kind == Kind::PodGroup || self.is_timer()
    }

    pub fn is_finished_job(&self) -> bool {
        self.is_attempts_job() && decode(self.body.clone()).is_ok_and(|job: BatchJob| job.is_finished())
    }
}

impl Actual {
    /// A finished Job costs nothing, and may be all that knows its outcome. It stays, with what leads to it.
    pub fn spare_finished_jobs(&mut self) {
        for site in self.here.iter_mut().chain(&mut self.elsewhere) {
            if site.objects.extract_if(.., |found| found.is_finished_job()).count() > 0 {
                (site.namespace, site.notes) = (Namespace::Existing, Vec::new());
            }
        }
    }
}

impl Site {
    pub fn is_at(&self, place: &Place) -> bool {
        let is_same = |own: &Place| (&own.server, &own.namespace) == (&place.server, &place.namespace);
        is_same(&self.place) || self.notes.iter().any(|note| is_same(&note.place))
    }

    pub fn hidden_kind(&self) -> Option<Kind> {
        self.unseen.iter().copied().find(|&kind| self.may_hide(kind))
    }

    /// Whether the stack may have objects of this kind here that nothing would delete.
    pub fn may_hide(&self, kind: Kind) -> bool {
        let goes_whole =
            matches!(self.namespace, Namespace::Missing | Namespace::Terminating | Namespace::Own(_, None));
        self.unseen.contains(&kind) && self.was_sent(kind) && !(goes_whole && kind.is_namespaced())
    }

    pub fn was_sent(&self, kind: Kind) -> bool {
        self.notes.iter().any(|note| note.kinds.contains(&kind))
    }
}

pub async fn observe(
    world: &World,
    records: &Records<'_>,
    spec: Option<&Spec>,
    is_leaving: bool,
    unread: &mut Unread,
) -> Actual {
    let here = spec.map(|spec| world.kubernetes.locate(spec.table.context.as_deref(), &spec.table.namespace));
    let mut sites = Vec::from_iter(unread.note(here.transpose()).map(|place| Site { place, ..Site::default() }));
    let has_here = !sites.is_empty();
    let mut actual = Actual::default();
    for noted in unread.note(Note::read_all(records).await) {
        match world.kubernetes.recognise(&noted.place) {
            None => actual.out_of_reach.push((noted.place, "this kubeconfig does not lead there".to_owned())),
            Some(place) => match sites.iter_mut().find(|site| site.is_at(&place)) {
                Some(site) => site.notes.push(noted),
                None => sites.push(Site { place, notes: vec![noted], ..Site::default() }),
            },
        }
    }
    let mut servers = BTreeSet::new();
    for (index, mut site) in sites.into_iter().enumerate() {
        let (is_here, place) = (has_here && index == 0, site.place.clone());
        // Queues belong to the cluster, so only its first namespace counts them.
        let read = site.read(world, servers.insert(place.server.clone()), is_leaving || !is_here).await;
        match read {
            Ok(()) if is_here => {
                if let Some((spec, client)) = spec.filter(|_| !is_leaving).zip(world.kubernetes.of(&place).await.ok()) {
                    site.quota = read_quota(&client, spec).await.unwrap_or_default();
                }
                actual.here = Some(site);
            }
            Ok(()) => actual.elsewhere.push(site),
            // A cluster that the stack has left may well be gone, and must not hold up its work on the new one.
            Err(error) if !is_here && !is_leaving => actual.out_of_reach.push((place, format!("{error:#}"))),
            Err(error) => unread.note(Err::<(), _>(error).with_context(|| format!("cannot read {place}"))),
        }
    }
    actual
}

impl Site {
    async fn read(&mut self, world: &World, with_queues: bool, is_leaving: bool) -> Result<()> {
        let (client, mark) = (world.kubernetes.of(&self.place).await?, world.stack.mark());
        let name = &self.place.namespace;
        let kinds = Kind::OF_A_RUN.into_iter().chain(Kind::OF_THE_ACCOUNT).chain([Kind::Queue]);
        let lists = kinds.map(|kind| {
            let list = client.list::<Json>(kind.within(name), Selector::Label(MARK_LABEL, &mark));
            async move { (kind, list.await) }
        });
        let (lists, namespace) =
            futures::join!(join_all(lists), client.get::<Json>(Kind::Namespace.everywhere(), name));
        for (kind, list) in lists {
            match list {
                Err(error) if error.is_forbidden() && kind != Kind::Job => drop(self.unseen.insert(kind)),
                Err(error) if error.is_not_found() && matches!(kind, Kind::PodGroup | Kind::Queue) => {
                    self.lacks_volcano = true
                }
                Ok(_) if kind == Kind::Queue && !with_queues => {}
                list => {
                    for body in list? {
                        self.objects.push(Found::new(kind, body)?);
                    }
                }
            }
        }
        let is_restricted =
            |body: &Json| body["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted";
        self.is_restricted = namespace.iter().flatten().any(is_restricted);
        self.namespace = match namespace {
            Err(error) if error.is_forbidden() => {
                self.unseen.insert(Kind::Namespace);
                Namespace::Existing
            }
            reply => match reply?.map(|body| Found::new(Kind::Namespace, body)).transpose()? {
                None => Namespace::Missing,
                Some(found) if found.metadata.deletion_timestamp.is_some() => Namespace::Terminating,
                Some(found) if found.metadata.label(MARK_LABEL) != Some(&mark) => Namespace::Existing,
                Some(found) if is_leaving => {
                    let reason = reason_to_keep(&client, name, &mark).await.unwrap_or_else(|error| {
                        self.unseen.insert(Kind::Namespace);
                        Some(format!("gpuplan cannot see all that it holds ({error})"))
                    });
                    Namespace::Own(found.into(), reason)
                }
                Some(found) => Namespace::Own(found.into(), None),
            },
        };
        Ok(())
    }
}

/// Deleting a namespace deletes all that is in it, whoever put it there.
async fn reason_to_keep(client: &Client, namespace: &str, mark: &str) -> Reply<Option<String>> {
    let contents = client.contents(namespace).await?;
    let contents: Vec<(String, Metadata)> =
        contents.into_iter().map(|(kind, metadata)| (kind, decode(metadata).unwrap_or_default())).collect();
    let uids: BTreeSet<&String> = contents.iter().map(|(_, metadata)| &metadata.uid).collect();
    let foreign = contents.iter().filter_map(|(kind, metadata)| {
        // What has an owner in here is judged by that owner.
        let follows_another = metadata.owner_references.iter().any(|owner| uids.contains(&owner.uid));
        let is_automatic = matches!(
            (kind.as_str(), metadata.name.as_str()),
            ("Event", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
        );
        let is_foreign = !is_automatic && !follows_another && metadata.label(MARK_LABEL) != Some(mark);
        is_foreign.then(|| format!("{kind} {}", metadata.name))
    });
    let foreign: BTreeSet<String> = foreign.collect();
    let others = if foreign.len() > 1 { format!(" and {} more", foreign.len() - 1) } else { String::new() };
    Ok(foreign.first().map(|first| format!("it holds what is not this stack's: {first}{others}")))
}
