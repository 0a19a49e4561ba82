//! Keeps a blueprint from acting in an account that it was not written for.

use anyhow::{Context, Result};

use crate::desired::Desired;
use crate::diagnostic::{Code, Diagnostic};
use crate::world::World;

pub async fn caller_account(world: &World, region: &str) -> Result<String> {
    world.emr.of(region).account().await.cloned().context("cannot tell which account these credentials are for")
}

pub async fn caller_arn(world: &World, region: &str) -> Result<String> {
    Ok(world.emr.of(region).caller().await.context("cannot tell whose credentials these are")?.arn.clone())
}

/// The objection to the caller's account, if there is one. This needs no permission, and reads nothing else.
pub async fn check_account(world: &World, desired: &Desired) -> Result<Option<Diagnostic>> {
    let own = desired.cluster().and_then(|spec| spec.allowed_accounts.clone());
    let existing_cluster = desired
        .existing_cluster()
        .and_then(|table| Some(table.allowed_accounts.as_ref()?.iter().map(|id| id.0.clone()).collect()));
    let Some((region, allowed)) = desired.region().zip(own.or(existing_cluster)) else { return Ok(None) };
    let client = world.emr.of(region);
    let account = client.account().await.context("cannot tell whether emr.allowed_accounts has this account")?;
    let message = format!("these credentials are for account {account}, which this blueprint does not allow");
    let help = "choose other credentials, as with AWS_PROFILE, or add the account";
    Ok((!allowed.contains(account))
        .then(|| Diagnostic::error(Code::WrongAccount, message, help).at("emr.allowed_accounts")))
}
