//! What one of `doctor`'s checks found.

use std::fmt::Display;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It is not set up or could not be checked, and nothing is known to need it.
    Skipped,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(detail: impl Display) -> Self {
        Self { status: Status::Ok, detail: format!("{detail:#}"), fix: None }
    }

    pub fn skipped(detail: impl Display) -> Self {
        Self { status: Status::Skipped, ..Self::ok(detail) }
    }

    pub fn failed(detail: impl Display) -> Self {
        Self { status: Status::Failed, ..Self::ok(detail) }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// For something that no blueprint asks for.
    pub fn optional(self) -> Self {
        if self.is_failure() { Self { status: Status::Warning, ..self } } else { self }
    }

    pub fn is_failure(&self) -> bool {
        self.status == Status::Failed
    }
}
