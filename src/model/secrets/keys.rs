//! A run key is a digest of a job's settings. Whoever knows all of them but a weak secret can find that by trying, so a
//! plan shows no part of such a key, nor a digest of it. Nor does it show salted names: a job's first is drawn anew by
//! each command.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::MASK;

/// An attempt's name, its Kubernetes objects' and its folder of checkpoints. A job may add to the name of its
/// output. The group is what stays.
static RUN_KEYS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"(\d-)[0-9a-f]{16}\b",
        r"(outputs/[^/]+/\d+-)[0-9a-f]{16}",
        r"(-[0-9a-f]{6}-\d+-)[0-9a-f]{8}\b",
        r"(checkpoints/)[0-9a-f]{32}\b",
    ]
    .map(compiled)
});

static DIGESTS: LazyLock<Regex> = LazyLock::new(|| compiled(r"\b([0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{64})\b"));

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

pub fn mask_run_keys(text: &str) -> String {
    let replacement = format!("${{1}}{MASK}");
    RUN_KEYS.iter().fold(text.to_owned(), |text, key| key.replace_all(&text, &replacement).into_owned())
}

/// For what is sent, where a script is named by its digest and a hold by those of the attempts that it waits for.
pub fn mask_digests(text: &str) -> String {
    DIGESTS.replace_all(text, MASK).into_owned()
}
