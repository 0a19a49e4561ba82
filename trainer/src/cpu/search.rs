//! Finds a node's best split in its histogram.

use crate::bins::FeatureBins;
use crate::boost::{Query, Rules, Split};
use crate::fixed::Sums;

/// Working memory, reused from one feature to the next.
#[derive(Default)]
pub(super) struct Search {
    /// The feature's non-empty bins, in the order in which they move to the left.
    order: Vec<u32>,
    /// The sums of the bins before each place in `order`. Two arrays, because gains are computed in vectors.
    gradients: Vec<i64>,
    hessians: Vec<i64>,
    merits: Vec<f64>,
    /// Each category's place in the order, above its code.
    categories: Vec<u128>,
}

impl Search {
    /// The best split on the query's features, and its merit.
    #[inline(always)]
    pub fn best<const BOUNDED: bool>(
        &mut self,
        rules: Rules<'_>,
        features: &[FeatureBins],
        histogram: &[Sums],
        query: &Query<'_>,
    ) -> Option<(f64, Split)> {
        let baseline = rules.baseline(query);
        let mut best: Option<(f64, Split)> = None;
        for feature in query.features.iter().map(|&feature| feature as usize) {
            let bins = &features[feature];
            let (values, missing) = histogram[bins.range()].split_at(bins.value_bins);
            let missing = missing.first().copied().filter(|sums| *sums != Sums::default());
            let count = match (bins.is_text(), query.draw) {
                (true, _) => self.order_categories(rules, values, query.sums),
                (false, Some(_)) => self.order_drawn_bins(values, |count| query.drawn_bins(feature, count)),
                (false, None) => self.order_bins(values),
            };
            let direction = f64::from(rules.criteria.directions[feature]);
            let drawn = query.drawn_bins(feature, count);

            for missing_left in [false, true].into_iter().take(1 + usize::from(missing.is_some())) {
                let extra = missing.filter(|_| missing_left).unwrap_or_default();
                let sides = |gradient, hessian| {
                    let left = Sums { gradient, hessian } + extra;
                    [left, query.sums - left]
                };
                let gain =
                    |[left, right]: [Sums; 2]| rules.gain::<BOUNDED>(left, right, baseline, query.bounds, direction);

                let as_merit = |gain, left| if bins.is_text() { rules.category_merit(gain, left, count) } else { gain };
                let least = best.as_ref().map_or(0.0, |(merit, _)| *merit);

                let better = if let Some(drawn) = drawn {
                    let mut better = None;
                    for left in [0, drawn].into_iter().skip(usize::from(!missing_left)).filter(|&left| left < count) {
                        let merit = as_merit(gain(sides(self.gradients[left], self.hessians[left])), left);
                        if merit > better.map_or(least, |(merit, _)| merit) {
                            better = Some((merit, left));
                        }
                    }
                    better
                } else {
                    let merits = &mut self.merits[..count];
                    for ((merit, &gradient), &hessian) in merits.iter_mut().zip(&self.gradients).zip(&self.hessians) {
                        *merit = gain(sides(gradient, hessian));
                    }
                    if bins.is_text() {
                        merits.iter_mut().enumerate().for_each(|(left, merit)| *merit = as_merit(*merit, left));
                    }
                    // Merits are not negative, so their bits sort as they do, and an integer maximum vectorises.
                    let greatest = merits.iter().fold(0, |greatest, merit| greatest.max(merit.to_bits() as i64));
                    let merit = f64::from_bits(greatest as u64);
                    (merit > least).then(|| (merit, merits.iter().take_while(|&&other| other != merit).count()))
                };
                if let Some((merit, left)) = better {
                    let sums = sides(self.gradients[left], self.hessians[left]);
                    let missing_left = missing.map(|_| missing_left);
                    best = Some((
                        merit,
                        Split::new((feature, bins), &self.order[..count], left, missing_left, sums, gain(sums)),
                    ));
                }
            }
        }
        best
    }

    #[inline(always)]
    fn order_bins(&mut self, values: &[Sums]) -> usize {
        self.accumulate(values.iter().copied().zip(0..), values.len())
    }

    /// The same in an extra tree, where all but one place are passed over. So the bins on either side of it can be
    /// summed in vectors, and count as one.
    #[inline(always)]
    fn order_drawn_bins(&mut self, values: &[Sums], draw: impl Fn(usize) -> Option<usize>) -> usize {
        const RUN: usize = 16;
        let is_filled = |sums: &Sums| usize::from(sums.gradient | sums.hessian != 0);
        let count = values.iter().map(is_filled).sum();
        let Some(drawn @ 1..) = draw(count) else { return self.order_bins(values) };
        let (mut end, mut filled) = (0, 0);
        for run in values.as_chunks::<RUN>().0 {
            let with_run = filled + run.iter().map(is_filled).sum::<usize>();
            if with_run >= drawn {
                break;
            }
            (end, filled) = (end + RUN, with_run);
        }
        while filled < drawn {
            (end, filled) = (end + 1, filled + is_filled(&values[end]));
        }
        self.reserve(2);
        let left: Sums = values[..end].iter().copied().sum();
        self.order[0] = end as u32 - 1;
        self.gradients[..2].copy_from_slice(&[0, left.gradient]);
        self.hessians[..2].copy_from_slice(&[0, left.hessian]);
        2
    }

    #[inline(always)]
    fn reserve(&mut self, len: usize) {
        if self.order.len() < len {
            self.order.resize(len, 0);
            self.gradients.resize(len, 0);
            self.hessians.resize(len, 0);
            self.merits.resize(len, 0.0);
        }
    }

    #[inline(always)]
    fn order_categories(&mut self, rules: Rules<'_>, values: &[Sums], node: Sums) -> usize {
        let mut categories = std::mem::take(&mut self.categories);
        categories.clear();
        let present = values.iter().zip(0..).filter(|(sums, _)| **sums != Sums::default());
        let key = |place: f64| {
            // As `f64::total_cmp` orders them.
            let bits = place.to_bits();
            u128::from(bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)) << 64
        };
        categories.extend(present.map(|(&sums, code)| key(rules.category_order(sums, node)) | code));
        categories.sort_unstable();
        let ordered = categories.iter().map(|&category| (values[category as u32 as usize], category as u32));
        let count = self.accumulate(ordered, categories.len());
        self.categories = categories;
        count
    }

    /// Fills `order` and the running sums from `len` bins, and returns how many are not empty.
    #[inline(always)]
    fn accumulate(&mut self, bins: impl Iterator<Item = (Sums, u32)>, len: usize) -> usize {
        self.reserve(len);
        let (order, gradients, hessians) =
            (&mut self.order[..len], &mut self.gradients[..len], &mut self.hessians[..len]);
        let (mut count, mut before) = (0, Sums::default());
        for (sums, bin) in bins {
            // An empty bin is written too, and then overwritten: a branch here would be unpredictable.
            (order[count], gradients[count], hessians[count]) = (bin, before.gradient, before.hessian);
            before += sums;
            count += usize::from(sums.gradient | sums.hessian != 0);
        }
        count
    }
}
