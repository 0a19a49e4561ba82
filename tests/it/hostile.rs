//! Input that is made to exhaust gpuplan, to lead it out of the store, or to be run by a shell.

use serde_json::{Value, json};

use crate::support::{Bed, Project};
use fixtures::priced::{CLUSTER, PODS};

const LOCAL: &str =
    "version = 1\nname = 'a'\njobs.fit = { kind = 'train', data = 'train.csv', label = 'y', rounds = 2 }\n";

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

#[test]
fn a_blueprint_that_passes_a_limit_is_told_which() {
    let chain = |count, link: &str| {
        "v0 = 'aaaaaaaa'\n".to_owned()
            + &lines(count, |index| {
                format!("v{} = {}", index + 1, link.replace('@', &format!("{{{{vars.v{index}}}}}")))
            })
    };
    let keys = vec!["a"; 70].join(".");
    for (vars, refusal) in [
        ("#".repeat(1 << 20), "larger than 1 MiB"),
        (format!("a = {}", "[".repeat(50_000)), "error[syntax]"),
        (format!("a = {}1{}", format!("{{{keys} = ").repeat(70), "}".repeat(70)), "nested more than 32 deep"),
        (chain(100, "['@']"), "nested more than 32 deep"),
        (chain(60, "'@@'"), "expand to over 8 MiB"),
        (chain(30, "['@', '@', '@']"), "expand to over 8 MiB"),
        (format!("a = '{}{}'", "{{#each [1,2,3,4,5]}}".repeat(12), "{{/each}}".repeat(12)), "expand to over 8 MiB"),
        (format!("a = '{}'", "{{#if true}}".repeat(20_000)), "over 100 blocks and brackets"),
        (format!("a = '{{{{eq \"}}}}\" {}'", "(not ".repeat(20_000)), "over 100 blocks and brackets"),
        (
            "a = '{{#*inline \"p\"}}{{> q}}{{/inline}}{{#*inline \"q\"}}{{> p}}{{/inline}}{{> p}}'".to_owned(),
            "partials",
        ),
        (lines(1001, |index| format!("v{index} = 1")), "over 1000 variables"),
        (lines(50_000, |_| "=".to_owned()), "error[syntax]"),
        (format!("[emr]\n{}", lines(300, |index| format!("k{index} = 1"))), "over 200 mistakes"),
    ] {
        Project::new(&format!("{LOCAL}[vars]\n{vars}")).run("validate").exits(1).says(refusal);
    }
    let nested = format!("a = '{}x{}'", "{{#if true}}".repeat(100), "{{/if}}".repeat(100));
    Project::new(&format!("{LOCAL}[vars]\n{nested}\n{}", chain(29, "['@']"))).run("plan --offline").exits(0);
}

#[test]
fn other_files_have_limits_too() {
    let project = Project::new(PODS);
    project.set("jobs/etl/driver/pod_template", "'pod.yaml'");
    let aliases = lines(30, |index| format!("a{}: &a{0} [*a{index}, *a{index}, *a{index}]", index + 1));
    for template in ["#".repeat(2 << 20), format!("spec: {}", "[".repeat(50_000)), format!("a0: &a0 a\n{aliases}")] {
        project.write("pod.yaml", template);
        project.run("validate").exits(1).says("pod.yaml");
    }
    let project = Project::new(LOCAL);
    project.run("validate --var-file /dev/zero").exits(1).says("larger than 1 MiB");
    project.run("validate --policy /dev/zero").exits(1).says("larger than 1 MiB");
    project.write("plan.json", "{\"a\":".repeat(50_000));
    project.run("apply plan.json").exits(1).says("neither a blueprint nor a saved plan");
    std::fs::File::create(project.path("plan.json")).unwrap().set_len(65 << 20).unwrap();
    project.run("apply plan.json").exits(1).says("larger than 64 MiB");
}

#[test]
fn a_name_that_is_not_plain_is_refused() {
    for name in ["../a", "a/b", "..", "a;id", "$(id)", "a b", "-a", "a\\n", ""] {
        for (text, arguments) in [
            (LOCAL.replace("'a'", "\"NAME\""), ""),
            (LOCAL.replace("fit", "\"NAME\""), ""),
            (format!("{LOCAL}artifacts.\"NAME\".source = 'train.csv'"), ""),
            (format!("{LOCAL}vars.\"NAME\" = 1"), ""),
            (LOCAL.replace("rounds = 2", "env_vars.\"NAME\" = 'a'"), ""),
            (format!("{LOCAL}environments.\"NAME\" = {{}}"), &format!("'--env={}'", name.replace("\\n", "\n"))),
        ] {
            let project = Project::new(&text.replace("NAME", name));
            project.run(&format!("apply --yes {arguments}")).exits(1).says("error[bad-");
            assert!(!project.path(".gpuplan").exists(), "{text}");
        }
    }
}

fn edit(project: &Project, file: &str, pointer: &str, value: Value) {
    let mut record: Value = project.read(file).parse().unwrap();
    *record.pointer_mut(pointer).unwrap() = value;
    project.write(file, record.to_string());
}

#[test]
fn a_tampered_record_leads_nowhere_outside_the_store() {
    let project = Project::new(LOCAL);
    project.set("jobs/fit/publish", "'models/fit.json'");
    project.apply();
    let records = format!(".gpuplan/a/runs/fit/{}", project.output("fit")["run"].as_str().unwrap());
    let claim = format!("{records}/claim.json");
    std::fs::remove_file(project.path(&format!("{records}/succeeded.json"))).unwrap();

    edit(&project, &claim, "/job", json!("../../../outside"));
    project.run("apply --yes").exits(1).says("claim.json: it is damaged").says("is not a name");
    edit(&project, &claim, "/job", json!("fit"));
    let digest = "0".repeat(32);
    for place in [format!("outside/{digest}"), format!(".gpuplan/a/checkpoints/../../../outside/{digest}")] {
        edit(&project, &claim, "/checkpoints", json!(project.path(&place)));
        let commands = project.run("render --live").exits(0).says("--checkpoint").stdout;
        assert!(!commands.contains("outside"), "{commands}");
    }
    for receipt in std::fs::read_dir(project.path(".gpuplan/a/receipts")).unwrap() {
        let sending = json!({ "digest": digest, "replaces": null });
        let outside = json!({ "../../train.csv": sending, "../app.jar": sending });
        edit(&project, receipt.unwrap().path().to_str().unwrap(), "/sending", outside);
    }
    project.apply();
    project.run("destroy --purge --yes").exits(0);
    assert!(
        !project.path("outside").exists() && project.path("train.csv").exists() && project.path("app.jar").exists()
    );
}

#[test]
fn a_tampered_plan_can_only_be_refused() {
    let project = Project::new(&format!("{LOCAL}vars.store = 'store'\nstore = '{{{{vars.store}}}}'"));
    for (pointer, value) in [
        ("/variables", json!({ "store": "'outside'" })),
        ("/variables", json!({ "store": "\"\\u0000\"" })),
        ("/environment", json!("../outside")),
        ("/rerun", json!(["../outside; touch outside"])),
        ("/blueprint", json!("$(touch outside)")),
    ] {
        project.run("plan --out plan.json").exits(0);
        edit(&project, "plan.json", pointer, value);
        let status = project.run("apply plan.json").status;
        assert!(matches!(status, Some(1 | 4)) && !project.path("outside").exists(), "{pointer}");
        assert!(!project.path("store/a/runs").exists(), "{pointer}");
    }
}

#[test]
fn a_key_in_a_listing_leads_nowhere_outside_the_store() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(&format!("{LOCAL}store = 's3://store/x'")));
    project.apply();
    let run = project.output("fit")["run"].as_str().unwrap().to_owned();
    for job in ["..", "$(id)"] {
        bed.aws(&format!("s3api put-object --bucket store --key 'x/a/runs/{job}/{run}/claim.json'"));
    }
    assert_eq!(
        Vec::from_iter(project.run("output --format json").exits(0).json()["jobs"].as_object().unwrap().keys()),
        ["fit"]
    );
    project.assert_settled();
}

#[test]
fn no_shell_on_a_node_runs_a_name_or_a_value() {
    let Some(bed) = Bed::executing() else { return };
    // Any shell that evaluates this, within whichever quotes, writes "ran42".
    let code = "$(echo ran$((6*7)) >&2)";
    let trap = format!("{code}'{code}\"{code};`echo ran$((6*7)) >&2`");
    let quoted = toml::Value::from(trap.as_str()).to_string();
    let project = bed.host(Project::new(CLUSTER));
    project.write("app.jar", std::fs::read(std::env::var("GPUPLAN_BED_JAR").unwrap()).unwrap());
    project.write(&format!("{trap}.sh"), "#!/bin/bash\nprintf %s \"$1\"\n");
    project.write(&format!("{trap}.csv"), "a,b\n");
    let [script, file] = ["sh", "csv"].map(|end| toml::Value::from(format!("{trap}.{end}")).to_string());
    project.set("emr/bootstrap", &format!("[{{ script = {script}, args = [{quoted}] }}]"));
    project.set("vars/trap", &quoted);
    project.set("artifacts/rows", &format!("{{ source = {file}, destination = 'hdfs:/rows' }}"));
    // YARN's own launch script would evaluate a variable.
    project.set("jobs/app/env_vars/TRAP", "'{{vars.trap}}'");
    project.run("validate").exits(1).says("error[yarn-argument]");
    project.set("jobs/app/env_vars/TRAP", "\"'; echo ran4''2 >&2; '\"");
    project.set("jobs/app/conf", &format!("{{ {} = {quoted} }}", json!(format!("spark.{}", trap.replace(' ', "")))));
    project.set("jobs/app/args", "['-env=TRAP', '-print={{vars.trap}}', '{{artifacts.rows}}']");
    project.apply();

    let (log, cluster) = (bed.object(&project.output("app")["log"]), bed.clusters().pop().unwrap());
    // Only the very value is masked, so it has arrived whole.
    assert!(log.contains("env TRAP=***\n") && log.lines().any(|line| line == trap), "{log}");
    assert_eq!(cluster["bootstrap"][1]["stdout"], trap);
    assert!(!log.contains("ran42") && !cluster.to_string().contains("ran42"), "{log}\n{cluster}");
}
