//! Run keys, attempts and their records: one state machine for plan, apply and output.

mod decide;
mod history;
mod id;
mod key;
mod ledger;
mod record;
mod snapshot;
mod timeline;
pub mod verify;

pub use self::decide::{Decision, decide};
pub use self::history::{Attempt, History, JobHistory, Probe, record_outcome, recorded_outcome};
pub use self::id::AttemptRef;
pub use self::key::KeyInputs;
pub use self::ledger::Entry;
pub use self::record::{Claim, Current, Outcome, Placement, Status, metric_label};
pub use self::snapshot::{Access, After, Before, Objection, Watch, Writer, Written};
pub use self::timeline::{Activity, Span, Timeline};
pub use crate::attempt_id::AttemptId;
