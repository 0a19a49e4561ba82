//! How the workers find each other.
//!
//! All call worker 0, the coordinator, and say where they listen. Once it has heard from all, it sends them the list,
//! and each calls those of lower rank. So only the coordinator needs a name and a known port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::Address;
use super::channel::Channel;
use super::frame::{self, Kind};
use super::handshake::{self, Hello, Key};
use super::listener::{Caller, Listener};
use super::mesh::{Mesh, encode};
use crate::error::{Error, Result};
use crate::peers::{Peers, out_of_step};
use crate::{ALGORITHM_VERSION, progress};

/// Raised whenever the messages between workers change.
const PROTOCOL_VERSION: u32 = 3;
const MIN_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// One worker's part in the meeting.
pub(crate) struct Meeting {
    pub rank: usize,
    pub workers: usize,
    pub coordinator: Address,
    pub key: Key,
    /// How long the workers may take to appear.
    pub join_timeout: Duration,
    /// How long one that has appeared may be silent.
    pub worker_timeout: Duration,
}

impl Meeting {
    pub fn listen(&self) -> Result<(TcpListener, u16)> {
        let port = if self.rank == 0 { self.coordinator.port } else { 0 };
        let listen = || {
            let listener = match self.coordinator.host.parse::<IpAddr>() {
                Ok(ip) if ip.is_loopback() => TcpListener::bind((ip, port)),
                // The first takes IPv4 as well, but a machine may have no IPv6.
                _ => TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))
                    .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))),
            }?;
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|address| (listener, address.port()))
        };
        listen().map_err(|cause| {
            Error::new(format!("cannot listen on port {port}: {cause}"))
                .help("give --coordinator another port, or port 0 with --port-file")
        })
    }

    /// `watch` is called during the wait, and can end it.
    pub fn join(&self, listener: TcpListener, watch: &mut dyn FnMut() -> Result<()>) -> Result<Mesh> {
        let mut mesh = Mesh::new(self.rank, self.workers, self.worker_timeout);
        let joined = match self.rank {
            0 => self.admit(&listener, &mut mesh, watch).and_then(|roster| {
                let roster = serde_json::to_vec(&roster).map_err(Error::from_cause)?;
                (1..self.workers).try_for_each(|rank| mesh.send(rank, &roster))
            }),
            _ => self
                .call_lower_ranks(&listener, &mut mesh)
                .and_then(|()| self.admit(&listener, &mut mesh, watch).map(drop)),
        };
        match joined {
            Ok(()) => Ok(mesh),
            Err(error) => Err(mesh.abort(error)),
        }
    }

    fn call_lower_ranks(&self, listener: &TcpListener, mesh: &mut Mesh) -> Result<()> {
        let port = listener.local_addr().map_err(Error::from_cause)?.port();
        let hello = Hello { version: version(), workers: self.workers, rank: self.rank, port };
        let coordinator = self.call(0, &self.coordinator, &hello, mesh)?;

        let roster: Vec<SocketAddr> = serde_json::from_slice(&mesh.receive(0)?).map_err(|_| out_of_step(0))?;
        for (rank, listens) in (1..self.rank).zip(roster) {
            // A worker that the coordinator saw on loopback is on the coordinator's machine.
            let ip = if listens.ip().is_loopback() { coordinator } else { listens.ip() };
            self.call(rank, &Address { host: ip.to_string(), port: listens.port() }, &hello, mesh)?;
        }
        Ok(())
    }

    /// Keeps trying, and returns where the worker was found.
    fn call(&self, rank: usize, address: &Address, hello: &Hello, mesh: &mut Mesh) -> Result<IpAddr> {
        let (timeout, help) = match rank {
            0 => (self.join_timeout, "see whether worker 0 has started; if it is only slow, raise --join-timeout"),
            _ => (self.worker_timeout, "let the workers reach each other on every TCP port"),
        };
        let (own, seconds) = (self.rank, timeout.as_secs());
        let (started, mut pause, mut has_noted) = (Instant::now(), MIN_BACKOFF, false);
        loop {
            match self.introduce(address, hello) {
                Ok(Some((channel, ip))) => return mesh.add(rank, channel).map(|()| ip),
                Ok(None) => {
                    let message = format!("worker {rank} at {address} has another key than worker {own}");
                    return Err(Error::new(message).help(format!("give all workers the same {}", Key::VARIABLE)));
                }
                Err(cause) if started.elapsed() > timeout => {
                    let message =
                        format!("worker {own} could not reach worker {rank} at {address} in {seconds} s: {cause}");
                    return Err(Error::new(message).help(help));
                }
                Err(cause) if !std::mem::replace(&mut has_noted, true) => {
                    progress::say(format_args!("Waiting for worker {rank} at {address}: {cause}"));
                }
                Err(_) => {}
            }
            mesh.check_in()?;
            thread::sleep(pause);
            pause = MAX_BACKOFF.min(pause * 2);
        }
    }

    /// Looks the name up anew, as it may have appeared or moved. `None` if the keys differ.
    fn introduce(&self, address: &Address, hello: &Hello) -> io::Result<Option<(Channel, IpAddr)>> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for socket in (address.host.as_str(), address.port).to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&socket, handshake::TIMEOUT));
        }
        let stream = connected?;
        let ip = stream.peer_addr()?.ip();
        Ok(self.key.respond(stream, hello)?.map(|channel| (channel, ip)))
    }

    /// Waits for the calls of all higher ranks, and returns where each of them listens.
    fn admit(
        &self,
        listener: &TcpListener,
        mesh: &mut Mesh,
        watch: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<SocketAddr>> {
        let (mut callers, mut roster, started) = (Listener::new(listener, &self.key), Vec::new(), Instant::now());
        while roster.len() < self.workers - self.rank - 1 {
            if let Some(Caller { channel, ip, hello }) = callers.poll() {
                if let Err(refusal) = self.check(&hello, mesh) {
                    turn_away(channel, &refusal);
                    return Err(refusal);
                }
                mesh.add(hello.rank, channel)?;
                roster.push((hello.rank, SocketAddr::new(ip, hello.port)));
            } else if started.elapsed() > self.join_timeout {
                return Err(self.absent(mesh));
            }
            mesh.check_in()?;
            watch()?;
        }
        roster.sort_unstable();
        Ok(roster.into_iter().map(|(_, address)| address).collect())
    }

    fn check(&self, hello: &Hello, mesh: &Mesh) -> Result<()> {
        let (rank, own) = (hello.rank, self.rank);
        let (message, help) = if hello.version != version() {
            let message = format!("worker {rank} is version {}, and worker {own} version {}", hello.version, version());
            (message, "run the same build on every node")
        } else if hello.workers != self.workers {
            let message = format!("worker {rank} expects {} workers, and worker {own} {}", hello.workers, self.workers);
            (message, "give every worker the same --workers")
        } else if !(own + 1..self.workers).contains(&rank) || mesh.knows(rank) {
            (format!("two workers have the rank {rank}"), "give each a rank of its own, and each attempt its own key")
        } else {
            return Ok(());
        };
        Err(Error::new(message).help(help))
    }

    fn absent(&self, mesh: &Mesh) -> Error {
        let absent = (self.rank + 1..self.workers).filter(|&rank| !mesh.knows(rank));
        let ranks: Vec<String> = absent.map(|rank| rank.to_string()).collect();
        let (plural, seconds) = (if ranks.len() == 1 { "" } else { "s" }, self.join_timeout.as_secs());
        Error::new(format!("worker{plural} {} did not join within {seconds} s", ranks.join(", ")))
            .help("see whether all have started, and can reach this one; if they are slow, raise --join-timeout")
    }
}

fn turn_away(mut channel: Channel, reason: &Error) {
    let _ = frame::write(&mut channel.writer, Kind::Abort, &encode(reason));
    // Anything but a heartbeat shows that the caller has read the reason, which closing any sooner could destroy.
    while frame::read(&mut channel.reader, 0).is_ok_and(|(kind, _)| kind == Kind::Heartbeat) {}
}

fn version() -> String {
    format!("{} (algorithm {ALGORITHM_VERSION}, protocol {PROTOCOL_VERSION})", env!("CARGO_PKG_VERSION"))
}
