use crate::model::blueprint::{Blueprint, Loaded};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, suggest};

pub fn check(loaded: &Loaded) -> Vec<Diagnostic> {
    let blueprint = &loaded.blueprint;
    let is_written = |name: &str| blueprint.jobs.contains_key(name) || loaded.is_broken(&KeyPath::job(name));
    let mut findings = Vec::new();
    for (name, job) in &blueprint.jobs {
        for (index, other) in job.after.iter().enumerate().filter(|(_, other)| !is_written(other)) {
            let others = blueprint.jobs.keys().filter(|other| *other != name).map(String::as_str);
            let help = suggest(other, others, "remove it: there is no other job");
            let problem = Diagnostic::error(Code::UnknownReference, format!("there is no job `{other}`"), help);
            findings.push(problem.at(KeyPath::job(name).child("after").child(index)));
        }
    }
    findings.extend(cycle(blueprint).map(|cycle| {
        let message = format!("these jobs wait for each other: {} -> {}", cycle.join(" -> "), cycle[0]);
        let help = "remove one `after` entry or one reference among them";
        Diagnostic::error(Code::DependencyCycle, message, help).at(KeyPath::job(cycle[0]))
    }));
    findings
}

/// Every job that cannot be ordered waits for another such job, so following them must come round.
fn cycle(blueprint: &Blueprint) -> Option<Vec<&str>> {
    let ordered = blueprint.jobs_in_order();
    let is_stuck = |name: &&str| blueprint.jobs.contains_key(*name) && !ordered.contains_key(name);
    let mut trail = vec![blueprint.jobs.keys().map(String::as_str).find(is_stuck)?];
    loop {
        let last = *trail.last()?;
        let next = blueprint.jobs[last].dependencies(last).into_iter().find(is_stuck)?;
        match trail.iter().position(|&seen| seen == next) {
            Some(start) => return Some(trail.split_off(start)),
            None => trail.push(next),
        }
    }
}
