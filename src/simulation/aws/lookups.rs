//! The reads that only inform a plan. This caller may make none of them, and no plan may stall for that.

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::Value as Json;

use super::{DENIED, Region};

use crate::platform::emr::interface::{Product, *};
use crate::util::aws_error::{ApiError, FailureKind};

fn denied<T>() -> Reply<T> {
    let (code, message) = (DENIED.to_owned(), DENIED.to_owned());
    Err(ApiError { operation: "A lookup", fault: FailureKind::Refused, status: Some(403), code, message })
}

macro_rules! deny {
    ($interface:ident: $($name:ident($($argument:ty),*) -> $reply:ty;)*) => {
        #[async_trait]
        impl $interface for Region {
            $(async fn $name(&self, $(_: $argument),*) -> Reply<$reply> { denied() })*
        }
    };
}

type Marker = Option<String>;

deny! { Iam:
    role_names(Marker) -> Page<String>;
    role(&str) -> Option<IamRole>;
    attached_policies(&str, Marker) -> Page<String>;
    inline_policy_names(&str, Marker) -> Page<String>;
    inline_policy(&str, &str) -> Json;
    instance_profile(&str) -> Option<Profile>;
}

deny! { Lookups:
    subnets(&[String]) -> Vec<Subnet>;
    vpc_tags(&str) -> Tags;
    route_tables(&str, Marker) -> Page<RouteTable>;
    offerings(&[&str], Marker) -> Page<(String, String)>;
    running_instances(Marker) -> Page<Instance>;
    ec2_quota(&str) -> Option<f64>;
    has_key_pair(&str) -> bool;
    image(&str) -> Option<Image>;
    has_security_configuration(&str) -> bool;
    permitted_public_ports() -> Option<Vec<(i32, i32)>>;
    instance_types(&[&str], Marker) -> Page<TypeDescription>;
    supported_types(&str, Marker) -> Page<String>;
    release(&str, Marker) -> Page<ReleaseDescription>;
    s3_endpoints(&str, Marker) -> Page<S3Endpoint>;
    prices(&Product, Timestamp, Marker) -> Page<f64>;
}
