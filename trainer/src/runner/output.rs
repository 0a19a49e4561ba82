//! Saves what the workers have left in their output folders, as one folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use walkdir::WalkDir;

use super::ending::Halt;
use super::gang::{Gang, OnSigterm};
use super::inputs::each;
use crate::error::{Error, Result, listed};
use crate::storage::Folder;

/// On top of each request's own retries. The work is done, and losing it would cost the whole job.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(10), Duration::from_secs(60)];

/// Files that the store does not take go to `unsent`, if there is such a folder. Whoever gives one also empties the
/// store's between tries.
///
/// Returns a note, if several workers have written a file of the same name.
pub(super) fn save(
    gang: &Gang<'_>,
    folder: &Path,
    store: &Arc<Folder>,
    unsent: Option<PathBuf>,
) -> Result<Option<String>, Halt> {
    const TASK: &str = "save its output";
    let folder = folder.to_owned();
    let mut own = gang.step(TASK, OnSigterm::GoOn, move || files_in(&folder))?;
    let all = gang.meet(Vec::from_iter(own.iter().map(|(name, _)| name.clone())))?;
    let earlier = BTreeSet::from_iter(all[..gang.peers.rank()].iter().flatten());
    own.retain(|(name, _)| !earlier.contains(name));

    // An earlier try may have been killed while it saved.
    let (clears, to) = (gang.peers.leads() && unsent.is_none(), store.clone());
    gang.step(TASK, OnSigterm::GoOn, move || if clears { persist(|| to.clear()) } else { Ok(()) })?;
    let (to, has_failed) = (store.clone(), AtomicBool::new(false));
    let upload = move |(name, path): &(String, PathBuf)| {
        let open = || File::open(path).map_err(|cause| Error::reading(path.display(), cause));
        open()?;
        let put = || to.put(name, open()?);
        let Some(unsent) = &unsent else { return persist(put) };
        // A store that is out of reach takes minutes to fail, for each file.
        if !has_failed.load(Ordering::Relaxed) && put().is_ok() {
            return Ok(());
        }
        has_failed.store(true, Ordering::Relaxed);
        keep(path, &unsent.join(name)).or_else(|_| persist(put))
    };
    gang.step(TASK, OnSigterm::GoOn, move || each(&own, upload))?;

    let mut seen = BTreeSet::new();
    let repeated = Vec::from_iter(BTreeSet::from_iter(all.iter().flatten().filter(|name| !seen.insert(*name))));
    Ok((!repeated.is_empty())
        .then(|| format!("several workers wrote {}: the lowest rank's is kept", listed(&repeated))))
}

/// The disk may have no room for a second copy.
fn keep(file: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().into_iter().try_for_each(fs::create_dir_all)?;
    fs::hard_link(file.canonicalize()?, to).or_else(|_| fs::copy(file, to).map(drop)).inspect_err(|_| {
        let _ = fs::remove_file(to);
    })
}

/// A link stands for what it leads to. One that leads nowhere, or in a circle, holds nothing.
fn files_in(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for found in WalkDir::new(folder).follow_links(true).min_depth(1) {
        match found {
            Ok(found) if found.file_type().is_file() => {
                let name = found.path().strip_prefix(folder).map_err(Error::from_cause)?.to_string_lossy().into_owned();
                files.push((name, found.into_path()));
            }
            Err(error) if !error.path().is_some_and(Path::is_symlink) => return Err(Error::from_cause(error)),
            _ => {}
        }
    }
    Ok(files)
}

fn persist(request: impl Fn() -> Result<()>) -> Result<()> {
    PAUSES.iter().fold(request(), |result, &pause| {
        result.or_else(|_| {
            thread::sleep(pause);
            request()
        })
    })
}
