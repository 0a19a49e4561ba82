"""What EMR does in EC2 when it launches a cluster: it checks the subnet and opens the security groups to each other."""

import contextlib
from dataclasses import dataclass, field

from moto.ec2.exceptions import InvalidPermissionDuplicateError, InvalidSubnetIdError
from moto.ec2.models import EC2Backend
from moto.ec2.models.route_tables import RouteTable
from moto.ec2.models.security_groups import SecurityGroup, SecurityGroupRule
from moto.ec2.models.subnets import Subnet

from .. import Json
from .refusal import LaunchError
from .release import Release

MANAGED_GROUPS = {
    "EmrManagedMasterSecurityGroup": "ElasticMapReduce-master",
    "EmrManagedSlaveSecurityGroup": "ElasticMapReduce-slave",
}
SERVICE_ACCESS = "ServiceAccessSecurityGroup"
PRIVATE_GROUPS = {
    "EmrManagedMasterSecurityGroup": "ElasticMapReduce-Master-Private",
    "EmrManagedSlaveSecurityGroup": "ElasticMapReduce-Slave-Private",
    SERVICE_ACCESS: "ElasticMapReduce-ServiceAccess",
}
ADDITIONAL_GROUPS = ("AdditionalMasterSecurityGroups", "AdditionalSlaveSecurityGroups")
MUTUAL_RULES = (("tcp", "0", "65535"), ("udp", "0", "65535"), ("icmp", "-1", "-1"))
SERVICE_PORT = ("tcp", "8443", "8443")
# The real ranges differ by region; these are reserved for documentation.
SERVICE_RANGES = ("192.0.2.0/25", "198.51.100.128/25")


@dataclass
class Network:
    attributes: Json = field(default_factory=dict)
    """What launching adds to the cluster's Ec2InstanceAttributes."""
    group_ids: list[str] = field(default_factory=list)


def connect(ec2: EC2Backend, instances: Json, subnet: Subnet, release: Release) -> Network:
    named = [find_group(ec2, group_id, subnet) for group_id in named_group_ids(instances)]
    public = is_public(ec2, subnet)
    if public:
        if instances.get(SERVICE_ACCESS):
            raise LaunchError(f"You cannot specify a {SERVICE_ACCESS} for a cluster launched in a public subnet.")
        for group in named:
            check_public_access(group)
    elif has_custom_groups(instances) or instances.get(SERVICE_ACCESS):
        check_service_access(ec2, instances, subnet, release)
    if not public and not reaches_s3(ec2, subnet):
        raise LaunchError("The nodes timed out downloading their bootstrap actions from S3.", "BOOTSTRAP_FAILURE")
    defaults = MANAGED_GROUPS if public else PRIVATE_GROUPS
    managed = {key: instances.get(key) or default_group(ec2, name, subnet) for key, name in defaults.items()}
    add_service_rules(ec2, *managed.values())
    placement = {"Ec2SubnetId": subnet.id, "Ec2AvailabilityZone": subnet.availability_zone}
    return Network(managed | placement, [*managed.values(), *(group.id for group in named)])


def has_custom_groups(instances: Json) -> bool:
    return any(instances.get(key) for key in MANAGED_GROUPS)


def named_group_ids(instances: Json) -> list[str]:
    single = [instances[key] for key in PRIVATE_GROUPS if instances.get(key)]
    # Terraform's provider sends [""] for no groups.
    return single + [group_id for key in ADDITIONAL_GROUPS for group_id in instances.get(key, []) if group_id]


def requested_subnet_ids(instances: Json) -> list[str]:
    return [instances["Ec2SubnetId"]] if instances.get("Ec2SubnetId") else instances.get("Ec2SubnetIds", [])


def candidate_subnets(ec2: EC2Backend, instances: Json) -> list[Subnet]:
    subnets = [find_subnet(ec2, subnet_id) for subnet_id in requested_subnet_ids(instances)]
    if len({(subnet.vpc_id, is_public(ec2, subnet)) for subnet in subnets}) > 1:
        raise LaunchError("The subnets must be in one VPC, and all public or all private.")
    subnets = subnets or [subnet for subnet in ec2.describe_subnets() if subnet.default_for_az]
    if not subnets:
        raise LaunchError("Subnet is required: the account has no default VPC.")
    return subnets


def find_subnet(ec2: EC2Backend, subnet_id: str) -> Subnet:
    try:
        return ec2.get_subnet(subnet_id)
    except InvalidSubnetIdError:
        raise LaunchError(f"The subnet ID '{subnet_id}' does not exist.") from None


def route_tables(ec2: EC2Backend, subnet: Subnet) -> list[RouteTable]:
    """A subnet without a route table of its own follows the VPC's main one."""
    own = ec2.describe_route_tables(filters={"association.subnet-id": [subnet.id]})
    return own or ec2.describe_route_tables(filters={"vpc-id": [subnet.vpc_id], "association.main": ["true"]})


def is_public(ec2: EC2Backend, subnet: Subnet) -> bool:
    gateways = (route.gateway for table in route_tables(ec2, subnet) for route in table.routes)
    return any(gateway and gateway.id.startswith("igw-") for gateway in gateways)


def reaches_s3(ec2: EC2Backend, subnet: Subnet) -> bool:
    """By a NAT gateway, by a gateway endpoint on its route table, or by an interface endpoint in its VPC."""
    tables = route_tables(ec2, subnet)
    endpoints = [each for each in ec2.vpc_end_points.values() if each.vpc_id == subnet.vpc_id]
    return any(route.nat_gateway for table in tables for route in table.routes) or any(
        each.vpc_endpoint_type == "Interface" or any(table.id in (each.route_table_ids or []) for table in tables)
        for each in endpoints
        if each.service_name.endswith(".s3")
    )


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
        is_open = rule.cidr_ipv4 == "0.0.0.0/0" or rule.cidr_ipv6 == "::/0"
        if is_open and (rule.from_port, rule.to_port) != (22, 22):
            raise LaunchError(f"The security group {group.id} allows public access to ports other than [22].")


def check_service_access(ec2: EC2Backend, instances: Json, subnet: Subnet, release: Release) -> None:
    """EMR adds no rules to a custom service-access group."""
    if not all(instances.get(key) for key in PRIVATE_GROUPS):
        raise LaunchError(f"Custom security groups in a private subnet need a {SERVICE_ACCESS}, and the reverse.")
    primary, core, access = (instances[key] for key in PRIVATE_GROUPS)
    group = find_group(ec2, access, subnet)
    for target in (primary, core):
        if not any(admits(rule, 8443, target) for rule in group.egress_rules):
            raise LaunchError(f"{SERVICE_ACCESS} is missing an egress rule to {target} on port 8443.")
    if release.calls_back_on_9443() and not any(admits(rule, 9443, primary) for rule in group.ingress_rules):
        raise LaunchError(f"{SERVICE_ACCESS} is missing an ingress rule from {primary} on port 9443.")


def admits(rule: SecurityGroupRule, port: int, peer: str) -> bool:
    has_port = rule.ip_protocol == "-1" or (
        rule.ip_protocol in ("tcp", "6") and (rule.from_port or 0) <= port <= (rule.to_port or 0)
    )
    return has_port and (rule.source_group.get("GroupId") == peer or rule.cidr_ipv4 == "0.0.0.0/0")


def add_service_rules(ec2: EC2Backend, primary: str, core: str, service_access: str | None = None) -> None:
    def allow(target: str, ports: tuple[str, str, str], source: str) -> None:
        ranges, groups = ([], [{"GroupId": source}]) if source.startswith("sg-") else ([{"CidrIp": source}], [])
        with contextlib.suppress(InvalidPermissionDuplicateError):
            ec2.authorize_security_group_ingress(target, *ports, ranges, source_groups=groups)

    for target in (primary, core):
        for source in (primary, core):
            for ports in MUTUAL_RULES:
                allow(target, ports, source)
    if service_access:
        for target in (primary, core):
            allow(target, SERVICE_PORT, service_access)
    else:
        for cidr in SERVICE_RANGES:
            allow(primary, SERVICE_PORT, cidr)
