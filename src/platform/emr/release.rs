//! What a release lacks, whatever its nodes are.

use super::catalogue::{Catalogue, newest_cuda};
use super::spec::ClusterSpec;
use crate::model::blueprint::Release;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, suggest};
use crate::model::sizing::Version;

/// Driver 525, which the trainer needs, came with this.
const TRAINER_CUDA: Version = Version(12, 0, 0);
/// Releases with an older one came out before that driver did.
const OLDEST_HOPEFUL_CUDA: Version = Version(11, 0, 0);

pub fn check_release(spec: &ClusterSpec, catalogue: &Catalogue) -> Vec<Diagnostic> {
    let (label, mut findings) = (&spec.release, Vec::new());
    if catalogue.release(label).is_some_and(|release| release.supported == Some(false)) {
        let metadata = match needs_imds_v1(label, spec.version) {
            true => ", and its nodes do not start in an account that requires IMDSv2",
            false => "",
        };
        let message = format!("AWS no longer supports {label}{metadata}");
        let problem = Diagnostic::warning(Code::UnsupportedRelease, message, "use emr-5.36.0, emr-6.6.0 or later");
        findings.push(problem.at("emr.release"));
    }

    let described = catalogue.description(label);
    let known = Vec::from_iter(described.iter().flat_map(|release| &release.applications).map(|(name, _)| &**name));
    for (index, name) in spec.fixed.applications.iter().enumerate() {
        let help = if spec.version >= Release(8, 0) && name.eq_ignore_ascii_case("hadoop") {
            "remove it: YARN and HDFS come with Spark".to_owned()
        } else if !known.is_empty() && !known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            suggest(name, known.iter().copied(), "")
        } else {
            continue;
        };
        let problem = Diagnostic::error(Code::ReleaseLacks, format!("{label} has no application {name}"), help);
        findings.push(problem.at(KeyPath::from("emr.applications").child(index)));
    }

    if let Some((wanted, offered)) = spec.fixed.os_release.as_ref().zip(described.map(|release| &release.os_releases))
        && !offered.is_empty()
        && !offered.contains(wanted)
    {
        let (message, help) = (format!("{label} does not run on Amazon Linux {wanted}"), offered.join(", "));
        findings
            .push(Diagnostic::error(Code::ReleaseLacks, message, format!("use one of: {help}")).at("emr.os_release"));
    }
    findings
}

fn needs_imds_v1(label: &str, version: Release) -> bool {
    let is_early = version < Release(5, 32) || (Release(6, 0)..Release(6, 2)).contains(&version);
    is_early && !["emr-5.23.1", "emr-5.27.1"].contains(&label)
}

/// For the trainer on GPUs. AWS publishes each release's CUDA, and not its driver.
pub fn check_driver(label: &str, may_have_own_driver: bool) -> Option<Diagnostic> {
    let cuda @ Version(major, minor, _) = newest_cuda(label).filter(|&cuda| cuda < TRAINER_CUDA)?;
    let is_guess = may_have_own_driver || cuda >= OLDEST_HOPEFUL_CUDA;
    let message = format!(
        "{label} has CUDA {major}.{minor} at most, so its driver {} older than the 525 that the trainer needs",
        if is_guess { "may be" } else { "is" }
    );
    Some(Diagnostic::error(Code::GpuDriver, message, "use emr-7.3.0 or later, or device = \"cpu\"").softened(is_guess))
}
