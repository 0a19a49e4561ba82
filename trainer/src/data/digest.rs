//! A fingerprint of a table that does not depend on how its rows are divided or stored.

use rayon::prelude::*;

use super::{Dataset, Schema, Values};
use crate::error::Result;
use crate::peers::Peers;
use crate::random::{Key, Purpose};

impl Dataset {
    /// Describes all workers' rows together. It notices a change, but is no proof against a forger.
    pub fn describe(&self, schema: &Schema, peers: &dyn Peers) -> Result<String> {
        let (first_row, rows) = (peers.first_row(self.targets.rows())?, peers.count(self.targets.rows())?);
        // Codes of categories are not to be taken for the same numbers.
        let categories = schema.features.iter().map(|feature| match &feature.values {
            Values::Words(words) => words.len() as u64,
            _ => 0,
        });
        let targets = [&self.targets.labels].into_iter().chain(&self.targets.weights).map(|column| (column, u64::MAX));
        let columns: Vec<_> = self.features.iter().zip(categories).chain(targets).collect();

        let hash_column = |(index, (values, kind)): (usize, (&Vec<f32>, u64))| {
            let key = Key::new(kind, Purpose::Digest).with(index as u64);
            let bits = |value: &f32| if value.is_nan() { u32::MAX } else { value.to_bits() };
            let hashes = values.iter().zip(first_row..).map(|(value, row)| key.with(row).with(bits(value).into()));
            hashes.map(Key::bits).fold(0, u64::wrapping_add)
        };
        let groups = self.targets.groups.iter().flatten().zip(first_row..);
        let of_groups = groups.map(|(&group, row)| Key::new(group as u64, Purpose::Digest).with(row).bits());
        let of_columns = columns.into_par_iter().enumerate().map(hash_column).reduce(|| 0, u64::wrapping_add);
        let mut digest = [of_groups.fold(of_columns, u64::wrapping_add) as i64];
        peers.sum(&mut digest)?;
        Ok(format!("{rows} rows of {} features, digest {:016x}", self.features.len(), digest[0]))
    }
}
