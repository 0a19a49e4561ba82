//! The Parquet library trusts some of a file's figures, and recurses or allocates by them. These check them first.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

const MAX_FOOTER_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 100;
// Thrift's numbers for `FileMetaData.schema` and `SchemaElement.num_children`.
const SCHEMA_FIELD: u64 = 2;
const CHILDREN_FIELD: u64 = 5;

fn refuse(reason: &str) -> ParquetError {
    ParquetError::General(reason.to_owned())
}

thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread will come back as an error, so that a program's panic hook need not print it.
pub fn is_panic_handled() -> bool {
    IS_DECODING.get()
}

/// Its decoders index by what a page says, so a damaged one can make them panic. That becomes an error.
pub(super) fn caught<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_decoding = IS_DECODING.replace(true);
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    decoded.unwrap_or_else(|_| Err(refuse("it is damaged")))
}

/// `tail` is the end of a file. It passes if it does not hold the whole footer yet.
pub(super) fn check_footer(tail: &[u8]) -> Result<()> {
    let Some((rest, &[a, b, c, d, b'P', b'A', b'R', b'1'])) = tail.split_last_chunk::<8>() else { return Ok(()) };
    let length = u32::from_le_bytes([a, b, c, d]) as usize;
    if length > MAX_FOOTER_BYTES {
        return Err(refuse("its footer has over 256 MiB"));
    }
    let Some(start) = rest.len().checked_sub(length) else { return Ok(()) };
    let children = Thrift(&rest[start..]).children().ok_or_else(|| refuse("its footer is damaged"))?;
    // For each open group, the fields that are still to come.
    let mut open: Vec<u64> = Vec::new();
    for &count in &children {
        while open.pop_if(|left| *left == 0).is_some() {}
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        open.push(count);
        if count >= children.len() as u64 {
            return Err(refuse("a group has more fields than the whole schema"));
        } else if open.len() > MAX_DEPTH {
            return Err(refuse("its schema is nested more than 100 deep"));
        }
    }
    Ok(())
}

/// What is left to read, in Thrift's compact protocol.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    /// The number of children of each of the schema's elements.
    fn children(&mut self) -> Option<Vec<u64>> {
        let mut id = 0;
        while let kind @ 1.. = self.field(&mut id)?
            && id != SCHEMA_FIELD
        {
            self.skip(kind, 0)?;
        }
        (0..self.list()?.0).map(|_| self.element()).collect()
    }

    fn element(&mut self) -> Option<u64> {
        let (mut id, mut children) = (0, 0);
        while let kind @ 1.. = self.field(&mut id)? {
            if id == CHILDREN_FIELD { children = self.varint()? / 2 } else { self.skip(kind, 0)? }
        }
        Some(children)
    }

    fn varint(&mut self) -> Option<u64> {
        let bytes = self.0.split_off(..=self.0.iter().take(10).position(|byte| byte & 0x80 == 0)?)?;
        Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }

    /// Returns the field's type, which is 0 at the end of a structure.
    fn field(&mut self, id: &mut u64) -> Option<u8> {
        let header = *self.0.split_off_first()?;
        if header & 0xf != 0 {
            *id = if header >> 4 == 0 { self.varint()? / 2 } else { id.checked_add((header >> 4).into())? };
        }
        Some(header & 0xf)
    }

    /// The number of items, and their type.
    fn list(&mut self) -> Option<(u64, u8)> {
        let header = *self.0.split_off_first()?;
        Some((if header >> 4 == 0xf { self.varint()? } else { (header >> 4).into() }, header & 0xf))
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        let bytes = match kind {
            _ if depth > MAX_DEPTH => return None,
            1 | 2 => 0,
            3 => 1,
            4..=6 => return self.varint().map(drop),
            7 => 8,
            8 => usize::try_from(self.varint()?).ok()?,
            // In a list, a truth value takes a byte.
            9 | 10 => {
                return self
                    .list()
                    .and_then(|(count, kind)| (0..count).try_for_each(|_| self.skip(kind.max(3), depth + 1)));
            }
            12 => {
                while let kind @ 1.. = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                0
            }
            _ => return None,
        };
        self.0.split_off(..bytes).map(drop)
    }
}

/// Refuses a dictionary that claims more values than it has room for.
pub(super) struct CheckedPages<R>(pub R);

impl<R: PageReader> PageReader for CheckedPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.0.get_next_page()? {
            Some(Page::DictionaryPage { buf, num_values, .. }) if num_values as usize > 8 * buf.len() => {
                Err(refuse("a dictionary has more values than bytes"))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

impl<R: PageReader> Iterator for CheckedPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
