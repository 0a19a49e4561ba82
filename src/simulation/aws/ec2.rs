//! Security groups. One cannot be deleted while a rule names it, or while a node's interface lingers in it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::Answer;
use crate::platform::emr::interface::{GroupFilter, MARK_TAG, Peer, Request, Rule, SecurityGroup, Tags};
use crate::simulation::blueprint::HOME_REGION;
use crate::simulation::cloud::{Cloud, Safeguard, State};
use crate::simulation::link::Link;

pub const VPC: &str = "vpc-1";
const LINGERING: Duration = Duration::from_secs(15);
const NOT_FOUND: &str = "InvalidGroup.NotFound";

#[derive(Default)]
pub struct Ec2 {
    groups: Vec<Group>,
    created: u32,
}

struct Group {
    name: String,
    listed_at: Timestamp,
    seen: SecurityGroup,
}

impl Ec2 {
    /// With a group of another stack's.
    pub fn shared() -> Self {
        let mut ec2 = Self::default();
        ec2.add(HOME_REGION, "theirs", Tags::from([(MARK_TAG.to_owned(), "v1-other".to_owned())]), Timestamp::MIN);
        ec2
    }

    fn add(&mut self, region: &str, name: &str, tags: Tags, listed_at: Timestamp) -> String {
        self.created += 1;
        let (id, ingress, egress) = (format!("sg-{}", self.created), BTreeSet::new(), BTreeSet::new());
        let seen =
            SecurityGroup { region: region.to_owned(), id: id.clone(), vpc: VPC.to_owned(), tags, ingress, egress };
        self.groups.push(Group { name: name.to_owned(), listed_at, seen });
        id
    }

    pub fn list_all(&mut self, now: Timestamp) {
        self.groups.iter_mut().for_each(|group| group.listed_at = group.listed_at.min(now));
    }

    pub fn has(&self, id: &str) -> bool {
        self.groups.iter().any(|group| group.seen.id == id)
    }

    pub fn marked<'a>(&'a self, mark: &'a str) -> impl Iterator<Item = &'a SecurityGroup> {
        self.groups.iter().map(|group| &group.seen).filter(move |group| has_mark(group, mark))
    }

    pub fn describe(&self, cloud: &Cloud, region: &str, filter: GroupFilter<'_>) -> Vec<SecurityGroup> {
        let listed = self.groups.iter().filter(|group| group.seen.region == region && group.listed_at <= cloud.now());
        let is_chosen = |group: &&SecurityGroup| match filter {
            GroupFilter::Marked(mark) => has_mark(group, mark) || !cloud.has(Safeguard::Mark),
            GroupFilter::AnyMark => group.tags.contains_key(MARK_TAG),
            GroupFilter::Admitting(id) => admits(group, id),
            GroupFilter::Id(id) => group.id == id,
        };
        listed.map(|group| &group.seen).filter(is_chosen).cloned().collect()
    }

    /// EMR lets a cluster's two groups in to each other.
    pub fn link(&mut self, ids: [&String; 2]) {
        for group in self.groups.iter_mut().filter(|group| ids.contains(&&group.seen.id)) {
            let rule = |peer: &String| Rule { protocol: "-1".to_owned(), ports: None, peer: Peer::Group(peer.clone()) };
            group.seen.ingress.extend(ids.map(rule));
        }
    }
}

fn has_mark(group: &SecurityGroup, mark: &str) -> bool {
    group.tags.get(MARK_TAG).is_some_and(|tag| tag == mark)
}

fn admits(group: &SecurityGroup, id: &str) -> bool {
    group.ingress.iter().any(|rule| matches!(&rule.peer, Peer::Group(peer) if peer == id))
}

pub fn serve(link: &Link, state: &mut State, region: &str, request: &Request) -> Answer<Option<String>> {
    let cloud = &link.cloud;
    match request {
        Request::CreateGroup { name, tags, .. } => {
            if state.ec2.groups.iter().any(|group| group.name == *name && group.seen.region == region) {
                return Err("InvalidGroup.Duplicate");
            }
            // EC2's listings catch up sooner than EMR's.
            return Ok(Some(state.ec2.add(
                region,
                name,
                tags.clone(),
                cloud.now() + state.fault_rates.listing_lag / 5,
            )));
        }
        Request::Authorize { group, rules } => {
            let ingress = &mut changing(link, state, group)?.ingress;
            ingress.is_disjoint(rules).then(|| ingress.extend(rules.clone())).ok_or("InvalidPermission.Duplicate")?;
        }
        Request::Revoke { group, rules } => {
            let ingress = &mut changing(link, state, group)?.ingress;
            ingress.is_superset(rules).then(|| *ingress = &*ingress - rules).ok_or("InvalidPermission.NotFound")?;
        }
        Request::DeleteGroup { group: id } => {
            changing(link, state, id)?;
            let is_named = state.ec2.groups.iter().any(|other| other.seen.id != *id && admits(&other.seen, id));
            let is_in_use = state.emr.clusters.iter().map(|cluster| &cluster.seen).any(|cluster| {
                cluster.fixed.groups.iter().any(|ids| ids.primary == *id || ids.core == *id)
                    && cluster.ended_at.is_none_or(|end| cloud.now() < end + LINGERING)
            });
            if is_named || is_in_use {
                return Err("DependencyViolation");
            }
            state.ec2.groups.retain(|group| group.seen.id != *id);
        }
        other => panic!("no simulated blueprint calls for {other:?}"),
    }
    Ok(None)
}

fn changing<'a>(link: &Link, state: &'a mut State, id: &str) -> Answer<&'a mut SecurityGroup> {
    let cloud = &link.cloud;
    let group = state.ec2.groups.iter_mut().find(|group| group.seen.id == id && group.listed_at <= cloud.now());
    let group = &mut group.ok_or(NOT_FOUND)?.seen;
    state.ledger.touch(link.owns(group.tags.get(MARK_TAG).map(String::as_str)), || {
        format!("the security group {id} was changed")
    });
    Ok(group)
}
