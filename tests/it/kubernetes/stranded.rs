//! A Job that its blueprint no longer names.

use serde_json::json;

use super::Namespace;

#[test]
fn a_renamed_stacks_job_is_shown_counted_and_can_be_ended() {
    let Some(namespace) = Namespace::new() else { return };
    let project = namespace.tenants_project();
    project.set("jobs/app/driver/gpus", "1");
    project.set("jobs/app/image", "'localhost/missing:1'");
    project.run("apply --yes --detach").exits(0);
    project.set("name", "'renamed'");
    project.set("policy/max_gpus", "1");

    let old = project.run("status --format json").exits(0).json()["stranded"][0].take();
    assert_eq!([&old["kind"], &old["relation"]], [&json!("job"), &json!("former")]);
    let command = old["command"].as_str().unwrap();
    project.run("plan").exits(1).says("error[policy-gpus]").says(command);
    project.run("destroy --yes").exits(0).says(command);
    project.run(&format!("{} --yes", command.strip_prefix("gpuplan ").unwrap())).exits(0);
    assert_eq!(namespace.own_kinds(), [""; 0]);
    project.run("plan").exits(0);
}
