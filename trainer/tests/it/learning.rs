//! The models are good, and obey their parameters.

use serde_json::Value;

use crate::support::{FLIGHTS, Scratch, in_crate, metric, table};

const BENCHMARK: &str = "--param=max_depth=8 --param=eta=0.1";

fn trees(model: &str) -> Vec<Value> {
    let model: Value = serde_json::from_str(model).unwrap();
    model["learner"]["gradient_booster"]["model"]["trees"].as_array().unwrap().clone()
}

/// The bounds are XGBoost 3.2's figures, with a margin of 0.002 on AUC and 3% on losses.
#[test]
fn quality_matches_xgboost() {
    let scratch = Scratch::with_flights();
    assert!(metric(&scratch.train(&format!("{FLIGHTS} --eval=test.csv {BENCHMARK}")), "auc") >= 0.726);

    // These sets may not be passed on, so they count only where they lie beside the repository.
    for (set, options, name, bounds) in [
        ("adult", "--label=income_gt_50k --objective=binary:logistic", "auc", 0.9224..1.0),
        ("digits", "--label=digit --objective=multi:softprob", "mlogloss", 0.0..0.1236),
        ("taxi", "--label=fare_amount", "rmse", 0.0..2.1476),
    ] {
        let read = |file| std::fs::read(in_crate(&format!("../../shared/data/{set}/{file}")));
        if let (Ok(train), Ok(test)) = (read("train.csv"), read("test.csv")) {
            scratch.write("train.csv", train);
            scratch.write("test.csv", test);
            let value =
                metric(&scratch.train(&format!("--data=train.csv --eval=test.csv {BENCHMARK} {options}")), name);
            assert!(bounds.contains(&value), "{set}: {name} is {value}");
        } else {
            std::io::Write::write_all(
                &mut std::io::stderr(),
                format!("SKIPPED data set {set}: it is not here\n").as_bytes(),
            )
            .unwrap();
        }
    }
}

#[test]
fn one_split_separates_any_set_of_categories() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("kind,y", 6000, |row| format!("k{},{}", row % 300, row % 300 * 7 % 11 % 2)));
    let options = "--data=t.csv --label=y --rounds=1 --param=max_depth=1 --param=eta=1 --param=lambda=0";
    assert!(metric(&scratch.train(options), "rmse") < 1e-6);
}

#[test]
fn a_set_of_categories_beats_a_weaker_threshold_unless_its_gain_is_chance() {
    let scratch = Scratch::new();
    let root = |effect: f64| {
        let row = |row: usize| {
            let noise = fastrand::Rng::with_seed(row as u64).f64() - 0.5;
            let (x, kind) = (row / 200 % 2, row % 200);
            format!("{x},k{kind},{}", 0.06 * x as f64 + effect * (kind * 7 % 11 % 2) as f64 + noise)
        };
        scratch.write("t.csv", table("x,kind,y", 4000, row));
        trees(&scratch.model("--data=t.csv --label=y --rounds=1 --param=max_depth=1"))[0]["split_indices"][0].clone()
    };
    // The threshold gains about 4, and the best set 10 by chance alone, or 90 with the effect.
    assert_eq!([root(0.0), root(0.3)], [0, 1]);
}

#[test]
fn missing_values_learn_their_direction() {
    let scratch = Scratch::new();
    for (low, high, missing) in [(0, 9, 0), (0, 9, 9), (4, 4, 9)] {
        let row = |row: usize| [format!("1,{low}"), format!("2,{high}"), format!(",{missing}")][row % 3].clone();
        scratch.write("t.csv", table("x,y", 30, row));
        let options =
            "--data=t.csv --eval=t.csv --label=y --rounds=1 --param=max_depth=1 --param=eta=1 --param=lambda=0";
        assert!(metric(&scratch.train(options), "rmse") < 1e-6, "{low}, {high}, {missing}");
    }
}

#[test]
fn monotone_constraints_hold_for_every_objective() {
    let scratch = Scratch::new();
    let wavy = |row: usize| u8::from((row % 50 + row % 50 % 7 * 5 + row * 31 % 17) > 45);
    scratch.write("t.csv", table("x,z,y", 3000, |row| format!("{},{},{}", row % 50, row % 3, wavy(row))));
    scratch.write("grid.csv", table("x,z", 150, |row| format!("{},{}", row % 50, row / 50)));
    for objective in ["binary:logistic", "reg:squarederror", "reg:absoluteerror", "count:poisson"] {
        let rises = |constraints: &str| {
            scratch.train(&format!(
                "--data=t.csv --label=y --objective={objective} --param=monotone_constraints={constraints}"
            ));
            scratch.predictions("grid.csv").chunks(50).all(|line| line.is_sorted() && line[0] < line[49])
        };
        assert!(rises("x:1") && rises("(1,0)") && !rises("0,0"), "{objective}");
        assert!(rises("x:1 --param=eta_bylevel=0.6 --param=extra_trees=0.5"), "{objective}");
    }
}

#[test]
fn each_level_takes_a_share_of_the_step_of_the_one_above() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("x,y", 80, |row| format!("{},{}", row % 8, row % 8)));
    // The levels step by 2, 1 and 0.5 from the mean.
    for objective in ["reg:squarederror", "reg:absoluteerror"] {
        let options = "--rounds=1 --param=eta=1 --param=lambda=0 --param=base_score=3.5 --param=eta_bylevel=0.5";
        scratch.train(&format!("--data=t.csv --label=y --objective={objective} {options}"));
        let expected: &[f64] = match objective {
            "reg:squarederror" => &[0.875, 1.125, 1.875, 2.125, 4.875, 5.125, 5.875, 6.125],
            // The gradients are only signs, so the one split is the root's, whose step is whole.
            _ => &[1.5, 1.5, 1.5, 1.5, 5.5, 5.5, 5.5, 5.5],
        };
        assert_eq!(scratch.predictions("t.csv")[..8], *expected, "{objective}");
    }
}

#[test]
fn extra_trees_split_anywhere_but_still_set_missing_values_apart() {
    let scratch = Scratch::new();
    let thresholds = |more: &str| -> std::collections::BTreeSet<String> {
        let options = format!("--data=t.csv --label=y --rounds=60 --param=eta=0.001 --param=max_depth=1 {more}");
        trees(&scratch.model(&options)).iter().map(|tree| tree["split_conditions"][0].to_string()).collect()
    };
    scratch.write("t.csv", table("x,y", 200, |row| format!("{},{}", row % 5, row % 5 / 3)));
    assert_eq!((thresholds("").len(), thresholds("--param=extra_trees=true").len()), (1, 4));
    scratch.write("t.csv", table("x,y", 200, |row| if row < 50 { ",1".to_owned() } else { format!("{},0", row % 5) }));
    assert_eq!(thresholds("--param=extra_trees=true"), thresholds(""));
}

#[test]
fn early_stopping_keeps_the_best_round() {
    let scratch = Scratch::with_flights();
    let options = format!("{FLIGHTS} --eval=test.csv --param=eval_metric=logloss,auc");
    let summary = scratch.train(&format!("{options} --rounds=500 --early-stopping-rounds=5"));
    let (stopped, best) = (scratch.read("model.json"), summary["rounds"].as_u64().unwrap());
    assert_eq!(summary["rounds_run"], best + 5);
    assert!(scratch.model(&format!("{options} --rounds={best}")) == stopped);
    for rounds in [best - 1, best + 1, best + 5] {
        assert!(metric(&scratch.train(&format!("{options} --rounds={rounds}")), "auc") < metric(&summary, "auc"));
    }
}

#[test]
fn sampling_takes_its_share_and_follows_the_seed() {
    let scratch = Scratch::with_flights();
    let model = |params: &str| scratch.model(&format!("--data=train.csv --label=late --rounds=4 {params}"));
    for tree in trees(&model("--param=subsample=0.25 --param=colsample_bytree=0.125")) {
        assert!((2800.0..3200.0).contains(&tree["sum_hessian"][0].as_f64().unwrap()));
        let nodes = tree["split_indices"].as_array().unwrap().iter().zip(tree["left_children"].as_array().unwrap());
        let used: std::collections::HashSet<_> =
            nodes.filter(|(_, left)| **left != -1).map(|(feature, _)| feature).collect();
        assert!((1..=2).contains(&used.len()));
    }
    for name in ["subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode", "extra_trees"] {
        let seeded = |seed| model(&format!("--param={name}=0.5 --param=seed={seed}"));
        assert!(seeded(1) == seeded(1) && seeded(1) != seeded(2), "{name}");
    }
}

#[test]
fn a_huge_outlier_costs_the_other_rows_no_precision() {
    let scratch = Scratch::new();
    let row =
        |row: usize| if row == 0 { "-1,1e9".to_owned() } else { format!("{},{}", row % 10, (row % 10) as f64 / 100.0) };
    scratch.write("t.csv", table("x,y", 300_000, row));
    // One round, so that the outlier's gradient is in the very tree that is examined.
    let options = "--rounds=1 --param=eta=1 --param=lambda=0 --param=base_score=0 --param=max_depth=0";
    scratch.train(&format!("--data=t.csv --label=y {options}"));
    for (row, prediction) in scratch.predictions("t.csv").into_iter().enumerate().skip(1).take(10) {
        assert!((prediction - (row % 10) as f64 / 100.0).abs() < 1e-4, "row {row}: {prediction}");
    }
}

#[test]
fn rows_with_small_weights_or_labels_are_fitted_as_well_as_the_rest() {
    let scratch = Scratch::new();
    // A tenth of the rows are the small ones. Those with x = 0 have a mean of 0.25, and those with x = 1 one of 0.75.
    let row = |row: usize| {
        let (x, y) = (row % 20, u32::from(row / 20 % 4 < [1, 3][row % 2]));
        let (weight, count, amount) = if x < 2 { (1, y, y) } else { (20_000, 60_000 + y, 4_000_000 + 2_000_000 * y) };
        format!("{x},{weight},{y},{count},{amount}")
    };
    scratch.write("t.csv", table("x,w,y,count,amount", 280_000, row));
    for task in [
        "--label=y --weight=w --objective=binary:logistic",
        "--label=y --weight=w --objective=reg:squarederror",
        "--label=count --objective=count:poisson",
        "--label=amount --objective=reg:squarederror",
    ] {
        scratch.train(&format!("--data=t.csv --feature=x --rounds=70 --param=eta=0.7 --param=max_depth=3 {task}"));
        let predictions = scratch.predictions("t.csv");
        let is_close = (predictions[0] - 0.25).abs() < 0.002 && (predictions[1] - 0.75).abs() < 0.002;
        assert!(is_close, "{task}: {:?}", &predictions[..2]);
    }
}

#[test]
fn a_rare_outcome_keeps_its_chance_beside_even_ones() {
    let scratch = Scratch::new();
    // A tenth of the rows have x = 0, and one of those is positive.
    let row = |row: usize| {
        format!("{},{}", row % 10, if row.is_multiple_of(10) { usize::from(row == 0) } else { row / 10 % 2 })
    };
    scratch.write("t.csv", table("x,y", 1_000_000, row));
    scratch.write("rare.csv", "x\n0\n");
    scratch.train("--data=t.csv --label=y --objective=binary:logistic --rounds=60");
    let chance = scratch.predictions("rare.csv")[0];
    assert!((chance / 1e-5 - 1.0).abs() < 0.05, "{chance}");
}

#[test]
fn rare_positives_are_found() {
    let scratch = Scratch::new();
    let row = |row: usize| if row % 50_000 == 7 { "1,1".to_owned() } else { "0,0".to_owned() };
    scratch.write("t.csv", table("x,y", 200_000, row));
    let options = "--objective=binary:logistic --param=min_child_weight=0 --param=lambda=0.01 --param=max_delta_step=2";
    scratch.train(&format!("--data=t.csv --label=y --rounds=40 {options}"));
    let predictions = scratch.predictions("t.csv");
    assert!(predictions[7] > 0.99 && predictions[8] < 1e-6, "{:?}", &predictions[7..9]);
}

#[test]
fn gamma_does_not_diverge_on_labels_of_many_magnitudes() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        table("x,y", 2000, |row| format!("{},{}", row % 200, ((row % 200) as f64 / 10.0 - 10.0).exp())),
    );
    let summary = scratch.train("--data=t.csv --label=y --objective=reg:gamma --param=eval_metric=gamma-deviance");
    assert!(metric(&summary, "gamma-deviance") < 0.01, "{summary}");
}
