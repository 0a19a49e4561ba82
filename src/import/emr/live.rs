//! Restates what EMR says of a cluster as the options that would create it.
//!
//! Only fields that are known to be state, rather than settings, are dropped. Any other is carried over or reported.

use std::collections::HashMap;

use serde_json::{Map, Value as Json, json};

use super::fields::Fields;
use crate::import::context::Context;
use crate::platform::emr::{Description, OWN_NAME_PREFIX, OWN_TAG_PREFIX, split_task_name};

const STATE: [&str; 19] = [
    "Id",
    "Status",
    "ClusterArn",
    "NormalizedInstanceHours",
    "MasterPublicDnsName",
    "InstanceCollectionType",
    "OSReleaseLabel",
    "VisibleToAllUsers",
    "Version",
    "Ec2AvailabilityZone",
    "RunningInstanceCount",
    "ProvisionedOnDemandCapacity",
    "ProvisionedSpotCapacity",
    "ConfigurationsVersion",
    "LastSuccessfullyAppliedConfigurations",
    "LastSuccessfullyAppliedConfigurationsVersion",
    "Device",
    "EbsOptimized",
    "RequestedEc2AvailabilityZones",
];
/// The CLI's names for the fields, where they differ.
const NAMES: [(&str, &str); 21] = [
    ("ReleaseLabel", "--release-label"),
    ("Applications", "--applications"),
    ("Ec2InstanceAttributes", "--ec2-attributes"),
    ("ServiceRole", "--service-role"),
    ("AutoScalingRole", "--auto-scaling-role"),
    ("ScaleDownBehavior", "--scale-down-behavior"),
    ("SecurityConfiguration", "--security-configuration"),
    ("LogUri", "--log-uri"),
    ("EbsRootVolumeSize", "--ebs-root-volume-size"),
    ("StepConcurrencyLevel", "--step-concurrency-level"),
    ("Ec2KeyName", "KeyName"),
    ("Ec2SubnetId", "SubnetId"),
    ("RequestedEc2SubnetIds", "SubnetIds"),
    ("IamInstanceProfile", "InstanceProfile"),
    ("RequestedInstanceCount", "InstanceCount"),
    ("InstanceTypeSpecifications", "InstanceTypeConfigs"),
    ("ScriptPath", "Path"),
    ("AutoTerminate", "--auto-terminate"),
    ("TerminationProtected", "--termination-protected"),
    ("EbsBlockDevices", "EbsConfiguration"),
    ("PlacementGroups", "--placement-group-configs"),
];

pub fn options(description: Description, context: &mut Context) -> Fields {
    let Description {
        region,
        mut cluster,
        mut groups,
        mut fleets,
        mut bootstrap,
        mut steps,
        has_older_steps,
        idle_policy,
    } = description;
    let tags = cluster.shift_remove("Tags").unwrap_or_default();
    let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
    let tags =
        tags.as_array().into_iter().flatten().map(|tag| format!("{}={}", text(&tag["Key"]), text(&tag["Value"])));
    let (own_tags, tags): (Vec<_>, Vec<_>) = tags.partition(|tag| tag.starts_with(OWN_TAG_PREFIX));
    if own_tags.is_empty() {
        context.note("applying this starts a new cluster beside the imported one, which gpuplan never alters or ends");
        if !steps.is_empty() {
            context.note("every Spark step is a job to run, whatever became of it: remove those that you do not want");
        }
        if has_older_steps {
            context.note(format!("left out all but the newest {} steps", steps.len()));
        }
    } else {
        context.note("gpuplan made this cluster: its jobs and own bootstrap actions are only in its own blueprint");
        bootstrap.retain(|action| !text(&action["Name"]).starts_with(OWN_NAME_PREFIX));
        steps.clear();
    }
    groups.retain(|group| {
        !matches!(group["Status"]["State"].as_str(), Some("ENDED")) || group["InstanceGroupType"] != "TASK"
    });
    for set in groups.iter_mut().chain(&mut fleets) {
        if let Some((name, _)) = split_task_name(&text(&set["Name"])) {
            set["Name"] = name.into();
        }
    }
    // EMR lists the newest first.
    let steps = steps.iter().rev().map(|step| {
        let config = &step["Config"];
        json!({
            "Name": step["Name"], "ActionOnFailure": step["ActionOnFailure"],
            "Jar": config["Jar"], "Args": config["Args"], "Properties": config["Properties"],
        })
    });

    // Off is what a blueprint means by leaving something out; node replacement is on unless it is refused.
    let replaces_nodes = cluster.shift_remove("UnhealthyNodeReplacement");
    cluster.retain(|_, value| *value != false);
    for (field, option) in
        [("Name", "--name"), ("Configurations", "--configurations"), ("CustomAmiId", "--custom-ami-id")]
    {
        let value = cluster.shift_remove(field);
        cluster.insert(option.to_owned(), value.into());
    }
    let more = [
        ("--region", region.into()),
        ("--tags", tags.into()),
        ("--instance-groups", groups.into()),
        ("--instance-fleets", fleets.into()),
        ("--bootstrap-actions", bootstrap.into()),
        ("--steps", steps.collect()),
        ("--auto-termination-policy", idle_policy),
        ("--no-unhealthy-node-replacement", replaces_nodes.filter(|replaces| *replaces == false).map(|_| true).into()),
    ];
    cluster.extend(more.map(|(option, value)| (option.to_owned(), value)));
    Fields::options(restate(cluster), None, HashMap::new())
}

fn restate(fields: Map<String, Json>) -> Map<String, Json> {
    let settings = fields.into_iter().filter(|(name, _)| !STATE.contains(&name.as_str()));
    let restated = settings.map(|(name, value)| {
        let value = match name.as_str() {
            // The user's own names.
            "Properties" => value,
            "EbsBlockDevices" => json!({ "EbsBlockDeviceConfigs": restate_within(value) }),
            _ => restate_within(value),
        };
        (NAMES.iter().find(|(field, _)| *field == name).map_or(name, |(_, option)| (*option).to_owned()), value)
    });
    restated.collect()
}

fn restate_within(value: Json) -> Json {
    match value {
        Json::Object(fields) => restate(fields).into(),
        Json::Array(items) => items.into_iter().map(restate_within).collect(),
        other => other,
    }
}
