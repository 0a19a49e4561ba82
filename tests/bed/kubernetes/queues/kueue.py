"""Kueue's webhooks, and its admission of Jobs and plain pods to a ClusterQueue with one flavor."""

from collections import Counter
from contextlib import suppress

from .api import Amounts, Api, Json, RefusedError, amounts, is_over, lacking, path_of, requests

GROUP = "/apis/kueue.x-k8s.io/v1beta2"
LABEL = "kueue.x-k8s.io/queue-name"


def hold(item: Json) -> list[Json]:
    if item["kind"] == "Job":
        return [{"op": "add", "path": "/spec/suspend", "value": True}]
    # Here a pod with an owner descends from a Job that Kueue manages, and its webhook passes over such a pod.
    is_marked = "kueue.x-k8s.io/pod-suspending-parent" in item["metadata"].get("annotations", {})
    if item["metadata"].get("ownerReferences") and not is_marked:
        return []
    return [{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": "kueue.x-k8s.io/admission"}]}]


def cycle(api: Api) -> None:
    jobs = api.all(f"/apis/batch/v1/jobs?labelSelector={LABEL}")
    live = [job for job in jobs if not is_finished(job)]
    if jobs:
        live += [pod for pod in api.all("/api/v1/pods?labelSelector=kueue.x-k8s.io/managed") if not is_over(pod)]
    for item in sorted(filter(is_held, live), key=lambda item: item["metadata"]["creationTimestamp"]):
        with suppress(RefusedError):
            admit(api, item, [other for other in live if queue_of(other) == queue_of(item) and not is_held(other)])


def admit(api: Api, item: Json, admitted: list[Json]) -> None:
    namespace, name = queue_of(item)
    local = api.call("GET", f"{GROUP}/namespaces/{namespace}/localqueues/{name}")
    queue = api.call("GET", f"{GROUP}/clusterqueues/{local['spec']['clusterQueue']}")
    flavor = queue["spec"]["resourceGroups"][0]["flavors"][0]
    quota = amounts({resource["name"]: resource["nominalQuota"] for resource in flavor["resources"]})
    if short := lacking(sum(map(demand, admitted), demand(item)), quota):
        why = f"couldn't assign flavors to pod set main: insufficient quota for {short[0]} in flavor {flavor['name']}"
        uid = item["metadata"]["uid"]
        workload = {"apiVersion": GROUP.removeprefix("/apis/"), "kind": "Workload"}
        metadata = {"name": uid, "labels": {"kueue.x-k8s.io/job-uid": uid}}
        status = {"conditions": [{"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": why}]}
        api.call(
            "POST", f"{GROUP}/namespaces/{namespace}/workloads", workload | {"metadata": metadata, "status": status}
        )
    elif "template" in item["spec"]:
        api.call("PATCH", path_of("/apis/batch/v1", "jobs", item), {"spec": {"suspend": False}})
        item["spec"]["suspend"] = False
    else:
        api.call("PATCH", path_of("/api/v1", "pods", item), {"spec": {"schedulingGates": None}})
        del item["spec"]["schedulingGates"]


def queue_of(item: Json) -> tuple[str, str]:
    return item["metadata"]["namespace"], item["metadata"]["labels"][LABEL]


def is_held(item: Json) -> bool:
    return bool(item["spec"].get("suspend") or item["spec"].get("schedulingGates"))


def is_finished(job: Json) -> bool:
    return any(condition["type"] in ("Complete", "Failed") for condition in job["status"].get("conditions", []))


def demand(item: Json) -> Amounts:
    spec = item["spec"]
    return Counter(requests([spec["template"]] * spec["parallelism"] if "template" in spec else [item]))
