//! Turns the plain paths among a Spark job's `jars`, `py_files`, `files` and `archives` into artifacts.

use super::artifacts::Resolver;
use crate::model::blueprint::Spark;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::{is_plain, scheme};

/// The application finds these files by name, so each artifact is named after its file, and the run key has that name.
pub fn adopt(resolver: &mut Resolver<'_>, job: &str, spark: &mut Spark) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let mut taken: Vec<(String, KeyPath)> = Vec::new();
    for (list, files) in spark.shipped_mut() {
        for (index, file) in files.iter_mut().enumerate() {
            let key = KeyPath::job(job).child(list).child(index);
            let Some(written) = file.literal() else { continue };
            let (path, alias) = written.split_once('#').map_or((written, None), |(path, alias)| (path, Some(alias)));
            let file_name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let name = alias.unwrap_or(file_name).to_owned();
            let is_renamed_on_upload = alias.is_none() && scheme(path).is_none() && name.starts_with(['_', '.']);
            if name.is_empty() || !name.chars().all(|c| is_plain(c) && c != '/') || is_renamed_on_upload {
                let help = "name each file by itself, with letters, digits and . _ - = + @, and no leading . or _";
                findings.push(
                    Diagnostic::error(Code::BadName, format!("Spark cannot ship a file as `{name}`"), help).at(key),
                );
            } else if let Some((_, other)) = taken.iter().find(|(other, _)| *other == name) {
                let problem = Diagnostic::error(
                    Code::ConflictingKeys,
                    format!("two files are shipped as `{name}`"),
                    "rename one",
                );
                findings.push(problem.at(key).also_at(other.clone()));
            } else {
                let suffix = alias.map(|alias| format!("#{alias}")).unwrap_or_default();
                *file = resolver.adopt(format!("{job}.{list}.{name}"), path, &key).followed_by(&suffix);
                taken.push((name, key));
            }
        }
    }
    findings
}
