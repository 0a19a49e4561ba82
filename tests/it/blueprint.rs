//! Good blueprints: variables, environments, references, the examples and the schema.

use serde_json::{Value, json};
use snapbox::{assert_data_eq, file};

use crate::support::{Project, Ran, jar_running, repository, tier};

const VARIABLES: &str = r#"
version = 1
name = "variables"

[vars]
word = "default"
count = 1
rate = 3.10
flag = false
list = ["a"]
nested = "{{vars.word}}!"

[jobs.echo]
kind = "spark"
application = "app.jar"
executors.count = "{{vars.count}}"
args = ["{{vars.nested}}", "{{vars.count}}", "{{vars.rate}}", "{{#if vars.flag}}on{{else}}off{{/if}}"]
"#;

/// The arguments after the application.
#[track_caller]
fn job_arguments(project: &Project, flags: &str) -> Vec<String> {
    let rendering = project.run(&format!("render --format json {flags}")).exits(0).json();
    let arguments: Vec<String> = serde_json::from_value(rendering["commands"][0]["args"].clone()).unwrap();
    arguments.into_iter().skip_while(|argument| !argument.ends_with("app.jar")).skip(1).collect()
}

#[test]
fn variables_come_from_defaults_then_environment_then_files_then_flags() {
    let project = Project::new(VARIABLES);
    assert_eq!(job_arguments(&project, ""), ["default!", "1", "3.10", "off"]);

    project
        .write("gpuplan.toml", format!("{VARIABLES}\n[environments.prod.vars]\nword = 'prod'\ncount = 2\nflag = true"));
    project.write("flat.toml", "count = 3\nrate = 0.5");
    project.write("wrapped.toml", "[vars]\nrate = 0.25");
    assert_eq!(job_arguments(&project, "--env prod"), ["prod!", "2", "3.10", "on"]);
    let flags = "--env prod --var count=4 --var flag=false --var-file flat.toml --var-file wrapped.toml";
    assert_eq!(job_arguments(&project, flags), ["prod!", "4", "0.25", "off"]);
}

#[test]
fn a_variable_from_outside_is_only_ever_text() {
    let project = Project::new(VARIABLES);
    let word = r#"{{artifacts.x}} <b> & " ] = \"#;
    assert_eq!(job_arguments(&project, &format!("--var 'word={word}'"))[0], format!("{word}!"));
}

#[test]
fn a_flag_is_read_as_its_defaults_type() {
    let project = Project::new(VARIABLES);
    project.run("validate --var count=many").exits(1).says("bad-variable").says("a whole number");
    project.run("validate --var cuont=2").exits(1).says("did you mean `count`?");
    project.set("jobs/echo/args", "'{{vars.list}}'");
    assert_eq!(job_arguments(&project, r#"--var 'list=["x y", 2]'"#), ["x y", "2"]);

    project.set("vars/count", "{ required = true }");
    project.run("render --var count=7").exits(0).says("spark.executor.instances=7");
}

#[test]
fn braces_and_backslashes_can_be_written() {
    let project = Project::new(VARIABLES);
    project.set(
        "jobs/echo/args",
        r#"['\{{literal}}', '{"a": {"b": {{vars.count}} }}', '{"n":{"m":{{vars.count}}}}', 'a\b {{vars.count}} ']"#,
    );
    assert_eq!(job_arguments(&project, ""), ["{{literal}}", r#"{"a": {"b": 1 }}"#, r#"{"n":{"m":1}}"#, r"a\b 1 "]);
}

#[test]
fn an_environment_merges_tables_and_replaces_arrays_and_targets() {
    let project = Project::example("emr-train.toml");
    project.set("jobs/fit/exclude", "['day', 'month']");
    project
        .set("environments/dev", "{ store = 'here', local = {}, jobs.fit = { exclude = ['dest'], params.eta = 0.5 } }");
    project.set("environments/prod", "{ emr.core.count = 8 }");
    project.run("plan --offline").exits(1).says("environment-required").says("dev, prod");
    project.run("plan --offline --env prd").exits(1).says("did you mean `prod`?");

    let dev = project.run("plan --env dev").exits(0).says("here/flights.dev/uploads");
    let dev = dev.says(r#"exclude = ["dest"]"#).says("params.eta = 0.5").says("params.max_depth = 8");
    assert!(!dev.stdout.contains("emr"));
    project
        .run("plan --offline --env prod")
        .exits(0)
        .says("core.count = 8")
        .says(r#"core.instance_type = "g4dn.xlarge""#);
}

#[test]
fn a_blueprint_as_windows_saves_it_gives_the_same_plan() {
    let project = Project::new(VARIABLES);
    let clean = project.plan();
    project.write("gpuplan.toml", format!("\u{feff}{}", VARIABLES.replace('\n', "\r\n")));
    assert_eq!(project.plan(), clean);
}

#[test]
fn every_example_is_planned() {
    let examples = [
        ("emr-existing.toml", file!["snapshots/emr-existing.plan.txt"]),
        ("emr-spot.toml", file!["snapshots/emr-spot.plan.txt"]),
        ("kubernetes-volcano.toml", file!["snapshots/kubernetes-volcano.plan.txt"]),
        ("kubernetes-xgboost.toml", file!["snapshots/kubernetes-xgboost.plan.txt"]),
        ("pipeline.toml", file!["snapshots/pipeline.plan.txt"]),
        ("emr-spark.toml", file!["snapshots/emr-spark.plan.txt"]),
        ("emr-train.toml", file!["snapshots/emr-train.plan.txt"]),
        ("kubernetes-spark.toml", file!["snapshots/kubernetes-spark.plan.txt"]),
        ("local.toml", file!["snapshots/local.plan.txt"]),
        ("search.toml", file!["snapshots/search.plan.txt"]),
    ];
    let files = std::fs::read_dir(repository("blueprints")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files.filter(|path| path.extension().is_some_and(|end| end == "toml")).count(), examples.len());
    for (name, expected) in examples {
        let project = Project::example(name);
        project.write(
            "jars/sample_xgboost_apps-0.1.5-jar-with-dependencies.jar",
            jar_running("ai.rapids.spark.examples.mortgage.GPUMain"),
        );
        project.write("data/mortgage/csv/train.csv", "rows");
        project.write("pipeline_etl.py", "pass");
        let environment = if name == "pipeline.toml" { "--env prod" } else { "" };
        let plan = project.run(&format!("plan --offline {environment}")).exits(0).stdout;
        assert_data_eq!(plan.replace(project.path("").to_str().unwrap(), "./"), expected);
    }
}

#[test]
fn the_pipeline_runs_in_dev() {
    let Some(spark) = tier("spark", "GPUPLAN_BED_SPARK_HOME") else { return };
    let project = Project::example("pipeline.toml").with_env("SPARK_HOME", &spark);
    project.write("pipeline_etl.py", std::fs::read(repository("blueprints/pipeline_etl.py")).unwrap());
    project.run("doctor --env dev").exits(0).says("spark-submit");
    project.run("apply --yes --env dev").exits(0);
    let page = crate::report::page(&project, "--env dev");
    crate::report::assert_has(
        &page,
        &["Succeeded 3 of 3", "jobs.etl running", "Rows 12,000", "route", "predictions.csv"],
    );
}

#[test]
fn the_published_schema_is_current() {
    let schema = Project::new("").run("schema").exits(0).stdout;
    let published = std::fs::read_to_string(repository("schemas/blueprint.schema.json")).unwrap();
    assert!(schema == published, "it is stale: cargo run -- schema > schemas/blueprint.schema.json");
}

#[test]
fn an_editor_with_the_schema_accepts_the_examples_and_refuses_mistakes() {
    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let is_valid = |project: &Project| {
        let script = "import json, jsonschema, sys, tomllib; \
            jsonschema.validate(tomllib.load(open(sys.argv[1], 'rb')), json.load(open(sys.argv[2])))";
        let files = [project.path("gpuplan.toml"), repository("schemas/blueprint.schema.json")];
        let ran = Ran::from(std::process::Command::new(&python).args(["-c", script]).args(files).output().unwrap());
        assert!(ran.status == Some(0) || ran.stderr.contains("ValidationError"), "{}", ran.stderr);
        ran.status == Some(0)
    };
    for name in ["local.toml", "emr-train.toml", "emr-spark.toml", "emr-spot.toml", "pipeline.toml"] {
        assert!(is_valid(&Project::example(name)), "{name}");
    }
    let project = Project::example("emr-train.toml");
    project.set("environments/big", "{ emr.core.count = 8, jobs.fit.rounds = 5 }");
    assert!(is_valid(&project));
    project.set("environments/big/emr/cores", "2");
    assert!(!is_valid(&project));
    let project = Project::example("local.toml");
    project.set("jobs/fit/label", "");
    assert!(!is_valid(&project));
}

#[test]
fn the_json_plan_has_the_documented_shape() {
    let project = Project::example("emr-train.toml");
    let plan = project.run("plan --offline --format json").exits(0).json();
    let keys: Vec<&String> = plan.as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        [
            "format_version",
            "name",
            "environment",
            "mode",
            "changes",
            "diagnostics",
            "unchecked",
            "fit",
            "cost",
            "policy"
        ]
    );
    assert_eq!(
        [&plan["format_version"], &plan["environment"], &plan["mode"]],
        [&json!(1), &Value::Null, &json!("offline")]
    );
    let keys: Vec<&String> = plan["cost"].as_object().unwrap().keys().collect();
    assert_eq!(keys, ["hourly_usd", "max_usd", "gpu_hours", "last_run_usd", "lines", "basis"]);
    assert_eq!(
        plan["changes"][0]["fields"][0],
        json!({ "path": "name", "before": null, "after": "acme-ml", "forces_replacement": false })
    );

    project.set("policy/max_cost_usd", "10");
    assert_eq!(project.run("validate --format json").exits(0).json()["policy"][0]["holds"], true);
    assert_eq!(project.run("plan nowhere.toml --format json").exits(1).diagnostics(), ["null unreadable"]);
}
