"""The documented rules that the service model does not express."""

import re

from .. import Json
from ..errors import unsupported
from .cluster import idle_seconds, tag_map
from .fleet_limits import check_fleets
from .network import ADDITIONAL_GROUPS, MANAGED_GROUPS
from .refusal import require
from .release import Release
from .volumes import requested_volumes

MAX_STEP_CHARACTERS = 10_240
MAX_ACTIVE_STEPS = 256
MAX_BOOTSTRAP_ACTIONS = 16
MAX_TASK_GROUPS = 48
MAX_VOLUMES = 25
MAX_TAGS = 50
BID_PRICE = re.compile(r"\d*\.\d{1,3}|\d+")
TAG_TEXT = re.compile(r"[\w\s.:/=+\-@]*")


def check_new_cluster(request: Json, release: Release) -> None:
    instances = request["Instances"]
    require(request.get("ServiceRole"), "ServiceRole is required for creating cluster.")
    require(request.get("JobFlowRole"), "InstanceProfile is required for creating cluster.")
    require(re.match("s3[an]?://[^/]", request.get("LogUri", "s3://default")), "LogUri must be an S3 location.")
    require(10 <= request.get("EbsRootVolumeSize", 10) <= 100, "The EBS root volume size must be from 10 to 100 GiB.")
    require(len(request.get("BootstrapActions", [])) <= MAX_BOOTSTRAP_ACTIONS, "Too many bootstrap actions.")
    require(all(each.get("Name") for each in request.get("Applications", [])), "An application needs a name.")
    for each in request.get("Applications", []):
        require(each["Name"].lower() in release.applications, f"Specified application: {each['Name']} is invalid.")
    if label := request.get("OSReleaseLabel"):
        require(label in release.os_releases(), f"The OS release {label} is not supported by this release.")
        require("CustomAmiId" not in request, "Specify only one of CustomAmiId and OSReleaseLabel.")
    require(
        len({bool(instances.get(key)) for key in MANAGED_GROUPS}) == 1,
        "You must specify both EmrManagedMasterSecurityGroup and EmrManagedSlaveSecurityGroup, or neither.",
    )
    require(all(len(instances.get(key, [])) <= 4 for key in ADDITIONAL_GROUPS), "Too many additional security groups.")
    check_instances(instances, release)
    check_configurations(request.get("Configurations", []))
    check_steps(request.get("Steps", []), already_active=0)
    check_step_concurrency(request.get("StepConcurrencyLevel", 1), release)
    check_tags(tag_map(request.get("Tags", [])))
    check_idle_timeout(idle_seconds(request.get("AutoTerminationPolicy")), release)


def check_instances(instances: Json, release: Release) -> None:
    groups, fleets, subnets = (instances.get(key, []) for key in ("InstanceGroups", "InstanceFleets", "Ec2SubnetIds"))
    if not groups and not fleets:
        raise unsupported("clusters with neither instance groups nor fleets")
    require(not (groups and fleets), "Instance fleets and instance groups are mutually exclusive.")
    require(not (subnets and instances.get("Ec2SubnetId")), "Specify only one of Ec2SubnetId and Ec2SubnetIds.")
    if fleets:
        require(release.has_fleets(), "Instance fleets are not available in 5.0.x.")
        check_fleets(fleets)
    else:
        require(len(subnets) <= 1, "Only a cluster with instance fleets can be given several subnets.")
        check_groups(groups)


def check_groups(groups: list[Json]) -> None:
    roles = [group["InstanceRole"] for group in groups]
    require(roles.count("MASTER") == 1, "A cluster must have exactly one master instance group.")
    require(roles.count("CORE") <= 1, "A cluster can have only one core instance group.")
    require("CORE" in roles or "TASK" not in roles, "Task instance groups need a core instance group.")
    require(roles.count("TASK") <= MAX_TASK_GROUPS, f"A cluster can have {MAX_TASK_GROUPS} task instance groups.")
    for group in groups:
        check_count(group["InstanceRole"], group["InstanceCount"])
        require("BidPrice" not in group or group.get("Market") == "SPOT", "A bid price needs the SPOT market.")


def check_type_config(config: Json) -> None:
    require(len(requested_volumes(config)) <= MAX_VOLUMES, f"An instance can have {MAX_VOLUMES} EBS volumes.")
    if (price := config.get("BidPrice")) is not None:
        require(BID_PRICE.fullmatch(price) and float(price) > 0, f"The bid price '{price}' is invalid.")
    check_configurations(config.get("Configurations", []))


def check_count(role: str, count: int) -> None:
    allowed = {"MASTER": count in (1, 3), "CORE": count >= 1, "TASK": count >= 0}
    require(allowed[role], f"A {role.lower()} instance group cannot have {count} instances.")


def check_configurations(configurations: list[Json]) -> None:
    names = [each.get("Classification") for each in configurations]
    require(all(names), "A configuration needs a classification.")
    require(len(set(names)) == len(names), "A classification can appear only once.")
    for each in configurations:
        check_configurations(each.get("Configurations", []))


def check_reconfiguration(configurations: list[Json], release: Release) -> None:
    require(release.has_reconfiguration(), "Reconfiguration needs release 5.21.0 or later.")
    check_configurations(configurations)
    require(
        all(each["Classification"] != "container-executor" for each in configurations),
        "The classification container-executor cannot be reconfigured.",
    )


def check_steps(steps: list[Json], already_active: int) -> None:
    require(already_active + len(steps) <= MAX_ACTIVE_STEPS, f"Maximum number of active steps is {MAX_ACTIVE_STEPS}.")
    for step in steps:
        require(
            characters(step["HadoopJarStep"]) <= MAX_STEP_CHARACTERS,
            f"Size of step parameter length exceeded the maximum allowed, {MAX_STEP_CHARACTERS} characters.",
        )


def characters(value: object) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(characters, value)) if isinstance(value, list) else len(str(value))


def check_step_concurrency(level: int, release: Release) -> None:
    require(1 <= level <= MAX_ACTIVE_STEPS, f"Step concurrency must be from 1 to {MAX_ACTIVE_STEPS}.")
    require(level == 1 or release.has_step_concurrency(), "Step concurrency needs release 5.28.0 or later.")


def check_idle_timeout(seconds: int | None, release: Release) -> None:
    if seconds is not None:
        check_release_has_idle_timeout(release)
        require(60 <= seconds <= 604_800, "The idle timeout must be from 60 to 604800 seconds.")


def check_release_has_idle_timeout(release: Release) -> None:
    require(release.has_idle_timeout(), "Auto-termination needs release 5.30.0, 6.1.0 or later.")


def check_tags(tags: dict[str, str]) -> None:
    require(len(tags) <= MAX_TAGS, f"A cluster can have {MAX_TAGS} tags.")
    for key, value in tags.items():
        require(1 <= len(key) <= 128 and not key.startswith("aws:"), f"Invalid tag key: '{key}'.")
        require(len(value) <= 256, f"The value of tag '{key}' is longer than 256 characters.")
        require(TAG_TEXT.fullmatch(key + value), f"The tag '{key}' has characters outside {TAG_TEXT.pattern}.")
