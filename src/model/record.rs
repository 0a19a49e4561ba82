//! The envelope of everything that gpuplan stores as JSON.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// A stored format. Once released, every later release must open it: `tests/samples` keeps one of each.
pub trait Record: Serialize + DeserializeOwned {
    const FORMAT_VERSION: u32;

    fn encode(&self) -> Bytes {
        let envelope = Envelope { format_version: Self::FORMAT_VERSION, body: self };
        let mut json = serde_json::to_vec_pretty(&envelope).expect("records have only text keys");
        json.push(b'\n');
        json.into()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "it is damaged: restore it, or delete it";
        let Header { format_version } = serde_json::from_slice(bytes).context(DAMAGED)?;
        ensure!(format_version <= Self::FORMAT_VERSION, "it has the newer format {format_version}: upgrade gpuplan");
        serde_json::from_slice(bytes).context(DAMAGED)
    }
}

/// Reads a field that becomes part of a path, a URL or a command. Anyone who can write to the store could have set it.
pub fn plain_name<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let name = String::deserialize(field)?;
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain { Ok(name) } else { Err(serde::de::Error::custom(format_args!("{name:?} is not a name"))) }
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    format_version: u32,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format_version: u32,
}
