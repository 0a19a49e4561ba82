//! The IAM roles that a stack owns: one for EMR's service, and one for the nodes, with its instance profile.
//!
//! IAM cannot be searched by tag, so their names follow from the stack's identity, and the mark confirms them.

mod api;
mod grants;
mod plan;

use std::collections::BTreeSet;

use futures::future::try_join_all;

pub use self::api::{Iam, IamRequest, IamRole, Profile};
pub use self::grants::{Grants, SERVICE_POLICY_V2};
pub use self::plan::{plan, plan_deletion};
use super::api::Reply;
use super::client::Client;
use super::spec::{MARK_TAG, Tags};
use crate::model::stack::Stack;

pub const ADDRESS: &str = "emr.iam";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Service,
    Nodes,
}

impl Purpose {
    const ALL: [Self; 2] = [Self::Service, Self::Nodes];

    fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Nodes => "nodes",
        }
    }

    /// Within IAM's 64 characters. The instance profile has the name of its role.
    pub fn role_name(self, stack: &Stack) -> String {
        let label: String = stack.label().chars().take(30).collect();
        format!("gpuplan-{label}-{}-{}", &stack.mark()[..15], self.name())
    }
}

/// What has the names of the stack's roles.
#[derive(Debug, Default)]
pub struct OwnRoles {
    roles: Vec<IamRole>,
    profile: Option<Profile>,
    /// The names that are taken by something without the stack's mark.
    foreign: BTreeSet<String>,
}

impl OwnRoles {
    pub async fn read(client: &Client, stack: &Stack) -> Reply<Self> {
        let names = Purpose::ALL.map(|purpose| purpose.role_name(stack));
        let profile_name = Purpose::Nodes.role_name(stack);
        let (roles, profile) = futures::try_join!(
            try_join_all(names.iter().map(|name| client.read(|api| api.role(name)))),
            client.read(|api| api.instance_profile(&profile_name))
        )?;
        let mut own = Self::default();
        let mut is_own = |name: &str, tags: &Tags| {
            let is_marked = tags.get(MARK_TAG) == Some(&stack.mark());
            own.foreign.extend((!is_marked).then(|| name.to_owned()));
            is_marked
        };
        own.profile = profile.filter(|profile| is_own(&profile.name, &profile.tags));
        own.roles = roles.into_iter().flatten().filter(|role| is_own(&role.name, &role.tags)).collect();
        try_join_all(own.roles.iter_mut().map(|role| read_policies(client, role))).await?;
        Ok(own)
    }

    /// Whether a request that creates something has taken effect.
    pub fn reflects(&self, request: &IamRequest) -> bool {
        match request {
            IamRequest::CreateRole { role, .. } => self.role(role).is_some(),
            IamRequest::CreateProfile { .. } => self.profile.is_some(),
            IamRequest::AddToProfile { role, .. } => self.profile.iter().any(|profile| profile.roles.contains(role)),
            _ => false,
        }
    }

    /// IAM deletes only what is empty.
    pub fn deletion_requests(&self) -> Vec<IamRequest> {
        self.deletion_requests_except(&[])
    }

    fn deletion_requests_except(&self, spared: &[String]) -> Vec<IamRequest> {
        let mut requests = Vec::new();
        if let Some(Profile { name, roles, .. }) = self.profile.as_ref().filter(|own| !spared.contains(&own.name)) {
            let remove = |role: &String| IamRequest::RemoveFromProfile { profile: name.clone(), role: role.clone() };
            requests.extend(roles.iter().map(remove));
            requests.push(IamRequest::DeleteProfile { profile: name.clone() });
        }
        for IamRole { name, attached, inline, .. } in self.roles.iter().filter(|own| !spared.contains(&own.name)) {
            requests.extend(attached.iter().map(|arn| IamRequest::Detach { role: name.clone(), arn: arn.clone() }));
            requests.extend(
                inline.keys().map(|policy| IamRequest::DeletePolicy { role: name.clone(), name: policy.clone() }),
            );
            requests.push(IamRequest::DeleteRole { role: name.clone() });
        }
        requests
    }

    fn role(&self, name: &str) -> Option<&IamRole> {
        self.roles.iter().find(|role| role.name == name)
    }
}

async fn read_policies(client: &Client, role: &mut IamRole) -> Reply<()> {
    let name = &role.name;
    let (attached, inline) = futures::try_join!(
        client.read_all(|api, page| api.attached_policies(name, page)),
        client.read_all(|api, page| api.inline_policy_names(name, page))
    )?;
    let documents =
        try_join_all(inline.iter().map(|policy| client.read(|api| api.inline_policy(name, policy)))).await?;
    role.attached = attached.into_iter().collect();
    role.inline = inline.into_iter().zip(documents).collect();
    Ok(())
}
