//! Asks AWS, before nodes are started, about what would otherwise end the cluster minutes later.
//!
//! The checks run at once and for a few seconds at most. One that gets no answer is listed as unchecked: a caller may
//! well be allowed to launch a cluster and not to look at the account's quotas.

mod catalogue;
mod groups;
mod lookups;
mod named;
mod network;
mod quota;
mod roles;

use crate::model::diagnostic::KeyPath;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use tokio::sync::OnceCell;

pub use self::catalogue::read_catalogue;
pub use self::lookups::{
    Image, Instance, Lookups, ReleaseDescription, RouteTable, S3Endpoint, Subnet, TypeDescription,
};
pub use self::network::missing_subnet;
use super::api::Reply;
use super::client::Client;
use super::diff::growing_sets;
use super::nodes::NodeSet;
use super::observe::Actual;
use super::operation::{Operation, own_steps};
use super::plan::cluster_to_keep;
use super::spec::ClusterSpec;
use super::state::{Cluster, SecurityGroup};
use crate::model::diagnostic::{Diagnostic, Unchecked};
use crate::platform::World;
use crate::platform::plan::Plan;
use crate::platform::traits::Preflighted;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    Offerings,
    Quota,
    Roles,
    PassRole,
    ServiceLinkedRole,
    AllocationStrategy,
    ManagedPolicyTag,
    Subnet,
    RouteToS3,
    Groups,
    PublicAccess,
    ServiceAccess,
    KeyPair,
    Ami,
    SecurityConfiguration,
    Scripts,
}

impl Check {
    /// The checks that a launch of `spec` calls for: each with its code, and what it establishes.
    fn all_for(spec: &ClusterSpec) -> impl Iterator<Item = (Self, &'static str, &'static str)> {
        let fixed = &spec.fixed;
        let (borrows_roles, borrows_groups) = (spec.own_roles.is_none(), fixed.groups.is_some());
        let names_groups = !fixed.named_groups().is_empty();
        let has_strategy = spec.node_sets.iter().any(|set| set.has_strategy);
        let opens_ssh = spec.own_groups.iter().flatten().any(|range| range.ends_with("/0"));
        let has_remote_script = fixed.bootstrap.iter().any(|action| action.in_place().is_some());
        [
            (true, Self::Offerings, "type-not-offered", "that the zone offers the instance types"),
            (true, Self::Quota, "vcpu-quota", "that the account's vCPU quotas suffice"),
            (borrows_roles || fixed.auto_scaling_role.is_some(), Self::Roles, "missing-role", "that the roles exist"),
            (borrows_roles, Self::PassRole, "pass-role", "that the service role may pass the nodes' role"),
            (true, Self::ServiceLinkedRole, "service-linked-role", "that the account has EMR's service-linked role"),
            (
                borrows_roles && has_strategy,
                Self::AllocationStrategy,
                "allocation-strategy",
                "that the service role may use an allocation strategy",
            ),
            (
                borrows_roles,
                Self::ManagedPolicyTag,
                "managed-policy-tag",
                "that the network has the tag of EMR's v2 policy",
            ),
            (true, Self::Subnet, "missing-subnet", "that the subnet exists"),
            (!fixed.subnets.is_empty(), Self::RouteToS3, "no-route-to-s3", "that the subnet has a route to S3"),
            (names_groups, Self::Groups, "missing-security-group", "that the security groups exist"),
            (names_groups || opens_ssh, Self::PublicAccess, "public-access", "that EMR permits the open ports"),
            (borrows_groups, Self::ServiceAccess, "service-access", "that the security groups suit the subnet"),
            (fixed.key_name.is_some(), Self::KeyPair, "missing-key-pair", "that the key pair exists"),
            (fixed.ami.is_some(), Self::Ami, "unusable-ami", "that the AMI exists and suits the nodes"),
            (
                fixed.security_configuration.is_some(),
                Self::SecurityConfiguration,
                "missing-security-configuration",
                "that the security configuration exists",
            ),
            (
                has_remote_script,
                Self::Scripts,
                "bootstrap-script",
                "that the bootstrap scripts in S3 exist and can run",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, check, code, subject)| applies.then_some((check, code, subject)))
    }
}

pub fn unchecked_offline(spec: &ClusterSpec) -> impl Iterator<Item = Unchecked> {
    let account = spec.allowed_accounts.as_ref().map(|_| ("wrong-account", "that the account is an allowed one"));
    let checks = account.into_iter().chain(Check::all_for(spec).map(|(_, code, subject)| (code, subject)));
    checks.map(|(code, subject)| Unchecked { code, reason: format!("{subject}: a live plan checks this") })
}

/// Reads nothing unless the plan launches or grows a cluster.
pub async fn preflight(plan: &Plan, world: &World, spec: &ClusterSpec, actual: &Actual) -> Preflighted {
    let has = |is_chosen: fn(&Operation) -> bool| own_steps(plan).any(|(_, operation)| is_chosen(operation));
    let mut found = Preflighted::default();
    let (growing, starting) = match cluster_to_keep(spec, actual) {
        _ if has(|operation| matches!(operation, Operation::Launch { .. })) => (None, spec.populated_sets().collect()),
        Some(kept) if has(|operation| matches!(operation, Operation::Update { .. })) => {
            (Some(kept), growing_sets(spec, kept))
        }
        _ => (None, Vec::new()),
    };
    if starting.is_empty() {
        return found;
    }
    let client = &*world.emr.of(&spec.region);
    let (subnets, route_tables, groups, service_policies) = Default::default();
    let preflight = &Preflight {
        plan,
        world,
        client,
        spec,
        actual,
        growing,
        starting,
        subnets,
        route_tables,
        groups,
        service_policies,
    };
    let checks = Check::all_for(spec)
        .filter(|(check, ..)| growing.is_none() || matches!(check, Check::Offerings | Check::Quota));
    let outcomes = checks.map(|(check, code, subject)| async move {
        let mut findings = Vec::new();
        let outcome = with_timeout(Box::pin(preflight.run(check, &mut findings))).await;
        (findings, outcome.err().map(|cause| Unchecked { code, reason: format!("{subject}: {cause:#}") }))
    });
    for (findings, unchecked) in join_all(outcomes).await {
        found.diagnostics.extend(findings);
        found.unchecked.extend(unchecked);
    }
    found
}

pub async fn with_timeout<T, E: Into<anyhow::Error>>(read: impl Future<Output = Result<T, E>>) -> Result<T> {
    let answer = tokio::time::timeout(TIMEOUT, read).await;
    answer.map_err(|_| anyhow!("AWS did not answer within {} seconds", TIMEOUT.as_secs()))?.map_err(Into::into)
}

type Findings = Vec<Diagnostic>;

struct Preflight<'a> {
    plan: &'a Plan,
    world: &'a World,
    client: &'a Client,
    spec: &'a ClusterSpec,
    actual: &'a Actual,
    /// The cluster that gets the nodes, unless a new one does.
    growing: Option<&'a Cluster>,
    starting: Vec<&'a NodeSet>,
    // What several checks need is read once.
    subnets: OnceCell<Reply<Vec<Subnet>>>,
    route_tables: OnceCell<Reply<Vec<RouteTable>>>,
    groups: OnceCell<Reply<Vec<(KeyPath, SecurityGroup)>>>,
    service_policies: OnceCell<Reply<roles::ServicePolicies>>,
}

impl Preflight<'_> {
    /// What a check has found stands even if it then fails.
    async fn run(&self, check: Check, findings: &mut Findings) -> Result<()> {
        match check {
            Check::Offerings => {
                self.check_offerings(findings).await?;
                // One reason for a type is enough.
                if findings.iter().any(Diagnostic::is_error) { Ok(()) } else { self.check_support(findings).await }
            }
            Check::Quota => self.check_quotas(findings).await,
            Check::Roles => self.check_roles(findings).await,
            Check::PassRole => self.check_pass_role(findings).await,
            Check::ManagedPolicyTag => self.check_managed_policy_tag(findings).await,
            Check::ServiceLinkedRole => self.check_service_linked_role(findings).await,
            Check::AllocationStrategy => self.check_allocation_strategy(findings).await,
            Check::RouteToS3 => self.check_route_to_s3(findings).await,
            Check::Subnet => self.check_subnet(findings).await,
            Check::Groups => self.check_groups(findings).await,
            Check::PublicAccess => self.check_public_access(findings).await,
            Check::ServiceAccess => self.check_service_access(findings).await,
            Check::KeyPair => self.check_key_pair(findings).await,
            Check::Ami => self.check_ami(findings).await,
            Check::SecurityConfiguration => self.check_security_configuration(findings).await,
            Check::Scripts => self.check_scripts(findings).await,
        }
    }
}

async fn once<T>(cell: &OnceCell<Reply<T>>, read: impl Future<Output = Reply<T>>) -> Reply<&T> {
    cell.get_or_init(|| read).await.as_ref().map_err(Clone::clone)
}
