//! NVIDIA's guides to XGBoost4J-Spark, which are not in this repository.

use std::io::Write;

use serde_json::{Value, json};

use super::{Imported, meaning};
use crate::support::repository;

fn guide(name: &str) -> Option<String> {
    let text = std::fs::read_to_string(repository("../shared/guides").join(name)).ok();
    if text.is_none() {
        // Written directly, because the test harness would swallow `eprintln!`.
        let mut stderr = std::io::stderr();
        writeln!(stderr, "SKIPPED: there is no ../shared/guides/{name}").unwrap();
    }
    text
}

#[test]
fn the_emr_guide_renders_what_its_commands_send() {
    let Some(text) = guide("spark-xgboost-on-emr.txt") else { return };
    let imported = Imported::text(text);
    imported.assert_notes(&["--enable-debugging", "your-key-name", "hadoop fs -copyFromLocal"]);
    for (environment, file, region) in [("g4dn-xlarge", "g4dn", "us-east-1"), ("p3-2xlarge", "p3", "us-west-2")] {
        let mut sent: Value = serde_json::from_str(&guide(&format!("runjobflow-{file}.json")).unwrap()).unwrap();
        // gpuplan adds this for any job on GPUs.
        let yarn =
            json!({ "Classification": "yarn-site", "Properties": { "yarn.nodemanager.vmem-check-enabled": "false" } });
        sent["Configurations"].as_array_mut().unwrap().push(yarn);
        let [subnet, primary, core] = ["Ec2SubnetId", "EmrManagedMasterSecurityGroup", "EmrManagedSlaveSecurityGroup"]
            .map(|field| &sent["Instances"][field]);
        let launch = imported.launch(&format!(
            "--env {environment} --var subnet={subnet} --var primary_security_group={primary} \
             --var core_security_group={core}"
        ));
        assert_eq!(launch["region"], region);
        assert_eq!(meaning(&launch["body"]), meaning(&sent));
    }
    let job = &imported.blueprint()["jobs"]["gpumain"];
    assert_eq!(job["args"][3], "-numWorkers={{vars.spark_num_executors}}");
    assert_eq!(job["conf"], json!({ "spark.task.cpus": "4" }));
}

#[test]
fn the_kubernetes_guide_is_valid_once_its_blanks_are_filled() {
    let Some(text) = guide("spark-xgboost-on-kubernetes.txt") else { return };
    let imported = Imported::text(text);
    imported.assert_notes(&["serviceAccountName=${K8S_ACCOUNT}`: it is given twice"]);
    assert_eq!(imported.blueprint()["kubernetes"]["service_account"], "spark");
    let pod = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n    - name: gpu\n";
    imported.project.write("gpu_executor_template.yaml", pod);
    imported.check(
        "validate --var bucket=acme-ml --var context=lab --var home=. --var data_path=/data \
         --var jars_path=local:///jars --var spark_docker_image=spark --var spark_docker_tag=3.5",
    );
}
