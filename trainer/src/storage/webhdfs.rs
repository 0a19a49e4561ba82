//! Files in HDFS, through its REST interface.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::download::RemoteFile;
use super::names::{Glob, is_bookkeeping, literal_folders};
use super::{Entry, Object, Remote};
use crate::error::{Error, Result, quoted};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'=');
const READ_TRIES: u32 = 4;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_CHUNK_BYTES: u64 = 1 << 20;
/// With `READ_TIMEOUT` on top, the pace below which an upload counts as stalled.
const LEAST_UPLOAD_BYTES_PER_SECOND: u64 = 1 << 20;

pub(super) struct WebHdfs {
    runtime: Arc<Runtime>,
    name_node: Arc<NameNode>,
    /// The URI up to its path, as the user wrote it.
    prefix: String,
    path: String,
}

struct NameNode {
    client: reqwest::Client,
    /// Such as `http://host:9870`.
    address: String,
    user: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    path_suffix: String,
    #[serde(rename = "type")]
    kind: String,
    length: u64,
    modification_time: u64,
}

impl Status {
    fn is_folder(&self) -> bool {
        self.kind == "DIRECTORY"
    }
}

impl WebHdfs {
    /// `uri` is `webhdfs://host:port/path`, or `swebhdfs://` for TLS.
    pub fn at(uri: &str, runtime: Arc<Runtime>) -> Result<Self> {
        let (prefix, path) = split_at_path(uri);
        let address = prefix.replacen("swebhdfs", "https", 1).replacen("webhdfs://", "http://", 1);
        let has_port = prefix.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if !has_port || Url::parse(&address).is_err() {
            return Err(Error::new("the URI lacks the name node's host or port")
                .help("write it as webhdfs://host:9870/path; Hadoop 2 uses port 50070"));
        }
        Self::new(&address, prefix, path, runtime)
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

    fn new(address: &str, prefix: &str, path: &str, runtime: Arc<Runtime>) -> Result<Self> {
        // A redirected upload has to be sent by hand, with its body.
        let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if address.starts_with("http:") {
            // A small image may have no certificates to load.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.connect_timeout(Duration::from_secs(10)).build().map_err(unreachable)?;
        let user = env::var("HADOOP_USER_NAME").ok().filter(|user| !user.is_empty());
        let name_node = Arc::new(NameNode { client, address: address.to_owned(), user });
        Ok(Self { runtime, name_node, prefix: prefix.to_owned(), path: path.to_owned() })
    }

    fn object(&self, path: String, status: Status) -> Box<dyn Object> {
        let (name_node, size) = (self.name_node.clone(), status.length);
        let fetch = move |range| {
            let (name_node, path, status) = (name_node.clone(), path.clone(), status.clone());
            async move { name_node.read(&path, &status, range).await.map_err(io::Error::other) }.boxed()
        };
        Box::new(RemoteFile { runtime: self.runtime.clone(), size, fetch: Arc::new(fetch) })
    }

    /// The files in `root` and below that `glob` selects.
    async fn walk(&self, root: &str, glob: Option<&Glob>) -> Result<Vec<Entry>> {
        let root = root.trim_end_matches('/');
        let (mut entries, mut folders) = (Vec::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for status in self.name_node.children(&folder).await? {
                let path = format!("{folder}/{}", status.path_suffix);
                if is_bookkeeping(&status.path_suffix)? {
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
    fn list(&self) -> Result<Vec<Entry>> {
        self.runtime.block_on(async {
            match (self.name_node.status(&self.path).await?, literal_folders(&self.path)) {
                (Some(status), _) if status.is_folder() => self.walk(&self.path, None).await,
                (Some(status), _) => Ok(vec![self.entry(self.path.clone(), self.path.len(), status)]),
                (None, Some(root)) => self.walk(root, Some(&Glob::new(&self.path)?)).await,
                (None, None) => Ok(Vec::new()),
            }
        })
    }

    fn find(&self) -> Result<Option<Box<dyn Object>>> {
        let status = self.runtime.block_on(self.name_node.status(&self.path))?;
        Ok(status.map(|status| self.object(self.path.clone(), status)))
    }

    fn check_writable(&self) -> Result<()> {
        let temporary = self.temporary_path()?;
        self.runtime.block_on(async {
            if self.name_node.status(&self.path).await?.is_some_and(|status| status.is_folder()) {
                return Err(Error::new("it is a folder").help("give the path of a file"));
            }
            self.name_node.create(&temporary, Body::from(""), 0).await?;
            self.name_node.delete(&temporary).await
        })
    }

    fn upload(&self, content: fs::File, size: u64) -> Result<()> {
        let chunks = futures::stream::iter(0..size.div_ceil(UPLOAD_CHUNK_BYTES));
        let body = Body::wrap_stream(chunks.map(move |_| {
            let mut chunk = Vec::new();
            (&content).take(UPLOAD_CHUNK_BYTES).read_to_end(&mut chunk).map(|_| chunk)
        }));
        let temporary = self.temporary_path()?;
        let uploaded = self.runtime.block_on(async {
            self.name_node.create(&temporary, body, size).await?;
            self.name_node.replace(&self.path, &temporary).await
        });
        uploaded.inspect_err(|_| drop(self.runtime.block_on(self.name_node.delete(&temporary))))
    }
}

impl NameNode {
    async fn status(&self, path: &str) -> Result<Option<Status>> {
        self.look_up(path, "GETFILESTATUS", "/FileStatus").await
    }

    async fn children(&self, folder: &str) -> Result<Vec<Status>> {
        let children: Option<Vec<Status>> = self.look_up(folder, "LISTSTATUS", "/FileStatuses/FileStatus").await?;
        // A file lists itself, without a name.
        Ok(children.into_iter().flatten().filter(|status| !status.path_suffix.is_empty()).collect())
    }

    /// The part of the answer at `pointer`, or `None` if `path` does not exist.
    async fn look_up<T: DeserializeOwned>(&self, path: &str, operation: &str, pointer: &str) -> Result<Option<T>> {
        let Some(answer) = self.get(|| self.request(Method::GET, path, operation)).await? else { return Ok(None) };
        let part =
            serde_json::from_slice::<Value>(&answer).ok().and_then(|json| T::deserialize(json.pointer(pointer)?).ok());
        part.map(Some).ok_or_else(|| not_webhdfs("its answer is not a file's status"))
    }

    async fn read(&self, path: &str, listed: &Status, range: Range<u64>) -> Result<Bytes> {
        let length = range.end - range.start;
        let request = || self.request(Method::GET, path, "OPEN").query(&[("offset", range.start), ("length", length)]);
        let bytes = self.get(request).await?;
        // HDFS has no conditional read, so this is what keeps two versions of a file from being mixed.
        let version = |status: &Status| (status.length, status.modification_time);
        let is_unchanged = self.status(path).await?.is_some_and(|status| version(&status) == version(listed));
        bytes
            .filter(|bytes| is_unchanged && bytes.len() as u64 == length)
            .ok_or_else(|| Error::new("the file changed while it was read").help("run again once nothing writes to it"))
    }

    async fn create(&self, path: &str, body: Body, size: u64) -> Result<()> {
        let answer = send(self.request(Method::PUT, path, "CREATE")).await?;
        let data_node = redirection(&answer).ok_or_else(|| not_webhdfs("it named no data node to write to"))?;
        let upload = self.client.put(data_node).header(CONTENT_TYPE, "application/octet-stream");
        let timeout = READ_TIMEOUT + Duration::from_secs(size / LEAST_UPLOAD_BYTES_PER_SECOND);
        match send(upload.header(CONTENT_LENGTH, size).timeout(timeout).body(body)).await?.status() {
            StatusCode::CREATED => Ok(()),
            other => Err(not_webhdfs(&format!("it answered an upload with {other}"))),
        }
    }

    async fn replace(&self, path: &str, with: &str) -> Result<()> {
        // With this option the rename is atomic, and a failure is an error rather than `false`.
        let operation = format!("RENAME&renameoptions=OVERWRITE&destination={}", utf8_percent_encode(path, ESCAPED));
        let answer = send(self.request(Method::PUT, with, &operation)).await?.bytes().await.map_err(unreachable)?;
        // A gateway that ignores the option reports a failure as a success that says `false`.
        if serde_json::from_slice::<Value>(&answer).is_ok_and(|answer| answer["boolean"] == false) {
            return Err(Error::new("the server did not replace the file").help("use the name node, not a gateway"));
        }
        Ok(())
    }

    async fn delete(&self, path: &str) -> Result<()> {
        send(self.request(Method::DELETE, path, "DELETE")).await.map(drop)
    }

    fn request(&self, method: Method, path: &str, operation: &str) -> RequestBuilder {
        let path = utf8_percent_encode(path.trim_matches('/'), ESCAPED);
        let url = format!("{}/webhdfs/v1/{path}?op={operation}", self.address);
        let request = self.client.request(method, url).timeout(READ_TIMEOUT);
        request.query(&[("user.name", self.user.as_deref())])
    }

    /// Follows the name node to a data node, and tries again after a failure that may pass. `None` for an absent file.
    async fn get(&self, request: impl Fn() -> RequestBuilder) -> Result<Option<Bytes>> {
        let fetch = || async {
            let mut answer = request().send().await?;
            if let Some(data_node) = redirection(&answer) {
                answer = self.client.get(data_node).timeout(READ_TIMEOUT).send().await?;
            }
            Ok::<_, reqwest::Error>((answer.status(), answer.bytes().await?))
        };
        let mut fetched = fetch().await;
        for tries in 1..READ_TRIES {
            if fetched.as_ref().is_ok_and(|(status, _)| !status.is_server_error()) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100 << tries)).await;
            fetched = fetch().await;
        }
        match fetched.map_err(unreachable)? {
            (StatusCode::OK, body) => Ok(Some(body)),
            // Any web server says 404; only HDFS says why.
            (StatusCode::NOT_FOUND, body) if exception(&body).is_some() => Ok(None),
            (status, body) => Err(refusal(status, &body)),
        }
    }
}

/// Splits `scheme://authority/path` or `scheme:/path` before the path.
fn split_at_path(uri: &str) -> (&str, &str) {
    let colon = uri.find(':').map_or(0, |colon| colon + 1);
    let authority = if uri[colon..].starts_with("//") { colon + 2 } else { colon };
    uri[authority..].find('/').map_or((uri, "/"), |slash| uri.split_at(authority + slash))
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let answer = request.send().await.map_err(unreachable)?;
    match answer.status() {
        status if status.as_u16() < 400 => Ok(answer),
        status => Err(refusal(status, &answer.bytes().await.unwrap_or_default())),
    }
}

fn redirection(answer: &Response) -> Option<Url> {
    let location = answer.headers().get(LOCATION).filter(|_| answer.status().is_redirection())?;
    answer.url().join(location.to_str().ok()?).ok()
}

/// The first line of the message in an answer's Java exception.
fn exception(body: &[u8]) -> Option<String> {
    let json: Value = serde_json::from_slice(body).ok()?;
    let exception = json.get("RemoteException")?;
    Some(exception["message"].as_str().or(exception["exception"].as_str())?.lines().next()?.to_owned())
}

fn refusal(status: StatusCode, body: &[u8]) -> Error {
    match exception(body) {
        Some(message) => Error::new(format!("HDFS refused: {message}"))
            .help("check the path, that this is the active name node, and the rights of the user in HADOOP_USER_NAME"),
        None if status == StatusCode::UNAUTHORIZED => {
            Error::new("HDFS asks who the user is").help("set HADOOP_USER_NAME; Kerberos is not supported")
        }
        None if status.is_server_error() => {
            Error::new(format!("HDFS answered {status}")).help("see the logs of the name node and the data nodes")
        }
        None => not_webhdfs(&format!("it answered {status}")),
    }
}

fn not_webhdfs(reason: &str) -> Error {
    Error::new(format!("the server does not speak WebHDFS: {reason}"))
        .help("give the name node's HTTP port: 9870, or 50070 in Hadoop 2")
}

fn unreachable(error: reqwest::Error) -> Error {
    let server = error.url().map_or("HDFS", Url::authority);
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    Error::new(format!("no answer from {server}: {}", causes.last().unwrap_or(&error)))
        .help("check the name node's HTTP address, and that this machine can reach the data nodes by their names")
}
