//! The logitmus specification of LLM decoding, as plain deterministic code.
//!
//! A [`Request`] goes to a [`Backend`], which gives a [`Reply`]. [`Oracle`] is the backend that
//! defines the right answer under a [`Profile`].
//!
//! ```
//! use logitmus_oracle::request::{BeamSearch, Row, ScriptedModel};
//! use logitmus_oracle::{Answer, Backend, Oracle, Reply, Request};
//!
//! let model = ScriptedModel::new(4, Row::list([0.0, 1.0, 3.0, 2.0]));
//! let search = BeamSearch::new(model, vec![vec![1]], 2, 3);
//! let Reply::Result(Answer::BeamSearch(answer)) = Oracle::default().call(&Request::BeamSearch(search)) else {
//!     panic!("the request is valid");
//! };
//! assert_eq!(answer.outputs[0][0].tokens, [2, 2, 2]);
//! ```
#![forbid(unsafe_code)]

mod backend;
mod constraint;
mod greeting;
mod model;
mod oracle;
mod real;
mod refusal;
mod validate;

pub mod profile;
pub mod reply;
pub mod request;
pub mod step;

// The other logitmus crates need these; they may change in any release.
#[doc(hidden)]
pub mod arithmetic;
#[doc(hidden)]
pub mod beam;
#[doc(hidden)]
pub mod bitmask;
#[doc(hidden)]
pub mod generate;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod mask;
#[doc(hidden)]
pub mod processors;
#[doc(hidden)]
pub mod sample;
#[doc(hidden)]
pub mod sequence;
#[doc(hidden)]
pub mod stop;
#[doc(hidden)]
pub mod tree;
#[doc(hidden)]
pub mod verify;
#[doc(hidden)]
pub mod internal {
    pub use crate::constraint::{State, Table};
    pub use crate::model::{Script, history_hash, seeded_logit};
    pub use crate::validate::{validate_chain, validate_tree};
}

pub use backend::Backend;
pub use constraint::Constraint;
pub use greeting::{Dtype, Dtypes, Engine, Greeting, Limits, LogitsVia, PROTOCOL, ProfileSource};
pub use oracle::Oracle;
pub use profile::Profile;
pub use real::Real;
pub use refusal::{Code, Refusal};
pub use reply::{Answer, Reply};
pub use request::Request;

/// An index into the vocabulary.
pub type Token = u32;

/// Fields at their default are left off the wire.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
