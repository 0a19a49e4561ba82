"""Security groups, subnets, zones and quotas behave as they do around a real cluster."""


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


def test_a_private_subnet_needs_a_service_access_group_with_its_rules(bed):
    primary, _, instances = managed_groups(bed)
    access = bed.ec2.create_security_group(GroupName="access", Description="access")["GroupId"]
    with_access = {"ServiceAccessSecurityGroup": access}
    assert "public subnet" in bed.launch_error(instances=instances | with_access)

    subnet = bed.ec2.describe_subnets()["Subnets"][0]
    table = bed.ec2.create_route_table(VpcId=subnet["VpcId"])["RouteTable"]["RouteTableId"]
    bed.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet["SubnetId"])
    instances["Ec2SubnetId"] = subnet["SubnetId"]
    assert "ServiceAccessSecurityGroup" in bed.launch_error(instances=instances)
    assert "9443" in bed.launch_error(instances=instances | with_access)

    rule = {"IpProtocol": "tcp", "FromPort": 9443, "ToPort": 9443}
    bed.ec2.authorize_security_group_ingress(
        GroupId=access, IpPermissions=[rule | {"UserIdGroupPairs": [{"GroupId": primary}]}]
    )
    # Block public access does not look at private subnets.
    bed.ec2.authorize_security_group_ingress(GroupId=primary, CidrIp="0.0.0.0/0", **rule)
    bed.wait(bed.launch(instances=instances | with_access), "TERMINATED_WITH_ERRORS")
    bed.ec2.create_vpc_endpoint(VpcId=subnet["VpcId"], ServiceName="com.amazonaws.us-east-1.s3", RouteTableIds=[table])
    bed.wait(bed.launch(instances=instances | with_access), "TERMINATED")


def test_a_zone_can_lack_a_type(bed):
    subnet = bed.ec2.describe_subnets()["Subnets"][0]
    bed.control("settings", {"unoffered": {subnet["AvailabilityZone"]: ["g4dn.xlarge"]}})
    filters = {"location": [subnet["AvailabilityZone"]], "instance-type": ["g4dn.xlarge", "p3.2xlarge"]}
    offerings = bed.ec2.describe_instance_type_offerings(
        LocationType="availability-zone", Filters=[{"Name": name, "Values": values} for name, values in filters.items()]
    )
    assert [each["InstanceType"] for each in offerings["InstanceTypeOfferings"]] == ["p3.2xlarge"]
    assert "availability zone" in bed.launch_error(instances={"Ec2SubnetId": subnet["SubnetId"]})


def test_running_instances_count_against_the_quota(bed):
    bed.control("settings", {"vcpu_quotas": {"L-DB2E81BA": 16}, "other_instances": [{"type": "g5.xlarge"}]})
    assert (
        bed.client("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode="L-DB2E81BA")["Quota"]["Value"]
        == 16
    )
    bed.launch_long_lived()
    running = bed.ec2.describe_instances(Filters=[{"Name": "instance-type", "Values": ["g*"]}])["Reservations"]
    assert [each["Instances"][0]["CpuOptions"]["CoreCount"] for each in running] == [2, 2, 2]
    assert "quota" in bed.launch_error()
