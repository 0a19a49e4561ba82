mod credentials;
mod examine;
mod programs;
mod report;
mod store;

use std::path::Path;

use anyhow::Result;
use clap::builder::styling::AnsiColor;

use self::report::{Check, DoctorReport};
use super::args::InputArgs;
use super::terminal::{print, print_json};
use super::{Exit, Format};
use crate::clients::world_of;
use crate::engine::{Input, Mode};
use crate::model::blueprint::CLUSTER_TABLES;
use crate::model::diagnostic::Diagnostic;
use crate::model::secrets::Secrets;
use crate::platform::finding::{Finding, Status};
use crate::util::text::counted;
use crate::util::text::layout::wrap;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(Args { input, format }: &Args) -> Result<Exit> {
    let input = &input.input();
    let checkup = if input.blueprint == Path::new("gpuplan.toml") && input.blueprint.symlink_metadata().is_err() {
        let finding = Finding::skipped("there is no gpuplan.toml here").fix("`gpuplan init local` writes one");
        DoctorReport::new(finding, examine::examine_machine(input.trainer.as_deref()).await, &Secrets::default())
    } else {
        examine(input).await
    };
    match format {
        Format::Json => print_json(&checkup)?,
        Format::Text => print(checkup.checks.iter().map(paragraph).collect::<String>())?,
    }
    Ok(if checkup.has_failure() { Exit::Error } else { Exit::Done })
}

async fn examine(input: &Input) -> DoctorReport {
    let summarise = |diagnostics: &[Diagnostic]| {
        let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect();
        let Some(first) = errors.first() else { return Finding::ok(format!("{} is valid", input.blueprint.display())) };
        match errors.len() - 1 {
            0 => Finding::failed(&first.message).fix(&first.help),
            more => Finding::failed(format!("{}; and {}", first.message, counted(more, "more error")))
                .fix(format!("`{}` shows each with its fix", input.command("validate"))),
        }
    };
    match input.read_identity() {
        Ok(checked) => {
            let report = checked.report(Mode::Live);
            // A key with a mistake holds a stand-in, and nothing may be asked about that.
            let target_is_known = !CLUSTER_TABLES.iter().any(|&table| checked.loaded.is_broken_within(&table.into()));
            let findings =
                examine::examine_stack(&checked, &world_of(&checked), target_is_known, input.trainer.as_deref()).await;
            DoctorReport::new(summarise(&report.diagnostics), findings, &checked.desired.secrets)
        }
        Err(report) => DoctorReport::new(
            summarise(&report.diagnostics),
            examine::examine_machine(input.trainer.as_deref()).await,
            &Secrets::default(),
        ),
    }
}

fn paragraph(Check { check, finding: Finding { status, detail, fix } }: &Check) -> String {
    let (word, colour) = match status {
        Status::Ok => ("ok", AnsiColor::Green),
        Status::Skipped => ("skipped", AnsiColor::Cyan),
        Status::Warning => ("warning", AnsiColor::Yellow),
        Status::Failed => ("failed", AnsiColor::BrightRed),
    };
    let (lead, style) = (format!("{word:7}  {check:11}  "), colour.on_default().bold());
    let fix = fix.as_ref().map(|fix| wrap(&format!("{:1$}fix: ", "", lead.len()), fix));
    format!("{style}{word}{style:#}{}{}", &wrap(&lead, detail)[word.len()..], fix.unwrap_or_default())
}
