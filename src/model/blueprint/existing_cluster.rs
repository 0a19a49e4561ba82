//! The `[emr]` table of a cluster that exists already.

use schemars::JsonSchema;
use serde::Deserialize;

use super::emr::AccountId;

/// gpuplan adds its jobs to this cluster as steps, and never alters or ends it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ExistingEmr {
    /// The cluster to run on.
    #[schemars(extend("format" = "cluster-id"))]
    pub cluster_id: String,
    /// The AWS region of the cluster, and of the store's bucket if gpuplan creates it.
    #[schemars(extend("format" = "region"))]
    pub region: String,
    /// The AWS accounts that this blueprint may act in. The default is any.
    pub allowed_accounts: Option<Vec<AccountId>>,
    /// YARN's ResourceManager, as this machine reaches it. With it, a plan says whether there is room now.
    #[schemars(extend("format" = "resource-manager-url"))]
    pub resource_manager_url: Option<String>,
}
