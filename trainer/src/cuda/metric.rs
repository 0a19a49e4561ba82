//! Measures the rows where their margins are. On the host, a metric would take several times as long as a tree.

use bytemuck::{Pod, Zeroable, cast_slice};

use super::Queue;
use super::curve::Curves;
use super::driver::Address;
use super::examples::Examples;
use super::launch::Kernel;
use crate::error::Result;
use crate::fixed;
use crate::metric::{Curve, Metric};
use crate::objective::Link;
use crate::peers::Peers;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Scored {
    margins: Address,
    labels: Address,
    weights: Address,
    rows: u64,
    outputs: u32,
    link: u32,
}

impl Scored {
    fn new(examples: &Examples<'_>, link: Link) -> Self {
        Self {
            margins: examples.margins_of(0),
            labels: examples.labels.start(),
            weights: examples.weights(),
            rows: examples.count as u64,
            outputs: examples.outputs as u32,
            link: match link {
                Link::Identity => 0,
                Link::Logit => 1,
                Link::Log => 2,
                Link::Softmax => 3,
            },
        }
    }

    pub fn rows(self) -> usize {
        self.rows as usize
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RowLoss {
    kind: u32,
    shape: f32,
}

impl RowLoss {
    const ONE: Self = Self { kind: 0, shape: 0.0 };

    /// `None` unless `metric` is a mean over rows.
    fn of(metric: Metric) -> Option<Self> {
        let (kind, shape) = match metric {
            Metric::LogLoss => (1, 0.0),
            Metric::Error => (2, 0.0),
            Metric::Rmse => (3, 0.0),
            Metric::Mae => (4, 0.0),
            Metric::Quantile(share) => (5, share),
            Metric::PseudoHuber(slope) => (6, slope),
            Metric::TweedieLogLoss(power) => (7, power),
            Metric::PoissonLogLoss => (8, 0.0),
            Metric::GammaLogLoss => (9, 0.0),
            Metric::GammaDeviance => (10, 0.0),
            Metric::MultiLogLoss => (11, 0.0),
            Metric::MultiError => (12, 0.0),
            Metric::Auc | Metric::AucPr | Metric::Ndcg(_) | Metric::Map(_) => return None,
        };
        Some(Self { kind, shape })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LossTotal {
    largest: f64,
    sum: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SumLosses {
    scored: Scored,
    total: Address,
    factor: f64,
    loss: RowLoss,
}

impl Kernel for SumLosses {
    const NAME: &str = "sum_losses";
}

/// What [`Metric::measure`] gives, and by the same messages, as other workers may be using that.
pub(super) fn measure(
    queue: &mut Queue<'_>,
    examples: &Examples<'_>,
    curves: Option<&Curves<'_>>,
    link: Link,
    metric: Metric,
    peers: &dyn Peers,
) -> Result<f64> {
    let scored = Scored::new(examples, link);
    if let Some(loss) = RowLoss::of(metric) {
        let mean = weighted_sum(queue, scored, loss, peers)? / weighted_sum(queue, scored, RowLoss::ONE, peers)?;
        Ok(if metric == Metric::Rmse { mean.sqrt() } else { mean })
    } else if let Some(curves) = curves.filter(|_| metric.is_area()) {
        Curve::mean_area(metric, (0..examples.outputs).map(|output| curves.measure(queue, scored, metric, output)))
    } else {
        metric.measure(&link.predict_columns(examples.read_margins(queue)?), examples.targets, peers)
    }
}

fn weighted_sum(queue: &mut Queue<'_>, scored: Scored, loss: RowLoss, peers: &dyn Peers) -> Result<f64> {
    let mut pass = |factor| -> Result<LossTotal> {
        let [total] = queue.staging.send([cast_slice(&[LossTotal::zeroed()])])?;
        // SAFETY: `scored` describes live buffers, and `total` was just sent.
        unsafe {
            queue
                .launcher
                .launch(queue.tuning.stream_blocks(scored.rows()), SumLosses { scored, total, factor, loss })?;
            Ok(queue.staging.receive(total, 1)?[0])
        }
    };
    fixed::sum_at_scale(peers, scored.rows(), pass(0.0)?.largest, |scale| Ok(pass(scale.factor)?.sum))
}
