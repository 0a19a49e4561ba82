use crate::blueprint::{Blueprint, Emr, SecurityGroups, Teardown};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::target::emr::{self, OWN_TAG_PREFIX};

const IDLE_SECONDS: std::ops::RangeInclusive<u32> = 60..=604_800;
/// EMR allows 50 tags, and gpuplan adds up to 7.
const MOST_TAGS: usize = 43;
/// EMR allows 256 active steps, and gpuplan may add one.
const MOST_STEPS: usize = 255;

pub fn check(emr: &Emr, blueprint: &Blueprint) -> Vec<Diagnostic> {
    let mut findings = lifetime(emr, blueprint);
    findings.extend(tags(emr));
    findings.extend(emr.security_groups.iter().filter_map(security_groups));
    let mut refuse =
        |key: &str, code, message: &str, help: &str| findings.push(Diagnostic::error(code, message, help).at(key));

    if blueprint.local.is_some() {
        let help = "keep one, and move the other into an [environments.NAME]";
        refuse("local", Code::ConflictingKeys, "a blueprint has one target, and this has [local] and [emr]", help);
    }
    if emr.primary.count.is_some_and(|count| count > 1) {
        refuse("emr.primary.count", Code::BadValue, "a cluster has one primary node", "remove `count`");
    }
    let has_spark =
        emr.applications.as_ref().is_none_or(|names| names.iter().any(|name| name.eq_ignore_ascii_case("spark")));
    if !has_spark && !blueprint.jobs.is_empty() {
        refuse("emr.applications", Code::BadValue, "every job on EMR runs through Spark", "add \"Spark\"");
    }
    let copies = blueprint.artifacts.values().filter_map(|artifact| artifact.destination.as_ref());
    let steps = blueprint.jobs.len() + copies.filter(|destination| destination.starts_with("hdfs:")).count();
    if steps > MOST_STEPS {
        let message = format!("these jobs and HDFS copies are {steps} steps, and a cluster takes {MOST_STEPS}");
        refuse("jobs", Code::TooManySteps, &message, "split the blueprint in two");
    }
    findings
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
        if !emr::has_idle_timeout(emr.release()) {
            let help = "use emr-5.30.0, emr-6.1.0 or later, or set `max_runtime` instead";
            let problem = Diagnostic::error(Code::ReleaseLacks, format!("{} has no idle timeout", emr.release), help);
            findings.push(problem.at("emr.idle_timeout"));
        }
    }
    findings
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
    if emr.tags.len() > MOST_TAGS {
        let problem = Diagnostic::error(Code::BadValue, "there are too many tags", format!("use at most {MOST_TAGS}"));
        findings.push(problem.at("emr.tags"));
    }
    findings
}

fn security_groups(groups: &SecurityGroups) -> Option<Diagnostic> {
    let lacks = |key: &str| {
        let message = format!("EMR needs both groups or neither, and `{key}` is missing");
        let problem = Diagnostic::error(Code::MissingKey, message, format!("add {key} = \"sg-…\""));
        Some(problem.at(KeyPath::from("emr.security_groups").child(key)))
    };
    match (&groups.primary, &groups.core) {
        (Some(_), None) => lacks("core"),
        (None, Some(_)) => lacks("primary"),
        (Some(_), Some(_)) if !groups.ssh_from.is_empty() => {
            let help = "add the rule to that group yourself, or remove `primary` and `core`";
            let problem = Diagnostic::error(Code::ConflictingKeys, "gpuplan never changes a borrowed group", help);
            Some(problem.at("emr.security_groups.ssh_from"))
        }
        _ => None,
    }
}
