//! IAM, by way of the SDK.

use async_trait::async_trait;
use aws_sdk_iam::types::Tag;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use super::Sdk;
use crate::clients::aws::During;
use crate::platform::emr::interface::{Iam, IamRequest, IamRole, Page, Profile, Reply, Tags};

#[async_trait]
impl Iam for Sdk {
    async fn role_names(&self, page: Option<String>) -> Reply<Page<String>> {
        let reply = self.clients().await.iam.list_roles().set_marker(page).send().await.during("ListRoles")?;
        let items = reply.roles.into_iter().map(|role| role.role_name).collect();
        Ok(Page { items, next: reply.marker.filter(|_| reply.is_truncated) })
    }

    async fn role(&self, name: &str) -> Reply<Option<IamRole>> {
        let reply = self.clients().await.iam.get_role().role_name(name).send().await.during("GetRole");
        Ok(unless_missing(reply)?.and_then(|reply| reply.role).map(|role| IamRole {
            name: role.role_name,
            arn: role.arn,
            tags: read_tags(role.tags),
            trust: document(&role.assume_role_policy_document.unwrap_or_default()),
            boundary: role.permissions_boundary.and_then(|boundary| boundary.permissions_boundary_arn),
            ..IamRole::default()
        }))
    }

    async fn attached_policies(&self, role: &str, page: Option<String>) -> Reply<Page<String>> {
        let request = self.clients().await.iam.list_attached_role_policies().role_name(role).set_marker(page);
        let reply = request.send().await.during("ListAttachedRolePolicies")?;
        let items = reply.attached_policies.into_iter().flatten().filter_map(|policy| policy.policy_arn).collect();
        Ok(Page { items, next: reply.marker.filter(|_| reply.is_truncated) })
    }

    async fn inline_policy_names(&self, role: &str, page: Option<String>) -> Reply<Page<String>> {
        let request = self.clients().await.iam.list_role_policies().role_name(role).set_marker(page);
        let reply = request.send().await.during("ListRolePolicies")?;
        Ok(Page { items: reply.policy_names, next: reply.marker.filter(|_| reply.is_truncated) })
    }

    async fn inline_policy(&self, role: &str, name: &str) -> Reply<Json> {
        let request = self.clients().await.iam.get_role_policy().role_name(role).policy_name(name);
        Ok(document(&request.send().await.during("GetRolePolicy")?.policy_document))
    }

    async fn instance_profile(&self, name: &str) -> Reply<Option<Profile>> {
        let request = self.clients().await.iam.get_instance_profile().instance_profile_name(name);
        let reply = unless_missing(request.send().await.during("GetInstanceProfile"))?;
        Ok(reply.and_then(|reply| reply.instance_profile).map(|profile| Profile {
            name: profile.instance_profile_name,
            tags: read_tags(profile.tags),
            roles: profile.roles.into_iter().map(|role| role.role_name).collect(),
        }))
    }
}

pub async fn send(iam: &aws_sdk_iam::Client, request: &IamRequest) -> Reply<()> {
    match request {
        IamRequest::CreateRole { role, trust, boundary, tags } => {
            let request = (iam.create_role().role_name(role))
                .description("Created by gpuplan for an EMR cluster")
                .assume_role_policy_document(trust.to_string())
                .set_permissions_boundary(boundary.clone())
                .set_tags(Some(write_tags(tags)));
            request.send().await.map(drop).during("CreateRole")
        }
        IamRequest::Trust { role, trust } => {
            let request = iam.update_assume_role_policy().role_name(role).policy_document(trust.to_string());
            request.send().await.map(drop).during("UpdateAssumeRolePolicy")
        }
        IamRequest::Bound { role, boundary: Some(arn) } => {
            let request = iam.put_role_permissions_boundary().role_name(role).permissions_boundary(arn);
            request.send().await.map(drop).during("PutRolePermissionsBoundary")
        }
        IamRequest::Bound { role, boundary: None } => {
            let request = iam.delete_role_permissions_boundary().role_name(role);
            request.send().await.map(drop).during("DeleteRolePermissionsBoundary")
        }
        IamRequest::Attach { role, arn } => {
            iam.attach_role_policy().role_name(role).policy_arn(arn).send().await.map(drop).during("AttachRolePolicy")
        }
        IamRequest::Detach { role, arn } => {
            iam.detach_role_policy().role_name(role).policy_arn(arn).send().await.map(drop).during("DetachRolePolicy")
        }
        IamRequest::PutPolicy { role, name, document } => {
            let request = iam.put_role_policy().role_name(role).policy_name(name).policy_document(document.to_string());
            request.send().await.map(drop).during("PutRolePolicy")
        }
        IamRequest::DeletePolicy { role, name } => {
            iam.delete_role_policy().role_name(role).policy_name(name).send().await.map(drop).during("DeleteRolePolicy")
        }
        IamRequest::DeleteRole { role } => {
            iam.delete_role().role_name(role).send().await.map(drop).during("DeleteRole")
        }
        IamRequest::CreateProfile { profile, tags } => {
            let request = iam.create_instance_profile().instance_profile_name(profile).set_tags(Some(write_tags(tags)));
            request.send().await.map(drop).during("CreateInstanceProfile")
        }
        IamRequest::AddToProfile { profile, role } => {
            let request = iam.add_role_to_instance_profile().instance_profile_name(profile).role_name(role);
            request.send().await.map(drop).during("AddRoleToInstanceProfile")
        }
        IamRequest::RemoveFromProfile { profile, role } => {
            let request = iam.remove_role_from_instance_profile().instance_profile_name(profile).role_name(role);
            request.send().await.map(drop).during("RemoveRoleFromInstanceProfile")
        }
        IamRequest::DeleteProfile { profile } => {
            let request = iam.delete_instance_profile().instance_profile_name(profile);
            request.send().await.map(drop).during("DeleteInstanceProfile")
        }
    }
}

fn unless_missing<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(error) if error.code == "NoSuchEntity" => Ok(None),
        reply => reply.map(Some),
    }
}

/// IAM hands documents back percent-encoded. One that is no JSON stays text, and so differs from every policy.
fn document(encoded: &str) -> Json {
    let text = percent_decode_str(encoded).decode_utf8_lossy();
    serde_json::from_str(&text).unwrap_or_else(|_| text.into())
}

fn read_tags(tags: Option<Vec<Tag>>) -> Tags {
    tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect()
}

fn write_tags(tags: &Tags) -> Vec<Tag> {
    tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build().expect("both fields are set")).collect()
}
