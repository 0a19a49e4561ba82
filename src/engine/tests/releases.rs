//! What differs between EMR's releases.

use fixtures::Folder;
use fixtures::blueprints::*;

use super::{Offline, check};

fn on_gpus(release: &str, more: &str) -> Folder {
    Folder::new(&[&cluster(release, "g4dn.xlarge", 1), more, TRAIN].concat())
}

#[test]
fn the_emr_spark_line_has_no_hadoop_application() {
    let spark_8 = cluster("emr-spark-8.2.0", "m5.xlarge", 1);
    Folder::new(&[&spark_8, SPARK].concat()).plan().passes().says(r#"applications = ["spark"]"#);
    check(&[&spark_8, "applications = ['Hadoop', 'Spark'] #! release-lacks\n", SPARK]);
}

#[test]
fn the_trainer_needs_a_driver_that_old_releases_cannot_have() {
    for release in ["emr-5.30.0", "emr-5.33.1", "emr-6.4.0"] {
        on_gpus(release, "").validate().fails().says("error[gpu-driver]");
        on_gpus(release, "ami = 'ami-1'\n").validate().passes().says("warning[gpu-driver]");
    }
    for release in ["emr-5.36.1", "emr-6.10.0", "emr-7.2.0"] {
        on_gpus(release, "").validate().passes().says("warning[gpu-driver]");
    }
    assert!(on_gpus("emr-7.3.0", "").validate().diagnostics().is_empty());
}

#[test]
fn a_release_that_has_left_support_is_named() {
    let validate = |release| Folder::new(&[&cluster(release, "m5.xlarge", 1), SPARK].concat()).validate().passes();
    validate("emr-5.30.0").says("AWS no longer supports emr-5.30.0").says("IMDSv2");
    assert!(!validate("emr-6.5.0").says("AWS no longer supports").text.contains("IMDS"));
    assert!(validate("emr-5.36.0").diagnostics().is_empty());
}

#[test]
fn yarn_does_not_count_the_virtual_memory_of_cuda() {
    for release in ["emr-5.36.0", "emr-7.14.0"] {
        on_gpus(release, "").plan().passes().says(r#"yarn.nodemanager.vmem-check-enabled = "false""#);
    }
}

#[test]
fn the_catalogue_has_what_the_release_guide_says() {
    for name in ["g5.xlarge", "p4d.24xlarge"] {
        Folder::new(&[&cluster("emr-6.8.0", name, 1), SPARK].concat())
            .validate()
            .fails()
            .says("use emr-6.9.0 or later");
    }
    let plan = Folder::new(&[&cluster("emr-7.14.0", "m5zn.2xlarge", 1), SPARK].concat()).plan().passes();
    assert_eq!(plan.json["fit"][0]["nodes"][0]["each"]["memory_mib"], 11_520);

    let hourly = |release| {
        let project = Folder::new(&[&cluster(release, "m5.xlarge", 1), "root_volume_gb = 73\n", SPARK].concat());
        project.plan().passes().json["cost"]["lines"][0]["hourly_usd"].as_f64().unwrap()
    };
    // gp2 is $0.10 a month for a GiB, and gp3 $0.08.
    assert!((hourly("emr-6.14.0") - hourly("emr-6.15.0") - 0.002).abs() < 1e-6);
}
