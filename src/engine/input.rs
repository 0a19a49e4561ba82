//! What chooses a blueprint, and the two ways to read one: whole, or for its identity alone.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Frontend;
use super::evaluate::read_policies;
use crate::blueprint::{self, Loaded, Overrides};
use crate::desired::{Desired, Job};
use crate::diagnostic::{Code, Diagnostic, suggest};
use crate::masking::MASK;
use crate::observe::{Actual, Compute};
use crate::plan::{Mode, PlanReport, sizing};
use crate::platform::emr::{self, ClusterSpec};
use crate::platform::kubernetes;
use crate::policy::PolicyFile;
use crate::secrets::Secrets;
use crate::text::printable;
use crate::world::World;

#[derive(Clone, Default)]
pub struct Input {
    pub blueprint: PathBuf,
    pub environment: Option<String>,
    pub overrides: Overrides,
    /// The trainer to send to a cluster's nodes, in place of this installation's.
    pub trainer: Option<PathBuf>,
}

/// A blueprint that has been through every check that needs no network.
pub struct Checked {
    pub loaded: Loaded,
    pub desired: Desired,
    pub policy_files: Vec<PolicyFile>,
    pub input: Input,
    /// `destroy --stack` has put another stack in place of the blueprint's.
    pub is_stack_given: bool,
}

impl Input {
    fn load(&self) -> Result<Loaded, Vec<Diagnostic>> {
        let stray = self.blueprint.to_str().and_then(blueprint::assigned_name).filter(|start| start.ends_with('='));
        if let Some(start) = stray.filter(|_| !self.blueprint.exists()) {
            let message = format!("there is no blueprint `{start}{MASK}`");
            let help = format!("to set a variable, write --var {start}VALUE");
            return Err(vec![Diagnostic::error(Code::Unreadable, message, help)]);
        }
        blueprint::load(&self.blueprint, self.environment.as_deref(), &self.overrides)
    }

    pub fn check(&self) -> Result<Checked, Vec<Diagnostic>> {
        let mut loaded = self.load()?;
        let desired = Desired::resolve(&mut loaded);
        desired.secrets.make_known();
        Ok(Checked::new(self, loaded, desired))
    }

    /// Fails with the report of its mistakes.
    pub fn read(&self, mode: Mode, policies: &[PathBuf]) -> Result<Checked, Box<PlanReport>> {
        let checked =
            self.check().map_err(|diagnostics| PlanReport::new(mode, self.environment.clone(), diagnostics))?;
        let checked = Checked { policy_files: read_policies(policies), ..checked };
        let report = checked.report(mode);
        if report.error_count() > 0 { Err(report.into()) } else { Ok(checked) }
    }

    /// Removing a stack and reading its results must work whatever else is wrong with its blueprint.
    pub fn read_identity(&self) -> Result<Checked, Box<PlanReport>> {
        let (diagnostics, secrets) = match self.check() {
            Ok(checked) if checked.loaded.identity_is_sound() => return Ok(checked),
            Ok(checked) => (checked.loaded.diagnostics, checked.desired.secrets),
            Err(diagnostics) => (diagnostics, Default::default()),
        };
        let mut report = PlanReport::new(Mode::Live, self.environment.clone(), diagnostics);
        report.mask(&secrets);
        Err(report.into())
    }

    /// How to name this same stack to another command.
    pub fn command(&self, name: &str) -> String {
        let mut words = vec!["gpuplan".to_owned(), name.to_owned(), self.blueprint.display().to_string()];
        words.extend(self.environment.iter().flat_map(|name| ["--env".to_owned(), name.clone()]));
        words
            .extend(self.overrides.files.iter().flat_map(|file| ["--var-file".to_owned(), file.display().to_string()]));
        let saved = self.overrides.saved.iter().map(|(name, literal)| {
            // `--var` takes text without its quotes.
            (name.clone(), serde_json::from_str(literal).unwrap_or_else(|_| literal.clone()))
        });
        let public = LazyCell::new(|| self.public_variables());
        for (name, value) in saved.chain(self.overrides.assignments.iter().cloned()) {
            let shown = if public.contains(&name) { &value } else { MASK };
            words.extend(["--var".to_owned(), format!("{name}={shown}")]);
        }
        // A saved plan can bring any character.
        let words = Vec::from_iter(words.iter().map(|word| Vec::from_iter(word.split('\n').map(printable)).join("\n")));
        shlex::try_join(words.iter().map(String::as_str)).expect("a NUL has been escaped")
    }

    /// Those that have nothing to do with a secret.
    fn public_variables(&self) -> Vec<String> {
        let Ok(loaded) = self.load() else { return Vec::new() };
        let secrets = Secrets::of(&loaded);
        loaded.variables.into_iter().filter(|variable| secrets.may_show(variable)).map(|public| public.name).collect()
    }
}

impl Checked {
    pub fn new(input: &Input, loaded: Loaded, desired: Desired) -> Self {
        Self { loaded, desired, policy_files: Vec::new(), input: input.clone(), is_stack_given: false }
    }

    pub fn report(&self, mode: Mode) -> PlanReport {
        let mut report = PlanReport::new(mode, self.loaded.environment.clone(), self.loaded.diagnostics.clone());
        if mode == Mode::Live {
            report.diagnostics.iter_mut().for_each(Diagnostic::escalate_for_live_plan);
        }
        let over_policies = self.policy_files.iter().flat_map(|file| self.desired.publishing_over(file.name.as_ref()));
        over_policies.for_each(|problem| report.add(self.loaded.locate(problem)));
        report.name = (!self.loaded.is_broken(&"name".into())).then(|| self.desired.stack.name.clone());
        report.unchecked.clone_from(&self.desired.unchecked);
        if mode != Mode::Live {
            report.unchecked.extend(self.desired.cluster().into_iter().flat_map(emr::unchecked_offline));
            report.unchecked.extend(self.desired.namespace().map(|_| kubernetes::left_unchecked()));
        }
        // A plan makes these checks itself, with what AWS says and only for the jobs that will run.
        if mode == Mode::Validate || report.error_count() > 0 {
            self.add_offline_fit(&mut report);
            match mode {
                // AWS may well know a price that the built-in table lacks.
                Mode::Live => self.report_policy_mistakes(true, &mut report),
                _ => self.evaluate_offline(&mut report),
            }
        }
        report.mask(&self.desired.secrets);
        report
    }

    /// Leaves out whatever has a mistake already, since its figures may be made up.
    pub fn add_offline_fit(&self, report: &mut PlanReport) {
        let (Self { loaded, desired, .. }, nothing) = (self, Actual::default());
        if loaded.is_broken_within(&"emr".into()) {
            return;
        }
        let is_sound = |job: &&Job| {
            let is_about_it =
                |found: &Diagnostic| found.key.as_ref().is_some_and(|key| key.is_within(&job.resources.key));
            !loaded.is_broken_within(&job.resources.key)
                && !loaded.diagnostics.iter().any(|found| found.is_error() && is_about_it(found))
        };
        let mut findings = sizing::check_cluster(desired, &nothing);
        for fit in desired.jobs.values().filter(is_sound).map(|job| sizing::fit(job, desired, &nothing)) {
            findings.extend(fit.diagnostics.iter().cloned());
            report.unchecked.extend(fit.unchecked.iter().cloned());
            report.fit.extend(fit.has_arithmetic().then_some(fit));
        }
        findings.into_iter().for_each(|finding| report.add(loaded.locate(finding)));
        report.diagnostics.sort_by_key(Diagnostic::position);
    }

    /// The cluster, unless its region is a guess.
    pub fn cluster(&self) -> Option<&ClusterSpec> {
        self.desired.cluster().filter(|_| !self.loaded.is_broken(&"emr.region".into()))
    }

    /// The namespace, unless it or its context is a guess.
    pub fn namespace(&self) -> Option<&kubernetes::Spec> {
        let is_guess =
            ["kubernetes.namespace", "kubernetes.context"].iter().any(|&key| self.loaded.is_broken(&key.into()));
        self.desired.namespace().filter(|_| !is_guess)
    }

    pub fn compute(&self, is_leaving: bool) -> Compute<'_> {
        let existing_cluster = self.desired.existing_cluster();
        Compute { cluster: self.cluster(), namespace: self.namespace(), existing_cluster, is_leaving }
    }

    /// Comes before the store's bucket and the lock, which are written before there is a plan to object.
    pub async fn refuse_other_accounts(&self, world: &World, frontend: &dyn Frontend) -> Result<()> {
        let objection = emr::check_account(world, &self.desired).await?;
        frontend.show_diagnostics(objection.map(|objection| self.loaded.locate(objection)).as_slice())
    }

    /// EMR's region, unless it is a guess.
    pub fn region(&self) -> Option<&String> {
        self.desired.region().filter(|_| !self.loaded.is_broken(&"emr.region".into()))
    }

    /// Fails if the job is neither in the blueprint nor among those that `have_run`.
    pub fn check_job<'a>(&'a self, job: Option<&str>, have_run: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let Some(job) = job else { return Ok(()) };
        let known: BTreeSet<&str> = self.desired.jobs.keys().chain(have_run).map(String::as_str).collect();
        ensure!(known.contains(job), "there is no job `{job}`; {}", suggest(job, known, "this stack has none"));
        Ok(())
    }
}
