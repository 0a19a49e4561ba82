"""Real Spark and real HDFS work on a node, with s3:// beside them."""

import io
import json
import subprocess
import zipfile
from pathlib import Path

import pytest

AWKWARD = ["", "a b", "x,y", "$(id)", '{"a": ["b\\"c"]}', "--master", "ü\n'"]
BARRIER = """
import helper
from pyspark import BarrierTaskContext, SparkContext

def gather(_):
    task = BarrierTaskContext.get()
    words = [*task.resources()["gpu"].addresses, open("alias").read(), open("unpacked/inner").read(), helper.WORD]
    yield sorted(task.allGather(" ".join(words)))

print(open("alias").read(), open("unpacked/inner").read())
print(SparkContext().parallelize(range(2), 2).barrier().mapPartitions(gather).collect()[0])
"""
GPU_JOB = "spark-submit --conf spark.executor.resource.gpu.amount=1 --conf spark.task.resource.gpu.amount=1"
CGROUPS = "/spark-rapids-cgroup"
CALCULATOR = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
NODE_MANAGER = {
    "resource-plugins": "yarn.io/gpu",
    "resource-plugins.gpu.allowed-gpu-devices": "auto",
    "resource-plugins.gpu.path-to-discovery-executables": "/usr/bin",
    "linux-container-executor.cgroups.mount": "true",
    "linux-container-executor.cgroups.mount-path": CGROUPS,
    "linux-container-executor.cgroups.hierarchy": "yarn",
    "container-executor.class": "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
}


def classification(name, properties, *nested):
    return {"Classification": name, "Properties": properties, "Configurations": nested}


GPU_SET_UP = [
    classification(
        "yarn-site",
        {"yarn.resource-types": "yarn.io/gpu"}
        | {f"yarn.nodemanager.{key}": value for key, value in NODE_MANAGER.items()},
    ),
    classification(
        "container-executor",
        {},
        classification("gpu", {"module.enabled": "true"}),
        classification("cgroups", {"root": CGROUPS, "yarn-hierarchy": "yarn"}),
    ),
    classification(
        "capacity-scheduler",
        {"yarn.scheduler.capacity.resource-calculator": CALCULATOR},
    ),
    classification(
        "spark-defaults",
        {
            "spark.executor.resource.gpu.discoveryScript": "/usr/lib/spark/scripts/gpu/getGpusResources.sh",
            "spark.plugins": "com.nvidia.spark.SQLPlugin",
            "spark.dynamicAllocation.enabled": "false",
        },
    ),
]


def upload(bed, files):
    bed.s3.create_bucket(Bucket="store")
    for key, content in files.items():
        bed.s3.put_object(Bucket="store", Key=key, Body=content)


def outputs(facts):
    for step in facts["steps"]:
        assert step["state"] == "COMPLETED", step["stderr"]
    return [step["stdout"] for step in facts["steps"]]


def test_a_jar_in_hdfs_gets_its_arguments_and_data(bed, sample_jar):
    upload(bed, {"in/app.jar": Path(sample_jar).read_bytes(), "in/data/a b.csv": "x,y\n1,2\n3,4\n"})
    args = [*AWKWARD, "-trainDataPath=hdfs:/in/data", "-copy=s3://store/in/data,s3://store/out"]
    submit = ["--master", "yarn", "--executor-memory", "8g", "--class", "bed.Sample", "hdfs:/in/app.jar", *args]
    facts = bed.wait(bed.launch("hadoop fs -cp s3://store/in hdfs:/in", ["spark-submit", *submit]), "TERMINATED")

    printed = [f"arg[{index}]={arg.encode().hex()}" for index, arg in enumerate(args)]
    assert outputs(facts)[1].splitlines() == [*printed, "lines hdfs:/in/data 3"]
    assert facts["spark_submit"] == [submit]
    success, part = (entry["Key"] for entry in bed.s3.list_objects_v2(Bucket="store", Prefix="out/")["Contents"])
    assert success == "out/_SUCCESS"
    assert bed.s3.get_object(Bucket="store", Key=part)["Body"].read() == b"x,y\n1,2\n3,4\n"


def test_each_task_of_a_barrier_stage_gets_its_files_and_a_gpu(bed, sample_jar):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("inner", "b")
    files = {"barrier.py": BARRIER, "file": "a", "archive.zip": archive.getvalue(), "helper.py": "WORD = 'c'"}
    upload(bed, files | {"app.jar": Path(sample_jar).read_bytes()})
    submit = (
        f"{GPU_JOB} --deploy-mode cluster --num-executors 2 --queue night --packages org.example:lib:1"
        " --files s3://store/file#alias --archives s3://store/archive.zip#unpacked --jars s3://store/app.jar"
        " --py-files s3://store/helper.py s3://store/barrier.py; cat /mnt/var/log/containers/*/*/stdout"
    )
    mount = f"sudo mkdir -p {CGROUPS}/devices && sudo mount -t cgroup -o devices devices {CGROUPS}/devices"
    cluster = bed.launch(submit, Configurations=GPU_SET_UP, BootstrapActions=bed.bootstrap_action(mount))
    facts = bed.wait(cluster, "TERMINATED")
    assert outputs(facts) == ["a b\n['0 a b c', '1 a b c']\n"]
    assert not facts["hdfs_started"]
    [application] = facts["spark_applications"]
    assert (application["queue"], application["packages"]) == ("night", ["org.example:lib:1"])
    assert "spark.plugins" in application["dropped"]


def test_gpus_are_refused_without_yarns_set_up(bed, sample_jar):
    [step] = bed.wait(bed.launch(f"{GPU_JOB} job.py", Configurations=GPU_SET_UP[1:]), "TERMINATED")["steps"]
    assert step["state"] == "FAILED"
    assert "yarn.resource-types" in step["stderr"]


def test_spark_check_gives_sparks_verdicts(sample_jar):
    fraction = {"executor.cores": "16", "executor.resource.gpu.amount": "1", "task.resource.gpu.amount": "0.08"}
    cases = [fraction | {"executor.memory": "8g"}, {"yarn.executor.resource.memory.amount": "1"}]
    lines = [json.dumps({"conf": {f"spark.{key}": value for key, value in case.items()}}) for case in cases]
    output = subprocess.check_output(
        Path(__file__).parent / "../node/bin/spark-check", input="\n".join(lines), text=True
    )
    accepted, refused = map(json.loads, output.splitlines())
    assert accepted == {"ok": True, "slots": 12, "container_mb": 9011, "am_mb": 896}
    assert "spark.executor.memory" in refused["error"]


@pytest.mark.parametrize(("release", "java"), [("emr-6.15.0", "1.8."), ("emr-7.0.0", "17.")])
def test_spark_runs_on_the_releases_java(bed, sample_jar, release, java):
    [step] = bed.wait(bed.launch("spark-submit --version", ReleaseLabel=release), "TERMINATED")["steps"]
    assert f"Server VM, {java}" in step["stderr"]


def test_the_archive_of_classes_is_used(bed, sample_jar):
    """A JVM that cannot use it says nothing, and is only slower."""
    script = """
        export JAVA_TOOL_OPTIONS=-Xlog:class+load:file=%p.log
        hadoop fs -help >/dev/null && spark-submit --version && grep -hE '[.](FsShell|SparkSubmit) ' *.log
    """
    [loaded] = outputs(bed.wait(bed.launch(script), "TERMINATED"))
    assert [line.rpartition("source: ")[2] for line in loaded.splitlines()] == ["shared objects file"] * 2
