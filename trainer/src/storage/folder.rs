//! A folder whose every file counts, whatever its name. One connection serves all of them.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Entry, Object, Output, Place, Remote, Storage, local};
use crate::error::{Error, Result};

/// Starts the name of a file that gpuplan is still writing.
const DRAFT_PREFIX: &str = ".gpuplan-";

pub(crate) struct Folder {
    name: String,
    remote: Option<Box<dyn Remote>>,
}

impl Storage {
    pub fn folder(&self, location: &str) -> Result<Folder> {
        Ok(match self.locate(location).map_err(|error| error.at(location))? {
            Place::Local(path) => Folder { name: path.to_owned(), remote: None },
            Place::Remote(remote) => Folder { name: location.to_owned(), remote: Some(remote) },
        })
    }
}

impl Folder {
    /// Each by its path from here. If this is a file, that is the only one, and has the empty path.
    pub fn files(&self) -> Result<Vec<Entry>> {
        self.files_until(usize::MAX)
    }

    /// In bytes. It may leave out the files after the first `limit`.
    pub fn size(&self, limit: usize) -> Result<u64> {
        Ok(self.files_until(limit)?.iter().map(|file| file.object.size()).sum())
    }

    fn files_until(&self, limit: usize) -> Result<Vec<Entry>> {
        let listed = self.remote.as_ref().map_or_else(|| self.files_on_disk(), |remote| remote.list_all(limit));
        let mut files = listed.map_err(|error| error.at(format_args!("cannot read {}", self.name)))?;
        files.retain(|file| !file.below.rsplit('/').next().is_some_and(|name| name.starts_with(DRAFT_PREFIX)));
        files.sort_by(|a, b| a.below.cmp(&b.below));
        Ok(files)
    }

    fn files_on_disk(&self) -> Result<Vec<Entry>> {
        let mut files = Vec::new();
        if !fs::exists(&self.name).map_err(Error::from_cause)? {
            return Ok(files);
        }
        for found in WalkDir::new(&self.name) {
            let found = found.map_err(Error::from_cause)?;
            let name = found.path().display().to_string();
            if found.file_type().is_file() {
                let below = name[self.name.len()..].trim_start_matches('/').to_owned();
                files.extend(local::find(&name)?.map(|object| Entry { name, below, object }));
            }
        }
        Ok(files)
    }

    /// `None` only if it is known to be absent.
    pub fn find(&self, path: &str) -> Result<Option<Box<dyn Object>>> {
        let found = match &self.remote {
            Some(remote) => remote.join(path).find(),
            None => local::find(&self.name_of(path)),
        };
        found.map_err(|error| error.at(format_args!("cannot read {}", self.name_of(path))))
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let content = self.find(path)?.map(|file| file.read_range(0..file.size()).map(Vec::from)).transpose();
        content.map_err(|cause| Error::reading(self.name_of(path), cause))
    }

    /// Streams it, and shows readers all of it or nothing.
    pub fn put(&self, path: &str, mut content: File) -> Result<()> {
        let to = PathBuf::from(self.name_of(path));
        let failed = |cause| Output::failed(&to, cause);
        match &self.remote {
            Some(remote) => {
                let size = content.metadata().map_err(failed)?.len();
                remote.join(path).upload(content, size).map_err(|error| Output::located(&to, error))
            }
            None => {
                let mut output = Output::create(&Storage::new(None), &to)?;
                io::copy(&mut content, &mut output.writer).map_err(failed)?;
                output.commit()
            }
        }
    }

    /// `scratch` is a folder that can be written to, as /tmp need not be in a user's image.
    pub fn write(&self, path: &str, content: &[u8], scratch: &Path) -> Result<()> {
        let file = tempfile::tempfile_in(scratch).and_then(|mut file| {
            file.write_all(content)?;
            file.rewind().map(|()| file)
        });
        self.put(path, file.map_err(|cause| Output::failed(scratch, cause))?)
    }

    /// Fails if nothing could be put here, and leaves no file.
    pub fn check_writable(&self) -> Result<()> {
        let checked = self.remote.iter().try_for_each(|remote| remote.join(DRAFT_PREFIX).check_writable());
        checked.map_err(|error| Output::located(self.name.as_ref(), error))
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        let deleted = match &self.remote {
            Some(remote) => remote.join(path).delete(),
            None => fs::remove_file(self.name_of(path)).map_err(Error::from_cause),
        };
        deleted.map_err(|error| error.at(format_args!("cannot delete {}", self.name_of(path))))
    }

    /// Deletes in the order of the paths.
    pub fn clear(&self) -> Result<()> {
        self.files()?.iter().try_for_each(|file| self.delete(&file.below))?;
        if self.remote.is_none() {
            // Only empty folders are left, if there was anything.
            let _ = fs::remove_dir_all(&self.name);
        }
        Ok(())
    }

    pub fn name_of(&self, path: &str) -> String {
        format!("{}/{path}", self.name.trim_end_matches('/'))
    }
}
