//! Reads an attempt's log from the store or, while its platform alone has it, from there. Nothing is written.

mod start;

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use tokio::time::Instant;

pub use self::start::{applier, await_start, may_be_on_its_way};
use crate::engine::Entry;
use crate::model::run::{Placement, Status};
use crate::platform::{LogSink, World};
use crate::store::Store;
use crate::util::retry::Backoff;

/// A failed poll is not the end of a log, so polls may fail for this long on end.
const POLL_FAILURE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct LogReader<'a> {
    pub world: &'a World,
    /// Takes each line, without its end.
    pub show: &'a dyn Fn(&[u8]),
    pub warn: &'a dyn Fn(&str),
}

impl LogReader<'_> {
    /// Returns whether there was any line. With `follow`, that is once the attempt has ended, and `run` says how.
    pub async fn read(&self, run: &mut Entry, follow: bool) -> Result<bool> {
        let placement = run.placement().cloned().filter(|_| !run.is_recorded && run.status != Status::Unknown);
        let live_lines = match placement {
            Some(placement) => self.read_live(run, &placement, follow).await?,
            None => 0,
        };
        // An apply that was following too may have removed the job before its last lines were read here.
        if live_lines > 0 && !(follow && run.is_recorded) {
            return Ok(true);
        }
        let mut stored = Stored { reader: self, offset: 0, lines_to_skip: live_lines };
        let mut watch = Watch::new(self);
        while follow && run.may_be_live() {
            let before = stored.offset;
            let read = stored.show_more(run, false).await;
            watch.poll(run, read, || stored.offset > before).await?;
        }
        stored.show_more(run, true).await?;
        Ok(live_lines > 0 || stored.offset > 0)
    }

    /// Returns the number of lines.
    async fn read_live(&self, run: &mut Entry, placement: &Placement, follow: bool) -> Result<usize> {
        let (count, at) = (Cell::new(0), run.at.clone());
        let show = |line: &[u8]| {
            count.set(count.get() + 1);
            (self.show)(line.strip_suffix(b"\n").unwrap_or(line));
        };
        let Some(logs) = placement.runner().live_log(self.world, &at, LogSink::Reader(&show)) else { return Ok(0) };
        let end = async {
            let mut watch = Watch::new(self);
            while follow && run.may_be_live() {
                let before = count.get();
                watch.poll(run, Ok(()), || count.get() > before).await?;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            biased;
            ended = end => ended?,
            never = logs.stream() => match never {},
        }
        if let Err(error) = logs.finish().await {
            (self.warn)(&format!("its pods cannot be read, so lines may be missing: {error:#}"));
        }
        Ok(count.get())
    }
}

/// A log in the store. Whatever runs the job replaces it with ever longer copies.
struct Stored<'a> {
    reader: &'a LogReader<'a>,
    offset: u64,
    lines_to_skip: usize,
}

impl Stored<'_> {
    /// A line that has no end yet is left for later, unless this `is_last`.
    async fn show_more(&mut self, run: &Entry, is_last: bool) -> Result<()> {
        let text = self.rest(run).await?;
        for line in text.split_inclusive(|&byte| byte == b'\n').filter(|line| is_last || line.ends_with(b"\n")) {
            self.offset += line.len() as u64;
            match self.lines_to_skip.checked_sub(1) {
                Some(fewer) => self.lines_to_skip = fewer,
                None => (self.reader.show)(line.strip_suffix(b"\n").unwrap_or(line)),
            }
        }
        Ok(())
    }

    async fn rest(&self, run: &Entry) -> Result<Bytes> {
        let Store { storage, stack, .. } = &self.reader.world.store;
        let log = run.at.log(stack);
        let size = async || anyhow::Ok(storage.stat(&log).await?.map_or(0, |entry| entry.size));
        let mut before = size().await?;
        while before > self.offset {
            let text = storage.tail(&log, before - self.offset).await?.unwrap_or_default();
            // The bytes were counted from the end, so they start at the offset only if the end has not moved.
            match size().await? {
                after if after == before => return Ok(text),
                after => before = after,
            }
        }
        Ok(Bytes::new())
    }
}

/// Waits for an attempt to end.
struct Watch<'a> {
    reader: &'a LogReader<'a>,
    backoff: Backoff,
    asked_at: Instant,
    failing_since: Option<Instant>,
}

impl<'a> Watch<'a> {
    fn new(reader: &'a LogReader<'a>) -> Self {
        let longest = Duration::from_secs(if reader.world.stack.store.is_on_disk() { 1 } else { 5 });
        Self { reader, backoff: Backoff::between(longest / 5, longest), asked_at: Instant::now(), failing_since: None }
    }

    /// `read` is how the last reading of the log went.
    async fn poll(&mut self, run: &mut Entry, read: Result<()>, has_grown: impl Fn() -> bool) -> Result<()> {
        let world = self.reader.world;
        self.backoff.pause().await;
        let stored = read.and(run.ask_store(world).await);
        if run.placement().is_none_or(|placement| self.asked_at.elapsed() >= placement.runner().probe_interval()) {
            run.ask_platform(world).await;
            self.asked_at = Instant::now();
        }
        let Some(error) = stored.err().or(run.unread.clone().map(anyhow::Error::msg)) else {
            self.failing_since = None;
            return Ok(());
        };
        if self.failing_since.is_none() {
            (self.reader.warn)(&format!("still trying: {error:#}"));
        }
        // A log that grows shows that its job lives, whatever cannot be read.
        let since =
            *self.failing_since.insert(self.failing_since.filter(|_| !has_grown()).unwrap_or_else(Instant::now));
        if since.elapsed() > POLL_FAILURE_TIMEOUT { Err(error) } else { Ok(()) }
    }
}
