//! `status`, `logs`, `cancel`, `runs`, `--take-over`, and the last lines of a command that is interrupted.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{fleeting, standing};
use crate::support::{Bed, Project, Ran, eventually};

fn price(project: &Project) -> (Value, String) {
    let hourly = project.plan()["cost"]["hourly_usd"].take();
    let text = format!("about ${:.2} an hour", hourly.as_f64().unwrap());
    (hourly, text)
}

fn deny(bed: &Bed, service: &str) {
    bed.fault(json!({ "service": service, "deny": true, "count": 100_000 }));
}

#[test]
fn status_prices_the_cluster_only_reads_and_tells_a_denied_read_from_nothing() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.run("status").exits(0).says("No compute of its own is billing");
    let (hourly, in_words) = price(&project);
    project.run("apply --yes --detach").exits(0);
    project.await_status("app", "running");
    project.set("emr/primary", "{ instance_tpye = 1 }");
    bed.take_requests();

    let id = bed.newest_cluster_id();
    let status = project.run("status --format json").exits(0).json();
    assert_eq!((&status["hourly_usd"], &status["compute"][0]["id"]), (&hourly, &json!(id)));
    project.run("status").exits(0).fits_80_columns().says(&in_words).says(&format!("{id} in us-east-1 is running"));
    project.run("logs").exits(0).says("has no log yet");
    project.run("runs").exits(0).fits_80_columns().says("running");
    let is_read = |call: &Value| {
        ["List", "Describe", "Get", "Head"].iter().any(|verb| call["operation"].as_str().unwrap().starts_with(verb))
    };
    assert!(bed.take_requests().iter().all(is_read));

    deny(&bed, "emr");
    let status = project.run("status --format json").exits(1).says("ListClusters failed").json();
    assert_eq!((&status["hourly_usd"], &status["compute"][0]["state"]), (&hourly, &json!("unconfirmed")));
    assert_eq!(status["jobs"]["app"]["status"], "unknown");
    project.run("runs").exits(1).says("app/1").says("cannot tell what became of");
    project.run("cancel").exits(1).says(&format!("May still be running, at {in_words}"));
    assert!(bed.aws("s3 ls --recursive s3://store").contains("/cancel"), "the job itself still sees the marker");

    bed.heal();
    bed.befall("kill");
    project.await_status("app", "interrupted");
    project.run("logs --follow").exits(0).says(&format!("left no log: cluster {id} ended"));
    assert_eq!(project.run("status --format json").exits(0).json()["hourly_usd"], 0.0);
}

#[test]
fn a_job_is_followed_and_cancelled_from_another_machine_and_read_after_its_cluster() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.set("jobs/app/args", "['-print=under way', '-sleep=600']");
    let (hourly, _) = price(&project);
    project.run("apply --yes --detach").exits(0);

    let elsewhere = bed.host(Project::new("version = 1\nname = 'fleeting'\nstore = 's3://store/gpuplan'"));
    let mut logs = elsewhere.spawn("logs app --follow");
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line == "under way").unwrap();
    elsewhere.run("cancel").exits(0).says("jobs.app: attempt 1 was cancelled");
    assert!(lines.all(|line| line != "under way"));
    Ran::from(logs.wait_with_output().unwrap()).exits(0).says("was cancelled");

    eventually("the cluster has ended by itself", || bed.states() == ["TERMINATED"]);
    bed.befall("forget");
    elsewhere.run("logs").exits(0).says("under way");
    let run = elsewhere.run("runs --format json").exits(0).json()["runs"][0].take();
    let cost = hourly.as_f64().unwrap() * run["seconds"].as_f64().unwrap() / 3600.0;
    assert!(cost > 0.0 && (run["cost_usd"].as_f64().unwrap() - cost).abs() < 0.0001, "{run}");
}

#[test]
fn on_a_borrowed_cluster_cancel_ends_only_its_own_step() {
    let Some(bed) = Bed::inert() else { return };
    let owner = fleeting(&bed);
    owner.set("teardown", "'manual'");
    let (hourly, _) = price(&owner);
    owner.run("apply --yes --detach").exits(0);
    owner.await_status("app", "running");
    let id = bed.newest_cluster_id();
    let project = fleeting(&bed);
    project.set("name", "'borrower'");
    project.set("emr", &format!("{{ region = 'us-east-1', cluster_id = '{id}' }}"));
    project.run("apply --yes --detach").exits(0);

    let status = project.run("status --format json").exits(0).json();
    assert_eq!((&status["compute"], &status["jobs"]["app"]["hourly_usd"]), (&json!([]), &Value::Null));
    project
        .run("status")
        .exits(0)
        .fits_80_columns()
        .says("waiting for its turn")
        .says(&format!("existing cluster {id}"));
    bed.take_writes();
    project.run("cancel").exits(0).says("was cancelled").says("Nothing of this stack is running");
    assert_eq!(
        (bed.take_writes(), &owner.output("app")["status"]),
        (vec!["CancelSteps".to_owned()], &json!("running"))
    );

    // A step that was added to the stack's own cluster has that cluster's price, and the cluster outlasts it.
    owner.set("jobs/later", "{ kind = 'spark', application = 'app.jar' }");
    owner.run("apply --yes --detach").exits(0);
    owner
        .run("cancel later")
        .exits(0)
        .says("Still running")
        .says("with no deadline")
        .says("gpuplan logs gpuplan.toml --follow")
        .says("gpuplan destroy");
    assert_eq!(owner.run("runs later --format json").exits(0).json()["runs"][0]["hourly_usd"], hourly);
    assert_eq!(owner.output("app")["status"], "running");
}

#[test]
fn a_role_is_one_principal_in_every_session_unless_people_share_it() {
    let Some(bed) = Bed::inert() else { return };
    let sso = "assumed-role/AWSReservedSSO_Developer_0123456789abcdef";
    for (name, starter, same, other) in [
        ("pipeline", "assumed-role/ci/run-1".to_owned(), "assumed-role/ci/run-2".to_owned(), "user/ci".to_owned()),
        ("people", format!("{sso}/ada"), format!("{sso}/ada"), format!("{sso}/bob")),
    ] {
        let project = fleeting(&bed);
        project.set("name", &format!("'{name}'"));
        bed.configure(json!({ "caller": starter }));
        project.run("apply --yes --detach").exits(0);
        project.set("emr/release", "'emr-7.13.0'");

        bed.configure(json!({ "caller": other }));
        bed.take_writes();
        project.run("plan").exits(0).says("warning[other-principal]");
        let principal = format!("started by arn:aws:sts::{}:{} (", bed.account, starter.trim_end_matches("/run-1"));
        for command in ["cancel", "destroy --yes", "apply --yes"] {
            project.run(command).exits(1).says(&principal).says("add --take-over");
        }
        // Then the plan has no run to stop, and would still end the cluster.
        bed.fault(json!({ "operation": "ListSteps", "deny": true, "count": 100 }));
        project.run("destroy --yes").exits(1).says("add --take-over");
        bed.heal();
        assert_eq!(bed.take_writes(), [""; 0]);

        bed.configure(json!({ "caller": same }));
        project.run("destroy --yes").exits(0);
    }
}

#[test]
fn a_command_that_is_cut_short_says_what_runs_its_price_and_how_to_end_it() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.set("vars/nodes", "1");
    let (_, in_words) = price(&project);
    let follow = || {
        let mut apply = project.spawn("apply --yes --var nodes=2");
        let mut lines = BufReader::new(apply.stderr.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line == "jobs.app: running").unwrap();
        (apply, lines)
    };
    let last_lines = |ran: Ran, lines: &mut dyn Iterator<Item = String>, verdict: &str| {
        let ran = Ran { stderr: Vec::from_iter(lines).join("\n"), ..ran };
        assert!(ran.stderr.ends_with("gpuplan destroy gpuplan.toml --var 'nodes=2'"), "{}", ran.stderr);
        ran.says(&format!("{verdict}, at {in_words}: - cluster {} in us-east-1", bed.newest_cluster_id()))
    };
    let (apply, mut lines) = follow();
    last_lines(Ran::after_signal(apply, Signal::TERM), &mut lines, "Still running")
        .exits(130)
        .says("attempt 1 is running");

    let (apply, mut lines) = follow();
    bed.aws("s3 rm s3://store/gpuplan/fleeting/lock.json");
    last_lines(apply.wait_with_output().unwrap().into(), &mut lines, "Still running")
        .exits(1)
        .says("the lock was taken over");

    let (apply, mut lines) = follow();
    bed.fault(json!({ "operation": "ListClusters", "delay_seconds": 120 }));
    last_lines(Ran::after_signal(apply, Signal::INT), &mut lines, "May still be running").says("no answer came");

    // As when the credentials have expired.
    deny(&bed, "s3");
    deny(&bed, "sts");
    project.run("apply --yes").exits(1).says("may still be running").says("What the blueprint asks for costs about $");
}

#[test]
fn a_destroy_that_fails_says_what_it_left() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    bed.fault(json!({ "operation": "TerminateJobFlows", "deny": true }));
    let cluster = format!("{} in us-east-1 is running, with no deadline", bed.newest_cluster_id());
    project.run("destroy --yes").exits(1).says("Still running, at about $").says(&cluster);
    bed.fault(json!({ "operation": "DeleteSecurityGroup", "deny": true }));
    project.run("destroy --yes").exits(1).says("not destroyed yet").says("Nothing of this stack is running");
}

#[test]
fn a_resized_cluster_has_its_new_price() {
    let Some(bed) = Bed::inert() else { return };
    let project = standing(&bed);
    let status = || project.run("status --format json").exits(0).json()["hourly_usd"].take();
    let before = status();
    project.set("emr/core/count", "5");
    let (after, _) = price(&project);
    project.apply();
    assert!(status() == after && after.as_f64() > before.as_f64(), "{before} {after}");
    project.assert_settled();
}
