//! Prices, from the Price List and from EC2's spot history.

use aws_config::Region;
use aws_sdk_pricing::types::{Filter, FilterType};
use aws_smithy_types::DateTime;
use jiff::Timestamp;
use serde_json::Value as Json;

use super::Sdk;
use crate::clients::aws::During;
use crate::platform::emr::interface::{Page, Product, Reply};

impl Sdk {
    pub(super) async fn quote(&self, product: &Product, now: Timestamp, page: Option<String>) -> Reply<Page<f64>> {
        match product {
            Product::Spot(name) => self.spot_prices(name, now, page).await,
            Product::OnDemand(name) => {
                let attributes = [
                    ("instanceType", name.as_str()),
                    ("operatingSystem", "Linux"),
                    ("tenancy", "Shared"),
                    ("preInstalledSw", "NA"),
                    ("capacitystatus", "Used"),
                ];
                self.list_prices("AmazonEC2", &attributes, "Hrs", page).await
            }
            Product::EmrFee(name) => {
                let attributes = [("instanceType", name.as_str()), ("softwareType", "EMR")];
                self.list_prices("ElasticMapReduce", &attributes, "Hrs", page).await
            }
            Product::Volume(name) => {
                let attributes = [("volumeApiName", name.as_str()), ("productFamily", "Storage")];
                self.list_prices("AmazonEC2", &attributes, "GB-Mo", page).await
            }
        }
    }

    /// A history that starts now has the current price of each zone.
    async fn spot_prices(&self, instance_type: &str, now: Timestamp, page: Option<String>) -> Reply<Page<f64>> {
        let request = (self.clients().await.ec2.describe_spot_price_history())
            .instance_types(instance_type.into())
            .product_descriptions("Linux/UNIX")
            .start_time(DateTime::from_secs(now.as_second()));
        let reply = request.set_next_token(page).send().await.during("DescribeSpotPriceHistory")?;
        let items = reply.spot_price_history().iter().filter_map(|entry| entry.spot_price()?.parse().ok()).collect();
        Ok(Page { items, next: reply.next_token })
    }

    async fn list_prices(
        &self,
        service: &str,
        attributes: &[(&str, &str)],
        unit: &str,
        page: Option<String>,
    ) -> Reply<Page<f64>> {
        // Only these three regions serve the list, each for every region.
        let server = match self.region.split('-').next() {
            Some("eu") => "eu-central-1",
            Some("ap") => "ap-south-1",
            _ => "us-east-1",
        };
        let config = self.clients().await.config.to_builder().region(Region::new(server)).build();
        let filter = |(field, value): (&str, &str)| {
            Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build().expect("it is complete")
        };
        let filters = attributes.iter().copied().chain([("regionCode", self.region.as_str())]).map(filter).collect();
        let request = aws_sdk_pricing::Client::new(&config).get_products().service_code(service);
        let reply = request.set_filters(Some(filters)).set_next_token(page).send().await.during("GetProducts")?;
        let items = reply.price_list().iter().flat_map(|product| on_demand_prices(product, unit)).collect();
        Ok(Page { items, next: reply.next_token })
    }
}

/// Each product is a JSON document of its own.
fn on_demand_prices(product: &str, unit: &str) -> Vec<f64> {
    let product: Json = serde_json::from_str(product).unwrap_or_default();
    let rates = values(&product["terms"]["OnDemand"]).flat_map(|term| values(&term["priceDimensions"]));
    rates
        .filter(|rate| rate["unit"] == unit)
        .filter_map(|rate| rate["pricePerUnit"]["USD"].as_str()?.parse().ok())
        .collect()
}

fn values(object: &Json) -> impl Iterator<Item = &Json> {
    object.as_object().into_iter().flat_map(|fields| fields.values())
}
