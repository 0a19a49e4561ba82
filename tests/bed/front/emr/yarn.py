"""What a cluster's YARN offers to Spark, given its configurations and its workers."""

from .. import Json, instance_types
from ..settings import Settings
from . import configurations
from .cluster import Cluster

NODE_MANAGER = "yarn.nodemanager."
CGROUPS = NODE_MANAGER + "linux-container-executor.cgroups."
LINUX_EXECUTOR = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"
DOMINANT_CALCULATOR = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
RESOURCE_MANAGER_SETTINGS = {
    "yarn-site": {"yarn.resource-types": "yarn.io/gpu"},
    "capacity-scheduler": {"yarn.scheduler.capacity.resource-calculator": DOMINANT_CALCULATOR},
}


def describe(cluster: Cluster, settings: Settings) -> Json:
    """What the node's spark-submit needs to know."""
    catalogue = instance_types.catalogue(settings)
    nodes = [
        (pool.role, each.type, configurations.merge(cluster.configurations(), pool.configurations_on(each.type)))
        for pool in cluster.pools()
        for each in pool.running()
    ]
    primary = next((layers for role, _, layers in nodes if role == "MASTER"), cluster.configurations())
    workers = [node for node in nodes if node[0] != "MASTER"] or nodes
    gpu_workers = [
        (gpus, layers) for _, name, layers in workers if (gpus := instance_types.nvidia_gpus(catalogue[name]))
    ]
    gaps = missing(primary, RESOURCE_MANAGER_SETTINGS) + missing_preparation(cluster)
    for _, layers in gpu_workers:
        gaps += missing(layers, node_manager_settings(cgroup_root(cluster)))
    # A NodeManager with the GPU plug-in and no nvidia-smi does not start.
    dead = [
        name
        for _, name, layers in workers
        if not instance_types.nvidia_gpus(catalogue[name])
        and not missing(layers, {"yarn-site": {NODE_MANAGER + "resource-plugins": "yarn.io/gpu"}})
    ]
    return {
        "dead_node_managers": dead,
        "release": cluster.release.version,
        "has_gpu_driver": settings.has_gpu_driver,
        "event_logs": settings.event_logs,
        "spark_defaults": configurations.properties(primary, "spark-defaults"),
        "spark_knows_resources": cluster.release.version >= (6,),
        "worker_gpus": [gpus for gpus, _ in gpu_workers],
        "gpu_set_up_lacks": list(dict.fromkeys(gaps)),
    }


def node_manager_settings(root: str) -> dict[str, dict[str, str]]:
    return {
        "yarn-site": {
            "yarn.resource-types": "yarn.io/gpu",
            NODE_MANAGER + "resource-plugins": "yarn.io/gpu",
            NODE_MANAGER + "resource-plugins.gpu.allowed-gpu-devices": "auto",
            NODE_MANAGER + "resource-plugins.gpu.path-to-discovery-executables": "/usr/bin",
            NODE_MANAGER + "container-executor.class": LINUX_EXECUTOR,
            CGROUPS + "mount": "true",
            CGROUPS + "mount-path": root,
            CGROUPS + "hierarchy": "yarn",
        },
        "container-executor/gpu": {"module.enabled": "true"},
        "container-executor/cgroups": {"root": root, "yarn-hierarchy": "yarn"},
    }


def cgroup_root(cluster: Cluster) -> str:
    return "/spark-rapids-cgroup" if cluster.release.version >= (7,) else "/sys/fs/cgroup"


def missing(layers: list[Json], required: dict[str, dict[str, str]]) -> list[str]:
    return [
        f"{classification} {key}={value}"
        for classification, wanted in required.items()
        for key, value in wanted.items()
        if value not in map(str.strip, configurations.properties(layers, classification).get(key, "").split(","))
    ]


def missing_preparation(cluster: Cluster) -> list[str]:
    if not cluster.release.has_gpu_scheduling():
        return ["release 6.2.0 or later"]
    devices = f"{cgroup_root(cluster)}/devices"
    if cluster.release.version >= (7,) and not any(devices in call for call in cluster.node.calls("mount")):
        return [f"a bootstrap action that mounts {devices}"]
    return [] if cluster.bootstrap_processes else [f"a bootstrap action that opens {devices}"]
