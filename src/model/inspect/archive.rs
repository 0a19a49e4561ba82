//! A zip file's directory, and single entries from it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipArchiveEntryWayfinder};

/// Far more than any class or manifest, and little enough to make a zip bomb harmless.
const MAX_ENTRY_BYTES: u64 = 64 << 20;
/// The end record, and the longest comment that may follow it.
const MAX_TRAILER_BYTES: u64 = 22 + u16::MAX as u64;

pub struct Archive(ZipArchive<FileReader>);

#[derive(Clone, Copy)]
pub struct Entry(ZipArchiveEntryWayfinder, CompressionMethod);

impl Archive {
    pub fn open(file: &Path) -> Result<Self> {
        let locator = ZipArchive::with_max_search_space(MAX_TRAILER_BYTES);
        let located = locator.locate_in_file(File::open(file)?, &mut vec![0; RECOMMENDED_BUFFER_SIZE]);
        located.ok().map(Self).context("it is not a zip archive, or it is truncated")
    }

    pub fn for_each(&self, mut visit: impl FnMut(&[u8], Entry)) -> Result<()> {
        let never = |name: &[u8], entry| {
            visit(name, entry);
            false
        };
        self.find(never).map(drop)
    }

    /// Keeps no index, because a fat jar has some hundred thousand entries.
    pub fn find(&self, mut is_wanted: impl FnMut(&[u8], Entry) -> bool) -> Result<Option<Entry>> {
        let mut buffer = vec![0; 4 * RECOMMENDED_BUFFER_SIZE];
        let mut entries = self.0.entries(&mut buffer);
        while let Some(record) = entries.next_entry().context("its directory is damaged")? {
            let entry = Entry(record.wayfinder(), record.compression_method());
            if is_wanted(record.file_path().as_ref(), entry) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    pub fn read(&self, Entry(place, method): Entry) -> Result<Vec<u8>> {
        let entry = self.0.get_entry(place)?;
        let content: Box<dyn Read> = match method {
            CompressionMethod::STORE => Box::new(entry.reader()),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
            other => bail!("Java cannot unpack {other}"),
        };
        let mut bytes = Vec::new();
        content.take(MAX_ENTRY_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
