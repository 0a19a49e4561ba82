"""EMR's operations. Each public method of `Operations` serves the operation of the same name."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from botocore import xform_name
from werkzeug import Response

from .. import Json, instance_types, shapes
from ..account import Account
from ..call import Call
from ..errors import JSON_CONTENT, AwsError, unsupported
from ..node.sandbox import Host
from . import fleet_limits, lifecycle, limits, references
from .cluster import Cluster, idle_seconds, tag_map
from .fleet import TARGETS, Fleet
from .group import Group
from .launch import launch
from .pool import Pool
from .refusal import RefusalError, require
from .release import Release
from .step import Step

PAGE_SIZE = 50
EXCLUSIVE = "Instance fleets and instance groups are mutually exclusive."


def serve(host: Host, account: Account, call: Call) -> Response:
    if account.settings.rate_limits:
        account.rates.admit(call.region, call.operation)
    shapes.check("emr", call.operation, call.parameters, "ValidationException")
    operation = getattr(Operations(host, account, call.region), xform_name(call.operation), None)
    if operation is None:
        raise unsupported(call.operation)
    try:
        reply = operation(call.parameters)
    except RefusalError as refusal:
        raise AwsError(refusal_code(call.operation), str(refusal)) from None
    return Response(json.dumps(reply or {}), content_type=JSON_CONTENT)


def refusal_code(operation: str) -> str:
    """The operations that predate InvalidRequestException refuse with an error that the model does not list."""
    listed = {shape.name for shape in shapes.service("emr").operation_model(operation).error_shapes}
    return "InvalidRequestException" if "InvalidRequestException" in listed else "ValidationException"


def page(name: str, items: Sequence[object], marker: str | None) -> Json:
    require(marker is None or marker.isdecimal(), f"Marker '{marker}' is not valid.")
    start = int(marker or 0)
    end = start + PAGE_SIZE
    return {name: items[start:end]} | ({"Marker": str(end)} if end < len(items) else {})


def supported_type(description: Json) -> Json:
    return {
        "Type": description["InstanceType"],
        "VCPU": instance_types.vcpus(description),
        "MemoryGB": description["MemoryInfo"]["SizeInMiB"] / 1024,
        "EbsStorageOnly": not description["InstanceStorageSupported"],
        "Architecture": description["ProcessorInfo"]["SupportedArchitectures"][-1].upper(),
    }


def omit(description: Json, dotted_path: str) -> Json:
    name, _, rest = dotted_path.partition(".")
    if rest and name in description:
        return description | {name: omit(description[name], rest)}
    return {key: value for key, value in description.items() if key != name}


def with_groups(cluster: Cluster) -> Cluster:
    require(cluster.groups, f"{EXCLUSIVE} The EMR cluster specified in the request uses instance fleets.")
    return cluster


def with_fleets(cluster: Cluster) -> Cluster:
    require(cluster.fleets, f"{EXCLUSIVE} The EMR cluster specified in the request uses instance groups.")
    return cluster


@dataclass
class Operations:
    _host: Host
    _account: Account
    _region: str

    def run_job_flow(self, request: Json) -> Json:
        # Terraform's provider sends an empty string for what is not set.
        request["Instances"] = {name: value for name, value in request["Instances"].items() if value != ""}
        release = self._release(request)
        limits.check_new_cluster(request, release)
        references.check_cluster(self._account, self._region, release, request)
        cluster = Cluster(self._host, self._account.id, self._region, release, request)
        cluster.status.backdate_seconds = self._account.settings.backdate_seconds
        self._check_types(cluster, cluster.pools())
        launch(self._account, cluster)
        self._account.clusters[cluster.id] = cluster
        return {"JobFlowId": cluster.id, "ClusterArn": cluster.arn}

    def describe_cluster(self, request: Json) -> Json:
        description = self._cluster(request["ClusterId"]).describe()
        for path in self._account.settings.omit_from_describe_cluster:
            description = omit(description, path)
        return {"Cluster": description}

    def list_clusters(self, request: Json) -> Json:
        visible_until = time.time() - self._account.settings.hide_new_clusters_seconds
        earliest, latest = request.get("CreatedAfter", 0), min(request.get("CreatedBefore", math.inf), visible_until)
        states = request.get("ClusterStates")
        clusters = [
            cluster.summary()
            for cluster in self._account.clusters_in(self._region)
            if earliest <= cluster.status.created <= latest and (not states or cluster.status.state in states)
        ]
        # EMR promises no order, and the ids are random.
        return page("Clusters", sorted(clusters, key=lambda summary: summary["Id"]), request.get("Marker"))

    def modify_cluster(self, request: Json) -> Json:
        cluster = self._live_cluster(request["ClusterId"])
        level = request.get("StepConcurrencyLevel", cluster.step_concurrency)
        limits.check_step_concurrency(level, cluster.release)
        cluster.step_concurrency = level
        return {"StepConcurrencyLevel": level}

    def terminate_job_flows(self, request: Json) -> None:
        clusters = [cluster for cluster in map(self._cluster, request["JobFlowIds"]) if not cluster.is_ending()]
        require(
            not any(cluster.protected for cluster in clusters),
            "Could not shut down one or more job flows since they are termination protected.",
        )
        for cluster in clusters:
            lifecycle.terminate(cluster, "USER_REQUEST", "Terminated by user request")

    def set_termination_protection(self, request: Json) -> None:
        for cluster in list(map(self._cluster, request["JobFlowIds"])):
            cluster.protected = request["TerminationProtected"]

    def set_keep_job_flow_alive_when_no_steps(self, request: Json) -> None:
        for cluster in list(map(self._live_cluster, request["JobFlowIds"])):
            cluster.keep_alive = request["KeepJobFlowAliveWhenNoSteps"]

    def put_auto_termination_policy(self, request: Json) -> None:
        cluster = self._live_cluster(request["ClusterId"])
        seconds = idle_seconds(request.get("AutoTerminationPolicy", {}))
        limits.check_idle_timeout(seconds, cluster.release)
        cluster.idle_seconds = seconds

    def get_auto_termination_policy(self, request: Json) -> Json:
        if code := self._account.settings.idle_policy_error:
            unavailable = "Auto-termination is not available for this account when using this release of EMR."
            raise AwsError(code, unavailable if code == "ValidationException" else "Could not find operation")
        cluster = self._cluster(request["ClusterId"])
        limits.check_release_has_idle_timeout(cluster.release)
        return {"AutoTerminationPolicy": {"IdleTimeout": cluster.idle_seconds}} if cluster.idle_seconds else {}

    def remove_auto_termination_policy(self, request: Json) -> None:
        cluster = self._live_cluster(request["ClusterId"])
        limits.check_release_has_idle_timeout(cluster.release)
        cluster.idle_seconds = None

    def add_tags(self, request: Json) -> None:
        cluster = self._live_cluster(request["ResourceId"])
        tags = cluster.tags | tag_map(request["Tags"])
        limits.check_tags(tags)
        cluster.tags = tags

    def remove_tags(self, request: Json) -> None:
        cluster = self._live_cluster(request["ResourceId"])
        cluster.tags = {key: value for key, value in cluster.tags.items() if key not in request["TagKeys"]}

    def list_bootstrap_actions(self, request: Json) -> Json:
        commands = []
        for action in self._cluster(request["ClusterId"]).request.get("BootstrapActions", []):
            script = action["ScriptBootstrapAction"]
            commands.append({"Name": action["Name"], "ScriptPath": script["Path"], "Args": script.get("Args", [])})
        return page("BootstrapActions", commands, request.get("Marker"))

    def list_instance_groups(self, request: Json) -> Json:
        groups = sorted(with_groups(self._cluster(request["ClusterId"])).groups, key=lambda group: group.id)
        return page("InstanceGroups", [group.describe() for group in groups], request.get("Marker"))

    def add_instance_groups(self, request: Json) -> Json:
        cluster = with_groups(self._live_cluster(request["JobFlowId"]))
        require(len(cluster.groups) > 1, "Cannot add instance groups to a master only job flow.")
        limits.check_groups([group.config for group in cluster.groups] + request["InstanceGroups"])
        added = [Group(config) for config in request["InstanceGroups"]]
        self._check_types(cluster, added)
        cluster.groups += added
        return {"JobFlowId": cluster.id, "InstanceGroupIds": [group.id for group in added], "ClusterArn": cluster.arn}

    def modify_instance_groups(self, request: Json) -> None:
        changes = request.get("InstanceGroups", [])
        groups = [self._group_that_accepts(change, request.get("ClusterId")) for change in changes]
        for group, change in zip(groups, changes, strict=True):
            if "InstanceCount" in change:
                group.resize(change["InstanceCount"])
            if "Configurations" in change:
                group.reconfigure(change["Configurations"], merge=change.get("ReconfigurationType") == "MERGE")

    def list_instance_fleets(self, request: Json) -> Json:
        fleets = sorted(with_fleets(self._cluster(request["ClusterId"])).fleets, key=lambda fleet: fleet.id)
        return page("InstanceFleets", [fleet.describe() for fleet in fleets], request.get("Marker"))

    def add_instance_fleet(self, request: Json) -> Json:
        cluster = with_fleets(self._live_cluster(request["ClusterId"]))
        added = Fleet(request["InstanceFleet"])
        require(added.role == "TASK", "Only a task instance fleet can be added.")
        fleet_limits.check_fleets([fleet.config for fleet in (*cluster.fleets, added)])
        self._check_types(cluster, [added])
        cluster.fleets.append(added)
        return {"ClusterId": cluster.id, "InstanceFleetId": added.id, "ClusterArn": cluster.arn}

    def modify_instance_fleet(self, request: Json) -> None:
        cluster, change = with_fleets(self._cluster(request["ClusterId"])), request["InstanceFleet"]
        require(cluster.is_up(), "An instance fleet may only be modified when the cluster is running or waiting.")
        fleet = next((each for each in cluster.fleets if each.id == change["InstanceFleetId"]), None)
        if fleet is None:
            raise RefusalError(f"Instance fleet id '{change['InstanceFleetId']}' is not valid.")
        if change.keys() & TARGETS:
            require(fleet.role != "MASTER", "The master instance fleet may not be resized.")
            # A target that is left out beside the other is 0, as in RunJobFlow.
            change = dict.fromkeys(TARGETS, 0) | change
        changed = Fleet(fleet.config | change)
        fleet_limits.check_types(changed.config)
        fleet_limits.check_targets(changed.config)
        self._check_types(cluster, [changed])
        for each in change.get("InstanceTypeConfigs", []):
            if each.get("Configurations"):
                limits.check_reconfiguration(each["Configurations"], cluster.release)
        fleet.modify(change)

    def list_instances(self, request: Json) -> Json:
        cluster = self._cluster(request["ClusterId"])
        if request.keys() & {"InstanceGroupId", "InstanceGroupTypes"}:
            with_groups(cluster)
        if request.keys() & {"InstanceFleetId", "InstanceFleetType"}:
            with_fleets(cluster)
        id_key = "InstanceFleetId" if cluster.fleets else "InstanceGroupId"
        roles = [request["InstanceFleetType"]] if "InstanceFleetType" in request else request.get("InstanceGroupTypes")
        states = request.get("InstanceStates")
        instances = [
            instance.describe() | {id_key: pool.id}
            for pool in cluster.pools()
            if request.get(id_key, pool.id) == pool.id and (not roles or pool.role in roles)
            for instance in pool.instances
            if not states or instance.status.state in states
        ]
        return page("Instances", instances, request.get("Marker"))

    def describe_release_label(self, request: Json) -> Json:
        release = self._release(request)
        return {
            "ReleaseLabel": request["ReleaseLabel"],
            "Applications": [{"Name": name.capitalize(), "Version": at} for name, at in release.applications.items()],
            "AvailableOSReleases": [{"Label": label} for label in release.os_releases()],
        }

    def list_supported_instance_types(self, request: Json) -> Json:
        release, catalogue = self._release(request), instance_types.catalogue(self._account.settings)
        unsupported_types = self._account.settings.unsupported
        names = [name for name in sorted(catalogue) if release.offers(name) and name not in unsupported_types]
        listed = "SupportedInstanceTypes"
        reply = page(listed, names, request.get("Marker"))
        return reply | {listed: [supported_type(catalogue[name]) for name in reply[listed]]}

    def get_block_public_access_configuration(self, _request: Json) -> Json:
        return {
            "BlockPublicAccessConfiguration": {
                "BlockPublicSecurityGroupRules": True,
                "PermittedPublicSecurityGroupRuleRanges": [{"MinRange": 22, "MaxRange": 22}],
            },
            "BlockPublicAccessConfigurationMetadata": {
                "CreationDateTime": 0,
                "CreatedByArn": f"arn:aws:iam::{self._account.id}:root",
            },
        }

    def create_security_configuration(self, request: Json) -> Json:
        known, name = self._account.security_configurations, request["Name"]
        require((self._region, name) not in known, f"Security configuration with name '{name}' already exists.")
        try:
            json.loads(request["SecurityConfiguration"])
        except ValueError:
            raise RefusalError("The security configuration is not valid JSON.") from None
        created = {"Name": name, "CreationDateTime": time.time()}
        known[self._region, name] = request | created
        return created

    def describe_security_configuration(self, request: Json) -> Json:
        return references.security_configuration(self._account, self._region, request["Name"])

    def add_job_flow_steps(self, request: Json) -> Json:
        cluster = self._live_cluster(request["JobFlowId"])
        limits.check_steps(request["Steps"], already_active=sum(map(Step.is_active, cluster.steps)))
        added = [Step(config) for config in request["Steps"]]
        require(
            cluster.step_concurrency == 1 or all(step.action_on_failure == "CONTINUE" for step in added),
            "The ActionOnFailure setting is not valid when StepConcurrencyLevel is greater than 1.",
        )
        cluster.steps += added
        return {"StepIds": [step.id for step in added]}

    def describe_step(self, request: Json) -> Json:
        return {"Step": self._step(self._cluster(request["ClusterId"]), request["StepId"]).describe()}

    def list_steps(self, request: Json) -> Json:
        cluster = self._cluster(request["ClusterId"])
        ids, states = request.get("StepIds", []), request.get("StepStates")
        require(len(ids) <= 10, "At most 10 step ids can be given.")
        named = [self._step(cluster, step_id) for step_id in ids]
        steps = [
            step.describe()
            for step in reversed(cluster.steps)
            if (not named or step in named) and (not states or step.status.state in states)
        ]
        return page("Steps", steps, request.get("Marker"))

    def cancel_steps(self, request: Json) -> Json:
        cluster = self._cluster(request["ClusterId"])
        cancellable = ("PENDING", "RUNNING") if cluster.release.cancels_running_steps() else ("PENDING",)
        outcomes = []
        for step in [self._step(cluster, step_id) for step_id in request["StepIds"]]:
            if step.status.state in cancellable:
                step.cancel(gently=request.get("StepCancellationOption") != "TERMINATE_PROCESS")
                outcomes.append({"StepId": step.id, "Status": "SUBMITTED"})
            else:
                outcomes.append({"StepId": step.id, "Status": "FAILED", "Reason": f"The step is {step.status.state}."})
        return {"CancelStepsInfoList": outcomes}

    def _release(self, request: Json) -> Release:
        return Release.find(request.get("ReleaseLabel", ""), self._account.settings.extra_releases)

    def _check_types(self, cluster: Cluster, pools: Sequence[Pool]) -> None:
        configs = [config for pool in pools for config in pool.type_configs()]
        references.check_types(self._account, self._region, cluster.release, configs)
        for config in configs:
            limits.check_type_config(config)

    def _cluster(self, cluster_id: str) -> Cluster:
        cluster = self._account.clusters.get(cluster_id)
        if cluster is None or cluster.region != self._region:
            raise RefusalError(f"Cluster id '{cluster_id}' is not valid.")
        return cluster

    def _live_cluster(self, cluster_id: str) -> Cluster:
        cluster = self._cluster(cluster_id)
        require(
            not cluster.is_ending(), "A job flow that is shutting down, terminated, or finished may not be modified."
        )
        return cluster

    @staticmethod
    def _step(cluster: Cluster, step_id: str) -> Step:
        for step in cluster.steps:
            if step.id == step_id:
                return step
        raise RefusalError(f"Step id '{step_id}' is not valid.")

    def _group_that_accepts(self, change: Json, cluster_id: str | None) -> Group:
        clusters = [with_groups(self._cluster(cluster_id))] if cluster_id else self._account.clusters_in(self._region)
        owners = {group.id: (cluster, group) for cluster in clusters for group in cluster.groups}
        require(change["InstanceGroupId"] in owners, f"Instance group id '{change['InstanceGroupId']}' is not valid.")
        cluster, group = owners[change["InstanceGroupId"]]
        require(cluster.is_up(), "An instance group may only be modified when the cluster is running or waiting.")
        if change.get("InstanceCount", group.requested_count) != group.requested_count:
            require(group.role != "MASTER", "The master instance group may not be resized.")
            limits.check_count(group.role, change["InstanceCount"])
        if "Configurations" in change:
            limits.check_reconfiguration(change["Configurations"], cluster.release)
        return group
