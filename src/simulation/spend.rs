//! Several stacks in one store: its limits, what `spend` makes of them, and how many requests that takes.

use std::cell::Cell;
use std::time::Duration;

use fixtures::Folder;
use futures::future::join_all;
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::commands::Commands;
use super::fault_rates::aside;
use super::identity::Identity::{self, First, Renamed, WithEnvironment};
use super::link::{Class, Fault, FaultPlan, Link};
use super::regressions::{at_every_call, each};
use super::scenario::Scenario;
use super::trace::{count_said, has_said};
use crate::engine::{Entry, Exit};
use crate::model::run::History;
use crate::model::spend::{Spending, Totals, month_of};
use crate::model::stack::{Folder as StoreFolder, INDEX_FILE};
use crate::platform::World;
use crate::store::Records;

const STACKS: [Identity; 3] = [First, Renamed, WithEnvironment];
const HOUR: Duration = Duration::from_hours(1);
/// Each has two GPUs.
const CLUSTER: &str = "[emr]\nregion = 'us-east-1'\nrelease = 'emr-7.14.0'\nprimary.instance_type = 'm5.xlarge'\n\
                       core = { count = 2, instance_type = 'g4dn.xlarge' }\n";
const PODS: &str = "[kubernetes]\nnamespace = 'shared'\nimage = 'spark:3.5.6'\ngpu_hour_usd = 3\n";
const STAYS: &str = "teardown = 'manual'\n";
const TWO_GPUS: &str = "policy.max_gpus_in_store = 2\n";

fn job(more: &str) -> String {
    let application = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1/emr/hello.py");
    format!("[jobs.app]\nkind = 'spark'\napplication = '{application}'\n{more}")
}

/// A stack with a blueprint of its own.
struct Team {
    identity: Identity,
    commands: Commands,
    _folder: Folder,
}

impl Team {
    fn new(identity: Identity, parts: &[&str]) -> Self {
        let stack = identity.stack();
        let head = format!("version = 1\nname = '{}'\nstore = '{}'\nmax_runtime = '4m'\n", stack.name, stack.store);
        let environment = stack.environment.as_ref().map(|name| format!("[environments.{name}]")).unwrap_or_default();
        let text = format!("{head}{}\n{environment}", parts.concat());
        aside(|| {
            let folder = Folder::new(&text);
            let commands = Commands::read(&folder.path("gpuplan.toml"), stack.environment.as_deref());
            Self { identity, commands, _folder: folder }
        })
    }

    fn world(&self, scenario: &Scenario) -> World {
        Link::new(&scenario.cloud, self.identity, "team", None).world()
    }

    async fn apply(&self, scenario: &Scenario) -> Exit {
        Box::pin(self.commands.apply(&self.world(scenario), false, false, &[])).await
    }

    async fn detach(&self, scenario: &Scenario) -> Exit {
        Box::pin(self.commands.apply(&self.world(scenario), true, false, &[])).await
    }

    async fn apply_with(&self, scenario: &Scenario, fault_plan: FaultPlan) {
        let link = Link::new(&scenario.cloud, self.identity, "faulty", Some(fault_plan));
        link.run(Box::pin(self.commands.apply(&link.world(), true, false, &[]))).await;
        scenario.has_escape.set(link.has_escaped());
    }

    async fn destroy(&self, scenario: &Scenario, purge: bool) {
        assert_eq!(Box::pin(self.commands.destroy(&self.world(scenario), purge)).await, Exit::Done);
    }

    async fn spent(&self, scenario: &Scenario) -> (Totals, usize) {
        let (world, now) = (self.world(scenario), scenario.cloud.now());
        let spending = Spending::recorded(&world.storage, &world.stack.store, now).await.unwrap();
        assert!(spending.unread.is_empty(), "{:?}", spending.unread);
        let running = spending.stacks.values().flat_map(|stack| stack.running(now)).count();
        (spending.charges(month_of(now).0).into_iter().map(|charge| charge.totals).sum(), running)
    }
}

/// The most stacks that had compute at once, by the platforms themselves, while `work` went on.
async fn most_at_once<T>(scenario: &Scenario, work: impl Future<Output = T>) -> (usize, T) {
    scenario.cloud.state().s3.exists = true;
    let most = Cell::new(0);
    let look = || most.set(most.get().max(STACKS.iter().filter(|&&stack| !scenario.billing(stack).is_empty()).count()));
    let watch = async {
        loop {
            look();
            sleep(Duration::from_secs(1)).await;
        }
    };
    let done = tokio::select! { biased; done = work => done, never = watch => never };
    look();
    (most.get(), done)
}

#[test]
fn of_three_stacks_that_apply_at_once_one_gets_the_gpus() {
    let in_pods = job("executors = { count = 2, gpus = 1 }");
    for target in [&[STAYS, CLUSTER][..], &[PODS, &in_pods]] {
        for (policy, admitted) in [(TWO_GPUS, 1), ("policy.max_gpus_in_store = 5\n", 2), ("policy.max_gpus = 2\n", 3)] {
            let teams = STACKS.map(|stack| Team::new(stack, &[&[policy], target].concat()));
            each(0..20, async |scenario, _| {
                // A job that ended during the race would rightly leave its GPUs to one more stack.
                scenario.cloud.state().fault_rates.hung_job = 1.0;
                let (most, exits) = most_at_once(scenario, join_all(teams.iter().map(|it| it.detach(scenario)))).await;
                assert_eq!(exits.iter().filter(|&&exit| exit == Exit::Done).count(), admitted);
                assert!(most <= admitted);
                assert_eq!(has_said("policy-store"), admitted < 3);
            });
        }
    }
}

#[test]
fn the_months_money_is_not_promised_twice() {
    // A cluster costs up to $0.50.
    let teams = STACKS.map(|stack| Team::new(stack, &["policy.max_monthly_usd = 1.2\n", STAYS, CLUSTER]));
    each(0..20, async |scenario, _| {
        let (most, _) = most_at_once(scenario, join_all(teams.iter().map(|it| it.detach(scenario)))).await;
        assert_eq!(most, 2);
    });
}

#[test]
fn an_apply_that_is_killed_or_sleeps_at_any_write_takes_no_gpus_that_another_has_got() {
    let [first, rival] = [First, Renamed].map(|stack| Team::new(stack, &[TWO_GPUS, STAYS, CLUSTER]));
    for fault in [Fault::Kill, Fault::Sleep(Duration::from_secs(200))] {
        for fault_plan in [FaultPlan::before, FaultPlan::after] {
            at_every_call(async |scenario, write| {
                // By then the first one's lease has expired.
                let later = async {
                    sleep(Duration::from_secs(150)).await;
                    rival.detach(scenario).await
                };
                let both =
                    async { futures::join!(first.apply_with(scenario, fault_plan(Class::Write, write, fault)), later) };
                assert!(most_at_once(scenario, both).await.0 <= 1);
                // Whatever was reserved and never started is free again.
                sleep(HOUR).await;
                assert_eq!(rival.detach(scenario).await, Exit::Done);
            });
        }
    }
}

#[test]
fn spend_agrees_with_the_platform_and_a_purge_does_not_start_the_month_afresh() {
    let version = |number: u32| {
        Team::new(First, &["policy.max_monthly_usd = 0.53\n", CLUSTER, &job(&format!("args = ['{number}']"))])
    };
    let team = version(0);
    each(0..5, async |scenario, _| {
        assert_eq!(team.apply(scenario).await, Exit::Done);
        let life = {
            let state = scenario.cloud.state();
            let cluster = state.emr.marked(First.mark()).next().unwrap();
            cluster.ended_at.unwrap().duration_since(cluster.created_at.unwrap()).as_secs_f64() / 3600.0
        };
        sleep(HOUR).await;
        let (totals, running) = team.spent(scenario).await;
        assert!((totals.gpu_hours - 2.0 * life).abs() < 1e-4 && (totals.usd - 1.57 * life).abs() < 1e-3, "{totals:?}");
        assert!(totals.idle_usd > 0.0 && totals.inferred_usd == 0.0 && (totals.runs, running) == (1, 0), "{totals:?}");

        // Each run leaves less of the month's money, until the next no longer fits.
        let mut runs = 1;
        while runs < 10 {
            team.destroy(scenario, true).await;
            if version(runs).apply(scenario).await != Exit::Done {
                break;
            }
            runs += 1;
        }
        assert!(has_said("which breaks max_monthly_usd = 0.53"));
        assert_eq!(team.spent(scenario).await.0.runs, runs);
        sleep(31 * 24 * HOUR).await;
        assert_eq!(version(runs).apply(scenario).await, Exit::Done);
    });
}

#[test]
fn what_nobody_saw_end_counts_until_its_deadline_and_no_longer() {
    let in_pods = job("executors = { count = 2, gpus = 1 }");
    // A cluster also has its time to start and to end.
    for (target, minutes) in [(&[STAYS, CLUSTER][..], 19.0), (&[PODS, &in_pods], 4.0)] {
        let team = Team::new(First, target);
        each(0..1, async |scenario, _| {
            assert_eq!(team.detach(scenario).await, Exit::Done);
            assert_eq!(team.spent(scenario).await.1, 1);
            sleep(HOUR).await;
            let (inferred, running) = team.spent(scenario).await;
            assert!((inferred.gpu_hours - minutes / 30.0).abs() < 1e-4 && running == 0, "{inferred:?}");
            assert!(inferred.usd > 0.0 && inferred.inferred_usd == inferred.usd);

            team.destroy(scenario, false).await;
            let (recorded, _) = team.spent(scenario).await;
            assert!(recorded.usd < inferred.usd && recorded.inferred_usd == 0.0, "{recorded:?}");
        });
    }
}

#[test]
fn a_job_that_has_finished_with_nobody_following_holds_no_gpus() {
    let in_pods = job("executors = { count = 2, gpus = 1 }");
    let [first, rival] = [First, Renamed].map(|stack| Team::new(stack, &[TWO_GPUS, PODS, &in_pods]));
    each(0..5, async |scenario, _| {
        assert_eq!(first.detach(scenario).await, Exit::Done);
        sleep(Duration::from_secs(200)).await;
        assert!(scenario.billing(First).is_empty() && first.spent(scenario).await.1 == 1);
        assert_eq!(rival.detach(scenario).await, Exit::Done);
    });
}

#[test]
fn gpus_that_a_killed_apply_has_added_to_its_cluster_count() {
    let larger = CLUSTER.replace("count = 2", "count = 3");
    let [small, large] = [CLUSTER, &larger].map(|cluster| Team::new(First, &[STAYS, cluster]));
    let rival = Team::new(Renamed, &["policy.max_gpus_in_store = 4\n", STAYS, CLUSTER]);
    at_every_call(async |scenario, write| {
        assert_eq!(small.apply(scenario).await, Exit::Done);
        large.apply_with(scenario, FaultPlan::after(Class::Write, write, Fault::Kill)).await;
        if has_said("faulty: ModifyInstanceGroups") {
            assert_eq!(rival.detach(scenario).await, Exit::Error);
            assert!(has_said("(2 here, 3 in `sim`)"));
        }
        assert!(has_said("faulty: ModifyInstanceGroups") || !scenario.has_escape.get());
    });
}

/// Makes copies of the stack's first attempt and its launch.
fn copy_attempts(scenario: &Scenario, count: u32) {
    let s3 = &mut scenario.cloud.state().s3;
    let root = First.stack().root();
    let launch = s3.list(First.stack().folder(StoreFolder::Launches).key()).into_keys().next().unwrap();
    let token = launch.trim_end_matches(".json");
    let originals = s3.list(root.key()).into_keys().filter(|path| path.contains("/app/1-") || path.ends_with(&launch));
    let originals = Vec::from_iter(originals.map(|path| root.join(path)).map(|at| (s3.text(&at).unwrap(), at)));
    for number in 2..=count {
        let renamed = |text: &str| {
            let text = text.replace(token, &format!("{token}{number}")).replace("\"j-", &format!("\"j-{number}"));
            text.replace("app/1-", &format!("app/{number}-")).replace("\"1-", &format!("\"{number}-"))
        };
        for (text, at) in &originals {
            s3.write(&renamed(at.key()), renamed(text).into());
        }
    }
}

/// What `runs` and `spend` read, and the requests that each took. S3 lists a thousand files with one.
async fn read_everything(scenario: &Scenario, team: &Team) -> (Json, [usize; 2]) {
    let world = team.world(scenario);
    let pages = scenario.cloud.state().s3.list(world.stack.root().key()).len() / 1000;
    let before = count_said("team: ");
    let records = Records::indexed(&world.storage, &world.stack);
    let entries = Entry::read_from(&world, &records, History::of(&records).await.unwrap().attempts()).await.unwrap();
    let between = count_said("team: ");
    let (totals, _) = team.spent(scenario).await;
    let runs = Vec::from_iter(entries.iter().map(|entry| (entry.status, entry.reason(), entry.hourly_usd)));
    (json!([runs, totals]), [between - before + pages, count_said("team: ") - between + pages])
}

#[test]
fn two_thousand_attempts_take_few_requests_and_the_index_changes_no_answer() {
    let team = Team::new(First, &[CLUSTER, &job("")]);
    each(0..1, async |scenario, _| {
        assert_eq!(team.apply(scenario).await, Exit::Done);
        copy_attempts(scenario, 2000);
        assert_eq!(team.apply(scenario).await, Exit::Done);
        let (indexed, requests) = read_everything(scenario, &team).await;
        assert!(indexed[1]["runs"] == 2000 && requests.iter().all(|&count| count <= 50), "{requests:?}");

        scenario.cloud.state().s3.write(First.stack().folder(StoreFolder::Runs).join(INDEX_FILE).key(), "".into());
        let (direct, requests) = read_everything(scenario, &team).await;
        assert!(direct == indexed && requests.iter().all(|&count| count > 6000), "{requests:?}");
    });
}

#[test]
fn an_index_that_is_old_or_damaged_is_not_believed() {
    let team = Team::new(First, &[CLUSTER, &job("")]);
    each(0..1, async |scenario, _| {
        assert_eq!(team.apply(scenario).await, Exit::Done);
        let runs = First.stack().folder(StoreFolder::Runs);
        let run = scenario.cloud.state().runs_with(First, "succeeded.json").remove(0);
        let edited = json!({ "format_version": 1, "status": "succeeded", "reason": "edited" });
        scenario.cloud.state().s3.write(run.record("succeeded.json").key(), edited.to_string().into());
        let (read, _) = read_everything(scenario, &team).await;
        assert_eq!(read[0][0][1], "edited");

        scenario.cloud.state().s3.write(runs.join(INDEX_FILE).key(), "not gzip".into());
        assert_eq!(read_everything(scenario, &team).await.0, read);
        assert_eq!(team.apply(scenario).await, Exit::Done);
        assert_ne!(scenario.cloud.state().s3.text(&runs.join(INDEX_FILE)).unwrap(), "not gzip");
    });
}
