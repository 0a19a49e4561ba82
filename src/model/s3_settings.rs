//! Which server `s3://` means, and how to reach it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

/// The default is Amazon S3, or whatever the standard AWS configuration names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct S3Settings {
    pub endpoint: Option<String>,
    pub job_endpoint: Option<String>,
    pub path_style: Option<bool>,
    /// An absolute path.
    pub ca_file: Option<PathBuf>,
}

impl S3Settings {
    /// The settings for a job on another machine, which finds a copy of [`Self::certificates`] at `ca_file`.
    pub fn for_remote_job(&self, ca_file: &Path) -> Self {
        Self {
            endpoint: self.job_endpoint.clone().or_else(|| self.endpoint.clone()),
            ca_file: self.ca_file.as_ref().map(|_| ca_file.to_owned()),
            ..self.clone()
        }
    }

    /// The environment that makes a trainer process use these settings.
    pub fn trainer_env(&self) -> Vec<(&'static str, String)> {
        let variables = [
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            // An inherited value of this one would win.
            ("AWS_ENDPOINT_URL_S3", self.endpoint.clone()),
            ("GPUPLAN_S3_PATH_STYLE", self.path_style.map(|is_on| is_on.to_string())),
            ("AWS_CA_BUNDLE", self.ca_file.as_ref().map(|path| path.display().to_string())),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// The text of `ca_file`.
    pub fn certificates(&self) -> Result<Option<String>> {
        let read = |path: &Path| {
            read_certificates(path).with_context(|| format!("cannot use {} as `s3.ca_file`", path.display()))
        };
        self.ca_file.as_deref().map(read).transpose()
    }
}

/// The SDK panics at a certificate that it cannot parse, so each is tried here first.
fn read_certificates(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&bytes) {
        certificate.ok().and_then(|certificate| roots.add(certificate).ok()).context("a certificate is damaged")?;
    }
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    let text = String::from_utf8_lossy(&bytes).into_owned();
    ensure!(!text.contains("PRIVATE KEY-----"), "it holds a private key, and jobs are given this file");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_job_gets_its_own_endpoint_and_copy_of_the_certificates() {
        let settings = S3Settings {
            endpoint: Some("https://localhost:9000".into()),
            job_endpoint: Some("https://minio.ml.svc".into()),
            path_style: Some(true),
            ca_file: Some("/home/me/ca.pem".into()),
        };
        let expected = [
            ("AWS_ENDPOINT_URL", "https://minio.ml.svc"),
            ("AWS_ENDPOINT_URL_S3", "https://minio.ml.svc"),
            ("GPUPLAN_S3_PATH_STYLE", "true"),
            ("AWS_CA_BUNDLE", "/etc/ca.pem"),
        ];
        let env_of = |settings: S3Settings| settings.for_remote_job("/etc/ca.pem".as_ref()).trainer_env();
        assert_eq!(env_of(settings), expected.map(|(name, value)| (name, value.to_owned())));
        assert_eq!(env_of(S3Settings::default()), []);
    }
}
