//! Files, wherever they are: on this machine, in S3 or in HDFS.

mod download;
mod folder;
pub(crate) mod local;
mod names;
mod output;
mod s3;
pub(crate) mod table_formats;
mod webhdfs;

use std::fs;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::runtime::Runtime;

pub(crate) use folder::Folder;
pub(crate) use names::is_bookkeeping;
pub(crate) use output::Output;

use crate::credentials::CredentialSource;
use crate::error::{Error, Result};

pub(crate) type Stream = Box<dyn Read + Send>;

/// A file's bytes.
pub(crate) trait Object: Send + Sync {
    fn size(&self) -> u64;
    fn stream(&self, range: Range<u64>) -> io::Result<Stream>;

    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.stream(range)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// A file that a path, a folder or a glob names.
pub(crate) struct Entry {
    pub name: String,
    /// Its path from the folder that the user named.
    pub below: String,
    pub object: Box<dyn Object>,
}

/// A path in a store on the network.
trait Remote: Send + Sync {
    /// A path below this one, on the same connection.
    fn join(&self, path: &str) -> Box<dyn Remote>;
    /// The file at this path, or else every file below it. It may stop after `limit`.
    fn list_all(&self, limit: usize) -> Result<Vec<Entry>>;
    fn delete(&self) -> Result<()>;
    /// The files that the path names, be it a file, a folder or a glob.
    fn list(&self) -> Result<Vec<Entry>>;

    /// The file at exactly this path, if there is one.
    fn find(&self) -> Result<Option<Box<dyn Object>>>;

    /// Fails if an upload would be refused, and leaves no file.
    fn check_writable(&self) -> Result<()>;

    /// Readers see the old file or the new one, and never a part.
    fn upload(&self, content: fs::File, size: u64) -> Result<()>;
}

enum Place<'a> {
    Local(&'a str),
    Remote(Box<dyn Remote>),
}

pub(crate) struct Storage {
    credentials: Option<CredentialSource>,
    /// For the network's stores, started at first use.
    runtime: OnceLock<io::Result<Arc<Runtime>>>,
}

impl Storage {
    pub fn new(credentials: Option<CredentialSource>) -> Self {
        Self { credentials, runtime: OnceLock::new() }
    }

    /// The data files at `location`, sorted by name.
    pub fn list(&self, location: &str) -> Result<Vec<Entry>> {
        let list = || match self.locate(location)? {
            Place::Local(path) => local::list(path),
            Place::Remote(remote) => remote.list(),
        };
        let mut entries = list().map_err(|error| error.at(format_args!("cannot read {location}")))?;
        if entries.is_empty() {
            return Err(Error::new(format!("found no file at {location}"))
                .help("give a file, a folder or a glob; in a folder, names that start with `_` or `.` are skipped"));
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// `None` only if the file is known to be absent: a read that fails is an error.
    pub fn read_if_present(&self, location: &str) -> Result<Option<Bytes>> {
        let find = || match self.locate(location)? {
            Place::Local(path) => local::find(path),
            Place::Remote(remote) => remote.find(),
        };
        let object = find().map_err(|error| error.at(format_args!("cannot read {location}")))?;
        let content = object.map(|object| object.read_range(0..object.size())).transpose();
        content.map_err(|cause| Error::reading(location, cause))
    }

    fn locate<'a>(&self, location: &'a str) -> Result<Place<'a>> {
        let remote: Box<dyn Remote> = match location.split_once("://") {
            _ if location.starts_with("hdfs:/") => Box::new(webhdfs::WebHdfs::behind(location, self.runtime()?)?),
            Some(("webhdfs" | "swebhdfs", _)) => Box::new(webhdfs::WebHdfs::at(location, self.runtime()?)?),
            Some(("s3" | "s3a" | "s3n", path)) => {
                Box::new(s3::S3::connect(path, self.credentials.as_ref(), self.runtime()?)?)
            }
            Some(("file", path)) => return Ok(Place::Local(path)),
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                return Err(Error::new(format!("{scheme}:// is not supported"))
                    .help("use a local path, or an s3://, webhdfs:// or hdfs:// URI"));
            }
            _ => return Ok(Place::Local(location)),
        };
        Ok(Place::Remote(remote))
    }

    fn runtime(&self) -> Result<Arc<Runtime>> {
        let start = || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map(Arc::new);
        self.runtime.get_or_init(start).as_ref().cloned().map_err(Error::from_cause)
    }
}
