//! Shows the compute that a blueprint has left behind, with the command that ends it.

use std::time::Duration;

use anyhow::Result;

use super::input::Checked;
use crate::model::compute::{Relation, Stranded};
use crate::model::diagnostic::{Code, Diagnostic, Unchecked};
use crate::model::stack::Stack;
use crate::platform::stranded::{Origin, Search};
use crate::platform::{Compute, World, is_transient};
use crate::util::text::layout::{hourly, wrap};
use crate::util::text::printable;
use crate::util::unread::Unread;

/// Other stacks must not hold up the command that ends this one's compute.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct StrandedCompute {
    pub compute: Vec<Stranded>,
    /// Why there may be more.
    pub unchecked: Option<Unchecked>,
    /// Why another search may find more. A refusal would only be repeated.
    pub unanswered: Option<String>,
}

impl Checked {
    /// Lets a later command find this stack, whatever the blueprint calls itself by then.
    pub async fn record_origin(&self, world: &World) -> Result<()> {
        if self.target.teardown().is_some() { self.origin().record(world).await } else { Ok(()) }
    }

    fn origin(&self) -> Origin {
        Origin::of(&self.input.blueprint, &self.loaded)
    }

    /// The blueprint only says how to reach the platform and the store.
    pub fn command_to_destroy(&self, stack: &Stack) -> String {
        let root = printable(&stack.root().to_string());
        format!(
            "{} --stack {}",
            self.input.command("destroy"),
            shlex::try_quote(&root).expect("a NUL has been escaped")
        )
    }
}

impl StrandedCompute {
    /// A namesake matters only to a stack that has no compute, which is what a forgotten `--var` gives.
    pub async fn find(checked: &Checked, world: &World, observed: &Compute, has_compute: bool) -> Self {
        let command = &|stack: &Stack| checked.command_to_destroy(stack);
        let search = Search { world, loaded: &checked.loaded, origin: checked.origin(), command };
        let (mut compute, mut unread) = (Vec::new(), Unread::default());
        let find = Box::pin(observed.find_stranded(&search, checked.located_target(), &mut compute, &mut unread));
        let unanswered = match tokio::time::timeout(SEARCH_TIMEOUT, find).await {
            Ok(()) => unread.0.iter().find(|error| is_transient(error)).map(|error| format!("{error:#}")),
            Err(_) => Some(format!("no answer came within {} seconds", SEARCH_TIMEOUT.as_secs())),
        };
        compute.retain(|old| old.relation != Relation::Namesake || !has_compute);
        let unchecked = unread.messages().chain(unanswered.clone()).next().map(|why| Unchecked {
            code: "other-stack",
            reason: format!("whether the blueprint has left compute running under another name: {why}"),
        });
        Self { compute, unchecked, unanswered }
    }

    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        self.compute.iter().map(|old| Diagnostic::warning(Code::OtherStack, explain(old), advise(old)).at(old.key))
    }

    /// A paragraph for each. No command is broken over lines.
    pub fn text(&self) -> String {
        let paragraph = |old| format!("\n{}  {}\n", wrap("warning: ", &explain(old)), printable(&advise(old)));
        self.compute.iter().map(paragraph).collect()
    }
}

fn explain(old: &Stranded) -> String {
    let stack = old.stack.root();
    let why = match old.relation {
        Relation::Former if old.key.ends_with("cluster_id") => {
            "this stack created it, and leaves it alone while it is `cluster_id`".to_owned()
        }
        Relation::Former => format!("it is of the stack {stack}, which this blueprint no longer names"),
        Relation::Unknown => format!("it is of the stack {stack}, which this blueprint may have named before"),
        Relation::Namesake => format!("it is of the stack {stack}, which has this name and another store"),
    };
    format!("{}, at {}: {why}", old.compute.describe(), hourly(old.compute.hourly_usd))
}

fn advise(old: &Stranded) -> String {
    let condition = if old.relation == Relation::Former {
        "unless a colleague uses it, to end it"
    } else {
        "if it is yours, to end it"
    };
    format!("{condition}: {}", old.command)
}
