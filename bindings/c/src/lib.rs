//! The beam step, the tree masker and the matcher as a C library. The comments here become `include/logitmus.h`.
#![allow(
    unsafe_op_in_unsafe_fn,
    clippy::missing_safety_doc,
    reason = "every function has one contract, at the top of the header: its pointers are null, or as it says"
)]
#![allow(missing_docs, reason = "in the header, a comment would only repeat these names")]

mod arguments;
pub mod beam;
pub mod config;
pub mod constraint;
pub mod matcher;
pub mod status;
pub mod tree;
