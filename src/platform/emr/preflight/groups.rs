//! Checks the security groups that the blueprint names.

use anyhow::Result;
use futures::future::try_join_all;

use super::{Findings, Preflight, once};
use crate::model::blueprint::Release;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::platform::emr::api::{GroupFilter, Reply};
use crate::platform::emr::groups::Link;
use crate::platform::emr::state::{Peer, Rule, SecurityGroup};

impl Preflight<'_> {
    /// Those that exist, by the key that names them.
    pub(super) async fn existing_groups(&self) -> Reply<&Vec<(KeyPath, SecurityGroup)>> {
        let reads = self.spec.fixed.named_groups().into_iter().map(|(key, id)| async move {
            Reply::Ok(self.client.security_groups(GroupFilter::Id(id)).await?.pop().map(|group| (key, group)))
        });
        once(&self.groups, async { Ok(try_join_all(reads).await?.into_iter().flatten().collect()) }).await
    }

    pub(super) async fn check_groups(&self, findings: &mut Findings) -> Result<()> {
        let groups = self.existing_groups().await?;
        let mut refuse = |key: &KeyPath, message: String| {
            let help = "name a security group of the subnet's VPC";
            findings.push(Diagnostic::error(Code::MissingSecurityGroup, message, help).at(key.clone()));
        };
        for (key, id) in self.spec.fixed.named_groups() {
            if groups.iter().all(|(_, found)| found.id != *id) {
                refuse(&key, format!("there is no {id} in {}", self.spec.region));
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
            .map(|range| (group_key("ssh_from"), "the primary group", Rule::tcp(22, Peer::Range(range.clone()))));
        let named = self.existing_groups().await?.iter();
        let named = named
            .flat_map(|(key, group)| group.ingress.iter().map(|rule| (key.clone(), group.id.as_str(), rule.clone())));
        let open: Vec<_> =
            ssh.chain(named).filter(|(.., rule)| rule.is_open_to_the_world() && rule.port_range().is_some()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let (is_private, permitted) =
            futures::join!(self.is_private(), self.client.read(|api| api.permitted_public_ports()));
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
            } else if key == group_key("ssh_from") {
                continue;
            } else {
                Diagnostic::warning(Code::OpenToWorld, message, "narrow the rule to your own addresses")
            };
            findings.push(problem.at(key));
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

fn group_key(key: &str) -> KeyPath {
    KeyPath::from("emr.security_groups").child(key)
}

/// An address range may well hold the nodes, so it gets the benefit of the doubt.
fn may_cover(rule: &Rule, needed: &Rule) -> bool {
    let has_port =
        rule.port_range().zip(needed.ports).is_some_and(|((first, last), (port, _))| (first..=last).contains(&port));
    has_port && (rule.peer == needed.peer || !matches!(rule.peer, Peer::Group(_)))
}
