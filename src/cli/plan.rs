use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value as Json;

use super::appraise::{Evidence, PolicyArgs};
use super::input::{Checked, Input, show_diagnostics};
use super::saved::{Outlet, read_json};
use super::{Exit, against, destroy, grounds, take_over};
use crate::diagnostic::{Code, Diagnostic, suggest};
use crate::observe::{Actual, Inputs};
use crate::plan::saved::{Facts, Kind};
use crate::plan::{Mode, Operation, Plan, Report};
use crate::target::{emr, kubernetes};
use crate::terminal::{print, print_json};
use crate::world::World;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    policies: PolicyArgs,
    /// How to print the plan
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Save the plan, for apply to carry out exactly
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write what --format json prints to a file
    #[arg(long, value_name = "FILE")]
    json_report: Option<PathBuf>,
    /// Use no network, and compare with the blueprint in a file or a Git revision
    #[arg(long, value_name = "FILE|GIT_REV", conflicts_with_all = ["destroy", "rerun"])]
    against: Option<String>,
    /// Use no network, and assume that nothing exists
    #[arg(long)]
    offline: bool,
    /// Exit with 2 if the plan has changes
    #[arg(long)]
    detailed_exitcode: bool,
    /// Show what destroy would do
    #[arg(long, conflicts_with_all = ["offline", "rerun"])]
    destroy: bool,
    /// Run a job again although it has a result, and with it the jobs that depend on it
    #[arg(long, value_name = "JOB")]
    rerun: Vec<String>,
    /// Plan to replace the files at `publish` that the stack did not write
    #[arg(long, conflicts_with = "destroy")]
    take_over: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// A comment for a pull request
    Markdown,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let kind = if args.destroy { Kind::DestroyPlan } else { Kind::ApplyPlan };
    let outlet = args.out.as_deref().map(|path| Outlet { path, input: &args.input, kind, rerun: &args.rerun });
    if let Some(path) = &args.json_report {
        let help = "so --json-report will not overwrite it: name another file";
        ensure!(!is_another_file(path), "{} is not a plan's report, {help}", path.display());
    }
    let is_offline = args.offline || args.against.is_some();
    if let Some(outlet) = &outlet {
        ensure!(!is_offline, "an offline plan cannot be applied, so it is not saved: leave out --out, or plan live");
        outlet.clear()?;
    }
    let mode = if is_offline { Mode::Offline } else { Mode::Live };
    let read = if args.destroy { args.input.read_identity() } else { args.input.read(mode, &args.policies) };
    let report = match (read, &args.against) {
        (Err(report), _) => *report,
        (Ok(checked), Some(source)) => against::plan(&args.input, &checked, source).await,
        (Ok(checked), None) => {
            let world = (!is_offline).then(|| checked.world());
            let mut planned = match &world {
                Some(world) if args.destroy => destroy::plan(&checked, world, false).await,
                world => plan(&checked, world.as_ref(), &args.rerun, Purpose::Review).await,
            };
            take_over::files(&mut planned.report, args.take_over);
            if let Some((outlet, world)) = outlet.zip(world).filter(|_| planned.report.is_sound()) {
                outlet.write(&checked, &world, &planned).await?;
            }
            planned.report
        }
    };
    if let Some(path) = &args.json_report {
        let json = serde_json::to_string_pretty(&report)? + "\n";
        std::fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match args.format {
        Format::Json => print_json(&report)?,
        Format::Markdown => print(report.markdown())?,
        Format::Text => show(&report)?,
    }
    Ok(match () {
        () if !report.is_sound() => Exit::Error,
        () if args.detailed_exitcode && !report.changes.is_empty() => Exit::Changes,
        () => Exit::Done,
    })
}

fn is_another_file(path: &Path) -> bool {
    let is_report = |file: Json| file["mode"].is_string() && file["diagnostics"].is_array();
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        && !read_json(path).is_some_and(|bytes| serde_json::from_slice(&bytes).is_ok_and(is_report))
}

/// Prints a plan, unless its errors rule it out.
pub fn show(report: &Report) -> Result<()> {
    show_diagnostics(&report.diagnostics)?;
    Ok(print(report)?)
}

/// A plan, and the report that stands for it. If the report has errors, the plan must not be carried out.
pub struct Planned {
    pub plan: Plan,
    pub report: Report,
    /// The digests of the inputs that were read.
    pub inputs: Facts,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Someone with other rights may apply it.
    Review,
    Apply,
}

impl Planned {
    /// `report` has what was found before planning.
    pub fn new(checked: &Checked, mut report: Report, plan: Result<Plan>) -> Self {
        let mut plan = plan.unwrap_or_else(|error| {
            let help = "nothing is assumed about what could not be read: mend this, and try again";
            Plan {
                diagnostics: vec![Diagnostic::error(Code::ReadFailed, format!("{error:#}"), help)],
                ..Plan::default()
            }
        });
        for mut diagnostic in plan.diagnostics.drain(..) {
            if report.mode == Mode::Live {
                diagnostic.escalate_for_live_plan();
            }
            report.add(checked.loaded.locate(diagnostic));
        }
        report.unchecked.append(&mut plan.unchecked);
        report.fit = std::mem::take(&mut plan.fits);
        report.changes.clone_from(&plan.changes);
        let attempts = plan.operations.iter().flat_map(Operation::attempts);
        report.commands = attempts.map(|attempt| (attempt.at.address(), attempt.command.clone())).collect();
        report.mask(&checked.desired.secrets);
        Self { plan, report, inputs: Facts::new() }
    }
}

/// Without a world, the plan is offline.
pub async fn plan(checked: &Checked, world: Option<&World>, rerun: &[String], purpose: Purpose) -> Planned {
    plan_from(checked, world, Inputs::fingerprint(&checked.desired, world), rerun, purpose).await
}

/// `inputs` are read only once the account is known to be the right one.
pub async fn plan_from(
    checked: &Checked,
    world: Option<&World>,
    inputs: impl Future<Output = Result<Inputs>>,
    rerun: &[String],
    purpose: Purpose,
) -> Planned {
    let desired = &checked.desired;
    let mut report = checked.report(if world.is_some() { Mode::Live } else { Mode::Offline });
    let unknown_jobs = rerun.iter().filter(|job| !desired.jobs.contains_key(*job)).map(|job| {
        let help = suggest(job, desired.jobs.keys().map(String::as_str), "this blueprint has no jobs");
        Diagnostic::error(Code::UnknownReference, format!("--rerun: there is no job `{job}`"), help)
    });
    let unknown_jobs: Vec<_> = unknown_jobs.collect();
    let mut digests = Facts::new();
    let plan = async {
        if !unknown_jobs.is_empty() {
            return Ok(Plan { diagnostics: unknown_jobs, ..Plan::default() });
        }
        if let Some(world) = world
            && let Some(objection) = emr::check_account(world, desired).await?
        {
            return Ok(Plan { diagnostics: vec![objection], ..Plan::default() });
        }
        let inputs = inputs.await?;
        digests = grounds::inputs(desired, &inputs);
        let actual = match world {
            Some(world) => Actual::observe(world, desired, &inputs).await?,
            None => Actual::default(),
        };
        let mut plan = Plan::to_apply(desired, &inputs, &actual, &BTreeSet::from_iter(rerun.iter().cloned()));
        if let Some(world) = world {
            crate::tables::check_remote(&mut plan, desired, &inputs, &world.storage).await;
        }
        let jobs = plan.outstanding_jobs();
        let (evidence, ()) = tokio::join!(Evidence::read(checked, world, &jobs, &actual), async {
            if let Some((world, spec)) = world.zip(desired.cluster()) {
                emr::preflight(&mut plan, world, spec, &actual.emr).await;
            }
        });
        if let Some((world, spec)) = world.zip(desired.namespace()) {
            kubernetes::admit(&mut plan, world, spec, desired, &actual.kubernetes, purpose == Purpose::Apply).await?;
        }
        if let Some(world) = world {
            plan.diagnostics.extend(evidence.check_shared_places(world, &plan).await?);
            take_over::warn(&mut plan, world).await;
        }
        checked.appraise(&mut plan, world.map(|_| &actual), evidence, &mut report);
        Ok(plan)
    };
    let plan = plan.await;
    if plan.is_err() {
        checked.add_offline_fit(&mut report);
        checked.report_policy_mistakes(true, &mut report);
        report.cost = crate::cost::of_blueprint(desired);
    }
    Planned { inputs: digests, ..Planned::new(checked, report, plan) }
}
