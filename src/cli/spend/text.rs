//! Spending in words and as a table, which the page shares.

use super::summary::{Running, Summary};
use crate::model::spend::{Totals, day_of};
use crate::util::text::counted;
use crate::util::text::layout::{UNKNOWN, hourly, moment, table, wrap};

const HEADINGS: [&str; 6] = ["cost", "GPU-hours", "idle", "failed", "killed", "runs"];

pub fn dollars(usd: f64) -> String {
    format!("${usd:.2}")
}

/// Each has a `+` if it leaves something out.
pub fn cost_and_gpu_hours(totals: &Totals) -> [String; 2] {
    [(dollars(totals.usd), totals.unpriced_hours), (tenths(totals.gpu_hours), totals.hours_without_gpu_count)]
        .map(|(figure, hours_left_out)| if hours_left_out > 0.0 { figure + "+" } else { figure })
}

fn tenths(hours: f64) -> String {
    format!("{hours:.1}")
}

impl Summary<'_> {
    pub fn text(&self) -> String {
        let mut text = wrap("", &format!("Estimated spend in {} since {}", self.store, day_of(self.since))) + "\n";
        if self.rows.is_empty() {
            text += "Nothing has run in that time.\n";
        } else {
            let mut rows = self.table();
            rows[0].iter_mut().for_each(|heading| *heading = heading.to_uppercase());
            text += &table(&rows).concat();
        }
        text += "\n";
        text += &wrap("", &self.running_headline());
        text.extend(self.running.iter().map(|compute| wrap("  - ", &compute.describe())));
        text.extend(self.notes().iter().map(|note| format!("\n{}", wrap("", note))));
        text
    }

    /// With its headings and its total.
    pub fn table(&self) -> Vec<Vec<String>> {
        let line = |names: Vec<String>, totals: &Totals| {
            let parts = [totals.idle_usd, totals.failed_usd, totals.killed_usd].map(dollars);
            [&names[..], &cost_and_gpu_hours(totals), &parts, &[totals.runs.to_string()]].concat()
        };
        let mut lines =
            vec![Vec::from_iter(self.by.iter().map(|group| group.name()).chain(HEADINGS.map(str::to_owned)))];
        for row in &self.rows {
            let names = row.groups.values().map(|name| name.as_deref().unwrap_or(UNKNOWN).to_owned());
            lines.push(line(names.collect(), &row.totals));
        }
        let mut total = vec![String::new(); self.by.len()];
        "total".clone_into(&mut total[0]);
        lines.push(line(total, &self.total));
        lines
    }

    pub fn running_headline(&self) -> String {
        match (&self.running[..], self.unread) {
            ([], []) => "Nothing that costs money is running.".to_owned(),
            ([], _) => "Nothing that costs money is running in the stacks that could be read.".to_owned(),
            _ => format!("Running, as far as the store knows, at {}:", hourly(self.hourly_usd)),
        }
    }

    /// What the table does not show, and what its figures lack.
    pub fn notes(&self) -> Vec<String> {
        let Totals { runs, failed_runs, killed_runs, idle_gpu_usd, inferred_usd, unpriced_hours, .. } = self.total;
        let uncounted = self.total.hours_without_gpu_count;
        let notes = [
            (failed_runs + killed_runs > 0).then(|| {
                let runs = counted(runs as usize, "run");
                format!(
                    "Of {runs}, {failed_runs} failed and {killed_runs} timed out, lost their compute or were cancelled."
                )
            }),
            (idle_gpu_usd >= 0.005)
                .then(|| format!("Of the runs' own cost, {} went on GPUs that sat idle.", dollars(idle_gpu_usd))),
            (inferred_usd >= 0.005).then(|| {
                let usd = dollars(inferred_usd);
                format!(
                    "{usd} is for compute whose end is not on record. Its stack's next apply or destroy looks it up."
                )
            }),
            (unpriced_hours > 0.0).then(|| {
                format!(
                    "The cost leaves out {} hours of compute that had no price. A Kubernetes Job needs `gpu_hour_usd`.",
                    tenths(unpriced_hours)
                )
            }),
            (uncounted > 0.0).then(|| {
                format!("The GPU-hours leave out {} hours of compute whose GPUs are not on record.", tenths(uncounted))
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl Running<'_> {
    pub fn describe(&self) -> String {
        let Self { stack, kind, id, place, principal, started_at, ends_by, hourly_usd, gpus } = *self;
        let gpus = gpus.map(|gpus| format!(" with {}", counted(gpus.ceil() as usize, "GPU"))).unwrap_or_default();
        let starter = principal.map(|name| format!(" by {name}")).unwrap_or_default();
        let end = ends_by.map_or("with no deadline".to_owned(), |end| format!("until {} at the latest", moment(end)));
        let (subject, price, start) = (kind.subject(id), hourly(hourly_usd), moment(started_at));
        format!("{stack}: {subject} in {place}{gpus}, at {price}, started {start}{starter}, {end}")
    }
}
