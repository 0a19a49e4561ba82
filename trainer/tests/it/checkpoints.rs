//! A run that is cut short and resumed gives the model of one that never was.

use std::fs;

use gpuplan_trainer::ALGORITHM_VERSION;

use crate::gang::{Gang, all_fail, saved_rounds};
use crate::support::{FLIGHTS, Scratch, in_crate, table};

const SAVING: &str = "--checkpoint=saved --checkpoint-every=0";
const FILE: &str = "saved/checkpoint.jsonl";

#[test]
fn a_run_that_loses_a_worker_resumes_with_any_number() {
    let scratch = Scratch::with_flights();
    let options = format!("{FLIGHTS} --param=subsample=0.7 --param=colsample_bytree=0.8 --param=max_depth=4");
    let mut workers = Gang::start(&scratch, &format!("train {options} {SAVING} --model=m --rounds=1000000"), &[""; 3]);
    workers[0].wait_until(|_| saved_rounds(&scratch) >= 5);
    workers.remove(1).signal("KILL");
    all_fail(workers, &["lost worker 1"]);

    let (done, checkpoint) = (saved_rounds(&scratch), scratch.read(FILE));
    let options = format!("{options} --rounds={}", 2 * done);
    let (straight, model) = (scratch.train(&options), scratch.read("model.json"));
    for workers in [1, 2, 8] {
        scratch.write(FILE, &checkpoint);
        let resumed = scratch.train(&format!("{options} {SAVING} --workers={workers}"));
        assert!(scratch.read("model.json") == model, "{workers} workers");
        assert_eq!((&resumed["rounds_resumed"], &resumed["metrics"]), (&done.into(), &straight["metrics"]));
    }
}

#[test]
fn early_stopping_remembers_a_best_round_from_before_the_checkpoint() {
    let scratch = Scratch::with_flights();
    let options = format!("{FLIGHTS} --eval=test.csv --early-stopping-rounds=4 --param=eta=0.8");
    let (straight, model) = (scratch.train(&options), scratch.read("model.json"));
    scratch.train(&format!("{options} {SAVING} --rounds={}", straight["rounds"].as_u64().unwrap() + 2));
    // The second time, nothing is left to do.
    for _ in 0..2 {
        assert_eq!(scratch.train(&format!("{options} {SAVING} --workers=2"))["rounds_run"], straight["rounds_run"]);
        assert!(scratch.read("model.json") == model);
    }
}

#[test]
fn several_outputs_and_medians_resume_too() {
    for task in ["--label=origin --objective=multi:softprob", "--label=distance --objective=reg:absoluteerror"] {
        let (scratch, options) = (Scratch::with_flights(), format!("--data=train.csv {task}"));
        scratch.train(&format!("{options} {SAVING} --rounds=2"));
        assert!(
            scratch.model(&format!("{options} {SAVING} --rounds=4")) == scratch.model(&format!("{options} --rounds=4"))
        );
    }
}

#[test]
fn another_runs_or_a_damaged_checkpoint_is_refused_and_kept() {
    let scratch = Scratch::new();
    let rows = |last| table("x,y", 50, |row| format!("{},{}", row % 7, if row == 49 { last } else { row % 3 }));
    scratch.write("a.csv", rows(0));
    scratch.write("b.csv", rows(1));
    let options = format!("--label=y {SAVING}");
    scratch.train(&format!("--data=a.csv {options} --rounds=3"));
    let sound = scratch.read(FILE);

    for (content, more, phrase) in [
        (sound.clone(), "--data=b.csv --workers=2", "for the training data it has `50 rows"),
        (sound.clone(), "--data=a.csv --text=x", "for the training data"),
        (sound.clone(), "--data=a.csv --param=eta=0.1", "for --param eta it has none, and this run `0.1`"),
        (sound.clone(), "--data=a.csv --rounds=2", "at round 3, beyond --rounds 2"),
        (sound.replace(r#""format_version":1"#, r#""format_version":2"#), "--data=a.csv", "it has format 2"),
        (
            sound.replace(r#""default_left":[0"#, r#""default_left":[1"#).replace("[0.", "[1."),
            "--data=a.csv",
            "damaged",
        ),
        (sound[..40].to_owned(), "--data=a.csv", "damaged"),
    ] {
        scratch.write(FILE, &content);
        scratch
            .refuses(&format!("{options} {more}"), &["cannot resume from saved/checkpoint.jsonl", phrase, "delete it"]);
        assert!(scratch.read(FILE) == content);
    }
    scratch.refuses("--data=a.csv --label=y --checkpoint=a.csv", &["cannot write a.csv/checkpoint.jsonl"]);
}

#[test]
fn a_checkpoint_of_the_first_format_still_resumes() {
    let scratch = Scratch::with_flights();
    let options =
        format!("{FLIGHTS} --eval=test.csv --early-stopping-rounds=2 --param=max_depth=3 --param=subsample=0.8");
    let sample = in_crate(&format!("tests/samples/algorithm-{ALGORITHM_VERSION}/checkpoint-1.jsonl"));
    if !sample.exists() && std::env::var_os("GPUPLAN_WRITE_SAMPLES").is_some() {
        scratch.train(&format!("{options} {SAVING} --rounds=2"));
        fs::write(&sample, scratch.read(FILE)).unwrap();
    }
    scratch.write(FILE, fs::read(sample).unwrap());
    assert_eq!(scratch.train(&format!("{options} {SAVING} --rounds=5"))["rounds_resumed"], 2);
    assert!(scratch.read("model.json") == scratch.model(&format!("{options} --rounds=5")));
}

#[test]
fn a_checkpoint_of_an_earlier_algorithm_resumes_with_its_trees_and_one_of_a_later_is_refused() {
    let scratch = Scratch::with_flights();
    let options =
        format!("{FLIGHTS} --eval=test.csv --early-stopping-rounds=2 --param=max_depth=3 {SAVING} --rounds=5");
    let sample = fs::read_to_string(in_crate("tests/samples/algorithm-1/checkpoint-1.jsonl")).unwrap();
    scratch.write(FILE, &sample);
    scratch.refuses(&options, &["another run's: for --param subsample"]);

    let options = format!("{options} --param=subsample=0.8");
    let run = scratch.run(&format!("train --model=model.json {options}")).succeeded();
    assert!(run.stderr.contains("from algorithm 1") && run.stderr.contains("Resuming after round 2"), "{}", run.stderr);
    let trees = |model: &str| {
        let model: serde_json::Value = serde_json::from_str(model).unwrap();
        model["learner"]["gradient_booster"]["model"]["trees"].as_array().unwrap().clone()
    };
    let grown = trees(&scratch.read("model.json"));
    assert!(grown.len() == 5 && grown[..2] == trees(sample.lines().nth(1).unwrap()));

    scratch.write(FILE, sample.replace(r#"version":"1""#, r#"version":"99""#));
    scratch.refuses(&options, &["for the algorithm's version it has `99`"]);
}
