"""One cluster: what was asked for, what has changed since, and how EMR reads it back."""

import re

from .. import Json
from ..node.machine import Node
from ..node.sandbox import Host, Process
from ..settings import Settings
from . import configurations
from .fleet import Fleet
from .group import Group
from .network import ADDITIONAL_GROUPS, MANAGED_GROUPS, Network, requested_subnet_ids
from .pool import Pool, Supply
from .refusal import LaunchError
from .release import Release
from .status import Status, new_id
from .step import Step

ECHOED = (
    "AutoScalingRole",
    "CustomAmiId",
    "EbsRootVolumeIops",
    "EbsRootVolumeThroughput",
    "LogEncryptionKmsKeyId",
    "OSReleaseLabel",
    "ReleaseLabel",
    "RepoUpgradeOnBoot",
    "SecurityConfiguration",
    "ServiceRole",
)
ECHOED_FROM_INSTANCES = ("Ec2KeyName", "Ec2SubnetId", "ServiceAccessSecurityGroup", *MANAGED_GROUPS)
DEFAULT_IDLE_SECONDS = 3600


class Cluster:
    def __init__(self, host: Host, account_id: str, region: str, release: Release, request: Json) -> None:
        instances = request["Instances"]
        self.id = new_id("j")
        self.arn = f"arn:aws:elasticmapreduce:{region}:{account_id}:cluster/{self.id}"
        self.account_id = account_id
        self.region = region
        self.release = release
        self.request = request
        self.status = Status("STARTING")
        self.keep_alive: bool = instances.get("KeepJobFlowAliveWhenNoSteps", False)
        self.protected: bool = instances.get("TerminationProtected", False)
        self.step_concurrency: int = request.get("StepConcurrencyLevel", 1)
        self.idle_seconds = idle_seconds(request.get("AutoTerminationPolicy"))
        self.tags = tag_map(request.get("Tags", []))
        self.groups = [Group(config) for config in instances.get("InstanceGroups", [])]
        self.fleets = [Fleet(config) for config in instances.get("InstanceFleets", [])]
        self.steps = [Step(config) for config in request.get("Steps", [])]
        self.network = Network()
        self.launch_error: LaunchError | None = None
        self.node = Node(host, account_id, region, self.id, release.default_java())
        self.bootstrap_processes: list[Process] = []

    def is_up(self) -> bool:
        return self.status.state in ("RUNNING", "WAITING")

    def is_ending(self) -> bool:
        return self.status.state.startswith("TERMINAT")

    def has_ended(self) -> bool:
        return self.status.state.startswith("TERMINATED")

    def holds_interfaces(self, linger_seconds: float) -> bool:
        return not (self.has_ended() and self.status.older_than(linger_seconds))

    def log_folder(self) -> str | None:
        uri = self.request.get("LogUri")
        return f"{uri.rstrip('/')}/{self.id}" if uri else None

    def pools(self) -> list[Pool]:
        return [*self.groups, *self.fleets]

    def supply(self, settings: Settings) -> Supply:
        return Supply(self.network.attributes.get("Ec2AvailabilityZone", ""), settings)

    def configurations(self) -> list[Json]:
        return configurations.read_back(self.request.get("Configurations", []))

    def summary(self) -> Json:
        return {
            "Id": self.id,
            "Name": self.request["Name"],
            "Status": self.status.describe(),
            "NormalizedInstanceHours": 0,
            "ClusterArn": self.arn,
        }

    def describe(self) -> Json:
        request = self.request
        description = self.summary() | {key: request[key] for key in ECHOED if key in request}
        if uri := request.get("LogUri"):
            description["LogUri"] = re.sub("^s3a?:", "s3n:", uri).rstrip("/") + "/"
        if self.status.state != "STARTING" and not self.launch_error:
            description["MasterPublicDnsName"] = "primary.invalid"
        return description | {
            "Ec2InstanceAttributes": self._ec2_attributes(),
            "InstanceCollectionType": "INSTANCE_FLEET" if self.fleets else "INSTANCE_GROUP",
            "AutoTerminate": not self.keep_alive,
            "TerminationProtected": self.protected,
            "UnhealthyNodeReplacement": request["Instances"].get("UnhealthyNodeReplacement", True),
            "VisibleToAllUsers": True,
            "Applications": [
                {"Name": each["Name"], "Version": self.release.application_version(each["Name"])}
                for each in request.get("Applications", [])
            ],
            "Tags": [{"Key": key, "Value": value} for key, value in self.tags.items()],
            "Configurations": self.configurations(),
            "ScaleDownBehavior": request.get("ScaleDownBehavior", "TERMINATE_AT_TASK_COMPLETION"),
            "EbsRootVolumeSize": request.get("EbsRootVolumeSize", self.release.default_root_volume_gb()),
            "StepConcurrencyLevel": self.step_concurrency,
            "KerberosAttributes": {},
            "PlacementGroups": [],
        }

    def _ec2_attributes(self) -> Json:
        instances = self.request["Instances"]
        return {
            "IamInstanceProfile": self.request["JobFlowRole"],
            "RequestedEc2SubnetIds": requested_subnet_ids(instances),
            "RequestedEc2AvailabilityZones": [],
            **{key: instances.get(key, []) for key in ADDITIONAL_GROUPS},
            **{key: instances[key] for key in ECHOED_FROM_INSTANCES if instances.get(key)},
            **self.network.attributes,
        }


def idle_seconds(policy: Json | None) -> int | None:
    return None if policy is None else policy.get("IdleTimeout", DEFAULT_IDLE_SECONDS)


def tag_map(tags: list[Json]) -> dict[str, str]:
    return {tag.get("Key", ""): tag.get("Value", "") for tag in tags}
