//! What a job's pods would take and run, known without its inputs and without a cluster.

use serde::Deserialize;
use serde_json::Value as Json;

use super::devices::{VISIBLE_DEVICES, gpus_in, names_no_gpu, uncounted_request};
use super::manifest::GPU;
use super::sizing::in_pods;
use super::spec::Spec;
use super::state::{PodSpec, Resources};
use crate::model::blueprint::properties::{Given, Properties};
use crate::model::cost::{Bound, Obstacle};
use crate::model::desired::Job;
use crate::model::diagnostic::KeyPath;
use crate::model::sizing::{Container, Sizing};
use crate::util::quantity::{Amounts, Quantity};

/// Spark Streaming has a dynamic allocation of its own.
const DYNAMIC_ALLOCATIONS: [&str; 2] = ["spark.dynamicAllocation", "spark.streaming.dynamicAllocation"];
/// What Spark starts with if it is told nothing.
const DEFAULT_EXECUTORS: u32 = 2;
const DEFAULT_GRACE_SECONDS: f64 = 30.0;

/// A job's pods of one role.
pub struct Footprint {
    /// The role's table.
    pub key: KeyPath,
    pub most: Result<u32, Obstacle>,
    pub gpus_each: Bound,
    pub cores_each: f64,
    pub gib_each: f64,
    template: Json,
}

pub fn footprint(spec: &Spec, job: &Job) -> Vec<Footprint> {
    let (work, fit) = (&job.definition.work, in_pods(&job.resources));
    let properties = work.spark().map(|spark| Properties::of(spark, &job.resources.key, None)).unwrap_or_default();
    let templates = work.pod_templates();
    let pods = |table: &str, most, size: &Option<Container>| {
        let template = spec.template(templates.iter().find(|(own, _)| *own == table).map(|(_, path)| *path));
        let mut pods =
            Footprint::new(job.resources.key.child(table), most, template, own_amounts(size, table, &properties));
        if let Some(key) = names_gpus(job, &properties) {
            pods.gpus_each = Err(uncounted(key, VISIBLE_DEVICES));
        }
        pods
    };
    if work.spark().is_none() {
        return vec![pods("worker", Ok(fit.workers.unwrap_or(1)), &fit.executor)];
    }
    let mut executors = pods("executors", most_executors(job, &fit, &properties), &fit.executor);
    executors.gpus_each = executors.gpus_each.and_then(|gpus| Ok(gpus + added_by_spark(&properties, fit.gpus_each)?));
    vec![pods("driver", Ok(1), &fit.driver), executors]
}

fn uncounted(key: KeyPath, request: &str) -> Obstacle {
    let help = format!("remove it, and ask for GPUs by number: with `gpus`, `device`, or a resource such as {GPU}");
    Obstacle::new(key, format!("gpuplan cannot tell how many GPUs {request} stands for"), help)
}

/// What gpuplan asks for in the first container.
fn own_amounts(size: &Option<Container>, table: &str, properties: &Properties) -> Amounts {
    let size = size.clone().unwrap_or_default();
    let cores = format!("spark.kubernetes.{}.request.cores", table.trim_end_matches('s'));
    let cores = properties.0.get(&cores).and_then(|cores| cores.value.trim().parse().ok());
    let gpus = (size.gpus > 0).then(|| (GPU, Quantity::whole(size.gpus)));
    let amounts =
        [("cpu", cores.unwrap_or(Quantity::whole(size.cores))), ("memory", Quantity::mebibytes(size.memory().0))];
    amounts.into_iter().chain(gpus).map(|(name, amount)| (name.to_owned(), amount)).collect()
}

/// The key by which a job sets [`VISIBLE_DEVICES`].
fn names_gpus(job: &Job, properties: &Properties) -> Option<KeyPath> {
    let mut plain = job.definition.plain_variables();
    let is_harmless = plain.any(|(name, value)| name == VISIBLE_DEVICES && names_no_gpu(&value.symbolic()));
    let variable = job.definition.variable_names().find(|name| *name == VISIBLE_DEVICES && !is_harmless);
    let mut properties = properties.0.iter();
    let property = properties.find(|(name, given)| name.ends_with(VISIBLE_DEVICES) && !names_no_gpu(&given.value));
    variable
        .map(|name| job.resources.key.child("env_vars").child(name))
        .or(property.map(|(_, given)| given.key.clone()))
}

fn most_executors(job: &Job, fit: &Sizing, Properties(properties): &Properties) -> Result<u32, Obstacle> {
    // Spark also takes its settings from Java's options, as -Dspark.….
    let variables = job.definition.plain_variables();
    let variables = variables.map(|(name, value)| (value.symbolic(), job.resources.key.child("env_vars").child(name)));
    let mut texts = properties.values().map(|given| (given.value.clone(), given.key.clone())).chain(variables);
    if let Some((_, key)) = texts.find(|(text, _)| DYNAMIC_ALLOCATIONS.iter().any(|prefix| text.contains(prefix))) {
        let message = "dynamic allocation is set here, where gpuplan cannot count its executors";
        return Err(Obstacle::new(key, message, "give each of its properties a key in `conf`"));
    }
    let mut most = fit.executors;
    for prefix in DYNAMIC_ALLOCATIONS {
        let property = |name: &str| properties.get(&format!("{prefix}.{name}"));
        let number = |name: &str| property(name).and_then(|given| given.value.trim().parse::<u32>().ok());
        // Without a count, gpuplan does not turn it off, and the image may turn it on.
        let is_on = property("enabled").map_or(most.is_none(), |flag| !flag.value.trim().eq_ignore_ascii_case("false"));
        if is_on {
            let limit = number("maxExecutors").ok_or_else(|| {
                let message = format!("dynamic allocation lets `{}` take any number of executors", job.resources.key);
                Obstacle::new(job.resources.key.child("conf"), message, format!("set {prefix}.maxExecutors"))
            })?;
            let if_left_off = most.or(property("enabled").is_none().then_some(DEFAULT_EXECUTORS));
            most = if_left_off.max(Some(limit)).max(number("minExecutors")).max(number("initialExecutors"));
        }
    }
    Ok(most.unwrap_or(DEFAULT_EXECUTORS))
}

/// Spark asks for each of an executor's resources as `VENDOR/NAME`, beside what the template asks for.
fn added_by_spark(Properties(properties): &Properties, own: u32) -> Bound {
    let each = properties.iter().filter_map(|(property, Given { value: vendor, key })| {
        let name = property.strip_prefix("spark.executor.resource.")?.strip_suffix(".vendor")?;
        let resource = Some(format!("{}/{name}", vendor.trim())).filter(|resource| resource != GPU)?;
        let amount = match name {
            "gpu" => Ok(Quantity::whole(own)),
            _ => properties.get(&format!("spark.executor.resource.{name}.amount"))?.value.trim().parse(),
        };
        let gpus = amount
            .map_err(|_| format!("the resource {resource}"))
            .and_then(|amount| gpus_in(&[(resource, amount)].into()));
        Some(gpus.map_err(|request| uncounted(key.clone(), &request)))
    });
    each.sum()
}

fn gpus_of(spec: &PodSpec) -> Result<f64, String> {
    // A share of a GPU counts only in a container that says of how many.
    for container in spec.containers.iter().chain(&spec.init_containers) {
        gpus_in(&container.resources.most())?;
    }
    gpus_in(&spec.total(Resources::most))
}

impl Footprint {
    fn new(key: KeyPath, most: Result<u32, Obstacle>, template: Json, own: Amounts) -> Self {
        let mut spec = PodSpec::deserialize(&template["spec"]).expect("a template is checked when it is read");
        spec.containers.resize_with(spec.containers.len().max(1), Default::default);
        // The job's own GPUs replace those of the first container. Its cores and memory may be only a default.
        let first = &mut spec.containers[0].resources;
        let mut amounts = first.most();
        for (name, amount) in own {
            let in_template = amounts.get(&name).copied().filter(|_| name != GPU).unwrap_or_default();
            amounts.insert(name, amount.max(in_template));
        }
        *first = Resources::limited_to(amounts);

        let total = spec.total(Resources::most);
        let in_all =
            |name: &str| total.get(name).max(spec.resources.most().get(name)).map_or(0.0, |amount| amount.units());
        let gpus = uncounted_request(&template).map_or_else(|| gpus_of(&spec), Err);
        Self {
            gpus_each: gpus.map_err(|request| uncounted(key.child("pod_template"), &request)),
            cores_each: in_all("cpu"),
            gib_each: in_all("memory") / f64::from(1 << 30),
            key,
            most,
            template,
        }
    }

    /// Those that the template adds. Its first container gets the job's own image.
    pub fn template_images(&self) -> impl Iterator<Item = &str> {
        let list = |name: &str| self.template["spec"][name].as_array().into_iter().flatten();
        let containers = list("containers").skip(1).chain(list("initContainers")).chain(list("ephemeralContainers"));
        let volumes = list("volumes").map(|volume| &volume["image"]["reference"]);
        containers.map(|container| &container["image"]).chain(volumes).filter_map(Json::as_str)
    }

    /// The names of the template's labels that have a value.
    pub fn labels(&self) -> impl Iterator<Item = &String> {
        let labels = self.template["metadata"]["labels"].as_object().into_iter().flatten();
        labels.filter(|(_, value)| *value != "").map(|(name, _)| name)
    }

    /// Whether the template has the job's own container ask for a resource.
    pub fn asks_for(&self, resource: &str) -> bool {
        let own = Resources::deserialize(&self.template["spec"]["containers"][0]["resources"]).unwrap_or_default();
        own.most().get(resource).is_some_and(|amount| amount.units() > 0.0)
    }

    pub fn grace_seconds(&self) -> f64 {
        grace_seconds(&self.template)
    }

    pub fn node_selector(&self, label: &str) -> Option<&str> {
        self.template["spec"]["nodeSelector"][label].as_str()
    }
}

/// How long a pod may go on once it has been told to stop.
pub(super) fn grace_seconds(pod: &Json) -> f64 {
    pod["spec"]["terminationGracePeriodSeconds"].as_f64().unwrap_or(DEFAULT_GRACE_SECONDS).max(0.0)
}
