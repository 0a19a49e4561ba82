//! Who may act, and who may connect: accounts, roles and security groups.

use crate::model::blueprint::{Emr, SecurityGroups};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};

const MAX_ADDITIONAL_GROUPS: usize = 4;

pub fn check(emr: &Emr) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    if let Some(groups) = &emr.security_groups {
        findings.extend(check_existing_groups(groups));
        for (index, range) in groups.ssh_from.iter().enumerate().filter(|(_, range)| range.0.prefix_len() == 0) {
            let message = format!("{} opens SSH to the whole internet", range.0);
            let problem =
                Diagnostic::warning(Code::OpenToWorld, message, "name your own range, such as \"203.0.113.7/32\"");
            findings.push(problem.at(KeyPath::from("emr.security_groups.ssh_from").child(index)));
        }
    }
    let additional = emr.additional_security_groups.iter().flat_map(|groups| groups.by_role());
    if additional.into_iter().any(|ids| ids.len() > MAX_ADDITIONAL_GROUPS) {
        let message = format!("EMR puts a node in {MAX_ADDITIONAL_GROUPS} additional groups at most");
        findings.push(Diagnostic::error(Code::BadValue, message, "remove some").at("emr.additional_security_groups"));
    }
    for (key, role) in [("service_role", &emr.service_role), ("instance_profile", &emr.instance_profile)] {
        if emr.iam.is_some() && role.is_some() {
            let message = "with [emr.iam], gpuplan creates both the service role and the instance profile";
            let problem = Diagnostic::error(Code::ConflictingKeys, message, format!("remove `{key}`, or [emr.iam]"));
            findings.push(problem.at(KeyPath::from("emr").child(key)));
        }
    }
    findings
}

fn check_existing_groups(groups: &SecurityGroups) -> Option<Diagnostic> {
    let key = |key: &str| KeyPath::from("emr.security_groups").child(key);
    let lacks = |missing: &str| {
        let message = format!("EMR needs both groups or neither, and `{missing}` is missing");
        Some(Diagnostic::error(Code::MissingKey, message, format!("add {missing} = \"sg-…\"")).at(key(missing)))
    };
    match (&groups.primary, &groups.core) {
        (Some(_), None) => lacks("core"),
        (None, Some(_)) => lacks("primary"),
        (Some(_), Some(_)) if !groups.ssh_from.is_empty() => {
            let help = "add the rule to that group yourself, or remove `primary` and `core`";
            Some(
                Diagnostic::error(Code::ConflictingKeys, "gpuplan never changes an existing group", help)
                    .at(key("ssh_from")),
            )
        }
        (None, None) if groups.service_access.is_some() => {
            let help = "add `primary` and `core`, or remove it: gpuplan creates one where the subnet is private";
            let message = "an existing service-access group goes with existing groups for the nodes";
            Some(Diagnostic::error(Code::ConflictingKeys, message, help).at(key("service_access")))
        }
        _ => None,
    }
}
