//! The arguments of the commands that are about a stack's runs: a blueprint, a job, or both.

use std::path::PathBuf;

use anyhow::Result;

use super::args::InputArgs;
use super::console::read_identity;
use crate::engine::Checked;
use crate::model::blueprint::check_name;

const DEFAULT_BLUEPRINT: &str = "gpuplan.toml";

#[derive(clap::Args)]
pub struct Selection {
    #[command(flatten)]
    input: InputArgs,
    /// Only this job. With the default blueprint, it can stand alone
    job: Option<String>,
}

pub struct Selected {
    pub checked: Checked,
    pub job: Option<String>,
}

impl Selection {
    /// A word that can name a job is one, so a blueprint without an extension is written `./NAME`.
    pub fn read(&self) -> Result<Selected> {
        let (mut input, mut job) = (self.input.input(), self.job.clone());
        let as_job = |word: &str| {
            let name = word.strip_prefix("jobs.").filter(|name| *name != "toml").unwrap_or(word);
            check_name("a job", name).is_none().then(|| name.to_owned())
        };
        match (input.blueprint.to_str().and_then(as_job), job.as_deref().map(as_job)) {
            (_, Some(Some(second))) => job = Some(second),
            (Some(first), _) => {
                input.blueprint = PathBuf::from(job.replace(first).as_deref().unwrap_or(DEFAULT_BLUEPRINT));
            }
            _ => {}
        }
        Ok(Selected { checked: read_identity(&input)?, job })
    }
}

impl Selected {
    pub fn includes(&self, job: &str) -> bool {
        self.job.as_deref().is_none_or(|chosen| chosen == job)
    }
}
