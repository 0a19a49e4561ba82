//! One file of a table, and what its first bytes say that it holds.

use std::io::{BufReader, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::storage::{Entry, Object, Stream};

/// Once unpacked.
const MAX_TEXT_BYTES: u64 = 2 << 30;

pub(super) struct Part {
    pub name: Arc<str>,
    pub object: Arc<dyn Object>,
    /// The `key=value` folders above the file.
    pub partitions: Vec<(String, String)>,
}

pub(super) enum Content {
    Parquet,
    Text {
        /// Decompressed, and in UTF-8 if a byte-order mark named another encoding.
        stream: Stream,
        /// Where in the file it starts, if it is the file's own bytes.
        offset: Option<u64>,
    },
}

impl From<Entry> for Part {
    fn from(Entry { name, below, object }: Entry) -> Self {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = below.rsplit_once('/').map_or("", |(folders, _)| folders);
        let partitions = (folders.split('/').filter_map(|folder| folder.split_once('=')))
            .map(|(key, value)| (decode(key), decode(if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { value })));
        Self { name: name.into(), object: object.into(), partitions: partitions.collect() }
    }
}

impl Part {
    pub fn partition_value(&self, column: &str) -> Option<&str> {
        self.partitions.iter().find(|(key, _)| key == column).map(|(_, value)| value.as_str())
    }

    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.object.read_range(range).map_err(|cause| Error::reading(&self.name, cause))
    }

    /// Tells the format by the first bytes, since names often do not.
    pub fn open(&self) -> Result<Content> {
        let failed = |cause| Error::reading(&self.name, cause);
        let mut stream = self.object.stream(0..self.object.size()).map_err(failed)?;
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
        let offset = match magic[..] {
            [0xef, 0xbb, 0xbf, ..] => Some(3),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => None,
            _ => Some(0),
        };
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        Ok(Content::Text { stream: Box::new(decoder.utf8_passthru(true).strip_bom(true).build(bytes)), offset })
    }
}

/// Reads one whole file, which `entries` must be.
pub(crate) fn read_entry(location: &str, entries: Vec<Entry>) -> Result<Vec<u8>> {
    let [entry] = <[Entry; 1]>::try_from(entries)
        .map_err(|entries| Error::new(format!("{location} names {} files", entries.len())).help("give exactly one"))?;
    let Content::Text { stream, .. } = Part::from(entry).open()? else {
        return Err(Error::new(format!("{location} is a Parquet file")).help("give a model here"));
    };
    let mut text = Vec::new();
    stream.take(MAX_TEXT_BYTES + 1).read_to_end(&mut text).map_err(|cause| Error::reading(location, cause))?;
    if text.len() as u64 > MAX_TEXT_BYTES {
        return Err(Error::new(format!("{location} holds over 2 GiB")).help("give a smaller model"));
    }
    Ok(text)
}
