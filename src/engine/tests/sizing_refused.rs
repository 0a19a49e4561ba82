//! Blueprints that would fail ten minutes after their cluster had started.

use fixtures::blueprints::*;
use fixtures::{Folder, class_file, jar_of};

use super::{Offline, check};

fn unsupported(cluster: &str) -> String {
    cluster.replacen(".0'\n", ".0' #! unsupported-release\n", 1)
}

#[test]
fn workers_and_gpus() {
    let gpus = two_gpus();
    check(&[&gpus, TRAIN, "workers = 3 #! gpu-slots"]);
    check(&[&gpus, TRAIN, "workers = 3\ndevice = 'cpu'"]);
    check(&[&gpus, SPARK, "executors.gpus = 1\nexecutors.count = 3 #! gpu-slots"]);
    check(&[&gpus, SPARK, "executors.gpus = 2 #! gpu-slots"]);
    check(&[&gpus, SPARK, "args = [\n'-treeMethod=gpu_hist',\n'-numWorkers=3', #! gpu-slots\n]"]);
    check(&[&gpus, SPARK, "executors = { count = 1, gpus = 1 }\nargs = ['--num_workers', '2'] #! gpu-slots"]);
    // Sharing a GPU makes more slots, but no more GPUs.
    check(&[&gpus, SPARK, "workers = 3 #! gpu-slots\nconf.'spark.task.resource.gpu.amount' = 0.5"]);
    check(&[&gpus, SPARK, "workers = 9 #! task-slots\nexecutors = { count = 2, cores = 4 }"]);
    check(&[&gpus, "task.more = { instance_type = 'g5.12xlarge' }\n", TRAIN, "workers = 6"]);

    check(&[&gpus, SPARK, "args = ['--device', 'cuda', '--num_workers=3'] #! gpu-slots"]);
    let two_of_four =
        "configurations.yarn-site.'yarn.nodemanager.resource-plugins.gpu.allowed-gpu-devices' = '0:0,1:1'\n";
    check(&[&cluster("emr-7.14.0", "g4dn.12xlarge", 1), two_of_four, TRAIN, "workers = 4 #! gpu-slots"]);
    check(&[
        &gpus,
        SPARK,
        "rapids = true\nexecutors.gpus = 0 #! conflicting-keys\nconf.'spark.plugins' = 'Own' #! conflicting-keys",
    ]);

    let cpus = cluster("emr-7.14.0", "m5.xlarge", 2);
    check(&[&cpus, SPARK, "executors.gpus = 1 #! no-gpu"]);
    check(&[&cpus, SPARK, "rapids = true #! no-gpu"]);
    check(&[&cpus, SPARK, "conf.'spark.executor.resource.gpu.amount' = 1 #! no-gpu"]);
    check(&[&gpus, "task.more.instance_type = 'm5.xlarge'\n", TRAIN, "device = 'cuda'"]);
    check(&[
        &cluster("emr-7.14.0", "g4dn.xlarge', fallback_types = ['m5.xlarge'], name = 'a", 2),
        SPARK,
        "executors.gpus = 1 #! no-gpu",
    ]);
}

#[test]
fn memory_and_cores() {
    let gpus = two_gpus();
    // 10 GiB and 18.75% is 12,160 MiB, and 11 GiB is over a node's 12,288.
    check(&[&gpus, SPARK, "executors = { count = 1, memory = '10g' }"]);
    check(&[&gpus, SPARK, "executors.memory = '11g' #! container-memory"]);
    check(&[&gpus, SPARK, "executors.memory = '8g' #! container-memory\nexecutors.memory_overhead = '5g'"]);
    let off_heap = "conf = { 'spark.memory.offHeap.enabled' = true, 'spark.memory.offHeap.size' = '3g' }\n";
    check(&[&gpus, SPARK, off_heap, "executors.memory = '8g' #! container-memory"]);
    check(&[&gpus, "configurations.spark-defaults.'spark.executor.memory' = '20g' #! container-memory\n", SPARK]);
    check(&[
        &gpus,
        "configurations.yarn-site.'yarn.scheduler.maximum-allocation-mb' = 4096\n",
        SPARK,
        "executors.memory = '4g' #! container-memory",
    ]);
    check(&[
        &gpus,
        SPARK,
        "executors.memory = '400m' #! container-memory\nconf.'spark.driver.memory' = '1.5g' #! bad-value",
    ]);
    check(&[&gpus, TRAIN, "worker.memory = '16g' #! container-memory"]);
    check(&[
        &gpus,
        SPARK,
        "executors.memory = '4g' #! container-memory\nconf.'spark.executor.memoryOverheadFactor' = 1e300",
    ]);
    check(&[&gpus, SPARK, "executors.cores = 8 #! container-cores"]);
    check(&[&gpus, SPARK, "executors.cores = 2\nconf.'spark.task.cpus' = 3 #! task-cores"]);
    check(&[&gpus, SPARK, "executors.memory = '8g'\nexecutors.count = 3 #! task-slots"]);
}

#[test]
fn the_drivers_own_container() {
    let gpus = two_gpus();
    check(&[&gpus, SPARK, "executors = { count = 2, gpus = 1, memory = '10g' } #! driver-room"]);
    check(&[&gpus, SPARK, "executors.count = 2\nexecutors.gpus = 1\nexecutors.cores = 4 #! driver-room"]);
    let remote = [SPARK, "deploy_mode = 'cluster'\n"].concat();
    check(&[&gpus, &remote, "executors = { count = 2, gpus = 1, memory = '8g' }\ndriver.memory = '4g' #! driver-room"]);
    check(&[&gpus, &remote, "executors = { count = 2, gpus = 1 }\ndriver.memory = '4g'"]);
    check(&[&gpus, &remote, "driver.memory = '12g' #! container-memory"]);
    check(&[&gpus, SPARK, "driver.memory = '16g' #! driver-room"]);
    check(&[&gpus, SPARK, "driver.gpus = 1 #! conflicting-keys"]);
    check(&[&gpus, SPARK, "conf.'spark.driver.resource.gpu.amount' = 1 #! conflicting-keys"]);
    check(&[
        &gpus,
        SPARK,
        "executors = { count = 2, gpus = 1 } #! driver-room\napplication_master.resources.'yarn.io/gpu' = 1",
    ]);
    check(&[&gpus, &remote, "application_master.memory = '1g' #! conflicting-keys"]);
}

#[test]
fn shares_of_a_gpu() {
    let with = |release: &str, amount: &str| {
        check(&[
            &cluster(release, "g4dn.xlarge", 2),
            SPARK,
            "executors.gpus = 1\nconf.'spark.task.resource.gpu.amount' = ",
            amount,
        ]);
    };
    with("emr-7.14.0", "0.08");
    with("emr-7.14.0", "0.6 #! task-gpus");
    with("emr-spark-8.2.0", "0.6");
    with("emr-7.14.0", "2 #! task-gpus");
    with("emr-7.14.0", "'half' #! bad-value");
    with("emr-5.36.0", "0.5 #! release-lacks");
    let old = cluster("emr-5.36.0", "g4dn.xlarge", 2);
    check(&[&old, SPARK, "executors = { cores = 4, gpus = 1 }\nconf.'spark.task.cpus' = 1 #! gpu-sharing"]);
    check(&[
        &cluster("emr-5.36.0", "p3.8xlarge", 1),
        &SPARK.replace("etl]", "etl] #! gpu-sharing"),
        "executors.gpus = 1",
    ]);
    check(&[&old, SPARK, "executors = { count = 2, gpus = 1, memory = '2g' } #! gpu-sharing"]);
}

#[test]
fn dynamic_allocation() {
    let dynamic = "conf.'spark.dynamicAllocation.enabled' = true";
    check(&[&two_gpus(), SPARK, dynamic]);
    check(&[
        &two_gpus(),
        SPARK,
        dynamic,
        "\nexecutors.count = 2\nconf.'spark.dynamicAllocation.maxExecutors' = 1 #! dynamic-allocation",
    ]);
    for gang in ["workers = 2\n", "args = ['-numWorkers=2']\n", "packages = ['ml.dmlc:xgboost4j-spark_2.12:2.1.4']\n"] {
        check(&[&two_gpus(), SPARK, gang, dynamic, " #! dynamic-allocation"]);
    }
}

#[test]
fn releases() {
    let on =
        |release: &str, core: &str, mark: &str| cluster(release, core, 1).replace(" }\n", &format!(" }} {mark}\n"));
    check(&["teardown = 'manual'\n", &unsupported(&on("emr-5.27.0", "g4dn.xlarge", "#! release-lacks"))]);
    check(&[
        &on("emr-7.14.0", "g99.xlarge", "#! unknown-instance-type"),
        SPARK,
        "executors = { gpus = 1, memory = '900g' }",
    ]);
    check(&[&two_gpus().replace("7.14.0'", "7.99.0' #! unknown-release"), SPARK, "executors.gpus = 1"]);
    check(&[&unsupported(&cluster("emr-6.1.0", "g4dn.xlarge", 1)), SPARK, "executors.gpus = 1 #! release-lacks"]);
    check(&[&cluster("emr-5.36.0", "g4dn.xlarge", 1), SPARK, "rapids = true #! release-lacks"]);
    check(&[&two_gpus().replace("'m5.xlarge'", "'m6g.xlarge' #! release-lacks"), SPARK, "executors.gpus = 1"]);
    let calculator = "configurations.capacity-scheduler.'yarn.scheduler.capacity.resource-calculator' = 'Default'";
    check(&[&two_gpus(), calculator, " #! cluster-setup\n", SPARK, "executors.gpus = 1"]);
    check(&[EMR, CLUSTER, "gpu_scheduling = true #! cluster-setup"]);
}

#[test]
fn a_jar_for_another_scala_or_java() {
    let project = Folder::new(&[&cluster("emr-5.36.0", "m5.xlarge", 1), SPARK, "main_class = 'Main'"].concat());
    let scala = ("library.properties", &b"version.number=2.12.18\n"[..]);
    project.write("app.jar", jar_of(&[("Main.class", &class_file(17)[..]), scala]));
    assert_eq!(project.validate().fails().diagnostics(), ["11 jar-java", "11 jar-scala"]);
    project.set("emr/release", "'emr-7.14.0'");
    project.validate().passes();
}

#[test]
fn data_too_large_for_the_gpu() {
    let project = Folder::new(&[&cluster("emr-7.14.0", "g4dn.xlarge", 1), TRAIN, "device = 'cuda'"].concat());
    // Only its start is read, so the rest of the file can be a hole.
    let rows = format!("a,b,y\n{}", "1,2,0\n".repeat(400_000));
    project.write("train.csv", &rows);
    project.validate().passes();
    std::fs::File::options().write(true).open(project.path("train.csv")).unwrap().set_len(20 << 30).unwrap();
    project.validate().fails().says("error[gpu-memory]").says("a GPU has 16384 MiB");
    project.set("emr/core/count", "7");
    project.validate().passes().says("warning[gpu-memory]").says("will be read from host memory");
    project.set("emr/core/count", "20");
    assert_eq!(project.validate().passes().diagnostics(), [""; 0]);
}

#[test]
fn custom_resources() {
    let yarn = two_gpus()
        + "configurations.yarn-site = { 'yarn.resource-types' = 'fpga', 'yarn.nodemanager.resource-type.fpga' = 1 }\n";
    check(&[&yarn, SPARK, "executors.resources.fpga = 1"]);
    check(&[&yarn, SPARK, "executors.resources.fpga = 2 #! yarn-resource"]);
    check(&[&yarn, SPARK, "executors.resources.tpu = 1 #! yarn-resource"]);
    check(&[&yarn, SPARK, "executors.resources.fpga = 1.5 #! yarn-resource"]);
    check(&[&yarn, SPARK, "driver.resources.fpga = 1 #! conflicting-keys"]);
    check(&[&yarn, SPARK, "conf.'spark.yarn.executor.resource.fpga' = 1 #! yarn-resource"]);
    for name in ["memory", "memory-mb", "mb", "cores", "vcores", "cpu-vcores", "yarn.io/gpu", "yarn.io/fpga"] {
        check(&[&yarn, SPARK, &format!("executors.resources.'{name}' = 1 #! yarn-resource")]);
    }
    check(&[
        &unsupported(&cluster("emr-6.0.0", "m5.xlarge", 1)),
        SPARK,
        "executors.resources.fpga = 1 #! release-lacks",
    ]);
}

#[test]
fn what_is_asked_for_twice_names_both_places() {
    for (one, other) in [
        ("executors.memory = '4g'", "conf.'spark.executor.memory' = '4g'"),
        ("executors.memory = '4g'", "conf.'spark.yarn.executor.resource.memory-mb.amount' = 4096"),
        ("executors.gpus = 1", "executors.resources.'yarn.io/gpu' = 1"),
        ("executors.memory_overhead = '1g'", "conf.'spark.yarn.executor.memoryOverhead' = 1024"),
        ("executors.resources.fpga = 1", "conf.'spark.yarn.executor.resource.fpga.amount' = 1"),
        ("jars = ['app.jar']", "conf.'spark.jars' = 'other.jar'"),
    ] {
        let report = Folder::new(&[&two_gpus(), SPARK, one, "\n", other].concat()).validate().fails();
        assert_eq!(report.text.matches("error[").count(), 1, "{}", report.text);
        report.says(one).says(other).says("both by `jobs.etl.");
    }
}

#[test]
fn shipped_files_and_secrets() {
    check(&[
        LOCAL,
        SPARK,
        "files = [\n'train.csv',\n'app.jar#train.csv', #! conflicting-keys\n'a b.txt', #! bad-name\n'no.txt', #! missing-file\n]",
    ]);
    check(&[LOCAL, SPARK, "packages = ['xgboost'] #! bad-value\nenv_vars.A.ssm = '/a' #! bad-secret"]);
    check(&[
        EMR,
        CLUSTER,
        SPARK,
        "env_vars.A = {} #! bad-secret\nenv_vars.B = { secret = 'a', key = 'b' } #! bad-secret",
    ]);
}
