//! `predict`: streams rows through a model into a CSV file.

use std::fmt::Write as _;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

use rayon::prelude::*;

use super::workers::{Job, WorkerArgs};
use super::{CommonArgs, Format};
use crate::credentials::CredentialSource;
use crate::data::{Encoder, Schema};
use crate::error::{Error, Result, quoted};
use crate::input::{Batch, Cells, EmptyRows, Kind, Request, Table, read_text};
use crate::metric::likeliest;
use crate::model::{Model, Predictor};
use crate::peers::Peers;
use crate::progress::{self, counted};
use crate::storage::{Output, Storage};
use crate::terms::{Terms, short_digest};

/// Predict with a model, the trainer's or XGBoost's
#[derive(Debug, clap::Args)]
pub struct PredictArgs {
    /// The model, in XGBoost's JSON format; local, in S3 or in HDFS
    #[arg(long, value_name = "PATH")]
    model: String,

    /// The rows: a CSV, TSV or Parquet file, a folder or a glob; local, in S3 or in HDFS
    #[arg(long, value_name = "PATH")]
    data: String,

    /// Where to write the predictions, as CSV
    #[arg(long, value_name = "OUT")]
    out: PathBuf,

    /// A column to copy next to the prediction, such as an identifier; repeatable
    #[arg(long, value_name = "COLUMN")]
    keep: Vec<String>,

    #[command(flatten)]
    common: CommonArgs,

    #[command(flatten)]
    workers: WorkerArgs,
}

impl Job for PredictArgs {
    fn terms(&self) -> Terms {
        self.common.terms().with_all("--keep", &self.keep)
    }

    /// The leader writes its rows to the output. The others keep theirs in a temporary file until it asks for them.
    fn work(&self, storage: &Storage, peers: &dyn Peers) -> Result<()> {
        if peers.leads() {
            Output::check(storage, &self.out)?;
        }
        let json = read_text(storage, &self.model)?;
        peers.agree(Terms::default().with("the model", short_digest(&json)), "give every worker the same model")?;
        let mut model = Model::read(&json).map_err(|error| error.at(&self.model))?;
        let table = self.open_table(storage, &mut model.schema, peers)?;
        Output::check_is_none_of(&self.out, &table.files())?;

        let failed = |cause| Output::failed(&self.out, cause);
        if !peers.leads() {
            let mut kept = tempfile::tempfile().map_err(failed)?;
            self.write_predictions(&model, &table, &mut kept, peers)?;
            kept.rewind().map_err(failed)?;
            return peers.hand_to_leader(&mut |chunk| kept.read(chunk).map_err(failed));
        }
        let mut file = Output::create(storage, &self.out)?;
        let rows = self.write_predictions(&model, &table, &mut file.writer, peers)?;
        peers.take_from_others(&mut |chunk| file.writer.write_all(chunk).map_err(failed))?;
        file.commit()?;
        super::print(&match self.common.format {
            Format::Text => format!("Wrote {} to {}", counted(rows, "prediction"), self.out.display()),
            Format::Json => serde_json::json!({"out": self.out.to_string_lossy(), "rows": rows}).to_string(),
        })
    }
}

impl PredictArgs {
    /// Writes the predictions, and prints a summary on stdout.
    ///
    /// What [`TrainArgs::run`](crate::TrainArgs::run) says of blocking, credentials and workers holds here too.
    pub fn run(self, credentials: Option<CredentialSource>) -> Result<(), Error> {
        Output::check_is_none_of(&self.out, &[&self.data, &self.model])?;
        self.workers.run(&self, &Storage::new(credentials))
    }

    /// Gives the features of a model without names those of the table's columns.
    fn open_table(&self, storage: &Storage, schema: &mut Schema, peers: &dyn Peers) -> Result<Table> {
        let mut options = self.common.read_options();
        options.missing_words.extend(schema.missing_words.iter().cloned());
        let mut expected = [schema.feature_names(), self.keep.clone()].concat();
        expected.retain(|name| !name.is_empty());
        let table = Table::open(storage, &self.data, &expected, &options, peers)?;
        self.keep.iter().try_for_each(|name| table.require(name, "which --keep names"))?;

        if schema.features.iter().all(|feature| feature.name.is_empty()) {
            let wanted = schema.features.len();
            let is_feature = |name: &&String| table.columns().len() == wanted || !self.keep.contains(name);
            let names: Vec<&String> = table.columns().iter().filter(is_feature).collect();
            if names.len() != wanted {
                let (features, columns) = (counted(wanted, "feature"), counted(names.len(), "column"));
                return Err(Error::new(format!("the model has {features} without names, but {table} has {columns}"))
                    .help("put the features in the model's order, and name every other column with --keep"));
            }
            if names.iter().any(|name| name.parse::<f64>().is_ok()) && options.columns.is_empty() {
                return Err(Error::new(format!("{table} starts with numbers, which may be a row or a header"))
                    .help("name its columns with --column"));
            }
            progress::note("the model's features have no names, so the columns are taken in order");
            schema.features.iter_mut().zip(names).for_each(|(feature, name)| feature.name.clone_from(name));
        }
        Ok(table)
    }

    /// Writes this worker's rows, after the header if it leads, and returns the number of all workers'.
    fn write_predictions(
        &self,
        model: &Model,
        table: &Table,
        mut out: impl Write + Send,
        peers: &dyn Peers,
    ) -> Result<usize> {
        let outputs = model.forest.base_scores.len();
        let numbered = || (0..outputs).map(|class| class.to_string()).collect();
        let classes: Vec<String> =
            if outputs == 1 { Vec::new() } else { model.schema.classes.clone().unwrap_or_else(numbered) };
        let mut header = vec!["prediction".to_owned()];
        header.extend(classes.iter().map(|class| format!("probability_{class}")));
        for name in &self.keep {
            if header.contains(name) {
                return Err(Error::new(format!("the output would have two columns called {}", quoted(name)))
                    .help("keep it once, or rename it in the data"));
            }
            header.push(name.clone());
        }

        let mut encoder = Encoder::new(&model.schema, table)?;
        let mut requests = encoder.requests();
        requests.extend(self.keep.iter().map(|name| Request { name: name.clone(), kind: Kind::Verbatim }));
        let predictor = Predictor::new(&model.forest.trees);
        let failed = |cause| Output::failed(&self.out, cause);
        if peers.leads() {
            write_csv(|csv| csv.write_record(&header)).and_then(|text| out.write_all(&text)).map_err(failed)?;
        }
        let predict = |(features, kept, rows): (Vec<Vec<f32>>, Vec<Cells>, usize)| {
            let mut margins = model.forest.base_margins(rows);
            predictor.add(&features, &mut margins);
            let predictions = model.forest.link.predict_columns(margins);
            write_csv(|csv| write_rows(csv, &predictions, &classes, &kept))
        };

        let mut rows = 0;
        table.scan(&requests, EmptyRows::Keep, peers, &mut |batches| {
            let encode = |Batch { mut columns, origin }| {
                let kept = columns.split_off(model.schema.features.len());
                rows += origin.rows();
                (encoder.encode(columns), kept, origin.rows())
            };
            let encoded: Vec<_> = batches.into_iter().map(encode).collect();
            let texts: Vec<_> = encoded.into_par_iter().map(predict).collect();
            texts.into_iter().try_for_each(|text| out.write_all(&text?)).map_err(failed)
        })?;
        encoder.report_unseen(table, peers)?;
        Ok(peers.count(rows)? as usize)
    }
}

fn write_csv(write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> std::io::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    write(&mut csv)?;
    csv.into_inner().map_err(csv::IntoInnerError::into_error)
}

fn write_rows(
    csv: &mut csv::Writer<Vec<u8>>,
    predictions: &[Vec<f32>],
    classes: &[String],
    kept: &[Cells],
) -> csv::Result<()> {
    let mut number = String::new();
    for row in 0..predictions[0].len() {
        if !classes.is_empty() {
            csv.write_field(&classes[likeliest(predictions, row)])?;
        }
        for column in predictions {
            number.clear();
            write!(number, "{}", column[row]).expect("a string takes any text");
            csv.write_field(&number)?;
        }
        csv.write_record(kept.iter().map(|cells| match cells {
            Cells::Words(words) => words.get(row).unwrap_or_default(),
            Cells::Numbers(_) => unreachable!("kept columns are read as text"),
        }))?;
    }
    Ok(())
}
