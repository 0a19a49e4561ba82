"""What instance groups and fleets share. Their instances are only records: every cluster has one real node."""

import random
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import Json, instance_types
from ..settings import Settings
from .status import Status, new_id


class Purchase(NamedTuple):
    type: str
    spot: bool


@dataclass(frozen=True)
class Supply:
    """What EC2 can deliver in one zone."""

    zone: str
    settings: Settings

    def offers(self, instance_type: str) -> bool:
        return instance_types.is_offered(instance_type, self.zone, self.settings)

    def has(self, purchase: Purchase, reservation_group: str = "") -> bool:
        is_spare = purchase.type not in self.settings.sold_out.get(self.zone, [])
        if purchase.spot:
            return self.offers(purchase.type) and is_spare and purchase.type not in self.settings.spot_unavailable
        is_reserved = purchase.type in self.settings.reservations.get(reservation_group, [])
        return self.offers(purchase.type) and (is_spare or is_reserved)


@dataclass
class Instance:
    type: str
    spot: bool
    tags: dict[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: new_id("ci"))
    ec2_id: str = field(default_factory=lambda: f"i-{random.getrandbits(68):017x}")
    status: Status = field(default_factory=lambda: Status("RUNNING"))

    def describe(self) -> Json:
        return {
            "Id": self.id,
            "Ec2InstanceId": self.ec2_id,
            "PrivateDnsName": f"{self.ec2_id}.invalid",
            "Status": self.status.describe(),
            "Market": "SPOT" if self.spot else "ON_DEMAND",
            "InstanceType": self.type,
            "EbsVolumes": [],
        }


class Pool(ABC):
    def __init__(self, id_prefix: str, role: str, config: Json) -> None:
        self.id = new_id(id_prefix)
        self.role = role
        self.config = config
        self.status = Status("PROVISIONING")
        self.instances: list[Instance] = []
        """Those that have ended, too."""

    @abstractmethod
    def type_configs(self) -> list[Json]:
        """The parts of the request that name an `InstanceType`."""

    @abstractmethod
    def obtainable(self, supply: Supply) -> Counter[Purchase]:
        """As much of what is asked for as EC2 can deliver."""

    @abstractmethod
    def is_complete(self, purchases: Counter[Purchase]) -> bool:
        """Whether these instances are all that is asked for."""

    @abstractmethod
    def configurations_on(self, instance_type: str) -> list[Json]:
        """What is in force over the cluster's own configurations."""

    def running(self) -> list[Instance]:
        return [instance for instance in self.instances if instance.status.state == "RUNNING"]

    def purchases(self) -> Counter[Purchase]:
        return Counter(Purchase(instance.type, instance.spot) for instance in self.running())

    def come_up(self, supply: Supply) -> None:
        self._hold(self.obtainable(supply))
        if self.is_complete(self.purchases()):
            self.status.enter("RUNNING", "ReadyDateTime")
        else:
            self.status.enter("RESIZING")

    def advance(self, supply: Supply) -> None:
        if self.status.state != "RUNNING":
            if self.status.older_than(supply.settings.state_seconds):
                self.come_up(supply)
        elif self.purchases() != self.obtainable(supply) or not self.is_complete(self.purchases()):
            self.status.enter("RESIZING")

    def end(self) -> None:
        self._hold(Counter())
        self.status.enter("TERMINATED", "EndDateTime")
        self.status.reason = {"Code": "CLUSTER_TERMINATED", "Message": "Job flow terminated"}

    def _hold(self, wanted: Counter[Purchase]) -> None:
        missing = wanted.copy()
        for instance in self.running():
            purchase = Purchase(instance.type, instance.spot)
            if missing[purchase] == 0:
                instance.status.enter("TERMINATED", "EndDateTime")
            else:
                missing[purchase] -= 1
        self.instances += [Instance(purchase.type, purchase.spot) for purchase in missing.elements()]
