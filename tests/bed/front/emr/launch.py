"""The mistakes that RunJobFlow accepts, and that end the cluster soon afterwards."""

from moto.ec2.models import EC2Backend

from .. import moto_bridge
from . import network
from .cluster import Cluster
from .network import LaunchError

V2_ROLE = "EMR_DefaultRole_V2"
V2_TAG = "for-use-with-amazon-emr-managed-policies"


def launch(cluster: Cluster) -> None:
    ec2 = moto_bridge.ec2(cluster.account_id, cluster.region)
    instances = cluster.request["Instances"]
    try:
        check_roles(cluster)
        if (key_name := instances.get("Ec2KeyName")) and key_name not in ec2.key_pairs:
            raise LaunchError(f"The key pair '{key_name}' does not exist.")
        cluster.network = network.connect(ec2, instances)
        if cluster.request["ServiceRole"].endswith(V2_ROLE):
            check_v2_tags(ec2, cluster)
    except LaunchError as error:
        cluster.launch_error = str(error)


def check_roles(cluster: Cluster) -> None:
    iam = moto_bridge.iam(cluster.account_id)
    role, profile = cluster.request["ServiceRole"], cluster.request["JobFlowRole"]
    if not any(role in (known.name, known.arn) for known in iam.roles.values()):
        raise LaunchError(f"EMR service role {role} is invalid.")
    if not any(profile in (known.name, known.arn) for known in iam.instance_profiles.values()):
        raise LaunchError(f"Invalid InstanceProfile: {profile}.")


def check_v2_tags(ec2: EC2Backend, cluster: Cluster) -> None:
    """The role's managed policy reaches only what carries the tag."""
    instances = cluster.request["Instances"]
    named = [*network.named_group_ids(instances), *filter(None, [instances.get("Ec2SubnetId")])]
    tags = {"the cluster": cluster.tags} | {resource: dict(ec2.tags.get(resource, {})) for resource in named}
    if untagged := [resource for resource in tags if tags[resource].get(V2_TAG) != "true"]:
        raise LaunchError(f"Service role {V2_ROLE} has insufficient EC2 permissions: no {V2_TAG} on {untagged[0]}.")
