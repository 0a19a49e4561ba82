//! Reads a file of the user's as text, within a limit.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const MAX_BYTES: u64 = 1 << 20;

pub struct Pasted {
    pub name: String,
    pub text: String,
    /// Where else to look for the files that it names.
    pub folder: PathBuf,
}

impl Pasted {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, text) = match path == Path::new("-") {
            true => ("standard input".to_owned(), decode(std::io::stdin())),
            false => (path.display().to_string(), read(path)),
        };
        let text = text.with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, text, folder: path.parent().map(Path::to_owned).unwrap_or_default() })
    }
}

pub fn read(path: &Path) -> Result<String> {
    decode(File::open(path)?)
}

fn decode(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB: keep only the commands");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "it is not UTF-8 text: save it as plain text, in UTF-8");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
