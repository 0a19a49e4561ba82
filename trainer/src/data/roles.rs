//! What the user said that the columns are for.

use crate::error::{Error, Result, quoted};
use crate::input::Table;
use crate::objective::Objective;

/// Each is as the flag of `train` gives it.
#[derive(Debug, Clone, Copy, Default)]
#[expect(missing_docs, reason = "the flags' help describes them")]
pub struct Roles<'a> {
    pub label: &'a str,
    pub weight: Option<&'a str>,
    pub group: Option<&'a str>,
    /// Empty for every column that has no other role.
    pub features: &'a [String],
    pub exclude: &'a [String],
    pub text: &'a [String],
    pub positive_class: Option<&'a str>,
    pub skips_unlabelled: bool,
}

/// What does not go with the objective, each with the name of its field. `is_split` says that rows are held out by lot.
pub fn check_roles(roles: Roles<'_>, objective: &str, is_split: bool) -> Vec<(&'static str, Error)> {
    let Some(objective) = Objective::named(objective) else { return Vec::new() };
    let (name, mut problems) = (objective.name(), Vec::new());
    if objective.ranks() && roles.group.is_none() {
        problems.push((
            "objective",
            Error::new(format!("{name} needs each row's query")).help("name its column with --group"),
        ));
    } else if !objective.ranks() && roles.group.is_some() && !is_split {
        let help = "it is for the rank: objectives, and keeps rows together in --tune, --folds or a share of --holdout";
        problems.push(("group", Error::new(format!("--group has no effect with {name}")).help(help)));
    }
    if roles.positive_class.is_some() && objective != Objective::Logistic {
        let help = "remove it, or set the objective to binary:logistic";
        problems.push(("positive_class", Error::new(format!("--positive-class has no effect with {name}")).help(help)));
    }
    problems
}

impl Roles<'_> {
    /// The names by which a header is known.
    pub fn expected(&self) -> Vec<String> {
        [self.label.to_owned()].into_iter().chain(self.features.iter().chain(self.exclude).cloned()).collect()
    }

    /// The columns that may give features, in the order given, or else in the table's.
    pub(crate) fn features_in(&self, table: &Table) -> Result<Vec<String>> {
        let targets = [(Some(self.label), "--label"), (self.weight, "--weight"), (self.group, "--group")];
        for (name, flag) in targets {
            name.iter().try_for_each(|name| table.require(name, &format!("which {flag} names")))?;
        }
        let [features, exclude, text] = [self.features, self.exclude, self.text].map(|names| table.expand(names));
        for (names, flag) in [(&features, "--feature"), (&exclude, "--exclude"), (&text, "--text")] {
            names.iter().try_for_each(|name| table.require(name, &format!("which {flag} names")))?;
        }
        let mut taken = foldhash::HashSet::default();
        let mut named = targets.iter().filter_map(|(name, _)| *name).chain(features.iter().map(String::as_str));
        let excluded_feature = exclude.iter().find(|name| features.contains(name)).map(String::as_str);
        if let Some(name) = named.find(|&name| !taken.insert(name)).or(excluded_feature) {
            return Err(Error::new(format!("the column {} is named twice", quoted(name)))
                .help("give it to only one of --label, --weight, --group, --feature and --exclude"));
        }
        if !features.is_empty() {
            return Ok(features.clone());
        }
        let is_free = |name: &&String| !taken.contains(name.as_str()) && !exclude.contains(name);
        let features: Vec<String> = table.columns().iter().filter(is_free).cloned().collect();
        if features.is_empty() {
            return Err(Error::new(format!("{table} has no column left to use as a feature")).help(
                "a model needs one besides the label; fields are separated by commas, semicolons, tabs or bars",
            ));
        }
        Ok(features)
    }
}
