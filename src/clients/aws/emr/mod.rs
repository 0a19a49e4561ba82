//! The [`Api`] by way of the AWS SDK, whose types go no further than this folder.

mod configurations;
mod describe;
mod iam;
mod lookups;
mod nodes;
mod preview;
mod prices;
mod read;
mod write;

use crate::util::aws_error::ApiError;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_ec2::types::Filter;
use aws_sdk_emr::types::ClusterState;
use aws_smithy_types::DateTime;
use tokio::sync::OnceCell;

pub use self::describe::describe;
pub use self::preview::preview;
use super::{Aws, During, answered_within};
use crate::platform::emr::interface::{
    Api, BootstrapAction, Caller, Cluster, ClusterFilter, GroupFilter, InstanceGroup, ListedCluster, MARK_TAG, Page,
    Reply, Request, SecurityGroup, Step,
};

pub struct Sdk {
    aws: Aws,
    region: String,
    clients: OnceCell<Clients>,
}

struct Clients {
    emr: aws_sdk_emr::Client,
    ec2: aws_sdk_ec2::Client,
    iam: aws_sdk_iam::Client,
    config: SdkConfig,
}

impl Sdk {
    pub fn new(aws: Aws, region: &str) -> Self {
        Self { aws, region: region.to_owned(), clients: OnceCell::new() }
    }

    async fn clients(&self) -> &Clients {
        let connect = || async {
            let config = (self.aws.config().await.to_builder())
                .region(Region::new(self.region.clone()))
                .timeout_config(answered_within(Duration::from_secs(60)))
                // The SDK would resend a RunJobFlow whose reply was lost, and so start a second cluster.
                .retry_config(RetryConfig::disabled())
                .build();
            Clients {
                emr: aws_sdk_emr::Client::new(&config),
                ec2: aws_sdk_ec2::Client::new(&config),
                iam: aws_sdk_iam::Client::new(&config),
                config,
            }
        };
        self.clients.get_or_init(connect).await
    }
}

/// Where the account or the region lacks the feature, no cluster can have a policy.
fn lacks_idle_policies(error: &ApiError) -> bool {
    error.code == "UnknownOperationException" || error.message.contains("not available for this account")
}

fn filter(name: impl Into<String>, value: &str) -> Filter {
    Filter::builder().name(name).values(value).build()
}

#[async_trait]
impl Api for Sdk {
    async fn caller(&self) -> Reply<Caller> {
        let sts = aws_sdk_sts::Client::new(&self.clients().await.config);
        let identity = sts.get_caller_identity().send().await.during("GetCallerIdentity")?;
        Ok(Caller { account: identity.account.unwrap_or_default(), arn: identity.arn.unwrap_or_default() })
    }

    async fn regions(&self) -> Reply<Vec<String>> {
        let reply = self.clients().await.ec2.describe_regions().send().await.during("DescribeRegions")?;
        Ok(reply.regions.into_iter().flatten().filter_map(|region| region.region_name).collect())
    }

    async fn clusters(&self, filter: ClusterFilter, page: Option<String>) -> Reply<Page<ListedCluster>> {
        use ClusterState::{Bootstrapping, Running, Starting, Terminating, Waiting};
        let request = self.clients().await.emr.list_clusters().set_marker(page);
        let request = match filter {
            ClusterFilter::NotEnded => {
                request.set_cluster_states(Some(vec![Starting, Bootstrapping, Running, Waiting, Terminating]))
            }
            ClusterFilter::CreatedAfter(time) => request.created_after(DateTime::from_secs(time.as_second())),
        };
        let reply = request.send().await.during("ListClusters")?;
        let clusters = reply.clusters.into_iter().flatten();
        let items = clusters.filter_map(|listed| Some(ListedCluster { id: listed.id?, name: listed.name? })).collect();
        Ok(Page { items, next: reply.marker })
    }

    async fn cluster(&self, id: &str) -> Reply<Option<Cluster>> {
        match self.clients().await.emr.describe_cluster().cluster_id(id).send().await.during("DescribeCluster") {
            Err(error) if error.code == "InvalidRequestException" && error.message.contains("not valid") => Ok(None),
            reply => Ok(reply?.cluster.map(|cluster| read::cluster(cluster, &self.region))),
        }
    }

    async fn instance_groups(&self, cluster: &str, page: Option<String>) -> Reply<Page<InstanceGroup>> {
        let request = self.clients().await.emr.list_instance_groups().cluster_id(cluster).set_marker(page);
        let reply = request.send().await.during("ListInstanceGroups")?;
        Ok(Page {
            items: reply.instance_groups.into_iter().flatten().map(nodes::read_group).collect(),
            next: reply.marker,
        })
    }

    async fn instance_fleets(&self, cluster: &str, page: Option<String>) -> Reply<Page<InstanceGroup>> {
        let request = self.clients().await.emr.list_instance_fleets().cluster_id(cluster).set_marker(page);
        let reply = request.send().await.during("ListInstanceFleets")?;
        Ok(Page {
            items: reply.instance_fleets.into_iter().flatten().map(nodes::read_fleet).collect(),
            next: reply.marker,
        })
    }

    async fn bootstrap_actions(&self, cluster: &str, page: Option<String>) -> Reply<Page<BootstrapAction>> {
        let request = self.clients().await.emr.list_bootstrap_actions().cluster_id(cluster).set_marker(page);
        let reply = request.send().await.during("ListBootstrapActions")?;
        let items = reply.bootstrap_actions.into_iter().flatten().filter_map(read::bootstrap_action).collect();
        Ok(Page { items, next: reply.marker })
    }

    async fn steps(&self, cluster: &str, page: Option<String>) -> Reply<Page<Step>> {
        let reply = self
            .clients()
            .await
            .emr
            .list_steps()
            .cluster_id(cluster)
            .set_marker(page)
            .send()
            .await
            .during("ListSteps")?;
        Ok(Page { items: reply.steps.into_iter().flatten().map(read::step).collect(), next: reply.marker })
    }

    async fn idle_timeout(&self, cluster: &str) -> Reply<Option<crate::model::blueprint::Duration>> {
        let request = self.clients().await.emr.get_auto_termination_policy().cluster_id(cluster);
        let policy = match request.send().await.during("GetAutoTerminationPolicy") {
            Err(error) if lacks_idle_policies(&error) => None,
            reply => reply?.auto_termination_policy,
        };
        let seconds = policy.and_then(|policy| u32::try_from(policy.idle_timeout?).ok());
        Ok(seconds.filter(|&seconds| seconds > 0).map(crate::model::blueprint::Duration::from_seconds))
    }

    async fn security_groups(&self, which: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
        let which = match which {
            GroupFilter::Marked(mark) => filter(format!("tag:{MARK_TAG}"), mark),
            GroupFilter::AnyMark => filter("tag-key", MARK_TAG),
            GroupFilter::Admitting(group) => filter("ip-permission.group-id", group),
            GroupFilter::Id(group) => filter("group-id", group),
        };
        let request = self.clients().await.ec2.describe_security_groups().filters(which);
        let groups = request.send().await.during("DescribeSecurityGroups")?.security_groups;
        Ok(groups.into_iter().flatten().map(|group| read::security_group(group, &self.region)).collect())
    }

    async fn vpc(&self, subnet: Option<&str>) -> Reply<Option<String>> {
        let ec2 = &self.clients().await.ec2;
        let Some(subnet) = subnet else {
            let reply =
                ec2.describe_vpcs().filters(filter("is-default", "true")).send().await.during("DescribeVpcs")?;
            return Ok(reply.vpcs.into_iter().flatten().find_map(|vpc| vpc.vpc_id));
        };
        let reply =
            ec2.describe_subnets().filters(filter("subnet-id", subnet)).send().await.during("DescribeSubnets")?;
        Ok(reply.subnets.into_iter().flatten().find_map(|subnet| subnet.vpc_id))
    }

    async fn send(&self, request: &Request) -> Reply<Option<String>> {
        write::send(self.clients().await, request).await
    }
}
