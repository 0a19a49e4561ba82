//! What `gc` found, as text.

use crate::engine::gc::{GcReport, State};
use crate::platform::gc::Owner;
use crate::util::text::layout::{hourly, wrap};
use crate::util::text::{counted, printable};

/// More places than this are counted, and only JSON names them.
const MAX_PLACES_NAMED: usize = 6;

impl GcReport {
    pub fn text(&self) -> String {
        let mut text = String::new();
        for items in self.resources.chunk_by(|one, next| one.stack == next.stack) {
            let Owner { name, environment, store, mark } = &items[0].stack;
            let environment = environment.as_ref().map(|name| format!(".{name}")).unwrap_or_default();
            let (name, store) = (name.as_ref().unwrap_or(mark), store.as_deref().unwrap_or("an unknown store"));
            text += &printable(&format!("{name}{environment}, in {store}"));
            text += "\n";
            for item in items {
                let lead = if item.state == State::Stays { "  stays    " } else { "  expired  " };
                let price = item.hourly_usd.map(|usd| format!(", at {}", hourly(Some(usd)))).unwrap_or_default();
                text += &wrap(lead, &format!("{}{price}: {}", item.subject(), item.reason));
            }
            text += "\n";
        }
        match self.looked_in.len() {
            0 => {}
            1..=MAX_PLACES_NAMED => text += &wrap("Looked in ", &format!("{}.", self.looked_in.join(", "))),
            count => text += &format!("Looked in {}.\n", counted(count, "place")),
        }
        text.extend(self.skipped.iter().map(|why| wrap("", &format!("Left out {why}"))));
        text
    }

    pub fn conclusion(&self, was_asked_to_delete: bool) -> String {
        let [stays, expired, removed] = [State::Stays, State::Expired, State::Removed].map(|state| self.count(state));
        let counts = match was_asked_to_delete {
            _ if self.resources.is_empty() => "Found nothing of gpuplan's.".to_owned(),
            true if expired > 0 => format!("Removed: {removed}. Expired and left: {expired}. Staying: {stays}."),
            true => format!("Removed: {removed}. Staying: {stays}."),
            false if expired > 0 => format!("Expired: {expired}, which --delete removes. Staying: {stays}."),
            false => format!("Nothing has expired. Staying: {stays}."),
        };
        wrap("", &if self.unread.is_empty() { counts } else { format!("{counts} Not everything could be read.") })
    }
}
