"""How one account behaves. Tests change this through the control API."""

from dataclasses import dataclass, field


@dataclass
class Settings:
    execute: bool = True
    """When off, bootstrap actions are passed over and a step stays RUNNING until it is ended from outside."""
    default_roles: bool = True
    """Read once, at the account's first AWS call."""
    rate_limits: bool = False
    state_seconds: float = 0.3
    linger_seconds: float = 1
    """How long a terminated cluster's network interfaces still hold its security groups."""
    hide_new_clusters_seconds: float = 0
    omit_from_describe_cluster: list[str] = field(default_factory=list)
