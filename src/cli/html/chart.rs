//! Line charts and histograms as inline SVG. Colours come from the page's style sheet.

use maud::{Markup, html};

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 230.0;
const LEFT: f64 = 50.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 40.0;
const MAX_LABELS: usize = 8;

pub struct Series {
    pub name: String,
    pub class: String,
    pub points: Vec<[f64; 2]>,
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub note: &'a str,
    pub x: Axis<'a>,
    pub y: Axis<'a>,
}

impl Chart<'_> {
    pub fn lines(&self, series: &[Series]) -> Markup {
        let path = |points: &[[f64; 2]]| {
            let each = points.iter().map(|&[x, y]| format!("{},{}", self.across(x), self.up(y)));
            each.collect::<Vec<_>>().join(" ")
        };
        let marks = html! {
            @for Series { class, points, .. } in series {
                // A dot is a line of no length.
                polyline class=(class) points=(path(&points.repeat(if points.len() == 1 { 2 } else { 1 }))) {}
            }
        };
        let legend = html! {
            ul.legend { @for Series { name, class, .. } in series { li { i class=(class) {} (name) } } }
        };
        self.frame(marks, legend)
    }

    /// The last is drawn apart from the rest.
    pub fn dots(&self, points: &[[f64; 2]]) -> Markup {
        let marks = html! {
            @for (index, &[x, y]) in points.iter().enumerate() {
                circle.best[index + 1 == points.len()] cx=(self.across(x)) cy=(self.up(y)) r="3.5" {}
            }
        };
        self.frame(marks, html! {})
    }

    /// Bins of equal width, from `from` to `to`.
    pub fn bars(&self, from: f64, to: f64, heights: &[f64]) -> Markup {
        let edge = |index: usize| self.across(from + (to - from) * index as f64 / heights.len() as f64);
        let marks = html! {
            @for (index, &height) in heights.iter().enumerate().filter(|(_, height)| **height > 0.0) {
                rect x=(edge(index)) y=(self.up(height))
                    width=(tenths((edge(index + 1) - edge(index) - 0.5).max(1.0)))
                    height=(tenths(BOTTOM - self.up(height))) {}
            }
        };
        self.frame(marks, html! {})
    }

    fn frame(&self, marks: Markup, legend: Markup) -> Markup {
        html! {
            figure {
                figcaption { h3 { (self.title) } p { (self.note) } }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.title) {
                    @for (value, label) in self.y.ticks() {
                        line x1=(LEFT) x2=(RIGHT) y1=(self.up(value)) y2=(self.up(value)) {}
                        text x=(LEFT - 6.0) y=(self.up(value)) dy="4" text-anchor="end" { (label) }
                    }
                    @for (value, label) in self.x.ticks() {
                        line x1=(self.across(value)) x2=(self.across(value)) y1=(BOTTOM) y2=(BOTTOM + 4.0) {}
                        text x=(self.across(value)) y=(BOTTOM + 17.0) text-anchor="middle" { (label) }
                    }
                    text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 5.0) text-anchor="middle" { (self.x.name) }
                    text transform="rotate(-90)" x=(-(TOP + BOTTOM) / 2.0) y="11" text-anchor="middle" { (self.y.name) }
                    (marks)
                }
                (legend)
            }
        }
    }

    fn across(&self, x: f64) -> f64 {
        tenths(LEFT + self.x.share(x) * (RIGHT - LEFT))
    }

    fn up(&self, y: f64) -> f64 {
        tenths(BOTTOM - self.y.share(y) * (BOTTOM - TOP))
    }
}

fn tenths(length: f64) -> f64 {
    (length * 10.0).round() / 10.0
}

/// From one round number to another, in round steps.
pub struct Axis<'a> {
    name: &'a str,
    step: f64,
    /// In steps.
    first: f64,
    last: f64,
    /// What the ticks say, unless that is their values.
    labels: Vec<String>,
}

impl<'a> Axis<'a> {
    pub fn around(name: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = values
            .into_iter()
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or_default();
        let extent = match (most - least).max(most.abs() * 1e-3) {
            extent if extent.is_normal() => extent,
            _ => 1.0,
        };
        let unit = 10_f64.powf((extent / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|factor| factor * unit).into_iter().find(|step| extent / step <= 5.0);
        let step = step.unwrap_or(10.0 * unit);
        let first = (least / step).floor();
        Self { name, step, first, last: (most / step).ceil().max(first + 1.0), labels: Vec::new() }
    }

    /// From zero, in whole steps.
    pub fn counting(name: &'a str, most: f64) -> Self {
        match Self::around(name, [0.0, most]) {
            axis if axis.step >= 1.0 => axis,
            _ => Self { name, step: 1.0, first: 0.0, last: most.ceil().max(1.0), labels: Vec::new() },
        }
    }

    /// The values are the labels' places, from 0.
    pub fn of_labels(name: &'a str, labels: Vec<String>) -> Self {
        Self { name, step: 1.0, first: -0.5, last: labels.len() as f64 - 0.5, labels }
    }

    /// The values are logarithms to the base 10.
    pub fn logarithmic(name: &'a str, least: f64, most: f64) -> Self {
        let (first, last) = (least.floor(), most.ceil().max(least.floor() + 1.0));
        let label =
            |power: i32| if (-3..=4).contains(&power) { 10_f64.powi(power).to_string() } else { format!("1e{power}") };
        Self { name, step: 1.0, first, last, labels: (first as i32..=last as i32).map(label).collect() }
    }

    fn share(&self, value: f64) -> f64 {
        (value / self.step - self.first) / (self.last - self.first)
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        if self.labels.is_empty() {
            return self.round_ticks().collect();
        }
        let placed =
            self.labels.iter().enumerate().map(|(index, label)| (self.first.ceil() + index as f64, label.clone()));
        placed.step_by(self.labels.len().div_ceil(MAX_LABELS)).collect()
    }

    fn round_ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let largest = self.first.abs().max(self.last.abs()) * self.step;
        let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
        let (unit, suffix) = units.into_iter().find(|(unit, _)| largest >= 2.0 * unit).unwrap_or((1.0, ""));
        let decimals = (-(self.step / unit * 1.001).log10().floor()).max(0.0) as usize;
        // The bound is for figures that no trainer reports.
        (0..=((self.last - self.first) as u8).min(10)).map(move |index| {
            let value = (self.first + f64::from(index)) * self.step;
            let label = match value {
                0.0 => "0".to_owned(),
                _ if !(1e-3..1e15).contains(&largest) => format!("{value:.1e}"),
                _ => format!("{:.decimals$}{suffix}", value / unit),
            };
            (value, label)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let labels = |axis: Axis<'_>| axis.ticks().into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ");
        assert_eq!(labels(Axis::around("", [0.0, 1.0])), "0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(Axis::around("", [0.68, 0.81])), "0.65 0.70 0.75 0.80 0.85");
        assert_eq!(labels(Axis::around("", [-31_000.0, 9_000.0])), "-40k -30k -20k -10k 0 10k");
        assert_eq!(labels(Axis::around("", [0.0, 0.0])), "0 0.2");
        assert_eq!(labels(Axis::counting("", 2.0)), "0 1 2");
    }
}
