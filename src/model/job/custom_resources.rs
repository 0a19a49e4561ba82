//! YARN's custom resources, as Spark accepts them.

use crate::model::blueprint::properties::Properties;
use crate::model::diagnostic::{Code, Diagnostic};

const MEMORY: [&str; 3] = ["memory", "memory-mb", "mb"];
const CORES: [&str; 3] = ["cores", "vcores", "cpu-vcores"];

pub fn check(Properties(properties): &Properties) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for (property, given) in properties {
        let Some((role, rest)) = property.strip_prefix("spark.yarn.").and_then(|rest| rest.split_once(".resource."))
        else {
            continue;
        };
        let (table, prefix) = match role {
            "am" => ("application_master", "spark.yarn.am"),
            "driver" => ("driver", "spark.driver"),
            "executor" => ("executors", "spark.executor"),
            _ => continue,
        };
        let refuse =
            |message: String, help: String| Diagnostic::error(Code::YarnResource, message, help).at(given.key.clone());
        // Where the same thing is also asked for in the proper way, both places are named.
        let instead = |name: &str, proper_key: &str, proper: &str| match properties.get(&format!("{prefix}.{proper}")) {
            Some(other) => {
                let message = format!("`{name}` is asked for both by `{}` and by `{}`", given.key, other.key);
                refuse(message, format!("keep only `{}`", other.key)).also_at(other.key.clone())
            }
            None => refuse(
                format!("Spark does not take `{name}` as a custom resource"),
                format!("use `{table}.{proper_key}`"),
            ),
        };
        findings.extend(match rest.strip_suffix(".amount") {
            None => Some(refuse(format!("Spark refuses {property}"), "end it in `.amount`".to_owned())),
            Some(name) if MEMORY.contains(&name) => Some(instead(name, "memory", "memory")),
            Some(name) if CORES.contains(&name) => Some(instead(name, "cores", "cores")),
            Some(name @ ("gpu" | "yarn.io/gpu")) if role != "am" => Some(instead(name, "gpus", "resource.gpu.amount")),
            Some(name @ "yarn.io/fpga") if role != "am" => {
                let help = format!("use conf.\"{prefix}.resource.fpga.amount\", which Spark translates");
                Some(refuse(format!("Spark does not take `{name}` as a custom resource"), help))
            }
            Some(name) if !is_resource_name(name) => {
                let help = "start with a letter, and use letters, digits and . _ - /".to_owned();
                Some(refuse(format!("`{name}` cannot name a YARN resource"), help))
            }
            Some(_) if !is_amount(&given.value) => {
                let help = "write a whole number, with a unit such as G if the resource has one".to_owned();
                Some(refuse(format!("`{}` is not an amount of a YARN resource", given.value), help))
            }
            Some(_) => None,
        });
    }
    findings
}

fn is_resource_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte))
}

fn is_amount(text: &str) -> bool {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let units = ["", "p", "n", "u", "m", "k", "M", "G", "g", "T", "t", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];
    unit.len() < text.len() && units.contains(&unit)
}
