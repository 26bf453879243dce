//! The logitmus specification of LLM decoding, as plain deterministic code.
//!
//! A [`Request`] goes to a [`Backend`], which gives a [`Reply`]. [`Oracle`] is the backend that
//! defines the right answer under a [`Profile`]. In the source, each module has the algorithm of one chapter of the
//! specification: `beam`, `tree`, `processors`, `sample`, `generate`, `verify` and `mask`. They are there to be
//! read; a program calls [`Oracle`].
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

mod oracle;

// The other logitmus crates need these; they may change in any release.
#[doc(hidden)]
pub mod arithmetic;
#[doc(hidden)]
pub mod beam;
#[doc(hidden)]
pub mod generate;
#[doc(hidden)]
pub mod mask;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod processors;
#[doc(hidden)]
pub mod rejection;
#[doc(hidden)]
pub mod sample;
#[doc(hidden)]
pub mod sequence;
#[doc(hidden)]
pub mod stop;
#[doc(hidden)]
pub mod tree;
#[doc(hidden)]
pub mod typical;
#[doc(hidden)]
pub mod verify;

pub use logitmus_common::step;
pub use logitmus_protocol::{
    Answer, Backend, Code, Constraint, Dtype, Dtypes, Engine, Greeting, Limits, LogitsVia, PROTOCOL, Profile,
    ProfileSource, Real, Refusal, Reply, Request, Token, profile, reply, request,
};
pub use oracle::Oracle;
