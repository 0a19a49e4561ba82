//! What a plan masks, no other command shows and no run record holds. `review/secrets.rs` has the plans themselves.

use std::fs;
use std::io::read_to_string;

use flate2::read::GzDecoder;
use serde_json::json;

use crate::mistakes::check;
use crate::support::{Bed, Project, Ran, repository};
use fixtures::blueprints::{LOCAL, TRAIN};

const BLUEPRINT: &str = r#"
version = 1
name = "s"
vars = { db_password = { required = true }, conn = { required = true }, pin = { secret = true } }

[jobs.app]
kind = "spark"
application = "app.py"
args = ["--db", "{{vars.db_password}}", "--depth=8"]
conf."spark.a" = "{{vars.pin}}"
env_vars.CONN = "{{vars.conn}}"
"#;

const GIVEN: &str = "--var db_password=swordfish --var conn=hunter2 --var pin=90210417";
const ROTATED: &str = "--var db_password=rotated --var conn=hunter2 --var pin=90210417";
const READERS: [&str; 8] = [
    "runs",
    "runs --format json",
    "status",
    "status --format json",
    "output --format json",
    "logs",
    "logs --format json",
    "report --out /dev/stdout",
];

fn project(application: &str) -> Project {
    let project = Project::new(BLUEPRINT).with_shell_for_spark();
    project.write("app.py", application);
    project
}

#[track_caller]
fn assert_clean(text: &str) {
    assert!(!["swordfish", "hunter2", "90210417", "rotated"].iter().any(|secret| text.contains(secret)), "{text}");
}

#[track_caller]
pub fn clean(ran: Ran) -> Ran {
    assert_clean(&format!("{}\n{}", ran.stdout, ran.stderr));
    ran
}

#[track_caller]
pub fn assert_folder_is_clean(project: &Project, folder: &str) {
    let entries = walkdir::WalkDir::new(project.path(folder)).into_iter().map(Result::unwrap);
    let files = Vec::from_iter(entries.filter(|entry| entry.file_type().is_file()));
    assert!(files.iter().any(|file| file.file_name() == "log.txt"));
    for file in &files {
        let content = fs::File::open(file.path()).unwrap();
        let is_packed = file.path().extension().is_some_and(|end| end == "gz");
        let text = if is_packed { read_to_string(GzDecoder::new(content)) } else { read_to_string(content) };
        assert_clean(&text.unwrap());
    }
}

#[test]
fn no_command_shows_a_secret_and_no_record_holds_one() {
    let project = project("echo \"ERROR java.lang.ClassNotFoundException: $2 $CONN\"; exit 1");
    clean(project.run(&format!("apply --yes {GIVEN}"))).exits(3).says("ClassNotFoundException: *** ***");
    assert_folder_is_clean(&project, ".gpuplan/s/runs");
    for command in READERS {
        clean(project.run(command)).exits(0);
    }
    clean(project.run(&format!("runs {ROTATED}"))).says(r#"args=["--db","***","--depth=8"]"#);
    clean(project.run(&format!("logs {ROTATED}"))).says("ClassNotFoundException: *** ***");
}

#[test]
fn a_plan_and_a_comparison_say_which_secret_changed() {
    let project = project("true");
    let hint = "--var 'db_password=***' --var 'conn=***' --var 'pin=***'";
    clean(project.run(&format!("apply --yes --detach {GIVEN}"))).exits(0).says(hint);
    project.run(&format!("apply {hint}")).exits(1).says("give its real value");
    project.run(&format!("apply --yes {GIVEN}")).exits(0);

    let plan = clean(project.run(&format!("plan --format json {ROTATED}"))).json();
    assert_eq!(plan["changes"][0]["reason"], "args changed");
    project
        .run(&format!("apply --yes {}", GIVEN.replace("hunter2", "rotated")))
        .exits(0)
        .says(": env_vars.CONN changed");
    let compared = clean(project.run("runs --compare 1 2 --format json")).json();
    assert_eq!(compared["parameters"], json!([{ "path": "env_vars.CONN", "before": "***", "after": "***" }]));
}

#[test]
fn a_secret_cannot_be_guessed_from_an_attempts_name() {
    let run = |project: &Project, variables: &str| {
        project.run(&format!("apply --yes {variables}")).exits(0);
        project.run(&format!("output app.run --raw {variables}")).exits(0).stdout.trim().to_owned()
    };
    // Whoever has the blueprint and the right guess gets another name.
    let [own, guessers] = [(); 2].map(|()| project("true"));
    [&own, &guessers].iter().for_each(|project| project.set("jobs/app/conf/spark.b", "'{{jobs.app.output}}_tmp'"));
    own.run(&format!("plan --out plan.json {GIVEN}")).exits(0);
    own.run(&format!("apply plan.json {GIVEN}")).exits(0);
    let first = run(&own, GIVEN);
    assert_ne!(first, run(&guessers, GIVEN));

    assert!(run(&own, ROTATED).starts_with("2-"));
    assert_eq!(run(&own, GIVEN), first);
    own.run(&format!("plan --out plan.json --rerun app {GIVEN}")).exits(0);
    own.run(&format!("apply plan.json {GIVEN}")).exits(0);
    assert_eq!(run(&own, GIVEN), first.replacen('1', "3", 1));
}

#[test]
fn a_job_does_not_run_again_when_another_gains_or_loses_a_secret() {
    let project = Project::new(LOCAL);
    let job = &format!("{{ kind = 'command', command = ['test', '!', '-e', '{}'] }}", project.path("broken").display());
    project.set("jobs/plain", job);
    project.apply();
    project.set("jobs/salted", job);
    project.set("jobs/other", "{ kind = 'command', command = ['true'], env_vars.TOKEN = 'hunter2' }");
    assert_eq!(project.changes(), ["run jobs.salted", "run jobs.other"]);
    project.apply();
    project.write("broken", "");
    project.run("apply --yes --rerun plain").exits(3);
    assert_eq!(project.output("plain")["status"], "failed");
    project.set("jobs/other", "");
    project.assert_settled();
}

#[test]
fn version_1_records_are_masked_when_they_are_shown_and_its_plan_applies() {
    let project = Project::new("").with_shell_for_spark();
    project.copy_in(&repository("tests/samples/v1/secrets"), "");
    for command in READERS {
        let ran = clean(project.run(command)).exits(0);
        assert!(!ran.stdout.contains("1e055e5c"), "the digest of CONN is in {}", ran.stdout);
    }
    for variables in ["", "--var db_password=swordfish", "--var db_password=rotated"] {
        clean(project.run(&format!("runs {variables}"))).says(r#"args=["--db","***","--depth=8"]"#);
        clean(project.run(&format!("logs {variables}"))).says("logging in with ***");
    }
    assert_eq!(
        project.run("plan --format json --var db_password=swordfish").changes(),
        ["create artifacts.app.application"]
    );
    clean(project.run("plan --var db_password=rotated")).says("args and env_vars.CONN changed");

    fs::remove_dir_all(project.path("store")).unwrap();
    project.run("apply plan.json --var db_password=rotated").exits(4).says("the blueprint: `jobs.app` changed");
    project.run("apply plan.json --var db_password=swordfish").exits(0);
}

#[test]
fn a_mistake_does_not_quote_a_secret() {
    let project = project("");
    project.write("yaml.toml", "conn: hunter2\n");
    project.write("typo.toml", "con = 'hunter2'\n");
    for (arguments, advice) in [
        ("--var-file yaml.toml", "yaml.toml:1"),
        ("--var-file typo.toml", "did you mean `conn`?"),
        ("--var conn:hunter2", "invalid value 'conn:***'"),
        ("--var conn:hunter2==", "write NAME=VALUE"),
        ("--var hunter2", "write NAME=VALUE"),
        ("conn=hunter2", "write --var conn=VALUE"),
        ("gpuplan.toml conn=hunter2", "unexpected argument 'conn=***'"),
        ("gpuplan.toml --var conn= hunter2", "unexpected argument '***'"),
        ("--var conn= hunter2", "without a space"),
        ("--format password=hunter2", "invalid value 'password=***'"),
        ("--var pin=123", "too short to be masked"),
    ] {
        clean(project.run(&format!("plan --offline {arguments}"))).exits(1).says(advice);
        clean(project.run(&format!("validate {arguments}"))).exits(1);
    }
    project.set("name", "'{{vars.pin}}'");
    project.set("vars/conn", "{ secret = true, default = 1234 }");
    for command in ["validate", "validate --format json", "plan --destroy --format json", "status"] {
        clean(project.run(&format!("{command} {GIVEN}"))).exits(1);
    }
}

#[test]
fn a_declared_secret_stays_one_in_an_environment_and_a_slip_is_an_error() {
    let project = project("");
    project.set("environments", "{ dev = { vars.pin = 'swordfish' }, prod = {} }");
    let others = "--var db_password=abcd --var conn=efgh";
    clean(project.run(&format!("plan --env dev {others}"))).exits(0).says(r#"conf.spark.a = "***""#);
    project.run(&format!("plan --env prod {others}")).exits(1).says("`pin` needs a value");
    project.set("vars/pin", "{ secret = true, default = 'hunter2' }");
    clean(project.run(&format!("plan --env prod {others}"))).exits(0);
    for slip in [
        "{ required = true, secret = 'true' }",
        "{ required = true, secrets = true }",
        "{ secret = true, defualt = '' }",
    ] {
        project.set("vars/pin", slip);
        clean(project.run(&format!("validate --env prod {GIVEN}"))).exits(1).says("cannot be declared with");
    }
}

#[test]
fn render_masks_on_every_target() {
    let cluster = "{ region = 'us-east-1', release = 'emr-7.14.0', primary.instance_type = 'm5.xlarge', \
        core.instance_type = 'm5.xlarge', configurations.hive-site.ConnectionPassword = 'abc', \
        bootstrap = [{ script = 's3://store/b.sh', args = ['{{vars.pin}}', '--token', 'abc'] }] }";
    let short = regex::Regex::new(r"\babc\b").unwrap();
    for (target, table) in
        [("local", "{}"), ("emr", cluster), ("kubernetes", "{ namespace = 'ml', image = 'spark:3.5' }")]
    {
        let project = project("");
        project.set("store", if target == "local" { "'store'" } else { "'s3://store/gpuplan'" });
        project.set(target, table);
        project.set("jobs/app/deploy_mode", "'client'");
        project.set("jobs/app/env_vars/SHORT", "'abc'");
        project.set("jobs/app/conf/spark.c", "'s3://lake/{{vars.pin}}/table'");
        project.set("jobs/app/conf/spark.b.password", "'abc'");
        let awkward = GIVEN.replace("swordfish", r#"'it'\''s "$swordfish"'"#);
        for format in ["text", "json"] {
            let rendering =
                clean(project.run(&format!("render --format {format} {awkward}"))).exits(0).says("--depth=8");
            assert!(!short.is_match(&rendering.stdout), "{}", rendering.stdout);
        }
        project.run(&format!("render --show-secrets {GIVEN}")).exits(0).says("swordfish").says("hunter2");
    }
}

pub fn add_job_that_notes_a_secret(project: &Project) {
    let rows = String::from_iter((0..40).map(|row| format!("r{row},{row},{}\n", row % 2)));
    project.write("keyed.csv", format!("hunter2,x,y\n{rows}"));
    project.set(
        "jobs/fit",
        "{ kind = 'train', data = 'keyed.csv', label = 'y', rounds = 1, env_vars.CONN = '{{vars.conn}}' }",
    );
}

#[test]
fn the_trainers_notes_are_masked_before_they_are_stored() {
    let project = project("true");
    add_job_that_notes_a_secret(&project);
    clean(project.run(&format!("apply --yes {GIVEN}"))).exits(0).says("row index: `***`");
    assert_folder_is_clean(&project, ".gpuplan/s/runs");
}

#[test]
fn an_emr_node_masks_the_log_that_it_stores() {
    let Some(bed) = Bed::executing() else { return };
    let project = bed.host(Project::new(BLUEPRINT));
    project.set("store", "'s3://store/gpuplan'");
    project.set("emr", "{ region = 'us-east-1', release = 'emr-7.14.0', primary.instance_type = 'm5.xlarge' }");
    project.write("app.py", "import os, sys\nprint('got', sys.argv[2], os.environ['CONN'])\n");
    add_job_that_notes_a_secret(&project);
    clean(project.run(&format!("apply --yes {GIVEN}"))).exits(0).says("row index: `***`");
    project.run("logs app").exits(0).says("got *** ***");
    bed.aws(&format!("s3 sync s3://store/gpuplan/s/runs {}", project.path("copy").display()));
    assert_folder_is_clean(&project, "copy");
}

#[test]
fn a_declared_secret_cannot_be_part_of_a_place_that_is_printed() {
    let vars = "vars = { pin = { secret = true, default = 'hunter2' }, inner = 'a-{{vars.pin}}' }\n";
    check(&[LOCAL, vars, TRAIN, "publish = '{{vars.inner}}/model.json' #! bad-variable"]);
    check(&[LOCAL, vars, "store = '{{vars.pin}}' #! bad-variable\n", TRAIN]);
    check(&[
        LOCAL,
        vars,
        "artifacts.a = { source = 'train.csv', destination = 's3://{{vars.pin}}/a' } #! bad-variable",
    ]);
}
