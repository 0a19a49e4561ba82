"""Answers the listings that depend on the account's settings and clusters, and leaves the rest to moto."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.sax.saxutils import escape

from werkzeug import Response

from .. import Json, instance_types, moto_bridge, pricing, shapes
from ..account import Account
from ..call import Call
from ..errors import AwsError, unsupported
from . import security_groups

Filters = dict[str, Callable[[Json], str]]
NOTHING = "(?!)"


def serve(account: Account, call: Call) -> Response:
    match call.operation:
        case "DescribeInstanceTypes":
            return reply(call, "InstanceTypes", describe_types(account, call), page_size=100)
        case "DescribeInstanceTypeOfferings":
            return reply(call, "InstanceTypeOfferings", describe_offerings(account, call), page_size=1000)
        case "DescribeInstances":
            return reply(call, "Reservations", describe_reservations(account, call), page_size=1000)
        case "DescribeSpotPriceHistory":
            return reply(call, "SpotPriceHistory", describe_spot_prices(account, call), page_size=1000)
        case "RunInstances":
            raise unsupported("RunInstances; use the setting other_instances")
    moto_bridge.ec2(account.id, call.region)
    security_groups.check(account, call)
    return moto_bridge.forward("ec2", account.id, call.request, call.body, {})


def describe_types(account: Account, call: Call) -> list[Json]:
    catalogue = instance_types.catalogue(account.settings)
    names = members(call, "InstanceType")
    if unknown := [name for name in names if name not in catalogue]:
        message = f"The following supplied instance types do not exist: [{', '.join(unknown)}]"
        raise AwsError("InvalidInstanceType", message)
    types = [catalogue[name] for name in dict.fromkeys(names or catalogue)]
    return select(call, types, {"instance-type": lambda each: each["InstanceType"]})


def describe_offerings(account: Account, call: Call) -> list[Json]:
    kind = call.parameters.get("LocationType", "region")
    zones = moto_bridge.ec2(account.id, call.region).describe_availability_zones()
    locations = {
        "region": {call.region: [zone.name for zone in zones]},
        "availability-zone": {zone.name: [zone.name] for zone in zones},
        "availability-zone-id": {zone.zone_id: [zone.name] for zone in zones},
    }
    if kind not in locations:
        raise AwsError("InvalidParameterValue", f"Invalid value '{kind}' for locationType.")
    # Each type in each zone would make thousands of offerings, for the filter to throw away.
    names = list(instance_types.catalogue(account.settings))
    for name, patterns in given_filters(call):
        if name == "instance-type":
            names = list(filter(patterns.match, names))
    offerings = [
        {"InstanceType": name, "LocationType": kind, "Location": location}
        for name in names
        for location, within in locations[kind].items()
        if any(instance_types.is_offered(name, zone, account.settings) for zone in within)
    ]
    filters: Filters = {"instance-type": lambda each: each["InstanceType"], "location": lambda each: each["Location"]}
    return select(call, offerings, filters)


def describe_reservations(account: Account, call: Call) -> list[Json]:
    catalogue = instance_types.catalogue(account.settings)
    ids = members(call, "InstanceId")
    instances = []
    for instance in account.running_instances(call.region):
        cpus = catalogue[instance.type]["VCpuInfo"]
        description = {
            "InstanceId": instance.ec2_id,
            "InstanceType": instance.type,
            "State": {"Code": 16, "Name": "running"},
            "CpuOptions": {"CoreCount": cpus["DefaultCores"], "ThreadsPerCore": cpus["DefaultThreadsPerCore"]},
            "Tags": [{"Key": key, "Value": value} for key, value in instance.tags.items()],
        }
        if not ids or instance.ec2_id in ids:
            instances.append(description | ({"InstanceLifecycle": "spot"} if instance.spot else {}))
    filters: Filters = {
        "instance-type": lambda each: each["InstanceType"],
        "instance-state-name": lambda each: each["State"]["Name"],
        "instance-lifecycle": lambda each: each.get("InstanceLifecycle", ""),
    }
    return [
        {"ReservationId": "r" + each["InstanceId"][1:], "OwnerId": account.id, "Instances": [each]}
        for each in select(call, instances, filters)
    ]


def describe_spot_prices(account: Account, call: Call) -> list[Json]:
    names, systems = members(call, "InstanceType"), members(call, "ProductDescription")
    if not names or "StartTime" not in call.parameters:
        raise unsupported("spot prices other than the current ones of named types")
    zones = [zone.name for zone in moto_bridge.ec2(account.id, call.region).describe_availability_zones()]
    history = select(call, pricing.spot_history(account.settings, names, zones), {})
    return [entry for entry in history if not systems or entry["ProductDescription"] in systems]


def members(call: Call, prefix: str) -> list[str]:
    return [value for name, value in call.parameters.items() if name.rpartition(".")[0] == prefix]


def given_filters(call: Call) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Each filter's name, with a pattern for any of its values."""
    for parameter, name in call.parameters.items():
        if parameter.startswith("Filter.") and parameter.endswith(".Name"):
            values = members(call, parameter.removesuffix("Name") + "Value")
            yield name, re.compile("|".join(map(fnmatch.translate, values)) or NOTHING)


def select(call: Call, items: list[Json], filters: Filters) -> list[Json]:
    for name, patterns in given_filters(call):
        if name not in filters:
            raise unsupported(f"the filter {name} of {call.operation}")
        items = [item for item in items if patterns.match(filters[name](item))]
    return items


def reply(call: Call, name: str, items: list[Json], page_size: int) -> Response:
    size = int(call.parameters.get("MaxResults", page_size))
    if not 5 <= size <= page_size:
        raise AwsError("InvalidParameterValue", f"MaxResults must be from 5 to {page_size}.")
    start = int(call.parameters.get("NextToken", 0))
    page = {name: items[start : start + size]} | ({"NextToken": start + size} if start + size < len(items) else {})
    content = to_xml(shapes.service("ec2").operation_model(call.operation).output_shape, page)
    root = f"{call.operation}Response"
    body = f'<{root} xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>bed</requestId>{content}</{root}>'
    return Response(body, content_type="text/xml")


def to_xml(shape: Any, value: Any) -> str:
    def element(member: Any, default_name: str, content: Any) -> str:
        name = member.serialization.get("name", default_name)
        return f"<{name}>{to_xml(member, content)}</{name}>"

    if shape.type_name == "structure":
        return "".join(element(member, name, value[name]) for name, member in shape.members.items() if name in value)
    if shape.type_name == "list":
        return "".join(element(shape.member, "item", each) for each in value)
    return str(value).lower() if shape.type_name == "boolean" else escape(str(value))
