//! What `publish` and uploads may overwrite or delete.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::local::TRAIN;
use crate::mistakes::check;
use crate::support::{Bed, Project, repository};
use fixtures::blueprints::{CLUSTER, EMR};

const TABLE: &str = r#"
version = 1
name = "tables"
vars.run = 1

[jobs.etl]
kind = "spark"
application = "etl.py"
args = ["{{jobs.etl.output}}", "{{vars.run}}"]
publish = "table"
"#;

/// Like Spark, it names its parts anew in each run.
const WRITE_PARTS: &str = r#"mkdir -p "$1"; echo "run $2" > "$1/part-$2.csv"; touch "$1/_SUCCESS"
"#;

fn table() -> Project {
    let project = Project::new(TABLE).with_shell_for_spark();
    project.write("etl.py", WRITE_PARTS);
    project
}

fn names(project: &Project, folder: &str) -> Vec<String> {
    let entries = project.path(folder).read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// The value of a field of the plan's last change.
fn field(plan: &Value, path: &str) -> Value {
    let fields = plan["changes"].as_array().unwrap().last().unwrap()["fields"].as_array().unwrap();
    fields.iter().find(|field| field["path"] == path).map_or(Value::Null, |field| field["after"].clone())
}

#[test]
fn a_table_holds_one_result_after_a_purge_a_new_name_or_a_new_environment() {
    let project = table();
    project.apply();
    project.write("table/.DS_Store", "a desktop's");
    project.assert_settled();
    project.run("apply --yes --var run=2").exits(0);
    assert_eq!(names(&project, "table"), [".DS_Store", "_SUCCESS", "part-2.csv"]);

    let take_over = |run: u32, options: &str| {
        let (options, old) = (format!("--var run={run} {options}"), format!("part-{}.csv", run - 1));
        for command in ["plan", "apply --yes"] {
            project.run(&format!("{command} {options}")).exits(1).says("foreign-files").says(&old).says("--take-over");
        }
        assert_eq!(names(&project, "table"), [".DS_Store", "_SUCCESS", &old]);
        let plan = project.run(&format!("plan --take-over --format json {options}")).exits(0).json();
        assert_eq!(field(&plan, "deletes"), json!(["_SUCCESS", old]));
        project.run(&format!("apply --yes --take-over {options}")).exits(0).says(&old);
        assert_eq!(names(&project, "table"), [".DS_Store", "_SUCCESS", &format!("part-{run}.csv")]);
        project.run(&format!("plan --detailed-exitcode {options}")).exits(0);
    };
    project.run("destroy --purge --yes").exits(0);
    take_over(3, "");
    project.set("name", "'renamed'");
    take_over(4, "");
    project.set("environments/prod", "{}");
    take_over(5, "--env prod");

    project.write("table/stray.csv", "theirs");
    project.run("plan --var run=5 --env prod").exits(1).says("stray.csv");
}

#[test]
fn a_saved_plan_takes_over_only_the_files_that_it_names() {
    let project = table();
    project.write("table/old.csv", "theirs");
    project.run("plan --out plan.json").exits(1);
    assert!(!project.path("plan.json").exists());
    project.run("plan --take-over --out plan.json").exits(0).says(r#"deletes = ["old.csv"]"#);

    project.write("table/new.csv", "theirs");
    project.run("apply plan.json --take-over").exits(4).says("stale");
    fs::remove_file(project.path("table/new.csv")).unwrap();
    project.run("apply plan.json").exits(0);
    assert_eq!(names(&project, "table"), ["_SUCCESS", "part-1.csv"]);
}

#[test]
fn files_that_are_written_while_the_job_runs_are_not_taken_over() {
    for name in ["named.csv", "part-1.csv", "other.csv"] {
        let project = table();
        project.write("table/named.csv", "old");
        project.write("etl.py", format!("{WRITE_PARTS}echo theirs > table/{name}"));
        project.run("apply --yes --take-over").exits(1).says(name).says("after the plan was made");
        assert_eq!(project.read(&format!("table/{name}")), "theirs\n");
        assert!(project.path("table/named.csv").exists() && !project.path("table/_SUCCESS").exists());
    }
}

#[test]
fn nothing_is_published_through_a_link_within_the_folder() {
    let project = table();
    project.write("etl.py", r#"mkdir -p "$1/day=1"; echo ours > "$1/day=1/rows.csv""#);
    project.write("elsewhere/rows.csv", "theirs");
    fs::create_dir(project.path("table")).unwrap();
    symlink("../elsewhere", project.path("table/day=1")).unwrap();
    project.run("apply --yes --take-over").exits(1).says("symbolic link");
    assert_eq!(project.read("elsewhere/rows.csv"), "theirs");
}

#[test]
fn a_model_is_the_stacks_own_in_a_copied_checkout_but_not_once_edited_or_without_its_store() {
    let first = Project::new(TRAIN);
    first.set("jobs/fit/publish", "'prod.json'");
    first.write("prod.json", "precious");
    first.run("apply --yes").exits(1).says("prod.json").says("--take-over");
    assert_eq!(first.read("prod.json"), "precious");
    first.run("apply --yes --take-over").exits(0).says(r#"overwrites = ["prod.json"]"#);

    let copy = Project::empty();
    copy.copy_in(&first.path(""), "");
    copy.set("jobs/fit/rounds", "4");
    copy.apply();
    assert_ne!(copy.read("prod.json"), first.read("prod.json"));

    copy.write("prod.json", copy.read("prod.json").replacen("learner", "LEARNER", 1));
    copy.run("plan").exits(1).says("foreign-files");
    fs::remove_dir_all(first.path(".gpuplan")).unwrap();
    first.run("plan").exits(1).says("foreign-files");
}

#[test]
fn nothing_that_gpuplan_reads_can_be_taken_over() {
    let project = Project::new(&format!("store = 'store'\n{TRAIN}"));
    project.write("vars.toml", "");
    project.write("policy.toml", "");
    project.write("deep/er/keep", "");
    project.write("data/rows.csv", "");
    project.write("outside/more.csv", "");
    project.set("artifacts/data/source", "'data'");
    for (link, target) in [("here", "."), ("alias", "train.csv"), ("down", "deep/er"), ("data/more", "../outside")] {
        symlink(target, project.path(link)).unwrap();
    }
    let other_stack = "here/store/other.prod/runs/fit/current.json";
    let files = ["gpuplan.toml", "here/gpuplan.toml", "down/../../gpuplan.toml", "vars.toml", "policy.toml"];
    let inputs = ["alias", "here/train.csv", "here/data/new.json", "outside/more.csv", "outside/new.json"];
    for place in files.into_iter().chain(inputs).chain(["here/store/small/model.json", other_stack]) {
        project.set("jobs/fit/publish", &format!("'{place}'"));
        let refused = project.run("apply --yes --take-over --var-file vars.toml --policy policy.toml");
        refused.exits(1).says("error[bad-destination]");
    }
    project.set("jobs/fit/publish", "'store/small.json'");
    project.run("plan").exits(0);

    let train = "[jobs.fit]\nkind = 'train'\ndata = 's3://data/in/*/*.csv'\nlabel = 'y'\n";
    let spark = "[jobs.etl]\nkind = 'spark'\napplication = 'app.jar'\nargs = ['{{jobs.etl.output}}']\n";
    let script = "bootstrap = ['s3://data/setup/run.sh']\n";
    for place in ["s3://data/setup", "s3://data/in/new", "s3://bucket/p"] {
        check(&[EMR, CLUSTER, script, train, spark, &format!("publish = '{place}' #! bad-destination")]);
    }
}

#[test]
fn a_template_or_a_certificate_cannot_be_published_over() {
    let project = Project::new(TRAIN);
    project.set("store", "'s3://store/gpuplan'");
    project.set("s3", "{ endpoint = 'https://localhost:9000', ca_file = 'ca.pem' }");
    project.set(
        "kubernetes",
        "{ namespace = 'ml', trainer_image = 'trainer:1', volcano.pod_group_template = 'group.yaml' }",
    );
    project.set("jobs/fit/worker/pod_template", "'pod.yaml'");
    for file in ["ca.pem", "group.yaml", "pod.yaml"] {
        project.write(file, "{}");
        project.set("jobs/fit/publish", &format!("'{file}'"));
        project.run("validate").exits(1).says("error[bad-destination]");
    }
    project.set("jobs/fit/publish", "'model.json'");
    assert!(!project.run("validate --format json").diagnostics().concat().contains("bad-destination"));
}

#[test]
fn a_folder_that_holds_an_input_or_another_stack_cannot_be_taken_over() {
    let project = table();
    project.apply();
    project.set("name", "'other'");
    project.write("in/deep/rows.csv", "");
    project.set("artifacts/rows", "{ source = 'in', include = ['**/*.csv'] }");
    for place in [".", "train.csv", "in/deep", ".gpuplan", ".gpuplan/tables", ".gpuplan/tables/outputs"] {
        project.set("jobs/etl/publish", &format!("'{place}'"));
        project.run("apply --yes --take-over").exits(1).says("error[bad-destination]");
    }
}

#[test]
fn a_store_within_a_source_is_left_out_of_it() {
    for (store, source) in [("store", "."), (".", "."), ("link/store", "."), ("real/store", "link")] {
        let project = Project::new("version = 1\nname = 'files'\n[environments.a]\n[environments.b]");
        project.write("real/store/notes.txt", "the user's own");
        symlink("real", project.path("link")).unwrap();
        project.set("store", &format!("'{store}'"));
        project.set("artifacts/all/source", &format!("'{source}'"));
        for environment in ["a", "b"] {
            project.run(&format!("apply --yes --env {environment}")).exits(0);
        }
        project.run("plan --detailed-exitcode --env a").exits(0);
        project.write("real/store/notes.txt", "edited");
        project.run("plan --detailed-exitcode --env a").exits(2);
    }
}

fn uploading(bed: &Bed) -> Project {
    let blueprint = "version = 1\nname = 'files'\nstore = 's3://store/prefix'\n\
                     artifacts.data = { source = 'data', destination = 's3://store/shared' }";
    let project = bed.host(Project::new(blueprint));
    project.write("data/a.csv", "ours");
    project.write("data/b.csv", "more");
    project.write("theirs", "them");
    bed.aws("s3 mb s3://store");
    project
}

fn put_theirs(bed: &Bed, project: &Project, key: &str) {
    bed.aws(&format!("s3 cp {} s3://store/{key}", project.path("theirs").display()));
}

fn keys(bed: &Bed, prefix: &str) -> String {
    bed.aws(&format!("s3api list-objects-v2 --bucket store --prefix {prefix} --query Contents[].Key --output text"))
}

#[test]
fn an_upload_that_failed_gives_no_right_to_delete() {
    let Some(bed) = Bed::inert() else { return };
    let project = uploading(&bed);
    put_theirs(&bed, &project, "shared/a.csv");
    assert_eq!(field(&project.plan(), "overwrites"), json!(["a.csv"]));
    bed.fault(json!({ "operation": "PutObject", "key_contains": "shared/", "deny": true, "count": 100 }));
    project.run("apply --yes").exits(1);
    bed.heal();
    put_theirs(&bed, &project, "shared/b.csv");

    fs::remove_dir_all(project.path("data")).unwrap();
    project.write("data/c.csv", "ours");
    project.apply();
    assert_eq!(keys(&bed, "shared"), "shared/a.csv\tshared/b.csv\tshared/c.csv");
}

#[test]
fn environments_that_share_a_destination_name_what_they_overwrite() {
    let Some(bed) = Bed::inert() else { return };
    let project = uploading(&bed);
    project.set("environments", "{ dev = {}, prod = {} }");
    project.run("apply --yes --env prod").exits(0);
    project.write("data/a.csv", "dev's");
    project.run("apply --yes --env dev").exits(0).says(r#"overwrites = ["a.csv", "b.csv"]"#);
    assert_eq!(bed.object(&json!("s3://store/shared/a.csv")), "dev's");

    project.set("artifacts/data/destination", "'s3://store/prefix/files.prod'");
    project.run("plan --env dev").exits(1).says("is part of the store");
}

/// It publishes to a folder in S3 that has someone else's `old.csv`.
fn table_over_theirs(bed: &Bed) -> Project {
    let project = bed.host(table());
    project.set("jobs/etl/publish", "'s3://store/table'");
    project.write("theirs", "other\n");
    bed.aws("s3 mb s3://store");
    put_theirs(bed, &project, "table/old.csv");
    project
}

#[test]
fn a_publish_that_failed_deletes_nothing_and_what_it_wrote_is_the_stacks_own() {
    let Some(bed) = Bed::inert() else { return };
    let project = table_over_theirs(&bed);
    // The part has arrived by the time that this is refused.
    bed.fault(json!({ "operation": "PutObject", "key_contains": "table/_SUCCESS", "deny": true, "delay_seconds": 2 }));
    project.run("apply --yes --take-over").exits(1);
    assert_eq!(keys(&bed, "table"), "table/old.csv\ttable/part-1.csv");
    assert_eq!(field(&project.run("plan --take-over --format json").json(), "deletes"), json!(["old.csv"]));

    put_theirs(&bed, &project, "table/part-1.csv");
    project.run("plan").exits(1).says("old.csv, part-1.csv");
}

#[test]
fn a_table_is_not_marked_as_whole_before_its_parts_are_published() {
    let Some(bed) = Bed::inert() else { return };
    let project = table_over_theirs(&bed);
    bed.fault(json!({ "operation": "PutObject", "key_contains": "table/part-1", "deny": true, "delay_seconds": 2 }));
    project.run("apply --yes --take-over").exits(1);
    assert_eq!(keys(&bed, "table"), "table/old.csv");
}

#[test]
fn files_that_a_job_is_given_as_a_uri_cannot_be_taken_over() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(table());
    project.set("jobs/etl/publish", "'s3://store/table'");
    bed.aws("s3 mb s3://store");
    bed.aws(&format!("s3 cp {} s3://store/table/raw/rows.csv", project.path("train.csv").display()));
    let reader = "kind = 'spark', application = 'etl.py', args = ['--in=s3://store/table/raw']";
    project.set("jobs/read", &format!("{{ {reader} }}"));
    project.run("plan --take-over").exits(1).says("files that `read` is given to read: raw/rows.csv");
    project.set("jobs/read/after", "['etl']");
    project.run("plan --take-over").exits(0);
}

#[test]
fn files_that_a_job_is_given_as_a_path_cannot_be_taken_over() {
    let project = table();
    project.write("table/raw/rows.csv", "theirs");
    symlink("table", project.path("data")).unwrap();
    let absolute = format!("file://{}", project.path("table").display());
    for (argument, status) in [
        ("table", 1),
        ("data/raw", 1),
        ("--in=./table/raw/*.csv", 1),
        (&absolute, 1),
        ("table/*.json", 0),
        ("", 0),
        (".", 0),
        ("--columns=*", 0),
    ] {
        project.set("jobs/etl/args", &format!("['{{{{jobs.etl.output}}}}/', '{argument}']"));
        let plan = project.run("plan --take-over").exits(status);
        if status == 1 {
            plan.says("is given to read: raw/rows.csv");
        }
    }
    project.set("jobs/etl/args", "['{{jobs.etl.output}}/', 'table']");
    project.set("jobs/etl/publish", "'data'");
    project.run("plan --take-over").exits(1).says("is given to read: raw/rows.csv");
}

#[test]
fn a_published_file_can_become_a_folder_and_back() {
    let project = table();
    let publish = |path: &str| {
        project.write("etl.py", format!(r#"mkdir -p "$(dirname "$1/{path}")"; echo {path} > "$1/{path}""#));
        project.run("apply --yes --rerun etl").exits(0);
        assert_eq!(project.read(&format!("table/{path}")), format!("{path}\n"));
        project.assert_settled();
    };
    publish("model");
    publish("model/deep/part");
    project.write("table/model/.git/HEAD", "theirs");
    project.write("etl.py", r#"mkdir -p "$1"; touch "$1/model""#);
    project.run("apply --yes").exits(1).says("is in the way");
    assert!(project.path("table/model/deep/part").exists());
    fs::remove_dir_all(project.path("table/model/.git")).unwrap();
    publish("model");
}

#[test]
fn receipts_of_uploads_that_were_cut_short_open_in_each_version() {
    let Some(bed) = Bed::inert() else { return };
    let project = uploading(&bed);
    project.apply();
    fs::remove_file(project.path("data/a.csv")).unwrap();
    let receipt = format!("s3://store/{}", keys(&bed, "prefix/files/receipts"));
    // Version 1 does not say what was being sent, so the file may be anyone's.
    for (version, deletes) in [("v1", false), ("v2", true)] {
        let sample = repository("tests/samples").join(version).join("interrupted-receipt.json");
        bed.aws(&format!("s3 cp {} {receipt}", sample.display()));
        assert_eq!(project.run("plan").exits(0).stdout.contains("delete 1 file"), deletes, "{version}");
    }
}
