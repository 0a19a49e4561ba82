//! How a host program lends its AWS credentials to the trainer.

use std::fmt;
use std::sync::Arc;

/// Supplies credentials for `s3://` input. It may block, and is called for every request, so it should cache.
pub type CredentialSource = Arc<dyn Fn() -> Result<Credentials, String> + Send + Sync>;

/// An AWS access key.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) key_id: String,
    pub(crate) secret: String,
    pub(crate) token: Option<String>,
}

impl Credentials {
    /// `token` is the session token of temporary credentials.
    pub fn new(key_id: String, secret: String, token: Option<String>) -> Self {
        Self { key_id, secret, token }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Credentials").field("key_id", &self.key_id).finish_non_exhaustive()
    }
}
