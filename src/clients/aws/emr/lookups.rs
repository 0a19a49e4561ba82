//! The reads behind the live checks, by way of the SDK.

use async_trait::async_trait;
use aws_sdk_ec2::types::{
    Filter, {self as ec2},
};
use jiff::Timestamp;

use super::read::{count, ec2_tags};
use super::{Sdk, filter};
use crate::clients::aws::During;
use crate::model::blueprint::Market;

use crate::platform::emr::interface::{
    Hardware, Image, Instance, Lookups, Page, Product, ReleaseDescription, Reply, RouteTable, S3Endpoint, Subnet, Tags,
    TypeDescription,
};

const CLUSTER_TAG: &str = "aws:elasticmapreduce:job-flow-id";

fn any_of(name: &str, values: &[&str]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.iter().map(|&value| value.to_owned()).collect())).build()
}

#[async_trait]
impl Lookups for Sdk {
    async fn subnets(&self, ids: &[String]) -> Reply<Vec<Subnet>> {
        let ids = Vec::from_iter(ids.iter().map(String::as_str));
        let which = if ids.is_empty() { filter("default-for-az", "true") } else { any_of("subnet-id", &ids) };
        let reply =
            self.clients().await.ec2.describe_subnets().filters(which).send().await.during("DescribeSubnets")?;
        let subnet = |subnet: ec2::Subnet| {
            Some(Subnet {
                id: subnet.subnet_id?,
                vpc: subnet.vpc_id?,
                zone: subnet.availability_zone?,
                tags: ec2_tags(subnet.tags),
            })
        };
        Ok(reply.subnets.into_iter().flatten().filter_map(subnet).collect())
    }

    async fn vpc_tags(&self, id: &str) -> Reply<Tags> {
        let request = self.clients().await.ec2.describe_vpcs().filters(filter("vpc-id", id));
        let vpcs = request.send().await.during("DescribeVpcs")?.vpcs;
        Ok(vpcs.into_iter().flatten().flat_map(|vpc| ec2_tags(vpc.tags)).collect())
    }

    async fn route_tables(&self, vpc: &str, page: Option<String>) -> Reply<Page<RouteTable>> {
        let request = self.clients().await.ec2.describe_route_tables().filters(filter("vpc-id", vpc));
        let reply = request.set_next_token(page).send().await.during("DescribeRouteTables")?;
        let table = |table: &ec2::RouteTable| RouteTable {
            id: table.route_table_id.clone().unwrap_or_default(),
            has_other_exit: table.routes().iter().any(leads_to_public_addresses),
            subnets: table.associations().iter().filter_map(|association| association.subnet_id.clone()).collect(),
            is_main: table.associations().iter().any(|association| association.main == Some(true)),
            has_internet_gateway: table
                .routes()
                .iter()
                .any(|route| route.gateway_id().is_some_and(|id| id.starts_with("igw-"))),
        };
        Ok(Page { items: reply.route_tables().iter().map(table).collect(), next: reply.next_token })
    }

    async fn s3_endpoints(&self, vpc: &str, page: Option<String>) -> Reply<Page<S3Endpoint>> {
        let request = self.clients().await.ec2.describe_vpc_endpoints().filters(filter("vpc-id", vpc));
        let reply = request.set_next_token(page).send().await.during("DescribeVpcEndpoints")?;
        let for_s3 =
            reply.vpc_endpoints().iter().filter(|each| each.service_name().is_some_and(|name| name.ends_with(".s3")));
        let items = for_s3.map(|endpoint| match endpoint.vpc_endpoint_type {
            Some(ec2::VpcEndpointType::Interface) => S3Endpoint::Interface,
            _ => S3Endpoint::Gateway(endpoint.route_table_ids().to_vec()),
        });
        Ok(Page { items: items.collect(), next: reply.next_token })
    }

    async fn offerings(&self, types: &[&str], page: Option<String>) -> Reply<Page<(String, String)>> {
        let request = (self.clients().await.ec2.describe_instance_type_offerings())
            .location_type(ec2::LocationType::AvailabilityZone)
            .filters(any_of("instance-type", types));
        let reply = request.set_next_token(page).send().await.during("DescribeInstanceTypeOfferings")?;
        let offerings = reply.instance_type_offerings.into_iter().flatten();
        let items = offerings.filter_map(|offer| Some((offer.instance_type?.as_str().to_owned(), offer.location?)));
        Ok(Page { items: items.collect(), next: reply.next_token })
    }

    async fn running_instances(&self, page: Option<String>) -> Reply<Page<Instance>> {
        let request = self
            .clients()
            .await
            .ec2
            .describe_instances()
            .filters(any_of("instance-state-name", &["pending", "running"]));
        let reply = request.max_results(1000).set_next_token(page).send().await.during("DescribeInstances")?;
        let instances =
            reply.reservations.into_iter().flatten().filter_map(|reservation| reservation.instances).flatten();
        Ok(Page { items: instances.filter_map(instance).collect(), next: reply.next_token })
    }

    async fn ec2_quota(&self, code: &str) -> Reply<Option<f64>> {
        let quotas = aws_sdk_servicequotas::Client::new(&self.clients().await.config);
        let reply = quotas.get_service_quota().service_code("ec2").quota_code(code).send().await;
        Ok(reply.during("GetServiceQuota")?.quota.and_then(|quota| quota.value))
    }

    async fn has_key_pair(&self, name: &str) -> Reply<bool> {
        match self.clients().await.ec2.describe_key_pairs().key_names(name).send().await.during("DescribeKeyPairs") {
            Err(error) if error.code == "InvalidKeyPair.NotFound" => Ok(false),
            reply => Ok(!reply?.key_pairs().is_empty()),
        }
    }

    async fn image(&self, id: &str) -> Reply<Option<Image>> {
        let images =
            match self.clients().await.ec2.describe_images().image_ids(id).send().await.during("DescribeImages") {
                Err(error) if error.code.starts_with("InvalidAMIID.") => None,
                reply => reply?.images,
            };
        Ok(images.into_iter().flatten().next().map(|image| Image {
            state: image.state.unwrap_or(ec2::ImageState::Available).as_str().to_owned(),
            architecture: image.architecture.unwrap_or(ec2::ArchitectureValues::X8664).as_str().to_owned(),
        }))
    }

    async fn has_security_configuration(&self, name: &str) -> Reply<bool> {
        let request = self.clients().await.emr.describe_security_configuration().name(name);
        match request.send().await.during("DescribeSecurityConfiguration") {
            Err(error) if error.code == "InvalidRequestException" && error.message.contains("does not exist") => {
                Ok(false)
            }
            reply => reply.map(|_| true),
        }
    }

    async fn permitted_public_ports(&self) -> Reply<Option<Vec<(i32, i32)>>> {
        let request = self.clients().await.emr.get_block_public_access_configuration();
        let block = request.send().await.during("GetBlockPublicAccessConfiguration")?.block_public_access_configuration;
        Ok(block.filter(|block| block.block_public_security_group_rules == Some(true)).map(|block| {
            let ranges = block.permitted_public_security_group_rule_ranges().iter();
            ranges.filter_map(|range| range.min_range.map(|first| (first, range.max_range.unwrap_or(first)))).collect()
        }))
    }

    async fn instance_types(&self, names: &[&str], page: Option<String>) -> Reply<Page<TypeDescription>> {
        // Asked for by name, one unknown type would fail the whole call.
        let request = self.clients().await.ec2.describe_instance_types().filters(any_of("instance-type", names));
        let reply = request.set_next_token(page).send().await.during("DescribeInstanceTypes")?;
        Ok(Page { items: reply.instance_types().iter().filter_map(type_description).collect(), next: reply.next_token })
    }

    async fn supported_types(&self, release: &str, page: Option<String>) -> Reply<Page<String>> {
        let request = self.clients().await.emr.list_supported_instance_types().release_label(release).set_marker(page);
        let reply = request.send().await.during("ListSupportedInstanceTypes")?;
        let items =
            reply.supported_instance_types.into_iter().flatten().filter_map(|supported| supported.r#type).collect();
        Ok(Page { items, next: reply.marker })
    }

    async fn release(&self, label: &str, page: Option<String>) -> Reply<Page<ReleaseDescription>> {
        let request = self.clients().await.emr.describe_release_label().release_label(label).set_next_token(page);
        let reply = request.send().await.during("DescribeReleaseLabel")?;
        let applications = reply.applications.into_iter().flatten();
        let description = ReleaseDescription {
            applications: applications
                .filter_map(|each| Some((each.name?, each.version.unwrap_or_default())))
                .collect(),
            os_releases: reply.available_os_releases.into_iter().flatten().filter_map(|each| each.label).collect(),
        };
        Ok(Page { items: vec![description], next: reply.next_token })
    }

    async fn prices(&self, product: &Product, now: Timestamp, page: Option<String>) -> Reply<Page<f64>> {
        self.quote(product, now, page).await
    }
}

/// A prefix list may hold anything, but one that leads to a gateway endpoint serves that one service.
fn leads_to_public_addresses(route: &ec2::Route) -> bool {
    let gateway = route.gateway_id().unwrap_or_default();
    let is_public = match route.destination_cidr_block().and_then(|range| range.parse::<ipnet::Ipv4Net>().ok()) {
        Some(range) => !range.network().is_private(),
        None => route.destination_prefix_list_id.is_some() && !gateway.starts_with("vpce-"),
    };
    is_public && gateway != "local" && route.state != Some(ec2::RouteState::Blackhole)
}

fn instance(instance: ec2::Instance) -> Option<Instance> {
    let market = match instance.instance_lifecycle {
        None => Market::OnDemand,
        Some(ec2::InstanceLifecycleType::Spot) => Market::Spot,
        // Capacity blocks and the like have quotas of their own.
        Some(_) => return None,
    };
    Some(Instance {
        instance_type: instance.instance_type?.as_str().to_owned(),
        market,
        vcpus: instance.cpu_options.and_then(|cpu| count(cpu.core_count)?.checked_mul(count(cpu.threads_per_core)?)),
        cluster: ec2_tags(instance.tags).remove(CLUSTER_TAG),
    })
}

fn type_description(info: &ec2::InstanceTypeInfo) -> Option<TypeDescription> {
    let gpu = info.gpu_info().and_then(|gpus| gpus.gpus().iter().find(|gpu| gpu.manufacturer() == Some("NVIDIA")));
    let architectures = info.processor_info().map(|processor| processor.supported_architectures()).unwrap_or_default();
    Some(TypeDescription {
        name: info.instance_type()?.as_str().to_owned(),
        hardware: Hardware {
            vcpus: count(info.v_cpu_info()?.default_v_cpus)?,
            memory_mib: info.memory_info()?.size_in_mib?.try_into().ok()?,
            // EC2 counts a share of one GPU as none.
            gpus: gpu.map_or(0, |gpu| count(gpu.count).unwrap_or_default().max(1)),
            gpu_memory_mib: gpu.and_then(|gpu| gpu.memory_info()?.size_in_mib?.try_into().ok()),
        },
        architectures: architectures.iter().map(|architecture| architecture.as_str().to_owned()).collect(),
    })
}
