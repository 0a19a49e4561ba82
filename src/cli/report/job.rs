//! One job's part of the page.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value as Json;

use super::job_run::JobRun;
use super::training::Training;
use super::wording::{lasting, measure, moment};
use super::{curves, leaderboard};
use crate::engine::Entry;
use crate::model::blueprint::JobResult;
use crate::model::failure::Cause;
use crate::model::run::{Claim, Outcome, Status, metric_label};
use crate::model::secrets::Secrets;
use crate::model::stack::Stack;
use crate::util::text::printable;

const LOG_LINES: usize = 40;

type Rows = Vec<(String, String)>;

pub struct Section<'a> {
    pub job: &'a JobRun,
    pub stack: &'a Stack,
    pub secrets: &'a Secrets,
}

impl Section<'_> {
    pub fn draw(&self) -> Markup {
        let Entry { at, status, outcome, .. } = &self.job.attempt;
        let reported = outcome.as_ref().and_then(|outcome| Training::deserialize(outcome.report.as_ref()?).ok());
        let training = reported.filter(|_| self.job.kind() == Some("train")).unwrap_or_default();
        let metrics = outcome.as_ref().map(Outcome::metrics).unwrap_or_default();
        let metrics_on = outcome.as_ref().and_then(Outcome::metrics_on);
        let (inputs, settings) = self.key_inputs();
        html! {
            section {
                h2 { (printable(&at.address())) " " span.status.(tone(*status)) { (at.id.describe(*status)) } }
                @if let Some(reason) = self.reason() { p.reason.(tone(*status)) { (self.shown(&reason)) } }
                @if let Some(why) = &self.job.out_of_date { p.reason.bad { "Out of date: " (self.shown(why)) } }
                @if let Some(Cause { summary, evidence, help, .. }) = &self.job.cause {
                    div {
                        h3 { "Likely cause: " (self.shown(summary)) }
                        @if !evidence.is_empty() { pre { @for line in evidence { (self.shown(line)) "\n" } } }
                        p.help { "To fix it: " (self.shown(help)) }
                    }
                }
                @if !metrics.is_empty() {
                    dl.tiles {
                        @for (name, value) in &metrics {
                            div { dt { (self.shown(&metric_label(name, metrics_on))) } dd { (value.as_f64().map_or("undefined".to_owned(), measure)) } }
                        }
                    }
                    @if let Some(note) = training.metrics_note() { p.note { (note) } }
                }
                @if let Some(verdict) = &self.job.publication.gate {
                    p.reason.(if verdict.passed { "good" } else { "bad" }) { "Gate " (self.shown(&verdict.to_string())) }
                }
                @if let Some(board) = &self.job.leaderboard { (leaderboard::draw(board, &|text| self.shown(text))) }
                .figures {
                    (training.figures())
                    (curves::metrics(outcome.as_ref().and_then(|outcome| outcome.report.as_ref()), |text| self.shown(text)))
                    @if let Some(usage) = self.job.attempt.gpu_usage() { (curves::gpus(&usage)) }
                }
                @if !self.job.log.is_empty() {
                    details open[*status != Status::Succeeded] {
                        summary { "The end of the log" }
                        pre { @for line in self.last_lines() { (line) "\n" } }
                    }
                }
                .tables {
                    (table("Run", self.facts(&training)))
                    (table("Settings", settings))
                }
                (table("Inputs", inputs))
            }
        }
    }

    fn shown(&self, text: &str) -> String {
        printable(&self.secrets.mask_prose(text))
    }

    /// A secret may span lines, so the log is masked before it is cut.
    fn last_lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.secrets.mask_prose(&self.job.log).lines().map(printable).collect();
        lines.split_off(lines.len().saturating_sub(LOG_LINES))
    }

    fn reason(&self) -> Option<String> {
        let attempt = Some(&self.job.attempt).filter(|attempt| attempt.status != Status::Succeeded)?;
        let code =
            attempt.outcome.as_ref().and_then(|outcome| outcome.exit_code).map(|code| format!("exit status {code}"));
        let parts = [code.as_deref(), attempt.reason(), attempt.unread.as_deref()].into_iter().flatten();
        Some(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")).filter(|reason| !reason.is_empty())
    }

    fn facts(&self, training: &Training) -> Rows {
        let Entry { at, status, claim, outcome, .. } = &self.job.attempt;
        let (name, result) = match self.job.kind() {
            Some("train") => ("Model", JobResult::Model),
            Some("predict") => ("Predictions", JobResult::Predictions),
            _ => ("Output", JobResult::Output),
        };
        let tries = outcome.as_ref().and_then(|outcome| outcome.tries).filter(|&tries| tries > 1);
        let own = [
            ("Attempt", Some(at.id.to_string())),
            ("Started", self.job.run_times().map(|(started, _)| moment(started))),
            ("Took", self.job.attempt.duration().map(|took| lasting(took.as_secs_f64()))),
            ("Usage", self.job.attempt.gpu_usage().map(|usage| usage.to_string())),
            ("Tries", tries.map(|tries| tries.to_string())),
            ("Trial", claim.as_ref().and_then(|claim| claim.trial.as_ref()).map(ToString::to_string)),
            ("Commit", claim.as_ref().and_then(|claim| claim.git.as_ref()).map(ToString::to_string)),
            ("By", claim.as_ref().map(|claim| claim.claimed_by.clone())),
            (
                name,
                (*status == Status::Succeeded)
                    .then(|| at.result(self.stack, result, claim.as_ref().and_then(Claim::result_format)).to_string()),
            ),
            ("Published", self.job.publication.describe().filter(|_| *status == Status::Succeeded)),
            ("Log", (!self.job.log.is_empty()).then(|| at.log(self.stack).to_string())),
        ];
        let all = training.facts().chain(own.into_iter().filter_map(|(name, value)| Some((name, value?))));
        all.map(|(name, value)| (name.to_owned(), self.shown(&value))).collect()
    }

    /// What the run key was made of, masked as a plan masks it: the input files, and the rest.
    fn key_inputs(&self) -> (Rows, Rows) {
        let recorded = self.secrets.parameters(self.job.attempt.claim.as_ref());
        let rows = recorded.iter().map(|(path, value)| {
            let value = match value.clone() {
                Json::String(text) if path.starts_with("jobs.") => format!("attempt {text}"),
                Json::String(text) => text,
                other => other.to_string(),
            };
            (printable(path), printable(&value))
        });
        rows.partition(|(path, _)| path.starts_with("artifacts.") || path.starts_with("jobs."))
    }
}

fn table(title: &str, rows: Rows) -> Markup {
    html! {
        @if !rows.is_empty() {
            div { h3 { (title) } dl.facts { @for (name, value) in rows { dt { (name) } dd { (value) } } } }
        }
    }
}

fn tone(status: Status) -> &'static str {
    match status {
        Status::Succeeded => "good",
        Status::Failed | Status::TimedOut | Status::Interrupted => "bad",
        _ => "plain",
    }
}
