//! What stands for `kubernetes.rs` in a build without that feature.

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::missing_feature;
use crate::platform::kubernetes::interface::{Api, Connector, Context};

pub struct Kube;

#[async_trait]
impl Connector for Kube {
    fn contexts(&self) -> Result<Vec<Context>> {
        bail!(missing_feature("kubernetes"))
    }

    async fn connect(&self, _: &Context) -> Result<Box<dyn Api>> {
        bail!(missing_feature("kubernetes"))
    }
}
