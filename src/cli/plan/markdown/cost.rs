//! What a comment says about money.

use super::Comment;
use crate::cli::plan::money::{Figure, dollars};
use crate::model::cost::Cost;

impl Comment<'_> {
    /// The end of the verdict.
    pub(super) fn price(&self) -> String {
        let Cost { hourly_usd, max_usd, gpu_hours, .. } = self.report.cost;
        let before = self.report.against.as_ref().map(|against| &against.cost);
        let figure = |figure: Figure| {
            let change = before.and_then(|before| figure.change(before, &self.report.cost));
            let change = change.map(|change| format!(" ({change})")).unwrap_or_default();
            format!("{}{change}", figure.show(&self.report.cost))
        };
        match (hourly_usd, max_usd) {
            _ if !self.has_cost() => String::new(),
            (_, Some(_)) => format!(" · at most {}", figure(Figure::Most)),
            (Some(_), None) => format!(" · {} an hour", figure(Figure::Hourly)),
            _ if gpu_hours.is_some_and(|hours| hours > 0.0) => {
                format!(" · at most {} GPU-hours", figure(Figure::GpuHours))
            }
            (None, None) => " · cost unknown".to_owned(),
        }
    }

    fn has_cost(&self) -> bool {
        let costs = [Some(&self.report.cost), self.report.against.as_ref().map(|against| &against.cost)];
        costs.into_iter().flatten().any(|cost| cost.hourly_usd != Some(0.0))
    }

    pub(super) fn cost(&self) -> String {
        let Self { report, pen, .. } = self;
        let cost = &report.cost;
        if !self.has_cost() || (report.error_count() > 0 && *cost == Cost::default()) {
            return String::new();
        }
        let before = report.against.as_ref().map(|against| &against.cost);
        let mut text = "#### Cost\n\n".to_owned();
        text += match before {
            Some(_) => "| Estimate | Before | After | Change |\n|---|--:|--:|--:|\n",
            None => "| Estimate | |\n|---|--:|\n",
        };
        if before.is_none() {
            for line in cost.lines.iter().take(self.detail.items) {
                let (subject, detail) = (pen.cell(&line.subject), pen.cell(&line.detail));
                text += &format!("| {subject}: {detail} | {} |\n", dollars(line.hourly_usd));
            }
        }
        for figure in Figure::known_of(cost, before) {
            let (title, after) = (figure.title(), figure.show(cost));
            text += &match before {
                Some(before) => {
                    let change = figure.change(before, cost).unwrap_or_default();
                    format!("| {title} | {} | **{after}** | {change} |\n", figure.show(before))
                }
                None => format!("| **{title}** | **{after}** |\n"),
            };
        }
        text + &cost.basis.as_ref().map(|basis| format!("\nBasis: {}\n", pen.prose(basis))).unwrap_or_default()
    }
}
