//! A claim holds its key inputs masked, with a fingerprint of each that had a secret, to tell which has changed.
//! Claims of release 0.1 hold them as they are, and are masked when they are shown.

use serde_json::Value as Json;

use super::earlier::{behind_mask, mask_replaced, texts};
use super::{MASK, Masker, Secrets, mask_earlier, text_of, unescaped};
use crate::model::change::{Field, Values};
use crate::model::run::{Claim, KeyInputs};
use crate::util::digest::Digest;

/// By the key input's path. They stay in the store, whose readers have the whole run key anyway.
pub type Fingerprints = Values;

fn fingerprint(path: &str, value: &Json) -> Json {
    Digest::of_json(&(path, value)).short().into()
}

impl Claim {
    /// Of every key input, masked or not.
    pub fn fingerprints(&self) -> Fingerprints {
        let plain = self.key_inputs.0.iter().map(|(path, value)| (path.clone(), fingerprint(path, value)));
        plain.chain(self.masked.clone().into_iter().flatten()).collect()
    }

    /// Its key inputs, with the masked ones that are the same in `now` as they are there: only real changes differ.
    pub fn key_inputs_beside(&self, now: &KeyInputs) -> Values {
        let is_unchanged = |(path, value): &(&String, &Json)| {
            self.masked.as_ref().and_then(|masked| masked.get(*path)) == Some(&fingerprint(path, value))
        };
        let unchanged = now.0.iter().filter(is_unchanged);
        self.key_inputs.0.iter().chain(unchanged).map(|(path, value)| (path.clone(), value.clone())).collect()
    }
}

impl Secrets {
    /// What a claim stores.
    pub fn mask_key_inputs(&self, plain: &KeyInputs) -> (KeyInputs, Fingerprints) {
        let masked: Values = plain.0.iter().map(|(path, value)| (path.clone(), self.mask_at(path, value))).collect();
        let changed = plain.0.iter().filter(|(path, value)| masked[*path] != **value);
        let fingerprints = changed.map(|(path, value)| (path.clone(), fingerprint(path, value))).collect();
        (KeyInputs(masked), fingerprints)
    }

    /// A claim's key inputs, as they may be shown.
    pub fn parameters(&self, claim: Option<&Claim>) -> Values {
        let Some(claim) = claim else { return Values::new() };
        claim.key_inputs.0.iter().map(|(path, value)| (path.clone(), self.parameter(claim, path, value))).collect()
    }

    /// The secret may since have been rotated, or only later declared one. So the value is masked as a plan would mask
    /// it, as the earlier value of what the blueprint says now.
    fn parameter(&self, claim: &Claim, path: &str, stored: &Json) -> Json {
        // A value that was masked when it was stored says where its secrets were.
        if path.starts_with("env_vars.") || claim.masked.as_ref().is_some_and(|masked| masked.contains_key(path)) {
            return self.mask_at(path, stored);
        }
        let key = format!("{}.{path}", claim.attempt.job);
        let mut field = Field::new(path, stored.clone(), self.jobs.get(&key).map(as_key_input));
        self.mask_field(&mut field);
        if self.unfilled.contains(&key) {
            mask_replaced(&mut field.before, field.after.clone());
        }
        if claim.masked.is_none() {
            mask_earlier(&mut field);
        }
        field.before
    }

    /// The key inputs that differ between two claims, also where both are masked alike.
    pub fn differences(&self, claims: [Option<&Claim>; 2]) -> Vec<Field> {
        let [before, after] = claims.map(|claim| self.parameters(claim));
        let [old, new] = claims.map(|claim| claim.map(Claim::fingerprints).unwrap_or_default());
        let show = |Field { path, .. }| Field::new(&path, before.get(&path).cloned(), after.get(&path).cloned());
        Field::differences(&old, &new).into_iter().map(show).collect()
    }

    /// What to mask in an attempt's log: the blueprint's secrets, and those that its claim still spells out.
    pub fn in_log_of(&self, claim: Option<&Claim>) -> Masker {
        let mut recorded = Self::default();
        let mut shown = self.parameters(claim);
        for (path, stored) in claim.iter().flat_map(|claim| &claim.key_inputs.0) {
            let Some(shown) = shown.get_mut(path).filter(|shown| *shown != stored) else { continue };
            recorded.gather("", stored);
            let mut stored = stored.clone();
            let pairs = texts(&mut stored).into_iter().zip(texts(shown));
            recorded.values.extend(pairs.filter_map(|(plain, masked)| behind_mask(plain, masked).map(unescaped)));
        }
        Masker::of(&recorded.values).with(&self.in_logs)
    }
}

/// A run key holds each argument as text. One whose variable has no value may be anything.
fn as_key_input(setting: &Json) -> Json {
    match setting {
        Json::Array(items) => items.iter().map(as_key_input).collect(),
        Json::Null => MASK.into(),
        Json::Object(_) => setting.clone(),
        scalar => text_of(scalar).into(),
    }
}
