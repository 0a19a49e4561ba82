//! What kubelet, a node and a namespace's policies do to pods.

use serde_json::json;

use super::Namespace;
use crate::support::{Project, Ran, eventually};

fn running(project: &Project, script: &str) {
    project.write("main.py", script);
    project.set("jobs/app/application", "'main.py'");
    project.set("jobs/app/main_class", "");
}

#[test]
fn metrics_outlast_the_rotation_of_the_log() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    // kubelet looks at a log's size every ten seconds.
    let script = "import time\nprint('==> Benchmark: Accuracy for [x]: 0.5')\n\
                  for _ in range(1100): print('x' * 10000, flush=True)\n\
                  time.sleep(25)\nprint('==> Benchmark: RMSE for [x]: 0.1')";
    running(&project, script);
    project.run("apply --yes --detach").exits(0);
    namespace.kubectl("wait jobs --all --for condition=Complete --timeout 300s");
    assert!(!namespace.kubectl("logs --selector gpuplan/role=driver --tail -1").contains("Accuracy"));
    assert_eq!(project.output("app")["metrics"], json!({ "accuracy": 0.5, "rmse": 0.1 }));
}

#[test]
fn spark_is_given_an_ipv6_address_in_brackets_and_the_pods_own_role() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    let script = "import pyspark, sys\npyspark.SparkContext._ensure_initialized()\nconf = pyspark.SparkConf()\n\
                  print(conf.get('spark.driver.host'), sys.argv[1], conf.get('spark.hadoop.fs.s3a.aws.credentials.provider'))";
    running(&project, script);
    project.set("jobs/app/conf", "{ 'spark.driver.host' = 'fd00::1' }");
    project.set("jobs/app/args", "['spark.driver.host=::1']");
    // As EKS sets it.
    project.set("jobs/app/env_vars/AWS_WEB_IDENTITY_TOKEN_FILE", "'/token'");
    project
        .apply()
        .says("| [fd00::1] spark.driver.host=::1 ")
        .says(",com.amazonaws.auth.DefaultAWSCredentialsProviderChain");
}

#[test]
fn an_executor_that_dies_at_its_start_leaves_its_log() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("teardown", "'manual'");
    project.set("jobs/app/args", "['-gpus']");
    // The image's nvidia-smi lists one.
    project.set("jobs/app/executors/gpus", "2");
    project.set("jobs/app/conf", "{ 'spark.executor.maxNumFailures' = 1 }");
    project.run("apply --yes").exits(3);
    let log = namespace.bed.object(&project.output("app")["log"]);
    let is_the_cause = |line: &str| line.contains("-exec-1] ") && line.contains("less than what the user requested");
    assert!(log.lines().any(is_the_cause) && !log.contains("Forbidden"), "{log}");
    eventually("no executor is left", || namespace.kubectl("get pods -l gpuplan/role=executor -o name").is_empty());
}

#[test]
fn gpus_are_found_where_gke_mounts_the_driver_and_the_event_log_is_kept() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    let tool = "#!/bin/bash\n[[ $LD_LIBRARY_PATH == /usr/local/nvidia/lib64* ]] && echo 7\n";
    namespace.create(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "gke" }, "data": { "nvidia-smi": tool } }));
    let pod = json!({ "spec": {
        "volumes": [{ "name": "gke", "configMap": { "name": "gke", "defaultMode": 0o555 } }],
        "containers": [{ "volumeMounts": [{ "name": "gke", "mountPath": "/usr/local/nvidia/bin" }] }] } });
    project.write("gke.yaml", pod.to_string());
    project.set("jobs/app/executors", "{ count = 1, memory = '512m', gpus = 1, pod_template = 'gke.yaml' }");
    project.set("vars/pin", "{ secret = true }");
    project.set("jobs/app/args", "['-gpus', '{{vars.pin}}']");
    project.run("apply --yes --var pin='hunter\"2'").exits(0).says("jobs.app | gpus 7");

    let folder = project.path("events");
    namespace.bed.aws(&format!("s3 sync s3://store/{}/pods/spark-events {}", namespace.name, folder.display()));
    let events = std::fs::read_to_string(folder.read_dir().unwrap().next().unwrap().unwrap().path()).unwrap();
    assert!(events.contains("-gpus ***") && !events.contains("hunter"), "{events}");
    let last: serde_json::Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    assert_eq!(last["Event"], "SparkListenerApplicationEnd");

    project.run("destroy --yes --purge --var pin=1234").exits(0);
    let left = project.path("left");
    namespace.bed.aws(&format!("s3 sync s3://store/{}/pods/spark-events {}", namespace.name, left.display()));
    assert_eq!(left.read_dir().into_iter().flatten().count(), 0);
}

#[test]
fn auto_uses_the_gpu_of_its_template_where_gke_mounts_it_or_fails() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.trainers_project();
    project.write("gpu.yaml", "spec: { containers: [{ resources: { limits: { nvidia.com/gpu: 1 } } }] }");
    project.set("jobs/fit/worker", "{ pod_template = 'gpu.yaml' }");
    project.set("jobs/fit/rounds", "2");
    project.run("apply --yes").exits(3).says("no NVIDIA driver was found");
    let driver = std::env::var("GPUPLAN_BED_DRIVER").unwrap();
    project.set("kubernetes/volumes/gke", &format!("{{ host_path = '{driver}', mount = '/usr/local/nvidia/lib64' }}"));
    project.apply();
    assert_ne!(project.output("fit")["device"], "cpu");
}

#[test]
fn workers_end_at_sigterm_and_an_eviction_costs_no_retry() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.trainers_project();
    // Far longer than this test waits.
    project.write(
        "slow.yaml",
        "spec: { terminationGracePeriodSeconds: 900, containers: [{ resources: { limits: { cpu: 100m } } }] }",
    );
    project.set("jobs/fit/worker/pod_template", "'slow.yaml'");
    project.set("jobs/fit/workers", "2");
    project.set("jobs/fit/rounds", "1000000");
    project.run("apply --yes --detach").exits(0);
    let worker = |index: u32| {
        let own = format!("-l batch.kubernetes.io/job-completion-index={index} --field-selector status.phase=Running");
        namespace.kubectl(&format!("get pods {own} -o jsonpath={{.items[*].metadata.name}}"))
    };
    let trains =
        |pod: &str| !pod.is_empty() && namespace.try_kubectl(&format!("logs {pod}"), "").stdout.contains("Round ");
    eventually("they train", || trains(&worker(0)));
    let first = worker(0);
    namespace.evict(&worker(1));
    eventually("they train again", || worker(0) != first && trains(&worker(0)));

    // As Volcano preempts.
    let second = worker(0);
    namespace.kubectl(&format!("delete pod {second}"));
    eventually("they train once more", || worker(0) != second && trains(&worker(0)));

    let shell = project.run("status --format json").exits(0).json()["compute"][0]["shell"].take();
    let shell = shell.as_str().unwrap().strip_prefix("kubectl").unwrap();
    namespace.try_kubectl(&shell.replace("-it", "-i"), "echo inside").exits(0).says("inside");
    project.run("cancel").exits(0);
}

#[test]
fn pod_security_is_asked_before_anything_starts() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.trainers_project();
    let enforce = |level: &str| {
        namespace.kubectl(&format!(
            "label --overwrite namespace {} pod-security.kubernetes.io/enforce={level}",
            namespace.name
        ))
    };
    enforce("baseline");
    project.set("kubernetes/volumes/scratch", "{ host_path = '/tmp', mount = '/scratch' }");
    project.run("plan").exits(1).says("error[pod-security]").says("hostPath volumes");
    enforce("restricted");
    project.set("kubernetes/volumes", "");
    project.write("half.yaml", "spec: { containers: [{ securityContext: { runAsNonRoot: true } }] }");
    project.set("jobs/fit/worker/pod_template", "'half.yaml'");
    project.run("plan").exits(1).says("error[pod-security]").says("allowPrivilegeEscalation");
    assert_eq!(namespace.kubectl("get pods -o name"), "");
}

#[test]
fn a_credential_plugin_that_fails_is_quoted_and_its_variables_are_not() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.project();
    let project = {
        let path = project.path("kubeconfig");
        project.with_env("KUBECONFIG", path.to_str().unwrap())
    };
    let plan_with = |command: &str| -> Ran {
        let exec = json!({ "exec": { "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", "command": command,
            "args": ["-c", "echo the login has expired >&2; exit 1"], "env": [{ "name": "PIN", "value": "hunter2" }] } });
        let admin = std::fs::read_to_string(&namespace.admin).unwrap();
        let lines = admin.lines().filter(|line| !line.starts_with("users:"));
        project
            .write("kubeconfig", format!("{}\nusers: [{{name: bed, user: {exec}}}]", Vec::from_iter(lines).join("\n")));
        project.run("plan").exits(1).says("the credential plugin")
    };
    plan_with("/no/such/plugin").says("cannot be started");
    assert!(!plan_with("/bin/sh").says("failed (the login has expired)").stderr.contains("hunter2"));
}

#[test]
fn an_event_log_goes_where_sparks_own_defaults_send_it() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    namespace.kubectl("create configmap conf --from-literal 'spark-defaults.conf=spark.eventLog.dir /history'");
    project.set("kubernetes/volumes/conf", "{ config_map = 'conf', mount = '/opt/spark/conf' }");
    let script = "import pyspark\npyspark.SparkContext._ensure_initialized()\nprint(pyspark.SparkConf().get('spark.eventLog.dir'))";
    running(&project, script);
    project.apply().says("jobs.app | /history");
}
