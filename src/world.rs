//! Everything outside the process that one stack touches. The planner never sees it.

use std::sync::Arc;

use anyhow::Result;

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
