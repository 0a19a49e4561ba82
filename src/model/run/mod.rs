//! Run keys, attempts and their records: one state machine for plan, apply and output.

pub mod benchmarks;
mod decide;
mod gate;
mod history;
mod id;
mod key;
mod leaderboard;
mod metrics;
mod need;
mod placement;
mod record;
mod salt;
mod sizes;
mod snapshot;
mod timeline;
mod unreported;
mod verified;

pub use self::decide::{Decision, decide};
pub use self::gate::{Gate, Incumbent, OTHER_DATA, Published, Verdict};
pub use self::history::{Attempt, History, JobHistory, Probe};
pub use self::id::{AttemptRef, CLAIM_FILE, TRACKED_PREFIX, VERIFIED_FILE};
pub use self::key::KeyInputs;
pub use self::leaderboard::{Leaderboard, Standing};
pub use self::metrics::{Metrics, NOT_READ, is_input};
pub use self::need::{Choice, Need, Unmet};
pub use self::placement::{
    ClusterRef, EmrPlacement, KubernetesPlacement, LocalPlacement, Place, Placement, WAITING_FOR_JOBS,
};
pub use self::record::{Claim, Commit, Current, MAX_RUNTIME_PASSED, Outcome, Status, metric_label};
pub use self::salt::Salt;
pub use self::sizes::Sizes;
pub use self::snapshot::{Access, After, Before, Growing, Objection, Snapshot, Watch, Writer, Written, written_until};
pub use self::timeline::{Activity, Span, TIMELINE_PREFIX, Timeline};
pub use self::unreported::Unreported;
pub use self::verified::{OutputSize, Planned, Verified, is_written_after};
pub use crate::model::attempt_id::AttemptId;
