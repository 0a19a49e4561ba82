//! The reads that only inform a plan: no resource of the stack's is found through them.

use async_trait::async_trait;
use jiff::Timestamp;

use crate::model::blueprint::Market;

use crate::platform::emr::api::{Page, Reply};
use crate::platform::emr::catalogue::Hardware;
use crate::platform::emr::prices::Product;
use crate::platform::emr::spec::Tags;

#[derive(Clone, Debug)]
pub struct Subnet {
    pub id: String,
    pub vpc: String,
    pub zone: String,
    pub tags: Tags,
}

pub struct RouteTable {
    pub id: String,
    pub subnets: Vec<String>,
    pub is_main: bool,
    pub has_internet_gateway: bool,
    /// It sends public addresses somewhere else, such as to a NAT or a transit gateway.
    pub has_other_exit: bool,
}

impl RouteTable {
    /// A subnet without a route table of its own follows its VPC's main one.
    pub fn of<'a>(tables: &'a [Self], subnet: &str) -> Option<&'a Self> {
        let own = tables.iter().find(|table| table.subnets.iter().any(|id| id == subnet));
        own.or(tables.iter().find(|table| table.is_main))
    }

    pub fn is_private(tables: &[Self], subnet: &str) -> bool {
        !Self::of(tables, subnet).is_some_and(|table| table.has_internet_gateway)
    }
}

pub enum S3Endpoint {
    /// It serves the subnets of these route tables.
    Gateway(Vec<String>),
    /// It serves the whole VPC.
    Interface,
}

#[derive(Clone, Debug, Default)]
pub struct ReleaseDescription {
    /// Each name, with its version.
    pub applications: Vec<(String, String)>,
    pub os_releases: Vec<String>,
}

impl ReleaseDescription {
    pub fn version_of(&self, application: &str) -> Option<&str> {
        self.applications.iter().find(|(name, _)| name == application).map(|(_, version)| version.as_str())
    }
}

pub struct Instance {
    pub instance_type: String,
    pub market: Market,
    pub vcpus: Option<u32>,
    /// The EMR cluster that it is a node of.
    pub cluster: Option<String>,
}

pub struct Image {
    pub state: String,
    pub architecture: String,
}

pub struct TypeDescription {
    pub name: String,
    pub hardware: Hardware,
    pub architectures: Vec<String>,
}

#[async_trait]
pub trait Lookups {
    /// Those of `ids` that exist or, without any, the default VPC's default subnets.
    async fn subnets(&self, ids: &[String]) -> Reply<Vec<Subnet>>;
    async fn vpc_tags(&self, id: &str) -> Reply<Tags>;
    async fn route_tables(&self, vpc: &str, page: Option<String>) -> Reply<Page<RouteTable>>;
    async fn s3_endpoints(&self, vpc: &str, page: Option<String>) -> Reply<Page<S3Endpoint>>;

    /// Pairs of a type and a zone that offers it.
    async fn offerings(&self, types: &[&str], page: Option<String>) -> Reply<Page<(String, String)>>;
    /// The instances that count against a quota.
    async fn running_instances(&self, page: Option<String>) -> Reply<Page<Instance>>;
    async fn ec2_quota(&self, code: &str) -> Reply<Option<f64>>;
    async fn has_key_pair(&self, name: &str) -> Reply<bool>;
    async fn image(&self, id: &str) -> Reply<Option<Image>>;
    async fn has_security_configuration(&self, name: &str) -> Reply<bool>;
    /// The port ranges that EMR lets a cluster open to the world. `None` if it does not block public access.
    async fn permitted_public_ports(&self) -> Reply<Option<Vec<(i32, i32)>>>;
    /// Those of `names` that the region has.
    async fn instance_types(&self, names: &[&str], page: Option<String>) -> Reply<Page<TypeDescription>>;
    async fn supported_types(&self, release: &str, page: Option<String>) -> Reply<Page<String>>;
    /// Each page has one item, with some of the applications.
    async fn release(&self, label: &str, page: Option<String>) -> Reply<Page<ReleaseDescription>>;
    /// Every price that is quoted for it, in US dollars.
    async fn prices(&self, product: &Product, now: Timestamp, page: Option<String>) -> Reply<Page<f64>>;
}
