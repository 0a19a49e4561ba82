//! The help, the references that are generated from the code, and the commands that the docs give.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use regex::Regex;
use serde_json::Value;
use snapbox::{Data, assert_data_eq};

use crate::support::{Project, Ran, repository};

/// Each public command's name and help, after gpuplan's own.
fn helps(project: &Project) -> Vec<(String, String)> {
    let top = project.run("--help").exits(0).stdout;
    let listed = Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    let names = listed.captures_iter(&top).map(|found| found[1].to_owned()).filter(|name| name != "help");
    let each = names.map(|name| (format!("gpuplan {name}"), project.run(&format!("{name} --help")).exits(0).stdout));
    [("gpuplan".to_owned(), top.clone())].into_iter().chain(each).collect()
}

/// The arguments of a line that runs gpuplan, up to any pipe or redirection.
fn arguments_of(line: &str) -> Option<String> {
    let words = shlex::split(line.trim_start_matches(['#', '$', ' ']))?;
    let rest = words.strip_prefix(&["gpuplan".to_owned()]);
    let rest = rest.or(words.strip_prefix(&["cargo", "run", "--"].map(String::from)))?;
    let own = rest.iter().map(String::as_str).take_while(|word| !["|", ">", "<", "&&", "||"].contains(word));
    shlex::try_join(own).ok()
}

/// clap reads the arguments in order, so it reaches `--help` only if it knows all that come before.
#[track_caller]
fn assert_parses(project: &Project, arguments: &str) {
    let ran = project.run(&format!("{arguments} --help"));
    assert_eq!(ran.status, Some(0), "gpuplan {arguments}\n{}", ran.stderr);
}

#[track_caller]
fn assert_current(path: &str, text: String) {
    assert_data_eq!(text, Data::read_from(&repository(path), None).raw());
}

#[test]
fn every_help_fits_80_columns_and_has_an_example_that_parses() {
    let project = Project::empty();
    let helps = helps(&project);
    assert!(helps.len() > 12);
    for (name, help) in helps {
        assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
        let examples = help.split_once("\nExample:\n").unwrap_or_else(|| panic!("{name} has no example")).1;
        for line in examples.replace("\\\n", "").lines() {
            assert!(line.contains(&name), "{name}: {line}");
            assert_parses(&project, &arguments_of(line).unwrap());
        }
    }
}

#[test]
fn completions_and_the_man_page_have_the_public_commands() {
    let project = Project::empty();
    for command in ["bash", "zsh", "fish", "elvish", "powershell"].map(|shell| format!("completions {shell}")) {
        let script = project.run(&command).exits(0).says("lock-timeout").stdout;
        assert!(!script.contains("supervise"), "{command}");
    }
    let press_tab = "COMP_WORDS=(gpuplan init k) COMP_CWORD=2; _gpuplan gpuplan k init; echo ${COMPREPLY[*]}";
    project.write("tab.sh", project.run("completions bash").stdout + press_tab);
    assert_eq!(Ran::from(Command::new("bash").arg(project.path("tab.sh")).output().unwrap()).stdout, "kubernetes\n");

    let page = project.run("man").exits(0).says(".TH gpuplan 1").says(r"\-\-lock\-timeout").stdout;
    assert!(helps(&project)[1..].iter().all(|(name, _)| page.contains(&format!(".SH \"{name}\""))));
}

const GENERATED: &str = "To regenerate this page: `SNAPSHOTS=overwrite scripts/test manual`.";

#[test]
fn the_reference_of_commands_is_current() {
    let mut page = format!("# Command reference\n\nEach command's `--help`. {GENERATED}\n");
    for (name, help) in helps(&Project::empty()) {
        let lines: Vec<&str> = help.lines().map(str::trim_end).collect();
        write!(page, "\n## {name}\n\n```text\n{}\n```\n", lines.join("\n")).unwrap();
    }
    assert_current("docs/reference/commands.md", page);
}

#[test]
fn the_reference_of_keys_is_current() {
    let schema = Project::empty().run("schema").exits(0).json();
    let mut tables = Vec::new();
    gather_tables(&schema["definitions"]["complete"], "", &mut tables);
    let mut page = format!(
        "# Key reference\n\nEvery key of a [blueprint](../blueprints.md), from its schema. Keys in bold are required.\n{GENERATED}\n"
    );
    for (index, (path, rows)) in tables.iter().enumerate() {
        write!(page, "\n## {}\n\n", if path.is_empty() { "The top level" } else { path }).unwrap();
        match tables[..index].iter().find(|(_, earlier)| earlier == rows) {
            Some((same, _)) => writeln!(page, "The same keys as `{same}`."),
            None => write!(page, "| Key | Type | Meaning |\n|---|---|---|\n{rows}"),
        }
        .unwrap();
    }
    assert_current("docs/reference/keys.md", page);
}

/// The forms that a value can take, without the `{{reference}}` that any can.
fn forms(schema: &Value) -> Vec<&Value> {
    match schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array) {
        Some(forms) => forms.iter().flat_map(self::forms).filter(|form| form["pattern"] != r"\{\{").collect(),
        None => vec![schema],
    }
}

/// Each table's path and rows.
fn gather_tables(schema: &Value, path: &str, tables: &mut Vec<(String, String)>) {
    for form in forms(schema) {
        let within = |key: &str| format!("{path}.{key}").trim_start_matches('.').to_owned();
        let properties = form["properties"].as_object().into_iter().flatten();
        let rows = properties.clone().map(|(key, value)| {
            let bold = if form["required"].as_array().is_some_and(|keys| keys.contains(&key.as_str().into())) {
                "**"
            } else {
                ""
            };
            let meaning = value["description"].as_str().unwrap_or_default().replace('\n', " ").replace('|', r"\|");
            format!("| {bold}`{key}`{bold} | {} | {meaning} |\n", type_of(value))
        });
        let kind = forms(&form["properties"]["kind"])[0].get("const").map(|kind| format!("kind = {kind}"));
        let others: Vec<_> =
            forms(schema).into_iter().filter(|other| *other != form && other["properties"].is_object()).collect();
        let mut required = form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let own_key = required.find(|key| others.iter().any(|other| other["properties"][key].is_null()));
        let mark = kind.or(own_key.map(str::to_owned)).map(|mark| format!(", with {mark}"));
        let title = format!("{path}{}", mark.unwrap_or_default());
        let table = (title, rows.collect::<String>());
        if !table.1.is_empty() && !tables.contains(&table) {
            tables.push(table);
        }
        properties.for_each(|(key, value)| gather_tables(value, &within(key), tables));
        form.get("additionalProperties").into_iter().for_each(|each| gather_tables(each, &within("NAME"), tables));
        form.get("items").into_iter().for_each(|each| gather_tables(each, &format!("{path}[]"), tables));
    }
}

fn type_of(schema: &Value) -> String {
    let each = forms(schema).into_iter().flat_map(|form| match (&form["enum"], &form["const"], &form["type"]) {
        (Value::Array(choices), ..) => choices.iter().map(|choice| format!("`{choice}`")).collect(),
        (_, Value::Null, Value::Array(names)) => names.iter().map(|name| name.as_str().unwrap().to_owned()).collect(),
        (_, Value::Null, name) => vec![name.as_str().unwrap_or("any").replace("object", "table")],
        (_, only, _) => vec![format!("`{only}`")],
    });
    Vec::from_iter(each.collect::<indexmap::IndexSet<_>>()).join(", ")
}

#[test]
fn the_readmes_plan_is_that_of_its_blueprint() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let block = |language: &str| readme.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    let project = Project::example("local.toml");
    project.write("gpuplan.toml", block("toml"));
    let plan = project.run("plan --offline").exits(0).stdout;
    let mut lines = plan.lines();
    for shown in block("text").lines() {
        assert!(lines.any(|line| line == shown), "no {shown:?} in its place in\n{plan}");
    }
}

/// A page's commands run in order, in a folder with the repository's examples and data.
#[test]
fn the_commands_in_the_docs_run_or_at_least_parse() {
    /// What needs an account, a GPU, or a file of the reader's own.
    const ELSEWHERE: &[&str] =
        &["YOUR-", "--cluster-id", "gc", "cuda", "launch.sh", "org.toml", "origin/main", "--env", "--stack s3:"];
    let blocks = Regex::new(r"(?ms)^```(?:sh|console)\n(.*?)^```").unwrap();
    let inline = Regex::new(r"`(gpuplan [a-z][^`]*)`").unwrap();
    let (mut run, mut parsed) = (0, 0);
    let folders = ["docs", "blueprints"].map(|folder| fs::read_dir(repository(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path()).chain([repository("README.md")]);
    for file in files.filter(|file| file.extension().is_some_and(|end| end == "md" || end == "toml")) {
        let text = fs::read_to_string(&file).unwrap().replace("\\\n", "");
        let project = if text.contains("\ngpuplan init") { Project::empty() } else { Project::example("local.toml") };
        let comments = text.lines().filter(|line| line.starts_with("#   gpuplan"));
        let quoted = inline.captures_iter(&text).map(|found| found.extract::<1>().1[0]);
        for arguments in comments.chain(quoted).filter_map(arguments_of) {
            assert_parses(&project, &arguments);
            parsed += 1;
        }
        let lines = blocks.captures_iter(&text).flat_map(|found| found.extract::<1>().1[0].lines());
        for (index, arguments) in lines.filter_map(arguments_of).enumerate() {
            if index == 0 {
                ["blueprints", "data"].iter().for_each(|folder| project.copy_in(&repository(folder), folder));
            }
            if index == 0 && file.ends_with("operations.md") {
                project.apply();
                project.run("apply --yes --rerun fit").exits(0);
            }
            assert_parses(&project, &arguments);
            if !ELSEWHERE.iter().any(|sign| arguments.contains(sign)) {
                let mut ran = project.run(&arguments);
                if ran.stderr.contains("add --yes") {
                    ran = project.run(&format!("{arguments} --yes"));
                }
                assert_eq!(ran.status, Some(0), "{}: gpuplan {arguments}\n{}", file.display(), ran.stderr);
                run += 1;
            }
        }
    }
    assert!(run >= 15 && parsed >= 15, "{run} were run, and {parsed} parsed");
}
