//! One worker's part in `train`: load, bin, boost, save.

use std::path::Path;
use std::time::{Duration, Instant};

use super::report::{Report, Seconds};
use super::train::{DeviceChoice, TrainArgs};
use super::workers::Job;
use crate::bins::{self, FeatureBins};
use crate::boost::{Budget, Criteria, Device, Outcome, Run, State, base_scores};
use crate::checkpoint::Checkpoints;
use crate::cpu::{Cpu, Simd};
use crate::cuda::{Cuda, Gpu, Share, open_gpu_during};
use crate::data::{self, Dataset, Roles, Schema, Values};
use crate::error::{Error, Result, quoted};
use crate::input::Table;
use crate::metric::Charts;
use crate::model::Model;
use crate::peers::Peers;
use crate::progress::{self, counted};
use crate::settings::Settings;
use crate::storage::{Output, Storage};
use crate::terms::Terms;

pub(super) struct Training<'a> {
    pub args: &'a TrainArgs,
    pub settings: Settings,
}

/// All that can be had before the device is known, and so while a GPU starts.
struct Inputs {
    schema: Schema,
    training: Dataset,
    evaluation: Option<Dataset>,
    outputs: usize,
    directions: Vec<i8>,
    features: Vec<FeatureBins>,
    charts: Charts,
}

/// Where boosting starts, and where it keeps its progress.
struct Start<'a> {
    state: State,
    /// The training rows', unless they are the base margins.
    margins: Option<Vec<Vec<f32>>>,
    checkpoints: Option<Checkpoints<'a>>,
}

impl Job for Training<'_> {
    /// Paths are left out, as each node may have its own.
    fn terms(&self) -> Terms {
        let args = self.args;
        let given = |path: &Option<String>| path.as_ref().map(|_| "given");
        args.with_learning_terms(args.common.terms())
            .with("--label", &args.label)
            .with("--rounds", args.rounds)
            .with_all("--feature", &args.features)
            .with_all("--exclude", &args.exclude)
            .with_all("--text", &args.text)
            .with_all("--weight", &args.weight)
            .with_all("--eval", given(&args.eval))
            .with_all("--checkpoint", given(&args.checkpoint))
    }

    fn gpus(&self) -> Vec<String> {
        if self.args.device == DeviceChoice::Cpu { Vec::new() } else { Gpu::visible() }
    }

    fn work(&self, storage: &Storage, peers: &dyn Peers) -> Result<()> {
        let Self { args, settings } = self;
        if peers.leads() {
            Output::check(storage, &args.model)?;
            let checkpoint = args.checkpoint.as_deref().map(Checkpoints::location_in);
            checkpoint.iter().try_for_each(|location| Output::check(storage, Path::new(location)))?;
        }
        let simd = Simd::choose()?;
        let mut lap_start = Instant::now();
        let mut lap = || std::mem::replace(&mut lap_start, Instant::now()).elapsed().as_secs_f64();

        let prepare = |peers: &dyn Peers| Ok((self.load(storage, peers)?, lap()));
        let (gpu, (inputs, load)) = match args.device {
            DeviceChoice::Cpu => (None, { prepare }(peers)?),
            choice => open_gpu_during(choice == DeviceChoice::Cuda, peers, prepare)?,
        };
        let wait = lap();
        let Inputs { schema, training, evaluation, outputs, directions, features, charts } = inputs;
        let device = announce(gpu.as_ref(), simd, &training, peers)?;
        let checkpoints = self.checkpoints(storage, &schema, &training, evaluation.as_ref(), peers)?;
        let start = self.start(checkpoints, &training, outputs, peers)?;
        let Dataset { features: values, targets } = training;

        let forest = &start.state.forest;
        let base_margins: Vec<f32> = forest.base_scores.iter().map(|&score| forest.link.base_margin(score)).collect();
        let (first_row, all_rows) = (peers.first_row(targets.rows())?, peers.count(targets.rows())?);

        let run = Run {
            settings,
            features: &features,
            criteria: &Criteria::new(settings, &features, directions),
            budget: Budget::new(&features),
            targets: &targets,
            evaluation: evaluation.as_ref(),
            rounds: args.rounds as usize,
            patience: args.early_stopping_rounds.map(|rounds| rounds as usize),
            peers,
        };
        let rounds_resumed = start.state.rounds();
        let (bin, (outcome, bytes_sent_per_round)) = if let Some(gpu) = &gpu {
            let device = Cuda::new(gpu, &run, Share { values, base_margins: &base_margins, first_row, all_rows })?;
            (lap(), boost(&Run { budget: device.budget(), ..run }, device, start)?)
        } else {
            let columns = bins::Column::assign_all(values, &features, peers)?;
            let device = Cpu::new(&features, &columns, &targets, &base_margins, first_row, simd);
            (lap(), boost(&run, device, start)?)
        };
        if !peers.leads() {
            return Ok(());
        }
        let seconds = Seconds { load, wait, bin, train: lap() };

        let model = Model { schema, forest: outcome.forest };
        let mut file = Output::create(storage, &args.model)?;
        model.write(settings.loss(), &mut file.writer).map_err(|cause| Output::failed(&args.model, cause))?;
        file.commit()?;
        let report = Report {
            path: &args.model,
            model: &model,
            device,
            workers: peers.workers(),
            bytes_sent_per_round,
            rows: all_rows as usize,
            rounds_resumed,
            rounds_run: outcome.rounds_run,
            metrics: &outcome.metrics,
            evaluated: evaluation.is_some(),
            seconds,
            charts,
        };
        super::print(&report.render(args.common.format)?)
    }
}

impl Training<'_> {
    fn load(&self, storage: &Storage, peers: &dyn Peers) -> Result<Inputs> {
        let Self { args, settings } = self;
        let TrainArgs { label, features, exclude, text, .. } = args;
        let roles = Roles { label, weight: args.weight.as_deref(), features, exclude, text };
        let options = args.common.read_options();
        let mut expected: Vec<String> = [label].into_iter().chain(features).chain(exclude).cloned().collect();
        let table = Table::open(storage, &args.data, &expected, &options, peers)?;

        // All that the headers can show comes before the long read.
        let names = roles.features_in(&table)?;
        let directions = settings.monotone.directions(&names)?;
        expected.extend(names.iter().cloned());
        let eval_table =
            args.eval.as_ref().map(|path| Table::open(storage, path, &expected, &options, peers)).transpose()?;
        Output::check_is_none_of(&args.model, &table.files())?;
        if let Some(table) = &eval_table {
            Output::check_is_none_of(&args.model, &table.files())?;
            names.iter().chain([label]).try_for_each(|name| table.require(name, "which the training data has"))?;
        }

        let (schema, training) = data::load_training(&table, roles, settings, peers)?;
        let mut constrained = schema.features.iter().zip(&directions).filter(|(_, direction)| **direction != 0);
        if let Some((feature, _)) = constrained.find(|(feature, _)| feature.values != Values::Numbers) {
            return Err(Error::new(format!(
                "{} holds text, which has no order to be monotone in",
                quoted(&feature.name)
            ))
            .help("take it out of `monotone_constraints`"));
        }
        let outputs = data::count_outputs(settings, &schema, &training.targets, peers)?;
        let evaluation =
            eval_table.map(|table| data::load_evaluation(&table, roles, settings, &schema, outputs, peers));
        let evaluation = evaluation.transpose()?;
        let classes = if settings.objective.classifies() { outputs.max(2) } else { 1 };
        let charts = Charts::sample(&training, evaluation.as_ref(), classes, peers)?;
        let features = bins::choose(&training.features, &schema, settings, peers)?;
        Ok(Inputs { schema, training, evaluation, outputs, directions, features, charts })
    }

    fn checkpoints<'a>(
        &self,
        storage: &'a Storage,
        schema: &'a Schema,
        training: &Dataset,
        evaluation: Option<&Dataset>,
        peers: &'a dyn Peers,
    ) -> Result<Option<Checkpoints<'a>>> {
        let Self { args, settings } = self;
        let Some(folder) = &args.checkpoint else { return Ok(None) };
        let watched = evaluation.filter(|_| args.early_stopping_rounds.is_some());
        let terms = args
            .with_learning_terms(Terms::default())
            .with("the training data", training.describe(schema, peers)?)
            .with_all("the evaluation data", watched.map(|data| data.describe(schema, peers)).transpose()?);
        Ok(Some(Checkpoints {
            storage,
            peers,
            location: Checkpoints::location_in(folder),
            terms,
            schema,
            loss: settings.loss(),
            interval: Duration::from_secs(args.checkpoint_every.into()),
            last_saved: Instant::now(),
        }))
    }

    fn start<'a>(
        &self,
        checkpoints: Option<Checkpoints<'a>>,
        training: &Dataset,
        outputs: usize,
        peers: &dyn Peers,
    ) -> Result<Start<'a>> {
        if let Some(saved) = &checkpoints
            && let Some(state) = saved.resume(self.args.rounds as usize, (self.settings.objective.link(), outputs))?
        {
            progress::say(format_args!("Resuming after round {} from {}", state.rounds(), saved.location));
            return Ok(Start { margins: Some(state.forest.margins(&training.features)), state, checkpoints });
        }
        let scores = base_scores(&training.targets, outputs, &self.settings, peers)?;
        Ok(Start { state: State::new(self.settings.objective.link(), scores), margins: None, checkpoints })
    }
}

/// Says what each worker trains on, and returns the run's device.
fn announce(gpu: Option<&Gpu>, simd: Simd, training: &Dataset, peers: &dyn Peers) -> Result<&'static str> {
    let hardware = match gpu {
        Some(gpu) => format!("GPU ({gpu})"),
        None => format!("CPU ({}, {})", counted(rayon::current_num_threads(), "thread"), simd.name()),
    };
    let (rows, features) = (counted(training.targets.rows(), "row"), counted(training.features.len(), "feature"));
    for (rank, share) in peers.gather(format!("{hardware}: {rows}, {features}"))?.iter().enumerate() {
        if peers.is_alone() {
            progress::say(format_args!("Training on the {share}"));
        } else if peers.leads() || rank == peers.rank() {
            progress::say(format_args!("Worker {rank} trains on the {share}"));
        }
    }
    Ok(match peers.count(gpu.is_some().into())? {
        0 => "cpu",
        gpus if gpus == peers.workers() as u64 => "cuda",
        _ => "mixed",
    })
}

/// Also returns the most bytes that any worker sent in an average round.
fn boost(run: &Run<'_>, mut device: impl Device, start: Start<'_>) -> Result<(Outcome, u64)> {
    let Start { state, margins, mut checkpoints } = start;
    margins.into_iter().try_for_each(|margins| device.set_margins(&margins))?;
    let (mut bar, first_round, sent_before) =
        (progress::Rounds::start(run.rounds), state.rounds(), run.peers.bytes_sent());
    let mut sent_per_round = 0;
    let outcome = run.boost(&mut device, state, &mut |state| {
        sent_per_round = (run.peers.bytes_sent() - sent_before) / (state.rounds() - first_round) as u64;
        checkpoints.iter_mut().for_each(|checkpoints| checkpoints.save_if_due(state));
        bar.reach(state.rounds());
    })?;
    Ok((outcome, run.peers.gather(sent_per_round)?.into_iter().max().unwrap_or(0)))
}
