//! What the stack's roles allow: the places and secrets that the blueprint names, and nothing else.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::{IamRole, Purpose};
use crate::model::blueprint::{Blueprint, Iam, Market, Secret};
use crate::model::desired::{Artifact, Destination, Source};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::Location;
use crate::model::stack::Stack;
use crate::platform::emr::spec::{ClusterSpec, GroupIds, ROLE_TAG, Tags};

pub const SERVICE_POLICY_V2: &str = "policy/service-role/AmazonEMRServicePolicy_v2";
pub const INLINE_POLICY: &str = "gpuplan";
const MAX_POLICY_CHARACTERS: usize = 10_240;

#[derive(Clone, Debug)]
pub struct Grants {
    stack: Stack,
    region: String,
    ownership: Tags,
    written: Iam,
    read: BTreeSet<Location>,
    write: BTreeSet<Location>,
    secrets: Vec<Secret>,
    subnets: Vec<String>,
    existing_groups: Option<GroupIds>,
    additional_groups: BTreeSet<String>,
    uses_spot: bool,
}

impl Grants {
    pub fn new(
        iam: &Iam,
        spec: &ClusterSpec,
        stack: &Stack,
        artifacts: &IndexMap<String, Artifact>,
        blueprint: &Blueprint,
    ) -> Self {
        let logs = spec.fixed.log_uri.iter().chain(iam.write.iter().map(|uri| &uri.0));
        let write = outermost(logs.filter_map(|uri| uri.parse().ok()).chain([stack.root()]).collect());
        let mut read: BTreeSet<Location> = iam.read.iter().filter_map(|uri| uri.0.parse().ok()).collect();
        read.extend(spec.fixed.bootstrap.iter().filter_map(|action| action.in_place()));
        for artifact in artifacts.values() {
            if let (Source::Remote(place, _), _) | (_, Some(Destination::Remote(place))) =
                (&artifact.source, &artifact.destination)
                && place.bucket().is_some()
            {
                read.insert(place.clone());
            }
        }
        read.retain(|place| place.bucket().is_some() && !write.iter().any(|outer| place.is_within(outer)));
        Self {
            stack: stack.clone(),
            region: spec.region.clone(),
            ownership: spec.ownership.clone(),
            written: iam.clone(),
            read: outermost(read),
            write,
            secrets: blueprint
                .definitions()
                .flat_map(|(_, job)| job.secrets())
                .map(|(_, secret)| secret.clone())
                .collect(),
            subnets: if spec.fixed.subnets.is_empty() { vec!["*".to_owned()] } else { spec.fixed.subnets.clone() },
            additional_groups: spec.fixed.additional_groups.iter().flatten().cloned().collect(),
            existing_groups: spec.fixed.groups.clone(),
            uses_spot: spec.node_sets.iter().any(|set| set.nodes.market == Market::Spot),
        }
    }

    pub fn role(&self, purpose: Purpose, account: &str) -> IamRole {
        let (statements, policies) = match purpose {
            Purpose::Service => (self.for_service(account), &self.written.service_policies),
            Purpose::Nodes => (self.for_nodes(account), &self.written.policies),
        };
        let mut attached: BTreeSet<String> = policies.iter().map(|arn| arn.0.clone()).collect();
        let mut trust =
            json!({ "Effect": "Allow", "Principal": { "Service": "ec2.amazonaws.com" }, "Action": "sts:AssumeRole" });
        if purpose == Purpose::Service {
            attached.insert(self.arn("iam", "", "aws", SERVICE_POLICY_V2));
            trust["Principal"]["Service"] = "elasticmapreduce.amazonaws.com".into();
            // Not tied to the region: a stack that moves still needs this role to end the cluster that it leaves.
            trust["Condition"] = json!({ "StringEquals": { "aws:SourceAccount": account } });
        }
        let mut tags = self.ownership.clone();
        tags.insert(ROLE_TAG.to_owned(), purpose.name().to_owned());
        IamRole {
            name: purpose.role_name(&self.stack),
            arn: String::new(),
            tags,
            trust: document([trust]),
            boundary: self.written.permissions_boundary.as_ref().map(|arn| arn.0.clone()),
            attached,
            inline: [(INLINE_POLICY.to_owned(), document(statements.into_iter().flatten()))].into(),
        }
    }

    /// What AWS's managed policy leaves out: any other role for the nodes than the default one, and an untagged network.
    fn for_service(&self, account: &str) -> Vec<Option<Json>> {
        let ec2 = |resource: String| self.arn("ec2", &self.region, "*", &resource);
        let groups = self.existing_groups.iter().flat_map(GroupIds::by_key);
        let groups: Vec<String> = groups.map(|(_, id)| ec2(format!("security-group/{id}"))).collect();
        let subnets = self.subnets.iter().map(|id| ec2(format!("subnet/{id}")));
        let additional = self.additional_groups.iter().map(|id| ec2(format!("security-group/{id}")));
        let only_if = |statement: Option<Json>, key: &str, service: &str| {
            statement.map(|mut statement| {
                statement["Condition"] = json!({ "StringLike": { key: service } });
                statement
            })
        };
        let nodes = self.arn("iam", "", account, &format!("role/{}", Purpose::Nodes.role_name(&self.stack)));
        let spot = self.arn("iam", "", account, "role/aws-service-role/spot.amazonaws.com/*");
        let launch = [
            "ec2:CreateFleet",
            "ec2:CreateLaunchTemplate",
            "ec2:CreateLaunchTemplateVersion",
            "ec2:CreateNetworkInterface",
            "ec2:RunInstances",
        ];
        let open = ["ec2:AuthorizeSecurityGroupEgress", "ec2:AuthorizeSecurityGroupIngress"];
        vec![
            only_if(
                allow("HandOverNodesRole", &["iam:PassRole"], [nodes]),
                "iam:PassedToService",
                "ec2.amazonaws.com*",
            ),
            allow("LaunchInNetwork", &launch, groups.iter().cloned().chain(subnets).chain(additional)),
            allow("ConnectNodes", &open, groups),
            only_if(
                allow("EnableSpot", &["iam:CreateServiceLinkedRole"], self.uses_spot.then_some(spot)),
                "iam:AWSServiceName",
                "spot.amazonaws.com",
            ),
        ]
    }

    fn for_nodes(&self, account: &str) -> Vec<Option<Json>> {
        let s3 = |resource: String| self.arn("s3", "", "", &resource.replace("${", "${$}{"));
        let buckets = self.read.iter().chain(&self.write).filter_map(Location::bucket).map(str::to_owned);
        let markers = self.write.iter().flat_map(folder_markers);
        let change = [
            "s3:AbortMultipartUpload",
            "s3:DeleteObject",
            "s3:GetObject",
            "s3:ListMultipartUploadParts",
            "s3:PutObject",
        ];
        let secrets = self.secrets.iter().filter_map(|secret| secret.secrets_manager.as_deref()).flat_map(|name| {
            // Secrets Manager ends a secret's ARN in six random characters, which a reference may leave out.
            match self.arn_unless_given(name, "secretsmanager", account, format!("secret:{name}")) {
                arn if arn == name => vec![format!("{arn}-??????"), arn],
                arn => vec![format!("{arn}-??????")],
            }
        });
        let parameters = self.secrets.iter().filter_map(|secret| secret.ssm.as_deref()).map(|name| {
            // A version or a label follows a colon, of which an ARN has five of its own.
            let name = name.split(':').take(if name.starts_with("arn:") { 6 } else { 1 }).collect::<Vec<_>>().join(":");
            self.arn_unless_given(&name, "ssm", account, format!("parameter/{}", name.trim_start_matches('/')))
        });
        vec![
            // Held to a prefix, this would make S3 answer "denied" for a missing file, which Hadoop takes for an error.
            allow("List", &["s3:GetBucketLocation", "s3:ListBucket", "s3:ListBucketMultipartUploads"], buckets.map(s3)),
            allow("Read", &["s3:GetObject"], self.read.iter().flat_map(objects).map(s3)),
            allow("Write", &change, self.write.iter().flat_map(objects).chain(markers).map(s3)),
            allow("Secrets", &["secretsmanager:GetSecretValue"], secrets),
            allow("Parameters", &["ssm:GetParameter"], parameters),
        ]
    }

    fn arn_unless_given(&self, name: &str, service: &str, account: &str, resource: String) -> String {
        if name.starts_with("arn:") { name.to_owned() } else { self.arn(service, &self.region, account, &resource) }
    }

    fn arn(&self, service: &str, region: &str, account: &str, resource: &str) -> String {
        let partitions = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")];
        let partition =
            partitions.iter().find(|(start, _)| self.region.starts_with(start)).map_or("aws", |(_, name)| name);
        format!("arn:{partition}:{service}:{region}:{account}:{resource}")
    }

    pub fn check(&self, blueprint: &Blueprint) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        let length = self.role(Purpose::Nodes, "123456789012").inline[INLINE_POLICY].to_string().len();
        if length > MAX_POLICY_CHARACTERS {
            let message = format!("the nodes' policy has {length} characters, and IAM takes {MAX_POLICY_CHARACTERS}");
            let help = "list a folder that holds many of the inputs in `read`";
            findings.push(Diagnostic::error(Code::BadValue, message, help).at("emr.iam"));
        }
        let mut texts: Vec<(KeyPath, String)> = Vec::new();
        for (name, job) in blueprint.definitions() {
            let key = KeyPath::job(name);
            texts
                .extend(job.plain_variables().map(|(name, text)| (key.child("env_vars").child(name), text.symbolic())));
            let (list, words) = job.work.arguments();
            texts.extend(words.iter().enumerate().map(|(index, text)| (key.child(list).child(index), text.symbolic())));
            if let Some(spark) = job.work.spark() {
                texts.extend(spark.conf.iter().map(|(name, text)| (key.child("conf").child(name), text.symbolic())));
            }
        }
        for (classification, properties) in blueprint.own_cluster().into_iter().flat_map(|emr| &emr.configurations) {
            let key = KeyPath::from("emr.configurations").child(classification);
            texts.extend(properties.iter().map(|(name, value)| (key.child(name), value.0.clone())));
        }
        // What an attached policy allows is unknown here.
        for (key, text) in texts.into_iter().filter(|_| self.written.policies.is_empty()) {
            findings.extend(places_in(&text).find(|place| !self.reaches(place)).map(|place| {
                let help = "add it to emr.iam.read or emr.iam.write, or make it an artifact";
                Diagnostic::warning(Code::NotGranted, format!("the nodes' role does not reach {place}"), help).at(key)
            }));
        }
        findings
    }

    fn reaches(&self, place: &Location) -> bool {
        self.read.iter().chain(&self.write).any(|granted| match granted.key().split_once('*') {
            Some((start, _)) => granted.bucket() == place.bucket() && format!("{}/", place.key()).starts_with(start),
            None => place.is_within(granted),
        })
    }
}

fn document(statements: impl IntoIterator<Item = Json>) -> Json {
    json!({ "Version": "2012-10-17", "Statement": Json::from_iter(statements) })
}

/// IAM refuses a statement without resources.
fn allow(id: &str, actions: &[&str], resources: impl IntoIterator<Item = String>) -> Option<Json> {
    let resources = BTreeSet::from_iter(resources);
    (!resources.is_empty()).then(|| json!({ "Sid": id, "Effect": "Allow", "Action": actions, "Resource": resources }))
}

fn outermost(places: BTreeSet<Location>) -> BTreeSet<Location> {
    let is_inner = |place: &Location| places.iter().any(|outer| outer != place && place.is_within(outer));
    places.iter().filter(|place| !is_inner(place)).cloned().collect()
}

/// A place may be a file or a folder.
fn objects(place: &Location) -> Vec<String> {
    let bucket = place.bucket().unwrap_or_default();
    match place.key() {
        "" => vec![format!("{bucket}/*")],
        key if key.ends_with('*') => vec![format!("{bucket}/{key}")],
        key => vec![format!("{bucket}/{key}"), format!("{bucket}/{key}/*")],
    }
}

/// EMRFS writes an empty object beside each folder on the way to a new one.
fn folder_markers(place: &Location) -> impl Iterator<Item = String> {
    let (bucket, key) = (place.bucket().unwrap_or_default(), place.key());
    let ends = key.match_indices('/').map(|(end, _)| end).chain([key.len()]).filter(|&end| end > 0);
    ends.map(move |end| format!("{bucket}/{}_$folder$", &key[..end]))
}

fn places_in(text: &str) -> impl Iterator<Item = Location> {
    let is_boundary = |character: char| character.is_whitespace() || ",;'\"`()".contains(character);
    let starts = text.match_indices("s3").map(|(start, _)| start);
    starts.filter_map(move |start| text[start..].split(is_boundary).next()?.parse().ok())
}
