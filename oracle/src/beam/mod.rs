//! Beam search, as in `docs/spec/beam-search.md`. Its five steps are `five_steps`, in the file of [`Rules::step`].
//!
//! A [`Search`] answers a request. To search with a model of your own, implement [`Model`] and call
//! [`Rules::step`] until a [`Step`] has a [`stop`](Step::stop).

mod choices;
mod groups;
mod ranking;
mod rules;
mod sampling;
mod search;
mod slots;
mod state;
mod step;
pub mod ties;

pub use rules::Rules;
pub use sampling::Ticket;
pub use search::Search;
pub use state::{Beam, Candidate, Finished, Step, Stop};
pub use step::Model;
