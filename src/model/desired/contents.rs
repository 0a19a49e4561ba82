//! Looks inside the Spark jobs' local inputs, and holds each job to what is there.

use crate::model::blueprint::properties::Properties;
use crate::model::check::Library;
use crate::model::sizing::{JobResources, Version, Xgboost};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use indexmap::IndexMap;

use super::{Artifact, Desired, Job, Source};
use crate::model::artifact::Selection;
use crate::model::blueprint::{Loaded, Reference, Spark, Text};
use crate::model::capabilities::SparkSupport;
use crate::model::check;
use crate::model::check::EntryPoint;
use crate::model::diagnostic::{Diagnostic, KeyPath};
use crate::model::inspect::{Jar, is_jar};

const CLASS_PATH_PROPERTIES: [&str; 4] =
    ["spark.jars", "spark.jars.packages", "spark.driver.extraClassPath", "spark.yarn.dist.jars"];

/// Fills in each job's `jar`.
pub fn inspect(desired: &mut Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    let Desired { artifacts, jobs, capabilities, .. } = desired;
    let mut findings = Vec::new();
    for (name, job) in jobs.iter_mut().filter(|(_, job)| job.definition.work.spark().is_some()) {
        let (key, mut found) = (KeyPath::job(name), HashMap::new());
        // A value that was dropped or made up would lead to findings about something else.
        if ["application", "main_class"].iter().any(|inner| loaded.is_broken(&key.child(inner))) {
            continue;
        }
        job.for_each(|job| {
            let (jar, is_python, xgboost) = found.entry(job.files_digest()).or_insert_with(|| {
                inspect_job(job, artifacts, &capabilities.spark, &mut findings);
                (job.jar.clone(), job.resources.is_python, job.resources.xgboost)
            });
            (job.jar, job.resources.is_python) = (jar.clone(), job.resources.is_python || *is_python);
            xgboost.inspect(|found| note_xgboost(&mut job.resources, found.version));
        });
    }
    findings
}

fn inspect_job(
    job: &mut Job,
    artifacts: &IndexMap<String, Artifact>,
    SparkSupport { defaults, runtime, .. }: &SparkSupport,
    findings: &mut Vec<Diagnostic>,
) {
    let (Some(spark), key) = (job.definition.work.spark(), job.resources.key.clone()) else { return };
    job.resources.is_python |= file_name(&spark.application, artifacts).ends_with(".py");
    for library in libraries(spark, &key, artifacts, defaults.as_ref()) {
        findings.extend(library.check(runtime));
        if library.file_name.starts_with("xgboost4j-spark") {
            note_xgboost(&mut job.resources, library.version());
        }
        library.jar.iter().for_each(|jar| note_xgboost_in(&mut job.resources, jar));
    }
    let Some(file) = jar_file(&spark.application, artifacts) else { return };
    let entry = entry_point(spark, defaults.as_ref());
    match Jar::read(&file, entry.main_class) {
        Ok(jar) => {
            note_xgboost_in(&mut job.resources, &jar);
            findings.extend(check::jar(job.jar.insert(jar), entry, runtime, &key));
        }
        Err(error) => findings.push(check::bad_jar(&file.display().to_string(), &error, &key)),
    }
}

fn note_xgboost(resources: &mut JobResources, version: Option<Version>) {
    let version = version.or(resources.xgboost.and_then(|known| known.version));
    (resources.xgboost, resources.is_gang) = (Some(Xgboost { version }), true);
}

fn note_xgboost_in(resources: &mut JobResources, jar: &Jar) {
    if jar.has_xgboost4j_spark {
        note_xgboost(resources, jar.xgboost_version.as_ref().and_then(|version| version.parse().ok()));
    }
}

/// Those of `jars` and `packages`, and of the properties that these keys stand for.
fn libraries(
    spark: &Spark,
    job: &KeyPath,
    artifacts: &IndexMap<String, Artifact>,
    defaults: Option<&BTreeMap<String, String>>,
) -> Vec<Library> {
    let named = |uri: &str, key: KeyPath| {
        let file_name = uri.split('#').next().unwrap_or(uri).rsplit('/').next().unwrap_or(uri).to_owned();
        Library { file_name, is_sparks_own: false, jar: None, key }
    };
    let package = |coordinates: &str, key: KeyPath| {
        let (group, artifact) = coordinates.split_once(':').unwrap_or_default();
        Library { is_sparks_own: group == "org.apache.spark", ..named(&(artifact.replace(':', "-") + ".jar"), key) }
    };
    let mut libraries = Vec::new();
    for (index, text) in spark.jars.iter().enumerate() {
        let jar = jar_file(text, artifacts).and_then(|file| Jar::read(&file, None).ok());
        libraries.push(Library { jar, ..named(&file_name(text, artifacts), job.child("jars").child(index)) });
    }
    let packages = spark.packages.iter().enumerate();
    libraries.extend(packages.map(|(index, given)| package(&given.0, job.child("packages").child(index))));
    let Properties(stated) = Properties::of(spark, job, defaults);
    let listed = |property: &str| {
        let given = stated.get(property).into_iter();
        given.flat_map(|given| given.value.split(',').map(|item| (item.trim(), given.key.clone())))
    };
    libraries.extend(listed("spark.jars").map(|(uri, key)| named(uri, key)));
    libraries.extend(listed("spark.jars.packages").map(|(coordinates, key)| package(coordinates, key)));
    libraries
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

fn entry_point<'a>(spark: &'a Spark, defaults: Option<&BTreeMap<String, String>>) -> EntryPoint<'a> {
    let is_set = |property: &&str| {
        spark.conf.contains_key(*property) || defaults.is_some_and(|defaults| defaults.contains_key(*property))
    };
    let has_other_jars =
        !spark.jars.is_empty() || !spark.packages.is_empty() || CLASS_PATH_PROPERTIES.iter().any(is_set);
    EntryPoint { main_class: spark.main_class.as_deref(), has_other_jars }
}
