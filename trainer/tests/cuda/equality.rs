//! Whole training runs on the emulated GPU give the CPU's model file.

use crate::stand_in::machine;
use crate::support::{Scratch, in_crate, table};
use crate::tables::{MIXED, draw, mixed, numeric};

/// Returns the model.
#[track_caller]
pub fn assert_same_model(machine: &Scratch, arguments: &str) -> String {
    let [cpu, cuda] = ["cpu", "cuda"].map(|device| {
        let summary = machine.train(&format!("--device={device} {arguments}"));
        assert_eq!(summary["device"], device);
        (machine.read("model.json"), summary["metrics"].clone())
    });
    let at = cpu.0.bytes().zip(cuda.0.bytes()).take_while(|(cpu, cuda)| cpu == cuda).count();
    let near = |model: &str| {
        String::from_utf8_lossy(&model.as_bytes()[at.saturating_sub(150)..model.len().min(at + 50)]).into_owned()
    };
    assert!(cpu.0 == cuda.0, "{arguments}\ndiffers at byte {at}:\n cpu: {}\ncuda: {}", near(&cpu.0), near(&cuda.0));
    // Without evaluation data, these come from the margins on the device.
    assert_eq!(cpu.1, cuda.1, "{arguments}");
    cuda.0
}

/// As `assert_same_model`, for a model whose first tree must have at least `least` splits.
#[track_caller]
fn assert_same_trees(machine: &Scratch, arguments: &str, least: usize) {
    let model: serde_json::Value = serde_json::from_str(&assert_same_model(machine, arguments)).unwrap();
    let nodes = model["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"].as_array().unwrap().len();
    assert!(nodes / 2 >= least, "{arguments}\nmade only {} splits", nodes / 2);
}

fn params(list: &str) -> String {
    list.split_whitespace().map(|param| format!("--param={param} ")).collect()
}

#[test]
fn every_objective_with_and_without_weights_and_sampling() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(5003, 40));
    for task in [
        "--label=amount --objective=reg:squarederror",
        "--label=amount --objective=reg:absoluteerror",
        "--label=yes --objective=binary:logistic",
        "--label=count --objective=count:poisson",
        "--label=class --objective=multi:softprob",
        "--label=amount --objective=reg:quantileerror --param=quantile_alpha=0.8",
        "--label=amount --objective=reg:pseudohubererror --param=huber_slope=0.7",
        "--label=count --objective=reg:tweedie --param=tweedie_variance_power=1.3",
        "--label=amount --objective=reg:gamma --holdout=0.2",
        "--label=count --objective=rank:ndcg --group=class --param=min_child_weight=0",
    ] {
        for extra in ["", "--weight=weight --param=subsample=0.6 --param=seed=11"] {
            assert_same_trees(&machine, &format!("{MIXED} {task} {extra} --rounds=4 --param=max_depth=5"), 10);
        }
    }
}

#[test]
fn every_metric_on_training_and_on_held_out_rows() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(5003, 40));
    for (task, metrics) in [
        ("--label=yes --objective=binary:logistic", "auc,aucpr,logloss,error,rmse,mae"),
        ("--label=gappy --unlabelled=skip --objective=reg:logistic", "auc,aucpr,logloss,error"),
        ("--label=class --objective=multi:softprob", "auc,aucpr,mlogloss,merror"),
        ("--label=amount --objective=reg:gamma", "gamma-nloglik,gamma-deviance"),
        ("--label=count --objective=rank:ndcg --group=steps --param=min_child_weight=0", "ndcg,map"),
    ] {
        // One stump leaves ties that span tiles, and deeper trees short ones.
        for extra in ["--rounds=1 --param=max_depth=1", "--rounds=4 --weight=weight --holdout=0.5"] {
            let features = "--data=mixed.csv --feature=smooth --feature=town";
            assert_same_trees(&machine, &format!("{features} {task} --param=eval_metric={metrics} {extra}"), 1);
        }
    }
}

#[test]
fn a_curve_of_more_tiles_than_a_warp_scans_at_once() {
    let Some(machine) = machine() else { return };
    let line = |row| format!("{},{},{}", row % 251, row % 7, u8::from(draw(row, 0) * 300.0 < (row % 251) as f64));
    machine.write("data.csv", table("a,b,y", 530_000, line));
    assert_same_trees(&machine, "--data=data.csv --label=y --objective=binary:logistic --rounds=1", 20);
}

#[test]
fn folds_and_a_model_to_continue_from() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(1201, 40));
    let task = format!("{MIXED} --label=class --objective=multi:softprob --rounds=2 --param=max_depth=3");
    machine.write("earlier.json", assert_same_model(&machine, &format!("{task} --folds=2")));
    assert_same_trees(&machine, &format!("{task} --init-model=earlier.json"), 3);
}

#[test]
fn tuning() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(601, 40));
    for task in ["--label=yes --objective=binary:logistic", "--label=amount --objective=reg:absoluteerror"] {
        assert_same_trees(&machine, &format!("{MIXED} {task} --tune=auto --rounds=8"), 2);
    }
}

#[test]
fn every_parameter() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(3001, 300));
    for list in [
        "eta=1 lambda=0 min_child_weight=0",
        "alpha=2.5 lambda=7 gamma=3 min_child_weight=9",
        "max_delta_step=1.6 scale_pos_weight=3.5 base_score=0.2",
        "monotone_constraints=smooth:1,gappy:-1,steps:1 alpha=0.3",
        "colsample_bytree=0.8 colsample_bylevel=0.7 colsample_bynode=0.6",
        "extra_trees=true eta_bylevel=0.6",
        "grow_policy=lossguide max_depth=0 max_leaves=23",
        "max_leaves=11",
        "max_depth=0 max_bin=2",
        "max_bin=1000 missing=3",
    ] {
        let task = "--label=yes --objective=binary:logistic --rounds=3";
        assert_same_trees(&machine, &format!("{MIXED} {task} {}", params(list)), 5);
    }
}

#[test]
fn ties_go_to_the_first_feature() {
    let Some(machine) = machine() else { return };
    // Copies, both next to each other and a warp apart.
    let header: String = (0..70).map(|feature| format!("x{feature},")).collect();
    let cells = |row: usize| (0..70).map(|feature| format!("{},", row % [5, 5, 7, 9][feature % 4])).collect::<String>();
    machine
        .write("data.csv", table(&(header + "y"), 630, |row| format!("{}{}", cells(row), row % 5 + row % 7 + row % 9)));
    assert_same_trees(&machine, "--data=data.csv --label=y --rounds=2 --param=max_depth=4", 10);
}

#[test]
fn real_data_with_early_stopping() {
    let Some(machine) = machine() else { return };
    let [train, test] = ["train.csv", "test.csv"].map(|name| std::fs::read(in_crate("../data/flights").join(name)));
    machine.write("train.csv", train.unwrap());
    machine.write("test.csv", test.unwrap());
    let task = "--data=train.csv --eval=test.csv --label=late --objective=binary:logistic";
    assert_same_trees(&machine, &format!("{task} --rounds=30 --early-stopping-rounds=2 --param=eta=0.7"), 30);
}

#[test]
fn evaluation_rows_with_gaps_and_categories_that_training_lacks() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(600, 70));
    // Some rows lose `smooth`, which has no bin for that.
    let blank = |(row, line): (usize, &str)| match line.split_once(',') {
        Some((_, rest)) if row % 5 == 1 => format!(",{rest}\n"),
        _ => format!("{line}\n"),
    };
    machine.write("held-out.csv", mixed(301, 90).lines().enumerate().map(blank).collect::<String>());
    for task in [
        "--label=class --objective=multi:softprob --rounds=9 --early-stopping-rounds=1 --param=eta=1",
        // More trees than one launch takes.
        "--label=amount --rounds=130 --param=max_depth=1",
    ] {
        assert_same_trees(&machine, &format!("{MIXED} --eval=held-out.csv {task}"), 1);
    }
}

#[test]
fn medians_of_pruned_leaves_and_of_more_than_a_launch_takes() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(3001, 40));
    let lossguide = params("grow_policy=lossguide max_depth=0 max_leaves=30");
    let task = "--objective=reg:absoluteerror";
    assert_same_trees(&machine, &format!("{MIXED} --label=amount --weight=weight {task} --rounds=2 {lossguide}"), 29);

    // The label's sign is that of a coin for each value of `x`, so a leaf ends up with each run of equal signs.
    machine.write("data.csv", table("x,y", 2400, |row| format!("{row},{}", draw(row, 0) - 0.5)));
    let params = params("max_bin=4096 max_depth=0 lambda=0");
    assert_same_trees(&machine, &format!("--data=data.csv --label=y {task} --rounds=1 {params}"), 1050);
}

#[test]
fn row_counts_around_warps_blocks_and_tiles() {
    let Some(machine) = machine() else { return };
    for rows in [1, 2, 31, 33, 255, 257, 2047, 2048, 2049, 4097] {
        machine.write("data.csv", numeric(rows, &[1000, 3, 50]));
        assert_same_trees(&machine, "--data=data.csv --label=y --rounds=2 --param=max_depth=3", usize::from(rows > 2));
    }
}

#[test]
fn more_values_than_the_staging_holds() {
    let Some(machine) = machine() else { return };
    // Two pieces for each column, and a ring that must wrap.
    let cells = |row: usize| [2, 3, 5, 7, 11].map(|levels| row % levels);
    let line = |row| cells(row).map(|cell| format!("{cell},")).concat() + &cells(row).iter().sum::<usize>().to_string();
    machine.write("data.csv", table("a,b,c,d,e,y", 2_100_000, line));
    assert_same_trees(&machine, "--data=data.csv --label=y --rounds=1 --param=max_depth=3", 7);
}

#[test]
fn many_features_in_the_shared_memory_of_each_generation() {
    let Some(mut machine) = machine() else { return };
    let levels: Vec<usize> = (0..71).map(|feature| [2, 9, 60, 256, 257, 700, 5000][feature % 7]).collect();
    machine.write("data.csv", numeric(6001, &levels));
    for capability in ["60", "70", "75", "80", "90"] {
        machine.env.push(("STAND_IN_GPUS", capability.to_owned()));
        let params = params("max_bin=4096 max_depth=4 colsample_bynode=0.5");
        assert_same_trees(&machine, &format!("--data=data.csv --label=y --rounds=2 {params}"), 15);
    }
}

#[test]
fn sums_that_overflow_shared_memory() {
    let Some(mut machine) = machine() else { return };
    // Some rows overflow alone, and some together.
    let weight =
        |row: usize| [(499, 1e7), (13, 3e3)].iter().find(|(step, _)| row % step == 1).map_or(1.0, |pair| pair.1);
    let row = |row: usize| format!("{},{},{},{}", row % 5, row * 7 % 256, weight(row), (row * row % 23) as f64 - 9.5);
    machine.write("data.csv", table("a,b,w,y", 9001, row));
    machine.env.push(("STAND_IN_GPUS", "75".to_owned()));
    for objective in ["reg:squarederror", "reg:absoluteerror"] {
        assert_same_trees(
            &machine,
            &format!("--data=data.csv --label=y --weight=w --rounds=2 --objective={objective}"),
            7,
        );
    }
}

#[test]
fn cells_that_wrap_before_they_are_emptied() {
    let Some(machine) = machine() else { return };
    // Each value of `step` has a weight 1.3 times the last's, so for one of them three rows just exceed 32 bits.
    let row = |row: usize| {
        let (step, is_up) = (if row.is_multiple_of(4) { row / 4 % 61 } else { 0 }, (row / 4).is_multiple_of(2));
        format!("{},{},{}", 2 * step + usize::from(is_up), 1.3f64.powi(step as i32), if is_up { 1 } else { -1 })
    };
    machine.write("data.csv", table("step,w,y", 9001, row));
    for objective in ["reg:squarederror", "reg:absoluteerror"] {
        let task = format!("--data=data.csv --label=y --weight=w --rounds=2 --objective={objective}");
        assert_same_trees(&machine, &format!("{task} --param=max_depth=0"), 100);
    }
}

#[test]
fn features_too_wide_for_any_shared_memory() {
    let Some(machine) = machine() else { return };
    machine.write("mixed.csv", mixed(140_001, 65_535));
    assert_same_trees(
        &machine,
        &format!("{MIXED} --label=amount --rounds=1 {}", params("max_bin=65536 max_depth=3")),
        7,
    );
}

#[test]
fn more_leaves_than_histograms_are_kept() {
    let Some(machine) = machine() else { return };
    // Each histogram takes 8 MiB, so a level comes in several batches and some parents are forgotten.
    machine.write("data.csv", numeric(66_000, &[1 << 24; 8]));
    let params = params("max_bin=65536 max_depth=0 max_leaves=90");
    assert_same_trees(&machine, &format!("--data=data.csv --label=y --rounds=1 {params}"), 89);
}

#[test]
fn extreme_labels_and_saturated_margins() {
    let Some(machine) = machine() else { return };
    let line =
        |row: usize| format!("{},{},{:e}", row % 97, u8::from(row % 97 > 40), 10f64.powi(row as i32 % 97 / 2 - 42));
    machine.write("data.csv", table("x,yes,tiny_to_large", 1000, line));
    assert_same_trees(&machine, "--data=data.csv --feature=x --label=tiny_to_large --rounds=3", 3);
    let task = "--data=data.csv --feature=x --label=yes --objective=binary:logistic --rounds=4";
    assert_same_trees(&machine, &format!("{task} {}", params("eta=60 lambda=0 min_child_weight=0")), 1);
}

#[test]
fn an_overflow_is_the_same_error() {
    let Some(machine) = machine() else { return };
    machine.write("data.csv", table("x,y,w", 100, |row| format!("{row},{}e36,1e30", row % 7)));
    for device in ["cpu", "cuda"] {
        machine.refuses(&format!("--data=data.csv --label=y --weight=w --device={device}"), &["overflowed in round 1"]);
    }
}
