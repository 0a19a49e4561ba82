//! The store in S3, and uploads.

use serde_json::{Value, json};

use crate::local::TRAIN;
use crate::support::{Bed, Project, Ran, eventually};

pub const UPLOAD: &str = r#"
version = 1
name = "files"
store = "s3://store/prefix"
artifacts.data.source = "data"
"#;

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The bytes sent for objects that are not gpuplan's own records.
pub fn payload(requests: &[Value]) -> u64 {
    let is_data = |request: &&Value| {
        ["PutObject", "UploadPart"].contains(&request["operation"].as_str().unwrap())
            && !request["key"].as_str().unwrap().ends_with(".json")
    };
    requests.iter().filter(is_data).map(|request| request["bytes"].as_u64().unwrap()).sum()
}

pub fn count(requests: &[Value], operation: &str) -> usize {
    requests.iter().filter(|request| request["operation"] == operation).count()
}

fn project_with_files(bed: &Bed) -> Project {
    let project = bed.host(Project::new(UPLOAD));
    project.write("data/a.bin", noise(1, 1000));
    project.write("data/deep/größe + 100%.bin", noise(2, 2000));
    project
}

#[test]
fn a_missing_bucket_is_planned_and_created_private() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed).with_env("AWS_REGION", "eu-west-1");
    assert_eq!(project.changes(), ["create store.bucket", "create artifacts.data"]);
    project.run("apply").exits(1).says("--yes");
    assert_eq!(bed.aws("s3 ls"), "");

    project.apply();
    let block = bed.aws("s3api get-public-access-block --bucket store --region eu-west-1");
    assert_eq!(block.matches("true").count(), 4, "{block}");
    project.with_env("AWS_REGION", "us-west-2").assert_settled();
}

#[test]
fn unchanged_bytes_are_never_sent_twice() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    let large = noise(3, (17 << 20) + 5);
    project.write("data/large.bin", &large);
    project.write("data/twin.bin", noise(1, 1000));
    project.write("data/empty.bin", "");
    project.apply();
    let requests = bed.take_requests();
    assert_eq!((payload(&requests), count(&requests, "UploadPart")), (large.len() as u64 + 3000, 3));

    project.assert_settled();
    project.write("data/a.bin", noise(4, 500));
    std::fs::rename(project.path("data/large.bin"), project.path("data/renamed.bin")).unwrap();
    let uri = project.plan()["changes"][0]["fields"][1]["after"].clone();
    project.apply();
    assert_eq!(payload(&bed.take_requests()), 500);

    bed.aws(&format!("s3 sync {uri} {}", project.path("back").display()));
    for file in ["a.bin", "renamed.bin", "twin.bin", "empty.bin", "deep/größe + 100%.bin"] {
        let read = |folder| std::fs::read(project.path(folder).join(file)).unwrap();
        assert!(read("back") == read("data"), "{file}");
    }
}

#[test]
fn a_destination_is_kept_in_step_and_others_files_are_left_alone() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    project.set("artifacts/data/destination", "'s3://shared/data/'");
    project.run("plan").exits(1).says("there is no bucket shared");
    bed.aws("s3 mb s3://shared");
    bed.aws(&format!("s3 cp {} s3://shared/data/theirs.csv", project.path("train.csv").display()));
    project.apply();
    project.assert_settled();

    bed.aws(&format!("s3 cp {} s3://shared/data/a.bin", project.path("train.csv").display()));
    std::fs::remove_dir_all(project.path("data/deep")).unwrap();
    let reason = project.plan()["changes"][0]["reason"].clone();
    assert_eq!(reason, "upload 1 file, 1000 B; overwrite 1 file; delete 1 file that the source no longer has");
    project.apply();
    assert_eq!(
        bed.aws("s3api list-objects-v2 --bucket shared --query Contents[].Key --output text"),
        "data/a.bin\tdata/theirs.csv"
    );
    project.assert_settled();
}

#[test]
fn a_thousand_unchanged_files_take_few_requests_and_are_not_read_again() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(UPLOAD));
    (0..1000).for_each(|index| project.write(&format!("data/{index}.bin"), noise(index, 10)));
    project.write("data/large.bin", noise(0, 6 << 20));
    // A file that has only just changed is never taken on trust.
    std::thread::sleep(std::time::Duration::from_secs(3));
    project.apply();
    bed.take_requests();

    let plan = project.command("plan --detailed-exitcode");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#""$@" >&2 && grep rchar /proc/$$/io"#, "sh"]).arg(plan.get_program()).args(plan.get_args());
    shell.current_dir(project.path("")).envs(plan.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let bytes_read: u64 = Ran::from(shell.output().unwrap()).exits(0).stdout["rchar:".len()..].trim().parse().unwrap();
    assert!(bytes_read < 3 << 20, "it read {bytes_read} bytes");
    assert!(bed.take_requests().len() <= 10);

    // Neither the size nor the modification time gives this change away.
    let modified = project.path("data/7.bin").metadata().unwrap().modified().unwrap();
    project.write("data/7.bin", noise(7000, 10));
    std::fs::File::options().write(true).open(project.path("data/7.bin")).unwrap().set_modified(modified).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(project.changes(), ["create artifacts.data"]);

    let cache = project.path("home/.cache/gpuplan/digests").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(cache, "damaged").unwrap();
    project.write("data/7.bin", noise(7, 10));
    project.assert_settled();
}

#[test]
fn a_failed_upload_is_aborted_and_the_next_sends_only_the_rest() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    project.write("data/large.bin", noise(3, 9 << 20));
    bed.fault(json!({ "operation": "UploadPart", "code": "AccessDenied", "status": 403, "delay_seconds": 2 }));
    project.run("apply --yes").exits(1).says("large.bin").says("AccessDenied");
    assert!(!bed.aws("s3api list-multipart-uploads --bucket store").contains("UploadId"));

    bed.take_requests();
    project.apply();
    assert_eq!(payload(&bed.take_requests()), 9 << 20);
}

#[test]
fn a_killed_upload_is_resumed_if_it_is_still_wanted_and_aborted_if_not() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(UPLOAD));
    let unfinished = || bed.aws("s3api list-multipart-uploads --bucket store").matches("UploadId").count();
    let kill_after_two_parts = |seed| {
        project.write("data/large.bin", noise(seed, 24 << 20));
        bed.kill_at(&project, "apply --yes", json!({ "operation": "UploadPart" }), 1).unwrap();
        bed.take_requests();
    };
    kill_after_two_parts(1);
    project.apply();
    assert_eq!((payload(&bed.take_requests()), unfinished()), (8 << 20, 0));
    bed.aws(&format!("s3 cp --recursive s3://store/prefix/files/uploads {}", project.path("back").display()));
    let stored = walkdir::WalkDir::new(project.path("back")).into_iter().last().unwrap().unwrap();
    assert!(std::fs::read(stored.path()).unwrap() == noise(1, 24 << 20));

    // Someone else's upload is none of gpuplan's business.
    bed.aws("s3api create-multipart-upload --bucket store --key prefix/files/uploads/theirs");
    for (seed, command) in [(2, "apply --yes"), (3, "destroy --yes"), (4, "destroy --yes --purge")] {
        kill_after_two_parts(seed);
        assert_eq!(unfinished(), 2);
        project.write("data/large.bin", "small");
        project.run(command).exits(0);
        assert_eq!(unfinished(), 1, "{command}");
    }
}

fn unfinished_keys(bed: &Bed) -> Vec<String> {
    let listed = bed.aws("s3api list-multipart-uploads --bucket store --query Uploads[].Key");
    serde_json::from_str::<Option<_>>(&listed).unwrap().unwrap_or_default()
}

const LARGE_OUTPUT: &str = r#"
    version = 1
    name = "large"
    store = "s3://store/prefix"
    [jobs.make]
    kind = "command"
    command = ["sh", "-c", "head -c 20000000 /dev/zero > {{jobs.make.output}}/large.bin"]
"#;

#[test]
fn the_parts_of_a_killed_publish_are_aborted() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(LARGE_OUTPUT));
    bed.aws("s3 mb s3://store");
    project.set("store", "");
    project.set("jobs/make/publish", "'s3://store/latest'");
    bed.kill_at(&project, "apply --yes", json!({ "operation": "UploadPart" }), 1).unwrap();
    assert_eq!(unfinished_keys(&bed), ["latest/large.bin"]);
    project.apply();
    assert!(unfinished_keys(&bed).is_empty());
    assert!(bed.aws("s3 ls s3://store/latest/").contains("20000000 large.bin"));
}

#[test]
fn a_jobs_parts_are_aborted_once_it_has_ended() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(LARGE_OUTPUT));
    project.set("jobs/make/command", "['sleep', '600']");
    project.run("apply --yes --detach").exits(0);
    let listed =
        bed.aws("s3api list-objects-v2 --bucket store --prefix prefix/large/runs/make/ --query Contents[].Key");
    let claim = listed.split('"').find(|key| key.ends_with("claim.json")).unwrap();
    let checkpoints: serde_json::Value =
        serde_json::from_str(&bed.aws(&format!("s3 cp s3://store/{claim} -"))).unwrap();
    let keys = [
        format!("{}/1/state.pt", checkpoints["checkpoints"].as_str().unwrap().strip_prefix("s3://store/").unwrap()),
        claim.replace("/runs/", "/outputs/").replace("claim.json", "model.pt"),
        "prefix/large/outputs/theirs.bin".to_owned(),
    ];
    keys.iter().for_each(|key| drop(bed.aws(&format!("s3api create-multipart-upload --bucket store --key {key}"))));
    let left = || Vec::from_iter(keys.iter().filter(|key| unfinished_keys(&bed).contains(key)).cloned());

    project.write("other.txt", "other");
    project.set("artifacts/other/source", "'other.txt'");
    project.run("apply --yes --detach").exits(0).says("uploaded");
    assert_eq!(left(), keys);
    bed.fault(json!({ "operation": "AbortMultipartUpload", "key_contains": "state.pt", "deny": true }));
    project.run("destroy --yes").exits(0).says("may be left").says("state.pt");
    assert_eq!(left(), [keys[0].as_str(), &keys[2]]);
    project.run("destroy --yes --purge").exits(0);
    assert_eq!(left(), keys[2..]);
}

#[test]
fn a_file_that_changes_after_the_plan_is_not_uploaded() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    bed.aws("s3 mb s3://store");
    // The files have been fingerprinted by the time of any listing, and the fifth comes before any upload.
    bed.fault(json!({ "operation": "ListObjectsV2", "skip": 4, "delay_seconds": 4 }));
    let apply = project.spawn("apply --yes");
    let mut listings = 0;
    eventually("the files are fingerprinted", || {
        listings += count(&bed.take_requests(), "ListObjectsV2");
        listings > 0
    });
    project.write("data/a.bin", noise(9, 1000));
    Ran::from(apply.wait_with_output().unwrap()).exits(1).says("a.bin changed after the plan was made");
    assert!(!bed.aws("s3 ls --recursive s3://store").contains("a.bin"));
}

#[test]
fn a_local_job_uses_an_s3_store_and_follows_a_remote_input() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(&format!("store = 's3://store'\n{TRAIN}")));
    bed.aws("s3 mb s3://store");
    project.set("jobs/fit/data", "'s3://store/inp*/*.csv'");
    project.set("jobs/fit/publish", "'model.json'");
    project.run("plan").exits(1).says("there is nothing at s3://store");

    let upload = || bed.aws(&format!("s3 cp {} s3://store/input/train.csv", project.path("train.csv").display()));
    upload();
    project.apply();
    assert_eq!(bed.object(&project.output("fit")["model"]), project.read("model.json").trim_end());
    project.assert_settled();
    project.write("train.csv", project.read("train.csv") + "1,red,0\n");
    upload();
    assert_eq!(project.changes(), ["run jobs.fit"]);
}

#[test]
fn a_local_job_that_ends_while_the_store_fails_does_not_run_again() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(&format!("store = 's3://store'\n{TRAIN}")));
    // More failures than the SDK's own retries.
    bed.fault(json!({ "key_contains": "model.json", "code": "InternalError", "status": 500, "count": 6 }));
    bed.fault(json!({ "operation": "PutObject", "key_contains": "succeeded.json", "deny": true }));
    project.run("apply --yes --detach").exits(0);
    project.await_status("fit", "succeeded");
    assert!(!bed.aws("s3 ls --recursive s3://store").contains("succeeded.json"));
    project.assert_settled();
    project.apply();
    assert!(bed.aws("s3 ls --recursive s3://store").contains("succeeded.json"));
    assert!(bed.object(&project.output("fit")["model"]).contains("gradient_booster"));
}

#[test]
fn a_request_that_is_never_answered_is_sent_again() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    project.apply();
    bed.fault(json!({ "operation": "ListObjectsV2", "stall": true }));
    project.assert_settled();
    assert!(bed.take_requests().iter().any(|request| request["is_stalled"] == true));
}

#[test]
fn a_denied_read_never_counts_as_absent() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    project.apply();
    bed.fault(json!({ "operation": "ListObjectsV2", "code": "AccessDenied", "status": 403, "count": 100 }));
    let ran = project.run("plan --format json").exits(1).says("AccessDenied");
    assert_eq!((ran.diagnostics(), ran.changes()), (vec!["null read-failed".to_owned()], vec![]));
}

#[test]
fn a_lost_reply_does_not_lock_an_apply_out_of_its_own_lock() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    bed.fault(json!({ "operation": "PutObject", "key_contains": "lock.json", "drop_reply": true }));
    project.apply();
    assert!(!bed.aws("s3 ls --recursive s3://store").contains("lock.json"));
}

#[test]
fn what_a_failed_upload_left_at_a_destination_is_still_gpuplans_to_delete() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_with_files(&bed);
    project.set("artifacts/data/destination", "'s3://store/data'");
    bed.fault(json!({ "operation": "PutObject", "key_contains": "deep/", "code": "AccessDenied", "status": 403, "delay_seconds": 2 }));
    project.run("apply --yes").exits(1);
    std::fs::remove_file(project.path("data/a.bin")).unwrap();
    project.apply().says("delete 1 file");
    assert!(!bed.aws("s3 ls --recursive s3://store/data").contains("a.bin"));

    bed.aws(&format!("s3 cp {} s3://store/data/theirs.csv", project.path("train.csv").display()));
    project.write("data/a.csv", project.read("train.csv"));
    project.set("jobs/fit", "{ kind = 'train', data = '{{artifacts.data}}', label = 'y' }");
    project.run("plan").exits(0).says("warning[unfingerprinted-input]").says("theirs.csv");
}

#[test]
fn train_reads_s3_with_a_profile_from_the_standard_chain() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new("")).with_env("AWS_PROFILE", "ml");
    bed.aws("s3 mb s3://store");
    bed.aws(&format!("s3 cp {} s3://store/train.csv", project.path("train.csv").display()));
    let profile = format!("[ml]\naws_access_key_id = AKIA{}\naws_secret_access_key = secret\n", bed.account);
    project.write("home/.aws/credentials", profile);
    let mut train = project.command("train --data s3://store/train.csv --label y --model m.json --format json");
    train.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    assert_eq!(Ran::from(train.output().unwrap()).exits(0).json()["rows"], 200);
}
