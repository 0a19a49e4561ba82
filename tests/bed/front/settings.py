"""How one account behaves. Tests change this through the control API."""

from dataclasses import dataclass, field
from typing import Literal

from . import Json


@dataclass
class Settings:
    execute: bool = True
    """When off, bootstrap actions are passed over and a step stays RUNNING until it is ended from outside."""
    inert_step_seconds: float | None = None
    """How long a step that is not executed runs before it counts as completed."""
    default_roles: bool = True
    """Read once, at the account's first AWS call."""
    caller: str = ""
    """The end of the ARN that GetCallerIdentity gives, such as `assumed-role/ROLE/SESSION`. moto's own if empty."""
    rate_limits: bool = False
    state_seconds: float = 0.3
    backdate_seconds: float = 0
    """EMR reports a new cluster's creation and readiness as this much earlier, so that no test waits for a deadline."""
    linger_seconds: float = 1
    """How long a terminated cluster's network interfaces still hold its security groups."""
    hide_new_clusters_seconds: float = 0
    omit_from_describe_cluster: list[str] = field(default_factory=list)
    instance_profile_lag_seconds: float = 0
    """How long EMR cannot see a new instance profile."""
    lag_shows_as: Literal["invalid", "denied", "ended"] = "invalid"
    """RunJobFlow calls such a profile invalid, fails to authorize it, or launches a cluster that then ends."""
    has_cleanup_role: bool = True
    """Whether EMR's service-linked role exists. Read once, at the account's first AWS call."""
    may_create_cleanup_role: bool = True
    passable_roles: list[str] | None = None
    """The names of the roles that the caller may pass. Any, by default."""
    idle_policy_error: Literal["ValidationException", "UnknownOperationException"] | None = None
    """How GetAutoTerminationPolicy fails, in an account or a region without that feature."""
    has_gpu_driver: bool = True
    """Whether containers find the emulated NVIDIA driver."""
    event_logs: bool = False
    """Whether Spark writes its event log to HDFS, as it always does on EMR. That takes seconds."""
    fail_reconfiguration: bool = False
    extra_releases: dict[str, dict[str, str]] = field(default_factory=dict)
    """The version of each application, by release label."""
    extra_instance_types: dict[str, dict[str, int]] = field(default_factory=dict)
    """The arguments of `instance_types.describe`, by name."""
    unoffered: dict[str, list[str]] = field(default_factory=dict)
    """Instance types, by the zone that lacks them."""
    unsupported: list[str] = field(default_factory=list)
    """Instance types that EC2 has and that EMR does not list."""
    spot_unavailable: list[str] = field(default_factory=list)
    sold_out: dict[str, list[str]] = field(default_factory=dict)
    """Instance types, by the zone that offers them and has none to spare in either market."""
    reservations: dict[str, list[str]] = field(default_factory=dict)
    """Instance types with targeted capacity reservations, by their resource group's ARN."""
    unpriced: list[str] = field(default_factory=list)
    """Instance types that neither the Price List nor the spot history has."""
    vcpu_quotas: dict[str, float] = field(default_factory=dict)
    """By quota code."""
    other_instances: list[Json] = field(default_factory=list)
    """What runs in each region outside EMR: `type`, and optionally `count` and `spot`."""
    hadoop_version: int = 3
    yarn_nodes: list[Json] = field(default_factory=list)
    """The fields of `resource_manager.YarnNode`."""
