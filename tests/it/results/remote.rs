//! Inputs in S3, which anyone can write at any time.

use std::time::Duration;

use serde_json::json;

use super::{FIT, runs};
use crate::support::{Bed, Project, Ran, eventually};

/// `fit` waits for `gate`, which waits for the file `open`.
fn gated() -> Option<(Bed, Project)> {
    let bed = Bed::inert()?;
    let project = bed.host(Project::new(FIT).with_shell_for_spark());
    project.write("gate.py", "until [ -e open ]; do sleep 0.05; done");
    project.write("short.csv", "size,colour,y\n1,red,0\n2,red,1\n");
    project.set("jobs/gate", "{ kind = 'spark', application = 'gate.py' }");
    project.set("jobs/fit/after", "['gate']");
    bed.aws("s3 mb s3://data");
    Some((bed, project))
}

fn put(bed: &Bed, project: &Project, file: &str, key: &str) {
    bed.aws(&format!("s3 cp {} s3://data/{key}", project.path(file).display()));
}

/// S3's times have whole seconds.
fn next_second() {
    std::thread::sleep(Duration::from_secs(1));
}

#[test]
fn a_job_does_not_start_on_another_version_than_was_planned() {
    for is_destination in [false, true] {
        let Some((bed, project)) = gated() else { return };
        if is_destination {
            project.set("artifacts/t", "{ source = 'train.csv', destination = 's3://data/t.csv' }");
            project.set("jobs/fit/data", "'{{artifacts.t}}'");
        } else {
            put(&bed, &project, "train.csv", "t.csv");
            project.set("jobs/fit/data", "'s3://data/t.csv'");
        }
        project.run("apply --yes --detach").exits(0);
        put(&bed, &project, "short.csv", "t.csv");
        project.write("open", "");
        project.await_status("fit", "failed");
        assert_eq!(project.output("fit")["reason"], "s3://data/t.csv changed after the plan was made: apply again");

        put(&bed, &project, "train.csv", "t.csv");
        project.apply();
        project.run("logs fit").says("200 rows");
        project.assert_settled();
        // Once a result is verified, whoever shares the destination cannot undo it.
        put(&bed, &project, if is_destination { "short.csv" } else { "train.csv" }, "t.csv");
        assert_eq!(runs(&project), [""; 0]);
    }
}

const ON_EMR: &str = r#"
version = 1
name = "s"
store = "s3://store/g"
emr = { region = "us-east-1", release = "emr-7.14.0", primary.instance_type = "m5.xlarge" }
artifacts.rows.source = "s3://data/rows"
jobs.first = { kind = "spark", application = "app.jar", args = ["{{artifacts.rows}}"] }
jobs.second = { kind = "spark", application = "app.jar", after = ["first"] }
"#;

fn on_emr() -> Option<(Bed, Project)> {
    let bed = Bed::inert()?;
    let project = bed.host(Project::new(ON_EMR));
    bed.aws("s3 mb s3://data");
    put(&bed, &project, "train.csv", "rows/a");
    Some((bed, project))
}

#[test]
fn a_success_on_an_input_that_was_replaced_and_put_back_does_not_count_nor_do_those_after_it() {
    let Some((bed, project)) = on_emr() else { return };
    let apply = project.spawn("apply --yes");
    eventually("the cluster exists", || !bed.clusters().is_empty());
    next_second();
    put(&bed, &project, "app.jar", "rows/a");
    put(&bed, &project, "train.csv", "rows/a");
    assert_eq!(runs(&project)[0], "first: s3://data/rows has been written since attempt 1 was planned");
    bed.configure(json!({ "inert_step_seconds": 0.1 }));
    let ran = Ran::from(apply.wait_with_output().unwrap()).exits(3);
    ran.says("s3://data/rows changed after the plan was made")
        .says("it ran after `first`, whose success does not count");
    assert_eq!(runs(&project).len(), 2);
    project.apply();
    project.assert_settled();
}

#[test]
fn with_no_client_a_change_is_placed_by_its_time() {
    let Some((bed, project)) = on_emr() else { return };
    bed.configure(json!({ "inert_step_seconds": 0.1 }));
    project.set("jobs/second/args", "['--in=s3://data/more']");
    put(&bed, &project, "train.csv", "more/a");
    project.run("apply --yes --detach").exits(0);
    project.await_status("second", "succeeded");
    assert_eq!(runs(&project), [""; 0]);
    next_second();
    put(&bed, &project, "app.jar", "more/a");
    assert_eq!(runs(&project), ["second: s3://data/more changed after attempt 1"]);
    put(&bed, &project, "train.csv", "rows/a");
    assert!(runs(&project)[0].starts_with("first: attempt 1 ended unwatched"));
}

#[test]
fn uris_in_arguments_are_followed_and_a_pipeline_settles_in_one_apply() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(FIT).with_shell_for_spark());
    let aws = std::env::var("GPUPLAN_BED_AWS").unwrap();
    let project = project.with_env("GPUPLAN_BED_PYTHON", &std::env::var("GPUPLAN_BED_PYTHON").unwrap());
    let project = project.with_env("GPUPLAN_BED_URL", &bed.url);
    project.write("etl.py", format!("{aws} s3 cp $1/a.csv $2/part-$RANDOM.csv"));
    project.set("jobs/etl", "{ kind = 'spark', application = 'etl.py', args = ['s3://data/raw', 's3://data/clean'] }");
    project.set("jobs/fit/data", "'s3://data/clean'");
    project.set("jobs/fit/after", "['etl']");
    bed.aws("s3 mb s3://data");
    put(&bed, &project, "train.csv", "raw/a.csv");
    project.apply();
    project.assert_settled();

    put(&bed, &project, "app.jar", "raw/_SUCCESS");
    project.assert_settled();
    project.write("train.csv", project.read("train.csv") + "1,red,0\n");
    put(&bed, &project, "train.csv", "raw/a.csv");
    assert_eq!(runs(&project)[0], "etl: s3://data/raw changed after attempt 1");
    project.apply();
    project.assert_settled();
    assert!(!project.run("plan").stdout.contains("while it ran"));

    bed.aws("s3 rm --recursive s3://data/clean");
    assert_eq!(runs(&project)[0], "etl: s3://data/clean changed after attempt 2");
    // A later job that clears up after the others does not bring them back.
    project.write("tidy.py", format!("{aws} s3 rm --recursive $1"));
    project
        .set("jobs/tidy", "{ kind = 'spark', application = 'tidy.py', args = ['s3://data/clean'], after = ['fit'] }");
    project.apply();
    project.assert_settled();
}

#[test]
fn a_destination_named_by_its_uri_counts_as_the_artifact() {
    let Some((bed, project)) = on_emr() else { return };
    bed.configure(json!({ "inert_step_seconds": 0.1 }));
    project.write("sent/a.csv", "1");
    project.set("artifacts/sent", "{ source = 'sent', destination = 's3://data/sent' }");
    project.set("jobs/second/args", "['s3://data/sent/a.csv', 's3://data/sent/out', 'gs://elsewhere/x']");
    project.apply();
    project.run("plan").exits(0).says("Nothing to do").says("whether gs://elsewhere/x changes");
    project.write("sent/a.csv", "2");
    assert_eq!(runs(&project), ["second: artifacts.sent changed"]);
    project.write("sent/a.csv", "1");
    put(&bed, &project, "train.csv", "sent/theirs.csv");
    assert_eq!(runs(&project), ["second: artifacts.sent.other_files changed"]);
}

#[test]
fn a_job_may_write_below_its_source_and_each_month_is_made_once() {
    let Some(bed) = Bed::inert() else { return };
    let blueprint = "version = 1\nname = 's'\nvars.month = 11\nartifacts.lake.source = 's3://data/lake'\n\
        [jobs.etl]\nkind = 'spark'\napplication = 'etl.py'\nargs = ['{{artifacts.lake}}/a.csv', 's3://data/out/{{vars.month}}']";
    let project = bed.host(Project::new(blueprint).with_shell_for_spark());
    let project = project.with_env("GPUPLAN_BED_PYTHON", &std::env::var("GPUPLAN_BED_PYTHON").unwrap());
    let project = project.with_env("GPUPLAN_BED_URL", &bed.url);
    project.write("etl.py", format!("{} s3 cp $1 $2/part$3", std::env::var("GPUPLAN_BED_AWS").unwrap()));
    bed.aws("s3 mb s3://data");
    put(&bed, &project, "train.csv", "lake/a.csv");
    project.apply();
    project.run("apply --yes --var month=12").exits(0);
    project.assert_settled();

    // These two attempts write to one folder, so the second spoils the result of the first.
    project.set("jobs/etl/args", "['{{artifacts.lake}}/a.csv', 's3://data/both', '{{vars.month}}']");
    project.apply();
    next_second();
    project.run("apply --yes --var month=12").exits(0);
    assert_eq!(runs(&project), ["etl: s3://data/both changed after attempt 3"]);

    project.set("jobs/etl/args", "['{{artifacts.lake}}/a.csv', 's3://data/lake/out']");
    project.apply();
    project.assert_settled();
    project.set("jobs/etl/args", "['{{artifacts.lake}}/a.csv', '{{artifacts.lake}}/more']");
    project.run("apply --yes").exits(3).says("if the job writes there, move its output");
}

#[test]
fn no_job_reads_another_environments_files_with_its_own() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(FIT));
    project.write("prod/p.csv", project.read("train.csv"));
    project.write("dev/d.csv", project.read("train.csv"));
    project.set("artifacts/rows", "{ source = 'prod', destination = 's3://data/rows' }");
    project.set("jobs/fit/data", "'{{artifacts.rows}}'");
    project.set("environments", "{ prod = {}, dev = { artifacts.rows.source = 'dev' } }");
    bed.aws("s3 mb s3://data");
    project.run("apply --yes --env dev").exits(0);
    project.run("apply --yes --env prod").exits(1).says("what another stack has uploaded there, such as d.csv");
}

#[test]
fn a_plan_says_that_a_uri_which_may_be_an_input_changed_under_its_job() {
    let Some((bed, project)) = gated() else { return };
    put(&bed, &project, "train.csv", "events/a.csv");
    project.write("gate.py", "touch started; until [ -e open ]; do sleep 0.05; done");
    project.set("jobs/gate/args", "['s3://data/events']");
    project.run("apply --yes --detach").exits(0);
    eventually("it has started", || project.path("started").exists());
    next_second();
    put(&bed, &project, "train.csv", "events/b.csv");
    project.write("open", "");
    project.apply();
    project.assert_settled();
    project.run("plan").says("that it was `gate` that changed s3://data/events while it ran");
}
