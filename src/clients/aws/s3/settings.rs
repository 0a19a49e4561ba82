//! Points the SDK at the server that [`S3Settings`] name.

use anyhow::Result;
use aws_sdk_s3::config::{Builder, SharedHttpClient};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};

use crate::model::s3_settings::S3Settings;

pub(super) fn configure(settings: &S3Settings, config: &mut Builder) -> Result<()> {
    if let Some(endpoint) = &settings.endpoint {
        config.set_endpoint_url(Some(endpoint.clone()));
        // These choose among AWS's own endpoints, and the SDK refuses them beside any other.
        config.set_use_fips(Some(false)).set_use_dual_stack(Some(false));
    }
    config.set_force_path_style(settings.path_style);
    if let Some(certificates) = settings.certificates()? {
        config.set_http_client(Some(client_trusting(certificates)?));
    }
    Ok(())
}

/// The SDK's default client, with other roots.
fn client_trusting(certificates: String) -> Result<SharedHttpClient> {
    let tls = TlsContext::builder().with_trust_store(TrustStore::empty().with_pem_certificate(certificates)).build()?;
    Ok(aws_smithy_http_client::Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = aws_smithy_http_client::Connector::builder()
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(tls.clone())
            .proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.build()
    }))
}
