//! What each column of a real table becomes.

use serde_json::json;

use crate::support::{Scratch, assert_noted, metric, table};

#[test]
fn identifiers_and_saved_indexes_are_left_out_unless_they_are_named() {
    let scratch = Scratch::new();
    let rest = |row: usize| format!("{row},{},{}", row % 5, row % 7);
    let clean = scratch.model_of(table("x,store_id,y", 70_000, rest), "--label=y --rounds=2");
    let header = "Unnamed: 0,key,PassengerId,x,store_id,y";
    let with_identifiers =
        |rows| table(header, rows, |row| format!("{},u{row:x},{},{}", row % 900, row + 7, rest(row)));
    assert!(scratch.model_of(with_identifiers(70_000), "--label=y --rounds=2") == clean);

    // The evaluation data need not have them.
    scratch.write("t.csv", with_identifiers(100));
    scratch.write("e.csv", table("x,store_id,y", 9, rest));
    let summary = scratch.train("--data=t.csv --eval=e.csv --label=y");
    assert_noted(&summary, "left out, as an identifier or a row index: `Unnamed: 0`, `key`, `PassengerId`");
    scratch.train("--data=t.csv --label=y --text=key --param=monotone_constraints=PassengerId:1");
    assert_eq!(scratch.feature_names(), ["key", "PassengerId", "x", "store_id"]);
    scratch.train("--data=t.csv --label=y --feature=key --feature=PassengerId");
    assert_eq!(scratch.feature_names(), ["key", "PassengerId"]);
    scratch.refuses("--data=t.csv --label=y --exclude=x --exclude=store_id", &["no feature but", "--feature"]);
}

#[test]
fn integers_that_single_precision_would_merge_stay_distinct() {
    let scratch = Scratch::new();
    let codes: [(&dyn Fn(u64) -> u64, _); 3] = [
        (&|step| 20_240_101 + step, "x__offset"),
        (&|step| 1_000_000_000 * (1 + step / 4) + step, "x__rank"),
        (&|step| (1 << 62) + step, "x__offset"),
    ];
    for (code, name) in codes {
        scratch.model_of(table("x,y", 2800, |row| format!("{},{}", code(row as u64 % 28), row % 2)), "--label=y");
        assert_eq!(scratch.feature_names(), [name]);
        let predictions = scratch.predictions("t.csv");
        assert!(predictions.iter().enumerate().all(|(row, value)| (value - (row % 2) as f64).abs() < 0.01), "{name}");
    }
    // A neighbour of the missing number is not missing.
    let with_gap =
        |gap: &str| table("x,y", 90, |row| format!("{},{}", [gap, "1000000001", "1000000002"][row % 3], row % 3));
    assert!(
        scratch.model_of(with_gap("1000000000"), "--label=y --na=1000000000")
            == scratch.model_of(with_gap(""), "--label=y --na=1000000000")
    );
}

#[test]
fn a_scale_of_ranges_is_categories_and_a_stray_word_is_not() {
    let scratch = Scratch::new();
    for answers in [&["1", "1", "1", "1", "1", "2-10", "Over 100"][..], &["0", "1", "2", "3+"]] {
        scratch.model_of(table("x,y", 700, |row| format!("{},{}", answers[row % answers.len()], row % 7)), "--label=y");
        assert!(scratch.read("model.json").contains(r#""feature_types":["c"]"#), "{answers:?}");
    }
    for (stray, every) in [("2-10", 1000), ("many", 9)] {
        scratch.write(
            "t.csv",
            table("x,y", 700, |row| if row % every == 5 { format!("{stray},1") } else { format!("{},2", row % 4) }),
        );
        scratch.refuses("--data=t.csv --label=y", &["line 7, column `x`", "is not a number", "--text"]);
    }
}

#[test]
fn na_is_a_category_where_something_else_spells_missing_or_the_column_is_named_text() {
    let scratch = Scratch::new();
    // Sorted, so that whole blocks hold nothing but `NA`.
    let regions = |names: [&str; 3]| {
        table("region,y", 210_000, |row| format!("{},{}", names[row / 70_000], [10, 90, 40][row / 70_000]))
    };
    let exact = "--label=y --rounds=1 --param=eta=1 --param=lambda=0";
    scratch.model_of(regions(["EU", "NA", ""]), exact);
    let summary = scratch.train(&format!("--data=t.csv --eval=t.csv {exact}"));
    assert!(metric(&summary, "rmse") < 0.05);
    assert_noted(&summary, "in column `region`, `NA` is a value");
    assert!(scratch.model_of(regions(["EU", "NA", "AS"]), exact) == scratch.model_of(regions(["EU", "", "AS"]), exact));

    scratch.write("t.csv", table("x,region", 40, |row| format!("{},{}", row % 2, ["EU", "NA"][row % 2])));
    let options = "--data=t.csv --eval=t.csv --label=region --objective=binary:logistic";
    scratch.refuses(options, &["line 3, column `region`: the label is missing", "if `NA` is a class"]);
    assert_eq!(scratch.train(&format!("{options} --text=region"))["classes"], json!(["EU", "NA"]));
}

#[test]
fn weights_of_any_scale_train_or_the_cause_is_named() {
    let scratch = Scratch::new();
    let with = |weight: &str| table("x,w,y", 1024, |row| format!("{},{weight},{}", row % 4, row % 2));
    let options = "--label=y --weight=w --objective=binary:logistic --rounds=5";
    assert!(scratch.model_of(with("1"), options) == scratch.model_of(with("0.0009765625"), options));
    assert_noted(
        &scratch.train(&format!("--data=t.csv {options}")),
        "the weights of 1024 rows sum to only 1, and `min_child_weight` is 1",
    );
    let summary = scratch.train(&format!("--data=t.csv {options} --param=lambda=2"));
    assert_noted(&summary, "hessians sum to 0.25, and each side of a split needs `min_child_weight`, 1");
}

#[test]
fn pseudo_huber_converges_on_labels_in_the_hundred_thousands() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        table("x,price", 2000, |row| format!("{},{}", row % 20, 200_000 + row % 20 * 30_000 + row % 7)),
    );
    assert!(metric(&scratch.train("--data=t.csv --label=price --objective=reg:pseudohubererror"), "mae") < 100.0);
}
