"""What differs between EMR releases."""

import re
from dataclasses import dataclass
from functools import cache

from .refusal import RefusalError

NEWEST_MINOR = {"emr-5": 36, "emr-6": 15, "emr-7": 14, "emr-spark-8": 2}
LABEL = re.compile(r"emr-(?:spark-)?(\d+)\.(\d+)\.(\d+)(?:-preview)?")
# A release between two rows is given the versions of the earlier one.
APPLICATION_VERSIONS = {
    (5, 0): {"spark": "2.4.4", "hadoop": "2.8.5"},
    (5, 30): {"spark": "2.4.5", "hadoop": "2.8.5"},
    (5, 36): {"spark": "2.4.8", "hadoop": "2.10.1"},
    (6, 0): {"spark": "3.0.1", "hadoop": "3.2.1"},
    (6, 15): {"spark": "3.4.1", "hadoop": "3.3.6"},
    (7, 0): {"spark": "3.5.8", "hadoop": "3.4.2"},
    (8, 0): {"spark": "4.1.3"},
}
# Some of the rest. The emr-spark line has Hadoop's daemons, and no application of that name.
OTHER_APPLICATIONS = dict.fromkeys(("ganglia", "hive", "jupyterenterprisegateway", "livy", "zeppelin"), "1.0.0")


@cache
def is_large_enough(instance_type: str) -> bool:
    return re.fullmatch(r"[a-z][a-z0-9-]+\.(\d*x?large|metal)", instance_type) is not None


@dataclass(frozen=True)
class Release:
    version: tuple[int, ...]
    applications: dict[str, str]
    """Versions, by name in lower case."""

    @staticmethod
    def find(label: str, extra: dict[str, dict[str, str]]) -> "Release":
        match = LABEL.fullmatch(label)
        if not match or (label not in extra and int(match[2]) > NEWEST_MINOR.get(label.partition(".")[0], -1)):
            raise RefusalError(f"The supplied release label is invalid: {label}.")
        version = tuple(map(int, match.groups()))
        row = max(first for first in APPLICATION_VERSIONS if first <= version)
        given = {name.lower(): number for name, number in extra.get(label, {}).items()}
        return Release(version, OTHER_APPLICATIONS | APPLICATION_VERSIONS[row] | given)

    def since(self, *firsts: tuple[int, ...]) -> bool:
        """Whether a feature is here, given the release that brought it to each major line."""
        first = max((first for first in firsts if first[0] <= self.version[0]), default=None)
        return first is not None and self.version >= first

    def has_idle_timeout(self) -> bool:
        return self.since((5, 30), (6, 1))

    def has_step_concurrency(self) -> bool:
        return self.since((5, 28))

    def cancels_running_steps(self) -> bool:
        return self.since((5, 28))

    def has_reconfiguration(self) -> bool:
        return self.since((5, 21))

    def has_custom_images(self) -> bool:
        return self.since((5, 7))

    def has_fleets(self) -> bool:
        return self.since((5, 1))

    def has_gpu_scheduling(self) -> bool:
        return self.since((6, 2))

    def calls_back_on_9443(self) -> bool:
        return self.since((5, 30))

    def offers(self, instance_type: str) -> bool:
        if instance_type.startswith("g4dn."):
            return self.since((5, 30))
        if instance_type.startswith("g5."):
            return self.since((5, 36, 1), (6, 9))
        return is_large_enough(instance_type)

    def os_releases(self) -> list[str]:
        if self.since((7, 0)):
            return ["2023.9.20251110.1", "2023.9.20251208.0"]
        return ["2.0.20251208.0"] if self.since((5, 36), (6, 6)) else []

    def default_java(self) -> int:
        return 17 if self.since((7, 0)) else 8

    def default_root_volume_gb(self) -> int:
        return 15 if self.since((6, 10)) else 10

    def application_version(self, name: str) -> str:
        return self.applications[name.lower()]
