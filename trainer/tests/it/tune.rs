//! `--tune auto` chooses well, from the training rows alone, and its choice can be pasted.

use serde_json::{Value, json};

use crate::support::{FLIGHTS, Scratch, assert_noted, metric, table};

/// The options that train on [`noisy`], but for the label.
const NOISY: &str = "--data=t.csv --feature=x --feature=z --feature=kind";

/// A label for each kind of objective, with a little signal in much noise.
fn noisy(rows: usize) -> String {
    table("x,z,kind,amount,yes,class,weight,tiny,query", rows, |row| {
        let mut random = fastrand::Rng::with_seed(row as u64);
        let (x, z, kind) = (random.u8(..40), random.u8(..9), random.u8(..4));
        let amount = 1.0 + f64::from(x) / 20.0 + f64::from(kind % 2) + 2.0 * random.f64();
        let (yes, class, weight) = (u8::from(amount > 3.5), amount as u8 / 2, random.u32(500..3000));
        let z = if z == 0 { String::new() } else { z.to_string() };
        format!("{x},{z},k{kind},{amount:.3},{yes},{class},{weight},{weight}e-9,{}", row % 31)
    })
}

fn with_noisy(rows: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("t.csv", noisy(rows));
    scratch
}

/// The options that stand for a summary's tuning.
fn pasted(summary: &Value) -> String {
    let Value::Object(params) = &summary["tuned"]["params"] else { panic!("not tuned: {summary}") };
    let rounds = summary["tuned"]["rounds"].as_u64().map(|rounds| format!("--rounds={rounds} "));
    rounds.into_iter().chain(params.iter().map(|(name, value)| format!("--param={name}={value} "))).collect()
}

/// Returns the summary of the tuned run.
#[track_caller]
fn assert_pastes(scratch: &Scratch, options: &str) -> Value {
    let (summary, model) = (scratch.train(&format!("{options} --tune=auto")), scratch.read("model.json"));
    assert!(scratch.model(&format!("{options} {}", pasted(&summary))) == model, "{options}");
    summary
}

#[test]
fn it_beats_the_defaults_on_rows_that_it_has_not_seen() {
    let (scratch, options) = (Scratch::with_flights(), format!("{FLIGHTS} --eval=test.csv"));
    let (plain, tuned) = (scratch.train(&options), scratch.train(&format!("{options} --tune=auto")));
    assert!(metric(&tuned, "logloss") < 0.97 * metric(&plain, "logloss"), "{tuned}");
    assert!(tuned["tuned"]["trials"].as_u64().unwrap() > 1 && tuned["seconds"]["tune"].is_f64());
    assert!(plain["tuned"].is_null() && plain["seconds"].get("tune").is_none());
}

#[test]
fn the_search_follows_the_noise() {
    let scratch = Scratch::new();
    let length = |label: &dyn Fn(usize) -> usize| {
        scratch.write("t.csv", table("x,z,y", 900, |row| format!("{},{},{}", row % 30, row / 30, label(row))));
        let tuned = scratch.train("--data=t.csv --label=y --tune=auto")["tuned"].take();
        tuned["rounds"].as_f64().unwrap() * tuned["params"]["eta"].as_f64().unwrap()
    };
    let noise = length(&|row| fastrand::Rng::with_seed(row as u64).usize(..100));
    assert!(20.0 * noise < length(&|row| (row % 30) * (row / 30)), "{noise}");
}

#[test]
fn a_metric_that_moves_in_jumps_does_not_stop_at_once() {
    let scratch = Scratch::new();
    // The first tree leaves no errors, and yet its chances are far from certain.
    scratch.write("t.csv", table("x,y", 200, |row| format!("{0},{0}", row % 2)));
    scratch.train("--data=t.csv --label=y --objective=binary:logistic --param=eval_metric=error --tune=auto");
    assert!(scratch.predictions("t.csv")[1] > 0.9);
}

#[test]
fn every_objective_is_tuned_and_pasted() {
    let scratch = with_noisy(400);
    for task in [
        "--label=amount --objective=reg:squarederror --weight=weight",
        "--label=amount --objective=reg:absoluteerror",
        "--label=amount --objective=reg:quantileerror --param=quantile_alpha=0.8",
        "--label=amount --objective=reg:pseudohubererror --weight=tiny",
        "--label=amount --objective=reg:gamma --param=monotone_constraints=x:1",
        "--label=class --objective=count:poisson --weight=tiny --param=alpha=1e-7",
        "--label=class --objective=reg:tweedie",
        "--label=yes --objective=binary:logistic --param=scale_pos_weight=3 --param=eval_metric=auc",
        "--label=yes --objective=reg:logistic",
        "--label=class --objective=multi:softprob",
        "--label=class --objective=multi:softmax --weight=weight",
        "--label=class --objective=rank:ndcg --group=query",
        "--label=class --objective=rank:pairwise --group=query",
    ] {
        let summary = assert_pastes(&scratch, &format!("{NOISY} {task}"));
        assert!(summary["tuned"]["folds"].as_u64().unwrap() >= 3, "{task}");
        assert!(summary["importance"]["x"].as_f64().unwrap() > 0.2, "{task}: {}", summary["importance"]);
    }
}

#[test]
fn the_text_summary_can_be_pasted() {
    let (scratch, options) = (with_noisy(200), format!("{NOISY} --label=amount --param=seed=3"));
    let text = scratch.run(&format!("train {options} --tune=auto --model=tuned.json")).succeeded().stdout;
    let flags = text.lines().find(|line| line.starts_with("  --rounds ")).unwrap();
    assert!(scratch.model(&format!("{options} {flags}")) == scratch.read("tuned.json"));
    assert!(text.contains("\n  rounds = ") && text.contains("\n  params = { eta = "), "{text}");
}

#[test]
fn what_is_given_stays() {
    let scratch = with_noisy(300);
    let tuned = |given: &str| assert_pastes(&scratch, &format!("{NOISY} --label=amount {given}"));
    let summary = tuned("--param=learning_rate=0.3 --param=max_depth=6 --param=reg_lambda=1");
    assert!(["eta", "max_depth", "lambda"].iter().all(|name| summary["tuned"]["params"].get(name).is_none()));
    let slower = tuned("--param=eta=0.01");
    assert!(slower["rounds"].as_u64().unwrap() > 10 * summary["rounds"].as_u64().unwrap());
    for given in ["--rounds=7", "--param=n_estimators=7", "--rounds=7 --param=eta=0.1"] {
        let summary = tuned(given);
        assert_eq!((&summary["rounds"], &summary["tuned"]["rounds"]), (&json!(7), &Value::Null));
    }
}

#[test]
fn workers_threads_and_instruction_sets_choose_alike() {
    let mut scratch = with_noisy(700);
    for task in [
        "--label=class --objective=multi:softprob --weight=weight",
        "--label=class --objective=rank:ndcg --group=query",
    ] {
        scratch.env.clear();
        let options = format!("{NOISY} {task} --tune=auto --param=eta=0.2");
        let model = scratch.model(&format!("{options} --threads=1"));
        assert!(scratch.model(&format!("{options} --workers=3")) == model, "{task}");
        scratch.env.push(("GPUPLAN_SIMD", "scalar".to_owned()));
        assert!(scratch.model(&format!("{options} --threads=3")) == model, "{task}");
    }
}

#[test]
fn a_large_table_is_tuned_on_a_sample_that_all_workers_give() {
    let scratch = Scratch::new();
    let row = |row: usize| format!("{},{}", row % 11, row % 11 + fastrand::Rng::with_seed(row as u64).usize(..50));
    scratch.write("t.csv", table("x,y", 200_000, row));
    let tuned = |workers| scratch.train(&format!("--data=t.csv --label=y --tune=auto --rounds=3 --workers={workers}"));
    let (one, model) = (tuned(1), scratch.read("model.json"));
    assert!((125_000..137_000).contains(&one["tuned"]["rows"].as_u64().unwrap()), "{}", one["tuned"]);
    assert_eq!((&one["rows"], &one["tuned"]["folds"]), (&json!(200_000), &json!(1)));
    assert!(tuned(2)["tuned"] == one["tuned"] && scratch.read("model.json") == model);
}

#[test]
fn held_out_rows_choose_nothing() {
    let (scratch, options) = (with_noisy(400), format!("{NOISY} --label=amount --tune=auto"));
    let rows = scratch.read("t.csv");
    let (kept, held): (Vec<&str>, Vec<&str>) = rows.lines().partition(|line| !line.ends_with(",30"));
    let held_out = scratch.model(&format!("{options} --holdout=query>=30"));
    scratch.write("eval.csv", [&kept[..1], &held].concat().join("\n"));
    scratch.write("t.csv", kept.join("\n"));
    assert!(scratch.model(&options) == held_out);
    assert!(scratch.model(&format!("{options} --eval=eval.csv")) == held_out);
}

#[test]
fn each_fold_is_tuned_without_its_own_rows() {
    let (scratch, options) = (with_noisy(400), format!("{NOISY} --label=amount --tune=auto"));
    let log = scratch.run(&format!("train {options} --folds=2 --model=folded.json")).succeeded().stderr;
    let searches = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("Tuning on ")?.split(' ').next()));
    assert_eq!(searches, ["200", "200", "400"]);
    assert!(scratch.model(&options) == scratch.read("folded.json"));
}

#[test]
fn a_run_resumes_to_the_same_model() {
    let (scratch, options) = (with_noisy(400), format!("{NOISY} --label=amount"));
    let saving = "--checkpoint=saved --checkpoint-every=0";
    let (mut straight, model) = (scratch.train(&format!("{options} --tune=auto")), scratch.read("model.json"));
    // What a tuned run leaves when it is interrupted after five rounds.
    straight["tuned"]["rounds"] = json!(5);
    scratch.train(&format!("{options} {} {saving}", pasted(&straight)));
    let resumed = scratch.train(&format!("{options} --tune=auto --checkpoint=saved --workers=2"));
    assert!(resumed["rounds_resumed"] == 5 && scratch.read("model.json") == model);

    scratch.train(&format!("{options} --rounds=2 --checkpoint=other --checkpoint-every=0"));
    scratch.refuses(&format!("{options} --tune=auto --checkpoint=other"), &["it is another run's"]);
}

#[test]
fn tiny_and_degenerate_tables_give_a_model() {
    let scratch = Scratch::new();
    for rows in [2, 3, 7] {
        scratch.write("t.csv", table("x,y,one", rows, |row| format!("{row},{},5", row % 2)));
        for task in ["--label=y", "--label=one", "--label=y --objective=binary:logistic --param=eval_metric=auc"] {
            assert_pastes(&scratch, &format!("--data=t.csv --feature=x {task}"));
            assert!(scratch.predictions("t.csv").iter().all(|prediction| prediction.is_finite()));
        }
    }
}

#[test]
fn a_group_stays_in_one_fold() {
    let scratch = Scratch::new();
    // Each group's rows are copies, with a label that is noise: apart, they would reward learning it by heart.
    let draw = |seed: usize| fastrand::Rng::with_seed(seed as u64).usize(..1000);
    let row = |row: usize| format!("{},{},{},7", draw(row / 8), draw(row / 8 + 1000), row / 8);
    scratch.write("t.csv", table("x,y,id,one", 800, row));
    let options = "--data=t.csv --label=y --feature=x";
    let apart = scratch.train(&format!("{options} --tune=auto"));
    let (together, model) = (scratch.train(&format!("{options} --tune=auto --group=id")), scratch.read("model.json"));
    assert!(metric(&together, "rmse") > 2.0 * metric(&apart, "rmse"), "{together} {apart}");
    assert!(scratch.model(&format!("{options} {}", pasted(&together))) == model);

    let summary = scratch.train(&format!("{options} --tune=auto --group=one"));
    assert_noted(&summary, "too few rows, groups or classes to tune on");
    assert_eq!(summary["tuned"]["trials"], 0);
}

#[test]
fn what_cannot_go_with_it_is_refused() {
    let (scratch, options) = (with_noisy(50), format!("{NOISY} --label=amount"));
    scratch.train(&options);
    scratch.refuses(&format!("{options} --tune=auto --init-model=model.json"), &["cannot go on from --init-model"]);
    let stopping = "--tune=auto --holdout=0.2 --early-stopping-rounds=5";
    scratch.refuses(&format!("{options} {stopping}"), &["leave --early-stopping-rounds out"]);
}
