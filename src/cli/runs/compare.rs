use indexmap::IndexSet;
use serde::Serialize;
use serde_json::Value as Json;

use super::run::{Run, spell, spell_metric};
use crate::engine::Entry;
use crate::model::change::Field;
use crate::model::run::metric_label;
use crate::model::secrets::Secrets;
use crate::model::stack::Stack;
use crate::util::text::layout::{UNKNOWN, table, wrap_items};

/// Its JSON form is public.
#[derive(Serialize)]
pub struct Comparison {
    format_version: u32,
    runs: [Run; 2],
    /// Only those that differ.
    parameters: Vec<Parameter>,
    metrics: Vec<Metric>,
}

#[derive(Serialize)]
struct Parameter {
    path: String,
    before: Json,
    after: Json,
}

#[derive(Serialize)]
struct Metric {
    name: String,
    metrics_on: Option<String>,
    before: Option<Json>,
    after: Option<Json>,
    change: Option<f64>,
}

impl Comparison {
    pub fn of(entries: [&Entry; 2], stack: &Stack, secrets: &Secrets) -> Self {
        let fields = secrets.differences(entries.map(|entry| entry.claim.as_ref()));
        let parameters = fields.into_iter().map(|Field { path, before, after, .. }| Parameter { path, before, after });
        let runs = entries.map(|entry| Run::of(entry, stack, secrets));
        // A metric on the training rows is never set against one on held-out rows.
        let names = runs.iter().flat_map(|run| run.metrics.keys().map(|name| (name, &run.metrics_on)));
        let metrics = IndexSet::<_>::from_iter(names).into_iter().map(|(name, on)| {
            let [before, after] =
                runs.each_ref().map(|run| run.metrics.get(name).filter(|_| run.metrics_on == *on).cloned());
            let change = before.as_ref().zip(after.as_ref()).and_then(|(old, new)| Some(new.as_f64()? - old.as_f64()?));
            Metric { name: name.clone(), metrics_on: on.clone(), before, after, change }
        });
        let metrics = metrics.collect();
        Self { format_version: 1, parameters: parameters.collect(), metrics, runs }
    }

    pub fn text(&self) -> String {
        let [first, second] = &self.runs;
        let mut rows = vec![vec![String::new(), first.name(), second.name()]];
        for ((heading, before), after) in Run::HEADINGS.into_iter().zip(first.cells()).zip(second.cells()) {
            rows.push(vec![heading.to_owned(), before, after]);
        }
        for Metric { name, metrics_on, before, after, change } in &self.metrics {
            let [before, after] = [before, after].map(|value| value.as_ref().map_or(UNKNOWN.to_owned(), spell_metric));
            rows.push(vec![
                metric_label(name, metrics_on.as_deref()),
                before,
                after,
                change.map(|change| format!("{change:+.5}")).unwrap_or_default(),
            ]);
        }
        let mut text = table(&rows).concat();
        text += if self.parameters.is_empty() {
            "\nTheir parameters and inputs are the same.\n"
        } else {
            "\nThey differ in:\n"
        };
        for Parameter { path, before, after } in &self.parameters {
            text += &wrap_items("    ", [format!("{path}:"), spell(before), format!("-> {}", spell(after))], " ");
        }
        text
    }
}
