//! The rules for a namespace, and for the jobs that run in one.

use crate::model::job::Program;
use std::path::Path;

use indexmap::IndexMap;

use super::manifest::OWN_FOLDER;
use super::names::{is_label_key, is_label_value};
use super::spec::{image_of, volumes_read_by};
use crate::model::blueprint::properties::settings;
use crate::model::blueprint::{JobDefinition, Kubernetes, Loaded, MinResources, Operator, Spark, Text, Volcano};
use crate::model::desired::{Artifact, Desired, local_input};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::util::quantity::Quantity;

/// gpuplan writes the driver's pod itself, so Spark would pass over these, or be misled by them.
const DRIVER_PROPERTIES: [&str; 5] = [
    "spark.kubernetes.driver.",
    "spark.kubernetes.driverEnv.",
    "spark.kubernetes.authenticate.driver.",
    "spark.kubernetes.scheduler.",
    "spark.kubernetes.node.selector.",
];
/// Those of them that a driver reads itself, or that gpuplan reads.
const HEEDED: [&str; 4] = [".cores", ".master", "Timeout", "PersistentVolumeClaim"];
const OWN_PROPERTIES: [(&str, &str); 7] = [
    ("spark.kubernetes.namespace", "kubernetes.namespace"),
    ("spark.kubernetes.container.image", "image"),
    ("spark.kubernetes.container.image.pullPolicy", "kubernetes.image_pull_policy"),
    ("spark.kubernetes.container.image.pullSecrets", "kubernetes.image_pull_secrets"),
    ("spark.kubernetes.executor.podTemplateFile", "executors.pod_template"),
    ("spark.kubernetes.executor.podTemplateContainerName", "executors.pod_template"),
    ("spark.kubernetes.executor.pod.featureSteps", "kubernetes.volcano"),
];

pub fn check(loaded: &Loaded, desired: &Desired) -> Vec<Diagnostic> {
    let blueprint = &loaded.blueprint;
    let Some(kubernetes) = &blueprint.kubernetes else {
        return blueprint.definitions().flat_map(|(name, job)| misplaced_keys(job, &KeyPath::job(name))).collect();
    };
    let mut findings = volumes(kubernetes);
    findings.extend(placement(kubernetes));
    findings.extend(kubernetes.volcano.iter().flat_map(volcano));
    if kubernetes.volcano.is_some() && kubernetes.kueue_queue.is_some() {
        let problem =
            Diagnostic::error(Code::ConflictingKeys, "both Volcano and Kueue would admit the jobs", "keep one");
        findings.push(problem.at("kubernetes.kueue_queue").also_at("kubernetes.volcano".into()));
    }
    for other in
        [("local", blueprint.local.is_some()), ("emr", blueprint.emr.is_some())].iter().filter(|(_, is_set)| *is_set)
    {
        let message = format!("a blueprint has one target, and this has [{}] and [kubernetes]", other.0);
        let help = "keep one, and move the other into an [environments.NAME]";
        findings.push(Diagnostic::error(Code::ConflictingKeys, message, help).at("kubernetes"));
    }
    for (name, definition) in blueprint.definitions() {
        let key = KeyPath::job(name);
        findings.extend(missing_image(definition, kubernetes, &key, loaded));
        findings.extend(missing_runner(definition, kubernetes, &key, loaded));
        findings.extend(unfingerprinted(definition, kubernetes, &key));
        findings.extend(job(definition, kubernetes, &key));
        let spark = desired.jobs.get(name).and_then(|job| job.definition.work.spark());
        findings.extend(spark.into_iter().flat_map(|spark| shipped_folders(spark, &desired.artifacts, &key)));
    }
    findings
}

fn missing_image(job: &JobDefinition, kubernetes: &Kubernetes, key: &KeyPath, loaded: &Loaded) -> Option<Diagnostic> {
    let name = if job.work.runs_trainer() { "trainer_image" } else { "image" };
    let table = KeyPath::from("kubernetes");
    let is_written =
        [table.child(name), table.child("image"), key.child("image")].iter().any(|at| loaded.is_broken(at));
    (image_of(job, kubernetes).is_none() && !is_written).then(|| {
        let help = format!("set {name} = \"…\" in [kubernetes], or image on the job");
        Diagnostic::error(Code::MissingKey, format!("`{key}` has no image"), help).at(key.clone())
    })
}

fn missing_runner(job: &JobDefinition, kubernetes: &Kubernetes, key: &KeyPath, loaded: &Loaded) -> Option<Diagnostic> {
    let is_missing = kubernetes.trainer_image.is_none() && !loaded.is_broken(&"kubernetes.trainer_image".into());
    (job.work.program() == Program::Runner && is_missing).then(|| {
        let message = format!("`{key}` runs in its own image, and takes gpuplan's runner from another");
        let help = "build gpuplan's Dockerfile, and set trainer_image = \"…\" in [kubernetes]";
        Diagnostic::error(Code::MissingKey, message, help).at(key.clone())
    })
}

/// Whether a Spark property would not count in a job's `conf`.
pub fn is_set_by_gpuplan(name: &str) -> bool {
    let is_for_driver = DRIVER_PROPERTIES.iter().any(|prefix| name.starts_with(prefix))
        && !HEEDED.iter().any(|end| name.ends_with(end));
    is_for_driver || OWN_PROPERTIES.iter().any(|(property, _)| *property == name)
}

/// For any other target.
fn misplaced_keys(job: &JobDefinition, key: &KeyPath) -> Vec<Diagnostic> {
    let templates = job.work.pod_templates().into_iter().map(|(table, _)| key.child(table).child("pod_template"));
    let refuse = |key: KeyPath| {
        Diagnostic::error(Code::ConflictingKeys, format!("`{key}` means nothing without [kubernetes]"), "remove it")
            .at(key)
    };
    job.image.iter().map(|_| key.child("image")).chain(templates).map(refuse).collect()
}

fn volumes(kubernetes: &Kubernetes) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for (index, (name, volume)) in kubernetes.volumes.iter().enumerate() {
        let key = KeyPath::from("kubernetes.volumes").child(name);
        findings.extend(crate::model::blueprint::check_name("a volume", name).map(|problem| problem.at(key.clone())));
        if volume.sources().count() != 1 {
            let help = "give it one of `claim`, `config_map`, `secret` and `host_path`";
            findings.push(Diagnostic::error(Code::BadValue, "a volume has exactly one source", help).at(key.clone()));
        }
        let mount = Path::new(&volume.mount);
        let is_taken = kubernetes.volumes.values().take(index).any(|other| Path::new(&other.mount) == mount);
        if is_taken || mount.starts_with(OWN_FOLDER) || mount.parent().is_none() {
            let problem = Diagnostic::error(Code::BadValue, format!("{} is taken", volume.mount), "mount it elsewhere");
            findings.push(problem.at(key.child("mount")));
        }
    }
    if let Some(name) = kubernetes
        .cache_volume
        .as_ref()
        .filter(|name| kubernetes.volumes.get(*name).is_none_or(|volume| !volume.is_writable()))
    {
        let message = format!("`{name}` is not one of `kubernetes.volumes` that can be written to");
        let problem = Diagnostic::error(Code::BadValue, message, "name one with a `host_path` or a `claim`");
        findings.push(problem.at("kubernetes.cache_volume"));
    }
    findings
}

fn placement(kubernetes: &Kubernetes) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for (key, value) in
        kubernetes.node_selector.iter().filter(|(key, value)| !is_label_key(key) || !is_label_value(&value.0))
    {
        let help = "use up to 63 letters, digits and . _ -, after a prefix such as nvidia.com/ in the key";
        let problem = Diagnostic::error(Code::BadValue, format!("{key}={} is not a label", value.0), help);
        findings.push(problem.at(KeyPath::from("kubernetes.node_selector").child(key)));
    }
    for (index, toleration) in kubernetes.tolerations.iter().enumerate() {
        let has_value = toleration.value.is_some();
        let compares = toleration.operator.map_or(has_value, |operator| operator == Operator::Equal);
        if (has_value && !compares) || (compares && toleration.key.is_none()) {
            let problem = Diagnostic::error(
                Code::BadValue,
                "a toleration compares a value only with a key and \"Equal\"",
                "remove `value` and `operator`, or add `key`",
            );
            findings.push(problem.at(KeyPath::from("kubernetes.tolerations").child(index)));
        }
    }
    findings
}

fn volcano(volcano: &Volcano) -> Vec<Diagnostic> {
    let table = KeyPath::from("kubernetes.volcano");
    let mut findings = Vec::new();
    if volcano.create_queue.is_some()
        && volcano.queue.as_ref().is_none_or(|name| ["default", "root"].contains(&&*name.0))
    {
        let problem = Diagnostic::error(
            Code::MissingKey,
            "a Queue of the stack's own needs a name of its own",
            "set queue = \"…\"",
        );
        findings.push(problem.at(table.child("create_queue")));
    }
    let explicit = match &volcano.min_resources {
        Some(MinResources::Explicit(amounts)) => Some((table.child("min_resources"), amounts)),
        _ => None,
    };
    let capability =
        volcano.create_queue.as_ref().map(|queue| (table.child("create_queue").child("capability"), &queue.capability));
    for (key, amounts) in explicit.into_iter().chain(capability) {
        for (name, amount) in amounts {
            let is_native = ["cpu", "memory", "pods", "ephemeral-storage"].contains(&name.as_str());
            let (message, help) = if !is_label_key(name)
                || !(is_native || name.contains('/') || name.starts_with("hugepages-"))
            {
                (
                    format!("Kubernetes has no resource `{name}`"),
                    "use cpu, memory, or a full name in quotes, such as \"nvidia.com/gpu\"",
                )
            } else if name == "memory" && amount.0.parse().is_ok_and(|bytes: Quantity| bytes < Quantity::mebibytes(1)) {
                (
                    format!("Kubernetes reads `{}` as less than a mebibyte", amount.0),
                    "write it like \"16Gi\" or \"512Mi\"",
                )
            } else {
                continue;
            };
            findings.push(Diagnostic::error(Code::BadValue, message, help).at(key.child(name)));
        }
    }
    findings
}

fn job(job: &JobDefinition, kubernetes: &Kubernetes, key: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let Some(spark) = job.work.spark() else {
        let has_key = job.variable_names().any(|name| name == "AWS_ACCESS_KEY_ID");
        if kubernetes.store_secret.is_none() && kubernetes.service_account.is_none() && !has_key {
            let message = "each worker reads and writes the store, and has no credentials but its node's";
            let help = "set kubernetes.store_secret, or a kubernetes.service_account that is bound to a cloud role";
            findings.push(Diagnostic::warning(Code::StoreAccess, message, help).at(key.clone()));
        }
        return findings;
    };
    for setting in settings(spark).iter().filter(|setting| setting.property.starts_with("spark.yarn.")) {
        let help = "remove it; on Kubernetes, queues are `kubernetes.volcano.queue` and `kubernetes.kueue_queue`";
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, "this is a setting of YARN's", help).at(setting.key_within(key)),
        );
    }
    for name in spark.conf.keys() {
        let owner = OWN_PROPERTIES.iter().find(|(property, _)| property == name).map(|(_, key)| format!("use `{key}`"));
        if let Some(help) = owner
            .or(is_set_by_gpuplan(name).then(|| "use the keys of [kubernetes], or `driver.pod_template`".to_owned()))
        {
            let problem = Diagnostic::error(
                Code::ConflictingKeys,
                format!("gpuplan writes the pods, so {name} would not count"),
                help,
            );
            findings.push(problem.at(key.child("conf").child(name)));
        }
    }
    for (name, _) in spark
        .conf
        .iter()
        .filter(|(_, value)| value.literal() == Some("OnDemand") && kubernetes.service_account.is_none())
    {
        let help = "set a kubernetes.service_account that may create PersistentVolumeClaims";
        findings.push(
            Diagnostic::error(Code::Forbidden, "the stack's own account cannot create volumes", help)
                .at(key.child("conf").child(name)),
        );
    }
    findings
}

fn unfingerprinted(job: &JobDefinition, kubernetes: &Kubernetes, key: &KeyPath) -> Vec<Diagnostic> {
    let (mut findings, image) = (Vec::new(), image_of(job, kubernetes).filter(|_| job.work.runs_users_code()));
    let volumes = volumes_read_by(job, kubernetes).map(|(name, _)| format!("the volume `{name}`"));
    let image = image.filter(|image| has_moving_tag(image)).map(|image| format!("the image {image}"));
    for input in volumes.chain(image).filter(|_| job.rerun_on.is_none()) {
        let message = format!("gpuplan cannot tell when {input} changes, so `{key}` will not run again for it");
        let help = "set rerun_on = \"…\" on the job, and change it whenever that input changes";
        findings.push(Diagnostic::warning(Code::UnfingerprintedInput, message, help).at(key.clone()));
    }
    findings
}

/// Any tag can be moved, but one without a digit is meant to be.
fn has_moving_tag(image: &str) -> bool {
    let tag = image.rsplit('/').next().and_then(|name| name.split_once(':'));
    tag.is_none_or(|(_, tag)| !tag.contains(|c: char| c.is_ascii_digit()))
}

/// A driver's pod fetches each of them by one URL.
fn shipped_folders(spark: &Spark, artifacts: &IndexMap<String, Artifact>, job: &KeyPath) -> Vec<Diagnostic> {
    let is_folder = |file: &Text| {
        local_input(file, artifacts)
            .is_some_and(|(_, files, inner)| files.root.join(inner.trim_start_matches('/')).is_dir())
    };
    let all = spark.shipped().into_iter().flat_map(|(list, files)| {
        files.iter().enumerate().map(move |(index, file)| (job.child(list).child(index), file))
    });
    let refuse = |key: KeyPath| {
        Diagnostic::error(Code::BadValue, "on Kubernetes, a folder cannot be shipped", "zip it, or list its files")
            .at(key)
    };
    all.filter(|(_, file)| is_folder(file)).map(|(key, _)| refuse(key)).collect()
}
