//! Who starts a run, named so that the same person or pipeline has the same name on any machine and any day.

use anyhow::Result;

use super::World;
use crate::model::run::{Claim, Placement};

/// IAM Identity Center's roles are shared by many people, whom only the session's name tells apart.
const SSO_ROLE_PREFIX: &str = "AWSReservedSSO_";

/// The caller, as the platform of `placement` knows them. `None` if it does not tell.
pub async fn caller(world: &World, placement: &Placement) -> Result<Option<String>> {
    Ok(placement.runner().caller(world).await?.map(|name| without_session(&name).to_owned()))
}

/// Who started it, unless that is certainly the caller. A claim that names nobody is anybody's.
pub async fn other_starter(world: &World, claim: &Claim) -> Option<String> {
    let starter = claim.principal.as_ref()?;
    let named = format!("{starter} ({})", claim.claimed_by);
    match caller(world, &claim.placement).await {
        Ok(caller) => (caller.as_ref() != Some(starter)).then_some(named),
        Err(error) => Some(format!("{named}, who may not be you: {error:#}")),
    }
}

/// A pipeline gets a new session name on each run.
pub fn without_session(name: &str) -> &str {
    match name.split_once(":assumed-role/").and_then(|(_, rest)| rest.split_once('/')) {
        Some((role, session)) if !role.starts_with(SSO_ROLE_PREFIX) => &name[..name.len() - session.len() - 1],
        _ => name,
    }
}
