//! Objects in S3, read through a small runtime of their own.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fmt};

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, resolve_bucket_region};
use object_store::path::Path;
use object_store::{
    ClientOptions, CredentialProvider, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::{Object, Part, Stream, invalid_glob, is_bookkeeping, literal_folders};
use crate::credentials::CredentialSource;
use crate::error::{Error, Result};

const REQUEST_BYTES: u64 = 4 << 20;
const REQUESTS_AHEAD: usize = 6;

pub(super) struct S3 {
    credentials: Option<CredentialSource>,
    runtime: OnceLock<io::Result<Arc<Runtime>>>,
}

impl S3 {
    pub fn new(credentials: Option<CredentialSource>) -> Self {
        Self { credentials, runtime: OnceLock::new() }
    }

    /// `path` is `bucket/key`, where the key names an object, a folder or a glob.
    pub fn list(&self, path: &str) -> Result<Vec<Part>> {
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let start = || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().map(Arc::new);
        let runtime = self.runtime.get_or_init(start).as_ref().map_err(|cause| Error::new(cause.to_string()))?;
        let store = Arc::new(runtime.block_on(self.connect(bucket))?);
        let (root, objects) = runtime.block_on(find(&store, key))?;
        let parts = objects.into_iter().map(|meta| {
            let key = meta.location.to_string();
            let object = S3Object { runtime: runtime.clone(), store: store.clone(), meta };
            Part::new(format!("s3://{bucket}/{key}"), key.get(root.len()..).unwrap_or_default(), object)
        });
        Ok(parts.collect())
    }

    async fn connect(&self, bucket: &str) -> Result<AmazonS3> {
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(RetryConfig {
            max_retries: 6,
            retry_timeout: Duration::from_secs(120),
            ..RetryConfig::default()
        });
        let is_set = |keys: &[Key]| keys.iter().any(|key| builder.get_config_value(key).is_some());
        let has_endpoint = is_set(&[Key::Endpoint, Key::S3Endpoint]);
        let needs_instance_role = !is_set(&[
            Key::AccessKeyId,
            Key::WebIdentityTokenFile,
            Key::ContainerCredentialsRelativeUri,
            Key::ContainerCredentialsFullUri,
        ]);
        if let Some(source) = &self.credentials {
            builder = builder.with_credentials(Arc::new(HostCredentials(source.clone())));
        } else if needs_instance_role
            && env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|v| v.eq_ignore_ascii_case("true"))
        {
            // object_store does not know this switch, and would ask the metadata service regardless.
            return Err(Error::new(
                "there are no AWS credentials, and AWS_EC2_METADATA_DISABLED rules out the instance role",
            )
            .help("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
        }
        if has_endpoint {
            builder = builder.with_allow_http(true);
        } else {
            // Where the global endpoint is out of reach, as in some VPCs, the configured region stands.
            let options = ClientOptions::new().with_timeout(Duration::from_secs(5));
            if let Ok(region) = resolve_bucket_region(bucket, &options).await {
                builder = builder.with_region(region);
            }
        }
        builder.build().map_err(failed)
    }
}

/// The objects that `key` names, and the prefix below which their folders are partitions.
async fn find<'a>(store: &AmazonS3, key: &'a str) -> Result<(&'a str, Vec<ObjectMeta>)> {
    let parse = |key| Path::parse(key).map_err(|cause| Error::new(cause.to_string()));
    if !key.is_empty() && !key.ends_with('/') {
        match store.head(&parse(key)?).await {
            Ok(meta) => return Ok((key, vec![meta])),
            // A policy that grants `folder/*` denies this look at `folder`.
            Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => {}
            Err(cause) => return Err(failed(cause)),
        }
    }
    let list = async |root: &'a str| -> Result<Vec<ObjectMeta>> {
        let mut data = Vec::new();
        for meta in store.list(Some(&parse(root)?)).try_collect::<Vec<_>>().await.map_err(failed)? {
            let mut names = meta.location.as_ref().get(root.len()..).unwrap_or_default().split('/');
            if !names.try_fold(false, |skip, name| Ok(skip | is_bookkeeping(name)?))? {
                data.push(meta);
            }
        }
        Ok(data)
    };
    let in_folder = list(key).await?;
    let Some(root) = literal_folders(key).filter(|_| in_folder.is_empty()) else { return Ok((key, in_folder)) };

    let pattern = glob::Pattern::new(key.trim_end_matches('/')).map_err(invalid_glob)?;
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let mut objects = list(root).await?;
    objects.retain(|meta| {
        let key = meta.location.as_ref();
        let folders = key.match_indices('/').map(|(slash, _)| &key[..slash]);
        folders.chain([key]).any(|path| pattern.matches_with(path, options))
    });
    Ok((root, objects))
}

fn failed(cause: object_store::Error) -> Error {
    Error::new(cause.to_string())
        .help("check the bucket's name, the endpoint, and that the credentials may list and read it")
}

struct HostCredentials(CredentialSource);

impl fmt::Debug for HostCredentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("HostCredentials")
    }
}

#[async_trait::async_trait]
impl CredentialProvider for HostCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let source = self.0.clone();
        let credentials = (tokio::task::spawn_blocking(move || source()).await?)
            .map_err(|message| object_store::Error::Generic { store: "S3", source: message.into() })?;
        Ok(Arc::new(AwsCredential {
            key_id: credentials.key_id,
            secret_key: credentials.secret,
            token: credentials.token,
        }))
    }
}

#[derive(Clone)]
struct S3Object {
    runtime: Arc<Runtime>,
    store: Arc<AmazonS3>,
    meta: ObjectMeta,
}

impl S3Object {
    fn request(&self, range: Range<u64>) -> JoinHandle<object_store::Result<Bytes>> {
        // The tag makes an object that is replaced half way an error, not a mixture of two versions.
        let options = GetOptions::new().with_range(Some(range)).with_if_match(self.meta.e_tag.clone());
        let (store, location) = (self.store.clone(), self.meta.location.clone());
        self.runtime.spawn(async move { store.get_opts(&location, options).await?.bytes().await })
    }

    fn download(&self, range: Range<u64>) -> Download {
        Download { object: self.clone(), unrequested: range, pending: VecDeque::new(), ahead: 1, current: Bytes::new() }
    }
}

impl Object for S3Object {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn stream(&self) -> io::Result<Stream> {
        Ok(Box::new(self.download(0..self.meta.size)))
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.download(range).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// Reads a range in order, with more requests in flight the further the reader goes.
struct Download {
    object: S3Object,
    unrequested: Range<u64>,
    pending: VecDeque<JoinHandle<object_store::Result<Bytes>>>,
    ahead: usize,
    current: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            while self.pending.len() < self.ahead && !self.unrequested.is_empty() {
                let end = self.unrequested.end.min(self.unrequested.start + REQUEST_BYTES);
                self.pending.push_back(self.object.request(self.unrequested.start..end));
                self.unrequested.start = end;
            }
            self.ahead = REQUESTS_AHEAD.min(self.ahead * 2);
            let Some(request) = self.pending.pop_front() else { return Ok(0) };
            self.current = self.object.runtime.block_on(request)??;
        }
        (&mut self.current).reader().read(buffer)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.pending.iter().for_each(JoinHandle::abort);
    }
}
