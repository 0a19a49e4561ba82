//! What stands for `aws/` in a build without that feature.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use futures::future::{BoxFuture, err};
use gpuplan_trainer::CredentialSource;

use super::{NoCredentials, missing_feature};
use crate::model::s3_settings::S3Settings;
use crate::platform::Preview;
use crate::platform::emr::interface::{Api, Description, Reply, Request};
use crate::store::StoreRoot;
use crate::util::aws_error::{ApiError, FailureKind};

#[derive(Clone)]
pub struct Aws(Option<String>);

impl Aws {
    pub fn new(region: Option<String>) -> Self {
        Self(region)
    }

    pub async fn without_metadata_service() -> Self {
        Self(None)
    }

    pub async fn region(&self) -> String {
        self.0.clone().unwrap_or_default()
    }

    pub async fn check_credentials(&self) -> Result<(), NoCredentials> {
        Err(NoCredentials::NotBuilt)
    }

    pub fn connect(&self, _: &str) -> Reply<Box<dyn Api>> {
        Err(refusal())
    }

    pub fn open_bucket(&self, _: &S3Settings, _: &str) -> Result<Arc<dyn StoreRoot>> {
        Err(refusal().into())
    }
}

/// Of the kind that nothing retries.
fn refusal() -> ApiError {
    let (operation, message) = ("connecting to AWS", missing_feature("aws"));
    ApiError { operation, fault: FailureKind::Refused, status: None, code: String::new(), message }
}

pub async fn describe(_: &Aws, _: &str) -> Result<Description> {
    bail!(missing_feature("aws"))
}

pub fn preview<'a>(_: &'a str, _: &'a Request) -> BoxFuture<'a, Result<Preview>> {
    Box::pin(err(anyhow!(missing_feature("aws"))))
}

/// The trainer then looks in the environment, and asks for the instance's role.
pub fn trainer_credentials() -> Option<CredentialSource> {
    None
}
