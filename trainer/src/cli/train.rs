//! The options of `train`.

use std::path::PathBuf;

use super::CommonArgs;
use super::training::Training;
use super::workers::WorkerArgs;
use crate::ALGORITHM_VERSION;
use crate::checkpoint::ALGORITHM_TERM;
use crate::credentials::CredentialSource;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::storage::{Output, Storage};
use crate::terms::Terms;

/// Train a gradient-boosted model on a table
#[derive(Debug, clap::Args)]
pub struct TrainArgs {
    /// The training data: a CSV, TSV or Parquet file, a folder or a glob; local, in S3 or in HDFS
    #[arg(long, value_name = "PATH")]
    pub(super) data: String,

    /// Held-out data for the metrics and for early stopping
    #[arg(long, value_name = "PATH")]
    pub(super) eval: Option<String>,

    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    pub(super) label: String,

    /// Where to write the model, in XGBoost's JSON format
    #[arg(long, value_name = "OUT")]
    pub(super) model: PathBuf,

    /// binary:logistic, multi:softprob, reg:squarederror, reg:absoluteerror or count:poisson
    #[arg(long, value_name = "NAME", default_value = "reg:squarederror")]
    pub(super) objective: String,

    /// How many boosting rounds to run
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) rounds: u32,

    /// A parameter under XGBoost's name, such as max_depth=8; repeatable
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub(super) params: Vec<(String, String)>,

    /// A column to learn from; repeatable [default: all but the label and the weight]
    #[arg(long = "feature", value_name = "COLUMN")]
    pub(super) features: Vec<String>,

    /// A column not to learn from; repeatable
    #[arg(long, value_name = "COLUMN")]
    pub(super) exclude: Vec<String>,

    /// A column whose values are names even if they look like numbers; repeatable
    #[arg(long, value_name = "COLUMN")]
    pub(super) text: Vec<String>,

    /// The column with each row's weight
    #[arg(long, value_name = "COLUMN")]
    pub(super) weight: Option<String>,

    /// Stop when the last metric has not improved for this many rounds, and keep the best round
    #[arg(long, value_name = "N", requires = "eval", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) early_stopping_rounds: Option<u32>,

    /// What to train on
    #[arg(long, default_value = "auto")]
    pub(super) device: DeviceChoice,

    /// A folder to keep the run's progress in, and to resume from if it holds some
    #[arg(long, value_name = "FOLDER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) checkpoint: Option<String>,

    /// The least time between two checkpoints; 0 saves one after every round
    #[arg(long, value_name = "SECONDS", default_value_t = 60, requires = "checkpoint")]
    pub(super) checkpoint_every: u32,

    #[command(flatten)]
    pub(super) common: CommonArgs,

    #[command(flatten)]
    workers: WorkerArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum DeviceChoice {
    Auto,
    Cpu,
    Cuda,
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as max_depth=8")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

/// `0.10` is `0.1`. A whole number stays whole, since a seed may have more digits than a float.
fn one_spelling(value: &str) -> String {
    let number = value
        .parse::<i128>()
        .map(|whole| whole.to_string())
        .or_else(|_| value.parse::<f64>().map(|real| real.to_string()));
    number.unwrap_or_else(|_| value.to_owned())
}

impl TrainArgs {
    /// Trains and saves the model, printing the result on stdout and progress on stderr.
    ///
    /// This blocks, and must not be called from an async runtime. Without `credentials`, those for `s3://` come from
    /// the environment or the instance's role. With `--workers`, it runs this program again for each further worker,
    /// with options added to the same arguments.
    pub fn run(self, credentials: Option<CredentialSource>) -> Result<(), Error> {
        let settings = Settings::parse(&self.objective, &self.params).map_err(|problems| {
            let each = problems.into_iter().map(|problem| Error::new(problem.message).help(problem.help).to_string());
            Error::new(each.collect::<Vec<_>>().join("\n"))
        })?;
        Output::check_is_none_of(&self.model, &[&self.data, self.eval.as_deref().unwrap_or_default()])?;
        self.workers.run(&Training { args: &self, settings }, &Storage::new(credentials))
    }

    /// Adds what decides each round's trees, given the rows as numbers. Checkpoints store these terms.
    pub(super) fn with_learning_terms(&self, terms: Terms) -> Terms {
        let terms = terms
            .with(ALGORITHM_TERM, ALGORITHM_VERSION)
            .with("--objective", &self.objective)
            .with_all("--early-stopping-rounds", self.early_stopping_rounds);
        self.params
            .iter()
            .fold(terms, |terms, (name, value)| terms.with(&format!("--param {name}"), one_spelling(value)))
    }
}
