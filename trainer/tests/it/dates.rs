//! Dates are ordered numbers, however they are spelled.

use crate::support::{Scratch, metric, table};

/// The 336 days of 2023 that every month has, several times over, spelled from their months and days.
fn year(spell: impl Fn(usize, usize) -> String) -> String {
    table("date,y", 1344, |row| format!("\"{}\",{}", spell(row / 4 / 28 + 1, row / 4 % 28 + 1), row / 4))
}

fn iso(month: usize, day: usize) -> String {
    format!("2023-{month:02}-{day:02}")
}

#[test]
fn a_later_date_is_predicted_as_the_latest() {
    let scratch = Scratch::new();
    scratch.model_of(year(iso), "--label=y");
    assert_eq!(scratch.feature_names(), ["date__days"]);
    scratch.write("later.csv", "date,y\n2023-12-29,335\n31 Jan 2024,335\n");
    assert!(metric(&scratch.train("--data=t.csv --eval=later.csv --label=y"), "rmse") < 1.0);
}

#[test]
fn every_spelling_gives_one_model_and_one_prediction() {
    const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    let scratch = Scratch::new();
    let (model, predictions) = (scratch.model_of(year(iso), "--label=y --rounds=9"), scratch.predictions("t.csv"));
    let spellings: [&dyn Fn(usize, usize) -> String; 6] = [
        &|month, day| format!("{month}/{day}/2023"),
        &|month, day| format!("{month}/{day}/23 12:00 AM"),
        &|month, day| format!("{day:02}.{month:02}.2023"),
        &|month, day| format!("{day}-{}-23", MONTHS[month - 1]),
        &|month, day| format!("{} {day}, 2023", MONTHS[month - 1]),
        &|month, day| format!("{}T02:00:00+02:00", iso(month, day)),
    ];
    for spell in spellings {
        assert!(scratch.model_of(year(spell), "--label=y --rounds=9") == model, "{}", spell(1, 2));
        assert_eq!(scratch.predictions("t.csv"), predictions, "{}", spell(1, 2));
    }
}

#[test]
fn a_column_tells_its_order_however_late() {
    let scratch = Scratch::new();
    let with = |spell: &dyn Fn(usize) -> String| {
        table("date,y", 60_000, |row| format!("{},{}", spell(if row == 59_999 { 13 } else { row % 12 + 1 }), row % 12))
    };
    let model = scratch.model_of(with(&|day| iso(2, day)), "--label=y --rounds=2");
    let predictions = scratch.predictions("t.csv");
    assert!(scratch.model_of(with(&|day| format!("{day:02}/02/2023")), "--label=y --rounds=2") == model);
    assert_eq!(scratch.predictions("t.csv"), predictions);
}

#[test]
fn an_ambiguous_order_is_refused_until_it_is_given() {
    let scratch = Scratch::new();
    let model = scratch.model_of("date,y\n2024-01-01,1\n2024-04-03,2\n2024-03-05,3\n", "--label=y");
    let ambiguous = "date,y\n01/01/2024,1\n03/04/2024,2\n05/03/2024,3\n";
    assert!(scratch.model_of(ambiguous, "--label=y --date-format=%d/%m/%Y") == model);
    let phrases = ["line 3, column `date`", "`03/04/2024` is ambiguous", "--date-format %d/%m/%Y or %m/%d/%Y"];
    scratch.refuses("--data=t.csv --label=y", &phrases);
    scratch.run("predict --model=model.json --data=t.csv --out=out.csv").failed_with(&phrases);
}

#[test]
fn a_stray_value_among_dates_is_refused_unless_it_is_missing() {
    let scratch = Scratch::new();
    let with = |stray: &str| {
        year(|month, day| if (month, day) == (9, 1) { stray.into() } else { format!("{day}/{month}/2023") })
    };
    for (stray, phrase) in [
        ("soon", "`soon` is not a date"),
        ("45170", "`45170` is not a date"),
        ("9/13/2023", "no date in the column's format"),
    ] {
        scratch.write("t.csv", with(stray));
        scratch.refuses("--data=t.csv --label=y", &["line 898, column `date`", phrase]);
    }
    assert!(
        scratch.model_of(with("NaT"), "--label=y --rounds=2") == scratch.model_of(with(""), "--label=y --rounds=2")
    );
}

#[test]
fn moments_a_second_apart_stay_apart() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        table("at,at__seconds,y", 600, |row| format!("2024-05-06 23:59:{:02},1,{}", row % 20, row % 2)),
    );
    assert!(metric(&scratch.train("--data=t.csv --label=y"), "rmse") < 0.01);
    assert_eq!(scratch.feature_names(), ["at__seconds_", "at__seconds"]);
    scratch.write("t.csv", scratch.read("t.csv") + "0001-01-01 00:00:00,1,0\n");
    assert!(metric(&scratch.train("--data=t.csv --label=y"), "rmse") < 0.01);
    assert!(scratch.model("--data=t.csv --label=y --workers=3") == scratch.model("--data=t.csv --label=y"));
}

#[test]
fn seasons_are_categories() {
    let scratch = Scratch::new();
    scratch.model_of(
        table("season,y", 160, |row| format!("20{:02}-{:02},{}", row % 16, row % 16 + 1, row % 2)),
        "--label=y",
    );
    assert_eq!(scratch.feature_names(), ["season"]);
}
