//! A job's pods against the namespace's Pod Security level. A Job is taken whatever its pods are, and then only waits.

use serde_json::json;

use super::{Preflight, Request};
use crate::model::diagnostic::{Code, Unchecked};
use crate::platform::kubernetes::api::Kind;
use crate::platform::kubernetes::client::Client;
use crate::platform::kubernetes::manifest::Pods;

impl Preflight<'_> {
    pub(super) async fn check_pod_security(&mut self, client: &Client, request: &Request<'_>) {
        for pods in &request.bundle.pods {
            if let Some(violation) = self.violation(client, pods).await {
                let message = format!("the namespace would refuse the {}: {violation}", pods.role.name());
                let help = "change its `pod_template` as docs/kubernetes.md shows, or `kubernetes.volumes`";
                self.refuse(Code::PodSecurity, message, help, request.job.child(pods.role.key()));
            }
        }
    }

    async fn violation(&mut self, client: &Client, pods: &Pods) -> Option<String> {
        let mut spec = pods.template["spec"].clone();
        // It may not exist yet, and would be refused first.
        spec["serviceAccountName"].take();
        let pod =
            json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "generateName": "gpuplan-" }, "spec": spec });
        let refusal = client.dry_run(Kind::Pod.within(&self.site.place.namespace), &pod).await.err()?;
        if let Some((_, violation)) = refusal.message.split_once(" violates ") {
            return Some(format!("it violates {violation}"));
        }
        // Whoever may not create pods, as in a pull request, still learns of the commonest mistake.
        let is_denied = refusal.message.contains("cannot create resource");
        if is_denied && self.found.unchecked.iter().all(|known| known.code != "pod-security") {
            let reason = "Pod Security: this account may not create pods, even as a dry run".to_owned();
            self.found.unchecked.push(Unchecked { code: "pod-security", reason });
        }
        let is_bare = pods.spec.containers.iter().any(|container| container.security_context.is_none());
        (self.site.is_restricted && is_bare).then(|| "it is restricted, and that has no securityContext".to_owned())
    }
}
