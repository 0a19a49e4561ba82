//! One worker's connections to all others.
//!
//! Each has a thread that reads it, so that a sender never waits for the receiver's work, and one that sends
//! heartbeats, so that silence means a lost worker and never a busy one.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::channel::{Channel, Reader, Writer};
use super::frame::{self, Kind, MAX_CONTENT_BYTES};
use super::inbox::Inbox;
use crate::error::{Error, Result};
use crate::peers::{Peers, out_of_step};

const HEARTBEATS_PER_TIMEOUT: u32 = 5;
/// A worker whose process lives, but whose work hangs, gives itself up after this many timeouts.
const TIMEOUTS_UNTIL_STUCK: u32 = 10;
/// Closing a socket before the other end has read the last frames could destroy them.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct Mesh {
    /// By rank.
    links: Vec<Option<Arc<Link>>>,
    shared: Arc<Shared>,
    bytes_sent: AtomicU64,
}

struct Shared {
    rank: usize,
    timeout: Duration,
    inbox: Mutex<Inbox>,
    arrival: Condvar,
}

struct Link {
    peer: usize,
    socket: Arc<TcpStream>,
    /// Held for the whole of a frame.
    writer: Mutex<Writer>,
    shared: Arc<Shared>,
}

impl Mesh {
    /// A worker that is silent for `timeout` is lost.
    pub(super) fn new(rank: usize, workers: usize, timeout: Duration) -> Self {
        let shared = Shared { rank, timeout, inbox: Mutex::new(Inbox::new(workers)), arrival: Condvar::new() };
        Self { links: vec![None; workers], shared: Arc::new(shared), bytes_sent: AtomicU64::new(0) }
    }

    pub(super) fn knows(&self, peer: usize) -> bool {
        self.links[peer].is_some()
    }

    pub(super) fn add(&mut self, peer: usize, Channel { socket, reader, writer }: Channel) -> Result<()> {
        let link = Arc::new(Link { peer, socket, writer: Mutex::new(writer), shared: self.shared.clone() });
        self.links[peer] = Some(link.clone());
        self.shared.inbox().open.insert(peer);
        let start = || {
            link.socket.set_read_timeout(Some(self.shared.timeout))?;
            link.socket.set_write_timeout(Some(self.shared.timeout))?;
            let (listening, beating) = (link.clone(), link.clone());
            let thread = || thread::Builder::new().name(format!("worker {peer}"));
            thread().spawn(move || listening.listen(reader))?;
            thread().spawn(move || beating.beat()).map(drop)
        };
        start().map_err(|cause| Error::new(format!("cannot keep a connection to worker {peer}: {cause}")))
    }

    /// Ends the run with this worker's `outcome`, and returns the run's.
    ///
    /// The others succeed only once the leader has, and so has written the results. Of several failures, all report
    /// that of the lowest rank: for bad rows, the one that a single worker would have met first.
    pub fn conclude(self, outcome: Result<()>) -> Result<()> {
        let peers: &dyn Peers = &self;
        let Err(error) = outcome.and_then(|()| peers.broadcast(|| Ok(Vec::new()))) else { return Ok(()) };
        if self.shared.inbox().abort.is_some() {
            return Err(self.abort(error));
        }
        self.tell_all(Kind::Failure, &error.clone().on_worker(self.rank()));
        if error.worker().is_some() {
            return Err(error);
        }
        let is_earlier = |other: &Error| other.worker().is_some_and(|worker| worker < self.rank());
        let earlier = (0..self.rank()).find_map(|lower| self.receive(lower).err().filter(is_earlier));
        // The others may see this worker leave before they have read that failure from its own worker.
        Err(earlier.inspect(|earlier| self.tell_all(Kind::Failure, earlier)).unwrap_or(error))
    }

    /// Tells the others why this worker leaves, so that they do not blame it.
    pub(super) fn abort(self, error: Error) -> Error {
        self.tell_all(Kind::Abort, &error);
        error
    }

    fn tell_all(&self, kind: Kind, error: &Error) {
        (0..self.workers()).for_each(|peer| self.tell(peer, kind, error));
    }

    pub(super) fn tell(&self, peer: usize, kind: Kind, error: &Error) {
        self.links[peer].iter().for_each(|link| drop(link.write(kind, &encode(error))));
    }
}

impl Peers for Mesh {
    fn rank(&self) -> usize {
        self.shared.rank
    }

    fn workers(&self) -> usize {
        self.links.len()
    }

    fn send(&self, to: usize, message: &[u8]) -> Result<()> {
        if message.len() > MAX_CONTENT_BYTES {
            return Err(Error::new(format!("a message to worker {to} exceeds 4 GiB"))
                .help("use more workers, or a lower `max_bin`"));
        }
        // Why a write fails is for the connection's reader to find out; the next `receive` reports it.
        let sent = self.links[to].as_ref().and_then(|link| link.write(Kind::Message, message).ok());
        self.bytes_sent.fetch_add(sent.unwrap_or(0) as u64, Ordering::Relaxed);
        Ok(())
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        let mut inbox = self.shared.inbox();
        inbox.busy_since = None;
        loop {
            if let Some(received) = inbox.take(from) {
                inbox.busy_since = Some(Instant::now());
                return received;
            }
            inbox = self.shared.arrival.wait(inbox).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn check_in(&self) -> Result<()> {
        let mut inbox = self.shared.inbox();
        inbox.busy_since = Some(Instant::now());
        inbox.verdict().map_or(Ok(()), Err)
    }

    fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Ordering::Relaxed)
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        // Work that gets here hangs no longer, so its process is not to be ended.
        self.shared.inbox().busy_since = None;
        // After a panic, the others are to see a lost worker.
        if !thread::panicking() {
            self.links.iter().flatten().for_each(|link| drop(link.write(Kind::Goodbye, &[])));
            drop(self.shared.arrival.wait_timeout_while(self.shared.inbox(), LINGER, |inbox| !inbox.open.is_empty()));
        }
        self.links.iter().flatten().for_each(|link| link.close());
    }
}

impl Shared {
    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn deliver(&self, change: impl FnOnce(&mut Inbox)) {
        change(&mut self.inbox());
        self.arrival.notify_all();
    }
}

impl Link {
    fn write(&self, kind: Kind, content: &[u8]) -> io::Result<usize> {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        // Nothing could be read after half a frame.
        frame::write(&mut *writer, kind, content).inspect_err(|_| self.close())
    }

    fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    fn listen(&self, reader: Reader) {
        let ending = self.read_until_goodbye(reader);
        self.shared.deliver(|inbox| {
            inbox.open.remove(&self.peer);
            match ending {
                Ok(()) => inbox.senders[self.peer].has_left = true,
                Err(cause) => inbox.abort_with(self.lost(&cause)),
            }
        });
        // This also wakes whoever is writing to a stalled worker.
        self.close();
    }

    fn read_until_goodbye(&self, mut reader: Reader) -> io::Result<()> {
        let decode = |content: &[u8]| serde_json::from_slice(content).unwrap_or_else(|_| out_of_step(self.peer));
        loop {
            match frame::read(&mut reader, MAX_CONTENT_BYTES)? {
                (Kind::Message, content) => {
                    self.shared.deliver(|inbox| inbox.senders[self.peer].messages.push_back(content));
                }
                (Kind::Failure, content) => {
                    self.shared.deliver(|inbox| inbox.senders[self.peer].failure = Some(decode(&content)));
                }
                (Kind::Abort, content) => {
                    self.shared.deliver(|inbox| inbox.abort_with(decode(&content)));
                }
                (Kind::Heartbeat, _) => {}
                (Kind::Goodbye, _) => return Ok(()),
            }
        }
    }

    fn lost(&self, cause: &io::Error) -> Error {
        let (reason, help) = match cause.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => (
                format!("it has been silent for {} s", self.shared.timeout.as_secs()),
                "see its log, its node and the network; if it was only slow, raise --worker-timeout",
            ),
            io::ErrorKind::Other => {
                ("a message from it was changed on the way".to_owned(), "check the network between the workers")
            }
            io::ErrorKind::InvalidData => return out_of_step(self.peer),
            _ => ("its connection closed".to_owned(), "see its log: it may have run out of memory, or lost its node"),
        };
        let mut error = Error::new(format!("lost worker {}: {reason}", self.peer)).help(help);
        error.is_lost_worker = cause.kind() != io::ErrorKind::Other;
        error
    }

    fn beat(&self) {
        let Shared { rank, timeout, .. } = *self.shared;
        let patience = timeout * TIMEOUTS_UNTIL_STUCK;
        while self.write(Kind::Heartbeat, &[]).is_ok() {
            thread::sleep(timeout / HEARTBEATS_PER_TIMEOUT);
            if self.shared.inbox().busy_since.is_some_and(|since| since.elapsed() > patience) {
                let stuck =
                    Error::new(format!("lost worker {rank}: it has made no progress for {} s", patience.as_secs()))
                        .help("see whether its GPU or its storage hangs; if it was only slow, raise --worker-timeout");
                let _ = self.write(Kind::Abort, &encode(&stuck));
                self.shared.deliver(|inbox| inbox.abort_with(stuck.clone()));
                // A thread that hangs in a driver cannot be cancelled, and its node is billed until this process ends.
                thread::sleep(timeout);
                if self.shared.inbox().busy_since.is_some_and(|since| since.elapsed() > patience) {
                    eprintln!("error: {stuck}");
                    std::process::exit(1);
                }
                return;
            }
        }
    }
}

pub(super) fn encode(error: &Error) -> Vec<u8> {
    serde_json::to_vec(error).expect("an error is plain text")
}
