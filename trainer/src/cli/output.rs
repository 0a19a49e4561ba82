//! Writes results: a file appears whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// A file under a temporary name, beside its destination.
pub(super) struct Output<'a> {
    destination: &'a Path,
    pub writer: BufWriter<NamedTempFile>,
}

impl<'a> Output<'a> {
    /// Fails now, before any work is done, if `destination` cannot be written or is one of the `inputs`.
    pub fn check(destination: &'a Path, inputs: &[&str]) -> Result<()> {
        let refuse = |problem| Err(failed(destination, problem).help("give the path of a local file"));
        let real = fs::canonicalize(destination).ok();
        if destination.to_string_lossy().contains("://") {
            return refuse("it is a URI");
        } else if real.is_some() && inputs.iter().any(|input| fs::canonicalize(input).ok() == real) {
            return Err(failed(destination, "it is also an input").help("choose another path"));
        } else if destination.to_string_lossy().ends_with('/')
            || destination.metadata().is_ok_and(|found| !found.is_file())
        {
            return refuse("it is a folder or a device");
        }
        Self::create(destination).map(drop)
    }

    pub fn create(destination: &'a Path) -> Result<Self> {
        let folder = destination.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        // The umask decides who may read it, as for any new file.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = fs::create_dir_all(folder).and_then(|()| builder.prefix(".gpuplan-").tempfile_in(folder));
        Ok(Self { destination, writer: BufWriter::new(file.map_err(|cause| failed(destination, cause))?) })
    }

    pub fn commit(self) -> Result<()> {
        let commit = || -> io::Result<()> {
            let file = self.writer.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(self.destination)?;
            Ok(())
        };
        commit().map_err(|cause| failed(self.destination, cause))
    }
}

pub(super) fn failed(destination: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot write {}: {cause}", destination.display()))
}

/// A reader that has gone away, such as `head`, is not an error.
pub(super) fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(format!("cannot print: {cause}"))),
        _ => Ok(()),
    }
}
