//! The kernels under the sanitizers, and proof that each check finds the fault that it is there for.

use std::process::Command;

use crate::stand_in::{Fault, Sanitizer, machine_with};
use crate::support::{Finished, Scratch, TRAINER};
use crate::tables::{MIXED, mixed};

/// Between them these launch every kernel, with both widths of bin, and histograms and sorts in both kinds of memory.
const TASKS: [&str; 2] = [
    "--label=amount --objective=reg:absoluteerror --weight=weight --param=max_depth=2 --param=max_bin=400",
    "--label=yes --objective=multi:softprob --param=max_depth=1 --param=subsample=0.8 --param=max_delta_step=1 \
     --eval=mixed.csv --param=eval_metric=auc",
];

fn train(machine: &mut Scratch, task: &str) -> Finished {
    // Two tiles. On Pascal, this many towns are too many for shared memory.
    machine.write("mixed.csv", mixed(4001, 3200));
    machine.env.push(("STAND_IN_GPUS", "60".to_owned()));
    let arguments = format!("train --device=cuda --model=cuda.json --threads=1 --rounds=1 {MIXED} {task}");
    // GCC 12's sanitizers cannot cope with the widest randomisation of addresses.
    machine.execute(Command::new("setarch").args(["--addr-no-randomize", TRAINER]).args(arguments.split_whitespace()))
}

fn assert_clean(sanitizer: Sanitizer) {
    let Some(mut machine) = machine_with(sanitizer, None) else { return };
    let plain = Scratch::new();
    for task in TASKS {
        train(&mut machine, task).succeeded();
        plain.write("mixed.csv", machine.read("mixed.csv"));
        assert!(machine.read("cuda.json") == plain.model(&format!("--device=cpu --rounds=1 {MIXED} {task}")));
    }
}

#[track_caller]
fn assert_found(sanitizer: Sanitizer, fault: Fault, phrases: [&str; 2]) {
    let Some(mut machine) = machine_with(sanitizer, Some(fault)) else { return };
    let Finished { code, stderr, .. } = train(&mut machine, TASKS[0]);
    assert!(code != Some(0) && phrases.iter().all(|phrase| stderr.contains(phrase)), "{code:?}: {stderr}");
}

#[test]
fn the_kernels_have_no_race() {
    assert_clean(Sanitizer::Thread);
}

#[test]
fn the_kernels_stay_in_bounds() {
    assert_clean(Sanitizer::Address);
}

#[test]
fn a_missing_barrier_is_found() {
    let fault = Fault { file: "histogram.cuh", sound: "__syncthreads();", broken: "" };
    assert_found(Sanitizer::Thread, fault, ["ThreadSanitizer: data race", "build_histograms"]);
}

#[test]
fn a_race_between_blocks_is_found() {
    let (sound, broken) = (
        "atomicAdd(&args.counts[tile.job],",
        "[](u64& n, u64 more) { return (n += more) - more; }(args.counts[tile.job],",
    );
    let fault = Fault { file: "partition.cuh", sound, broken };
    assert_found(Sanitizer::Thread, fault, ["ThreadSanitizer: data race", "partition_rows"]);
}

#[test]
fn a_step_past_shared_memory_is_found() {
    let fault = Fault { file: "shared_sums.cuh", sound: "index < count", broken: "index <= count" };
    assert_found(Sanitizer::Address, fault, ["AddressSanitizer: heap-buffer-overflow", "build_histograms"]);
}

#[test]
fn a_barrier_that_some_threads_skip_is_found() {
    let fault = Fault { file: "partition.cuh", sound: "__syncthreads();", broken: "if (warp > 0) __syncthreads();" };
    assert_found(Sanitizer::None, fault, ["threads wait for each other at different lines", "partition_rows"]);
}
