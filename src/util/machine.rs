//! This machine, and who is using it.

use std::path::PathBuf;

use anyhow::{Context, Result};

pub fn cache_folder() -> Result<PathBuf> {
    Ok(std::env::home_dir().context("HOME is not set")?.join(".cache/gpuplan"))
}

pub fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// Who is running gpuplan, as claims and the lock name them.
pub fn operator() -> String {
    std::env::var("USER").map_or_else(|_| host(), |user| format!("{user}@{}", host()))
}
