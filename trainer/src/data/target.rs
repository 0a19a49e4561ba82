//! What labels, weights and groups must be.

use rayon::prelude::*;

use super::collect::Collector;
use super::encode::respelled;
use super::feature::{categories, too_many_words};
use super::{Roles, Schema, Targets};
use crate::error::{Error, Result, did_you_mean, listed, quoted};
use crate::input::{Batch, Cells, EmptyRows, Kind, NO_CODE, Request, Table, Words, is_missing_word, parse_boolean};
use crate::objective::{Link, Objective};
use crate::peers::Peers;
use crate::ranking::MAX_RELEVANCE;
use crate::settings::{MAX_CLASSES, Settings};
use crate::{fixed, progress};

/// The fewest rows that are worth a thread.
const CHUNK_ROWS: usize = 1 << 16;

/// A table's label, weight and group, and what the objective asks of them.
#[derive(Clone, Copy)]
pub(crate) struct TargetColumns<'a> {
    pub table: &'a Table,
    pub roles: Roles<'a>,
    pub objective: Objective,
    /// How many classes a multiclass label may have.
    pub class_limit: Option<usize>,
    /// As the table was read.
    pub empty_rows: EmptyRows,
    pub peers: &'a dyn Peers,
}

impl TargetColumns<'_> {
    /// The label's comes first.
    pub(super) fn requests(&self, label: Kind) -> Vec<Request> {
        let Roles { weight, group, .. } = self.roles;
        let all = [(Some(self.roles.label), label), (weight, Kind::Number), (group, Kind::Key)];
        all.into_iter().filter_map(|(name, kind)| Some(Request::new(name?, kind))).collect()
    }

    /// Spares the rest of a long read, if a label is plainly missing.
    pub(super) fn check_batch(&self, Batch { origin, columns }: &Batch) -> Result<()> {
        let missing = match &columns[0] {
            _ if self.roles.skips_unlabelled => None,
            // `NA` may yet turn out to be a class.
            Cells::Numbers(labels) if labels.has_missing_words && self.objective.classifies() => None,
            Cells::Numbers(labels) | Cells::Dates(labels) => labels.values.iter().position(|label| label.is_nan()),
            Cells::Words(words) => words.codes.iter().position(|&code| code == NO_CODE),
        };
        missing.map_or(Ok(()), |row| Err(missing_label().at(origin.place(row, self.roles.label))))
    }

    /// The classes of a training table's label, by code.
    pub(super) fn classes(&self, words: &Words) -> Result<Vec<String>> {
        let Self { table, roles: Roles { label, text, .. }, peers, .. } = *self;
        let mut classes = categories(table, label, words, text.iter().any(|name| name == label), peers)?;
        let is_binary = self.objective.link() == Link::Logit;
        let most = if is_binary { 2 } else { self.class_limit.unwrap_or(MAX_CLASSES) };
        if let Some(extra) = classes.get(most) {
            let message =
                format!("the label {} is one class too many, after {}", quoted(extra), listed(&classes[..most]));
            let help = match is_binary {
                true => "correct it, or use multi:softprob for more than two classes",
                false => "correct it, or check `num_class` and the label's column",
            };
            let row = (0..words.codes.len()).find(|&row| words.get(row) == Some(extra));
            self.refuse(label, row.map(|row| (row, Error::new(message).help(help))))?;
        }
        classes.sort_unstable();
        if is_binary {
            // Or of `Yes` and `no`, `no` would be the positive one.
            classes.sort_by_key(|class| class.to_lowercase());
        }
        if let Some(positive) = self.roles.positive_class {
            let place = find_class(&classes, positive).ok_or_else(|| {
                let all = || format!("its classes are {}", listed(&classes));
                Error::new(format!("{table} has no class {}, which --positive-class names", quoted(positive)))
                    .help(did_you_mean(positive, classes.iter().map(String::as_str)).unwrap_or_else(all))
            })?;
            classes[place..].rotate_left(1);
        }
        Ok(classes)
    }

    /// Takes the answers to [`Self::requests`]. A row without a label, if that is allowed, gets NaN.
    pub(super) fn targets(&self, cells: Vec<Cells>, classes: Option<&[String]>) -> Result<Targets> {
        let (Roles { label, weight, group, .. }, mut cells) = (self.roles, cells.into_iter());
        let labels = match cells.next().expect("the label is always asked for") {
            Cells::Words(words) => self.encode(words, classes.unwrap_or_default())?,
            numbers => numbers.into_numbers().values,
        };
        let problem = |label: f32| match label.is_nan() && !self.roles.skips_unlabelled {
            true => Some(missing_label()),
            false => self.check_label(label).err(),
        };
        let rows = labels.par_iter().with_min_len(CHUNK_ROWS).enumerate();
        self.refuse(label, rows.find_map_first(|(row, &label)| Some((row, problem(label)?))))?;

        let mut next = |name: Option<&str>, noun: &str, help: &str| {
            let Some(name) = name else { return Ok(None) };
            let numbers = cells.next().map(Cells::into_numbers).unwrap_or_default();
            let problem = |(row, (label, &value)): (usize, (&f32, &f32))| match value {
                _ if label.is_nan() => None,
                _ if value.is_nan() => Some((row, format!("the {noun} is missing"))),
                ..0.0 if Some(name) == weight => Some((row, format!("the {noun} is negative"))),
                _ => None,
            };
            let bad = labels.iter().zip(&numbers.values).enumerate().find_map(problem);
            self.refuse(name, bad.map(|(row, message)| (row, Error::new(message).help(help)))).map(|()| Some(numbers))
        };
        let weights = next(weight, "weight", "give every row a weight of 0 or more")?.map(|weights| weights.values);
        let groups = next(group, "group", "fill it in, or remove the row")?.map(|groups| groups.exact);
        if self.empty_rows == EmptyRows::Skip {
            self.check_last_is_no_sum(&labels)?;
        }
        Ok(Targets { labels, weights, groups })
    }

    fn encode(&self, words: Words, classes: &[String]) -> Result<Vec<f32>> {
        let code = |word: &String| {
            find_class(classes, word).map(|class| class as f32).or(is_missing_word(word).then_some(f32::NAN))
        };
        let codes: Vec<Option<f32>> = words.distinct.iter().map(code).collect();
        let unknown = words.codes.iter().position(|&code| codes.get(code as usize) == Some(&None)).map(|row| {
            let message = format!("the training data has no class {}", quoted(words.get(row).unwrap_or_default()));
            (row, Error::new(message).help(format!("its classes are {}", listed(classes))))
        });
        self.refuse(self.roles.label, unknown)?;
        Ok(words.into_values(&codes.into_iter().map(|code| code.unwrap_or(f32::NAN)).collect::<Vec<_>>()))
    }

    fn check_label(&self, label: f32) -> Result<()> {
        let (classes, other) = (self.class_limit.unwrap_or(MAX_CLASSES), "correct it, or choose another objective");
        let (wanted, help) = match self.objective {
            _ if label.is_nan() => return Ok(()),
            Objective::Logistic if !(0.0..=1.0).contains(&label) => (
                "between 0 and 1".to_owned(),
                "to take two values as classes, say which is the positive one with --positive-class",
            ),
            Objective::RegLogistic if !(0.0..=1.0).contains(&label) => ("between 0 and 1".to_owned(), other),
            Objective::Softprob | Objective::Softmax
                if !(0.0..classes as f32).contains(&label) || label.fract() > 0.0 =>
            {
                (
                    format!("a whole number from 0 to {}", classes - 1),
                    "to take the values as names of classes, name the column with --text",
                )
            }
            Objective::Poisson | Objective::Tweedie if label < 0.0 => ("0 or more".to_owned(), other),
            Objective::Gamma if label <= 0.0 => {
                ("above 0".to_owned(), "correct it, or use reg:tweedie, which takes zeros")
            }
            Objective::RankNdcg | Objective::RankPairwise if !(0.0..=MAX_RELEVANCE).contains(&label) => {
                (format!("from 0 to {MAX_RELEVANCE}"), "give each row's degree of relevance, such as 0 to 4")
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("the label is {label}, but for {} it must be {wanted}", self.objective.name()))
            .help(help))
    }

    /// A spreadsheet's total need not say so, or not in English.
    fn check_last_is_no_sum(&self, labels: &[f32]) -> Result<()> {
        const MIN_TERMS: u64 = 10;
        let label = |row: usize| if labels[row].is_nan() { 0.0 } else { f64::from(labels[row]) };
        let last_row = labels.iter().rposition(|label| !label.is_nan());
        let Some((rank, last)) = self
            .peers
            .gather(last_row.map(label))?
            .into_iter()
            .enumerate()
            .rev()
            .find_map(|(rank, last)| Some((rank, last?)))
        else {
            return Ok(());
        };
        let above = last_row.filter(|_| rank == self.peers.rank()).unwrap_or(labels.len());
        let is_comparable = |row: &usize| 3.0 * label(*row).abs() >= last.abs();
        if self.peers.count((0..above).find(is_comparable).into_iter().count())? > 0
            || self.peers.count((0..above).filter(|&row| label(row) != 0.0).count())? < MIN_TERMS
            || (fixed::sum(self.peers, above, label)? - last).abs() > 1e-5 * last.abs()
        {
            return Ok(());
        }
        let error = Error::new("the last row holds the sum of the labels above it, as a spreadsheet's total does");
        let error = error.help("delete the row; if it is data, move it up");
        self.refuse(self.roles.label, (rank == self.peers.rank()).then_some((above, error)))
    }

    /// Fails on every worker if any has a bad row, and with the first in the table.
    fn refuse(&self, column: &str, bad: Option<(usize, Error)>) -> Result<()> {
        let own = bad
            .map(|(row, error)| self.table.place(row, column, self.empty_rows).map(|place| error.at(place)))
            .transpose()?;
        self.peers.gather(own)?.into_iter().flatten().next().map_or(Ok(()), Err)
    }

    /// Counts the unlabelled rows of all workers, with a note if there are any.
    pub fn count_unlabelled(&self, targets: &Targets, fate: &str) -> Result<u64> {
        let count = self
            .peers
            .count(targets.labels.par_iter().with_min_len(CHUNK_ROWS).filter(|label| label.is_nan()).count())?;
        if count > 0 {
            let (rows, column) = (progress::counted(count as usize, "row"), quoted(self.roles.label));
            progress::note(format_args!("{}: left {rows} without a label in {column} {fate}", self.table));
        }
        Ok(count)
    }
}

/// Collects the targets of a table whose classes a model already knows.
pub(crate) struct TargetReader<'a> {
    pub columns: TargetColumns<'a>,
    pub requests: Vec<Request>,
    classes: Option<&'a [String]>,
    collectors: Vec<Collector>,
}

impl<'a> TargetReader<'a> {
    pub fn new(columns: TargetColumns<'a>, schema: &'a Schema) -> Result<Self> {
        let requests = columns.requests(if schema.classes.is_some() { Kind::Text } else { Kind::Number });
        requests.iter().try_for_each(|request| columns.table.require(&request.name, "which the metrics need"))?;
        let collectors = requests.iter().map(|_| Collector::new(columns.table)).collect();
        Ok(Self { columns, requests, classes: schema.classes.as_deref(), collectors })
    }

    /// Takes the batch's last columns, which answer `requests`.
    pub fn take(&mut self, batch: &mut Batch) {
        let own = batch.columns.drain(batch.columns.len() - self.requests.len()..);
        self.collectors.iter_mut().zip(own).for_each(|(collector, cells)| collector.push(cells));
    }

    pub fn finish(self) -> Result<Targets> {
        let Self { columns, classes, collectors, .. } = self;
        let finish = |collector: Collector| {
            let summary = collector.summary();
            collector.finish(&summary).ok_or_else(|| too_many_words(columns.table, columns.roles.label))
        };
        let mut cells = collectors.into_iter().map(finish).collect::<Result<Vec<_>>>()?;
        // Each worker must take the same steps, whether or not its own rows have any word.
        if let (Some(_), Cells::Numbers(none)) = (classes, &cells[0]) {
            cells[0] = Cells::Words(Words { codes: vec![NO_CODE; none.values.len()], ..Words::default() });
        }
        columns.targets(cells, classes)
    }
}

fn missing_label() -> Error {
    Error::new("the label is missing").help(
        "fill it in, or leave such rows out with --unlabelled skip; if `NA` is a class, name the column with --text",
    )
}

/// `True` is `true`, and `1.0` is `1`.
fn find_class(classes: &[String], word: &str) -> Option<usize> {
    let truth = |word: &str| parse_boolean(word.as_bytes());
    let is_alike =
        |class: &String| *class == respelled(word) || truth(word).is_some_and(|own| truth(class) == Some(own));
    classes.iter().position(|class| class == word).or_else(|| classes.iter().position(is_alike))
}

/// The label that all workers' rows of any weight share, if there is one. Fails if there are no such rows.
pub(super) fn sole_label(targets: &Targets, source: &dyn std::fmt::Display, peers: &dyn Peers) -> Result<Option<f32>> {
    if targets.rows() > u32::MAX as usize {
        return Err(Error::new(format!("{source} has more than {} rows for one worker", u32::MAX))
            .help("use more workers, or a sample of it"));
    }
    let mut own = (0..targets.rows()).filter(|&row| targets.weight(row) > 0.0).map(|row| targets.labels[row]);
    let first = own.next();
    let first_two: Vec<f32> = first.into_iter().chain(own.find(|&label| Some(label) != first)).collect();
    match peers.concatenate(&first_two)?[..] {
        [first, ref others @ ..] => Ok(others.iter().all(|&label| label == first).then_some(first)),
        [] if peers.count(targets.rows())? == 0 => {
            Err(Error::new(format!("{source} has no rows with a label")).help("check the step that wrote it"))
        }
        [] => Err(Error::new(format!("every weight in {source} is 0"))
            .help("check the weight's column, and scale up any below 1e-38")),
    }
}

/// How many trees a round has: one, or one for each class.
pub(crate) fn count_outputs(
    settings: &Settings,
    schema: &Schema,
    targets: &Targets,
    peers: &dyn Peers,
) -> Result<usize> {
    match (settings.num_class, &schema.classes) {
        _ if settings.objective.link() != Link::Softmax => Ok(1),
        (Some(given), Some(classes)) if given != classes.len() => {
            Err(Error::new(format!("`num_class` is {given}, but the label has {} classes", classes.len()))
                .help("leave it out"))
        }
        (Some(given), _) => Ok(given),
        (None, _) => {
            let mut rows = vec![0; schema.classes.as_ref().map_or(MAX_CLASSES, Vec::len)];
            targets.labels.iter().for_each(|&class| rows[class as usize] += 1);
            peers.sum(&mut rows)?;
            let classes = rows.iter().rposition(|&rows| rows > 0).map_or(0, |last| last + 1);
            let present = rows.iter().filter(|&&rows| rows > 0).count();
            if classes > 2 * present {
                return Err(Error::new(format!("the labels imply {classes} classes, but only {present} occur"))
                    .help("if the labels are names, give their column to --text; otherwise set `num_class`"));
            }
            Ok(classes)
        }
    }
}
