//! Kubernetes' amounts, such as `500m`, `16Gi` and `1e3`.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value as Json;

const MEBIBYTE: i128 = 1000 << 20;

/// In thousandths, which is as fine as Kubernetes counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Json")]
pub struct Quantity(i128);

/// Amounts by resource.
pub type Amounts = BTreeMap<String, Quantity>;

impl Quantity {
    pub fn whole(number: u32) -> Self {
        Self(i128::from(number) * 1000)
    }

    pub fn mebibytes(number: u64) -> Self {
        Self(i128::from(number) * MEBIBYTE)
    }

    pub fn units(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// Rounded up to what the resource is handed out in.
    pub fn share(self, share: f64, resource: &str) -> Self {
        let step = if is_bytes(resource) {
            MEBIBYTE
        } else if resource == "cpu" {
            1
        } else {
            1000
        };
        // Without the allowance, a tenth of 30 would round up to 4.
        Self((self.0 as f64 / step as f64 * share - 1e-6).ceil() as i128 * step)
    }

    pub fn spelled(self, resource: &str) -> String {
        match self.0 {
            bytes if is_bytes(resource) && bytes >= MEBIBYTE && bytes % (1000 << 10) == 0 => {
                let units = [("Gi", MEBIBYTE << 10), ("Mi", MEBIBYTE), ("Ki", MEBIBYTE >> 10)];
                let (unit, size) = units.into_iter().find(|(_, size)| bytes % size == 0).unwrap_or(units[2]);
                format!("{}{unit}", bytes / size)
            }
            whole if whole % 1000 == 0 => (whole / 1000).to_string(),
            thousandths => format!("{thousandths}m"),
        }
    }
}

fn is_bytes(resource: &str) -> bool {
    resource.ends_with("memory") || resource.ends_with("storage") || resource.contains("hugepages")
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|unit| *unit == suffix);
        let scale = match (binary, decimal, suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok())) {
            (Some(index), ..) => Some(1000.0 * 1024_f64.powi(index as i32 + 1)),
            (_, Some(index), _) => Some(1000_f64.powi(index as i32 - 2)),
            (.., power) => power.filter(|power| (-9..=18).contains(power)).map(|power: i32| 10_f64.powi(power + 3)),
        };
        let thousandths = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| (number * scale).round());
        thousandths
            .filter(|&amount| amount < 1e24)
            .map(|amount| Self(amount as i128))
            .ok_or_else(|| format!("`{text}` is not a quantity"))
    }
}

impl TryFrom<Json> for Quantity {
    type Error = String;

    fn try_from(value: Json) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

/// Never below zero.
impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).max(0))
    }
}

impl Mul<u32> for Quantity {
    type Output = Self;

    fn mul(self, count: u32) -> Self {
        Self(self.0 * i128::from(count))
    }
}

pub fn sum(all: impl IntoIterator<Item = (String, Quantity)>) -> Amounts {
    let mut total = Amounts::new();
    for (resource, amount) in all {
        let so_far = total.entry(resource).or_default();
        *so_far = *so_far + amount;
    }
    total
}

/// Of each resource.
pub fn largest(all: impl IntoIterator<Item = Amounts>) -> Amounts {
    let mut largest = Amounts::new();
    for (resource, amount) in all.into_iter().flatten() {
        let so_far = largest.entry(resource).or_default();
        *so_far = amount.max(*so_far);
    }
    largest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_amount_is_equal() {
        let read = |text: &str| text.parse::<Quantity>();
        for (one, other) in
            [("1.5", "1500m"), ("1Gi", "1073741824"), ("1e3", "1k"), ("0.5Gi", "512Mi"), ("1E", "1000P")]
        {
            assert_eq!(read(one).unwrap(), read(other).unwrap());
        }
        assert!(["8g", "", "Gi", "-1", "1 Gi", "1e99", "1.2.3"].iter().all(|text| read(text).is_err()));
        assert_eq!(read("30").unwrap().share(0.1, "nvidia.com/gpu").spelled("nvidia.com/gpu"), "3");
        assert_eq!(read("1").unwrap().share(0.5, "nvidia.com/gpu").spelled("nvidia.com/gpu"), "1");
        assert_eq!(read("3Gi").unwrap().share(0.5, "memory").spelled("memory"), "1536Mi");
    }
}
