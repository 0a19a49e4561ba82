//! Checks the roles that a blueprint names, and the limits of AWS's managed policies for EMR.

use crate::platform::emr::roles::IamRole;
use anyhow::{Result, ensure};

use super::{Findings, Preflight, once};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::platform::emr::api::Reply;
use crate::platform::emr::roles::SERVICE_POLICY_V2;
use crate::platform::emr::spec::{MANAGED_POLICY_TAG, Tags, without_arn};

/// The only role that the v2 policy lets EMR give to nodes.
const PASSABLE_ROLE: &str = "EMR_EC2_DefaultRole";

const SERVICE_POLICY_V1: &str = "policy/service-role/AmazonElasticMapReduceRole";
const CLEANUP_ROLE: &str = "AWSServiceRoleForEMRCleanup";

#[derive(Clone, Copy, Default)]
pub struct ServicePolicies {
    has_v1: bool,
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
            let policies = futures::try_join!(
                self.client.read_all(|api, page| api.attached_policies(role, page)),
                self.client.read_all(|api, page| api.inline_policy_names(role, page))
            );
            match policies {
                Err(error) if error.code == "NoSuchEntity" => Ok(ServicePolicies::default()),
                policies => policies.map(|(attached, inline)| ServicePolicies {
                    has_v1: attached.iter().any(|arn| arn.ends_with(SERVICE_POLICY_V1)),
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
        let help =
            "name an existing one, run `aws emr create-default-roles`, or add [emr.iam] to have gpuplan create its own";
        let role = async |key: &'static str, written: &Option<String>, is_existing: bool| {
            let Some(written) = written.as_ref().filter(|_| is_existing) else { return Reply::Ok(None) };
            let name = &without_arn(written.clone());
            let (message, help) = match self.client.read(|api| api.role(name)).await? {
                None => (format!("there is no role {name}"), help.to_owned()),
                Some(IamRole { arn, .. })
                    if *written == arn || arn.ends_with(&format!(":role/{}", written.trim_start_matches('/'))) =>
                {
                    return Ok(None);
                }
                Some(IamRole { arn, .. }) => {
                    (format!("EMR finds {name} only by its whole path"), format!("write \"{arn}\""))
                }
            };
            Ok(Some(Diagnostic::error(Code::MissingRole, message, help).at(key)))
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
            Ok(message.map(|message| Diagnostic::error(Code::MissingRole, message, help).at("emr.instance_profile")))
        };
        let outcomes: [Reply<_>; 3] = futures::join!(
            role("emr.service_role", &fixed.service_role, uses_existing),
            profile,
            role("emr.auto_scaling_role", &fixed.auto_scaling_role, true)
        )
        .into();
        findings.extend(outcomes.iter().flatten().flatten().cloned());
        Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
    }

    /// EMR creates it at an account's first launch, with the caller's permissions.
    pub(super) async fn check_service_linked_role(&self, findings: &mut Findings) -> Result<()> {
        if self.client.read(|api| api.role(CLEANUP_ROLE)).await?.is_none() {
            let message = format!(
                "this account has no {CLEANUP_ROLE} yet, so the launch fails unless whoever applies is allowed \
                 iam:CreateServiceLinkedRole"
            );
            let help = "have this run once: aws iam create-service-linked-role --aws-service-name elasticmapreduce.amazonaws.com";
            findings.push(Diagnostic::warning(Code::ServiceLinkedRole, message, help).at("emr"));
        }
        Ok(())
    }

    pub(super) async fn check_allocation_strategy(&self, findings: &mut Findings) -> Result<()> {
        let (policies, role) = (self.service_policies().await?, name_of(&self.spec.fixed.service_role));
        ensure!(policies.has_v2 || !policies.has_others, "that depends on the other policies of {role}");
        if policies.has_v1 && !policies.has_v2 {
            let message = format!(
                "ordered types and capacity reservations take ec2:CreateLaunchTemplateVersion, which {role} lacks"
            );
            let help = "add [emr.iam] to have gpuplan create its own roles, or allow the role that action";
            findings.push(Diagnostic::error(Code::AllocationStrategy, message, help).at("emr.service_role"));
        }
        Ok(())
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
            report(
                &untagged.id,
                self.spec.fixed.subnet_key().into(),
                !subnets.iter().any(|subnet| is_tagged(&subnet.tags)),
            );
        }
        for (key, group) in self.existing_groups().await?.iter().filter(|(_, group)| !is_tagged(&group.tags)) {
            report(&group.id, key.clone(), true);
        }
        let (vpc, uses_default_groups) =
            (&subnets[0].vpc, self.spec.own_groups.is_none() && self.spec.fixed.groups.is_none());
        // EMR needs the VPC only if it has yet to create its default groups there.
        if uses_default_groups && !is_tagged(&self.client.read(|api| api.vpc_tags(vpc)).await?) {
            report(vpc, self.spec.fixed.subnet_key().into(), false);
        }
        Ok(())
    }
}
