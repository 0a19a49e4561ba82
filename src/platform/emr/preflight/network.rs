//! Checks the subnet, what its zone offers, and the security groups that the blueprint names.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;

use super::{Findings, Preflight, Subnet, once};
use crate::model::blueprint::Release;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::platform::emr::api::{GroupFilter, Reply};
use crate::platform::emr::groups::Link;
use crate::platform::emr::nodes::NodeSet;
use crate::platform::emr::spec::{ClusterSpec, GroupIds};
use crate::platform::emr::state::{Peer, Rule, SecurityGroup};

pub fn missing_subnet(spec: &ClusterSpec) -> Diagnostic {
    let message = match &spec.fixed.subnet {
        Some(subnet) => format!("there is no {subnet} in {}", spec.region),
        None => format!("{} has no default subnet to launch in", spec.region),
    };
    Diagnostic::error(Code::MissingSubnet, message, "set `subnet` to a subnet of this account and region")
        .at("emr.subnet")
}

pub fn group_key(key: &str) -> KeyPath {
    KeyPath::from("emr.security_groups").child(key)
}

impl Preflight<'_> {
    /// The subnets that EMR may launch in. They are all in one VPC, and there is at least one.
    pub(super) async fn subnets(&self) -> Result<&[Subnet]> {
        let subnets = self.read_subnets().await?;
        ensure!(!subnets.is_empty(), "there is no subnet");
        Ok(subnets)
    }

    async fn read_subnets(&self) -> Reply<&Vec<Subnet>> {
        once(&self.subnets, self.client.read(|api| api.subnets(self.spec.fixed.subnet.as_deref()))).await
    }

    /// Those that exist, by the key that names them.
    pub(super) async fn existing_groups(&self) -> Reply<&Vec<(&'static str, SecurityGroup)>> {
        let reads = self.spec.fixed.groups.iter().flat_map(GroupIds::by_key).map(|(key, id)| async move {
            Reply::Ok(self.client.security_groups(GroupFilter::Id(id)).await?.pop().map(|group| (key, group)))
        });
        once(&self.groups, async { Ok(try_join_all(reads).await?.into_iter().flatten().collect()) }).await
    }

    async fn is_private(&self) -> Result<bool> {
        let subnet = &self.subnets().await?[0];
        Ok(self.client.is_private(&subnet.id, &subnet.vpc).await?)
    }

    pub(super) async fn check_subnet(&self, findings: &mut Findings) -> Result<()> {
        // The stack's own groups need a VPC, so their plan has reported that there is none.
        let is_reported = self.spec.own_groups.is_some() && self.actual.vpc.is_none();
        findings.extend((!is_reported && self.read_subnets().await?.is_empty()).then(|| missing_subnet(self.spec)));
        Ok(())
    }

    pub(super) async fn check_offerings(&self, findings: &mut Findings) -> Result<()> {
        let types = Vec::from_iter(self.spec.instance_types());
        let read_zones = async {
            match self.growing {
                Some(cluster) => Ok(vec![cluster.zone.as_deref().context("EMR has not chosen a zone yet")?]),
                None => anyhow::Ok(self.subnets().await?.iter().map(|subnet| subnet.zone.as_str()).collect()),
            }
        };
        let (zones, offerings) =
            tokio::join!(read_zones, self.client.read_all(|api, page| api.offerings(&types, page)));
        let offerings = offerings?;
        let zones_of = |wanted: &str| -> BTreeSet<&str> {
            offerings.iter().filter(|(name, _)| name == wanted).map(|(_, zone)| zone.as_str()).collect()
        };
        let can_start = |set: &NodeSet, zone: &str| set.nodes.types().any(|name| zones_of(name).contains(zone));
        // A cluster lives in one zone. Without a subnet, EMR is free to take the best.
        let misfits = |zone: &&str| self.starting.iter().filter(|set| !can_start(set, zone)).count();
        let zone = zones?.into_iter().min_by_key(misfits).context("there is no subnet")?;
        let is_zone_certain = self.growing.is_some() || self.spec.fixed.subnet.is_some();
        for set in &self.starting {
            let Some((name, key)) = set.pool.types.first().filter(|(name, _)| !zones_of(name).contains(zone)) else {
                continue;
            };
            let help = match Vec::from_iter(zones_of(name)).join(", ") {
                elsewhere if elsewhere.is_empty() => {
                    format!("no zone of {} does: choose another type or region", self.spec.region)
                }
                elsewhere => format!("choose another type, or a subnet in {elsewhere}"),
            };
            if !can_start(set, zone) {
                let others = if set.nodes.fallback_types.is_empty() { "" } else { " or any of its fallback types" };
                let message = format!("{zone} does not offer {name}{others}");
                findings.push(Diagnostic::error(Code::TypeNotOffered, message, help).at(key.clone()));
            } else if is_zone_certain || zones_of(name).is_empty() {
                let message = format!("{zone} does not offer {name}, so these nodes will be of a fallback type");
                findings.push(Diagnostic::warning(Code::TypeNotOffered, message, help).at(key.clone()));
            }
        }
        Ok(())
    }

    pub(super) async fn check_groups(&self, findings: &mut Findings) -> Result<()> {
        let groups = self.existing_groups().await?;
        let mut refuse = |key: &str, message: String| {
            let help = "name a security group of the subnet's VPC";
            findings.push(Diagnostic::error(Code::MissingSecurityGroup, message, help).at(group_key(key)));
        };
        for (key, id) in self.spec.fixed.groups.iter().flat_map(GroupIds::by_key) {
            if groups.iter().all(|(found, _)| *found != key) {
                refuse(key, format!("there is no {id} in {}", self.spec.region));
            }
        }
        let vpc = &self.subnets().await?[0].vpc;
        for (key, group) in groups.iter().filter(|(_, group)| group.vpc != *vpc) {
            refuse(key, format!("{} is in {}, and the cluster in {vpc}", group.id, group.vpc));
        }
        Ok(())
    }

    pub(super) async fn check_public_access(&self, findings: &mut Findings) -> Result<()> {
        let ssh = self
            .spec
            .own_groups
            .iter()
            .flatten()
            .map(|range| ("ssh_from", "the primary group", Rule::tcp(22, Peer::Range(range.clone()))));
        let named = self.existing_groups().await?.iter();
        let named =
            named.flat_map(|(key, group)| group.ingress.iter().map(|rule| (*key, group.id.as_str(), rule.clone())));
        let open: Vec<_> =
            ssh.chain(named).filter(|(.., rule)| rule.is_open_to_the_world() && rule.port_range().is_some()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let (is_private, permitted) =
            tokio::join!(self.is_private(), self.client.read(|api| api.permitted_public_ports()));
        if is_private? {
            return Ok(());
        }
        let is_permitted = |ranges: &Vec<(i32, i32)>, (first, last): (i32, i32)| {
            (first..=last).all(|port| ranges.iter().any(|&(from, to)| (from..=to).contains(&port)))
        };
        for (key, group, rule) in open {
            let blocking = permitted.as_ref().ok().and_then(Option::as_ref);
            let message = format!("{group} admits {rule}");
            let problem = if blocking.zip(rule.port_range()).is_some_and(|(ranges, ports)| !is_permitted(ranges, ports))
            {
                let help = "EMR blocks public access, and would refuse the cluster: narrow or remove the rule";
                Diagnostic::error(Code::PublicAccess, message, help)
            } else if key == "ssh_from" {
                continue;
            } else {
                Diagnostic::warning(Code::OpenToWorld, message, "narrow the rule to your own addresses")
            };
            findings.push(problem.at(group_key(key)));
        }
        Ok(permitted.map(drop)?)
    }

    pub(super) async fn check_service_access(&self, findings: &mut Findings) -> Result<()> {
        let Some(ids) = &self.spec.fixed.groups else { return Ok(()) };
        let mut refuse = |message: &str, help: &str| {
            findings.push(Diagnostic::error(Code::ServiceAccess, message, help).at(group_key("service_access")));
        };
        match (self.is_private().await?, &ids.service_access) {
            (false, None) => {}
            (false, Some(_)) => {
                refuse("the subnet is public, where EMR takes no service-access group", "remove `service_access`")
            }
            (true, None) => refuse(
                "the subnet is private, where EMR needs a group for its service beside these",
                "add service_access = \"sg-…\", or remove `primary` and `core` to have gpuplan create all three",
            ),
            // From here on, EMR comes in through a VPC endpoint, and none of these rules applies.
            (true, Some(_)) if self.spec.version >= Release(8, 0) => {}
            (true, Some(id)) => {
                let Some((_, group)) = self.existing_groups().await?.iter().find(|(_, group)| group.id == *id) else {
                    return Ok(());
                };
                let is_needed = |link: &Link| !matches!(link, Link::FromPrimary) || self.spec.version >= Release(5, 30);
                let is_missing =
                    |link: &Link| !link.rules_of(group).iter().any(|rule| may_cover(rule, &link.rule(ids)));
                let missing: Vec<String> =
                    Link::ALL.into_iter().filter(is_needed).filter(is_missing).map(Link::describe).collect();
                if !missing.is_empty() {
                    refuse(
                        &format!("{id} lacks rules that EMR needs and does not add"),
                        &format!("allow {}", missing.join(", and ")),
                    );
                }
            }
        }
        Ok(())
    }
}

/// An address range may well hold the nodes, so it gets the benefit of the doubt.
fn may_cover(rule: &Rule, needed: &Rule) -> bool {
    let has_port =
        rule.port_range().zip(needed.ports).is_some_and(|((first, last), (port, _))| (first..=last).contains(&port));
    has_port && (rule.peer == needed.peer || !matches!(rule.peer, Peer::Group(_)))
}
