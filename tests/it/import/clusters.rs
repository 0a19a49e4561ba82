//! `aws emr create-cluster`, against what the AWS CLI sends for the same command, and live clusters.

use serde_json::{Value, json};

use super::{Imported, meaning};
use crate::support::{Bed, Project};

const COMMON: &str = "emr create-cluster --name Nightly --release-label emr-7.2.0 --region us-west-2 \
    --log-uri s3://acme-logs/emr/";
const UNIFORM: &str = "--use-default-roles --instance-type m5.xlarge --instance-count 3 --applications Name=Spark";
const GROUPS: &str = r#"--service-role EMR_DefaultRole --ec2-attributes InstanceProfile=EMR_EC2_DefaultRole
    --applications Name=Hadoop Name=Spark --termination-protected --ebs-root-volume-size=40
    --auto-termination-policy IdleTimeout=5400 --tags team=risk 'cost centre=a=b' bare
    --scale-down-behavior TERMINATE_AT_TASK_COMPLETION
    --instance-groups InstanceGroupType=MASTER,InstanceType=m5.xlarge,InstanceCount=1
      'Name=Workers,InstanceGroupType=CORE,InstanceType=g5.xlarge,InstanceCount=2,BidPrice=OnDemandPrice,EbsConfiguration={EbsBlockDeviceConfigs=[{VolumeSpecification={VolumeType=gp3,SizeInGB=100},VolumesPerInstance=2}]}'
      'Name=Extra hands,InstanceGroupType=TASK,InstanceType=g5.2xlarge,InstanceCount=4,BidPrice=0.75'
    --bootstrap-actions 'Path=s3://acme/b.sh,Name=B,Args=[-x,"a,b",k=v, c d ,e\,f]' Path=s3://acme/a.sh,Args=one,two
      Path=s3://acme/c.sh,Args=only,Name=C
    --configurations '[{"Classification": "spark-env", "Configurations": [{"Classification": "export",
      "Properties": {"A": "{{not.a.reference}} \"q\" \\ $HOME"}}]},
      {"Classification": "spark-defaults", "Properties": {"spark.speculation": "true"}}]'"#;
const FLEETS: &str = r#"--use-default-roles --applications Name=Spark --instance-fleets '[
    {"InstanceFleetType": "MASTER", "TargetOnDemandCapacity": 1,
     "LaunchSpecifications": {"OnDemandSpecification": {"AllocationStrategy": "lowest-price"}},
     "InstanceTypeConfigs": [{"InstanceType": "m5.xlarge", "WeightedCapacity": 1}]},
    {"InstanceFleetType": "CORE", "Name": "GPUs", "TargetSpotCapacity": 3, "InstanceTypeConfigs": [
      {"InstanceType": "g4dn.xlarge", "WeightedCapacity": 1, "Priority": 1, "BidPrice": "0.5"},
      {"InstanceType": "g5.xlarge", "WeightedCapacity": 1, "Priority": 0, "BidPrice": "0.5"}],
     "LaunchSpecifications": {"OnDemandSpecification": {"AllocationStrategy": "prioritized"}, "SpotSpecification": {
       "TimeoutDurationMinutes": 20, "TimeoutAction": "SWITCH_TO_ON_DEMAND",
       "AllocationStrategy": "capacity-optimized-prioritized"}}}]'"#;
const STEPS: &str = r#"--use-default-roles --instance-type m5.xlarge --instance-count 2 --applications Name=Spark
    --auto-terminate --steps
    'Type=Spark,Name=Prepare data,ActionOnFailure=CANCEL_AND_WAIT,Args=[--deploy-mode,cluster,s3://acme/etl.py,--day,2]'
    Name=Copy,Jar=command-runner.jar,Args=[s3-dist-cp,--src,a]
    Name=Fit,Jar=command-runner.jar,ActionOnFailure=CONTINUE,Args=[spark-submit,--class,a.Fit,s3://acme/fit.jar]"#;

fn command(options: &str) -> String {
    format!("{COMMON} {}", options.replace('\n', " "))
}

/// Without what EMR fills in for a cluster that did not ask.
fn without(mut request: Value, pointers: &[&str]) -> Value {
    for (owner, field) in pointers.iter().map(|pointer| pointer.rsplit_once('/').unwrap()) {
        request.pointer_mut(owner).and_then(Value::as_object_mut).map(|fields| fields.remove(field));
    }
    request
}

#[test]
fn a_command_renders_what_the_aws_cli_sends() {
    let Some(bed) = Bed::inert() else { return };
    for options in [UNIFORM, GROUPS, FLEETS, STEPS] {
        bed.aws(&command(options));
        let sent = bed.clusters().pop().unwrap();
        let imported = Imported::text(format!("aws {}", command(options)));
        let launch = imported.launch("");
        assert_eq!(meaning(&launch["body"]), meaning(&sent["request"]), "{}", imported.ran.stdout);
        assert_eq!(launch["region"], sent["region"]);
        let is_endless = [UNIFORM, FLEETS].contains(&options);
        assert!(options == STEPS || imported.notes().len() == usize::from(is_endless), "{:?}", imported.notes());
    }
}

#[test]
fn spark_steps_become_jobs_in_their_order() {
    let added = "aws emr add-steps --cluster-id $ID --steps Type=Spark,Args=s3://acme/report.py";
    let imported = Imported::text(format!("ID=$(aws {} --query ClusterId --output text)\n{added}", command(STEPS)));
    let jobs = json!({
        "prepare-data": { "kind": "spark", "application": "s3://acme/etl.py", "deploy_mode": "cluster", "args": ["--day", "2"] },
        "fit": { "kind": "spark", "application": "s3://acme/fit.jar", "main_class": "a.Fit", "after": ["prepare-data"] },
        "report": { "kind": "spark", "application": "s3://acme/report.py", "after": ["prepare-data"] },
    });
    assert_eq!(imported.blueprint()["jobs"], jobs);
    imported.assert_notes(&["s3-dist-cp --src a", "a step that continues on failure", "max_runtime"]);
    imported.check("validate");
}

#[test]
fn variables_and_files_reach_into_structures() {
    let project = Project::new("");
    project.write("ec2.json", "\u{feff}{\"KeyName\": \"ml\",\r\n\"SubnetId\": \"<your subnet>\"}");
    let commands = r#"
        export AWS_DEFAULT_REGION=eu-west-1 NODES=4
        PRIMARY='{"InstanceGroupType":"MASTER","InstanceType":"m5.xlarge","InstanceCount":1}'
        cat > conf.json <<EOF
        [{"classification": "spark-defaults", "properties": {"spark.eventLog.dir": "s3://$BUCKET/events"}}]
        EOF
        aws emr create-cluster --release-label ${RELEASE:-emr-7.2.0} --log-uri s3://$BUCKET/logs/ \
          --ec2-attributes file://ec2.json --configurations file://./conf.json \
          --instance-groups "[$PRIMARY, {\"InstanceGroupType\":\"CORE\",\"InstanceType\":\"$TYPE\",\"InstanceCount\":$NODES}]"
    "#;
    let imported = Imported::within(project, commands);
    let launch = imported.launch("--var bucket=acme --var type=g5.xlarge --var subnet=subnet-1 --var nodes=6");
    let (body, core) = (&launch["body"], &launch["body"]["Instances"]["InstanceGroups"][1]);
    assert_eq!((&launch["region"], &body["ReleaseLabel"]), (&json!("eu-west-1"), &json!("emr-7.2.0")));
    assert_eq!((&core["InstanceType"], &core["InstanceCount"]), (&json!("g5.xlarge"), &json!(6)));
    assert_eq!(body["Configurations"][0]["Properties"]["spark.eventLog.dir"], "s3://acme/events");
    assert_eq!(body["Instances"]["Ec2KeyName"], "ml");
    assert_eq!(imported.blueprint()["store"], "s3://{{vars.bucket}}/gpuplan");
}

#[test]
fn what_a_blueprint_cannot_say_is_reported() {
    let imported = Imported::text(format!(
        "AWS_PROFILE=lab aws {COMMON} --name Other --ec2-attributes SubnetIds=[subnet-1,subnet-2],AdditionalMasterSecurityGroups=sg-9 \\
           --kerberos-attributes Realm=A,KdcAdminPassword=hunter2 --configurations file://absent.json \\
           --instance-fleets InstanceFleetType=MASTER,TargetOnDemandCapacity=3,InstanceTypeConfigs=[{{InstanceType=m5.xlarge}}] \\
           InstanceFleetType=CORE,TargetOnDemandCapacity=4,TargetSpotCapacity=9,InstanceTypeConfigs=[{{InstanceType=g5.xlarge,WeightedCapacity=4}},{{InstanceType=g5.2xlarge,WeightedCapacity=8}}]"
    ));
    imported.assert_notes(&[
        "line 1: left out `--name Nightly`: it is given twice",
        "--profile lab",
        "line 2: left out `--kerberos-attributes",
        "absent.json",
        "3 primary nodes",
    ]);
    assert!(!imported.ran.stdout.contains("hunter2") && !imported.ran.stderr.contains("hunter2"));

    imported.check("validate");
}

#[test]
fn a_cluster_that_was_to_end_by_itself_still_ends() {
    let imported = Imported::text(format!(
        r#"N=3; aws {COMMON} --auto-terminate --instance-type m5.xlarge --instance-count $N \
           --steps Type=Hive,Args=[-f,s3://acme/a.q] \
           --configurations '[{{"Classification": "a-site", "Properties": {{"b": "1", "b": "2"}}}}]'"#
    ));
    imported.assert_notes(&["Hive -f s3://acme/a.q", "`b=1`: it is given twice"]);
    assert_eq!(imported.blueprint()["vars"]["core_nodes"], 2);
    let tags = imported.launch("")["body"]["Tags"].clone();
    assert!(tags.as_array().unwrap().contains(&json!({ "Key": "gpuplan:max-runtime", "Value": "4h" })), "{tags}");
}

#[test]
fn several_clusters_are_environments() {
    let (small, large) = (command(UNIFORM), command(&UNIFORM.replace("count 3", "count 9")));
    let imported = Imported::text(format!("aws {small}\naws {large}\naws {small}\n"));
    for (environment, nodes) in [("m5-xlarge", 2), ("m5-xlarge-2", 8), ("m5-xlarge-3", 2)] {
        let launch = imported.launch(&format!("--env {environment}"));
        assert_eq!(launch["body"]["Instances"]["InstanceGroups"][1]["InstanceCount"], nodes);
    }
    Imported::text(format!("aws {small}\naws {small}\n")).check("validate --env m5-xlarge-2");
}

#[test]
fn a_live_cluster_imports_as_the_command_that_made_it() {
    let Some(bed) = Bed::inert() else { return };
    for options in [GROUPS, FLEETS, STEPS] {
        bed.aws(&command(options));
        bed.take_requests();
        bed.fault(json!({ "operation": "ListSteps", "code": "ThrottlingException" }));
        let arguments = format!("import --cluster-id {} --region us-west-2", bed.newest_cluster_id());
        let live = Imported::by(bed.host(Project::new("")), &arguments);
        assert_eq!(bed.take_writes(), [""; 0]);
        live.assert_notes(&["starts a new cluster"]);
        assert!(options == STEPS || live.notes().len() == 1 + usize::from(options == FLEETS), "{:?}", live.notes());

        let written = Imported::text(format!("aws {}", command(options)));
        let filled_in = [
            "/ScaleDownBehavior",
            "/EbsRootVolumeSize",
            "/Instances/Ec2SubnetId",
            "/Instances/Ec2SubnetIds",
            "/Instances/EmrManagedMasterSecurityGroup",
            "/Instances/EmrManagedSlaveSecurityGroup",
        ];
        let shown = |imported: &Imported| meaning(&without(imported.launch("")["body"].clone(), &filled_in));
        let (mut expected, found) = (shown(&written), shown(&live));
        adopt_default_volumes(&mut expected, &found);
        assert_eq!(meaning(&expected), found, "{}", live.ran.stdout);
        assert_eq!(live.blueprint()["jobs"], written.blueprint()["jobs"]);
    }
}

/// EMR reports the volumes that it chose for nodes which asked for none.
fn adopt_default_volumes(expected: &mut Value, found: &Value) {
    match expected {
        Value::Array(items) => {
            for item in items {
                let is_same = |other: &&Value| ["Name", "InstanceType"].iter().all(|key| other[key] == item[key]);
                let same = found.as_array().into_iter().flatten().find(is_same).cloned();
                adopt_default_volumes(item, &same.unwrap_or_default());
            }
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| adopt_default_volumes(value, &found[name]));
            if let Some(volumes) = found.get("EbsConfiguration") {
                fields.entry("EbsConfiguration").or_insert(volumes.clone());
            }
        }
        _ => {}
    }
}

#[test]
fn a_cluster_that_cannot_be_read_gives_no_blueprint() {
    let Some(bed) = Bed::inert() else { return };
    let project = bed.host(Project::new(""));
    project.run("import --cluster-id nightly").exits(1).says("write it like j-");
    project.run("import --cluster-id j-ABSENT").exits(1).says("EMR knows no cluster j-ABSENT in us-east-1");
    bed.aws(&command(UNIFORM));
    bed.fault(json!({ "operation": "ListBootstrapActions", "deny": true }));
    let denied = project.run(&format!("import --cluster-id {} --region us-west-2", bed.newest_cluster_id()));
    assert_eq!(denied.exits(1).says("ListBootstrapActions failed").stdout, "");
}

#[test]
fn steps_go_to_the_cluster_that_their_id_came_from() {
    let create = |name: &str, kind: &str| format!("{name}=$(aws {})\n", command(&UNIFORM.replace("m5", kind)));
    let add = |id: &str, file: &str| {
        format!("aws emr add-steps --cluster-id {id} --steps Type=Spark,Args=s3://acme/{file}\n")
    };
    let imported =
        Imported::text([create("A", "m5"), create("B", "g5"), add("$A", "a.py"), add("$C", "c.py")].concat());
    let environments = &imported.blueprint()["environments"];
    assert_eq!(environments["m5-xlarge"]["jobs"]["a"]["application"], "s3://acme/a.py");
    assert_eq!(environments["g5-xlarge"]["jobs"]["c"]["application"], "s3://acme/c.py");
    imported.assert_notes(&["line 4: these steps went to the last cluster"]);
    assert!(!imported.ran.stderr.contains("line 3"), "{}", imported.ran.stderr);
}

#[test]
fn whatever_bears_on_a_clusters_end_is_noted() {
    let later = "aws emr terminate-clusters --cluster-ids $ID\naws --region us-west-2 emr put-auto-termination-policy \
        --cluster-id $ID\naws emr add-instance-groups --cluster-id $ID\naws emr describe-cluster --cluster-id $ID";
    let imported = Imported::text(format!("aws {}\n{later}", command(UNIFORM)));
    imported.assert_notes(&[
        "line 1: the cluster bills until `gpuplan destroy`",
        "line 2: left out `aws emr terminate-clusters --cluster-ids ${ID}`",
        "line 3: left out `aws --region us-west-2 emr put-auto-termination-policy",
        "line 4: left out `aws emr add-instance-groups",
    ]);
    assert_eq!(imported.notes().len(), 4);
    let both = Imported::text(format!("aws {} --auto-terminate --no-auto-terminate", command(UNIFORM)));
    both.assert_notes(&["left out `--no-auto-terminate`: it contradicts --auto-terminate"]);
}

#[test]
fn zones_groups_weights_markets_and_reservations_are_carried_over() {
    let reservation = json!({
        "UsageStrategy": "use-capacity-reservations-first",
        "CapacityReservationResourceGroupArn": "arn:aws:resource-groups:us-east-1:123456789012:group/gpus",
    });
    let launch = json!({ "OnDemandSpecification": { "AllocationStrategy": "lowest-price", "CapacityReservationOptions": reservation } });
    let types = |weights: &[(&str, u32)]| {
        Value::from_iter(
            weights.iter().map(|(name, weight)| json!({ "InstanceType": name, "WeightedCapacity": weight })),
        )
    };
    let fleets = json!([
        { "InstanceFleetType": "MASTER", "TargetOnDemandCapacity": 1, "InstanceTypeConfigs": types(&[("m5.xlarge", 1)]),
          "LaunchSpecifications": launch },
        { "InstanceFleetType": "CORE", "TargetOnDemandCapacity": 4, "TargetSpotCapacity": 12, "LaunchSpecifications": launch,
          "InstanceTypeConfigs": types(&[("g5.xlarge", 4), ("g5.2xlarge", 8)]) },
    ]);
    let imported = Imported::text(format!(
        "aws {COMMON} --os-release-label 2023.9.20251208.0 --instance-fleets '{fleets}' \\
           --ec2-attributes SubnetIds=[subnet-1,subnet-2],AdditionalMasterSecurityGroups=sg-9"
    ));
    assert!(!imported.ran.stderr.contains("left out"), "{}", imported.ran.stderr);
    let request = imported.launch("")["body"].take();
    assert_eq!(request["OSReleaseLabel"], "2023.9.20251208.0");
    let instances = &request["Instances"];
    assert_eq!(instances["Ec2SubnetIds"], json!(["subnet-1", "subnet-2"]));
    assert_eq!(instances["AdditionalMasterSecurityGroups"], json!(["sg-9"]));
    assert_eq!(meaning(&instances["InstanceFleets"]), meaning(&fleets));
}

#[test]
fn a_steps_paths_are_the_nodes_and_one_that_continues_holds_nothing_back() {
    let imported = Imported::text(format!(
        "aws {COMMON} --instance-type m5.xlarge --applications Name=Spark --steps \\
           Type=Spark,Name=north,ActionOnFailure=CONTINUE,Args=[--jars,/usr/lib/connector.jar,/home/hadoop/load.py] \\
           Type=Spark,Name=south,Args=[s3://acme/etl.py] \\
           'Name=export,Jar=command-runner.jar,Args=[bash,-c,\"spark-submit s3://acme/export.py a\"]' \\
           'Name=both,Jar=command-runner.jar,Args=[bash,-c,\"spark-submit s3://acme/b.py && rm -r /tmp/b\"]'"
    ));
    let expected = json!({
        "north": { "kind": "spark", "application": "local:///home/hadoop/load.py", "jars": ["local:///usr/lib/connector.jar"] },
        "south": { "kind": "spark", "application": "s3://acme/etl.py" },
        "export": { "kind": "spark", "application": "s3://acme/export.py", "args": ["a"], "after": ["south"] },
    });
    assert_eq!(imported.blueprint()["jobs"], expected);
    imported.assert_notes(&["of the step \"both\""]);
    assert!(!imported.check("validate").stderr.contains("missing-file"));
}
