//! Any number of workers gives what one gives: the model, the metrics, the predictions and the errors.

use std::io::Write;
use std::process::Command;

use crate::support::{FLIGHTS, Scratch, table, tier};

const SAMPLED: &str = "--param=subsample=0.7 --param=colsample_bynode=0.7";

/// Returns the last run's summary.
#[track_caller]
fn assert_same_model(scratch: &Scratch, options: &str, counts: &[usize]) -> serde_json::Value {
    let (alone, model) = (scratch.train(options), scratch.read("model.json"));
    let mut summary = alone.clone();
    for workers in counts {
        summary = scratch.train(&format!("{options} --workers={workers}"));
        assert!(scratch.read("model.json") == model, "{workers} workers: {options}");
        assert_eq!(summary["workers"], *workers);
        for field in ["metrics", "rows", "rounds", "rounds_run"] {
            assert_eq!(summary[field], alone[field], "{workers} workers: {options}");
        }
    }
    summary
}

/// Each worker's number of rows, as the log gives it.
fn rows_by_worker(scratch: &Scratch, options: &str) -> Vec<usize> {
    let log = scratch.run(&format!("train --model=model.json --rounds=1 {options}")).succeeded().stderr;
    let rows = |line: &str| line.strip_prefix("Worker ")?.split_once("): ")?.1.split(' ').next()?.parse().ok();
    log.lines().filter_map(rows).collect()
}

#[test]
fn sampling_text_and_early_stopping() {
    let options =
        format!("{FLIGHTS} {SAMPLED} --eval=test.csv --early-stopping-rounds=3 --param=eval_metric=aucpr,auc");
    let summary = assert_same_model(&Scratch::with_flights(), &options, &[2, 3, 8]);
    assert!(summary["rounds_run"].as_u64() < Some(100), "it did not stop early");
    assert!(summary["bytes_sent_per_round"].as_u64() > Some(0));
}

#[test]
fn the_other_objectives() {
    let scratch = Scratch::with_flights();
    for task in [
        "--label=sched_arr_time --weight=month --param=monotone_constraints=humid:-1",
        "--label=distance --objective=reg:absoluteerror --param=grow_policy=lossguide --param=max_leaves=6",
        "--label=day --objective=count:poisson --param=max_bin=400",
        "--label=origin --objective=multi:softprob --param=eval_metric=auc,mlogloss",
    ] {
        assert_same_model(&scratch, &format!("--data=train.csv {SAMPLED} --rounds=2 {task}"), &[3]);
    }
}

#[test]
fn a_file_is_cut_evenly_even_where_quoted_lines_look_like_rows() {
    let scratch = Scratch::new();
    let row = |row: usize| format!("{},\"note {}\n1,inside,1\n\"\"\n2,inside,2\",{}", row % 7, row % 3, row % 5);
    scratch.write("notes.csv", table("x,note,y", 900, row));
    assert_same_model(&scratch, "--data=notes.csv --label=y --rounds=2", &[7]);
    let rows = rows_by_worker(&scratch, "--data=notes.csv --label=y --workers=3");
    assert!(rows.len() == 3 && rows.iter().all(|rows| (299..=301).contains(rows)), "{rows:?}");
}

#[test]
fn files_that_cannot_be_cut_go_whole_and_a_worker_may_get_nothing() {
    let scratch = Scratch::new();
    let text = |rows| table("x,y", rows, |row| format!("{},{}", row % 11, row % 3));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(text(500).as_bytes()).unwrap();
    scratch.write("parts/site=a/0.csv.gz", gzip.finish().unwrap());
    scratch.write(
        "parts/site=b/0.csv",
        format!("\u{feff}{}", text(250)).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_eq!(rows_by_worker(&scratch, "--data=parts --label=y --workers=6"), [0, 500, 0, 0, 250, 0]);

    scratch.write("parts/site=c/0.csv.zst", zstd::encode_all(text(90).as_bytes(), 1).unwrap());
    scratch.write("parts/site=d/0.csv", text(0));
    scratch.write("parts/site=d/1.csv", text(300));
    assert_same_model(&scratch, "--data=parts --eval=parts --label=y --rounds=2", &[2, 8]);
    scratch.write("two.csv", "x,y\n1,0\n2,1\n");
    assert_same_model(&scratch, "--data=two.csv --label=y --objective=binary:logistic --rounds=2", &[8]);
}

#[test]
fn parquet_is_divided_by_row_groups() {
    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let scratch = Scratch::with_flights();
    let convert = "import pandas; pandas.read_csv('train.csv')[:6000].to_parquet('train.parquet', row_group_size=1000)";
    scratch.execute(Command::new(python).args(["-c", convert])).succeeded();
    assert_same_model(&scratch, "--data=train.parquet --label=late --rounds=2", &[4, 8]);
    assert_eq!(rows_by_worker(&scratch, "--data=train.parquet --label=late --workers=3"), [2000; 3]);
}

#[test]
fn types_categories_and_classes_come_from_all_shares() {
    let scratch = Scratch::new();
    // The first worker sees only digits in `code`, only gaps in `late`, only `true` in `flag`, and only one class.
    let row = |row: usize| match row {
        ..300 => format!("00{},,true,0,{}", row % 2, row % 9),
        _ => format!("c{},w{},false,{},{}", row % 20, row / 100, row / 300, row % 9),
    };
    scratch.write("sorted.csv", table("code,late,flag,y,x", 900, row));
    assert_same_model(&scratch, "--data=sorted.csv --label=y --objective=multi:softprob --rounds=2", &[4]);
}

#[test]
fn predictions_come_in_one_file_in_the_order_of_the_input() {
    let scratch = Scratch::with_flights();
    scratch.train("--data=train.csv --label=origin --objective=multi:softprob --rounds=2");
    // Each worker's output takes several messages.
    let (header, rows) = scratch.read("test.csv").split_once('\n').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    let rows: Vec<&str> = rows.lines().collect();
    scratch.write("long.csv", table(&format!("{header},id"), 3000, |row| format!("{},{row:03000}", rows[row % 1000])));
    let alone = scratch.predict("--data=long.csv --keep=id");
    for workers in [2, 8] {
        assert!(scratch.predict(&format!("--data=long.csv --keep=id --workers={workers}")) == alone);
    }
    let summary = scratch.run("predict --model=model.json --data=long.csv --out=out.csv --workers=3").succeeded();
    assert_eq!(summary.stdout, "Wrote 3000 predictions to out.csv\n");
}

#[test]
fn an_error_is_the_one_that_a_single_worker_reports() {
    let scratch = Scratch::new();
    let error = |options: &str| {
        let finished =
            scratch.run(&format!("train --data=bad.csv --label=y --objective=binary:logistic --model=m {options}"));
        let message = finished.stderr.split_once("error: ").unwrap().1.to_owned();
        finished.failed_with(&[]);
        message
    };
    for (faults, on_worker) in [
        (&[(350, "1,yes,1,1")][..], "worker 3: "),
        (&[(150, "1,,1"), (350, "2,,1")], "worker 1: "),
        (&[(150, "\"1,yes,1"), (350, "\"1\",yes,1")], "worker 1: "),
        (&[(350, "oops,yes,1")], "worker 3: "),
        (&[(250, "1,maybe,1"), (350, "1,never,1")], ""),
    ] {
        let fault = |row| faults.iter().find(|(at, _)| *at == row).map(|(_, text)| text.to_string());
        let sound = |row: usize| format!("{},{},1", row % 10, ["nay", "yes"][row / 200]);
        scratch.write("bad.csv", table("x,y,z", 400, |row| fault(row).unwrap_or_else(|| sound(row))));
        let alone = error("");
        assert!(alone.contains(&format!("line {}", faults[0].0 + 2)), "{alone}");
        assert_eq!(error("--workers=4"), format!("{on_worker}{alone}"));
    }
    scratch.write("ids.csv", table("id,y", 70_000, |row| format!("row{row},1")));
    scratch.refuses("--data=ids.csv --label=y --feature=id --workers=2", &["column `id`", "more than 65535 different"]);
}
