"""The things named in a request that EMR looks up before it answers."""

from .. import Json, instance_types, moto_bridge
from ..account import Account
from ..errors import AwsError
from .launch import is_lagging
from .refusal import require
from .release import Release


def check_cluster(account: Account, region: str, release: Release, request: Json) -> None:
    settings, profile = account.settings, request["JobFlowRole"]
    for role in (request["ServiceRole"], profile):
        if settings.passable_roles is not None and role.rpartition("/")[2] not in settings.passable_roles:
            raise AwsError("AccessDeniedException", f"User is not authorized to perform: iam:PassRole on {role}")
    if is_lagging(account, profile):
        require(settings.lag_shows_as != "invalid", f"Invalid InstanceProfile: {profile}.")
        if settings.lag_shows_as == "denied":
            raise AwsError("AccessDeniedException", f"Failed to authorize instance profile {profile}")
    if name := request.get("SecurityConfiguration"):
        security_configuration(account, region, name)
    check_image(account, region, release, request)


def check_types(account: Account, region: str, release: Release, type_configs: list[Json]) -> None:
    catalogue = instance_types.catalogue(account.settings)
    for config in type_configs:
        name = config["InstanceType"]
        require(name in catalogue and release.offers(name), f"Instance type '{name}' is not supported.")
        check_image(account, region, release, config)


def check_image(account: Account, region: str, release: Release, config: Json) -> None:
    if image := config.get("CustomAmiId"):
        require(release.has_custom_images(), "A custom AMI needs release 5.7.0 or later.")
        require(image in moto_bridge.ec2(account.id, region).amis, f"The custom AMI '{image}' does not exist.")


def security_configuration(account: Account, region: str, name: str) -> Json:
    known = account.security_configurations
    require((region, name) in known, f"Security configuration with name '{name}' does not exist.")
    return known[region, name]
