//! The security groups that a stack owns: one for the primary node, one for the rest and, in a private subnet, one
//! for EMR's service.

use std::collections::BTreeSet;

use super::api::Request;
use super::observe::Actual;
use super::operation::Operation;
use super::preflight::missing_subnet;
use super::spec::{ClusterSpec, GroupIds, ROLE_TAG};
use super::state::{Cluster, Peer, Rule, SecurityGroup};
use crate::model::blueprint::Release;
use crate::model::change::{Action, Change, Field};
use crate::model::diagnostic::{Code, Diagnostic, Unchecked};
use crate::platform::plan::Plan;

pub const ADDRESS: &str = "emr.security_groups";
/// On this port EMR admits its own service, from address ranges that only it knows.
const SERVICE_PORT: i32 = 8443;
/// From emr-5.30.0, the primary node calls the service back on this port.
const CALLBACK_PORT: i32 = 9443;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupRole {
    Primary,
    Core,
    ServiceAccess,
}

impl GroupRole {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Core => "core",
            Self::ServiceAccess => "service_access",
        }
    }

    fn is_played_by(self, group: &SecurityGroup) -> bool {
        group.tags.get(ROLE_TAG).is_some_and(|tag| tag == self.name())
    }
}

/// A rule that a service-access group needs. EMR adds none of them to a group that is not its own.
#[derive(Clone, Copy, Debug)]
pub enum Link {
    FromPrimary,
    ToPrimary,
    ToCore,
}

impl Link {
    pub const ALL: [Self; 3] = [Self::FromPrimary, Self::ToPrimary, Self::ToCore];

    pub fn rule(self, ids: &GroupIds) -> Rule {
        match self {
            Self::FromPrimary => Rule::tcp(CALLBACK_PORT, Peer::Group(ids.primary.clone())),
            Self::ToPrimary => Rule::tcp(SERVICE_PORT, Peer::Group(ids.primary.clone())),
            Self::ToCore => Rule::tcp(SERVICE_PORT, Peer::Group(ids.core.clone())),
        }
    }

    /// The rules of `group` that go in this direction.
    pub fn rules_of(self, group: &SecurityGroup) -> &BTreeSet<Rule> {
        if matches!(self, Self::FromPrimary) { &group.ingress } else { &group.egress }
    }

    pub fn describe(self) -> String {
        match self {
            Self::FromPrimary => format!("inbound tcp {CALLBACK_PORT} from the primary group"),
            Self::ToPrimary => format!("outbound tcp {SERVICE_PORT} to the primary group"),
            Self::ToCore => format!("outbound tcp {SERVICE_PORT} to the core group"),
        }
    }

    fn request(self, group: &str, ids: &GroupIds) -> Request {
        let (group, rules) = (group.to_owned(), BTreeSet::from([self.rule(ids)]));
        match self {
            Self::FromPrimary => Request::Authorize { group, rules },
            Self::ToPrimary | Self::ToCore => Request::AuthorizeEgress { group, rules },
        }
    }
}

/// One group as it should be, and the group that is there for it already.
#[derive(Clone, Debug)]
pub struct GroupPlan {
    pub role: GroupRole,
    pub existing: Option<String>,
    pub create: Request,
    authorize: BTreeSet<Rule>,
    revoke: BTreeSet<Rule>,
    links: Vec<Link>,
}

impl GroupPlan {
    pub fn rule_requests(&self, id: &str, ids: &GroupIds) -> Vec<Request> {
        let revoke =
            (!self.revoke.is_empty()).then(|| Request::Revoke { group: id.to_owned(), rules: self.revoke.clone() });
        let rules = self.authorize.clone();
        let authorize = (!rules.is_empty()).then(|| Request::Authorize { group: id.to_owned(), rules });
        revoke.into_iter().chain(authorize).chain(self.links.iter().map(|link| link.request(id, ids))).collect()
    }
}

/// `ids` are those of a plan's groups, which come in the order of [`GroupRole`].
pub fn group_ids(ids: &[String]) -> GroupIds {
    GroupIds { primary: ids[0].clone(), core: ids[1].clone(), service_access: ids.get(2).cloned() }
}

/// A group cannot be deleted while a rule names it. So inbound rules go first, then the one group with outbound ones.
pub fn deletion_requests(groups: &[SecurityGroup]) -> Vec<Request> {
    let revocations = groups.iter().filter_map(|group| {
        let rules: BTreeSet<Rule> =
            group.ingress.iter().filter(|rule| matches!(rule.peer, Peer::Group(_))).cloned().collect();
        (!rules.is_empty()).then(|| Request::Revoke { group: group.id.clone(), rules })
    });
    let (first, rest): (Vec<_>, Vec<_>) = groups.iter().partition(|group| GroupRole::ServiceAccess.is_played_by(group));
    revocations.chain(first.iter().chain(&rest).map(|group| Request::DeleteGroup { group: group.id.clone() })).collect()
}

/// The stack's groups that the blueprint does not name as existing ones.
pub fn deletable<'a>(actual: &'a Actual, spec: Option<&ClusterSpec>) -> Vec<&'a SecurityGroup> {
    let named = spec.map(|spec| spec.fixed.named_groups()).unwrap_or_default();
    let is_existing = |id: &String| named.iter().any(|(_, named_id)| *named_id == id);
    actual.groups.iter().filter(|group| !is_existing(&group.id)).collect()
}

pub fn plan_deletion(plan: &mut Plan, groups: &[&SecurityGroup], reason: &str) {
    for region in groups.iter().map(|group| &group.region).collect::<BTreeSet<_>>() {
        let groups: Vec<SecurityGroup> =
            groups.iter().filter(|group| group.region == *region).copied().cloned().collect();
        let ids: Vec<&str> = groups.iter().map(|group| group.id.as_str()).collect();
        plan.changes.push(Change::new(Action::Delete, ADDRESS, format!("{} in {region}: {reason}", ids.join(" and "))));
        plan.add(Operation::DeleteGroups(groups).within(region));
    }
}

/// Plans the groups for a cluster that is wanted.
pub fn plan(plan: &mut Plan, spec: &ClusterSpec, actual: &Actual, kept: Option<&Cluster>) {
    let Some(ssh_from) = &spec.own_groups else {
        return plan_deletion(plan, &deletable(actual, Some(spec)), "the cluster no longer uses them");
    };
    if actual.account.is_some() && actual.vpc.is_none() {
        return plan.diagnostics.push(missing_subnet(spec));
    }
    let is_in_place = |group: &&SecurityGroup| group.region == spec.region && Some(&group.vpc) == actual.vpc.as_ref();
    let (in_place, misplaced): (Vec<_>, Vec<_>) = actual.groups.iter().partition(is_in_place);
    plan_deletion(plan, &misplaced, "the cluster moves to another network");

    let existing = |role: GroupRole| in_place.iter().copied().find(|group| role.is_played_by(group));
    let mut roles = vec![GroupRole::Primary, GroupRole::Core];
    let has_service_group = existing(GroupRole::ServiceAccess).is_some();
    roles.extend(is_private(plan, spec, actual, kept).unwrap_or(has_service_group).then_some(GroupRole::ServiceAccess));
    let known_ids = existing(GroupRole::Primary).zip(existing(GroupRole::Core));
    let known_ids = known_ids.map(|(primary, core)| group_ids(&[primary.id.clone(), core.id.clone()]));

    let mut fields = Vec::new();
    let mut groups = Vec::new();
    for role in roles {
        let existing = existing(role);
        let ranges = ssh_from.iter().filter(|_| role == GroupRole::Primary);
        let wanted: BTreeSet<Rule> = ranges.map(|range| Rule::tcp(22, Peer::Range(range.clone()))).collect();
        let rules = existing.iter().flat_map(|group| &group.ingress);
        let present: BTreeSet<Rule> = rules.filter(|rule| !is_added_by_emr(rule, &in_place)).cloned().collect();
        if present != wanted {
            let shown = |rules: &BTreeSet<Rule>| rules.iter().map(Rule::to_string).collect::<Vec<_>>();
            let path = format!("{}.ingress", role.name());
            fields.push(Field::new(path, existing.map(|_| shown(&present)), shown(&wanted)));
        }
        let is_present = |link: &Link| {
            existing.zip(known_ids.as_ref()).is_some_and(|(group, ids)| link.rules_of(group).contains(&link.rule(ids)))
        };
        let links: Vec<Link> =
            Link::ALL.into_iter().filter(|link| role == GroupRole::ServiceAccess && !is_present(link)).collect();
        let described: Vec<String> = links.iter().map(|link| link.describe()).collect();
        fields.extend((!links.is_empty()).then(|| Field::set("service_access.rules", described)));

        let mut tags = spec.ownership.clone();
        tags.insert(ROLE_TAG.to_owned(), role.name().to_owned());
        let vpc = actual.vpc.clone().unwrap_or_else(|| "(the subnet's VPC)".to_owned());
        groups.push(GroupPlan {
            role,
            existing: existing.map(|group| group.id.clone()),
            create: Request::CreateGroup { name: format!("{}-{}", spec.group_name_prefix, role.name()), vpc, tags },
            authorize: &wanted - &present,
            revoke: &present - &wanted,
            links,
        });
    }
    if groups.iter().any(|group| group.existing.is_none()) {
        let third = if groups.len() > 2 { ", and one for EMR's service, since the subnet is private" } else { "" };
        let reason = format!("one for the primary node, one for the rest{third}");
        plan.changes.push(Change::new(Action::Create, ADDRESS, reason).with(fields));
    } else if !fields.is_empty() {
        plan.changes.push(Change::new(Action::Update, ADDRESS, "their rules differ from the blueprint").with(fields));
    }
    plan.add(Operation::PrepareGroups(groups).within(&spec.region));
}

/// A running cluster keeps the groups that it was launched with, whatever has become of its subnet's routes.
fn is_private(plan: &mut Plan, spec: &ClusterSpec, actual: &Actual, kept: Option<&Cluster>) -> Option<bool> {
    if let Some(cluster) = kept {
        return cluster.fixed.groups.as_ref().map(|ids| ids.service_access.is_some());
    }
    if actual.is_subnet_private == Some(Ok(true)) && spec.version >= Release(8, 0) {
        let message = format!(
            "in a private subnet {} needs a VPC endpoint, which gpuplan's own groups do not suit",
            spec.release
        );
        let help = "name groups that are set up for it, or leave out [emr.security_groups] and [emr.iam]";
        plan.diagnostics.push(Diagnostic::error(Code::ServiceAccess, message, help).at(spec.fixed.subnet_key()));
    }
    let unread = |cause: &String| {
        let reason = format!("whether the subnet is private, and so needs a service-access group: {cause}");
        plan.unchecked.push(Unchecked { code: "service-access", reason });
    };
    actual.is_subnet_private.as_ref().map_or(Some(false), |read| read.as_ref().map_err(unread).ok().copied())
}

fn is_added_by_emr(rule: &Rule, own: &[&SecurityGroup]) -> bool {
    let is_service_port = rule.protocol == "tcp" && rule.ports == Some((SERVICE_PORT, SERVICE_PORT));
    match &rule.peer {
        Peer::Group(peer) => is_service_port || own.iter().any(|group| group.id == *peer),
        Peer::PrefixList(_) => is_service_port,
        Peer::Range(range) => is_service_port && !range.ends_with("/0"),
    }
}
