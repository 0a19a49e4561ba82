use std::fmt;
use std::ops::Add;

use serde::Serialize;

/// An amount of memory, in mebibytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Mib(pub u64);

impl Mib {
    /// Reads Spark's spelling, such as `8g` or `512MB`, rounding down as Spark does. A bare number is mebibytes.
    pub fn parse(text: &str) -> Option<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let (digits, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
        let shift = match unit {
            "b" => 0,
            "k" | "kb" => 10,
            "" | "m" | "mb" => 20,
            "g" | "gb" => 30,
            "t" | "tb" => 40,
            _ => return None,
        };
        // Spark keeps these in an Int.
        i32::try_from((u128::from(digits.parse::<u64>().ok()?) << shift) >> 20)
            .ok()
            .map(|mib| Self(mib.unsigned_abs().into()))
    }

    pub fn times(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }

    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn for_spark(self) -> String {
        format!("{}m", self.0)
    }
}

impl Add for Mib {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Mib {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} MiB", self.0)
    }
}
