//! Checks the subnets: their routes, and what their zones offer.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::{Findings, Preflight, RouteTable, S3Endpoint, Subnet, once};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::platform::emr::api::Reply;
use crate::platform::emr::nodes::NodeSet;
use crate::platform::emr::spec::ClusterSpec;

pub fn missing_subnet(spec: &ClusterSpec) -> Diagnostic {
    missing(spec, spec.fixed.subnets.first())
}

fn missing(spec: &ClusterSpec, subnet: Option<&String>) -> Diagnostic {
    let message = match subnet {
        Some(subnet) => format!("there is no {subnet} in {}", spec.region),
        None => format!("{} has no default subnet to launch in", spec.region),
    };
    let help = "set `subnet` to a subnet of this account and region";
    Diagnostic::error(Code::MissingSubnet, message, help).at(spec.fixed.subnet_key())
}

impl Preflight<'_> {
    /// The subnets that EMR may launch in. They are all in one VPC, and there is at least one.
    pub(super) async fn subnets(&self) -> Result<&[Subnet]> {
        let subnets = self.read_subnets().await?;
        ensure!(!subnets.is_empty(), "there is no subnet");
        Ok(subnets)
    }

    async fn read_subnets(&self) -> Reply<&Vec<Subnet>> {
        once(&self.subnets, self.client.read(|api| api.subnets(&self.spec.fixed.subnets))).await
    }

    async fn route_tables(&self) -> Result<&[RouteTable]> {
        let vpc = &self.subnets().await?[0].vpc;
        Ok(once(&self.route_tables, self.client.read_all(|api, page| api.route_tables(vpc, page))).await?)
    }

    pub(super) async fn is_private(&self) -> Result<bool> {
        Ok(RouteTable::is_private(self.route_tables().await?, &self.subnets().await?[0].id))
    }

    pub(super) async fn check_subnet(&self, findings: &mut Findings) -> Result<()> {
        // The stack's own groups need a VPC, so their plan has reported that there is none.
        if self.spec.own_groups.is_some() && self.actual.vpc.is_none() {
            return Ok(());
        }
        let (named, found) = (&self.spec.fixed.subnets, self.read_subnets().await?);
        findings.extend((named.is_empty() && found.is_empty()).then(|| missing(self.spec, None)));
        let lacking = named.iter().filter(|id| found.iter().all(|subnet| subnet.id != **id));
        findings.extend(lacking.map(|id| missing(self.spec, Some(id))));
        let [first, others @ ..] = &found[..] else { return Ok(()) };
        let mut refuse = |other: &Subnet, difference: &str| {
            let message = format!("{} and {} {difference}", first.id, other.id);
            let help = "EMR chooses among subnets of one VPC that are all public or all private";
            findings.push(Diagnostic::error(Code::MissingSubnet, message, help).at("emr.subnets"));
        };
        for other in others.iter().filter(|_| !named.is_empty()) {
            if other.vpc != first.vpc {
                refuse(other, "are in different VPCs");
            } else if RouteTable::is_private(self.route_tables().await?, &other.id) != self.is_private().await? {
                refuse(other, "are a public subnet and a private one");
            }
        }
        Ok(())
    }

    /// Without one, the nodes bill until their download of the first bootstrap action has timed out.
    pub(super) async fn check_route_to_s3(&self, findings: &mut Findings) -> Result<()> {
        let (subnets, tables) = (self.subnets().await?, self.route_tables().await?);
        let vpc = &subnets[0].vpc;
        let in_vpc = subnets.iter().filter(|subnet| subnet.vpc == *vpc);
        let routed = in_vpc.filter_map(|subnet| Some((subnet, RouteTable::of(tables, &subnet.id)?)));
        let closed = Vec::from_iter(routed.filter(|(_, table)| !table.has_internet_gateway && !table.has_other_exit));
        if closed.is_empty() {
            return Ok(());
        }
        let endpoints = self.client.read_all(|api, page| api.s3_endpoints(vpc, page)).await?;
        for (subnet, table) in closed {
            let serves_it = |endpoint: &S3Endpoint| match endpoint {
                S3Endpoint::Gateway(tables) => tables.contains(&table.id),
                S3Endpoint::Interface => true,
            };
            if !endpoints.iter().any(serves_it) {
                let region = &self.spec.region;
                let message = format!("{} is private and has no route to S3, where the store is", subnet.id);
                let help = format!(
                    "a gateway endpoint is free: aws ec2 create-vpc-endpoint --region {region} --vpc-id {vpc} \
                     --service-name com.amazonaws.{region}.s3 --route-table-ids {}",
                    table.id
                );
                findings.push(Diagnostic::error(Code::NoRouteToS3, message, help).at(self.spec.fixed.subnet_key()));
            }
        }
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
            futures::join!(read_zones, self.client.read_all(|api, page| api.offerings(&types, page)));
        let offerings = offerings?;
        let zones_of = |wanted: &str| -> BTreeSet<&str> {
            offerings.iter().filter(|(name, _)| name == wanted).map(|(_, zone)| zone.as_str()).collect()
        };
        let can_start = |set: &NodeSet, zone: &str| set.nodes.types().any(|name| zones_of(name).contains(zone));
        // A cluster lives in one zone. A launch is offered only the subnets that suit.
        let misfits = |zone: &&str| self.starting.iter().filter(|set| !can_start(set, zone)).count();
        let zone = zones?.into_iter().min_by_key(misfits).context("there is no subnet")?;
        let is_zone_certain = self.growing.is_some() || self.spec.fixed.subnets.len() == 1;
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
}
