"""Checks a request against EMR's published model, as the service does before it looks at the meaning."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import botocore.session

from .. import Json
from ..errors import AwsError

SERVICE = botocore.session.get_session().get_service_model("emr")
JSON_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "double": (int, float),
    "timestamp": (int, float),
}


def check(operation: str, parameters: Json) -> None:
    if operation not in SERVICE.operation_names:
        raise AwsError("UnknownOperationException", operation)
    if found := list(violations(SERVICE.operation_model(operation).input_shape, parameters, operation)):
        raise AwsError("ValidationException", f"{len(found)} validation errors detected: {'; '.join(found)}")


def refusal_code(operation: str) -> str:
    """The operations that predate InvalidRequestException refuse with an error that the model does not list."""
    listed = {shape.name for shape in SERVICE.operation_model(operation).error_shapes}
    return "InvalidRequestException" if "InvalidRequestException" in listed else "ValidationException"


def violations(shape: Any, value: Any, path: str) -> Iterator[str]:
    if type(value) not in JSON_TYPES[shape.type_name]:
        yield f"{path} must be a {shape.type_name}"
        return
    yield from constraint_violations(shape.metadata, value, path)
    if shape.type_name == "structure":
        yield from (f"{path}.{name} must not be null" for name in shape.required_members if name not in value)
        for name, member in value.items():
            if name in shape.members:
                yield from violations(shape.members[name], member, f"{path}.{name}")
            else:
                yield f"{path}.{name} is not in the model"
    elif shape.type_name == "list":
        for index, member in enumerate(value):
            yield from violations(shape.member, member, f"{path}[{index}]")
    elif shape.type_name == "map":
        for key, member in value.items():
            yield from violations(shape.key, key, f"{path}[{key!r}]")
            yield from violations(shape.value, member, f"{path}[{key!r}]")


def constraint_violations(constraints: Json, value: Any, path: str) -> Iterator[str]:
    size, what = (value, "value") if isinstance(value, int | float) else (len(value), "length")
    if size < constraints.get("min", size):
        yield f"{path} must have {what} greater than or equal to {constraints['min']}"
    if size > constraints.get("max", size):
        yield f"{path} must have {what} less than or equal to {constraints['max']}"
    if value not in constraints.get("enum", [value]):
        yield f"{path} must be one of {constraints['enum']}"
    if "pattern" in constraints and not python_pattern(constraints["pattern"]).fullmatch(value):
        yield f"{path} must satisfy regular expression pattern {constraints['pattern']}"


@cache
def python_pattern(java_pattern: str) -> re.Pattern[str]:
    """The model writes the characters beyond U+FFFF as a range of surrogate pairs."""
    return re.compile(re.sub(r"\\uD800.*?\\uDFFF", "\U00010000-\U0010ffff", java_pattern))
