//! What a folder of code is uploaded without.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ignore::Match;
use ignore::gitignore::Gitignore;

/// Python writes it whenever the code is run, which must not make a job run again.
const BYTECODE: &str = "__pycache__";
/// It holds secrets, and may be named only in one of Git's other lists.
const DOTENV: &str = ".env";
/// Near the start of every page of `gpuplan report`.
pub const REPORT_MARK: &str = r#"<meta name="generator" content="gpuplan">"#;
/// It starts a report in Markdown.
pub const COMMENT_MARK: &str = "<!-- gpuplan report -->";

pub fn is_report(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).is_ok()
        && (String::from_utf8_lossy(&start).contains(REPORT_MARK) || start.starts_with(COMMENT_MARK.as_bytes()))
}

/// Only `.gitignore` files count. Git's other lists differ from one machine to the next.
#[derive(Debug)]
pub struct Ignored {
    /// The outermost folder whose `.gitignore` counts.
    top: PathBuf,
    /// A new `timeout` in the blueprint is no new code.
    blueprint_files: Vec<PathBuf>,
    rules: Mutex<HashMap<PathBuf, Gitignore>>,
}

impl Ignored {
    pub fn new(code: &Path, blueprint_folder: &Path, blueprint_files: &[PathBuf]) -> Self {
        let repository = code.ancestors().find(|folder| folder.join(".git").exists());
        let top = repository.unwrap_or(if code.starts_with(blueprint_folder) { blueprint_folder } else { code });
        let blueprint_files = blueprint_files.iter().filter_map(|file| file.canonicalize().ok()).collect();
        Self { top: top.to_owned(), blueprint_files, rules: Mutex::default() }
    }

    /// Whether it is named itself, whatever the folders above it are.
    pub fn names(&self, path: &Path) -> bool {
        let is_virtual_environment = path.join("pyvenv.cfg").exists();
        let is_gpuplans = self.blueprint_files.iter().any(|file| file == path)
            || (path.extension().is_some_and(|end| end == "html") && is_report(path));
        if path.ends_with(BYTECODE) || is_virtual_environment || is_gpuplans {
            return true;
        }
        let mut rules = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        let mut verdicts = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.top)).map(|folder| {
            // As in Git, a line that cannot be read names nothing.
            let own = rules.entry(folder.to_owned()).or_insert_with(|| Gitignore::new(folder.join(".gitignore")).0);
            own.matched(path, !path.is_file()).map(drop)
        });
        verdicts
            .find(|verdict| !verdict.is_none())
            .map_or(path.ends_with(DOTENV), |verdict| matches!(verdict, Match::Ignore(())))
    }
}
