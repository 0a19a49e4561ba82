//! All that `doctor` found.

use serde::Serialize;

use crate::model::secrets::Secrets;
use crate::platform::finding::Finding;

/// The JSON form is public.
#[derive(Serialize)]
pub struct DoctorReport {
    format_version: u32,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub check: &'static str,
    #[serde(flatten)]
    pub finding: Finding,
}

impl DoctorReport {
    pub fn new(blueprint: Finding, others: Vec<(&'static str, Finding)>, secrets: &Secrets) -> Self {
        let checks = [("blueprint", blueprint)].into_iter().chain(others).map(|(check, mut finding)| {
            for text in finding.fix.iter_mut().chain([&mut finding.detail]) {
                *text = secrets.mask_prose(text);
            }
            Check { check, finding }
        });
        Self { format_version: 1, checks: checks.collect() }
    }

    pub fn has_failure(&self) -> bool {
        self.checks.iter().any(|check| check.finding.is_failure())
    }
}
