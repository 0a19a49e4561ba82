//! Reads the `[s3]` table.

use std::path::PathBuf;

use crate::model::blueprint::Loaded;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::location::Location;
use crate::model::s3_settings::S3Settings;

pub fn settings(loaded: &Loaded, findings: &mut Vec<Diagnostic>) -> S3Settings {
    let Some(written) = &loaded.blueprint.s3 else { return S3Settings::default() };

    let endpoint = |url: &Option<String>| url.as_ref().map(|url| url.trim_end_matches('/').to_owned());
    let has_endpoint = written.endpoint.is_some() || written.job_endpoint.is_some();
    let ca_file = written.ca_file.as_ref().map(|path| match Location::resolve(path, &loaded.folder) {
        Ok(Location::Disk { path }) => PathBuf::from(path),
        _ => loaded.folder.join(path),
    });
    let settings = S3Settings {
        endpoint: endpoint(&written.endpoint),
        job_endpoint: endpoint(&written.job_endpoint),
        // Few servers have a DNS name for each bucket.
        path_style: written.path_style.or(has_endpoint.then_some(true)),
        ca_file,
    };
    if let Err(error) = settings.certificates() {
        let help = "name a PEM file of the CA that signed the server's certificate, relative to the blueprint";
        let problem = match error.downcast_ref::<std::io::Error>() {
            Some(_) => Diagnostic::warning(Code::MissingFile, format!("{error:#}"), help),
            None => Diagnostic::error(Code::BadValue, format!("{error:#}"), help),
        };
        findings.push(problem.at("s3.ca_file"));
    }
    settings
}
