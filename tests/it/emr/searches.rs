//! Searches on EMR, whose trials share one step.

use serde_json::json;

use super::{fleeting, launch_request};
use crate::searches::{add_search, assert_best_was_used, runs};
use crate::support::{Bed, Project, eventually};

fn searching(bed: &Bed) -> Project {
    let project = fleeting(bed);
    project.set("emr/core", "{ instance_type = 'm5.2xlarge', count = 1 }");
    add_search(&project, "s3://store/prod/model.json");
    project.set("jobs/fit/worker", "{ cores = 1, memory = '1g' }");
    project.set("jobs/fit/search/parallel", "2");
    project
}

#[test]
fn twelve_trials_their_gate_and_the_next_job_go_on_with_the_client_killed() {
    let Some(bed) = Bed::executing() else { return };
    let project = searching(&bed);
    project.run("plan").exits(0).says("12 trials, 2 at a time");
    bed.kill_at(&project, "apply --yes", json!({ "operation": "RunJobFlow" }), 0).unwrap();
    assert_eq!(launch_request(&bed)["Steps"].as_array().unwrap().len(), 2);
    for ended in [4, 8, 12] {
        eventually("more trials have ended", || runs(&project, "fit --filter status=succeeded").len() >= ended);
    }
    eventually("the cluster has ended", || bed.states() == ["TERMINATED"]);
    assert_eq!(project.output("score")["status"], "succeeded");
    let trials = runs(&project, "fit");
    let overlaps = |at: &serde_json::Value| {
        let began = at["started_at"].as_str();
        trials.iter().filter(|it| it["started_at"].as_str() <= began && began < it["finished_at"].as_str()).count()
    };
    assert_eq!(trials.iter().map(overlaps).max(), Some(2));

    project.apply();
    assert_eq!(bed.clusters().len(), 1);
    assert_best_was_used(&project, "s3://store/prod/model.json", |uri| bed.object(uri));
}

#[test]
fn a_failed_trial_and_a_failed_gate_hold_no_cluster() {
    let Some(bed) = Bed::executing() else { return };
    let project = fleeting(&bed);
    project.write("app.py", "import sys\nprint('==> Benchmark: RMSE for [x]:', float(sys.argv[1]))\n");
    project.set("teardown", "'on-success'");
    project
        .set("jobs/app", "{ kind = 'spark', application = 'app.py', args = ['{{trial.x}}'], require.rmse = '< 0.1' }");
    project.set("jobs/app/search", "{ space.x = ['bad', 0.5], minimize = 'rmse' }");
    project.set("jobs/next", "{ kind = 'spark', application = 'app.py', args = ['1'], after = ['app'] }");
    project.run("apply --yes --detach").exits(0);
    eventually("the cluster has ended", || bed.states() == ["TERMINATED"]);
    assert_eq!(project.output("next")["reason"], "`app` did not pass its gate: rmse is not < 0.1");
    project.run("apply --yes").exits(3).says("rmse 0.50000 is not < 0.1");
    assert_eq!(bed.clusters().len(), 1);

    // Nor does a wider search whose only new trial fails.
    project.set("jobs/app/search/space/x", "['bad', 0.5, 'worse']");
    project.run("apply --yes --detach").exits(0).says("1 of its 3 trials");
    eventually("the second cluster has ended", || bed.states() == ["TERMINATED"; 2]);
}

#[test]
fn narrowing_a_waiting_search_stops_its_other_trials_and_not_their_step() {
    let Some(bed) = Bed::inert() else { return };
    let project = searching(&bed);
    project.run("apply --yes --detach").exits(0);
    project.set("jobs/fit/search/space/depth", "[4]");
    project.run("apply --yes --detach").exits(0).says("stop 8 trials");
    let count = |status: &str| runs(&project, &format!("fit --filter status={status}")).len();
    assert_eq!([count("cancelled"), count("pending")], [8, 4]);
}

#[test]
fn five_hundred_trials_take_as_many_requests_to_plan_as_five() {
    let Some(bed) = Bed::inert() else { return };
    let project = searching(&bed);
    project.set("jobs/score", "");
    project.set("jobs/fit/search/space/eta", "{ min = 0.01, max = 0.9 }");
    let requests = |project: &Project, trials: u32| {
        project.set("jobs/fit/search/trials", &trials.to_string());
        bed.take_requests();
        project.plan();
        bed.take_requests().len()
    };
    assert_eq!(requests(&project, 500), requests(&project, 5));

    // Also once they have run. That is quicker on this machine, and the store is read alike.
    project.set("emr", "");
    project.apply();
    let few = requests(&project, 5);
    project.set("jobs/fit/search/trials", "20");
    project.apply();
    assert_eq!([requests(&project, 20), requests(&project, 500)].map(|many| many <= few), [true; 2]);
}
