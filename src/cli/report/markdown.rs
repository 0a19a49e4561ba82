//! A run as a pull request's comment: the verdict, and for each job its metrics, its gate and its best trials.

use super::job_run::JobRun;
use super::leaderboard::cells;
use super::page::Page;
use super::wording::measure;
use crate::cli::markdown::{MAX_BYTES, Pen};
use crate::model::artifact::COMMENT_MARK;
use crate::model::run::{Metrics, OTHER_DATA, Status, metric_label};
use crate::util::text::counted;

const PEN: Pen = Pen { width: 300 };
const SHORTENED: &str = "\n_Shortened to fit a comment. `gpuplan report` has all of it._\n";
const TRIALS_SHOWN: usize = 5;
const METRICS_SHOWN: usize = 20;

impl Page<'_> {
    pub fn markdown(&self) -> String {
        let mut text = format!("{COMMENT_MARK}\n{}", self.headline());
        let sections = self.jobs.iter().map(|job| self.section(job));
        let not_run = self
            .not_run
            .iter()
            .map(|job| format!("\n{} has not run with these settings.\n", PEN.code(&format!("jobs.{job}"))));
        let end = format!("\n**Cost:** {}. {}\n", self.price.amount, self.price.basis);
        for section in sections.chain(not_run) {
            if text.len() + section.len() + end.len() + SHORTENED.len() > MAX_BYTES {
                text += SHORTENED;
                break;
            }
            text += &section;
        }
        text + &end
    }

    fn headline(&self) -> String {
        let count = |is_counted: fn(&JobRun) -> bool| self.jobs.iter().filter(|job| is_counted(job)).count();
        let succeeded = count(|job| job.attempt.status == Status::Succeeded && job.out_of_date.is_none());
        let (refused, all) = (count(|job| job.publication.has_failed_gate()), self.jobs.len() + self.not_run.len());
        let lacks_best =
            count(|job| job.leaderboard.as_ref().is_some_and(|it| it.is_finished() && it.best().is_none())) > 0;
        let has_failure = count(|job| !job.attempt.status.is_live() && job.attempt.status != Status::Succeeded) > 0;
        let sign = match () {
            () if refused > 0 || has_failure || lacks_best => "❌",
            () if succeeded == all
                && count(|job| job.leaderboard.iter().flat_map(|it| it.failures()).next().is_some()) == 0 =>
            {
                "✅"
            }
            () => "⚠️",
        };
        let gates = if refused > 0 { format!(", {} failed", counted(refused, "gate")) } else { String::new() };
        let environment =
            self.stack.environment.as_ref().map(|name| format!(" in {}", PEN.code(name))).unwrap_or_default();
        format!(
            "### {sign} {}{environment}: {succeeded} of {} succeeded{gates}\n",
            PEN.code(&self.stack.name),
            counted(all, "job")
        )
    }

    fn section(&self, job: &JobRun) -> String {
        let JobRun { attempt, publication, leaderboard, .. } = job;
        let (claim, has_result) = (attempt.claim.as_ref(), attempt.status == Status::Succeeded);
        let prose = |text: &str| PEN.prose(&self.secrets.mask_prose(text));
        let mut facts = Vec::new();
        let mut add =
            |label: &str, value: Option<String>| facts.extend(value.map(|value| format!("- **{label}:** {value}\n")));
        add("Reason", attempt.reason().filter(|_| !has_result).map(prose));
        add("Likely cause", job.cause.as_ref().map(|cause| prose(&cause.summary)));
        add("Out of date", job.out_of_date.as_deref().map(prose));
        if let Some(verdict) = &publication.gate {
            let checks = verdict
                .checks
                .iter()
                .map(|it| format!("\n  - {} {}", if it.passed { "✅" } else { "❌" }, prose(&it.to_string())));
            add(
                "Gate",
                Some(String::from_iter(
                    [if verdict.passed { "passed" } else { "failed" }.to_owned()].into_iter().chain(checks),
                )),
            );
        }
        add("Published", publication.describe().filter(|_| has_result).as_deref().map(prose));
        add("Commit", claim.and_then(|claim| claim.git.as_ref()).map(|git| prose(&git.to_string())));
        add("Trials", leaderboard.as_ref().map(|board| board.tally()));

        let address = claim.map_or_else(|| attempt.at.address(), |claim| claim.address());
        let mut parts =
            vec![format!("#### {}: {}\n", PEN.code(&address), attempt.at.id.describe(attempt.status)), facts.concat()];
        parts.extend(attempt.outcome.as_ref().map(|outcome| self.metrics(job, &outcome.measured())));
        if let Some((headings, mut rows)) = leaderboard.as_ref().map(cells) {
            rows.truncate(TRIALS_SHOWN);
            parts.push(self.table(headings, rows));
        }
        parts.iter().filter(|part| !part.is_empty()).flat_map(|part| ["\n", part]).collect()
    }

    /// Against the published result's or, once this is published, against those of the one that it replaced.
    fn metrics(&self, JobRun { attempt, publication, .. }: &JobRun, own: &Metrics) -> String {
        let rival = publication.rival.as_ref().filter(|rival| rival.at != attempt.at);
        let is_on_training_rows = |metrics: &Metrics| metrics.metrics_on.as_deref() == Some("train");
        let row = |(name, value): (&String, &serde_json::Value)| {
            let mut row =
                vec![metric_label(name, own.metrics_on.as_deref()), value.as_f64().map(measure).unwrap_or_default()];
            if let Some(rival) = rival {
                let is_alike = is_on_training_rows(own) == is_on_training_rows(&rival.metrics);
                let theirs = rival.metrics.metrics.get(name).filter(|_| is_alike).and_then(|value| value.as_f64());
                let change = value.as_f64().zip(theirs).map(|(own, theirs)| own - theirs);
                let change = change.map(|change| format!("{}{}", if change > 0.0 { "+" } else { "" }, measure(change)));
                row.extend([theirs.map(measure), change].map(Option::unwrap_or_default));
            }
            row
        };
        let mut headings = vec!["metric".to_owned(), "this run".to_owned()];
        if let Some(rival) = rival {
            let when = if publication.published == Some(true) { "published before" } else { "published" };
            headings.extend([format!("{when} (attempt {})", rival.at.id.number), "change".to_owned()]);
        }
        let table = self.table(headings, own.metrics.iter().take(METRICS_SHOWN).map(row).collect());
        let claims = attempt.claim.as_ref().zip(rival.and_then(|rival| rival.claim.as_ref()));
        match claims.is_some_and(|(own, theirs)| own.key_inputs.evaluation() != theirs.key_inputs.evaluation()) {
            true if !table.is_empty() => format!("{table}\n⚠️ Note that {OTHER_DATA}.\n"),
            _ => table,
        }
    }

    fn table(&self, headings: Vec<String>, rows: Vec<Vec<String>>) -> String {
        if rows.is_empty() {
            return String::new();
        }
        // A number is safe as it is, and reads better than as code.
        let is_number = |cell: &str| cell.contains('.') && cell.parse::<f64>().is_ok();
        let cell =
            |text: &String| if is_number(text) { text.clone() } else { PEN.cell(&self.secrets.mask_prose(text)) };
        let line = |cells: &Vec<String>| format!("| {} |\n", Vec::from_iter(cells.iter().map(cell)).join(" | "));
        format!("{}{}|\n{}", line(&headings), "|---".repeat(headings.len()), String::from_iter(rows.iter().map(line)))
    }
}
