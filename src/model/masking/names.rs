//! The names that say that a value is a secret.

const ENDINGS: [&str; 11] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "credentials",
    "authorization",
    "signature",
    "apikey",
];
const WORDS: [&str; 3] = ["pass", "sig", "sas"];
/// Within a name these are mostly a table of secrets' names, as in `spark.kubernetes.driver.secrets.NAME`.
const LAST_WORDS: [&str; 2] = ["secrets", "passwords"];
/// Most keys are a table's, such as a partition key, so the secret ones are listed: by their use, or by their service.
const KINDS_OF_KEY: [&str; 24] = [
    "api",
    "access",
    "secret",
    "private",
    "account",
    "encryption",
    "license",
    "auth",
    "signing",
    "shared",
    "consumer",
    "subscription",
    "hmac",
    "wandb",
    "comet",
    "neptune",
    "mlflow",
    "hf",
    "huggingface",
    "kaggle",
    "openai",
    "anthropic",
    "datadog",
    "stripe",
];
/// A name that ends so says where a secret is, or how it is used.
const HARMLESS_LAST_WORDS: [&str; 16] = [
    "provider", "file", "path", "name", "arn", "id", "class", "enabled", "type", "endpoint", "interval", "column",
    "count", "limit", "size", "length",
];
const ABOUT_PASSWORDS: [&str; 19] = [
    "col",
    "cols",
    "field",
    "iterations",
    "rounds",
    "policy",
    "env",
    "var",
    "mode",
    "format",
    "min",
    "max",
    "len",
    "timeout",
    "ttl",
    "attempts",
    "retries",
    "age",
    "days",
];

pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let is_harmless = words.last().is_some_and(|last| HARMLESS_LAST_WORDS.contains(&last.as_str()));
    !is_harmless && (ends_in_secret(name) || (1..words.len()).any(|end| says_secret(&words[..end])))
}

/// Of `db_password`, and not of `token-service`.
pub fn ends_in_secret(name: &str) -> bool {
    let words = words(name);
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [.., "pull", "secrets"] => false,
        // Kafka's schema registry takes `USER:PASSWORD` so.
        [.., "auth", "user", "info"] => true,
        [.., last] if LAST_WORDS.contains(&last) => true,
        _ => says_secret(&words),
    }
}

/// Of `db_password_ro`, and not of `password_col`. Unlike a token, a password may well be a short word or a figure.
pub fn names_password(name: &str) -> bool {
    let words = words(name);
    let is_password = |word: &String| ["password", "passwd", "passphrase"].iter().any(|ending| word.ends_with(ending));
    words.iter().any(is_password) && !words.last().is_some_and(|last| ABOUT_PASSWORDS.contains(&last.as_str()))
}

/// Whether the last of these words, or the last two, name a secret.
fn says_secret(words: &[String]) -> bool {
    let is_kind = |word: &str| KINDS_OF_KEY.contains(&word);
    match words {
        [.., kind, last] if last == "key" => is_kind(kind),
        [.., last] => {
            WORDS.contains(&last.as_str())
                || ENDINGS.iter().any(|ending| last.ends_with(ending))
                || last.strip_suffix("key").is_some_and(is_kind)
        }
        [] => false,
    }
}

pub fn is_secret_flag(argument: &str) -> bool {
    argument.starts_with('-') && argument.chars().all(is_in_name) && is_secret_name(argument)
}

/// Of `dotted.names`, `snake_case` and `camelCase` alike, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, character) in " ".chars().chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_ascii_lowercase() && character.is_ascii_uppercase()).then_some(' '));
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

pub fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}
