//! Searches and gates, as far as they are known before anything runs.

use fixtures::Folder;
use fixtures::blueprints::{LOCAL, TRAIN, cluster};
use fixtures::priced::PODS;
use serde_json::json;

use super::{Offline, check};

const FIT: &str = "holdout = 0.2\nparams = { max_depth = '{{trial.depth}}', eta = '{{trial.eta}}' }\n";
const SCRIPT: &str = "[jobs.fit]\nkind = 'command'\ncommand = ['echo', '{{trial.x}}']\n";
const RANGES: &str = "space = { depth = { min = 3, max = 10 }, eta = { min = 0.01, max = 0.3, log = true } }";

fn search(top: &str, table: &str) -> Folder {
    Folder::new(&format!("{top}{TRAIN}{FIT}[jobs.fit.search]\nminimize = 'rmse'\n{table}"))
}

fn trials(project: &Folder) -> Vec<String> {
    project.planned().plan.attempts().filter_map(|attempt| Some(attempt.trial.as_ref()?.to_string())).collect()
}

#[test]
fn lists_give_their_grid_and_each_trial_the_run_key_of_a_job_with_its_values() {
    let project = search(LOCAL, "space = { depth = [4, 6], eta = [0.1, 1e-2] }");
    assert_eq!(trials(&project), ["depth=4,eta=0.1", "depth=4,eta=0.01", "depth=6,eta=0.1", "depth=6,eta=0.01"]);
    let report = project.plan().passes();
    assert!(report.json["changes"].as_array().unwrap().iter().any(|it| it["address"] == "jobs.fit[depth=6,eta=0.1]"));

    let plain = Folder::new(&format!("{LOCAL}{TRAIN}holdout = 0.2\nparams = {{ max_depth = 4, eta = 0.01 }}"));
    let key = |project: &Folder, index| project.planned().plan.attempts().nth(index).unwrap().key.clone();
    assert_eq!(key(&project, 1), key(&plain, 0));
}

#[test]
fn more_trials_keep_the_earlier_ones_and_cover_the_ranges_evenly() {
    let few = trials(&search(LOCAL, &format!("{RANGES}\ntrials = 4")));
    // Run keys follow from these, so no release may draw others.
    assert_eq!(few, ["depth=5,eta=0.0621", "depth=10,eta=0.0479", "depth=8,eta=0.1411", "depth=3,eta=0.0141"]);
    let many = trials(&search(LOCAL, &format!("{RANGES}\ntrials = 64")));
    assert_eq!(many[..4], few);
    for depth in 3..=10 {
        assert_eq!(many.iter().filter(|trial| trial.starts_with(&format!("depth={depth},"))).count(), 8);
    }
    let etas = Vec::from_iter(many.iter().map(|trial| trial.rsplit('=').next().unwrap().parse::<f64>().unwrap()));
    assert!(etas.iter().all(|eta| (0.01..=0.3).contains(eta)));
    assert_eq!(etas.iter().filter(|&&eta| eta < (0.01_f64 * 0.3).sqrt()).count(), 32);

    let swapped = "space = { eta = { min = 0.01, max = 0.3, log = true }, depth = { min = 3, max = 10 } }\ntrials = 4";
    let reversed = |trial: &String| Vec::from_iter(trial.rsplit(',')).join(",");
    assert_eq!(Vec::from_iter(trials(&search(LOCAL, swapped)).iter().map(reversed)), few);
    assert_ne!(trials(&search(LOCAL, &format!("{RANGES}\ntrials = 4\nseed = 1"))), few);
}

#[test]
fn no_values_are_tried_twice() {
    assert_eq!(trials(&search(LOCAL, "space = { depth = { min = 1, max = 3 }, eta = [0.1] }\ntrials = 50")).len(), 3);
    assert_eq!(trials(&search(LOCAL, "space = { depth = [4], eta = [1, 1.0] }")), ["depth=4,eta=1"]);
}

#[test]
fn trials_may_name_other_files() {
    let project = search(LOCAL, "space = { depth = [4], eta = [0.1], table = ['train', 'more'] }");
    project.write("more.csv", project.read("train.csv") + "7,red,1\n");
    project.set("jobs/fit/data", "'{{trial.table}}.csv'");
    let data = Vec::from_iter(project.planned().plan.attempts().map(|attempt| attempt.command.args[1].clone()));
    assert!(data[0].ends_with("/train.csv") && data[1].ends_with("/more.csv"), "{data:?}");
    project.write("more.csv", "a,b\n1,2\n");
    project.validate().fails().says("the table has no column `y`");
}

#[test]
fn mistakes_in_a_search_are_found_at_their_lines() {
    for table in [
        "minimize = 'x'\nspace.x = [] #! bad-value",
        "minimize = 'x'\nspace.x = [1, 1] #! bad-value",
        "minimize = 'x'\nspace.x = 4 #! wrong-type",
        "minimize = 'x'\nspace.x = { min = 1, max = 2 } #! missing-key",
        "minimize = 'x'\ntrials = 2\nspace.x = { min = 2, max = 1 } #! bad-value",
        "minimize = 'x'\ntrials = 2\nspace.x = { min = 0, max = 1.0, log = true } #! bad-value",
        "minimize = 'x'\ntrials = 2\nspace.x = { min = 1, mx = 2 } #! unknown-key",
        "minimize = 'x'\nspace.x = [1]\ntrials = 1001 #! bad-value",
        "minimize = 'x'\nspace.x = [1]\nspace.y = [1] #! unused-variable",
        "space.x = [1]\nmaximize = 'x'\nminimize = 'x' #! conflicting-keys",
        "space.x = [1]\nminimize = 'train_loss' #! bad-metric",
        "minimize = 'x'\nspace.x = ['a', 'postgres://me:Sup3rS3cret@db/x'] #! bad-variable",
    ] {
        check(&[LOCAL, SCRIPT, "[jobs.fit.search]\n", table]);
    }
    check(&[LOCAL, SCRIPT, "search.space.x = [1] #! missing-key"]);
    check(&[LOCAL, SCRIPT, "search = { space.x = [1], minimize = 'train_seconds' }"]);
    check(&[LOCAL, TRAIN, "rounds = '{{trial.x}}' #! unknown-reference"]);
    let rounds = "holdout = 0.2\nrounds = '{{trial.x}}'";
    check(&[LOCAL, TRAIN, rounds, " #! bad-value\nsearch = { space.x = [5, 0, -1], minimize = 'rmse' }"]);
    check(&[LOCAL, TRAIN, rounds, " #! bad-value\nsearch = { space.x = [0, 5], minimize = 'rmse' }"]);
    check(&[LOCAL, TRAIN, rounds, "\nsearch = { space.x = [5], maximize = 'rmse' } #! bad-metric"]);
    check(&[LOCAL, TRAIN, rounds, "\nsearch = { space.x = [5], maximize = 'auc' } #! bad-metric"]);
    let publish = "\npublish = '{{trial.x}}.json' #! unknown-reference";
    check(&[LOCAL, TRAIN, rounds, publish, "\nsearch = { space.x = [5], minimize = 'rmse' }"]);
    let token = SCRIPT.replace("'echo',", "'echo', '--api-token',");
    check(&[LOCAL, &token, "search.minimize = 'x'\nsearch.space.x = ['abcdef123456'] #! bad-variable"]);
    let words =
        "[jobs.fit]\nkind = 'command'\ncommand = ['a', '--tokenizer={{trial.tokenizer}}', '{{trial.max_tokens}}']\n";
    check(&[LOCAL, words, "search = { space = { tokenizer = ['bpe'], max_tokens = [128] }, minimize = 'x' }"]);
    let secret = "vars.x = { secret = true, default = 'hunter2' }\n";
    check(&[LOCAL, secret, SCRIPT, "search = { space.x = ['{{vars.x}}'], minimize = 'x' } #! bad-variable"]);

    let every_trial_is_wrong = search(LOCAL, "space = { depth = [4], eta = { min = -2.0, max = -1.0 } }\ntrials = 300");
    assert!(every_trial_is_wrong.validate().fails().diagnostics().len() <= 5);
}

#[test]
fn only_held_out_metrics_choose_or_gate() {
    check(&[LOCAL, TRAIN, "rounds = '{{trial.x}}'\nsearch = { space.x = [5], minimize = 'rmse' } #! bad-metric"]);
    check(&[LOCAL, TRAIN, "require.rmse = '< 1' #! bad-metric"]);
    for require in [
        "require.rmse = '< 1'",
        "require.rmse = 0.5 #! wrong-type",
        "require.rmse = 'below 1' #! bad-value",
        "require.rsme = '< 1' #! bad-metric",
        "require.rmse = '< published' #! missing-key",
    ] {
        check(&[LOCAL, TRAIN, "folds = 3\n", require]);
    }
}

#[test]
fn five_hundred_trials_are_one_step_and_a_few_lines() {
    let [few, many] =
        [5, 500].map(|count| search(&cluster("emr-7.14.0", "g4dn.xlarge", 4), &format!("{RANGES}\ntrials = {count}")));
    let report = many.plan().passes().says("run jobs.fit: 500 trials, 4 at a time");
    assert_eq!(
        report.json["searches"],
        json!([{ "address": "jobs.fit", "trials": 500, "to_run": 500, "parallel": 4 }])
    );
    assert_eq!(report.text.lines().count(), few.plan().text.lines().count());
    assert!(report.json["cost"]["max_usd"].as_f64() > Some(0.0));
    few.set("jobs/fit/search/parallel", "2");
    few.plan().says("5 trials, 2 at a time");
    few.set("jobs/fit/search/parallel", "5");
    few.set("jobs/fit/workers", "2");
    few.plan().says("5 trials, 2 at a time");
    many.set("emr/core", "{ instance_type = 'g4dn.12xlarge', count = 16 }");
    many.plan().passes().says("the primary node has memory for 8 trials at once, and the other nodes for 64");
}

#[test]
fn on_kubernetes_every_trial_counts_towards_the_cost_and_those_at_once_towards_the_gpus() {
    let project = Folder::new(PODS);
    project.set("kubernetes/gpu_hour_usd", "2");
    project.set("jobs", "{ fit = { kind = 'train', data = 'train.csv', label = 'y', folds = 2, device = 'cuda' } }");
    let alone = project.plan().passes().json["cost"].clone();
    project.set("jobs/fit/rounds", "'{{trial.n}}'");
    project.set("jobs/fit/search", "{ space.n = [1, 2, 3, 4, 5, 6], minimize = 'rmse', parallel = 2 }");
    let all = project.plan().passes().says("6 trials, 2 at a time").json["cost"].clone();
    for (figure, times) in [("max_usd", 6.0), ("hourly_usd", 2.0)] {
        assert!(
            (all[figure].as_f64().unwrap() - times * alone[figure].as_f64().unwrap()).abs() < 0.01,
            "{all} {alone}"
        );
    }
    project.set("policy", "{ max_gpus = 1 }");
    project.plan().fails().says("policy-gpus");
}
