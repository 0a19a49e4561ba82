//! Whether there are AWS credentials, and whose they are.

use super::Finding;
use super::examine::{answer, with_timeout};
use crate::clients::NoCredentials;
use crate::clients::aws::Aws;
use crate::model::desired::{Desired, Destination, Source};
use crate::platform::{Target, World, emr};
use crate::util::aws_error::SIGN_IN;

/// The finding is a failure only if credentials are set up and do not work.
pub async fn find(aws: &Aws) -> Result<(), Finding> {
    match aws.check_credentials().await {
        Ok(()) => Ok(()),
        Err(NoCredentials::NotSetUp) => {
            Err(Finding::skipped("none for AWS in the environment or a profile")
                .fix(format!("for EMR or S3, {SIGN_IN}")))
        }
        Err(error @ NoCredentials::NotBuilt) => Err(Finding::skipped(error)),
        Err(error) => Err(unusable(error)),
    }
}

/// `None` if the blueprint needs none.
pub async fn check(desired: &Desired, target: &Target, world: &World) -> Option<Finding> {
    if !needs_aws(desired) {
        return None;
    }
    let found = async { Aws::new(target.region().cloned()).check_credentials().await.map_err(unusable) };
    Some(match (with_timeout("AWS", found).await, target.region()) {
        (Err(finding), _) => finding,
        // They may be for an S3-compatible server, of which AWS knows nothing.
        (Ok(_), None) => Finding::ok("found; the store's check tries them"),
        (Ok(_), Some(region)) => {
            answer("AWS", async {
                let account = emr::doctor::account(&world.emr, region).await;
                match target.check_account(world).await {
                    _ if account.is_failure() => account,
                    Ok(Some(objection)) => Finding::failed(objection.message).fix(objection.help),
                    _ => account,
                }
            })
            .await
        }
    })
}

fn unusable(error: NoCredentials) -> Finding {
    match error {
        NoCredentials::NotBuilt => Finding::failed(error),
        _ => Finding::failed(error).fix(SIGN_IN),
    }
}

fn needs_aws(desired: &Desired) -> bool {
    let of_artifacts = desired.artifacts.values().flat_map(|artifact| {
        let source = if let Source::Remote(at, _) = &artifact.source { Some(at) } else { None };
        let destination = if let Some(Destination::Remote(at)) = &artifact.destination { Some(at) } else { None };
        source.into_iter().chain(destination)
    });
    let published = desired.jobs.values().filter_map(|job| job.publish.as_ref());
    of_artifacts.chain(published).chain([&desired.stack.store]).any(|at| at.bucket().is_some())
}
