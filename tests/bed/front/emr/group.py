"""An instance group. Its size is only a number: every cluster has one real node."""

import string

from moto.ec2.models.instance_types import INSTANCE_TYPES

from .. import Json
from . import configurations
from .status import Status, new_id


class Group:
    def __init__(self, config: Json) -> None:
        self.id = new_id("ig")
        self.config = config
        self.role: str = config["InstanceRole"]
        self.status = Status("PROVISIONING")
        self.requested_count: int = config["InstanceCount"]
        self.running_count = 0
        self.configurations = configurations.read_back(config.get("Configurations", []))
        self.version = 0
        self.applied_configurations = self.configurations
        self.applied_version = 0

    def resize(self, count: int) -> None:
        self.requested_count = count

    def reconfigure(self, wanted: list[Json], *, merge: bool) -> None:
        self.configurations = configurations.merge(self.configurations if merge else [], wanted)
        self.version += 1

    def come_up(self) -> None:
        self.running_count = self.requested_count
        self.status.enter("RUNNING", "ReadyDateTime")

    def advance(self, state_seconds: float) -> None:
        """One change at a time: a reconfiguration waits for a resize."""
        if self.status.state == "RUNNING":
            if self.running_count != self.requested_count:
                self.status.enter("RESIZING")
            elif self.applied_version != self.version:
                self.status.enter("RECONFIGURING")
        elif self.status.older_than(state_seconds):
            if self.status.state == "RECONFIGURING":
                self.applied_configurations, self.applied_version = self.configurations, self.version
                self.status.enter("RUNNING")
            else:
                self.come_up()

    def end(self) -> None:
        self.running_count = 0
        self.status.enter("TERMINATED", "EndDateTime")
        self.status.reason = {"Code": "CLUSTER_TERMINATED", "Message": "Job flow terminated"}

    def describe(self) -> Json:
        config = self.config
        ebs = config.get("EbsConfiguration", {})
        devices = zip(self._volumes(), string.ascii_lowercase[1:], strict=False)
        return {
            "Id": self.id,
            "Market": config.get("Market", "ON_DEMAND"),
            "InstanceGroupType": self.role,
            "RequestedInstanceCount": self.requested_count,
            "RunningInstanceCount": self.running_count,
            "Status": self.status.describe(),
            "Configurations": self.configurations,
            "ConfigurationsVersion": self.version,
            "LastSuccessfullyAppliedConfigurations": self.applied_configurations,
            "LastSuccessfullyAppliedConfigurationsVersion": self.applied_version,
            "EbsBlockDevices": [{"VolumeSpecification": spec, "Device": f"/dev/sd{name}"} for spec, name in devices],
            "ShrinkPolicy": {},
            **{key: config[key] for key in ("Name", "InstanceType", "BidPrice", "CustomAmiId") if key in config},
            **{key: ebs[key] for key in ("EbsOptimized",) if key in ebs},
        }

    def _volumes(self) -> list[Json]:
        return requested_volumes(self.config) or default_volumes(self.config["InstanceType"])


def requested_volumes(config: Json) -> list[Json]:
    devices = config.get("EbsConfiguration", {}).get("EbsBlockDeviceConfigs", [])
    return [device["VolumeSpecification"] for device in devices for _ in range(device.get("VolumesPerInstance", 1))]


def default_volumes(instance_type: str) -> list[Json]:
    """A type without disks of its own gets 32 GiB for `large`, and more in step with its size, on up to 4 volumes."""
    if INSTANCE_TYPES.get(instance_type, {}).get("InstanceStorageSupported"):
        return []
    multiple, is_extra, _ = instance_type.partition(".")[2].partition("xlarge")
    total_gb = 64 * int(multiple or 1) if is_extra else 32
    count = min(total_gb // 32, 4)
    return [{"VolumeType": "gp2", "SizeInGB": total_gb // count}] * count
