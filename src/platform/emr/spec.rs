//! The cluster that a blueprint asks for.

use super::cost::START_UP_MINUTES;
use crate::model::diagnostic::KeyPath;
use crate::platform::PendingJobs;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::bootstrap::BootstrapAction;
use super::nodes::{NodeSet, Nodes};
use super::roles::{Grants, Purpose};
use super::state::Role;
use crate::model::blueprint::{Blueprint, Duration, Emr, Release, SecurityGroups, Teardown};
use crate::model::change::Values;
use crate::model::inputs::Scripts;
use crate::model::location::Location;
use crate::model::stack::{Folder, Stack};

pub const OWN_TAG_PREFIX: &str = "gpuplan:";
pub const MARK_TAG: &str = "gpuplan:mark";
pub const LAUNCH_TAG: &str = "gpuplan:launch";
pub const MAX_RUNTIME_TAG: &str = "gpuplan:max-runtime";
/// How much of its `max_runtime` went on the lost clusters that it takes the place of.
pub const TIME_SPENT_TAG: &str = "gpuplan:time-spent";
pub const NAME_TAG: &str = "gpuplan:name";
pub const ENVIRONMENT_TAG: &str = "gpuplan:environment";
pub const STORE_TAG: &str = "gpuplan:store";
pub const ROLE_TAG: &str = "gpuplan:role";
/// AmazonEMRServicePolicy_v2 acts only on what carries this tag.
pub const MANAGED_POLICY_TAG: &str = "for-use-with-amazon-emr-managed-policies";
const MAX_TAG_VALUE_CHARS: usize = 256;

pub type Tags = BTreeMap<String, String>;
/// Properties by classification and name. A nested classification is spelled `outer/inner`.
pub type Configurations = BTreeMap<String, BTreeMap<String, String>>;

/// The emr-spark line has Hadoop without an application of that name.
fn default_applications(release: Release) -> Vec<String> {
    let names = if release >= Release(8, 0) { &["Spark"][..] } else { &["Hadoop", "Spark"] };
    names.iter().map(ToString::to_string).collect()
}

pub fn has_idle_timeout(release: Release) -> bool {
    release >= Release(5, 30) && release != Release(6, 0)
}

#[derive(Clone, Debug)]
pub struct ClusterSpec {
    pub region: String,
    pub name: String,
    pub release: String,
    pub version: Release,
    pub fixed: Fixed,
    /// The primary node, the core nodes, then the task groups.
    pub node_sets: Vec<NodeSet>,
    pub allowed_accounts: Option<Vec<String>>,
    /// What the stack's roles allow, if it owns them.
    pub own_roles: Option<Grants>,
    pub protected: Option<bool>,
    pub idle_timeout: Option<Duration>,
    /// A plan raises it for jobs that fit side by side.
    pub step_concurrency: u32,
    pub teardown: Teardown,
    /// The user's and gpuplan's, but for the launch's own.
    pub tags: Tags,
    pub configurations: Configurations,
    /// The ranges that may SSH in, if the stack owns its security groups.
    pub own_groups: Option<BTreeSet<String>>,
    /// Marks the stack's security groups and roles.
    pub ownership: Tags,
    pub group_name_prefix: String,
    pub worker_type: String,
    /// What the jobs' derived config needs run on each node, after the user's actions.
    pub own_bootstrap: Vec<super::script::Script>,
    /// Filled in for a launch, which records them.
    pub scripts: Scripts,
}

/// The settings that no API can change. On a spec, `None` leaves the choice to EMR; on a cluster, EMR did not say.
#[derive(Clone, Debug, Default)]
pub struct Fixed {
    pub name: Option<String>,
    pub release: Option<String>,
    pub applications: Vec<String>,
    /// Sorted. EMR takes one of them.
    pub subnets: Vec<String>,
    pub capacity_reservation: Option<String>,
    pub key_name: Option<String>,
    pub service_role: Option<String>,
    pub instance_profile: Option<String>,
    pub auto_scaling_role: Option<String>,
    pub scale_down_behavior: Option<String>,
    pub log_uri: Option<String>,
    pub root_volume_gb: Option<u32>,
    pub ami: Option<String>,
    pub os_release: Option<String>,
    pub security_configuration: Option<String>,
    /// The user's. They run after gpuplan's own.
    pub bootstrap: Vec<BootstrapAction>,
    pub max_runtime: Option<Duration>,
    pub groups: Option<GroupIds>,
    /// The primary node's, then the other nodes'.
    pub additional_groups: [BTreeSet<String>; 2],
    pub primary: Option<Nodes>,
    pub core: Option<Nodes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupIds {
    pub primary: String,
    pub core: String,
    /// Only in a private subnet.
    pub service_access: Option<String>,
}

impl GroupIds {
    /// Each id, with the key below `emr.security_groups` that gives it.
    pub fn by_key(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let service = self.service_access.iter().map(|id| ("service_access", id));
        [("primary", &self.primary), ("core", &self.core)].into_iter().chain(service)
    }
}

impl ClusterSpec {
    /// Leaves out what [`OwnCluster::new`](super::OwnCluster::new) adds for the jobs and their files.
    pub fn new(emr: &Emr, blueprint: &Blueprint, stack: &Stack) -> Self {
        let name = emr.cluster_name.clone().unwrap_or_else(|| stack.label());
        let or = |given: &Option<String>, default: &str| Some(given.clone().unwrap_or_else(|| default.to_owned()));
        let (existing_groups, own_groups) = match emr.security_groups.clone() {
            Some(SecurityGroups { primary: Some(primary), core: Some(core), service_access, .. }) => {
                (Some(GroupIds { primary, core, service_access }), None)
            }
            // EMR's default groups are shared by the whole VPC, so the stack's own service role gets no right to them.
            None if emr.iam.is_some() => (None, Some(BTreeSet::new())),
            groups => (None, groups.map(|own| own.ssh_from.iter().map(|range| range.0.to_string()).collect())),
        };
        let own_role = |purpose: Purpose| emr.iam.as_ref().map(|_| purpose.role_name(stack));
        let fixed = Fixed {
            name: Some(name.clone()),
            release: Some(emr.release.clone()),
            applications: emr.applications.clone().unwrap_or_else(|| default_applications(emr.release())),
            subnets: emr.subnet_ids(),
            capacity_reservation: emr.capacity_reservation.clone(),
            key_name: emr.key_name.clone(),
            service_role: own_role(Purpose::Service).or(or(&emr.service_role, "EMR_DefaultRole")),
            instance_profile: own_role(Purpose::Nodes).or(or(&emr.instance_profile, "EMR_EC2_DefaultRole")),
            auto_scaling_role: emr.auto_scaling_role.clone(),
            scale_down_behavior: emr.scale_down_behavior.map(|behavior| behavior.api_name().to_owned()),
            log_uri: or(&emr.log_uri, &format!("{}/", stack.folder(Folder::EmrLogs))),
            root_volume_gb: emr.root_volume_gb,
            ami: emr.ami.clone(),
            os_release: emr.os_release.clone(),
            security_configuration: emr.security_configuration.clone(),
            bootstrap: Vec::new(),
            max_runtime: blueprint.max_runtime(),
            groups: existing_groups,
            additional_groups: emr
                .additional_security_groups
                .as_ref()
                .map(|groups| groups.by_role())
                .unwrap_or_default(),
            primary: Some(Nodes::from(&emr.primary)),
            core: emr.core.as_ref().map(Nodes::from),
        };
        let ownership = ownership_tags(stack);
        let mut tags = ownership.clone();
        tags.extend(fixed.max_runtime.map(|limit| (MAX_RUNTIME_TAG.to_owned(), limit.to_string())));
        tags.extend(emr.tags.iter().map(|(key, value)| (key.clone(), value.0.clone())));
        let configurations = emr.configurations.iter().filter(|(_, properties)| !properties.is_empty());
        let configurations = configurations.map(|(classification, properties)| {
            (classification.clone(), properties.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect())
        });
        Self {
            region: emr.region.clone(),
            name,
            release: emr.release.clone(),
            version: emr.release(),
            fixed,
            node_sets: emr
                .pools()
                .map(|(pool, group)| NodeSet::new(pool, group, emr, blueprint.max_runtime()))
                .collect(),
            allowed_accounts: emr.allowed_accounts.as_ref().map(|ids| ids.iter().map(|id| id.0.clone()).collect()),
            own_roles: None,
            protected: emr.termination_protected,
            idle_timeout: emr.idle_timeout,
            step_concurrency: 1,
            teardown: blueprint.teardown(),
            tags,
            configurations: configurations.collect(),
            own_groups,
            ownership,
            group_name_prefix: format!("gpuplan-{}-{}", stack.label(), &stack.mark()[..11]),
            own_bootstrap: Vec::new(),
            scripts: Scripts::new(),
            worker_type: emr.workers().instance_type.clone(),
        }
    }

    pub fn tasks(&self) -> impl Iterator<Item = &NodeSet> {
        self.node_sets.iter().filter(|set| set.role == Role::Task)
    }

    /// The sets that have any node.
    pub fn populated_sets(&self) -> impl Iterator<Item = &NodeSet> {
        self.node_sets.iter().filter(|set| set.pool.count > 0)
    }

    pub fn instance_types(&self) -> BTreeSet<&str> {
        self.node_sets.iter().flat_map(|set| set.nodes.types()).map(String::as_str).collect()
    }

    pub fn is_needed_for(&self, jobs: &PendingJobs) -> bool {
        self.teardown == Teardown::Manual || !jobs.is_empty()
    }

    pub fn needs_fleets(&self) -> bool {
        self.fixed.subnets.len() > 1
            || self.fixed.capacity_reservation.is_some()
            || self.node_sets.iter().any(|set| set.nodes.needs_fleet() || set.spot_timeout.is_some())
    }

    /// How long after the primary node's start the task nodes may still be on their way. Steps start without them.
    pub fn task_nodes_due(&self) -> Option<Duration> {
        let tasks = self.tasks().filter(|set| set.pool.count > 0);
        let wait = tasks.map(|set| set.nodes.on_demand_fallback.map_or(0, Duration::seconds)).max()?;
        Some(Duration::from_seconds(wait + 60 * START_UP_MINUTES))
    }

    pub fn user_tags(&self) -> impl Iterator<Item = (&String, &String)> {
        self.tags.iter().filter(|(key, _)| !key.starts_with(OWN_TAG_PREFIX) && *key != MANAGED_POLICY_TAG)
    }

    pub fn fixed_values(&self) -> Values {
        self.fixed.values(self.own_groups.is_some())
    }
}

fn ownership_tags(stack: &Stack) -> Tags {
    let store = stack.store.to_string().chars().take(MAX_TAG_VALUE_CHARS).collect();
    let mut tags = Tags::from([
        (MARK_TAG.to_owned(), stack.mark()),
        (NAME_TAG.to_owned(), stack.name.clone()),
        (STORE_TAG.to_owned(), store),
        (MANAGED_POLICY_TAG.to_owned(), "true".to_owned()),
    ]);
    tags.extend(stack.environment.clone().map(|environment| (ENVIRONMENT_TAG.to_owned(), environment)));
    tags
}

impl Fixed {
    /// Every security group that it names, with the key that does.
    pub fn named_groups(&self) -> Vec<(KeyPath, &String)> {
        let managed = self.groups.iter().flat_map(GroupIds::by_key);
        let managed = managed.map(|(key, id)| (KeyPath::from("emr.security_groups").child(key), id));
        let [primary, core] = &self.additional_groups;
        managed.chain(primary.union(core).map(|id| ("emr.additional_security_groups".into(), id))).collect()
    }

    pub fn subnet_key(&self) -> &'static str {
        if self.subnets.len() > 1 { "emr.subnets" } else { "emr.subnet" }
    }

    /// One spelling for each meaning, by blueprint key. Launch records store these, so the spellings must stay.
    pub fn values(&self, has_own_groups: bool) -> Values {
        let Self {
            name,
            release,
            applications,
            subnets,
            capacity_reservation,
            key_name,
            service_role,
            instance_profile,
            auto_scaling_role,
            scale_down_behavior,
            log_uri,
            root_volume_gb,
            ami,
            os_release,
            security_configuration,
            bootstrap,
            max_runtime,
            groups,
            additional_groups,
            primary,
            core,
        } = self.clone();
        let applications: BTreeSet<String> = applications.iter().map(|name| name.to_lowercase()).collect();
        let ids = groups.map(|ids| Json::from_iter(ids.by_key().map(|(_, id)| id.as_str())));
        let groups = if has_own_groups { Some("owned".into()) } else { ids };
        let mut values: Vec<(String, Json)> = [
            ("cluster_name", name.into()),
            ("release", release.into()),
            ("applications", (!applications.is_empty()).then(|| Json::from_iter(applications)).into()),
            if subnets.len() > 1 { ("subnets", subnets.into()) } else { ("subnet", subnets.first().cloned().into()) },
            ("capacity_reservation", capacity_reservation.into()),
            ("key_name", key_name.into()),
            ("service_role", service_role.map(without_arn).into()),
            ("instance_profile", instance_profile.map(without_arn).into()),
            ("auto_scaling_role", auto_scaling_role.map(without_arn).into()),
            ("scale_down_behavior", scale_down_behavior.into()),
            ("log_uri", log_uri.map(|uri| uri.parse().map_or(uri, |tidy: Location| tidy.to_string())).into()),
            ("root_volume_gb", root_volume_gb.into()),
            ("ami", ami.into()),
            ("os_release", os_release.into()),
            ("security_configuration", security_configuration.into()),
            ("max_runtime", max_runtime.map(String::from).into()),
            ("security_groups", groups.into()),
        ]
        .map(|(path, value)| (path.to_owned(), value))
        .into();
        for (table, nodes) in [("primary", primary), ("core", core)] {
            values.extend(nodes.iter().flat_map(|nodes| nodes.values(table)));
        }
        for (role, ids) in ["primary", "core"].into_iter().zip(additional_groups).filter(|(_, ids)| !ids.is_empty()) {
            values.push((format!("additional_security_groups.{role}"), Json::from_iter(ids)));
        }
        let actions = bootstrap.iter().enumerate();
        values.extend(actions.map(|(index, action)| (format!("bootstrap.{index}"), action.command().into())));
        values.into_iter().filter(|(_, value)| !value.is_null() && value != "").collect()
    }
}

/// A role may be given, and read back, by its name or by its ARN.
pub fn without_arn(role: String) -> String {
    role.rsplit('/').next().unwrap_or_default().to_owned()
}
