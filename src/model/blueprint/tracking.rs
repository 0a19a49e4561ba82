//! The `[tracking]` table.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Tracking {
    /// The MLflow server. A token or a password comes from MLflow's own environment variables.
    #[schemars(extend("format" = "server-url"))]
    pub mlflow: String,
    /// The experiment, which is created if it is missing. The default is the stack's name.
    #[schemars(length(min = 1, max = 256))]
    pub experiment: Option<String>,
}
