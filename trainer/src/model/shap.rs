//! SHAP values: each feature's share in a row's margin, as TreeSHAP defines it by the trees' hessians.
//!
//! On the path to a leaf of value v, let z be the share of the hessian that passes a feature's splits, and o be 1 if the
//! row passes them. Feature i is owed v (oᵢ − zᵢ) times the integral from 0 to 1 of ∏ (zⱼ (1 − t) + oⱼ t) over the other
//! features. That is a polynomial, which Gauss–Legendre quadrature integrates exactly from a few values of t. So one
//! walk down and up a tree serves all its leaves, and has no branch that depends on the row.

use std::array::from_fn;
use std::f64::consts::PI;

use rayon::prelude::*;

use super::{Condition, Forest, Fork, Tree};
use crate::cpu::Simd;

/// Rows that walk a tree together.
const LANES: usize = 32;
/// Exact for 128 different features on one path.
const MAX_POINTS: usize = 64;

type Lanes = [f32; LANES];

pub(crate) struct Explainer<'a> {
    /// Each with its output.
    walks: Vec<(usize, Walk<'a>)>,
    /// For each output, the margin of the average row.
    biases: Vec<f32>,
    features: usize,
    simd: Simd,
}

/// A tree's edges, depth first.
struct Walk<'a> {
    edges: Vec<Edge<'a>>,
    points: usize,
    /// For each edge, one for each point.
    factors: Vec<Factors>,
    depth: usize,
}

struct Edge<'a> {
    fork: &'a Fork,
    is_right: bool,
    /// That of the node it leads to.
    depth: usize,
    /// That of the nearest edge above it with the same feature, or 0.
    previous: usize,
    /// Its share of the parent's hessian, and the product of those of the feature's edges above it.
    share: f32,
    earlier_share: f64,
    leaf: Option<f32>,
}

/// For a row that has passed the feature's earlier splits: first if it passes this one too, and then if not.
struct Factors {
    /// What the product is multiplied by.
    step: [f32; 2],
    /// What the feature is owed for each unit of the products below, less what the earlier edge credits it.
    credit: [f32; 2],
}

/// By depth, for the path that is being walked.
#[derive(Default)]
struct Path {
    edges: Vec<usize>,
    goes_right: Vec<Lanes>,
    /// 1 where a row has passed all splits so far on that edge's feature.
    passes: Vec<Lanes>,
    /// For each point: the product down to there, and the sum over the leaves below of their values times theirs.
    products: Vec<Lanes>,
    sums: Vec<Lanes>,
}

impl<'a> Explainer<'a> {
    pub fn new(forest: &'a Forest, features: usize, simd: Simd) -> Self {
        let mut biases: Vec<f64> = forest.base_margins(1).concat().into_iter().map(f64::from).collect();
        forest.trees.iter().for_each(|(output, tree)| biases[*output] += mean_value(tree));
        let walks = forest.trees.par_iter().map(|(output, tree)| (*output, Walk::new(tree))).collect();
        Self { walks, biases: biases.into_iter().map(|bias| bias as f32).collect(), features, simd }
    }

    /// Row by row and output by output: each feature's value, and then the bias.
    pub fn explain(&self, features: &[Vec<f32>]) -> Vec<f32> {
        let (rows, width) = (features.first().map_or(0, Vec::len), self.biases.len() * (self.features + 1));
        let mut values = vec![0.0; rows * width];
        values.par_chunks_mut(LANES * width).enumerate().for_each_init(Path::default, |path, (chunk, values)| {
            let lanes = |column: &Vec<f32>| from_fn(|lane| column.get(chunk * LANES + lane).copied().unwrap_or(0.0));
            let inputs: Vec<Lanes> = features.iter().map(lanes).collect();
            let of_output = |&bias: &f32| std::iter::repeat_n([0.0; LANES], self.features).chain([[bias; LANES]]);
            let mut owed: Vec<Lanes> = self.biases.iter().flat_map(of_output).collect();
            for (output, walk) in &self.walks {
                self.simd.run(
                    #[inline(always)]
                    || walk.add(&inputs, path, &mut owed[output * (self.features + 1)..]),
                );
            }
            for (lane, row) in values.chunks_mut(width).enumerate() {
                row.iter_mut().zip(&owed).for_each(|(value, owed)| *value = owed[lane]);
            }
        });
        values
    }
}

impl<'a> Walk<'a> {
    fn new(tree: &'a Tree) -> Self {
        let (mut edges, mut most_features) = (Vec::<Edge<'a>>::new(), 0);
        // The edges down to the present node, each with the number of different features so far.
        let mut path: Vec<(usize, usize)> = Vec::new();
        let mut pending = vec![(0, true, 1), (0, false, 1)];
        while let Some((parent, is_right, depth)) = pending.pop() {
            let Some(fork) = &tree.nodes[parent].fork else { continue };
            path.truncate(depth - 1);
            let child = fork.left + usize::from(is_right);
            let earlier = path.iter().map(|&(edge, _)| &edges[edge]).rfind(|edge| edge.fork.feature == fork.feature);
            let features = path.last().map_or(0, |&(_, features)| features) + usize::from(earlier.is_none());
            let previous = earlier.map_or(0, |edge| edge.depth);
            let earlier_share = earlier.map_or(1.0, |edge| edge.earlier_share * f64::from(edge.share));
            let leaf = Some(&tree.nodes[child]).filter(|node| node.fork.is_none()).map(|node| node.value);
            path.push((edges.len(), features));
            most_features = most_features.max(features);
            edges.push(Edge {
                fork,
                is_right,
                depth,
                previous,
                share: share(tree, parent, child),
                earlier_share,
                leaf,
            });
            pending.extend([(child, true, depth + 1), (child, false, depth + 1)]);
        }
        let rule = gauss_legendre(most_features.div_ceil(2).clamp(1, MAX_POINTS));
        let factors = edges.iter().flat_map(|edge| rule.iter().map(|&(t, weight)| edge.factors(t, weight))).collect();
        Self { points: rule.len(), factors, depth: edges.iter().map(|edge| edge.depth).max().unwrap_or(0), edges }
    }

    /// Adds to what each feature is `owed`.
    #[inline(always)]
    fn add(&self, inputs: &[Lanes], path: &mut Path, owed: &mut [Lanes]) {
        let (levels, points) = (self.depth + 1, self.points);
        for (list, length) in [
            (&mut path.goes_right, levels),
            (&mut path.passes, levels),
            (&mut path.products, levels * points),
            (&mut path.sums, levels * points),
        ] {
            list.resize(length.max(list.len()), [0.0; LANES]);
        }
        path.passes[0] = [1.0; LANES];
        path.products[..points].fill([1.0; LANES]);
        for (index, edge) in self.edges.iter().enumerate() {
            self.descend(index, inputs, path);
            let next_depth = self.edges.get(index + 1).map_or(1, |next| next.depth);
            for _ in next_depth..=edge.depth {
                self.ascend(path, owed);
            }
        }
    }

    #[inline(always)]
    fn descend(&self, index: usize, inputs: &[Lanes], path: &mut Path) {
        let &Edge { fork, is_right, depth, previous, share, leaf, .. } = &self.edges[index];
        if !is_right {
            path.goes_right[depth] = goes_right(fork, &inputs[fork.feature]);
        }
        let (passed, right, side) = (path.passes[previous], &path.goes_right[depth], f32::from(!is_right));
        let passes: Lanes = from_fn(|lane| passed[lane] * (right[lane] - side).abs());
        let (above, here) = path.products[(depth - 1) * self.points..].split_at_mut(self.points);
        let places = above.iter().zip(here).zip(&mut path.sums[depth * self.points..]);
        for (((above, product), sum), Factors { step, .. }) in places.zip(&self.factors[index * self.points..]) {
            for lane in 0..LANES {
                let (passed, passes) = (passed[lane], passes[lane]);
                product[lane] = above[lane] * (passes * step[0] + (passed - passes) * step[1] + (1.0 - passed) * share);
                sum[lane] = product[lane] * leaf.unwrap_or(0.0);
            }
        }
        path.passes[depth] = passes;
        path.edges.push(index);
    }

    #[inline(always)]
    fn ascend(&self, path: &mut Path, owed: &mut [Lanes]) {
        let index = path.edges.pop().expect("each edge is left once");
        let &Edge { fork, depth, previous, .. } = &self.edges[index];
        let (mut if_passes, mut if_not) = ([0.0; LANES], [0.0; LANES]);
        let (above, here) = path.sums[(depth - 1) * self.points..].split_at_mut(self.points);
        for ((above, sum), Factors { credit, .. }) in
            above.iter_mut().zip(here).zip(&self.factors[index * self.points..])
        {
            let (sum, mut total) = (*sum, *above);
            for lane in 0..LANES {
                if_passes[lane] += sum[lane] * credit[0];
                if_not[lane] += sum[lane] * credit[1];
                total[lane] += sum[lane];
            }
            *above = total;
        }
        let (passed, passes, before) = (&path.passes[previous], &path.passes[depth], owed[fork.feature]);
        owed[fork.feature] = from_fn(|lane| {
            before[lane] + passes[lane] * if_passes[lane] + (passed[lane] - passes[lane]) * if_not[lane]
        });
    }
}

impl Edge<'_> {
    fn factors(&self, t: f64, weight: f64) -> Factors {
        let (before, after) = (self.earlier_share, self.earlier_share * f64::from(self.share));
        let term = |share: f64| share * (1.0 - t) + t;
        let credited = (1.0 - before) / term(before);
        Factors {
            step: [term(after), after * (1.0 - t)].map(|term_after| (term_after / term(before)) as f32),
            credit: [(1.0 - after) / term(after), -1.0 / (1.0 - t)].map(|owed| (weight * (owed - credited)) as f32),
        }
    }
}

#[inline(always)]
fn goes_right(fork: &Fork, values: &Lanes) -> Lanes {
    let missing = f32::from(!fork.missing_left);
    match &fork.condition {
        Condition::AtLeast(threshold) => {
            from_fn(|lane| if values[lane].is_nan() { missing } else { f32::from(values[lane] >= *threshold) })
        }
        Condition::OneOf(codes) => values
            .map(|code| if code.is_nan() { missing } else { f32::from(codes.binary_search(&(code as u32)).is_ok()) }),
    }
}

fn share(tree: &Tree, parent: usize, child: usize) -> f32 {
    Some(tree.nodes[child].hessian / tree.nodes[parent].hessian).filter(|share| share.is_finite()).unwrap_or(0.5)
}

/// The leaves' values, weighted by their hessians.
fn mean_value(tree: &Tree) -> f64 {
    let mut means: Vec<f64> = tree.nodes.iter().map(|node| node.value.into()).collect();
    for (index, fork) in
        tree.nodes.iter().enumerate().rev().filter_map(|(index, node)| Some((index, node.fork.as_ref()?)))
    {
        means[index] =
            [fork.left, fork.left + 1].map(|child| means[child] * f64::from(share(tree, index, child))).iter().sum();
    }
    means[0]
}

/// Points between 0 and 1, and their weights. They are the roots of a Legendre polynomial, by Newton's method.
fn gauss_legendre(count: usize) -> Vec<(f64, f64)> {
    let legendre = |x: f64| {
        let next = |(value, before): (f64, f64), n: usize| {
            (((2 * n - 1) as f64 * x * value - (n - 1) as f64 * before) / n as f64, value)
        };
        let (value, before) = (1..=count).fold((1.0, 0.0), next);
        (value, count as f64 * (x * value - before) / (x * x - 1.0))
    };
    let point = |index: usize| {
        let guess = (PI * (index as f64 + 0.75) / (count as f64 + 0.5)).cos();
        let x = (0..8).fold(guess, |x, _| x - legendre(x).0 / legendre(x).1);
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * legendre(x).1.powi(2)))
    };
    (0..count).map(point).collect()
}
