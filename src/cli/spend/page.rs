//! Spending as one HTML page.

use std::collections::BTreeMap;
use std::iter::successors;

use jiff::civil::Date;
use maud::{Markup, html};

use super::summary::{Group, Summary, rows};
use super::text::{cost_and_gpu_hours, dollars};
use crate::cli::html::chart::{Axis, Chart};
use crate::cli::html::{document, shares};
use crate::model::spend::{Totals, day_of};
use crate::util::text::layout::UNKNOWN;
use crate::util::text::printable;

const BARS_SHOWN: usize = 12;

impl Summary<'_> {
    pub fn page(&self) -> String {
        let (total, table) = (&self.total, self.table());
        let [cost, gpu_hours] = cost_and_gpu_hours(total);
        let body = html! {
            header {
                h1 { "Spend since " (day_of(self.since)) }
                p.note { (printable(&self.store.to_string())) }
                @for failure in self.unread { p.reason.bad { "A stack is left out: " (printable(failure)) } }
                dl.tiles {
                    div { dt { "Cost" } dd { (cost) } }
                    div { dt { "GPU-hours" } dd { (gpu_hours) } }
                    div { dt { "Idle" } dd { (dollars(total.idle_usd)) } }
                    div { dt { "Failed or killed" } dd { (dollars(total.failed_usd + total.killed_usd)) } }
                    div { dt { "Running, an hour" } dd { (self.hourly_usd.map_or("unknown".to_owned(), dollars)) } }
                }
                p.note { "Estimates at the prices of each plan. Days and months are in UTC." }
                @for note in self.notes() { p.note { (note) } }
            }
            @if total.usd > 0.0 || total.gpu_hours > 0.0 {
                section {
                    .figures {
                        (self.by_day("Cost", "US dollars", |totals| totals.usd))
                        (self.by_day("GPU time", "GPU-hours", |totals| totals.gpu_hours))
                        (self.by_use())
                        @for group in [Group::Stack, Group::Principal, Group::Month] { (self.by_group(group)) }
                    }
                }
            }
            section {
                h2 { "Totals" }
                .leaderboard {
                    table {
                        tr { @for heading in &table[0] { th { (heading) } } }
                        @for row in &table[1..] { tr { @for cell in row { td { (printable(cell)) } } } }
                    }
                }
            }
            section {
                h2 { "Running now" }
                p.note { (self.running_headline()) }
                @for compute in &self.running { p { (printable(&compute.describe())) } }
            }
        };
        document("gpuplan spend", body, self.until)
    }

    fn by_day(&self, title: &str, unit: &str, amount: fn(&Totals) -> f64) -> Markup {
        let mut amounts: BTreeMap<Date, f64> = BTreeMap::new();
        self.charges.iter().for_each(|charge| *amounts.entry(charge.day).or_default() += amount(&charge.totals));
        // A `--since` long before the first run would leave no room for the bars.
        let today = day_of(self.until);
        let first = amounts.keys().next().map_or(today, |day| day.first_of_month()).max(day_of(self.since)).min(today);
        let days = Vec::from_iter(successors(Some(first), |day| day.tomorrow().ok()).take_while(|day| *day <= today));
        let heights = Vec::from_iter(days.iter().map(|day| amounts.get(day).copied().unwrap_or_default()));
        let x = Axis::of_labels("day", days.iter().map(|day| day.strftime("%-m/%-d").to_string()).collect());
        let y = Axis::around(unit, heights.iter().copied().chain([0.0]));
        let note = format!("Each day from {first} to {today}");
        Chart { title, note: &note, x, y }.bars(-0.5, days.len() as f64 - 0.5, &heights)
    }

    fn by_use(&self) -> Markup {
        let total = &self.total;
        let uses = [
            ("runs that succeeded", total.succeeded_usd),
            ("runs that failed", total.failed_usd),
            ("runs that were killed", total.killed_usd),
            ("runs under way", total.running_usd),
            ("runs with no outcome", total.unknown_usd),
            ("idle clusters", total.idle_usd),
        ];
        figure("Cost by use", &Vec::from_iter(uses.into_iter().filter(|(_, usd)| *usd > 0.0)))
    }

    fn by_group(&self, group: Group) -> Markup {
        let rows = rows(&self.charges, &[group].into());
        let mut values = Vec::from_iter(
            rows.iter().map(|row| (row.groups[0].as_deref().map_or(UNKNOWN, short_name), row.totals.usd)),
        );
        if values.len() > BARS_SHOWN && group != Group::Month {
            let rest = values.drain(BARS_SHOWN - 1..).map(|(_, usd)| usd).sum();
            values.push(("(the rest)", rest));
        }
        figure(&format!("Cost by {}", group.name()), &values)
    }
}

/// A team's ARNs differ only at their ends, for which a label has no room.
fn short_name(name: &str) -> &str {
    name.strip_prefix("arn:").and_then(|arn| arn.splitn(5, ':').nth(4)).unwrap_or(name)
}

fn figure(title: &str, values: &[(&str, f64)]) -> Markup {
    html! { figure { figcaption { h3 { (title) } } (shares(values, dollars)) } }
}
