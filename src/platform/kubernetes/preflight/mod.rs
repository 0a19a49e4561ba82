//! Checks that the cluster would take the jobs that are about to start.

mod capacity;
mod nodes;
mod pod_security;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use self::capacity::Request;
use super::api::{Kind, Reply};
use super::inventory::{Inventory, Named, Permission};
use super::names::MARK_LABEL;
use super::observe::{Actual, Namespace, Site};
use super::operation::{Operation, own_steps};
use super::spec::Spec;
use crate::model::desired::Desired;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::model::job::Program;
use crate::platform::World;
use crate::platform::plan::Plan;
use crate::platform::traits::Preflighted;

/// Reads nothing for a plan that creates nothing.
pub async fn preflight(
    plan: &Plan,
    world: &World,
    spec: &Spec,
    desired: &Desired,
    actual: &Actual,
    is_to_apply: bool,
) -> Result<Preflighted> {
    let operations = || own_steps(plan).map(|(_, operation)| operation);
    let kinds: BTreeSet<Kind> = operations().flat_map(Operation::manifests).map(|manifest| manifest.kind).collect();
    let Some(site) = actual.here.as_ref().filter(|_| !kinds.is_empty()) else { return Ok(Preflighted::default()) };
    let survey = &Inventory::make(world, spec, desired, &site.place).await?;
    let starts = || {
        operations().filter_map(|operation| {
            if let Operation::Start { attempt, bundle, ahead, .. } = operation {
                Some((attempt, bundle, ahead))
            } else {
                None
            }
        })
    };

    let mut admission = Preflight { found: Preflighted::default(), spec, site, survey, is_to_apply };
    admission.check_volcano(&desired.stack.mark());
    admission.check_references(|key| starts().any(|(attempt, ..)| key.is_within(&KeyPath::job(&attempt.at.job))));
    admission.check_permissions(&kinds, starts().any(|(attempt, ..)| attempt.command.program == Program::SparkSubmit));
    let client = world.kubernetes.of(&site.place).await?;
    // Trials whose pods ask for the same get the same answers.
    let mut seen = BTreeSet::new();
    for (attempt, bundle, ahead) in starts() {
        let images = Vec::from_iter(bundle.pods.iter().map(|pods| &pods.template["spec"]["containers"][0]["image"]));
        if !seen.insert((&attempt.at.job, format!("{:?} {images:?}", bundle.demand()))) {
            continue;
        }
        let request = Request { job: &KeyPath::job(&attempt.at.job), bundle };
        admission.check_pod_security(&client, &request).await;
        let mut now = admission.check_capacity(&request);
        if !ahead.is_empty() {
            let names = Vec::from_iter(BTreeSet::from_iter(ahead.iter().map(|other| other.address()))).join(", ");
            now = Some(format!("it starts after {names}, since the queue does not hold them together"));
        }
        admission.found.room.extend(now.map(|now| (attempt.at.clone(), now)));
    }
    Ok(admission.found)
}

struct Preflight<'a> {
    found: Preflighted,
    spec: &'a Spec,
    site: &'a Site,
    survey: &'a Inventory,
    /// Otherwise someone else may apply it: a pull request's identity only reads.
    is_to_apply: bool,
}

impl<'a> Preflight<'a> {
    /// What could not be read is listed once, as what it would have shown.
    fn seen<'r, T>(&mut self, read: &'r Reply<T>, code: &'static str, subject: &str) -> Option<&'r T> {
        if let Err(error) = read
            && !self.found.unchecked.iter().any(|known| known.code == code && known.reason.starts_with(subject))
        {
            let why = if error.is_forbidden() { "this account may not read it" } else { &error.message };
            self.found.unchecked.push(Unchecked { code, reason: format!("{subject}: {why}") });
        }
        read.as_ref().ok()
    }

    fn refuse(&mut self, code: Code, message: String, help: &str, key: impl Into<KeyPath>) {
        self.found.diagnostics.push(Diagnostic::error(code, message, help).at(key));
    }

    fn check_volcano(&mut self, mark: &str) {
        let (Some(name), Some(volcano)) = (self.spec.queue(), &self.spec.table.volcano) else { return };
        if self.site.lacks_volcano {
            let message = "Volcano is not installed in this cluster".to_owned();
            return self.refuse(Code::NoVolcano, message, "install it, or remove this table", "kubernetes.volcano");
        }
        let key = "kubernetes.volcano.queue";
        match (self.seen(&self.survey.queue, "queue", &format!("the Queue {name}")), volcano.create_queue.is_some()) {
            (Some(None), false) => {
                let help = "name another, or have gpuplan create it with [kubernetes.volcano.create_queue]";
                self.refuse(Code::Queue, format!("there is no Queue {name}"), help, key);
            }
            (Some(Some(queue)), true) if queue.metadata.label(MARK_LABEL) != Some(mark) => {
                let help = "remove `create_queue` to use it as it is, or choose another name";
                self.refuse(Code::Queue, format!("the Queue {name} exists, and is not this stack's"), help, key);
            }
            (Some(Some(queue)), _) => {
                if let Some(state) = queue.status.state.as_ref().filter(|state| *state != "Open") {
                    self.refuse(Code::Queue, format!("the Queue {name} is {state}"), "open it, or name another", key);
                }
            }
            _ => {}
        }
    }

    fn check_references(&mut self, is_starting: impl Fn(&KeyPath) -> bool) {
        let is_relevant = |named: &Named| named.key.is_within(&"kubernetes".into()) || is_starting(&named.key);
        for (Named { kind, name, key }, exists) in self.survey.references.iter().filter(|(named, _)| is_relevant(named))
        {
            if self.seen(exists, "references", &format!("the {kind} {name}")) == Some(&false) {
                let place = if kind.is_namespaced() {
                    format!("namespace {}", self.site.place.namespace)
                } else {
                    "this cluster".to_owned()
                };
                let is_new = kind.is_namespaced() && matches!(self.site.namespace, Namespace::Missing);
                let help = if is_new {
                    "create the namespace yourself, and this in it"
                } else {
                    "create it, or correct the name"
                };
                self.refuse(Code::MissingObject, format!("there is no {kind} {name} in {place}"), help, key.clone());
            }
        }
    }

    /// `kinds` are those that the apply creates.
    fn check_permissions(&mut self, kinds: &BTreeSet<Kind>, runs_spark: bool) {
        let mut needed: BTreeSet<Permission> =
            kinds.iter().copied().flat_map(Permission::to_own).chain(Permission::to_follow()).collect();
        // Nobody may grant a right that they do not have.
        needed.extend(Permission::of_own_role().filter(|_| kinds.contains(&Kind::Role)));
        let namespace = &self.site.place.namespace;
        if let Some(lacking) = self.lacking(&self.survey.caller_may, needed, "your own permissions") {
            let help = match &lacking {
                _ if lacking.contains("podgroups") => {
                    "ask for these permissions: Volcano's installer gives a namespace's admin none on podgroups.scheduling.volcano.sh"
                }
                _ => "ask for these permissions, or use a namespace and a `service_account` that exist",
            };
            let message = format!("in namespace {namespace}, you may not {lacking}");
            let problem = match self.is_to_apply {
                true => Diagnostic::error(Code::Forbidden, message, help),
                false => {
                    Diagnostic::warning(Code::Forbidden, message, "whoever applies this plan needs these permissions")
                }
            };
            self.found.diagnostics.push(problem.at("kubernetes.namespace"));
        }
        let Some(account) = self.spec.table.service_account.as_ref().filter(|_| runs_spark) else { return };
        if let Some(lacking) =
            self.lacking(&self.survey.driver_may, Permission::of_a_driver().collect(), "the driver's permissions")
        {
            let message = format!("Spark's driver runs as {}, which may not {lacking}", account.0);
            self.refuse(
                Code::Forbidden,
                message,
                "grant these, or remove `service_account` to get one that has them",
                "kubernetes.service_account",
            );
        }
    }

    fn lacking(
        &mut self,
        answers: &'a BTreeMap<Permission, Reply<bool>>,
        needed: BTreeSet<Permission>,
        subject: &str,
    ) -> Option<String> {
        let is_denied = |right: &Permission| {
            answers.get(right).and_then(|answer| self.seen(answer, "rights", subject)) == Some(&false)
        };
        let denied: Vec<String> = needed.into_iter().filter(is_denied).map(|right| right.to_string()).collect();
        (!denied.is_empty()).then(|| denied.join(", "))
    }
}
