//! An MLflow tracking server, through its REST interface.

use std::cell::OnceCell;
use std::env;
use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value as Json;

use crate::engine::tracking::{Refused, Server};

pub struct Mlflow {
    root: String,
    client: OnceCell<reqwest::Result<Client>>,
}

impl Mlflow {
    pub fn at(url: &str) -> Self {
        // People paste the address of one of its pages.
        let root = url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/').to_owned();
        Self { root, client: OnceCell::new() }
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let build =
            || Client::builder().connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(30)).build();
        let client = self
            .client
            .get_or_init(build)
            .as_ref()
            .map_err(|error| anyhow!("{}", Error::source(error).unwrap_or(error)))?;
        let request = client.request(method, format!("{}/api/2.0/mlflow/{path}", self.root));
        let given = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Ok(
            match (
                given("MLFLOW_TRACKING_USERNAME").zip(given("MLFLOW_TRACKING_PASSWORD")),
                given("MLFLOW_TRACKING_TOKEN"),
            ) {
                (Some((user, password)), _) => request.basic_auth(user, Some(password)),
                (None, Some(token)) => request.bearer_auth(token),
                (None, None) => request,
            },
        )
    }

    async fn send(&self, request: RequestBuilder) -> Result<Option<Json>> {
        let lost = |error: reqwest::Error| anyhow!("{}: {}", self.root, anyhow::Error::from(error).root_cause());
        let reply = request.send().await.map_err(lost)?;
        let (status, body) = (reply.status(), reply.json::<Json>().await.unwrap_or_default());
        let message = body["message"].as_str().map(|message| format!(": {message:.300}")).unwrap_or_default();
        match status {
            _ if status.is_success() && body.is_object() => Ok(Some(body)),
            _ if body["error_code"] == "RESOURCE_DOES_NOT_EXIST" => Ok(None),
            StatusCode::BAD_REQUEST => bail!(Refused(format!("{} refused it{message}", self.root))),
            StatusCode::UNAUTHORIZED => {
                bail!(
                    "{} wants MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD",
                    self.root
                )
            }
            _ if status.is_success() => bail!("{} does not answer as MLflow does", self.root),
            _ => bail!("{} answered {status}{message}", self.root),
        }
    }
}

#[async_trait(?Send)]
impl Server for Mlflow {
    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Option<Json>> {
        self.send(self.request(Method::GET, path)?.query(query)).await
    }

    async fn post(&self, path: &str, body: &Json) -> Result<Json> {
        self.send(self.request(Method::POST, path)?.json(body)).await?.context("the run or its experiment is gone")
    }
}
