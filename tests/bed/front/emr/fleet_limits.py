"""The documented rules for instance fleets."""

from .. import Json
from .fleet import TARGETS, has_strategy, spot_specification, weight
from .refusal import require

MAX_TYPES = 5
MAX_TYPES_WITH_STRATEGY = 30


def check_fleets(fleets: list[Json]) -> None:
    roles = [fleet["InstanceFleetType"] for fleet in fleets]
    require("MASTER" in roles, "A cluster must have a master instance fleet.")
    require(len(set(roles)) == len(roles), "A cluster can have only one instance fleet of each type.")
    require("CORE" in roles or "TASK" not in roles, "A task instance fleet needs a core instance fleet.")
    require(
        all(map(has_strategy, fleets)) or all(len(each.get("InstanceTypeConfigs", [])) <= MAX_TYPES for each in fleets),
        f"More than {MAX_TYPES} instance types need an allocation strategy on every instance fleet.",
    )
    for fleet in fleets:
        check_types(fleet)
        check_targets(fleet)
        if spot := spot_specification(fleet):
            require(5 <= spot["TimeoutDurationMinutes"] <= 1440, "The Spot timeout must be from 5 to 1440 minutes.")


def check_types(fleet: Json) -> None:
    types = fleet.get("InstanceTypeConfigs", [])
    most = MAX_TYPES_WITH_STRATEGY if has_strategy(fleet) else MAX_TYPES
    require(1 <= len(types) <= most, f"This instance fleet must have from 1 to {most} instance types.")
    require(len({each["InstanceType"] for each in types}) == len(types), "An instance type can appear only once.")
    for each in types:
        require(weight(each) >= 1, "The weighted capacity must be 1 or greater.")
        require(weight(each) == 1 or fleet["InstanceFleetType"] != "MASTER", "A master's weighted capacity must be 1.")
        require(
            not {"BidPrice", "BidPriceAsPercentageOfOnDemandPrice"} <= each.keys(),
            "Specify at most one of BidPrice and BidPriceAsPercentageOfOnDemandPrice.",
        )


def check_targets(fleet: Json) -> None:
    on_demand, spot = (fleet.get(target, 0) for target in TARGETS)
    if fleet["InstanceFleetType"] == "MASTER":
        require((on_demand, spot) in ((1, 0), (0, 1), (3, 0)), "A master instance fleet needs one target, of 1.")
    elif fleet["InstanceFleetType"] == "CORE":
        require(on_demand + spot > 0, "A core instance fleet needs a target capacity greater than 0.")
