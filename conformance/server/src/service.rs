//! One request, from its body to its documents.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use logitmus_common::prompted::{self, Role, VOCAB_SIZE};
use logitmus_protocol::json::{convert, parse};
use logitmus_protocol::request::Draft;
use logitmus_protocol::{Backend, Profile, Request};
use serde_json::Value;

use crate::body::{Body, Failure};
use crate::bugs::{Bug, Injected};
use crate::message::Message;
use crate::{choices, documents};

/// The name under which the test model is listed. A request may give any.
pub const MODEL: &str = "logitmus-test-model";

pub struct Service {
    backend: Mutex<Box<dyn Backend + Send>>,
    profile: Profile,
    injected: Injected,
    draft: Option<Draft>,
    requests: AtomicU32,
}

pub(crate) enum Completion {
    Whole(Value),
    Stream(Vec<Value>),
}

impl Service {
    /// `profile` is the backend's own, and also has the choices of what an output shows.
    pub fn new(backend: Box<dyn Backend + Send>, profile: Profile) -> Self {
        Self {
            backend: Mutex::new(backend),
            profile,
            injected: Injected::default(),
            draft: None,
            requests: AtomicU32::new(0),
        }
    }

    pub fn with_bug(self, bug: &'static Bug) -> Self {
        Self { injected: Injected::new(bug), ..self }
    }

    /// The backend speculates with the test model's draft model, so many tokens at a time.
    pub fn with_drafts(self, length: usize) -> Self {
        Self { draft: Some(Draft::new(prompted::model(Role::Draft, VOCAB_SIZE), length)), ..self }
    }

    pub(crate) fn complete(&self, is_chat: bool, bytes: &[u8]) -> Result<Completion, Failure> {
        let text = str::from_utf8(bytes).map_err(|cause| Failure::new(400, cause))?;
        let document = parse(text).map_err(|cause| Failure::new(400, cause))?;
        let mut body = Body { is_chat, ..convert(&document).map_err(|misfit| Failure::new(400, misfit))? };
        body.check()?;
        let number = self.requests.fetch_add(1, Ordering::Relaxed);

        self.injected.alter_body(&mut body);
        let mut choices = choices::of(&body, &self.profile, number, |mut request| {
            if let Request::Generate(request) = &mut request {
                request.draft.clone_from(&self.draft);
            }
            self.backend.lock().unwrap_or_else(PoisonError::into_inner).call(&request)
        })?;
        self.injected.alter_choices(&body, &mut choices);
        for choice in &mut choices {
            choice.message = Message::of(&body, choice);
            choice.message.iter_mut().for_each(|message| self.injected.alter_message(&body, message));
        }
        let mut documents = documents::of(&body, number, &choices);
        self.injected.alter_documents(&mut documents);
        Ok(if body.streams() {
            Completion::Stream(documents)
        } else {
            Completion::Whole(documents.remove(0))
        })
    }
}
