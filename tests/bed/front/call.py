"""Who asks which service for what, read from one HTTP request."""

import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from werkzeug import Request

from . import Json, moto_bridge
from .errors import AwsError

DEFAULT_ACCOUNT = "123456789012"
NODE_KEY_PREFIX = "BEDNODE"
CREDENTIAL = re.compile(r"(?P<key>[^=/\s]+)/\d{8}/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request")


@dataclass
class Call:
    request: Request
    body: bytes
    account_id: str
    from_node: bool
    region: str
    service: str
    operation: str = ""
    parameters: Json = field(default_factory=dict)
    """EMR's JSON, the flat form of a query service, or S3's query string."""
    bucket: str | None = None
    key: str | None = None


def read_call(request: Request) -> Call:
    body = request.get_data()
    scope = CREDENTIAL.search(request.headers.get("Authorization") or request.args.get("X-Amz-Credential", ""))
    if not scope:
        raise AwsError("MissingAuthenticationToken", "The request is not signed with Signature Version 4.", 403)
    account = re.search(r"\d{12}", scope["key"])
    call = Call(
        request,
        body,
        account_id=account[0] if account else DEFAULT_ACCOUNT,
        from_node=scope["key"].startswith(NODE_KEY_PREFIX),
        region=scope["region"],
        service="emr" if scope["service"] == "elasticmapreduce" else scope["service"],
    )
    if call.service == "s3":
        bucket, _, key = request.path[1:].partition("/")
        call.bucket, call.key = bucket or None, key or None
        call.operation = moto_bridge.s3_operation(request)
        call.parameters = request.args.to_dict()
    elif target := request.headers.get("X-Amz-Target"):
        call.operation = target.rpartition(".")[2]
        call.parameters = json.loads(body or b"{}")
    else:
        call.parameters = dict(parse_qsl(body.decode() or request.query_string.decode(), keep_blank_values=True))
        call.operation = call.parameters.get("Action", "")
    return call
