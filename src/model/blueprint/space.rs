//! The points of a search's space. Run keys follow from them, so a later release must draw the same ones.

use indexmap::{IndexMap, IndexSet};

use super::document::{Node, Value};
use super::limits::{MAX_TRIALS, too_large};
use super::search::{Dimension, Search, Trial};
use crate::model::diagnostic::{Code, Diagnostic};

/// Of the Sobol sequence's 256.
const MAX_DIMENSIONS: usize = 64;
/// All that the sequence has.
const MAX_DRAWS: u32 = 1 << 16;
/// A range has about this many values, so that they are short enough to read and to paste.
const RESOLUTION: f64 = 1000.0;

pub type Point = IndexMap<String, Node>;

enum Axis<'a> {
    Values(&'a [Node]),
    Whole { min: f64, max: f64, log: bool },
    Real { min: f64, max: f64, log: bool },
}

/// `written` is the table that `search` was read from. Only it tells `1` from `1.0`.
pub fn points(search: &Search, written: &Node) -> Result<Vec<Point>, Vec<Diagnostic>> {
    let space = written.get("space").unwrap_or(written);
    let (mut axes, mut problems) = (Vec::new(), Vec::new());
    for ((name, dimension), node) in search.space.iter().filter_map(|entry| Some((entry, space.get(entry.0)?))) {
        match Axis::of(dimension, node) {
            Ok(axis) => axes.push((name, axis)),
            Err((what, help)) => {
                problems
                    .push(Diagnostic::error(Code::BadValue, format!("`{name}` {what}"), help).spanning(node.place()));
            }
        }
    }
    let refuse = |problem: Diagnostic| Err(vec![problem.spanning(space.place())]);
    let count = |(_, axis): &(_, Axis<'_>)| if let Axis::Values(values) = axis { Some(values.len()) } else { None };
    let grid = axes.iter().try_fold(1usize, |size, axis| Some(size.saturating_mul(count(axis)?)));
    let points = match (grid, search.trials.map(|trials| trials as usize)) {
        _ if !problems.is_empty() => return Err(problems),
        _ if axes.is_empty() => {
            return refuse(Diagnostic::error(
                Code::BadValue,
                "`space` is empty",
                "write it like { depth = [4, 6, 8] }",
            ));
        }
        _ if axes.len() > MAX_DIMENSIONS => {
            return refuse(too_large(format!("a space has at most {MAX_DIMENSIONS} names"), "search fewer at once"));
        }
        (Some(size), None) if size > MAX_TRIALS as usize => {
            let message = format!("these lists have more than {MAX_TRIALS} combinations");
            return refuse(too_large(message, "add trials = 50 to draw some of them, or shorten the lists"));
        }
        (None, None) => {
            return refuse(Diagnostic::error(
                Code::MissingKey,
                "a range needs a number of `trials`",
                "add trials = 20",
            ));
        }
        (Some(size), trials) if trials.is_none_or(|trials| trials >= size) => every_combination(&axes),
        (_, trials) => drawn(&axes, trials.unwrap_or_default(), search.seed),
    };
    Ok(points)
}

pub fn trial_at(point: &Point) -> Trial {
    Trial(point.iter().map(|(name, node)| (name.clone(), node.to_json(super::validate::number_or_text))).collect())
}

/// The last name changes fastest.
fn every_combination(axes: &[(&String, Axis<'_>)]) -> Vec<Point> {
    axes.iter().fold(vec![Point::new()], |points, (name, axis)| {
        let Axis::Values(values) = axis else { return points };
        let with =
            |point: &Point, value: &Node| point.clone().into_iter().chain([((*name).clone(), value.clone())]).collect();
        points.iter().flat_map(|point| values.iter().map(move |value| with(point, value))).collect()
    })
}

/// Fewer than `count` if the space has no more.
fn drawn(axes: &[(&String, Axis<'_>)], count: usize, seed: u32) -> Vec<Point> {
    // By name, so that the order in which they are written changes no value.
    let dimensions = Vec::from_iter(axes.iter().map(|(own, _)| axes.iter().filter(|(other, _)| other < own).count()));
    let draw = |index: u32| {
        let value = |((name, axis), &dimension): (&(&String, Axis<'_>), &usize)| {
            ((*name).clone(), axis.at(sobol_burley::sample(index, dimension as u32, seed).into()))
        };
        Point::from_iter(axes.iter().zip(&dimensions).map(value))
    };
    let mut seen = IndexSet::new();
    let is_new = |point: &Point| seen.insert(Vec::from_iter(point.values().map(Node::to_toml)));
    (0..MAX_DRAWS).map(draw).filter(is_new).take(count).collect()
}

impl<'a> Axis<'a> {
    fn of(dimension: &Dimension, node: &'a Node) -> Result<Self, (&'static str, &'static str)> {
        let is_whole =
            |key| node.get(key).and_then(|end| end.value.scalar_text()).is_some_and(|it| it.parse::<i64>().is_ok());
        match (dimension, &node.value) {
            (&Dimension::Range { min, max, .. }, _) if min >= max || !(max - min).is_normal() => {
                Err(("has no numbers between its `min` and its `max`", "make `min` the lower one"))
            }
            (&Dimension::Range { min, log: true, .. }, _) if min <= 0.0 => {
                Err(("has a logarithmic range that reaches 0", "raise `min`, or remove `log`"))
            }
            (&Dimension::Range { min, max, log }, _) if is_whole("min") && is_whole("max") => {
                Ok(Self::Whole { min, max, log })
            }
            (&Dimension::Range { min, max, log }, _) => Ok(Self::Real { min, max, log }),
            (Dimension::Values(values), _)
                if values
                    .iter()
                    .enumerate()
                    .take(MAX_TRIALS as usize)
                    .any(|(index, it)| values[..index].contains(it)) =>
            {
                Err(("has a value twice", "remove one of them"))
            }
            (_, Value::Array(values)) if !values.is_empty() => Ok(Self::Values(values)),
            _ => Err(("has no values", "list them, as in [4, 6, 8]")),
        }
    }

    /// `share` is at least 0, and below 1.
    fn at(&self, share: f64) -> Node {
        let between = |min: f64, max: f64, log: bool| match log {
            true => (min.ln() + share * (max.ln() - min.ln())).exp(),
            false => min + share * (max - min),
        };
        match *self {
            Self::Values(values) => values[(share * values.len() as f64) as usize].clone(),
            Self::Whole { min, max, log } => {
                Value::Integer(between(min, max + 1.0, log).floor().clamp(min, max) as i64).into()
            }
            Self::Real { min, max, log } => {
                let value = between(min, max, log);
                let step = if log { value * (max.ln() - min.ln()).min(10.0) } else { max - min } / RESOLUTION;
                let decimals = (-step.log10().floor()).max(0.0) as usize;
                let rounded = format!("{value:.decimals$}").parse().unwrap_or(value);
                Value::Float(format!("{:?}", rounded.clamp(min, max) + 0.0)).into()
            }
        }
    }
}
