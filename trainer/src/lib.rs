//! Histogram gradient-boosted trees that give the same model, byte for byte, however the work is divided.

#![allow(dead_code)]

mod credentials;
mod error;

pub use credentials::{CredentialSource, Credentials};
pub use error::Error;

/// Changes whenever the same data and settings would give another model file.
pub const ALGORITHM_VERSION: u32 = 1;

/// Train a model
#[derive(Debug, clap::Args)]
pub struct TrainArgs {}

/// Predict with a model
#[derive(Debug, clap::Args)]
pub struct PredictArgs {}

impl TrainArgs {
    pub fn run(self, _: Option<CredentialSource>) -> Result<(), Error> {
        Err(Error::new("training is not built yet"))
    }
}

impl PredictArgs {
    pub fn run(self, _: Option<CredentialSource>) -> Result<(), Error> {
        Err(Error::new("prediction is not built yet"))
    }
}

/// A mistake in the objective or a parameter.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SettingProblem {
    pub param: Option<String>,
    pub message: String,
    pub help: String,
}

pub fn check_settings(_objective: &str, _params: &[(String, String)]) -> Vec<SettingProblem> {
    Vec::new()
}
