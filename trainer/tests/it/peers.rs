//! Checks against XGBoost and pyarrow, which run in the test bed's Python.

use std::process::Command;

use crate::support::{Scratch, TRAINER, in_crate, tier};

/// Runs one function of `test_peers.py`.
fn check(function: &str) {
    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let script = in_crate("tests/it/test_peers.py");
    Scratch::with_flights().execute(Command::new(python).arg(script).args([TRAINER, function])).succeeded();
}

macro_rules! checks {
    ($($function:ident,)*) => {
        $(#[test]
        fn $function() {
            check(stringify!($function));
        })*
    };
}

checks! {
    xgboost_predicts_the_same_with_our_models,
    we_predict_the_same_with_xgboosts_models,
    parameters_mean_what_they_do_in_xgboost,
    parquet_gives_the_same_model_as_csv,
    row_groups_of_any_size_keep_their_order_and_their_first_error,
    parquet_types_read_as_their_text,
    damaged_parquet_is_refused_without_a_crash,
}
