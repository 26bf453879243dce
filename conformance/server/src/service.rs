//! One request, from its body to its documents.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use logitmus_protocol::json::{convert, parse};
use logitmus_protocol::{Backend, Profile};
use serde_json::Value;

use crate::body::{Body, Failure};
use crate::bugs::{Bug, Injected};
use crate::{choices, documents};

/// The name under which the test model is listed. A request may give any.
pub const MODEL: &str = "logitmus-test-model";

pub struct Service {
    backend: Mutex<Box<dyn Backend + Send>>,
    profile: Profile,
    injected: Injected,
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
            requests: AtomicU32::new(0),
        }
    }

    pub fn with_bug(self, bug: &'static Bug) -> Self {
        Self { injected: Injected::new(bug), ..self }
    }

    pub(crate) fn complete(&self, is_chat: bool, bytes: &[u8]) -> Result<Completion, Failure> {
        let text = str::from_utf8(bytes).map_err(|cause| Failure::new(400, cause))?;
        let document = parse(text).map_err(|cause| Failure::new(400, cause))?;
        let mut body = Body { is_chat, ..convert(&document).map_err(|misfit| Failure::new(400, misfit))? };
        body.check()?;
        let number = self.requests.fetch_add(1, Ordering::Relaxed);

        self.injected.alter_body(&mut body);
        let mut choices = choices::of(&body, &self.profile, number, |request| {
            self.backend.lock().unwrap_or_else(PoisonError::into_inner).call(request)
        })?;
        self.injected.alter_choices(&body, &mut choices);
        let mut documents = documents::of(&body, number, &choices);
        self.injected.alter_documents(&mut documents);
        Ok(if body.streams() {
            Completion::Stream(documents)
        } else {
            Completion::Whole(documents.remove(0))
        })
    }
}
