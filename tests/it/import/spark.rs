//! `spark-submit`, for each kind of master.

use serde_json::json;

use super::Imported;
use crate::support::Project;

#[test]
fn a_yarn_job_runs_on_an_existing_cluster_with_sparks_own_precedence() {
    let project = Project::new("");
    project.write("job.conf", "# Sizes\nspark.executor.cores 2\nspark.driver.memory=1g\nspark.a : b\\\n  c\n");
    let imported = Imported::within(
        project,
        "spark-submit --master yarn --deploy-mode=cluster --executor-memory 8G --conf spark.executor.memory=4g \
         --properties-file job.conf -c spark.driver.memory=2g --conf spark.yarn.executor.memoryOverhead=2048 \
         --num-executors 3 --queue ml --jars s3://acme/a.jar,s3://acme/b.jar --packages a:b:1 --proxy-user ann \
         --conf spark.executor.resource.gpu.amount=1 --conf fs.x=1 --driver-java-options '-Da=b -Dc=d' \
         --conf spark.yarn.submit.waitAppCompletion=false --class a.Fit app.jar --queue x",
    );
    let job = json!({
        "kind": "spark", "application": "app.jar", "main_class": "a.Fit", "deploy_mode": "cluster", "queue": "ml",
        "driver": { "memory": "2g" },
        "executors": { "count": 3, "cores": 2, "memory": "8G", "memory_overhead": "2048m", "gpus": 1 },
        "jars": ["s3://acme/a.jar", "s3://acme/b.jar"], "packages": ["a:b:1"], "args": ["--queue", "x"],
        "conf": { "spark.a": "bc", "spark.driver.extraJavaOptions": "-Da=b -Dc=d" },
    });
    assert_eq!(imported.blueprint()["jobs"]["fit"], job);
    imported.assert_notes(&[
        "`spark.executor.memory=4g`: it is given twice",
        "--proxy-user ann",
        "fs.x=1",
        "waitAppCompletion=false",
        "`--queue` follows the application",
    ]);
    imported.project.write("app.jar", crate::support::jar_running("a.Fit"));
    imported.check("validate --var bucket=acme --var cluster_id=j-1 --var region=us-east-1");
}

#[test]
fn kubernetes_properties_become_its_keys() {
    let mut command = "spark-submit --master k8s://https://lab:6443 --deploy-mode cluster".to_owned();
    for property in [
        "namespace=ml",
        "container.image=spark:3.5",
        "container.image.pullSecrets=a,b",
        "node.selector.nvidia.com/gpu.present=true",
        "driver.volumes.persistentVolumeClaim.data.mount.path=/data",
        "driver.volumes.persistentVolumeClaim.data.mount.readOnly=true",
        "driver.volumes.persistentVolumeClaim.data.options.claimName=loans",
        "executor.volumes.persistentVolumeClaim.data.mount.path=/data",
        "executor.volumes.persistentVolumeClaim.data.options.claimName=loans",
        "driverEnv.MODE=fast",
        "driver.secretKeyRef.KEY=store:key",
        "scheduler.name=volcano",
        "executor.pod.featureSteps=org.apache.spark.deploy.k8s.features.VolcanoFeatureStep",
        "driver.label.team=risk",
        "executor.label.team=risk",
    ] {
        command.push_str(&format!(" --conf spark.kubernetes.{property}"));
    }
    let imported = Imported::text(format!("{command} local:///opt/fit.py"));
    let blueprint = imported.blueprint();
    let table = json!({
        "namespace": "ml", "context": "{{vars.context}}", "image_pull_secrets": ["a", "b"],
        "node_selector": { "nvidia.com/gpu.present": "true" }, "volcano": { "queue": "default" },
        "volumes": { "data": { "claim": "loans", "mount": "/data", "read_only": true } },
    });
    assert_eq!(blueprint["kubernetes"], table);
    let job = json!({
        "kind": "spark", "application": "local:///opt/fit.py", "image": "spark:3.5",
        "env_vars": { "MODE": "fast", "KEY": { "secret": "store", "key": "key" } },
        "conf": { "spark.kubernetes.executor.label.team": "risk" },
    });
    assert_eq!(blueprint["jobs"]["fit"], job);
    imported.assert_notes(&["driver.label.team=risk"]);
    imported.check("validate --var bucket=acme --var context=lab");
}

#[test]
fn each_master_is_an_environment_with_its_own_jobs() {
    let imported = Imported::text(
        "spark-submit --master 'local[2]' app.jar small\nspark-submit --master yarn app.jar large\n\
         spark-submit --master yarn app.jar larger\n",
    );
    let variables = "--var bucket=acme --var cluster_id=j-1 --var region=us-east-1";
    assert_eq!(imported.arguments(&format!("--env local {variables}")), ["small"]);
    assert_eq!(imported.blueprint()["environments"]["emr"]["jobs"]["app-2"]["after"], json!(["app"]));
    imported.check(&format!("validate --env emr {variables}"));
}

#[test]
fn an_s3_compatible_server_becomes_the_blueprints() {
    let submit = |settings: &str| {
        let master = "--master k8s://https://kube.example.test --conf spark.kubernetes.container.image=spark:3.5";
        Imported::text(format!("spark-submit {master} --conf spark.hadoop.fs.s3a.{settings} s3a://builds/job.py"))
    };
    let imported = submit("endpoint=objects.example.test:9000 --conf spark.hadoop.fs.s3a.connection.ssl.enabled=false");
    assert_eq!(imported.blueprint()["s3"], json!({ "endpoint": "http://objects.example.test:9000" }));
    imported.check("render --var context=c --var bucket=acme-ml").says("s3a.endpoint=http://objects.example.test:9000");
    assert!(submit("endpoint=s3.eu-west-1.amazonaws.com").blueprint()["s3"].is_null());
}
