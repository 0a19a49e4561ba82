//! The queue for this machine's cores and memory: first come, first served, over all of a user's stacks.
//!
//! It is a folder of locked files, `N.waiting` and `N.running`, so a job that is killed gives up its place at once.
//! Each waiting job sleeps on the lock of the one before it, and the first on those of the running ones.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};

use super::locks;
use super::sizing::{LocalRequest, VISIBLE_GPUS};
use crate::util::machine::{cache_folder, host};
use crate::util::text::counted;

const WAITING: &str = "waiting";
const RUNNING: &str = "running";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Resources {
    cores: u64,
    memory_mib: u64,
}

impl Resources {
    fn of_this_machine() -> Self {
        // SAFETY: sysconf only returns a number.
        let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        let installed = u64::try_from(pages).map_or(u64::MAX, |pages| pages.saturating_mul(size as u64));
        let in_container = fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
        let limit = in_container.and_then(|bytes| bytes.trim().parse().ok()).unwrap_or(u64::MAX);
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        Self { cores, memory_mib: installed.min(limit) >> 20 }
    }

    fn holds(self, all: impl Iterator<Item = Self> + Clone) -> bool {
        all.clone().map(|each| each.cores).sum::<u64>() <= self.cores
            && all.map(|each| each.memory_mib).sum::<u64>() <= self.memory_mib
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&counted(self.cores as usize, "core"))?;
        match self.memory_mib {
            0 => Ok(()),
            memory => write!(formatter, " and {memory} MiB"),
        }
    }
}

/// At once, on this machine with nothing else running.
pub fn how_many_fit(request: LocalRequest) -> usize {
    let machine = Resources::of_this_machine();
    let by_cores = request.cores.map_or(1, |cores| machine.cores / u64::from(cores.max(1)));
    let by_memory = machine.memory_mib.checked_div(request.memory_mib).unwrap_or(u64::MAX);
    let by_gpus = VISIBLE_GPUS.len().checked_div(request.gpus).unwrap_or(usize::MAX);
    by_gpus.min(by_cores.min(by_memory) as usize)
}

/// What a file of the queue holds.
#[derive(Serialize, Deserialize)]
struct Entry {
    job: String,
    takes: Resources,
    #[serde(default)]
    gpus: Vec<String>,
}

/// A place in the queue, until it is dropped.
pub struct Ticket {
    path: PathBuf,
    _locked: File,
    /// Those that the job has to itself, as `CUDA_VISIBLE_DEVICES` names them.
    pub gpus: Vec<String>,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // Otherwise the next job finds it unlocked, and removes it.
        let _ = fs::remove_file(&self.path);
    }
}

pub struct Queue {
    folder: PathBuf,
    machine: Resources,
}

impl Queue {
    pub fn of_this_machine() -> Result<Self> {
        // Machines may share a home.
        let folder = cache_folder()?.join("queue").join(host());
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Self { folder, machine: Resources::of_this_machine() })
    }

    /// Returns once the job may run. One that is larger than the machine runs alone.
    pub async fn enter(&self, job: String, request: LocalRequest, mut say_why: impl FnMut(String)) -> Result<Ticket> {
        let cores = request.cores.map_or(self.machine.cores, u64::from);
        let mut entry = Entry { job, takes: Resources { cores, memory_mib: request.memory_mib }, gpus: Vec::new() };
        let entered = async {
            let (number, _waiting) = self.add(WAITING, &entry)?;
            while let Some(earlier) = self.waiting_before(number)? {
                say_why(format!("waiting for {} of this machine, behind other jobs", entry.takes));
                locks::released(earlier).await?;
            }
            entry.gpus = self.await_room(entry.takes, request.gpus, say_why).await?;
            io::Result::Ok(self.add(RUNNING, &entry)?.1)
        };
        entered.await.with_context(|| format!("cannot use {}", self.folder.display()))
    }

    /// Only the first in the queue can start, so no job joins those that run meanwhile. Returns its GPUs.
    async fn await_room(
        &self,
        wanted: Resources,
        gpus: usize,
        mut say_why: impl FnMut(String),
    ) -> io::Result<Vec<String>> {
        let (mut running, mut ends) = (BTreeMap::new(), FuturesUnordered::new());
        for (index, file) in self.running()?.into_iter().enumerate() {
            running.insert(index, serde_json::from_reader::<_, Entry>(BufReader::new(&file))?);
            ends.push(async move { locks::released(file).await.map(|()| index) });
        }
        loop {
            let is_free = |gpu: &&String| running.values().all(|other| !other.gpus.contains(gpu));
            let free = Vec::from_iter(
                (gpus > 0).then(|| VISIBLE_GPUS.iter().filter(is_free).take(gpus).cloned()).into_iter().flatten(),
            );
            let fits = self.machine.holds(running.values().map(|other| other.takes).chain([wanted]));
            if running.is_empty() || (fits && free.len() == gpus) {
                return Ok(free);
            }
            let wanted = if fits { counted(gpus, "GPU") } else { wanted.to_string() };
            let others = Vec::from_iter(running.values().map(|other| other.job.as_str())).join(", ");
            say_why(format!("waiting for {wanted} of this machine, which runs {others}"));
            running.remove(&ends.next().await.expect("each running job has an end")?);
        }
    }

    fn add(&self, state: &str, entry: &Entry) -> io::Result<(u64, Ticket)> {
        let listing = Listing::of(&self.folder, state)?;
        let number = listing.files.last_key_value().map_or(1, |(last, _)| last + 1);
        let path = self.folder.join(format!("{number}.{state}"));
        let mut file = File::create_new(&path)?;
        file.lock()?;
        file.write_all(&serde_json::to_vec(entry)?)?;
        Ok((number, Ticket { path, _locked: file, gpus: entry.gpus.clone() }))
    }

    fn waiting_before(&self, number: u64) -> io::Result<Option<File>> {
        let listing = Listing::of(&self.folder, WAITING)?;
        listing.files.range(..number).rev().find_map(|(_, path)| listing.if_held(path).transpose()).transpose()
    }

    fn running(&self) -> io::Result<Vec<File>> {
        let listing = Listing::of(&self.folder, RUNNING)?;
        listing.files.values().filter_map(|path| listing.if_held(path).transpose()).collect()
    }
}

/// The files of one state, by number. It holds the folder's own lock, so nobody is seen between creating a file and
/// locking it, and no number is given out twice.
struct Listing {
    files: BTreeMap<u64, PathBuf>,
    _locked: File,
}

impl Listing {
    fn of(folder: &Path, state: &str) -> io::Result<Self> {
        let locked = File::open(folder)?;
        locked.lock()?;
        let mut files = BTreeMap::new();
        for found in fs::read_dir(folder)? {
            let path = found?.path();
            let number = path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok());
            if let Some(number) = number.filter(|_| path.extension().is_some_and(|own| own == state)) {
                files.insert(number, path);
            }
        }
        Ok(Self { files, _locked: locked })
    }

    /// Removes the file of a job that was killed.
    fn if_held(&self, path: &Path) -> io::Result<Option<File>> {
        let Some(file) = locks::open(path)? else { return Ok(None) };
        if locks::is_held(&file)? {
            return Ok(Some(file));
        }
        let _ = fs::remove_file(path);
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use futures::FutureExt;

    use super::*;

    fn machine(folder: &Path) -> Queue {
        Queue { folder: folder.into(), machine: Resources { cores: 4, memory_mib: 1000 } }
    }

    type Entering<'a> = Pin<Box<dyn Future<Output = Result<Ticket>> + 'a>>;

    /// The ticket of a job that may run at once, or else its wait.
    fn enter(queue: &Queue, cores: Option<u32>, memory_mib: u64) -> Result<Ticket, Entering<'_>> {
        let mut entering: Entering<'_> =
            Box::pin(queue.enter("a".to_owned(), LocalRequest { cores, memory_mib, gpus: 0 }, drop));
        match (&mut entering).now_or_never() {
            Some(ticket) => Ok(ticket.unwrap()),
            None => Err(entering),
        }
    }

    #[tokio::test]
    async fn jobs_share_the_cores_and_the_memory() {
        let folder = tempfile::tempdir().unwrap();
        let queue = machine(folder.path());
        let _first = enter(&queue, Some(2), 600).ok().unwrap();
        for (cores, memory, fits) in
            [(Some(2), 400, true), (Some(3), 0, false), (Some(1), 401, false), (None, 0, false)]
        {
            assert_eq!(enter(&queue, cores, memory).is_ok(), fits, "{cores:?} {memory}");
        }
    }

    #[tokio::test]
    async fn a_job_larger_than_the_machine_runs_alone_and_is_not_overtaken() {
        let folder = tempfile::tempdir().unwrap();
        let queue = machine(folder.path());
        let first = enter(&queue, Some(1), 0).ok().unwrap();
        let huge = enter(&queue, Some(1), 5000).err().unwrap();
        let given_up = enter(&queue, Some(1), 0).err().unwrap();
        let mut small = enter(&queue, Some(1), 0).err().unwrap();
        drop((given_up, first));
        let huge = tokio::select! {
            huge = huge => huge.unwrap(),
            _ = &mut small => panic!("it was overtaken"),
        };
        drop(small);
        let small = enter(&queue, Some(1), 0).err().unwrap();
        drop(huge);
        drop(small.await.unwrap());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[tokio::test]
    async fn what_killed_jobs_left_holds_nothing() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["1.running", "7.waiting"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        assert!(enter(&machine(folder.path()), None, 1000).is_ok());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
