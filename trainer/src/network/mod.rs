//! [`Peers`](crate::peers::Peers) over TCP, with a connection between every two workers.
//!
//! `join` makes the connections, each of which passes a `handshake` at the `listener` and becomes an encrypted
//! `channel` for `frame`s. The `mesh` owns them, and its `inbox` knows what has arrived and who is gone.
//! `local_workers` starts those on this machine.

mod address;
mod channel;
mod frame;
mod handshake;
mod inbox;
mod join;
mod listener;
mod local_workers;
mod mesh;
#[cfg(test)]
mod tests;

pub(crate) use address::Address;
pub(crate) use handshake::Key;
pub(crate) use join::Meeting;
pub(crate) use local_workers::LocalWorkers;
