//! The options of an AWS CLI command, with their JSON, shorthand and files read.

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail};
use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::fields::Fields;
use super::{json, shorthand};
use crate::import::context::Context;
use crate::import::shell::{ShellCommand, Word};
use crate::import::variables::sole;

const STRUCTURES: [&str; 2] = ["--ec2-attributes", "--auto-termination-policy"];
const LISTS_OF_STRUCTURES: [&str; 6] =
    ["--applications", "--bootstrap-actions", "--configurations", "--instance-fleets", "--instance-groups", "--steps"];
const FLAGS: [&str; 5] = [
    "--auto-terminate",
    "--termination-protected",
    "--use-default-roles",
    "--enable-debugging",
    "--visible-to-all-users",
];
/// They only say how the CLI prints its answer.
const PRESENTATION: [&str; 6] = ["--output", "--query", "--color", "--debug", "--no-paginate", "--no-cli-pager"];

pub fn read(command: &ShellCommand, context: &mut Context) -> Result<Fields> {
    let (mut options, mut lines) = (Map::new(), HashMap::new());
    for (name, (line, values)) in group(&command.words, context) {
        context.line = line;
        if !PRESENTATION.contains(&name.as_str()) {
            let value = value(&name, values, command, context).with_context(|| format!("cannot read {name}"))?;
            lines.extend(line.map(|line| (name.clone(), line)));
            options.insert(name, value);
        }
    }
    options.entry("--region").or_insert(command.region.clone().into());
    let mut options = Fields::options(options, Some(command.line), lines);
    if let Some(profile) = options.text("--profile").or(command.profile.clone()) {
        context.line = options.line_of("--profile");
        let reason = "set AWS_PROFILE when you run gpuplan, and name the account in `allowed_accounts`";
        context.leave_out(&format!("--profile {}", context.variables.expand(&profile)), reason);
    }
    Ok(options)
}

fn group(words: &[Word], context: &mut Context) -> IndexMap<String, (Option<usize>, Vec<String>)> {
    let mut given: Vec<(String, Option<usize>, Vec<String>)> = Vec::new();
    for word in words {
        context.line = word.line;
        match (word.option(&context.variables), given.last_mut()) {
            (Some((name, value)), _) => given.push((name, word.line, Vec::from_iter(value))),
            (None, Some((.., values))) => values.push(word.text.clone()),
            (None, None) => context.leave_out(&word.text, "it follows no option"),
        }
    }
    let mut options = IndexMap::new();
    for (name, line, values) in given {
        if let Some((line, earlier)) = options.insert(name.clone(), (line, values)) {
            context.line = line;
            context.overridden(&format!("{name} {}", earlier.join(" ")));
        }
    }
    options
}

fn value(name: &str, mut values: Vec<String>, command: &ShellCommand, context: &mut Context) -> Result<Json> {
    let is_list = LISTS_OF_STRUCTURES.contains(&name);
    let is_structured = is_list || STRUCTURES.contains(&name);
    if !is_list && name != "--tags" {
        let is_flag = name.starts_with("--no-") || FLAGS.contains(&name);
        let extra = values.split_off(values.len().min(usize::from(!is_flag)));
        if !extra.is_empty() {
            context.leave_out(&extra.join(" "), &format!("{name} does not take it; is a quote or an option missing?"));
        }
    }
    let mut items = Vec::new();
    for value in &values {
        let is_syntax = |value: &str| value.starts_with("file://") || value.contains([',', '=', '[', '{', '"', '\\']);
        let mut text = if is_structured { context.variables.unfold(value, &is_syntax) } else { value.clone() };
        if let Some(path) = text.strip_prefix("file://") {
            let Some(content) = context.file(path, &command.documents)? else { continue };
            text = content;
        }
        if !is_structured {
            items.push(text.into());
        } else if sole(&text).is_some() || text.starts_with("https://") || text.starts_with("http://") {
            context.leave_out(&format!("{name} {text}"), "its content is unknown; write it out, and import again");
        } else {
            match structure(&text, context)? {
                Json::Array(listed) if is_list => items.extend(listed),
                one => items.push(one),
            }
        }
    }
    Ok(match items.len() {
        _ if values.is_empty() && is_structured => bail!("it has no value; is a backslash missing after it?"),
        _ if values.is_empty() => true.into(),
        1 => items.remove(0),
        _ => items.into(),
    })
}

fn structure(text: &str, context: &mut Context) -> Result<Json> {
    match text.trim_start().starts_with(['[', '{']) {
        true => json::parse(text, context).context("correct its JSON, and put it between single quotes"),
        false => shorthand::parse(text).context("write it as KEY=VALUE,KEY=VALUE without spaces, or as JSON"),
    }
}
