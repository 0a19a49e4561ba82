"""Volcano's webhooks, its Queue controller, and the enqueue and allocate actions of its scheduler."""

import time
from collections import Counter
from contextlib import suppress

from .api import Amounts, Api, Json, RefusedError, amounts, is_over, lacking, path_of, requests

GROUP = "/apis/scheduling.volcano.sh/v1beta1"
NODE = "node1"
OPENING_SECONDS = 3


def mutate_queue(queue: Json) -> list[Json]:
    """The patch cannot be applied to a Queue without `spec`."""
    has_it = "reclaimable" in queue.get("spec", {})
    return [] if has_it else [{"op": "add", "path": "/spec/reclaimable", "value": True}]


def validate_group(api: Api, group: Json) -> None:
    name = group["spec"].get("queue", "default")
    state = api.call("GET", f"{GROUP}/queues/{name}").get("status", {}).get("state", "")
    if state != "Open":
        raise RefusedError(f"can only submit PodGroup to queue with state `Open`, queue `{name}` status is `{state}`")


class Volcano:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.first_seen: dict[str, float] = {}
        self.said: set[tuple[str, str]] = set()
        self.cluster = amounts(api.call("GET", f"/api/v1/nodes/{NODE}")["status"]["allocatable"])

    def cycle(self) -> None:
        queues = {queue["metadata"]["name"]: queue for queue in self.api.all(f"{GROUP}/queues")}
        for queue in queues.values():
            self.open(queue)
        pods = self.api.all("/api/v1/pods?fieldSelector=spec.schedulerName=volcano")
        groups = sorted(self.api.all(f"{GROUP}/podgroups"), key=lambda group: group["metadata"]["creationTimestamp"])
        members: dict[tuple[str, str | None], list[Json]] = {}
        for pod in pods:
            group_name = pod["metadata"].get("annotations", {}).get("scheduling.k8s.io/group-name")
            members.setdefault((pod["metadata"]["namespace"], group_name), []).append(pod)
            if group_name is None and "nodeName" not in pod["spec"]:
                self.bind(pod)
        for name, queue in queues.items():
            own = [
                (group, members.get((group["metadata"]["namespace"], group["metadata"]["name"]), []))
                for group in groups
                if group["spec"]["queue"] == name
            ]
            capability = amounts(queue.get("spec", {}).get("capability"))
            for group, its_pods in own:
                with suppress(RefusedError):
                    self.schedule(group, its_pods, own, capability)

    def open(self, queue: Json) -> None:
        seen = self.first_seen.setdefault(queue["metadata"]["uid"], time.monotonic())
        if not queue.get("status", {}).get("state") and time.monotonic() - seen > OPENING_SECONDS:
            version = {"resourceVersion": queue["metadata"]["resourceVersion"]}
            change = {"metadata": version, "status": {"state": "Open"}}
            self.api.call("PATCH", path_of(GROUP, "queues", queue) + "/status", change)

    def schedule(self, group: Json, pods: list[Json], all_: list[tuple[Json, list[Json]]], capability: Amounts) -> None:
        least = amounts(group["spec"].get("minResources"))
        if phase(group) == "Pending":
            self.say(group, "Warning", "0/0 tasks in gang unschedulable: pod group is not ready")
            taken = sum((held(*other) for other in all_), Counter[str]())
            limit = Counter({name: min(self.cluster[name], capability.get(name, self.cluster[name])) for name in least})
            if short := lacking(least + taken, limit):
                self.say(group, "Normal", f"queue resource quota insufficient: insufficient {', '.join(short)}")
                self.set_phase(group, "Pending")
                return
        waiting = [pod for pod in pods if "nodeName" not in pod["spec"] and not is_over(pod)]
        if waiting:
            allocated = requests(pod for _, theirs in all_ for pod in running(theirs))
            self.allocate(group, pods, waiting, Counter({n: most - allocated[n] for n, most in capability.items()}))
        # With no pods, it is admitted again, and holds its minResources.
        is_completed = bool(pods) and all(map(is_over, pods))
        self.set_phase(group, "Completed" if is_completed else "Running" if running(pods) else "Inqueue")

    def allocate(self, group: Json, pods: list[Json], waiting: list[Json], in_queue: Amounts) -> None:
        on_node = requests(running(self.api.all(f"/api/v1/pods?fieldSelector=spec.nodeName={NODE}")))
        chosen: list[Json] = []
        for pod in waiting:
            asked = requests([*chosen, pod])
            if not lacking(asked, in_queue) and asked + on_node <= self.cluster:
                chosen.append(pod)
        placed = sum("nodeName" in pod["spec"] and pod["status"]["phase"] != "Failed" for pod in pods)
        is_ready = placed + len(chosen) >= group["spec"].get("minMember", 1)
        for pod in waiting:
            if is_ready and pod in chosen:
                self.bind(pod)
            elif not pod["status"].get("conditions"):
                why = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                status = {"conditions": [why | {"message": f"pod group is not ready, {len(waiting)} Pending"}]}
                self.api.call("PATCH", path_of("/api/v1", "pods", pod) + "/status", {"status": status})

    def bind(self, pod: Json) -> None:
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"kind": "Node", "name": NODE}}
        self.api.call("POST", path_of("/api/v1", "pods", pod) + "/binding", binding)
        pod["spec"]["nodeName"] = NODE

    def set_phase(self, group: Json, new: str) -> None:
        if group.get("status", {}).get("phase") != new:
            self.api.call("PATCH", path_of(GROUP, "podgroups", group), {"status": {"phase": new}})
            group["status"] = {"phase": new}

    def say(self, group: Json, kind: str, message: str) -> None:
        about = {key: group["metadata"][key] for key in ("name", "namespace", "uid")}
        if (about["uid"], message) not in self.said:
            self.said.add((about["uid"], message))
            event = {"metadata": {"generateName": "volcano-"}, "involvedObject": about | {"kind": "PodGroup"}}
            said = {"type": kind, "reason": "Unschedulable", "message": message}
            self.api.call("POST", f"/api/v1/namespaces/{about['namespace']}/events", event | said)


def phase(group: Json) -> str:
    return str(group.get("status", {}).get("phase", "Pending"))


def running(pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if "nodeName" in pod["spec"] and not is_over(pod)]


def held(group: Json, pods: list[Json]) -> Amounts:
    is_admitted = phase(group) in ("Inqueue", "Running")
    return requests(running(pods)) | amounts(group["spec"].get("minResources") if is_admitted else None)
