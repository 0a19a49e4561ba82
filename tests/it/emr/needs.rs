//! The nodes choose and gate in Python, and gpuplan in Rust. Both must come to the same.

use std::process::Command;

use serde_json::{Value, json};

use crate::searches::runs;
use crate::support::{Project, Ran, repository};

/// What the nodes' program makes of what `next` was told to wait for, and of the records that are there.
fn on_a_node(project: &Project) -> Option<String> {
    let next = runs(project, "next").pop().unwrap();
    let claim = project.read(&next["log"].as_str().unwrap().replace("log.txt", "claim.json"));
    project.write("needs.json", claim.parse::<Value>().unwrap()["needs"].to_string());
    let mut python = Command::new("python3");
    python.arg(repository("src/platform/emr/scripts/needs.py")).args(["needs.json", ".gpuplan/needs/runs"]);
    let ran = Ran::from(python.current_dir(project.path("")).output().unwrap());
    assert_eq!(ran.stderr, "");
    (ran.status == Some(0)).then(|| ran.stdout.split_whitespace().last().unwrap().to_owned())
}

#[test]
fn the_nodes_come_to_the_verdict_of_the_client() {
    let project = Project::new("version = 1\nname = 'needs'\n").with_shell_for_spark();
    project.write("app.py", "[[ $1 != fail ]] && mkdir -p \"$2\" && touch \"$2/part\" && echo \"==> Benchmark: $1\"");
    project.set(
        "jobs/fit",
        "{ kind = 'spark', application = 'app.py', args = ['{{trial.x}}', '{{jobs.fit.output}}'], publish = 'best' }",
    );
    project.set(
        "jobs/next",
        "{ kind = 'spark', application = 'app.py', args = ['a', '{{jobs.next.output}}'], after = ['fit'] }",
    );
    let rmse = |figures: &[&str]| Vec::from_iter(figures.iter().map(|figure| format!("RMSE for [x]: {figure}")));
    let times = ["3.5s", "1E0s"].map(|figure| format!("Elapsed time for [Taxi GPU train csv]: {figure}")).to_vec();
    for (lines, objective, require, best) in [
        (rmse(&["2", "NaN", "1.0", "1", "1_0"]), "minimize = 'rmse'", "rmse = '<= published'", Some(2)),
        // The published result is still the best, and is not asked to beat itself.
        (rmse(&["1.0", "7"]), "minimize = 'rmse'", "rmse = '< published'", Some(0)),
        (rmse(&["1.5", "8"]), "minimize = 'rmse'", "rmse = '< published + 0.5'", None),
        (rmse(&["0", "-0", "-1"]), "maximize = 'rmse'", "rmse = '>= 0'", Some(0)),
        (rmse(&["inf", "x"]), "maximize = 'rmse'", "", None),
        (rmse(&["5"]), "maximize = 'rmse'", "mae = '< 9'", None),
        ([vec!["fail".to_owned()], times].concat(), "minimize = 'train_seconds'", "", Some(2)),
    ] {
        project.set("jobs/fit/search", &format!("{{ space.x = {}, {objective} }}", json!(lines)));
        project.set("jobs/fit/require", &format!("{{ {require} }}"));
        project.run("apply --yes").exits(if best.is_some() { 0 } else { 3 });
        let fit = project.output("fit");
        let best = best.map(|index: usize| fit["trials"][index]["run"].as_str().unwrap().to_owned());
        assert!(best.iter().all(|best| fit["run"] == **best), "{fit}");
        assert_eq!(on_a_node(&project), best, "{lines:?}");
    }
}
