"""An instance fleet. Whatever its allocation strategy, it takes the first of its types that EC2 can deliver."""

import math
from collections import Counter

from .. import Json
from . import configurations, volumes
from .pool import Pool, Purchase, Supply

TARGETS = ("TargetOnDemandCapacity", "TargetSpotCapacity")
ECHOED = ("Name", "InstanceFleetType", "LaunchSpecifications", "ResizeSpecifications", "Context", *TARGETS)
ECHOED_FROM_TYPE = ("InstanceType", "BidPrice", "BidPriceAsPercentageOfOnDemandPrice", "CustomAmiId", "Priority")


class Fleet(Pool):
    def __init__(self, config: Json) -> None:
        super().__init__("if", config["InstanceFleetType"], dict.fromkeys(TARGETS, 0) | config)
        self._stable_types: list[Json] | None = None
        """What a reconfiguration that is under way would revert to."""

    def modify(self, change: Json) -> None:
        """A type that comes without configurations keeps those that it has."""
        before = self.type_configs()
        types = change.get("InstanceTypeConfigs", before)
        if "InstanceTypeConfigs" in change and any(each.get("Configurations") for each in types):
            self._stable_types = self._stable_types or before
        types = [
            each | {"Configurations": each.get("Configurations") or self.configurations_on(each["InstanceType"])}
            for each in types
        ]
        self.config = self.config | change | {"InstanceTypeConfigs": types}

    def advance(self, supply: Supply) -> None:
        if self.status.state != "RECONFIGURING":
            super().advance(supply)
            if self.status.state == "RUNNING" and self._stable_types:
                self.status.enter("RECONFIGURING")
        elif self.status.older_than(supply.settings.state_seconds):
            if supply.settings.fail_reconfiguration:
                self.config["InstanceTypeConfigs"] = self._stable_types
            self._stable_types = None
            self.status.enter("RUNNING")

    def type_configs(self) -> list[Json]:
        return list(self.config["InstanceTypeConfigs"])

    def timeout_action(self) -> str | None:
        action: str | None = spot_specification(self.config).get("TimeoutAction")
        return action

    def obtainable(self, supply: Supply) -> Counter[Purchase]:
        on_demand_units, spot_units = (self.config[target] for target in TARGETS)
        spot = self._buy(spot_units, supply, spot=True)
        if not spot and self.timeout_action() == "SWITCH_TO_ON_DEMAND":
            on_demand_units += spot_units
        return spot + self._buy(on_demand_units, supply, spot=False)

    def is_complete(self, purchases: Counter[Purchase]) -> bool:
        units = self._units(purchases, spot=False) + self._units(purchases, spot=True)
        return bool(units >= sum(self.config[target] for target in TARGETS))

    def configurations_on(self, instance_type: str) -> list[Json]:
        matching = (each for each in self.type_configs() if each["InstanceType"] == instance_type)
        return list(next(matching, {}).get("Configurations", []))

    def describe(self) -> Json:
        specifications = [describe_type(each) for each in self.type_configs()]
        return {key: self.config[key] for key in ECHOED if key in self.config} | {
            "Id": self.id,
            "Status": self.status.describe(),
            "ProvisionedOnDemandCapacity": self._units(self.purchases(), spot=False),
            "ProvisionedSpotCapacity": self._units(self.purchases(), spot=True),
            # EMR promises no order, so the request's is not kept.
            "InstanceTypeSpecifications": sorted(specifications, key=lambda each: each["InstanceType"]),
        }

    def _buy(self, units: int, supply: Supply, *, spot: bool) -> Counter[Purchase]:
        on_demand = self.config.get("LaunchSpecifications", {}).get("OnDemandSpecification", {})
        group = on_demand.get("CapacityReservationOptions", {}).get("CapacityReservationResourceGroupArn", "")
        for each in self.type_configs():
            purchase = Purchase(each["InstanceType"], spot)
            if units and supply.has(purchase, group):
                return Counter({purchase: math.ceil(units / weight(each))})
        return Counter()

    def _units(self, purchases: Counter[Purchase], *, spot: bool) -> int:
        return sum(purchases[Purchase(each["InstanceType"], spot)] * weight(each) for each in self.type_configs())


def weight(type_config: Json) -> int:
    return int(type_config.get("WeightedCapacity", 1))


def has_strategy(config: Json) -> bool:
    return any("AllocationStrategy" in each for each in config.get("LaunchSpecifications", {}).values())


def spot_specification(config: Json) -> Json:
    return dict(config.get("LaunchSpecifications", {}).get("SpotSpecification", {}))


def describe_type(config: Json) -> Json:
    description = {key: config[key] for key in ECHOED_FROM_TYPE if key in config} | volumes.describe(config)
    if "BidPrice" not in config:
        description.setdefault("BidPriceAsPercentageOfOnDemandPrice", 100.0)
    return description | {
        "WeightedCapacity": weight(config),
        "Configurations": configurations.read_back(config.get("Configurations", [])),
    }
