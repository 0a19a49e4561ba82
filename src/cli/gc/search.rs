use anyhow::{Result, bail};

use crate::clients;
use crate::clients::NoCredentials;
use crate::clients::aws::Aws;
use crate::platform::gc::Findings;
use crate::platform::{emr, kubernetes};

#[derive(clap::Args)]
pub struct Search {
    /// Look only on this platform. Without it, each one for which there are credentials
    #[arg(long, value_enum)]
    target: Option<Platform>,
    /// Look in this AWS region, instead of all that are enabled
    #[arg(long = "region", value_name = "REGION", value_parser = plain)]
    regions: Vec<String>,
    /// Look in this context of the kubeconfig, instead of the current one
    #[arg(long = "context", value_name = "NAME")]
    contexts: Vec<String>,
    /// Look in this namespace, instead of all
    #[arg(long = "namespace", value_name = "NAME", value_parser = plain)]
    namespaces: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Platform {
    Emr,
    Kubernetes,
}

/// It becomes part of a host's name, or of a URL's path.
fn plain(name: &str) -> Result<String, &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_name = !name.is_empty() && name.bytes().all(is_plain);
    is_name
        .then(|| name.to_owned())
        .ok_or("give one name, of lower-case letters, digits and `-`; repeat the flag for more")
}

impl Search {
    /// Also returns why a platform was left out. One that the arguments name never is.
    pub async fn run(&self) -> Result<(Findings, Vec<String>)> {
        let names_aws = self.target == Some(Platform::Emr) || !self.regions.is_empty();
        let names_kubernetes =
            self.target == Some(Platform::Kubernetes) || !self.contexts.is_empty() || !self.namespaces.is_empty();
        let (mut findings, mut skipped) = (Findings::default(), Vec::new());
        if names_aws || !names_kubernetes {
            let aws = Aws::new(self.regions.first().cloned());
            match aws.check_credentials().await {
                // Credentials that have expired or are refused are another matter: there is an account, and it is unread.
                Err(none @ (NoCredentials::NotSetUp | NoCredentials::NotBuilt)) if !names_aws => {
                    skipped.push(format!("AWS: {}", none.with_help()));
                }
                _ => {
                    let swept = self.on_aws(aws, &mut findings).await;
                    findings.unread.extend(swept.err().map(|error| format!("cannot read AWS: {error:#}")));
                }
            }
        }
        if names_kubernetes || !names_aws {
            let clusters = clients::clusters();
            let mut contexts: Vec<_> = distinct(&self.contexts).into_iter().map(Some).collect();
            contexts.resize(contexts.len().max(1), None);
            for context in contexts {
                match kubernetes::find_leftovers(
                    &clusters,
                    context.as_deref(),
                    &distinct(&self.namespaces),
                    &mut findings,
                )
                .await
                {
                    Err(error) if !names_kubernetes => skipped.push(format!("Kubernetes: {error}")),
                    Err(error) => findings.unread.push(format!("{error:#}")),
                    Ok(()) => {}
                }
            }
        }
        if let [aws, kubernetes] = &skipped[..] {
            bail!("there is nowhere to look\n  {aws}\n  {kubernetes}");
        }
        Ok((findings, skipped))
    }

    async fn on_aws(&self, aws: Aws, findings: &mut Findings) -> Result<()> {
        let home = aws.region().await;
        emr::GcSearch { regions: &clients::regions(aws), home: &home }.run(&self.regions, findings).await
    }
}

fn distinct(names: &[String]) -> Vec<String> {
    std::collections::BTreeSet::from_iter(names).into_iter().cloned().collect()
}
