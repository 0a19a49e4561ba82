//! From the SDK's replies to gpuplan's types.

use std::collections::BTreeSet;

use aws_sdk_ec2::types as ec2;
use aws_sdk_emr::types as emr;
use aws_smithy_types::DateTime;
use jiff::Timestamp;

use super::configurations;
use crate::platform::emr::interface::{
    BootstrapAction, Cluster, Details, Fixed, GroupIds, MAX_RUNTIME_TAG, OWN_NAME_PREFIX, Peer, Phase, Rule,
    SecurityGroup, Step, StepState, Tags,
};

pub fn count(number: Option<i32>) -> Option<u32> {
    number?.try_into().ok()
}

fn time(time: Option<&DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(time?.secs()).ok()
}

pub fn cluster(cluster: emr::Cluster, region: &str) -> Cluster {
    use emr::ClusterState::{Running, Terminated, TerminatedWithErrors, Terminating, Waiting};
    let status = cluster.status.unwrap_or_else(|| emr::ClusterStatus::builder().build());
    let phase = match status.state() {
        Some(Running | Waiting) => Phase::Ready,
        Some(Terminating) => Phase::Ending,
        Some(Terminated | TerminatedWithErrors) => Phase::Ended,
        _ => Phase::Starting,
    };
    let change = status.state_change_reason();
    let mut reasons: Vec<&str> =
        change.iter().flat_map(|why| [why.code().map(|code| code.as_str()), why.message()]).flatten().collect();
    reasons.extend(status.error_details().iter().filter_map(|detail| detail.error_message()));
    reasons.dedup();

    let tags: Tags =
        cluster.tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect();
    let ec2 = cluster.ec2_instance_attributes.unwrap_or_else(|| emr::Ec2InstanceAttributes::builder().build());
    let groups = ec2.emr_managed_master_security_group.zip(ec2.emr_managed_slave_security_group);
    let requested = BTreeSet::from_iter(ec2.requested_ec2_subnet_ids.unwrap_or_default());
    let additional = [ec2.additional_master_security_groups, ec2.additional_slave_security_groups];
    Cluster {
        region: region.to_owned(),
        id: cluster.id.unwrap_or_default(),
        phase,
        reason: reasons.join(": "),
        created_at: time(status.timeline().and_then(|timeline| timeline.creation_date_time())),
        ready_at: time(status.timeline().and_then(|timeline| timeline.ready_date_time())),
        ended_at: time(status.timeline().and_then(|timeline| timeline.end_date_time())),
        fixed: Fixed {
            name: cluster.name,
            release: cluster.release_label,
            applications: cluster
                .applications
                .into_iter()
                .flatten()
                .filter_map(|application| application.name)
                .collect(),
            subnets: Vec::from_iter(if requested.len() > 1 {
                requested
            } else {
                BTreeSet::from_iter(ec2.ec2_subnet_id)
            }),
            capacity_reservation: None,
            key_name: ec2.ec2_key_name,
            service_role: cluster.service_role,
            instance_profile: ec2.iam_instance_profile,
            auto_scaling_role: cluster.auto_scaling_role,
            scale_down_behavior: cluster.scale_down_behavior.map(|behavior| behavior.as_str().to_owned()),
            log_uri: cluster.log_uri,
            root_volume_gb: count(cluster.ebs_root_volume_size),
            ami: cluster.custom_ami_id,
            os_release: cluster.os_release_label,
            security_configuration: cluster.security_configuration,
            bootstrap: Vec::new(),
            max_runtime: tags.get(MAX_RUNTIME_TAG).and_then(|limit| limit.parse().ok()),
            groups: groups.map(|(primary, core)| GroupIds {
                primary,
                core,
                service_access: ec2.service_access_security_group,
            }),
            // Terraform names one group with an empty id for none.
            additional_groups: additional.map(|ids| ids.into_iter().flatten().filter(|id| !id.is_empty()).collect()),
            primary: None,
            core: None,
        },
        zone: ec2.ec2_availability_zone,
        host: cluster.master_public_dns_name,
        has_fleets: cluster.instance_collection_type == Some(emr::InstanceCollectionType::InstanceFleet),
        tags,
        protected: cluster.termination_protected.unwrap_or(false),
        keep_alive: !cluster.auto_terminate.unwrap_or(false),
        step_concurrency: count(cluster.step_concurrency_level).unwrap_or(1),
        configurations: configurations::read(cluster.configurations),
        details: Details::default(),
    }
}

pub fn bootstrap_action(command: emr::Command) -> Option<BootstrapAction> {
    let action = BootstrapAction { uri: command.script_path?, args: command.args.unwrap_or_default(), staged: None };
    (!command.name?.starts_with(OWN_NAME_PREFIX)).then_some(action)
}

pub fn step(step: emr::StepSummary) -> Step {
    let state = match step.status().and_then(|status| status.state()) {
        Some(emr::StepState::Running | emr::StepState::CancelPending) => StepState::Running,
        Some(emr::StepState::Completed) => StepState::Completed,
        Some(emr::StepState::Cancelled) => StepState::Cancelled,
        Some(emr::StepState::Interrupted) => StepState::Interrupted,
        Some(emr::StepState::Failed) => {
            let details = step.status().and_then(|status| status.failure_details());
            let why = details.and_then(|details| details.message().or(details.reason()));
            StepState::Failed(format!("its step failed: {}", why.unwrap_or("EMR gives no reason")))
        }
        _ => StepState::Pending,
    };
    let timeline = step.status.and_then(|status| status.timeline);
    let (started_at, ended_at) =
        timeline.map_or((None, None), |times| (time(times.start_date_time()), time(times.end_date_time())));
    Step { id: step.id.unwrap_or_default(), name: step.name.unwrap_or_default(), state, started_at, ended_at }
}

pub fn security_group(group: ec2::SecurityGroup, region: &str) -> SecurityGroup {
    SecurityGroup {
        region: region.to_owned(),
        id: group.group_id.unwrap_or_default(),
        vpc: group.vpc_id.unwrap_or_default(),
        tags: ec2_tags(group.tags),
        egress: group.ip_permissions_egress.into_iter().flatten().flat_map(rules).collect(),
        ingress: group.ip_permissions.into_iter().flatten().flat_map(rules).collect(),
    }
}

pub fn ec2_tags(tags: Option<Vec<ec2::Tag>>) -> Tags {
    tags.into_iter().flatten().filter_map(|tag| tag.key.zip(tag.value)).collect()
}

fn rules(permission: ec2::IpPermission) -> BTreeSet<Rule> {
    let ranges = permission.ip_ranges().iter().filter_map(|range| range.cidr_ip());
    let ranges = ranges.chain(permission.ipv6_ranges().iter().filter_map(|range| range.cidr_ipv6()));
    let groups = permission.user_id_group_pairs().iter().filter_map(|pair| pair.group_id());
    let lists = permission.prefix_list_ids().iter().filter_map(|list| list.prefix_list_id());
    let peers = (ranges.map(|range| Peer::Range(range.to_owned())))
        .chain(groups.map(|group| Peer::Group(group.to_owned())))
        .chain(lists.map(|list| Peer::PrefixList(list.to_owned())));
    let protocol = permission.ip_protocol().unwrap_or("-1");
    peers
        .map(|peer| Rule { protocol: protocol.to_owned(), ports: permission.from_port.zip(permission.to_port), peer })
        .collect()
}
