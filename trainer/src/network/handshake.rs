//! How both ends of a connection prove that they hold the attempt's key, and agree on keys for their traffic.
//!
//! ```text
//! listener: GREETING
//! caller:   Noise's first message
//! listener: Noise's second message, or an empty one to refuse
//! caller:   a frame with its Hello, encrypted as is all that follows
//! ```
//!
//! The caller goes first, so that a stranger who connects gets nothing to guess the key from. A recorded first message
//! can be replayed, but no Hello can follow it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::{Builder, HandshakeState};

use super::channel::{self, Channel};
use super::frame::{self, Kind};
use crate::error::{Error, Result};

/// Changes only with the handshake, so that another version gets as far as being told so.
const GREETING: [u8; 8] = *b"gpuplan2";
/// A shared key authenticates, and ephemeral ones keep a recording secret even if it leaks later.
const NOISE_PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// A public key and a tag.
const NOISE_MESSAGE_BYTES: usize = 48;
const MIN_KEY_BYTES: usize = 16;
const MAX_HELLO_BYTES: usize = 1 << 10;
/// For each step.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// What a caller says once it has proven itself.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub version: String,
    pub workers: usize,
    pub rank: usize,
    /// Where it listens.
    pub port: u16,
}

/// The secret of one attempt's workers.
#[derive(Clone)]
pub(crate) struct Key(String);

impl Key {
    pub const VARIABLE: &str = "GPUPLAN_WORKER_KEY";

    pub fn from_env() -> Result<Self> {
        let key = std::env::var(Self::VARIABLE).ok().filter(|key| key.len() >= MIN_KEY_BYTES);
        key.map(Self).ok_or_else(|| {
            Error::new(format!("{} must hold a secret of at least {MIN_KEY_BYTES} bytes", Self::VARIABLE))
                .help("give all workers of an attempt the same random one, such as from `openssl rand -hex 32`")
        })
    }

    pub fn random() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(Error::from_cause)?;
        Ok(Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect()))
    }

    pub(super) fn secret(&self) -> &str {
        &self.0
    }

    /// The listener's side. `None` if the caller lacks the key.
    pub(super) fn challenge(&self, mut socket: TcpStream) -> io::Result<Option<(Channel, Hello)>> {
        prepare(&socket)?;
        socket.write_all(&GREETING)?;
        let mut noise = self.start(|builder| builder.build_responder())?;
        if noise.read_message(&channel::receive(&socket)?, &mut []).is_err() {
            return channel::send(&socket, 0, |_| Ok(0)).map(|()| None);
        }
        channel::send(&socket, NOISE_MESSAGE_BYTES, |out| noise.write_message(&[], out))?;
        let mut channel = finish(socket, noise)?;
        let hello = serde_json::from_slice(&frame::read(&mut channel.reader, MAX_HELLO_BYTES)?.1)?;
        Ok(Some((channel, hello)))
    }

    /// The caller's side. `None` if the listener lacks the key.
    pub(super) fn respond(&self, mut socket: TcpStream, hello: &Hello) -> io::Result<Option<Channel>> {
        prepare(&socket)?;
        let mut greeting = [0; GREETING.len()];
        socket.read_exact(&mut greeting)?;
        if greeting != GREETING {
            return Err(io::Error::other("what listens there is not a worker of this release"));
        }
        let mut noise = self.start(|builder| builder.build_initiator())?;
        channel::send(&socket, NOISE_MESSAGE_BYTES, |out| noise.write_message(&[], out))?;
        if noise.read_message(&channel::receive(&socket)?, &mut []).is_err() {
            return Ok(None);
        }
        let mut channel = finish(socket, noise)?;
        frame::write(&mut channel.writer, Kind::Message, &serde_json::to_vec(hello)?).map(|_| Some(channel))
    }

    fn start(&self, role: fn(Builder<'_>) -> Result<HandshakeState, snow::Error>) -> io::Result<HandshakeState> {
        let shared: [u8; 32] = Sha256::digest(&self.0).into();
        let build = || role(Builder::new(NOISE_PROTOCOL.parse()?).prologue(&GREETING)?.psk(0, &shared)?);
        build().map_err(io::Error::other)
    }
}

fn finish(socket: TcpStream, noise: HandshakeState) -> io::Result<Channel> {
    Ok(Channel::new(socket, noise.into_stateless_transport_mode().map_err(io::Error::other)?))
}

fn prepare(stream: &TcpStream) -> io::Result<()> {
    // On some systems an accepted socket inherits the listener's mode.
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))
}
