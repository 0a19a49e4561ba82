//! The ways to get scarce nodes: several zones, reservations, weights, and GPUs in task nodes alone.

use serde_json::json;

use super::{STANDING, allow_strategies, closed_subnet, fleeting, launch_request, new_group, subnet_in};
use crate::support::{Bed, Project};

#[test]
fn emr_chooses_among_the_subnets_whose_zones_offer_every_type() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(
        json!({ "sold_out": { "us-east-1a": ["g4dn.xlarge"] }, "unoffered": { "us-east-1b": ["g5.xlarge"] } }),
    );
    let project = bed.host(Project::new(STANDING));
    let mut subnets = Vec::from(["us-east-1a", "us-east-1b", "us-east-1c"].map(|zone| subnet_in(&bed, zone)));
    project.set("emr/task/more", "{ instance_type = 'g5.xlarge' }");
    project.set("emr/subnets", &format!("{subnets:?}"));
    project.apply();
    let query = "--query Cluster.Ec2InstanceAttributes.Ec2AvailabilityZone --output text";
    assert_eq!(
        bed.aws(&format!("emr describe-cluster --cluster-id {} {query}", bed.newest_cluster_id())),
        "us-east-1c"
    );
    subnets.reverse();
    project.set("emr/subnets", &format!("{subnets:?}"));
    project.assert_settled();

    subnets.extend(["subnet-0123456789abcdef0".to_owned(), closed_subnet(&bed).0]);
    project.set("emr/security_groups", "");
    project.set("emr/subnets", &format!("{subnets:?}"));
    project.run("plan").exits(1).says("there is no subnet-0123456789abcdef0").says("are in different VPCs");
}

#[test]
fn reservations_groups_and_the_os_release_are_sent_and_stand() {
    let Some(bed) = Bed::inert() else { return };
    let group = format!("arn:aws:resource-groups:us-east-1:{}:group/gpus", bed.account);
    bed.configure(
        json!({ "sold_out": { "us-east-1a": ["g4dn.xlarge"] }, "reservations": { &group: ["g4dn.xlarge"] } }),
    );
    allow_strategies(&bed);
    let (project, theirs) = (bed.host(Project::new(STANDING)), new_group(&bed, "theirs"));
    project.set("emr/subnet", &format!("'{}'", subnet_in(&bed, "us-east-1a")));
    project.set("emr/capacity_reservation", &format!("'{group}'"));
    project.set("emr/additional_security_groups", &format!("{{ core = ['{theirs}', 'sg-01234567'] }}"));
    project.set("emr/os_release", "'2023.1.20200101.0'");
    project.run("plan").exits(1).says("there is no sg-01234567").says("use one of: 2023.9.20251110.1");

    project.set("emr/additional_security_groups", &format!("['{theirs}']"));
    project.set("emr/os_release", "'2023.9.20251110.1'");
    project.apply();
    let request = launch_request(&bed);
    assert_eq!(request["OSReleaseLabel"], "2023.9.20251110.1");
    assert_eq!(request["Instances"]["AdditionalMasterSecurityGroups"], json!([theirs]));
    project.assert_settled();
    bed.aws("s3 rm --recursive s3://store/gpuplan");
    project.assert_settled();

    bed.aws(&format!(
        "ec2 authorize-security-group-ingress --group-id {theirs} --protocol tcp --port 22 --cidr 0.0.0.0/0"
    ));
    project.set("policy", "{ forbid_open_ssh = true }");
    project.run("plan").says("policy-ssh");
}

#[test]
fn a_weighted_fleet_in_two_markets_is_launched_and_resized() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "spot_unavailable": ["g4dn.xlarge"] }));
    let project = bed.host(Project::new(STANDING));
    let types = "instance_type = 'g4dn.xlarge', fallback_types = ['g4dn.12xlarge'], weights.'g4dn.12xlarge' = 4";
    project.set("emr/task/gpus", &format!("{{ {types}, market = 'spot', on_demand_count = 1, count = 5 }}"));
    project.apply();
    project.assert_settled();
    project.set("emr/task/gpus/count", "7");
    project.apply().says("task.gpus.count: 5 -> 7");
    let query = "InstanceFleets[?InstanceFleetType=='TASK'].[ProvisionedOnDemandCapacity,ProvisionedSpotCapacity]";
    let list = format!("emr list-instance-fleets --cluster-id {} --output text", bed.newest_cluster_id());
    assert_eq!(bed.aws(&format!("{list} --query \"{query}\"")), "1\t8");
    project.assert_settled();

    bed.configure(json!({ "vcpu_quotas": { "L-3819A6DF": 0 } }));
    project.set("emr/task/gpus/count", "9");
    project.run("plan").exits(1).says("8 x g4dn.xlarge need 32 vCPUs");
}

#[test]
fn cpu_core_nodes_work_beside_gpu_task_nodes_and_a_broken_driver_fails_the_job() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.write("train.csv", "x,y\n1,0\n2,1\n3,0\n4,1\n");
    project.set("teardown", "'manual'");
    project.set("emr/core", "{ instance_type = 'm5.xlarge' }");
    project.set("emr/task/gpus", "{ instance_type = 'g4dn.xlarge', market = 'spot' }");
    project.set("jobs/app", "{ kind = 'train', data = 'train.csv', label = 'y', rounds = 2 }");
    project.apply();
    assert!(bed.object(&project.output("app")["log"]).contains("Training on the GPU"));
    project.assert_settled();

    project.set("emr/task/cpus", "{ instance_type = 'r5.xlarge' }");
    project.set("emr/configurations/spark-defaults", "{ 'spark.speculation' = false }");
    bed.configure(json!({ "has_gpu_driver": false }));
    project.run("apply --yes --rerun app").exits(3).says("no NVIDIA driver was found");
    assert_eq!(bed.clusters().len(), 1);
}

#[test]
fn a_private_subnet_without_a_route_to_s3_is_found() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.set("emr/subnet", &format!("'{}'", closed_subnet(&bed).0));
    let plan = project.run("plan --format json").exits(1).json();
    assert_eq!(plan["diagnostics"][0]["code"], "no-route-to-s3");
    bed.aws(plan["diagnostics"][0]["help"].as_str().unwrap().split_once(": aws ").unwrap().1);
    project.apply();
}
