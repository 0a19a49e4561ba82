//! EMR's limits on groups of nodes, their markets and their fallbacks.

use crate::model::blueprint::{Blueprint, Duration, Emr, Market, NodeGroup, Pool, Release, check_name};
use crate::model::diagnostic::suggest;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::platform::emr::{MAX_TASK_GROUPS, NodeSet, is_graviton};

const FALLBACK_SECONDS: std::ops::RangeInclusive<u32> = 5 * 60..=24 * 60 * 60;

pub fn check(emr: &Emr, max_runtime: Option<Duration>) -> Vec<Diagnostic> {
    let mut findings: Vec<Diagnostic> = emr.pools().flat_map(|(pool, group)| one_group(&pool, group)).collect();
    let task_key = |name: &String| KeyPath::from("emr.task").child(name);
    for name in emr.task.keys() {
        findings.extend(check_name("a task group", name).map(|problem| problem.at(task_key(name))));
    }
    if let Some(first) = emr.task.keys().next().filter(|_| emr.core.is_none()) {
        let problem = Diagnostic::error(Code::MissingKey, "task nodes need core nodes beside them", "add [emr.core]");
        findings.push(problem.at(task_key(first)));
    }

    let fallback = fleet_key(emr);
    if let Some(key) = fallback.clone().filter(|_| emr.release() < Release(5, 13)) {
        let message = format!("{} cannot choose among types, markets or zones", emr.release);
        findings.push(Diagnostic::error(Code::ReleaseLacks, message, "use emr-5.13.0 or later").at(key));
    }
    let mut sets = emr.pools().map(|(pool, group)| NodeSet::new(pool, group, emr, max_runtime));
    let awaited = sets.find(|set| set.spot_timeout.is_some()).map(|set| set.pool.key.child("market"));
    let (most, message, help) = match (fallback, awaited) {
        (Some(key), _) => (
            1,
            format!("with `{key}` EMR runs the cluster on instance fleets, and has only one for task nodes"),
            "join the task groups into one with `fallback_types`, or do without that key",
        ),
        (None, Some(key)) => (
            1,
            format!("with `{key}` only instance fleets keep to `max_runtime`, and EMR has only one for task nodes"),
            "join the task groups into one with `fallback_types`, or keep spot nodes to the task groups",
        ),
        (None, None) => {
            (MAX_TASK_GROUPS, format!("a cluster takes {MAX_TASK_GROUPS} task groups"), "join some of them")
        }
    };
    findings.extend(
        emr.task
            .keys()
            .nth(most)
            .map(|extra| Diagnostic::error(Code::TooManyGroups, message, help).at(task_key(extra))),
    );
    findings
}

/// A key that takes instance fleets.
fn fleet_key(emr: &Emr) -> Option<KeyPath> {
    let of_nodes = emr.pools().flat_map(|(pool, group)| {
        let keys = [
            ("on_demand_fallback", group.on_demand_fallback.is_some()),
            ("fallback_types", !group.fallback_types.is_empty()),
            ("weights", !pool.weights.is_empty()),
            ("on_demand_count", group.on_demand_count.is_some()),
        ];
        keys.map(|(key, is_set)| (pool.key.child(key), is_set))
    });
    let of_cluster =
        [("emr.subnets", emr.subnet_ids().len() > 1), ("emr.capacity_reservation", emr.capacity_reservation.is_some())];
    let mut keys = of_nodes.chain(of_cluster.map(|(key, is_set)| (key.into(), is_set)));
    keys.find(|(_, is_set)| *is_set).map(|(key, _)| key)
}

pub fn mixed_architectures(emr: &Emr, blueprint: &Blueprint) -> Option<Diagnostic> {
    let (job, _) = blueprint.jobs.iter().find(|(_, job)| job.work.program().is_ours())?;
    let mut types = emr.worker_pools().into_iter().flat_map(|pool| pool.types);
    let (first, _) = types.next()?;
    let (other, key) = types.find(|(other, _)| is_graviton(other) != is_graviton(&first))?;
    let message = format!("`{job}` may run on {first} or on {other}, and one trainer cannot suit both architectures");
    Some(Diagnostic::error(Code::MixedArchitectures, message, "use only Graviton types, or none").at(key))
}

fn one_group(pool: &Pool, group: &NodeGroup) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for (index, (name, key)) in pool.types.iter().enumerate() {
        if pool.types[..index].iter().any(|(earlier, _)| earlier == name) {
            findings.push(
                Diagnostic::error(Code::BadValue, format!("{name} is named twice"), "remove this one").at(key.clone()),
            );
        }
    }
    for name in group.weights.keys().filter(|name| pool.types.iter().all(|(known, _)| known != *name)) {
        let help = suggest(name, pool.types.iter().map(|(known, _)| known.as_str()), "");
        let problem = Diagnostic::error(Code::BadValue, format!("{name} is not one of these nodes' types"), help);
        findings.push(problem.at(pool.key.child("weights").child(name)));
    }
    let mut refuse = |key: &str, code, message: &str, help: &str| {
        findings.push(Diagnostic::error(code, message, help).at(pool.key.child(key)));
    };
    match (pool.name.as_str(), pool.count) {
        ("primary", 0 | 2..) => refuse("count", Code::BadValue, "a cluster has one primary node", "remove `count`"),
        ("core", 0) => {
            refuse("count", Code::BadValue, "EMR keeps at least one core node", "use 1 or more, or remove [emr.core]")
        }
        _ => {}
    }
    if group.name.as_ref().is_some_and(|name| name.contains(char::is_control)) {
        refuse("name", Code::BadName, "EMR refuses this name", "leave out control characters");
    }

    if pool.name == "primary" && !pool.weights.is_empty() {
        refuse("weights", Code::BadValue, "a cluster has one primary node, whatever it weighs", "remove `weights`");
    }
    if pool.count > 0 && group.on_demand_count >= Some(pool.count) {
        let help = "lower it, raise `count`, or remove it together with `market`";
        refuse("on_demand_count", Code::BadValue, "this leaves nothing of `count` to spot nodes", help);
    }
    let is_spot = group.market == Some(Market::Spot);
    for (key, is_set) in [
        ("max_price", group.max_price.is_some()),
        ("on_demand_count", group.on_demand_count.is_some()),
        ("on_demand_fallback", group.on_demand_fallback.is_some()),
    ] {
        if is_set && !is_spot {
            refuse(
                key,
                Code::ConflictingKeys,
                &format!("`{key}` is for spot nodes"),
                "add market = \"spot\", or remove it",
            );
        }
    }
    if group
        .max_price
        .is_some_and(|price| price.to_string().split_once('.').is_some_and(|(_, decimals)| decimals.len() > 3))
    {
        refuse("max_price", Code::BadValue, "a spot price has at most three decimals", "round it");
    }
    let timeout = group.on_demand_fallback;
    if let Some(timeout) =
        timeout.filter(|timeout| !FALLBACK_SECONDS.contains(&timeout.seconds()) || timeout.seconds() % 60 != 0)
    {
        let message = format!("EMR cannot wait {timeout} for spot nodes");
        refuse("on_demand_fallback", Code::BadValue, &message, "use whole minutes, from 5m to 24h");
    }
    let (most, help) = match is_spot && timeout.is_none() {
        true => (5, "remove some, or set `on_demand_fallback`, with which EMR takes 30"),
        false => (30, "remove some"),
    };
    if pool.types.len() > most {
        let message = format!("EMR takes {most} types for these nodes, and they have {}", pool.types.len());
        refuse("fallback_types", Code::BadValue, &message, help);
    }
    findings
}
