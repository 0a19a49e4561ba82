//! A connection after its handshake. Bytes travel as Noise messages, each behind two bytes for its length.
//!
//! Each direction counts its messages, so one that is changed, dropped, repeated or moved fails to decrypt.

use std::io::{self, BufReader, Cursor, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use snow::StatelessTransportState;

const LENGTH_BYTES: usize = 2;
const TAG_BYTES: usize = 16;
const MAX_PLAIN_BYTES: usize = u16::MAX as usize - TAG_BYTES;

/// The two halves may go to different threads.
pub(super) struct Channel {
    pub socket: Arc<TcpStream>,
    pub reader: Reader,
    pub writer: Writer,
}

impl Channel {
    pub fn new(socket: TcpStream, keys: StatelessTransportState) -> Self {
        let (socket, keys) = (Arc::new(socket), Arc::new(keys));
        let source = BufReader::new(Socket(socket.clone()));
        Self {
            reader: Reader { source, keys: keys.clone(), nonce: 0, plain: Cursor::default() },
            writer: Writer { socket: socket.clone(), keys, nonce: 0 },
            socket,
        }
    }
}

pub(super) struct Writer {
    socket: Arc<TcpStream>,
    keys: Arc<StatelessTransportState>,
    nonce: u64,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let plain = &bytes[..bytes.len().min(MAX_PLAIN_BYTES)];
        let nonce = take_next(&mut self.nonce);
        send(&*self.socket, plain.len() + TAG_BYTES, |out| self.keys.write_message(nonce, plain, out))?;
        Ok(plain.len())
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if let [part] = parts {
            return self.write(part);
        }
        let mut joined = Vec::new();
        for part in parts {
            joined.extend_from_slice(&part[..part.len().min(MAX_PLAIN_BYTES - joined.len())]);
        }
        self.write(&joined)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Reader {
    source: BufReader<Socket>,
    keys: Arc<StatelessTransportState>,
    nonce: u64,
    /// The last message.
    plain: Cursor<Vec<u8>>,
}

impl Read for Reader {
    /// The only error of the kind `Other` is a message that is not the sender's.
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while self.plain.position() == self.plain.get_ref().len() as u64 {
            let message = receive(&mut self.source)?;
            let mut plain = vec![0; message.len()];
            let nonce = take_next(&mut self.nonce);
            let length = self.keys.read_message(nonce, &message, &mut plain).map_err(io::Error::other)?;
            plain.truncate(length);
            self.plain = Cursor::new(plain);
        }
        self.plain.read(bytes)
    }
}

/// A nonce is spent even if its message fails, since it must never be used twice.
fn take_next(nonce: &mut u64) -> u64 {
    std::mem::replace(nonce, *nonce + 1)
}

struct Socket(Arc<TcpStream>);

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(bytes)
    }
}

/// Sends the message, of at most `room` bytes, that `write` makes.
pub(super) fn send(
    mut socket: impl Write,
    room: usize,
    write: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<()> {
    let mut bytes = vec![0; LENGTH_BYTES + room];
    let length = write(&mut bytes[LENGTH_BYTES..]).map_err(io::Error::other)?;
    bytes[..LENGTH_BYTES].copy_from_slice(&(length as u16).to_be_bytes());
    socket.write_all(&bytes[..LENGTH_BYTES + length])
}

pub(super) fn receive(mut socket: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; LENGTH_BYTES];
    socket.read_exact(&mut length)?;
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    socket.read_exact(&mut message).map(|()| message)
}
