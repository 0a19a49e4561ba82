//! The survey that a host program makes of a table.

use std::io::Write;
use std::process::Command;

use gpuplan_trainer::{Files, Reading, TablePreview};

use crate::support::{Scratch, table, tier};

/// The columns and the number of rows.
fn survey_of(scratch: &Scratch, name: &str) -> (String, u64) {
    let files = Files::local(scratch.path(name).to_str().unwrap(), &|_| true).unwrap().unwrap();
    let survey = TablePreview::open(files, &["y".to_owned()], &Reading::default()).unwrap();
    (survey.columns().join(","), survey.rows().unwrap())
}

/// Each row takes two lines.
fn noisy_table(rows: usize) -> String {
    table("x,note,y", rows, |row| format!("{:.6},\"a\nb\",{}", fastrand::Rng::with_seed(row as u64).f64(), row % 2))
}

#[test]
fn a_small_table_is_counted_exactly() {
    let scratch = Scratch::new();
    scratch.write("parts/day=1/a.csv", noisy_table(70) + "\n,,\n");
    scratch.write("parts/day=1/blank.csv", "\n");
    scratch.write("parts/day=2/a.csv", noisy_table(5).trim_end());
    assert_eq!(survey_of(&scratch, "parts"), ("x,note,y,day".into(), 75));
}

#[test]
fn a_large_table_is_estimated_from_its_start() {
    const ROWS: usize = 300_000;
    let (scratch, text) = (Scratch::new(), noisy_table(ROWS));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let encodings = [
        ("plain", text.clone().into_bytes()),
        ("gzip", gzip.finish().unwrap()),
        ("zstd", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("utf-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ];
    for (name, mut bytes) in encodings {
        // Whatever read this far would fail, or miscount.
        bytes[600_000..].fill(0xff);
        scratch.write(&format!("{name}/a"), "x,note,y\n");
        for copy in 0..4 {
            scratch.write(&format!("{name}/b{copy}"), &bytes);
        }
        let rows = survey_of(&scratch, name).1 as usize;
        assert!(rows.abs_diff(4 * ROWS) < 4 * ROWS / 20, "{name}: {rows}");
    }
}

#[test]
fn parquet_is_counted_from_its_footers() {
    let Some(python) = tier("always", "GPUPLAN_BED_PYTHON") else { return };
    let scratch = Scratch::new();
    let script = "import pyarrow as pa, pyarrow.parquet as pq\n\
                  rows = range(300_001)\n\
                  table = pa.table({'x': rows, 'y': rows, 'day': [row % 3 for row in rows]})\n\
                  pq.write_to_dataset(table, 'parts', partition_cols=['day'])";
    scratch.execute(Command::new(python).args(["-c", script])).succeeded();
    assert_eq!(survey_of(&scratch, "parts"), ("x,y,day".into(), 300_001));
}
