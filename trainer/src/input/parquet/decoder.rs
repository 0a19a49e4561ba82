//! Turns a row group's columns into batches.

use std::ops::Range;

use rayon::prelude::*;

use super::column::{Column, checked_numbers};
use super::guard::caught;
use super::vector::Vectors;
use super::{ParquetFile, damaged};
use crate::error::{Error, Result};
use crate::input::spelling::Spelling;
use crate::input::{Batch, Cells, Origin, Request};

/// A stored column, and the requests that it answers, by their numbers.
pub(super) enum Source {
    Flat {
        leaf: usize,
        request: usize,
    },
    /// For each element of the vectors, its requests.
    Vectors {
        leaves: [usize; 3],
        requests: Vec<Vec<usize>>,
    },
}

pub(super) enum Reader {
    Flat(Box<Column>),
    Vectors(Box<Vectors>),
}

pub(super) struct Decoder<'a> {
    pub file: ParquetFile<'a>,
    pub requests: Vec<&'a Request>,
    pub sources: Vec<Source>,
    pub spelling: Spelling<'a>,
    pub batch_rows: usize,
}

impl Decoder<'_> {
    /// Reads the next `rows` of a row group. `readers` are its own, or empty before its first rows.
    pub fn decode(&self, group: usize, readers: &mut Vec<Reader>, rows: Range<u64>) -> Result<Vec<Result<Batch>>> {
        if readers.is_empty() {
            let open = |source: &Source| match *source {
                Source::Flat { leaf, .. } => self.file.open_leaf(group, leaf).map(|(column, reader)| {
                    let duration_unit = self.file.duration_units.of(column.name());
                    Reader::Flat(Column::new(column, reader, duration_unit).into())
                }),
                Source::Vectors { leaves, .. } => {
                    self.file.open_vectors(group, leaves).map(|v| Reader::Vectors(v.into()))
                }
            };
            *readers = self.sources.par_iter().map(open).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
        }
        let origin =
            |start| Origin::new(&self.file.part.name, "row", (start..rows.end).take(self.batch_rows).collect());
        let origins: Vec<Origin> = rows.clone().step_by(self.batch_rows).map(origin).collect();
        let read = |(reader, source): (&mut Reader, &Source)| {
            up_to_first_error(origins.iter().map(|origin| self.read(reader, source, origin))).into_iter()
        };
        let mut by_source: Vec<_> = readers.par_iter_mut().zip(&self.sources).with_max_len(1).map(read).collect();
        let batch = |origin| {
            let answers: Vec<_> = by_source.iter_mut().filter_map(Iterator::next).collect::<Result<_>>()?;
            let mut answers: Vec<(usize, Cells)> = answers.into_iter().flatten().collect();
            answers.sort_by_key(|(request, _)| *request);
            Ok(Batch { origin, columns: answers.into_iter().map(|(_, cells)| cells).collect() })
        };
        Ok(up_to_first_error(origins.into_iter().map(batch)))
    }

    fn read(&self, reader: &mut Reader, source: &Source, origin: &Origin) -> Result<Vec<(usize, Cells)>> {
        match (reader, source) {
            (Reader::Flat(column), &Source::Flat { request, .. }) => {
                Ok(vec![(request, column.read(self.requests[request], &self.spelling, origin)?)])
            }
            (Reader::Vectors(vectors), Source::Vectors { requests, .. }) => {
                self.read_vectors(vectors, requests, origin)
            }
            _ => unreachable!("each reader was opened for its source"),
        }
    }

    fn read_vectors(
        &self,
        vectors: &mut Vectors,
        requests: &[Vec<usize>],
        origin: &Origin,
    ) -> Result<Vec<(usize, Cells)>> {
        let rows = caught(|| vectors.read(origin.rows())).map_err(|cause| damaged(&origin.file, cause))?;
        let unstored: Vec<f64> = rows.iter().map(|row| if row.is_some() { 0.0 } else { f64::NAN }).collect();
        let mut elements: Vec<Option<Vec<f64>>> =
            requests.iter().map(|requests| (!requests.is_empty()).then(|| unstored.clone())).collect();
        for (row, vector) in rows.iter().enumerate().filter_map(|(row, vector)| Some((row, vector.as_ref()?))) {
            if vector.size != requests.len() {
                let message = format!("a vector has {} elements, and the first one {}", vector.size, requests.len());
                return Err(Error::new(message).at(origin.place_of_row(row)).help("give all rows vectors of one size"));
            }
            for (element, value) in vector.entries() {
                elements[element].iter_mut().for_each(|values| values[row] = value);
            }
        }
        let wanted = requests.iter().filter(|requests| !requests.is_empty()).zip(elements.iter().flatten());
        let answer = |request: usize, values: &[f64]| {
            Ok((request, checked_numbers(values, None, self.requests[request], &self.spelling, origin)?))
        };
        wanted.flat_map(|(requests, values)| requests.iter().map(move |&request| answer(request, values))).collect()
    }
}

/// A reader that has failed is not asked again.
fn up_to_first_error<T>(mut results: impl Iterator<Item = Result<T>>) -> Vec<Result<T>> {
    let mut taken = Vec::new();
    while taken.last().is_none_or(Result::is_ok)
        && let Some(result) = results.next()
    {
        taken.push(result);
    }
    taken
}
