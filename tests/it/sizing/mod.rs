//! Whether jobs fit their nodes, with no network.

mod derived;
mod refused;
mod spark;

use std::collections::BTreeMap;

use crate::mistakes::EMR;
use crate::support::Project;

fn cluster(release: &str, core: &str, count: u32) -> String {
    let top = EMR.replace("teardown = 'manual'\n", "");
    format!(
        "{top}[emr]\nregion = 'us-east-1'\nrelease = '{release}'\nprimary.instance_type = 'm5.xlarge'\n\
         core = {{ instance_type = '{core}', count = {count} }}\n"
    )
}

/// Two nodes, each with 4 cores, 12,288 MiB for YARN and one GPU.
fn two_gpus() -> String {
    cluster("emr-7.14.0", "g4dn.xlarge", 2)
}

/// The properties that the one job's step gives to spark-submit.
fn submitted(project: &Project) -> BTreeMap<String, String> {
    let rendering = project.run("render --format json").exits(0).json();
    let mut scripts = rendering["scripts"].as_array().unwrap().iter().map(|script| script["text"].as_str().unwrap());
    let arguments = scripts.find_map(|text| text.split_once("\nARGUMENTS=(")?.1.split_once("\n)\n")).unwrap().0;
    let words = shlex::split(arguments).unwrap();
    let settings = words.windows(2).filter(|pair| pair[0] == "--conf").filter_map(|pair| pair[1].split_once('='));
    settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
