//! The cost of an EMR cluster: for each node, its instance, EMR's fee and its volumes.

use std::collections::BTreeSet;

use super::catalogue::Catalogue;
use super::prices::{Prices, Pricing, Product};
use super::state::Role;
use super::{ClusterSpec, NodeSet, catalogue};
use crate::model::blueprint::{Duration, Market, Pool, Release};
use crate::model::cost::{Bound, Cost, Estimate, Line, Obstacle, known, largest, price, product, rounded};
use crate::model::diagnostic::KeyPath;

/// From when a node begins to bill until its first bootstrap action arms the deadline. AWS publishes no figure.
pub const START_UP_MINUTES: u32 = 10;
const HOURS_IN_A_MONTH: f64 = 730.0;
/// The data volumes that EMR chooses are gp2 or gp3, and this is the more expensive.
const DEFAULT_VOLUME_TYPE: &str = "gp2";
const MIN_DEFAULT_GIB: u32 = 32;
const DEFAULT_GIB_PER_VCPU: u32 = 16;

/// Every price that the estimate can use.
pub fn products(spec: &ClusterSpec) -> BTreeSet<Product> {
    let mut products =
        BTreeSet::from([DEFAULT_VOLUME_TYPE, root_volume_type(spec)].map(|kind| Product::Volume(kind.to_owned())));
    for NodeSet { nodes, .. } in spec.populated_sets() {
        products.extend(nodes.volumes.keys().map(|(kind, _)| Product::Volume(kind.clone())));
        for name in nodes.types() {
            products.extend([Product::OnDemand(name.clone()), Product::EmrFee(name.clone())]);
            products.extend((nodes.market == Market::Spot).then(|| Product::Spot(name.clone())));
        }
    }
    products
}

fn root_volume_type(spec: &ClusterSpec) -> &'static str {
    if spec.version >= Release(6, 15) { "gp3" } else { "gp2" }
}

pub fn estimate(spec: &ClusterSpec, catalogue: &Catalogue, quotes: &Pricing) -> Estimate {
    let pricer = Pricer { spec, catalogue, prices: Prices::new(&spec.region, quotes) };
    let sets: Vec<PricedSet> = spec.populated_sets().map(|set| pricer.set(set)).collect();
    let hours = billed_hours(spec);
    let hourly_usd: Bound = sets.iter().map(|set| set.most_expensive.clone()).sum();
    let gpus: Bound = sets.iter().map(|set| set.gpus.clone()).sum();
    let (total_usd, gpu_hours) = (product(&hours, &hourly_usd), product(&hours, &gpus));

    let mut basis = pricer.prices.sources();
    basis.extend([&hourly_usd, &hours].into_iter().filter_map(|bound| Some(bound.as_ref().err()?.message.clone())));
    let largest = largest(sets.iter().map(|set| (&set.key, &set.most_expensive)));
    let cost = Cost {
        hourly_usd: sets.iter().map(|set| set.line.hourly_usd).sum::<Option<f64>>().map(rounded),
        max_usd: known(&total_usd),
        gpu_hours: known(&gpu_hours),
        last_run_usd: None,
        lines: sets.into_iter().map(|set| set.line).collect(),
        basis: Some(basis.join("; ")),
    };
    let list_prices = quotes.list_prices();
    Estimate { cost, hourly_usd, total_usd, gpus, gpu_hours, largest, stranded: Vec::new(), list_prices }
}

/// The longest that the cluster can bill with no client watching.
pub fn billed_hours(spec: &ClusterSpec) -> Bound {
    let limit = spec.fixed.max_runtime.ok_or_else(Obstacle::no_deadline)?;
    if spec.protected == Some(true) {
        let message = "EMR keeps a protected cluster whose primary node has shut down, so its cost has no bound";
        return Err(Obstacle::new("emr.termination_protected", message, "remove the protection"));
    }
    // No node is bootstrapped until the primary and core nodes have come, and those that are there bill meanwhile.
    let awaited = spec.node_sets.iter().filter(|set| set.role != Role::Task);
    let wait = awaited.filter_map(NodeSet::spot_wait).max().map_or(0, Duration::seconds);
    // The nodes' deadline counts whole minutes.
    Ok(f64::from(wait.div_ceil(60) + START_UP_MINUTES + limit.seconds().div_ceil(60) + SHUTDOWN_MINUTES) / 60.0)
}

struct PricedSet {
    key: KeyPath,
    /// With the preferred type, at today's price.
    line: Line,
    /// With the most expensive type, at the most that its market may charge.
    most_expensive: Bound,
    gpus: Bound,
}

/// An hour of one node.
struct Node {
    ec2: f64,
    ec2_at_most: f64,
    on_demand: f64,
    is_at_spot_price: bool,
    fee: f64,
    ebs: f64,
    ebs_gib: u32,
}

struct Pricer<'a> {
    spec: &'a ClusterSpec,
    catalogue: &'a Catalogue,
    prices: Prices<'a>,
}

impl Pricer<'_> {
    fn set(&self, set: &NodeSet) -> PricedSet {
        let (pool, [on_demand, rest]) = (&set.pool, set.pool.targets());
        let nodes: Vec<_> = pool.types.iter().map(|(name, key)| self.node(set, name, key)).collect();
        let at_most = |target: u32, ec2: fn(&Node) -> f64| {
            let by_type = nodes.iter().zip(&pool.types).map(|(node, (name, _))| {
                let node = node.as_ref().map_err(Clone::clone)?;
                Ok((ec2(node) + node.fee + node.ebs) / f64::from(pool.weight(name)))
            });
            Ok(highest(by_type)? * f64::from(pool.most_units(target)))
        };
        let most_expensive: Bound =
            [at_most(on_demand, |node| node.on_demand), at_most(rest, |node| node.ec2_at_most)].into_iter().sum();
        let gpus = gpus_of(pool, self.catalogue);

        let preferred = nodes.first().and_then(|node| node.as_ref().ok());
        let [on_demand, rest] = [on_demand, rest].map(|target| target.div_ceil(pool.weight(&set.nodes.instance_type)));
        let hourly_usd = preferred.map(|node| {
            let of = |count: u32, ec2: f64| f64::from(count) * (ec2 + node.fee + node.ebs);
            rounded(of(on_demand, node.on_demand) + of(rest, node.ec2))
        });
        let mut detail = format!("{} x {}", on_demand + rest, set.nodes.instance_type);
        if let Some(node) = preferred {
            let market = match (set.nodes.market, node.is_at_spot_price) {
                (Market::OnDemand, _) => "EC2",
                (Market::Spot, true) => "spot",
                (Market::Spot, false) => "spot at most",
            };
            let [ec2, fee, ebs] = [node.ec2, node.fee, node.ebs].map(price);
            detail += &format!(", each: {market} {ec2}, EMR {fee}, {} GiB of EBS {ebs}", node.ebs_gib);
            detail.extend(
                (on_demand > 0).then(|| format!("; {on_demand} of them on demand, at {}", price(node.on_demand))),
            );
        }
        if let Some(most_expensive) = known(&most_expensive).filter(|&most_expensive| Some(most_expensive) > hourly_usd)
        {
            detail += &format!("; up to {} an hour in all", price(most_expensive));
        }
        let line = Line { subject: set.pool.key.to_string(), detail, hourly_usd };
        PricedSet { key: set.pool.key.clone(), line, most_expensive, gpus }
    }

    fn node(&self, set: &NodeSet, name: &str, key: &KeyPath) -> Result<Node, Obstacle> {
        let on_demand = self.price(&Product::OnDemand(name.to_owned()), name, key)?;
        let is_spot = set.nodes.market == Market::Spot;
        // The spot price never passes the on-demand one.
        let ceiling = set.nodes.max_price.filter(|_| is_spot).map_or(on_demand, |bid| bid.min(on_demand));
        let spot = is_spot.then(|| self.prices.of(&Product::Spot(name.to_owned()))).flatten();
        let can_fall_back = set.nodes.on_demand_fallback.is_some();
        // A bid below today's price gets no spot node.
        let spot = spot.filter(|&spot| spot <= ceiling);
        let ec2_at_most = if can_fall_back { on_demand } else { ceiling };

        let (mut ebs, mut ebs_gib) = (0.0, 0);
        for (kind, gib) in self.volumes(set, name, key)? {
            let monthly =
                self.price(&Product::Volume(kind.to_owned()), &format!("{kind} volumes"), &set.pool.key.child("ebs"))?;
            ebs += f64::from(gib) * monthly / HOURS_IN_A_MONTH;
            ebs_gib += gib;
        }
        let fee = self.price(&Product::EmrFee(name.to_owned()), name, key)?;
        Ok(Node {
            ec2: spot.unwrap_or(ec2_at_most),
            ec2_at_most,
            on_demand,
            is_at_spot_price: spot.is_some(),
            fee,
            ebs,
            ebs_gib,
        })
    }

    /// The GiB of each type: the root volume, then the blueprint's data volumes or EMR's own choice.
    fn volumes<'a>(&self, set: &'a NodeSet, name: &str, key: &KeyPath) -> Result<Vec<(&'a str, u32)>, Obstacle> {
        let release = self.spec.version;
        let root = self.spec.fixed.root_volume_gb.unwrap_or(if release >= Release(6, 10) { 15 } else { 10 });
        let mut volumes = vec![(root_volume_type(self.spec), root)];
        volumes.extend(set.nodes.volumes.iter().map(|((kind, gib), count)| (kind.as_str(), gib * count)));
        if set.nodes.volumes.is_empty() && !catalogue::has_instance_store(name) {
            let vcpus = self.catalogue.instance_type(name).ok_or_else(|| unknown_type(name, key))?.hardware.vcpus;
            let by_size = if release >= Release(5, 22) { vcpus * DEFAULT_GIB_PER_VCPU } else { 0 };
            volumes.push((DEFAULT_VOLUME_TYPE, by_size.max(MIN_DEFAULT_GIB)));
        }
        Ok(volumes)
    }

    fn price(&self, product: &Product, what: &str, key: &KeyPath) -> Bound {
        self.prices.of(product).ok_or_else(|| {
            let help = "plan with credentials that allow pricing:GetProducts, or choose another type";
            Obstacle::new(key.clone(), format!("no price is known for {what} in {}", self.prices.region), help)
        })
    }
}

/// If every node is of the type that has the most.
pub fn gpus_of(pool: &Pool, catalogue: &Catalogue) -> Bound {
    highest(pool.types.iter().map(|(name, key)| {
        let known = catalogue.instance_type(name).ok_or_else(|| unknown_type(name, key))?;
        let units: u32 = pool.targets().map(|target| pool.most_units(target)).iter().sum();
        Ok((f64::from(units) * f64::from(known.hardware.gpus) / f64::from(pool.weight(name))).floor())
    }))
}

fn unknown_type(name: &str, key: &KeyPath) -> Obstacle {
    let help = "plan with credentials that allow ec2:DescribeInstanceTypes, or choose another type";
    Obstacle::new(key.clone(), format!("the hardware of {name} is not known"), help)
}

/// Unknown if any is.
fn highest(bounds: impl IntoIterator<Item = Bound>) -> Bound {
    bounds.into_iter().try_fold(0.0, |highest: f64, bound| Ok(highest.max(bound?)))
}

/// EMR takes up to this long to end a cluster.
pub const SHUTDOWN_MINUTES: u32 = 5;
