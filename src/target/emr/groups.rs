//! The security groups that a stack owns: one for the primary node, and one for the rest.

use std::collections::BTreeSet;

use super::api::Request;
use super::observe::Actual;
use super::operation::Operation;
use super::spec::{ClusterSpec, ROLE_TAG};
use super::state::{Peer, Role, Rule, SecurityGroup};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Action, Change, Field, Plan};

const ADDRESS: &str = "emr.security_groups";
/// On this port EMR admits its own service, from address ranges that only it knows.
const SERVICE_PORT: i32 = 8443;

/// One group as it should be, and the group that is there for it already.
#[derive(Clone, Debug)]
pub struct GroupPlan {
    pub role: Role,
    pub existing: Option<String>,
    pub create: Request,
    authorize: BTreeSet<Rule>,
    revoke: BTreeSet<Rule>,
}

impl GroupPlan {
    pub fn rule_requests(&self, id: &str) -> impl Iterator<Item = Request> {
        let revoke =
            (!self.revoke.is_empty()).then(|| Request::Revoke { group: id.to_owned(), rules: self.revoke.clone() });
        let rules = self.authorize.clone();
        revoke.into_iter().chain((!rules.is_empty()).then(|| Request::Authorize { group: id.to_owned(), rules }))
    }
}

/// Groups that name each other cannot be deleted, so all such rules go before any group does.
pub fn deletion_requests(groups: &[SecurityGroup]) -> Vec<Request> {
    let revocations = groups.iter().filter_map(|group| {
        let rules: BTreeSet<Rule> =
            group.ingress.iter().filter(|rule| matches!(rule.peer, Peer::Group(_))).cloned().collect();
        (!rules.is_empty()).then(|| Request::Revoke { group: group.id.clone(), rules })
    });
    revocations.chain(groups.iter().map(|group| Request::DeleteGroup { group: group.id.clone() })).collect()
}

/// The stack's groups that the blueprint does not name as borrowed.
pub fn deletable<'a>(actual: &'a Actual, spec: Option<&ClusterSpec>) -> Vec<&'a SecurityGroup> {
    let borrowed = spec.and_then(|spec| spec.fixed.groups.as_ref());
    let is_borrowed = |id: &String| borrowed.is_some_and(|ids| [&ids.primary, &ids.core].contains(&id));
    actual.groups.iter().filter(|group| !is_borrowed(&group.id)).collect()
}

pub fn plan_deletion(plan: &mut Plan, groups: &[&SecurityGroup], reason: &str) {
    for region in groups.iter().map(|group| &group.region).collect::<BTreeSet<_>>() {
        let groups: Vec<SecurityGroup> =
            groups.iter().filter(|group| group.region == *region).copied().cloned().collect();
        let ids: Vec<&str> = groups.iter().map(|group| group.id.as_str()).collect();
        plan.changes.push(Change::new(Action::Delete, ADDRESS, format!("{} in {region}: {reason}", ids.join(" and "))));
        plan.operations.push(Operation::DeleteGroups(groups).within(region));
    }
}

/// Plans the groups for a cluster that is wanted.
pub fn plan(plan: &mut Plan, spec: &ClusterSpec, actual: &Actual) {
    let Some(ssh_from) = &spec.own_groups else {
        return plan_deletion(plan, &deletable(actual, Some(spec)), "the cluster no longer uses them");
    };
    if actual.account.is_some() && actual.vpc.is_none() {
        let message = match &spec.fixed.subnet {
            Some(subnet) => format!("there is no {subnet} in {}", spec.region),
            None => format!("{} has no default VPC to create security groups in", spec.region),
        };
        let problem = Diagnostic::error(Code::BadValue, message, "set `subnet` to a subnet of this account and region");
        return plan.diagnostics.push(problem.at("emr.subnet"));
    }
    let is_in_place = |group: &&SecurityGroup| group.region == spec.region && Some(&group.vpc) == actual.vpc.as_ref();
    let (in_place, misplaced): (Vec<_>, Vec<_>) = actual.groups.iter().partition(is_in_place);
    plan_deletion(plan, &misplaced, "the cluster moves to another network");

    let ssh = ssh_from.iter().map(|range| Rule {
        protocol: "tcp".to_owned(),
        ports: Some((22, 22)),
        peer: Peer::Range(range.clone()),
    });
    let mut fields = Vec::new();
    let groups =
        [(Role::Primary, ssh.collect()), (Role::Core, BTreeSet::new())].map(|(role, wanted): (_, BTreeSet<Rule>)| {
            let existing = in_place.iter().find(|group| group.tags.get(ROLE_TAG).is_some_and(|tag| tag == role.name()));
            let rules = existing.iter().flat_map(|group| &group.ingress);
            let present: BTreeSet<Rule> = rules.filter(|rule| !is_added_by_emr(rule, &in_place)).cloned().collect();
            if present != wanted {
                let shown = |rules: &BTreeSet<Rule>| rules.iter().map(Rule::to_string).collect::<Vec<_>>();
                fields.push(Field::new(
                    format!("{}.ingress", role.name()),
                    existing.map(|_| shown(&present)),
                    shown(&wanted),
                ));
            }
            let mut tags = spec.ownership.clone();
            tags.insert(ROLE_TAG.to_owned(), role.name().to_owned());
            let vpc = actual.vpc.clone().unwrap_or_else(|| "(the subnet's VPC)".to_owned());
            GroupPlan {
                role,
                existing: existing.map(|group| group.id.clone()),
                create: Request::CreateGroup { name: format!("{}-{}", spec.group_name_prefix, role.name()), vpc, tags },
                authorize: &wanted - &present,
                revoke: &present - &wanted,
            }
        });
    if groups.iter().any(|group| group.existing.is_none()) {
        plan.changes
            .push(Change::new(Action::Create, ADDRESS, "one for the primary node, one for the rest").with(fields));
    } else if !fields.is_empty() {
        plan.changes.push(Change::new(Action::Update, ADDRESS, "their rules differ from the blueprint").with(fields));
    }
    plan.operations.push(Operation::PrepareGroups(groups.into()).within(&spec.region));
}

fn is_added_by_emr(rule: &Rule, own: &[&SecurityGroup]) -> bool {
    let is_service_port = rule.protocol == "tcp" && rule.ports == Some((SERVICE_PORT, SERVICE_PORT));
    match &rule.peer {
        Peer::Group(peer) => is_service_port || own.iter().any(|group| group.id == *peer),
        Peer::PrefixList(_) => is_service_port,
        Peer::Range(range) => is_service_port && !range.ends_with("/0"),
    }
}
