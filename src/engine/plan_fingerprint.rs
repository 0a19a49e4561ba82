//! Boils a plan down to what must not move before it is applied.
//!
//! Left out is whatever changes by itself and decides nothing: prices, free capacity, wording, waiting, record-keeping,
//! and the paths and context names of one machine. So are secrets, since a saved plan goes with a pull request, and a
//! weak one could be guessed from any digest that it went into.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::input::Checked;
use super::plan::Planned;
use crate::model::change::Change;
use crate::model::inputs::{Inputs, TRAINER_ADDRESS};
use crate::model::saved_plan::{Facts, PlanFingerprint};
use crate::model::secrets::{Secrets, mask_run_keys};
use crate::model::stack::Stack;
use crate::platform::{Assigned, Effect, Operation, Previewer, Target, World};
use crate::util::digest::Digest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Masking {
    On,
    /// As a plan of format 1 was digested.
    Off,
}

/// Values by name. Several may share one, and their order is of no account.
#[derive(Default)]
struct Digests(BTreeMap<String, Vec<Digest>>);

impl Digests {
    fn add(&mut self, name: impl Into<String>, mut value: Json) {
        value.sort_all_objects();
        self.0.entry(name.into()).or_default().push(Digest::of_json(&value));
    }

    fn into_facts(self) -> Facts {
        let digest = |(name, mut digests): (String, Vec<Digest>)| {
            digests.sort();
            (name, Digest::of_json(&digests).labelled())
        };
        self.0.into_iter().map(digest).collect()
    }
}

pub async fn of(
    checked: &Checked,
    place: Facts,
    preview: Previewer,
    planned: &Planned,
    masking: Masking,
) -> Result<PlanFingerprint> {
    let Planned { plan, inputs, report, .. } = planned;
    let (secrets, assigned) = (secrets(checked, masking), Assigned::default());
    let mut effects =
        Effects { digests: Digests::default(), stack: &checked.desired.stack, assigned, preview, secrets };
    for operation in plan.operations() {
        effects.add(operation).await?;
    }
    let mut inputs = inputs.clone();
    let mut attempts = plan.attempts();
    if !attempts.any(|attempt| attempt.command.program.is_ours()) {
        inputs.remove(TRAINER_ADDRESS);
    }
    Ok(PlanFingerprint {
        blueprint: blueprint(checked, masking),
        place,
        inputs,
        changes: changes(if masking == Masking::On { &report.changes } else { &plan.changes }),
        effects: effects.digests.into_facts(),
        growing: planned.growth.files.clone(),
    })
}

fn secrets(checked: &Checked, masking: Masking) -> Option<&Secrets> {
    (masking == Masking::On).then_some(&checked.desired.secrets)
}

/// Comments, layout and the other environments do not count.
pub fn blueprint(checked: &Checked, masking: Masking) -> Facts {
    let mut parts = Digests::default();
    for (key, value) in checked.loaded.settings() {
        let keys = key.keys();
        let value = secrets(checked, masking).map(|secrets| secrets.mask_setting(&key, &value)).unwrap_or(value);
        parts.add(keys[..keys.len().min(2)].join("."), json!([keys, value]));
    }
    parts.into_facts()
}

pub fn inputs(target: &Target, inputs: &Inputs) -> Facts {
    let mut facts = target.input_digests();
    for (name, input) in &inputs.artifacts {
        facts.insert(format!("artifacts.{name}"), input.digest().map_or_else(|| "unread".to_owned(), Digest::labelled));
    }

    if let Some(trainer) = inputs.trainer() {
        facts.insert(TRAINER_ADDRESS.to_owned(), trainer.digest.labelled());
    }
    facts
}

pub async fn place(checked: &Checked, world: &World) -> Result<Facts> {
    match checked.located_target() {
        Some(target) => target.place(world).await,
        None => Ok(Facts::new()),
    }
}

pub fn change_name(change: &Change) -> String {
    format!("{} {}", change.action, change.address)
}

fn changes(changes: &[Change]) -> Facts {
    let mut digests = Digests::default();
    for change in changes {
        // The blueprint and the effects settle those.
        let fields = change.fields.iter().filter(|field| !field.is_destination());
        digests.add(change_name(change), json!(Vec::from_iter(fields)));
    }
    digests.into_facts()
}

struct Effects<'a> {
    digests: Digests,
    stack: &'a Stack,
    assigned: Assigned,
    preview: Previewer,
    secrets: Option<&'a Secrets>,
}

impl Effects<'_> {
    async fn add(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Record(..)
            | Operation::Verify(..)
            | Operation::Reject(..)
            | Operation::Collect(..)
            | Operation::Choose { .. }
            | Operation::Rank(..)
            | Operation::Salt(..) => {}
            Operation::Judge(need, _) => self.note(format!("judge {}", need.at.address()), json!(need)),
            Operation::Stop { claim, .. } => {
                self.note(format!("stop {}", claim.attempt.address()), json!(claim.attempt));
            }
            Operation::Upload { address, upload } => {
                let sent = upload
                    .missing()
                    .map(|(path, file)| (path, &file.digest, upload.remote_state.files.contains_key(path)));
                let to = self.portable(&upload.destination.to_string());
                let to = self.secrets.map(|secrets| secrets.mask_values(&to)).unwrap_or(to);
                self.digests.add(
                    format!("upload {address}"),
                    json!([to, Vec::from_iter(sent), Vec::from_iter(upload.obsolete())]),
                );
            }
            Operation::Platform(operation) => {
                operation
                    .effects(&self.assigned, self.preview)
                    .await?
                    .into_iter()
                    .for_each(|effect| self.add_effect(effect));
            }
            Operation::Follow(attempt) => self.note(format!("follow {}", attempt.address()), json!(attempt)),
            Operation::Publish { attempt, to, .. } => {
                let to = (!to.is_on_disk()).then_some(to);
                self.note(format!("publish {}", attempt.address()), json!([attempt, to]));
            }
            Operation::Purge => self.digests.add("purge", Json::Null),
        }
        Ok(())
    }

    fn add_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Script { location, text, masked } => {
                let text = if self.secrets.is_some() { masked } else { text };
                self.note(format!("script {}", location.file_name()), json!([location, text]));
            }
            Effect::Request { is_redundant: true, .. } => {}
            Effect::Request { preview, .. } => {
                self.note_document(format!("{}:{}", preview.service, preview.operation), json!(preview));
            }
            Effect::Manifest { name, body } => self.note_document(format!("send {name}"), body),
            Effect::Deletion { name, uid } => self.digests.add(self.name(format!("delete {name}")), json!(uid)),
            Effect::Command { address, mut command } => {
                self.secrets.inspect(|secrets| secrets.mask_command(&mut command));
                let words = command.args.iter().chain(command.env.iter().flat_map(|(name, value)| [name, value]));
                let words: Vec<String> = words.map(|word| self.portable(word)).collect();
                self.note(format!("command of {address}"), json!([command.program, words]));
            }
        }
    }

    /// For whatever may name an attempt.
    fn note(&mut self, name: String, mut value: Json) {
        self.secrets.inspect(|secrets| secrets.mask_derived(&mut value));
        self.digests.add(self.name(name), value);
    }

    fn note_document(&mut self, name: String, mut document: Json) {
        self.secrets.inspect(|secrets| secrets.mask_document(&mut document));
        self.note(name, document);
    }

    fn name(&self, name: String) -> String {
        self.secrets.map(|_| mask_run_keys(&name)).unwrap_or(name)
    }

    /// A store on disk moves with its checkout.
    fn portable(&self, text: &str) -> String {
        let store = &self.stack.store;
        if store.is_on_disk() { text.replace(store.key(), "(the store)") } else { text.to_owned() }
    }
}
