//! Plumbing that knows nothing of blueprints.

pub mod aws_error;
pub mod bars;
pub mod bounded;
pub mod clock;
pub mod digest;
pub mod interrupts;
pub mod machine;
pub mod progress;
pub mod quantity;
pub mod retry;
pub mod text;
pub mod unread;
pub mod version;
