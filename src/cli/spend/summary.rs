//! A store's spending since some day, in rows.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::cli::spreadsheet;
use crate::model::compute::ComputeKind;
use crate::model::cost::rounded;
use crate::model::location::Location;
use crate::model::spend::{Charge, Rate, Spending, Totals};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    Stack,
    Month,
    Principal,
}

impl Group {
    pub fn name(self) -> String {
        spreadsheet::text(&json!(self))
    }

    fn of(self, charge: &Charge<'_>) -> Option<String> {
        match self {
            Self::Stack => Some(charge.stack.to_owned()),
            Self::Month => Some(charge.day.strftime("%Y-%m").to_string()),
            Self::Principal => charge.principal.map(str::to_owned),
        }
    }
}

/// Its JSON form is public.
#[derive(Serialize)]
pub struct Summary<'a> {
    format_version: u32,
    pub store: Location,
    pub since: Timestamp,
    pub until: Timestamp,
    pub by: IndexSet<Group>,
    pub total: Totals,
    pub rows: Vec<Row>,
    pub running: Vec<Running<'a>>,
    /// Of all that is running. Unknown if any part is.
    pub hourly_usd: Option<f64>,
    pub unread: &'a [String],
    #[serde(skip)]
    pub charges: Vec<Charge<'a>>,
}

#[derive(Serialize)]
pub struct Row {
    /// A principal may not be on record.
    #[serde(flatten)]
    pub groups: IndexMap<Group, Option<String>>,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Serialize)]
pub struct Running<'a> {
    pub stack: &'a str,
    pub kind: ComputeKind,
    pub id: &'a str,
    pub place: &'a str,
    pub principal: Option<&'a str>,
    pub started_at: Timestamp,
    pub ends_by: Option<Timestamp>,
    pub hourly_usd: Option<f64>,
    pub gpus: Option<f64>,
}

impl<'a> Summary<'a> {
    pub fn of(store: Location, spending: &'a Spending, since: Timestamp, by: &[Group]) -> Self {
        let (now, charges, by) = (spending.now, spending.charges(since), IndexSet::from_iter(by.iter().copied()));
        let mut running = Vec::new();
        for (stack, own) in &spending.stacks {
            running.extend(own.running(now).map(|rental| {
                let Rate { hourly_usd, gpus, .. } = rental.rate_at(now);
                let (kind, id, place, principal) =
                    (rental.kind, &rental.id, &rental.place, rental.principal.as_deref());
                Running {
                    stack,
                    kind,
                    id,
                    place,
                    principal,
                    started_at: rental.start,
                    ends_by: rental.end,
                    hourly_usd,
                    gpus,
                }
            }));
        }
        Self {
            format_version: 1,
            store,
            since,
            until: now,
            total: charges.iter().map(|charge| charge.totals).sum(),
            rows: rows(&charges, &by),
            by,
            hourly_usd: running.iter().map(|compute| compute.hourly_usd).sum::<Option<f64>>().map(rounded),
            running,
            unread: &spending.unread,
            charges,
        }
    }

    /// No total, so that a column can be summed.
    pub fn csv(&self) -> Result<String> {
        let fields = |row: Json| row.as_object().cloned().unwrap_or_default();
        let figures = fields(json!(self.total)).into_iter().map(|(name, _)| name);
        let header = self.by.iter().map(|group| group.name()).chain(figures).collect();
        let rows = self.rows.iter().map(|row| fields(json!(row)).values().map(spreadsheet::text).collect());
        spreadsheet::csv([header].into_iter().chain(rows))
    }
}

/// Months are in order, and within one the most expensive comes first.
pub fn rows(charges: &[Charge<'_>], by: &IndexSet<Group>) -> Vec<Row> {
    let mut groups: BTreeMap<Vec<Option<String>>, Vec<Totals>> = BTreeMap::new();
    for charge in charges {
        groups.entry(by.iter().map(|group| group.of(charge)).collect()).or_default().push(charge.totals);
    }
    let row = |(names, parts): (Vec<_>, Vec<Totals>)| Row {
        groups: by.iter().copied().zip(names).collect(),
        totals: parts.into_iter().sum(),
    };
    let mut rows = Vec::from_iter(groups.into_iter().map(row));
    rows.sort_by(|one, other| {
        let months = one.groups.get(&Group::Month).cmp(&other.groups.get(&Group::Month));
        months.then(other.totals.usd.total_cmp(&one.totals.usd))
    });
    rows
}
