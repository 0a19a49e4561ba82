//! Objects in S3, or in a store that speaks its protocol.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, fs};

use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, resolve_bucket_region};
use object_store::path::Path;
use object_store::{
    Certificate, ClientOptions, CredentialProvider, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::runtime::Runtime;

use super::download::RemoteFile;
use super::names::{Glob, is_bookkeeping, literal_folders};
use super::table_formats::{names_below, refuse_versioned_tables};
use super::{Entry, Object, Remote};
use crate::credentials::CredentialSource;
use crate::error::{Error, Result, quoted};

const MIN_PART_BYTES: u64 = 8 << 20;
/// S3's limit for one upload.
const MAX_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 4;
/// One page of a listing.
const NAMES_LOOKED_AT: usize = 1000;

pub(super) struct S3 {
    runtime: Arc<Runtime>,
    store: Arc<AmazonS3>,
    bucket: String,
    key: String,
}

impl S3 {
    /// `path` is `bucket/key`.
    pub fn connect(path: &str, credentials: Option<&CredentialSource>, runtime: Arc<Runtime>) -> Result<Self> {
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let store = Arc::new(runtime.block_on(configure(bucket, credentials))?);
        Ok(Self { runtime, store, bucket: bucket.to_owned(), key: key.to_owned() })
    }

    /// `listed` has all keys below `root`.
    fn names_in(&self, folder: &str, root: &str, listed: &BTreeSet<String>) -> Result<Option<Vec<String>>> {
        if root.is_empty() || folder.starts_with(&format!("{}/", root.trim_end_matches('/'))) {
            return Ok(names_below(listed, folder));
        }
        let first = self.store.list(Some(&parse(folder)?)).take(NAMES_LOOKED_AT);
        let name = |meta: ObjectMeta| meta.location.filename().unwrap_or_default().to_owned();
        match self.runtime.block_on(first.map_ok(name).try_collect::<Vec<_>>()) {
            Ok(names) => Ok((!names.is_empty()).then_some(names)),
            // A policy often grants only the data's own prefix.
            Err(cause) if is_denied(&cause) => Ok(None),
            Err(cause) => Err(unreadable(cause)),
        }
    }

    fn object(&self, meta: ObjectMeta) -> Box<dyn Object> {
        let (store, size) = (self.store.clone(), meta.size);
        let fetch = move |range| {
            // The tag makes an object that is replaced half way an error, not a mixture of two versions.
            let options = GetOptions::new().with_range(Some(range)).with_if_match(meta.e_tag.clone());
            let (store, location) = (store.clone(), meta.location.clone());
            async move { Ok(store.get_opts(&location, options).await?.bytes().await?) }.boxed()
        };
        Box::new(RemoteFile { runtime: self.runtime.clone(), size, fetch: Arc::new(fetch) })
    }
}

impl Remote for S3 {
    fn join(&self, path: &str) -> Box<dyn Remote> {
        let (runtime, store, bucket) = (self.runtime.clone(), self.store.clone(), self.bucket.clone());
        Box::new(Self { runtime, store, bucket, key: format!("{}/{path}", self.key.trim_end_matches('/')) })
    }

    fn list_all(&self, limit: usize) -> Result<Vec<Entry>> {
        let mut objects = self.runtime.block_on(async {
            match head(&self.store, &self.key).await? {
                Some(file) => Ok(vec![file]),
                None => self.store.list(Some(&parse(&self.key)?)).take(limit).try_collect().await.map_err(unreadable),
            }
        })?;
        // Consoles and EMRFS mark a folder with an empty object, whose key object_store cuts its slash from.
        let keys = BTreeSet::from_iter(objects.iter().map(|meta| meta.location.to_string()));
        let is_folder = |key: String| keys.range(key.clone()..).next().is_some_and(|next| next.starts_with(&key));
        objects.retain(|ObjectMeta { location, size, .. }| {
            *size > 0 || !(is_folder(format!("{location}/")) || location.as_ref().ends_with("_$folder$"))
        });
        let root = self.key.trim_end_matches('/').len();
        let entries = objects.into_iter().map(|meta| Entry {
            name: format!("s3://{}/{}", self.bucket, meta.location),
            below: meta.location.as_ref().get(root..).unwrap_or_default().trim_start_matches('/').to_owned(),
            object: self.object(meta),
        });
        Ok(entries.collect())
    }

    fn delete(&self) -> Result<()> {
        self.runtime.block_on(self.store.delete(&parse(&self.key)?)).map_err(unwritable)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let Selection { root, objects, listed } = self.runtime.block_on(select(&self.store, &self.key))?;
        if let Some(listed) = &listed {
            let files = objects.iter().map(|meta| meta.location.as_ref());
            refuse_versioned_tables(files, |folder| self.names_in(folder, root, listed))?;
        }
        let entries = objects.into_iter().map(|meta| Entry {
            name: format!("s3://{}/{}", self.bucket, meta.location),
            below: meta.location.as_ref().get(root.len()..).unwrap_or_default().to_owned(),
            object: self.object(meta),
        });
        Ok(entries.collect())
    }

    fn find(&self) -> Result<Option<Box<dyn Object>>> {
        match self.runtime.block_on(self.store.head(&parse(&self.key)?)) {
            Ok(meta) => Ok(Some(self.object(meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(unreadable(cause)),
        }
    }

    /// Starting an upload takes the same right as finishing one, and shows nothing to readers.
    fn check_writable(&self) -> Result<()> {
        let mut upload = self.runtime.block_on(self.store.put_multipart(&parse(&self.key)?)).map_err(unwritable)?;
        // Aborting takes another right, and an upload without parts stores nothing.
        let _ = self.runtime.block_on(upload.abort());
        Ok(())
    }

    fn upload(&self, content: fs::File, size: u64) -> Result<()> {
        let (key, part_bytes) = (parse(&self.key)?, size.div_ceil(MAX_PARTS).max(MIN_PART_BYTES));
        let next_part = || {
            let mut part = Vec::new();
            (&content).take(part_bytes).read_to_end(&mut part).map_err(Error::from_cause).map(|_| part.into())
        };
        self.runtime.block_on(async {
            if size <= part_bytes {
                return self.store.put(&key, next_part()?).await.map(drop).map_err(unwritable);
            }
            let mut upload = self.store.put_multipart(&key).await.map_err(unwritable)?;
            let parts = futures::stream::iter(0..size.div_ceil(part_bytes)).map(|_| {
                let request = next_part().map(|part| upload.put_part(part));
                async { request?.await.map_err(unwritable) }
            });
            if let Err(error) = parts.buffer_unordered(PARTS_IN_FLIGHT).try_collect::<()>().await {
                let _ = upload.abort().await;
                return Err(error);
            }
            upload.complete().await.map(drop).map_err(unwritable)
        })
    }
}

async fn configure(bucket: &str, credentials: Option<&CredentialSource>) -> Result<AmazonS3> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(RetryConfig {
        max_retries: 6,
        retry_timeout: Duration::from_secs(120),
        ..RetryConfig::default()
    });
    let trusting = trusting_ca_bundle()?;
    if let Some(options) = &trusting {
        builder = builder.with_client_options(options.clone());
    }
    let first_of = |keys: &[Key]| keys.iter().find_map(|key| builder.get_config_value(key));
    let endpoint = first_of(&[Key::S3Endpoint, Key::Endpoint]);
    let identity = first_of(&[
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ]);
    if let Some(source) = credentials {
        builder = builder.with_credentials(Arc::new(HostCredentials(source.clone())));
    } else if identity.is_none() && env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|v| v.eq_ignore_ascii_case("true"))
    {
        // object_store does not know this switch, and would ask the metadata service regardless.
        return Err(Error::new(
            "there are no AWS credentials, and AWS_EC2_METADATA_DISABLED rules out the instance role",
        )
        .help("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    let path_style = path_style()?;
    if let Some(path_style) = path_style {
        builder = builder.with_virtual_hosted_style_request(!path_style);
    }
    if let Some(endpoint) = endpoint {
        if !reqwest::Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(Error::new(format!("the S3 endpoint {} is not a URL", quoted(&endpoint)))
                .help("set AWS_ENDPOINT_URL to one such as https://store.example:9000"));
        }
        if path_style == Some(false) {
            builder = builder.with_config(Key::S3Endpoint, endpoint.replacen("://", &format!("://{bucket}."), 1));
        }
        builder = builder.with_allow_http(true);
    } else {
        // Where the global endpoint is out of reach, as in some VPCs, the configured region stands.
        let options = trusting.unwrap_or_default().with_timeout(Duration::from_secs(5));
        if let Ok(region) = resolve_bucket_region(bucket, &options).await {
            builder = builder.with_region(region);
        }
    }
    builder.build().map_err(unreadable)
}

fn trusting_ca_bundle() -> Result<Option<ClientOptions>> {
    let Some(path) = env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) else { return Ok(None) };
    let unusable = |cause: &dyn fmt::Display| {
        Error::new(format!("AWS_CA_BUNDLE names {}: {cause}", path.display())).help("name a file of PEM certificates")
    };
    let pem = fs::read(&path).map_err(|cause| unusable(&cause))?;
    let certificates = Certificate::from_pem_bundle(&pem).map_err(|cause| unusable(&cause))?;
    if certificates.is_empty() {
        return Err(unusable(&"it holds no certificate"));
    }
    Ok(Some(certificates.into_iter().fold(ClientOptions::new(), ClientOptions::with_root_certificate)))
}

fn path_style() -> Result<Option<bool>> {
    let choice = env::var("GPUPLAN_S3_PATH_STYLE").ok().filter(|choice| !choice.is_empty());
    let invalid = |choice: &str| {
        Error::new(format!("GPUPLAN_S3_PATH_STYLE is {}", quoted(choice))).help("set it to true or false")
    };
    choice.map(|choice| choice.parse().map_err(|_| invalid(&choice))).transpose()
}

/// The objects that a key names.
struct Selection<'a> {
    /// The prefix below which their folders are partitions.
    root: &'a str,
    objects: Vec<ObjectMeta>,
    /// Every key below it, unless one object was named.
    listed: Option<BTreeSet<String>>,
}

async fn head(store: &AmazonS3, key: &str) -> Result<Option<ObjectMeta>> {
    if key.is_empty() || key.ends_with('/') {
        return Ok(None);
    }
    match store.head(&parse(key)?).await {
        Ok(meta) => Ok(Some(meta)),
        // A policy that grants `folder/*` denies this look at `folder`.
        Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => Ok(None),
        Err(cause) => Err(unreadable(cause)),
    }
}

async fn select<'a>(store: &AmazonS3, key: &'a str) -> Result<Selection<'a>> {
    if let Some(meta) = head(store, key).await? {
        return Ok(Selection { root: key, objects: vec![meta], listed: None });
    }
    let list = async |root: &'a str| -> Result<Selection<'a>> {
        let mut objects: Vec<ObjectMeta> = store.list(Some(&parse(root)?)).try_collect().await.map_err(unreadable)?;
        let listed = Some(objects.iter().map(|meta| meta.location.to_string()).collect());
        objects.retain(|meta| {
            !meta.location.as_ref().get(root.len()..).unwrap_or_default().split('/').any(is_bookkeeping)
        });
        Ok(Selection { root, objects, listed })
    };
    let in_folder = list(key).await?;
    let Some(root) = literal_folders(key).filter(|_| in_folder.objects.is_empty()) else { return Ok(in_folder) };

    let (glob, mut selection) = (Glob::new(key)?, list(root).await?);
    selection.objects.retain(|meta| glob.selects(meta.location.as_ref()));
    Ok(selection)
}

/// object_store gives a listing's failures no kind.
fn is_denied(cause: &object_store::Error) -> bool {
    matches!(cause, object_store::Error::PermissionDenied { .. }) || cause.to_string().contains("403 Forbidden")
}

fn parse(key: &str) -> Result<Path> {
    Path::parse(key).map_err(Error::from_cause)
}

fn unreadable(cause: object_store::Error) -> Error {
    Error::from_cause(cause)
        .help("check the bucket's name, the endpoint, and that the credentials may list and read it")
}

fn unwritable(cause: object_store::Error) -> Error {
    Error::from_cause(cause).help("check the bucket's name, the endpoint, and that the credentials may write to it")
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
