//! What the rules ask about, in the same terms for every target.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use crate::blueprint::{Pool, TargetKind, Teardown};
use crate::cost::{self, Estimate, Obstacle};
use crate::desired::{Desired, Job, Target};
use crate::diagnostic::KeyPath;
use crate::job::properties::{Given, Properties};
use crate::observe::Actual;
use crate::platform::emr::ExistingCluster;
use crate::platform::kubernetes::{self, footprint, image_of};

const EXISTING_CLUSTER_KEY: &str = "emr.cluster_id";
const MASTER_KEY: &str = "local.spark_master";
/// The ends of the Spark properties and the variables that name an image, on Kubernetes and on YARN.
const IMAGE_SETTINGS: [&str; 2] = [".container.image", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"];

pub struct Facts<'a> {
    pub desired: &'a Desired,
    pub estimate: &'a Estimate,
    /// `None` offline.
    pub actual: Option<&'a Actual>,
    /// What existing security groups let in, if they were read.
    pub ssh_sources: Option<anyhow::Result<Vec<IpNet>>>,
}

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

fn given<T>(value: T, key: impl Into<KeyPath>) -> Given<T> {
    Given { value, key: key.into() }
}

impl Facts<'_> {
    pub fn target(&self) -> Given<TargetKind> {
        match self.desired.target {
            Target::Local { .. } => given(TargetKind::Local, "local"),
            Target::Emr(_) => given(TargetKind::Emr, "emr"),
            Target::Existing(_) => given(TargetKind::BorrowedEmr, EXISTING_CLUSTER_KEY),
            Target::Kubernetes(_) => given(TargetKind::Kubernetes, "kubernetes"),
        }
    }

    /// `None` where the stack starts no compute of its own.
    pub fn teardown(&self) -> Option<Teardown> {
        self.desired.cluster().map(|spec| spec.teardown).or(self.desired.namespace().map(|spec| spec.teardown))
    }

    pub fn gpus(&self) -> Known<Given<f64>> {
        self.require_this_machine()?;
        if let Target::Existing(_) = self.desired.target {
            let (actual, existing_cluster) = self.existing_cluster()?;
            let gpus = existing_cluster.pools().map(|pool| cost::gpus_of(&pool, &actual.emr.catalogue));
            return Ok(given(gpus.sum::<cost::Bound>()? + self.estimate.gpus.clone()?, EXISTING_CLUSTER_KEY));
        }
        Ok(given(self.estimate.gpus.clone()?, self.estimate.largest.clone()))
    }

    /// An empty task group counts too: anyone can resize it.
    pub fn instance_types(&self) -> Known<Vec<Given<String>>> {
        let types = |pool: Pool| pool.types.into_iter().map(|(name, key)| given(name, key));
        match &self.desired.target {
            Target::Emr(spec) => Ok(spec.node_sets.iter().flat_map(|set| types(set.pool.clone())).collect()),
            Target::Existing(_) => Ok(self.existing_cluster()?.1.pools().flat_map(types).collect()),
            Target::Kubernetes(spec) => self.selected(spec, "node.kubernetes.io/instance-type"),
            Target::Local { .. } => self.require_this_machine().map(|()| Vec::new()),
        }
    }

    pub fn regions(&self) -> Known<Vec<Given<String>>> {
        self.require_this_machine()?;
        match self.desired.namespace() {
            Some(spec) => self.selected(spec, "topology.kubernetes.io/region"),
            None => Ok(Vec::from_iter(self.desired.region().map(|region| given(region.clone(), "emr.region")))),
        }
    }

    pub fn images(&self) -> Known<Vec<Given<String>>> {
        let is_image = |setting: &str| IMAGE_SETTINGS.iter().any(|end| setting.ends_with(end));
        let mut images = Vec::new();
        for (classification, properties) in self.desired.cluster().iter().flat_map(|spec| &spec.configurations) {
            let table = KeyPath::from("emr.configurations").child(classification);
            let settings = properties.iter().filter(|(name, _)| is_image(name));
            images.extend(settings.map(|(name, image)| given(image.clone(), table.child(name))));
        }
        for job in self.desired.jobs.values() {
            let (definition, key) = (&job.definition, &job.resources.key);
            images.extend(properties(job).filter(|(name, _)| is_image(name)).map(|(_, image)| image));
            for name in definition.variable_names().filter(|name| is_image(name)) {
                let key = key.child("env_vars").child(name);
                let Some((_, image)) = definition.plain_variables().find(|(plain, _)| *plain == name) else {
                    return Err(Obstacle::new(key, "a secret could name any image", "write the image out").into());
                };
                images.push(given(image.symbolic(), key));
            }
            let Some(spec) = self.desired.namespace() else { continue };
            let own_key = match (&definition.image, &spec.table.trainer_image) {
                (Some(_), _) => key.child("image"),
                (None, Some(_)) if job.resources.is_trainer => "kubernetes.trainer_image".into(),
                (None, _) => "kubernetes.image".into(),
            };
            images.extend(image_of(definition, &spec.table).map(|image| given(image.to_owned(), own_key)));
            for pods in footprint(spec, job) {
                let template = pods.key.child("pod_template");
                images.extend(pods.template_images().map(|image| given(image.to_owned(), template.clone())));
            }
        }
        Ok(images)
    }

    pub fn tagged(&self) -> Known<Vec<Tagged>> {
        let cluster = |key: &str, tags: &BTreeMap<String, String>, help| {
            let names = tags.iter().filter(|(_, value)| !value.trim().is_empty()).map(|(name, _)| name.clone());
            vec![Tagged { key: key.into(), subject: "the cluster".to_owned(), names: names.collect(), help }]
        };
        match &self.desired.target {
            Target::Emr(spec) => Ok(cluster("emr.tags", &spec.tags, "give each a value in [emr.tags]")),
            Target::Existing(_) => Ok(cluster(
                EXISTING_CLUSTER_KEY,
                &self.existing_cluster()?.1.cluster.tags,
                "have its owner tag it, or name another",
            )),
            Target::Kubernetes(spec) => {
                let all = self.desired.jobs.values().flat_map(|job| footprint(spec, job));
                Ok(Vec::from_iter(all.map(|pods| Tagged {
                    key: pods.key.child("pod_template"),
                    subject: format!("`{}`", pods.key),
                    names: pods.labels().cloned().collect(),
                    help: "give each a value under metadata.labels, in a `pod_template`",
                })))
            }
            Target::Local { .. } => self.require_this_machine().map(|()| Vec::new()),
        }
    }

    pub fn ssh_sources(&self) -> Known<Given<Vec<IpNet>>> {
        self.require_this_machine()?;
        let groups = KeyPath::from("emr.security_groups");
        let key = match &self.desired.target {
            Target::Emr(spec) => match (&spec.own_groups, &spec.fixed.groups) {
                (Some(ranges), _) => {
                    let ranges = ranges.iter().filter_map(|range| range.parse().ok());
                    return Ok(given(ranges.collect(), groups.child("ssh_from")));
                }
                (None, Some(_)) => groups,
                (None, None) => {
                    let message = "EMR's default security groups are shared, and may let anyone in";
                    let help = "add an [emr.security_groups] table, so that the stack has groups of its own";
                    return Err(Obstacle::new(groups, message, help).into());
                }
            },
            Target::Existing(_) => EXISTING_CLUSTER_KEY.into(),
            Target::Kubernetes(_) | Target::Local { .. } => return Ok(given(Vec::new(), KeyPath::default())),
        };
        let cause = match (&self.ssh_sources, self.actual) {
            (Some(Ok(ranges)), _) => return Ok(given(ranges.clone(), key)),
            (Some(Err(cause)), _) => format!("{cause:#}"),
            (None, Some(_)) => "EMR does not name them".to_owned(),
            (None, None) => return Err(Unknown::NeedsLivePlan),
        };
        let help = "plan with credentials that allow ec2:DescribeSecurityGroups";
        Err(Obstacle::new(key, format!("the security groups could not be read ({cause})"), help).into())
    }

    fn existing_cluster(&self) -> Known<(&Actual, &ExistingCluster)> {
        self.actual
            .and_then(|actual| Some((actual, actual.emr.existing_cluster.as_ref()?)))
            .ok_or(Unknown::NeedsLivePlan)
    }

    /// The local target can hand its Spark jobs to a cluster that gpuplan knows nothing about.
    fn require_this_machine(&self) -> Known<()> {
        match &self.desired.target {
            Target::Local { spark_master } if !spark_master.starts_with("local") => {
                let message = format!("nothing is known about the nodes behind {spark_master}");
                Err(Obstacle::new(MASTER_KEY, message, "use a local master, or describe the cluster as a target")
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// The values that a label of the pods' nodes can have. Only a node selector settles that.
    fn selected(&self, spec: &kubernetes::Spec, label: &str) -> Known<Vec<Given<String>>> {
        let key = KeyPath::from("kubernetes.node_selector").child(label);
        let shared = spec.table.node_selector.get(label).map(|value| given(value.0.clone(), key.clone()));
        let mut values = Vec::new();
        for job in self.desired.jobs.values() {
            for pods in footprint(spec, job) {
                let own =
                    pods.node_selector(label).map(|value| given(value.to_owned(), pods.key.child("pod_template")));
                values.push(shared.clone().or(own).ok_or_else(|| {
                    let help = format!("set \"{label}\" in `kubernetes.node_selector`");
                    Obstacle::new(key.clone(), "the pods may run on any node", help)
                })?);
            }
            let selector = format!(".node.selector.{label}");
            values.extend(properties(job).filter(|(name, _)| name.ends_with(&selector)).map(|(_, value)| value));
        }
        Ok(values)
    }
}

fn properties(job: &Job) -> impl Iterator<Item = (String, Given<String>)> {
    job.definition.work.spark().into_iter().flat_map(|spark| Properties::of(spark, &job.resources.key, None).0)
}
