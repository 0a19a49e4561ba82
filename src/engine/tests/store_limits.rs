//! How the limits on a whole store count other stacks. The simulation has the races.

use fixtures::Folder;
use fixtures::priced::{CLUSTER, PODS};

use super::Offline;
use crate::engine::Mode;
use crate::engine::store_limits::Admission;
use crate::model::compute::ComputeKind::{Cluster, Job};
use crate::model::policy::{Facts, evaluate};
use crate::model::spend::tests::{at, cluster};
use crate::model::spend::{Rate, Rental, Reservation, Spending, StackSpending};

const NOW: i64 = 100;

fn running(start: i64, end: Option<i64>) -> Rental {
    Rental { end: end.map(at), is_end_known: false, ..cluster(start, 0) }
}

fn job(hourly_usd: Option<f64>, gpus: Option<f64>) -> Rental {
    Rental { kind: Job, rates: vec![Rate { since: at(0), hourly_usd, gpus }], ..cluster(0, 10) }
}

fn other(rentals: Vec<Rental>, reservation: Option<Reservation>) -> Spending {
    store_of("other", rentals, reservation)
}

fn store_of(label: &str, rentals: Vec<Rental>, reservation: Option<Reservation>) -> Spending {
    let stacks = [(label.to_owned(), StackSpending { rentals, runs: Vec::new(), reservation })].into();
    Spending { now: at(NOW), stacks, unread: Vec::new() }
}

/// Of a plan for [`CLUSTER`], which has two GPUs and costs up to $3.53.
#[track_caller]
fn verdict(rules: &str, spending: Spending, keeps_cluster: bool) -> (bool, String) {
    let project = Folder::new(&format!("{CLUSTER}[policy]\n{rules}"));
    let checked = project.input().read(Mode::Offline, &[]).unwrap();
    let (estimate, spending) = (checked.estimate(), Ok(spending));
    let admission = Admission::new(&checked, &estimate, &spending, keeps_cluster, at(NOW));
    let facts = Facts { store: admission.facts(&spending), ..checked.target.facts(&checked.desired, &estimate, None) };
    let verdict = evaluate(&checked.loaded.blueprint.policy, &[], &facts).verdicts.remove(0);
    (verdict.holds, verdict.detail)
}

#[track_caller]
fn expect(rules: &str, spending: Spending, holds: bool, words: &str) {
    let found = verdict(rules, spending, false);
    assert!(found.0 == holds && found.1.contains(words), "{found:?}");
}

#[test]
fn a_month_has_what_is_spent_what_is_running_until_its_end_and_the_plan() {
    let rentals = || vec![cluster(-5, 2), running(NOW - 1, Some(NOW + 4))];
    let sum = "$73.53 this month ($30.00 so far, $40.00 to come in other stacks, $3.53 for this plan)";
    expect("max_monthly_usd = 73.53", other(rentals(), None), true, sum);
    expect("max_monthly_usd = 73.52", other(rentals(), None), false, sum);
    // February has 672 hours.
    expect("max_monthly_usd = 1000", other(vec![running(NOW, None)], None), false, "$5720.00 to come");
}

#[test]
fn a_reservation_counts_in_place_of_the_compute_that_it_has_started() {
    let reserved =
        |gpus, usd| Some(Reservation { lease: None, made_at: at(NOW - 1), kind: Cluster, gpus, gpu_hours: None, usd });
    let started = || vec![running(NOW - 1, Some(NOW + 1))];
    expect("max_monthly_usd = 99", other(started(), reserved(None, Some(50.0))), true, "$10.00 so far, $40.00 to come");
    expect("max_monthly_usd = 99", other(started(), reserved(None, None)), false, "its cost has no bound");
    expect("max_gpus_in_store = 4", other(started(), reserved(Some(2.0), None)), true, "4 GPUs at once");
    expect("max_gpus_in_store = 4", other(started(), reserved(Some(3.0), None)), false, "(2 here, 3 in `other`)");
    expect("max_gpus_in_store = 2", other(vec![cluster(0, 1), running(0, Some(1))], None), true, "2 GPUs at once");
}

#[test]
fn a_cluster_that_the_plan_keeps_is_not_counted_twice() {
    let own = || store_of("priced", vec![running(NOW - 1, Some(NOW + 1))], None);
    assert!(verdict("max_gpus_in_store = 2", own(), true).0);
    assert!(
        verdict("max_monthly_usd = 99", own(), true)
            .1
            .contains("$10.00 so far, $0.00 to come in other stacks, $1.97 for")
    );
    assert!(verdict("max_monthly_usd = 99", own(), false).1.contains("$3.53 for this plan"));
}

#[test]
fn a_blueprint_cannot_lower_the_price_of_its_jobs() {
    let priced = "max_monthly_usd = 999\ngpu_hour_usd = 3";
    for (own, spent) in [(None, "$60.00"), (Some(0.0), "$60.00"), (Some(8.0), "$80.00")] {
        expect(priced, other(vec![job(own, Some(2.0))], None), true, &format!("{spent} so far"));
    }
    expect(priced, other(vec![Rental { kind: Cluster, ..job(Some(1.0), Some(2.0)) }], None), true, "$10.00 so far");
}

#[test]
fn what_cannot_be_established_breaks_the_rule_unless_nothing_could_fix_it() {
    let unknown = || vec![Rental { rates: Vec::new(), ..running(NOW - 1, None) }];
    expect("max_gpus_in_store = 99", other(unknown(), None), false, "j-1 of `other` has an unknown number of GPUs");
    expect("max_monthly_usd = 99", other(unknown(), None), false, "j-1 of `other` has no known price");
    expect("max_monthly_usd = 99", other(vec![job(None, Some(2.0))], None), false, "has no known price");
    expect("max_monthly_usd = 99", other(vec![job(None, None)], None), true, "without 1 that had no price");
    let denied = Spending { unread: vec!["cannot list b".into()], ..other(Vec::new(), None) };
    expect("max_gpus_in_store = 99", denied, false, "cannot list b");
}

#[test]
fn offline_only_a_plan_that_is_too_large_by_itself_is_refused() {
    let project = Folder::new(PODS);
    project.set("policy/max_gpus_in_store", "5");
    project.plan().passes().says("max_gpus_in_store = 5 in [policy]: a live plan checks this");
    project.set("policy/max_gpus_in_store", "4");
    project.validate().fails().says("policy-store").says("up to 5 GPUs at once");
    project.set("policy", "{ max_monthly_usd = 10 }");
    project.validate().fails().says("set `kubernetes.gpu_hour_usd`");
    project.set("kubernetes/gpu_hour_usd", "2");
    project.validate().fails().says("by its deadline, which breaks max_monthly_usd = 10");
    project.set("policy/max_monthly_usd", "100");
    project.validate().passes();
}
