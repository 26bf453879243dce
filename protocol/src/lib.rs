//! What logitmus asks an engine and what the engine answers: requests, replies, profiles and rule ids.
//!
//! A [`Request`] goes to a [`Backend`], which gives a [`Reply`]. Each type is also its JSON form on the wire.
//! This crate validates requests and compiles their constraints, and decodes nothing.
//!
//! ```
//! use logitmus_protocol::request::{BeamSearch, Row, ScriptedModel};
//!
//! let model = ScriptedModel::new(4, Row::list([0.0, 1.0, 3.0, 2.0]));
//! let refusal = BeamSearch::new(model, vec![vec![9]], 2, 3).validate().unwrap_err();
//! assert_eq!(refusal.field.as_deref(), Some("prompts[0][0]"));
//! ```
#![deny(unsafe_code)]

#[macro_use]
mod open_enum;

mod backend;
mod checks;
mod greeting;
mod real;
mod refusal;
mod rules;

pub mod profile;
pub mod reply;
pub mod request;

// The other logitmus crates need these; they may change in any release.
#[doc(hidden)]
pub mod bitmask;
#[doc(hidden)]
pub mod constraint;
#[doc(hidden)]
pub mod file;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod known;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod spelling;
#[doc(hidden)]
pub mod validate;
#[doc(hidden)]
pub mod wire;

pub use backend::Backend;
#[doc(inline)]
pub use constraint::Constraint;
pub use greeting::{Dtype, Dtypes, Engine, Exclusion, Greeting, Limits, LogitsVia, PROTOCOL, ProfileSource};
pub use profile::Profile;
pub use real::Real;
pub use refusal::{Code, Refusal};
pub use reply::{Answer, Reply};
pub use request::Request;
pub use rules::Rule;

/// An index into the vocabulary.
pub type Token = u32;

/// Fields at their default are left off the wire.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
