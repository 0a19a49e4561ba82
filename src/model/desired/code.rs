//! Turns a job's `workdir` and `requirements` into artifacts, and holds its command to what the workers will have.

use std::path::{Path, PathBuf};

use super::artifacts::Resolver;
use super::requirements::Requirements;
use super::{Desired, local_input};
use crate::model::artifact::Selection;
use crate::model::blueprint::{Command, JobDefinition, Loaded, Text};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::job::Launch;
use crate::model::location::Location;

const INTERPRETERS: [&str; 5] = ["python", "python3", "torchrun", "bash", "sh"];

/// Returns the packages that the requirements leave unpinned.
pub fn adopt(
    resolver: &mut Resolver<'_>,
    name: &str,
    job: &mut JobDefinition,
    folder: &Path,
) -> Result<Vec<String>, Box<Diagnostic>> {
    let mut unpinned = Vec::new();
    for (key, input) in job.work.inputs_mut() {
        let (at, artifact) = (KeyPath::job(name).child(key), format!("{name}.{key}"));
        match (key, input.literal()) {
            ("workdir", Some(written)) => *input = resolver.adopt_code(artifact, written, &at),
            ("requirements", written) => {
                let Some(Location::Disk { path }) = written.and_then(|written| Location::resolve(written, folder).ok())
                else {
                    let help = "write its path, relative to the blueprint";
                    return Err(Diagnostic::error(
                        Code::BadRequirements,
                        "the requirements must be a file of this machine",
                        help,
                    )
                    .at(at)
                    .into());
                };
                // A missing one is reported as any input is.
                if Path::new(&path).exists() {
                    let requirements = Requirements::read(path.as_ref()).map_err(|problem| problem.at(at.clone()))?;
                    *input = adopt_together(resolver, artifact, path.as_ref(), &requirements, &at);
                    unpinned = requirements.unpinned();
                }
            }
            _ => {}
        }
    }
    Ok(unpinned)
}

/// As one folder, so that their relative paths hold on the workers.
fn adopt_together(resolver: &mut Resolver<'_>, name: String, file: &Path, all: &Requirements, key: &KeyPath) -> Text {
    let root =
        file.ancestors().skip(1).find(|folder| all.paths.iter().all(|path| path.starts_with(folder))).unwrap_or(file);
    let below = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
    let globs = |path: &PathBuf| match globset::escape(&below(path)) {
        // Of a folder, uv looks at the packages in it, and no deeper.
        folder if path.is_dir() => {
            ["whl", "tar.gz", "zip"].map(|end| format!("./{folder}/*.{end}").replace("//", "/")).into()
        }
        file => vec![file],
    };
    resolver
        .adopt_files(name, root, &Vec::from_iter(all.paths.iter().flat_map(globs)), key)
        .followed_by(&format!("/{}", below(file)))
}

/// Finds the words of each command that name a file which the workers will not have.
pub fn check(desired: &Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for (name, job) in desired.variants() {
        let (Launch::Command(command), key) = (job.definition.work.launch(), KeyPath::job(name)) else { continue };
        let workdir = match &command.workdir {
            _ if loaded.is_broken_within(&key) => continue,
            // The code may be in the image.
            None if desired.capabilities.image.is_some() => continue,
            None => None,
            Some(workdir) => match local_input(workdir, &desired.artifacts) {
                Some((_, files, inner)) => Some((files, files.root.join(inner.trim_start_matches('/')))),
                None => continue,
            },
        };
        if workdir.as_ref().is_some_and(|(files, folder)| files.root.is_file() || folder.is_file()) {
            let problem = Diagnostic::error(Code::BadValue, "`workdir` is a file", "name the folder that holds it");
            findings.push(problem.at(key.child("workdir")));
        } else {
            findings.extend(missing_files(command, workdir, &loaded.folder, &key.child("command")));
        }
    }
    findings
}

fn missing_files(
    command: &Command,
    workdir: Option<(&Selection, PathBuf)>,
    folder: &Path,
    key: &KeyPath,
) -> Vec<Diagnostic> {
    let words = Vec::from_iter(command.command.iter().map(|word| word.literal().unwrap_or_default()));
    let script = match words.first() {
        Some(program) if program.starts_with("./") => Some(0),
        Some(program) if INTERPRETERS.contains(program) => {
            let before_module = words.iter().take_while(|word| !["-m", "-c", "--module"].contains(word));
            before_module
                .clone()
                .position(|word| [".py", ".sh"].iter().any(|end| word.ends_with(end)) && !word.contains([' ', '=']))
        }
        _ => None,
    };
    let finding = |(index, word): (usize, &&str)| {
        let written = word.rsplit('=').next()?;
        let path =
            PathBuf::from_iter(Path::new(written).components().filter(|part| *part != std::path::Component::CurDir));
        let in_workdir = workdir.as_ref().map(|(files, folder)| (files, folder.join(&path)));
        let is_there = in_workdir
            .as_ref()
            .is_some_and(|(files, file)| file.exists() && files.covers(file) && !path.starts_with(".."));
        let is_here = (written.contains(['/', '.']) && folder.join(&path).exists())
            || in_workdir.as_ref().is_some_and(|(_, file)| file.is_file());
        if path.is_absolute() || path.as_os_str().is_empty() || is_there || !(is_here || script == Some(index)) {
            return None;
        }
        let help = match in_workdir {
            Some((_, file)) if file.exists() && script == Some(index) => {
                "take it out of .gitignore, or move it into `workdir`"
            }
            Some(_) if script == Some(index) => "the command starts in `workdir`: write the path from there",
            None if script == Some(index) => "name the folder that holds it in `workdir`",
            _ => "make it an artifact, and write {{artifacts.NAME}} here",
        };
        let problem = Diagnostic::error(Code::MissingFile, format!("the workers will have no {written}"), help);
        Some(problem.softened(script != Some(index)).at(key.child(index)))
    };
    words.iter().enumerate().filter_map(finding).collect()
}
