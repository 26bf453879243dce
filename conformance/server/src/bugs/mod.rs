//! Bugs for `selftest`. Each alters what passes between two stages of the correct server, which has no switches.

/// Declares a list of bugs of one kind.
macro_rules! bugs {
    ($kind:literal: $($name:literal, $rule:ident, $description:literal, $stage:ident($alter:expr);)*) => {
        pub(super) static BUGS: &[super::Bug] = &[$(super::Bug {
            name: concat!("server-", $name),
            kind: $kind,
            rule: logitmus_protocol::Rule::$rule,
            description: $description,
            stage: super::Stage::$stage($alter),
        }),*];
    };
}

mod chat;
mod fields;
mod numbers;
mod others;
mod text;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use logitmus_protocol::Rule;
use serde_json::Value;

use crate::body::Body;
use crate::choices::Choice;
use crate::message::Message;

/// How long a request waits for others to join its batch.
const BATCH_WINDOW: Duration = Duration::from_millis(15);

pub static BUGS: LazyLock<Vec<&Bug>> = LazyLock::new(|| {
    [fields::BUGS, text::BUGS, numbers::BUGS, others::BUGS, chat::BUGS].into_iter().flatten().collect()
});

pub struct Bug {
    pub name: &'static str,
    pub kind: &'static str,
    /// The one that it breaks.
    pub rule: Rule,
    pub description: &'static str,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Body(fn(&mut Body)),
    /// The body, given that of the first request in its batch.
    InBatch(fn(&mut Body, &Body)),
    /// The body, given those of all earlier requests.
    AfterOthers(fn(&mut Body, &[Body])),
    EachChoice(fn(&Body, &mut Choice)),
    Choices(fn(&mut [Choice])),
    Message(fn(&Body, &mut Message)),
    Documents(fn(&mut Vec<Value>)),
}

#[derive(Default)]
pub(crate) struct Injected {
    stage: Option<Stage>,
    /// The batch that is forming, or all earlier requests.
    others: Mutex<Vec<Body>>,
}

impl Injected {
    pub(crate) fn new(bug: &Bug) -> Self {
        Self { stage: Some(bug.stage), ..Self::default() }
    }

    fn others(&self) -> MutexGuard<'_, Vec<Body>> {
        self.others.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn alter_body(&self, body: &mut Body) {
        match self.stage {
            Some(Stage::Body(alter)) => alter(body),
            Some(Stage::InBatch(alter)) => {
                let mut batch = self.others();
                if let Some(first) = batch.first() {
                    return alter(body, first);
                }
                batch.push(body.clone());
                drop(batch);
                thread::sleep(BATCH_WINDOW);
                self.others().clear();
            }
            Some(Stage::AfterOthers(alter)) => {
                let mut earlier = self.others();
                alter(body, &earlier);
                earlier.push(body.clone());
            }
            _ => {}
        }
    }

    pub(crate) fn alter_choices(&self, body: &Body, choices: &mut [Choice]) {
        match self.stage {
            Some(Stage::EachChoice(alter)) => choices.iter_mut().for_each(|choice| alter(body, choice)),
            Some(Stage::Choices(alter)) => alter(choices),
            _ => {}
        }
    }

    pub(crate) fn alter_message(&self, body: &Body, message: &mut Message) {
        if let Some(Stage::Message(alter)) = self.stage {
            alter(body, message);
        }
    }

    pub(crate) fn alter_documents(&self, documents: &mut Vec<Value>) {
        if let Some(Stage::Documents(alter)) = self.stage {
            alter(documents);
        }
    }
}
