"""S3 checks digests and conditions."""

import base64
import hashlib
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

OBJECT = {"Bucket": "store", "Key": "a b/ü+%2F"}


@pytest.fixture
def s3(bed):
    bed.s3.create_bucket(Bucket="store")
    return bed.s3


def sha256(content):
    return base64.b64encode(hashlib.sha256(content).digest()).decode()


@pytest.mark.parametrize(
    ("field", "check_value"),
    [("ChecksumCRC32", "cbf43926"), ("ChecksumCRC32C", "e3069283"), ("ChecksumCRC64NVME", "ae8b14860a799888")],
)
def test_checksums_are_verified(bed, s3, field, check_value):
    digest = {field: base64.b64encode(bytes.fromhex(check_value)).decode()}
    assert bed.refusal(s3.put_object, **OBJECT, **digest, Body=b"12345678") == "BadDigest"
    assert bed.refusal(s3.put_object, **OBJECT, **digest, Body=b"123456789") is None
    assert s3.head_object(**OBJECT, ChecksumMode="ENABLED")[field] == digest[field]


def test_a_trailing_checksum_is_verified(bed, s3):
    def put_chunked(digest):
        headers = {
            "Authorization": f"AWS4-HMAC-SHA256 Credential={bed.account}/20260101/us-east-1/s3/aws4_request",
            "Content-Encoding": "aws-chunked",
            "Content-Type": "application/octet-stream",
            "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
            "x-amz-decoded-content-length": "5",
        }
        body = f"2\r\nhe\r\n3\r\nllo\r\n0\r\nx-amz-checksum-sha256:{digest}\r\n\r\n".encode()
        urllib.request.urlopen(urllib.request.Request(f"{bed.url}/store/key", body, headers, method="PUT")).close()

    with pytest.raises(urllib.error.HTTPError, match="400"):
        put_chunked(sha256(b"other"))
    put_chunked(sha256(b"hello"))
    assert s3.get_object(Bucket="store", Key="key", Range="bytes=-4")["Body"].read() == b"ello"


@pytest.mark.parametrize(("first_size", "outcome"), [(5 << 20, None), (1 << 20, "EntityTooSmall")])
def test_parts_need_their_checksums_and_a_minimum_size(bed, s3, first_size, outcome):
    upload = OBJECT | {"UploadId": s3.create_multipart_upload(**OBJECT, ChecksumAlgorithm="SHA256")["UploadId"]}
    parts = []
    for number, content in enumerate([b"x" * first_size, b"end"], 1):
        reply = s3.upload_part(**upload, PartNumber=number, Body=content, ChecksumAlgorithm="SHA256")
        parts.append({"PartNumber": number, "ETag": reply["ETag"], "ChecksumSHA256": reply["ChecksumSHA256"]})
    wrong = [parts[0], parts[1] | {"ChecksumSHA256": sha256(b"other")}]
    assert bed.refusal(s3.complete_multipart_upload, **upload, MultipartUpload={"Parts": wrong}) == "InvalidPart"
    assert bed.refusal(s3.complete_multipart_upload, **upload, MultipartUpload={"Parts": parts}) == outcome


def test_one_of_many_conditional_writes_wins(bed, s3):
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda _: bed.refusal(s3.put_object, **OBJECT, Body=b"x", IfNoneMatch="*"), range(8)))
    assert (codes.count(None), codes.count("PreconditionFailed")) == (1, 7)
    assert bed.refusal(s3.delete_object, **OBJECT, IfMatch='"0"') == "PreconditionFailed"
    copy = {"Bucket": "store", "Key": "copy", "CopySource": OBJECT}
    assert bed.refusal(s3.copy_object, **copy, CopySourceIfMatch='"0"') == "PreconditionFailed"
    assert bed.refusal(s3.copy_object, **copy, CopySourceIfMatch=s3.head_object(**OBJECT)["ETag"]) is None


def test_a_bucket_belongs_to_one_account_and_region(bed, s3):
    assert bed.refusal(type(bed)(bed.url).s3.head_bucket, Bucket="store") == "404"
    reply = bed.client("s3", "eu-west-1").head_bucket(Bucket="store")
    assert reply["BucketRegion"] == "us-east-1"
    assert [entry["status"] for entry in bed.control("requests")[-2:]] == [301, 200]
