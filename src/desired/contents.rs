//! Looks inside the Spark jobs' local inputs, and holds each job to what is there.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::{Artifact, Desired, Source};
use crate::artifact::Selection;
use crate::blueprint::{Blueprint, Loaded, Reference, Spark, Text, Work};
use crate::catalogue::Catalogue;
use crate::check::{self, EntryPoint, Runtime};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::inspect::{Jar, is_jar};

const CLASS_PATH_PROPERTIES: [&str; 4] =
    ["spark.jars", "spark.jars.packages", "spark.driver.extraClassPath", "spark.yarn.dist.jars"];

/// Fills in each job's `jar`.
pub fn inspect(desired: &mut Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    let label = desired.cluster().map(|spec| spec.release.clone()).unwrap_or_default();
    let release = Catalogue::default().release(&label).unwrap_or_default();
    let runtime =
        Runtime { label: &label, scala: release.scala.as_deref(), java: release.java, java_max: release.java_max };
    let Desired { artifacts, jobs, .. } = desired;
    let mut findings = Vec::new();
    for (name, job) in jobs {
        let key = KeyPath::job(name);
        let Work::Spark(spark) = &job.definition.work else { continue };
        // A value that was dropped or made up would lead to findings about something else.
        if ["application", "main_class"].iter().any(|inner| loaded.is_broken(&key.child(inner))) {
            continue;
        }
        if loaded.blueprint.kubernetes.is_some() {
            findings.extend(shipped_folders(spark, artifacts, &key));
        }
        job.resources.is_python |= file_name(&spark.application, artifacts).ends_with(".py");
        let Some(file) = jar_file(&spark.application, artifacts) else { continue };
        let entry = entry_point(spark, &loaded.blueprint);
        match Jar::read(&file, entry.main_class) {
            Ok(jar) => {
                job.resources.is_gang |= jar.has_xgboost4j_spark;
                findings.extend(check::jar(job.jar.insert(jar), entry, runtime, &key));
            }
            Err(error) => findings.push(check::bad_jar(&file.display().to_string(), &error, &key)),
        }
    }
    findings
}

/// The local artifact that an input starts with, and the rest of the input.
pub fn local_input<'a>(
    input: &'a Text,
    artifacts: &'a IndexMap<String, Artifact>,
) -> Option<(&'a Artifact, &'a Selection, &'a str)> {
    let (Reference::Artifact(name), inner) = input.split_reference()? else { return None };
    let artifact = artifacts.get(name).filter(|_| inner.is_empty() || inner.starts_with('/'))?;
    let Source::Local(files) = &artifact.source else { return None };
    Some((artifact, files, inner))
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

/// As far as the blueprint tells.
fn file_name(input: &Text, artifacts: &IndexMap<String, Artifact>) -> String {
    input.resolve(|reference| match reference {
        Reference::Artifact(name) => {
            artifacts.get(name).map(|artifact| artifact.source.to_string()).unwrap_or_default()
        }
        Reference::Job(..) => String::new(),
    })
}

fn jar_file(application: &Text, artifacts: &IndexMap<String, Artifact>) -> Option<PathBuf> {
    let (artifact, files, inner) = local_input(application, artifacts)?;
    let file = if inner.is_empty() { files.root.clone() } else { files.root.join(inner.trim_start_matches('/')) };
    let submitted = artifact.destination.as_ref().map_or(file.display().to_string(), |to| to.uri() + inner);
    (file.is_file() && is_jar(&submitted)).then_some(file)
}

fn entry_point<'a>(spark: &'a Spark, blueprint: &Blueprint) -> EntryPoint<'a> {
    let defaults = blueprint.own_cluster().and_then(|emr| emr.configurations.get("spark-defaults"));
    let is_set = |property: &&str| {
        spark.conf.contains_key(*property) || defaults.is_some_and(|defaults| defaults.contains_key(*property))
    };
    let has_other_jars =
        !spark.jars.is_empty() || !spark.packages.is_empty() || CLASS_PATH_PROPERTIES.iter().any(is_set);
    EntryPoint { main_class: spark.main_class.as_deref(), has_other_jars }
}
