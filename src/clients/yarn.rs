//! YARN's ResourceManager, through its REST interface.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use serde_json::Value as Json;

use crate::platform::emr::ResourceManager;

pub struct Rest;

#[async_trait]
impl ResourceManager for Rest {
    async fn nodes(&self, url: &str) -> Result<Json> {
        // People paste the address of its web page.
        let root = url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/');
        let root = ["/ws/v1/cluster", "/cluster"]
            .iter()
            .find_map(|page| Some(&root[..root.rfind(page).filter(|&at| at > "https:/".len())?]))
            .unwrap_or(root);
        let request = reqwest::Client::builder()
            .timeout(Duration::from_secs(5))
            .build()?
            .get(format!("{root}/ws/v1/cluster/nodes"));
        let answer =
            async { request.header("Accept", "application/json").send().await?.error_for_status()?.json().await };
        answer.await.map_err(|error: reqwest::Error| {
            anyhow!("the ResourceManager: {}", anyhow::Error::from(error.without_url()).root_cause())
        })
    }
}
