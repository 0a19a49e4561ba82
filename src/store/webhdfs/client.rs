//! The WebHDFS protocol. Paths have no leading slash.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::SinkExt;
use futures::channel::mpsc;
use indicatif::ProgressBar;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use sha2::{Digest as _, Sha256};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::error::{Failure, cause};
use crate::digest::Digest;
use crate::store::Reader;

const RESERVED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
const CHUNK_SIZE: u64 = 256 << 10;
/// The longest silence from a server. An upload as a whole may take any time.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Its name in a folder's listing, and otherwise empty.
    pub path_suffix: String,
    #[serde(rename = "type")]
    kind: String,
    pub length: u64,
    pub modification_time: i64,
    #[serde(default)]
    file_id: u64,
}

impl Status {
    pub fn is_folder(&self) -> bool {
        self.kind == "DIRECTORY"
    }

    /// A rename keeps it. The id tells a file from its replacement, even if a copy has preserved the time.
    pub fn version(&self) -> String {
        format!("{}-{}-{}", self.file_id, self.length, self.modification_time)
    }
}

pub struct Client {
    http: reqwest::Client,
    /// Such as `http://host:9870`.
    name_node: String,
    user: Option<String>,
}

impl Client {
    /// `server` is `webhdfs://HOST:PORT` or `swebhdfs://HOST:PORT`.
    pub fn new(server: &str) -> Result<Self> {
        // The redirect to a data node is followed by hand, so that the content is sent only once.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let (http, name_node) = match server.strip_prefix("webhdfs") {
            // A machine without root certificates can still speak plain HTTP.
            Some(rest) => (http.tls_certs_only([]), format!("http{rest}")),
            None => (http, server.replacen("swebhdfs", "https", 1)),
        };
        let user = std::env::var("HADOOP_USER_NAME").ok().filter(|user| !user.is_empty());
        Ok(Self { http: http.connect_timeout(Duration::from_secs(10)).build()?, name_node, user })
    }

    pub async fn status(&self, path: &str) -> Result<Option<Status>> {
        self.look_up(self.request(Method::GET, path, "GETFILESTATUS"), "/FileStatus").await
    }

    /// Nothing if `folder` is absent, or is a file.
    pub async fn children(&self, folder: &str) -> Result<Vec<Status>> {
        let request = self.request(Method::GET, folder, "LISTSTATUS");
        let children: Option<Vec<Status>> = self.look_up(request, "/FileStatuses/FileStatus").await?;
        Ok(children.into_iter().flatten().filter(|child| !child.path_suffix.is_empty()).collect())
    }

    /// Fails if the file has no such attribute.
    pub async fn attribute(&self, path: &str, name: &str) -> Result<Option<String>> {
        let request = self.request(Method::GET, path, "GETXATTRS").query(&[("xattr.name", name), ("encoding", "text")]);
        let quoted: Option<String> = self.look_up(request, "/XAttrs/0/value").await?;
        Ok(quoted.map(|value| value.trim_matches('"').to_owned()))
    }

    pub async fn set_attribute(&self, path: &str, name: &str, value: &str) -> Result<()> {
        let attribute = [("xattr.name", name), ("xattr.value", &format!("\"{value}\"")), ("flag", "CREATE")];
        self.ask(self.request(Method::PUT, path, "SETXATTR").query(&attribute)).await?;
        Ok(())
    }

    pub async fn make_folder(&self, path: &str) -> Result<()> {
        self.ask(self.request(Method::PUT, path, "MKDIRS")).await?;
        Ok(())
    }

    /// Never deletes a folder that has anything in it.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.ask(self.request(Method::DELETE, path, "DELETE")).await?;
        Ok(())
    }

    /// One atomic step, which replaces a file at `to`.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let options = [("destination", &*format!("/{to}")), ("renameoptions", "OVERWRITE")];
        let reply = self.ask(self.request(Method::PUT, from, "RENAME").query(&options)).await?;
        // A gateway that ignores the option reports a failure as a success that says `false`.
        let has_declined = serde_json::from_slice::<Json>(&reply).is_ok_and(|reply| reply["boolean"] == false);
        ensure!(!has_declined, "the server cannot replace a file in one step: use the name node, not a gateway");
        Ok(())
    }

    /// Writes `size` bytes of `content`, making the folders above them, and returns their digest.
    pub async fn create(&self, path: &str, content: Reader, size: u64, progress: &ProgressBar) -> Result<Digest> {
        let written = self.write(path, content, size, progress).await;
        let is_cut = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Failure::NoDataNode { .. }));
        // A data node that refuses a file hangs up on its sender. An empty file gets to hear the reason.
        if written.as_ref().is_err_and(is_cut)
            && let Err(reason) = self.write(path, Box::pin(tokio::io::empty()), 0, progress).await
        {
            return Err(reason);
        }
        written
    }

    async fn write(&self, path: &str, content: Reader, size: u64, progress: &ProgressBar) -> Result<Digest> {
        let url = self.data_node_for(path).await?;
        let lost = |cause| Failure::NoDataNode { address: url.authority().to_owned(), cause };
        let (chunks, body) = mpsc::channel(1);
        let request = self.http.put(url.clone()).header(CONTENT_TYPE, "application/octet-stream");
        let request = request.header(CONTENT_LENGTH, size).body(Body::wrap_stream(body));
        let exchange = async {
            let reply = request.send().await.map_err(|error| lost(cause(error)))?;
            match reply.status() {
                StatusCode::CREATED => Ok(()),
                _ => Err(refusal(reply).await),
            }
        };
        let mut digest = None;
        let feed_then_wait = async {
            digest = feed(content, size, chunks, progress).await?;
            tokio::time::sleep(PATIENCE).await;
            anyhow::Ok(())
        };
        tokio::select! {
            biased;
            fed = feed_then_wait => return fed.and(Err(lost("it went silent".to_owned()).into())),
            replied = exchange => replied?,
        }
        digest.context("the data node took the file before it was all sent")
    }

    async fn data_node_for(&self, path: &str) -> Result<Url> {
        let request = self.request(Method::PUT, path, "CREATE").query(&[("overwrite", true)]);
        let reply = request.send().await.map_err(|error| self.lost(error))?;
        let location = reply.headers().get(LOCATION).filter(|_| reply.status() == StatusCode::TEMPORARY_REDIRECT);
        let Some(url) = location.and_then(|location| reply.url().join(location.to_str().ok()?).ok()) else {
            return Err(refusal(reply).await.into());
        };
        ensure!(
            url.scheme() == "https" || reply.url().scheme() == "http",
            "the data node at {} has no TLS: turn it on there, or write webhdfs://",
            url.authority()
        );
        Ok(url)
    }

    fn request(&self, method: Method, path: &str, operation: &str) -> RequestBuilder {
        let url = format!("{}/webhdfs/v1/{}", self.name_node, utf8_percent_encode(path, RESERVED_IN_PATHS));
        let request = self.http.request(method, url).timeout(PATIENCE).header(CONTENT_LENGTH, 0);
        request.query(&[("op", Some(operation)), ("user.name", self.user.as_deref())])
    }

    async fn ask(&self, request: RequestBuilder) -> Result<Bytes, Failure> {
        let reply = request.send().await.map_err(|error| self.lost(error))?;
        match reply.status() {
            StatusCode::OK => reply.bytes().await.map_err(|error| self.lost(error)),
            _ => Err(refusal(reply).await),
        }
    }

    /// The part of the reply at `pointer`, or `None` if the path is absent.
    async fn look_up<T: DeserializeOwned>(&self, request: RequestBuilder, pointer: &str) -> Result<Option<T>> {
        let reply = match self.ask(request).await {
            Err(failure) if failure.is_absence() => return Ok(None),
            reply => reply?,
        };
        let part =
            serde_json::from_slice::<Json>(&reply).ok().and_then(|all| T::deserialize(all.pointer(pointer)?).ok());
        Ok(Some(part.ok_or_else(|| Failure::NotWebHdfs("its answer has another form".to_owned()))?))
    }

    fn lost(&self, error: reqwest::Error) -> Failure {
        Failure::NoNameNode { address: self.name_node.clone(), cause: cause(error) }
    }
}

async fn refusal(reply: Response) -> Failure {
    Failure::of_reply(reply.status(), &reply.bytes().await.unwrap_or_default())
}

/// Hands the content over a chunk at a time. `None` means that the other side stopped taking it.
async fn feed(
    mut content: Reader,
    size: u64,
    mut chunks: mpsc::Sender<std::io::Result<Vec<u8>>>,
    progress: &ProgressBar,
) -> Result<Option<Digest>> {
    let mut hasher = Sha256::new();
    for start in (0..size).step_by(CHUNK_SIZE as usize) {
        let length = CHUNK_SIZE.min(size - start);
        let mut chunk = vec![0; length as usize];
        content.read_exact(&mut chunk).await.context("the source could not be read to its end: apply again")?;
        hasher.update(&chunk);
        if !matches!(timeout(PATIENCE, chunks.feed(Ok(chunk))).await, Ok(Ok(()))) {
            return Ok(None);
        }
        progress.inc(length);
    }
    Ok(Some(hasher.into()))
}
