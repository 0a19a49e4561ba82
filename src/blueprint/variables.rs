//! Settles each variable's value: its default, then the variable files, then `--var`.

use std::collections::HashSet;
use std::path::PathBuf;

use super::document::{Node, Table, Value};
use super::expand::{Scope, variables_used_by};
use super::format::check_name;
use crate::diagnostic::{Code, Diagnostic, Source, suggest};

/// What the command line says about variables.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub files: Vec<PathBuf>,
    pub assignments: Vec<(String, String)>,
}

/// Puts every variable into `scope`. One without a usable value is there too, as broken.
pub fn settle(declared: Option<Node>, overrides: &Overrides, scope: &mut Scope, diagnostics: &mut Vec<Diagnostic>) {
    let mut variables = Variables { values: Table::new(), overridden: HashSet::new(), diagnostics };
    variables.declare(declared);
    for path in &overrides.files {
        match Node::read(path) {
            Ok(file) => variables.assign_file(&file),
            Err(errors) => variables.diagnostics.extend(errors),
        }
    }
    for (name, text) in &overrides.assignments {
        variables.assign_text(name, text);
    }
    variables.report_missing();
    variables.expand_into(scope);
}

/// A top-level key that is written below `[vars]` becomes a variable, and would silently do nothing.
pub fn misplaced_keys(document: &Node, schema: &serde_json::Value) -> Vec<Diagnostic> {
    let declared = document.get("vars").and_then(Node::table).into_iter().flatten();
    let namesakes = declared.filter(|(name, _)| schema["properties"][name.as_str()]["type"] == "string");
    let unused = namesakes.filter(|(name, _)| !variables_used_by(document).contains(name));
    let warn = |(name, node): (&String, &Node)| {
        let message = format!("`{name}` is a variable here, and nothing uses it");
        let help = "to set the blueprint's own key, move it above the first [table]";
        Diagnostic::warning(Code::UnusedVariable, message, help).spanning(node.key_span.clone())
    };
    unused.map(warn).collect()
}

struct Variables<'a> {
    values: Table,
    /// Values from outside the blueprint are data: their braces are never expanded.
    overridden: HashSet<String>,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl Variables<'_> {
    fn declare(&mut self, declared: Option<Node>) {
        let Some(declared) = declared else { return };
        let Some(table) = declared.table() else {
            let message = format!("`vars` must be a table, not {}", declared.value.kind());
            let problem = Diagnostic::error(Code::BadVariable, message, "write [vars], then NAME = DEFAULT lines");
            return self.diagnostics.push(problem.spanning(declared.place()));
        };
        for (name, node) in table {
            self.diagnostics.extend(check_name("a variable", name).map(|bad| bad.spanning(node.key_span.clone())));
        }
        self.values = table.clone();
    }

    fn assign_file(&mut self, file: &Node) {
        let wrapped = file.get("vars").filter(|_| file.table().is_some_and(|table| table.len() == 1));
        for (name, node) in wrapped.and_then(Node::table).or(file.table()).into_iter().flatten() {
            self.assign(name, node.clone());
        }
    }

    fn assign_text(&mut self, name: &str, text: &str) {
        let value = match self.values.get(name).filter(|default| !is_required(default)) {
            None => Value::Text(text.to_owned()),
            Some(default) => read_as(&default.value, text).unwrap_or_else(|| {
                let message = format!("--var {name}={text}: `{name}` is {}", default.value.kind());
                let problem = Diagnostic::error(Code::BadVariable, message, "give a value of its default's type");
                self.diagnostics.push(problem.spanning(default.place()));
                Value::Broken
            }),
        };
        self.assign(name, value.into());
    }

    fn assign(&mut self, name: &str, node: Node) {
        if let Some(slot) = self.values.get_mut(name) {
            *slot = node;
            self.overridden.insert(name.to_owned());
        } else {
            let help = suggest(name, self.values.keys().map(String::as_str), "declare it under [vars] first");
            let message = format!("the blueprint has no variable `{name}`");
            self.diagnostics.push(Diagnostic::error(Code::UnknownVariable, message, help).spanning(node.key_span));
        }
    }

    fn report_missing(&mut self) {
        for (name, node) in self.values.iter_mut().filter(|(_, node)| is_required(node)) {
            let help = format!("add --var {name}=VALUE, or set it in a --var-file or an environment");
            let problem = Diagnostic::error(Code::MissingVariable, format!("`{name}` needs a value"), help);
            self.diagnostics.push(problem.spanning(node.place()));
            node.value = Value::Broken;
        }
    }

    /// Defaults may use other variables, so each waits for those that it names.
    fn expand_into(mut self, scope: &mut Scope) {
        while let Some(ready) = self.values.iter().position(|(name, node)| {
            self.overridden.contains(name) || !variables_used_by(node).iter().any(|used| self.values.contains_key(used))
        }) {
            let (name, mut node) = self.values.shift_remove_index(ready).expect("the position was just found");
            if !self.overridden.contains(&name) {
                scope.expand(&mut node, self.diagnostics);
            }
            scope.define(&["vars", &name], node);
        }
        for (name, node) in self.values {
            let message = format!("variable `{name}` rests on variables that are defined by each other");
            let problem = Diagnostic::error(Code::DependencyCycle, message, "give one of them a plain value");
            self.diagnostics.push(problem.spanning(node.place()));
            scope.define(&["vars", &name], Value::Broken.into());
        }
    }
}

pub fn is_required(node: &Node) -> bool {
    node.get("required").is_some_and(|flag| matches!(flag.value, Value::Boolean(true)))
}

fn read_as(default: &Value, text: &str) -> Option<Value> {
    match default {
        Value::Text(_) | Value::Broken => Some(Value::Text(text.to_owned())),
        Value::Integer(_) => text.parse().ok().map(Value::Integer),
        Value::Float(_) => text.parse::<f64>().ok().map(|_| Value::Float(text.to_owned())),
        Value::Boolean(_) => text.parse().ok().map(Value::Boolean),
        Value::Array(_) | Value::Table(_) => {
            let source = Source { name: "--var".to_owned(), text: format!("value = {text}") };
            Some(Node::parse(source).ok()?.take("value")?.value).filter(|value| value.kind() == default.kind())
        }
    }
}
