use gpuplan_trainer::{check_date_format, check_holdout, check_roles, names_rounds};

use crate::blueprint::{Holdout, Predict, Reading, Train};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::job::trainer::{in_blueprint_words, objective, params, roles};

pub fn check(train: &Train, job: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for problem in gpuplan_trainer::check_settings(objective(train), &params(train)) {
        let key = problem.param.map_or_else(|| job.child("objective"), |param| job.child("params").child(param));
        findings.push(Diagnostic::error(Code::TrainerSetting, problem.message, problem.help).at(key));
    }
    let is_split = train.folds.is_some() || matches!(train.holdout, Some(Holdout::Share(_)));
    for (key, error) in check_roles(roles(train), objective(train), is_split) {
        let [message, help] = [error.parts().0, error.parts().1.unwrap_or_default()].map(in_blueprint_words);
        findings.push(Diagnostic::error(Code::TrainerSetting, message, help).at(job.child(key)));
    }
    let held_out =
        [("eval", train.eval.is_some()), ("holdout", train.holdout.is_some()), ("folds", train.folds.is_some())];
    match Vec::from_iter(held_out.iter().filter(|(_, is_given)| *is_given).map(|(key, _)| *key))[..] {
        [] if train.early_stopping_rounds.is_some() => {
            let help = "add eval = \"…\", or holdout = 0.2";
            let problem = Diagnostic::error(Code::MissingKey, "early stopping needs a table to watch", help);
            findings.push(problem.at(job.child("early_stopping_rounds")));
        }
        [first, second, ..] => {
            let message = format!("`{first}` and `{second}` both say which rows to measure on");
            findings.push(
                Diagnostic::error(Code::ConflictingKeys, message, "keep one")
                    .at(job.child(second))
                    .also_at(job.child(first)),
            );
        }
        _ => {}
    }
    if let Some((holdout, help)) =
        train.holdout.as_ref().and_then(|given| Some((given, check_holdout(&given.to_string())?)))
    {
        let help = if let Holdout::Share(_) = holdout { "give a share between 0 and 1" } else { help };
        findings.push(
            Diagnostic::error(Code::BadValue, format!("`{holdout}` cannot be held out"), help).at(job.child("holdout")),
        );
    }
    if let Some(param) = train.params.keys().find(|name| names_rounds(name)).filter(|_| train.rounds.is_some()) {
        let problem =
            Diagnostic::error(Code::ConflictingKeys, format!("`{param}` is another name for `rounds`"), "keep one");
        findings.push(problem.at(job.child("params").child(param)).also_at(job.child("rounds")));
    }
    findings.extend(check_reading(&train.reading, job));
    if train.features.contains(&train.label) {
        let message = format!("the label `{}` cannot also be a feature", train.label);
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, message, "remove it from `features`").at(job.child("features")),
        );
    }
    findings
}

pub fn check_predict(predict: &Predict, job: &KeyPath) -> Vec<Diagnostic> {
    let given = [("weight", &predict.weight), ("group", &predict.group)].into_iter().filter(|(_, name)| name.is_some());
    let needs_label = |(key, _): (&str, _)| {
        let message = format!("`{key}` is for the metrics, which need the true values");
        Diagnostic::error(Code::MissingKey, message, "add label = \"…\"").at(job.child(key))
    };
    given.filter(|_| predict.label.is_none()).map(needs_label).chain(check_reading(&predict.reading, job)).collect()
}

fn check_reading(reading: &Reading, job: &KeyPath) -> Option<Diagnostic> {
    let format = reading.date_format.as_ref()?;
    let message = format!("`{format}` gives no order of day, month and year");
    Some(Diagnostic::error(Code::BadValue, message, check_date_format(format)?).at(job.child("date_format")))
}
