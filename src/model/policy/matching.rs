//! Whether a name or a set of addresses is within what a rule allows.

use ipnet::IpNet;

const DOCKER_HUB: &str = "docker.io";
const PRIVATE_RANGES: [&str; 5] = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
/// The most that one organisation can be taken to own: a /8 of IPv4, and a /16 of IPv6.
const WIDEST_PREFIXES: (i32, i32) = (8, 16);

pub fn is_of_type(name: &str, pattern: &str) -> bool {
    globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

/// Whole parts of the path count, so that `ghcr.io/acme` does not admit `ghcr.io/acme-evil`.
pub fn is_from(image: &str, registry: &str) -> bool {
    let repository = repository(image);
    let rest = repository.strip_prefix(registry).filter(|_| !repository.split('/').any(|part| part == ".."));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// In full, as a container runtime reads it, and without a tag or a digest.
fn repository(image: &str) -> String {
    let name = image.split('@').next().unwrap_or_default();
    let name = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name);
    let is_host =
        |first: &str| first.contains(['.', ':']) || first.contains(char::is_uppercase) || first == "localhost";
    match name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((DOCKER_HUB, name)) {
        (DOCKER_HUB | "index.docker.io", path) if path.contains('/') => format!("{DOCKER_HUB}/{path}"),
        (DOCKER_HUB | "index.docker.io", path) => format!("{DOCKER_HUB}/library/{path}"),
        (host, path) => format!("{host}/{path}"),
    }
}

/// The ranges add up, since two halves of the internet are all of it.
pub fn is_wide_open(ranges: &[IpNet]) -> bool {
    let private = PRIVATE_RANGES.map(|range| range.parse::<IpNet>().expect("these are ranges"));
    let public = ranges.iter().filter(|range| !private.iter().any(|private| private.contains(*range)));
    let (mut ipv4, mut ipv6) = (0.0, 0.0);
    for range in IpNet::aggregate(&public.copied().collect()) {
        let prefix = i32::from(range.prefix_len());
        match range {
            IpNet::V4(_) => ipv4 += 2_f64.powi(WIDEST_PREFIXES.0 - prefix),
            IpNet::V6(_) => ipv6 += 2_f64.powi(WIDEST_PREFIXES.1 - prefix),
        }
    }
    ipv4 > 1.0 || ipv6 > 1.0
}
