//! What runs a job again, and what does not.

use serde_json::{Value, json};

use super::{FIT, runs};
use crate::support::{Bed, Project, repository};

#[test]
fn another_spelling_runs_nothing() {
    let project = Project::new(FIT).with_shell_for_spark();
    project.write("rows/part-0.csv", project.read("train.csv"));
    project.write("app.py", "true");
    project.set("jobs/fit/data", "'rows'");
    project.set("jobs/fit/params", "{ eta = 0.1, lambda = 2 }");
    project.set("jobs/fit/na_values", "['?', '-']");
    project.set("jobs/app", "{ kind = 'spark', application = 'app.py', driver = { memory = '1g', cores = 1 } }");
    project.apply();

    project.write("rows/_SUCCESS", "");
    project.write("rows/.part-0.csv.crc", "x");
    project.set("artifacts/rows/source", "'rows'");
    project.set("jobs/fit/data", "'{{artifacts.rows}}'");
    project.set("jobs/fit/objective", "'reg:linear'");
    project.set("jobs/fit/params", "{ reg_lambda = 2.0, learning_rate = '1e-1', max_depth = 6, booster = 'gbtree' }");
    project.set("jobs/fit/na_values", "['-', '?']");
    project.set("jobs/app/driver", "");
    project.set("jobs/app/conf", "{ 'spark.driver.memory' = '1024m', 'spark.driver.cores' = 1 }");
    assert_eq!(runs(&project), [""; 0]);

    project.set("jobs/fit/params/max_depth", "5");
    project.set("jobs/app/conf/spark.driver.memory", "'1025m'");
    assert_eq!(runs(&project).len(), 2);
}

#[test]
fn a_default_that_is_given_to_a_tuned_job_counts() {
    let project = Project::new(FIT);
    project.set("jobs/fit/tune", "'auto'");
    project.apply();
    project.set("jobs/fit/params", "{ max_depth = 6 }");
    assert_eq!(runs(&project).len(), 1);
}

#[test]
fn a_deleted_result_is_made_again() {
    let project = Project::new(FIT).with_shell_for_spark();
    project.write("app.py", "mkdir -p $1; echo a > $1/a; echo b > $1/b; touch $1/_SUCCESS");
    project.set("jobs/app", "{ kind = 'spark', application = 'app.py', args = ['{{jobs.app.output}}'] }");
    project.apply();
    let (model, folder) = (project.output("fit")["model"].clone(), project.output("app")["output"].clone());
    let remove = |path: String| std::fs::remove_file(path).unwrap();
    remove(format!("{}/_SUCCESS", folder.as_str().unwrap()));
    project.assert_settled();

    std::fs::write(model.as_str().unwrap(), "").unwrap();
    remove(format!("{}/b", folder.as_str().unwrap()));
    let deleted = "the result of attempt 1 was deleted";
    assert_eq!(runs(&project), [format!("fit: {deleted}"), format!("app: {deleted}")]);
    let fit = project.output("fit");
    assert_eq!((&fit["model"], &fit["out_of_date"]), (&Value::Null, &json!(deleted)));
    project.apply();
    assert!(std::fs::exists(project.output("fit")["model"].as_str().unwrap()).unwrap());
    project.assert_settled();
}

#[test]
fn a_job_that_writes_to_a_place_of_its_own_cannot_go_back() {
    let blueprint = "version = 1\nname = 's'\nvars.v = 1\n\
        jobs.app = { kind = 'spark', application = 'app.py', args = ['{{vars.v}}'] }";
    let project = Project::new(blueprint).with_shell_for_spark();
    project.write("app.py", "echo $1 > result.txt");
    project.apply();
    project.run("apply --yes --var v=2").exits(0);
    assert_eq!(runs(&project), ["app: attempt 2 may have written over the result of attempt 1"]);
    project.apply();
    assert_eq!(project.read("result.txt"), "1\n");
    project.assert_settled();
}

const ON_EMR: &str = r#"
version = 1
name = "s"
store = "s3://store/gpuplan"
jobs.app = { kind = "spark", application = "app.jar" }

[emr]
region = "us-east-1"
release = "emr-7.14.0"
primary.instance_type = "m5.xlarge"
bootstrap = ["setup.sh", "s3://scripts/more.sh"]
configurations.spark-defaults."spark.sql.session.timeZone" = "UTC"
"#;

#[test]
fn what_the_cluster_gives_to_a_spark_job_is_in_its_key() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "inert_step_seconds": 0.1 }));
    let project = bed.host(Project::new(ON_EMR));
    let upload = |text: &str| {
        project.write("more.sh", text);
        bed.aws(&format!("s3 cp {} s3://scripts/more.sh", project.path("more.sh").display()));
    };
    bed.aws("s3 mb s3://scripts");
    upload("#!/bin/sh\n");
    project.write("setup.sh", "#!/bin/sh\n");
    project.write("other.sh", "#!/bin/sh\npip install xgboost\n");
    project.set("teardown", "'manual'");
    project.apply();

    let blueprint = project.read("gpuplan.toml");
    for (key, value, changed) in [
        ("bootstrap", "['other.sh', 's3://scripts/more.sh']", Some("bootstrap.0")),
        ("bootstrap", "[{ script = 'setup.sh', args = ['a'] }, 's3://scripts/more.sh']", Some("bootstrap.0")),
        ("configurations/spark-defaults/spark.sql.session.timeZone", "'Asia/Tokyo'", Some("timeZone")),
        ("configurations", "{ 'spark-env/export' = { MODE = 'b' } }", Some("MODE")),
        ("applications", "['Spark', 'Hive']", Some("applications")),
        ("applications", "['spark', 'hadoop']", None),
        ("configurations/yarn-site", "{ a = 1 }", None),
        ("primary/instance_type", "'m5.2xlarge'", None),
    ] {
        project.set(&format!("emr/{key}"), value);
        let runs = runs(&project).concat();
        assert!(changed.map_or(runs.is_empty(), |changed| runs.contains(changed)), "{key} = {value}: {runs}");
        project.write("gpuplan.toml", &blueprint);
    }
    project.set("emr/ami", "'ami-1'");
    project.run("plan --offline").says("emr.ami");
    project.write("gpuplan.toml", &blueprint);

    upload("#!/bin/sh\n");
    project.assert_settled();
    // A node may have started while it was another.
    let rerun = project.run("plan --rerun app --format json").exits(0).says("may have run another version");
    assert_eq!(rerun.changes(), ["replace emr.cluster", "run jobs.app"]);
    // The nodes that exist ran the earlier script.
    upload("#!/bin/sh\ntrue\n");
    assert_eq!(project.changes(), ["replace emr.cluster", "run jobs.app"]);
}

#[test]
fn what_release_1_did_not_record_counts_as_unchanged_until_an_apply_has_seen_it() {
    let Some(mut bed) = Bed::inert() else { return };
    let project = Project::new("");
    project.copy_in(&repository("tests/samples/v1/emr"), "");
    bed.account = "111122223333".to_owned();
    bed.aws("s3 mb s3://samples");
    bed.aws(&format!("s3 sync {} s3://samples/adopted", project.path("store").display()));
    let project = bed.host(project);
    project.set("store", "'s3://samples/adopted'");
    project.set("emr/configurations/spark-defaults/spark.sql.ansi.enabled", "true");
    assert_eq!(runs(&project), [""; 0]);
    project.apply();
    assert_eq!(runs(&project), [""; 0]);
    project.write("words/_SUCCESS", "");
    assert_eq!(runs(&project), [""; 0]);
    project.set("emr/configurations/spark-defaults/spark.sql.ansi.enabled", "");
    assert_eq!(runs(&project).len(), 1);
}

#[test]
fn a_pod_template_counts_but_for_placement_and_size() {
    let blueprint = "version = 1\nname = 's'\nstore = 's3://store/g'\n\
        kubernetes = { namespace = 'n', image = 'spark:3.5' }\n\
        jobs.app = { kind = 'spark', application = 'app.jar', executors.pod_template = 'pod.yaml' }";
    let project = Project::new(blueprint);
    let plan = |pod: &str| {
        project.write("pod.yaml", pod);
        project.run("plan --offline --format json").exits(0).json()
    };
    let job = |pod: &str| {
        let changes = plan(pod)["changes"].as_array().unwrap().clone();
        changes.into_iter().find(|change| change["address"] == "jobs.app").unwrap()
    };
    let plain = job("spec: {}");
    for (pod, counts) in [
        ("spec: {containers: [{name: a, workingDir: /data}]}", true),
        ("spec: {containers: [{name: a}, {name: proxy, image: 'proxy:1'}]}", true),
        ("spec: {securityContext: {runAsUser: 5}}", true),
        ("spec: {hostAliases: [{ip: 10.0.0.1, hostnames: [db]}]}", true),
        ("metadata: {annotations: {inject: 'yes'}}", true),
        ("metadata: {labels: {team: risk}}", false),
        ("spec: {nodeSelector: {pool: a}, containers: [{name: a, resources: {limits: {cpu: 1}}}]}", false),
    ] {
        assert_eq!(job(pod) != plain, counts, "{pod}");
    }

    let pod =
        "spec: {containers: [{name: a, envFrom: [{configMapRef: {name: knobs}}]}, {name: b, image: 'b@sha256:00'}]}";
    let unchecked = plan(pod)["unchecked"].as_array().unwrap().clone();
    let unpinned = unchecked.iter().filter(|note| note["code"] == "unpinned-input");
    let unpinned =
        Vec::from_iter(unpinned.map(|note| note["reason"].as_str().unwrap().split(" changes").next().unwrap()));
    assert_eq!(unpinned, ["whether the ConfigMap knobs", "whether the image spark:3.5"]);
}
