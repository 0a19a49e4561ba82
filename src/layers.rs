//! Which modules may use which. `docs/architecture.md` says what each does.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

/// From the top. A module uses only those in later rows, and those in its own row if that is [`CORE`].
const LAYERS: [&[&str]; 14] = [
    &["cli"],
    &["doctor", "import", "report", "starter"],
    &["clients"],
    &["engine", "logs"],
    &["failure"],
    CORE,
    &["artifact", "interrupts"],
    &["blueprint", "stack"],
    &["attempt_id", "diagnostic", "store"],
    &["masking"],
    &["catalogue", "inspect"],
    &["aws_error", "bars", "bounded", "clock"],
    &["digest", "machine", "quantity"],
    &["retry", "text"],
];
/// These still use one another. Take modules out of here, and add none.
const CORE: &[&str] = &[
    "activity",
    "check",
    "cost",
    "desired",
    "executor",
    "gc",
    "job",
    "observe",
    "plan",
    "platform",
    "policy",
    "principal",
    "results",
    "run",
    "secrets",
    "sizing",
    "stranded",
    "tables",
    "world",
];
/// Tests may use anything.
const TEST_FILES: [&str; 5] = ["simulation", "layers", "tests", "fuzz", "examples"];

/// Each file's top-level module, its path, and its code without comments and tests.
fn sources() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|found| found.unwrap().into_path());
    let read = |file: std::path::PathBuf| {
        let path = file.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?.to_owned();
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("\nmod tests {").next()?.lines().filter(|line| !line.trim().starts_with("//"));
        let is_product = !path.split('/').any(|part| TEST_FILES.contains(&part)) && !["lib", "main"].contains(&&*path);
        is_product.then(|| (path.split('/').next().unwrap().to_owned(), path.clone(), Vec::from_iter(code).join("\n")))
    };
    files.filter_map(read).collect()
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let layer = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    let path = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let (mut modules, mut wrong) = (BTreeSet::new(), BTreeSet::new());
    for (module, file, code) in sources() {
        let is_core = |other: &str| CORE.contains(&other);
        let may_use = |used: &str| used == module || layer(used) > layer(&module) || is_core(used) && is_core(&module);
        let used = path.captures_iter(&code).map(|found| found[1].to_owned());
        wrong.extend(used.filter(|used| !may_use(used)).map(|used| format!("{file} uses {used}")));
        modules.insert(module);
    }
    assert_eq!(wrong, BTreeSet::new());
    assert_eq!(modules, LAYERS.concat().into_iter().map(str::to_owned).collect());
}

#[test]
fn only_the_clients_name_an_sdk_and_only_the_commands_print() {
    for (pattern, owner) in [
        (r"\b(aws_(config|credential_types|sdk_\w+|smithy_\w+)|kube|reqwest)::", "clients"),
        (r"\b(e?println!|(io|anstream)::(\{.*)?\b(stdout|stderr)\b|env::args)", "cli"),
    ] {
        let pattern = Regex::new(pattern).unwrap();
        let users = sources().into_iter().filter(|(_, _, code)| pattern.is_match(code)).map(|(module, ..)| module);
        assert_eq!(BTreeSet::from_iter(users), BTreeSet::from([owner.to_owned()]), "{pattern}");
    }
}
