//! The test model, whose logits are dictated by its prompt. `docs/spec/test-model.md` specifies it.
//!
//! ```
//! use logitmus_common::prompted::{self, Role, Script, Track};
//!
//! let [ab, x] = ["ab", "x"].map(|name| prompted::token(name).unwrap());
//! let prompt = Script::default().with(Track::Say, [ab]).with(Track::Else, [x]).prompt().unwrap();
//! let logits = prompted::logits(Role::Target, &prompt, prompted::VOCAB_SIZE);
//! assert_eq!([logits[ab as usize], logits[x as usize]], [4.0, 3.0]);
//! assert_eq!(prompted::encode(&prompted::text(&prompt).unwrap()), prompt);
//! ```

mod form;
mod script;
mod text;
mod vocabulary;

pub use form::{ECHO, ECHO_LAGS, FLOOR, KEY_GAIN, LARGEST, NEVER, STEPS, Track, echoes, keyed, logits};
pub use logitmus_protocol::request::Role;
pub use logitmus_protocol::request::prompted::{VERSION, VOCAB_SIZE, WINDOW};
use logitmus_protocol::request::{Row, ScriptedModel};
pub use script::{Script, ScriptError};
pub use text::{MERGE, encode, text};
pub use vocabulary::{
    BLANK, BOS, EOS, KEYS, Kind, SEPARATOR, SPEAKABLE, SPECIAL, cue, is_speakable, kind, name, named, slot,
    speakable, spelled_vocabulary, spelling, token, vocabulary,
};

/// The positions that the exported model has: the most tokens of a prompt and its output together.
pub const CONTEXT: usize = 8192;

/// The test model or its draft model, as a request holds it. A size above [`VOCAB_SIZE`] pads it.
pub fn model(role: Role, vocab_size: usize) -> ScriptedModel {
    ScriptedModel::new(vocab_size, Row::Prompted { prompted: VERSION, role })
}
