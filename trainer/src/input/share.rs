//! Which rows of a table are which worker's.
//!
//! The files are laid end to end, and each worker gets an equal range of the bytes. Plain text is cut at the next
//! record, Parquet between row groups, and a compressed file goes whole to the worker that has its middle.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::text::{Cursor, Stretch};
use super::{File, Table};
use crate::error::Result;
use crate::peers::Peers;
use crate::progress::counted;
use crate::run_signature::{RunSignature, short_digest};

/// One worker's part of one file.
pub(super) struct Piece {
    /// Which of the table's files.
    pub part: usize,
    pub bytes: Range<u64>,
    /// In plain text: the earlier workers' stretches of this file, in order.
    pub before: Vec<Stretch>,
    /// Its own, if another follows.
    pub own: Option<Stretch>,
}

/// What a worker tells those after it about the file that it shares with them.
#[derive(Serialize, Deserialize)]
struct Summary {
    part: usize,
    stretch: Stretch,
}

impl Piece {
    /// Where the piece starts and, unless it runs to the end of the file, where it ends.
    pub fn cursors(&self, body: Cursor) -> (Cursor, Option<Cursor>) {
        let start = self.before.iter().fold(body, Cursor::after);
        (start, self.own.as_ref().map(|own| start.after(own)))
    }

    /// Whether this piece gets what lies `share` of the way through a file of `size` bytes.
    pub fn holds(&self, share: f64, size: u64) -> bool {
        self.bytes.contains(&((share * size as f64) as u64).min(size - 1))
    }
}

impl Table {
    pub(super) fn own_pieces(&self, peers: &dyn Peers) -> Result<Vec<Piece>> {
        let sizes: Vec<u64> = self.parts.iter().map(|part| part.object.size()).collect();
        self.agree_on_files(&sizes, peers)?;

        let ranges = byte_ranges(&sizes, peers.rank(), peers.workers());
        let mut pieces: Vec<Piece> =
            ranges.map(|(part, bytes)| Piece { part, bytes, before: Vec::new(), own: None }).collect();
        // Only a worker that shares its last file with the next has something to tell.
        let mut summary = None;
        if let Some(last) = pieces.last_mut().filter(|piece| piece.bytes.end < sizes[piece.part])
            && let Some(File::Text(file)) = self.open_part(&self.parts[last.part])?
        {
            last.own = file.summarise(last.bytes.clone(), peers)?;
            summary = last.own.map(|stretch| Summary { part: last.part, stretch });
        }
        let earlier = peers.gather(summary)?.into_iter().take(peers.rank()).flatten();
        if let Some(first) = pieces.first_mut() {
            first.before =
                earlier.filter(|summary| summary.part == first.part).map(|summary| summary.stretch).collect();
        }
        Ok(pieces)
    }

    /// By their sizes, since their names may differ from node to node.
    fn agree_on_files(&self, sizes: &[u64], peers: &dyn Peers) -> Result<()> {
        let (bytes, files) = (sizes.iter().sum::<u64>(), counted(sizes.len(), "file"));
        let summary = format!("{bytes} bytes in {files}, digest {}", short_digest(bytemuck::cast_slice(sizes)));
        let help = format!("let every worker see the same, finished files at {self}");
        peers.agree(RunSignature::default().with("the files", summary), &help)
    }
}

/// For each file that the worker's range reaches into, its number and the bytes.
fn byte_ranges(sizes: &[u64], rank: usize, workers: usize) -> impl Iterator<Item = (usize, Range<u64>)> {
    let total = u128::from(sizes.iter().sum::<u64>());
    let [start, end] = [rank, rank + 1].map(|rank| (total * rank as u128).div_ceil(workers as u128) as u64);
    let ranges = sizes.iter().scan(0, move |offset, &size| {
        let within = start.saturating_sub(*offset).min(size)..end.saturating_sub(*offset).min(size);
        *offset += size;
        Some(within)
    });
    ranges.enumerate().filter(|(_, range)| !range.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::input::{Cells, EmptyRows, Kind, ReadOptions, Request, Table};
    use crate::peers::{Alone, Peers};
    use crate::storage::Storage;
    use crate::testing::on_workers;

    /// The place and value of each row in the worker's share.
    fn read(folder: &str, peers: &dyn Peers) -> Vec<(String, String)> {
        let table = Table::open(&Storage::new(None), folder, &["b".into()], &ReadOptions::default(), peers).unwrap();
        let (requests, mut rows) = ([Request { name: "b".into(), kind: Kind::Verbatim }], Vec::new());
        let scanned = table.scan(&requests, EmptyRows::Keep, peers, &mut |batches| {
            for batch in batches {
                let Cells::Words(words) = &batch.columns[0] else { unreachable!() };
                let row = |row| (batch.origin.place(row, "b"), words.get(row).unwrap().to_owned());
                rows.extend((0..batch.origin.rows()).map(row));
            }
            Ok(())
        });
        scanned.map(|_| rows).unwrap()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        /// Quoted fields hold what looks like whole rows, and bare ones hold quotes.
        #[test]
        fn the_shares_are_the_rows_and_lines_that_one_worker_reads(
            files in prop::collection::vec(
                (
                    prop::sample::select(&["", "\u{feff}", "\n \n"][..]),
                    prop::sample::select(&["\n", "\r\n", "\n\n"][..]),
                    prop::collection::vec(r#"x[x" ]{0,3}| ?"x(""|x|,|\n|\r| |\nx,x\n){0,8}" ?"#, 0..12),
                ),
                1..4,
            ),
            workers in 2..24usize,
        ) {
            let folder = tempfile::tempdir().unwrap();
            for (index, (opening, newline, values)) in files.iter().enumerate() {
                let rows: String = values.iter().map(|value| format!("{newline}{value},{value}")).collect();
                std::fs::write(folder.path().join(index.to_string()), format!("{opening}a,b{rows}")).unwrap();
            }
            let folder = folder.path().to_str().unwrap();
            let whole = read(folder, &Alone);
            prop_assert_eq!(whole.len(), files.iter().map(|file| file.2.len()).sum::<usize>());
            prop_assert_eq!(on_workers(workers, |peers| read(folder, peers)).concat(), whole);
        }
    }
}
