//! Refuses the files of Delta, Hudi and Iceberg tables. Their folders also hold old versions and deleted rows, which
//! only their logs tell apart.

use std::collections::BTreeSet;

use crate::error::{Error, Result};

/// The folder that marks a table's root, and the format's name.
const MARKERS: [(&str, &str); 3] = [("_delta_log", "a Delta"), (".hoodie", "a Hudi"), ("metadata", "an Iceberg")];

/// Fails if any of `files` lies below a table's root. `names_in` gives some of a folder's names, if it is there.
pub(crate) fn refuse_versioned_tables<'a>(
    files: impl Iterator<Item = &'a str>,
    mut names_in: impl FnMut(&str) -> Result<Option<Vec<String>>>,
) -> Result<()> {
    // Each folder above a file, with its final slash, and whether the file is where Iceberg keeps its own.
    let mut roots = BTreeSet::new();
    for file in files {
        for start in [0]
            .into_iter()
            .filter(|_| !file.starts_with('/'))
            .chain(file.match_indices('/').map(|(slash, _)| slash + 1))
        {
            roots.insert((&file[..start], false));
            roots.extend(
                ["data/", "metadata/"]
                    .iter()
                    .any(|own| file[start..].starts_with(own))
                    .then_some((&file[..start], true)),
            );
        }
    }
    let is_icebergs =
        |name: &String| name.contains(".metadata.json") || (name.starts_with("snap-") && name.ends_with(".avro"));
    for (root, may_be_iceberg) in roots {
        for (marker, format) in if may_be_iceberg { &MARKERS[2..] } else { &MARKERS[..2] } {
            if names_in(&format!("{root}{marker}"))?
                .is_some_and(|names| !may_be_iceberg || names.iter().any(is_icebergs))
            {
                let root = Some(root.trim_end_matches('/')).filter(|root| !root.is_empty()).unwrap_or("the folder");
                return Err(Error::new(format!(
                    "{root} is {format} table, whose folders also hold old and deleted rows"
                ))
                .help("export its current version as plain Parquet"));
            }
        }
    }
    Ok(())
}

/// The paths below `folder` among all that are `listed`, if there are any.
pub(crate) fn names_below(listed: &BTreeSet<String>, folder: &str) -> Option<Vec<String>> {
    let prefix = format!("{folder}/");
    let names = listed.range(prefix.clone()..).map_while(|path| path.strip_prefix(&prefix).map(str::to_owned));
    Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty())
}
