//! The arguments of `spark-submit`, with Spark's own precedence: options, then `--conf`, then the properties file.

use anyhow::{Result, bail};
use indexmap::IndexMap;

use crate::import::context::{Context, Documents};
use crate::import::shell::{DASHES, Word};
use crate::import::variables::sole;
use crate::model::blueprint::properties::current_name;
use crate::model::diagnostic::closest;

/// The options that stand for a property.
const PROPERTIES: [(&str, &str); 22] = [
    ("--master", "spark.master"),
    ("--deploy-mode", "spark.submit.deployMode"),
    ("--name", "spark.app.name"),
    ("--jars", "spark.jars"),
    ("--packages", "spark.jars.packages"),
    ("--exclude-packages", "spark.jars.excludes"),
    ("--repositories", "spark.jars.repositories"),
    ("--py-files", "spark.submit.pyFiles"),
    ("--files", "spark.files"),
    ("--archives", "spark.archives"),
    ("--driver-memory", "spark.driver.memory"),
    ("--driver-cores", "spark.driver.cores"),
    ("--driver-java-options", "spark.driver.extraJavaOptions"),
    ("--driver-library-path", "spark.driver.extraLibraryPath"),
    ("--driver-class-path", "spark.driver.extraClassPath"),
    ("--executor-memory", "spark.executor.memory"),
    ("--executor-cores", "spark.executor.cores"),
    ("--total-executor-cores", "spark.cores.max"),
    ("--num-executors", "spark.executor.instances"),
    ("--queue", "spark.yarn.queue"),
    ("--principal", "spark.kerberos.principal"),
    ("--keytab", "spark.kerberos.keytab"),
];
const OTHERS_WITH_VALUES: [&str; 7] =
    ["--class", "--conf", "--properties-file", "--proxy-user", "--remote", "--kill", "--status"];
const FLAGS: [&str; 5] = ["--verbose", "--supervise", "--load-spark-defaults", "--help", "--version"];

pub struct Submission {
    pub settings: Settings,
    pub main_class: Option<String>,
    pub application: Option<String>,
    pub args: Vec<String>,
}

/// Spark's properties, each with its line.
#[derive(Default)]
pub struct Settings(IndexMap<String, (String, Option<usize>)>);

impl Settings {
    pub fn set(&mut self, name: &str, value: String, context: &mut Context) {
        let (line, expanded) = (context.line, context.variables.expand(&value));
        if let Some((earlier, earlier_line)) = self.0.insert(current_name(name).to_owned(), (value.clone(), line))
            && context.variables.expand(&earlier) != expanded
        {
            context.line = earlier_line;
            let reason = format!("it is given twice, and Spark takes {}", context.quote(&format!("{name}={value}")));
            context.leave_out(&format!("{name}={earlier}"), &reason);
            context.line = line;
        }
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.shift_remove(name).map(|(value, _)| value)
    }

    pub fn get(&self, name: &str) -> Option<&String> {
        self.0.get(name).map(|(value, _)| value)
    }

    pub fn has_any(&self, prefix: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(prefix))
    }

    /// What follows `prefix` in the names that start with it.
    pub fn below(&self, prefix: &str) -> Vec<String> {
        self.0.keys().filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned).collect()
    }

    pub fn into_rest(self) -> impl Iterator<Item = (String, String, Option<usize>)> {
        self.0.into_iter().map(|(name, (value, line))| (name, value, line))
    }
}

fn known_options() -> impl Iterator<Item = &'static str> {
    PROPERTIES.iter().map(|(option, _)| *option).chain(OTHERS_WITH_VALUES).chain(FLAGS)
}

fn option(word: &Word, context: &Context) -> Option<(String, Option<String>)> {
    match word.text.as_str() {
        "-c" => Some(("--conf".to_owned(), None)),
        "-v" => Some(("--verbose".to_owned(), None)),
        // For Spark to refuse, not to take for the application.
        short if short.starts_with('-') && !short.starts_with("--") && !short.contains(DASHES) => {
            Some((short.to_owned(), None))
        }
        _ => word.option(&context.variables),
    }
}

fn is_known_option(word: &Word, context: &Context) -> bool {
    option(word, context).is_some_and(|(name, _)| known_options().any(|known| known == name))
}

pub fn read(mut words: &[Word], documents: &Documents, context: &mut Context) -> Result<Submission> {
    let (mut from_file, mut from_conf, mut from_options) = (Vec::new(), Vec::new(), Vec::new());
    let mut main_class = None;
    while let Some((word, rest)) = words.split_first() {
        context.line = word.line;
        let Some((name, value)) = option(word, context) else {
            if !stands_for_options(word, rest, context) {
                break;
            }
            context.leave_out(&word.text, "it seems to stand for options; set it above the command, and import again");
            words = rest;
            continue;
        };
        words = rest;
        if !known_options().any(|known| known == name) {
            let fix = closest(&name, known_options()).map(|known| format!("did you mean {known}?"));
            let fix = fix.unwrap_or_else(|| "the application's own arguments go after its file".to_owned());
            bail!("spark-submit has no option {}: {fix}", context.variables.spell(&name));
        }
        if FLAGS.contains(&name.as_str()) {
            context.leave_out(&name, "a blueprint has no key for it");
            continue;
        }
        let Some(value) = value.or_else(|| words.split_off_first().map(|next| next.text.clone())) else {
            bail!("{name} has no value: give it one, or end its line with a backslash");
        };
        match (name.as_str(), PROPERTIES.iter().find(|(option, _)| *option == name)) {
            (_, Some((_, property))) => from_options.push(((*property).to_owned(), value, word.line)),
            ("--class", _) => {
                if let Some(earlier) = main_class.replace(value) {
                    context.overridden(&format!("--class {earlier}"));
                }
            }
            ("--conf", _) => match context.pair(&value) {
                (key, Some(value)) => from_conf.extend(context.key(&key).map(|key| (key, value, word.line))),
                (_, None) => context.leave_out(&format!("--conf {value}"), "it is not NAME=VALUE"),
            },
            ("--properties-file", _) => {
                let text = context.file(&value, documents)?.unwrap_or_default();
                let known = properties(&text).into_iter().filter_map(|(key, value)| Some((context.key(&key)?, value)));
                from_file = known.map(|(key, value)| (key, value, word.line)).collect();
            }
            _ => context.leave_out(&format!("{name} {value}"), "a blueprint has no key for it"),
        }
    }
    let mut settings = Settings::default();
    for (name, value, line) in [from_file, from_conf, from_options].concat() {
        context.line = line;
        settings.set(&name, value, context);
    }
    let application = words.split_off_first().map(|word| word.text.clone());
    Ok(Submission {
        settings,
        main_class,
        application,
        args: words.iter().map(|word| argument(word, context)).collect(),
    })
}

/// Whether a variable without a value stands where the application would, though the application is still to come.
fn stands_for_options(word: &Word, rest: &[Word], context: &Context) -> bool {
    let is_unknown = |word: &&Word| sole(&context.variables.expand(&word.text)).is_some();
    let is_application = |word: &Word| [".jar", ".py"].iter().any(|end| word.text.ends_with(end));
    let next = rest.iter().find(|word| !is_unknown(word));
    is_unknown(&word)
        && next
            .is_some_and(|next| is_known_option(next, context) || (is_application(next) && !next.text.starts_with('-')))
}

fn argument(word: &Word, context: &mut Context) -> String {
    context.line = word.line;
    if is_known_option(word, context) && word.text.len() > "-c".len() {
        context.note(format!("{} follows the application, so it is not Spark's option", context.quote(&word.text)));
    }
    if context.variables.expand(&word.text).starts_with("~/") {
        context.note(format!("the `~` of {} stays as it is: write the folder out", context.quote(&word.text)));
    }
    match word.text.strip_prefix(DASHES).filter(|name| name.starts_with(|first: char| first.is_ascii_alphanumeric())) {
        Some(name) => {
            let is_number = name.starts_with(|first: char| first.is_ascii_digit());
            let straight = format!("{}{name}", if is_number || word.text.starts_with('−') { "-" } else { "--" });
            let (written, read) = (context.quote(&word.text), context.quote(&straight));
            context.note(format!("{written} is read as {read}: check the number of dashes"));
            straight
        }
        None => word.text.clone(),
    }
}

/// Java's properties format, as in `spark-defaults.conf`.
fn properties(text: &str) -> Vec<(String, String)> {
    let mut properties = Vec::new();
    let mut lines = text.lines().map(str::trim);
    while let Some(first) = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!'])) {
        let mut line = first.to_owned();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            line.push_str(lines.next().unwrap_or_default());
        }
        let (name, rest) = line.split_at(line.find([' ', '\t', '=', ':']).unwrap_or(line.len()));
        let value = rest.trim_start().strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
        properties.push((name.to_owned(), unescape(value)));
    }
    properties
}

fn unescape(value: &str) -> String {
    let (mut text, mut characters) = (String::new(), value.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('t') => text.push('\t'),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('u') if characters.clone().take(4).all(|digit| digit.is_ascii_hexdigit()) => {
                let code = u32::from_str_radix(&String::from_iter(characters.by_ref().take(4)), 16).ok();
                text.push(
                    code.filter(|code| *code > 0).and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER),
                );
            }
            escaped => text.push(escaped.unwrap_or(character)),
        }
    }
    text
}
