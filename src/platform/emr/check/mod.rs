//! The rules for EMR, most of them for a cluster that gpuplan creates.

mod access;
mod nodes;
mod spark;

use super::OWN_TAG_PREFIX;
use super::spec::has_idle_timeout;
use crate::model::blueprint::{Blueprint, Emr, Loaded, Release, Teardown, VolumeType};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};

const IDLE_SECONDS: std::ops::RangeInclusive<u32> = 60..=604_800;
/// EMR allows 50 tags, and gpuplan adds up to 8.
const MAX_TAGS: usize = 42;
/// EMR allows 256 active steps, and gpuplan may add one.
const MAX_STEPS: usize = 255;
/// From emr-7.14.0 on, one request takes 100.
const MAX_STEPS_AT_ONCE: usize = 99;

pub fn check(loaded: &Loaded) -> Vec<Diagnostic> {
    let blueprint = &loaded.blueprint;
    if blueprint.emr.is_none() {
        return Vec::new();
    }
    let sparks = blueprint.definitions().filter_map(|(name, job)| Some((KeyPath::job(name), job, job.work.spark()?)));
    let mut findings = Vec::from_iter(sparks.flat_map(|(key, job, spark)| spark::on_yarn(spark, job, &key)));
    if blueprint.s3.is_some() {
        let message = "EMR reads its bootstrap actions from Amazon S3, so its store cannot be on another server";
        let help = "remove [s3], or move it into the environments that do not use EMR";
        findings.push(Diagnostic::error(Code::BadStore, message, help).at("s3"));
    }
    if blueprint.local.is_some() {
        let help = "keep one, and move the other into an [environments.NAME]";
        let message = "a blueprint has one target, and this has [local] and [emr]";
        findings.push(Diagnostic::error(Code::ConflictingKeys, message, help).at("local"));
    }
    findings.extend(blueprint.own_cluster().into_iter().flat_map(|emr| own_cluster(emr, loaded)));
    findings
}

fn own_cluster(emr: &Emr, loaded: &Loaded) -> Vec<Diagnostic> {
    let blueprint = &loaded.blueprint;
    let mut findings = lifetime(emr, blueprint);
    findings.extend(missing_lifetime(loaded));
    findings.extend(tags(emr));
    findings.extend(classifications(emr));
    findings.extend(access::check(emr));
    findings.extend(nodes::check(emr, blueprint.max_runtime()));
    findings.extend(volumes(emr));
    findings.extend(nodes::mixed_architectures(emr, blueprint));
    let mut refuse =
        |key: &str, code, message: &str, help: &str| findings.push(Diagnostic::error(code, message, help).at(key));

    if emr.cluster_name.as_ref().is_some_and(|name| name.contains(|c: char| c.is_control() || "<>$|`".contains(c))) {
        refuse(
            "emr.cluster_name",
            Code::BadName,
            "EMR refuses this name",
            "leave out < > $ | ` and control characters",
        );
    }
    if emr.ami.is_some() && emr.release() < Release(5, 7) {
        refuse(
            "emr.ami",
            Code::ReleaseLacks,
            &format!("{} takes no custom AMI", emr.release),
            "use emr-5.7.0 or later",
        );
    }
    if emr.subnet.is_some() && !emr.subnets.is_empty() {
        refuse("emr.subnets", Code::ConflictingKeys, "`subnet` and `subnets` both say where to launch", "keep one");
    }
    if emr.os_release.is_some() && emr.ami.is_some() {
        refuse(
            "emr.os_release",
            Code::ConflictingKeys,
            "a custom AMI brings its own Amazon Linux",
            "remove this, or `ami`",
        );
    } else if emr.os_release.is_some() && emr.release() < Release(6, 6) && emr.release() != Release(5, 36) {
        let message = format!("{} runs on one release of Amazon Linux", emr.release);
        refuse("emr.os_release", Code::ReleaseLacks, &message, "use emr-5.36.0, emr-6.6.0 or later");
    }
    let has_spark =
        emr.applications.as_ref().is_none_or(|names| names.iter().any(|name| name.eq_ignore_ascii_case("spark")));
    if !has_spark && !blueprint.jobs.is_empty() {
        refuse("emr.applications", Code::BadValue, "every job on EMR runs through Spark", "add \"Spark\"");
    }
    let copies = blueprint.artifacts.values().filter_map(|artifact| artifact.destination.as_ref());
    let steps = blueprint.jobs.len() + copies.filter(|destination| destination.starts_with("hdfs:")).count();
    let most = if emr.release() >= Release(7, 14) { MAX_STEPS_AT_ONCE } else { MAX_STEPS };
    if steps > most {
        let message = format!("these jobs and HDFS copies are {steps} steps, and this cluster takes {most} at once");
        refuse("jobs", Code::TooManySteps, &message, "split the blueprint in two");
    }
    findings
}

/// A changed volume replaces the cluster, so one that is refused would cost the old cluster too.
fn volumes(emr: &Emr) -> Vec<Diagnostic> {
    let refuse = |what: String, sizes: &str| {
        Diagnostic::error(Code::BadValue, format!("{what} cannot have this size"), format!("use {sizes} GiB"))
    };
    let is_small = emr.root_volume_gb.is_some_and(|size| size < 15) && emr.release() >= Release(6, 10);
    let root =
        is_small.then(|| refuse(format!("the root volume of {}", emr.release), "15 to 100").at("emr.root_volume_gb"));
    let data = emr.pools().filter_map(|(pool, group)| {
        let ebs = group.ebs.as_ref()?;
        let (kind, sizes) = match ebs.volume_type? {
            kind @ (VolumeType::St1 | VolumeType::Sc1) if ebs.size_gb < 125 => (kind, "at least 125"),
            kind @ VolumeType::Standard if ebs.size_gb > 1024 => (kind, "at most 1024"),
            _ => return None,
        };
        Some(refuse(format!("a {kind} volume"), sizes).at(pool.key.child("ebs").child("size_gb")))
    });
    // Only the default of the root volume is certain, so a smaller one stops nothing.
    root.map(|problem| problem.softened(true)).into_iter().chain(data).collect()
}

/// Any default would surprise: it would end a cluster that is in use, or pay for one that nobody wants.
fn missing_lifetime(loaded: &Loaded) -> Option<Diagnostic> {
    let is_guess = ["jobs", "teardown", "max_runtime"].into_iter().any(|key| loaded.is_broken_within(&key.into()));
    let message = "this cluster has no job, and nothing says when it ends";
    let help = "above the first [table], write max_runtime = \"8h\", or teardown = \"manual\" to pay for it until \
                `gpuplan destroy`; with teardown = \"after-run\" there is no cluster until there is a job";
    (!loaded.blueprint.has_lifetime() && !is_guess)
        .then(|| Diagnostic::error(Code::MissingKey, message, help).at("emr"))
}

fn lifetime(emr: &Emr, blueprint: &Blueprint) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    if emr.termination_protected == Some(true) && blueprint.teardown() != Teardown::Manual {
        let message = "this cluster is both protected from termination and to be torn down after its jobs";
        let help = "set teardown = \"manual\", or remove the protection";
        findings.push(Diagnostic::error(Code::ProtectedTeardown, message, help).at("emr.termination_protected"));
    }
    if let Some(timeout) = emr.idle_timeout {
        if !IDLE_SECONDS.contains(&timeout.seconds()) {
            let problem = Diagnostic::error(Code::BadValue, format!("EMR cannot idle for {timeout}"), "use 1m to 7d");
            findings.push(problem.at("emr.idle_timeout"));
        }
        if !has_idle_timeout(emr.release()) {
            let help = "use emr-5.30.0, emr-6.1.0 or later, or set `max_runtime` instead";
            let problem = Diagnostic::error(Code::ReleaseLacks, format!("{} has no idle timeout", emr.release), help);
            findings.push(problem.at("emr.idle_timeout"));
        }
        findings.extend(findings.is_empty().then(|| idleness(emr, blueprint)).into_iter().flatten());
    }
    findings
}

/// EMR's idea of idle is wrong both ways.
fn idleness(emr: &Emr, blueprint: &Blueprint) -> impl Iterator<Item = Diagnostic> {
    let stays = blueprint.max_runtime().is_none().then(|| {
        let message = "this is no deadline: a hung job, or a tenth of HDFS in use, keeps the cluster from being idle";
        Diagnostic::warning(Code::IdleTimeout, message, "set `max_runtime` as well")
    });
    let ends = (emr.release() < Release(6, 4) && !blueprint.jobs.is_empty()).then(|| {
        let message = format!(
            "on {}, work outside YARN looks idle, so the cluster may end under a copy into HDFS or a job's driver",
            emr.release
        );
        Diagnostic::warning(Code::IdleTimeout, message, "use emr-6.4.0 or later, or `max_runtime` instead")
    });
    stays.into_iter().chain(ends).map(|problem| problem.at("emr.idle_timeout"))
}

fn tags(emr: &Emr) -> Vec<Diagnostic> {
    let is_tag_text = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c));
    let mut findings = Vec::new();
    for (key, value) in &emr.tags {
        let help = if key.starts_with(OWN_TAG_PREFIX) || key.to_lowercase().starts_with("aws:") {
            "keys that start with `gpuplan:` or `aws:` are reserved"
        } else if !(1..=128).contains(&key.chars().count()) || value.0.chars().count() > 256 {
            "a key has 1 to 128 characters, and a value at most 256"
        } else if !is_tag_text(key) || !is_tag_text(&value.0) {
            "use only letters, digits, spaces and _ . : / = + - @"
        } else {
            continue;
        };
        let problem = Diagnostic::error(Code::BadValue, format!("the tag `{key}` cannot be set"), help);
        findings.push(problem.at(KeyPath::from("emr.tags").child(key)));
    }
    if emr.tags.len() > MAX_TAGS {
        let problem = Diagnostic::error(Code::BadValue, "there are too many tags", format!("use at most {MAX_TAGS}"));
        findings.push(problem.at("emr.tags"));
    }
    findings
}

fn classifications(emr: &Emr) -> impl Iterator<Item = Diagnostic> {
    emr.configurations.iter().filter_map(|(name, properties)| {
        let problem = if name.split('/').any(str::is_empty) {
            let help = "write a name such as spark-defaults or, for a nested one, \"spark-env/export\"";
            Diagnostic::error(Code::BadName, format!("`{name}` cannot name a classification"), help)
        } else if name.ends_with("-env") && !properties.is_empty() {
            let message = format!("EMR exports only the variables that are nested below `{name}`");
            Diagnostic::warning(Code::BadValue, message, format!("write [emr.configurations.\"{name}/export\"]"))
        } else {
            return None;
        };
        Some(problem.at(KeyPath::from("emr.configurations").child(name)))
    })
}
