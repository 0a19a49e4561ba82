//! Sets of nodes as EMR's instance groups and instance fleets, and back.

use std::collections::BTreeMap;

use aws_sdk_emr::types as emr;

use super::configurations;
use super::read::count;
use super::write::unless_empty;
use crate::model::blueprint::{Duration, Market};
use crate::platform::emr::interface::{Activity, Capacity, Configurations, InstanceGroup, NodeSet, Nodes, Role};

pub fn group(set: &NodeSet) -> emr::InstanceGroupConfig {
    emr::InstanceGroupConfig::builder()
        .set_name(set.name_on_emr())
        .instance_role(role_name(set.role).into())
        .instance_type(&set.nodes.instance_type)
        .instance_count(set.pool.count.cast_signed())
        .market(if set.nodes.market == Market::Spot { emr::MarketType::Spot } else { emr::MarketType::OnDemand })
        .set_bid_price(set.nodes.max_price.map(|price| price.to_string()))
        .set_ebs_configuration(ebs(&set.nodes))
        .set_configurations(unless_empty(configurations::write(&set.overrides)))
        .build()
}

pub fn fleet(set: &NodeSet) -> emr::InstanceFleetConfig {
    let unless_zero = |target: u32| (target > 0).then_some(target.cast_signed());
    emr::InstanceFleetConfig::builder()
        .set_name(set.name_on_emr())
        .instance_fleet_type(role_name(set.role).into())
        .set_target_on_demand_capacity(unless_zero(set.capacity().on_demand))
        .set_target_spot_capacity(unless_zero(set.capacity().spot))
        .set_instance_type_configs(Some(type_configs(&set.nodes, &set.overrides)))
        .set_launch_specifications(launch_specifications(set))
        .build()
}

pub fn type_configs(nodes: &Nodes, overrides: &Configurations) -> Vec<emr::InstanceTypeConfig> {
    let config = |(instance_type, rank): (&String, u32)| {
        emr::InstanceTypeConfig::builder()
            .instance_type(instance_type)
            .weighted_capacity(nodes.weight(instance_type).cast_signed())
            .set_priority(nodes.is_prioritized().then_some(rank.into()))
            .set_bid_price(nodes.max_price.map(|price| price.to_string()))
            .set_ebs_configuration(ebs(nodes))
            .set_configurations(unless_empty(configurations::write(overrides)))
            .build()
    };
    nodes.types().zip(0..).map(config).collect()
}

fn launch_specifications(set: &NodeSet) -> Option<emr::InstanceFleetProvisioningSpecifications> {
    let NodeSet { nodes, has_strategy, capacity_reservation, .. } = set;
    let on_demand = has_strategy.then(|| {
        // AWS documents capacity reservations with the lowest price only.
        let strategy = match nodes.is_prioritized() && capacity_reservation.is_none() {
            true => emr::OnDemandProvisioningAllocationStrategy::Prioritized,
            false => emr::OnDemandProvisioningAllocationStrategy::LowestPrice,
        };
        emr::OnDemandProvisioningSpecification::builder()
            .allocation_strategy(strategy)
            .set_capacity_reservation_options(capacity_reservation.as_deref().map(reservation_options))
            .build()
    });
    let spot = set.spot_wait().map(|timeout| {
        let action = match nodes.on_demand_fallback {
            Some(_) => emr::SpotProvisioningTimeoutAction::SwitchToOnDemand,
            None => emr::SpotProvisioningTimeoutAction::TerminateCluster,
        };
        let strategy = match nodes.is_prioritized() {
            true => emr::SpotProvisioningAllocationStrategy::CapacityOptimizedPrioritized,
            false => emr::SpotProvisioningAllocationStrategy::CapacityOptimized,
        };
        emr::SpotProvisioningSpecification::builder()
            .timeout_duration_minutes((timeout.seconds() / 60).cast_signed())
            .timeout_action(action)
            .set_allocation_strategy(has_strategy.then_some(strategy))
            .build()
    });
    (on_demand.is_some() || spot.is_some()).then(|| {
        let specifications = emr::InstanceFleetProvisioningSpecifications::builder();
        specifications.set_on_demand_specification(on_demand).set_spot_specification(spot).build()
    })
}

fn reservation_options(choice: &str) -> emr::OnDemandCapacityReservationOptions {
    let options = emr::OnDemandCapacityReservationOptions::builder();
    let first = emr::OnDemandCapacityReservationUsageStrategy::UseCapacityReservationsFirst;
    match choice {
        "none" => options.capacity_reservation_preference(emr::OnDemandCapacityReservationPreference::None),
        "open" => options.usage_strategy(first),
        group => options.usage_strategy(first).capacity_reservation_resource_group_arn(group),
    }
    .build()
}

fn ebs(nodes: &Nodes) -> Option<emr::EbsConfiguration> {
    let devices = nodes.volumes.iter().map(|((kind, size), count)| {
        let volume = emr::VolumeSpecification::builder().volume_type(kind).size_in_gb(size.cast_signed()).build();
        emr::EbsBlockDeviceConfig::builder()
            .volume_specification(volume)
            .volumes_per_instance(count.cast_signed())
            .build()
    });
    unless_empty(devices)
        .map(|devices| emr::EbsConfiguration::builder().set_ebs_block_device_configs(Some(devices)).build())
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Primary => "MASTER",
        Role::Core => "CORE",
        Role::Task => "TASK",
    }
}

pub fn read_group(group: emr::InstanceGroup) -> InstanceGroup {
    let status = group.status.unwrap_or_else(|| emr::InstanceGroupStatus::builder().build());
    let activity = activity(
        status.state().map(|state| state.as_str()),
        status.state_change_reason().and_then(|why| why.message()),
    );
    let market = if group.market == Some(emr::MarketType::Spot) { Market::Spot } else { Market::OnDemand };
    // A reconfiguration that failed has been rolled back, though it is still the one requested.
    let applied_version = group.last_successfully_applied_configurations_version.unwrap_or_default();
    let was_rolled_back =
        activity != Activity::Reconfiguring && group.configurations_version.unwrap_or_default() > applied_version;
    InstanceGroup {
        id: group.id.unwrap_or_default(),
        role: role(group.instance_group_type.as_ref().map(|role| role.as_str())),
        nodes: Nodes {
            name: group.name,
            instance_type: group.instance_type.unwrap_or_default(),
            market,
            max_price: group.bid_price.and_then(|price| price.parse().ok()),
            volumes: volumes(group.ebs_block_devices),
            ..Nodes::default()
        },
        requested: Capacity::new(market, count(group.requested_instance_count).unwrap_or_default()),
        running: Capacity::new(market, count(group.running_instance_count).unwrap_or_default()),
        activity,
        overrides: configurations::read(if was_rolled_back {
            group.last_successfully_applied_configurations
        } else {
            group.configurations
        }),
        applied_version: Some(applied_version),
    }
}

pub fn read_fleet(fleet: emr::InstanceFleet) -> InstanceGroup {
    let status = fleet.status.unwrap_or_else(|| emr::InstanceFleetStatus::builder().build());
    let units = |capacity| count(capacity).unwrap_or_default();
    let requested =
        Capacity { on_demand: units(fleet.target_on_demand_capacity), spot: units(fleet.target_spot_capacity) };
    let spot = fleet.launch_specifications.and_then(|launch| launch.spot_specification);
    let fallback =
        spot.filter(|spot| spot.timeout_action == Some(emr::SpotProvisioningTimeoutAction::SwitchToOnDemand));
    let fallback_minutes = fallback.and_then(|spot| count(spot.timeout_duration_minutes));

    let mut types = fleet.instance_type_specifications.unwrap_or_default();
    types.sort_by(|one, other| one.priority.unwrap_or_default().total_cmp(&other.priority.unwrap_or_default()));
    let weights = types.iter().filter_map(|each| each.instance_type.clone().zip(count(each.weighted_capacity)));
    let weights = weights.filter(|(_, weight)| *weight > 1).collect();
    let mut types = types.into_iter();
    let first = types.next().unwrap_or_else(|| emr::InstanceTypeSpecification::builder().build());
    InstanceGroup {
        id: fleet.id.unwrap_or_default(),
        role: role(fleet.instance_fleet_type.as_ref().map(|role| role.as_str())),
        nodes: Nodes {
            name: fleet.name,
            instance_type: first.instance_type.unwrap_or_default(),
            fallback_types: types.filter_map(|other| other.instance_type).collect(),
            market: if requested.spot > 0 || fallback_minutes.is_some() { Market::Spot } else { Market::OnDemand },
            weights,
            // A fallback may have moved the targets, so they do not say what was asked for.
            on_demand_count: None,
            max_price: first.bid_price.and_then(|price| price.parse().ok()),
            on_demand_fallback: fallback_minutes.map(|minutes| Duration::from_seconds(minutes.saturating_mul(60))),
            volumes: volumes(first.ebs_block_devices),
        },
        requested,
        running: Capacity {
            on_demand: units(fleet.provisioned_on_demand_capacity),
            spot: units(fleet.provisioned_spot_capacity),
        },
        activity: activity(
            status.state().map(|state| state.as_str()),
            status.state_change_reason().and_then(|why| why.message()),
        ),
        overrides: configurations::read(first.configurations),
        applied_version: None,
    }
}

fn role(name: Option<&str>) -> Role {
    [Role::Primary, Role::Core].into_iter().find(|role| name == Some(role_name(*role))).unwrap_or(Role::Task)
}

/// Groups and fleets spell their states alike.
fn activity(state: Option<&str>, reason: Option<&str>) -> Activity {
    match state {
        Some("RUNNING") => Activity::Steady,
        Some("RECONFIGURING") => Activity::Reconfiguring,
        Some(state @ ("ARRESTED" | "SUSPENDED")) => Activity::Stuck(reason.unwrap_or(state).to_owned()),
        Some("TERMINATING" | "TERMINATED" | "SHUTTING_DOWN" | "ENDED") => Activity::Ended,
        _ => Activity::Changing,
    }
}

fn volumes(devices: Option<Vec<emr::EbsBlockDevice>>) -> BTreeMap<(String, u32), u32> {
    let mut volumes = BTreeMap::new();
    for volume in devices.into_iter().flatten().filter_map(|device| device.volume_specification) {
        let kind = (volume.volume_type.unwrap_or_default(), count(volume.size_in_gb).unwrap_or_default());
        *volumes.entry(kind).or_default() += 1;
    }
    volumes
}
