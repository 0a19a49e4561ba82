//! Holds the nodes against EC2's vCPU quotas, less what the rest of the account is running.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;

use super::{Findings, Instance, Preflight};
use crate::model::blueprint::Market;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::platform::emr::nodes::NodeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Quota {
    code: &'static str,
    family: &'static str,
    market: Market,
}

impl Quota {
    fn of(instance_type: &str, market: Market) -> Option<Self> {
        let (family, on_demand, spot) = match instance_type.split(|c: char| !c.is_ascii_alphabetic()).next()? {
            "g" | "gr" | "vt" => ("G and VT", "L-DB2E81BA", "L-3819A6DF"),
            "p" if market == Market::Spot && instance_type.starts_with("p5") => ("P5", "L-417A185B", "L-C4BD4855"),
            "p" => ("P", "L-417A185B", "L-7212CCBC"),
            "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => {
                ("Standard", "L-1216C47A", "L-34B43A08")
            }
            _ => return None,
        };
        Some(Self { code: if market == Market::Spot { spot } else { on_demand }, family, market })
    }
}

/// In vCPUs.
#[derive(Clone, Copy, Default)]
struct Account {
    limit: u32,
    /// By instances that are not the stack's.
    in_use: u32,
    /// By the cluster's nodes, so far.
    planned: u32,
}

impl Account {
    fn free(self) -> u32 {
        self.limit.saturating_sub(self.in_use + self.planned)
    }
}

/// The ways to buy a set's nodes, the preferred one first.
fn purchases(set: &NodeSet) -> impl Iterator<Item = (&String, Market)> {
    let markets = [set.nodes.market].into_iter().chain(set.nodes.on_demand_fallback.map(|_| Market::OnDemand));
    markets.flat_map(|market| set.nodes.types().map(move |name| (name, market)))
}

impl Preflight<'_> {
    pub(super) async fn check_quotas(&self, findings: &mut Findings) -> Result<()> {
        let mixed = self.starting.iter().filter(|set| set.pool.on_demand_count > 0).flat_map(|set| set.nodes.types());
        let wanted =
            self.starting.iter().flat_map(|set| purchases(set)).chain(mixed.map(|name| (name, Market::OnDemand)));
        let quotas: BTreeSet<Quota> = wanted.filter_map(|(name, market)| Quota::of(name, market)).collect();
        let (instances, limits) = futures::join!(
            self.client.read_all(|api, page| api.running_instances(page)),
            join_all(quotas.iter().map(|quota| self.client.read(|api| api.ec2_quota(quota.code))))
        );
        // A quota that is too small with nothing in use is too small, so the check goes on with what it has.
        let mut gaps = Vec::new();
        let instances = instances.map_err(|error| gaps.push(error.into())).unwrap_or_default();
        let mut accounts = BTreeMap::new();
        for (quota, limit) in quotas.into_iter().zip(limits) {
            match limit
                .map_err(anyhow::Error::from)
                .and_then(|limit| limit.with_context(|| format!("{} has no value", quota.code)))
            {
                Ok(limit) => drop(accounts.insert(
                    quota,
                    Account { limit: limit as u32, in_use: self.in_use(quota, &instances), planned: 0 },
                )),
                Err(error) => gaps.push(error),
            }
        }

        // Nodes that are there already come first, and those that have a choice last.
        let is_starting = |set: &NodeSet| self.starting.iter().any(|starting| starting.pool.name == set.pool.name);
        let mut sets: Vec<&NodeSet> = self.spec.populated_sets().collect();
        sets.sort_by_key(|set| (is_starting(set), purchases(set).count()));
        for set in sets {
            match self.place(set, &mut accounts) {
                _ if !is_starting(set) => {}
                Ok(problem) => findings.extend(problem),
                Err(gap) => gaps.push(gap),
            }
        }
        gaps.into_iter().next().map_or(Ok(()), Err)
    }

    fn vcpus(&self, instance_type: &str) -> Option<u32> {
        self.actual.catalogue.instance_type(instance_type).map(|known| known.hardware.vcpus).filter(|&vcpus| vcpus > 0)
    }

    /// The stack's own nodes are left out: they either stay and are planned, or end before new ones start.
    fn in_use(&self, quota: Quota, instances: &[Instance]) -> u32 {
        let is_own =
            |instance: &&Instance| self.actual.clusters.iter().any(|own| instance.cluster.as_ref() == Some(&own.id));
        let counted =
            instances.iter().filter(|instance| Quota::of(&instance.instance_type, instance.market) == Some(quota));
        counted
            .filter(|instance| !is_own(instance))
            .filter_map(|instance| instance.vcpus.or_else(|| self.vcpus(&instance.instance_type)))
            .sum()
    }

    /// Takes a set's vCPUs from the accounts, and objects unless its preferred purchase has room for all of it.
    fn place(&self, set: &NodeSet, accounts: &mut BTreeMap<Quota, Account>) -> Result<Option<Diagnostic>> {
        let [on_demand, rest] = set.pool.targets();
        let on_demand =
            self.place_part(set, on_demand, set.nodes.types().map(|name| (name, Market::OnDemand)), accounts)?;
        let rest = self.place_part(set, rest, purchases(set), accounts)?;
        Ok(on_demand.into_iter().chain(rest).max_by_key(Diagnostic::is_error))
    }

    /// `unplaced` is in units of weight.
    fn place_part<'a>(
        &self,
        set: &NodeSet,
        mut unplaced: u32,
        purchases: impl Iterator<Item = (&'a String, Market)>,
        accounts: &mut BTreeMap<Quota, Account>,
    ) -> Result<Option<Diagnostic>> {
        let mut shortfall = None;
        for (name, market) in purchases {
            if unplaced == 0 {
                break;
            }
            let quota =
                Quota::of(name, market).with_context(|| format!("gpuplan does not know the quota of {name}"))?;
            let vcpus = self.vcpus(name).with_context(|| format!("gpuplan does not know the size of {name}"))?;
            let account = accounts.get_mut(&quota).ok_or_else(|| anyhow!("{} was not read", quota.code))?;
            let wanted = unplaced.div_ceil(set.pool.weight(name));
            let placed = wanted.min(account.free() / vcpus);
            if placed < wanted {
                shortfall.get_or_insert_with(|| self.explain(wanted, name, quota, vcpus, *account));
            }
            account.planned += placed * vcpus;
            unplaced = unplaced.saturating_sub(placed * set.pool.weight(name));
        }
        Ok(shortfall.map(|(message, help)| match unplaced {
            0 => Diagnostic::warning(Code::VcpuQuota, format!("{message}, so they depend on a fallback"), help)
                .at(set.count_key()),
            _ => Diagnostic::error(Code::VcpuQuota, message, help).at(set.count_key()),
        }))
    }

    fn explain(&self, count: u32, name: &str, quota: Quota, vcpus: u32, account: Account) -> (String, String) {
        let (Quota { code, family, market }, Account { limit, in_use, planned }) = (quota, account);
        let region = &self.spec.region;
        let mut message = format!(
            "{count} x {name} need {} vCPUs, and the {market} quota for {family} instances in {region} is {limit}",
            count * vcpus
        );
        for (taken, by) in [(in_use, "other instances"), (planned, "this cluster's other nodes")] {
            message.extend((taken > 0).then(|| format!(", less {taken} for {by}")));
        }
        let help = format!(
            "use fewer nodes, or ask for more: aws service-quotas request-service-quota-increase --region {region} \
             --service-code ec2 --quota-code {code} --desired-value {}",
            in_use + planned + count * vcpus
        );
        (message, help)
    }
}
