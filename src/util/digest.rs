use std::io::{BufRead, BufReader, Read, Write};
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

pub const LABEL: &str = "sha256:";

/// A SHA-256, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Sha256::new_with_prefix(bytes).into()
    }

    /// The digest of a value's compact JSON. Maps must be sorted for it to be stable.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("digested values have only text keys"))
    }

    /// Enough to tell digests apart where people read them.
    pub fn short(&self) -> &str {
        self.prefix(12)
    }

    /// 128 bits: enough to stand for the whole digest in a path or a tag.
    pub fn half(&self) -> &str {
        self.prefix(32)
    }

    /// As plans and run keys show it.
    pub fn labelled(&self) -> String {
        format!("{LABEL}{self}")
    }

    fn prefix(&self, digits: usize) -> &str {
        self.0.get(..digits).unwrap_or(&self.0)
    }
}

impl From<Sha256> for Digest {
    fn from(hasher: Sha256) -> Self {
        Self(hex::encode(hasher.finalize()))
    }
}

impl From<String> for Digest {
    fn from(hexadecimal: String) -> Self {
        Self(hexadecimal)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Returns the digest and the length of what was copied.
pub fn copy_and_digest(source: impl Read, mut sink: impl Write) -> io::Result<(Digest, u64)> {
    let mut source = BufReader::with_capacity(1 << 18, source);
    let mut hasher = Sha256::new();
    let mut length = 0;
    loop {
        let chunk = source.fill_buf()?;
        if chunk.is_empty() {
            return Ok((hasher.into(), length));
        }
        hasher.update(chunk);
        sink.write_all(chunk)?;
        let taken = chunk.len();
        length += taken as u64;
        source.consume(taken);
    }
}
