//! The largest patterns, grammars, schemas and tokenizers that are read, in the order of `docs/limits.md`.

pub const PATTERN_BYTES: usize = 64 << 10;
pub const NFA_BYTES: usize = 4 << 20;
pub const DFA_BYTES: usize = 32 << 20;
/// The state sets of a DFA that is being built.
pub const SUBSET_BYTES: usize = 5 << 19;
/// Wide classes in a pattern that ignores case.
pub const FOLDED_CLASSES: usize = 100;
pub const NESTING: usize = 250;
pub const GRAMMAR_BYTES: usize = 1 << 20;
pub const REPETITIONS: usize = 100_000;
/// Once classes and repetitions are expanded.
pub const SYMBOLS: usize = 1 << 21;
pub const ITEMS_A_BYTE: usize = 1 << 23;
/// A whole budget.
pub const GRAMMAR_ITEMS: usize = 1 << 27;
/// All states of one grammar that exist at once.
pub const STATE_BYTES: usize = 1 << 30;
/// Its values, and the bytes of its keys and strings.
pub const SCHEMA_SIZE: usize = 1 << 20;
pub const SCHEMA_NESTING: usize = 128;
/// References and combinations that apply to one value, each inside the one before.
pub const SCHEMA_CHAIN: usize = 128;
/// The alternatives for one kind of value, once combinations are multiplied out.
pub const SCHEMA_SHAPES: usize = 1 << 12;
pub const SCHEMA_STEPS: usize = 1 << 24;
pub const TOKENIZER_IDS: usize = 1 << 24;
