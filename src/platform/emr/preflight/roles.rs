//! Checks the roles that a blueprint names, and the two limits of AWS's second managed policy for EMR.

use anyhow::{Result, ensure};

use super::network::group_key;
use super::{Findings, Preflight, once};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::platform::emr::api::Reply;
use crate::platform::emr::roles::SERVICE_POLICY_V2;
use crate::platform::emr::spec::{MANAGED_POLICY_TAG, Tags, without_arn};

/// The only role that the v2 policy lets EMR give to nodes.
const PASSABLE_ROLE: &str = "EMR_EC2_DefaultRole";

#[derive(Clone, Copy, Default)]
pub struct ServicePolicies {
    has_v2: bool,
    /// These may allow what the v2 policy does not.
    has_others: bool,
}

fn name_of(role: &Option<String>) -> String {
    role.clone().map(without_arn).unwrap_or_default()
}

impl Preflight<'_> {
    async fn service_policies(&self) -> Reply<ServicePolicies> {
        let role = &name_of(&self.spec.fixed.service_role);
        let read = async {
            let policies = tokio::try_join!(
                self.client.read_all(|api, page| api.attached_policies(role, page)),
                self.client.read_all(|api, page| api.inline_policy_names(role, page))
            );
            match policies {
                Err(error) if error.code == "NoSuchEntity" => Ok(ServicePolicies::default()),
                policies => policies.map(|(attached, inline)| ServicePolicies {
                    has_v2: attached.iter().any(|arn| arn.ends_with(SERVICE_POLICY_V2)),
                    has_others: attached.len() + inline.len() > 1,
                }),
            }
        };
        once(&self.service_policies, read).await.copied()
    }

    pub(super) async fn check_roles(&self, findings: &mut Findings) -> Result<()> {
        let fixed = &self.spec.fixed;
        let uses_existing = self.spec.own_roles.is_none();
        let role = async |key: &'static str, role: &Option<String>, is_existing: bool| {
            let name = &name_of(role);
            let is_missing = is_existing && role.is_some() && self.client.read(|api| api.role(name)).await?.is_none();
            Reply::Ok(is_missing.then(|| (key, format!("there is no role {name}"))))
        };
        let profile = async {
            let name = &name_of(&fixed.instance_profile);
            let message = match uses_existing {
                true => match self.client.read(|api| api.instance_profile(name)).await? {
                    None => Some(format!("there is no instance profile {name}")),
                    Some(profile) => {
                        profile.roles.is_empty().then(|| format!("the instance profile {name} holds no role"))
                    }
                },
                false => None,
            };
            Ok(message.map(|message| ("emr.instance_profile", message)))
        };
        let outcomes: [Reply<_>; 3] = tokio::join!(
            role("emr.service_role", &fixed.service_role, uses_existing),
            profile,
            role("emr.auto_scaling_role", &fixed.auto_scaling_role, true)
        )
        .into();
        let help =
            "name an existing one, run `aws emr create-default-roles`, or add [emr.iam] to have gpuplan create its own";
        for (key, message) in outcomes.iter().flatten().flatten() {
            findings.push(Diagnostic::error(Code::MissingRole, message, help).at(*key));
        }
        Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
    }

    pub(super) async fn check_pass_role(&self, findings: &mut Findings) -> Result<()> {
        let policies = self.service_policies().await?;
        if !policies.has_v2 {
            return Ok(());
        }
        let (service_role, name) = (name_of(&self.spec.fixed.service_role), name_of(&self.spec.fixed.instance_profile));
        let profile = self.client.read(|api| api.instance_profile(&name)).await?;
        if let Some(role) = profile.iter().flat_map(|profile| &profile.roles).find(|role| *role != PASSABLE_ROLE) {
            ensure!(!policies.has_others, "that depends on the other policies of {service_role}");
            let message = format!(
                "{service_role} has only AmazonEMRServicePolicy_v2, which lets it pass {PASSABLE_ROLE} and not {role}"
            );
            let help = format!("allow it iam:PassRole on {role}, or add [emr.iam] to have gpuplan create both roles");
            findings.push(Diagnostic::error(Code::PassRole, message, help).at("emr.instance_profile"));
        }
        Ok(())
    }

    pub(super) async fn check_managed_policy_tag(&self, findings: &mut Findings) -> Result<()> {
        let policies = self.service_policies().await?;
        if !policies.has_v2 {
            return Ok(());
        }
        let is_tagged = |tags: &Tags| tags.get(MANAGED_POLICY_TAG).is_some_and(|value| value == "true");
        let mut report = |id: &str, key: KeyPath, is_certain: bool| {
            let message = format!(
                "{id} lacks the tag without which the service role's AmazonEMRServicePolicy_v2 does not reach it"
            );
            let help = format!(
                "aws ec2 create-tags --region {} --resources {id} --tags Key={MANAGED_POLICY_TAG},Value=true",
                self.spec.region
            );
            let level = if is_certain && !policies.has_others { Diagnostic::error } else { Diagnostic::warning };
            findings.push(level(Code::ManagedPolicyTag, message, help).at(key));
        };
        let subnets = self.subnets().await?;
        if let Some(untagged) = subnets.iter().find(|subnet| !is_tagged(&subnet.tags)) {
            // Of several default subnets, EMR may pick one that has the tag.
            report(&untagged.id, "emr.subnet".into(), !subnets.iter().any(|subnet| is_tagged(&subnet.tags)));
        }
        for (key, group) in self.existing_groups().await?.iter().filter(|(_, group)| !is_tagged(&group.tags)) {
            report(&group.id, group_key(key), true);
        }
        let (vpc, uses_default_groups) =
            (&subnets[0].vpc, self.spec.own_groups.is_none() && self.spec.fixed.groups.is_none());
        // EMR needs the VPC only if it has yet to create its default groups there.
        if uses_default_groups && !is_tagged(&self.client.read(|api| api.vpc_tags(vpc)).await?) {
            report(vpc, "emr.subnet".into(), false);
        }
        Ok(())
    }
}
