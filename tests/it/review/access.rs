//! The policies in `docs/iam` name every call that the bed sees. Their resources and conditions are not evaluated.

use std::collections::BTreeSet;

use serde_json::Value;

use super::CLUSTER;
use crate::support::{Bed, Project, repository};

pub fn allowed_by(policy: &str) -> BTreeSet<String> {
    let text = std::fs::read_to_string(repository(&format!("docs/iam/{policy}.json"))).unwrap();
    let policy: Value = serde_json::from_str(&text).unwrap();
    let actions = policy["Statement"].as_array().unwrap().iter().flat_map(|each| each["Action"].as_array().unwrap());
    actions.map(|action| action.as_str().unwrap().to_owned()).collect()
}

/// The IAM action behind a call. Anyone may ask who they are.
pub fn action(call: &Value) -> Option<String> {
    let (service, operation) = (call["service"].as_str().unwrap(), call["operation"].as_str().unwrap());
    let (service, action) = match (service, operation) {
        ("sts", "GetCallerIdentity") => return None,
        ("s3", "HeadBucket" | "ListObjectsV2") => (service, "ListBucket"),
        ("s3", "ListMultipartUploads") => (service, "ListBucketMultipartUploads"),
        ("s3", "HeadObject") => (service, "GetObject"),
        ("s3", "CopyObject") => (service, "PutObject"),
        ("s3", "DeleteObjects") => (service, "DeleteObject"),
        ("s3", "PutPublicAccessBlock") => (service, "PutBucketPublicAccessBlock"),
        ("s3", "PutBucketLifecycleConfiguration") => (service, "PutLifecycleConfiguration"),
        ("emr", _) => ("elasticmapreduce", operation),
        ("service-quotas", _) => ("servicequotas", operation),
        _ => (service, operation),
    };
    Some(format!("{service}:{action}"))
}

#[test]
fn the_policies_cover_a_stacks_life_and_planning_only_reads() {
    let is_read = |action: &String| [":Get", ":List", ":Describe"].iter().any(|verb| action.contains(verb));
    assert!(allowed_by("plan").iter().all(is_read));

    let Some(bed) = Bed::inert() else { return };
    bed.configure(serde_json::json!({ "has_cleanup_role": false }));
    let project = bed.host(Project::new(CLUSTER));
    let run_within = |command: &str, policies: &[&str]| {
        project.run(command).exits(0);
        let mut needed: BTreeSet<String> = bed.take_requests().iter().filter_map(action).collect();
        assert!(!needed.is_empty());
        needed.retain(|action| !policies.iter().any(|policy| allowed_by(policy).contains(action)));
        assert!(needed.is_empty(), "`{command}` also needs {needed:?}");
    };
    for (key, value, policies) in [
        ("emr/idle_timeout", "'1h'", &["plan", "apply"][..]),
        ("emr/core/count", "3", &["plan", "apply"]),
        ("emr/iam", "{}", &["plan", "apply", "own-roles"]),
    ] {
        project.set(key, value);
        run_within("plan --out plan.json", &["plan"]);
        run_within("apply plan.json --detach", policies);
        if key == "emr/idle_timeout" {
            // An inert job never ends, so it could not be stopped.
            bed.befall("kill");
            project.set("jobs", "");
            run_within("apply --yes", policies);
        }
    }
    run_within("destroy --yes --purge", &["plan", "apply", "own-roles"]);
}

#[test]
fn nobody_can_tag_another_cluster_as_a_stacks_and_then_end_it() {
    let policy: Value = std::fs::read_to_string(repository("docs/iam/apply.json")).unwrap().parse().unwrap();
    let has = |list: &Value, item: &str| list.as_array().unwrap().iter().any(|each| each == item);
    let statements = policy["Statement"].as_array().unwrap().iter();
    for statement in statements.filter(|each| has(&each["Action"], "elasticmapreduce:AddTags")) {
        let needs_tag = statement["Condition"]["Null"]["aws:ResourceTag/gpuplan:mark"] == "false";
        assert!(needs_tag || statement["NotResource"] == "arn:aws:elasticmapreduce:*:*:cluster/j-*", "{statement}");
    }
}
