//! Writes a plan to a file, and holds an apply to one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use super::evaluate::read_policies;
use super::growth::{AsOf, beyond};
use super::plan::{Planned, Purpose, plan_as_of};
use super::plan_fingerprint::Masking;
use super::relaunch::Spent;
use super::report::Mode;
use super::{Checked, Engine, Frontend, Input, plan_fingerprint, take_over};
use crate::engine::planner::STORE_ADDRESS;
use crate::model::blueprint::Overrides;
use crate::model::change::{Action, Change};
use crate::model::desired::Source;
use crate::model::diagnostic::Code;
use crate::model::record::Record;
use crate::model::saved_plan::{Facts, Kind, SavedPlan, Stale, compare_blueprints};
use crate::platform::{Previewer, World};
use crate::util::digest::Digest;
use crate::util::machine::cache_folder;

/// Where `plan --out` writes.
pub struct PlanFile<'a> {
    pub path: &'a Path,
    pub input: &'a Input,
    pub kind: Kind,
    pub rerun: &'a [String],
}

impl PlanFile<'_> {
    /// An earlier plan goes first, so that it cannot be taken for the result of one that fails.
    pub fn clear(&self) -> Result<()> {
        let path = self.path.display();
        if !self.path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(());
        }
        let is_plan = read_json(self.path).is_some_and(|bytes| has_kind(&bytes));
        ensure!(is_plan, "{path} is not a saved plan, so --out will not overwrite it: name another file");
        fs::remove_file(self.path).with_context(|| format!("cannot replace {path}"))
    }

    pub async fn write(&self, checked: &Checked, world: &World, planned: &Planned) -> Result<()> {
        let cannot_write = || format!("cannot write the plan to {}", self.path.display());
        let path = resolve_folder(self.path).with_context(cannot_write)?;
        for artifact in checked.desired.artifacts.values() {
            ensure!(
                !matches!(&artifact.source, Source::Local(selection) if selection.covers(&path)),
                "saving the plan as {} would change the input `{}`: save it elsewhere",
                self.path.display(),
                artifact.key
            );
        }
        fs::write(self.path, self.prepare(checked, world, planned).await?.encode()).with_context(cannot_write)
    }

    /// The plan to write or to print, once this machine has noted what that leaves out.
    pub async fn prepare(&self, checked: &Checked, world: &World, planned: &Planned) -> Result<SavedPlan> {
        let saved = self.plan(checked, plan_fingerprint::place(checked, world).await?, world.preview, planned).await?;
        let unmasked = plan_fingerprint::blueprint(checked, Masking::Off);
        if let Some(note) = note_of_secrets(&saved, checked).filter(|_| unmasked != saved.fingerprint.blueprint) {
            // Without the note, the plan applies as it would on another machine.
            let _ = crate::store::save(Box::pin(std::io::Cursor::new(serde_json::to_vec(&unmasked)?)), &note).await;
        }
        Ok(saved)
    }

    pub async fn plan(
        &self,
        checked: &Checked,
        place: Facts,
        preview: Previewer,
        planned: &Planned,
    ) -> Result<SavedPlan> {
        let secrets = &checked.desired.secrets;
        let (mut variables, mut withheld_variables) = (BTreeMap::new(), Vec::new());
        for variable in &checked.loaded.variables {
            match &variable.given {
                Some(_) if secrets.involve(variable) => withheld_variables.push(variable.name.clone()),
                Some(literal) => drop(variables.insert(variable.name.clone(), literal.clone())),
                None => {}
            }
        }
        Ok(SavedPlan {
            format_version: SavedPlan::FORMAT_VERSION,
            kind: self.kind,
            gpuplan_version: env!("CARGO_PKG_VERSION").to_owned(),
            blueprint: portable_path(&self.input.blueprint, &resolve_folder(self.path)?)?,
            environment: checked.loaded.environment.clone(),
            variables,
            sensitive_variables: self
                .input
                .overrides
                .sensitive()
                .filter(|it| withheld_variables.contains(it))
                .collect(),
            withheld_variables,
            rerun: self.rerun.to_vec(),
            fingerprint: plan_fingerprint::of(checked, place, preview, planned, Masking::On).await?,
            changes: with_relative_paths(planned.report.changes.clone(), &checked.desired.folder),
            cost: planned.report.cost.clone(),
        })
    }
}

/// A plan travels, so it has no digest of a secret. The machine that made it keeps those, to catch another value.
fn note_of_secrets(plan: &SavedPlan, checked: &Checked) -> Option<PathBuf> {
    let name = Digest::of_json(&(checked.desired.folder.to_string_lossy(), &plan.fingerprint));
    let note = cache_folder().ok()?.join("plans").join(format!("{}.json", name.half()));
    let is_input = |source: &Source| matches!(source, Source::Local(selection) if selection.covers(&note));
    (!checked.desired.artifacts.values().any(|artifact| is_input(&artifact.source))).then_some(note)
}

/// The absolute path of a file that need not exist, spelled as a blueprint's folder is.
pub fn resolve_folder(file: &Path) -> Result<PathBuf> {
    let file = std::path::absolute(file)?;
    let (folder, name) = file.parent().zip(file.file_name()).context("it is not a file's name")?;
    Ok(folder.canonicalize()?.join(name))
}

fn portable_path(blueprint: &Path, plan: &Path) -> Result<String> {
    let absolute = resolve_folder(blueprint)?;
    let working = std::env::current_dir()?;
    let bases = [Some(working.as_path()), plan.parent()].into_iter().flatten();
    let relative = bases.filter_map(|base| absolute.strip_prefix(base).ok()).next();
    Ok(relative.unwrap_or(blueprint).to_str().context("the blueprint's path is not UTF-8")?.to_owned())
}

fn with_relative_paths(mut changes: Vec<Change>, folder: &Path) -> Vec<Change> {
    for field in changes.iter_mut().flat_map(|change| &mut change.fields).filter(|field| field.is_destination()) {
        if let Some(relative) = field.after.as_str().and_then(|path| Path::new(path).strip_prefix(folder).ok()) {
            field.after = relative.to_string_lossy().into();
        }
    }
    changes
}

const MAX_FILE_MIB: u64 = 64;

/// No TOML file starts with a brace. A pipe is left unread, since it can be read only once.
pub fn read_json(path: &Path) -> Option<Vec<u8>> {
    path.is_file()
        .then(|| crate::util::bounded::read(path, MAX_FILE_MIB).ok())
        .flatten()
        .filter(|bytes| bytes.trim_ascii_start().starts_with(b"{"))
}

fn has_kind(bytes: &[u8]) -> bool {
    let is_plan = |file: Json| file["kind"].as_str().is_some_and(|kind| kind.ends_with("-plan"));
    serde_json::from_slice(bytes).is_ok_and(is_plan)
}

/// A saved plan that is being applied.
pub struct Reviewed {
    pub plan: SavedPlan,
    /// The command line's, with what the plan brings.
    pub input: Input,
}

impl Reviewed {
    /// `None` if `given` names a blueprint.
    pub fn open(given: &Input, blueprint: Option<&Path>) -> Result<Option<Self>> {
        let file = &given.blueprint;
        let size = file.metadata().map_or(0, |found| found.len());
        ensure!(
            size <= MAX_FILE_MIB << 20,
            "{} is larger than {MAX_FILE_MIB} MiB, which no plan can be",
            file.display()
        );
        let Some(bytes) = read_json(file) else { return Ok(None) };
        ensure!(
            has_kind(&bytes),
            "{} is neither a blueprint nor a saved plan: save one with plan --out",
            file.display()
        );
        let plan = SavedPlan::decode(&bytes).with_context(|| format!("cannot use the plan {}", file.display()))?;
        ensure!(
            given.environment.is_none() || given.environment == plan.environment,
            "this plan is for another environment: leave --env out, since a saved plan brings its own"
        );
        let beside = file.with_file_name(&plan.blueprint);
        let candidates =
            blueprint.map_or_else(|| vec![PathBuf::from(&plan.blueprint), beside], |path| vec![path.into()]);
        let Some(blueprint) = candidates.iter().find(|path| path.exists()).cloned() else {
            bail!(
                "there is no blueprint at {}: apply from the folder where the plan was made, or add --blueprint FILE",
                candidates[0].display()
            );
        };
        let overrides = Overrides {
            saved: plan.variables.clone(),
            saved_sensitive: plan.sensitive_variables.clone(),
            ..given.overrides.clone()
        };
        let input = Input { blueprint, environment: plan.environment.clone(), overrides, ..given.clone() };
        Ok(Some(Self { plan, input }))
    }

    /// Reads the blueprint, which had no mistakes when the plan was made.
    pub fn read(&self, policies: &[PathBuf], frontend: &dyn Frontend) -> Result<Checked> {
        let checked = match self.input.check() {
            Ok(checked) => Checked { policy_files: read_policies(policies), ..checked },
            Err(diagnostics) => {
                drop(frontend.show_diagnostics(&diagnostics));
                bail!(Stale(vec!["the blueprint: it can no longer be read".to_owned()]));
            }
        };
        let variables = &checked.loaded.variables;
        let lacking =
            variables.iter().filter(|own| own.given.is_none() && self.plan.withheld_variables.contains(&own.name));
        let flags: Vec<String> = lacking.map(|variable| format!("--var {}=VALUE", variable.name)).collect();
        ensure!(
            flags.is_empty(),
            "a saved plan leaves out what looks like a secret: add {}, or the --var-file that had it",
            flags.join(" ")
        );

        self.plan.check_blueprint(&plan_fingerprint::blueprint(&checked, self.masking()))?;
        let note = note_of_secrets(&self.plan, &checked).and_then(|note| fs::read(note).ok());
        if let Some(planned) = note.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            compare_blueprints(&planned, &plan_fingerprint::blueprint(&checked, Masking::Off))?;
        }
        let report = checked.report(Mode::Live);
        let can_destroy = self.plan.kind == Kind::DestroyPlan && checked.loaded.identity_is_sound();
        if can_destroy || report.error_count() == 0 {
            return Ok(checked);
        }
        let refusal = frontend.refuse(&report);
        let missing = report.diagnostics.iter().filter(|diagnostic| diagnostic.code == Code::MissingFile);
        let moved: Vec<String> = missing.map(|diagnostic| format!("an input: {}", diagnostic.message)).collect();
        Err(if moved.is_empty() { refusal } else { Stale(moved).into() })
    }

    pub fn masking(&self) -> Masking {
        if self.plan.format_version == 1 { Masking::Off } else { Masking::On }
    }

    /// Comes before anything is written, the lock included.
    pub async fn check_place(&self, checked: &Checked, world: &World) -> Result<()> {
        Ok(self.plan.check_place(&plan_fingerprint::place(checked, world).await?)?)
    }

    /// With `has_created_store`, this same apply has carried out that part of the plan.
    ///
    /// If a growing input has other files now, it is the plan for the reviewed ones that must be the same. `planned` may
    /// then differ from that in nothing but the data.
    pub async fn check(&self, engine: &Engine<'_>, planned: &Planned, has_created_store: bool) -> Result<()> {
        let (&Engine { checked, world, .. }, reviewed_files) = (engine, &self.plan.fingerprint.growing);
        if planned.growth.files == *reviewed_files || planned.report.is_incomplete() {
            return self.check_exactly(engine, planned, has_created_store).await;
        }
        let (time, spent) = (AsOf::Files(reviewed_files), Spent::default());
        let mut as_reviewed =
            Box::pin(plan_as_of(checked, Some(world), time, &self.plan.rerun, Purpose::Apply(&spent, self.masking())))
                .await;
        take_over::files(&mut as_reviewed.report, true);
        Stale::unless_empty(as_reviewed.growth.changed.iter().map(|change| format!("an input: {change}")).collect())?;
        self.check_exactly(engine, &as_reviewed, has_created_store).await?;

        // Each of the two has read the inputs for itself.
        let has_only_grown = |address: &str| {
            let name = address.strip_prefix("artifacts.").unwrap_or_default();
            reviewed_files.get(name).zip(planned.growth.files.get(name)).is_some_and(|(then, now)| then.is_subset(now))
        };
        let has_moved = |(address, digest): &(&String, &String)| {
            as_reviewed.inputs.get(*address) != Some(*digest) && !has_only_grown(address)
        };
        let moved = planned.inputs.iter().filter(has_moved).map(|(name, _)| format!("an input: `{name}` changed"));
        Stale::unless_empty(moved.collect())?;

        let mut more = beyond(&as_reviewed.plan.changes, &planned.plan.changes, &checked.desired);
        more.dedup_by(|one, other| one.is_of_trial() && other.is_of_trial());
        let describe = |change: &Change| {
            format!(
                "an input has grown, and so `{}` is needed, which was not reviewed",
                plan_fingerprint::change_name(change)
            )
        };
        Ok(Stale::unless_empty(more.into_iter().map(describe).collect())?)
    }

    async fn check_exactly(
        &self,
        &Engine { checked, world, frontend, .. }: &Engine<'_>,
        planned: &Planned,
        has_created_store: bool,
    ) -> Result<()> {
        // What could not be read has not been seen to move.
        if planned.report.is_incomplete() {
            frontend.show_diagnostics(&planned.report.diagnostics)?;
            bail!("the saved plan could not be checked, so it was not applied");
        }
        let mut now = plan_fingerprint::of(
            checked,
            plan_fingerprint::place(checked, world).await?,
            world.preview,
            planned,
            self.masking(),
        )
        .await?;
        if has_created_store {
            let name = plan_fingerprint::change_name(&Change::new(Action::Create, STORE_ADDRESS, ""));
            now.changes.extend(self.plan.fingerprint.changes.get(&name).map(|digest| (name.clone(), digest.clone())));
        }
        // The new plan's errors may be why it differs.
        Ok(self.plan.check(&now).inspect_err(|_| drop(frontend.show_diagnostics(&planned.report.diagnostics)))?)
    }
}
