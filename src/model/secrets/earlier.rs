//! What a run record or a cluster still holds may be a secret that the blueprint no longer knows, by name or by value.
//! So earlier free text is shown only where it is plainly none.

use serde_json::Value as Json;

use super::MASK;
use crate::model::change::Field;
use crate::util::digest;

const FREE_TEXT: [&str; 5] = ["rerun_on", "args", "conf", "configurations", "bootstrap"];
const MAX_FIGURE_CHARS: usize = 10;
const MAX_WORD_CHARS: usize = 20;
const MAX_ORDINARY_WORD_CHARS: usize = 7;
const MIN_ENCODED_KEY_CHARS: usize = 32;

pub fn mask_earlier(Field { path, before, after, .. }: &mut Field) {
    if !path.split('.').any(|part| FREE_TEXT.contains(&part)) {
        return;
    }
    let mut after = after.clone();
    let later: Vec<&str> = texts(&mut after).into_iter().map(|text| text.as_str()).collect();
    let kept: Vec<&str> = later.iter().flat_map(|text| text.split_whitespace()).collect();
    let earlier = texts(before);
    let is_harmless_edit = later.len() >= earlier.len() && !later.iter().any(|text| text.contains(MASK));
    for text in earlier {
        let is_plain = |word: &str| {
            let value = named(word).map_or(word, |(_, value)| value);
            kept.contains(&word) || is_never_secret(value) || (is_harmless_edit && is_words(value))
        };
        if !text.split_whitespace().all(is_plain) {
            *text = masked(text);
        }
    }
}

/// Masks what `after` no longer has. That holds a secret which only its value gives away, so `before` may hold its
/// predecessor.
pub fn mask_replaced(before: &mut Json, mut after: Json) {
    if before.is_number() {
        *before = MASK.into();
    }
    let later: Vec<&str> = texts(&mut after).into_iter().map(|text| text.as_str()).collect();
    for text in texts(before) {
        let name = named(text).map(|(name, _)| name);
        let is_plain_flag =
            |other: &&str| named(other).is_some_and(|(own, value)| Some(own) == name && !value.contains(MASK));
        if later.contains(&text.as_str()) || later.iter().any(is_plain_flag) {
            continue;
        }
        let is_alike = |other: &&&str| **other != MASK && behind_mask(text, other).is_some();
        *text = later.iter().find(is_alike).map_or_else(|| masked(text), |other| (*other).to_owned());
    }
}

/// What `plain` has where `masked` has its mask.
pub fn behind_mask<'a>(plain: &'a str, masked: &str) -> Option<&'a str> {
    let (start, end) = (masked.split_once(MASK)?.0, masked.rsplit_once(MASK)?.1);
    plain.strip_prefix(start)?.strip_suffix(end)
}

fn masked(text: &str) -> String {
    named(text).map_or(MASK.to_owned(), |(name, _)| format!("{name}={MASK}"))
}

pub fn texts(value: &mut Json) -> Vec<&mut String> {
    match value {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter_mut().flat_map(texts).collect(),
        Json::Object(entries) => entries.values_mut().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

fn named(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, _)| name.starts_with('-') && is_words(name))
}

fn is_never_secret(text: &str) -> bool {
    let digits = text.trim_end_matches(|unit| "bgkmstBGKMi".contains(unit));
    let is_figure = text.len() <= MAX_FIGURE_CHARS && digits.chars().all(|next| "0123456789.-".contains(next));
    let is_flag = text.starts_with('-') && is_words(text);
    let is_place = ["s3://", "hdfs:/", "{{"].iter().any(|start| text.starts_with(start)) && !text.contains(['?', '@']);
    is_figure || is_flag || is_place || text.starts_with(digest::LABEL) || ["true", "false", MASK].contains(&text)
}

/// A log is full of such text for reasons of its own: `600`, `fast`, `/usr/bin/python3`.
pub fn is_ordinary(text: &str) -> bool {
    let is_path = text.starts_with('/') && text.split('/').count() > 2 && !may_be_base64(text);
    is_never_secret(text)
        || is_path
        || text.starts_with("python3")
        || (text.len() <= MAX_ORDINARY_WORD_CHARS && is_words(text))
}

fn may_be_base64(text: &str) -> bool {
    // Two in five of base64's characters are capitals. A path has one to a word, at most.
    let capitals = text.bytes().filter(u8::is_ascii_uppercase).count();
    let is_long_mixture = text.len() >= MIN_ENCODED_KEY_CHARS && capitals * 6 >= text.len();
    !text.contains(['.', '_', '-']) && (text.contains('+') || text.ends_with('=') || is_long_mixture)
}

/// Such as `Test Accuracy`, and unlike `3f-9c-4e-7b-a1`.
pub fn is_prose(text: &str) -> bool {
    let is_random = text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic());
    text.split_whitespace().all(is_words) && !is_random
}

/// Such as `gpu_hist` or `v2/2026-01-31`, and unlike `hunter2`.
fn is_words(text: &str) -> bool {
    text.split(|character| "._-/:,".contains(character)).all(|run| {
        let is_all = |kind: fn(&u8) -> bool| run.as_bytes().iter().all(kind);
        run.len() <= 2
            || (run.len() <= MAX_WORD_CHARS && (is_all(u8::is_ascii_alphabetic) || is_all(u8::is_ascii_digit)))
    })
}
