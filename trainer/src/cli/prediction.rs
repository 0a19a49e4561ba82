//! One worker's part in `predict`: streams its rows through a model.

use std::io::Write;
use std::path::Path;

use rayon::prelude::*;

use crate::cpu::Simd;
use crate::data::{Encoder, Roles, TargetColumns, TargetReader};
use crate::error::{Error, Result};
use crate::input::{Batch, Cells, EmptyRows, Kind, Request, Table, Words, select};
use crate::metric::Metric;
use crate::model::{Explainer, Model, Predictor};
use crate::objective::Loss;
use crate::peers::Peers;
use crate::predictions::{Layout, Rows};
use crate::progress::{self, counted};
use crate::storage::Output;

/// About how many of the output's cells a thread makes at a time.
const PIECE_CELLS: usize = 1 << 16;
const MIN_PIECE_ROWS: usize = 32;

pub(super) struct Prediction<'a> {
    pub model: &'a Model,
    pub table: &'a Table,
    pub layout: &'a Layout,
    pub keep: Vec<String>,
    pub contributions: bool,
    /// For the metrics, if they are wanted.
    pub roles: Option<Roles<'a>>,
    pub out: &'a Path,
    pub peers: &'a dyn Peers,
}

/// Over all workers.
pub(super) struct Measured {
    pub rows: usize,
    pub metrics: Vec<(Metric, f64)>,
}

struct Predicted {
    features: Vec<Vec<f32>>,
    kept: Vec<Words>,
    predictions: Vec<Vec<f32>>,
}

impl Prediction<'_> {
    /// Writes this worker's rows, after the header if it leads.
    pub fn write(&self, mut out: impl Write + Send) -> Result<Measured> {
        let Self { model: Model { schema, forest, .. }, table, layout, peers, .. } = *self;
        let (mut encoder, mut targets) = (Encoder::new(schema), self.target_reader()?);
        let mut requests = encoder.requests(table, peers)?;
        requests.extend(self.keep.iter().map(|name| Request::new(name, Kind::Verbatim)));
        requests.extend(targets.iter().flat_map(|(reader, _)| reader.requests.clone()));
        let (predictor, simd) = (Predictor::new(&forest.trees), Simd::choose()?);
        let explainer = self.contributions.then(|| Explainer::new(forest, schema.features.len(), simd));
        if peers.leads() {
            layout.header().and_then(|text| out.write_all(&text)).map_err(|cause| Output::failed(self.out, cause))?;
        }

        let (mut rows, mut blank_lines, mut all_predictions) = (0, 0, vec![Vec::new(); forest.base_scores.len()]);
        let totals = table.scan(&requests, EmptyRows::Keep, peers, &mut |batches| {
            let encode = |mut batch: Batch| {
                targets.iter_mut().for_each(|(reader, _)| reader.take(&mut batch));
                (rows, blank_lines) = (rows + batch.origin.rows(), blank_lines + batch.origin.blank_lines);
                let kept = batch.columns.split_off(schema.features.len()).into_iter().map(Cells::into_words).collect();
                Predicted {
                    features: encoder.encode(batch.columns),
                    kept,
                    predictions: forest.base_margins(batch.origin.rows()),
                }
            };
            let mut batches: Vec<Predicted> = batches.into_iter().map(encode).collect();
            batches.par_iter_mut().for_each(|Predicted { features, predictions, .. }| {
                predictor.add(features, predictions);
                *predictions = forest.link.predict_columns(std::mem::take(predictions));
            });
            for batch in batches.iter().filter(|_| targets.is_some()) {
                all_predictions.iter_mut().zip(&batch.predictions).for_each(|(all, own)| all.extend(own));
            }
            self.write_rows(&batches, explainer.as_ref(), &mut out)
        })?;

        encoder.report_unseen(table, peers)?;
        totals
            .find(peers)?
            .into_iter()
            .for_each(|total| progress::note(format_args!("{total}; it has a prediction too")));
        if let lines @ 1.. = peers.count(blank_lines)? {
            let lines = counted(lines as usize, "blank line");
            progress::note(format_args!(
                "{table} has one column, so a blank line is a row with a missing value: {lines}"
            ));
        }
        if let cells @ 1.. = peers.count(layout.formulas())? {
            let cells = counted(cells as usize, "cell");
            progress::note(format_args!(
                "{cells} got a leading ', or a spreadsheet would run a formula; Parquet needs none"
            ));
        }
        let metrics = targets.map(|(reader, loss)| self.measure(reader, loss, &all_predictions)).transpose()?;
        Ok(Measured { rows: peers.count(rows)? as usize, metrics: metrics.unwrap_or_default() })
    }

    fn write_rows(&self, batches: &[Predicted], explainer: Option<&Explainer<'_>>, out: &mut impl Write) -> Result<()> {
        let piece_rows = (PIECE_CELLS / self.layout.width()).next_multiple_of(MIN_PIECE_ROWS).max(MIN_PIECE_ROWS);
        let mut pieces = Vec::new();
        for batch in batches {
            let rows = batch.predictions[0].len();
            pieces.extend((0..rows).step_by(piece_rows).map(|start| (batch, start..rows.min(start + piece_rows))));
        }
        let text = |(Predicted { features, kept, predictions }, range): &(&Predicted, std::ops::Range<usize>)| {
            let own = || features.iter().map(|column| column[range.clone()].to_vec()).collect::<Vec<_>>();
            let contributions = explainer.map(|explainer| explainer.explain(&own())).unwrap_or_default();
            self.layout.text(Rows { predictions, kept, range: range.clone(), contributions })
        };
        for pieces in pieces.chunks(4 * rayon::current_num_threads()) {
            let texts: Vec<_> = pieces.par_iter().map(text).collect();
            texts
                .into_iter()
                .try_for_each(|text| out.write_all(&text?))
                .map_err(|cause| Output::failed(self.out, cause))?;
            self.peers.check_in()?;
        }
        Ok(())
    }

    fn target_reader(&self) -> Result<Option<(TargetReader<'_>, Loss)>> {
        let Self { model, table, peers, .. } = *self;
        let Some(roles) = self.roles else { return Ok(None) };
        let loss = model
            .loss
            .ok_or_else(|| Error::new("the model's objective has no metrics here").help("leave --label out"))?;
        if loss.objective.ranks() && roles.group.is_none() {
            return Err(Error::new("a ranking's metrics need each row's query").help("name its column with --group"));
        }
        let class_limit = Some(model.forest.base_scores.len());
        let columns =
            TargetColumns { table, roles, objective: loss.objective, class_limit, empty_rows: EmptyRows::Keep, peers };
        Ok(Some((TargetReader::new(columns, &model.schema)?, loss)))
    }

    fn measure(&self, reader: TargetReader<'_>, loss: Loss, predictions: &[Vec<f32>]) -> Result<Vec<(Metric, f64)>> {
        let (columns, targets) = (reader.columns, reader.finish()?);
        if columns.count_unlabelled(&targets, "out of the metrics")? == self.peers.count(targets.rows())? {
            return Ok(Vec::new());
        }
        let labelled = targets.labelled();
        let predictions: Vec<Vec<f32>> = predictions.iter().map(|column| select(column, &labelled)).collect();
        let targets = targets.select(&labelled);
        let measure = |metric: Metric| Ok((metric, metric.measure(&predictions, &targets, self.peers)?));
        let mut metrics = Metric::defaults(loss).into_iter().map(measure).collect::<Result<Vec<_>>>()?;
        for (metric, _) in metrics.extract_if(.., |(metric, value)| value.is_nan() && metric.is_area()) {
            progress::note(format_args!("{} has one class, so there is no `{metric}`", self.table));
        }
        Ok(metrics)
    }
}
