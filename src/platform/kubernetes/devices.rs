//! Counts the GPUs that a pod asks for. Any vendor may name a resource, so one that is not known here has no count.

use serde_json::Value as Json;

use crate::util::quantity::Amounts;

/// Devices, or slices that each count as one. Other accelerators count too: they are as scarce, and as expensive.
const GPUS: [&str; 13] = [
    "*/gpu",
    "*/vgpu",
    "nvidia.com/*",
    "amd.com/*",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "volcano.sh/gpu-number",
    "volcano.sh/vgpu-number",
    "aliyun.com/gpu-count",
    "habana.ai/gaudi",
    "google.com/tpu",
    "aws.amazon.com/neuron*",
    "huawei.com/Ascend*",
];
/// How much of each GPU a container takes. Alone, they do not say of how many.
const SHARES: [&str; 10] = [
    "nvidia.com/gpumem*",
    "nvidia.com/gpucores",
    "nvidia.com/priority",
    "volcano.sh/gpu-memory",
    "volcano.sh/vgpu-memory*",
    "volcano.sh/vgpu-cores",
    "gpu.intel.com/memory.max",
    "gpu.intel.com/millicores",
    "gpu.intel.com/tiles",
    "aliyun.com/gpu-mem",
];
const NOT_GPUS: [&str; 11] = [
    "cpu",
    "memory",
    "ephemeral-storage",
    "hugepages-*",
    "rdma/*",
    "nvidia.com/hostdev",
    "vpc.amazonaws.com/*",
    "networking.gke.io*",
    "*/fuse",
    "*/fpga*",
    "fpga.intel.com/*",
];
/// By which KAI, Run:ai and the container runtime hand out GPUs.
const ANNOTATIONS: [&str; 3] = ["gpu-fraction*", "gpu-memory", "cdi.k8s.io/*"];
/// NVIDIA's runtime gives a container the GPUs that this names, whatever it has asked for.
pub const VISIBLE_DEVICES: &str = "NVIDIA_VISIBLE_DEVICES";

fn is_among(patterns: &[&str], name: &str) -> bool {
    let compiled = |pattern| globset::Glob::new(pattern).expect("these are patterns").compile_matcher();
    patterns.iter().any(|&pattern| name == pattern || (pattern.contains('*') && compiled(pattern).is_match(name)))
}

/// Of one container. The error is what cannot be counted.
pub fn gpus_in(amounts: &Amounts) -> Result<f64, String> {
    let (mut gpus, mut share) = (0.0, None);
    for (name, amount) in amounts.iter().filter(|(name, amount)| amount.units() > 0.0 && !is_among(&NOT_GPUS, name)) {
        match name {
            _ if is_among(&SHARES, name) => share = Some(name),
            _ if is_among(&GPUS, name) => gpus += amount.units(),
            _ => return Err(format!("the resource {name}")),
        }
    }
    match share {
        Some(name) if gpus == 0.0 => Err(format!("the resource {name}")),
        _ => Ok(gpus),
    }
}

/// For a value of [`VISIBLE_DEVICES`].
pub fn names_no_gpu(value: &str) -> bool {
    ["", "void", "none"].contains(&value)
}

/// A way in which a pod template gets GPUs without saying how many.
pub fn uncounted_request(template: &Json) -> Option<String> {
    let items = |list: &Json| list.as_array().cloned().unwrap_or_default();
    let spec = &template["spec"];
    let claim = items(&spec["resourceClaims"])
        .first()
        .map(|claim| format!("the resource claim `{}`", claim["name"].as_str().unwrap_or_default()));
    let mut annotations = template["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
    let annotation = annotations.find(|name| is_among(&ANNOTATIONS, name)).map(|name| format!("the annotation {name}"));
    let containers = items(&spec["containers"]).into_iter().chain(items(&spec["initContainers"]));
    let variable = containers
        .flat_map(|container| items(&container["env"]))
        .any(|variable| variable["name"] == VISIBLE_DEVICES && !variable["value"].as_str().is_some_and(names_no_gpu));
    claim.or(annotation).or(variable.then(|| VISIBLE_DEVICES.to_owned()))
}
