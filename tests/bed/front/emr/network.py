"""What EMR does in EC2 when it launches a cluster: it picks a subnet and opens the security groups to each other."""

import contextlib
from dataclasses import dataclass, field

from moto.ec2.exceptions import InvalidPermissionDuplicateError, InvalidSubnetIdError
from moto.ec2.models import EC2Backend
from moto.ec2.models.security_groups import SecurityGroup
from moto.ec2.models.subnets import Subnet

from .. import Json

MANAGED_GROUPS = {
    "EmrManagedMasterSecurityGroup": "ElasticMapReduce-master",
    "EmrManagedSlaveSecurityGroup": "ElasticMapReduce-slave",
}
ADDITIONAL_GROUPS = ("AdditionalMasterSecurityGroups", "AdditionalSlaveSecurityGroups")
MUTUAL_RULES = (("tcp", "0", "65535"), ("udp", "0", "65535"), ("icmp", "-1", "-1"))
# The real ranges differ by region; these are reserved for documentation.
SERVICE_RANGES = ("192.0.2.0/25", "198.51.100.128/25")


class LaunchError(Exception):
    """RunJobFlow succeeds, and the cluster then ends with this message."""


@dataclass
class Network:
    attributes: Json = field(default_factory=dict)
    """What launching adds to the cluster's Ec2InstanceAttributes."""
    group_ids: list[str] = field(default_factory=list)


def connect(ec2: EC2Backend, instances: Json) -> Network:
    subnet = choose_subnet(ec2, instances.get("Ec2SubnetId"))
    named = [find_group(ec2, group_id, subnet) for group_id in named_group_ids(instances)]
    for group in named:
        check_public_access(group)
    managed = {key: instances.get(key) or default_group(ec2, name, subnet) for key, name in MANAGED_GROUPS.items()}
    add_service_rules(ec2, *managed.values())
    placement = {"Ec2SubnetId": subnet.id, "Ec2AvailabilityZone": subnet.availability_zone}
    return Network(managed | placement, [*managed.values(), *(group.id for group in named)])


def named_group_ids(instances: Json) -> list[str]:
    single = [instances[key] for key in (*MANAGED_GROUPS, "ServiceAccessSecurityGroup") if instances.get(key)]
    return single + [group_id for key in ADDITIONAL_GROUPS for group_id in instances.get(key, [])]


def choose_subnet(ec2: EC2Backend, subnet_id: str | None) -> Subnet:
    if subnet_id:
        try:
            return ec2.get_subnet(subnet_id)
        except InvalidSubnetIdError:
            raise LaunchError(f"The subnet ID '{subnet_id}' does not exist.") from None
    for subnet in ec2.describe_subnets():
        if subnet.default_for_az:
            return subnet
    raise LaunchError("Subnet is required: the account has no default VPC.")


def find_group(ec2: EC2Backend, group_id: str, subnet: Subnet) -> SecurityGroup:
    group = ec2.get_security_group_from_id(group_id)
    if group is None:
        raise LaunchError(f"The security group '{group_id}' does not exist.")
    if group.vpc_id != subnet.vpc_id:
        raise LaunchError(f"Security group {group_id} and subnet {subnet.id} belong to different networks.")
    return group


def default_group(ec2: EC2Backend, name: str, subnet: Subnet) -> str:
    group = ec2.get_security_group_from_name(name, subnet.vpc_id)
    return (group or ec2.create_security_group(name, "Created by EMR", subnet.vpc_id)).id


def check_public_access(group: SecurityGroup) -> None:
    for rule in group.ingress_rules:
        is_public = rule.cidr_ipv4 == "0.0.0.0/0" or rule.cidr_ipv6 == "::/0"
        if is_public and (rule.from_port, rule.to_port) != (22, 22):
            raise LaunchError(f"The security group {group.id} allows public access to ports other than [22].")


def add_service_rules(ec2: EC2Backend, primary: str, core: str) -> None:
    for target in (primary, core):
        for source in (primary, core):
            for protocol, first, last in MUTUAL_RULES:
                with contextlib.suppress(InvalidPermissionDuplicateError):
                    ec2.authorize_security_group_ingress(
                        target, protocol, first, last, [], source_groups=[{"GroupId": source}]
                    )
    for cidr in SERVICE_RANGES:
        with contextlib.suppress(InvalidPermissionDuplicateError):
            ec2.authorize_security_group_ingress(primary, "tcp", "8443", "8443", [{"CidrIp": cidr}])
