"""Security groups behave as they do around a real cluster."""


def managed_groups(bed):
    primary, core = (bed.ec2.create_security_group(GroupName=name, Description=name)["GroupId"] for name in "ab")
    return primary, core, {"EmrManagedMasterSecurityGroup": primary, "EmrManagedSlaveSecurityGroup": core}


def test_a_group_is_held_by_references_and_by_its_cluster(bed):
    primary, core, instances = managed_groups(bed)
    cluster = bed.launch_long_lived(instances=instances)
    bed.control("settings", {"linger_seconds": 0})
    bed.emr.terminate_job_flows(JobFlowIds=[cluster])
    bed.wait(cluster, "TERMINATED")
    assert bed.refusal(bed.ec2.delete_security_group, GroupId=core) == "DependencyViolation"

    for group in bed.ec2.describe_security_groups(GroupIds=[primary, core])["SecurityGroups"]:
        bed.ec2.revoke_security_group_ingress(GroupId=group["GroupId"], IpPermissions=group["IpPermissions"])
    bed.control("settings", {"linger_seconds": 600})
    assert bed.refusal(bed.ec2.delete_security_group, GroupId=core) == "DependencyViolation"
    bed.control("settings", {"linger_seconds": 0})
    assert bed.refusal(bed.ec2.delete_security_group, GroupId=core) is None


def test_a_public_port_prevents_the_launch(bed):
    primary, _, instances = managed_groups(bed)
    bed.ec2.authorize_security_group_ingress(
        GroupId=primary, IpProtocol="tcp", FromPort=8088, ToPort=8088, CidrIp="0.0.0.0/0"
    )
    assert "public access" in bed.wait(bed.launch(instances=instances), "TERMINATED_WITH_ERRORS")["reason"]["Message"]
