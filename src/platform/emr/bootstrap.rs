//! The user's bootstrap actions. A local script is staged under its content, so a changed one has another URI.

use std::path::Path;

use super::script::Script;
use super::spec::ClusterSpec;
use crate::model::blueprint::{Bootstrap, Emr};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::{Location, is_plain};
use crate::model::stack::{Folder, Stack};
use crate::util::digest::Digest;

/// The names of gpuplan's own actions start with this, and no other's does.
pub const OWN_NAME_PREFIX: &str = "gpuplan ";
const MAX_ACTIONS: usize = 16;
const MAX_SCRIPT_BYTES: u64 = 1 << 20;
const MAX_CHARACTERS: usize = 10_240;
const MAX_NAME_CHARS: usize = 200;

#[derive(Clone, Debug)]
pub struct BootstrapAction {
    pub uri: String,
    pub args: Vec<String>,
    /// A script that gpuplan stages. Without it, the URI is used in place.
    pub staged: Option<Script>,
}

type Problem = Box<Diagnostic>;

impl BootstrapAction {
    pub fn name(&self) -> String {
        plain_name(self.uri.rsplit('/').next().unwrap_or_default())
    }

    pub fn command(&self) -> Vec<String> {
        [&self.uri].into_iter().chain(&self.args).cloned().collect()
    }

    /// Where a script is that gpuplan does not stage.
    pub fn in_place(&self) -> Option<Location> {
        self.uri.parse().ok().filter(|location: &Location| self.staged.is_none() && location.bucket().is_some())
    }
}

pub fn key(index: usize) -> KeyPath {
    KeyPath::from("emr.bootstrap").child(index)
}

pub fn resolve(emr: &Emr, folder: &Path, stack: &Stack, findings: &mut Vec<Diagnostic>) -> Vec<BootstrapAction> {
    let resolve = |(index, written): (usize, &Bootstrap)| {
        let (script, args, script_key) = match written {
            Bootstrap::Script(script) => (script, Vec::new(), key(index)),
            Bootstrap::WithArguments { script, args } => {
                (script, args.iter().map(|argument| argument.0.clone()).collect(), key(index).child("script"))
            }
        };
        let (uri, staged) = locate(script, folder, stack).unwrap_or_else(|problem| {
            findings.push(problem.at(script_key.clone()));
            (Location::resolve(script, folder).map_or_else(|_| script.clone(), String::from), None)
        });
        if staged.as_ref().is_some_and(|staged| !staged.text.starts_with("#!")) {
            let message = format!("{script} does not say which interpreter runs it");
            let problem = Diagnostic::warning(Code::BootstrapScript, message, "start it with a line like #!/bin/bash");
            findings.push(problem.at(script_key));
        }
        let action = BootstrapAction { uri, args, staged };
        findings.extend(check_arguments(&action).map(|problem| problem.at(key(index).child("args"))));
        action
    };
    emr.bootstrap.iter().enumerate().map(resolve).collect()
}

/// The GPU set-up objects by itself if it is the one that finds no room.
pub fn check_count(spec: &ClusterSpec) -> Option<Diagnostic> {
    let (users, own) = (spec.fixed.bootstrap.len(), usize::from(spec.fixed.max_runtime.is_some()));
    let message = format!("EMR takes {MAX_ACTIONS} bootstrap actions: these are {users}, and gpuplan adds {own}");
    let problem = Diagnostic::error(Code::TooManyBootstrapActions, message, "join some of the scripts into one");
    (users + own > MAX_ACTIONS).then(|| problem.at("emr.bootstrap"))
}

fn locate(written: &str, folder: &Path, stack: &Stack) -> Result<(String, Option<Script>), Problem> {
    let refuse = |reason: String| Diagnostic::error(Code::BadValue, reason, "write a file's path, or s3://BUCKET/KEY");
    match Location::resolve(written, folder).map_err(refuse)? {
        Location::S3 { key, .. } if key.is_empty() || written.ends_with('/') => {
            Err(refuse(format!("{written} is a folder, not a script")).into())
        }
        remote @ Location::S3 { .. } => Ok((remote.to_string(), None)),
        Location::WebHdfs { .. } => Err(refuse("a node cannot fetch its bootstrap script from HDFS".to_owned()).into()),
        local @ Location::Disk { .. } => {
            let (text, name) = (read(Path::new(local.key()))?, plain_name(local.file_name()));
            let location = stack.folder(Folder::Scripts).join(Digest::of(&text).half()).join(&name);
            Ok((location.to_string(), Some(Script { name, location, text, masked: None, parts: Vec::new() })))
        }
    }
}

/// Windows editors add a byte-order mark and carriage returns, and either makes Linux misread the `#!` line.
fn read(path: &Path) -> Result<String, Problem> {
    let unreadable = |error: std::io::Error| {
        let help = "paths are relative to the blueprint: correct it, or put the file there";
        Diagnostic::warning(Code::MissingFile, format!("cannot read {}: {error}", path.display()), help)
    };
    let refuse = |fault: &str, help: &str| {
        Box::new(Diagnostic::error(Code::BootstrapScript, format!("{} {fault}", path.display()), help))
    };
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refuse("is not a file", "name the script itself"));
    }
    if metadata.len() > MAX_SCRIPT_BYTES {
        return Err(refuse("is larger than 1 MiB", "put it in S3, and name its URI"));
    }
    let text = String::from_utf8(std::fs::read(path).map_err(unreadable)?).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| refuse("is not UTF-8 text", "save it as UTF-8; put a compiled program in S3"))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.trim().is_empty() { Err(refuse("is empty", "write the script, or remove the action")) } else { Ok(text) }
}

fn check_arguments(action: &BootstrapAction) -> Option<Diagnostic> {
    let is_refused = |character: char| character < ' ' && !matches!(character, '\t' | '\n' | '\r');
    let message = if action.args.iter().any(|argument| argument.contains(is_refused)) {
        "EMR takes no control characters in a bootstrap action's arguments".to_owned()
    } else if action.command().iter().map(|word| word.chars().count()).sum::<usize>() > MAX_CHARACTERS {
        format!("EMR takes {MAX_CHARACTERS} characters for a bootstrap action and its arguments")
    } else {
        return None;
    };
    Some(Diagnostic::error(Code::BadValue, message, "put the value into the script instead"))
}

fn plain_name(file_name: &str) -> String {
    file_name.chars().take(MAX_NAME_CHARS).map(|character| if is_plain(character) { character } else { '_' }).collect()
}
