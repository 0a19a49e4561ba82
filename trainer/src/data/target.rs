//! What labels and weights must be.

use super::Targets;
use crate::error::{Error, Result, listed, quoted};
use crate::input::{Cells, Origin, Table, parse_boolean};
use crate::objective::Objective;
use crate::settings::MAX_CLASSES;

/// The label's column, and what the objective asks of it.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub name: &'a str,
    pub objective: Objective,
    /// How many classes a multiclass label may have.
    pub class_limit: Option<usize>,
}

impl Label<'_> {
    pub fn check_present(self, cells: &Cells, origin: &Origin) -> Result<()> {
        let Some(row) = cells.first_missing() else { return Ok(()) };
        Err(Error::new("the label is missing").at(origin.place(row, self.name)).help("fill it in, or remove the row"))
    }

    pub fn check_numbers(self, labels: &[f32], origin: &Origin) -> Result<()> {
        let classes = self.class_limit.unwrap_or(MAX_CLASSES);
        let is_valid = |label: f32| match self.objective {
            Objective::Logistic => (0.0..=1.0).contains(&label),
            Objective::Poisson => label >= 0.0,
            Objective::Softprob => (0.0..classes as f32).contains(&label) && label.fract() == 0.0,
            Objective::SquaredError | Objective::AbsoluteError => true,
        };
        let Some(row) = labels.iter().position(|&label| !is_valid(label)) else { return Ok(()) };
        let by_name = "to take the values as names of classes, name the column with --text";
        let (wanted, help) = match self.objective {
            Objective::Logistic => ("between 0 and 1".to_owned(), by_name),
            Objective::Softprob => (format!("a whole number from 0 to {}", classes - 1), by_name),
            _ => ("0 or more".to_owned(), "correct it, or choose another objective"),
        };
        let message = format!("the label is {}, but for {} it must be {wanted}", labels[row], self.objective.name());
        Err(Error::new(message).at(origin.place(row, self.name)).help(help))
    }

    /// Fails on a batch that brings one class more than the objective can have. `seen` holds the earlier ones.
    pub fn check_class_count(self, cells: &Cells, origin: &Origin, seen: &mut Vec<String>) -> Result<()> {
        let Cells::Words(words) = cells else { return Ok(()) };
        let limit = if self.objective == Objective::Logistic { 2 } else { self.class_limit.unwrap_or(MAX_CLASSES) };
        for (word, code) in words.distinct.iter().zip(0..) {
            let same_truth =
                |class: &String| parse_boolean(word.as_bytes()).is_some() && class.eq_ignore_ascii_case(word);
            if seen.iter().any(|class| class == word || same_truth(class)) {
                continue;
            }
            if seen.len() == limit {
                let row = words.codes.iter().position(|&each| each == code).unwrap_or(0);
                let help = match self.objective {
                    Objective::Logistic => "correct it, or use multi:softprob for more than two classes",
                    _ => "correct it, or check `num_class` and the label's column",
                };
                let message = format!("the label {} is one class too many, after {}", quoted(word), listed(seen));
                return Err(Error::new(message).at(origin.place(row, self.name)).help(help));
            }
            seen.push(word.clone());
        }
        Ok(())
    }

    /// Codes a batch of labels by the training data's `classes`.
    pub fn encode(self, cells: Cells, classes: &[String], origin: &Origin) -> Result<Vec<f32>> {
        self.check_present(&cells, origin)?;
        let words = match cells {
            Cells::Numbers(labels) => return self.check_numbers(&labels, origin).map(|()| labels),
            Cells::Words(words) => words,
        };
        let codes: Vec<_> = words.distinct.iter().map(|word| classes.binary_search(word)).collect();
        let encode = |(row, &code): (usize, &u32)| {
            codes[code as usize].map(|class| class as f32).map_err(|_| {
                Error::new(format!("the training data has no class {}", quoted(&words.distinct[code as usize])))
                    .at(origin.place(row, self.name))
                    .help(format!("its classes are {}", listed(classes)))
            })
        };
        words.codes.iter().enumerate().map(encode).collect()
    }
}

pub(super) fn check_weights(weights: &[f32], name: &str, origin: &Origin) -> Result<()> {
    let Some(row) = weights.iter().position(|weight| weight.is_nan() || *weight < 0.0) else { return Ok(()) };
    let problem = if weights[row].is_nan() { "the weight is missing" } else { "the weight is negative" };
    Err(Error::new(problem).at(origin.place(row, name)).help("give every row a weight of 0 or more"))
}

/// The label that all rows of any weight share, if there is one. Fails if there are no such rows.
pub(super) fn sole_label(targets: &Targets, table: &Table) -> Result<Option<f32>> {
    if targets.rows() > u32::MAX as usize {
        return Err(Error::new(format!("{table} has more than {} rows", u32::MAX)).help("use a sample of it"));
    }
    let mut labels = (0..targets.rows()).filter(|&row| targets.weight(row) > 0.0).map(|row| targets.labels[row]);
    match labels.next() {
        Some(first) => Ok(labels.all(|label| label == first).then_some(first)),
        None if targets.rows() == 0 => {
            Err(Error::new(format!("{table} has no rows")).help("check the step that wrote it"))
        }
        None => Err(Error::new(format!("every weight in {table} is 0")).help("check the weight's column")),
    }
}
