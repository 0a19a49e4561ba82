"""All that one AWS account holds outside moto."""

from dataclasses import dataclass, field

from . import Json, moto_bridge
from .emr.cluster import Cluster
from .emr.rates import RateLimiter
from .faults import Fault
from .settings import Settings


@dataclass
class Account:
    id: str
    settings: Settings = field(default_factory=Settings)
    clusters: dict[str, Cluster] = field(default_factory=dict)
    rates: RateLimiter = field(default_factory=RateLimiter)
    faults: list[Fault] = field(default_factory=list)
    requests: list[Json] = field(default_factory=list)
    is_open: bool = False

    def open(self) -> None:
        """Left until the first AWS call, so that a test can change the settings beforehand."""
        if not self.is_open and self.settings.default_roles:
            moto_bridge.create_default_roles(self.id)
        self.is_open = True

    def clusters_in(self, region: str) -> list[Cluster]:
        return [cluster for cluster in self.clusters.values() if cluster.region == region]
