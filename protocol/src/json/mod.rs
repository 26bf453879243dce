//! The one place where JSON becomes our types, so that every error names its field.

mod field;
mod line;
mod misfit;
mod text;
mod wording;

pub use field::{Field, Step};
pub(crate) use line::line_of;
pub use misfit::{Misfit, convert, convert_request};
pub use text::{MAX_BYTES, MAX_NESTING, MAX_VALUES, Unreadable, parse};
