//! A cluster's mistakes that need no network to find.

use fixtures::blueprints::*;

use super::check;

const CORE: &str = "[emr.core]\ninstance_type = 'm5.xlarge'\n";

fn task(name: impl std::fmt::Display) -> String {
    format!("[emr.task.g{name}]\ninstance_type = 'm5.xlarge'\n")
}

#[test]
fn task_groups() {
    check(&[EMR, CLUSTER, CORE, &task(1), "count = 0\n", &task(2), "market = 'spot'\nmax_price = 1"]);
    check(&[EMR, CLUSTER, "[emr.task.a] #! missing-key\ninstance_type = 'm5.xlarge'"]);
    check(&[EMR, CLUSTER, CORE, "count = 0 #! bad-value\n[emr.task.'a.b'] #! bad-name\ninstance_type = 'm5.xlarge'"]);
    let most: String = (0..48).map(task).collect();
    check(&[EMR, CLUSTER, CORE, &most, "[emr.task.more] #! too-many-groups\ninstance_type = 'm5.xlarge'"]);
    let second = "[emr.task.second] #! too-many-groups\ninstance_type = 'm5.xlarge'";
    check(&[EMR, CLUSTER, CORE, "fallback_types = ['m5a.xlarge']\n", &task(1), second]);
}

#[test]
fn markets_and_fallbacks() {
    let on_demand = [EMR, CLUSTER, CORE].concat();
    let spot = on_demand.clone() + "market = 'spot'\n";
    check(&[&on_demand, "market = 'SPOT' #! bad-value"]);
    check(&[&on_demand, "max_price = 0.5 #! conflicting-keys\non_demand_fallback = '10m' #! conflicting-keys"]);
    check(&[&spot, "max_price = 0.12345 #! bad-value\non_demand_fallback = '4m' #! bad-value"]);
    check(&[&spot, "max_price = 0 #! bad-value\non_demand_fallback = '330s' #! bad-value"]);
    check(&[&on_demand, "fallback_types = [\n'm5a.xlarge',\n'm5.xlarge', #! bad-value\n]"]);
    check(&[&on_demand, "fallback_types = [\n'large', #! bad-value\n]"]);
    let five = "fallback_types = ['m5a.xlarge', 'm5d.xlarge', 'm6i.xlarge', 'm6a.xlarge', 'r5.xlarge']";
    check(&[&on_demand, five]);
    check(&[&spot, five, " #! bad-value"]);
    check(&[&spot, five, "\non_demand_fallback = '24h'"]);
}

#[test]
fn the_trainer_needs_workers_of_one_architecture() {
    check(&[EMR, CLUSTER, CORE, "fallback_types = ['m6g.xlarge'] #! mixed-architectures\n", TRAIN]);
    check(&[EMR, CLUSTER, CORE, "fallback_types = ['m6g.xlarge']\n", SPARK]);
    check(&[EMR, CLUSTER, &CORE.replace("m5", "m6g"), TRAIN]);
}

#[test]
fn names_and_classifications() {
    check(&[EMR, CLUSTER, "cluster_name = 'a | b' #! bad-name\nami = 'i-123' #! bad-value"]);
    check(&[EMR, CLUSTER, "configurations.'spark-env/'.A = 1 #! bad-name\nconfigurations.yarn-env.A = 1 #! bad-value"]);
}

#[test]
fn bootstrap_actions() {
    let actions = |count| format!("bootstrap = [{}]", "'s3://scripts/a.sh', ".repeat(count));
    check(&[EMR, CLUSTER, &actions(16)]);
    check(&[EMR, CLUSTER, &actions(17), " #! too-many-bootstrap-actions"]);
    check(&[EMR, "max_runtime = '1h'\n", CLUSTER, &actions(16), " #! too-many-bootstrap-actions"]);
    let with_deadline = format!("{EMR}max_runtime = '1h'\n");
    check(&[
        &with_deadline,
        CLUSTER,
        &actions(15),
        " #! too-many-bootstrap-actions\n",
        &CORE.replace("m5", "g5"),
        TRAIN,
    ]);
    check(&[
        EMR,
        CLUSTER,
        "bootstrap = [\n'nowhere.sh', #! missing-file\n'.', #! bootstrap-script\n'train.csv', #! bootstrap-script\n",
        "'s3://scripts/', #! bad-value\n'https://example.com/a.sh', #! bad-value\n'webhdfs://host:9870/a.sh', #! bad-value\n",
        r#"{ script = 's3://scripts/a.sh', args = ["\u0007"] }, #! bad-value"#,
        "\n]",
    ]);
    check(&[EMR, CLUSTER, "[[emr.bootstrap]] #! missing-key\nargs = ['a']"]);
    check(&[
        EMR,
        CLUSTER,
        "[[emr.bootstrap]]\nscript = 's3://scripts/a.sh'\nargs = ['",
        &"a".repeat(10_240),
        "'] #! bad-value",
    ]);
}

#[test]
fn access() {
    check(&[
        EMR,
        CLUSTER,
        "security_groups.ssh_from = [\n'10.0.0.0/8',\n'0.0.0.0/0', #! open-to-world\n'::/0', #! open-to-world\n]",
    ]);
    check(&[EMR, CLUSTER, "security_groups.service_access = 'sg-1' #! conflicting-keys"]);
    check(&[EMR, CLUSTER, "allowed_accounts = [\n123456789012, #! wrong-type\n'1234-5678-9012', #! bad-value\n]"]);
    check(&[EMR, CLUSTER, "service_role = 'Mine' #! conflicting-keys\niam.policies = ['ReadOnlyAccess'] #! bad-value"]);
}

#[test]
fn places_that_the_stacks_own_role_does_not_reach() {
    let args = "args = [\n'--in=s3://data/a/b.csv',\n's3://logs/2026-01/x',\n'--out=s3a://data/ab', #! not-granted\n]";
    check(&[EMR, CLUSTER, "iam.read = ['s3://data/a', 's3://logs/2026-*']\n", SPARK, args]);
    check(&[
        EMR,
        CLUSTER,
        "iam.policies = ['arn:aws:iam::aws:policy/AmazonS3FullAccess']\n",
        SPARK,
        "args = ['s3://data/a']",
    ]);
    let many: String = (0..200).map(|index| format!("'s3://data/folder-{index}',")).collect();
    check(&[EMR, CLUSTER, "[emr.iam] #! bad-value\nread = [", &many, "]"]);
}
