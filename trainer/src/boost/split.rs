//! What a split is, and the arithmetic that ranks splits.
//!
//! The candidates for a numeric feature put its first few non-empty bins on the left. Those for a text feature do the
//! same with its non-empty categories in order of [`Rules::category_order`]. Missing values are tried on each side.
//! The greatest merit wins; ties go to the first feature, then to missing values on the right, then to the fewest
//! bins on the left.

use crate::bins::FeatureBins;
use crate::fixed::{Scales, Sums};
use crate::math::ln_factorial;
use crate::random::Key;
use crate::settings::Settings;

/// A smaller gain is taken for rounding noise, as in XGBoost.
pub(crate) const MIN_GAIN: f64 = 1e-6;
/// Categories are ordered as if each also had this much hessian of average rows, so that rare ones sort to the middle.
pub(crate) const CATEGORY_PRIOR: f64 = 10.0;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Split {
    pub feature: usize,
    pub test: Test,
    pub missing_left: bool,
    pub left: Sums,
    pub right: Sums,
    pub gain: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Test {
    /// This bin and the later ones go right.
    From(usize),
    /// These categories, in ascending order, go right.
    OneOf(Vec<u32>),
}

impl Split {
    /// Builds a candidate: `order` is the feature's non-empty bins, and the first `count` of them go left.
    ///
    /// Where the node has no missing values, they will follow the heavier child. So will categories that it lacks.
    pub fn new(
        feature: (usize, &FeatureBins),
        order: &[u32],
        count: usize,
        missing_left: Option<bool>,
        sums: [Sums; 2],
        gain: f64,
    ) -> Self {
        let [left, right] = sums;
        let left_is_heavier = left.hessian >= right.hessian;
        let missing_left = missing_left.unwrap_or(left_is_heavier);
        let (feature, bins) = feature;
        if !bins.is_text() {
            let test = Test::From(order[..count].last().map_or(0, |&bin| bin as usize + 1));
            return Self { feature, test, missing_left, left, right, gain };
        }
        // XGBoost cannot load an empty set of categories.
        let flip = !left_is_heavier && count > 0;
        let mut categories = if flip { &order[..count] } else { &order[count..] }.to_vec();
        categories.sort_unstable();
        let (left, right) = if flip { (right, left) } else { (left, right) };
        Self { feature, test: Test::OneOf(categories), missing_left: missing_left != flip, left, right, gain }
    }
}

/// The range that monotone constraints leave for a node's weight.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Bounds {
    pub lower: f64,
    pub upper: f64,
}

impl Bounds {
    #[inline(always)]
    pub fn clamp(self, weight: f64) -> f64 {
        let weight = if weight < self.lower { self.lower } else { weight };
        if weight > self.upper { self.upper } else { weight }
    }
}

/// A node in search of a split.
pub(crate) struct Query<'a> {
    pub sums: Sums,
    pub bounds: Bounds,
    /// The features that it may use, in ascending order.
    pub features: &'a [u32],
    /// In one of the `extra_trees`: what draws each feature's candidate.
    pub draw: Option<Key>,
}

impl Query<'_> {
    /// In one of the `extra_trees`: how many of a feature's `count` non-empty bins go left. Beside that, only none may,
    /// which sets missing values apart.
    #[inline(always)]
    pub fn drawn_bins(&self, feature: usize, count: usize) -> Option<usize> {
        let gaps = count.saturating_sub(1) as u64;
        self.draw.map(|key| (1 + (((key.with(feature as u64).bits() >> 32) * gaps) >> 32)).min(gaps) as usize)
    }
}

/// The parameters that weigh on every gain.
#[derive(Clone, Copy)]
pub(crate) struct Penalties {
    pub lambda: f64,
    pub alpha: f64,
    pub gamma: f64,
    pub min_child_weight: f64,
}

/// What decides the splits of all trees of a run.
pub(crate) struct Criteria {
    penalties: Penalties,
    pub root_bounds: Bounds,
    /// A monotone direction for each feature.
    pub directions: Vec<i8>,
    /// Whether any weight can meet a bound.
    pub bounded: bool,
    pub ln_factorials: Vec<f64>,
}

impl Criteria {
    pub fn new(settings: &Settings, features: &[FeatureBins], directions: Vec<i8>) -> Self {
        let step = if settings.max_delta_step > 0.0 { settings.max_delta_step } else { f64::INFINITY };
        let max_categories = features.iter().filter(|bins| bins.is_text()).map(|bins| bins.value_bins).max();
        let Settings { lambda, alpha, gamma, min_child_weight, .. } = *settings;
        Self {
            penalties: Penalties { lambda, alpha, gamma, min_child_weight },
            root_bounds: Bounds { lower: -step, upper: step },
            bounded: step.is_finite() || directions.iter().any(|&direction| direction != 0),
            directions,
            ln_factorials: (0..=max_categories.unwrap_or(0)).map(|n| ln_factorial(n as f64)).collect(),
        }
    }
}

/// The criteria for one tree.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub criteria: &'a Criteria,
    /// A copy, since reading them through the reference would keep the search from being vectorised.
    pub penalties: Penalties,
    pub scales: Scales,
    /// The sum of squared gradients over the sum of hessians: what a split of rows drawn at random gains on average.
    pub dispersion: f64,
}

impl<'a> Rules<'a> {
    pub fn new(criteria: &'a Criteria, scales: Scales, dispersion: f64) -> Self {
        Self { criteria, penalties: criteria.penalties, scales, dispersion }
    }

    /// The gradient less its L1 penalty, and the hessian plus its L2 penalty.
    #[inline(always)]
    fn penalised(self, sums: Sums) -> (f64, f64) {
        let gradient = self.scales.gradient.restore(sums.gradient);
        let shrunk = gradient - Bounds { lower: -self.penalties.alpha, upper: self.penalties.alpha }.clamp(gradient);
        (shrunk, self.scales.hessian.restore(sums.hessian) + self.penalties.lambda)
    }

    #[inline(always)]
    pub fn is_heavy_enough(self, sums: Sums) -> bool {
        (sums.hessian > 0) & (self.scales.hessian.restore(sums.hessian) >= self.penalties.min_child_weight)
    }

    /// The best value for a leaf, before the learning rate.
    #[inline(always)]
    pub fn weight(self, sums: Sums, bounds: Bounds) -> f64 {
        let (gradient, hessian) = self.penalised(sums);
        bounds.clamp(-gradient / hessian)
    }

    /// Twice the loss that a leaf of `weight` saves.
    #[inline(always)]
    fn saving(self, sums: Sums, weight: f64) -> f64 {
        let gradient = self.scales.gradient.restore(sums.gradient);
        -(2.0 * (gradient * weight + self.penalties.alpha * weight.abs()) + self.penalised(sums).1 * weight * weight)
    }

    /// What the node saves unsplit.
    pub fn baseline(self, query: &Query<'_>) -> f64 {
        self.saving(query.sums, self.weight(query.sums, query.bounds))
    }

    /// What a split saves beyond `baseline`, or zero if it is not allowed. `BOUNDED` is [`Criteria::bounded`].
    #[inline(always)]
    pub fn gain<const BOUNDED: bool>(
        self,
        left: Sums,
        right: Sums,
        baseline: f64,
        bounds: Bounds,
        direction: f64,
    ) -> f64 {
        let (saving, is_monotone) = if BOUNDED {
            let (left_weight, right_weight) = (self.weight(left, bounds), self.weight(right, bounds));
            (
                self.saving(left, left_weight) + self.saving(right, right_weight),
                direction * (right_weight - left_weight) >= 0.0,
            )
        } else {
            // g²/h + g²/h, with one division.
            let ((left_g, left_h), (right_g, right_h)) = (self.penalised(left), self.penalised(right));
            ((left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h), true)
        };
        let gain = saving - baseline;
        let is_worthwhile = (gain > MIN_GAIN) & (gain >= self.penalties.gamma);
        if is_worthwhile & is_monotone & self.is_heavy_enough(left) & self.is_heavy_enough(right) { gain } else { 0.0 }
    }

    /// Categories are sorted by this, then by code.
    pub fn category_order(self, category: Sums, node: Sums) -> f64 {
        let ratio = |sums: Sums, prior: f64, pull: f64| {
            (self.scales.gradient.restore(sums.gradient) + prior * pull)
                / (self.scales.hessian.restore(sums.hessian) + pull)
        };
        ratio(category, ratio(node, 0.0, 0.0), CATEGORY_PRIOR)
    }

    /// The merit of a numeric split is its gain. This is the merit of putting `count` of `categories` on the left.
    ///
    /// By chance alone, the best of n splits gains about ln n times what one does. Subsets are so many that they would
    /// crowd out thresholds and overfit, so that surplus is taken off. At worst, the whole gain was chance.
    #[inline(always)]
    pub fn category_merit(self, gain: f64, count: usize, categories: usize) -> f64 {
        let table = &self.criteria.ln_factorials;
        let ln_subsets = (table[categories] - table[count] - table[categories - count]).max(1.0);
        (gain - self.dispersion * (ln_subsets - 1.0)).max(gain / ln_subsets)
    }

    /// The bounds of a split's children, which keep all their descendants in the feature's order.
    pub fn child_bounds(self, split: &Split, bounds: Bounds) -> [Bounds; 2] {
        let middle = (self.weight(split.left, bounds) + self.weight(split.right, bounds)) / 2.0;
        let (below, above) = (Bounds { upper: middle, ..bounds }, Bounds { lower: middle, ..bounds });
        match self.criteria.directions[split.feature] {
            0 => [bounds, bounds],
            1 => [below, above],
            _ => [above, below],
        }
    }
}
