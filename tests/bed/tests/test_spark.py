"""Real Spark and real HDFS work on a node, with s3:// beside them."""

from pathlib import Path

AWKWARD = ["", "a b", "x,y", "$(id)", '{"a": ["b\\"c"]}', "--master", "ü\n'"]
BARRIER = """
from pyspark import BarrierTaskContext, SparkContext

def gather(_):
    yield BarrierTaskContext.get().allGather(open("alias").read())

print(SparkContext().parallelize(range(2), 2).barrier().mapPartitions(gather).collect())
"""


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


def test_a_barrier_stage_gets_its_files(bed, sample_jar):
    upload(bed, {"barrier.py": BARRIER, "file": "hello"})
    submit = "spark-submit --num-executors 2 --executor-cores 1 --conf spark.dynamicAllocation.enabled=false"
    facts = bed.wait(bed.launch(f"{submit} --files s3://store/file#alias s3://store/barrier.py"), "TERMINATED")
    assert outputs(facts) == [f"{[['hello'] * 2] * 2}\n"]
    assert not facts["hdfs_started"]
