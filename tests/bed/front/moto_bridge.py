"""The way into moto, which runs in this process. Callers hold the world's lock."""

import io
from collections.abc import Mapping
from functools import cache
from typing import Any

from flask import Flask
from moto.core import responses, utils
from moto.core.request import Request as MotoRequest
from moto.core.routing import get_service_router
from moto.ec2.models import EC2Backend, ec2_backends
from moto.iam.models import IAMBackend, iam_backends
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import FakeBucket, FakeKey, s3_backends
from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException

from .errors import unsupported

SERVICES = ("ec2", "iam", "s3", "secretsmanager", "ssm", "sts")

# moto would list the hundreds of methods of a service's class for each request.
vars(responses)["method_names_from_class"] = cache(utils.method_names_from_class)


def forward(service: str, account_id: str, request: Request, body: bytes, headers: Mapping[str, str]) -> Response:
    """Passes the request on with this body, and with these headers set over its own."""
    if service not in SERVICES:
        raise unsupported(f"the service {service}")
    environ = {key: value for key, value in request.environ.items() if key != "HTTP_TRANSFER_ENCODING"}
    environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body)), "HTTP_X_MOTO_ACCOUNT_ID": account_id}
    environ |= {"HTTP_" + name.upper().replace("-", "_"): value for name, value in headers.items()}
    # Bucket names are global on AWS. Here each account sees only its own, so that parallel tests can share a name.
    s3_backends.bucket_accounts = dict.fromkeys(s3_backends[account_id]["aws"].buckets, ("aws", account_id))
    response = Response.from_app(application(service), environ, buffered=True)
    # The front's own server adds these.
    response.headers.remove("Date")
    response.headers.remove("Server")
    return response


@cache
def application(service: Any) -> Flask:
    return create_backend_app(service)


def s3_operation(request: Request) -> str:
    try:
        operation, _ = get_service_router("s3").match(MotoRequest(request.environ | {"wsgi.input": io.BytesIO()}))
    except HTTPException:
        return "Unknown"
    return str(operation.name)


@cache
def ec2(account_id: str, region: str) -> EC2Backend:
    """The region, with the internet gateway that a default VPC has on AWS and lacks in moto."""
    backend: EC2Backend = ec2_backends[account_id][region]
    vpc_id = backend.default_vpc.id
    gateway = backend.create_internet_gateway()
    backend.attach_internet_gateway(gateway.id, vpc_id)
    for table in backend.describe_route_tables(filters={"vpc-id": [vpc_id]}):
        backend.create_route(table.id, "0.0.0.0/0", gateway_id=gateway.id)
    return backend


def iam(account_id: str) -> IAMBackend:
    return iam_backends[account_id]["aws"]


def find_bucket(account_id: str, name: str | None) -> FakeBucket | None:
    return s3_backends[account_id]["aws"].buckets.get(name or "")


def find_object(account_id: str, bucket: str | None, key: str | None) -> FakeKey | None:
    if not (bucket and key and find_bucket(account_id, bucket)):
        return None
    return s3_backends[account_id]["aws"].get_object(bucket, key)


def split_uri(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


def read_object(account_id: str, uri: str) -> bytes | None:
    found = find_object(account_id, *split_uri(uri))
    return found.value if found else None


def write_object_if_bucket_exists(account_id: str, uri: str, content: bytes) -> None:
    bucket, key = split_uri(uri)
    if find_bucket(account_id, bucket):
        s3_backends[account_id]["aws"].put_object(bucket, key, content)
