//! Task groups, spot nodes and fallbacks.

use super::{allow_strategies, subnet_in};
use serde_json::json;

use super::{STANDING, launch_request, standing};
use crate::support::{Bed, Project};

/// The newest cluster's running nodes, as "COUNT TYPE MARKET".
fn running(bed: &Bed) -> Vec<String> {
    let listed = bed.aws(&format!(
        "emr list-instances --cluster-id {} --instance-states RUNNING --output text --query Instances[].[InstanceType,Market]",
        bed.newest_cluster_id()
    ));
    let kinds: std::collections::BTreeSet<&str> = listed.lines().collect();
    let count = |kind| listed.lines().filter(|line| *line == kind).count();
    kinds.into_iter().map(|kind| format!("{} {}", count(kind), kind.replace('\t', " "))).collect()
}

const CORE: &str = "2 g4dn.xlarge ON_DEMAND";
const PRIMARY: &str = "1 m5.xlarge ON_DEMAND";

#[test]
fn a_task_group_is_added_resized_reshaped_and_emptied_on_one_cluster() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    let first = "{ instance_type = 'g5.xlarge', count = 2, market = 'spot', max_price = 0.75 }";
    project.set("emr/task/gpu", first);
    project.run("render --live").exits(0).says("AddInstanceGroups").says(r#""BidPrice": "0.75""#);
    project.apply();
    project.set("emr/task/gpu/count", "3");
    project.apply().says("task.gpu.count: 2 -> 3");
    assert_eq!(running(&bed), [CORE, "3 g5.xlarge SPOT", PRIMARY]);

    project.set("emr/task/gpu/instance_type", "'g5.2xlarge'");
    project.apply().says(r#"task.gpu.instance_type: "g5.xlarge" -> "g5.2xlarge""#);
    assert_eq!(running(&bed), [CORE, "3 g5.2xlarge SPOT", PRIMARY]);
    project.assert_settled();
    assert_eq!(
        bed.take_writes(),
        ["AddInstanceGroups", "ModifyInstanceGroups", "ModifyInstanceGroups", "AddInstanceGroups"]
    );

    project.set("emr/task", "");
    project.apply().says("task.gpu.count: 3 -> 0");
    assert_eq!(running(&bed), [CORE, PRIMARY]);
    project.assert_settled();

    // An emptied group is used again, since a cluster has only 48 in its life.
    project.set("emr/task/gpu", first);
    project.apply();
    assert_eq!(running(&bed), [CORE, "2 g5.xlarge SPOT", PRIMARY]);
    assert_eq!(
        (bed.take_writes(), bed.states()),
        (vec!["ModifyInstanceGroups".to_owned(); 2], vec!["WAITING".to_owned()])
    );
}

#[test]
fn a_lost_reply_adds_no_second_task_group() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    project.set("emr/task/gpu/instance_type", "'g5.xlarge'");
    bed.fault(json!({ "operation": "AddInstanceGroups", "drop_reply": true }));
    project.apply();
    assert_eq!(bed.take_writes(), ["AddInstanceGroups"]);
    assert_eq!(running(&bed), [CORE, "1 g5.xlarge ON_DEMAND", PRIMARY]);
}

#[test]
fn task_groups_share_the_clusters_reconfiguration() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.set("emr/task/early/instance_type", "'g5.xlarge'");
    project.apply();
    project.set("emr/configurations/yarn-site", "{ a = 1 }");
    project.set("emr/task/late/instance_type", "'g5.xlarge'");
    project.apply();
    let applied = bed.aws(&format!(
        "emr describe-cluster --cluster-id {} --output text --query Cluster.InstanceGroups[].LastSuccessfullyAppliedConfigurations[].Properties.a",
        bed.newest_cluster_id()
    ));
    assert_eq!(applied, "1\t1\t1\t1");
    project.assert_settled();
}

#[test]
fn a_cluster_without_room_for_another_task_group_is_replaced() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    let empty = "InstanceGroupType=TASK,InstanceType=m5.xlarge,InstanceCount=0 ".repeat(48);
    bed.aws(&format!("emr add-instance-groups --cluster-id {} --instance-groups {empty}", bed.newest_cluster_id()));
    project.assert_settled();
    project.set("emr/task/gpu/instance_type", "'g5.xlarge'");
    assert_eq!(project.changes(), ["replace emr.cluster"]);
}

#[test]
fn fallbacks_take_another_type_and_another_market() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "unoffered": { "us-east-1a": ["g5.xlarge"] }, "spot_unavailable": ["p3.2xlarge"] }));
    let project = bed.host(Project::new(STANDING));
    let subnet = subnet_in(&bed, "us-east-1a");
    allow_strategies(&bed);
    project.set("emr/subnet", &format!("'{subnet}'"));
    project.set("emr/core", "{ instance_type = 'g5.xlarge', fallback_types = ['g4dn.xlarge'], count = 2 }");
    project.set("emr/task/big", "{ instance_type = 'p3.2xlarge', market = 'spot', on_demand_fallback = '10m' }");
    project.apply().says("warning[type-not-offered]");
    assert_eq!(running(&bed), [CORE, PRIMARY, "1 p3.2xlarge ON_DEMAND"]);
    let fleets = &launch_request(&bed)["Instances"]["InstanceFleets"];
    assert_eq!(fleets[1]["LaunchSpecifications"]["OnDemandSpecification"]["AllocationStrategy"], "prioritized");
    assert_eq!(fleets[1]["InstanceTypeConfigs"][1]["Priority"], 1.0);
    assert_eq!(fleets[2]["LaunchSpecifications"]["SpotSpecification"]["TimeoutDurationMinutes"], 10);
    project.assert_settled();
    bed.aws("s3 rm --recursive s3://store/gpuplan");
    project.assert_settled();
}

#[test]
fn fleets_change_in_place_where_emr_allows() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.set("emr/core", "{ instance_type = 'g5.xlarge', fallback_types = ['g4dn.xlarge'], market = 'spot' }");
    project.apply();
    bed.take_writes();
    project.set("emr/core/count", "2");
    project.set("emr/task/cpu", "{ instance_type = 'r5.xlarge', count = 2 }");
    project.apply();
    project.set("emr/task/cpu/market", "'spot'");
    project.apply().says(r#"task.cpu.market: "2 on-demand, 0 spot" -> "spot""#);
    assert_eq!(running(&bed), ["2 g5.xlarge SPOT", PRIMARY, "2 r5.xlarge SPOT"]);
    assert_eq!(bed.take_writes(), ["ModifyInstanceFleet", "AddInstanceFleet", "ModifyInstanceFleet"]);

    project.set("emr/task/cpu/instance_type", "'r5.2xlarge'");
    assert_eq!(project.changes(), ["replace emr.cluster"]);
    project.set("emr/task", "");
    project.apply();
    assert_eq!((running(&bed).len(), bed.states()), (2, vec!["WAITING".to_owned()]));
    bed.aws("s3 rm --recursive s3://store/gpuplan");
    project.assert_settled();
}

#[test]
fn fleets_are_reconfigured_in_place_and_can_be_put_back() {
    let Some(bed) = Bed::inert() else { return };
    allow_strategies(&bed);
    let project = bed.host(Project::new(STANDING));
    project.set("emr/core/fallback_types", "['g5.xlarge']");
    project.apply();
    bed.take_writes();
    bed.configure(json!({ "state_seconds": 4 }));
    project.set("emr/configurations/yarn-site", "{ a = 1 }");
    project.apply().says("this restarts its services");
    project.assert_settled();
    project.set("emr/configurations/yarn-site", "");
    project.apply();
    project.assert_settled();
    assert_eq!(bed.take_writes(), ["ModifyInstanceFleet"; 4]);

    bed.configure(json!({ "fail_reconfiguration": true }));
    project.set("emr/configurations/yarn-site", "{ a = 2 }");
    project.run("apply --yes").exits(1).says("rolled it back");
    assert_eq!(project.changes(), ["update emr.cluster"]);
}
