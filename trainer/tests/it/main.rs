//! Tests of the `gpuplan-trainer` binary, as a user runs it.

#[allow(dead_code)]
mod support;

#[test]
fn flights_reach_the_auc_of_xgboost() {
    let summary = support::Scratch::with_flights().train(
        "--data=train.csv --eval=test.csv --label=late --objective=binary:logistic --param=max_depth=8 --param=eta=0.1",
    );
    assert!(support::metric(&summary, "auc") >= 0.728, "{summary}");
}
