//! From gpuplan's requests to the SDK's calls.

use std::collections::BTreeSet;

use aws_sdk_ec2::types as ec2;
use aws_sdk_emr::types as emr;

use super::{Clients, configurations, iam, nodes};
use crate::clients::aws::During;
use crate::model::blueprint::{Duration, Teardown};
use crate::platform::emr::interface::{
    ClusterRequest, ClusterSpec, GroupIds, LAUNCH_TAG, Peer, Reply, Request, Rule, Script, Tags,
};

pub async fn send(clients: &Clients, request: &Request) -> Reply<Option<String>> {
    let Clients { emr, ec2, .. } = clients;
    match request {
        Request::Launch { spec, token, subnets, groups, bootstrap, steps } => {
            let fixed = spec.fixed.clone();
            let mut all_tags = spec.tags.clone();
            all_tags.insert(LAUNCH_TAG.to_owned(), token.clone());
            let applications = fixed.applications.iter().map(|name| emr::Application::builder().name(name).build());
            let own = |script: &Script| bootstrap_action(&script.name, script.location.to_string(), &[]);
            let users =
                fixed.bootstrap.iter().map(|action| bootstrap_action(&action.name(), action.uri.clone(), &action.args));
            let request = (emr.run_job_flow())
                .name(&spec.name)
                .release_label(&spec.release)
                .set_applications(unless_empty(applications))
                .set_log_uri(fixed.log_uri)
                .set_service_role(fixed.service_role)
                .set_job_flow_role(fixed.instance_profile)
                // Only instance groups can have a scaling policy for it to serve.
                .set_auto_scaling_role(fixed.auto_scaling_role.filter(|_| !spec.needs_fleets()))
                .set_scale_down_behavior(fixed.scale_down_behavior.as_deref().map(Into::into))
                .set_ebs_root_volume_size(fixed.root_volume_gb.map(u32::cast_signed))
                .set_auto_termination_policy(spec.idle_timeout.map(idle_policy))
                .set_configurations(unless_empty(configurations::write(&spec.configurations)))
                .set_bootstrap_actions(unless_empty(
                    bootstrap.iter().map(own).chain(users).chain(spec.own_bootstrap.iter().map(own)),
                ))
                .set_step_concurrency_level((spec.step_concurrency > 1).then_some(spec.step_concurrency.cast_signed()))
                .set_custom_ami_id(fixed.ami)
                .set_os_release_label(fixed.os_release)
                .set_security_configuration(fixed.security_configuration)
                .set_steps(unless_empty(steps.iter().map(step)))
                .set_tags(Some(tags(&all_tags)))
                .instances(instances(spec, subnets, groups.clone()))
                .visible_to_all_users(true);
            return Ok(request.send().await.during("RunJobFlow")?.job_flow_id);
        }
        Request::CreateGroup { name, vpc, tags } => {
            let tags = tags.iter().map(|(key, value)| ec2::Tag::builder().key(key).value(value).build());
            let tags = ec2::TagSpecification::builder()
                .resource_type(ec2::ResourceType::SecurityGroup)
                .set_tags(Some(tags.collect()));
            let request =
                ec2.create_security_group().group_name(name).description("Created by gpuplan for an EMR cluster");
            return Ok(request
                .vpc_id(vpc)
                .tag_specifications(tags.build())
                .send()
                .await
                .during("CreateSecurityGroup")?
                .group_id);
        }
        Request::Cluster(id, request) => send_to_cluster(emr, id, request).await?,
        Request::Authorize { group, rules } => {
            let request =
                ec2.authorize_security_group_ingress().group_id(group).set_ip_permissions(Some(permissions(rules)));
            request.send().await.map(drop).during("AuthorizeSecurityGroupIngress")?;
        }
        Request::AuthorizeEgress { group, rules } => {
            let request =
                ec2.authorize_security_group_egress().group_id(group).set_ip_permissions(Some(permissions(rules)));
            request.send().await.map(drop).during("AuthorizeSecurityGroupEgress")?;
        }
        Request::Iam(request) => iam::send(&clients.iam, request).await?,
        Request::Revoke { group, rules } => {
            let request =
                ec2.revoke_security_group_ingress().group_id(group).set_ip_permissions(Some(permissions(rules)));
            request.send().await.map(drop).during("RevokeSecurityGroupIngress")?;
        }
        Request::DeleteGroup { group } => {
            ec2.delete_security_group().group_id(group).send().await.map(drop).during("DeleteSecurityGroup")?;
        }
    }
    Ok(None)
}

async fn send_to_cluster(emr: &aws_sdk_emr::Client, id: &str, request: &ClusterRequest) -> Reply<()> {
    let group = |id: &String| emr::InstanceGroupModifyConfig::builder().instance_group_id(id);
    let modify = |groups: Vec<_>| emr.modify_instance_groups().cluster_id(id).set_instance_groups(Some(groups)).send();
    let fleet = |id: &String| emr::InstanceFleetModifyConfig::builder().instance_fleet_id(id);
    let modify_fleet = |change| emr.modify_instance_fleet().cluster_id(id).instance_fleet(change).send();
    match request {
        ClusterRequest::AddSteps(scripts) => {
            let request = emr.add_job_flow_steps().job_flow_id(id).set_steps(Some(scripts.iter().map(step).collect()));
            request.send().await.map(drop).during("AddJobFlowSteps")
        }
        ClusterRequest::CancelStep(step) => {
            emr.cancel_steps().cluster_id(id).step_ids(step).send().await.map(drop).during("CancelSteps")
        }
        ClusterRequest::Terminate => {
            emr.terminate_job_flows().job_flow_ids(id).send().await.map(drop).during("TerminateJobFlows")
        }
        ClusterRequest::Protect(protected) => {
            let request = emr.set_termination_protection().job_flow_ids(id).termination_protected(*protected);
            request.send().await.map(drop).during("SetTerminationProtection")
        }
        ClusterRequest::KeepAlive(alive) => {
            let request =
                emr.set_keep_job_flow_alive_when_no_steps().job_flow_ids(id).keep_job_flow_alive_when_no_steps(*alive);
            request.send().await.map(drop).during("SetKeepJobFlowAliveWhenNoSteps")
        }
        ClusterRequest::IdleTimeout(Some(timeout)) => {
            let request =
                emr.put_auto_termination_policy().cluster_id(id).auto_termination_policy(idle_policy(*timeout));
            request.send().await.map(drop).during("PutAutoTerminationPolicy")
        }
        ClusterRequest::IdleTimeout(None) => emr
            .remove_auto_termination_policy()
            .cluster_id(id)
            .send()
            .await
            .map(drop)
            .during("RemoveAutoTerminationPolicy"),
        ClusterRequest::StepConcurrency(level) => emr
            .modify_cluster()
            .cluster_id(id)
            .step_concurrency_level(level.cast_signed())
            .send()
            .await
            .map(drop)
            .during("ModifyCluster"),
        ClusterRequest::Tag(added) => {
            emr.add_tags().resource_id(id).set_tags(Some(tags(added))).send().await.map(drop).during("AddTags")
        }
        ClusterRequest::Untag(keys) => emr
            .remove_tags()
            .resource_id(id)
            .set_tag_keys(Some(keys.clone()))
            .send()
            .await
            .map(drop)
            .during("RemoveTags"),
        ClusterRequest::Resize(counts) => {
            let groups = counts.iter().map(|(id, size)| group(id).instance_count(size.total().cast_signed()).build());
            modify(groups.collect()).await.map(drop).during("ModifyInstanceGroups")
        }
        ClusterRequest::Reconfigure { groups, overrides } => {
            let groups =
                groups.iter().map(|id| group(id).set_configurations(Some(configurations::write(overrides))).build());
            modify(groups.collect()).await.map(drop).during("ModifyInstanceGroups")
        }
        ClusterRequest::AddGroups(sets) => {
            let groups = sets.iter().map(nodes::group).collect();
            let request = emr.add_instance_groups().job_flow_id(id).set_instance_groups(Some(groups));
            request.send().await.map(drop).during("AddInstanceGroups")
        }
        ClusterRequest::ResizeFleet { fleet: id, target } => {
            // EMR refuses one target without the other.
            let change = fleet(id).target_on_demand_capacity(target.on_demand.cast_signed());
            modify_fleet(change.target_spot_capacity(target.spot.cast_signed()).build())
                .await
                .map(drop)
                .during("ModifyInstanceFleet")
        }
        ClusterRequest::ReconfigureFleet { fleet: id, nodes, overrides } => {
            let change = fleet(id).set_instance_type_configs(Some(nodes::type_configs(nodes, overrides)));
            modify_fleet(change.build()).await.map(drop).during("ModifyInstanceFleet")
        }
        ClusterRequest::AddFleet(set) => {
            let request = emr.add_instance_fleet().cluster_id(id).instance_fleet(nodes::fleet(set));
            request.send().await.map(drop).during("AddInstanceFleet")
        }
    }
}

pub fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

fn instances(spec: &ClusterSpec, subnets: &[String], groups: Option<GroupIds>) -> emr::JobFlowInstancesConfig {
    let (instances, sets) = (emr::JobFlowInstancesConfig::builder(), spec.populated_sets());
    let instances = if spec.needs_fleets() {
        instances
            .set_instance_fleets(Some(sets.map(nodes::fleet).collect()))
            .set_ec2_subnet_ids(unless_empty(subnets.to_vec()))
    } else {
        instances
            .set_instance_groups(Some(sets.map(nodes::group).collect()))
            .set_ec2_subnet_id(subnets.first().cloned())
    };
    let [for_primary, for_core] = spec.fixed.additional_groups.clone();
    instances
        .set_additional_master_security_groups(unless_empty(for_primary))
        .set_additional_slave_security_groups(unless_empty(for_core))
        .set_ec2_key_name(spec.fixed.key_name.clone())
        .set_emr_managed_master_security_group(groups.as_ref().map(|ids| ids.primary.clone()))
        .set_emr_managed_slave_security_group(groups.as_ref().map(|ids| ids.core.clone()))
        .set_service_access_security_group(groups.and_then(|ids| ids.service_access))
        .keep_job_flow_alive_when_no_steps(spec.teardown == Teardown::Manual)
        .termination_protected(spec.protected.unwrap_or(false))
        .build()
}

fn idle_policy(timeout: Duration) -> emr::AutoTerminationPolicy {
    emr::AutoTerminationPolicy::builder().idle_timeout(timeout.seconds().into()).build()
}

fn tags(tags: &Tags) -> Vec<emr::Tag> {
    tags.iter().map(|(key, value)| emr::Tag::builder().key(key).value(value).build()).collect()
}

fn bootstrap_action(name: &str, uri: String, args: &[String]) -> emr::BootstrapActionConfig {
    let action = emr::ScriptBootstrapActionConfig::builder().path(uri).set_args(unless_empty(args.iter().cloned()));
    emr::BootstrapActionConfig::builder().name(name).script_bootstrap_action(action.build()).build()
}

/// Every step continues on failure: each script decides for itself whether what it needs has succeeded.
fn step(script: &Script) -> emr::StepConfig {
    let jar = emr::HadoopJarStepConfig::builder().jar("command-runner.jar").set_args(Some(script.step_args())).build();
    emr::StepConfig::builder()
        .name(&script.name)
        .action_on_failure(emr::ActionOnFailure::Continue)
        .hadoop_jar_step(jar)
        .build()
}

fn permissions(rules: &BTreeSet<Rule>) -> Vec<ec2::IpPermission> {
    let permission = |rule: &Rule| {
        let (first, last) = rule.ports.unzip();
        let permission =
            ec2::IpPermission::builder().ip_protocol(&rule.protocol).set_from_port(first).set_to_port(last);
        match &rule.peer {
            Peer::Range(range) if range.contains(':') => {
                permission.ipv6_ranges(ec2::Ipv6Range::builder().cidr_ipv6(range).build())
            }
            Peer::Range(range) => permission.ip_ranges(ec2::IpRange::builder().cidr_ip(range).build()),
            Peer::Group(group) => {
                permission.user_id_group_pairs(ec2::UserIdGroupPair::builder().group_id(group).build())
            }
            Peer::PrefixList(list) => {
                permission.prefix_list_ids(ec2::PrefixListId::builder().prefix_list_id(list).build())
            }
        }
        .build()
    };
    rules.iter().map(permission).collect()
}
