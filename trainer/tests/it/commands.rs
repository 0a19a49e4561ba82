//! What the commands take and print.

use gpuplan_trainer::check_settings;
use serde_json::json;

use crate::support::{FLIGHTS, Scratch, table};

#[test]
fn the_json_summary_has_the_documented_fields() {
    let scratch = Scratch::with_flights();
    let summary = scratch.train(&format!("{FLIGHTS} --eval=test.csv --rounds=5 --param=eval_metric=aucpr,error"));
    assert_eq!((&summary["device"], &summary["metrics_on"]), (&json!("cpu"), &json!("eval")));
    assert_eq!((&summary["rows"], &summary["rounds"]), (&json!(12000), &json!(5)));
    assert!(summary["metrics"].as_object().unwrap().keys().eq(["aucpr", "error"]));
    assert!(["load", "bin", "train"].iter().all(|stage| summary["seconds"][stage].as_f64().unwrap() > 0.0));
    let shares = summary["importance"].as_object().unwrap();
    assert_eq!(shares.len(), 16);
    assert!((shares.values().map(|share| share.as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn the_text_summary_says_whose_metrics_it_gives_and_the_log_is_short() {
    let scratch = Scratch::with_flights();
    let finished = scratch.run(&format!("train {FLIGHTS} --model=new/folder/model.json")).succeeded();
    assert!(finished.stdout.contains("Metrics on the training data"), "{}", finished.stdout);
    assert!(finished.stdout.contains("sched_dep_time"));
    assert!(finished.stderr.starts_with("Read as text: `carrier`, `origin`, `dest`\nTraining on the CPU"));
    assert_eq!(finished.stderr.lines().count(), 7);
    assert_eq!(std::fs::read_dir(scratch.path("new/folder")).unwrap().count(), 1);
}

#[test]
fn every_mistake_in_the_settings_is_found_at_once() {
    let params = [
        ("max_dept", "3"),
        ("eta", "fast"),
        ("lambda", "1"),
        ("reg_lambda", "2"),
        ("device", "cuda"),
        ("interaction_constraints", "[[0,1]]"),
        ("subsample", "0"),
        ("eval_metric", "auc,f1"),
        ("monotone_constraints", "2,0"),
    ];
    let problems = check_settings("binary:logistc", &params.map(|(name, value)| (name.into(), value.into())));
    let expected = [
        (None, "did you mean `binary:logistic`?"),
        (Some("max_dept"), "did you mean `max_depth`?"),
        (Some("eta"), "a number above 0"),
        (Some("reg_lambda"), "keep one"),
        (Some("device"), "--device"),
        (Some("interaction_constraints"), "remove it"),
        (Some("subsample"), "at most 1"),
        (Some("eval_metric"), "`logloss`"),
        (Some("monotone_constraints"), "1,0,-1"),
    ];
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, (param, help)) in problems.iter().zip(expected) {
        assert!(problem.param.as_deref() == param && problem.help.contains(help), "{problem:?}");
    }
}

#[test]
fn aliases_give_the_same_model() {
    let scratch = Scratch::with_flights();
    let model = |names: [&str; 5]| {
        let params =
            names.iter().zip(["0.2", "3", "4", "2", "7"]).map(|(name, value)| format!("--param={name}={value} "));
        scratch.model(&format!("{FLIGHTS} --rounds=3 --param=subsample=0.5 {}", params.collect::<String>()))
    };
    assert!(
        model(["eta", "gamma", "lambda", "alpha", "seed"])
            == model(["learning_rate", "min_split_loss", "reg_lambda", "reg_alpha", "random_state"])
    );
}

#[test]
fn xgboosts_names_for_the_options_and_objectives_work() {
    let scratch = Scratch::with_flights();
    let pasted =
        "--param=n_estimators=3 --param=nthread=1 --param=tree_method=gpu_hist --param=enable_categorical=True";
    assert!(scratch.run(&format!("train {FLIGHTS} --model=a.json {pasted}")).succeeded().stderr.contains("(1 thread,"));
    assert!(scratch.read("a.json") == scratch.model(&format!("{FLIGHTS} --rounds=3")));
    scratch.refuses(&format!("{FLIGHTS} --rounds=3 --param=num_round=4"), &["both give the number of rounds"]);
    for (label, names) in
        [("late", ["binary:logistic", "reg:logistic"]), ("origin", ["multi:softprob", "multi:softmax"])]
    {
        let [first, second] =
            names.map(|name| scratch.model(&format!("--data=train.csv --label={label} --objective={name} --rounds=2")));
        assert!(first.replace(names[0], names[1]) == second, "{names:?}");
    }
}

#[test]
fn the_progress_lines_give_the_metric() {
    let scratch = Scratch::with_flights();
    for (option, whose) in [("", "train"), ("--eval=test.csv", "eval"), ("--holdout=0.2", "holdout")] {
        let finished = scratch.run(&format!("train {FLIGHTS} --model=model.json --rounds=10 {option}")).succeeded();
        let last = finished.stderr.lines().last().unwrap().split_once(&format!(", {whose}-logloss ")).unwrap().1;
        assert!(finished.stdout.contains(&format!("logloss  {last}")), "{}", finished.stdout);
    }
}

#[test]
fn options_that_cannot_work_are_refused() {
    let scratch = Scratch::with_flights();
    for (options, phrase) in [
        ("--workers=0", "--workers"),
        ("--rounds=0", "--rounds"),
        ("--early-stopping-rounds=3", "--eval"),
        ("--param=eta", "NAME=VALUE"),
        ("--param=num_class=3", "only to multi:softprob"),
        ("--param=eval_metric=mlogloss", "choose from"),
        ("--param=base_score=1", "between 0 and 1"),
        ("--param=monotone_constraints=1,0", "2 entries for 16 features"),
        ("--param=monotone_constraints=tmp:1", "did you mean `temp`?"),
        ("--param=monotone_constraints=dest:1", "`dest` holds text"),
        ("--feature=late", "named twice"),
        ("--holdout=1", "between 0 and 1"),
        ("--holdout=month>=June", "from a number, or from a date"),
        ("--holdout=0.2 --folds=3", "cannot be used with"),
        ("--group=dest", "--group has no effect"),
        ("--param=quantile_alpha=0.9", "only to reg:quantileerror"),
        ("--date-format=%Y", "%d/%m/%Y"),
        ("--exclude=Dest", "did you mean `dest`?"),
    ] {
        scratch.refuses(&format!("{FLIGHTS} {options}"), &[phrase]);
    }
    for (path, phrase) in [("train.csv", "also an input"), (".", "folder"), ("gs://bucket/model.json", "not supported")]
    {
        scratch.run(&format!("train {FLIGHTS} --model={path}")).failed_with(&[phrase]);
    }
}

#[test]
fn features_are_chosen_by_name() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("a,b,c,y", 50, |row| format!("{row},{},{},{}", row % 3, row % 5, row % 7)));
    let chosen = scratch.model("--data=t.csv --label=y --feature=a --feature=c");
    assert!(chosen.contains(r#""feature_names":["a","c"]"#));
    assert!(chosen == scratch.model("--data=t.csv --label=y --exclude=b"));
}

#[test]
fn predict_matches_columns_by_name_and_takes_an_unseen_category_as_missing() {
    let scratch = Scratch::new();
    let colours = [("red", 10), ("blue", 20), ("", 30)];
    let row = |row: usize| format!("{},{},{}", colours[row % 3].0, row % 2, colours[row % 3].1 + row % 2);
    scratch.write("t.csv", table("colour,size,y", 300, row));
    scratch.train("--data=t.csv --label=y");
    scratch.write("new.csv", "id,size,colour\n007,1,blue\n\"a,\"\"b\",0,red\nNA,0,green\n,,\n");
    let finished = scratch.run("predict --model=model.json --data=new.csv --out=out.csv --keep=id").succeeded();
    assert!(finished.stderr.contains("`colour` has 1 row with a category that training never saw, such as `green`"));

    let output = scratch.read("out.csv");
    let rows: Vec<(&str, &str)> = output.lines().map(|line| line.split_once(',').unwrap()).collect();
    assert_eq!((rows[0], rows.len()), (("prediction", "id"), 5));
    for (&(prediction, id), (expected, kept)) in
        rows[1..].iter().zip([(21.0, "007"), (10.0, r#""a,""b""#), (30.0, "NA")])
    {
        assert!((prediction.parse::<f64>().unwrap() - expected).abs() < 0.01 && id == kept, "{output}");
    }
}

#[test]
fn predict_names_the_class_and_then_gives_the_probabilities() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("x,animal", 90, |row| format!("{},{}", row % 3, ["owl", "cat", "dog"][row % 3])));
    let summary = scratch.train("--data=t.csv --eval=t.csv --label=animal --objective=multi:softprob --rounds=10");
    assert_eq!(summary["classes"], json!(["cat", "dog", "owl"]));
    let output = scratch.predict("--data=t.csv");
    let rows: Vec<Vec<&str>> = output.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0], ["prediction", "probability_cat", "probability_dog", "probability_owl"]);
    assert_eq!([rows[1][0], rows[2][0], rows[3][0]], ["owl", "cat", "dog"]);
    assert!(rows[1][3].parse::<f64>().unwrap() > 0.9);
}

#[test]
fn a_failed_prediction_leaves_the_old_output() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("x,y", 9, |row| format!("{row},{row}")));
    scratch.train("--data=t.csv --label=y");
    let before = scratch.predict("--data=t.csv");
    for (data, phrase) in [("x\n1\nten\n", "bad.csv, line 3, column `x`: `ten`"), ("z\n1\n", "no column `x`")] {
        scratch.write("bad.csv", data);
        scratch.run("predict --model=model.json --data=bad.csv --out=out.csv").failed_with(&[phrase]);
        assert_eq!(scratch.read("out.csv"), before);
    }
}
