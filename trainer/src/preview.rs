//! A look at the start of a table, by which a host program finds mistakes before it pays for a machine.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::data::{self, Holdout, Labels, Prospect, Roles};
use crate::error::{Error, Result};
use crate::input::{DateOrders, DecimalMark, ReadOptions, Table, read_entry};
use crate::model::Model;
use crate::objective::Objective;
use crate::settings::Settings;
use crate::storage::table_formats::{names_below, refuse_versioned_tables};
use crate::storage::{self, Entry, Object, Stream};

const CHUNK_BYTES: u64 = 64 << 10;

/// The files of a table or of a model.
pub struct Files {
    location: String,
    entries: Vec<Entry>,
}

/// A file that the host reads on the trainer's behalf.
#[derive(Clone)]
pub struct HostFile {
    /// For messages.
    pub name: String,
    /// Its path from the folder that the user named, whose `key=value` folders are columns.
    pub below: String,
    /// In bytes.
    pub size: u64,
    /// Gives exactly that range of it.
    pub read: Arc<dyn Fn(Range<u64>) -> io::Result<Bytes> + Send + Sync>,
}

/// A job's keys that say how to read its tables. Each is as the flag takes it.
#[derive(Default)]
#[expect(missing_docs, reason = "the flags' help describes them")]
pub struct Reading<'a> {
    pub columns: &'a [String],
    pub na: Vec<String>,
    pub decimal: Option<&'a str>,
    pub date_format: Option<&'a str>,
}

/// A table's columns and first rows. It reads some hundred kilobytes, and prints nothing.
pub struct TablePreview(Table);

impl Files {
    /// The chosen files at a local path or glob. `None` if there are none, or they cannot be listed.
    pub fn local(location: &str, is_chosen: &dyn Fn(&str) -> bool) -> Result<Option<Self>, Error> {
        let Ok(mut entries) = storage::local::walk(location) else { return Ok(None) };
        entries.retain(|entry| is_chosen(&entry.name));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        storage::local::refuse_versioned(location, &entries)?;
        Ok((!entries.is_empty()).then(|| Self { location: location.to_owned(), entries }))
    }

    /// Those of `files` that the trainer would take for data.
    pub fn of_host(location: &str, mut files: Vec<HostFile>) -> Result<Self, Error> {
        if files.is_empty() {
            return Err(Error::new(format!("there is nothing at {location}")).help("correct the path"));
        }
        let listed = files.iter().map(|file| file.below.clone()).collect();
        files.retain(|file| !file.below.split('/').any(storage::is_bookkeeping));
        let paths = files.iter().map(|file| file.below.as_str());
        refuse_versioned_tables(paths, |folder| Ok(names_below(&listed, folder)))
            .map_err(|error| error.at(location))?;
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let entry =
            |file: HostFile| Entry { name: file.name.clone(), below: file.below.clone(), object: Box::new(file) };
        Ok(Self { location: location.to_owned(), entries: files.into_iter().map(entry).collect() })
    }

    /// Of all files together.
    pub fn bytes(&self) -> u64 {
        self.entries.iter().map(|entry| entry.object.size()).sum()
    }

    /// Reads the one file whole.
    pub fn model(self) -> Result<SavedModel, Error> {
        Model::read(&read_entry(&self.location, self.entries)?).map(SavedModel)
    }
}

/// A model from a file.
pub struct SavedModel(Model);

impl SavedModel {
    /// Those that it reads. There are none if it has no names for them.
    pub fn columns(&self) -> Vec<String> {
        if self.0.schema.has_names() { self.0.schema.columns() } else { Vec::new() }
    }

    /// As it was trained on them.
    pub fn labels(&self) -> Labels {
        self.0.schema.labels()
    }

    /// Fails unless training for `objective` can go on from it.
    pub fn check_continues_with(&self, objective: &str) -> Result<(), Error> {
        Objective::named(objective).map_or(Ok(()), |objective| self.0.check_continues_with(objective))
    }

    /// Fails if it takes codes for some categories.
    pub fn check_category_names(&self) -> Result<(), Error> {
        self.0.check_category_names()
    }
}

impl TablePreview {
    /// As in training, the header is the line with the most of the `expected` names.
    pub fn open(files: Files, expected: &[String], reading: &Reading<'_>) -> Result<Self, Error> {
        let options = ReadOptions {
            columns: reading.columns.to_vec(),
            missing_words: reading.na.clone(),
            decimal_mark: reading.decimal.and_then(|mark| <DecimalMark as clap::ValueEnum>::from_str(mark, true).ok()),
            date_order: reading.date_format.and_then(|format| format.parse().ok()),
        };
        Table::open_start(&files.location, files.entries, expected, &options).map(Self)
    }

    /// Those that training would find, with those of `key=value` folders and the elements of vectors.
    pub fn columns(&self) -> &[String] {
        self.0.columns()
    }

    /// `names`, with that of a column of vectors replaced by those of its elements.
    pub fn expand(&self, names: &[String]) -> Vec<String> {
        self.0.expand(names)
    }

    /// Exact for a small table or a few Parquet files. Otherwise it is scaled up from what was read, by size.
    pub fn rows(&self) -> Result<u64, Error> {
        self.0.estimate_rows()
    }

    /// Fails if the first rows are malformed, or have a label, a weight or a group that training will refuse.
    /// `labels` are those of the training table or of a model, and the result is what the rows have, if any.
    ///
    /// Mistakes in the objective and the parameters are for [`check_settings`](crate::check_settings) to find.
    pub fn check_rows(
        &self,
        roles: Roles<'_>,
        objective: &str,
        params: &[(String, String)],
        labels: Option<Labels>,
    ) -> Result<Option<Labels>, Error> {
        Settings::parse(objective, params)
            .map_or(Ok(None), |settings| data::check_start(&self.0, roles, &settings, labels))
    }

    /// For a column that is not named as a feature.
    pub fn prospect(&self, column: &str) -> Prospect {
        data::prospect(&self.0, column).unwrap_or(Prospect::Kept)
    }
}

/// Fails if the file at `path` is part of a Delta, Hudi or Iceberg table. `names_in` gives some of a folder's names.
pub fn check_plain_file(path: &str, mut names_in: impl FnMut(&str) -> Option<Vec<String>>) -> Result<(), Error> {
    refuse_versioned_tables([path].into_iter(), |folder| Ok(names_in(folder)))
}

/// Why `--holdout` would refuse this value, if it would.
pub fn check_holdout(value: &str) -> Option<&'static str> {
    value.parse::<Holdout>().err()
}

/// Why `--date-format` would refuse this value, if it would.
pub fn check_date_format(value: &str) -> Option<&'static str> {
    value.parse::<DateOrders>().err()
}

impl Object for HostFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn stream(&self, range: Range<u64>) -> io::Result<Stream> {
        Ok(Box::new(HostStream { file: self.clone(), unread: range, current: Bytes::new() }))
    }

    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        (self.read)(range)
    }
}

struct HostStream {
    file: HostFile,
    unread: Range<u64>,
    current: Bytes,
}

impl Read for HostStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() && !self.unread.is_empty() {
            let end = self.unread.end.min(self.unread.start + CHUNK_BYTES);
            self.current = (self.file.read)(std::mem::replace(&mut self.unread.start, end)..end)?;
        }
        (&mut self.current).reader().read(buffer)
    }
}
