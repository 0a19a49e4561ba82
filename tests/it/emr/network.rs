//! Private subnets, and what existing security groups must and must not allow.

use serde_json::json;

use super::{STANDING, launch_request, new_group, new_subnet};
use crate::support::{Bed, Project};

fn in_private_subnet(bed: &Bed) -> (Project, String) {
    let subnet = new_subnet(bed);
    let vpc = bed.aws(&format!("ec2 describe-subnets --subnet-ids {subnet} --query Subnets[0].VpcId --output text"));
    (bed.host(Project::new(&format!("{STANDING}subnet = '{subnet}'"))), vpc)
}

#[test]
fn a_private_subnet_gets_a_service_access_group_that_is_kept_right_and_removed() {
    let Some(bed) = Bed::inert() else { return };
    let (project, _) = in_private_subnet(&bed);
    project.apply().says("since the subnet is private");
    project.assert_settled();

    let ids = &launch_request(&bed)["Instances"];
    let (service, primary) = (&ids["ServiceAccessSecurityGroup"], &ids["EmrManagedMasterSecurityGroup"]);
    bed.aws(&format!(
        "ec2 revoke-security-group-ingress --group-id {service} --protocol tcp --port 9443 --source-group {primary}"
    ));
    project.apply().says("inbound tcp 9443 from the primary group");
    bed.fault(json!({ "operation": "DescribeRouteTables", "deny": true, "count": 100 }));
    project.assert_settled();

    project.run("destroy --yes").exits(0);
    assert_eq!(bed.groups("gpuplan"), [""; 0]);
    project.run("plan").exits(0).says("whether the subnet is private");
}

#[test]
fn borrowed_groups_in_a_private_subnet_need_a_third_with_its_rules() {
    let Some(bed) = Bed::inert() else { return };
    let (project, vpc) = in_private_subnet(&bed);
    let [primary, core, service] = ["a", "b", "c"].map(|name| new_group(&bed, &format!("{name} --vpc-id {vpc}")));
    project.set("emr/security_groups", &format!("{{ primary = '{primary}', core = '{core}' }}"));
    project.run("plan").exits(1).says("error[service-access]: the subnet is private");
    project.set("emr/security_groups/service_access", &format!("'{service}'"));
    project.run("plan").exits(1).says("allow inbound tcp 9443 from the primary group\n");

    bed.aws(&format!(
        "ec2 authorize-security-group-ingress --group-id {service} --protocol tcp --port 9443 --source-group {primary}"
    ));
    bed.take_writes();
    project.apply();
    project.assert_settled();
    project.run("destroy --yes").exits(0);
    assert_eq!(bed.take_writes(), ["RunJobFlow", "TerminateJobFlows"]);

    project.set("emr/subnet", "");
    project.run("plan").exits(1).says("the subnet is public").says(&format!("{core} is in {vpc}"));
}

#[test]
fn a_borrowed_group_that_is_open_to_the_world_is_named() {
    let Some(bed) = Bed::inert() else { return };
    let (primary, core) = (new_group(&bed, "a"), new_group(&bed, "b"));
    let project = bed.host(Project::new(STANDING));
    project.set("emr/security_groups", &format!("{{ primary = '{primary}', core = '{core}' }}"));
    let open = |group, port| {
        bed.aws(&format!(
            "ec2 authorize-security-group-ingress --group-id {group} --protocol tcp --port {port} --cidr 0.0.0.0/0"
        ))
    };
    open(&primary, "22");
    project.run("plan").exits(0).says(&format!("warning[open-to-world]: {primary} admits tcp 22 from 0.0.0.0/0"));
    open(&core, "22-80");
    project.run("plan").exits(1).says(&format!("error[public-access]: {core} admits tcp 22-80"));
}
