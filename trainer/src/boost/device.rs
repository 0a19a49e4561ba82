//! What the boosting loop asks of the hardware that holds the rows.

use super::quantile::WeightedValues;
use super::split::{Query, Rules, Split};
use crate::error::Result;
use crate::fixed::{Derivatives, Scale, Scales, Sums};
use crate::metric::Metric;
use crate::model::Forest;
use crate::objective::Loss;
use crate::peers::Peers;
use crate::precision::Magnitudes;
use crate::random::RowSample;

/// Numbers a growing tree's nodes in order of creation; the root is 0.
pub(crate) type NodeId = usize;

/// A node that is being split. Its children are `left` and `left + 1`.
pub(crate) struct Branch<'a> {
    pub node: NodeId,
    pub left: NodeId,
    pub split: &'a Split,
}

/// Holds one worker's binned rows, with their margins and derivatives, and knows which rows are in which node.
///
/// A device decides nothing: the arithmetic is that of [`Loss`], [`Scales`] and [`Rules`], so all devices agree.
/// Each call covers a whole batch of nodes, usually a level of the tree.
pub(crate) trait Device {
    /// For every feature and bin, the [`Sums`] of a node's rows.
    type Histogram;

    /// Computes every output's derivatives from the margins, with zeros for rows outside `sample`.
    /// Returns their magnitudes.
    fn compute_derivatives(&mut self, loss: Loss, sample: RowSample) -> Result<Vec<Magnitudes>>;

    /// The alternative for a ranking, whose one output's derivatives are computed by query.
    fn set_derivatives(&mut self, derivatives: Vec<Derivatives>) -> Result<()>;

    /// Puts all rows in the root of a new tree for `output`.
    fn start_tree(&mut self, output: usize, scales: Scales) -> Result<()>;

    /// The sum of [`Scales::quantise_square`] over this worker's rows, for the tree that was started.
    fn sum_squares(&mut self, squares: Scale) -> Result<Sums>;

    /// The histograms of `nodes`, over the rows of all workers.
    fn build_histograms(&mut self, nodes: &[NodeId], peers: &dyn Peers) -> Result<Vec<Self::Histogram>>;

    /// Turns each parent's histogram into that of the child whose sibling's histogram is given.
    fn subtract(&mut self, pairs: Vec<(&mut Self::Histogram, &Self::Histogram)>) -> Result<()>;

    /// The sums over all rows that `histogram` covers.
    fn total(&mut self, histogram: &Self::Histogram) -> Result<Sums>;

    /// For each node, the split that [`Rules`] ranks first, if any is allowed.
    fn best_splits(&mut self, rules: &Rules<'_>, nodes: &[(&Self::Histogram, Query<'_>)])
    -> Result<Vec<Option<Split>>>;

    /// Moves rows to their children, and returns how many went left and right for each branch.
    fn partition(&mut self, branches: &[Branch<'_>]) -> Result<Vec<[i64; 2]>>;

    /// For each leaf, label minus margin and the hessian of each of its rows.
    fn residuals(&mut self, leaves: &[NodeId]) -> Result<impl WeightedValues>;

    /// Adds each leaf's value to the margins of its rows.
    fn add_leaves(&mut self, leaves: &[(NodeId, f32)]) -> Result<()>;

    /// The forest's `metrics` on the run's evaluation rows, or else its training rows. `None` leaves them to the host.
    fn measure(&mut self, _forest: &Forest, _metrics: &[Metric], _peers: &dyn Peers) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// A column for each output.
    fn margins(&mut self) -> Result<Vec<Vec<f32>>>;

    /// For a run that resumes.
    fn set_margins(&mut self, margins: &[Vec<f32>]) -> Result<()>;
}
