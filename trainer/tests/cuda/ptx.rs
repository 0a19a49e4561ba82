//! The embedded PTX is that of the sources, assembles for each generation, and does only exact arithmetic.

use std::fs;
use std::process::Command;

use crate::stand_in::run;
use crate::support::{Scratch, in_crate, tier};

const PTX: &str = "src/cuda/kernels/kernels.ptx";

#[test]
fn is_not_stale() {
    let (Some(python), Some(_)) = (tier("cuda", "GPUPLAN_BED_PYTHON"), tier("cuda", "GPUPLAN_BED_NVRTC")) else {
        return;
    };
    let scratch = Scratch::new();
    run(Command::new(python).arg(in_crate("../scripts/build_ptx.py")).arg(scratch.path("fresh.ptx")));
    let is_fresh = scratch.read("fresh.ptx") == fs::read_to_string(in_crate(PTX)).unwrap();
    assert!(is_fresh, "{PTX} is stale: run `tests/bed/run python3 scripts/build_ptx.py`");
}

#[test]
fn assembles_from_pascal_to_blackwell_without_local_memory() {
    let scratch = Scratch::new();
    for (variable, targets) in [
        ("GPUPLAN_BED_PTXAS", &["sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"][..]),
        ("GPUPLAN_BED_NEW_PTXAS", &["sm_100", "sm_120"]),
    ] {
        let Some(ptxas) = tier("cuda", variable) else { return };
        for target in targets {
            let strict =
                ["--warning-as-error", "--warn-on-spills", "--warn-on-local-memory-usage", "--gpu-name", target];
            run(Command::new(&ptxas).args(strict).arg(in_crate(PTX)).arg("--output-file").arg(scratch.path(target)));
            assert!(fs::read(scratch.path(target)).unwrap().starts_with(b"\x7fELF"));
        }
    }
}

/// The floating-point instructions whose result may differ from the CPU's, or that the driver may fuse.
fn inexact(ptx: &str) -> Vec<&str> {
    let statements = ptx.lines().flat_map(|line| line.split("//").next().unwrap().split([';', '{', '}']));
    let opcodes = statements
        .filter_map(|text| text.split_whitespace().find(|word| !word.starts_with('@') && !word.ends_with(':')));
    let is_inexact = |opcode: &&str| {
        let parts: Vec<&str> = opcode.split('.').collect();
        let has = |part| parts.contains(&part);
        let is_exact = match parts[0] {
            // Without a rounding mode of its own, an operation may be fused with its neighbour.
            "add" | "sub" | "mul" | "div" | "rcp" | "sqrt" => has("rn"),
            // A declaration, or an instruction with one right answer.
            "" | "ld" | "st" | "mov" | "selp" | "setp" | "cvt" | "abs" | "neg" | "min" | "max" => true,
            _ => false,
        };
        (has("f16") || has("f32") || has("f64")) && (!is_exact || has("ftz") || has("approx") || has("sat"))
    };
    opcodes.filter(is_inexact).collect()
}

#[test]
fn has_no_approximate_or_contractible_arithmetic() {
    let ptx = fs::read_to_string(in_crate(PTX)).unwrap();
    assert_eq!(inexact(&ptx), [""; 0]);
    for bad in ["mul.f32", "fma.rn.f32", "div.full.f32", "ex2.approx.f32", "mul.rn.ftz.f32", "atom.global.add.f64"] {
        assert_eq!(inexact(&ptx.replacen("mul.rn.f32", &format!("@%p1 {bad}"), 1)), [bad]);
    }
}
