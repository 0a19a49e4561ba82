//! What released versions stored must open in every later one. Never edit `tests/samples`: add to it.

use serde_json::json;

use crate::support::{Bed, Project, repository};

fn sample(name: &str) -> Project {
    let project = Project::new("");
    project.copy_in(&repository("tests/samples").join(name), "");
    project
}

#[test]
fn a_version_1_folder_store_opens() {
    let project = sample("v1/local");
    // A new trainer algorithm is the one reason for which an old key may lapse.
    for change in project.plan()["changes"].as_array().unwrap() {
        assert!(change["reason"].as_str().unwrap().contains("runtime"), "{change}");
    }
    let fit = project.output("fit");
    assert_eq!((&fit["status"], &fit["run"].as_str().unwrap()[..2]), (&json!("succeeded"), "1-"));
    assert!(fit["metrics"]["logloss"].is_f64(), "{fit}");

    // This takes over the expired lock, reads the receipts and loads the model.
    project.write("train.csv", project.read("train.csv") + "1,red,0\n");
    project.run("apply --yes").exits(0);
    project.run(&format!("predict --model {} --data train.csv --out p.csv", fit["model"])).exits(0);
}

#[test]
fn a_version_1_emr_stack_keeps_its_mark_keys_and_records() {
    let project = sample("v1/emr");
    project.run("render").exits(0).says("v1-c2039d602a02eb581d45693fc24d4c77");

    let Some(mut bed) = Bed::inert() else { return };
    bed.account = "111122223333".to_owned();
    bed.aws("s3 mb s3://samples");
    bed.aws(&format!("s3 sync {} s3://samples/v1", project.path("store").display()));
    let project = bed.host(project);
    project.assert_settled();
    assert_eq!(project.output("hello")["status"], "succeeded");

    bed.aws("s3 rm --recursive s3://samples/v1 --exclude * --include */succeeded.json");
    project.run("plan").exits(1).says("EMR has forgotten cluster j-");
}

#[test]
fn a_version_1_kubernetes_stack_keeps_its_names_and_records() {
    let project = sample("v1/kubernetes");
    project.run("render").exits(0).says("name: sample-hello-053db7-1-e502a0de").says("name: gpuplan-sample-ca52e5");

    project.set("store", "'store'");
    project.set("kubernetes", "");
    assert!(project.output("hello")["reason"].as_str().unwrap().contains("started in namespace ml of bed"));
    let plan = project.run("plan").exits(0).says("the stack has also used namespace ml of bed");
    // This one's note also says what was sent there.
    plan.says("the stack has also used namespace own of bed");
}

#[test]
fn any_damaged_or_newer_record_is_an_error_and_is_left_alone() {
    let project = sample("v1/local");
    // The upload of a changed input reads the receipts.
    project.write("train.csv", project.read("train.csv") + "1,red,0\n");
    let attempt = "runs/fit/1-358d0ca62a965d1f";
    let (claim, outcome) = (format!("{attempt}/claim.json"), format!("{attempt}/succeeded.json"));
    let receipt = "receipts/e96562cd0bd8520ea37af74b344d4411.json";
    for record in ["lock.json", "runs/fit/current.json", &claim, &outcome, receipt] {
        let record = &format!("store/sample/{record}");
        let whole = project.read(record);
        let newer = r#"{"format_version": 99, "new": true}"#;
        for (content, advice) in [(newer, "upgrade gpuplan"), (&whole[..30], "damaged"), ("", "damaged")] {
            project.write(record, content);
            project.run("apply --yes").exits(1).says(record).says(advice);
            assert_eq!(project.read(record), content);
        }
        project.write(record, whole);
    }
    assert!(project.output("fit")["run"].as_str().unwrap().starts_with("1-"));
}

#[test]
fn a_version_1_note_of_an_unfinished_upload_opens() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(sample("v1/unfinished"));
    bed.aws("s3 mb s3://samples");
    bed.aws(&format!("s3 sync {} s3://samples/v1", project.path("store").display()));
    project.apply();
    let aborted = bed.take_requests().into_iter().find(|call| call["operation"] == "AbortMultipartUpload").unwrap();
    assert_eq!(aborted["key"], "data/large.bin");
    assert_eq!(bed.aws("s3api list-objects-v2 --bucket samples --query Contents"), "null");
}

#[test]
fn a_verified_success_keeps_its_key_and_what_it_is_held_to() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(sample("v1/verified"));
    let put = |key: &str| bed.aws(&format!("s3 cp {} s3://data/{key}", project.path("rows.csv").display()));
    bed.aws("s3 mb s3://data");
    put("pinned/rows.csv");
    put("named/rows.csv");
    project.assert_settled();
    put("named/more.csv");
    project.run("plan").exits(0).says("s3://data/named changed after attempt 1");
}
