//! The parts of a cluster's spec that depend on the rest of the blueprint, or on its files.

use super::bootstrap;
use super::derived_config::derive_config;
use super::roles::Grants;
use crate::blueprint::Loaded;
use crate::desired::{Desired, Target};
use crate::diagnostic::Diagnostic;

pub fn complete(desired: &mut Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let (Some(emr), Target::Emr(spec)) = (loaded.blueprint.own_cluster(), &mut desired.target) else { return findings };
    spec.fixed.bootstrap = bootstrap::resolve(emr, &loaded.folder, &desired.stack, &mut findings);
    desired.layout = Some(derive_config(spec, emr, &desired.jobs, &desired.artifacts, &desired.stack, &mut findings));
    findings.extend(bootstrap::check_count(spec));
    if let Some(iam) = &emr.iam {
        let grants = Grants::new(iam, spec, &desired.stack, &desired.artifacts, &loaded.blueprint);
        findings.extend(grants.check(&loaded.blueprint));
        spec.own_roles = Some(grants);
    }
    findings
}
