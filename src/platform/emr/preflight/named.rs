//! Checks the things that a blueprint names one by one: the key pair, the AMI, the security configuration, the scripts.

use anyhow::Result;
use futures::future::join_all;

use super::{Findings, Preflight};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::location::Location;
use crate::platform::emr::bootstrap;

const SCRIPT_SAMPLE_BYTES: u64 = 64 << 10;

impl Preflight<'_> {
    pub(super) async fn check_key_pair(&self, findings: &mut Findings) -> Result<()> {
        let Some(name) = &self.spec.fixed.key_name else { return Ok(()) };
        if !self.client.read(|api| api.has_key_pair(name)).await? {
            let message = format!("there is no key pair `{name}` in {}", self.spec.region);
            let help = "key pairs belong to one region: import it there, or remove `key_name`";
            findings.push(Diagnostic::error(Code::MissingKeyPair, message, help).at("emr.key_name"));
        }
        Ok(())
    }

    pub(super) async fn check_security_configuration(&self, findings: &mut Findings) -> Result<()> {
        let Some(name) = &self.spec.fixed.security_configuration else { return Ok(()) };
        if !self.client.read(|api| api.has_security_configuration(name)).await? {
            let message = format!("there is no security configuration `{name}` in {}", self.spec.region);
            let help = "name one that `aws emr list-security-configurations` lists";
            findings.push(
                Diagnostic::error(Code::MissingSecurityConfiguration, message, help).at("emr.security_configuration"),
            );
        }
        Ok(())
    }

    pub(super) async fn check_ami(&self, findings: &mut Findings) -> Result<()> {
        let Some(id) = &self.spec.fixed.ami else { return Ok(()) };
        let mut refuse = |message: String, help: &str| {
            findings.push(Diagnostic::error(Code::UnusableAmi, message, help).at("emr.ami"))
        };
        let Some(image) = self.client.read(|api| api.image(id)).await? else {
            let help = "an AMI belongs to one region: copy it there, or have it shared with this account";
            refuse(format!("there is no {id} in {}", self.spec.region), help);
            return Ok(());
        };
        if image.state != "available" {
            refuse(format!("{id} is {}", image.state), "use an AMI that is available");
        }
        let names = Vec::from_iter(self.spec.instance_types());
        let types = self.client.read_all(|api, page| api.instance_types(&names, page)).await?;
        if let Some(other) = types.iter().find(|known| !known.architectures.contains(&image.architecture)) {
            let message = format!("{id} is for {}, which {} is not", image.architecture, other.name);
            refuse(message, "every node runs this AMI: give them all its architecture");
        }
        Ok(())
    }

    pub(super) async fn check_scripts(&self, findings: &mut Findings) -> Result<()> {
        let scripts = self.spec.fixed.bootstrap.iter().enumerate();
        let checks =
            scripts.filter_map(|(index, action)| Some((index, action.in_place()?))).map(|(index, script)| async move {
                anyhow::Ok(self.check_script(&script).await?.map(|problem| problem.at(bootstrap::key(index))))
            });
        let outcomes =
            join_all(checks).await.into_iter().map(|outcome| outcome.map(|problem| findings.extend(problem)));
        outcomes.fold(Ok(()), Result::and)
    }

    async fn check_script(&self, script: &Location) -> Result<Option<Diagnostic>> {
        let source = self.plan.upload_to(script).and_then(|file| Location::on_disk(&file.path).ok());
        let script = source.as_ref().unwrap_or(script);
        let Some(entry) = self.world.storage.stat(script).await? else {
            return Ok(Some(Diagnostic::error(
                Code::MissingFile,
                format!("there is nothing at {script}"),
                "correct the URI",
            )));
        };
        // The store reads files from their end, so only a short script shows its first line.
        if !(1..=SCRIPT_SAMPLE_BYTES).contains(&entry.size) {
            return Ok(None);
        }
        let text = self.world.storage.tail(script, SCRIPT_SAMPLE_BYTES).await?.unwrap_or_default();
        let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let is_from_windows =
            first_line.starts_with(b"\xef\xbb\xbf") || (first_line.starts_with(b"#!") && first_line.ends_with(b"\r"));
        let message = format!("{script} has Windows line ends or a byte-order mark, so Linux would not run it");
        let help = "save it with LF line ends, or give `bootstrap` a local copy, which gpuplan converts";
        Ok(is_from_windows.then(|| Diagnostic::error(Code::BootstrapScript, message, help)))
    }
}
