//! Finds out from a column's own dates whether its days or its months come first.

use serde::{Deserialize, Serialize};

use super::{Cells, Date, DateOrders, EmptyRows, Kind, Request, Table};
use crate::error::Result;
use crate::peers::Peers;

/// What some consecutive rows say.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Evidence {
    orders: DateOrders,
    /// One order is left, or the dates need none.
    is_final: bool,
}

impl Evidence {
    const NONE: Self = Self { orders: DateOrders::ANY, is_final: false };

    fn of(date: Date) -> Self {
        Self { orders: date.orders(), is_final: matches!(date, Date::Plain(_)) }
    }

    /// A date that contradicts the earlier ones is left for the reader to refuse.
    fn then(self, later: Self) -> Self {
        match self.orders.and(later.orders) {
            orders if self.is_final || orders.count() == 0 => self,
            orders => Self { orders, is_final: later.is_final || orders.count() == 1 },
        }
    }
}

impl Table {
    /// For each of `columns`, the order that was given, or else those that its dates allow. It reads only as far as
    /// it must, which is seldom beyond the first rows.
    pub fn date_orders(&self, columns: &[&str], peers: &dyn Peers) -> Result<Vec<DateOrders>> {
        if self.options.date_order.is_some() || columns.is_empty() {
            return Ok(vec![self.options.date_order.unwrap_or(DateOrders::ANY); columns.len()]);
        }
        let requests: Vec<Request> = columns.iter().map(|name| Request::new(name, Kind::Text)).collect();
        let mut own = vec![Evidence::NONE; columns.len()];
        self.scan_while(&requests, EmptyRows::Skip, peers, &mut |batches| {
            for (column, cells) in batches.iter().flat_map(|batch| batch.columns.iter().enumerate()) {
                let Cells::Words(words) = cells else { continue };
                let dates = words.distinct.iter().filter_map(|word| Date::parse(word.as_bytes()));
                own[column] = dates.map(Evidence::of).fold(own[column], Evidence::then);
            }
            Ok(own.iter().any(|evidence| !evidence.is_final))
        })?;
        let by_worker = peers.gather(own)?;
        let of_column = |column: usize| by_worker.iter().filter_map(move |all| all.get(column).copied());
        Ok((0..columns.len()).map(|column| of_column(column).fold(Evidence::NONE, Evidence::then).orders).collect())
    }
}
