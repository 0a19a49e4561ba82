//! What a blueprint asks of a namespace, with its templates read.

use crate::util::quantity::Amounts;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value as Json, json};

use super::template;
use crate::model::blueprint::{Duration, JobDefinition, Kubernetes, Loaded, Teardown, Text, Volume};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::s3_settings::S3Settings;

const MAX_POD_DEADLINE: u32 = i32::MAX.cast_unsigned();
const DEFAULT_PENDING_TIMEOUT: Duration = Duration::from_seconds(15 * 60);

#[derive(Debug)]
pub struct Spec {
    pub table: Kubernetes,
    pub teardown: Teardown,
    /// Those that the store's server is to be trusted by.
    pub certificates: Option<String>,
    /// By their path as the blueprint gives it.
    templates: BTreeMap<String, Json>,
}

impl Spec {
    pub fn new(table: &Kubernetes, loaded: &Loaded, s3: &S3Settings, findings: &mut Vec<Diagnostic>) -> Self {
        let mut templates = BTreeMap::new();
        let mut load = |written: &String, key: KeyPath, read: &dyn Fn(&Path) -> Result<Json>| {
            let path = loaded.folder.join(written);
            match read(&path) {
                Ok(template) => drop(templates.insert(written.clone(), template)),
                Err(error) if !path.exists() => {
                    let help = "paths are relative to the blueprint: correct it, or put the file there";
                    findings.push(
                        Diagnostic::warning(Code::MissingFile, format!("cannot read {written}: {error}"), help).at(key),
                    );
                }
                Err(error) => {
                    let problem = Diagnostic::error(
                        Code::BadManifest,
                        format!("cannot use {written}: {error:#}"),
                        "correct that file",
                    );
                    findings.push(problem.at(key));
                }
            }
        };
        for (name, job) in loaded.blueprint.definitions() {
            for (role, path) in job.work.pod_templates() {
                load(path, KeyPath::job(name).child(role).child("pod_template"), &|path| {
                    let pod = template::read_pod(path)?;
                    let named = pod["spec"]["serviceAccountName"].as_str();
                    let is_in_force =
                        named.is_none() || named == table.service_account.as_ref().map(|name| name.0.as_str());
                    ensure!(is_in_force, "name its service account in `kubernetes.service_account` instead");
                    Ok(pod)
                });
            }
        }
        if let Some(path) = table.volcano.as_ref().and_then(|volcano| volcano.pod_group_template.as_ref()) {
            load(path, "kubernetes.volcano.pod_group_template".into(), &template::read_pod_group);
        }
        // A file that cannot be used is reported where `[s3]` is read.
        let certificates = s3.certificates().unwrap_or_default();
        Self { table: table.clone(), teardown: loaded.blueprint.teardown(), certificates, templates }
    }

    pub fn template(&self, path: Option<&String>) -> Json {
        path.and_then(|path| self.templates.get(path)).cloned().unwrap_or_else(|| json!({ "metadata": {}, "spec": {} }))
    }

    pub fn pending_timeout(&self) -> Duration {
        self.table.pending_timeout.unwrap_or(DEFAULT_PENDING_TIMEOUT)
    }

    /// In seconds. It counts the wait for a node and an image.
    pub fn pod_deadline(&self, timeout: Option<Duration>) -> Option<u32> {
        timeout.map(|timeout| timeout.seconds().saturating_add(self.pending_timeout().seconds()).min(MAX_POD_DEADLINE))
    }

    /// Of a Job, with every retry. It follows its pod's, since it deletes the log.
    pub fn deadline(&self, timeout: Option<Duration>, max_runtime: Option<Duration>) -> Option<Duration> {
        let after_pod = self.pod_deadline(timeout).map(|seconds| Duration::from_seconds(seconds + 60));
        after_pod.into_iter().chain(max_runtime).min()
    }

    /// Of the Queue that the stack creates.
    pub fn own_capability(&self) -> Option<Amounts> {
        let amounts = self.table.volcano.as_ref()?.create_queue.as_ref()?.capability.iter();
        Some(amounts.filter_map(|(resource, amount)| Some((resource.clone(), amount.0.parse().ok()?))).collect())
    }

    /// Volcano's Queue, if Volcano is used.
    pub fn queue(&self) -> Option<String> {
        let volcano = self.table.volcano.as_ref()?;
        let template = self.template(volcano.pod_group_template.as_ref());
        Some(
            volcano
                .queue
                .as_ref()
                .map(|name| name.0.as_str())
                .or(template["spec"]["queue"].as_str())
                .unwrap_or("default")
                .to_owned(),
        )
    }
}

pub fn image_of<'a>(job: &'a JobDefinition, table: &'a Kubernetes) -> Option<&'a str> {
    let for_trainer = table.trainer_image.as_ref().filter(|_| job.work.runs_trainer());
    job.image.as_ref().or(for_trainer).or(table.image.as_ref()).map(String::as_str)
}

/// The volumes whose mount points a job's arguments or Spark properties name.
pub fn volumes_read_by<'a>(
    job: &'a JobDefinition,
    table: &'a Kubernetes,
) -> impl Iterator<Item = (&'a String, &'a Volume)> {
    let conf = job.work.spark().into_iter().flat_map(|spark| spark.conf.values());
    let texts: Vec<String> = job.work.arguments().1.iter().chain(conf).map(Text::symbolic).collect();
    let names = move |mount: &str| {
        let mut words = texts.iter().flat_map(|text| text.split(['=', ',', ' ']));
        words.any(|word| Path::new(word.trim_start_matches("file:")).starts_with(mount))
    };
    table.volumes.iter().filter(move |(_, volume)| names(&volume.mount))
}
