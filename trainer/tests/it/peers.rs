//! Checks against XGBoost and pyarrow, which run in the test bed's Python.

use std::process::Command;

use crate::support::{Scratch, TRAINER, in_crate, tier};

/// Runs one function of a Python file beside this one.
fn check(script: &str, function: &str) {
    let Some(python) = tier("python", "GPUPLAN_BED_PYTHON") else { return };
    let mut scratch = Scratch::with_flights();
    if script == "test_xgboost_versions" {
        let Some(releases) = tier("xgboost", "GPUPLAN_BED_XGBOOST") else { return };
        scratch.env.push(("GPUPLAN_BED_XGBOOST", releases));
    }
    let script = in_crate(&format!("tests/it/{script}.py"));
    scratch.execute(Command::new(python).arg("-B").arg(script).args([TRAINER, function])).succeeded();
}

macro_rules! checks {
    ($($script:ident { $($function:ident,)* })*) => {
        $($(#[test]
        fn $function() {
            check(stringify!($script), stringify!($function));
        })*)*
    };
}

checks! {
    test_peers {
        xgboost_predicts_the_same_with_our_models,
        we_predict_the_same_with_xgboosts_models,
        parameters_mean_what_they_do_in_xgboost,
        objectives_are_within_three_percent_of_xgboost,
        contributions_are_xgboosts_shap_values,
    }
    test_parquet {
        parquet_gives_the_same_model_as_csv,
        row_groups_of_any_size_keep_their_order_and_their_first_error,
        parquet_types_read_as_their_text,
        a_duration_is_the_same_in_any_unit_and_in_csv,
        durations_that_count_as_numbers_need_one_unit,
        damaged_parquet_is_refused_without_a_crash,
        dates_large_integers_and_na_are_the_same_as_in_csv,
        sparks_vectors_are_a_feature_for_each_element,
        a_binary_column_is_named_as_one,
        predictions_are_written_with_their_types,
    }
    test_xgboost_versions {
        every_release_predicts_the_same_or_refuses,
        we_read_every_releases_models,
    }
}
