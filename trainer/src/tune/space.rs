//! The parameters that are searched, their values, and the order in which they are tried.

use std::collections::BTreeSet;

use super::Tuner;

/// From this many rows on, the search starts from deeper trees.
const MANY_ROWS: usize = 30_000;

struct Axis {
    name: &'static str,
    /// From the least regularisation to the most.
    values: Vec<f64>,
    /// The places of three values: to start from, for little noise, and for much.
    presets: [usize; 3],
}

/// A place among each axis's values.
pub(super) type Point = Vec<usize>;

/// The parameters that were not given.
pub(super) struct Space {
    axes: Vec<Axis>,
}

impl Space {
    pub fn new(tuner: &Tuner<'_>, rows: usize) -> Self {
        let axis = |name, values: &[f64], presets| Axis { name, values: values.to_vec(), presets };
        // Those that tend to matter most come first.
        let mut axes = vec![
            axis("max_depth", &[10.0, 7.0, 5.0, 3.0, 2.0], [if rows < MANY_ROWS { 2 } else { 1 }; 3]),
            axis("eta_bylevel", &[1.0, 0.85, 0.7, 0.5, 0.3], [2, 1, 3]),
            axis("colsample_bynode", &[1.0, 0.6, 0.3, 0.15], [1, 0, 1]),
            axis("extra_trees", &[0.0, 0.3, 0.7, 1.0], [2, 1, 3]),
            axis("subsample", &[1.0, 0.8, 0.5], [1; 3]),
        ];
        if let Some(unit) = tuner.mean_weight {
            let weighted = |values: &[f64]| Vec::from_iter(values.iter().map(|value| two_digits(value * unit)));
            // A quantile needs rows beyond it, and a step that nothing damps needs a hessian to divide by.
            let needs_weight = tuner.settings.loss().leaf_quantile().is_some() || tuner.settings.lambda == 0.0;
            axes.push(axis("lambda", &weighted(&[0.1, 1.0, 10.0, 100.0]), [1; 3]));
            axes.push(axis("min_child_weight", &weighted(&[0.0, 1.0, 5.0, 20.0][needs_weight.into()..]), [0; 3]));
        }
        axes.retain(|axis| !tuner.is_given(axis.name));
        Self { axes }
    }

    pub fn start(&self) -> Point {
        self.preset(0)
    }

    fn preset(&self, index: usize) -> Point {
        self.axes.iter().map(|axis| axis.presets[index]).collect()
    }

    pub fn params(&self, point: &Point, eta: Option<f64>) -> Vec<(String, f64)> {
        let values = self.axes.iter().zip(point).map(|(axis, &place)| (axis.name, axis.values[place]));
        eta.map(|eta| ("eta", eta)).into_iter().chain(values).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub fn describe(&self, point: &Point) -> String {
        let each = Vec::from_iter(self.params(point, None).iter().map(|(name, value)| format!("{name}={value}")));
        if each.is_empty() { "as given".to_owned() } else { each.join(" ") }
    }

    /// The points after the start. Where the rows are noisy, those with more regularisation come first.
    pub fn descent(&self, is_noisy: bool) -> Descent {
        let (presets, step) = if is_noisy { ([2, 1], 1) } else { ([1, 2], -1) };
        Descent {
            presets: presets.map(|index| self.preset(index)),
            lengths: self.axes.iter().map(|axis| axis.values.len()).collect(),
            step,
            axis: 0,
            tried: BTreeSet::from([self.start()]),
        }
    }
}

/// The presets, and then coordinate descent: along an axis while that pays, and on to the next.
pub(super) struct Descent {
    presets: [Point; 2],
    lengths: Vec<usize>,
    /// The direction that is tried first, on all axes.
    step: isize,
    axis: usize,
    tried: BTreeSet<Point>,
}

impl Descent {
    /// `None` once the presets, and all neighbours of the `best` point so far, have been tried.
    pub fn next(&mut self, best: &Point) -> Option<Point> {
        let axes = (self.axis..self.lengths.len()).chain(0..self.axis);
        let neighbour = |(axis, step): (usize, isize)| {
            let mut point = best.clone();
            point[axis] = best[axis].checked_add_signed(step).filter(|&place| place < self.lengths[axis])?;
            Some((axis, point))
        };
        let moves = [self.step, -self.step].into_iter().flat_map(|step| axes.clone().map(move |axis| (axis, step)));
        let mut points = self.presets.iter().map(|preset| (0, preset.clone())).chain(moves.filter_map(neighbour));
        let (axis, point) = points.find(|(_, point)| self.tried.insert(point.clone()))?;
        self.axis = axis;
        Some(point)
    }
}

/// So that what is pasted is short.
pub(super) fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descent_reaches_the_bottom_of_a_bowl_and_tries_no_point_twice() {
        let axis = || Axis { name: "", values: vec![0.0; 5], presets: [2, 1, 3] };
        let space = Space { axes: vec![axis(), axis(), axis()] };
        for (bottom, is_noisy) in [([0, 4, 2], true), ([4, 4, 0], false), ([2, 2, 2], true)] {
            let loss = |point: &Point| point.iter().zip(bottom).map(|(own, best)| own.abs_diff(best)).sum::<usize>();
            let (mut descent, mut best, mut tried) = (space.descent(is_noisy), space.start(), vec![space.start()]);
            while let Some(point) = descent.next(&best) {
                assert!(!tried.contains(&point));
                tried.push(point.clone());
                best = std::cmp::min_by_key(best, point, loss);
            }
            assert_eq!(best, bottom);
            assert!(tried.len() < 25);
        }
    }
}
