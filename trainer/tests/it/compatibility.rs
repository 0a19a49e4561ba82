//! What must not change unnoticed: the model that given data yields, and the meaning of a saved one.

use std::fs;

use gpuplan_trainer::ALGORITHM_VERSION;

use crate::support::{FLIGHTS, Scratch, in_crate, table};

const SAMPLED: &str = "--rounds=3 --param=max_depth=4 --param=subsample=0.8 --param=colsample_bynode=0.7";

#[test]
fn a_changed_model_needs_a_new_algorithm_version() {
    let scratch = Scratch::with_flights();
    for (name, options) in [
        ("logistic", "--label=late --objective=binary:logistic"),
        ("squared", "--label=sched_arr_time --weight=month --param=monotone_constraints=humid:-1"),
        (
            "absolute",
            "--label=distance --objective=reg:absoluteerror --param=grow_policy=lossguide --param=max_leaves=6",
        ),
        ("quantile", "--label=distance --objective=reg:quantileerror --param=quantile_alpha=0.9 --holdout=0.2"),
        ("huber", "--label=distance --objective=reg:pseudohubererror"),
        ("tweedie", "--label=precip --objective=reg:tweedie --unlabelled=skip"),
        ("gamma", "--label=distance --objective=reg:gamma"),
        ("ndcg", "--label=late --objective=rank:ndcg --group=dest"),
        ("poisson", "--label=day --objective=count:poisson"),
        ("softprob", "--label=origin --objective=multi:softprob --param=max_leaves=4"),
    ] {
        let model = scratch.model(&format!("--data=train.csv {SAMPLED} {options}"));
        let path = in_crate(&format!("tests/samples/algorithm-{ALGORITHM_VERSION}/{name}.json"));
        if !path.exists() && std::env::var_os("GPUPLAN_WRITE_SAMPLES").is_some() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, &model).unwrap();
        }
        assert!(
            fs::read_to_string(&path).is_ok_and(|golden| golden == model),
            "{path:?} is not this model: raise ALGORITHM_VERSION, and run this test with GPUPLAN_WRITE_SAMPLES=1"
        );
    }
}

#[test]
fn threads_and_instruction_sets_give_the_same_file() {
    let mut scratch = Scratch::with_flights();
    let options = format!("{FLIGHTS} --param=subsample=0.7 --rounds=20");
    let fastest = scratch.model(&format!("{options} --threads=2"));
    scratch.env.push(("GPUPLAN_SIMD", "scalar".into()));
    assert!(fastest == scratch.model(&format!("{options} --threads=1")));
    assert!(fastest == scratch.model(&format!("{options} --threads=7")));
}

/// The expected values are XGBoost 3.2's for this file.
#[test]
fn a_model_of_the_first_release_predicts_what_it_did() {
    let scratch = Scratch::with_flights();
    scratch.write("model.json", fs::read(in_crate("tests/samples/algorithm-1/logistic.json")).unwrap());
    for (prediction, expected) in scratch
        .predictions("test.csv")
        .into_iter()
        .zip([0.1665202, 0.2418712, 0.3601139, 0.1798619, 0.1665202, 0.4314653])
    {
        assert!((prediction - expected).abs() < 1e-6, "{prediction} is not {expected}");
    }
}

#[test]
fn a_damaged_model_is_refused() {
    let scratch = Scratch::with_flights();
    let model = fs::read_to_string(in_crate("tests/samples/algorithm-1/logistic.json")).unwrap();
    for (damaged, phrase) in [
        (model[..model.len() / 2].to_owned(), "not a model in XGBoost's JSON or UBJSON format"),
        (model.replace(r#""left_children":[1,"#, r#""left_children":[0,"#), "damaged at tree 0"),
        (model.replace(r#""right_children":[2,"#, r#""right_children":[999,"#), "damaged at tree 0"),
        (model.replace(r#""split_indices":["#, r#""split_indices":[99,"#), "damaged at tree 0"),
        (model.replace(r#""tree_info":[0,"#, r#""tree_info":[1,"#), "`tree_info`"),
        (model.replace(r#""base_score":"["#, r#""base_score":"[-"#), "`base_score`"),
        (model.replace("binary:logistic", "survival:aft"), "`survival:aft` is not supported"),
    ] {
        scratch.write("model.json", damaged);
        scratch.run("predict --model=model.json --data=test.csv --out=out.csv").failed_with(&["model.json: ", phrase]);
    }
}

/// The sample has each way of converting a column.
#[test]
fn a_saved_model_converts_columns_as_it_did() {
    let scratch = Scratch::new();
    let row = |row: usize| {
        let [a, b, c, d] = [1, 2, 4, 8].map(|bit| usize::from(row & bit > 0));
        let (wide, label) = if row < 16 { (7, 0) } else { ((1 << 60) + d, row - 16) };
        format!("2024-03-0{},2024-03-01 10:00:0{b},2024030{c},{wide},{label}", a + 1)
    };
    let model =
        scratch.model_of(table("day,time,ymd,code,y", 32, row), "--label=y --rounds=1 --param=eta=1 --param=lambda=0");
    let path = in_crate("tests/samples/algorithm-2/conversions.json");
    if !path.exists() && std::env::var_os("GPUPLAN_WRITE_SAMPLES").is_some() {
        fs::write(&path, model).unwrap();
    }
    scratch.write("model.json", fs::read(path).unwrap());
    assert_eq!(scratch.feature_names(), ["day__days", "time__seconds", "ymd__offset", "code__rank"]);
    assert_eq!(scratch.predictions("t.csv")[16..], Vec::from_iter((0..16).map(f64::from)));
}
