//! A job's request against the Queue, the quotas and the limit ranges.

use super::Preflight;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::platform::kubernetes::manifest::{Bundle, Pods};
use crate::platform::kubernetes::state::{PodSpec, Quota};
use crate::util::quantity::{Amounts, Quantity};

pub struct Request<'a> {
    pub job: &'a KeyPath,
    pub bundle: &'a Bundle,
}

impl Request<'_> {
    /// Each resource that it asks for more of than there is, with both amounts spelled out.
    pub(super) fn excess<'r>(
        asked: &'r Amounts,
        there: &'r Amounts,
    ) -> impl Iterator<Item = (&'r String, String, String)> {
        let over = asked.iter().filter_map(|(resource, asked)| {
            Some((resource, asked, there.get(resource).filter(|there| asked > there)?))
        });
        over.map(|(resource, asked, there)| (resource, asked.spelled(resource), there.spelled(resource)))
    }

    /// Under every name by which a quota may count it.
    fn for_quota(&self) -> Amounts {
        let pods = &self.bundle.pods;
        let mut usage = Amounts::new();
        for (resource, amount) in Pods::total(pods, PodSpec::requests) {
            usage.extend([(format!("requests.{resource}"), amount), (resource, amount)]);
        }
        usage.extend(
            Pods::total(pods, PodSpec::limits)
                .into_iter()
                .map(|(resource, amount)| (format!("limits.{resource}"), amount)),
        );
        let count = Quantity::whole(pods.iter().map(|pods| pods.count).fold(0, u32::saturating_add));
        usage.extend([("pods".to_owned(), count), ("count/pods".to_owned(), count)]);
        for kind in self.bundle.manifests().map(|object| object.kind) {
            let count = self.bundle.manifests().filter(|object| object.kind == kind).count() as u32;
            let counted = format!("count/{}.{}", kind.plural(), kind.group());
            usage.extend(
                [kind.plural(), counted.trim_end_matches('.').to_owned()].map(|name| (name, Quantity::whole(count))),
            );
        }
        usage
    }
}

fn left(all: &Amounts, used: &Amounts) -> Amounts {
    all.iter()
        .map(|(resource, &amount)| (resource.clone(), amount - used.get(resource).copied().unwrap_or_default()))
        .collect()
}

impl Preflight<'_> {
    /// Returns what can be said about room at this moment.
    pub(super) fn check_capacity(&mut self, request: &Request<'_>) -> Option<String> {
        self.check_limit_ranges(request);

        let mut obstacles = self.check_queue(request);
        obstacles.extend(self.check_quotas(request));
        let on_nodes = self.check_nodes(request);
        obstacles.extend(on_nodes.clone().flatten());
        match (obstacles.is_empty(), on_nodes) {
            (false, _) => Some(format!("it would wait: {}", obstacles.join("; "))),
            (true, Some(_)) => Some("there is room".to_owned()),
            (true, None) => None,
        }
    }

    fn check_queue(&mut self, request: &Request<'_>) -> Vec<String> {
        let name = match (self.spec.queue(), &self.spec.table.kueue_queue) {
            (Some(name), _) => format!("Queue {name}"),
            (None, Some(name)) => format!("ClusterQueue of {name}"),
            (None, None) => return Vec::new(),
        };
        let capability = &self.site.quota;
        let (found, asked) = (self.survey.queue.as_ref().ok().and_then(Option::as_ref), request.bundle.demand());
        for (resource, asked, most) in Request::excess(&asked, capability) {
            let message = format!("the job asks for {asked} of {resource}, and the {name} allows {most}");
            self.refuse(
                Code::QueueCapability,
                message,
                "make the job smaller, or use a larger queue",
                request.job.clone(),
            );
        }
        let free = found.map(|queue| left(capability, &queue.status.allocated)).unwrap_or_default();
        Request::excess(&asked, &free)
            .map(|(resource, asked, free)| format!("the {name} has {free} of {resource} free, not {asked}"))
            .collect()
    }

    fn check_quotas(&mut self, request: &Request<'_>) -> Vec<String> {
        let quotas = self.seen(&self.survey.quotas, "resource-quota", "the namespace's ResourceQuotas");
        let (usage, mut obstacles) = (request.for_quota(), Vec::new());
        for Quota { metadata, spec, status } in quotas.into_iter().flatten() {
            let name = &metadata.name;
            if !spec.scopes.is_empty() || spec.scope_selector.is_some() {
                self.found.unchecked.push(Unchecked {
                    code: "resource-quota",
                    reason: format!("the ResourceQuota {name}, which covers only some pods"),
                });
                continue;
            }
            for (resource, asked, most) in Request::excess(&usage, &spec.hard) {
                let message =
                    format!("the job asks for {asked} of {resource}, and the ResourceQuota {name} allows {most}");
                self.refuse(
                    Code::ResourceQuota,
                    message,
                    "make the job smaller, or have the quota raised",
                    request.job.clone(),
                );
            }
            let free = left(&spec.hard, &status.used);
            obstacles.extend(Request::excess(&usage, &free).map(|(resource, asked, free)| {
                format!("the ResourceQuota {name} has {free} of {resource} free, not {asked}")
            }));
        }
        obstacles
    }

    fn check_limit_ranges(&mut self, request: &Request<'_>) {
        let ranges = self.seen(&self.survey.limit_ranges, "limit-range", "the namespace's LimitRanges");
        for (range, limit) in
            ranges.into_iter().flatten().flat_map(|range| range.spec.limits.iter().map(move |limit| (range, limit)))
        {
            for pods in &request.bundle.pods {
                let subjects: Vec<(Amounts, Amounts)> = match limit.subject.as_str() {
                    "Pod" => vec![(pods.spec.requests(), pods.spec.limits())],
                    "Container" => pods
                        .spec
                        .containers
                        .iter()
                        .map(|own| (own.resources.requests(), own.resources.limits.clone()))
                        .collect(),
                    _ => continue,
                };
                for (requests, limits) in &subjects {
                    let above = Request::excess(limits, &limit.max)
                        .map(|(resource, asked, most)| (resource, asked, format!("at most {most}")));
                    let below = Request::excess(&limit.min, requests)
                        .map(|(resource, least, asked)| (resource, asked, format!("at least {least}")));
                    for (resource, asked, bound) in above.chain(below) {
                        let (role, name) = (pods.role.name(), &range.metadata.name);
                        let message = format!(
                            "the {role} asks for {asked} of {resource}, and the LimitRange {name} allows {bound}"
                        );
                        let problem = Diagnostic::error(Code::LimitRange, message, format!("change the {role}'s size"));
                        self.found.diagnostics.push(problem.at(request.job.child(pods.role.key())));
                    }
                }
            }
        }
    }
}
