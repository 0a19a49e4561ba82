//! One AWS account, as its documentation describes it.

mod cluster;
mod ec2;
mod emr;
mod lookups;
mod node;
mod rates;
mod s3;

use std::fmt::Display;
use std::sync::Arc;

pub use self::cluster::Emr;
pub use self::ec2::Ec2;
pub use self::s3::{Bucket, S3};
use super::cloud::State;
use super::link::{Class, Failure, Link};
use crate::util::aws_error::{ApiError, FailureKind};

/// A call's error code, or its result.
type Answer<T> = Result<T, &'static str>;

const THROTTLED: &str = "ThrottlingException";
const DENIED: &str = "AccessDenied";

/// EMR, EC2 and IAM, from one region.
pub struct Region {
    link: Arc<Link>,
    name: String,
}

impl Region {
    pub fn new(link: Arc<Link>, name: &str) -> Self {
        Self { link, name: name.to_owned() }
    }
}

async fn call<T>(
    link: &Link,
    (operation, class): (&'static str, Class),
    subject: impl Display,
    effect: impl FnOnce(&mut State) -> Answer<T>,
) -> Result<T, ApiError> {
    let (fault, code) = match link.call((operation, class), subject, effect).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(THROTTLED)) => (FailureKind::Throttled, THROTTLED),
        Ok(Err(code)) => (FailureKind::Refused, code),
        Err(Failure::Expired) => (FailureKind::Refused, "ExpiredToken"),
        Err(Failure::Denied) => (FailureKind::Refused, DENIED),
        Err(Failure::NoAnswer) => (FailureKind::Uncertain, "no answer"),
    };
    let status = (fault != FailureKind::Uncertain).then_some(400);
    Err(ApiError { operation, fault, status, code: code.to_owned(), message: code.to_owned() })
}
