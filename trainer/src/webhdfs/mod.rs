//! A client of WebHDFS, the REST interface of HDFS. gpuplan uses it too. A path may leave out its leading slash.

mod error;

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::mpsc;
use futures::future::{Either, select};
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::time::{sleep, timeout};

pub use self::error::Error;
use self::error::cause;

type Result<T> = std::result::Result<T, Error>;

/// A file's content, a piece at a time.
pub type Chunks<'a> = BoxStream<'a, io::Result<Vec<u8>>>;

const RESERVED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'=');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const READ_ATTEMPTS: u32 = 4;
/// The longest silence from a server that is written to. An upload as a whole may take any time.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

/// What the name node knows of a file or a folder.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Its name in a folder's listing, and otherwise empty.
    pub path_suffix: String,
    #[serde(rename = "type")]
    kind: String,
    /// In bytes.
    pub length: u64,
    /// In milliseconds since 1970.
    pub modification_time: i64,
    #[serde(default)]
    file_id: u64,
}

impl Status {
    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.kind == "DIRECTORY"
    }

    /// A rename keeps it. The id tells a file from its replacement, even if a copy has preserved the time.
    pub fn version(&self) -> String {
        format!("{}-{}-{}", self.file_id, self.length, self.modification_time)
    }
}

/// Talks to one HDFS, as the user in `HADOOP_USER_NAME`.
pub struct Client {
    http: reqwest::Client,
    /// Such as `http://host:9870`.
    name_node: String,
    user: Option<String>,
}

impl Client {
    /// `server` is `SCHEME://HOST:PORT`, with `webhdfs` or `http`, or for TLS `swebhdfs` or `https`.
    pub fn new(server: &str) -> Result<Self> {
        let name_node = match server.split_once("://") {
            Some(("webhdfs", authority)) => format!("http://{authority}"),
            Some(("swebhdfs", authority)) => format!("https://{authority}"),
            _ => server.to_owned(),
        };
        // The redirect to a data node is followed by hand, so that the content is sent only once.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if name_node.starts_with("http:") {
            // A machine without root certificates can still speak plain HTTP.
            http = http.tls_certs_only([]);
        }
        let http = http.connect_timeout(CONNECT_TIMEOUT).build().map_err(|error| Error::Setup(cause(error)))?;
        let user = std::env::var("HADOOP_USER_NAME").ok().filter(|user| !user.is_empty());
        Ok(Self { http, name_node, user })
    }

    /// `None` if there is nothing at `path`.
    pub async fn status(&self, path: &str) -> Result<Option<Status>> {
        self.look_up(|| self.request(Method::GET, path, "GETFILESTATUS"), "/FileStatus").await
    }

    /// Nothing if `folder` is absent, or is a file.
    pub async fn children(&self, folder: &str) -> Result<Vec<Status>> {
        let request = || self.request(Method::GET, folder, "LISTSTATUS");
        let children: Option<Vec<Status>> = self.look_up(request, "/FileStatuses/FileStatus").await?;
        Ok(children.into_iter().flatten().filter(|child| !child.path_suffix.is_empty()).collect())
    }

    /// Fails unless the file is still the one that was `listed`.
    pub async fn read(&self, path: &str, listed: &Status, range: Range<u64>) -> Result<Bytes> {
        let length = range.end - range.start;
        let request = || self.request(Method::GET, path, "OPEN").query(&[("offset", range.start), ("length", length)]);
        let bytes = self.get(request).await?;
        // HDFS has no conditional read, so this is what keeps two versions of a file from being mixed.
        let is_unchanged = self.status(path).await?.is_some_and(|status| status.version() == listed.version());
        bytes.filter(|bytes| is_unchanged && bytes.len() as u64 == length).ok_or(Error::Changed)
    }

    /// Fails if the file has no such extended attribute.
    pub async fn attribute(&self, path: &str, name: &str) -> Result<Option<String>> {
        let query = [("xattr.name", name), ("encoding", "text")];
        let request = || self.request(Method::GET, path, "GETXATTRS").query(&query);
        let quoted: Option<String> = self.look_up(request, "/XAttrs/0/value").await?;
        Ok(quoted.map(|value| value.trim_matches('"').to_owned()))
    }

    /// Adds an extended attribute.
    pub async fn set_attribute(&self, path: &str, name: &str, value: &str) -> Result<()> {
        let attribute = [("xattr.name", name), ("xattr.value", &format!("\"{value}\"")), ("flag", "CREATE")];
        self.send(self.request(Method::PUT, path, "SETXATTR").query(&attribute)).await.map(drop)
    }

    /// Also makes the folders above it.
    pub async fn make_folder(&self, path: &str) -> Result<()> {
        self.send(self.request(Method::PUT, path, "MKDIRS")).await.map(drop)
    }

    /// Never deletes a folder that has anything in it.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(self.request(Method::DELETE, path, "DELETE")).await.map(drop)
    }

    /// One atomic step, which replaces a file at `to`.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let options = [("destination", &*format!("/{}", to.trim_matches('/'))), ("renameoptions", "OVERWRITE")];
        let reply = self.send(self.request(Method::PUT, from, "RENAME").query(&options)).await?;
        // A gateway that ignores the option reports a failure as a success that says `false`.
        let has_declined = serde_json::from_slice::<Json>(&reply).is_ok_and(|reply| reply["boolean"] == false);
        if has_declined { Err(Error::NotReplaced) } else { Ok(()) }
    }

    /// Writes `content`, which has `size` bytes, and makes the folders above it.
    pub async fn create(&self, path: &str, content: Chunks<'_>, size: u64) -> Result<()> {
        let written = self.write(path, content, size).await;
        // A data node that refuses a file hangs up on its sender. An empty file gets to hear the reason.
        if matches!(written, Err(Error::NoDataNode { .. })) {
            self.write(path, stream::empty().boxed(), 0).await?;
        }
        written
    }

    async fn write(&self, path: &str, mut content: Chunks<'_>, size: u64) -> Result<()> {
        let request = self.request(Method::PUT, path, "CREATE").query(&[("overwrite", true)]);
        let reply = request.send().await.map_err(|error| self.lost(error))?;
        let Some(url) = data_node(&reply)? else { return Err(refusal(reply).await) };
        let (mut chunks, body) = mpsc::channel::<io::Result<Vec<u8>>>(1);
        let request = self.http.put(url.clone()).header(CONTENT_TYPE, "application/octet-stream");
        let request = request.header(CONTENT_LENGTH, size).body(Body::wrap_stream(body));
        let exchange = async {
            let reply = request.send().await.map_err(|error| Error::no_data_node(&url, cause(error)))?;
            if reply.status() == StatusCode::CREATED { Ok(()) } else { Err(refusal(reply).await) }
        };
        let mut sent = 0;
        // It ends only in a failure. If the data node stops taking the content, its reply says why.
        let feed = async {
            while let Some(chunk) = content.next().await {
                let chunk = match chunk {
                    Ok(chunk) => chunk,
                    Err(error) => return Error::Unreadable(error),
                };
                let length = chunk.len() as u64;
                if !matches!(timeout(WRITE_TIMEOUT, chunks.feed(Ok(chunk))).await, Ok(Ok(()))) {
                    break;
                }
                sent += length;
            }
            drop(chunks);
            sleep(WRITE_TIMEOUT).await;
            Error::no_data_node(&url, "it went silent".to_owned())
        };
        match select(pin!(feed), pin!(exchange)).await {
            Either::Left((failure, _)) => return Err(failure),
            Either::Right((replied, _)) => replied?,
        }
        if sent == size { Ok(()) } else { Err(Error::Incomplete) }
    }

    fn request(&self, method: Method, path: &str, operation: &str) -> RequestBuilder {
        let path = utf8_percent_encode(path.trim_matches('/'), RESERVED_IN_PATHS);
        let limit = if method == Method::GET { READ_TIMEOUT } else { WRITE_TIMEOUT };
        let request = self.http.request(method, format!("{}/webhdfs/v1/{path}", self.name_node)).timeout(limit);
        request.header(CONTENT_LENGTH, 0).query(&[("op", Some(operation)), ("user.name", self.user.as_deref())])
    }

    async fn send(&self, request: RequestBuilder) -> Result<Bytes> {
        let reply = request.send().await.map_err(|error| self.lost(error))?;
        body(reply, |error| self.lost(error)).await
    }

    /// Follows the name node to a data node, if it names one.
    async fn fetch(&self, request: RequestBuilder) -> Result<Bytes> {
        let reply = request.send().await.map_err(|error| self.lost(error))?;
        let Some(url) = data_node(&reply)? else { return body(reply, |error| self.lost(error)).await };
        let lost = |error| Error::no_data_node(&url, cause(error));
        let reply = self.http.get(url.clone()).timeout(READ_TIMEOUT).send().await.map_err(lost)?;
        body(reply, lost).await
    }

    /// Tries again after a failure that may pass. `None` if the path is absent.
    async fn get(&self, request: impl Fn() -> RequestBuilder) -> Result<Option<Bytes>> {
        let mut fetched = self.fetch(request()).await;
        for tries in 1..READ_ATTEMPTS {
            if !fetched.as_ref().is_err_and(Error::is_transient) {
                break;
            }
            sleep(Duration::from_millis(100 << tries)).await;
            fetched = self.fetch(request()).await;
        }
        match fetched {
            Err(error) if error.is_absence() => Ok(None),
            fetched => fetched.map(Some),
        }
    }

    /// The part of the answer at `pointer`, or `None` if the path is absent.
    async fn look_up<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
        pointer: &str,
    ) -> Result<Option<T>> {
        let Some(answer) = self.get(request).await? else { return Ok(None) };
        let part =
            serde_json::from_slice::<Json>(&answer).ok().and_then(|all| T::deserialize(all.pointer(pointer)?).ok());
        part.map(Some).ok_or_else(|| Error::NotWebHdfs("its answer has another form".to_owned()))
    }

    fn lost(&self, error: reqwest::Error) -> Error {
        Error::NoNameNode { address: self.name_node.clone(), cause: cause(error) }
    }
}

/// Where the name node's reply points to, if anywhere.
fn data_node(reply: &Response) -> Result<Option<Url>> {
    let location = reply.headers().get(LOCATION).filter(|_| reply.status() == StatusCode::TEMPORARY_REDIRECT);
    match location.and_then(|location| reply.url().join(location.to_str().ok()?).ok()) {
        Some(url) if url.scheme() != "https" && reply.url().scheme() == "https" => {
            Err(Error::NoTls(url.authority().to_owned()))
        }
        url => Ok(url),
    }
}

async fn body(reply: Response, lost: impl Fn(reqwest::Error) -> Error) -> Result<Bytes> {
    if reply.status() == StatusCode::OK { reply.bytes().await.map_err(lost) } else { Err(refusal(reply).await) }
}

async fn refusal(reply: Response) -> Error {
    Error::of_reply(reply.status(), &reply.bytes().await.unwrap_or_default())
}
