use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A file or a folder, in S3 or on this machine. It never ends in a slash, so equal places are spelled alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Location {
    S3 { bucket: String, key: String },
    Disk { path: String },
}

impl Location {
    /// Reads what a user wrote: an S3 URI, or a path that may be relative to `folder`.
    pub fn resolve(written: &str, folder: &Path) -> Result<Self, String> {
        if scheme(written).is_some() {
            return written.parse();
        }
        let path = match (written.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(written),
        };
        Self::on_disk(&path)
    }

    pub fn on_disk(path: &Path) -> Result<Self, String> {
        let mut tidy = PathBuf::new();
        for component in path.components() {
            // Stepping back out of a link does not lead to the link's own folder.
            if component == Component::ParentDir && !tidy.is_symlink() && tidy.file_name().is_some() {
                tidy.pop();
            } else {
                tidy.push(component);
            }
        }
        let path = tidy.to_str().ok_or_else(|| format!("the path {} is not UTF-8", tidy.display()))?;
        Ok(Self::Disk { path: path.to_owned() })
    }

    pub fn bucket(&self) -> Option<&str> {
        match self {
            Self::S3 { bucket, .. } => Some(bucket),
            Self::Disk { .. } => None,
        }
    }

    /// The key within the bucket, or the absolute path.
    pub fn key(&self) -> &str {
        match self {
            Self::S3 { key, .. } | Self::Disk { path: key } => key,
        }
    }

    pub fn file_name(&self) -> &str {
        self.key().rsplit('/').next().unwrap_or_default()
    }

    /// An empty `relative` stands for the location itself.
    pub fn join(&self, relative: impl AsRef<str>) -> Self {
        let mut joined = self.clone();
        let (Self::S3 { key, .. } | Self::Disk { path: key }) = &mut joined;
        if !relative.as_ref().is_empty() && !key.is_empty() && !key.ends_with('/') {
            key.push('/');
        }
        key.push_str(relative.as_ref());
        joined
    }

    pub fn is_within(&self, outer: &Self) -> bool {
        self.path_below(outer).is_some()
    }

    pub fn path_below(&self, outer: &Self) -> Option<&Path> {
        Path::new(self.key()).strip_prefix(outer.key()).ok().filter(|_| self.bucket() == outer.bucket())
    }
}

/// The `hdfs` of `hdfs:/data`, if `text` is a URI.
pub fn scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once(":/")?;
    (scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(scheme)
}

/// Whether Hadoop, which reads paths as globs and URIs, takes `character` literally.
pub fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-=+@/".contains(character)
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with('/') {
            return Ok(Self::Disk { path: text.to_owned() });
        }
        let rest = text.split_once("://").filter(|(scheme, _)| matches!(&*scheme.to_lowercase(), "s3" | "s3a" | "s3n"));
        let (_, rest) = rest.ok_or_else(|| format!("`{text}` is neither a path nor s3://bucket/prefix"))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_bucket = (3..=63).contains(&bucket.len())
            && bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'))
            && bucket.trim_matches(['.', '-']) == bucket;
        if !is_bucket {
            return Err(format!("`{bucket}` is not a bucket's name: 3 to 63 lower-case letters, digits, `.` and `-`"));
        }
        let key = key.trim_end_matches('/');
        if !key.is_empty() && key.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(format!("`{text}` has an empty, `.` or `..` part"));
        }
        Ok(Self::S3 { bucket: bucket.to_owned(), key: key.to_owned() })
    }
}

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::S3 { bucket, key } if key.is_empty() => write!(formatter, "s3://{bucket}"),
            Self::S3 { bucket, key } => write!(formatter, "s3://{bucket}/{key}"),
            Self::Disk { path } => formatter.write_str(path),
        }
    }
}
