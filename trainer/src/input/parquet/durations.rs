//! Parquet has no type for a duration. pandas and Polars store an integer, and its unit in Arrow's schema.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::file::metadata::FileMetaData;
use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{FieldRef, MessageHeaderRef, MessageRef, TimeUnit, TypeRef};

const SCHEMA_KEY: &str = "ARROW:schema";
/// Comes before a message's length, since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// The nanoseconds in a unit of each column of durations. `None` if the file has no such schema.
pub(super) fn units(file: &FileMetaData) -> Option<HashMap<String, i64>> {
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
    Some((field.name().ok()??.to_owned(), nanoseconds))
}
