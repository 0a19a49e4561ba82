"""Unwraps an upload's body and verifies every digest that came with it."""

import base64
import hashlib
import io
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import anycrc

from ..call import Call
from ..errors import AwsError

DIGESTS: dict[str, Callable[[bytes], bytes]] = {
    "crc32": lambda data: zlib.crc32(data).to_bytes(4),
    "crc32c": lambda data: anycrc.Model("CRC32C").calc(data).to_bytes(4),
    "crc64nvme": lambda data: anycrc.Model("CRC64-NVME").calc(data).to_bytes(8),
    "sha1": lambda data: hashlib.sha1(data).digest(),
    "sha256": lambda data: hashlib.sha256(data).digest(),
}


@dataclass
class Payload:
    content: bytes
    checksums: dict[str, str]
    """Verified base64 values, by algorithm in lower case."""


def checksum(algorithm: str, content: bytes) -> str:
    return base64.b64encode(DIGESTS[algorithm](content)).decode()


def verified_payload(call: Call) -> Payload:
    content, headers = call.body, {name.lower(): value for name, value in call.request.headers}
    signed_digest = headers.get("x-amz-content-sha256", "UNSIGNED-PAYLOAD")
    if signed_digest.startswith("STREAMING-"):
        content, trailers = unchunk(content)
        headers |= trailers
        if len(content) != int(headers["x-amz-decoded-content-length"]):
            raise AwsError("IncompleteBody", "The body does not have the declared length.")
    elif signed_digest not in ("UNSIGNED-PAYLOAD", hashlib.sha256(content).hexdigest()):
        raise AwsError("XAmzContentSHA256Mismatch", "The 'x-amz-content-sha256' header does not match the body.")

    if "content-md5" in headers and headers["content-md5"] != base64.b64encode(hashlib.md5(content).digest()).decode():
        raise AwsError("BadDigest", "The Content-MD5 you specified did not match what we received.")
    checksums = {name: value for name in DIGESTS if (value := headers.get(f"x-amz-checksum-{name}"))}
    if len(checksums) > 1:
        raise AwsError("InvalidRequest", "Expecting a single x-amz-checksum- header.")
    for algorithm, value in checksums.items():
        if value != checksum(algorithm, content):
            raise AwsError("BadDigest", f"The {algorithm.upper()} you specified did not match the calculated checksum.")
    return Payload(content, checksums)


def unchunk(body: bytes) -> tuple[bytes, dict[str, str]]:
    """Splits an aws-chunked body into its content and its trailing headers."""
    stream, chunks = io.BytesIO(body), []
    try:
        while size := int(stream.readline().partition(b";")[0], 16):
            chunks.append(stream.read(size))
            stream.readline()
    except ValueError:
        raise AwsError("IncompleteBody", "The chunked body ends early.") from None
    trailers = (line.decode().partition(":") for line in stream)
    return b"".join(chunks), {name.lower(): value.strip() for name, _, value in trailers}
