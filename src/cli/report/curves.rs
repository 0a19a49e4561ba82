//! The charts of any job: the curves of its `metrics.jsonl`, and how busy its GPUs were.

use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::cli::html::chart::{Axis, Chart, Series};
use crate::model::cost::{Gpu, GpuSummary};

/// The style sheet has this many colours.
const GPUS_DRAWN: usize = 6;

#[derive(Default, Deserialize)]
struct Curves {
    axis: String,
    series: IndexMap<String, Vec<[f64; 2]>>,
}

/// One for each metric, since their scales differ. `shown` makes the script's own words fit to show.
pub fn metrics(report: Option<&Json>, shown: impl Fn(&str) -> String) -> Markup {
    let Curves { axis, series } =
        report.and_then(|report| Curves::deserialize(&report["curves"]).ok()).unwrap_or_default();
    let axis = shown(&axis);
    html! {
        @for (name, points) in series {
            ({
                let (x, y) = (Axis::around(&axis, points.iter().map(|[x, _]| *x)), Axis::around("", points.iter().map(|[_, y]| *y)));
                let chart = Chart { title: &shown(&name), note: "From metrics.jsonl.", x, y };
                chart.lines(&[Series { name: shown(&name), class: "s0".to_owned(), points }])
            })
        }
    }
}

pub fn gpus(GpuSummary { gpus, .. }: &GpuSummary) -> Markup {
    let drawn = &gpus[..gpus.len().min(GPUS_DRAWN)];
    let note =
        if drawn.len() < gpus.len() { format!("The first {} of {}.", drawn.len(), gpus.len()) } else { String::new() };
    let last = drawn.iter().flat_map(|gpu| &gpu.timeline).map(|[seconds, ..]| *seconds).fold(0.0, f64::max);
    let (unit, seconds) = if last > 600.0 { ("minutes", 60.0) } else { ("seconds", 1.0) };
    let chart = |title: &str, y: Axis<'_>, value: fn(&[f64; 3]) -> f64| {
        let series = |(index, gpu): (usize, &Gpu)| {
            let points = gpu.timeline.iter().map(|point| [point[0] / seconds, value(point)]).collect();
            Series { name: gpu.label(), class: format!("s{index}"), points }
        };
        Chart { title, note: &note, x: Axis::counting(unit, last / seconds), y }
            .lines(&Vec::from_iter(drawn.iter().enumerate().map(series)))
    };
    let most_gib = drawn.iter().map(|gpu| gpu.memory_mib).max().unwrap_or_default() as f64 / 1024.0;
    html! {
        @if drawn.iter().any(|gpu| !gpu.timeline.is_empty()) {
            (chart("GPU utilisation", Axis::counting("percent", 100.0), |point| point[1]))
            (chart("GPU memory", Axis::counting("GiB", most_gib), |point| point[2] / 1024.0))
        }
    }
}
