//! Bootstrap actions, and the other things that nodes start from.

use serde_json::json;

use super::{FLEETING, STANDING, launch_request};
use crate::support::{Bed, Project};

#[test]
fn scripts_run_in_order_after_the_deadline_even_as_windows_saves_them() {
    let Some(bed) = Bed::executing() else { return };
    let project = bed.host(Project::new(&format!("max_runtime = '1h'\n{STANDING}")));
    project.write("set up.sh", "\u{feff}#!/bin/bash\r\nset -e\r\nprintf '<%s>' \"$@\"\r\n");
    project.write("shared.sh", "#!/bin/sh\necho shared\n");
    bed.aws("s3 mb s3://scripts");
    bed.aws(&format!("s3 cp {} s3://scripts/shared.sh", project.path("shared.sh").display()));
    project.set("emr/bootstrap", "[{ script = 'set up.sh', args = ['a b', 3] }, 's3://scripts/shared.sh']");
    project.apply();

    let cluster = bed.clusters().pop().unwrap();
    let outputs: Vec<_> = cluster["bootstrap"].as_array().unwrap().iter().map(|action| &action["stdout"]).collect();
    assert_eq!(outputs, ["", "<a b><3>", "shared\n"]);
    assert_eq!(cluster["request"]["BootstrapActions"][0]["Name"], "gpuplan deadline");

    project.write("set up.sh", "#!/bin/bash\nset -e\nprintf '<%s>' \"$@\"\n");
    project.assert_settled();
    bed.aws("s3 rm --recursive s3://store/gpuplan/standing/launches");
    project.assert_settled();
    project.write("set up.sh", "#!/bin/bash\ntrue\n");
    assert_eq!(project.changes(), ["replace emr.cluster"]);
}

#[test]
fn a_script_that_is_uploaded_again_gets_the_next_spark_job_a_new_cluster_in_one_apply() {
    let Some(bed) = Bed::inert() else { return };
    bed.configure(json!({ "inert_step_seconds": 0.1 }));
    let project = bed.host(Project::new(FLEETING));
    project.set("teardown", "'manual'");
    project.set("artifacts/setup", "{ source = 'setup.sh', destination = 's3://store/setup.sh' }");
    project.set("emr/bootstrap", "['s3://store/setup.sh']");
    project.write("setup.sh", "#!/bin/sh\r\n");
    project.run("plan").exits(1).says("has Windows line ends");
    project.write("setup.sh", "#!/bin/sh\n");
    project.apply();
    project.run("apply --yes --rerun app").exits(0);
    assert_eq!(bed.states(), ["WAITING"]);

    bed.aws("s3 rm s3://store/setup.sh");
    project.run("apply --yes --rerun app").exits(0).says("may have run another version");
    assert_eq!(bed.states(), ["TERMINATED", "WAITING"]);
    project.assert_settled();
}

#[test]
fn a_script_that_cannot_run_is_refused_before_the_launch() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(STANDING));
    project.write("utf16.sh", b"\xff\xfe#\0!\0");
    project.set("emr/bootstrap", "['utf16.sh']");
    project.run("validate").exits(1).says("error[bootstrap-script]").says("save it as UTF-8");

    project.write("crlf.sh", "#!/bin/bash\r\ntrue\r\n");
    bed.aws("s3 mb s3://scripts");
    bed.aws(&format!("s3 cp {} s3://scripts/crlf.sh", project.path("crlf.sh").display()));
    project.set("emr/bootstrap", "['s3://scripts/crlf.sh', 's3://scripts/typo.sh']");
    project.run("apply --yes").exits(1).says("has Windows line ends").says("there is nothing at s3://scripts/typo.sh");
    assert_eq!(bed.take_writes(), [""; 0]);
}

#[test]
fn a_custom_ami_and_a_security_configuration_are_sent_and_read_back() {
    let Some(bed) = Bed::inert() else { return };
    let ami = bed.aws("ec2 register-image --name custom --architecture x86_64 --query ImageId --output text");
    bed.aws("emr create-security-configuration --name strict --security-configuration {}");
    let project = bed.host(Project::new(&format!("{STANDING}ami = '{ami}'\nsecurity_configuration = 'strict'")));
    project.apply();
    let request = launch_request(&bed);
    assert_eq!((&request["CustomAmiId"], &request["SecurityConfiguration"]), (&json!(ami), &json!("strict")));
    bed.aws("s3 rm --recursive s3://store/gpuplan");
    project.assert_settled();

    project.set("emr/primary/instance_type", "'m6g.xlarge'");
    project.run("plan").exits(1).says("is for x86_64, which m6g.xlarge is not");
}
