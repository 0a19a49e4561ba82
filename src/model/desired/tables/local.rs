//! The tables on this machine, as the trainer will find them once they have been uploaded.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use gpuplan_trainer::{Error, Files};

use super::{Checked, TableSize, check_job};
use crate::model::blueprint::{Loaded, Text};
use crate::model::desired::{Desired, local_input};
use crate::model::diagnostic::{Diagnostic, KeyPath};

/// The keys that decide how a table is read, and what is asked of it.
const READING_KEYS: &[&str] = &[
    "columns",
    "na_values",
    "decimal",
    "label",
    "objective",
    "unlabelled",
    "text_columns",
    "features",
    "exclude",
    "positive_class",
    "weight",
    "group",
    "init_model",
    "category_codes",
];

/// Fills in each train job's `table`.
pub fn check_local(desired: &mut Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    let open = |job: &str, key: &str, input: &Text| {
        // A value that was dropped or made up would lead to findings about something else.
        let is_broken = |key: &&str| loaded.is_broken(&KeyPath::job(job).child(*key));
        if READING_KEYS.iter().chain([&key]).any(is_broken) { None } else { files(desired, input) }
    };
    let (mut all, mut skipped, mut sizes) = (Vec::new(), Vec::new(), HashMap::new());
    for (name, job) in desired.variants() {
        sizes.entry((name.clone(), job.files_digest())).or_insert_with(|| {
            let Checked { findings, unchecked, table } = check_job(desired, name, job, &open);
            all.extend(findings);
            skipped.extend(unchecked);
            table.and_then(|(table, features)| Some(TableSize { rows: table.rows().ok()?, features }))
        });
    }
    for (name, job) in &mut desired.jobs {
        job.for_each(|job| job.table = sizes.get(&(name.clone(), job.files_digest())).copied().flatten());
    }
    desired.unchecked.extend(skipped);
    all
}

/// `None` unless the input is local and there. What is missing or unreadable is reported elsewhere.
pub fn files(desired: &Desired, input: &Text) -> Option<Result<Files, Error>> {
    let (_, selection, inner) = local_input(input, &desired.artifacts)?;
    let uploaded: HashSet<PathBuf> =
        selection.files().map(|file| file.ok().map(|(_, path)| path)).collect::<Option<_>>()?;
    Files::local(&format!("{}{inner}", selection.root.display()), &|file| uploaded.contains(Path::new(file)))
        .transpose()
}
