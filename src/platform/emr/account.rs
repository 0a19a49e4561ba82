//! Keeps a blueprint from acting in an account that it was not written for.

use anyhow::{Context, Result};

use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::saved_plan::Facts;
use crate::platform::World;

pub async fn place(world: &World, region: &str) -> Result<Facts> {
    let account = world.emr.of(region).account().await.cloned();
    Ok([("account".to_owned(), account.context("cannot tell which account these credentials are for")?)].into())
}

pub async fn check_account(world: &World, region: &str, allowed: Option<&[String]>) -> Result<Option<Diagnostic>> {
    let Some(allowed) = allowed else { return Ok(None) };
    let client = world.emr.of(region);
    let account = client.account().await.context("cannot tell whether emr.allowed_accounts has this account")?;
    let message = format!("these credentials are for account {account}, which this blueprint does not allow");
    let help = "choose other credentials, as with AWS_PROFILE, or add the account";
    Ok((!allowed.contains(account))
        .then(|| Diagnostic::error(Code::WrongAccount, message, help).at("emr.allowed_accounts")))
}
