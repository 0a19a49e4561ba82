//! Tunes and boosts one model, on a CPU or a GPU, from a checkpoint if there is one.

use std::time::{Duration, Instant};

use super::inputs::Task;
use super::train::TrainArgs;
use crate::bins::{self, FeatureBins};
use crate::boost::{Budget, Criteria, Device, Outcome, Progress, Run, State, base_scores};
use crate::checkpoint::Checkpoints;
use crate::cpu::{Cpu, Simd};
use crate::cuda::{Cuda, Gpu, Share};
use crate::data::Dataset;
use crate::error::Result;
use crate::model::Forest;
use crate::peers::Peers;
use crate::run_signature::RunSignature;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::tune::{Tuned, Tuner};
use crate::{memory, progress};

/// What all models of one run have in common.
#[derive(Clone, Copy)]
pub(super) struct Fitter<'a> {
    pub args: &'a TrainArgs,
    /// The parameters, and what they say.
    pub params: &'a [(String, String)],
    pub settings: &'a Settings,
    pub task: &'a Task,
    pub gpu: Option<&'a Gpu>,
    pub simd: Simd,
    pub storage: &'a Storage,
    pub peers: &'a dyn Peers,
}

pub(super) struct Fit<'a> {
    pub training: Dataset,
    pub features: Vec<FeatureBins>,
    pub evaluation: Option<&'a Dataset>,
    /// On top of those of an earlier model. `None` leaves them to tuning.
    pub rounds: Option<usize>,
    pub checkpoint_folder: Option<String>,
}

pub(super) struct Fitted {
    pub outcome: Outcome,
    pub rounds_resumed: usize,
    /// The most that any worker sent in an average round.
    pub bytes_sent_per_round: u64,
    pub binning: Duration,
    /// What tuning chose, and how long it took.
    pub tuned: Option<(Tuned, Duration)>,
}

impl Fitter<'_> {
    /// Those of the model that training continues from.
    pub fn earlier_rounds(&self) -> usize {
        self.task.earlier.as_ref().map_or(0, |(forest, _)| forest.rounds())
    }

    pub fn fit(&self, fit: Fit<'_>) -> Result<Fitted> {
        let Self { args, params, settings, task, simd, peers, .. } = *self;
        if let (None, Some(rounds)) = (args.tune, fit.rounds) {
            return self.train(fit, rounds);
        }
        let tuner = Tuner {
            given: params,
            rounds: fit.rounds,
            settings,
            features: &fit.features,
            directions: &task.directions,
            outputs: task.outputs,
            classes: task.classes(settings),
            mean_weight: task.mean_weight,
            simd,
        };
        let started = Instant::now();
        let tuned = tuner.run(&fit.training, peers)?;
        let ((params, settings), took) = (tuner.complete(&tuned.params)?, started.elapsed());
        let rounds = fit.rounds.or(tuned.rounds).expect("tuning chooses the rounds that are not given");
        let fitted = Fitter { params: &params, settings: &settings, ..*self }.train(fit, rounds)?;
        Ok(Fitted { tuned: Some((tuned, took)), ..fitted })
    }

    fn train(
        &self,
        Fit { training, features, evaluation, checkpoint_folder, .. }: Fit<'_>,
        rounds: usize,
    ) -> Result<Fitted> {
        let Self { args, settings, task, peers, .. } = *self;
        let (started, rounds) = (Instant::now(), self.earlier_rounds() + rounds);
        // For each output, a row has at last a prediction, and on a CPU a margin and two derivatives.
        let (rows, bytes) = (training.targets.rows(), if self.gpu.is_some() { 4 } else { 16 });
        let outputs = progress::counted(task.outputs, "output");
        memory::require(rows * bytes * task.outputs, format_args!("{rows} rows with {outputs}"))?;

        let checkpoints =
            checkpoint_folder.map(|folder| self.checkpoints(&folder, &training, evaluation)).transpose()?;
        let (state, rounds_resumed) = self.start(checkpoints.as_ref(), &training, rounds)?;
        let margins = (state.rounds() > 0).then(|| state.forest.margins(&training.features));
        let Dataset { features: values, targets } = training;
        let base_margins = state.forest.base_margins(1).concat();
        let (first_row, all_rows) = (peers.first_row(targets.rows())?, peers.count(targets.rows())?);
        let run = Run {
            settings,
            features: &features,
            criteria: &Criteria::new(settings, &features, task.directions.clone()),
            budget: Budget::new(&features),
            targets: &targets,
            evaluation,
            rounds,
            patience: args.early_stopping_rounds.map(|rounds| rounds as usize),
            peers,
        };
        let start = Start {
            state,
            margins,
            checkpoints,
            metrics_on: if evaluation.is_some() { args.metrics_on() } else { "train" },
        };
        let (binning, (outcome, bytes_sent_per_round)) = if let Some(gpu) = self.gpu {
            let device = Cuda::new(gpu, &run, Share { values, base_margins: &base_margins, first_row, all_rows })?;
            (started.elapsed(), boost(&Run { budget: device.budget(), ..run }, device, start)?)
        } else {
            let columns = bins::Column::assign_all(values, &features, peers)?;
            let device = Cpu::new(&features, &columns, &targets, &base_margins, first_row, self.simd);
            (started.elapsed(), boost(&run, device, start)?)
        };
        Ok(Fitted { outcome, rounds_resumed, bytes_sent_per_round, binning, tuned: None })
    }

    fn checkpoints(&self, folder: &str, training: &Dataset, evaluation: Option<&Dataset>) -> Result<Checkpoints<'_>> {
        let Self { args, settings, task: Task { schema, earlier, .. }, storage, peers, .. } = *self;
        let watched = evaluation.filter(|_| args.early_stopping_rounds.is_some());
        let signature = args
            .with_learning_signature(RunSignature::default(), self.params)
            .with("the training data", training.describe(schema, peers)?)
            .with_all("the evaluation data", watched.map(|data| data.describe(schema, peers)).transpose()?)
            .with_all("--init-model", earlier.iter().map(|(_, digest)| digest));
        Ok(Checkpoints {
            storage,
            peers,
            location: Checkpoints::location_in(folder),
            signature,
            schema,
            loss: settings.loss(),
            interval: Duration::from_secs(args.checkpoint_every.into()),
            last_saved: Instant::now(),
        })
    }

    /// Also returns how many rounds a checkpoint supplied.
    fn start(
        &self,
        checkpoints: Option<&Checkpoints<'_>>,
        training: &Dataset,
        rounds: usize,
    ) -> Result<(State, usize)> {
        let (link, Task { outputs, earlier, .. }) = (self.settings.objective.link(), self.task);
        if let Some(saved) = checkpoints
            && let Some(state) = saved.resume(rounds, (link, *outputs))?
        {
            progress::say(format_args!("Resuming after round {} from {}", state.rounds(), saved.location));
            let resumed = state.rounds().saturating_sub(self.earlier_rounds());
            return Ok((state, resumed));
        }
        let forest = match earlier {
            Some((forest, _)) => forest.clone(),
            None => Forest::new(link, base_scores(&training.targets, *outputs, self.settings, self.peers)?),
        };
        Ok((State::new(forest), 0))
    }
}

/// Where boosting starts, and where it keeps its progress.
struct Start<'a> {
    state: State,
    /// The training rows', unless they are the base margins.
    margins: Option<Vec<Vec<f32>>>,
    checkpoints: Option<Checkpoints<'a>>,
    metrics_on: &'static str,
}

/// Also returns the most bytes that any worker sent in an average round.
fn boost(run: &Run<'_>, mut device: impl Device, start: Start<'_>) -> Result<(Outcome, u64)> {
    let Start { state, margins, mut checkpoints, metrics_on } = start;
    margins.into_iter().try_for_each(|margins| device.set_margins(&margins))?;
    let (mut bar, first_round, sent_before) =
        (progress::Rounds::start(run.rounds), state.rounds(), run.peers.bytes_sent());
    let mut sent_per_round = 0;
    let outcome = run.boost(&mut device, state, &mut |Progress { state, is_milestone, score }| {
        sent_per_round = (run.peers.bytes_sent() - sent_before) / (state.rounds() - first_round) as u64;
        checkpoints.iter_mut().for_each(|checkpoints| checkpoints.save_if_due(state));
        bar.reach(
            state.rounds(),
            is_milestone,
            score.map(|(metric, value)| format!("{metrics_on}-{metric} {value:.5}")),
        );
    })?;
    Ok((outcome, run.peers.gather(sent_per_round)?.into_iter().max().unwrap_or(0)))
}
