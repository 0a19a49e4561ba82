//! A mistyped command line may have a secret in it, and clap quotes what it refuses.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::model::blueprint::assigned_name;
use crate::model::masking::MASK;
use crate::model::secrets::Secrets;

pub fn masked(mut error: clap::Error) -> clap::Error {
    let is_variable = error.get(ContextKind::InvalidArg).is_some_and(|flag| flag.to_string().starts_with("--var "));
    let quoted = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    let Some(ContextValue::String(word)) = error.get(quoted) else { return error };
    let shown = match assigned_name(word) {
        _ if word.is_empty() => return error,
        Some(start) if is_variable || quoted != ContextKind::InvalidValue => format!("{start}{MASK}"),
        None if is_variable || follows_an_equals_sign(word) => MASK.to_owned(),
        _ => Secrets::default().mask_prose(word),
    };
    error.insert(quoted, ContextValue::String(shown));
    error
}

/// As in `--var password= hunter2`.
fn follows_an_equals_sign(word: &str) -> bool {
    let arguments = Vec::from_iter(std::env::args_os());
    arguments.windows(2).any(|pair| pair[0].as_encoded_bytes().ends_with(b"=") && pair[1] == word)
}
