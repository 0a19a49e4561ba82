//! A Spark job: the Job's pod is the driver, in client mode, and creates and owns its executors.
//!
//! In cluster mode, spark-submit would exit with 0 whatever became of the driver.

use crate::model::location::Location;
use crate::model::stack::Folder;
use gpuplan_trainer::runner::MAX_FILES_MEASURED;
use serde_json::{Value as Json, json};

use super::masking::Masking;
use super::pod::{literal, resources, variable};
use super::{Confidential, KUEUE_LABEL, OWN_FOLDER, Parts, Run};
use crate::model::blueprint::Spark;
use crate::platform::kubernetes::names::{Role, account_name};
use crate::platform::kubernetes::template::overlay;
use crate::util::quantity::Quantity;

pub const DISCOVERY_SCRIPT: &str = "/gpuplan/conf/gpus.sh";

/// Where the driver saves the job's `index`th file from the store.
pub fn download_path(index: usize, name: &str) -> String {
    format!("{OWN_FOLDER}/files/{index}/{name}")
}

pub(super) fn parts(run: &Run<'_>, spark: &Spark) -> Parts {
    let (fit, downloads) = (&run.attempt.fit, &run.attempt.command.downloads);
    let (conf_volume, conf_mount) = run.own_files();
    // Spark lays these same amounts over the template. Here they say what the executors will take.
    let executor_size = sized(spark, "executor", resources(&fit.executor.clone().unwrap_or_default()));
    let mut executor = run.pod(
        Role::Executor,
        spark.executors.each.pod_template.as_ref(),
        json!({ "volumes": [conf_volume], "automountServiceAccountToken": run.spec.table.service_account.is_none().then_some(false) }),
        json!({ "resources": executor_size, "volumeMounts": [conf_mount], "terminationMessagePolicy": "FallbackToLogsOnError" }));
    // Kueue counts only the Job's own pods, and passes over others that descend from it. These marks, which it gives to
    // a Deployment's pods, have each admitted by itself.
    if let Some(queue) = &run.spec.table.kueue_queue {
        let labels = json!({ KUEUE_LABEL: queue, "kueue.x-k8s.io/managed": "true" });
        let annotations = json!({ "kueue.x-k8s.io/pod-suspending-parent": "spark" });
        overlay(&mut executor, json!({ "metadata": { "labels": labels, "annotations": annotations } }));
    }

    let mut confidential = Vec::from_iter((!downloads.is_empty()).then(|| Confidential::Downloads(downloads.clone())));
    let event_log = event_log(run, spark);
    confidential.extend(event_log.clone().map(Confidential::EventLog));

    let mut volumes = vec![conf_volume, json!({ "name": "gpuplan-files", "emptyDir": {} })];
    let mut mounts = vec![conf_mount, json!({ "name": "gpuplan-files", "mountPath": format!("{OWN_FOLDER}/files") })];
    if !confidential.is_empty() {
        volumes.push(json!({ "name": "gpuplan-secret", "secret": { "secretName": run.name } }));
        mounts.push(json!({ "name": "gpuplan-secret", "mountPath": format!("{OWN_FOLDER}/secret") }));
    }
    let field = |name: &str, path: &str| json!({ "name": name, "valueFrom": { "fieldRef": { "fieldPath": path } } });
    let own_conf = properties(run, &executor)
        .into_iter()
        .flat_map(|(name, value)| ["--conf".to_owned(), format!("{name}={value}")]);
    // As arguments, so that the image's own entry point still runs.
    let args = ["bash".to_owned(), format!("{OWN_FOLDER}/conf/driver.sh")].into_iter().chain(own_conf);
    let Masking { wrapper, mut env, mut files } = Masking::of(run);
    let args = wrapper.into_iter().chain(args);
    env.extend([field("GPUPLAN_POD_NAME", "metadata.name"), field("GPUPLAN_POD_IP", "status.podIP")]);
    env.push(variable("GPUPLAN_RUN", &run.name));
    env.extend(event_log.map(|place| variable("GPUPLAN_EVENT_LOG", &place.to_string())));
    let copies = String::from_iter(downloads.iter().map(|(from, to)| format!("{from}\n{to}\n")));
    files.extend((!copies.is_empty()).then_some(("downloads.txt", copies)));
    let (at, stack) = (&run.attempt.at, &run.desired.stack);
    let (places, names_output) = (run.attempt.measured_places(stack), run.job.definition.names_its_output(&at.job));
    // Any job may be started again, if only after an eviction.
    if names_output {
        env.push(variable("GPUPLAN_FOLDER_TO_EMPTY", &places[0]));
        files.push(("EmptyOutput.java", include_str!("../scripts/EmptyOutput.java").to_owned()));
    }
    if names_output || places.len() > 1 {
        env.push(variable("GPUPLAN_MEASURED_PLACES", &places.join("\n")));
        env.push(variable("GPUPLAN_SIZES", &at.sizes(stack).to_string()));
        env.push(variable("GPUPLAN_MAX_FILES_MEASURED", &MAX_FILES_MEASURED.to_string()));
        files.push(("Measure.java", include_str!("../scripts/Measure.java").to_owned()));
    }
    let account = run.spec.table.service_account.is_none().then(|| account_name(&run.desired.stack));
    let driver = run.pod(
        Role::Driver,
        spark.driver.pod_template.as_ref(),
        json!({ "serviceAccountName": account, "automountServiceAccountToken": true, "volumes": volumes }),
        json!({
            "args": args.chain(run.attempt.command.args.iter().map(|argument| literal(argument))).collect::<Json>(),
            "env": env,
        "terminationMessagePath": "/dev/termination-log",
            "resources": sized(spark, "driver", resources(&fit.driver.clone().unwrap_or_default())),
            "volumeMounts": mounts,
        }),
    );

    let template =
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": executor["metadata"], "spec": executor["spec"] });
    files.extend(run.attempt.command.installer());
    files.extend([
        ("driver.sh", [include_str!("../scripts/driver.sh"), include_str!("../scripts/submit.sh")].concat()),
        ("Fetch.java", include_str!("../scripts/Fetch.java").to_owned()),
        ("Copy.java", include_str!("../scripts/Copy.java").to_owned()),
        ("Conclude.java", include_str!("../scripts/Conclude.java").to_owned()),
        ("gpus.sh", include_str!("../scripts/gpus.sh").to_owned()),
        ("executor.yaml", format!("{template:#}")),
    ]);
    Parts {
        pods: vec![(Role::Driver, 1, driver), (Role::Executor, fit.executors.unwrap_or(1), executor)],
        files,
        confidential,
    }
}

/// Where the store keeps it, unless the job sees to that itself.
fn event_log(run: &Run<'_>, spark: &Spark) -> Option<Location> {
    let is_on = |name: &str| name == "spark.eventLog.enabled" && spark.conf[name].literal() == Some("true");
    let is_users = spark.conf.keys().any(|name| name.starts_with("spark.eventLog.") && !is_on(name));
    // A purge knows an event log by the start of its name.
    (!is_users).then(|| run.desired.stack.folder(Folder::SparkEvents).join(format!("spark-{}", run.name)))
}

/// Spark has properties of its own for a part of a core.
fn sized(spark: &Spark, role: &str, mut resources: Json) -> Json {
    let cores = |bound: &str| {
        let written = spark.conf.get(&format!("spark.kubernetes.{role}.{bound}.cores"))?.literal()?;
        written.parse::<Quantity>().ok()
    };
    let usual = Quantity::try_from(resources["limits"]["cpu"].clone()).unwrap_or_default();
    let limit = cores("limit").unwrap_or(usual.max(cores("request").unwrap_or_default()));
    let request = cores("request").unwrap_or(usual.min(limit));
    overlay(
        &mut resources,
        json!({ "requests": { "cpu": request.spelled("cpu") }, "limits": { "cpu": limit.spelled("cpu") } }),
    );
    resources
}

/// They come before the job's own, which therefore win.
fn properties(run: &Run<'_>, executor: &Json) -> Vec<(&'static str, String)> {
    let (container, fit) = (&executor["spec"]["containers"][0], &run.attempt.fit);
    let text = |value: &Json| value.as_str().map(str::to_owned);
    let vendor = |gpus: u32| (gpus > 0).then(|| "nvidia.com".to_owned());
    let s3 = run.desired.s3.for_remote_job(OWN_FOLDER.as_ref());

    let all = [
        ("spark.kubernetes.namespace", Some(run.spec.table.namespace.clone())),
        ("spark.kubernetes.driver.pod.name", Some("$(GPUPLAN_POD_NAME)".to_owned())),
        ("spark.driver.host", Some("$(GPUPLAN_POD_IP)".to_owned())),
        ("spark.kubernetes.container.image", text(&container["image"])),
        ("spark.kubernetes.container.image.pullPolicy", text(&container["imagePullPolicy"])),
        ("spark.kubernetes.executor.podTemplateFile", Some(format!("{OWN_FOLDER}/conf/executor.yaml"))),
        ("spark.kubernetes.executor.request.cores", text(&container["resources"]["requests"]["cpu"])),
        ("spark.kubernetes.executor.limit.cores", text(&container["resources"]["limits"]["cpu"])),
        ("spark.executor.resource.gpu.vendor", vendor(fit.gpus_each)),
        ("spark.driver.resource.gpu.vendor", vendor(fit.driver.as_ref().map_or(0, |driver| driver.gpus))),
        // `submit.sh` deletes them, once it has the logs of those that failed. A sidecar would keep such a pod's GPU.
        (
            "spark.kubernetes.executor.deleteOnTermination",
            executor["spec"]["containers"][1].is_null().then(|| "false".to_owned()),
        ),
        // The image's user may have no home to download packages into.
        ("spark.jars.ivy", Some(format!("{OWN_FOLDER}/files/ivy"))),
        // The store's URIs are s3://, which an image with Hadoop's connector knows only as s3a://.
        ("spark.hadoop.fs.s3.impl", Some("org.apache.hadoop.fs.s3a.S3AFileSystem".to_owned())),
        ("spark.hadoop.fs.s3a.endpoint", s3.endpoint),
        ("spark.hadoop.fs.s3a.path.style.access", s3.path_style.map(|is_on| is_on.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
