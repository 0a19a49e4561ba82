//! What the store still knows of a cluster that has ended: what was asked for, and EMR's own logs.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::records::{EmrPlacement, Launch};
use super::usage::Launches;
use crate::plan::Values;
use crate::store::Location;
use crate::world::World;

const PACKED_LOG_BYTES: u64 = 1 << 20;
const LOG_BYTES: u64 = 16 << 20;

/// It is empty where the record of the launch cannot be found.
#[derive(Default)]
pub struct Launched {
    pub settings: Values,
    id: Option<String>,
}

impl From<&Launch> for Launched {
    fn from(launch: &Launch) -> Self {
        Self { settings: launch.fixed.clone(), id: launch.cluster_id().map(str::to_owned) }
    }
}

impl Launched {
    pub async fn running(world: &World, placement: &EmrPlacement) -> Self {
        let launches = Launches::behind(world, vec![placement]).await.unwrap_or_default();
        launches.of(placement).map(Self::from).unwrap_or_default()
    }

    pub async fn with_id(world: &World, id: &str) -> Self {
        Launch::of_cluster(world, id).await.ok().flatten().as_ref().map(Self::from).unwrap_or_default()
    }

    /// The folder that has one for each node.
    pub fn node_logs(&self) -> Option<Location> {
        let root: Location = self.settings.get("log_uri")?.as_str()?.parse().ok()?;
        root.bucket()?;
        Some(root.join(self.id.as_ref()?).join("node"))
    }

    /// What an action wrote to its standard error or, failing that, to its standard output.
    pub async fn bootstrap_log(
        world: &World,
        logs: &Location,
        instance: Option<&str>,
        number: usize,
    ) -> Option<String> {
        let folder = logs.join(instance.unwrap_or_default());
        let listing = world.storage.list(&folder).await.ok()?;
        for stream in ["stderr", "stdout"] {
            let ending = format!("bootstrap-actions/{number}/{stream}.gz");
            let Some(path) = listing.keys().find(|path| path.ends_with(&ending)) else { continue };
            let packed = world.storage.tail(&folder.join(path), PACKED_LOG_BYTES).await.ok()??;
            let mut log = Vec::new();
            if MultiGzDecoder::new(&packed[..]).take(LOG_BYTES).read_to_end(&mut log).is_ok() && !log.is_empty() {
                return Some(String::from_utf8_lossy(&log).into_owned());
            }
        }
        None
    }
}
