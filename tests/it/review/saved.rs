//! `plan --out`, and `apply PLAN`.

use serde_json::json;

use super::{CLUSTER, LOCAL};
use crate::support::{Bed, Project, Ran, eventually, repository, tier};

fn checkout_of(project: &Project) -> Project {
    let other = Project::new("");
    other.copy_in(&project.path(""), "");
    other
}

#[test]
fn a_plan_brings_its_environment_and_variables_to_another_checkout_and_applies_once() {
    let project = Project::new(LOCAL);
    project.set("environments", "{ small = { vars.eta = 0.5 }, large = {} }");
    project.set("vars/left_out", "{ required = true }");
    project.set("jobs/fit/params", "{ eta = '{{vars.eta}}' }");
    project.set("jobs/fit/exclude", "'{{vars.left_out}}'");
    project.write("mine.toml", "left_out = ['colour']");
    project.run("plan --env small --var rounds=3 --var eta=.25 --var-file mine.toml --out plan.json").exits(0);
    assert!(!project.path(".gpuplan").exists());
    assert!(!project.read("plan.json").contains(project.path("").to_str().unwrap()));

    let other = checkout_of(&project);
    std::fs::remove_file(other.path("mine.toml")).unwrap();
    other.write("gpuplan.toml", format!("# A comment moves nothing.\n{}", other.read("gpuplan.toml")));
    other.run("apply plan.json --env large").exits(1).says("another environment");
    other.run("apply plan.json --rerun fit").exits(1).says("plan again");
    other.run("apply plan.json").exits(0).says("rounds = 3").says("params.eta = 0.25").says(r#"exclude = ["colour"]"#);
    assert!(other.path("models/fit.json").exists());
    other.run("apply plan.json").exits(4).says("the actual state: `run jobs.fit` is no longer needed");
}

#[test]
fn apply_says_what_moved_and_does_nothing() {
    let saved = Project::new(LOCAL);
    saved.run("plan --out plan.json").exits(0);
    let after = |edit: &dyn Fn(&Project), moved: &str| {
        let project = checkout_of(&saved);
        edit(&project);
        project.run("apply plan.json").exits(4).says(moved);
        assert!(!project.path(".gpuplan/review/uploads").exists());
    };
    after(&|project| project.set("jobs/fit/retries", "1"), "the blueprint: `jobs.fit` changed");
    after(&|project| project.set("jobs/score", ""), "the blueprint: `jobs.score` is gone");
    after(&|project| project.write("gpuplan.toml", "["), "the blueprint: it can no longer be read");
    after(&|project| project.write("train.csv", "size,colour,y\n1,red,0\n"), "an input: `artifacts.rows` changed");
    after(&|project| std::fs::remove_file(project.path("train.csv")).unwrap(), "an input: cannot read");
    saved.run("apply plan.json --var rounds=9").exits(4).says("the blueprint: `jobs.fit` changed");
}

#[test]
fn a_rerun_is_saved_and_the_blueprint_is_found_beside_the_plan_or_by_a_flag() {
    let project = Project::new(LOCAL);
    project.apply();
    project.run("plan --rerun score --out plan.json").exits(0);
    let elsewhere = Project::new("");
    std::fs::remove_file(elsewhere.path("gpuplan.toml")).unwrap();
    elsewhere.run(&format!("apply {}", project.path("plan.json").display())).exits(0);
    assert!(project.output("score")["run"].as_str().unwrap().starts_with("2-"));

    project.run("plan --out plan.json").exits(0);
    elsewhere.write("plan.json", project.read("plan.json"));
    elsewhere.run("apply plan.json").exits(1).says("--blueprint FILE");
    let blueprint = project.path("gpuplan.toml");
    elsewhere.run(&format!("apply plan.json --blueprint {}", blueprint.display())).exits(0).says("Nothing to do");
}

#[test]
fn only_a_sound_live_plan_is_saved_and_only_over_another() {
    let project = Project::new(LOCAL);
    project.run("plan --offline --out plan.json").exits(1).says("an offline plan cannot be applied");
    project.run("plan --against gpuplan.toml --out plan.json").exits(1).says("an offline plan cannot be applied");
    project.run("plan --out gpuplan.toml").exits(1).says("will not overwrite");
    project.run("plan --out nowhere/plan.json").exits(1).says("cannot write the plan to nowhere/plan.json");

    project.run("plan --out plan.json --json-report report.json --detailed-exitcode").exits(2);
    for file in ["gpuplan.toml", "plan.json"] {
        let before = project.read(file);
        project.run(&format!("plan --json-report {file}")).exits(1).says("will not overwrite");
        assert_eq!(project.read(file), before);
    }
    project.run("plan --json-report report.json").exits(0);
    project.run("apply report.json").exits(1).says("neither a blueprint nor a saved plan");
    let newer = project.read("plan.json").replace("\"format_version\": 2", "\"format_version\": 3");
    project.write("newer.json", newer);
    project.run("apply newer.json").exits(1).says("upgrade gpuplan");

    project.run("plan --out plan.json --var rounds=many").exits(1);
    assert!(!project.path("plan.json").exists());
    project.write("notes/a.txt", "a");
    project.set("artifacts/notes/source", "'notes'");
    project.run("plan --out notes/plan.json").exits(1).says("would change the input `artifacts.notes.source`");
}

#[test]
fn a_version_1_plan_applies_and_suits_the_current_schema() {
    let project = Project::new("");
    let schema = project.run("schema plan").exits(0).stdout;
    let published = repository("schemas/plan.schema.json");
    let is_current = schema == std::fs::read_to_string(&published).unwrap();
    assert!(is_current, "it is stale: cargo run -- schema plan > schemas/plan.schema.json");

    project.copy_in(&repository("tests/samples/v1/plan"), "");
    project.run("plan --env prod --out fresh.json").exits(0);
    project.run("apply plan.json").exits(0).says("create artifacts.words");

    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let script = "import json, jsonschema, sys; s, *plans = (json.load(open(f)) for f in sys.argv[1:]); \
        [jsonschema.validate(plan, s) for plan in plans]";
    let files = [published, project.path("plan.json"), project.path("fresh.json")];
    Ran::from(std::process::Command::new(python).args(["-c", script]).args(files).output().unwrap()).exits(0);
}

#[test]
fn on_emr_another_account_script_or_policy_creates_nothing_and_another_price_is_harmless() {
    let (Some(bed), Some(other)) = (Bed::inert(), Bed::inert()) else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.write("setup.sh", "#!/bin/bash\ntrue\n");
    project.set("emr/bootstrap", "[{ script = 'setup.sh' }]");
    project.run("plan --out plan.json").exits(0).says("create store.bucket");

    let moved = format!("the account: it was {}, and is now {}", bed.account, other.account);
    other.host(checkout_of(&project)).run("apply plan.json").exits(4).says(&moved);
    let edited = bed.host(checkout_of(&project));
    edited.write("setup.sh", "#!/bin/bash\nfalse\n");
    edited.run("apply plan.json").exits(4).says("an input: `emr.bootstrap.0` changed");
    assert_eq!([bed.aws("s3 ls"), other.aws("s3 ls")], ["", ""]);

    project.write("org.toml", "max_hourly_usd = 0.01");
    project.run("apply plan.json --policy org.toml").exits(1).says("policy-cost");
    assert_eq!(bed.aws("s3 ls"), "");

    // Now the prices come from another source.
    bed.fault(json!({ "operation": "GetProducts", "deny": true, "count": 1000 }));
    bed.host(checkout_of(&project)).run("apply plan.json --detach").exits(0).says("built-in table");
    assert_eq!(bed.clusters().len(), 1);
}

#[test]
fn on_emr_a_job_that_starts_is_harmless_and_drift_is_not() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "state_seconds": 3600 }));
    let project = bed.host(Project::new(CLUSTER));
    project.run("apply --yes --detach").exits(0);
    project.set("emr/tags/team", "'risk'");
    project.run("plan --out plan.json").exits(0).says("is waiting to start");
    bed.configure(json!({ "state_seconds": 0.1 }));
    eventually("the job runs", || project.output("app")["status"] == "running");
    project.run("apply plan.json --detach").exits(0).says("is running");

    project.set("emr/tags/team", "'fraud'");
    project.run("plan --out plan.json").exits(0);
    bed.aws(&format!("emr add-tags --resource-id {} --tags team=theirs", bed.newest_cluster_id()));
    bed.take_writes();
    project.run("apply plan.json").exits(4).says("the actual state: `update emr.cluster` has other values now");
    bed.fault(json!({ "operation": "ListClusters", "deny": true }));
    project.run("apply plan.json").exits(1).says("read-failed");
    assert_eq!(bed.take_writes(), [""; 0]);
}

#[test]
fn a_saved_destroy_ends_only_the_cluster_that_it_saw() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(CLUSTER));
    project.set("jobs", "");
    project.set("emr/security_groups", "");
    project.apply();
    project.run("plan --destroy --out first.json").exits(0).says("delete emr.cluster");
    project.run("apply first.json").exits(0);
    project.apply();
    project.run("apply first.json").exits(4).says("what is sent: `emr:TerminateJobFlows` differs");
    assert_eq!(bed.states(), ["TERMINATED", "WAITING"]);
}
