//! Dates and times as ISO text, and back. Models have these as the names of categories, so the spelling is fixed.
//!
//! jiff's years end at 9999, and "never" is often the last second of that year in a zone west of UTC. The calendar
//! repeats every 400 years, so other years are shifted by whole cycles.

use std::fmt::{self, Display};

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::date::EPOCH;

const CYCLE_SECONDS: i64 = 146_097 * 86_400;
/// Beyond these, a value stays the number that was stored.
const YEARS: std::ops::RangeInclusive<i64> = -262_143..=262_142;

/// The year, and the time in a year that has the same calendar.
fn civil(seconds: i64, nanoseconds: i32) -> Option<(i64, DateTime)> {
    let time = EPOCH + SignedDuration::new(seconds.rem_euclid(CYCLE_SECONDS), nanoseconds);
    let year = i64::from(time.year()) + 400 * seconds.div_euclid(CYCLE_SECONDS);
    YEARS.contains(&year).then_some((year, time))
}

fn write_date(out: &mut fmt::Formatter<'_>, year: i64, time: DateTime) -> fmt::Result {
    match year {
        0..=9999 => write!(out, "{year:04}"),
        _ => write!(out, "{year:+05}"),
    }?;
    write!(out, "-{:02}-{:02}", time.month(), time.day())
}

pub(super) fn date(days: i32) -> impl Display {
    fmt::from_fn(move |out| match civil(i64::from(days) * 86_400, 0) {
        Some((year, time)) => write_date(out, year, time),
        None => days.fmt(out),
    })
}

pub(super) fn timestamp(units: i64, nanoseconds_per_unit: i64) -> impl Display {
    let per_second = 1_000_000_000 / nanoseconds_per_unit;
    let nanoseconds = (units.rem_euclid(per_second) * nanoseconds_per_unit) as i32;
    let digits = [(1_000_000_000, 0), (1_000_000, 3), (1000, 6)].into_iter().find(|(unit, _)| nanoseconds % unit == 0);
    let digits = digits.map_or(9, |(_, digits)| digits);
    fmt::from_fn(move |out| match civil(units.div_euclid(per_second), nanoseconds) {
        Some((year, time)) => write_date(out, year, time).and_then(|()| write!(out, " {:.digits$}", time.time())),
        None => units.fmt(out),
    })
}

/// The time since 1970. `format` is that of what follows the year.
pub(crate) fn parse_iso(text: &str, format: &str) -> Option<SignedDuration> {
    let (year, rest) = text.split_at(text.get(1..)?.find('-')? + 1);
    let year: i64 = year.parse().ok().filter(|year| YEARS.contains(year))?;
    let mut fields = jiff::fmt::strtime::parse(format, rest).ok()?;
    fields.set_year(Some(2000 + year.rem_euclid(400) as i16)).ok()?;
    let shift = SignedDuration::from_secs((year.div_euclid(400) - 5) * CYCLE_SECONDS);
    Some(fields.to_datetime().ok()?.duration_since(EPOCH) + shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spelling_is_that_of_stored_models_and_reads_back() {
        for (units, nanoseconds_per_unit, expected) in [
            (0, 1, "1970-01-01 00:00:00"),
            (1500, 1_000_000, "1970-01-01 00:00:01.500"),
            (-10, 1000, "1969-12-31 23:59:59.999990"),
            (100, 1, "1970-01-01 00:00:00.000000100"),
            (253_402_300_799_999, 1_000_000, "9999-12-31 23:59:59.999"),
            (253_402_318_799_000, 1_000_000, "+10000-01-01 04:59:59"),
        ] {
            assert_eq!(timestamp(units, nanoseconds_per_unit).to_string(), expected);
            let nanoseconds = i128::from(units) * i128::from(nanoseconds_per_unit);
            assert_eq!(parse_iso(expected, "-%m-%d %T%.f").unwrap().as_nanos(), nanoseconds);
        }
        for (days, expected) in [(11_016, "2000-02-29"), (-719_162, "0001-01-01"), (-719_529, "-0001-12-31")] {
            assert_eq!(date(days).to_string(), expected);
            assert_eq!(parse_iso(expected, "-%m-%d").unwrap().as_hours(), i64::from(days) * 24);
        }
        assert_eq!(timestamp(i64::MAX, 1_000_000).to_string(), i64::MAX.to_string());
        assert_eq!(date(i32::MIN).to_string(), i32::MIN.to_string());
        for text in ["", "-7", "1900-02-29", "2020-01-01 x"] {
            assert_eq!(parse_iso(text, "-%m-%d"), None, "{text}");
        }
    }
}
