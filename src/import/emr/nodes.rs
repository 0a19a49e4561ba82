//! From instance groups, instance fleets or a bare count to `[emr.primary]`, `[emr.core]` and `[emr.task.NAME]`.

use serde_json::{Value as Json, json};

use super::fields::{Fields, scalar};
use crate::import::context::Context;
use crate::import::draft::{Draft, name_from, number, unique};
use crate::import::variables::MARK;

const RESERVATION: &str = "capacity_reservation";
const VOLUME_TYPES: [&str; 5] = ["gp3", "gp2", "st1", "sc1", "standard"];

/// In the order in which they are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Primary,
    Core,
    Task,
}

type ReadSet = fn(&mut Fields, &mut Context) -> Draft;

pub fn read(options: &mut Fields, draft: &mut Draft, context: &mut Context) {
    let mut sets = Vec::new();
    let readers: [(_, _, ReadSet); 2] =
        [("--instance-groups", "InstanceGroupType", group), ("--instance-fleets", "InstanceFleetType", fleet)];
    for (option, role_field, read_set) in readers {
        for mut fields in options.tables(option) {
            context.line = fields.line;
            let role = fields.text(role_field).map(|role| context.variables.expand(&role).to_uppercase());
            let role = match role.as_deref() {
                Some("MASTER") => Some(Role::Primary),
                Some("CORE") => Some(Role::Core),
                Some("TASK") => Some(Role::Task),
                _ => None,
            };
            match role.filter(|role| *role == Role::Task || sets.iter().all(|(other, _)| other != role)) {
                Some(role) => {
                    let mut set = read_set(&mut fields, context);
                    set.set(&[], "name", fields.text("Name"));
                    sets.push((role, set));
                    fields.finish(context);
                }
                None => fields.leave_out(&format!("{role_field} is MASTER or CORE, once each, or TASK"), context),
            }
        }
    }
    context.line = options.line;
    if sets.is_empty() {
        sets = uniform(options, context);
    }
    sets.sort_by_key(|(role, _)| *role);
    let mut task_names = Vec::new();
    for (role, mut set) in sets {
        // Each fleet has its own, where a blueprint has one for the cluster.
        if let Some(own) = set.remove(&[], RESERVATION) {
            match draft.get(&["emr"], RESERVATION).filter(|first| **first != own) {
                Some(_) => {
                    context.leave_out(&scalar(&own).unwrap_or_default(), "a cluster has one capacity reservation")
                }
                None => draft.set(&["emr"], RESERVATION, own),
            }
        }
        match role {
            Role::Primary => {
                if let Some(count) = set.remove(&[], "count").filter(|count| *count != 1) {
                    let count = scalar(&count).unwrap_or_default();
                    context.leave_out(&format!("{count} primary nodes"), "a blueprint's cluster has one");
                }
                draft.graft(&["emr", "primary"], set);
            }
            Role::Core if set.get(&[], "count").is_some_and(|count| *count == 0) => {
                context.note("left out the core nodes, of which there are none");
            }
            Role::Core => draft.graft(&["emr", "core"], set),
            Role::Task => {
                let name = name_from(set.text(&[], "name").unwrap_or_default(), "-", "task");
                draft.graft(&["emr", "task", &unique(&name, "-", &mut task_names)], set);
            }
        }
    }
}

/// `--instance-count` includes the primary node.
fn uniform(options: &mut Fields, context: &mut Context) -> Vec<(Role, Draft)> {
    let mut primary = Draft::default();
    primary.set(&[], "instance_type", instance_type(options.text("--instance-type"), context));
    let core_count = options.text("--instance-count").and_then(|total| {
        let comment = format!("one less than {}, which counts the primary node", context.quote(&total));
        match whole(&total, context) {
            Some(0 | 1) => None,
            Some(known) if !total.contains(MARK) => Some(Json::from(known - 1)),
            known => {
                Some(context.variables.introduce("core_nodes", known.map(|all| (all - 1).to_string()), &comment).into())
            }
        }
    });
    let core = core_count.map(|count| {
        let mut core = primary.clone();
        core.set(&[], "count", count);
        (Role::Core, core)
    });
    [(Role::Primary, primary)].into_iter().chain(core).collect()
}

fn whole(text: &str, context: &Context) -> Option<u32> {
    context.variables.resolve(text)?.parse().ok()
}

fn instance_type(given: Option<String>, context: &mut Context) -> String {
    let name = given.unwrap_or_else(|| context.variables.ask("instance_type", "the nodes' EC2 instance type"));
    context.formatted(name, "instance-type", "instance_type")
}

fn group(group: &mut Fields, context: &mut Context) -> Draft {
    let mut set = Draft::default();
    set.set(&[], "instance_type", instance_type(group.text("InstanceType"), context));
    set.set(&[], "count", group.text("InstanceCount").map(number));
    let bid = group.text("BidPrice");
    group.accept("Market", "ON_DEMAND");
    set.set(&[], "market", (group.accept("Market", "SPOT") || bid.is_some()).then_some("spot"));
    set.set(&[], "max_price", bid.filter(|bid| context.variables.expand(bid) != "OnDemandPrice").map(price));
    set.set(&[], "ebs", volumes(group, context));
    set
}

fn price(text: String) -> Json {
    text.parse().ok().and_then(serde_json::Number::from_f64).map_or(Json::String(text), Json::Number)
}

/// One of a fleet's instance types.
struct Choice {
    name: String,
    weight: String,
    priority: f64,
    bid: Option<String>,
    volumes: Option<Json>,
}

fn choice(mut fields: Fields, context: &mut Context) -> Choice {
    let choice = Choice {
        name: instance_type(fields.text("InstanceType"), context),
        weight: fields.text("WeightedCapacity").map_or("1".to_owned(), |weight| context.variables.expand(&weight)),
        priority: fields.text("Priority").and_then(|rank| rank.parse().ok()).unwrap_or(f64::INFINITY),
        bid: fields.text("BidPrice"),
        volumes: volumes(&mut fields, context),
    };
    fields.accept("BidPriceAsPercentageOfOnDemandPrice", "100");
    fields.finish(context);
    choice
}

fn fleet(fleet: &mut Fields, context: &mut Context) -> Draft {
    let mut set = Draft::default();
    let mut choices = Vec::from_iter(fleet.tables("InstanceTypeConfigs").into_iter().map(|one| choice(one, context)));
    choices.sort_by(|one, other| one.priority.total_cmp(&other.priority));
    let is_weighted = choices.iter().any(|other| other.weight != choices[0].weight);
    let weights = choices.iter().filter(|each| is_weighted && each.weight != "1");
    let weights = weights.filter_map(|each| Some((context.key(&each.name)?, number(each.weight.clone()))));
    let weights = serde_json::Map::from_iter(weights);
    let mut choices = choices.into_iter();
    let first = choices.next().unwrap_or_else(|| choice(Fields::default(), context));
    let mut fallbacks = Vec::new();
    for other in choices {
        if other.bid != first.bid || other.volumes != first.volumes {
            context.note(format!("{} takes the bid and the volumes of {}, not its own", other.name, first.name));
        }
        fallbacks.push(other.name);
    }
    set.set(&[], "instance_type", first.name);
    set.set(&[], "fallback_types", (!fallbacks.is_empty()).then_some(fallbacks));
    set.set(&[], "weights", is_weighted.then_some(weights));
    // Types that weigh the same can be counted as nodes.
    let is_spot = capacity(fleet, if is_weighted { "1" } else { &first.weight }, &mut set, context);

    let mut launch = fleet.table("LaunchSpecifications");
    let (mut spot, mut on_demand) = (launch.table("SpotSpecification"), launch.table("OnDemandSpecification"));
    if is_spot {
        set.set(&[], "market", "spot");
        set.set(&[], "max_price", first.bid.map(price));
        if spot.accept("TimeoutAction", "SWITCH_TO_ON_DEMAND") {
            set.set(&[], "on_demand_fallback", spot.text("TimeoutDurationMinutes").map(|minutes| minutes + "m"));
        }
    }
    set.set(&[], "ebs", first.volumes);
    spot.accept("AllocationStrategy", "capacity-optimized-prioritized");
    on_demand.accept("AllocationStrategy", "prioritized");
    let mut reservations = on_demand.table("CapacityReservationOptions");
    set.set(&[], RESERVATION, reservation(&mut reservations));
    if set.get(&[], RESERVATION).is_some() || set.get(&[], "fallback_types").is_none() {
        on_demand.accept("AllocationStrategy", "lowest-price");
    }
    [reservations, spot, on_demand, launch].into_iter().for_each(|fields| fields.finish(context));
    set
}

fn reservation(options: &mut Fields) -> Option<String> {
    let comes_first = options.accept("UsageStrategy", "use-capacity-reservations-first");
    // EMR's default: open reservations are used where they happen to match.
    options.accept("CapacityReservationPreference", "open");
    let avoided = options.accept("CapacityReservationPreference", "none").then_some("none");
    options.text("CapacityReservationResourceGroupArn").or(avoided.or(comes_first.then_some("open")).map(str::to_owned))
}

/// Sets the counts, and returns whether there are spot nodes.
fn capacity(fleet: &mut Fields, weight: &str, set: &mut Draft, context: &mut Context) -> bool {
    let mut target = |name| fleet.text(name).filter(|units| whole(units, context) != Some(0));
    let (on_demand, spot) = (target("TargetOnDemandCapacity"), target("TargetSpotCapacity"));
    let mut count = |name: &str, targets: &[&String]| match targets {
        [units] if weight == "1" => number((*units).clone()),
        _ => {
            let nodes = |units: &&String| {
                Some(whole(units, context)?.div_ceil(weight.parse().ok().filter(|units| *units > 0)?))
            };
            let known = targets.iter().map(nodes).try_fold(0_u32, |sum, nodes| sum.checked_add(nodes?));
            let units = Vec::from_iter(targets.iter().map(|units| units.as_str())).join(" + ");
            let comment = format!("the nodes that make {} units", context.quote(&units));
            known.map_or_else(|| context.variables.ask(name, &comment).into(), Json::from)
        }
    };
    set.set(&[], "count", count("nodes", &Vec::from_iter(on_demand.iter().chain(&spot))));
    if let (Some(on_demand), Some(_)) = (&on_demand, &spot) {
        set.set(&[], "on_demand_count", count("on_demand_nodes", &[on_demand]));
    }
    spot.is_some()
}

fn volumes(owner: &mut Fields, context: &mut Context) -> Option<Json> {
    let mut configuration = owner.table("EbsConfiguration");
    let mut kept: Option<(String, String, Json)> = None;
    for mut device in configuration.tables("EbsBlockDeviceConfigs") {
        let mut volume = device.table("VolumeSpecification");
        let (size, kind) = (volume.text("SizeInGB").unwrap_or_default(), volume.text("VolumeType").unwrap_or_default());
        let count = device.text("VolumesPerInstance").unwrap_or_else(|| "1".to_owned());
        let what = format!("{count} x {size} GiB {kind}");
        let is_unknown = context.variables.resolve(&kind).is_some_and(|kind| !VOLUME_TYPES.contains(&kind.as_str()));
        match &mut kept {
            _ if is_unknown => context.leave_out(&what, &format!("a volume is one of {}", VOLUME_TYPES.join(", "))),
            None => kept = Some((size, kind, number(count))),
            Some((kept_size, kept_kind, total)) => match total.as_u64().zip(whole(&count, context)) {
                Some((earlier, more)) if (&*kept_size, &*kept_kind) == (&size, &kind) => {
                    *total = (earlier + u64::from(more)).into();
                }
                _ => context.leave_out(&what, "a node's volumes are all alike in a blueprint"),
            },
        }
        volume.finish(context);
        device.finish(context);
    }
    configuration.finish(context);
    kept.map(|(size, kind, count)| json!({ "size_gb": number(size), "type": kind, "count": count }))
}
