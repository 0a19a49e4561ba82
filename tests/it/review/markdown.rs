//! `plan --format markdown`.

use regex::Regex;

use super::{CLUSTER, LOCAL};
use crate::support::Project;

#[test]
fn a_comment_leads_with_its_verdict_and_what_is_destroyed() {
    let project = Project::new(CLUSTER);
    project.write("old.toml", CLUSTER);
    project.set("emr/core", "{ instance_type = 'g5.xlarge', count = 4 }");
    project.set("jobs/app/args", "['-format=csv', '-maxDepth=10', '-numRound=100']");
    let comment = project.run("plan --against old.toml --format markdown").exits(0).stdout;
    let mut rest = comment.as_str();
    for part in [
        "### ⚠️ `review`: 1 to replace, 1 to run",
        "#### Replaced or deleted",
        "`core.instance_type`: `g4dn.xlarge` → `g5.xlarge` **forces replacement**",
        "`core.count`: `2` → `4`\n",
        "#### Jobs",
        r#"`args`: `[…, "-maxDepth=8", …]` → `[…, "-maxDepth=10", …]`"#,
        "#### Sizing",
        "#### Cost",
        "#### Not checked",
        "<details>",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in\n{comment}")).1;
    }
}

#[test]
fn commands_and_digests_are_folded() {
    let comment = Project::new(LOCAL).run("plan --format markdown").exits(0).stdout;
    let (open, folded) = comment.split_once("<details>").unwrap();
    for detail in ["sha256:", "--label=y"] {
        assert!(folded.contains(detail) && !open.contains(detail), "{comment}");
    }
}

#[test]
fn a_failure_is_a_comment_too() {
    let project = Project::new(&LOCAL.replace("publish", "publsh"));
    let failure = project.run("plan --format markdown").exits(1).says("### ❌ `review`: cannot be applied, 1 error");
    failure.says("`gpuplan.toml:16`").says("did you mean `publish`?");
    project.run("plan missing.toml --format markdown").exits(1).says("### ❌ The blueprint");
}

/// What is left once code is taken out, by CommonMark's rules for fences and spans.
fn outside_code(comment: &str) -> String {
    let backticks = Regex::new("`+").unwrap();
    let (mut outside, mut fence) = (String::new(), None);
    for mut line in comment.lines() {
        let run = line.trim_start().bytes().take_while(|&byte| byte == b'`').count();
        match fence {
            Some(length) => fence = (run < length).then_some(length),
            None if run >= 3 => fence = Some(run),
            None => {
                while let Some(opening) = backticks.find(line) {
                    outside += &line[..opening.start()];
                    line = &line[opening.end()..];
                    let closing = backticks.find_iter(line).find(|closing| closing.len() == opening.len());
                    line = &line[closing.expect("a span is closed").end()..];
                }
                outside = outside + line + "\n";
            }
        }
    }
    outside
}

#[test]
fn a_blueprints_text_stays_text() {
    let text = "@octocat #12 GH-3 www.example.com ` <img src=x> `` [a](b) **b** :tada: |\n```\n::error::x ##[error]y \u{1b}[2J\u{202e}";
    let quoted = serde_json::to_string(text).unwrap();
    let project = Project::new(CLUSTER);
    project.write("old.toml", CLUSTER);
    project.set("jobs/app/args", &format!("[{quoted}, '::warning::z']"));
    project.set("jobs/app/conf", &format!("{{ {} = 'x' }}", r#""spark.@octocat`<img>""#));
    project.set("jobs/app/rerun_on", &quoted);
    project.set("artifacts/odd/source", &quoted);
    project.write("wrong.toml", format!("{quoted} = 1\n{CLUSTER}"));
    for (arguments, status) in [("--offline", 0), ("--against old.toml", 0), ("wrong.toml", 1)] {
        let comment = project.run(&format!("plan {arguments} --format markdown")).exits(status).says("@octocat").stdout;
        let outside = outside_code(&comment);
        for live in ["@", "#12", "GH-3", "www.", "<img", "[a]", "**b**", ":tada"] {
            assert!(!outside.contains(live), "{live} in\n{comment}");
        }
        assert!(!comment.contains(['\u{1b}', '\u{202e}']) && !comment.contains("##["), "{comment}");
        assert!(!comment.lines().any(|line| line.trim_start().starts_with("::")), "{comment}");
    }
}

#[test]
fn a_huge_plan_is_summarised_and_keeps_its_deletions() {
    let job = |name: String| {
        format!("[jobs.{name}]\nkind = 'spark'\napplication = 'a.py'\nargs = ['{}']\n", "模".repeat(800))
    };
    let blueprint = |prefix: &str, count: usize| {
        format!(
            "version = 1\nname = 'huge'\n{}",
            String::from_iter((0..count).map(|index| job(format!("{prefix}{index}"))))
        )
    };
    let project = Project::new(&blueprint("new", 400));
    project.write("a.py", "pass");
    project.write("old.toml", blueprint("old", 1));
    let comment = project.run("plan --against old.toml --format markdown").exits(0);
    let comment = comment.says("1 to delete, 400 to run").says("**delete** `jobs.old0`").says("… and 200 more");
    assert!(comment.says("Shortened to fit").stdout.len() < 65_536);
}
