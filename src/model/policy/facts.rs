//! What the rules ask about, in the same terms for every target.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::StoreFacts;
use crate::model::blueprint::properties::Given;
use crate::model::blueprint::{Duration, TargetKind, Teardown};
use crate::model::cost::{Bound, Estimate, Obstacle};
use crate::model::desired::{Desired, Job};
use crate::model::diagnostic::KeyPath;

/// The ends of the Spark properties and the variables that name an image, on Kubernetes and on YARN.
const IMAGE_SETTINGS: [&str; 2] = [".container.image", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"];

pub struct Facts<'a> {
    pub estimate: &'a Estimate,
    pub target: Given<TargetKind>,
    /// `None` where the stack starts no compute of its own.
    pub teardown: Option<Teardown>,
    pub max_runtime: Option<Duration>,
    /// Why the compute may outlive it.
    pub overrun: Option<Obstacle>,
    pub gpus: Known<Given<f64>>,
    pub instance_types: Known<Vec<Given<String>>>,
    pub regions: Known<Vec<Given<String>>>,
    pub images: Known<Vec<Given<String>>>,
    pub tagged: Known<Vec<Tagged>>,
    pub ssh_sources: Known<Given<Vec<IpNet>>>,
    pub metered: Option<Metered>,
    pub store: Known<StoreFacts<'a>>,
}

/// Compute on someone else's nodes, whose price a policy may set.
pub struct Metered {
    pub key: KeyPath,
    /// The blueprint's own.
    pub gpu_hour_usd: Option<f64>,
    /// In use at once, beyond what comes with the GPUs.
    pub cores: Bound,
    pub core_hours: Bound,
}

#[derive(Clone)]
pub enum Unknown {
    NeedsLivePlan,
    Unknowable(Obstacle),
}

impl From<Obstacle> for Unknown {
    fn from(obstacle: Obstacle) -> Self {
        Self::Unknowable(obstacle)
    }
}

pub type Known<T> = Result<T, Unknown>;

/// Something that carries tags or labels.
pub struct Tagged {
    pub key: KeyPath,
    pub subject: String,
    pub names: BTreeSet<String>,
    pub help: &'static str,
}

impl<'a> Facts<'a> {
    /// Of a target that adds nothing to what the jobs say.
    pub fn new(
        target: Given<TargetKind>,
        teardown: Option<Teardown>,
        desired: &Desired,
        estimate: &'a Estimate,
    ) -> Self {
        Self {
            estimate,
            target,
            teardown,
            max_runtime: desired.max_runtime,
            overrun: None,
            gpus: estimate.gpus.clone().map(|gpus| Given::new(gpus, estimate.largest.clone())).map_err(Into::into),
            instance_types: Ok(Vec::new()),
            regions: Ok(Vec::new()),
            images: desired
                .variants()
                .map(|(_, job)| images_named_by(job))
                .collect::<Known<Vec<_>>>()
                .map(|images| images.concat()),
            tagged: Ok(Vec::new()),
            ssh_sources: Ok(Given::new(Vec::new(), KeyPath::default())),
            metered: None,
            store: Err(Unknown::NeedsLivePlan),
        }
    }
}

pub fn names_image(setting: &str) -> bool {
    IMAGE_SETTINGS.iter().any(|end| setting.ends_with(end))
}

fn images_named_by(job: &Job) -> Known<Vec<Given<String>>> {
    let mut images = Vec::from_iter(job.properties().filter(|(name, _)| names_image(name)).map(|(_, image)| image));
    for name in job.definition.variable_names().filter(|name| names_image(name)) {
        let key = job.resources.key.child("env_vars").child(name);
        let Some((_, image)) = job.definition.plain_variables().find(|(plain, _)| *plain == name) else {
            return Err(Obstacle::new(key, "a secret could name any image", "write the image out").into());
        };
        images.push(Given::new(image.symbolic(), key));
    }
    Ok(images)
}
