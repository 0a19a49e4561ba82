//! Which rows are learnt from and measured on, and what a model starts from.

use serde_json::{Value, json};

use crate::support::{FLIGHTS, Scratch, assert_noted, metric, table};

/// A row for each hour. `kind` has further categories in the last days.
fn hour(row: usize) -> String {
    format!("2024-01-{:02},k{},{},{}", row / 24 + 1, row % (3 + row / 600), row % 11, row % 3 * 5 + row % 11)
}

#[test]
fn holding_out_by_value_is_training_and_evaluating_on_two_files() {
    let scratch = Scratch::new();
    scratch.write("before.csv", table("date,kind,x,y", 600, hour));
    scratch.write("after.csv", table("date,kind,x,y", 120, |row| hour(600 + row)));
    let options = "--label=y --early-stopping-rounds=3";
    let apart = scratch.train(&format!("--data=before.csv --eval=after.csv {options}"));
    let model = scratch.read("model.json");
    assert!(
        scratch.model_of(table("date,kind,x,y", 720, hour), &format!("{options} --holdout=date>=2024-01-26")) == model
    );
    let whole = scratch.train(&format!("--data=t.csv {options} --holdout=date>=2024-01-26"));
    assert_eq!(
        (&whole["metrics"], &whole["rows"], &whole["metrics_on"]),
        (&apart["metrics"], &json!(600), &json!("holdout"))
    );
    assert_noted(&whole, "a category that training never saw, such as `k3`");

    assert_eq!(scratch.train("--data=t.csv --label=y --holdout=x>=10 --exclude=x")["rows"], 655);
    scratch.refuses("--data=t.csv --label=y --holdout=date>=2025-01-01", &["takes no row"]);
    scratch.refuses("--data=t.csv --label=y --holdout=x>=0", &["takes every row"]);
}

#[test]
fn a_share_is_drawn_by_the_seed_and_is_not_trained_on() {
    let scratch = Scratch::new();
    let noise = table("x,y", 2000, |row| format!("{row},{}", fastrand::Rng::with_seed(row as u64).f64()));
    let options = "--label=y --holdout=0.25 --param=max_bin=2000 --param=max_depth=12";
    let first = scratch.model_of(&noise, options);
    let summary = scratch.train(&format!("--data=t.csv {options} --param=seed=1"));
    assert!(scratch.read("model.json") != first && (1440..1560).contains(&summary["rows"].as_u64().unwrap()));
    // The noise's own deviation is 0.29, and rows that were seen come out far below that.
    assert!(metric(&summary, "rmse") > 0.29);
}

#[test]
fn folds_give_a_mean_and_a_spread_and_the_model_of_all_rows() {
    let scratch = Scratch::with_flights();
    let options = format!("{FLIGHTS} --rounds=10");
    let (on_training, model) = (scratch.train(&options), scratch.read("model.json"));
    let summary = scratch.train(&format!("{options} --folds=4"));
    assert!(scratch.read("model.json") == model && summary["metrics_on"] == "folds");
    assert_eq!(scratch.train(&format!("{options} --folds=4 --workers=3"))["folds"], summary["folds"]);

    let each: Vec<f64> = serde_json::from_value(summary["folds"]["metrics"]["auc"].clone()).unwrap();
    let mean = each.iter().sum::<f64>() / 4.0;
    let spread = (each.iter().map(|auc| (auc - mean).powi(2)).sum::<f64>() / 4.0).sqrt();
    assert_eq!((metric(&summary, "auc"), &summary["folds"]["spread"]["auc"]), (mean, &json!(spread)));
    assert!((0.66..metric(&on_training, "auc") - 0.05).contains(&mean) && spread > 0.0, "{each:?}");

    let stopped = scratch
        .train(&format!("{FLIGHTS} --folds=3 --early-stopping-rounds=2 --checkpoint=saved --checkpoint-every=0"));
    assert!((3..60).contains(&stopped["rounds"].as_u64().unwrap()));
    assert!(scratch.path("saved/fold-3-of-3/checkpoint.jsonl").exists());
}

#[test]
fn folds_share_out_a_rare_class_and_keep_a_group_together() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("x,y", 500, |row| format!("{},{}", row % 7, u8::from(row % 100 == 0))));
    let options = "--data=t.csv --label=y --objective=binary:logistic --rounds=2";
    scratch.train(&format!("{options} --folds=5"));
    scratch.refuses(&format!("{options} --folds=6"), &["would have only one class", "lower --folds"]);

    // A patient's label can be learnt only from that patient's other rows.
    let row = |row: usize| format!("p{0},{0},{1}", row % 200, fastrand::Rng::with_seed(row as u64 % 200).f64());
    scratch.write("t.csv", table("patient,x,y", 4000, row));
    for split in ["--folds=3", "--holdout=0.3"] {
        let rmse = |option: &str| metric(&scratch.train(&format!("--data=t.csv --label=y {split} {option}")), "rmse");
        assert!(rmse("--exclude=patient") < 0.05 && rmse("--group=patient") > 0.25, "{split}");
    }
}

#[test]
fn a_querys_rows_may_be_anywhere() {
    let scratch = Scratch::new();
    let row =
        |query: usize, place: usize| format!("q{query},{},{}", (query + place * 7) % 10, (query + place * 7) % 10 / 3);
    let options = "--label=y --group=query --objective=rank:ndcg --rounds=5 --holdout=0.3";
    let together = scratch.model_of(table("query,x,y", 2000, |number| row(number / 10, number % 10)), options);
    assert!(scratch.model_of(table("query,x,y", 2000, |number| row(number % 200, number / 200)), options) == together);
    assert_eq!(metric(&scratch.train(&format!("--data=t.csv {options}")), "ndcg@32"), 1.0);
    scratch.refuses("--data=t.csv --label=y --objective=rank:pairwise", &["needs each row's query", "--group"]);
}

#[test]
fn unlabelled_rows_are_an_error_or_are_left_out_and_counted() {
    let scratch = Scratch::new();
    let labelled = |row: usize| format!("k{},{},1,{}\n", row % 3, row % 5, ["no", "yes"][row % 2]);
    let options = "--label=y --weight=w --objective=binary:logistic --holdout=0.2";
    let model = scratch.model_of(format!("kind,x,w,y\n{}", String::from_iter((0..300).map(labelled))), options);
    for gap in ["", "NA"] {
        let rows = (0..300)
            .map(|row| labelled(row) + &if row % 10 == 0 { format!("other,9,,{gap}\n") } else { String::new() });
        let content = format!("kind,x,w,y\n{}", String::from_iter(rows));
        assert!(scratch.model_of(content, &format!("{options} --unlabelled=skip")) == model, "{gap}");
        scratch.refuses(&format!("--data=t.csv {options}"), &["line 3, column `y`", "--unlabelled skip"]);
    }
    let summary = scratch.train("--data=t.csv --eval=t.csv --label=y --objective=binary:logistic --unlabelled=skip");
    assert_eq!((&summary["rows"], &summary["unlabelled_rows"]), (&json!(300), &json!(30)));
    assert_noted(&summary, "left 30 rows without a label in `y` out");

    let predicted =
        scratch.run("predict --model=model.json --data=t.csv --out=p.csv --label=y --workers=2 --format=json");
    let predicted: Value = serde_json::from_str(&predicted.succeeded().stdout).unwrap();
    assert_eq!((&predicted["rows"], &predicted["metrics"]), (&json!(330), &summary["metrics"]));
}

#[test]
fn the_positive_class_is_the_later_in_the_alphabet_or_the_one_named() {
    let scratch = Scratch::new();
    let options = "--data=t.csv --label=y --objective=binary:logistic";
    for (labels, option) in [
        (["no", "Yes"], ""),
        (["stayed", "churned"], "--positive-class=churned"),
        (["1", "-1"], "--positive-class=-1"),
        (["True", "False"], "--positive-class=false"),
    ] {
        scratch.write("t.csv", table("x,y", 40, |row| format!("{},{}", row % 2, labels[row % 2])));
        assert_eq!(scratch.train(&format!("{options} --eval=t.csv {option}"))["classes"], json!(labels));
        let output = scratch.predict("--data=t.csv --keep=x");
        let rows: Vec<Vec<&str>> = output.lines().map(|line| line.split(',').collect()).collect();
        assert_eq!(rows[0], ["prediction", "x", &format!("probability_{}", labels[1])]);
        assert!(rows[2][0] == rows[2][2] && rows[2][0].parse::<f64>().unwrap() > 0.8, "{output}");
    }
    scratch.refuses(&format!("{options} --positive-class=maybe"), &["no class `maybe`", "`False`, `True`"]);
}

#[test]
fn continuing_a_model_is_training_it_longer() {
    let scratch = Scratch::with_flights();
    for task in [FLIGHTS, "--data=train.csv --label=origin --objective=multi:softprob"] {
        let options = format!("{task} --param=subsample=0.7 --param=max_depth=3");
        let longer = scratch.model(&format!("{options} --rounds=7"));
        scratch.run(&format!("train {options} --rounds=3 --model=earlier.ubj")).succeeded();
        assert!(
            scratch.model(&format!("{options} --rounds=4 --init-model=earlier.ubj --workers=2")) == longer,
            "{task}"
        );
    }
    scratch
        .refuses(&format!("{FLIGHTS} --init-model=earlier.ubj"), &["earlier.ubj: it was trained for multi:softprob"]);
}

#[test]
fn a_continued_model_learns_new_categories_and_keeps_the_old() {
    let scratch = Scratch::new();
    let rows = |kinds: &[(&str, u32)]| {
        table("kind,y", 120, |row| format!("{},{}", kinds[row % kinds.len()].0, kinds[row % kinds.len()].1))
    };
    scratch.write("earlier.json", scratch.model_of(rows(&[("m", 10), ("m", 10), ("z", 50), ("", 50)]), "--label=y"));
    scratch.write("new.csv", rows(&[("a", 90), ("m", 10), ("z", 50)]));
    for (options, expected) in [("--rounds=1 --param=eta=1e-9", [50.0, 10.0, 50.0]), ("", [90.0, 10.0, 50.0])] {
        scratch.train(&format!("--data=new.csv --label=y --init-model=earlier.json {options}"));
        assert_eq!(Vec::from_iter(scratch.predictions("new.csv")[..3].iter().map(|value| value.round())), expected);
    }
}
