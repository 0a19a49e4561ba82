//! URLs that let a job without credentials read or write one object.

use crate::store::Signed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_sdk_s3::Client;
use aws_sdk_s3::presigning::PresigningConfig;

use super::Bucket;
use crate::clients::aws::During;

impl Bucket {
    pub(super) async fn sign(&self, key: &str, right: Signed, lifetime: Duration) -> Result<String> {
        let mut config = self.client().await?.config().to_builder();
        // The host is signed, so the URL cannot be pointed at the jobs' endpoint afterwards.
        if let Some(endpoint) = &self.settings.job_endpoint {
            config = config.endpoint_url(endpoint).use_fips(false).use_dual_stack(false);
        }
        let client = Client::from_conf(config.build());
        let expiry = PresigningConfig::expires_in(lifetime).ok().context("a signed URL lasts seven days at most")?;
        let request = match right {
            Signed::Read => {
                client.get_object().bucket(&self.name).key(key).presigned(expiry).await.during("GetObject")?
            }
            Signed::Write => {
                client.put_object().bucket(&self.name).key(key).presigned(expiry).await.during("PutObject")?
            }
        };
        let headers: Vec<&str> = request.headers().map(|(name, _)| name).collect();
        ensure!(headers.is_empty(), "the URL would work only with the headers {}", headers.join(", "));
        Ok(request.uri().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::aws::Aws;
    use crate::model::location::Location;
    use crate::model::s3_settings::S3Settings;

    /// The integration tests refuse to skip this tier in CI.
    #[tokio::test]
    async fn a_plain_get_works_at_the_jobs_endpoint() {
        let Ok(bed) = std::env::var("GPUPLAN_BED_URL") else { return };
        let job_endpoint = bed.replace("127.0.0.1", "localhost");
        let settings = S3Settings {
            endpoint: Some(bed),
            job_endpoint: Some(job_endpoint.clone()),
            path_style: Some(true),
            ca_file: None,
        };
        let storage = crate::clients::storage(Aws::with_key("AKIA000000000001", "secret").await, settings);
        let at: Location = "s3://signed/größe + 100%?.bin".parse().unwrap();
        storage.create(&at).await.unwrap();
        storage.put(&at, "hello".into(), crate::store::Condition::Always).await.unwrap();
        let sign = |days: u64| storage.signed_url(&at, Signed::Read, Duration::from_secs(days * 86_400));

        let url = sign(7).await.unwrap();
        assert!(url.starts_with(&format!("{job_endpoint}/signed/")), "{url}");
        assert!(url.contains("X-Amz-SignedHeaders=host&") && !url.to_lowercase().contains("checksum"), "{url}");
        assert_eq!(reqwest::get(url).await.unwrap().text().await.unwrap(), "hello");
        assert!(format!("{:#}", sign(8).await.unwrap_err()).contains("seven days"));
    }
}
