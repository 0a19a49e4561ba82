//! The mistakes and the manifests of a blueprint for Kubernetes.

use fixtures::blueprints::*;
use fixtures::{Folder, jar_running};
use serde_json::{Value, json};

use super::{Offline, check};

const TABLE: &str = "[kubernetes]\nnamespace = 'ml'\nimage = 'spark:3.5'\n";

fn manifest(project: &Folder, kind: &str) -> Value {
    project.render()["manifests"].as_array().unwrap().iter().find(|manifest| manifest["kind"] == kind).unwrap().clone()
}

#[test]
fn the_example_is_clean_and_renders_no_signed_url() {
    let project = Folder::example("kubernetes-spark.toml");
    project.write("jars/sample_xgboost_apps.jar", jar_running("ai.rapids.spark.examples.mortgage.GPUMain"));
    assert_eq!(project.validate().passes().diagnostics(), [""; 0]);

    assert!(project.render().to_string().contains("(a signed URL for s3://acme-ml/gpuplan/mortgage/uploads/"));
}

#[test]
fn mistakes() {
    check(&["#! bad-store\n", LOCAL, TABLE]);
    check(&[EMR, CLUSTER, "[kubernetes] #! conflicting-keys\nnamespace = 'ml'"]);
    check(&[
        EMR,
        "[kubernetes]\nnamespace = 'My_Team' #! bad-value\n[jobs.a] #! missing-key\nkind = 'spark'\napplication = 'app.jar'",
    ]);
    check(&[
        EMR,
        TABLE,
        "volumes.a.mount = '/a' #! bad-value\nvolumes.b = { claim = 'b', mount = '/gpuplan/b' } #! bad-value",
    ]);
    check(&[EMR, TABLE, "node_selector.'a b' = 'c' #! bad-value\ntolerations = [{ value = 'a' }] #! bad-value"]);
    check(&[EMR, TABLE, "kueue_queue = 'a' #! conflicting-keys\nvolcano.create_queue = {} #! missing-key"]);
    for least in ["1.5", "0", "'all'", "{ memory = '8g' }", "{ memory = '512m' }", "{ gpus = 1 }"] {
        check(&[EMR, TABLE, "volcano.min_resources = ", least, " #! bad-value"]);
    }
    check(&[
        EMR,
        TABLE,
        SPARK,
        "queue = 'a' #! conflicting-keys\nconf.'spark.kubernetes.driver.label.a' = 'b' #! conflicting-keys",
    ]);
    check(&[EMR, TABLE, SPARK, "env_vars.A.secret = 'a' #! bad-secret\nenv_vars.B.ssm = '/b' #! bad-secret"]);
    check(&[EMR, TABLE, SPARK, "executors.cores = 1\nconf.'spark.task.cpus' = 2 #! task-cores"]);
    check(&[EMR, TABLE, &SPARK.replace("etl]", "etl] #! unfingerprinted-input"), "image = 'localhost:5000/spark'"]);
    check(&[
        EMR,
        TABLE,
        &TRAIN.replace("fit]", "fit] #! store-access"),
        "worker.pod_template = 'none.yaml' #! missing-file",
    ]);
    check(&[EMR, TABLE, SPARK, "py_files = ['{{artifacts.lib}}'] #! bad-value\n[artifacts.lib]\nsource = '.'"]);
    let volume = "store_secret = 's'\nvolumes.data = { claim = 'data', mount = '/data' }\n";
    check(&[
        EMR,
        TABLE,
        volume,
        "[jobs.fit] #! unfingerprinted-input\nkind = 'train'\ndata = '/data/*.csv'\nlabel = 'y'",
    ]);
}

#[test]
fn a_template_is_the_start_of_a_pod_and_its_mistakes_are_found() {
    let project = Folder::new(
        &[&EMR.replace("manual", "after-run"), TABLE, &SPARK.replace("etl", "app"), "driver.memory = '512m'"].concat(),
    );
    project.set("jobs/app/driver/pod_template", "'pod.yaml'");
    project.set("kubernetes/tolerations", "[{ key = 'team', value = 'ml' }]");
    project.set("kubernetes/kueue_queue", "'batch'");
    let template = "\u{feff}apiVersion: v1\r\nkind: Pod\r\nmetadata: {name: theirs, labels: {team: ml}}\r\nspec:\r\n  \
        tolerations: [{key: spot, operator: Exists}]\r\n  containers:\r\n  - name: theirs\r\n    \
        resources: {limits: {nvidia.com/gpu: 1}}\r\n  - {name: sidecar, image: proxy}\r\n";
    project.write("pod.yaml", template);
    let job = manifest(&project, "Job");
    let pod = &job["spec"]["template"];
    assert_eq!(
        [&job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"], &pod["metadata"]["labels"]["team"]],
        ["batch", "ml"]
    );
    assert_eq!(job["metadata"]["labels"]["kueue.x-k8s.io/max-exec-time-seconds"], (4 * 3600 + 60).to_string());
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"],
        json!({ "nvidia.com/gpu": "1", "cpu": "1", "memory": "896Mi" })
    );
    assert_eq!(pod["spec"]["containers"][1], json!({ "name": "sidecar", "image": "proxy" }));
    let keys: Vec<_> =
        pod["spec"]["tolerations"].as_array().unwrap().iter().map(|toleration| &toleration["key"]).collect();
    assert_eq!(keys, ["spot", "team", "nvidia.com/gpu"]);

    project.write("pod.yaml", template.replace("spot", "cheap"));
    assert_eq!(manifest(&project, "Job")["metadata"]["name"], job["metadata"]["name"]);
    project.write("pod.yaml", template.replace("- name: theirs", "- env: [{name: A, value: b}]"));
    assert_ne!(manifest(&project, "Job")["metadata"]["name"], job["metadata"]["name"]);

    for (from, to, complaint) in [
        ("  containers:", "  serviceAccountName: theirs\r\n  containers:", "kubernetes.service_account"),
        ("resources", "resorces", "no field spec.containers[0].resorces"),
        ("kind: Pod", "kind: Deployment", "not Pod"),
        ("gpu: 1", "gpu: 8g", "`8g` is not a quantity"),
        ("spec:", "spec: [", "pod.yaml"),
    ] {
        project.write("pod.yaml", template.replace(from, to));
        project.validate().fails().says("error[bad-manifest]").says(complaint);
    }
}

#[test]
fn a_driver_empties_an_output_that_an_earlier_pod_may_have_written() {
    let output = "args = ['{{jobs.etl.output}}']\n";
    for (table, job, empties) in [
        ("", output.to_owned(), true),
        ("", "retries = 1".to_owned(), false),
        ("", format!("{output}retries = 1"), true),
        ("", "env_vars.TO = '{{jobs.etl.output}}/a'\nretries = 1".to_owned(), true),
        ("kueue_queue = 'batch'\n", output.to_owned(), true),
    ] {
        let project = Folder::new(&[EMR, TABLE, table, SPARK, &job].concat());
        let is_told = manifest(&project, "Job").to_string().contains("GPUPLAN_FOLDER_TO_EMPTY");
        let has_class = manifest(&project, "ConfigMap")["data"]["EmptyOutput.java"].is_string();
        assert_eq!([is_told, has_class], [empties; 2], "{table}{job}");
    }
}
