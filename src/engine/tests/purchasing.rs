//! How nodes are bought: weights, mixed markets, several zones, and CPU core nodes beside GPU task nodes.

use fixtures::Folder;
use fixtures::blueprints::*;
use serde_json::{Value, json};

use super::{Offline, check};

const WEIGHTED: &str = "[emr.task.gpus]\ninstance_type = 'g4dn.xlarge'\nfallback_types = ['g4dn.12xlarge']\n\
                        weights.'g4dn.12xlarge' = 4\ncount = 8\n";

fn cpu_core() -> String {
    cluster("emr-7.14.0", "m5.xlarge", 1)
}

fn task_line(more: &str) -> (Value, Value) {
    let mut cost = Folder::new(&[&cpu_core(), more, TRAIN].concat()).plan().passes().json["cost"].take();
    (cost["lines"][2].take(), cost["gpu_hours"].take())
}

#[test]
fn gpu_task_nodes_beside_cpu_core_nodes_take_the_gpu_jobs() {
    let tasks = "task.gpus = { instance_type = 'g4dn.xlarge', count = 3, market = 'spot' }\n";
    for job in [TRAIN, &format!("{SPARK}rapids = true")] {
        let mut plan = Folder::new(&[&cpu_core(), tasks, job].concat()).plan().passes().json;
        assert_eq!(plan["diagnostics"], json!([]));
        let fit = plan["fit"][0].take();
        assert_eq!((&fit["executors"], &fit["executor"]["gpus"]), (&json!(3), &json!(1)));
    }
    // Its YARN would put the job on any node.
    check(&[&cluster("emr-5.36.0", "m5.xlarge", 1), tasks, SPARK, "executors.gpus = 1 #! no-gpu"]);
}

#[test]
fn weighted_nodes_are_sized_for_any_mix_and_priced_for_the_worst() {
    let fit = Folder::new(&[&cpu_core(), WEIGHTED, TRAIN].concat()).plan().passes().json["fit"][0].take();
    assert_eq!((&fit["workers"], &fit["executor"]["gpus"]), (&json!(8), &json!(1)));
    // Seven small nodes and then a large one make eleven units, for the 4 hours and 15 minutes that they can bill.
    let (line, gpu_hours) = task_line(WEIGHTED);
    assert!(line["detail"].as_str().unwrap().starts_with("8 x g4dn.xlarge"), "{line}");
    assert_eq!(gpu_hours, 11.0 * 4.25);

    let by_cores = "task.gpus = { instance_type = 'g4dn.xlarge', weights.'g4dn.xlarge' = 4, count = 10 }\n";
    let (line, gpu_hours) = task_line(by_cores);
    assert!(line["detail"].as_str().unwrap().starts_with("3 x g4dn.xlarge"), "{line}");
    assert_eq!(gpu_hours, 3.0 * 4.25);
}

#[test]
fn the_on_demand_part_of_spot_nodes_is_priced_as_such() {
    let hourly = |more: &str| {
        let tasks = format!(
            "task.gpus = {{ instance_type = 'g4dn.xlarge', count = 4, market = 'spot', max_price = 0.2{more} }}\n"
        );
        task_line(&tasks).0["hourly_usd"].as_f64().unwrap()
    };
    assert!((hourly(", on_demand_count = 3") - hourly("") - 3.0 * (0.526 - 0.2)).abs() < 1e-3);
}

#[test]
fn mistakes_in_buying_nodes_are_found() {
    let core = "[emr.core]\ninstance_type = 'm5.xlarge'\ncount = 2\n";
    check(&[EMR, CLUSTER, core, "weights.'m5.2xlarg' = 2 #! bad-value"]);
    check(&[EMR, CLUSTER, core, "weights.'m5.xlarge' = 0 #! bad-value"]);
    check(&[EMR, CLUSTER, core, "on_demand_count = 1 #! conflicting-keys"]);
    check(&[EMR, CLUSTER, core, "market = 'spot'\non_demand_count = 2 #! bad-value"]);
    check(&[EMR, CLUSTER, "subnet = 'subnet-1'\nsubnets = ['subnet-2'] #! conflicting-keys"]);
    check(&[EMR, CLUSTER, "capacity_reservation = 'cr-0123456789abcdef0' #! bad-value"]);
    check(&[EMR, CLUSTER, "additional_security_groups = ['sg-1', 'sg-2', 'sg-3', 'sg-4', 'sg-5'] #! bad-value"]);
    check(&[EMR, CLUSTER, "ami = 'ami-1'\nos_release = '2023.9.20251208.0' #! conflicting-keys"]);
    let two_tasks =
        "[emr.task.a]\ninstance_type = 'm5.xlarge'\n[emr.task.b] #! too-many-groups\ninstance_type = 'm5.xlarge'";
    check(&[EMR, CLUSTER, "subnets = ['subnet-1', 'subnet-2']\n", core, two_tasks]);
    check(&[EMR, "max_runtime = '8h'\n", CLUSTER, core, "market = 'spot'\n", two_tasks]);
}

#[test]
fn a_gpu_fleet_that_is_weighted_by_cores_has_the_gpus_of_its_worst_mix() {
    let tasks = "task.gpus = { instance_type = 'g5.xlarge', fallback_types = ['g5.2xlarge'], count = 16, \
                 weights = { 'g5.xlarge' = 4, 'g5.2xlarge' = 8 } }\n";
    let plan = Folder::new(&[&cpu_core(), tasks, TRAIN].concat()).plan().passes().json;
    assert_eq!((&plan["fit"][0]["executors"], &plan["fit"][0]["executor"]["gpus"]), (&json!(2), &json!(1)));
}

#[test]
fn gpus_are_paid_for_even_if_a_fallback_type_has_none() {
    let tasks = "[emr.task.a]\ninstance_type = 'g5.xlarge'\nfallback_types = ['m5.xlarge']\n";
    Folder::new(&[&cpu_core(), tasks, SPARK].concat()).plan().passes().says("1 GPU, which no job asks for");
}
