//! A cluster that its blueprint no longer names is shown, counted and can be ended. Other people's are left out.

use std::process::Command;

use serde_json::{Value, json};

use super::{FLEETING, STANDING, standing};
use crate::support::{Bed, Project, repository};

fn stranded(project: &Project, arguments: &str) -> Vec<Value> {
    project.run(&format!("status --format json {arguments}")).exits(0).json()["stranded"].as_array().unwrap().clone()
}

fn relations(project: &Project, arguments: &str) -> Value {
    stranded(project, arguments).iter().map(|old| old["relation"].clone()).collect()
}

/// Every command shows the only cluster, and what they say to type ends it.
fn assert_shown_and_ended(bed: &Bed, project: &Project, arguments: &str) {
    let old = stranded(project, arguments).remove(0);
    let (id, command) = (bed.newest_cluster_id(), old["command"].as_str().unwrap());
    assert_eq!((&old["id"], &old["relation"]), (&json!(id), &json!("former")));
    for name in ["plan", "status", "destroy --yes"] {
        project.run(&format!("{name} {arguments}")).exits(0).says(&id).says(command);
    }
    assert_eq!(bed.states(), ["WAITING"]);
    project.run(&format!("{} --yes", command.strip_prefix("gpuplan ").unwrap())).exits(0);
    assert_eq!((bed.states(), bed.groups("gpuplan")), (vec!["TERMINATED".to_owned()], vec![]));
    assert_eq!(relations(project, arguments), json!([]));
}

/// The rules that the live plan breaks.
fn broken(project: &Project, rules: &str) -> Value {
    project.write("org.toml", rules);
    let verdicts = project.run("plan --policy org.toml --format json").json()["policy"].take();
    verdicts.as_array().unwrap().iter().filter(|rule| rule["holds"] == false).map(|rule| rule["rule"].clone()).collect()
}

#[test]
fn another_name_store_or_environment_hides_no_cluster() {
    for (key, value, arguments) in
        [("name", "'new'", ""), ("store", "'s3://store/elsewhere'", ""), ("environments/prod", "{}", "--env prod")]
    {
        let Some(bed) = Bed::inert() else { return };
        let project = standing(&bed);
        project.set(key, value);
        assert_shown_and_ended(&bed, &project, arguments);
    }
}

#[test]
fn a_rename_that_brings_in_a_variable_or_takes_it_out_hides_no_cluster() {
    let [plain, varied] = [("'standing'", ""), ("'ml-{{vars.team}}'", "--var team=a")];
    let doubly = ("'{{vars.stage}}-{{vars.team}}'", "--var team=a --var stage=dev");
    for [(old_name, old_arguments), (name, arguments)] in [[plain, varied], [varied, plain], [varied, doubly]] {
        let Some(bed) = Bed::inert() else { return };
        let project = bed.host(Project::new(STANDING));
        project.set("vars", "{ team = 'none', stage = 'none' }");
        project.set("name", old_name);
        project.run(&format!("apply --yes {old_arguments}")).exits(0);
        project.set("name", name);
        assert_shown_and_ended(&bed, &project, arguments);
    }
}

#[test]
fn a_stack_that_a_variable_has_come_to_name_is_not_the_old_compute_of_another_value() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    project.set("vars/team", "'none'");
    project.set("name", "'{{vars.team}}'");
    project.run("apply --yes --var team=standing").exits(0);
    assert_eq!(relations(&project, "--var team=other"), json!([]));
}

#[test]
fn policies_count_the_old_cluster_with_the_new() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    let hourly = project.plan()["cost"]["hourly_usd"].as_f64().unwrap();
    project.set("name", "'new'");
    project.set("teardown", "'after-run'");
    project.set("jobs/app", "{ kind = 'spark', application = 'app.jar' }");
    assert!((project.plan()["cost"]["hourly_usd"].as_f64().unwrap() - 2.0 * hourly).abs() < 1e-3);
    let rules = format!(
        "max_cost_usd = 1000\nmax_hourly_usd = {}\nmax_gpus = 3\nrequire_teardown = true\nmax_deadline = '8h'",
        1.5 * hourly
    );
    assert_eq!(
        broken(&project, &rules),
        json!(["max_cost_usd", "max_hourly_usd", "max_gpus", "require_teardown", "max_deadline"])
    );
    project.run("apply --yes --policy org.toml").exits(1).says("end it first: gpuplan destroy");
    project.run("destroy --yes --stack s3://store/gpuplan/standing").exits(0);
    assert_eq!(broken(&project, &rules), json!([]));
}

#[test]
fn no_job_starts_while_the_old_stacks_may_write_the_same_place() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(FLEETING));
    project.set("jobs/app/args", "['s3://store/table', 's3://store/logs/2026-11-*']");
    project.run("apply --yes --detach").exits(0);
    project.set("name", "'new'");
    let command = "--stack s3://store/gpuplan/fleeting";
    project.run("apply --yes").exits(1).says("error[other-stack]").says("may still write").says(command);
    assert_eq!(bed.clusters().len(), 1);

    bed.aws(&format!("s3 cp {} s3://store/table/rows.csv", project.path("train.csv").display()));
    project.set("artifacts/table/source", "'s3://store/table'");
    for (argument, status) in [
        ("s3://store/table/day=1", 1),
        ("s3://store/table2", 0),
        ("s3://store/logs/2026-12-*", 0),
        ("{{artifacts.table}}", 0),
    ] {
        project.set("jobs/app/args", &format!("['{argument}']"));
        project.run("plan").exits(status);
    }
    project.set("jobs/app/args", "['s3://store/table']");
    bed.fault(json!({ "operation": "GetObject", "key_contains": "fleeting/runs", "deny": true, "count": 100 }));
    project.run("plan").exits(1).says("cannot tell where the jobs on cluster");
    bed.heal();
    bed.fault(json!({ "operation": "DescribeCluster", "code": "InternalFailure", "status": 500, "count": 100 }));
    project.run("plan").exits(1).says("cannot tell whether a job is still running under another name");
    bed.heal();
    // A colleague's cluster may never be readable.
    bed.fault(json!({ "operation": "DescribeCluster", "deny": true, "count": 100 }));
    project.run("plan").exits(0).says("left compute running");
    bed.heal();
    project.run(&format!("destroy --yes {command}")).exits(0);
    project.run("plan").exits(0);
}

#[test]
fn naming_the_stacks_own_cluster_as_cluster_id_does_not_hide_it() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    project.set("teardown", "");
    project.set("emr", &format!("{{ region = 'us-east-1', cluster_id = '{}' }}", bed.newest_cluster_id()));
    project.set("jobs/app", "{ kind = 'spark', application = 'app.jar' }");
    let rules = "max_cost_usd = 50\nmax_gpus = 2\nrequire_teardown = true\nmax_deadline = '8h'";
    assert_eq!(broken(&project, rules), json!(["max_cost_usd", "require_teardown", "max_deadline"]));
    project.run("status").exits(0).says("Compute, at about $");
    project.run("destroy --yes --purge").exits(1).says("--stack s3://store/gpuplan/standing --purge");
    assert_shown_and_ended(&bed, &project, "");
}

#[test]
fn environments_other_teams_and_other_variables_are_no_old_compute() {
    let Some(bed) = Bed::inert() else { return };
    let other_team = bed.host(Project::new(&STANDING.replace("standing", "theirs")));
    other_team.apply();
    let project = bed.host(Project::new(&STANDING.replace("standing", "{{vars.who}}")));
    project.set("vars/who", "'ada'");
    project.set("environments", "{ dev = {}, prod = {} }");
    project.run("apply --yes --env dev").exits(0);
    project.run("apply --yes --env prod --var who=bob").exits(0);
    assert_eq!(relations(&project, "--env prod"), json!([]));

    project.set("environments/dev", "");
    assert_eq!(relations(&project, "--env prod"), json!(["former"]));

    // Releases up to 0.1.0 recorded no blueprint.
    bed.aws("s3 rm --recursive s3://store/gpuplan/theirs --exclude * --include places/blueprint-*");
    project.set("environments/dev", "{}");
    assert_eq!(relations(&project, "--env prod"), json!(["unknown"]));
    project.set("policy/max_gpus", "2");
    project.run("plan --env prod").exits(0).says("if it is yours, to end it");
}

#[test]
fn a_rename_is_seen_with_other_variables_and_from_a_renamed_file() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.set("vars/nodes", "2");
    project.set("emr/core/count", "'{{vars.nodes}}'");
    project.run("apply --yes --var nodes=3").exits(0);
    project.set("name", "'new'");
    assert_eq!(relations(&project, "--var nodes=4"), json!(["former"]));
    std::fs::rename(project.path("gpuplan.toml"), project.path("new.toml")).unwrap();
    assert_eq!(relations(&project, "new.toml"), json!(["unknown"]));
}

#[test]
fn a_rename_is_seen_from_another_clone() {
    let Some(bed) = Bed::inert() else { return };
    let [first, second] = ["git@example.com:acme/ml.git", "https://example.com/acme/ml"].map(|url| {
        let project = bed.host(Project::new(STANDING));
        for arguments in [&["init", "--quiet"][..], &["remote", "add", "origin", url]] {
            assert!(Command::new("git").args(arguments).current_dir(project.path("")).status().unwrap().success());
        }
        project
    });
    first.apply();
    // Stores keep this name, so later releases must derive the same.
    assert!(
        bed.aws("s3 ls s3://store/gpuplan/standing/places/").contains("blueprint-8b61666b9fc9ab7a6a06f9b608fbaec1")
    );
    second.set("name", "'new'");
    assert_eq!(relations(&second, ""), json!(["former"]));

    // A marker of format 1, whose blueprint is no longer in the repository.
    let (marker, places) = (repository("tests/samples/v1/blueprint-marker.json"), "s3://store/gpuplan/standing/places");
    bed.aws(&format!("s3 rm {places}/blueprint-8b61666b9fc9ab7a6a06f9b608fbaec1"));
    bed.aws(&format!("s3 cp {} {places}/blueprint-{}", marker.display(), "0".repeat(32)));
    assert_eq!(relations(&second, ""), json!(["unknown"]));
}
