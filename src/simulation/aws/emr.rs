//! EMR's API: rate-limited, with listings that lag, and with no idempotency token.

use async_trait::async_trait;

use super::cluster::Cluster;
use super::{Answer, Region, call, cluster, ec2};
use crate::model::blueprint::Duration;
use crate::platform::emr::interface::{
    Api, BootstrapAction, Caller, ClusterFilter, ClusterRequest, Fixed, GroupFilter, InstanceGroup, LAUNCH_TAG,
    ListedCluster, MARK_TAG, Page, Phase, Reply, Request, SecurityGroup, Step, StepState, {self as api},
};
use crate::simulation::blueprint::{EXISTING_CLUSTER, HOME_REGION, OTHER_REGION};
use crate::simulation::cloud::{Safeguard, State};
use crate::simulation::link::Class;
use crate::simulation::link::Class::{Compute, Read, Write};
use crate::util::aws_error::FailureKind;

const PAGE_SIZE: usize = 50;
const INVALID: &str = "ValidationException";

fn page_of<T>(items: impl Iterator<Item = T>, marker: Option<String>) -> Page<T> {
    let start = marker.map_or(0, |marker| marker.parse().unwrap());
    let mut rest = items.skip(start);
    let items = rest.by_ref().take(PAGE_SIZE).collect();
    Page { items, next: rest.next().map(|_| (start + PAGE_SIZE).to_string()) }
}

impl Region {
    async fn emr<T>(
        &self,
        (name, class): (&'static str, Class),
        subject: &str,
        effect: impl FnOnce(&mut State) -> Answer<T>,
    ) -> Reply<T> {
        let admitted = |state: &mut State| {
            state.emr.rates.preflight(&self.name, name, state.fault_rates.rate_taken)?;
            effect(state)
        };
        call(&self.link, (name, class), subject, admitted).await
    }

    fn knows(&self, cluster: &Cluster) -> bool {
        cluster.seen.region == self.name && !cluster.is_forgotten
    }

    fn find<'a>(&self, clusters: &'a mut [Cluster], id: &str) -> Answer<&'a mut Cluster> {
        clusters
            .iter_mut()
            .find(|cluster| cluster.seen.id == id && self.knows(cluster))
            .ok_or("InvalidRequestException")
    }

    async fn send_once(&self, request: &Request) -> Reply<Option<String>> {
        let name = match request {
            Request::Launch { .. } => {
                return self.emr(("RunJobFlow", Compute), "", |state| self.launch(state, request)).await;
            }
            Request::Cluster(id, request) => {
                return self.emr(name_of(request), id, |state| self.amend(state, id, request).map(|()| None)).await;
            }
            Request::CreateGroup { .. } => "CreateSecurityGroup",
            Request::DeleteGroup { .. } => "DeleteSecurityGroup",
            _ => "a change of rules",
        };
        call(&self.link, (name, Write), "", |state| ec2::serve(&self.link, state, &self.name, request)).await
    }

    fn launch(&self, state: &mut State, request: &Request) -> Answer<Option<String>> {
        let (cloud, Request::Launch { spec, token, groups, bootstrap, steps, .. }) = (&self.link.cloud, request) else {
            unreachable!()
        };
        if groups.iter().flat_map(|ids| ids.by_key()).any(|(_, id)| !state.ec2.has(id)) {
            return Err(INVALID);
        }
        let id = format!("j-{}", state.emr.clusters.len());
        let mut cluster = Cluster::default();
        cluster.seen = api::Cluster {
            region: self.name.clone(),
            id: id.clone(),
            created_at: Some(cloud.now()),
            fixed: Fixed { groups: groups.clone(), primary: None, core: None, ..spec.fixed.clone() },
            tags: spec.tags.clone().into_iter().chain([(LAUNCH_TAG.to_owned(), token.clone())]).collect(),
            keep_alive: spec.teardown == crate::model::blueprint::Teardown::Manual,
            step_concurrency: 1,
            configurations: spec.configurations.clone(),
            ..Default::default()
        };
        (cluster.is_own, cluster.listed_at) = (true, cloud.now() + state.fault_rates.listing_lag);
        cluster.groups =
            spec.populated_sets().map(|set| cluster::group(set.role, set.nodes.clone(), set.capacity())).collect();
        cluster.add_steps(steps, cluster.listed_at);
        cluster.scripts = spec.fixed.bootstrap.iter().filter_map(BootstrapAction::in_place).collect();
        cluster::launch(cloud, state, cluster, bootstrap);
        Ok(Some(id))
    }

    fn amend(&self, state: &mut State, id: &str, request: &ClusterRequest) -> Answer<()> {
        let cluster = self.find(&mut state.emr.clusters, id)?;
        let is_about_steps = matches!(request, ClusterRequest::AddSteps(_) | ClusterRequest::CancelStep(_));
        let is_existing = id == EXISTING_CLUSTER;
        let is_own = self.link.owns(cluster.seen.tags.get(MARK_TAG).map(String::as_str));
        state.ledger.touch(is_own || (is_existing && is_about_steps), || format!("{id} was sent {request:?}"));
        match request {
            ClusterRequest::Terminate => cluster.terminate("USER_REQUEST"),
            _ if !cluster.seen.is_alive() => return Err(INVALID),
            ClusterRequest::AddSteps(scripts) => {
                cluster.add_steps(scripts, self.link.cloud.now() + state.fault_rates.listing_lag);
            }
            ClusterRequest::CancelStep(id) => {
                let step = cluster.steps.iter_mut().find(|step| step.seen.id == *id).ok_or(INVALID)?;
                match step.seen.state {
                    StepState::Pending => step.seen.state = StepState::Cancelled,
                    // For a running step, it is only a best effort.
                    _ => step.is_signalled |= fastrand::bool(),
                }
            }
            ClusterRequest::KeepAlive(keeps_alive) => {
                cluster.seen.keep_alive = *keeps_alive;
                cluster.news.notify_one();
            }
            ClusterRequest::Resize(sizes) => {
                for (id, size) in sizes {
                    let group = cluster.groups.iter_mut().find(|group| group.id == *id).ok_or(INVALID)?;
                    (group.requested, group.running) = (*size, *size);
                }
            }
            ClusterRequest::Reconfigure { groups, overrides } => {
                for group in cluster.groups.iter_mut().filter(|group| groups.contains(&group.id)) {
                    (group.overrides, group.applied_version) =
                        (overrides.clone(), group.applied_version.map(|old| old + 1));
                }
            }
            other => panic!("no simulated blueprint calls for {other:?}"),
        }
        Ok(())
    }
}

fn name_of(request: &ClusterRequest) -> (&'static str, Class) {
    match request {
        ClusterRequest::Terminate => ("TerminateJobFlows", Compute),
        ClusterRequest::AddSteps(_) => ("AddJobFlowSteps", Compute),
        ClusterRequest::CancelStep(_) => ("CancelSteps", Compute),
        ClusterRequest::KeepAlive(_) => ("SetKeepJobFlowAliveWhenNoSteps", Write),
        _ => ("ModifyInstanceGroups", Write),
    }
}

#[async_trait]
impl Api for Region {
    async fn caller(&self) -> Reply<Caller> {
        let (account, arn) = ("111122223333", "arn:aws:sts::111122223333:assumed-role/ci/run");
        let caller = || Caller { account: account.to_owned(), arn: arn.to_owned() };
        call(&self.link, ("GetCallerIdentity", Read), "", |_| Ok(caller())).await
    }

    async fn regions(&self) -> Reply<Vec<String>> {
        call(&self.link, ("DescribeRegions", Read), "", |_| Ok([HOME_REGION, OTHER_REGION].map(str::to_owned).into()))
            .await
    }

    async fn clusters(&self, filter: ClusterFilter, page: Option<String>) -> Reply<Page<ListedCluster>> {
        let cloud = &self.link.cloud;
        let is_chosen = |cluster: &&Cluster| {
            let is_in_filter = match filter {
                ClusterFilter::NotEnded => cluster.seen.phase != Phase::Ended,
                ClusterFilter::CreatedAfter(time) => cluster.seen.created_at >= Some(time),
            };
            is_in_filter && self.knows(cluster) && cluster.listed_at <= cloud.now()
        };
        let listed = |Cluster { seen, .. }: &Cluster| ListedCluster {
            id: seen.id.clone(),
            name: seen.fixed.name.clone().unwrap(),
        };
        let list = |state: &mut State| Ok(page_of(state.emr.clusters.iter().filter(is_chosen).map(listed), page));
        self.emr(("ListClusters", Read), &self.name, list).await
    }

    async fn cluster(&self, id: &str) -> Reply<Option<api::Cluster>> {
        let describe =
            |state: &mut State| Ok(self.find(&mut state.emr.clusters, id).ok().map(|found| found.seen.clone()));
        self.emr(("DescribeCluster", Read), id, describe).await
    }

    async fn instance_groups(&self, id: &str, page: Option<String>) -> Reply<Page<InstanceGroup>> {
        let list =
            |state: &mut State| Ok(page_of(self.find(&mut state.emr.clusters, id)?.groups.iter().cloned(), page));
        self.emr(("ListInstanceGroups", Read), id, list).await
    }

    async fn instance_fleets(&self, id: &str, _: Option<String>) -> Reply<Page<InstanceGroup>> {
        self.emr(("ListInstanceFleets", Read), id, |_| Err("InvalidRequestException")).await
    }

    async fn bootstrap_actions(&self, id: &str, page: Option<String>) -> Reply<Page<BootstrapAction>> {
        self.emr(("ListBootstrapActions", Read), id, |_| Ok(page_of([].into_iter(), page))).await
    }

    async fn steps(&self, id: &str, page: Option<String>) -> Reply<Page<Step>> {
        let list = |state: &mut State| {
            let (steps, now) = (self.find(&mut state.emr.clusters, id)?.steps.iter().rev(), self.link.cloud.now());
            Ok(page_of(steps.filter(|step| step.listed_at <= now).map(|step| step.seen.clone()), page))
        };
        self.emr(("ListSteps", Read), id, list).await
    }

    async fn idle_timeout(&self, id: &str) -> Reply<Option<Duration>> {
        self.emr(("GetAutoTerminationPolicy", Read), id, |_| Ok(None)).await
    }

    async fn security_groups(&self, filter: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
        let describe = |state: &mut State| Ok(state.ec2.describe(&self.link.cloud, &self.name, filter));
        call(&self.link, ("DescribeSecurityGroups", Read), &self.name, describe).await
    }

    async fn vpc(&self, _: Option<&str>) -> Reply<Option<String>> {
        call(&self.link, ("DescribeVpcs", Read), "", |_| Ok(Some(ec2::VPC.to_owned()))).await
    }

    async fn send(&self, request: &Request) -> Reply<Option<String>> {
        match self.send_once(request).await {
            Err(error) if error.fault == FailureKind::Uncertain && !self.link.cloud.has(Safeguard::NoBlindRetries) => {
                self.send_once(request).await
            }
            reply => reply,
        }
    }
}
