//! Files on this machine.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::names::{invalid_glob, is_bookkeeping, literal_folders};
use super::table_formats::refuse_versioned_tables;
use super::{Entry, Object, Stream};
use crate::error::{Error, Result};

pub(super) fn list(location: &str) -> Result<Vec<Entry>> {
    walk(location).and_then(|entries| refuse_versioned(location, &entries).map(|()| entries))
}

pub(crate) fn walk(location: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let path = Path::new(location);
    match literal_folders(location) {
        Some(root) if !path.exists() => {
            for found in glob::glob(location).map_err(invalid_glob)? {
                let found = found.map_err(Error::from_cause)?;
                if !below(&found, Path::new(root)).iter().any(|name| is_bookkeeping(&name.to_string_lossy())) {
                    collect(&found, Path::new(root), &mut entries)?;
                }
            }
            // `**` matches both a folder and the files in it.
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            entries.dedup_by(|a, b| a.name == b.name);
        }
        _ => collect(path, path, &mut entries)?,
    }
    Ok(entries)
}

/// A file that is named by itself is taken at the user's word.
pub(crate) fn refuse_versioned(location: &str, entries: &[Entry]) -> Result<()> {
    let real = entries.iter().filter(|entry| entry.name != location).map(|entry| fs::canonicalize(&entry.name));
    let real: Vec<PathBuf> = real.collect::<io::Result<_>>().map_err(Error::from_cause)?;
    refuse_versioned_tables(real.iter().filter_map(|path| path.to_str()), |folder| Ok(names_in(folder)))
}

/// A folder that cannot be read is still there.
fn names_in(folder: &str) -> Option<Vec<String>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    Path::new(folder).is_dir().then(|| entries.map(|entry| entry.file_name().display().to_string()).collect())
}

pub(super) fn find(path: &str) -> Result<Option<Box<dyn Object>>> {
    match fs::metadata(path) {
        Ok(metadata) => Ok(Some(Box::new(LocalFile { path: path.into(), size: metadata.len() }))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::from_cause(cause)),
    }
}

fn collect(path: &Path, root: &Path, entries: &mut Vec<Entry>) -> Result<()> {
    let failed = |cause: io::Error| {
        let error = Error::from_cause(cause);
        if path == root { error } else { error.at(path.display()) }
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    if metadata.is_dir() {
        for entry in fs::read_dir(path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            if !is_bookkeeping(&entry.file_name().to_string_lossy()) {
                collect(&entry.path(), root, entries)?;
            }
        }
    } else if metadata.is_file() {
        let object = Box::new(LocalFile { path: path.to_owned(), size: metadata.len() });
        entries.push(Entry {
            name: path.display().to_string(),
            below: below(path, root).display().to_string(),
            object,
        });
    } else {
        return Err(failed(io::Error::other("it is a pipe or a device, which can be read only once"))
            .help("write the data to a file"));
    }
    Ok(())
}

fn below<'a>(path: &'a Path, root: &Path) -> &'a Path {
    // A glob's results lack its leading `./`.
    let relative_root = root.strip_prefix(".").unwrap_or(root);
    path.strip_prefix(root).or_else(|_| path.strip_prefix(relative_root)).unwrap_or(path)
}

struct LocalFile {
    path: PathBuf,
    size: u64,
}

impl Object for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn stream(&self, range: Range<u64>) -> io::Result<Stream> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Box::new(file.take(range.end - range.start)))
    }
}
