//! Gives the trainer credentials from the standard chain, which knows more sources than its own client does.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use gpuplan_trainer::{CredentialSource, Credentials};

use super::Aws;

/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(120);

pub fn trainer_credentials() -> Option<CredentialSource> {
    let cached = Mutex::new(None::<aws_credential_types::Credentials>);
    let source = move || {
        let mut cached = cached.lock().expect("nothing panics while fetching credentials");
        let fresh = cached.take().filter(|keys| keys.expiry().is_none_or(|expiry| expiry > SystemTime::now() + MARGIN));
        let keys = cached.insert(fresh.map_or_else(fetch, Ok)?);
        Ok(Credentials::new(
            keys.access_key_id().into(),
            keys.secret_access_key().into(),
            keys.session_token().map(Into::into),
        ))
    };
    Some(Arc::new(source))
}

fn fetch() -> Result<aws_credential_types::Credentials, String> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| error.to_string())?;
    let credentials = runtime.block_on(Aws::default().credentials());
    runtime.shutdown_background();
    credentials.map_err(|lack| lack.with_help())
}
