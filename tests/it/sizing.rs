//! Real Spark's own classes, asked about the same settings as gpuplan, and the sizes in what EMR is sent.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use fixtures::blueprints::*;
use serde_json::{Value, json};

use crate::support::{Project, Ran, repository, tier};

/// The properties that the one job's step gives to spark-submit.
fn submitted(project: &Project) -> BTreeMap<String, String> {
    let rendering = project.run("render --format json").exits(0).json();
    let mut scripts = rendering["scripts"].as_array().unwrap().iter().map(|script| script["text"].as_str().unwrap());
    let arguments = scripts.find_map(|text| text.split_once("\nARGUMENTS=(")?.1.split_once("\n)\n")).unwrap().0;
    let words = shlex::split(arguments).unwrap();
    let settings = words.windows(2).filter(|pair| pair[0] == "--conf").filter_map(|pair| pair[1].split_once('='));
    settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn ask_spark(cases: &[BTreeMap<String, String>]) -> Vec<Value> {
    let mut spark = Command::new(repository("tests/bed/node/bin/spark-check"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines: String = cases.iter().map(|conf| format!("{}\n", json!({ "conf": conf }))).collect();
    spark.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    let answers = Ran::from(spark.wait_with_output().unwrap()).exits(0).stdout;
    assert_eq!(answers.lines().count(), cases.len());
    answers.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn spark_agrees_on_what_is_refused_and_on_the_arithmetic_of_the_rest() {
    let Some(_) = tier("spark", "GPUPLAN_BED_JAR") else { return };
    let nodes = cluster("emr-7.14.0", "g4dn.12xlarge", 2);
    let on_gpu = "spark.executor.resource.gpu.amount=1 spark.executor.cores=11";
    let mut cases: Vec<String> = ["0.08", "0.3", "0.5", "0.6", "1", "1.5", "2"]
        .map(|amount| format!("{on_gpu} spark.task.resource.gpu.amount={amount}"))
        .into();
    cases.extend(
        ["memory", "memory-mb", "vcores", "yarn.io/gpu", "yarn.io/fpga", "fpga"]
            .map(|name| format!("spark.yarn.executor.resource.{name}.amount=1")),
    );
    cases.extend(
        [
            "",
            on_gpu,
            "spark.executor.resource.gpu.amount=0.5",
            "spark.executor.resource.gpu.amount=2 spark.task.resource.gpu.amount=0.3",
            "spark.executor.resource.gpu.amount=4 spark.task.resource.gpu.amount=2",
            "spark.executor.cores=2 spark.task.cpus=3",
            "spark.executor.cores=7 spark.task.cpus=2",
            "spark.executor.memory=8g",
            "spark.executor.memory=449m",
            "spark.executor.memory=450m",
            "spark.executor.memory=1.5g",
            "spark.executor.memory=4096",
            "spark.executor.memory=8g spark.executor.memoryOverheadFactor=0.3",
            "spark.executor.memory=8g spark.yarn.executor.memoryOverhead=999",
            "spark.memory.offHeap.enabled=true",
            "spark.memory.offHeap.enabled=true spark.memory.offHeap.size=2g",
            "spark.memory.offHeap.size=2g",
            "spark.yarn.am.memory=4g spark.yarn.am.resource.yarn.io/gpu.amount=1",
            "spark.yarn.executor.resource.fpga=1",
            "spark.yarn.executor.resource.fpga.amount=1.5",
        ]
        .map(str::to_owned),
    );
    let settings = |case: &str| -> BTreeMap<String, String> {
        case.split_whitespace()
            .filter_map(|setting| setting.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    };
    let with_conf = |case: &String| format!("{SPARK}conf = {}", toml::Value::try_from(settings(case)).unwrap());
    let mut jobs: Vec<(String, _)> = cases.iter().map(|case| (with_conf(case), settings(case))).collect();
    jobs.extend(
        [TRAIN.to_owned(), format!("{TRAIN}device = 'cpu'"), format!("{SPARK}rapids = true")]
            .map(|job| (job, BTreeMap::new())),
    );

    let (fits, confs): (Vec<_>, Vec<_>) = (jobs.iter())
        .map(|(job, as_written)| {
            let project = Project::new(&format!("{nodes}{job}"));
            let validated = project.run("validate --format json");
            let is_accepted = validated.status == Some(0);
            (
                is_accepted.then(|| validated.json()["fit"][0].take()),
                if is_accepted { submitted(&project) } else { as_written.clone() },
            )
        })
        .unzip();
    assert_eq!(fits.iter().filter(|fit| fit.is_none()).count(), 16);
    for (((job, _), fit), spark) in jobs.iter().zip(fits).zip(ask_spark(&confs)) {
        assert_eq!(spark["ok"], fit.is_some(), "{job}\n{spark}");
        let Some(fit) = fit else { continue };
        let memory = |of: &str| {
            ["heap_mib", "overhead_mib", "other_mib"].iter().map(|part| fit[of][part].as_u64().unwrap()).sum::<u64>()
        };
        let ours = json!([fit["tasks_each"], memory("executor"), memory("application_master")]);
        assert_eq!(ours, json!([spark["slots"], spark["container_mb"], spark["am_mb"]]), "{job}");
    }
}

#[test]
fn the_gpu_set_up_suits_the_release_and_joins_the_users_own() {
    for (release, root) in [("emr-6.15.0", "/sys/fs/cgroup"), ("emr-7.14.0", "/spark-rapids-cgroup")] {
        let own = "configurations.yarn-site = { 'yarn.resource-types' = 'fpga', 'a.b' = 'c' }\n";
        let project = Project::new(&[&cluster(release, "g4dn.xlarge", 2), own, SPARK, "executors.gpus = 1"].concat());
        let launch = project.run("render --format json").exits(0).json()["requests"][0]["body"].take();
        let find = |within: &Value, name: &str| {
            within["Configurations"]
                .as_array()
                .unwrap()
                .iter()
                .find(|one| one["Classification"] == name)
                .unwrap()
                .clone()
        };
        let yarn = &find(&launch, "yarn-site")["Properties"];
        assert_eq!([&yarn["yarn.resource-types"], &yarn["a.b"]], ["fpga,yarn.io/gpu", "c"]);
        assert_eq!(find(&find(&launch, "container-executor"), "cgroups")["Properties"]["root"], root);
        assert_eq!(
            [&launch["BootstrapActions"][0]["Name"], &launch["BootstrapActions"][1]["Name"]],
            ["gpuplan deadline", "gpuplan gpu set-up"]
        );

        project.set("jobs/etl/executors", "");
        assert!(!project.run("render").exits(0).stdout.contains("yarn.io/gpu"));
    }
}

#[test]
fn yarns_ceilings_bound_what_is_derived() {
    let limits = "configurations.yarn-site = { 'yarn.nodemanager.resource.memory-mb' = 60000, 'yarn.scheduler.maximum-allocation-vcores' = 4 }\n";
    let conf = submitted(&Project::new(&[&cluster("emr-7.14.0", "g4dn.4xlarge", 2), limits, TRAIN].concat()));
    // 57,344 MiB is EMR's ceiling on this type.
    assert_eq!(
        [&conf["spark.executor.cores"], &conf["spark.executor.memory"], &conf["spark.executor.memoryOverhead"]],
        ["4", "512m", "56832m"]
    );
}
