//! Holds an expanded document to the schema, and reports every key and value that does not fit.
//!
//! A mistaken value is dropped or, if it is required, replaced by an example. So the result always deserialises, and
//! the later checks can add their findings to the same report.

use serde_json::{Map, Value as Json};

use super::document::{Node, Table, Value};
use super::format;
use super::text::{MARKER, TAKES_REFERENCES};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, closest, suggest};

#[derive(Default)]
pub struct Validator {
    pub diagnostics: Vec<Diagnostic>,
    /// The keys whose values were dropped or made up.
    pub broken: Vec<KeyPath>,
    is_outside_a_blueprint: bool,
}

impl Validator {
    pub fn outside_a_blueprint() -> Self {
        Self { is_outside_a_blueprint: true, ..Self::default() }
    }

    pub fn fit(&mut self, node: &Node, schema: &Json, path: &KeyPath) -> Option<Json> {
        let schema = alternative_for(node, schema);
        let fitted = match &node.value {
            Value::Broken => Err(None),
            Value::Table(table) if schema.get("oneOf").is_some() => self.validate_variant(node, table, schema, path),
            Value::Table(table) if admits(schema, "object") => Ok(self.validate_table(node, table, schema, path)),
            Value::Array(items) if admits(schema, "array") => {
                let fit = |(index, item)| self.fit(item, &schema["items"], &path.child(index));
                Ok(items.iter().enumerate().filter_map(fit).collect())
            }
            _ => validate_scalar(node, schema, path).map_err(Some),
        };
        fitted.map_err(|problem| self.reject(path, problem.map(|problem| problem.spanning(node.place())))).ok()
    }

    fn reject(&mut self, path: &KeyPath, problem: Option<Diagnostic>) {
        self.diagnostics.extend(problem);
        self.broken.push(path.clone());
    }

    fn validate_variant(&mut self, node: &Node, table: &Table, schema: &Json, path: &KeyPath) -> Validated {
        let variants = schema["oneOf"].as_array().into_iter().flatten();
        let kinds: Vec<&str> = variants.filter_map(|variant| variant["properties"]["kind"]["const"].as_str()).collect();
        let Some(kind) = table.get("kind") else {
            let help = format!("add kind = \"…\", one of: {}", kinds.join(", "));
            return Err(Some(Diagnostic::error(Code::MissingKey, format!("`{path}` needs a `kind`"), help).into()));
        };
        let choice = serde_json::json!({ "type": "string", "enum": kinds });
        let kind = self.fit(kind, &choice, &path.child("kind")).ok_or(None)?;
        let index = kinds.iter().position(|known| kind == *known).expect("the kind is one of the choices");
        Ok(self.validate_table(node, table, &schema["oneOf"][index], path))
    }

    fn validate_table(&mut self, node: &Node, table: &Table, schema: &Json, path: &KeyPath) -> Json {
        let mut fitted = Map::new();
        let mut misspelt = Vec::new();
        for (key, entry) in table {
            let entry_schema = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            if entry_schema == false {
                misspelt.extend(self.reject_key(key, entry, schema, path));
            } else if let Some(value) = self.fit(entry, entry_schema, &path.child(key)) {
                fitted.insert(key.clone(), value);
            }
        }
        for key in required_keys(schema).filter(|key| !fitted.contains_key(*key)).collect::<Vec<_>>() {
            let example = example(&schema["properties"][key]);
            if !table.contains_key(key) && !misspelt.contains(&key) {
                let owner = if path.keys().is_empty() { "the blueprint".to_owned() } else { format!("`{path}`") };
                let written = toml::Value::try_from(&example).expect("an example has no null");
                let help = format!("add it, as in: {key} = {written}");
                let problem = Diagnostic::error(Code::MissingKey, format!("{owner} needs `{key}`"), help);
                self.reject(&path.child(key), Some(problem.spanning(node.place())));
            }
            fitted.insert(key.to_owned(), example);
        }
        fitted.into()
    }

    /// Returns the key that was probably meant.
    fn reject_key<'a>(&mut self, key: &str, entry: &Node, schema: &'a Json, path: &KeyPath) -> Option<&'a str> {
        let known = || schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        let is_top_level_key = || super::schema::expanded()["properties"].get(key).is_some();
        let meant = closest(key, known());
        let help = if meant.is_none() && !self.is_outside_a_blueprint && is_top_level_key() {
            format!("`{key}` belongs at the top level: move it above the first [table]")
        } else {
            suggest(key, known(), "remove it")
        };
        let problem = Diagnostic::error(Code::UnknownKey, format!("unknown key `{}`", path.child(key)), help);
        self.reject(&path.child(meant.unwrap_or(key)), Some(problem.spanning(entry.key_span.clone())));
        meant
    }
}

/// Of a union, the alternative that is of the value's kind. Tables are told apart by their first required key.
fn alternative_for<'a>(node: &Node, schema: &'a Json) -> &'a Json {
    let Some(alternatives) = schema["anyOf"].as_array() else { return schema };
    let kinds: &[&str] = match &node.value {
        Value::Table(_) => &["object"],
        Value::Array(_) => &["array"],
        Value::Boolean(_) => &["boolean"],
        Value::Integer(_) | Value::Float(_) => &["integer", "number"],
        Value::Text(_) | Value::Broken => &["string"],
    };
    let alternatives = || alternatives.iter().map(|alternative| alternative_for(node, alternative));
    let of_kind = || alternatives().filter(|alternative| kinds.iter().any(|kind| admits(alternative, kind)));
    let is_announced =
        |alternative: &&Json| required_keys(alternative).next().is_some_and(|key| node.get(key).is_some());
    of_kind().find(is_announced).or(of_kind().next_back()).or(alternatives().next()).unwrap_or(schema)
}

/// An error of `None` has been reported already.
type Validated = Result<Json, Option<Box<Diagnostic>>>;

fn validate_scalar(node: &Node, schema: &Json, path: &KeyPath) -> Result<Json, Box<Diagnostic>> {
    let bad_value =
        |rule: String, help: String| Diagnostic::error(Code::BadValue, format!("`{path}` {rule}"), help).into();
    let value = convert(node, schema).ok_or_else(|| wrong_type(node, schema, path))?;

    if let Some(text) = value.as_str() {
        if text.contains(MARKER) && schema.get(TAKES_REFERENCES).is_none() {
            let message = format!("`{path}` cannot refer to an artifact or a job");
            let help = "only a job's inputs, command, args, conf and env_vars can; elsewhere, use {{vars.NAME}}";
            return Err(Diagnostic::error(Code::MisplacedReference, message, help).into());
        }
        if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(&value)) {
            let help = suggest(text, choices.iter().filter_map(Json::as_str), "");
            return Err(bad_value(format!("cannot be {value}"), help));
        }
        if let Some(format) = schema["format"].as_str().and_then(format::named).filter(|format| !(format.accepts)(text))
        {
            let help = format!("write it like \"{}\"", format.example);
            return Err(bad_value(format!("must be {}, not {value}", format.noun), help));
        }
        if text.is_empty() && schema["minLength"] == 1 {
            return Err(bad_value("is empty".into(), "give it a value".into()));
        }
        if let Some(most) = schema["maxLength"].as_u64().filter(|&most| text.chars().count() as u64 > most) {
            return Err(bad_value("is too long".into(), format!("use at most {most} characters")));
        }
    }
    if let Some(number) = value.as_f64() {
        if let Some(least) = schema["minimum"].as_f64().filter(|&least| number < least) {
            return Err(bad_value(format!("cannot be {value}"), format!("use {least} or more")));
        }
        if let Some(most) = schema["maximum"].as_f64().filter(|&most| number > most) {
            return Err(bad_value(format!("cannot be {value}"), format!("use at most {most}")));
        }
    }
    Ok(value)
}

fn convert(node: &Node, schema: &Json) -> Option<Json> {
    let written = node.value.scalar_text()?;
    let is_text = matches!(node.value, Value::Text(_));
    if schema.get("type").is_none() {
        return Some(node.to_json(number_or_text));
    }
    if admits(schema, "string") {
        return (is_text || node.substituted || admits(schema, "number")).then(|| written.into());
    }
    if is_text && !node.substituted {
        return None;
    }
    match schema["type"].as_str()? {
        "integer" => written.parse::<i64>().ok().map(Json::from),
        "number" => finite_number(&written),
        "boolean" => written.parse::<bool>().ok().map(Json::from),
        _ => None,
    }
}

/// JSON has no `nan` or `inf`, so those stay as they were written.
pub fn number_or_text(written: &str) -> Json {
    finite_number(written).unwrap_or_else(|| written.into())
}

fn finite_number(written: &str) -> Option<Json> {
    serde_json::Number::from_f64(written.parse().ok()?).map(Json::Number)
}

fn wrong_type(node: &Node, schema: &Json, path: &KeyPath) -> Diagnostic {
    let wanted = match schema["type"].as_str() {
        Some("integer") => "a whole number",
        Some("number") => "a number",
        Some("boolean") => "true or false",
        Some("array") => "a list",
        Some("object") => "a table",
        _ => "text",
    };
    let key = path.keys().last().map_or("", String::as_str);
    let format = schema["format"].as_str().and_then(format::named);
    let help = match (&node.value, wanted) {
        (Value::Table(table), "text") if !table.is_empty() => {
            format!("a key with dots in it needs quotes, as in \"{key}.{}\" = …", dotted_tail(table))
        }
        (_, "text") => format!("write it between quotes, like \"{}\"", format.map_or("…", |format| format.example)),
        (_, "a list") => format!("write it between brackets: {key} = […]"),
        (_, "a table") => format!("write [{path}] above its keys, or {key} = {{ … }}"),
        _ => format!("write {wanted}, without quotes"),
    };
    let found = node.value.scalar_text().map_or(node.value.kind().to_owned(), |text| match node.value {
        Value::Text(_) => format!("the text {}", Json::from(text.replace(MARKER, ""))),
        _ => text,
    });
    Diagnostic::error(Code::WrongType, format!("`{path}` must be {wanted}, not {found}"), help)
}

fn dotted_tail(table: &Table) -> String {
    let entries = std::iter::successors(table.first(), |(_, node)| node.table()?.first());
    entries.map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(".")
}

/// A schema without a type admits anything.
fn admits(schema: &Json, name: &str) -> bool {
    match &schema["type"] {
        Json::Array(types) => types.iter().any(|known| known == name),
        Json::String(known) => known == name,
        _ => true,
    }
}

fn required_keys(schema: &Json) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str)
}

fn example(schema: &Json) -> Json {
    if let Some(format) = schema["format"].as_str().and_then(format::named) {
        return format.example.into();
    }
    let given =
        [&schema["const"], &schema["examples"][0], &schema["minimum"]].into_iter().find(|value| !value.is_null());
    given
        .cloned()
        .unwrap_or_else(|| required_keys(schema).map(|key| (key, example(&schema["properties"][key]))).collect())
}
