//! The fast path gives the reference's trees, with any threads, instruction set, batches and workers.

use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use super::reference::Reference;
use super::workers::on_workers;
use crate::bins;
use crate::boost::{Budget, Criteria, Outcome, Run, State, base_scores};
use crate::cpu::{Cpu, Simd};
use crate::data::{Dataset, Feature, Schema, Targets, Values};
use crate::model::Forest;
use crate::objective::{Link, Objective};
use crate::peers::{Alone, Peers};
use crate::settings::Settings;

const PARAMS: &[(&str, &str)] = &[
    ("alpha", "0.5"),
    ("colsample_bylevel", "0.8"),
    ("colsample_bynode", "0.7"),
    ("colsample_bytree", "0.8"),
    ("eta_bylevel", "0.6"),
    ("extra_trees", "0.7"),
    ("gamma", "0.2"),
    ("grow_policy", "lossguide"),
    ("lambda", "0"),
    ("max_bin", "400"),
    ("max_delta_step", "0.4"),
    ("max_leaves", "11"),
    ("min_child_weight", "0"),
    ("monotone_constraints", "f0:1"),
    ("subsample", "0.6"),
];

/// A feature: how many values it takes, whether they are words, and whether some are missing.
type Shape = (u32, bool, bool);

#[derive(Debug)]
struct Case {
    objective: Objective,
    params: Vec<(&'static str, &'static str)>,
    shapes: Vec<Shape>,
    rows: usize,
    weighted: bool,
    /// What some rows' weights are multiplied by, so that packed sums fill up or cannot be used.
    outlier: f32,
    stops_early: bool,
    seed: u64,
}

prop_compose! {
    fn cases(rows: Range<usize>, features: Range<usize>)(
        objective in select(Objective::ALL.map(|(objective, _)| objective).to_vec()),
        params in subsequence(PARAMS, 0..=6),
        mut shapes in prop::collection::vec((select(&[1, 2, 3, 5, 40, 255, 256, 300, 100_000][..]), any::<bool>(), any::<bool>()), features),
        rows in rows,
        outlier in select(&[1.0, 3e4, 1e7][..]),
        (weighted, stops_early, seed) in any::<(bool, bool, u64)>(),
    ) -> Case {
        shapes[0].1 = false;
        shapes.iter_mut().for_each(|(values, is_text, _)| *is_text &= *values <= 300);
        Case { objective, params, shapes, rows, weighted, outlier, stops_early, seed }
    }
}

#[derive(Clone, Copy)]
enum Engine {
    Reference,
    Cpu { simd: Simd, threads: usize, budget: Option<Budget> },
}

impl Case {
    fn schema(&self) -> Schema {
        let feature = |(index, &(count, is_text, _)): (usize, &Shape)| Feature {
            name: format!("f{index}"),
            values: if is_text {
                Values::Words((0..count).map(|code| code.to_string()).collect())
            } else {
                Values::Numbers
            },
        };
        Schema { features: self.shapes.iter().enumerate().map(feature).collect(), ..Schema::default() }
    }

    /// Each row depends on its number alone.
    fn data(&self, rows: Range<usize>) -> Dataset {
        let mut features = vec![Vec::new(); self.shapes.len()];
        let (mut labels, mut weights) = (Vec::new(), Vec::new());
        // A query's rows lie far apart, and so on several workers.
        let groups =
            self.objective.ranks().then(|| rows.clone().map(|row| (row % (1 + self.rows / 40)) as i64).collect());
        for row in rows {
            let mut random = fastrand::Rng::with_seed(self.seed ^ row as u64);
            let mut signal = random.f32();
            for (column, &(count, is_text, has_missing)) in features.iter_mut().zip(&self.shapes) {
                let code = random.u32(..count) as f32;
                signal += code / count as f32;
                let value = if is_text { code } else { code * 0.37 - 2.0 };
                column.push(if has_missing && random.u8(..5) == 0 { f32::NAN } else { value });
            }
            labels.push(match self.objective {
                Objective::Logistic => f32::from(signal % 1.5 > 1.0),
                Objective::RegLogistic | Objective::Gamma => 1.0 / (1.0 + signal),
                Objective::Softprob | Objective::Softmax | Objective::Poisson | Objective::Tweedie => {
                    (signal % 3.0).floor()
                }
                Objective::RankNdcg | Objective::RankPairwise => (signal % 3.0).floor(),
                Objective::SquaredError | Objective::AbsoluteError | Objective::Quantile | Objective::PseudoHuber => {
                    signal * 10.0 - 12.0
                }
            });
            let factor = if row % 1201 == 4 { self.outlier } else { 1.0 };
            weights.push(if row % 7 == 3 { 0.0 } else { factor * (0.1 + random.f32() * 3.0) });
        }
        Dataset { features, targets: Targets { labels, weights: self.weighted.then_some(weights), groups } }
    }

    /// Trains on `rows`, this worker's share. The evaluation data is shared out alike.
    fn train(&self, engine: Engine, rows: Range<usize>, peers: &dyn Peers) -> Outcome {
        let threads = if let Engine::Cpu { threads, .. } = engine { threads } else { 1 };
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let params: Vec<_> = self.params.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            let (settings, schema) = (&Settings::parse(self.objective.name(), &params).unwrap(), self.schema());
            let Dataset { features: values, targets } = self.data(rows.clone());
            let evaluation = self.data(self.rows + rows.start..self.rows + rows.end);
            let features = bins::choose(&values, &schema, settings, peers).unwrap();
            let columns = bins::Column::assign_all(values.clone(), &features, peers).unwrap();
            let outputs = if self.objective.link() == Link::Softmax { 3 } else { 1 };
            let scores = base_scores(&targets, outputs, settings, peers).unwrap();
            let margins: Vec<f32> = scores.iter().map(|&score| self.objective.link().base_margin(score)).collect();
            let directions = settings.monotone.directions(&schema.feature_names()).unwrap();
            let run = Run {
                settings,
                features: &features,
                criteria: &Criteria::new(settings, &features, directions),
                budget: Budget { batch: 1, kept: 0 },
                targets: &targets,
                evaluation: self.stops_early.then_some(&evaluation),
                rounds: 3,
                patience: Some(1),
                peers,
            };
            let start = State::new(Forest::new(self.objective.link(), scores));
            let Engine::Cpu { simd, budget, .. } = engine else {
                return run
                    .boost(&mut Reference::new(&features, &columns, &targets, &margins), start, &mut |_| {})
                    .unwrap();
            };
            let mut device = Cpu::new(&features, &columns, &targets, &margins, rows.start as u64, simd);
            let run = Run { budget: budget.unwrap_or(Budget::new(&features)), ..run };
            let outcome = run.boost(&mut device, start, &mut |_| {}).unwrap();
            if !self.stops_early {
                let on_bins = crate::boost::Device::margins(&mut device).unwrap();
                assert!(on_bins == outcome.forest.margins(&values), "the model routes values unlike their bins");
            }
            outcome
        })
    }

    fn check(&self, cuts: [Index; 2]) -> Result<(), TestCaseError> {
        let expected = self.train(Engine::Reference, 0..self.rows, &Alone);
        let mut outcomes = Vec::new();
        for (simd, threads) in Simd::available().into_iter().zip(1..) {
            let budget = (threads == 1).then_some(Budget { batch: 3, kept: 4 });
            outcomes.push(self.train(Engine::Cpu { simd, threads, budget }, 0..self.rows, &Alone));
        }
        // The second worker has no rows.
        let mut cuts = cuts.map(|cut| cut.index(self.rows));
        cuts.sort_unstable();
        let ends = [0, cuts[0], cuts[0], cuts[1], self.rows];
        let engine = Engine::Cpu { simd: Simd::available().pop().unwrap(), threads: 1, budget: None };
        outcomes.extend(on_workers(4, |peers| self.train(engine, ends[peers.rank()]..ends[peers.rank() + 1], peers)));

        for outcome in outcomes {
            prop_assert!(outcome.forest == expected.forest);
            // As text, since a metric of one class is NaN.
            prop_assert_eq!(format!("{:?}", outcome.metrics), format!("{:?}", expected.metrics));
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(super::seeded(130))]

    #[test]
    fn small_tables(case in cases(1..1500, 1..9), cuts: [Index; 2]) {
        case.check(cuts)?;
    }
}

proptest! {
    #![proptest_config(super::seeded(4))]

    #[test]
    fn tables_of_several_bands(case in cases(200..600, 60..140), cuts: [Index; 2]) {
        case.check(cuts)?;
    }

    #[test]
    fn tables_of_several_blocks_with_sampled_cuts(case in cases(85_000..100_000, 3..6), cuts: [Index; 2]) {
        case.check(cuts)?;
    }
}
