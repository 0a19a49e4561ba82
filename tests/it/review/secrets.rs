//! No form of a plan has a secret in it.

use super::{CLUSTER, LOCAL};
use crate::support::{Bed, Project, repository};

fn with_secrets(word: &str) -> Project {
    let project = Project::new(CLUSTER);
    project.set("vars", "{ db_password = '', p = '', nodes = 1 }");
    project.set("emr/core/count", "'{{vars.nodes}}'");
    project.set("emr/configurations/hive-site", &format!("{{ 'javax.jdo.option.ConnectionPassword' = '{word}1' }}"));
    project.set(
        "jobs/app/conf",
        &format!("{{ 'spark.hadoop.fs.s3a.secret.key' = '{word}2', 'spark.a.token' = '{{{{vars.p}}}}' }}"),
    );
    project.set("jobs/app/conf/spark.executorEnv.A", &format!("'{word}9'"));
    project.set("emr/configurations/spark-defaults/spark.yarn.appMasterEnv.B", &format!("'{word}10'"));
    project.set("jobs/app/conf/spark.a.input", &format!("'s3a://AKIA:a/{word}11@bucket/x'"));
    project.set("jobs/app/env_vars", &format!("{{ ANYTHING = '{word}3' }}"));
    let arguments = format!("'--api-key', '{word}4', '--password=a {word}5', 'postgres://me:{word}6@db/x'");
    project.set("jobs/app/args", &format!("[{arguments}, '{{{{vars.db_password}}}}', '--depth=8']"));
    project
}

const VARIABLES: &str = "--var db_password=hunter7 --var p=hunter8 --var nodes=2";

#[test]
fn plans_mask_secrets() {
    let project = with_secrets("hunter");
    project.write("old.toml", with_secrets("former").read("gpuplan.toml"));
    for how in ["--offline", "--against old.toml"] {
        for format in ["text", "json", "markdown"] {
            let plan = project.run(&format!("plan {how} --format {format} {VARIABLES}")).exits(0).says("secret.key");
            let all = plan.stdout + &plan.stderr;
            assert!(!all.contains("hunter") && !all.contains("former"), "{all}");
        }
    }
    project.run(&format!("plan --offline {VARIABLES}")).says("postgres://me:***@db/x").says("--depth=8");
}

#[test]
fn a_mistake_on_a_secrets_line_does_not_show_it() {
    let project = Project::new(&format!("{LOCAL}password = \"hunter2\"\n"));
    let refusal = project.run("plan").exits(1).says("password = \"*******\"");
    assert!(!refusal.stderr.contains("hunter2"));
    project.set("vars/token", "{ required = true }");
    project.run("plan").exits(1).says("add --var token=VALUE, or");
}

#[test]
fn a_saved_plan_withholds_secret_variables_and_needs_the_same_again() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(with_secrets("hunter"));
    project.run(&format!("plan --out plan.json {VARIABLES}")).exits(0);
    assert!(!project.read("plan.json").contains("hunter"), "{}", project.read("plan.json"));
    project.run("apply plan.json").exits(1).says("add --var db_password=VALUE --var p=VALUE");
    project.run("apply plan.json --var db_password=other --var p=hunter8").exits(4).says("`jobs.app` changed");
    project.run("apply plan.json --var db_password=hunter7 --var p=hunter8 --var nodes=3").exits(4);
    let applied = project.run("apply plan.json --detach --var db_password=hunter7 --var p=hunter8").exits(0);
    assert!(applied.stderr.contains("nodes=2") && !applied.stderr.contains("hunter"), "{}", applied.stderr);
}

#[test]
fn a_secret_that_has_left_the_blueprint_is_not_shown_as_the_earlier_value() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.set("vars/password", "{ required = true }");
    let set_all = |value: &str, depth: u32| {
        project.set("jobs/app/rerun_on", value);
        project.set("jobs/app/conf/spark.a", value);
        project.set("emr/configurations/hive-site/a", value);
        project.set("jobs/app/args", &format!("['-maxDepth={depth}', {value}]"));
        project.set("emr/bootstrap", &format!("[{{ script = 's3://store/setup.sh', args = [{value}] }}]"));
    };
    project.write("setup.sh", "#!/bin/bash\n");
    bed.aws("s3 mb s3://store");
    bed.aws(&format!("s3 cp {} s3://store/setup.sh", project.path("setup.sh").display()));
    set_all("'{{vars.password}}'", 8);
    project.run("apply --yes --detach --var password=hunter2").exits(0);
    for value in ["'{{vars.password}}'", "'--password={{vars.password}}'", "'none'", ""] {
        set_all(value, 9);
        let plan = project.run("plan --format json --var password=rotated3").says("rerun_on").says("hive-site");
        assert!(!plan.stdout.contains("hunter") && !plan.stdout.contains("rotated"), "{}", plan.stdout);
    }
    project.run("plan --var password=rotated3").says(r#"args: ["-maxDepth=8", "***"] -> ["-maxDepth=9"]"#);
}

#[test]
fn a_saved_plan_withholds_what_holds_or_fills_in_an_environment_variable() {
    let project = Project::new(LOCAL);
    project.set("vars", "{ rounds = 2, part = '', whole = '' }");
    project.set("jobs/fit/env_vars/HEADER", "'Bearer {{vars.part}}'");
    project.run("plan --out plan.json --var part=hunter2 --var 'whole=is Bearer hunter2'").exits(0);
    assert!(!project.read("plan.json").contains("hunter"), "{}", project.read("plan.json"));
}

/// Two pull requests that differ only in their secrets must be the same, byte for byte. Then no guess can be checked.
#[track_caller]
fn assert_independent_of_secrets(project: &Project, first: &str) {
    project.set("vars/pin", "{ secret = true }");
    project.set("vars/conn", "''");
    project.set(&format!("jobs/{first}/env_vars/CONN"), "'host/{{vars.conn}}'");
    let [one, other] = ["hunter2", "swordfish9"].map(|secret| {
        project.set(&format!("jobs/{first}/env_vars/TOKEN"), &format!("'{}'", &secret[..3]));
        project.set(&format!("jobs/{first}/rerun_on"), "'{{vars.pin}}'");
        let files = "--out plan.json --json-report report.json";
        let plan = project.run(&format!("plan --format markdown {files} --var pin={secret} --var conn=c{secret}"));
        [plan.exits(0).says("1-***").stdout, project.read("plan.json"), project.read("report.json")]
    });
    assert_eq!(one, other);
}

#[test]
fn a_pull_request_has_no_digest_of_a_secret_and_an_ordinary_variable_still_counts() {
    let project = Project::new(LOCAL);
    project.set("jobs/fit/env_vars/THREADS", "4");
    assert_independent_of_secrets(&project, "fit");
    // As on another machine.
    std::fs::remove_dir_all(project.path("home/.cache/gpuplan/plans")).unwrap();
    project.set("jobs/fit/env_vars/THREADS", "8");
    project.run("apply plan.json --var pin=1234 --var conn=other7x").exits(4).says("`jobs.fit` changed");
    project.set("jobs/fit/env_vars/THREADS", "4");
    project.run("apply plan.json --var pin=1234 --var conn=other7x").exits(0);

    // The first attempt's key is still of the secret.
    project.set("jobs/fit/env_vars", "");
    project.set("jobs/fit/rerun_on", "");
    project.set("vars/pin", "");
    project.run("plan").exits(0).says(r#"jobs.fit: "1-***" -> "2-"#);
}

#[test]
fn on_emr_a_pull_request_has_no_digest_of_a_secret() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.set("teardown", "'on-success'");
    project.set("emr/configurations/hive-site/a", "'{{vars.pin}}'");
    project.set("emr/bootstrap", "[{ script = 'setup.sh', args = ['{{vars.pin}}'] }]");
    project.write("setup.sh", "#!/bin/bash\n");
    project.set(
        "jobs/next",
        "{ kind = 'spark', application = 'app.jar', args = ['{{jobs.app.output}}', '{{vars.pin}}'] }",
    );
    project.set("jobs/next/main_class", "'bed.Sample'");
    assert_independent_of_secrets(&project, "app");
}

#[test]
fn a_version_2_plan_applies() {
    let project = Project::new("");
    project.copy_in(&repository("tests/samples/v2/plan"), "");
    project.run("apply plan.json --var token=hunter2").exits(0).says("create artifacts.words");
}
