//! An output's name decides its format.

use std::path::Path;

use crate::error::{Error, Result, quoted};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ModelFormat {
    Json,
    Ubjson,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum TableFormat {
    Text { delimiter: u8, compression: Option<Compression> },
    Parquet,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

impl ModelFormat {
    pub fn of(path: &Path) -> Result<Self> {
        match &*extension(path) {
            // XGBoost tells by the content what these hold.
            "" | "json" | "model" | "bst" | "xgb" | "bin" => Ok(Self::Json),
            "ubj" => Ok(Self::Ubjson),
            other => Err(unknown(other, "a model").help("end the name in .json or .ubj")),
        }
    }
}

impl TableFormat {
    pub fn of(path: &Path) -> Result<Self> {
        let (inner, compression) = match &*extension(path) {
            "gz" => (path.with_extension(""), Some(Compression::Gzip)),
            "zst" => (path.with_extension(""), Some(Compression::Zstd)),
            _ => (path.to_owned(), None),
        };
        match &*extension(&inner) {
            "" | "csv" | "txt" | "out" => Ok(Self::Text { delimiter: b',', compression }),
            "tsv" => Ok(Self::Text { delimiter: b'\t', compression }),
            "parquet" if compression.is_none() => Ok(Self::Parquet),
            _ => Err(unknown(&extension(path), "predictions")
                .help("end the name in .csv or .tsv, with or without .gz or .zst, or in .parquet")),
        }
    }
}

/// The extension that a model's file at `name` gets its format from. It fails as `--model` does.
pub fn model_extension(name: &str) -> Result<&'static str, Error> {
    ModelFormat::of(Path::new(name)).map(|format| if format == ModelFormat::Json { "json" } else { "ubj" })
}

/// The same for predictions and `--out`.
pub fn predictions_extension(name: &str) -> Result<&'static str, Error> {
    let TableFormat::Text { delimiter, compression } = TableFormat::of(Path::new(name))? else { return Ok("parquet") };
    let extensions = if delimiter == b',' { ["csv", "csv.gz", "csv.zst"] } else { ["tsv", "tsv.gz", "tsv.zst"] };
    Ok(extensions[compression.map_or(0, |compression| 1 + compression as usize)])
}

/// In lower case. What follows the point in `model-v1.2` or `run.2024-01` is none.
fn extension(path: &Path) -> String {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if ending.starts_with(char::is_alphabetic) && ending.chars().all(char::is_alphanumeric) {
        ending
    } else {
        String::new()
    }
}

fn unknown(extension: &str, what: &str) -> Error {
    Error::new(format!("{} is no format that {what} can be written in", quoted(&format!(".{extension}"))))
}
