//! The `[emr]` table.

mod nodes;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeSet;

pub use self::nodes::{Market, NodeGroup, Pool, VolumeType};
use super::values::{Duration, Release, Scalar};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Emr {
    /// The AWS region of the cluster, and of the store's bucket if gpuplan creates it.
    #[schemars(extend("format" = "region"))]
    pub region: String,
    /// The EMR release label.
    #[schemars(extend("format" = "release"))]
    pub release: String,
    /// The AWS accounts that this blueprint is for. With credentials for any other, gpuplan changes nothing.
    pub allowed_accounts: Option<Vec<AccountId>>,
    /// The name that EMR shows. The default is the blueprint's name, followed by the environment's.
    #[schemars(length(min = 1, max = 256))]
    pub cluster_name: Option<String>,
    /// The applications to install. The default is ["Hadoop", "Spark"], or ["Spark"] from emr-spark-8.0.0 on.
    pub applications: Option<Vec<String>>,
    /// The subnet to launch in. The default is one of the default VPC whose zone offers the nodes' types.
    #[schemars(extend("format" = "subnet-id"))]
    pub subnet: Option<String>,
    /// Several subnets of one VPC instead, of which EMR takes one whose zone has capacity.
    #[serde(default)]
    pub subnets: Vec<SubnetId>,
    /// The capacity reservations that on-demand nodes take first: "open", or a resource group's ARN. "none" avoids all.
    #[schemars(extend("format" = "capacity-reservation"))]
    pub capacity_reservation: Option<String>,
    /// The EC2 key pair for SSH.
    #[schemars(length(min = 1, max = 256))]
    pub key_name: Option<String>,
    /// The role that EMR itself acts in. The default is "EMR_DefaultRole".
    #[schemars(length(min = 1))]
    pub service_role: Option<String>,
    /// The nodes' instance profile, which must be able to read and write the store. The default is "EMR_EC2_DefaultRole".
    #[schemars(length(min = 1))]
    pub instance_profile: Option<String>,
    /// Has the stack create its own service role and instance profile, with no more permissions than the blueprint needs.
    pub iam: Option<Iam>,
    /// The role for automatic scaling policies. Instance fleets have none, and are launched without it.
    #[schemars(length(min = 1))]
    pub auto_scaling_role: Option<String>,
    /// When a node that is being removed may end.
    pub scale_down_behavior: Option<ScaleDownBehavior>,
    /// Where EMR puts its own logs. The default is a folder in the store.
    #[schemars(extend("format" = "s3-uri"))]
    pub log_uri: Option<String>,
    /// A custom AMI for every node. The default is the release's own.
    #[schemars(extend("format" = "ami-id"))]
    pub ami: Option<String>,
    /// The release of Amazon Linux, instead of a custom AMI. The default is the newest that suits.
    #[schemars(extend("format" = "os-release"))]
    pub os_release: Option<String>,
    /// The name of an existing EMR security configuration.
    #[schemars(length(min = 1, max = 10_280))]
    pub security_configuration: Option<String>,
    /// Scripts that each node runs, in this order, before EMR installs the applications: paths, s3:// URIs, or tables
    /// with arguments.
    #[serde(default)]
    pub bootstrap: Vec<Bootstrap>,
    /// The size of each node's root volume, in GiB.
    #[schemars(range(min = 10, max = 100))]
    pub root_volume_gb: Option<u32>,
    /// Refuse to end the cluster. Only an explicit `false` lets gpuplan lift the protection in order to end it.
    pub termination_protected: Option<bool>,
    /// Have EMR end the cluster once it has been idle for this long.
    pub idle_timeout: Option<Duration>,
    /// Tags for the cluster and its nodes.
    #[serde(default)]
    pub tags: IndexMap<String, Scalar>,
    /// The primary node.
    pub primary: NodeGroup,
    /// The core nodes. Without them, the primary node works alone.
    pub core: Option<NodeGroup>,
    /// Groups of nodes that compute and hold no HDFS data, by name.
    #[serde(default)]
    pub task: IndexMap<String, NodeGroup>,
    /// Security groups to create, or existing ones to use. Without this table, EMR uses its default groups.
    pub security_groups: Option<SecurityGroups>,
    /// Existing groups that the nodes are in as well: a list for all nodes, or { primary = […], core = […] }.
    pub additional_security_groups: Option<AdditionalGroups>,
    /// Set YARN up to schedule GPUs even if no job asks for them, as for other blueprints' jobs.
    #[serde(default)]
    pub gpu_scheduling: bool,
    /// Properties by classification, such as spark-defaults. A nested one is written "spark-env/export".
    #[serde(default)]
    pub configurations: IndexMap<String, IndexMap<String, Scalar>>,
}

impl Emr {
    pub fn release(&self) -> Release {
        Release::of_label(&self.release).expect("the release's format was checked")
    }

    /// Those of `subnet` and `subnets`, sorted.
    pub fn subnet_ids(&self) -> Vec<String> {
        let all = self.subnet.iter().chain(self.subnets.iter().map(|id| &id.0));
        Vec::from_iter(all.cloned().collect::<BTreeSet<_>>())
    }

    /// The nodes that run Spark's executors.
    pub fn workers(&self) -> &NodeGroup {
        self.core.as_ref().unwrap_or(&self.primary)
    }

    /// Every set of nodes that YARN places containers on. The first is the core's, or else the primary node.
    pub fn worker_pools(&self) -> Vec<Pool> {
        let pools = self.pools().map(|(pool, _)| pool).skip(self.core.is_some().into());
        pools.enumerate().filter(|(index, pool)| *index == 0 || pool.count > 0).map(|(_, pool)| pool).collect()
    }

    /// The primary node, the core nodes, then the task groups, empty ones included.
    pub fn pools(&self) -> impl Iterator<Item = (Pool, &NodeGroup)> {
        let core = self.core.iter().map(|core| ("core".to_owned(), core));
        let tasks = self.task.iter().map(|(name, group)| (format!("task.{name}"), group));
        let all = [("primary".to_owned(), &self.primary)].into_iter().chain(core).chain(tasks);
        all.map(|(name, group)| (Pool::new(name, group), group))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ScaleDownBehavior {
    TerminateAtTaskCompletion,
    TerminateAtInstanceHour,
}

impl ScaleDownBehavior {
    pub fn api_name(self) -> &'static str {
        match self {
            Self::TerminateAtTaskCompletion => "TERMINATE_AT_TASK_COMPLETION",
            Self::TerminateAtInstanceHour => "TERMINATE_AT_INSTANCE_HOUR",
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SecurityGroups {
    /// An existing group for the primary node. gpuplan never changes or deletes it.
    #[schemars(extend("format" = "security-group-id"))]
    pub primary: Option<String>,
    /// An existing group for the core and task nodes. gpuplan never changes or deletes it.
    #[schemars(extend("format" = "security-group-id"))]
    pub core: Option<String>,
    /// An existing group for EMR's service, which `primary` and `core` need beside them in a private subnet.
    #[schemars(extend("format" = "security-group-id"))]
    pub service_access: Option<String>,
    /// The address ranges that may reach the primary node by SSH, in groups that gpuplan creates.
    #[serde(default)]
    pub ssh_from: Vec<Cidr>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum AdditionalGroups {
    All(Vec<SecurityGroupId>),
    ByRole {
        /// For the primary node.
        #[serde(default)]
        primary: Vec<SecurityGroupId>,
        /// For the core and task nodes.
        #[serde(default)]
        core: Vec<SecurityGroupId>,
    },
}

impl AdditionalGroups {
    /// The primary node's, then the other nodes'.
    pub fn by_role(&self) -> [BTreeSet<String>; 2] {
        let lists = match self {
            Self::All(all) => [all, all],
            Self::ByRole { primary, core } => [primary, core],
        };
        lists.map(|ids| ids.iter().map(|id| id.0.clone()).collect())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("format" = "security-group-id"))]
pub struct SecurityGroupId(pub String);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("format" = "subnet-id"))]
pub struct SubnetId(pub String);

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[schemars(with = "String", extend("format" = "cidr"))]
pub struct Cidr(pub ipnet::IpNet);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("format" = "account-id"))]
pub struct AccountId(pub String);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Bootstrap {
    Script(String),
    WithArguments {
        /// A file relative to the blueprint, or an s3:// URI that is used in place.
        #[schemars(example = &"setup.sh")]
        script: String,
        /// The script's arguments.
        #[serde(default)]
        args: Vec<Scalar>,
    },
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Iam {
    /// More places in S3 that the nodes may read. `*` matches anything.
    #[serde(default)]
    pub read: Vec<S3Uri>,
    /// More places in S3 that the nodes may read, write and delete in.
    #[serde(default)]
    pub write: Vec<S3Uri>,
    /// Managed policies to attach to the nodes' role.
    #[serde(default)]
    pub policies: Vec<PolicyArn>,
    /// Managed policies to attach to the service role, such as one for the KMS key of an encrypted AMI.
    #[serde(default)]
    pub service_policies: Vec<PolicyArn>,
    /// The permissions boundary of both roles.
    pub permissions_boundary: Option<PolicyArn>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("format" = "s3-uri"))]
pub struct S3Uri(pub String);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(extend("format" = "policy-arn"))]
pub struct PolicyArn(pub String);
