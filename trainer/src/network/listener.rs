//! Takes calls, and lets through those that prove the key. Each has a thread, so that a silent one holds nobody up.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use super::channel::Channel;
use super::handshake::{Hello, Key};

/// Beyond this many unproven callers, the oldest is dropped. If it was a worker, it calls again.
const MAX_UNPROVEN: usize = 256;
const POLL: Duration = Duration::from_millis(2);

pub(super) struct Caller {
    pub channel: Channel,
    pub ip: IpAddr,
    pub hello: Hello,
}

pub(super) struct Listener<'a> {
    listener: &'a TcpListener,
    key: &'a Key,
    unproven: VecDeque<Weak<TcpStream>>,
    proven: (mpsc::Sender<Caller>, mpsc::Receiver<Caller>),
}

impl<'a> Listener<'a> {
    /// `listener` does not block.
    pub fn new(listener: &'a TcpListener, key: &'a Key) -> Self {
        Self { listener, key, unproven: VecDeque::new(), proven: mpsc::channel() }
    }

    /// Waits only for a moment.
    pub fn poll(&mut self) -> Option<Caller> {
        let Ok((stream, address)) = self.listener.accept() else { return self.proven.1.recv_timeout(POLL).ok() };
        self.unproven.retain(|stream| stream.strong_count() > 0);
        if self.unproven.len() == MAX_UNPROVEN
            && let Some(oldest) = self.unproven.pop_front().and_then(|stream| stream.upgrade())
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        let (stream, key, proven) = (Arc::new(stream), self.key.clone(), self.proven.0.clone());
        self.unproven.push_back(Arc::downgrade(&stream));
        // Whatever goes wrong here is the caller's to report.
        let _ = thread::Builder::new().spawn(move || -> io::Result<()> {
            // A handle of its own, so that a proven caller no longer counts as unproven.
            if let Some((channel, hello)) = key.challenge(stream.try_clone()?)? {
                let _ = proven.send(Caller { channel, ip: address.ip().to_canonical(), hello });
            }
            Ok(())
        });
        self.proven.1.try_recv().ok()
    }
}
