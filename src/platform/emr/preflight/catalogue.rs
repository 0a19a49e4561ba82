//! Lays what AWS says today over the built-in catalogue.

use anyhow::Result;

use super::{Findings, Preflight, ReleaseDescription, with_timeout};
use crate::model::diagnostic::{Code, Diagnostic, Unchecked};
use crate::platform::emr::catalogue;
use crate::platform::emr::catalogue::{Availability, Catalogue};
use crate::platform::emr::client::Client;

pub async fn read_catalogue(client: &Client, names: Vec<&str>, release: &str) -> (Catalogue, Vec<Unchecked>) {
    let mut catalogue = Catalogue::default();
    // The list runs to many pages, and a release loses no type. Regions differ, which is checked before nodes start.
    let is_settled = names.iter().all(|name| catalogue.availability(name, release) == Availability::Present);
    let supported = async { if is_settled { Ok(Vec::new()) } else { client.supported_types(release, &names).await } };
    let (described, supported, pages) = futures::join!(
        with_timeout(client.read_all(|api, page| api.instance_types(&names, page))),
        with_timeout(supported),
        with_timeout(client.read_all(|api, page| api.release(release, page))),
    );
    let outcomes = [
        described
            .map(|types| types.into_iter().for_each(|known| catalogue.learn_hardware(&known.name, known.hardware))),
        // An empty list is no answer: every release has some type.
        supported.map(|types| {
            if !types.is_empty() {
                catalogue.learn_supported_types(release, types);
            }
        }),
        pages.map(|pages| {
            let (applications, os_releases): (Vec<_>, Vec<_>) =
                pages.into_iter().map(|page| (page.applications, page.os_releases)).unzip();
            let whole = ReleaseDescription { applications: applications.concat(), os_releases: os_releases.concat() };
            catalogue.learn_release(release, whole);
        }),
    ];
    let unchecked = outcomes.into_iter().find_map(Result::err).map(|cause| {
        let reason = format!("that the built-in catalogue of {} is still right: {cause:#}", catalogue::DATE);
        Unchecked { code: "catalogue", reason }
    });
    (catalogue, unchecked.into_iter().collect())
}

impl Preflight<'_> {
    /// Whether EMR runs in this region on the types that the catalogue vouches for.
    pub(super) async fn check_support(&self, findings: &mut Findings) -> Result<()> {
        let (release, region) = (&self.spec.release, &self.spec.region);
        if self.actual.catalogue.has_learnt_types_of(release) {
            return Ok(());
        }
        let types = self.starting.iter().flat_map(|set| &set.pool.types);
        let types: Vec<_> = types
            .filter(|(name, _)| self.actual.catalogue.availability(name, release) == Availability::Present)
            .collect();
        let names: Vec<_> = types.iter().map(|(name, _)| name.as_str()).collect();
        let supported = self.client.supported_types(release, &names).await?;
        for (name, key) in types.into_iter().filter(|(name, _)| !supported.is_empty() && !supported.contains(name)) {
            let message = format!("{release} does not run on {name} in {region}");
            findings.push(
                Diagnostic::error(Code::TypeNotOffered, message, "choose another type or region").at(key.clone()),
            );
        }
        Ok(())
    }
}
