//! Artifacts: what they contain, and how they get to where jobs read them.

mod content;
mod receipt;
mod transfer;

pub use self::content::{Content, Fingerprint, Selection};
pub use self::receipt::{Holdings, Receipt};
pub use self::transfer::{Transfers, Upload};
