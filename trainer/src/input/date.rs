//! Dates and timestamps as people and programs spell them, in microseconds since 1970 in UTC.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{self, DateTime};
use serde::{Deserialize, Serialize};

pub(super) const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// With their hours ahead of UTC. A name that two zones share is the American one, as in RFC 2822, or else British.
const ZONES: [(&str, i64); 18] = [
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
    ("BST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("MSK", 3),
    ("JST", 9),
    ("KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
];
const ORDERS: [(&str, &str); 3] = [("dmy", "%d/%m/%Y"), ("mdy", "%m/%d/%Y"), ("ymd", "%y/%m/%d")];

/// Which of [`ORDERS`] the three numbers of a date such as `03/04/2024` may be in.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct DateOrders([bool; 3]);

impl DateOrders {
    pub const ANY: Self = Self([true; 3]);

    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|order| self.0[order] && other.0[order]))
    }

    pub fn count(self) -> usize {
        self.0.iter().filter(|&&is_possible| is_possible).count()
    }
}

impl fmt::Display for DateOrders {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let formats = ORDERS.iter().zip(self.0).filter(|(_, is_possible)| *is_possible).map(|(order, _)| order.1);
        formatter.write_str(&formats.collect::<Vec<_>>().join(" or "))
    }
}

/// Takes the order from a format such as `%d/%m/%Y`, `DD.MM.YYYY` or `dmy`. What follows the date is passed over.
impl FromStr for DateOrders {
    type Err = &'static str;

    fn from_str(format: &str) -> Result<Self, Self::Err> {
        let mut letters: Vec<char> = format.to_lowercase().chars().filter(char::is_ascii_alphabetic).collect();
        letters.dedup();
        let order: String = letters.into_iter().take(3).collect();
        let orders = Self(ORDERS.map(|(known, _)| known == order));
        (orders.count() == 1).then_some(orders).ok_or("write it as %d/%m/%Y, %m/%d/%Y or %y/%m/%d")
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Date {
    /// It starts with its year, or names its month. A time of day or a duration counts from 1970 too.
    Plain(i64),
    /// What it is in each of [`ORDERS`].
    Numeric([Option<i64>; 3]),
}

impl Date {
    pub fn parse(field: &[u8]) -> Option<Self> {
        Self::on_a_day(field)
            .or_else(|| Self::with_year_last(field))
            .or_else(|| Scanner(field).duration().map(Self::Plain))
    }

    /// As C's `ctime` writes it: `Wed Jan 31 13:05:00 2024`.
    fn with_year_last(field: &[u8]) -> Option<Self> {
        let (rest, year) = field.split_last_chunk::<5>().filter(|(_, year)| year[0] == b' ')?;
        let (day, time) = rest.split_at(rest.iter().position(|&byte| byte == b':')?.checked_sub(3)?);
        Self::on_a_day(&[day, year, time].concat())
    }

    fn on_a_day(field: &[u8]) -> Option<Self> {
        let mut text = Scanner(field);
        if text.name(&WEEKDAYS).is_some() {
            text.separator();
        }
        let days = text.days()?;
        let time = if text.0.is_empty() { 0 } else { text.time()? };
        let at_time = |days: i64| days * DAY + time;
        Some(match days {
            Self::Plain(days) => Self::Plain(at_time(days)),
            Self::Numeric(readings) => Self::Numeric(readings.map(|days| days.map(at_time))),
        })
    }

    /// The orders in which it is a date.
    pub fn orders(self) -> DateOrders {
        match self {
            Self::Plain(_) => DateOrders::ANY,
            Self::Numeric(readings) => DateOrders(readings.map(|reading| reading.is_some())),
        }
    }

    /// What it is, if all of `orders` that allow it agree.
    pub fn read(self, orders: DateOrders) -> Option<i64> {
        let readings = match self {
            Self::Plain(time) => return Some(time),
            Self::Numeric(readings) => readings,
        };
        let mut allowed = readings.into_iter().zip(orders.0).filter_map(|(time, allowed)| time.filter(|_| allowed));
        allowed.next().filter(|&first| allowed.all(|other| other == first))
    }
}

#[derive(Clone, Copy)]
enum Token {
    /// With its number of digits.
    Number(u32, usize),
    Month(u32),
    /// By its first month.
    Quarter(u32),
}

struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn take_while(&mut self, accepts: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| accepts(byte)).count());
        taken
    }

    fn skip(&mut self, word: &str) -> bool {
        let is_next = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if is_next { word.len() } else { 0 }..];
        is_next
    }

    fn separator(&mut self) -> &'a [u8] {
        self.take_while(|byte| b"-/., ".contains(byte))
    }

    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = Some(self.take_while(u8::is_ascii_digit)).filter(|digits| (1..=9).contains(&digits.len()))?;
        Some((digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')), digits.len()))
    }

    /// The place, from 1, of the name that comes next, in full or cut to three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let mut ahead = Self(self.0);
        let word = Some(ahead.take_while(u8::is_ascii_alphabetic)).filter(|word| word.len() >= 3)?;
        let starts =
            |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let place = names.iter().position(starts)?;
        *self = ahead;
        Some(place as u32 + 1)
    }

    fn token(&mut self) -> Option<Token> {
        if let Some(quarter) = ["Q1", "Q2", "Q3", "Q4"].iter().position(|quarter| self.skip(quarter)) {
            return Some(Token::Quarter(3 * quarter as u32 + 1));
        }
        self.name(&MONTHS)
            .map(Token::Month)
            .or_else(|| self.number().map(|(value, digits)| Token::Number(value, digits)))
    }

    /// In days since 1970.
    fn days(&mut self) -> Option<Date> {
        use Token::{Month, Number, Quarter};
        let plain = |year, month, day| days_since_1970(year, month, day).map(Date::Plain);
        let first = self.token()?;
        if let (Number(day, 8), [b'T' | b' ', ..]) = (first, self.0) {
            return plain(day / 10_000, day / 100 % 100, day % 100);
        }
        let (mark, second) = (self.separator(), self.token()?);
        if self.0.is_empty() {
            return match (first, mark, second) {
                (Number(year @ 1800..2200, 4), b"-" | b"/", Number(month, 2))
                | (Number(month, 2), b"-" | b"/", Number(year @ 1800..2200, 4))
                | (Number(year, 4), _, Month(month) | Quarter(month))
                | (Month(month) | Quarter(month), _, Number(year, 4)) => plain(year, month, 1),
                (Month(month), b"-", Number(year, 2)) => plain(with_century(year), month, 1),
                _ => None,
            };
        }
        let (second_mark, third) = (self.separator(), self.token()?);
        let is_marked = mark == second_mark && matches!(mark, b"-" | b"/" | b"." | b". ");
        match (first, second, third) {
            (Number(year, 4), Number(month, ..=2), Number(day, ..=2)) if is_marked => plain(year, month, day),
            (Number(year, 4), Month(month), Number(day, ..=2))
            | (Number(day, ..=2), Month(month), Number(year, 4))
            | (Month(month), Number(day, ..=2), Number(year, 4)) => plain(year, month, day),
            (Number(day, ..=2), Month(month), Number(year, 2)) | (Month(month), Number(day, ..=2), Number(year, 2)) => {
                plain(with_century(year), month, day)
            }
            (Number(a, a_digits @ ..=2), Number(b, b_digits @ ..=2), Number(c, c_digits @ (2 | 4))) if is_marked => {
                let is_short_and_padded = [a_digits, b_digits, c_digits] == [2; 3];
                // `1.2.10` is a version.
                if c_digits == 2 && !is_short_and_padded && mark != b"/" {
                    return None;
                }
                let year = if c_digits == 2 { with_century(c) } else { c };
                let year_first = days_since_1970(with_century(a), b, c).filter(|_| is_short_and_padded);
                let readings = [days_since_1970(year, b, a), days_since_1970(year, a, b), year_first];
                readings.iter().any(Option::is_some).then_some(Date::Numeric(readings))
            }
            _ => None,
        }
    }

    /// The rest, as the time since midnight in UTC.
    fn time(&mut self) -> Option<i64> {
        let is_iso = self.take_while(|byte| b"T ,:".contains(byte)) == b"T";
        let (seconds, micros) = self.clock(is_iso)?;
        (seconds < 86_400).then_some((seconds - self.offset()?) * SECOND + micros)
    }

    /// The rest, if it is `13:05`, `125:05:00`, or pandas's `5 days 05:05:00`.
    fn duration(&mut self) -> Option<i64> {
        let mut ahead = Self(self.0);
        let (sign, (days, _)) = (if ahead.skip("-") { -1 } else { 1 }, ahead.number()?);
        let has_days = ahead.skip(" days") || ahead.skip(" day");
        if has_days {
            ahead.take_while(|byte| b" ,+".contains(byte));
            *self = ahead;
        } else if !matches!(ahead.0, [b':', _, b'0'..=b'9', ..]) {
            return None;
        }
        let (seconds, micros) = self.clock(false)?;
        let days = (sign * i64::from(days) * i64::from(has_days)).checked_mul(DAY)?;
        days.checked_add(seconds * SECOND + micros).filter(|_| self.0.is_empty())
    }

    /// Whole seconds, and microseconds. ISO 8601 may leave out the colons, or the minutes.
    fn clock(&mut self, is_iso: bool) -> Option<(i64, i64)> {
        let first = self.number()?;
        let mark = if self.0.starts_with(b".") { "." } else { ":" };
        let next = |text: &mut Self| text.skip(mark).then(|| text.number().map(|(value, _)| value));
        let (mut hour, minute, second) = match first {
            (all, 6) if is_iso => (all / 10_000, all / 100 % 100, all % 100),
            (both, 4) if is_iso => (both / 100, both % 100, 0),
            (hour, ..=3) => (hour, next(self).or(is_iso.then_some(Some(0)))??, next(self).unwrap_or(Some(0))?),
            _ => return None,
        };
        let fraction = if self.skip(".") || self.skip(",") { self.take_while(u8::is_ascii_digit) } else { &[] };
        let micros = fraction.iter().chain(b"000000").take(6).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));

        // Newer systems put a narrow space before AM and PM.
        while self.skip(" ") || self.skip("\u{202f}") {}
        if let Some(half) = ["AM", "PM"].iter().position(|half| self.skip(half)) {
            hour = Some(hour).filter(|&hour| hour <= 12)? % 12 + 12 * half as u32;
        }
        (minute < 60 && second < 60).then(|| ((hour * 3600 + minute * 60 + second).into(), micros))
    }

    /// The rest, as the seconds by which its time zone is ahead of UTC.
    fn offset(&mut self) -> Option<i64> {
        while [" ", "UTC", "GMT", "Z"].iter().any(|word| self.skip(word)) {}
        if let Some((_, hours)) = ZONES.iter().find(|(name, _)| name.as_bytes() == self.0) {
            return Some(hours * 3600);
        }
        let sign = match self.0.split_off_first() {
            None => return Some(0),
            Some(b'+') => 1,
            Some(b'-') => -1,
            Some(_) => return None,
        };
        let (hours, minutes) = match self.number()? {
            (both, 4) => (both / 100, both % 100),
            (hours, ..=2) => (hours, if self.skip(":") { self.number()?.0 } else { 0 }),
            _ => return None,
        };
        // Go adds the zone's name.
        self.take_while(|&byte| byte == b' ' || byte.is_ascii_uppercase());
        (self.0.is_empty() && hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 3600 + minutes * 60))
    }
}

/// As POSIX has it.
fn with_century(year: u32) -> u32 {
    year + if year < 69 { 2000 } else { 1900 }
}

fn days_since_1970(year: u32, month: u32, day: u32) -> Option<i64> {
    let date = civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(date.duration_since(EPOCH.date()).as_hours() / 24)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 31 January 2024.
    const MIDNIGHT: i64 = 1_706_659_200 * SECOND;

    fn read(text: &str) -> Option<i64> {
        Date::parse(text.as_bytes())?.read(DateOrders::ANY)
    }

    #[test]
    fn spellings_of_one_day() {
        let spellings = "2024-01-31|2024/1/31|2024.01.31|31/01/2024|1/31/2024|1/31/24|31.01.2024|31. 1. 2024|31-Jan-24|\
                         31JAN2024|Jan 31, 2024|Wednesday, January 31, 2024|31 January 2024|2024-01-31 00:00:00";
        spellings.split('|').for_each(|text| assert_eq!(read(text), Some(MIDNIGHT), "{text}"));
        let months = "2024-01|Jan-2024|2024 Jan|01/2024|Jan-24|2024Q1|Q1 2024";
        months.split('|').for_each(|text| assert_eq!(read(text), Some(MIDNIGHT - 30 * DAY), "{text}"));
    }

    #[test]
    fn spellings_of_one_moment() {
        let spellings = "2024-01-31T13:05:00Z|2024-01-31 13:05|1/31/2024 1:05 PM|1/31/2024, 1:05:00\u{202f}pm|\
                         2024-01-31 14:05:00+01|2024-01-31T07:35:00.000-05:30|2024-02-01 00:05:00 +1100|\
                         Wed, 31 Jan 2024 13:05:00 GMT|2024-01-31 13:05:00.000000999 UTC|31JAN2024:13:05:00|\
                         2024-01-31 08:05 EST|2024-01-31 14:05:00 +0100 CET|Wed Jan 31 13:05:00 +0000 2024|\
                         31-JAN-24 01.05.00.000000 PM|20240131T130500Z|20240131 13:05";
        spellings.split('|').for_each(|text| assert_eq!(read(text), Some(MIDNIGHT + 47_100 * SECOND), "{text}"));
        assert_eq!(read("2024-01-31 12:00:01.25 AM"), Some(MIDNIGHT + 1_250_000));
    }

    #[test]
    fn times_of_day_and_durations() {
        let times = [
            ("13:05", 47_100),
            ("1:05:00 PM", 47_100),
            ("25:00:01", 90_001),
            ("1 days 01:00:01", 90_001),
            ("-1 days +23:00:00", -3600),
            ("1970-01-01T13", 46_800),
        ];
        times.iter().for_each(|(text, seconds)| assert_eq!(read(text), Some(seconds * SECOND), "{text}"));
    }

    #[test]
    fn what_is_no_date() {
        let others = "|2-10|1.2.10|10.0.0.1|2024-02-30|13/13/2024|555-12-3456|May|Mar 5|2024-01-31x|2024-01-31 25:00|\
                      2024-01/31|1234-05|2024-01-31 13:05 XYZ|99999999999-1-1|20240131|13.05|16:9|1:100|10:11:12:13|5 days|\
                      999999999 days 00:00:00";
        others.split('|').for_each(|text| assert_eq!(Date::parse(text.as_bytes()), None, "{text}"));
    }

    #[test]
    fn an_ambiguous_date_needs_its_order() {
        let date = Date::parse(b"01/02/2024").unwrap();
        assert_eq!((date.read(DateOrders::ANY), read("31/01/24")), (None, None));
        for (format, days) in [("%d/%m/%Y %H:%M", 1), ("DD.MM.YYYY", 1), ("mdy", -29)] {
            assert_eq!(date.read(format.parse().unwrap()), Some(MIDNIGHT + days * DAY), "{format}");
        }
        assert!("%Y".parse::<DateOrders>().is_err());
    }
}
