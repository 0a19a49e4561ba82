//! Shows a request exactly as it would be sent, by letting the SDK serialise it and stopping there.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use super::{Clients, write};
use crate::platform::Preview;
use crate::platform::emr::interface::Request;

#[derive(Clone, Debug, Default)]
struct Capture(Arc<Mutex<Vec<u8>>>);

impl Intercept for Capture {
    fn name(&self) -> &'static str {
        "Capture"
    }

    fn read_after_serialization(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock().expect("nothing panics while capturing") =
            context.request().body().bytes().unwrap_or_default().into();
        Err("a preview is never sent".into())
    }
}

pub fn preview<'a>(region: &'a str, request: &'a Request) -> BoxFuture<'a, Result<Preview>> {
    Box::pin(serialise(region, request))
}

async fn serialise(region: &str, request: &Request) -> Result<Preview> {
    let capture = Capture::default();
    let config =
        SdkConfig::builder().behavior_version(BehaviorVersion::latest()).region(Region::new(region.to_owned())).build();
    let clients = Clients {
        emr: aws_sdk_emr::Client::from_conf(
            aws_sdk_emr::config::Builder::from(&config).interceptor(capture.clone()).build(),
        ),
        ec2: aws_sdk_ec2::Client::from_conf(
            aws_sdk_ec2::config::Builder::from(&config).interceptor(capture.clone()).build(),
        ),
        iam: aws_sdk_iam::Client::from_conf(
            aws_sdk_iam::config::Builder::from(&config).interceptor(capture.clone()).build(),
        ),
        config,
    };
    let stopped = write::send(&clients, request).await.err().context("the preview was not stopped")?;
    let body = String::from_utf8(capture.0.lock().expect("nothing panics while capturing").clone())?;
    let (service, body) = match request {
        Request::Launch { .. } | Request::Cluster(..) => {
            let mut body: Json = serde_json::from_str(&body).with_context(|| stopped.to_string())?;
            // The SDK writes maps in a random order.
            body.sort_all_objects();
            ("emr", body)
        }
        _ => {
            let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let pairs = body.split('&').filter_map(|pair| pair.split_once('='));
            let service = if matches!(request, Request::Iam(_)) { "iam" } else { "ec2" };
            (service, pairs.map(|(name, value)| (decode(name), decode(value))).collect())
        }
    };
    Ok(Preview { service, region: region.to_owned(), operation: stopped.operation, body })
}
