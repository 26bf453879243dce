//! What validation must know of the test model. The rest is in `logitmus-common`.

pub const VERSION: u32 = 1;
/// Its size without padding.
pub const VOCAB_SIZE: usize = 448;
/// The end of a prompt that holds the script, and so the shortest prompt.
pub const WINDOW: usize = 200;
