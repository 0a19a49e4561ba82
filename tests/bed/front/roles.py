"""EMR's default roles, and a rough reading of any role's policies: `Condition` and `Deny` are not evaluated."""

import json
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, IAMBackend, Role

from . import Json

EMR_SERVICE = "elasticmapreduce.amazonaws.com"
EC2_SERVICE = "ec2.amazonaws.com"
CLEANUP_ROLE = "AWSServiceRoleForEMRCleanup"
V2_POLICY = "AmazonEMRServicePolicy_v2"
DEFAULT_ROLES = {
    "EMR_DefaultRole": (EMR_SERVICE, "AmazonElasticMapReduceRole"),
    "EMR_DefaultRole_V2": (EMR_SERVICE, V2_POLICY),
    "EMR_AutoScaling_DefaultRole": (EMR_SERVICE, "AmazonElasticMapReduceforAutoScalingRole"),
    "EMR_EC2_DefaultRole": (EC2_SERVICE, "AmazonElasticMapReduceforEC2Role"),
}
# Loading all of AWS's policies into every account would be slow.
POLICY_PREFIXES = ("AmazonEMR", "AmazonElasticMapReduce", "AmazonS3", "AmazonSSMManaged", "SecretsManager")


@cache
def aws_policies() -> dict[str, Json]:
    policies = json.loads(aws_managed_policies_data)
    return {name: policy for name, policy in policies.items() if name.startswith(POLICY_PREFIXES)}


def add_aws_policies(iam: IAMBackend) -> None:
    for name, data in aws_policies().items():
        policy = AWSManagedPolicy.from_data(name, iam.account_id, iam.region_name, data)
        iam.managed_policies[policy.arn] = policy


def create_default_roles(iam: IAMBackend) -> None:
    for name, (service, policy) in DEFAULT_ROLES.items():
        statement = {"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"}
        iam.create_role(name, json.dumps({"Version": "2012-10-17", "Statement": [statement]}), "/", None, "", [], None)
        iam.attach_role_policy(f"arn:aws:iam::aws:policy/service-role/{policy}", name)
    profile = iam.create_instance_profile("EMR_EC2_DefaultRole", "/", ["EMR_EC2_DefaultRole"])
    # Old enough for EMR to see it, whatever the lag.
    profile.create_date = profile.create_date.replace(year=2020)


def create_cleanup_role(iam: IAMBackend) -> None:
    statement = {"Effect": "Allow", "Principal": {"Service": EMR_SERVICE}, "Action": "sts:AssumeRole"}
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam.create_role(CLEANUP_ROLE, trust, f"/aws-service-role/{EMR_SERVICE}/", None, "", [], None)


def trusts(role: Role, service: str) -> bool:
    principals = [each.get("Principal") for each in grants(role.assume_role_policy_document, "sts:AssumeRole")]
    return any(service in as_list(each.get("Service")) for each in principals if isinstance(each, dict))


def policies_allowing(role: Role, action: str, resource: str | None = None) -> set[str]:
    """The names of the role's policies that allow the action on this resource, or on any."""
    documents = role.policies | {
        policy.name: version.document
        for policy in role.managed_policies.values()
        for version in policy.versions
        if version.is_default
    }
    return {
        name
        for name, document in documents.items()
        for statement in grants(document, action)
        if resource is None or any(fnmatchcase(resource, pattern) for pattern in as_list(statement.get("Resource")))
    }


def grants(document: str, action: str) -> list[Json]:
    return [
        statement
        for statement in as_list(json.loads(document).get("Statement"))
        if statement.get("Effect") == "Allow"
        and any(fnmatchcase(action.lower(), pattern.lower()) for pattern in as_list(statement.get("Action")))
    ]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
