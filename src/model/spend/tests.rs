use jiff::SignedDuration;

use super::*;
use crate::model::cost::rounded;

/// Hours since February began.
pub fn at(hours: i64) -> Timestamp {
    "2027-02-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hours)
}

/// Ann's, with two GPUs at ten dollars an hour, which has ended.
pub fn cluster(start: i64, end: i64) -> Rental {
    Rental {
        key: "j-1".into(),
        kind: ComputeKind::Cluster,
        id: "j-1".into(),
        place: "us-east-1".into(),
        principal: Some("ann".into()),
        start: at(start),
        end: Some(at(end)),
        is_end_known: true,
        rates: vec![Rate { since: at(start), hourly_usd: Some(10.0), gpus: Some(2.0) }],
    }
}

/// Bob's, on that cluster.
fn run(status: Option<Status>, start: i64, end: Option<i64>) -> RunSpan {
    RunSpan {
        name: format!("fit/{start}"),
        principal: "bob".into(),
        submitted_at: at(start),
        status,
        rental: Some("j-1".into()),
        start: Some(at(start)),
        end: end.map(at),
        share: 1.0,
        idle_share: None,
    }
}

fn stack(rentals: Vec<Rental>, runs: Vec<RunSpan>) -> StackSpending {
    StackSpending { rentals, runs, reservation: None }
}

fn store<const N: usize>(stacks: [(&str, StackSpending); N]) -> Spending {
    Spending { now: at(100), stacks: stacks.map(|(label, it)| (label.to_owned(), it)).into(), unread: Vec::new() }
}

fn total(spending: &Spending, since: i64, is_chosen: impl Fn(&Charge<'_>) -> bool) -> Totals {
    spending.charges(at(since)).into_iter().filter(is_chosen).map(|charge| charge.totals).sum()
}

#[test]
fn a_cluster_is_divided_among_its_runs_and_the_rest_is_idle() {
    let runs = vec![
        RunSpan { idle_share: Some(0.25), ..run(Some(Status::Succeeded), 1, Some(3)) },
        run(Some(Status::Failed), 3, Some(4)),
        run(Some(Status::TimedOut), 5, Some(8)),
        RunSpan { start: None, ..run(Some(Status::Skipped), 8, None) },
        run(None, 9, None),
    ];
    let spending = store([("a", stack(vec![cluster(0, 10)], runs))]);
    let expected = Totals {
        usd: 100.0,
        gpu_hours: 20.0,
        succeeded_usd: 20.0,
        failed_usd: 10.0,
        killed_usd: 40.0,
        idle_usd: 30.0,
        idle_hours: 3.0,
        idle_gpu_usd: 5.0,
        runs: 4,
        failed_runs: 1,
        killed_runs: 2,
        ..Totals::default()
    };
    assert_eq!(total(&spending, 0, |_| true), expected);
    let of = |name| total(&spending, 0, |charge| charge.principal == Some(name)).usd;
    assert_eq!([of("ann"), of("bob")], [30.0, 70.0]);
}

#[test]
fn runs_side_by_side_never_cost_more_than_their_cluster() {
    let half = |start, end| RunSpan { share: 0.5, ..run(Some(Status::Succeeded), start, Some(end)) };
    let spending = store([
        ("owner", stack(vec![cluster(0, 4)], vec![half(0, 4), half(1, 3)])),
        // It names that cluster as an existing one, and its clock is ahead.
        ("guest", stack(Vec::new(), vec![run(Some(Status::Failed), 2, Some(5))])),
    ]);
    let [owner, guest] = ["owner", "guest"].map(|label| total(&spending, 0, |charge| charge.stack == label));
    assert_eq!((owner.usd + guest.usd, owner.idle_usd), (40.0, 5.0));
    assert_eq!(guest.failed_usd, rounded(5.0 + 20.0 / 3.0));
}

#[test]
fn time_counts_in_the_month_and_at_the_price_in_which_it_passed() {
    let mut resized = cluster(-3, 5);
    resized.rates.push(Rate { since: at(2), hourly_usd: Some(30.0), gpus: Some(6.0) });
    let spending = store([("a", stack(vec![resized], vec![run(Some(Status::Succeeded), -2, Some(1))]))]);
    let [january, february] = [1, 2].map(|month| total(&spending, -999, |charge| charge.day.month() == month));
    assert_eq!((january.usd, january.succeeded_usd, january.runs), (30.0, 20.0, 1));
    assert_eq!((february.usd, february.gpu_hours, february.succeeded_usd, february.runs), (110.0, 22.0, 10.0, 0));
    assert_eq!(total(&spending, 0, |_| true), february);
    assert_eq!(total(&spending, 200, |_| true), Totals::default());
    assert_eq!(month_of(at(5)), (at(0), at(28 * 24)));
}

#[test]
fn what_is_not_on_record_is_counted_apart() {
    let open = |end| Rental { is_end_known: false, ..cluster(90, end) };
    let of = |rental| total(&store([("a", stack(vec![rental], vec![run(None, 90, None)]))]), 0, |_| true);
    let (running, overdue) = (of(open(104)), of(open(94)));
    assert_eq!((running.usd, running.running_usd, running.inferred_usd), (100.0, 100.0, 0.0));
    assert_eq!((overdue.usd, overdue.killed_usd, overdue.inferred_usd), (40.0, 40.0, 40.0));
    assert_eq!(of(Rental { kind: ComputeKind::Job, ..open(94) }).unknown_usd, 40.0);
    let unpriced = of(Rental { rates: Vec::new(), ..open(94) });
    assert_eq!((unpriced.usd, unpriced.unpriced_hours, unpriced.hours_without_gpu_count), (0.0, 4.0, 4.0));
    assert_eq!(of(cluster(95, 92)).usd, 0.0);
}

#[test]
fn what_an_interrupted_purge_has_left_counts_once() {
    let kept = stack(vec![cluster(0, 2)], vec![run(Some(Status::Failed), 0, Some(1))]);
    let mut left = stack(vec![cluster(0, 2), Rental { key: "j-2".into(), ..cluster(5, 6) }], kept.runs.clone());
    left.merge(kept);
    let totals = total(&store([("a", left)]), 0, |_| true);
    assert_eq!((totals.usd, totals.failed_usd, totals.runs), (30.0, 10.0, 1));
}
