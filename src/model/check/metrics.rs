//! Holds a job's `search` and `require` to the metrics that it will report.

use crate::model::blueprint::{Direction, JobDefinition, Loaded, Objective};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, closest};
use crate::model::job::Metrics;

pub fn check(loaded: &Loaded) -> Vec<Diagnostic> {
    let (blueprint, mut findings) = (&loaded.blueprint, Vec::new());
    for (name, definition) in blueprint.definitions() {
        let (job, key) = (&blueprint.jobs[name], KeyPath::job(name));
        if loaded.is_broken_within(&key) {
            continue;
        }
        if let Some(search) = &job.search {
            let key = key.child("search");
            findings.extend(match search.objective() {
                None => {
                    let help = "add maximize = \"auc\" or minimize = \"logloss\"";
                    Some(Diagnostic::error(Code::MissingKey, "nothing says which trial is best", help).at(key.clone()))
                }
                Some(_) if search.maximize.is_some() && search.minimize.is_some() => {
                    let problem = Diagnostic::error(Code::ConflictingKeys, "a search goes by one metric", "keep one");
                    Some(problem.at(key.child("minimize")).also_at(key.child("maximize")))
                }
                Some(Objective { metric, direction }) => {
                    objection(definition, &metric, Some(direction)).map(|problem| problem.at(key.child(direction)))
                }
            });
            if definition.dependencies(name) != job.dependencies(name) {
                let help = "refer to the same jobs in each, or list them all in `after`";
                findings
                    .push(Diagnostic::error(Code::ConflictingKeys, "its trials wait for different jobs", help).at(key));
            }
        }
        for (metric, condition) in &job.require {
            let lacks_place = (condition.is_relative() && job.publish.is_none()).then(|| {
                Diagnostic::error(Code::MissingKey, "this job has no published result to compare with", "add `publish`")
            });
            let problem = objection(definition, metric, None).or(lacks_place);
            findings.extend(problem.map(|problem| problem.at(key.child("require").child(metric))));
        }
    }
    findings
}

fn objection(job: &JobDefinition, metric: &str, direction: Option<Direction>) -> Option<Diagnostic> {
    let refuse = |message: String, help: &str| Some(Diagnostic::error(Code::BadMetric, message, help));
    let known = match job.work.metrics() {
        Metrics::NoneHeldOut(help) => {
            return refuse(format!("this job measures `{metric}` on no rows but those that it may have learnt"), help);
        }
        _ if is_on_training_rows(metric) => {
            let message = format!("`{metric}` is measured on the training rows, so it would favour overfitting");
            return refuse(message, "go by a metric on held-out rows");
        }
        Metrics::Any => return None,
        Metrics::Known(known) => known,
    };
    let names = || known.iter().map(|(name, _)| name.as_str());
    match known.iter().find(|(name, _)| name == metric) {
        None => {
            let listed =
                format!("it reports {}; `params.eval_metric` names others", Vec::from_iter(names()).join(", "));
            let help =
                closest(metric, names()).map_or(listed.clone(), |meant| format!("did you mean `{meant}`? {listed}"));
            refuse(format!("this job reports no `{metric}`"), &help)
        }
        Some(&(_, is_higher_better)) => {
            let right = if is_higher_better { Direction::Maximize } else { Direction::Minimize };
            direction.filter(|given| *given != right)?;
            refuse(format!("this would choose the trial with the worst `{metric}`"), &format!("write `{right}`"))
        }
    }
}

/// As scripts name them: `train_loss`, `train/acc` or `loss_train`. How long training took is no such metric.
fn is_on_training_rows(metric: &str) -> bool {
    let metric = metric.to_lowercase();
    let has = |any: &[&str]| metric.split(|next: char| !next.is_alphanumeric()).any(|word| any.contains(&word));
    has(&["train", "training"]) && !has(&["seconds", "second", "time", "runtime"])
}
