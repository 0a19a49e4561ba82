//! An apply that follows its jobs launches again when their cluster is lost, or never came.

use serde_json::{Value, json};

use super::{fleeting, subnet_in};
use crate::support::{Bed, Ran, eventually};

fn await_running_step(bed: &Bed, clusters: usize) {
    eventually("its step runs", || {
        bed.clusters().get(clusters - 1).is_some_and(|all| all["steps"][0]["state"] == "RUNNING")
    });
}

#[test]
fn a_lost_cluster_is_replaced_within_the_retries_and_the_first_ones_deadline() {
    let Some(bed) = Bed::inert() else { return };
    let project = fleeting(&bed);
    project.write("train.csv", "x,y\n1,0\n2,1\n");
    project.set("max_runtime", "'1h'");
    project.set("jobs/app", "{ kind = 'train', data = 'train.csv', label = 'y', retries = 1 }");
    project.set("jobs/later", "{ kind = 'spark', application = 'app.jar', after = ['app'] }");
    project.run("plan --out plan.json --rerun app").exits(0);
    let apply = project.spawn("apply plan.json");
    for clusters in [1, 2] {
        await_running_step(&bed, clusters);
        bed.befall("kill");
    }
    Ran::from(apply.wait_with_output().unwrap())
        .exits(1)
        .says("Planning again: cluster j-")
        .says("attempt 2 was interrupted");
    assert_eq!(bed.clusters().len(), 2);

    let script = &bed.clusters()[1]["request"]["BootstrapActions"][0]["ScriptBootstrapAction"]["Path"];
    let minutes: u32 =
        bed.object(script).lines().find_map(|line| line.strip_prefix("MINUTES=")).unwrap().parse().unwrap();
    assert!((50..60).contains(&minutes), "{minutes}");
    let claims = bed.aws("s3 ls --recursive s3://store/gpuplan/fleeting/runs/app/");
    let claims = claims.split_whitespace().filter(|key| key.ends_with("claim.json"));
    let claims =
        Vec::from_iter(claims.map(|key| bed.object(&json!(format!("s3://store/{key}"))).parse::<Value>().unwrap()));
    assert_eq!((&claims[0]["retries"], &claims[1]["retries"]), (&json!(1), &json!(0)));
    assert!(claims[0]["checkpoints"].is_string() && claims[0]["checkpoints"] == claims[1]["checkpoints"]);
}

#[test]
fn a_launch_without_capacity_is_tried_again_and_the_next_apply_keeps_its_cluster() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "sold_out": { "us-east-1a": ["m5.xlarge"] } }));
    let project = fleeting(&bed);
    project.set("emr/subnet", &format!("'{}'", subnet_in(&bed, "us-east-1a")));
    project.set("jobs/app/retries", "5");
    let mut apply = project.spawn("apply --yes");
    eventually("it is launched", || !bed.clusters().is_empty());
    bed.configure(json!({ "sold_out": {} }));
    await_running_step(&bed, 2);
    apply.kill().unwrap();
    apply.wait().unwrap();
    assert_eq!(project.changes(), ["attach jobs.app"]);
}

#[test]
fn nothing_is_launched_again_without_retries_without_time_or_against_a_persons_wish() {
    for (retries, max_runtime, is_lost) in [(0, "1h", true), (3, "5m", true), (3, "1h", false)] {
        let Some(bed) = Bed::inert() else { return };
        let project = fleeting(&bed);
        project.set("max_runtime", &format!("'{max_runtime}'"));
        project.set("jobs/app/retries", &retries.to_string());
        let apply = project.spawn("apply --yes");
        await_running_step(&bed, 1);
        match is_lost {
            true => bed.befall("kill"),
            false => drop(bed.aws(&format!("emr terminate-clusters --cluster-ids {}", bed.newest_cluster_id()))),
        }
        Ran::from(apply.wait_with_output().unwrap()).exits(1);
        assert_eq!(bed.clusters().len(), 1);
    }
}
