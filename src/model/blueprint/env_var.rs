//! The values of a job's `env_vars`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::Text;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum EnvVar {
    Plain(Text),
    Secret(Secret),
}

/// Names a secret, which is read where the job runs. gpuplan itself never sees its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    /// On EMR: the name or ARN of a secret in Secrets Manager.
    #[schemars(length(min = 1))]
    pub secrets_manager: Option<String>,
    /// On EMR: the name or ARN of a parameter in Systems Manager.
    #[schemars(length(min = 1))]
    pub ssm: Option<String>,
    /// On Kubernetes: the name of a Secret in the namespace.
    #[schemars(extend("format" = "kubernetes-name"))]
    pub secret: Option<String>,
    /// The entry to take: of a Kubernetes Secret, or of a JSON object in Secrets Manager or Systems Manager.
    #[schemars(length(min = 1))]
    pub key: Option<String>,
}

impl Secret {
    /// Each key that names a secret, with that name. A valid reference has exactly one.
    pub fn sources(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [("secrets_manager", &self.secrets_manager), ("ssm", &self.ssm), ("secret", &self.secret)];
        all.into_iter().filter_map(|(source, name)| Some((source, name.as_deref()?)))
    }
}

/// Run keys hold this form.
impl fmt::Display for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sources().try_for_each(|(source, name)| write!(formatter, "{source} {name}"))?;
        self.key.iter().try_for_each(|key| write!(formatter, ", key {key}"))
    }
}
