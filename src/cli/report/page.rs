//! A run as one HTML page.

use jiff::Timestamp;
use maud::html;

use super::job::Section;
use super::job_run::JobRun;
use super::price::Price;
use super::timeline::Stretch;
use super::wording::lasting;
use crate::cli::html::document;
use crate::model::run::{Placement, Status};
use crate::model::secrets::Secrets;
use crate::model::stack::Stack;
use crate::util::text::{counted, printable};

pub struct Page<'a> {
    pub stack: &'a Stack,
    pub jobs: &'a [JobRun],
    pub not_run: &'a [String],
    pub price: Price,
    pub secrets: &'a Secrets,
    pub written_at: Timestamp,
}

impl Page<'_> {
    pub fn html(&self) -> String {
        let &Self { stack, jobs, secrets, written_at, .. } = self;
        let stretches = Stretch::all(jobs, written_at);
        let succeeded = jobs.iter().filter(|job| job.attempt.status == Status::Succeeded).count();
        let places: indexmap::IndexSet<String> =
            jobs.iter().filter_map(|job| job.attempt.placement().map(Placement::describe)).collect();
        let places = printable(&secrets.mask_prose(&Vec::from_iter(places).join(" and ")));
        let body = html! {
            header {
                h1 { (stack.name) @if let Some(name) = &stack.environment { " " span.status.plain { (name) } } }
                p.note { (counted(jobs.len(), "job")) @if !places.is_empty() { " on " (places) } }
                @for job in self.not_run { p.reason.plain { "jobs." (job) " has not run with these settings." } }
                dl.tiles {
                    div { dt { "Succeeded" } dd { (succeeded) " of " (jobs.len() + self.not_run.len()) } }
                    @if !stretches.is_empty() {
                        div { dt { "Time" } dd { (lasting(stretches.iter().map(Stretch::seconds).sum())) } }
                    }
                    div { dt { "Cost" } dd { (self.price.amount) } }
                }
                p.note { (self.price.basis) }
            }
            @if !stretches.is_empty() {
                section { h2 { "Timeline" } @for stretch in &stretches { (stretch.draw()) } }
            }
            @for job in jobs { (Section { job, stack, secrets }.draw()) }
        };
        document(&format!("{}: gpuplan report", stack.label()), body, written_at)
    }
}
