"""All that one AWS account holds outside moto."""

from dataclasses import dataclass, field, replace

from . import Json, moto_bridge, roles
from .emr.cluster import Cluster
from .emr.pool import Instance
from .emr.rates import RateLimiter
from .faults import Fault
from .settings import Settings


@dataclass
class Account:
    id: str
    settings: Settings = field(default_factory=Settings)
    clusters: dict[str, Cluster] = field(default_factory=dict)
    security_configurations: dict[tuple[str, str], Json] = field(default_factory=dict)
    """By region and name."""
    rates: RateLimiter = field(default_factory=RateLimiter)
    faults: list[Fault] = field(default_factory=list)
    requests: list[Json] = field(default_factory=list)
    is_open: bool = False

    def open(self) -> None:
        """Left until the first AWS call, so that a test can change the settings beforehand."""
        if self.is_open:
            return
        self.is_open = True
        roles.add_aws_policies(moto_bridge.iam(self.id))
        if self.settings.has_cleanup_role:
            roles.create_cleanup_role(moto_bridge.iam(self.id))
        if self.settings.default_roles:
            roles.create_default_roles(moto_bridge.iam(self.id))

    def clusters_in(self, region: str) -> list[Cluster]:
        return [cluster for cluster in self.clusters.values() if cluster.region == region]

    def running_instances(self, region: str) -> list[Instance]:
        others = [each for each in self.settings.other_instances for _ in range(each.get("count", 1))]
        return [
            Instance(each["type"], each.get("spot", False), ec2_id=f"i-{number:017x}")
            for number, each in enumerate(others)
        ] + [
            replace(instance, tags=cluster.tags | {"aws:elasticmapreduce:job-flow-id": cluster.id})
            for cluster in self.clusters_in(region)
            for pool in cluster.pools()
            for instance in pool.running()
        ]
