//! Gathers a sample of all workers' rows on the leader.

use rayon::prelude::*;

use super::{Dataset, Targets};
use crate::error::Result;
use crate::peers::Peers;
use crate::random::{Key, Purpose, RowSample};

/// However rare a class is, about this many of its rows are taken.
const ROWS_PER_CLASS: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    /// About how many are wanted.
    pub rows: usize,
    /// A regression counts as one.
    pub classes: usize,
    /// Whether a query is taken whole or not at all.
    pub by_query: bool,
}

impl Sampling {
    /// Rows are taken by their numbers in the whole table, so any number of workers gives the same ones. A rare class
    /// gives more than its share of them, which then weigh less. The other workers get no rows.
    pub fn take(self, Dataset { features, targets }: &Dataset, peers: &dyn Peers) -> Result<Dataset> {
        let Self { rows: wanted, classes, by_query } = self;
        let class_of = |row: usize| ((targets.labels[row] + 0.5) as usize).min(classes - 1);
        let rows = || (0..targets.rows()).into_par_iter().with_min_len(1 << 16);
        let count = |mut counts: Vec<i64>, row| {
            counts[class_of(row)] += 1;
            counts
        };
        let add = |first: Vec<i64>, second: Vec<i64>| {
            first.iter().zip(second).map(|(first, second)| first + second).collect()
        };
        let mut class_rows = rows().fold(|| vec![0; classes], count).reduce(|| vec![0; classes], add);
        peers.sum(&mut class_rows)?;

        let common_rate = (wanted as f64 / class_rows.iter().sum::<i64>() as f64).min(1.0);
        let least = ROWS_PER_CLASS.min(wanted / classes) as f64;
        let rates: Vec<f64> =
            class_rows.iter().map(|&rows| (least / rows.max(1) as f64).clamp(common_rate, 1.0)).collect();

        // The draw of a round that never comes.
        let (key, first_row) = (Key::new(0, Purpose::Rows).with(u64::MAX), peers.first_row(targets.rows())?);
        let number = |row: usize| {
            targets.groups.as_ref().filter(|_| by_query).map_or(first_row + row as u64, |all| all[row] as u64)
        };
        let samples: Vec<RowSample> = rates.iter().map(|&rate| RowSample::new(key, rate)).collect();
        let rows: Vec<usize> = rows().filter(|&row| samples[class_of(row)].takes(number(row))).collect();
        let cells = |row: usize| {
            let weight = targets.weight(row) * (common_rate / rates[class_of(row)]) as f32;
            [targets.labels[row], weight].into_iter().chain(features.iter().map(move |column| column[row]))
        };
        let all = to_leader(&rows.par_iter().copied().flat_map_iter(cells).collect::<Vec<f32>>(), peers)?;
        let groups =
            targets.groups.as_ref().map(|all| to_leader(&Vec::from_iter(rows.iter().map(|&row| all[row])), peers));
        let column = |index: usize| all.iter().skip(index).step_by(2 + features.len()).copied().collect::<Vec<f32>>();
        Ok(Dataset {
            targets: Targets { labels: column(0), weights: Some(column(1)), groups: groups.transpose()? },
            features: (2..2 + features.len()).into_par_iter().map(column).collect(),
        })
    }
}

fn to_leader<T: bytemuck::Pod>(own: &[T], peers: &dyn Peers) -> Result<Vec<T>> {
    let mut shares = vec![&own[..0]; peers.workers()];
    shares[0] = own;
    peers.deal(&shares)
}
