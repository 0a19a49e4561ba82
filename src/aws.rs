//! What the AWS clients share: the standard configuration chain, and one reading of their errors.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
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

const DEFAULT_REGION: &str = "us-east-1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const SIGN_IN: &str = "set AWS_PROFILE or AWS_ACCESS_KEY_ID, or sign in with `aws sso login`";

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

    pub async fn config(&self) -> &SdkConfig {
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

    /// The caller's credentials as they are now. Temporary ones say when they expire.
    pub async fn credentials(&self) -> anyhow::Result<Credentials> {
        self.provided_credentials().await.map_err(|error| anyhow!(lack_of_credentials(&error.into())))
    }

    pub async fn provided_credentials(&self) -> Result<Credentials, CredentialsError> {
        let provider = self.config().await.credentials_provider().ok_or_else(CredentialsError::not_loaded_no_source)?;
        provider.provide_credentials().await
    }

    #[cfg(test)]
    pub async fn with_key(id: &str, secret: &str) -> Self {
        let key = Credentials::new(id, secret, None, None, "test");
        let config = aws_config::from_env().region(DEFAULT_REGION).credentials_provider(key).load().await;
        Self { region: None, config: Arc::new(config.into()) }
    }
}

/// By itself, the SDK waits for ever on a connection that has gone silent.
pub fn answered_within(limit: Duration) -> TimeoutConfig {
    TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_attempt_timeout(limit).build()
}

pub fn lack_of_credentials(error: &anyhow::Error) -> String {
    format!("{}: {SIGN_IN}", why_no_credentials(error))
}

pub fn why_no_credentials(error: &anyhow::Error) -> String {
    match error.chain().find_map(|link| link.downcast_ref()) {
        // Its own text is a paragraph on each place that the SDK has looked in.
        Some(CredentialsError::CredentialsNotLoaded(_)) => "found no AWS credentials".to_owned(),
        _ => format!("found no usable AWS credentials ({})", error.root_cause()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// It had no effect, and may be sent again after a pause.
    Throttled,
    /// No verdict came back, so it may have taken effect.
    Uncertain,
    /// It had no effect, and would be refused again.
    Refused,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{operation} failed: {message}")]
pub struct ApiError {
    pub operation: &'static str,
    pub fault: FailureKind,
    pub status: Option<u16>,
    pub code: String,
    pub message: String,
}

impl ApiError {
    pub fn new<E>(operation: &'static str, error: SdkError<E, HttpResponse>) -> Self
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
            (FailureKind::Refused, lack_of_credentials(&error))
        } else if cause.contains("UnknownIssuer") {
            let fix = "for an S3-compatible server, name its CA certificate in `s3.ca_file`";
            (FailureKind::Refused, format!("the server's certificate is from an unknown CA: {fix}"))
        } else {
            (FailureKind::Uncertain, format!("no answer: {cause}"))
        }
    }
}

/// Whether a call to AWS has failed in a way that a later one may not.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.is::<ApiError>() && !is_refusal(error)
}

/// Whether AWS has said no, as opposed to having said nothing.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.fault == FailureKind::Refused)
}

pub trait During<T> {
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
