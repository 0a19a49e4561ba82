//! The `[s3]` table.

use serde_json::json;

use crate::local::TRAIN;
use crate::mistakes::check;
use crate::support::{Bed, Project, TlsFront};

const HEAD: &str = "version = 1\nname = 'x'\nstore = 's3://store'\n";

/// The environment points at a closed port, so only the blueprint leads to the bed.
fn project_at(bed: &Bed, endpoint: &str) -> Project {
    let project = bed.host(Project::new(&format!("store = 's3://store'\n{TRAIN}")));
    project.set("s3/endpoint", &format!("'{endpoint}'"));
    project.with_env("AWS_ENDPOINT_URL", "http://127.0.0.1:1").with_env("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
}

#[test]
fn a_server_without_awss_own_calls_holds_a_local_jobs_store() {
    let Some(bed) = Bed::inert() else { return };
    let project = project_at(&bed, &format!("{}/", bed.url.replace("127.0.0.1", "localhost")));
    project.set("s3/job_endpoint", "'http://127.0.0.1:1'");
    bed.fault(json!({ "operation": "PutPublicAccessBlock", "code": "NotImplemented", "status": 501 }));
    bed.fault(json!({ "operation": "PutBucketLifecycleConfiguration", "code": "MalformedXML" }));
    assert_eq!(project.plan()["changes"][0]["fields"][1]["path"], "endpoint");

    project.apply();
    assert!(bed.object(&project.output("fit")["model"]).contains("\"learner\""));
    project.assert_settled();
    project.run("destroy --yes --purge").exits(0);
    assert_eq!(bed.aws("s3 ls --recursive s3://store"), "");
}

#[test]
fn amazon_s3_must_take_the_public_access_block() {
    let Some(bed) = Bed::inert() else { return };
    bed.fault(json!({ "operation": "PutPublicAccessBlock", "code": "AccessDenied", "status": 403 }));
    bed.host(Project::new(HEAD)).run("apply --yes").exits(1).says("PutPublicAccessBlock failed");
}

#[test]
fn tls_is_verified_against_the_ca_file() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(&format!("store = 's3://store'\n{TRAIN}")));
    let front = TlsFront::start(&bed.url, &project.path(""));
    let endpoint = format!("https://localhost:{}", front.port);
    project.set("s3/endpoint", &format!("'{endpoint}'"));
    project.run("apply --yes").exits(1).says(&endpoint).says("name its CA certificate in `s3.ca_file`");
    project.set("s3/ca_file", "'server.pem'");
    project.run("validate").exits(1).says("private key");
    assert!(bed.take_requests().is_empty());

    project.set("s3/ca_file", "'ca.pem'");
    project.apply();
    assert!(bed.object(&project.output("fit")["model"]).contains("\"learner\""));
    project.assert_settled();

    project.write("ca.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    project.run("destroy --yes").exits(1).says("a certificate is damaged");
}

#[test]
fn destroy_does_not_guess_the_server() {
    let Some(bed) = Bed::inert() else { return };
    for table in ["s3.endpont = 'http://localhost:1'", "s3.endpoint = 'localhost:1'", "s3 = 'http://localhost:1'"] {
        bed.host(Project::new(&[HEAD, table].concat())).run("destroy --yes --purge").exits(1).says("`s3");
    }
    assert!(bed.take_requests().is_empty());
    bed.host(Project::new(&[HEAD, "s3.job_endpoint = 1"].concat())).run("destroy --yes").exits(0);
    Project::new("version = 1\nname = 'x'\ns3.endpoint = 1").run("destroy --yes").exits(0);
}

#[test]
fn mistakes() {
    for url in ["minio:9000", "s3://minio", "https://key:secret@minio", "https://minio/bucket", "http://minio?a"] {
        check(&[HEAD, &format!("s3.endpoint = '{url}' #! bad-value")]);
    }
    check(&[HEAD, "s3 = { endpoint = 'http://[::1]:80', job_endpoint = 'https://MinIO.svc/', path_style = false }"]);
    check(&[HEAD, "s3.ca_file = 'nowhere.pem' #! missing-file"]);
    check(&[HEAD, "s3.ca_file = 'train.csv' #! bad-value"]);
    let cluster = "max_runtime = '1h'\n[emr]\nregion = 'us-east-1'\nrelease = 'emr-7.14.0'\nprimary.instance_type = 'm5.xlarge'\n";
    check(&[HEAD, cluster, "[s3] #! bad-store\nendpoint = 'http://minio'"]);
}
