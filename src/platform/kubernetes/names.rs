//! How the stack's objects are named and marked. Later releases find them by these, so the spellings must stay.

use serde_json::{Value as Json, json};

use crate::model::run::AttemptRef;
use crate::model::stack::Stack;
use crate::util::digest::Digest;

pub const MARK_LABEL: &str = "gpuplan/mark";
/// On all that belongs to one attempt. Its value is the Job's name.
pub const RUN_LABEL: &str = "gpuplan/run";
pub const ROLE_LABEL: &str = "gpuplan/role";
pub const MANAGER_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "gpuplan");
pub const STACK_ANNOTATION: &str = "gpuplan/stack";
pub const STORE_ANNOTATION: &str = "gpuplan/store";
pub const ATTEMPT_ANNOTATION: &str = "gpuplan/attempt";
/// Of the manifest as gpuplan wrote it, so that a field which was taken out of the blueprint counts as a change.
pub const DIGEST_ANNOTATION: &str = "gpuplan/digest";

/// A worker's host name is its Job's with an index, and has 63 characters at most.
const MAX_STEM_CHARS: usize = 30;

/// Also the name of the role's container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Driver,
    Executor,
    Worker,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Executor => "executor",
            Self::Worker => "worker",
        }
    }

    /// The job's key that sizes it.
    pub fn key(self) -> &'static str {
        if self == Self::Executor { "executors" } else { self.name() }
    }
}

/// Readable, and as distinct as `identity`.
pub fn object_name(readable: &str, identity: &str) -> String {
    let stem: String = readable.to_lowercase().replace(['_', '.'], "-").chars().take(MAX_STEM_CHARS).collect();
    format!("{}-{}", stem.trim_end_matches('-'), &Digest::of(identity).half()[..6])
}

/// Of the service account, its Role and their binding.
pub fn account_name(stack: &Stack) -> String {
    object_name(&format!("gpuplan-{}", stack.label()), &stack.mark())
}

/// Of the Job and of all that goes with it.
pub fn run_name(stack: &Stack, AttemptRef { job, id }: &AttemptRef) -> String {
    let stem = object_name(&format!("{}-{job}", stack.label()), &format!("{} {job}", stack.mark()));
    format!("{stem}-{}-{}", id.number, id.short_key())
}

/// Of the Job that owns an attempt's PodGroup.
pub fn timer_name(run: &str) -> String {
    format!("{run}-ttl")
}

pub fn ownership(stack: &Stack) -> Json {
    json!({
        "labels": { (MANAGER_LABEL.0): MANAGER_LABEL.1, MARK_LABEL: stack.mark() },
        "annotations": { STACK_ANNOTATION: stack.label(), STORE_ANNOTATION: stack.store },
    })
}

pub fn is_label_value(text: &str) -> bool {
    text.len() <= 63
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && text.trim_matches(['.', '_', '-']) == text
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("local", text));
    !name.is_empty() && is_label_value(name) && prefix.split('.').all(|part| !part.is_empty() && is_label_value(part))
}
