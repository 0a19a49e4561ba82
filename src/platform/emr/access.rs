//! The ways into a running cluster, as `status` shows them.

use super::state::Cluster;
use crate::model::compute::Access;
use crate::model::job::shell_quote;

/// Of Spark's history server, which lists running applications too.
const SPARK_UI_PORT: u16 = 18080;

impl Cluster {
    pub(super) fn access(&self) -> Access {
        let Self { id, region, .. } = self;
        let console = match region {
            _ if region.starts_with("cn-") => "console.amazonaws.cn",
            _ if region.starts_with("us-gov-") => "console.amazonaws-us-gov.com",
            _ => "console.aws.amazon.com",
        };
        let commands = self.host.as_ref().filter(|_| self.is_alive()).map(|host| match &self.fixed.key_name {
            Some(key) => over_ssh(key, host),
            None => self.over_session_manager(),
        });
        let (shell, spark_ui) = commands.unzip();
        Access {
            console: Some(format!("https://{console}/emr/home?region={region}#/clusterDetails/{id}")),
            shell,
            spark_ui,
        }
    }

    fn over_session_manager(&self) -> (String, String) {
        let Self { id, region, .. } = self;
        let which = if self.has_fleets { "--instance-fleet-type" } else { "--instance-group-types" };
        let shell = format!(
            "aws ssm start-session --region {region} --target \"$(aws emr list-instances --region {region} \
             --cluster-id {id} {which} MASTER --query 'Instances[0].Ec2InstanceId' --output text)\""
        );
        let ports = format!("portNumber={SPARK_UI_PORT},localPortNumber={SPARK_UI_PORT}");
        let tunnel = format!("{shell} --document-name AWS-StartPortForwardingSession --parameters {ports}");
        (shell, tunnel)
    }
}

fn over_ssh(key: &str, host: &str) -> (String, String) {
    let (key, login) = (format!("{key}.pem"), format!("hadoop@{host}"));
    let (key, login) = (shell_quote(&key), shell_quote(&login));
    (format!("ssh -i {key} {login}"), format!("ssh -i {key} -N -L {SPARK_UI_PORT}:localhost:{SPARK_UI_PORT} {login}"))
}
