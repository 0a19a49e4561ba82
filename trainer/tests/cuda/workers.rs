//! Workers on emulated GPUs, and on GPUs and CPUs together, give the model of one worker on the CPU.

use crate::gang::{Gang, all_fail, all_succeed, saved_rounds};
use crate::stand_in::machine;
use crate::tables::{MIXED, mixed, numeric};

const TRAIN: &str = "train --model=model.json --format=json";
const SAMPLED: &str = "--param=subsample=0.7 --param=colsample_bynode=0.7 --param=max_depth=4";

/// Every other worker has a GPU.
fn alternating(workers: usize) -> Vec<&'static str> {
    ["--device=cuda", "--device=cpu"].into_iter().cycle().take(workers).collect()
}

#[test]
fn sampling_text_and_early_stopping() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(2000, 40));
    machine.write("held-out.csv", mixed(300, 37));
    let options = format!(
        "{MIXED} {SAMPLED} --label=yes --objective=binary:logistic --eval=held-out.csv --early-stopping-rounds=2 \
         --param=eta=0.9"
    );
    let (alone, model) = (machine.train(&format!("{options} --device=cpu")), machine.read("model.json"));
    assert!(alone["rounds_run"].as_u64() < Some(100), "it did not stop early");
    for workers in [1, 2, 3, 8] {
        assert_eq!(machine.train(&format!("{options} --workers={workers}"))["device"], "cuda");
        assert!(machine.read("model.json") == model, "{workers} GPUs");
    }
    for workers in [2, 3, 8] {
        let summary = all_succeed(Gang::start(&machine, &format!("{TRAIN} {options}"), &alternating(workers)));
        assert_eq!((&summary["device"], &summary["metrics"]), (&"mixed".into(), &alone["metrics"]));
        assert!(machine.read("model.json") == model, "{workers} mixed");
    }
}

#[test]
fn a_gpu_without_rows_and_devices_with_different_batches() {
    let Some(machine) = machine() else { return };
    machine.write("three.csv", "x,y\n1,0\n2,1\n3,2\n");
    for objective in ["multi:softprob", "reg:absoluteerror"] {
        let options =
            format!("--data=three.csv --label=y --objective={objective} --param=min_child_weight=0 --rounds=2");
        assert!(
            machine.model(&format!("{options} --workers=5 --device=cuda"))
                == machine.model(&format!("{options} --device=cpu"))
        );
    }
    // A CPU would take 8 of these histograms at a time, and a GPU all 16 of the last level.
    machine.write("wide.csv", numeric(2000, &[1_000_000; 30]));
    let options = "--data=wide.csv --label=y --param=max_bin=2048 --param=max_depth=6 --rounds=1";
    let model = machine.model(&format!("{options} --device=cpu"));
    all_succeed(Gang::start(&machine, &format!("{TRAIN} {options}"), &alternating(2)));
    assert!(machine.read("model.json") == model);
}

#[test]
fn lossguide_where_all_or_only_some_workers_would_speculate() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(2000, 40));
    let options = format!(
        "{MIXED} --label=amount --objective=reg:absoluteerror --rounds=2 --param=grow_policy=lossguide \
         --param=max_leaves=20"
    );
    let model = machine.model(&format!("{options} --device=cpu"));
    for devices in [alternating(2), vec!["--device=cuda"; 3]] {
        all_succeed(Gang::start(&machine, &format!("{TRAIN} {options}"), &devices));
        assert!(machine.read("model.json") == model, "{devices:?}");
    }
}

#[test]
fn a_run_that_loses_a_worker_resumes_on_gpus() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(1000, 20));
    let options = format!("{MIXED} {SAMPLED} --label=class --objective=multi:softprob");
    let endless = format!("{TRAIN} {options} --checkpoint=saved --checkpoint-every=0 --rounds=1000000");
    let mut workers = Gang::start(&machine, &endless, &alternating(3));
    workers[0].wait_until(|_| saved_rounds(&machine) >= 2);
    workers.remove(2).signal("KILL");
    all_fail(workers, &["lost worker 2"]);

    let options = format!("{options} --rounds={}", saved_rounds(&machine) + 2);
    let model = machine.model(&format!("{options} --device=cpu"));
    let summary = machine.train(&format!("{options} --checkpoint=saved --workers=2 --device=cuda"));
    assert_eq!(summary["rounds_resumed"], saved_rounds(&machine));
    assert!(machine.read("model.json") == model);
}

#[test]
fn local_workers_take_the_visible_gpus_in_turn() {
    let Some(mut machine) = machine() else { return };
    machine.write("small.csv", numeric(100, &[5]));
    let generations = |machine: &crate::support::Scratch| -> Vec<String> {
        let log = machine.run("train --data=small.csv --label=y --model=m --rounds=1 --workers=3").succeeded().stderr;
        log.lines().filter_map(|line| Some(line.split_once("compute capability ")?.1[..3].to_owned())).collect()
    };
    machine.env.push(("STAND_IN_GPUS", "70,80,90".into()));
    assert_eq!(generations(&machine), ["7.0", "8.0", "9.0"]);
    machine.env.push(("CUDA_VISIBLE_DEVICES", "2,0".into()));
    assert_eq!(generations(&machine), ["9.0", "7.0", "9.0"]);
}
