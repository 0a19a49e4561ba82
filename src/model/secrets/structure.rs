//! Masks values whose place says what they are: fields, settings, commands, requests and manifests.

use serde_json::{Map, Value as Json};

use super::earlier::{mask_replaced, texts};
use super::{
    MASK, Masker, Secrets, environment_variable, flag_before, is_hidden_whole, mask_digests, mask_run_keys, name_of,
    sets_environment, text_of,
};
use crate::model::change::Field;
use crate::model::diagnostic::KeyPath;
use crate::model::job::CommandLine;
use crate::model::masking::pattern;
use crate::model::masking::pattern::Reach;
use crate::util::digest;

impl Secrets {
    pub fn mask_field(&self, field: &mut Field) {
        let Field { path, before, after, .. } = field;
        let masked = self.mask_at(path, after);
        *before = self.mask_at(path, before);
        // Nothing else would give away the secret that this one took the place of.
        if masked != Self::default().mask_at(path, after) {
            mask_replaced(before, masked.clone());
        }
        *after = masked;
    }

    /// Masks a field's value, or a key input of a run key.
    pub(super) fn mask_at(&self, path: &str, value: &Json) -> Json {
        match path.split('.').next().unwrap_or_default() {
            // A secret that happens to be `spark` does not make a job's kind one.
            "kind" => value.clone(),
            // A weak value could be guessed from its digest.
            "env_vars" if text_of(value).starts_with(digest::LABEL) => MASK.into(),
            // These hold names, also those of secrets that are kept elsewhere.
            "env_vars" | "artifacts" | "jobs" | "volumes" | "allow" | "store_secret" => self.mask_value("", value),
            _ => self.mask_value(path, value),
        }
    }

    fn mask_value(&self, name: &str, value: &Json) -> Json {
        match value {
            Json::Array(items) => {
                let mask = |(index, item)| self.mask_value(flag_before(items, index).unwrap_or(name), item);
                items.iter().enumerate().map(mask).collect()
            }
            Json::Object(entries) => {
                let name_for = |key| format!("{name}.{}", name_of_entry(entries, key).unwrap_or(key));
                entries.iter().map(|(key, item)| (key, self.mask_value(&name_for(key), item))).collect()
            }
            _ if is_hidden_whole(name, value) || (sets_environment(name) && !value.is_null()) => MASK.into(),
            Json::String(text) if !text.starts_with(digest::LABEL) => {
                pattern::mask(&self.in_settings.mask(text), Reach::Value).into()
            }
            Json::Number(number) if self.in_settings.mask(&number.to_string()) == MASK => MASK.into(),
            _ => value.clone(),
        }
    }

    /// A setting as a saved plan may digest it. An ordinary environment variable that the blueprint spells out stays,
    /// since whoever reviews the plan can read it there, and an edit of it must make the plan stale.
    pub fn mask_setting(&self, key: &KeyPath, value: &Json) -> Json {
        let Some(name) = environment_variable(key) else { return self.mask_value(&name_of(key), value) };
        match value.as_str() {
            Some(text) if self.passed.iter().any(|passed| passed == text) => MASK.into(),
            Some(text) => self.mask_value(&name, &Masker::of(&self.passed).with(&self.in_settings).mask(text).into()),
            None => self.mask_value(&name, value),
        }
    }

    pub fn mask_command(&self, command: &mut CommandLine) {
        command.env.values_mut().for_each(|value| MASK.clone_into(value));
        let masked = self.mask_arguments(&command.args.as_slice().into());
        command.args = masked.as_array().into_iter().flatten().map(text_of).collect();
    }

    fn mask_arguments(&self, arguments: &Json) -> Json {
        let mut masked = self.mask_value("", arguments);
        for argument in texts(&mut masked) {
            if let Some((name, _)) = argument.split_once('=').filter(|(name, _)| sets_environment(name)) {
                *argument = format!("{name}={MASK}");
            }
        }
        masked
    }

    /// Masks by value alone. In a script or an API's request, `secret` and `token` are names of the platform's own.
    pub fn mask_values(&self, text: &str) -> String {
        self.in_settings.mask(text)
    }

    /// Masks a request to AWS or a manifest.
    pub fn mask_document(&self, document: &mut Json) {
        let entries = match document {
            Json::Object(entries) => entries,
            Json::Array(items) => return items.iter_mut().for_each(|item| self.mask_document(item)),
            Json::String(text) => return *text = self.mask_values(text),
            _ => return,
        };
        let name = name_of_entry(entries, "value").unwrap_or_default().to_owned();
        for (key, item) in entries {
            match key.as_str() {
                "args" | "command" | "Args" => *item = self.mask_arguments(item),
                "Properties" => *item = self.mask_value("", item),
                "value" if self.environment.iter().any(|(own, _)| *own == name) => *item = MASK.into(),
                "value" | "Value" => *item = self.mask_value(&name, item),
                // The executors' template, which a ConfigMap holds as JSON.
                file if file.ends_with(".yaml")
                    && let Some(Ok(mut inner)) = item.as_str().map(serde_json::from_str::<Json>) =>
                {
                    self.mask_document(&mut inner);
                    *item = format!("{inner:#}").into();
                }
                _ => self.mask_document(item),
            }
        }
    }

    /// Takes out of a masked value whatever is derived from a secret, so that its digest gives nothing away.
    pub fn mask_derived(&self, value: &mut Json) {
        for text in texts(value) {
            *text = mask_run_keys(&self.mask_values(text));
            if self.are_any() {
                *text = mask_digests(text);
            }
        }
    }
}

/// The name that a container's variable or a tag gives its `value`.
fn name_of_entry<'a>(entries: &'a Map<String, Json>, key: &str) -> Option<&'a str> {
    entries.get("name").or(entries.get("Key")).filter(|_| key.eq_ignore_ascii_case("value"))?.as_str()
}

/// Masks the run keys in every text of a value.
pub fn mask_run_keys_in(value: &mut Json) {
    texts(value).into_iter().for_each(|text| *text = mask_run_keys(text));
}
