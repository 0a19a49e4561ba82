//! Finds secrets in text by their surroundings: `password=…`, `--token …`, `"api_key": "…"`, `//user:…@host`.

use std::ops::Range;

use super::MASK;
use super::names::{ends_in_secret, is_in_name, is_secret_name};

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// Whoever has the rest of such a URL may post to it.
const WEBHOOKS: [&str; 5] = [
    "hooks.slack.com/services/",
    "hooks.slack.com/triggers/",
    "hooks.slack.com/workflows/",
    "discord.com/api/webhooks/",
    ".webhook.office.com/webhookb2/",
];
/// How services start their tokens, so that a leaked one can be told.
const TOKEN_PREFIXES: [&str; 7] = ["ghp_", "ghs_", "github_pat_", "glpat-", "hf_", "xoxb-", "xoxp-"];
const MIN_TOKEN_CHARS: usize = 24;
const MAX_ADDRESS_CHARS: usize = 1024;

/// How far an unquoted secret goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The text is one argument or setting, so in `password=a b` all the rest is secret.
    Value,
    Word,
    /// The text is a file of settings, so `password: a b` that starts a line is one too.
    File,
}

pub fn is_worth_hiding(value: &str) -> bool {
    let is_reference = value.starts_with("{{") && value.ends_with("}}");
    // gpuplan's own advice says `--var NAME=VALUE`.
    !is_reference
        && !matches!(value.trim_end_matches([',', '}']), "true" | "false" | "VALUE")
        && !matches!(value, "" | MASK)
}

/// Where the secrets are, in order and without overlap.
pub fn ranges(text: &str, reach: Reach) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(start) = text[at..].find(is_in_name).map(|offset| at + offset) {
        let end = text[start..].find(|character| !is_in_name(character)).map_or(text.len(), |length| start + length);
        let (name, rest) = (&text[start..end], &text[end..]);
        let before = text[..start].trim_end_matches([' ', '\t']);
        let after_name = match rest.strip_prefix(':') {
            _ if rest.starts_with("://") => url_credentials(name, rest).or_else(|| webhook(rest)),
            Some(_)
                if reach == Reach::File && (before.is_empty() || before.ends_with('\n')) && is_secret_name(name) =>
            {
                Some(1..rest.find('\n').unwrap_or(rest.len()))
            }
            // Further along, a colon is an ARN's, an image's or a parameter's.
            Some(value) if !value.starts_with([' ', '\t', '\r', '\n', ':']) && !text[..start].ends_with([':', '/']) => {
                after_colon(name, value, start == 0 && reach == Reach::Value)
                    .map(|range| range.start + 1..range.end + 1)
            }
            // The default of a variable that is declared a secret.
            _ if reach == Reach::File && name == "default" => value_after("secret", rest, false),
            _ => value_after(name, rest, start == 0 && reach == Reach::Value),
        };
        let after_name = after_name.map(|range| end + range.start..end + range.end);
        let secret = after_name.or_else(|| is_token(name).then_some(start..end));
        at = secret.as_ref().map_or(end, |range| range.end);
        found.extend(secret.filter(|range| is_worth_hiding(&text[range.clone()])));
    }
    found
}

/// `rest` starts with `://`.
fn url_credentials(scheme: &str, rest: &str) -> Option<Range<usize>> {
    let start = "://".len();
    let address = rest[start..].split(|character: char| character.is_whitespace() || character == '"').next()?;
    let authority = address.split('/').next()?;
    match authority.split_once(':') {
        // A password may hold a `/`, as AWS's secret keys do.
        Some((user, after))
            if after.parse::<u16>().is_err() && !user.starts_with('[') && address.rfind('@')? > user.len() =>
        {
            Some(start + user.len() + 1..start + address.rfind('@')?)
        }
        // On the web a lone user is a token. In `abfss://container@account` it is not.
        _ => scheme.to_lowercase().starts_with("http").then_some(start..start + authority.rfind('@')?),
    }
}

fn webhook(rest: &str) -> Option<Range<usize>> {
    let address = first_word(rest);
    let start = WEBHOOKS.iter().find_map(|path| Some(address.find(path)? + path.len()))?;
    Some(start..address.len())
}

/// `password:…`, `jdbc:oracle:thin:user/…@host`, and `user:…@tcp(host)` or `user:…@host:3306`.
fn after_colon(name: &str, rest: &str, takes_all: bool) -> Option<Range<usize>> {
    if ends_in_secret(name) {
        return extent(rest, rest, takes_all);
    }
    let (login, host) = first_word(rest).rsplit_once('@')?;
    if name == "jdbc" {
        let user = login.strip_prefix("oracle:")?.split_once('/')?.0;
        return Some("oracle:".len() + user.len() + 1..login.len());
    }
    let port = host.split('/').next()?.split_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    let is_server = host.starts_with("tcp(") || host.starts_with("unix(") || (port.is_some() && !login.contains(':'));
    is_server.then_some(0..login.len())
}

fn is_token(word: &str) -> bool {
    let is_random =
        |rest: &str| rest.split(['_', '-', '.']).any(|run| run.len() >= MIN_TOKEN_CHARS / 2 && has_digit(run));
    word.len() >= MIN_TOKEN_CHARS && TOKEN_PREFIXES.iter().filter_map(|start| word.strip_prefix(start)).any(is_random)
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

fn first_word(text: &str) -> &str {
    let text = &text[..text.floor_char_boundary(MAX_ADDRESS_CHARS)];
    text.split(|character: char| character.is_whitespace() || QUOTES.contains(&character)).next().unwrap_or_default()
}

fn value_after(name: &str, rest: &str, takes_all: bool) -> Option<Range<usize>> {
    let unquoted = rest.trim_start_matches(['\\', '"', '\'']);
    let (is_quoted, is_flag) = (unquoted.len() < rest.len(), name.starts_with('-'));
    let spaced = unquoted.trim_start_matches(' ');
    let value = match spaced.chars().next()? {
        '=' => &spaced[1..],
        // Any other colon may be an ARN's, or a sentence's.
        ':' if is_quoted || (takes_all && spaced.starts_with(": ")) => &spaced[1..],
        ',' if is_flag && is_quoted => &spaced[1..],
        first if is_flag && first != '-' && spaced.len() < unquoted.len() => spaced,
        _ => return None,
    };
    is_secret_name(name).then(|| extent(rest, value.trim_start(), takes_all))?
}

/// Where in `rest` the secret is that `value`, the end of `rest`, starts with.
fn extent(rest: &str, value: &str, takes_all: bool) -> Option<Range<usize>> {
    let opened = value.trim_start_matches('\\');
    let (value, length) = match opened.chars().next().filter(|first| QUOTES.contains(first)) {
        _ if takes_all => (value, None),
        Some(quote) => {
            let inside = opened.trim_start_matches(quote);
            let is_empty = opened.len() - inside.len() == 2;
            (inside, if is_empty { Some(0) } else { closing(inside, quote) })
        }
        // A table, such as a reference to a secret, speaks for itself.
        None if value.starts_with("{ ") => return None,
        None => (value, value.find(|next: char| next.is_whitespace() || "&;\"`".contains(next))),
    };
    let start = rest.len() - value.len();
    Some(start..start + length.unwrap_or(value.len()))
}

fn closing(inside: &str, quote: char) -> Option<usize> {
    inside.match_indices(quote).map(|(index, _)| index).find(|&index| !inside[..index].ends_with('\\'))
}

pub fn mask(text: &str, reach: Reach) -> String {
    replace(text, reach, |_| MASK.to_owned())
}

/// Masks a file's text, and leaves every other byte in its place.
pub fn mask_in_place(source: &str) -> String {
    replace(source, Reach::File, stars)
}

pub fn stars(secret: &str) -> String {
    secret.bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' }).collect()
}

fn replace(text: &str, reach: Reach, with: impl Fn(&str) -> String) -> String {
    let mut masked = text.to_owned();
    for range in ranges(text, reach).into_iter().rev() {
        masked.replace_range(range.clone(), &with(&text[range]));
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_by_their_surroundings() {
        for (text, masked) in [
            ("--db-password=a b;c", "--db-password=***"),
            ("-Dx=1 -Djavax.net.ssl.keyStorePassword=é -Dy=2", "-Dx=1 -Djavax.net.ssl.keyStorePassword=*** -Dy=2"),
            ("run --token abc --fast", "run --token *** --fast"),
            (
                "jdbc:postgresql://db/x?user=a&password=b&ssl=true",
                "jdbc:postgresql://db/x?user=a&password=***&ssl=true",
            ),
            ("postgres://me:p@ss@db:5432/x", "postgres://me:***@db:5432/x"),
            ("s3a://AKIA:ab/cd+e@bucket/x", "s3a://AKIA:***@bucket/x"),
            ("postgres://me:p@ss/word@db/x", "postgres://me:***@db/x"),
            ("https://ghp_abc@example.com:8443/x", "https://***@example.com:8443/x"),
            ("https://ghp_abc@example.com/x", "https://***@example.com/x"),
            (r#"{"apiKey": "a \" b", "n": 1}"#, r#"{"apiKey": "***", "n": 1}"#),
            ("Authorization: Bearer abc", "Authorization: ***"),
            ("spark.hadoop.fs.s3a.secret.key=a/b", "spark.hadoop.fs.s3a.secret.key=***"),
            ("jdbc:oracle:thin:scott/t@g/er@db:1521/x", "jdbc:oracle:thin:scott/***@db:1521/x"),
            ("--url=jdbc:oracle:oci:scott/tiger@//db/x", "--url=jdbc:oracle:oci:scott/***@//db/x"),
            ("--wandb-key=a", "--wandb-key=***"),
            ("--secrets=a,b", "--secrets=***"),
            ("password:a b", "password:***"),
            ("{user:'a',password:'b c'}", "{user:'a',password:'***'}"),
            ("--login=user:a,db_password:b c", "--login=user:a,db_password:*** c"),
            ("https://hooks.slack.com/services/T0/B0/abc", "https://hooks.slack.com/services/***"),
            ("user:a:b@tcp(db:3306)/x", "user:***@tcp(db:3306)/x"),
            ("--dsn=user:abc@db:3306/x", "--dsn=user:***@db:3306/x"),
            ("spark.kafka.basic.auth.user.info=u:a", "spark.kafka.basic.auth.user.info=***"),
            ("--with=hf_0123456789abcdefghijklmn", "--with=***"),
        ] {
            assert_eq!(mask(text, Reach::Value), masked);
        }
    }

    #[test]
    fn what_only_resembles_a_secret_is_left() {
        for text in [
            "--max-tokens=5",
            "--tokenizer bert",
            "fs.s3a.aws.credentials.provider=com.example.Provider",
            "arn:aws:secretsmanager:us-east-1:123456789012:secret:db",
            "abfss://container@account.dfs.core.windows.net/x",
            "https://example.com:8443/@team/x",
            "--password-file=/run/password",
            "--use-token --fast",
            "password=",
            "--partition-key=date",
            "--sort-key=a --primary-key=b --key=c",
            "spark.kubernetes.container.image.pullSecrets=registry",
            "spark.kubernetes.driver.secrets.db=/etc/db",
            "jdbc:oracle:thin:@//db:1521/x",
            "acme/token:1.0",
            "trainer:1.0@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
            "token-service:8200",
            "Token::new",
            "arn:aws:sts::123456789012:assumed-role/ml/ann@example.com",
            "hf_datasets_cache_for_experiment_2",
        ] {
            assert_eq!(mask(text, Reach::Value), text);
        }
    }

    #[test]
    fn a_blotted_file_keeps_its_offsets() {
        let source = "password = 'größe'\nargs = [\"--token\",\n  \"abc\"]\nsecret = \"\"\nx = \"y\"";
        assert_eq!(
            mask_in_place(source),
            "password = '*******'\nargs = [\"--token\",\n  \"***\"]\nsecret = \"\"\nx = \"y\""
        );
        assert_eq!(mask_in_place("a: b\n  db_password: c d\n"), "a: b\n  db_password:****\n");
        assert_eq!(mask_in_place("a = { secret = true, default = 'b' "), "a = { secret = true, default = '*' ");
    }
}
