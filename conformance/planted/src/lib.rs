//! A second implementation of the specification, in which one named fault at a time can be switched on.
//!
//! It is built like an inference engine: slots, a cache that is gathered by parent, a matcher that accepts and
//! rolls back, and the platform's `exp` and `ln`. From the oracle it takes the types, validation, the scripted
//! model and the recognisers of text, and no decoding.
//!
//! This crate is internal to `logitmus`, and may change in any release.
//!
//! ```
//! use logitmus_protocol::request::{BeamSearch, Row, ScriptedModel};
//! use logitmus_oracle::{Backend, Request};
//! use logitmus_planted::{Engine, Fault};
//!
//! let model = ScriptedModel::new(8, Row::Seeded { seed: 1 });
//! let search = Request::BeamSearch(BeamSearch::new(model, vec![vec![0]], 3, 6));
//! let mut faulty = Engine::with_fault(Fault::named("beam-callback-slot-history").unwrap());
//! assert_ne!(faulty.call(&search), faulty.clone().mended().call(&search));
//! ```
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod acceptance;
mod apply;
mod beam;
mod chain;
mod chance;
mod declined;
mod decoder;
mod detokenizer;
mod dialect;
mod draw;
pub mod faults;
mod generate;
mod habits;
mod language;
mod leftovers;
mod logprobs;
mod matcher;
mod numbers;
mod precision;
mod report;
mod row_languages;
mod rows;
mod schema;
mod stopping;
mod tree;
mod truncate;
mod verify;

use logitmus_protocol::{Answer, Backend, Greeting, LogitsVia, Profile, ProfileSource, Reply, Request};

use declined::Declined;

pub use faults::Fault;
pub use habits::{Habits, Summation, Ties};

#[derive(Clone, Default)]
pub struct Engine {
    profile: Profile,
    habits: Habits,
    fault: Option<&'static Fault>,
    /// How many requests it has been sent.
    calls: u64,
    /// The last of them has a seed.
    is_seeded: bool,
    left: leftovers::Leftovers,
}

impl Engine {
    /// An engine without a fault.
    pub fn lawful(profile: Profile, habits: Habits) -> Self {
        Self { profile, habits, ..Self::default() }
    }

    /// The reference profile in f32, but for the fault and whatever that declares.
    pub fn with_fault(fault: &'static Fault) -> Self {
        let mut engine = Self { fault: Some(fault), ..Self::default() };
        (fault.declares)(&mut engine);
        if let Some((_, format)) = fault.narrows {
            (engine.habits.dtypes.logits, engine.habits.dtypes.sums) = (format.declared(), format.declared());
        }
        engine
    }

    /// The same engine with its fault switched off.
    pub fn mended(self) -> Self {
        Self { fault: None, ..self }
    }

    /// The same engine, which gives no token ids where it is asked for text.
    pub fn behind_a_server(mut self) -> Self {
        self.habits.is_a_server = true;
        self
    }

    fn has(&self, fault: &'static Fault) -> bool {
        self.fault.is_some_and(|planted| std::ptr::eq(planted, fault))
    }

    /// For a count that is off by one.
    fn one_if(&self, fault: &'static Fault) -> usize {
        usize::from(self.has(fault))
    }

    /// For a buffer of fixed size: under `fault`, only the first `room` items.
    fn fitted<'a, T>(&self, fault: &'static Fault, room: usize, items: &'a [T]) -> &'a [T] {
        if self.has(fault) { &items[..items.len().min(room)] } else { items }
    }

    fn greeting(&self) -> Greeting {
        let name = self.fault.map_or("planted".into(), |fault| format!("planted {}", fault.name()));
        let mut greeting = Greeting::new(name, env!("CARGO_PKG_VERSION"), Request::OPS);
        greeting.profile = Some(ProfileSource::of(&self.profile));
        greeting.dtype = self.habits.dtypes;
        if let Some(budget) = self.habits.draw_budget {
            greeting.draw_budget = ["sample", "generate", "verify"].map(|op| (op.into(), budget)).into();
        }
        greeting.logits_via = Some(LogitsVia::Model);
        greeting
    }

    fn answer(&self, request: &Request) -> Result<Answer, Declined> {
        Ok(match &*self.as_read(request) {
            Request::Hello(_) => Answer::Hello(self.greeting()),
            Request::BeamSearch(request) => Answer::BeamSearch(self.beam_search(request)?),
            Request::DraftTree(request) => Answer::DraftTree(self.draft_tree(request)?),
            Request::Process(request) => Answer::Process(self.process(request)?),
            Request::Sample(request) => Answer::Sample(self.sample(request)?),
            Request::Generate(request) => Answer::Generate(self.generate(request)?),
            Request::Verify(request) => Answer::Verify(self.verify(request)?),
            Request::ApplyMask(request) => Answer::ApplyMask(self.apply_mask(request)?),
            Request::Matcher(request) => Answer::Matcher(self.run_script(request)?),
            _ => return Err(Declined::unknown("op", request.op())),
        })
    }
}

impl Backend for Engine {
    fn call(&mut self, request: &Request) -> Reply {
        self.calls += 1;
        self.is_seeded = chance::is_seeded(request);
        if self.fault.is_some_and(|fault| fault.kind == faults::Kind::Reuse) {
            return self.call_with_leftovers(request);
        }
        self.answer(request).map_or_else(Reply::from, Reply::Result)
    }
}
