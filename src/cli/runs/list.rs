use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use super::run::{Run, spell};
use crate::model::change::Field;
use crate::model::run::Status;
use crate::util::text::layout::{table, wrap, wrap_items};

const INDENT: &str = "    ";

/// Its JSON form is public.
#[derive(Serialize)]
pub struct List {
    format_version: u32,
    runs: Vec<Run>,
}

impl List {
    pub fn of(runs: Vec<Run>) -> Self {
        Self { format_version: 1, runs }
    }

    pub fn text(&self) -> String {
        let headings = ["run"].into_iter().chain(Run::HEADINGS).map(str::to_uppercase).collect();
        let rows = self.runs.iter().map(|run| [run.name()].into_iter().chain(run.cells()).collect());
        let mut lines = table(&Vec::from_iter([headings].into_iter().chain(rows))).into_iter();
        let (mut text, varying) = (lines.next().unwrap_or_default(), self.varying());
        for (run, line) in self.runs.iter().zip(lines) {
            text += &line;
            let shown = run.parameters.iter().filter(|(path, _)| is_tuned(path) || varying[&run.job].contains(*path));
            let parameters = match &run.trial {
                Some(trial) => vec![format!("[{trial}]")],
                None => shown.map(parameter_item).collect(),
            };
            for items in [parameters, run.metric_items()].into_iter().filter(|items| !items.is_empty()) {
                text += &wrap_items(INDENT, items, "  ");
            }
            text.extend(run.gpu_usage.iter().map(|usage| wrap(INDENT, &usage.to_string())));
            text.extend(run.reason.iter().filter(|_| run.status != Status::Succeeded).map(|why| wrap(INDENT, why)));
        }
        text
    }

    /// The parameters that tell each job's runs apart.
    fn varying(&self) -> BTreeMap<&String, BTreeSet<String>> {
        let mut jobs = BTreeMap::new();
        for run in &self.runs {
            let (first, paths) = jobs.entry(&run.job).or_insert((&run.fingerprints, BTreeSet::new()));
            paths.extend(Field::differences(first, &run.fingerprints).into_iter().map(|field| field.path));
        }
        jobs.into_iter().map(|(job, (_, paths))| (job, paths)).collect()
    }
}

/// Worth showing even if it is the same in every run.
fn is_tuned(path: &str) -> bool {
    path.starts_with("params.") || matches!(path, "rounds" | "args" | "command")
}

fn parameter_item((path, value): (&String, &Json)) -> String {
    format!("{}={}", path.trim_start_matches("params."), spell(value))
}
