//! The small value types of a blueprint.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A whole, positive number of seconds, written as "90s", "2h" or "1h 30m".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("format" = "time-span"))]
pub struct Duration(u32);

impl Duration {
    pub const fn from_seconds(seconds: u32) -> Self {
        Self(seconds)
    }

    pub fn seconds(self) -> u32 {
        self.0
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let exact =
            text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let seconds =
            exact.ok().filter(|exact| exact.subsec_nanos() == 0).and_then(|exact| exact.as_secs().try_into().ok());
        seconds.filter(|&seconds| seconds > 0).map(Self).ok_or_else(|| format!("`{text}` is not a length of time"))
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl From<Duration> for jiff::SignedDuration {
    fn from(duration: Duration) -> Self {
        Self::from_secs(duration.0.into())
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}", jiff::SignedDuration::from(*self))
    }
}

/// Text, which may be written as a bare number or boolean.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Scalar(pub String);

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

/// The version within an EMR release label, such as `emr-5.30.0-preview` or `emr-spark-8.2.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl Release {
    pub fn of_label(label: &str) -> Option<Self> {
        let version = label.strip_prefix("emr-")?.split('-').find(|part| part.contains('.'))?;
        match version.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().ok()?[..] {
            [major, minor, _] => Some(Self(major, minor)),
            _ => None,
        }
    }
}
