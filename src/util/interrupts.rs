//! Requests to stop, behind a trait so that a simulation can make them.

use std::io;
use std::task::Poll;

use futures::StreamExt;
use futures::stream::{BoxStream, poll_fn};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    /// Ctrl-C, or SIGTERM.
    Stop,
    /// The terminal has closed.
    HangUp,
}

pub trait Interrupts: Send + Sync {
    /// From now on they arrive here, and no longer end the process.
    fn listen(&self) -> io::Result<BoxStream<'static, Interrupt>>;
}

pub struct Signals;

impl Interrupts for Signals {
    fn listen(&self) -> io::Result<BoxStream<'static, Interrupt>> {
        let mut signals = vec![
            (signal(SignalKind::interrupt())?, Interrupt::Stop),
            (signal(SignalKind::terminate())?, Interrupt::Stop),
        ];
        // A handler would undo `nohup`.
        if !is_hang_up_ignored() {
            signals.push((signal(SignalKind::hangup())?, Interrupt::HangUp));
        }
        let next = poll_fn(move |context| {
            let heard =
                signals.iter_mut().find_map(|(one, meaning)| one.poll_recv(context).is_ready().then_some(*meaning));
            if heard.is_some() { Poll::Ready(heard) } else { Poll::Pending }
        });
        Ok(next.boxed())
    }
}

fn is_hang_up_ignored() -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and without a new action the call only fills that in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
