//! What `require` asks of one metric, such as `>= 0.7` or `<= published + 0.002`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const PUBLISHED: &str = "published";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Condition {
    pub operator: Comparison,
    /// Of the published result's metric, if that counts.
    factor: Option<f64>,
    offset: f64,
    written: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = ">")]
    Above,
    #[serde(rename = "<")]
    Below,
}

impl Comparison {
    pub fn holds(self, value: f64, limit: f64) -> bool {
        match self {
            Self::AtLeast => value >= limit,
            Self::AtMost => value <= limit,
            Self::Above => value > limit,
            Self::Below => value < limit,
        }
    }
}

impl Condition {
    pub fn parse(written: &str) -> Option<Self> {
        use Comparison::*;
        let signs = [(">=", AtLeast), ("≥", AtLeast), ("<=", AtMost), ("≤", AtMost), (">", Above), ("<", Below)];
        let written = written.trim();
        let (rest, operator) = signs.into_iter().find_map(|(sign, it)| Some((written.strip_prefix(sign)?, it)))?;
        let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        let (factor, offset) = match rest.split_once(PUBLISHED).map(|(before, after)| (before.trim(), after.trim())) {
            None => (None, number(rest)?),
            Some(("", "")) => (Some(1.0), 0.0),
            Some((before, "")) => (Some(number(before.strip_suffix('*')?)?), 0.0),
            Some(("", after)) => match after.split_at_checked(1)? {
                ("+", amount) => (Some(1.0), number(amount)?),
                ("-", amount) => (Some(1.0), -number(amount)?),
                ("*", factor) => (Some(number(factor)?), 0.0),
                _ => return None,
            },
            Some(_) => return None,
        };
        Some(Self { operator, factor, offset, written: written.to_owned() })
    }

    pub fn is_relative(&self) -> bool {
        self.factor.is_some()
    }

    /// `None` if it compares with the published metric, and there is none.
    pub fn limit(&self, published: Option<f64>) -> Option<f64> {
        self.factor.map_or(Some(self.offset), |factor| Some(factor * published? + self.offset))
    }
}

impl TryFrom<String> for Condition {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        Self::parse(&written).ok_or("it is not a comparison")
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "comparison" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_read_as_people_type_it_or_not_at_all() {
        let limit = |text| Condition::parse(text).map(|it| (it.operator, it.limit(Some(2.0)).unwrap()));
        for (text, operator, value) in [
            (">= 0.70", Comparison::AtLeast, 0.7),
            (" <1e-3 ", Comparison::Below, 0.001),
            ("≥\u{a0}-1", Comparison::AtLeast, -1.0),
            ("> published", Comparison::Above, 2.0),
            ("<=published+.5", Comparison::AtMost, 2.5),
            (">= published - 0.5", Comparison::AtLeast, 1.5),
            ("<= published * 1.5", Comparison::AtMost, 3.0),
            ("<= 1.5 * published", Comparison::AtMost, 3.0),
        ] {
            assert_eq!(limit(text), Some((operator, value)), "{text}");
        }
        for text in ["0.7", "= 0.7", "=> 1", ">= 0,7", ">= 70%", ">= nan", ">= published 2", "> 2 * published + 1", ">"]
        {
            assert_eq!(limit(text), None, "{text}");
        }
    }
}
