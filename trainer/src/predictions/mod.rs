//! The file of predictions: its columns, its rows as text, and its final format.
//!
//! Workers write delimited text, which the leader joins. Any other format is made from that, so its bytes too are the
//! same for any number of workers.

pub mod formula;
mod parquet;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Error, Result, quoted};
use crate::formats::{Compression, TableFormat};
use crate::input::{Declared, Table, Words};
use crate::metric::likeliest;
use crate::model::Model;

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Floats,
    Declared(Declared),
    /// Text that may spell numbers.
    Unknown,
}

pub(crate) struct Layout {
    format: TableFormat,
    columns: Vec<(String, Content)>,
    /// Empty unless the model is multiclass.
    classes: Vec<String>,
    /// The class that a single prediction is the probability of, if it has a name.
    pub positive_class: Option<String>,
    /// How many cells were kept from running as formulas.
    formulas: AtomicUsize,
}

/// Some rows of a batch.
pub(crate) struct Rows<'a> {
    /// A column for each output, which like `kept` covers the whole batch.
    pub predictions: &'a [Vec<f32>],
    pub kept: &'a [Words],
    pub range: Range<usize>,
    /// For the rows in `range`, if they are wanted.
    pub contributions: Vec<f32>,
}

impl Layout {
    pub fn new(
        format: TableFormat,
        model: &Model,
        table: &Table,
        keep: &[String],
        contributions: bool,
    ) -> Result<Self> {
        let (outputs, names) = (model.forest.base_scores.len(), model.schema.classes.clone());
        let (classes, positive_class) = match (outputs, names) {
            (1, names) => (Vec::new(), names.and_then(|mut names| names.pop())),
            (_, names) => (names.unwrap_or_else(|| (0..outputs).map(|class| class.to_string()).collect()), None),
        };
        let probability = |class: &String| (format!("probability_{class}"), Content::Floats);
        let kept =
            |name: &String| (name.clone(), table.declared_type(name).map_or(Content::Unknown, Content::Declared));

        let mut columns =
            vec![("prediction".to_owned(), if outputs == 1 { Content::Floats } else { Content::Unknown })];
        columns.extend(classes.iter().map(probability));
        columns.extend(keep.iter().map(kept));
        columns.extend(positive_class.iter().map(probability));
        for output in (0..outputs).filter(|_| contributions) {
            let class = classes.get(output).map(|class| format!("{class}_")).unwrap_or_default();
            let names = model.schema.features.iter().map(|feature| &feature.name[..]).chain(["bias"]);
            columns.extend(names.map(|name| (format!("contribution_{class}{name}"), Content::Floats)));
        }
        let mut seen = foldhash::HashSet::default();
        if let Some((name, _)) = columns.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::new(format!("the output would have two columns called {}", quoted(name)))
                .help("keep it once, or rename it in the data"));
        }
        Ok(Self { format, columns, classes, positive_class, formulas: AtomicUsize::new(0) })
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn formulas(&self) -> usize {
        self.formulas.load(Ordering::Relaxed)
    }

    /// Whether the text is the file itself.
    pub fn is_plain(&self) -> bool {
        matches!(self.format, TableFormat::Text { compression: None, .. })
    }

    pub fn header(&self) -> io::Result<Vec<u8>> {
        self.write(|csv| csv.write_record(self.columns.iter().map(|(name, _)| self.as_text(name).into_owned())))
    }

    pub fn text(&self, Rows { predictions, kept, range, contributions }: Rows<'_>) -> io::Result<Vec<u8>> {
        let mut contributions = contributions.chunks((contributions.len() / range.len()).max(1));
        let mut digits = Vec::new();
        let mut number = |csv: &mut csv::Writer<_>, value: f32| {
            digits.clear();
            write!(digits, "{value}")?;
            csv.write_field(&digits)
        };
        self.write(|csv| {
            for row in range {
                if !self.classes.is_empty() {
                    csv.write_field(&*self.as_text(&self.classes[likeliest(predictions, row)]))?;
                }
                predictions.iter().try_for_each(|column| number(csv, column[row]))?;
                kept.iter()
                    .try_for_each(|words| csv.write_field(&*self.as_text(words.get(row).unwrap_or_default())))?;
                self.positive_class.iter().try_for_each(|_| number(csv, predictions[0][row]))?;
                contributions.next().into_iter().flatten().try_for_each(|&value| number(csv, value))?;
                csv.write_record(None::<&[u8]>)?;
            }
            Ok(())
        })
    }

    /// Writes all of `text` in the final format.
    pub fn convert(&self, mut text: &File, mut out: impl Write + Send) -> io::Result<()> {
        text.rewind()?;
        match self.format {
            TableFormat::Parquet => {
                parquet::convert(text, &Vec::from_iter(self.columns.iter().map(|column| column.1)), out)
            }
            TableFormat::Text { compression: None, .. } => io::copy(&mut text, &mut out).map(drop),
            TableFormat::Text { compression: Some(Compression::Zstd), .. } => zstd::stream::copy_encode(text, out, 0),
            TableFormat::Text { compression: Some(Compression::Gzip), .. } => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                io::copy(&mut text, &mut encoder).and_then(|_| encoder.try_finish())
            }
        }
    }

    fn as_text<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        let text = if self.format == TableFormat::Parquet { cell.into() } else { formula::as_text(cell) };
        if text.len() > cell.len() {
            self.formulas.fetch_add(1, Ordering::Relaxed);
        }
        text
    }

    fn write(&self, write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> io::Result<Vec<u8>> {
        let delimiter = if let TableFormat::Text { delimiter, .. } = self.format { delimiter } else { b',' };
        let mut csv = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        write(&mut csv)?;
        csv.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}
