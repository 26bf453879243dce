//! The logitmus specification as plain code.
