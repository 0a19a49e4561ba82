"""The mistakes that RunJobFlow accepts, and that end the cluster soon afterwards."""

from collections import Counter
from datetime import UTC, datetime

from moto.ec2.models import EC2Backend
from moto.ec2.models.subnets import Subnet
from moto.iam.models import IAMBackend, InstanceProfile, Role

from .. import instance_types, moto_bridge, roles
from ..account import Account
from ..quotas import QUOTAS
from ..settings import Settings
from . import network
from .cluster import Cluster
from .fleet import Fleet, has_strategy
from .pool import Purchase, Supply
from .refusal import LaunchError

V2_TAG = "for-use-with-amazon-emr-managed-policies"


def launch(account: Account, cluster: Cluster) -> None:
    ec2 = moto_bridge.ec2(account.id, cluster.region)
    instances = cluster.request["Instances"]
    try:
        create_cleanup_role(account)
        service_role = check_roles(account, cluster)
        if (key_name := instances.get("Ec2KeyName")) and key_name not in ec2.key_pairs:
            raise LaunchError(f"The key pair '{key_name}' does not exist.")
        subnet = choose_subnet(ec2, cluster, account.settings)
        if roles.policies_allowing(service_role, "ec2:RunInstances") == {roles.V2_POLICY}:
            check_v2_tags(ec2, cluster, subnet)
        cluster.network = network.connect(ec2, instances, subnet, cluster.release)
        supply = Supply(subnet.availability_zone, account.settings)
        check_capacity(cluster, supply)
        check_quotas(account, cluster, supply)
    except LaunchError as error:
        cluster.launch_error = error


def find_profile(iam: IAMBackend, name: str) -> InstanceProfile | None:
    return next((known for known in iam.instance_profiles.values() if name in (known.name, known.arn)), None)


def is_lagging(account: Account, profile_name: str) -> bool:
    profile = find_profile(moto_bridge.iam(account.id), profile_name)
    if profile is None:
        return False
    age = datetime.now(UTC) - profile.create_date.replace(tzinfo=UTC)
    return age.total_seconds() < account.settings.instance_profile_lag_seconds


def create_cleanup_role(account: Account) -> None:
    """An account's first launch does this with the caller's permissions, so the log shows it as the caller's call."""
    iam = moto_bridge.iam(account.id)
    if any(role.name == roles.CLEANUP_ROLE for role in iam.roles.values()):
        return
    account.requests.append({"service": "iam", "operation": "CreateServiceLinkedRole", "from_node": False})
    if not account.settings.may_create_cleanup_role:
        raise LaunchError(f"Service-linked role '{roles.CLEANUP_ROLE}' for EMR is required.")
    roles.create_cleanup_role(iam)


def check_roles(account: Account, cluster: Cluster) -> Role:
    """Returns the service role. One that has a path is not found by its name alone."""
    iam = moto_bridge.iam(account.id)
    role_name, profile_name = cluster.request["ServiceRole"], cluster.request["JobFlowRole"]
    role = next((known for known in iam.roles.values() if role_name in (known.arn.split("/", 1)[1], known.arn)), None)
    if role is None or not roles.trusts(role, roles.EMR_SERVICE):
        raise LaunchError(f"EMR service role {role_name} is invalid.")
    profile = find_profile(iam, profile_name)
    if profile is None or not any(roles.trusts(each, roles.EC2_SERVICE) for each in profile.roles):
        raise LaunchError(f"Invalid InstanceProfile: {profile_name}.")
    if is_lagging(account, profile_name):
        raise LaunchError(f"Invalid InstanceProfile: {profile_name}.")
    needed = {"ec2:RunInstances": None, "iam:PassRole": profile.roles[0].arn}
    if any(has_strategy(fleet.config) for fleet in cluster.fleets):
        needed["ec2:CreateLaunchTemplateVersion"] = None
    for action, resource in needed.items():
        if not roles.policies_allowing(role, action, resource):
            raise LaunchError(f"Service role {role_name} has insufficient EC2 permissions: it lacks {action}.")
    return role


def choose_subnet(ec2: EC2Backend, cluster: Cluster, settings: Settings) -> Subnet:
    """Of several that are named, one with capacity for the primary and core nodes. Nothing else is promised."""
    instances = cluster.request["Instances"]
    subnets = network.candidate_subnets(ec2, instances)
    needed = [pool for pool in cluster.pools() if pool.role != "TASK" and network.requested_subnet_ids(instances)]

    def has_capacity(subnet: Subnet) -> bool:
        return all(pool.is_complete(pool.obtainable(Supply(subnet.availability_zone, settings))) for pool in needed)

    subnet = next(filter(has_capacity, subnets), subnets[0])
    supply = Supply(subnet.availability_zone, settings)
    for pool in cluster.pools():
        types = [each["InstanceType"] for each in pool.type_configs()]
        if not any(map(supply.offers, types)):
            zone = f"the requested availability zone {supply.zone}"
            raise LaunchError(f"The requested instance type {types[0]} is not supported in {zone}.")
    return subnet


def check_v2_tags(ec2: EC2Backend, cluster: Cluster, subnet: Subnet) -> None:
    """The managed policy reaches only what carries the tag."""
    instances = cluster.request["Instances"]
    reached = [subnet.id, *network.named_group_ids(instances)]
    if not network.has_custom_groups(instances):
        reached.append(subnet.vpc_id)
    tags = {"the cluster": cluster.tags} | {resource: dict(ec2.tags.get(resource, {})) for resource in reached}
    if untagged := [resource for resource in tags if tags[resource].get(V2_TAG) != "true"]:
        role = cluster.request["ServiceRole"]
        raise LaunchError(f"Service role {role} has insufficient EC2 permissions: no {V2_TAG} on {untagged[0]}.")


def check_capacity(cluster: Cluster, supply: Supply) -> None:
    """A cluster starts without its task nodes, unless their fleet says otherwise. A spot core group is waited for."""
    for pool in cluster.pools():
        if pool.is_complete(pool.obtainable(supply)):
            continue
        if isinstance(pool, Fleet):
            if pool.role != "TASK" or pool.timeout_action() == "TERMINATE_CLUSTER":
                raise LaunchError(f"Capacity for {pool.id} was not provisioned in time.", "INSTANCE_FLEET_TIMEOUT")
        elif pool.role != "TASK" and pool.config.get("Market") != "SPOT":
            kind = pool.config["InstanceType"]
            raise LaunchError(
                f"EC2 is out of capacity for {kind} in availability zone {supply.zone}.", "INTERNAL_ERROR"
            )
        elif pool.role == "MASTER":
            raise LaunchError(f"There is no Spot capacity for the instance group {pool.id}.")


def check_quotas(account: Account, cluster: Cluster, supply: Supply) -> None:
    catalogue = instance_types.catalogue(account.settings)
    wanted: Counter[Purchase] = sum((pool.obtainable(supply) for pool in cluster.pools()), Counter())
    total = wanted + Counter(Purchase(each.type, each.spot) for each in account.running_instances(cluster.region))
    for quota in QUOTAS:
        counted = [each for each in total if quota.counts(each.type, each.spot)]
        vcpus = sum(total[each] * instance_types.vcpus(catalogue[each.type]) for each in counted)
        if any(each in wanted for each in counted) and vcpus > quota.vcpus(account.settings):
            raise LaunchError(f"The request exceeds the EC2 service quota for that type: {quota.name}.")
