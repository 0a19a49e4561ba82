//! AWS by way of its SDK: the standard configuration chain, one reading of errors, and a folder for each interface.

mod credentials;
mod emr;
mod s3;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aws_config::environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider};
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use tokio::sync::OnceCell;

pub use self::credentials::trainer_credentials;
pub use self::emr::{describe, preview};
use super::NoCredentials;
use crate::model::s3_settings::S3Settings;
use crate::platform::emr::interface::{Api, Reply};
use crate::store::StoreRoot;
use crate::util::aws_error::{ApiError, FailureKind};

const DEFAULT_REGION: &str = "us-east-1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Loads the configuration on first use, so that a stack which needs no AWS never looks for credentials.
#[derive(Clone, Default)]
pub struct Aws {
    region: Option<String>,
    config: Arc<OnceCell<SdkConfig>>,
}

impl Aws {
    /// Without a region, the chain's is used.
    pub fn new(region: Option<String>) -> Self {
        Self { region, config: Arc::default() }
    }

    /// From the environment and the profile alone. Off EC2, asking the metadata service only costs seconds.
    pub async fn without_metadata_service() -> Self {
        let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new());
        let region = regions.or_else(ProfileFileRegionProvider::new()).or_else(DEFAULT_REGION).region().await;
        let settings = ProviderConfig::default().with_region(region.clone());
        let chain = CredentialsProviderChain::first_try("Environment", EnvironmentVariableCredentialsProvider::new())
            .or_else("Profile", ProfileFileCredentialsProvider::builder().configure(&settings).build());
        let config = aws_config::from_env().region(region).credentials_provider(chain).load().await;
        Self { region: None, config: Arc::new(config.into()) }
    }

    async fn config(&self) -> &SdkConfig {
        let load = || {
            let region = RegionProviderChain::first_try(self.region.clone().map(Region::new));
            let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).build();
            aws_config::from_env()
                .region(region.or_default_provider().or_else(DEFAULT_REGION))
                .timeout_config(timeouts)
                .load()
        };
        self.config.get_or_init(load).await
    }

    pub async fn region(&self) -> String {
        self.config().await.region().map(ToString::to_string).unwrap_or_default()
    }

    pub async fn check_credentials(&self) -> Result<(), NoCredentials> {
        self.credentials().await.map(drop)
    }

    pub fn connect(&self, region: &str) -> Reply<Box<dyn Api>> {
        Ok(Box::new(emr::Sdk::new(self.clone(), region)))
    }

    pub fn open_bucket(&self, settings: &S3Settings, name: &str) -> Result<Arc<dyn StoreRoot>> {
        Ok(Arc::new(s3::Bucket::new(self.clone(), settings.clone(), name)))
    }

    /// The caller's, as they are now. Temporary ones say when they expire.
    async fn credentials(&self) -> Result<Credentials, NoCredentials> {
        let provider = self.config().await.credentials_provider().ok_or(NoCredentials::NotSetUp)?;
        provider.provide_credentials().await.map_err(|error| why_no_credentials(&error.into()))
    }

    #[cfg(test)]
    async fn with_key(id: &str, secret: &str) -> Self {
        let key = Credentials::new(id, secret, None, None, "test");
        let config = aws_config::from_env().region(DEFAULT_REGION).credentials_provider(key).load().await;
        Self { region: None, config: Arc::new(config.into()) }
    }
}

/// By itself, the SDK waits for ever on a connection that has gone silent.
fn answered_within(limit: Duration) -> TimeoutConfig {
    TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_attempt_timeout(limit).build()
}

fn why_no_credentials(error: &anyhow::Error) -> NoCredentials {
    match error.chain().find_map(|link| link.downcast_ref()) {
        // Its own text is a paragraph on each place that the SDK has looked in.
        Some(CredentialsError::CredentialsNotLoaded(_)) => NoCredentials::NotSetUp,
        _ => NoCredentials::Unusable(error.root_cause().to_string()),
    }
}

impl ApiError {
    fn new<E>(operation: &'static str, error: SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
    {
        let status = error.raw_response().map(|response| response.status().as_u16());
        let code = error.code().unwrap_or_default().to_owned();
        let (fault, message) = match (&error, status) {
            (SdkError::ServiceError(_), Some(status)) => {
                let fault = match status {
                    _ if status == 429 || code.contains("Throttl") || code == "RequestLimitExceeded" => {
                        FailureKind::Throttled
                    }
                    300..500 if !code.starts_with("Internal") => FailureKind::Refused,
                    _ => FailureKind::Uncertain,
                };
                let name = if code.is_empty() { format!("HTTP {status}") } else { code.clone() };
                (fault, error.message().map_or(name.clone(), |message| format!("{name}: {message}")))
            }
            (SdkError::ConstructionFailure(_), _) => {
                (FailureKind::Refused, format!("{:#}", anyhow::Error::from(error)))
            }
            _ => Self::describe_lost_call(error.into()),
        };
        Self { operation, fault, status, code, message }
    }

    fn describe_lost_call(error: anyhow::Error) -> (FailureKind, String) {
        let cause = error.root_cause().to_string();
        if error.chain().any(|link| link.is::<CredentialsError>()) || cause.contains("no credentials") {
            (FailureKind::Refused, why_no_credentials(&error).with_help())
        } else if cause.contains("UnknownIssuer") {
            let fix = "for an S3-compatible server, name its CA certificate in `s3.ca_file`";
            (FailureKind::Refused, format!("the server's certificate is from an unknown CA: {fix}"))
        } else {
            (FailureKind::Uncertain, format!("no answer: {cause}"))
        }
    }
}

trait During<T> {
    /// Names the call that this is the result of.
    fn during(self, operation: &'static str) -> Result<T, ApiError>;
}

impl<T, E> During<T> for Result<T, SdkError<E, HttpResponse>>
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    fn during(self, operation: &'static str) -> Result<T, ApiError> {
        self.map_err(|error| ApiError::new(operation, error))
    }
}
