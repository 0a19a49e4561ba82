//! What gpuplan knows about instance types and EMR releases: the tables in `catalogue/`, under what AWS says today.

use super::preflight::ReleaseDescription;
use crate::model::blueprint::{self, Pool};
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::sizing::Version;

const INSTANCE_TYPES: &str = include_str!("../../../catalogue/instance-types.csv");
const RELEASES: &str = include_str!("../../../catalogue/releases.csv");
pub const DATE: &str = include_str!("../../../catalogue/date.txt").trim_ascii();

/// What EC2 says about an instance type.
#[derive(Clone, Debug)]
pub struct Hardware {
    pub vcpus: u32,
    pub memory_mib: u64,
    /// NVIDIA's only.
    pub gpus: u32,
    /// Of each GPU.
    pub gpu_memory_mib: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct InstanceType {
    pub hardware: Hardware,
    /// What EMR gives to YARN. No API reports these.
    pub yarn_memory_mib: Option<u64>,
    pub yarn_vcores: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Release {
    pub spark: Option<Version>,
    pub scala: Option<String>,
    /// The Java that Spark runs on, and the newest one that the nodes have.
    pub java: Option<u32>,
    pub java_max: Option<u32>,
    pub cuda: Option<Version>,
    /// By AWS.
    pub supported: Option<bool>,
}

/// Whether a release has an instance type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Present,
    Absent { since: Option<Version> },
    Unknown,
}

#[derive(Deserialize)]
struct InstanceRow {
    vcpus: Option<u32>,
    memory_mib: Option<u64>,
    gpus: Option<u32>,
    gpu_memory_mib: Option<u64>,
    yarn_memory_mib: Option<u64>,
    yarn_vcores: Option<u32>,
    since_5: String,
    since_6: String,
    since_7: String,
    instance_store: String,
}

/// The default knows only the built-in tables.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    hardware: BTreeMap<String, Hardware>,
    releases: BTreeMap<String, ReleaseDescription>,
    types_by_release: BTreeMap<String, Vec<String>>,
}

impl Catalogue {
    pub fn learn_hardware(&mut self, instance_type: &str, hardware: Hardware) {
        self.hardware.insert(instance_type.to_owned(), hardware);
    }

    pub fn learn_release(&mut self, label: &str, description: ReleaseDescription) {
        self.releases.insert(label.to_owned(), description);
    }

    /// Only AWS knows this.
    pub fn description(&self, release: &str) -> Option<&ReleaseDescription> {
        self.releases.get(release)
    }

    /// A type that `types` leaves out counts as absent.
    pub fn learn_supported_types(&mut self, release: &str, types: Vec<String>) {
        self.types_by_release.insert(release.to_owned(), types);
    }

    pub fn has_learnt_types_of(&self, release: &str) -> bool {
        self.types_by_release.contains_key(release)
    }

    pub fn instance_type(&self, name: &str) -> Option<InstanceType> {
        let row: Option<InstanceRow> = row(INSTANCE_TYPES, name);
        let (yarn_memory_mib, yarn_vcores) =
            row.as_ref().map_or((None, None), |row| (row.yarn_memory_mib, row.yarn_vcores));
        let hardware = self.hardware.get(name).cloned().or_else(|| {
            let InstanceRow { vcpus, memory_mib, gpus, gpu_memory_mib, .. } = row?;
            Some(Hardware { vcpus: vcpus?, memory_mib: memory_mib?, gpus: gpus?, gpu_memory_mib })
        })?;
        Some(InstanceType { hardware, yarn_memory_mib, yarn_vcores })
    }

    /// An unknown type is judged by its family: of EC2's G and P families, only g4ad has another maker's GPU.
    pub fn has_gpu(&self, instance_type: &str) -> bool {
        let by_family = instance_type.starts_with(['g', 'p']) && !instance_type.starts_with("g4ad");
        self.instance_type(instance_type).map_or(by_family, |known| known.hardware.gpus > 0)
    }

    /// Whether each of a pool's nodes has one, whichever type it is of.
    pub fn has_gpus(&self, pool: &Pool) -> bool {
        pool.types.iter().all(|(name, _)| self.has_gpu(name))
    }

    pub fn release(&self, label: &str) -> Option<Release> {
        let spark = self.description(label).and_then(|release| release.version_of("Spark")?.parse().ok());
        match (row::<Release>(RELEASES, label), spark) {
            (known, Some(spark)) => Some(Release { spark: Some(spark), ..known.unwrap_or_default() }),
            (known, None) => known,
        }
    }

    pub fn availability(&self, instance_type: &str, release: &str) -> Availability {
        let first = row::<InstanceRow>(INSTANCE_TYPES, instance_type).zip(release.parse().ok()).and_then(
            |(row, version): (_, Version)| {
                let lines = [row.since_5, row.since_6, row.since_7];
                Some((lines.into_iter().nth(version.0.checked_sub(5)? as usize)?, version))
            },
        );
        let since = first.as_ref().and_then(|(first, _)| first.parse::<Version>().ok());
        match (self.types_by_release.get(release), first, since) {
            (Some(types), ..) if types.iter().any(|name| name == instance_type) => Availability::Present,
            (Some(_), first, _) => {
                Availability::Absent { since: since.filter(|&since| first.is_some_and(|(_, own)| own < since)) }
            }
            (None, Some((_, version)), Some(since)) if version >= since => Availability::Present,
            // A patch may have brought a type to an older line, which the table cannot say.
            (None, Some((_, Version(.., 1..))), Some(_)) => Availability::Unknown,
            (None, _, Some(_)) => Availability::Absent { since },
            (None, Some((first, _)), _) if first == "no" && row::<Release>(RELEASES, release).is_some() => {
                Availability::Absent { since: None }
            }
            _ => Availability::Unknown,
        }
    }
}

/// The newest CUDA that a release can have: that of the next release of its line for which it is known.
pub fn newest_cuda(label: &str) -> Option<Version> {
    let own = blueprint::Release::of_label(label)?;
    let is_later =
        |other: &&str| blueprint::Release::of_label(other).is_some_and(|other| other.0 == own.0 && other >= own);
    let labels = RELEASES.lines().skip(1).filter_map(|line| line.split(',').next());
    labels.filter(is_later).find_map(|later| row::<Release>(RELEASES, later)?.cuda)
}

/// Whether it is known to have disks of its own.
pub fn has_instance_store(name: &str) -> bool {
    row::<InstanceRow>(INSTANCE_TYPES, name).is_some_and(|row| row.instance_store == "yes")
}

pub fn instance_type_names() -> impl Iterator<Item = &'static str> {
    INSTANCE_TYPES.lines().skip(1).filter_map(|line| line.split(',').next())
}

/// Parses only the row that is asked for.
fn row<T: DeserializeOwned>(table: &str, name: &str) -> Option<T> {
    let mut lines = table.lines();
    let header = lines.next()?;
    let line = lines.find(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(',')))?;
    let record = csv::StringRecord::from_iter(line.split(','));
    Some(record.deserialize(Some(&header.split(',').collect())).expect("the built-in tables are tested"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses() {
        assert!(instance_type_names().all(|name| row::<InstanceRow>(INSTANCE_TYPES, name).is_some()));
        let mut labels = RELEASES.lines().skip(1).filter_map(|line| line.split(',').next());
        assert!(labels.all(|label| row::<Release>(RELEASES, label).is_some_and(|release| release.spark.is_some())));
    }

    #[test]
    fn what_aws_says_overrides_the_tables() {
        let mut catalogue = Catalogue::default();
        let since = Some(Version(5, 30, 0));
        assert_eq!(catalogue.availability("g4dn.xlarge", "emr-5.27.0"), Availability::Absent { since });
        assert_eq!(catalogue.availability("g4dn.xlarge", "emr-5.30.0"), Availability::Present);
        assert_eq!(catalogue.availability("g99.xlarge", "emr-5.30.0"), Availability::Unknown);
        catalogue.learn_supported_types("emr-5.30.0", vec!["g99.xlarge".to_owned()]);
        assert_eq!(catalogue.availability("g99.xlarge", "emr-5.30.0"), Availability::Present);
        assert_eq!(catalogue.availability("g4dn.xlarge", "emr-5.30.0"), Availability::Absent { since: None });
    }
}
