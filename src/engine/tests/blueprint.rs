//! Mistakes in any blueprint.

use fixtures::Folder;
use fixtures::blueprints::*;

use super::{Offline, check};

#[test]
fn syntax() {
    check(&[LOCAL, "store = s3://bucket #! syntax\nmax_runtime = '1h'\nteardown = “manual” #! syntax\n"]);
    check(&[LOCAL, "name = 'y' #! syntax\n"]);
    Folder::new("version\u{a0}= 1").validate().fails().says("no-break");
    check(&[LOCAL, r#"store = "C:\data" #! syntax"#]);
    check(&[LOCAL, r#"store = "a\u0000b" #! syntax"#]);
    check(&[LOCAL, "[vars]\nn = 99999999999999999999 #! syntax"]);
    check(&["version = 2 #! version\nname = 'x'\nnew_key = 1"]);
    check(&["#! missing-key missing-key"]);
    check(&[LOCAL, "x = ", &"[".repeat(5000), " #! syntax"]);
}

#[test]
fn keys_and_types() {
    check(&[LOCAL, "[jobs.fit]\nkind = 'train'\ndata = 'train.csv'\nlable = 'y' #! unknown-key"]);
    check(&[LOCAL, "[jobs.fit] #! missing-key missing-key\nkind = 'train'"]);
    check(&[
        LOCAL,
        "[jobs.fit] #! missing-key\ndata = 'train.csv'\n",
        SPARK,
        "after = ['fit']\nargs = ['{{jobs.fit.model}}']",
    ]);
    check(&[LOCAL, "[jobs.fit]\nkind = 'trian' #! bad-value"]);
    check(&[LOCAL, "[[jobs]] #! wrong-type\nkind = 'train'"]);
    check(&[LOCAL, "jobs.fit = 3 #! wrong-type"]);
    check(&[LOCAL, TRAIN, "rounds = '100' #! wrong-type\nretries = -1 #! bad-value\nafter = 'etl' #! wrong-type"]);
    check(&[
        LOCAL,
        TRAIN,
        "rounds = 9999999999 #! bad-value\nthreads = 1.5 #! wrong-type\nteardown = 'manual' #! unknown-key",
    ]);
    check(&[LOCAL, "max_runtime = 3600 #! wrong-type\nteardown = 'after_run' #! bad-value"]);
    check(&[LOCAL, "max_runtime = '2' #! bad-value\n", TRAIN, "timeout = '-1h' #! bad-value"]);
    check(&[LOCAL, SPARK, "conf.spark.task.cpus = 4 #! wrong-type\ndriver.memory = '4 GB' #! bad-value"]);
    check(&[LOCAL, "[policy]\nmax_cost_usd = nan #! wrong-type"]);
}

#[test]
fn names_cannot_leave_the_store_or_reach_a_shell() {
    check(&["version = 1\nname = '../up' #! bad-value"]);
    check(&[LOCAL, "[jobs.'a/../b'] #! bad-name\nkind = 'spark'\napplication = 'app.jar'"]);
    check(&[LOCAL, "[artifacts.'$(id)'] #! bad-name\nsource = 'train.csv'"]);
    check(&[LOCAL, SPARK, "env_vars.'A=B; id' = 1 #! bad-name"]);
    check(&[LOCAL, "store = 's3://bucket/a/../b' #! bad-store"]);
    check(&[EMR, CLUSTER, "[artifacts.a]\nsource = 'train.csv'\ndestination = 'hdfs:/tmp/*' #! bad-destination"]);
}

#[test]
fn variables_and_references() {
    check(&[LOCAL, "store = '{{vars.a}}/{{vars.b}}' #! unknown-reference unknown-reference"]);
    check(&[LOCAL, "store = '{{vars.a}}'\n[vars]\na = { required = true } #! missing-variable"]);
    check(&[LOCAL, "store = '{{#if vars.typo}}a{{/if}}' #! unknown-reference"]);
    check(&[LOCAL, "store = '{{vars.a' #! bad-template"]);
    check(&[LOCAL, "store = 'x{{vars.a}}' #! bad-template\n[vars]\na = [1]"]);
    check(&[LOCAL, "[vars]\na = '{{vars.b}}' #! dependency-cycle\nb = '{{vars.a}}' #! dependency-cycle"]);
    check(&[LOCAL, "[vars]\nn = 'many'\n", TRAIN, "rounds = '{{vars.n}}' #! wrong-type"]);
    check(&[LOCAL, "[vars]\nbucket = 'b'\nmax_runtime = '1h' #! unused-variable"]);
    check(&[
        LOCAL,
        TRAIN,
        SPARK,
        "args = ['{{jobs.fit}}'] #! bad-template\nenv_vars.A = '{{jobs.etl.model}}' #! unknown-reference",
    ]);
    check(&[
        LOCAL,
        TRAIN,
        "publish = '{{jobs.fit.output}}' #! misplaced-reference\nparams.eta = '{{jobs.fit.model}}' #! misplaced-reference",
    ]);
    check(&[LOCAL, TRAIN, "after = ['nobody'] #! unknown-reference"]);
    check(&[
        LOCAL,
        "[jobs.a] #! dependency-cycle\nkind = 'spark'\napplication = '{{jobs.etl.output}}'\n",
        SPARK,
        "after = ['a']",
    ]);
}

#[test]
fn places() {
    check(&["#! bad-store\n", LOCAL, CLUSTER, SPARK]);
    check(&[LOCAL, "store = 's3://My_Bucket' #! bad-store"]);
    check(&[LOCAL, "store = 'gs://bucket' #! bad-store"]);
    check(&[LOCAL, "[artifacts.a]\nsource = 'nowhere.csv' #! missing-file"]);
    check(&[LOCAL, "[artifacts.a]\nsource = '.' #! missing-file\ninclude = ['*.parquet']"]);
    check(&[
        LOCAL,
        "[artifacts.a]\nsource = 'train.csv'\ninclude = ['*'] #! conflicting-keys\ndestination = 'hdfs:/a' #! bad-destination",
    ]);
    check(&[
        LOCAL,
        "[artifacts.a]\nsource = '.'\n[jobs.b]\nkind = 'spark'\napplication = '{{artifacts.a}}/b.jar' #! missing-file",
    ]);
    check(&[LOCAL, "[jobs.b] #! unfingerprinted-input\nkind = 'spark'\napplication = 'local:///opt/b.jar'"]);
    check(&[LOCAL, TRAIN, "publish = 'train.csv' #! bad-destination"]);
    check(&[
        LOCAL,
        TRAIN,
        "publish = 'out/m.json'\n",
        SPARK,
        "args = ['{{jobs.etl.output}}']\npublish = 'out' #! bad-destination",
    ]);
    check(&[LOCAL, SPARK, "publish = 'out' #! bad-destination"]);
    check(&[EMR, "[artifacts.a]\nsource = 's3://bucket' #! bad-store"]);
    check(&[EMR, "[jobs.etl] #! conflicting-keys\nkind = 'spark'\napplication = 's3://bucket/*.jar'"]);
    check(&[LOCAL, "artifacts.a.source = '.'\n", SPARK, "args = ['{{artifacts.a}}train.csv'] #! bad-template"]);
    check(&[EMR, "[artifacts.a]\nsource = 'train.csv'\ndestination = 's3://bucket/p/x/runs' #! bad-destination"]);
}

#[test]
fn jobs() {
    check(&[LOCAL, TRAIN, "objective = 'binary:logistc' #! trainer-setting\nparams.max_dept = 3 #! trainer-setting"]);
    check(&[LOCAL, TRAIN, "early_stopping_rounds = 5 #! missing-key\nfeatures = ['y'] #! conflicting-keys"]);
    check(&[LOCAL, TRAIN, "tune = 'auto'\nearly_stopping_rounds = 5 #! trainer-setting"]);
    check(&[LOCAL, TRAIN, "timeout = '5h' #! conflicting-keys"]);
    check(&[
        LOCAL,
        SPARK,
        "driver.memory = '4g'\nconf.'spark.driver.memory' = '2g' #! conflicting-keys\nconf.'fs.s3.x' = 1 #! bad-name",
    ]);
    check(&[
        EMR,
        CLUSTER,
        SPARK,
        "deploy_mode = 'cluster'\nargs = [\n'{\"a\": 1}',\n'{\"a\": {\"b\": 1}}', #! yarn-argument\n]",
    ]);
}

#[test]
fn what_yarn_would_mangle() {
    let in_cluster_mode = [EMR, CLUSTER, SPARK, "deploy_mode = 'cluster'\n"].concat();
    check(&[&in_cluster_mode, "args = ['select `a b`'] #! yarn-argument"]);
    check(&[&in_cluster_mode, r"args = ['\d+ $(id)', '\\d+'] #! yarn-argument"]);
    check(&[&in_cluster_mode, "conf.'spark.yarn.submit.waitAppCompletion' = false #! conflicting-keys"]);
    check(&[EMR, CLUSTER, SPARK, "args = ['`id`']\nenv_vars.A = '$(id)' #! yarn-argument"]);
}

#[test]
fn clusters() {
    check(&[EMR, "[emr] #! missing-key missing-key\nregion = 'us-east-1a' #! bad-value\n", SPARK]);
    check(&[EMR, CLUSTER, TRAIN, "device = 'cuda' #! no-gpu"]);
    check(&[EMR, CLUSTER, "core.instance_type = 'g4dn.xlarge'\n", TRAIN, "device = 'cuda'"]);
    check(&[EMR, "[local] #! conflicting-keys\n", CLUSTER]);
    check(&[EMR, "[local] #! conflicting-keys\n[emr]\nregion = 'us-east-1'\ncluster_id = 'j-THEIRS'"]);
    check(&[
        &EMR.replace("manual", "after-run"),
        CLUSTER,
        "termination_protected = true #! protected-teardown\napplications = ['Hive'] #! bad-value\n",
        SPARK,
    ]);
    check(&[
        EMR,
        &CLUSTER.replace("7.14.0'", "6.0.0' #! unsupported-release"),
        "idle_timeout = '10s' #! bad-value release-lacks",
    ]);
    check(&[EMR, CLUSTER, "tags.'gpuplan:mark' = 'x' #! bad-value\ntags.team = 'a, b' #! bad-value"]);
    check(&[
        EMR,
        CLUSTER,
        "[emr.security_groups] #! missing-key\nprimary = 'sg-1'\nssh_from = ['10.0.0.1/8'] #! bad-value",
    ]);
    let jobs: String = (0..256).map(|job| SPARK.replace("etl", &format!("etl{job}"))).collect();
    check(&[EMR, CLUSTER, "[jobs] #! too-many-steps\n", &jobs]);
}
