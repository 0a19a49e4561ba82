//! The real services behind the traits of the platforms and the store. No other code names an SDK or an HTTP client.
//!
//! Without the feature `aws` or `kubernetes`, its module only refuses to connect.

#[cfg_attr(not(feature = "aws"), path = "without_aws.rs")]
pub mod aws;
#[cfg_attr(not(feature = "kubernetes"), path = "without_kubernetes.rs")]
mod kubernetes;
mod mlflow;
mod webhook;
mod yarn;

use std::sync::Arc;

use self::aws::Aws;
pub use self::mlflow::Mlflow;
pub use self::webhook::webhook_in;
use crate::engine::Checked;
use crate::model::run::Salt;
use crate::model::s3_settings::S3Settings;
use crate::model::stack::Stack;
use crate::platform::World;
use crate::platform::emr::Regions;
use crate::platform::kubernetes::Clusters;
use crate::store::{Storage, Store};
use crate::util::aws_error::SIGN_IN;
use crate::util::clock::SystemClock;
use crate::util::interrupts::Signals;

pub fn world_of(checked: &Checked) -> World {
    let region = checked.located_target().and_then(|target| target.region());
    let mut world = connect(checked.desired.stack.clone(), region.cloned(), checked.desired.s3.clone());
    world.store.secrets = checked.desired.secrets.clone();
    world
}

/// Connects to nothing until it is used.
pub fn connect(stack: Stack, region: Option<String>, s3: S3Settings) -> World {
    let (aws, mut random) = (Aws::new(region), [0; _]);
    getrandom::fill(&mut random).expect("every supported system has random numbers");
    World {
        emr: regions(aws.clone()),
        store: Store {
            stack,
            git: None,
            holds_lock: false.into(),
            secrets: Arc::default(),
            storage: storage(aws, s3),
            clock: Arc::new(SystemClock),
        },
        interrupts: Arc::new(Signals),
        new_salt: Salt::new(random),
        preview: aws::preview,
        yarn: Arc::new(yarn::Rest),
        kubernetes: clusters(),
    }
}

/// For a command that has no stack.
pub fn storage_with(s3: S3Settings) -> Storage {
    storage(Aws::new(None), s3)
}

fn storage(aws: Aws, s3: S3Settings) -> Storage {
    Storage::new(s3.clone(), Box::new(move |name| aws.open_bucket(&s3, name)))
}

pub fn regions(aws: Aws) -> Regions {
    Regions::new(Box::new(move |region| aws.connect(region)))
}

pub fn clusters() -> Clusters {
    Clusters::new(Box::new(kubernetes::Kube))
}

#[derive(Debug, thiserror::Error)]
#[expect(dead_code, reason = "each build makes only some of these")]
pub enum NoCredentials {
    #[error("found no AWS credentials")]
    NotSetUp,
    #[error("found no usable AWS credentials ({0})")]
    Unusable(String),
    #[error("{}", missing_feature("aws"))]
    NotBuilt,
}

impl NoCredentials {
    pub fn with_help(&self) -> String {
        match self {
            Self::NotBuilt => self.to_string(),
            _ => format!("{self}: {SIGN_IN}"),
        }
    }
}

fn missing_feature(name: &str) -> String {
    format!("this gpuplan was built without the feature `{name}`: install it again with its default features")
}

#[cfg(all(test, not(feature = "aws"), not(feature = "kubernetes")))]
mod tests {
    use super::*;
    use crate::engine::plan::{Purpose, plan};
    use crate::engine::{Input, Mode};

    #[tokio::test]
    async fn without_the_features_a_plan_works_offline_and_names_them_live() {
        let blueprint = concat!(env!("CARGO_MANIFEST_DIR"), "/blueprints/emr-train.toml").into();
        let input = Input { blueprint, trainer: Some(crate::simulation::trainer()), ..Input::default() };
        let checked = input.read(Mode::Live, &[]).unwrap();
        let offline = plan(&checked, None, &[], Purpose::Review).await.report;
        assert!(offline.is_sound() && !offline.changes.is_empty());

        let live = plan(&checked, Some(&world_of(&checked)), &[], Purpose::Review).await.report;
        assert!(live.diagnostics[0].message.contains("without the feature `aws`"), "{:?}", live.diagnostics);
        assert!(clusters().locate(None, "ml").unwrap_err().to_string().contains("without the feature `kubernetes`"));
    }
}
