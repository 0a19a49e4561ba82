//! The `[s3]` table.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct S3 {
    /// The server's URL, such as "https://minio.example.com:9000".
    #[schemars(extend("format" = "endpoint"))]
    pub endpoint: Option<String>,
    /// The same server's URL as jobs on other machines reach it. The default is `endpoint`.
    #[schemars(extend("format" = "endpoint"))]
    pub job_endpoint: Option<String>,
    /// Whether the bucket goes in the URL's path instead of its host name. With an endpoint, the default is true.
    pub path_style: Option<bool>,
    /// A PEM file of the certificate authorities to trust, instead of the system's.
    #[schemars(length(min = 1))]
    pub ca_file: Option<String>,
}

/// Plans and pods show an endpoint, so it may hold no password. A path would be taken for the bucket.
pub fn is_endpoint(text: &str) -> bool {
    let is_bare = |url: url::Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
    (text.starts_with("http://") || text.starts_with("https://"))
        && !text.contains(char::is_whitespace)
        && text.parse().is_ok_and(is_bare)
}
