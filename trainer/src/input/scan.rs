//! Reads a table's files on all threads, and delivers their rows in order.
//!
//! Each file is cut into tasks, and consecutive tasks, of one file or of several, make a wave. Three stages overlap:
//! cutting one wave, parsing the one before, and delivering the one before that.

use std::iter;
use std::sync::Arc;

use rayon::prelude::*;

use super::share::Piece;
use super::spelling::Spelling;
use super::{Batch, EmptyRows, Extent, File, Kind, Request, Table, Totals, named_columns};
use crate::error::{Error, Result};
use crate::peers::{Alone, Peers};
use crate::progress;

/// The weight of the tasks that one thread gets in a wave.
pub(super) const THREAD_WEIGHT: usize = 4;

/// Consecutive rows of one file, yet to be parsed. Errors travel in line with the batches, so the first in the table
/// is the one reported.
pub(super) struct Task<'a> {
    pub weight: usize,
    pub parse: Box<dyn FnOnce() -> Vec<Result<Batch>> + Send + 'a>,
}

pub(super) type Tasks<'a> = Box<dyn Iterator<Item = Result<Task<'a>>> + Send + 'a>;

/// A request, and where a file holds its column.
pub(super) struct Stored<'a> {
    pub request: &'a Request,
    pub position: usize,
    /// In a column of vectors: which element, and of how many.
    pub element: Option<(usize, usize)>,
}

/// A wave ends with the task that takes it to this weight. So a task this heavy is parsed before the next one starts.
pub(super) fn wave_weight() -> usize {
    THREAD_WEIGHT * rayon::current_num_threads()
}

impl Table {
    /// Reads this worker's rows, and hands `sink` the batches in order: enough at a time to share among the threads.
    pub fn scan(
        &self,
        requests: &[Request],
        empty_rows: EmptyRows,
        peers: &dyn Peers,
        sink: &mut (dyn FnMut(Vec<Batch>) -> Result<()> + Send),
    ) -> Result<Totals> {
        let (mut totals, mut doubtful) = (Totals::default(), None);
        self.scan_while(requests, empty_rows, peers, &mut |batches| {
            for Batch { origin, .. } in &batches {
                totals.observe(origin);
                doubtful = doubtful.take().or_else(|| Some(origin.place_of_row(origin.doubtful_quotes?)));
            }
            sink(batches).map(|()| true)
        })?;
        if let Some(place) = peers.gather(doubtful)?.into_iter().flatten().next() {
            progress::note(format_args!(
                "{place}: quotes make one row of lines that each look like one; check that they are meant"
            ));
        }
        Ok(totals)
    }

    /// Where this worker's `row`th row has `column`. It reads the column again, and so is for errors.
    pub fn place(&self, mut row: usize, column: &str, empty_rows: EmptyRows) -> Result<String> {
        let mut place = None;
        self.scan_while(&[Request::new(column, Kind::Verbatim)], empty_rows, &Alone, &mut |batches| {
            place = batches.iter().find_map(|Batch { origin, .. }| {
                let found = (row < origin.rows()).then(|| origin.place(row, column));
                row = row.saturating_sub(origin.rows());
                found
            });
            Ok(place.is_none())
        })?;
        place.ok_or_else(|| Error::reading(self, "it changed while it was read"))
    }

    /// As [`Self::scan`], until `sink` returns false.
    pub(super) fn scan_while(
        &self,
        requests: &[Request],
        empty_rows: EmptyRows,
        peers: &dyn Peers,
        sink: &mut (dyn FnMut(Vec<Batch>) -> Result<bool> + Send),
    ) -> Result<()> {
        let mut read = peers.leads().then(progress::RowsRead::start);
        let mut deliver = |parsed: Vec<Result<Batch>>| {
            let mut batches = Vec::new();
            let outcome = parsed.into_iter().try_for_each(|batch| batch.map(|batch| batches.push(batch)));
            read.iter_mut().for_each(|read| read.add(batches.iter().map(|batch| batch.origin.rows()).sum()));
            peers.check_in()?;
            sink(batches).and_then(|goes_on| if goes_on { outcome.map(|()| true) } else { Ok(false) })
        };
        let parse = |task: Result<Task<'_>>| task.map_or_else(|error| vec![Err(error)], |task| (task.parse)());
        let tasks = self.pieces.iter().flat_map(|piece| {
            self.tasks(piece, requests, empty_rows).unwrap_or_else(|error| Box::new(iter::once(Err(error))))
        });
        let mut tasks = tasks.take(if self.extent == Extent::Start { 1 } else { usize::MAX });

        let (mut unparsed, mut parsed) = (next_wave(&mut tasks), Vec::new());
        while !unparsed.is_empty() && parsed.iter().all(Result::is_ok) {
            let delivered;
            ((unparsed, delivered), parsed) = rayon::join(
                || rayon::join(|| next_wave(&mut tasks), || deliver(parsed)),
                || unparsed.into_par_iter().with_max_len(1).flat_map_iter(parse).collect(),
            );
            if !delivered? {
                return Ok(());
            }
        }
        deliver(parsed).map(drop)
    }

    fn tasks<'a>(&'a self, piece: &Piece, requests: &'a [Request], empty_rows: EmptyRows) -> Result<Tasks<'a>> {
        let part = &self.parts[piece.part];
        let Some(file) = self.open_part(part)? else { return Ok(Box::new(iter::empty())) };
        self.check_same_columns(part, &named_columns(&file, part)?)?;

        if let (Some(first), File::Parquet(file)) = (&self.duration_units, &file) {
            for request in requests.iter().filter(|request| matches!(request.kind, Kind::Number | Kind::Outcome)) {
                first.check_same(&request.name, &file.duration_units, &part.name)?;
            }
        }

        let positions: foldhash::HashMap<&str, usize> = file.columns().iter().map(String::as_str).zip(0..).collect();
        let (mut stored, mut from_folders) = (Vec::new(), Vec::new());
        for (index, request) in requests.iter().enumerate() {
            let (name, element) = match self.elements.get(&request.name) {
                Some(element) => (&element.column, Some((element.index, element.size))),
                None => (&request.name, None),
            };
            match positions.get(name.as_str()) {
                Some(&position) => stored.push(Stored { request, position, element }),
                None => from_folders.push((index, request, part.partition_value(name).unwrap_or_default())),
            }
        }
        let (spelling, number) = (Spelling::typed(&self.options.missing_words), piece.part);
        let tasks = match file {
            File::Text(file) => file.tasks(piece, stored, empty_rows)?,
            File::Parquet(file) => file.tasks(piece, stored, spelling)?,
        };

        let complete = Arc::new(move |mut batch: Batch| {
            batch.origin.part = number;
            for &(index, request, value) in &from_folders {
                let fields = iter::repeat_n(value.as_bytes(), batch.origin.rows());
                batch.columns.insert(index, spelling.read(fields, request, &batch.origin)?);
            }
            Ok(batch)
        });
        Ok(Box::new(tasks.map(move |task| {
            let (Task { weight, parse }, complete) = (task?, Arc::clone(&complete));
            let parse = move || parse().into_iter().map(|batch| complete(batch?)).collect();
            Ok(Task { weight, parse: Box::new(parse) })
        })))
    }
}

fn next_wave<'a>(tasks: &mut impl Iterator<Item = Result<Task<'a>>>) -> Vec<Result<Task<'a>>> {
    let (mut wave, mut room) = (Vec::new(), wave_weight());
    while room > 0
        && let Some(task) = tasks.next()
    {
        room = task.as_ref().map_or(0, |task| room.saturating_sub(task.weight));
        wave.push(task);
    }
    wave
}
