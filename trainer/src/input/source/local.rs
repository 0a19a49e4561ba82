//! Files on this machine.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{Object, Part, Stream, invalid_glob, is_bookkeeping, literal_folders};
use crate::error::{Error, Result};

pub(super) fn list(location: &str) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let path = Path::new(location);
    match literal_folders(location) {
        Some(root) if !path.exists() => {
            for found in glob::glob(location).map_err(invalid_glob)? {
                let found = found.map_err(|cause| Error::new(cause.to_string()))?;
                let mut names = below(&found, Path::new(root)).iter();
                if !names.try_fold(false, |skip, name| Ok(skip | is_bookkeeping(&name.to_string_lossy())?))? {
                    collect(&found, Path::new(root), &mut parts)?;
                }
            }
            // `**` matches both a folder and the files in it.
            parts.sort_by(|a, b| a.name.cmp(&b.name));
            parts.dedup_by(|a, b| a.name == b.name);
        }
        _ => collect(path, path, &mut parts)?,
    }
    Ok(parts)
}

fn collect(path: &Path, root: &Path, parts: &mut Vec<Part>) -> Result<()> {
    let failed = |cause: io::Error| {
        let error = Error::new(cause.to_string());
        if path == root { error } else { error.at(path.display()) }
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    if metadata.is_dir() {
        for entry in fs::read_dir(path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            if !is_bookkeeping(&entry.file_name().to_string_lossy())? {
                collect(&entry.path(), root, parts)?;
            }
        }
    } else if metadata.is_file() {
        let file = LocalFile { path: path.to_owned(), size: metadata.len() };
        parts.push(Part::new(path.display().to_string(), &below(path, root).to_string_lossy(), file));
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

    fn stream(&self) -> io::Result<Stream> {
        Ok(Box::new(File::open(&self.path)?))
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(range.start))?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
