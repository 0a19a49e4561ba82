//! The objects that outlast an attempt. They cost nothing, and stay until the stack is destroyed or stops using them.

use serde_json::{Value as Json, json};

use super::Manifest;
use crate::model::stack::Stack;
use crate::platform::kubernetes::api::Kind;
use crate::platform::kubernetes::names::{DIGEST_ANNOTATION, account_name, ownership};
use crate::platform::kubernetes::spec::Spec;
use crate::platform::kubernetes::template::{overlay, without_nulls};
use crate::util::digest::Digest;
use crate::util::quantity::Quantity;

/// The least with which a driver starts its executors and clears up after them.
pub const DRIVER_PERMISSIONS: [(Kind, &[&str]); 4] = [
    (Kind::Pod, &["create", "get", "list", "watch", "delete", "deletecollection"]),
    (Kind::ConfigMap, &["create", "deletecollection"]),
    (Kind::Service, &["deletecollection"]),
    (Kind::PersistentVolumeClaim, &["deletecollection"]),
];

fn object(kind: Kind, name: &str, spec: &Spec, stack: &Stack, content: Json) -> Manifest {
    let mut metadata =
        without_nulls(json!({ "name": name, "namespace": kind.is_namespaced().then_some(&spec.table.namespace) }));
    overlay(&mut metadata, ownership(stack));
    overlay(&mut metadata, json!({ "annotations": { DIGEST_ANNOTATION: Digest::of_json(&content).short() } }));
    Manifest::new(kind, metadata, content)
}

pub fn namespace(spec: &Spec, stack: &Stack) -> Manifest {
    object(Kind::Namespace, &spec.table.namespace, spec, stack, json!({}))
}

pub fn account(spec: &Spec, stack: &Stack) -> Vec<Manifest> {
    let name = account_name(stack);
    let mut rules = Vec::from(
        DRIVER_PERMISSIONS
            .map(|(kind, verbs)| json!({ "apiGroups": [kind.group()], "resources": [kind.plural()], "verbs": verbs })),
    );
    // Spark labels the executors that have ended, and their logs are kept.
    rules.push(json!({ "apiGroups": [""], "resources": ["pods"], "verbs": ["patch"] }));
    rules.push(json!({ "apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"] }));
    let binding = json!({
        "roleRef": { "apiGroup": Kind::Role.group(), "kind": "Role", "name": name },
        "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": spec.table.namespace }],
    });
    let contents =
        [(Kind::ServiceAccount, json!({})), (Kind::Role, json!({ "rules": rules })), (Kind::RoleBinding, binding)];
    contents.map(|(kind, content)| object(kind, &name, spec, stack, content)).into()
}

pub fn queue(spec: &Spec, stack: &Stack) -> Option<Manifest> {
    let queue = spec.table.volcano.as_ref()?.create_queue.as_ref()?;
    let capability = (!queue.capability.is_empty()).then_some(&queue.capability);
    let content =
        json!({ "weight": queue.weight.unwrap_or(1), "capability": capability, "reclaimable": queue.reclaimable });
    Some(object(Kind::Queue, &spec.queue()?, spec, stack, json!({ "spec": without_nulls(content) })))
}

impl Manifest {
    /// Whether `found` has all that this says. What the server or a controller has added is no difference.
    pub fn is_met_by(&self, found: &Json) -> bool {
        let mut fields = self
            .body
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !["apiVersion", "kind"].contains(&key.as_str()));
        fields.all(|(key, wanted)| is_within(wanted, &found[key]))
    }
}

fn is_within(wanted: &Json, found: &Json) -> bool {
    let amount = |value: &Json| Quantity::try_from(value.clone()).ok();
    match (wanted, found) {
        (Json::Object(fields), _) => fields.iter().all(|(key, value)| is_within(value, &found[key])),
        (Json::Array(items), Json::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(item, other)| is_within(item, other))
        }
        _ => wanted == found || amount(wanted).is_some_and(|wanted| Some(wanted) == amount(found)),
    }
}
