//! Expands `{{…}}` in the values of a parsed document.
//!
//! Variables are known at once. What an artifact or a job stands for depends on the plan, so those references expand
//! to a marker that [`Text`](super::Text) keeps symbolic. Each value is expanded exactly once.

use handlebars::template::{HelperTemplate, Parameter, Template, TemplateElement};
use handlebars::{Handlebars, no_escape};

use super::document::{Node, Table, Value};
use super::text::{JobResult, Reference};
use crate::diagnostic::{Code, Diagnostic, suggest};

const ROOTS: [&str; 3] = ["vars", "artifacts", "jobs"];

/// Everything that a template can name.
pub struct Scope {
    names: Node,
    handlebars: Handlebars<'static>,
}

impl Scope {
    pub fn of(document: &Node) -> Self {
        let mut handlebars = Handlebars::new();
        handlebars.set_strict_mode(true);
        handlebars.register_escape_fn(no_escape);
        let roots = ROOTS.map(|root| (root.to_owned(), Value::Table(Table::new()).into()));
        let mut scope = Self { names: Value::Table(roots.into()).into(), handlebars };

        let entries = |section| document.get(section).and_then(Node::table).into_iter().flatten();
        let marker = |reference: Reference| Value::Text(reference.marker()).into();
        for (name, _) in entries("artifacts") {
            scope.define(&["artifacts", name], marker(Reference::Artifact(name.clone())));
        }
        for (name, job) in entries("jobs") {
            for &result in JobResult::of_kind(job.get("kind").and_then(Node::text)) {
                scope.define(&["jobs", name, result.name()], marker(Reference::Job(name.clone(), result)));
            }
        }
        scope
    }

    pub fn define(&mut self, path: &[&str], value: Node) {
        let mut node = &mut self.names;
        for key in path {
            let Value::Table(table) = &mut node.value else { return };
            node = table.entry((*key).to_owned()).or_insert_with(|| Value::Table(Table::new()).into());
        }
        *node = value;
    }

    pub fn expand(&self, node: &mut Node, diagnostics: &mut Vec<Diagnostic>) {
        match &mut node.value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.expand(item, diagnostics)),
            Value::Table(table) => table.values_mut().for_each(|entry| self.expand(entry, diagnostics)),
            Value::Text(text) if text.contains("{{") => {
                node.value = self.expand_text(text).unwrap_or_else(|problems| {
                    diagnostics.extend(problems.into_iter().map(|problem| problem.spanning(node.span.clone())));
                    Value::Broken
                });
                node.substituted = true;
            }
            _ => {}
        }
    }

    fn expand_text(&self, text: &str) -> Result<Value, Vec<Diagnostic>> {
        let malformed = |reason: String| {
            let help = r"write references as {{vars.NAME}}, and a literal {{ as \{{ between single quotes";
            vec![Diagnostic::error(Code::BadTemplate, format!("cannot expand this value: {reason}"), help)]
        };
        let template = Template::compile(text).map_err(|error| malformed(error.reason().to_string()))?;
        let mentions = mentions(&template, true);
        let is_sole_reference = template.elements.len() == 1 && mentions.len() == 1 && mentions[0].is_whole_element;

        let mut found = Vec::new();
        let mut problems = Vec::new();
        for mention in &mentions {
            match self.look_up(&mention.path) {
                Ok(node) if node.is_broken() => found.push(node),
                Ok(node) if mention.is_printed && node.value.scalar_text().is_none() => {
                    if is_sole_reference && mention.path[0] == "vars" {
                        found.push(node);
                    } else {
                        problems.push(not_text(&mention.path, node));
                    }
                }
                Ok(node) => found.push(node),
                Err(problem) => problems.push(*problem),
            }
        }
        if !problems.is_empty() || found.iter().any(|node| node.is_broken()) {
            return Err(problems);
        }
        if is_sole_reference {
            return Ok(found[0].value.clone());
        }
        let rendered = self.handlebars.render_template(text, &self.names.to_json(|written| written.into()));
        rendered.map(Value::Text).map_err(|error| malformed(error.reason().to_string()))
    }

    fn look_up(&self, path: &[String]) -> Result<&Node, Box<Diagnostic>> {
        path.iter().enumerate().try_fold(&self.names, |node, (depth, key)| match node.value {
            Value::Broken => Ok(node),
            _ => node.get(key).ok_or_else(|| {
                let known = node.table().into_iter().flat_map(Table::keys).map(String::as_str);
                let help = suggest(key, known, &format!("`{}` has nothing inside it", path[..depth].join(".")));
                Diagnostic::error(Code::UnknownReference, format!("`{}` is not defined", path.join(".")), help).into()
            }),
        })
    }
}

fn not_text(path: &[String], node: &Node) -> Diagnostic {
    let path = path.join(".");
    let help = match node.table().and_then(|table| table.keys().next()) {
        Some(key) => format!("name one of its parts, such as {{{{{path}.{key}}}}}"),
        None => "make this reference the whole value, or name one item of it".to_owned(),
    };
    Diagnostic::error(Code::BadTemplate, format!("`{path}` is {}, not text", node.value.kind()), help)
}

pub fn variables_used_by(node: &Node) -> Vec<String> {
    let templates = node.descendants().filter_map(|node| Template::compile(node.text()?).ok());
    let paths = templates.flat_map(|template| mentions(&template, true)).map(|mention| mention.path);
    paths.filter(|path| path[0] == "vars").filter_map(|path| path.into_iter().nth(1)).collect()
}

struct Mention {
    path: Vec<String>,
    /// Written into the text, rather than given to a helper.
    is_printed: bool,
    /// Printed, and outside any block.
    is_whole_element: bool,
}

/// The paths that a template names. Strict mode alone would stop at the first unknown one, and let `#if` pass it.
fn mentions(template: &Template, is_outermost: bool) -> Vec<Mention> {
    let mut found = Vec::new();
    for element in &template.elements {
        collect_mentions(element, is_outermost, &mut found);
    }
    found
}

fn collect_mentions(element: &TemplateElement, is_outermost: bool, found: &mut Vec<Mention>) {
    use TemplateElement::{Expression, HelperBlock, HtmlExpression};
    let (Expression(call) | HtmlExpression(call) | HelperBlock(call)) = element else { return };
    let HelperTemplate { name, params, template, inverse, block, .. } = &**call;
    let is_printed = params.is_empty() && !block;
    for parameter in if is_printed { std::slice::from_ref(name) } else { params } {
        if let Parameter::Subexpression(inner) = parameter {
            collect_mentions(inner.as_element(), is_outermost, found);
        } else if let Some(written) = parameter.as_name() {
            let path: Vec<String> = written.split(['.', '/']).map(|key| key.trim_matches(['[', ']']).into()).collect();
            // Inside a block, other paths are relative to the block's own value.
            if is_outermost || ROOTS.contains(&path[0].as_str()) {
                found.push(Mention { path, is_printed, is_whole_element: is_printed && is_outermost });
            }
        }
    }
    found.extend([template, inverse].into_iter().flatten().flat_map(|body| mentions(body, false)));
}
