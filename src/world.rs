//! Everything outside the process that one stack touches. The planner never sees it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::clock::Clock;
use crate::interrupts::Interrupts;
use crate::platform::{emr, kubernetes, local};
use crate::run::{Claim, Placement, Probe};
use crate::secrets::Secrets;
use crate::stack::Stack;
use crate::store::Storage;

pub struct World {
    pub stack: Stack,
    /// To be kept out of records and logs.
    pub secrets: Arc<Secrets>,
    pub storage: Storage,
    pub clock: Arc<dyn Clock>,
    pub interrupts: Arc<dyn Interrupts>,
    pub emr: emr::Regions,
    pub preview: emr::Previewer,
    pub yarn: Arc<dyn emr::ResourceManager>,
    pub kubernetes: kubernetes::Clusters,
}

impl World {
    pub async fn probe(&self, claim: &Claim) -> Result<Probe> {
        match &claim.placement {
            Placement::Local(placement) => local::probe(self, claim, placement),
            Placement::Emr(placement) => emr::probe(self, claim, placement).await,
            Placement::Kubernetes(placement) => kubernetes::probe(self, claim, placement).await,
        }
    }
}

pub fn cache_folder() -> Result<PathBuf> {
    Ok(std::env::home_dir().context("HOME is not set")?.join(".cache/gpuplan"))
}

pub fn host() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// Who is running gpuplan, as claims and the lock name them.
pub fn operator() -> String {
    std::env::var("USER").map_or_else(|_| host(), |user| format!("{user}@{}", host()))
}
