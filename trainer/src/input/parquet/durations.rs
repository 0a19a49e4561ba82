//! Parquet has no type for a duration. pandas and Polars store an integer, and its unit in Arrow's schema.

use std::collections::HashMap;
use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::file::metadata::FileMetaData;
use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef};

use crate::error::{Error, Result, quoted};

const SCHEMA_KEY: &str = "ARROW:schema";
/// Comes before a message's length, since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// The nanoseconds in a unit of each column of durations.
#[derive(Clone, Default)]
pub(in crate::input) struct DurationUnits(HashMap<String, i64>);

impl DurationUnits {
    pub(super) fn read(file: &FileMetaData) -> Self {
        Self(units(file).unwrap_or_default())
    }

    pub(super) fn of(&self, column: &str) -> Option<i64> {
        self.0.get(column.trim_ascii()).copied()
    }

    /// For a column that is read as the numbers that are stored. `other` are those of `source`.
    pub fn check_same(&self, column: &str, other: &Self, source: impl Display) -> Result<()> {
        if self.of(column) == other.of(column) {
            return Ok(());
        }
        Err(Error::new(format!(
            "{source} stores the durations of {} in another unit than earlier data",
            quoted(column)
        ))
        .help("write that column with one type everywhere, such as a number of seconds"))
    }
}

/// `None` if the file has no such schema.
fn units(file: &FileMetaData) -> Option<HashMap<String, i64>> {
    let entry = file.key_value_metadata()?.iter().find(|entry| entry.key == SCHEMA_KEY)?;
    let bytes = BASE64_STANDARD.decode(entry.value.as_ref()?).ok()?;
    let (_length, message) = bytes.strip_prefix(&CONTINUATION).unwrap_or(&bytes).split_first_chunk::<4>()?;
    let MessageHeaderRef::Schema(schema) = MessageRef::read_as_root(message).ok()?.header().ok()?? else { return None };
    Some(schema.fields().ok()??.iter().filter_map(|field| unit(field.ok()?)).collect())
}

fn unit(field: FieldRef<'_>) -> Option<(String, i64)> {
    let TypeRef::Duration(duration) = field.type_().ok()?? else { return None };
    let nanoseconds = match duration.unit().ok()? {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Some((field.name().ok()??.trim_ascii().to_owned(), nanoseconds))
}
