//! Finds the files that a path, glob or folder names, and opens them.

mod local;
mod s3;

use std::io::{self, BufReader, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::credentials::CredentialSource;
use crate::error::{Error, Result};

pub(super) type Stream = Box<dyn Read + Send>;

/// A file's bytes, wherever they are.
pub(super) trait Object: Send + Sync {
    fn size(&self) -> u64;
    fn stream(&self) -> io::Result<Stream>;
    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes>;
}

/// One file of a table.
pub(super) struct Part {
    pub name: Arc<str>,
    pub object: Box<dyn Object>,
    /// The `key=value` folders above the file.
    pub partitions: Vec<(String, String)>,
}

pub(super) enum Content {
    Parquet,
    /// Decompressed, and in UTF-8 if a byte-order mark named another encoding.
    Text(Stream),
}

/// The local file system and S3.
pub(crate) struct Storage {
    s3: s3::S3,
}

impl Storage {
    pub fn new(credentials: Option<CredentialSource>) -> Self {
        Self { s3: s3::S3::new(credentials) }
    }

    /// The data files at `location`, sorted by name.
    pub(super) fn list(&self, location: &str) -> Result<Vec<Part>> {
        let mut parts = match location.split_once("://") {
            Some(("s3" | "s3a" | "s3n", path)) => self.s3.list(path),
            Some(("file", path)) => local::list(path),
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Err(Error::new(format!("{scheme}:// is not supported")).help("use a local path or an s3:// URI"))
            }
            _ => local::list(location),
        }
        .map_err(|error| error.at(format_args!("cannot read {location}")))?;
        if parts.is_empty() {
            return Err(Error::new(format!("found no file at {location}"))
                .help("give a file, a folder or a glob; in a folder, names that start with `_` or `.` are skipped"));
        }
        parts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(parts)
    }

    /// Reads one whole file.
    pub fn read_text(&self, location: &str) -> Result<Vec<u8>> {
        let parts = self.list(location)?;
        let [part] = &parts[..] else {
            return Err(Error::new(format!("{location} names {} files", parts.len())).help("give exactly one"));
        };
        let Content::Text(mut stream) = part.open()? else {
            return Err(Error::new(format!("{location} is a Parquet file")).help("give a JSON file here"));
        };
        let mut text = Vec::new();
        stream.read_to_end(&mut text).map_err(|cause| Error::reading(location, cause))?;
        Ok(text)
    }
}

impl Part {
    /// `below` is the file's path from the folder that the user named.
    fn new(name: String, below: &str, object: impl Object + 'static) -> Self {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = below.rsplit_once('/').map_or("", |(folders, _)| folders);
        let partitions = (folders.split('/').filter_map(|folder| folder.split_once('=')))
            .map(|(key, value)| (decode(key), decode(if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value })));
        Self { name: name.into(), object: Box::new(object), partitions: partitions.collect() }
    }

    pub fn partition_value(&self, column: &str) -> Option<&str> {
        self.partitions.iter().find(|(key, _)| key == column).map(|(_, value)| value.as_str())
    }

    /// Tells the format by the first bytes, since names often do not.
    pub fn open(&self) -> Result<Content> {
        let failed = |cause| Error::reading(&self.name, cause);
        let mut stream = self.object.stream().map_err(failed)?;
        let mut magic = Vec::new();
        stream.by_ref().take(5).read_to_end(&mut magic).map_err(failed)?;
        let whole = Cursor::new(magic.clone()).chain(stream);
        let unsupported = |format| {
            Err(Error::new(format!("{} is {format}", self.name))
                .help("save it as CSV or TSV (plain, gzip or zstd), or as Parquet"))
        };
        let bytes: Stream = match magic[..] {
            [b'P', b'A', b'R', b'1', next] if !next.is_ascii_graphic() && next != b'\t' => return Ok(Content::Parquet),
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::new(whole))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(whole).map_err(failed)?),
            [b'P', b'K', 3, 4, ..] => return unsupported("a zip archive or a spreadsheet"),
            [b'B', b'Z', b'h', _, b'1'] | [0xfd, b'7', b'z', b'X', b'Z'] => return unsupported("a bzip2 or xz file"),
            _ => Box::new(whole),
        };
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        Ok(Content::Text(Box::new(decoder.utf8_passthru(true).strip_bom(true).build(bytes))))
    }
}

/// Whether a name inside a folder is a writer's bookkeeping, such as `_SUCCESS` or `.part-0.crc`.
fn is_bookkeeping(name: &str) -> Result<bool> {
    if name == "_delta_log" {
        return Err(Error::new("it is a Delta table, whose folder also holds deleted rows")
            .help("export its current version as plain Parquet"));
    }
    Ok(name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("_$folder$"))
}

/// The folders of `pattern` before its first wildcard, with their final slash; `None` if it has no wildcard.
fn literal_folders(pattern: &str) -> Option<&str> {
    let literal = &pattern[..pattern.find(['*', '?', '['])?];
    Some(&literal[..literal.rfind('/').map_or(0, |slash| slash + 1)])
}

fn invalid_glob(cause: glob::PatternError) -> Error {
    Error::new(format!("no such file, and not a valid glob ({})", cause.msg))
}
