//! Files in HDFS.

use std::io::{self, Read};
use std::sync::Arc;
use std::{env, fs};

use futures::{FutureExt, StreamExt, stream};
use reqwest::Url;
use tokio::runtime::Runtime;

use super::download::RemoteFile;
use super::names::{Glob, is_bookkeeping, literal_folders};
use super::table_formats::refuse_versioned_tables;
use super::{Entry, Object, Remote};
use crate::error::{Error, Result, quoted};
use crate::webhdfs::{Client, Status};

const UPLOAD_CHUNK_BYTES: u64 = 1 << 20;

pub(super) struct WebHdfs {
    runtime: Arc<Runtime>,
    client: Arc<Client>,
    /// The URI up to its path, as the user wrote it.
    prefix: String,
    path: String,
}

impl WebHdfs {
    /// `uri` is `webhdfs://host:port/path`, or `swebhdfs://` for TLS.
    pub fn at(uri: &str, runtime: Arc<Runtime>) -> Result<Self> {
        let (prefix, path) = split_at_path(uri);
        let has_port = prefix.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if !has_port || Url::parse(prefix).is_err() {
            return Err(Error::new("the URI lacks the name node's host or port")
                .help("write it as webhdfs://host:9870/path; Hadoop 2 uses port 50070"));
        }
        Self::new(prefix, prefix, path, runtime)
    }

    /// `uri` is `hdfs:/path` or `hdfs://name/path`, which says nothing of where WebHDFS listens.
    pub fn behind(uri: &str, runtime: Arc<Runtime>) -> Result<Self> {
        let help = "set GPUPLAN_WEBHDFS to the name node's, such as http://host:9870, or use a webhdfs:// URI";
        let address = env::var("GPUPLAN_WEBHDFS").unwrap_or_default();
        if address.is_empty() {
            return Err(Error::new("HDFS is reached through WebHDFS, whose address is not known").help(help));
        } else if !Url::parse(&address).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Error::new(format!("{} is not a WebHDFS address", quoted(&address))).help(help));
        }
        let (prefix, path) = split_at_path(uri);
        Self::new(address.trim_end_matches('/'), prefix, path, runtime)
    }

    fn new(server: &str, prefix: &str, path: &str, runtime: Arc<Runtime>) -> Result<Self> {
        let client = Client::new(server).map_err(Error::from_cause)?.into();
        Ok(Self { runtime, client, prefix: prefix.to_owned(), path: path.to_owned() })
    }

    async fn status(&self) -> Result<Option<Status>> {
        self.client.status(&self.path).await.map_err(Error::from_cause)
    }

    fn object(&self, path: String, status: Status) -> Box<dyn Object> {
        let (client, size) = (self.client.clone(), status.length);
        let fetch = move |range| {
            let (client, path, status) = (client.clone(), path.clone(), status.clone());
            async move { client.read(&path, &status, range).await.map_err(io::Error::other) }.boxed()
        };
        Box::new(RemoteFile { runtime: self.runtime.clone(), size, fetch: Arc::new(fetch) })
    }

    /// The files in `root` and below that `glob` selects.
    async fn walk(&self, root: &str, glob: Option<&Glob>, is_skipped: fn(&str) -> bool) -> Result<Vec<Entry>> {
        let root = root.trim_end_matches('/');
        let (mut entries, mut folders) = (Vec::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for status in self.client.children(&folder).await.map_err(Error::from_cause)? {
                let path = format!("{folder}/{}", status.path_suffix);
                if is_skipped(&status.path_suffix) {
                    continue;
                } else if status.is_folder() {
                    folders.extend(glob.is_none_or(|glob| glob.reaches_into(&path)).then_some(path));
                } else if glob.is_none_or(|glob| glob.selects(&path)) {
                    entries.push(self.entry(path, root.len(), status));
                }
            }
        }
        Ok(entries)
    }

    fn entry(&self, path: String, root_length: usize, status: Status) -> Entry {
        let (name, below) = (format!("{}{path}", self.prefix), path[root_length..].to_owned());
        Entry { name, below, object: self.object(path, status) }
    }

    /// Beside the file, and hidden from those who read its folder.
    fn temporary_path(&self) -> Result<String> {
        let folder = self.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        Ok(format!("{folder}/.gpuplan-{:016x}", getrandom::u64().map_err(Error::from_cause)?))
    }
}

impl Remote for WebHdfs {
    fn join(&self, path: &str) -> Box<dyn Remote> {
        let (runtime, client, prefix) = (self.runtime.clone(), self.client.clone(), self.prefix.clone());
        Box::new(Self { runtime, client, prefix, path: format!("{}/{path}", self.path.trim_end_matches('/')) })
    }

    fn list_all(&self, _limit: usize) -> Result<Vec<Entry>> {
        let mut entries = match self.runtime.block_on(self.status())? {
            Some(status) if status.is_folder() => self.runtime.block_on(self.walk(&self.path, None, |_| false))?,
            file => Vec::from_iter(file.map(|status| self.entry(self.path.clone(), self.path.len(), status))),
        };
        entries.iter_mut().for_each(|entry| entry.below = entry.below.trim_start_matches('/').to_owned());
        Ok(entries)
    }

    fn delete(&self) -> Result<()> {
        self.runtime.block_on(self.client.delete(&self.path)).map_err(Error::from_cause)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let entries = match (self.runtime.block_on(self.status())?, literal_folders(&self.path)) {
            (Some(status), _) if status.is_folder() => {
                self.runtime.block_on(self.walk(&self.path, None, is_bookkeeping))?
            }
            (Some(status), _) => return Ok(vec![self.entry(self.path.clone(), self.path.len(), status)]),
            (None, Some(root)) => {
                self.runtime.block_on(self.walk(root, Some(&Glob::new(&self.path)?), is_bookkeeping))?
            }
            (None, None) => Vec::new(),
        };
        refuse_versioned_tables(entries.iter().map(|entry| &entry.name[self.prefix.len()..]), |folder| {
            let children = self.runtime.block_on(self.client.children(folder)).map_err(Error::from_cause)?;
            Ok((!children.is_empty()).then(|| children.into_iter().map(|child| child.path_suffix).collect()))
        })?;
        Ok(entries)
    }

    fn find(&self) -> Result<Option<Box<dyn Object>>> {
        let status = self.runtime.block_on(self.status())?;
        Ok(status.map(|status| self.object(self.path.clone(), status)))
    }

    fn check_writable(&self) -> Result<()> {
        let temporary = self.temporary_path()?;
        self.runtime.block_on(async {
            if self.status().await?.is_some_and(|status| status.is_folder()) {
                return Err(Error::new("it is a folder").help("give the path of a file"));
            }
            self.client.create(&temporary, stream::empty().boxed(), 0).await.map_err(Error::from_cause)?;
            self.client.delete(&temporary).await.map_err(Error::from_cause)
        })
    }

    fn upload(&self, content: fs::File, size: u64) -> Result<()> {
        let chunks = stream::iter(0..size.div_ceil(UPLOAD_CHUNK_BYTES)).map(move |_| {
            let mut chunk = Vec::new();
            (&content).take(UPLOAD_CHUNK_BYTES).read_to_end(&mut chunk).map(|_| chunk)
        });
        let temporary = self.temporary_path()?;
        let uploaded = self.runtime.block_on(async {
            self.client.create(&temporary, chunks.boxed(), size).await?;
            self.client.rename(&temporary, &self.path).await
        });
        uploaded.map_err(Error::from_cause).inspect_err(|_| drop(self.runtime.block_on(self.client.delete(&temporary))))
    }
}

/// Splits `scheme://authority/path` or `scheme:/path` before the path.
fn split_at_path(uri: &str) -> (&str, &str) {
    let colon = uri.find(':').map_or(0, |colon| colon + 1);
    let authority = if uri[colon..].starts_with("//") { colon + 2 } else { colon };
    uri[authority..].find('/').map_or((uri, "/"), |slash| uri.split_at(authority + slash))
}
