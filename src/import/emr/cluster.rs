//! From the options of `aws emr create-cluster` to `[emr]`.

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::fields::Fields;
use super::{Cluster, nodes, region, steps};
use crate::import::context::Context;
use crate::import::draft::{Draft, number};
use crate::model::blueprint::Duration;
use crate::platform::emr::OWN_TAG_PREFIX;

const EMR: &[&str] = &["emr"];

pub fn read(mut options: Fields, context: &mut Context) -> Result<Cluster> {
    let mut draft = Draft::default();
    let mut ec2 = options.table("--ec2-attributes");
    draft.set(EMR, "region", region(options.text("--region"), context));
    let release = options.text("--release-label");
    let release = release.unwrap_or_else(|| context.variables.ask("release", "an EMR release, such as emr-7.14.0"));
    draft.set(EMR, "release", context.formatted(release, "release", "release"));
    draft.set(EMR, "cluster_name", options.text("--name"));
    draft.set(EMR, "applications", applications(&mut options, context));
    subnets(&mut ec2, &mut draft, context);
    draft.set(EMR, "key_name", ec2.text("KeyName"));
    draft.set(EMR, "instance_profile", ec2.text("InstanceProfile"));
    for (key, option, format) in [
        ("service_role", "--service-role", None),
        ("auto_scaling_role", "--auto-scaling-role", None),
        ("scale_down_behavior", "--scale-down-behavior", None),
        ("security_configuration", "--security-configuration", None),
        ("log_uri", "--log-uri", Some("s3-uri")),
        ("ami", "--custom-ami-id", Some("ami-id")),
        ("os_release", "--os-release-label", Some("os-release")),
    ] {
        let value = options.text(option).map(|value| match format {
            Some(format) => context.formatted(value, format, key),
            None => value,
        });
        draft.set(EMR, key, value);
    }
    note_placeholders(&draft, options.line, context);
    draft.set(EMR, "root_volume_gb", options.text("--ebs-root-volume-size").map(number));
    lifetime(&mut options, &mut draft, context);
    draft.set(EMR, "bootstrap", bootstrap(&mut options, context));
    tags(&mut options, &mut draft, context);
    nodes::read(&mut options, &mut draft, context);
    security_groups(&mut ec2, &mut draft, context);
    configurations(options.tables("--configurations"), "", &mut draft, context);
    let jobs = steps::read(options.tables("--steps"), context)?;

    if options.flag("--enable-debugging") {
        context.line = options.line_of("--enable-debugging");
        context.leave_out("--enable-debugging", "AWS has discontinued EMR's debugging tool");
    }
    context.line = options.line_of("--managed-scaling-policy");
    if let Some(policy) = options.text("--managed-scaling-policy") {
        let reason = "a plan prices a fixed number of nodes; set each `count` to what the jobs need";
        context.leave_out(&format!("--managed-scaling-policy {policy}"), reason);
    }
    options.discard(&["--use-default-roles", "--visible-to-all-users", "--no-enable-debugging"]);
    options.accept("--step-concurrency-level", "1");
    ec2.finish(context);
    options.finish(context);
    Ok(Cluster { draft, jobs })
}

/// Some placeholders are valid names, so they stay.
fn note_placeholders(draft: &Draft, line: Option<usize>, context: &mut Context) {
    context.line = line;
    for ((_, key), value) in &draft.0 {
        let text = value.as_str().unwrap_or_default();
        if ["your-", "your_", "<"].iter().any(|sign| text.to_lowercase().contains(sign)) {
            context.note(format!("`{key} = \"{text}\"` looks like a placeholder: put in your own"));
        }
    }
}

/// Without any, EMR installs only Hadoop, where a blueprint's default has Spark too.
fn applications(options: &mut Fields, context: &mut Context) -> Vec<String> {
    let mut names = Vec::new();
    for mut application in options.tables("--applications") {
        names.extend(application.text("Name"));
        application.finish(context);
    }
    names
}

/// A live cluster has both those that were asked for, and the one of them that it is in.
fn subnets(ec2: &mut Fields, draft: &mut Draft, context: &mut Context) {
    context.line = ec2.line;
    let ids = IndexSet::<String>::from_iter(ec2.texts("SubnetIds").into_iter().chain(ec2.texts("SubnetId")));
    let mut ids = Vec::from_iter(ids.into_iter().map(|id| context.formatted(id, "subnet-id", "subnet")));
    match ids.len() {
        0 | 1 => draft.set(EMR, "subnet", ids.pop()),
        _ => draft.set(EMR, "subnets", ids),
    }
}

fn lifetime(options: &mut Fields, draft: &mut Draft, context: &mut Context) {
    let ends_by_itself = switch("auto-terminate", options, context);
    draft.set(&[], "teardown", (!ends_by_itself).then_some("manual"));
    if switch("termination-protected", options, context) {
        context.line = options.line_of("--termination-protected");
        match ends_by_itself {
            true => context.leave_out("--termination-protected", "it would keep gpuplan from ending the cluster"),
            false => draft.set(EMR, "termination_protected", true),
        }
    }

    let mut policy = options.table("--auto-termination-policy");
    let spell = |seconds: String| match seconds.parse() {
        Ok(seconds) => Duration::from_seconds(seconds).to_string(),
        Err(_) => format!("{seconds}s"),
    };
    draft.set(EMR, "idle_timeout", policy.text("IdleTimeout").map(spell));
    policy.finish(context);
    if !ends_by_itself && draft.get(EMR, "idle_timeout").is_none() {
        context.line = options.line;
        context.note("the cluster bills until `gpuplan destroy`: set `emr.idle_timeout`, or remove `teardown`");
    }
}

/// Reads `--NAME` and `--no-NAME`.
fn switch(name: &str, options: &mut Fields, context: &mut Context) -> bool {
    let (on, off) = (format!("--{name}"), format!("--no-{name}"));
    let is_on = options.flag(&on);
    if options.flag(&off) && is_on {
        context.line = options.line_of(&off);
        context.leave_out(&off, &format!("it contradicts {on}"));
    }
    is_on
}

fn bootstrap(options: &mut Fields, context: &mut Context) -> Option<Vec<Json>> {
    let mut actions = Vec::new();
    for mut action in options.tables("--bootstrap-actions") {
        context.line = action.line;
        match action.text("Path") {
            Some(script) if script.starts_with("file:") => {
                let command = [vec![script], action.texts("Args")].concat().join(" ");
                context.leave_out(&command, "a bootstrap action is a script in S3, or beside the blueprint");
            }
            Some(script) => {
                let args = action.texts("Args");
                actions.push(if args.is_empty() { script.into() } else { json!({ "script": script, "args": args }) });
            }
            None => {}
        }
        // gpuplan names an action after its script.
        action.discard(&["Name"]);
        action.finish(context);
    }
    (!actions.is_empty()).then_some(actions)
}

fn tags(options: &mut Fields, draft: &mut Draft, context: &mut Context) {
    context.line = options.line_of("--tags");
    for tag in options.texts("--tags") {
        let (key, value) = context.pair(&tag);
        let Some(key) = context.key(&key) else { continue };
        if key.starts_with(OWN_TAG_PREFIX) || key.starts_with("aws:") {
            context.leave_out(&tag, "only gpuplan or AWS sets such a tag");
            continue;
        }
        if let Some(earlier) = draft.text(&["emr", "tags"], &key) {
            context.overridden(&format!("{key}={earlier}"));
        }
        draft.set(&["emr", "tags"], &key, value.unwrap_or_default());
    }
}

fn security_groups(ec2: &mut Fields, draft: &mut Draft, context: &mut Context) {
    for (key, field) in [
        ("primary", "EmrManagedMasterSecurityGroup"),
        ("core", "EmrManagedSlaveSecurityGroup"),
        ("service_access", "ServiceAccessSecurityGroup"),
    ] {
        let id = ec2.text(field).map(|id| context.formatted(id, "security-group-id", &format!("{key}_security_group")));
        draft.set(&["emr", "security_groups"], key, id);
    }
    let [primary, core] = ["AdditionalMasterSecurityGroups", "AdditionalSlaveSecurityGroups"].map(|field| {
        let ids = ec2.texts(field).into_iter().filter(|id| !id.is_empty());
        Vec::from_iter(ids.map(|id| context.formatted(id, "security-group-id", "additional_security_group")))
    });
    let additional = if primary == core { json!(core) } else { json!({ "primary": primary, "core": core }) };
    draft.set(EMR, "additional_security_groups", (additional != json!([])).then_some(additional));
}

fn configurations(all: Vec<Fields>, outer: &str, draft: &mut Draft, context: &mut Context) {
    for mut configuration in all {
        context.line = configuration.line;
        let Some(name) = configuration.text("Classification").and_then(|name| context.key(&name)) else {
            configuration.leave_out("it needs a Classification", context);
            continue;
        };
        let path = format!("{outer}{name}");
        let table = ["emr", "configurations", &path];
        let mut properties = configuration.table("Properties");
        for (name, value) in properties.pairs() {
            let Some(name) = context.key(&name) else { continue };
            if let Some(earlier) = draft.text(&table, &name).filter(|earlier| *earlier != value) {
                context.overridden(&format!("{name}={earlier}"));
            }
            context.warn_of_secret(&name, &value);
            draft.set(&table, &name, value);
        }
        properties.finish(context);
        configurations(configuration.tables("Configurations"), &format!("{path}/"), draft, context);
        configuration.finish(context);
    }
}
