//! An AWS account of a test's own, in the bed.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use reqwest::{Client, Method};
use serde_json::{Value, json};

use super::{Project, Ran, eventually, tier};

pub struct Bed {
    pub url: String,
    pub account: String,
}

impl Bed {
    /// Steps really run.
    pub fn executing() -> Option<Self> {
        tier("spark", "GPUPLAN_BED_JAR")?;
        Self::new()
    }

    /// Steps start, and stay running.
    pub fn inert() -> Option<Self> {
        Self::new().inspect(|bed| bed.configure(json!({ "execute": false })))
    }

    fn new() -> Option<Self> {
        Some(Self {
            url: tier("aws", "GPUPLAN_BED_URL")?,
            account: format!("{:012}", fastrand::u64(..1_000_000_000_000)),
        })
    }

    pub fn env(&self) -> [(&'static str, String); 4] {
        [
            ("AWS_ENDPOINT_URL", self.url.clone()),
            ("AWS_ACCESS_KEY_ID", format!("AKIA{}", self.account)),
            ("AWS_SECRET_ACCESS_KEY", "secret".to_owned()),
            ("AWS_DEFAULT_REGION", "us-east-1".to_owned()),
        ]
    }

    pub fn host(&self, project: Project) -> Project {
        self.env().iter().fold(project, |project, (name, value)| project.with_env(name, value))
    }

    /// Runs the AWS CLI, as someone would behind gpuplan's back.
    #[track_caller]
    pub fn aws(&self, arguments: &str) -> String {
        let mut command = Command::new(std::env::var("GPUPLAN_BED_AWS").unwrap());
        let output = command.args(shlex::split(arguments).unwrap()).envs(self.env()).output().unwrap();
        Ran::from(output).exits(0).stdout.trim_end().to_owned()
    }

    pub fn object(&self, uri: &Value) -> String {
        self.aws(&format!("s3 cp {} -", uri.as_str().unwrap()))
    }

    /// The names of the security groups that start with `prefix`.
    pub fn groups(&self, prefix: &str) -> Vec<String> {
        let names = self.aws("ec2 describe-security-groups --query SecurityGroups[].GroupName --output text");
        names.split_whitespace().filter(|name| name.starts_with(prefix)).map(str::to_owned).collect()
    }

    pub fn configure(&self, settings: Value) {
        self.control(Method::POST, "settings", &settings);
    }

    pub fn fault(&self, fault: Value) {
        self.control(Method::POST, "faults", &fault);
    }

    pub fn heal(&self) {
        self.control(Method::DELETE, "faults", &json!({}));
    }

    /// Kills `gpuplan ARGUMENTS` once a call has taken effect: the one after the first `skip` that `which` describes.
    /// Returns the call, or `None` if the command ended before it.
    pub fn kill_at(&self, project: &Project, arguments: &str, which: Value, skip: usize) -> Option<Value> {
        let fault = |more: Value| {
            let fields = [&which, &json!({ "skip": skip, "stall": true }), &more].map(|part| part.as_object().cloned());
            self.fault(fields.into_iter().flatten().flatten().collect());
        };
        fault(json!({}));
        // The calls that follow it never arrive.
        fault(json!({ "count": 10_000, "code": "InternalError" }));
        self.take_requests();
        let mut command = project.command(arguments);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut fatal = None;
        eventually("the call arrives", || {
            fatal = self.list("requests").into_iter().find(|request| request["is_stalled"] == true);
            fatal.is_some() || child.try_wait().unwrap().is_some()
        });
        child.kill().unwrap();
        let status = child.wait().unwrap();
        assert!(fatal.is_some() || status.success(), "{arguments}: {status}");
        self.heal();
        fatal
    }

    /// gpuplan's own calls since this was last asked.
    pub fn take_requests(&self) -> Vec<Value> {
        let requests: Vec<Value> = serde_json::from_str(&self.control(Method::DELETE, "requests", &json!({}))).unwrap();
        requests.into_iter().filter(|request| request["from_node"] == false).collect()
    }

    /// The names of those of them that change something, other than in S3.
    pub fn take_writes(&self) -> Vec<String> {
        let calls = self.take_requests().into_iter().filter(|request| request["service"] != "s3");
        let names = calls.map(|request| request["operation"].as_str().unwrap().to_owned());
        names.filter(|name| !["List", "Describe", "Get"].iter().any(|read| name.starts_with(read))).collect()
    }

    /// Oldest first.
    pub fn clusters(&self) -> Vec<Value> {
        self.list("clusters")
    }

    pub fn states(&self) -> Vec<String> {
        self.clusters().iter().map(|cluster| cluster["state"].as_str().unwrap().to_owned()).collect()
    }

    pub fn newest_cluster_id(&self) -> String {
        self.clusters().last().unwrap()["id"].as_str().unwrap().to_owned()
    }

    /// `shutdown`, `kill` or `forget`.
    pub fn befall(&self, event: &str) {
        self.control(Method::POST, &format!("clusters/{}/{event}", self.newest_cluster_id()), &json!({}));
    }

    fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_str(&self.control(Method::GET, path, &json!({}))).unwrap()
    }

    fn control(&self, method: Method, path: &str, body: &Value) -> String {
        // A connection cannot outlive the runtime below, but the client can, and it is slow to build.
        static CLIENT: LazyLock<Client> =
            LazyLock::new(|| Client::builder().pool_max_idle_per_host(0).build().unwrap());
        let request = CLIENT.request(method, format!("{}/_bed/{}/{path}", self.url, self.account));
        let exchange = async { request.body(body.to_string()).send().await?.error_for_status()?.text().await };
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange).unwrap()
    }
}
