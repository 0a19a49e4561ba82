//! A device written for plainness: one row at a time, and every candidate split summed from scratch.

use crate::bins::{Column, FeatureBins, total_bins};
use crate::boost::{Branch, Device, NodeId, Query, Rules, Split, Test, WeightedValues};
use crate::data::Targets;
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales, Sums};
use crate::objective::Loss;
use crate::peers::Peers;
use crate::precision::Magnitudes;
use crate::random::RowSample;

pub(super) struct Reference<'a> {
    features: &'a [FeatureBins],
    rows: Vec<Row>,
    tree: Option<(usize, Scales)>,
}

struct Row {
    bins: Vec<usize>,
    label: f32,
    weight: f32,
    margins: Vec<f32>,
    derivatives: Vec<Derivatives>,
    node: NodeId,
}

impl<'a> Reference<'a> {
    pub fn new(features: &'a [FeatureBins], columns: &[Column], targets: &Targets, base_margins: &[f32]) -> Self {
        let bin = |column: &Column, row: usize| match column {
            Column::Narrow(bins) => bins[row].into(),
            Column::Wide(bins) => bins[row].into(),
        };
        let row = |row| Row {
            bins: columns.iter().map(|column| bin(column, row)).collect(),
            label: targets.labels[row],
            weight: targets.weight(row),
            margins: base_margins.to_vec(),
            derivatives: Vec::new(),
            node: 0,
        };
        Self { features, rows: (0..targets.rows()).map(row).collect(), tree: None }
    }

    fn rows_of(&self, node: NodeId) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.node == node)
    }

    fn best_split(&self, rules: Rules<'_>, histogram: &[Sums], query: &Query<'_>) -> Option<Split> {
        let (mut best, mut best_merit) = (None, 0.0);
        for feature in query.features.iter().map(|&feature| feature as usize) {
            let bins = &self.features[feature];
            let sums = |bin: u32| histogram[bins.offset + bin as usize];
            let mut order: Vec<u32> = (0..bins.value_bins as u32).filter(|&bin| sums(bin) != Sums::default()).collect();
            let missing = query.sums - order.iter().map(|&bin| sums(bin)).sum();
            if bins.is_text() {
                let key = |bin| rules.category_order(sums(bin), query.sums);
                order.sort_by(|&a, &b| key(a).total_cmp(&key(b)));
            }
            let sides = if missing == Sums::default() { vec![None] } else { vec![Some(false), Some(true)] };
            for (missing_left, count) in
                sides.into_iter().flat_map(|side| (0..order.len()).map(move |count| (side, count)))
            {
                if count > 0 && query.drawn_bins(feature, order.len()).is_some_and(|drawn| drawn != count) {
                    continue;
                }
                let values: Sums = order[..count].iter().map(|&bin| sums(bin)).sum();
                let left = if missing_left == Some(true) { values + missing } else { values };
                let right = query.sums - left;
                let gain = if rules.criteria.bounded { Rules::gain::<true> } else { Rules::gain::<false> };
                let direction = rules.criteria.directions[feature].into();
                let gain = gain(rules, left, right, rules.baseline(query), query.bounds, direction);
                let merit = if bins.is_text() { rules.category_merit(gain, count, order.len()) } else { gain };
                if merit > best_merit {
                    best_merit = merit;
                    best = Some(Split::new((feature, bins), &order, count, missing_left, [left, right], gain));
                }
            }
        }
        best
    }
}

impl Device for Reference<'_> {
    type Histogram = Vec<Sums>;

    fn compute_derivatives(&mut self, loss: Loss, sample: RowSample) -> Result<Vec<Magnitudes>> {
        let mut magnitudes = vec![Magnitudes::default(); self.rows[0].margins.len()];
        for (row, number) in self.rows.iter_mut().zip(0..) {
            let mut predictions = row.margins.clone();
            loss.objective.link().predict(&mut predictions, 1);
            let weight = if sample.takes(number) { row.weight } else { 0.0 };
            let derivatives =
                |output: usize| loss.derivatives([row.margins[output], predictions[output]], row.label, weight, output);
            row.derivatives = (0..predictions.len()).map(derivatives).collect();
            magnitudes = Magnitudes::merge_each(magnitudes, row.derivatives.chunks(1).map(Magnitudes::of).collect());
        }
        Ok(magnitudes)
    }

    fn set_derivatives(&mut self, derivatives: Vec<Derivatives>) -> Result<()> {
        self.rows.iter_mut().zip(derivatives).for_each(|(row, own)| row.derivatives = vec![own]);
        Ok(())
    }

    fn start_tree(&mut self, output: usize, scales: Scales) -> Result<()> {
        self.tree = Some((output, scales));
        self.rows.iter_mut().for_each(|row| row.node = 0);
        Ok(())
    }

    fn sum_squares(&mut self, squares: Scale) -> Result<Sums> {
        let (output, scales) = self.tree.unwrap();
        Ok(self.rows.iter().map(|row| scales.quantise_square(squares, row.derivatives[output])).sum())
    }

    fn build_histograms(&mut self, nodes: &[NodeId], _: &dyn Peers) -> Result<Vec<Vec<Sums>>> {
        let (output, scales) = self.tree.unwrap();
        let build = |&node| {
            let mut histogram = vec![Sums::default(); total_bins(self.features)];
            for row in self.rows_of(node) {
                for (feature, bin) in self.features.iter().zip(&row.bins) {
                    histogram[feature.offset + bin] += scales.quantise(row.derivatives[output]);
                }
            }
            histogram
        };
        Ok(nodes.iter().map(build).collect())
    }

    fn subtract(&mut self, pairs: Vec<(&mut Vec<Sums>, &Vec<Sums>)>) -> Result<()> {
        assert!(pairs.is_empty(), "the reference keeps no histograms, so that it also checks subtraction");
        Ok(())
    }

    fn total(&mut self, histogram: &Vec<Sums>) -> Result<Sums> {
        Ok(histogram[self.features.last().unwrap().range()].iter().copied().sum())
    }

    fn best_splits(&mut self, rules: &Rules<'_>, nodes: &[(&Vec<Sums>, Query<'_>)]) -> Result<Vec<Option<Split>>> {
        Ok(nodes.iter().map(|(histogram, query)| self.best_split(*rules, histogram, query)).collect())
    }

    fn partition(&mut self, branches: &[Branch<'_>]) -> Result<Vec<[i64; 2]>> {
        for &Branch { node, left, split } in branches {
            for row in self.rows.iter_mut().filter(|row| row.node == node) {
                let bin = row.bins[split.feature];
                let right = match &split.test {
                    _ if bin == self.features[split.feature].value_bins => !split.missing_left,
                    Test::From(first) => bin >= *first,
                    Test::OneOf(categories) => categories.contains(&(bin as u32)),
                };
                row.node = left + usize::from(right);
            }
        }
        Ok(branches.iter().map(|branch| [0, 1].map(|side| self.rows_of(branch.left + side).count() as i64)).collect())
    }

    fn residuals(&mut self, leaves: &[NodeId]) -> Result<impl WeightedValues> {
        let residual = |row: &Row| (row.label - row.margins[0], row.derivatives[0].hessian);
        Ok(leaves.iter().map(|&leaf| self.rows_of(leaf).map(residual).collect()).collect::<Vec<Vec<_>>>())
    }

    fn add_leaves(&mut self, leaves: &[(NodeId, f32)]) -> Result<()> {
        let (output, _) = self.tree.unwrap();
        for row in &mut self.rows {
            row.margins[output] += leaves.iter().find(|(leaf, _)| *leaf == row.node).unwrap().1;
        }
        Ok(())
    }

    fn margins(&mut self) -> Result<Vec<Vec<f32>>> {
        let column = |output| self.rows.iter().map(|row| row.margins[output]).collect();
        Ok((0..self.rows[0].margins.len()).map(column).collect())
    }

    fn set_margins(&mut self, margins: &[Vec<f32>]) -> Result<()> {
        for (index, row) in self.rows.iter_mut().enumerate() {
            row.margins = margins.iter().map(|column| column[index]).collect();
        }
        Ok(())
    }
}
