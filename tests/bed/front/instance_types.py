"""The instance types that exist, as DescribeInstanceTypes describes them."""

from collections.abc import Mapping

from moto.ec2.models.instance_types import INSTANCE_TYPES

from . import Json
from .settings import Settings


def describe(name: str, vcpus: int, memory_mib: int, gpus: int = 0, gpu_memory_mib: int = 16384) -> Json:
    description: Json = {
        "InstanceType": name,
        "VCpuInfo": {"DefaultVCpus": vcpus, "DefaultCores": max(vcpus // 2, 1), "DefaultThreadsPerCore": min(vcpus, 2)},
        "MemoryInfo": {"SizeInMiB": memory_mib},
        "ProcessorInfo": {"SupportedArchitectures": ["x86_64"]},
        "InstanceStorageSupported": False,
        "SupportedUsageClasses": ["on-demand", "spot"],
    }
    if gpus:
        gpu = {"Name": "V100", "Manufacturer": "NVIDIA", "Count": gpus, "MemoryInfo": {"SizeInMiB": gpu_memory_mib}}
        description["GpuInfo"] = {"Gpus": [gpu], "TotalGpuMemoryInMiB": gpus * gpu_memory_mib}
    return description


MISSING_FROM_MOTO = {
    name: describe(name, vcpus=8 * gpus, memory_mib=61 * 1024 * gpus, gpus=gpus)
    for name, gpus in (("p3.2xlarge", 1), ("p3.8xlarge", 4), ("p3.16xlarge", 8))
}
KNOWN: dict[str, Json] = INSTANCE_TYPES | MISSING_FROM_MOTO


def catalogue(settings: Settings) -> Mapping[str, Json]:
    extra = {name: describe(name, **size) for name, size in settings.extra_instance_types.items()}
    return KNOWN | extra if extra else KNOWN


def is_offered(name: str, zone: str, settings: Settings) -> bool:
    return name not in settings.unoffered.get(zone, [])


def vcpus(description: Json) -> int:
    return int(description["VCpuInfo"]["DefaultVCpus"])


def nvidia_gpus(description: Json) -> int:
    gpus = description.get("GpuInfo", {}).get("Gpus", [])
    return sum(gpu["Count"] for gpu in gpus if gpu["Manufacturer"] == "NVIDIA")
