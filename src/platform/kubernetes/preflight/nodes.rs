//! A job's pods against the nodes that would take them. Affinities are not considered.

use super::{Preflight, Request};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::platform::kubernetes::manifest::Pods;
use crate::platform::kubernetes::state::{Node, Pod, PodSpec, Toleration};
use crate::util::quantity::{Amounts, Quantity, sum};

impl Preflight<'_> {
    /// Returns what keeps the job from starting now, if the nodes and their pods could be read.
    pub(super) fn check_nodes(&mut self, request: &Request<'_>) -> Option<Option<String>> {
        let nodes = self.seen(&self.survey.nodes, "nodes", "the nodes' sizes")?;
        let mut all = request.bundle.pods.clone();
        if self.spec.table.kueue_queue.is_some() {
            // A ResourceFlavor adds tolerations. Kueue says so itself if none has the right ones.
            all.iter_mut().for_each(|pods| {
                pods.spec.tolerations.push(Toleration { operator: "Exists".into(), ..Toleration::default() })
            });
        }
        let all = &all;
        let misfits: Vec<_> = all.iter().filter_map(|pods| Some((pods, unschedulable_reason(pods, nodes)?))).collect();
        let may_grow = self.spec.table.autoscaling;
        for (pods, message) in &misfits {
            let help = if may_grow {
                "it waits for the autoscaler"
            } else {
                "change the job, or set kubernetes.autoscaling = true if such a node would be added"
            };
            let problem = Diagnostic::error(Code::NodeSize, message, help).softened(may_grow);
            self.found.diagnostics.push(problem.at(request.job.child(pods.role.key())));
        }
        if let Some((pods, placed)) = first_unplaced(all, nodes, &[]).filter(|_| misfits.is_empty()) {
            let message = format!(
                "the job needs {} {}s, and the nodes would hold {placed} if they were empty",
                pods.count,
                pods.role.name()
            );
            let problem = Diagnostic::error(Code::NodeSize, message, "ask for fewer, or add nodes");
            self.found
                .diagnostics
                .push(problem.softened(may_grow || !request.bundle.is_gang).at(request.job.child(pods.role.key())));
        }
        if misfits.is_empty() || may_grow {
            self.check_min_resources(request, nodes);
        }
        let running = self.seen(&self.survey.pods, "free-capacity", "what is free on the nodes now")?;
        let unplaced = first_unplaced(all, nodes, running);
        Some(unplaced.map(|(pods, placed)| {
            format!("the nodes have room for {placed} of {} {} pods", pods.count, pods.role.name())
        }))
    }

    /// Volcano admits no group that today's nodes cannot hold, so none of its pods would ask an autoscaler for more.
    fn check_min_resources(&mut self, request: &Request<'_>, nodes: &[Node]) {
        let least = request.bundle.min_resources();
        let nothing = least.keys().map(|resource| (resource.clone(), Quantity::default()));
        let there = sum(nodes.iter().flat_map(|node| node.status.allocatable.clone()).chain(nothing));
        for (resource, asked, there) in Request::excess(&least, &there) {
            let message = format!(
                "Volcano would never admit the job: it reserves {asked} of {resource}, and the nodes have {there}"
            );
            let help =
                "make the job smaller, or lower `kubernetes.volcano.min_resources`; with `autoscaling`, leave it out";
            self.refuse(Code::NodeSize, message, help, request.job.clone());
        }
    }
}

fn unschedulable_reason(pods: &Pods, nodes: &[Node]) -> Option<String> {
    let (role, asked) = (pods.role.name(), pods.spec.requests());
    let selected: Vec<&Node> = nodes.iter().filter(|node| is_selected(node, &pods.spec)).collect();
    let fits = |node: &Node| holds(&node.status.allocatable, &asked);
    let Some(first) = selected.first() else {
        let labels: Vec<String> = pods.spec.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        return Some(format!("no node that takes pods has the labels of the {role}'s selector: {}", labels.join(", ")));
    };
    let open: Vec<&Node> =
        selected.iter().copied().filter(|node| repelling_taint(node, &pods.spec).is_none()).collect();
    if open.iter().any(|node| fits(node)) {
        return None;
    }
    let tainted = selected.iter().find(|node| fits(node)).or(open.is_empty().then_some(first));
    if let Some((node, taint)) = tainted.and_then(|node| Some((node, repelling_taint(node, &pods.spec)?))) {
        return Some(format!(
            "the {role} does not tolerate the taint {} of {}, and fits no other node",
            taint.key, node.metadata.name
        ));
    }
    let shortage = asked.iter().find_map(|(resource, amount)| {
        let largest =
            open.iter().map(|node| node.status.allocatable.get(resource).copied().unwrap_or_default()).max()?;
        let (wanted, most) = (amount.spelled(resource), largest.spelled(resource));
        (*amount > largest)
            .then(|| format!("the {role} asks for {wanted} of {resource}, and the largest node has {most}"))
    });
    let all: Vec<String> =
        asked.iter().map(|(resource, amount)| format!("{} of {resource}", amount.spelled(resource))).collect();
    Some(shortage.unwrap_or_else(|| format!("no one node has all that the {role} asks for: {}", all.join(", "))))
}

/// Places the pods on the first node with room, executors before their driver, and says how far a kind of them got.
fn first_unplaced<'a>(all: &'a [Pods], nodes: &[Node], running: &[Pod]) -> Option<(&'a Pods, u32)> {
    let mut free: indexmap::IndexMap<&str, _> =
        nodes.iter().map(|node| (node.metadata.name.as_str(), (node, node.status.allocatable.clone()))).collect();
    for pod in running {
        if let Some((_, room)) = pod.spec.node_name.as_deref().and_then(|name| free.get_mut(name)) {
            take(room, &pod.spec.requests());
        }
    }
    all.iter().rev().find_map(|pods| {
        let (asked, mut placed) = (pods.spec.requests(), 0);
        for (_, room) in free
            .values_mut()
            .filter(|(node, _)| is_selected(node, &pods.spec) && repelling_taint(node, &pods.spec).is_none())
        {
            while placed < pods.count && holds(room, &asked) {
                take(room, &asked);
                placed += 1;
            }
        }
        (placed < pods.count).then_some((pods, placed))
    })
}

fn holds(room: &Amounts, asked: &Amounts) -> bool {
    asked.iter().all(|(resource, amount)| *amount <= room.get(resource).copied().unwrap_or_default())
}

fn take(room: &mut Amounts, asked: &Amounts) {
    room.iter_mut().for_each(|(resource, left)| *left = *left - asked.get(resource).copied().unwrap_or_default());
}

fn is_selected(node: &Node, pod: &PodSpec) -> bool {
    !node.spec.unschedulable && pod.node_selector.iter().all(|(key, value)| node.metadata.label(key) == Some(value))
}

fn repelling_taint<'a>(node: &'a Node, pod: &PodSpec) -> Option<&'a Toleration> {
    let tolerates = |own: &Toleration, taint: &Toleration| {
        (own.key.is_empty() || own.key == taint.key)
            && (own.effect.is_empty() || own.effect == taint.effect)
            && (own.operator == "Exists" || own.value == taint.value)
    };
    node.spec
        .taints
        .iter()
        .find(|taint| taint.effect != "PreferNoSchedule" && !pod.tolerations.iter().any(|own| tolerates(own, taint)))
}
