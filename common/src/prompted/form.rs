//! The closed form: the logits that follow a history.

use logitmus_protocol::Token;

use super::{KEYS, Role, WINDOW, is_speakable, named, speakable};
use crate::hash::mix;

/// The places of a track. Beyond them the model repeats what it has said.
pub const STEPS: usize = WINDOW / Track::ALL.len();
/// The logit of a speakable token, before its gains.
pub const FLOOR: f32 = -16.0;
/// The logit of every other token.
pub const NEVER: f32 = -64.0;
/// What a key adds to its digit.
pub const KEY_GAIN: f32 = 4.0;
/// How far before the newest token each echo reads.
pub const ECHO_LAGS: [usize; 3] = [0, 1, 4];
/// What one echo adds. All together add less than the gap between two tracks.
pub const ECHO: f32 = 0.25;
/// No row's best logit is larger in size. So every logit, a multiple of 1/4, is exact in f16 and bf16.
pub const LARGEST: f32 = 61.75;

/// A block of the prompt, whose place t names a token for generated position t.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Track {
    /// What greedy decoding says: a logit of 4.
    Say,
    /// The next best: 3.
    Else,
    /// 2.
    Third,
    /// 0.
    Fourth,
    /// What the draft model proposes. Where it names nothing, that is `Say`'s token.
    Draft,
}

impl Track {
    /// From the end of the prompt backwards.
    pub const ALL: [Self; 5] = [Self::Say, Self::Else, Self::Third, Self::Fourth, Self::Draft];

    /// How far before the newest token the model reads this track.
    pub fn lag(self) -> usize {
        (self as usize + 1) * STEPS - 1
    }

    /// What the token that it names gains.
    pub fn gain(self, role: Role) -> f32 {
        let gains =
            if role == Role::Draft { [12.0, 0.0, 0.0, 0.0, 20.0] } else { [20.0, 19.0, 18.0, 16.0, 0.0] };
        gains[self as usize]
    }
}

/// The digit that a key favours.
pub fn keyed(key: Token) -> Token {
    Token::from(b'1') + key - KEYS[0]
}

/// Whether the speakable token `earlier`, at one of [`ECHO_LAGS`], adds [`ECHO`] to `token`.
pub fn echoes(lag: usize, earlier: Token, token: Token) -> bool {
    mix((lag as u32) << 20 | earlier << 10 | token) & 1 == 1
}

/// The logits that follow a history, prompt included. The exported model gives them if the history has at least
/// [`WINDOW`] tokens.
///
/// # Panics
/// If `vocab_size` is below [`super::VOCAB_SIZE`].
pub fn logits(role: Role, history: &[Token], vocab_size: usize) -> Vec<f32> {
    assert!(vocab_size >= super::VOCAB_SIZE, "the test model does not fit {vocab_size} tokens");
    let back = |lag: usize| history.iter().rev().nth(lag).copied();
    let mut row = vec![NEVER; vocab_size];
    speakable().iter().for_each(|&token| row[token as usize] = FLOOR);
    for track in Track::ALL {
        if let Some(token) = back(track.lag()).and_then(named) {
            row[token as usize] += track.gain(role);
        }
    }
    if let Some(&key) = history.iter().filter(|token| KEYS.contains(token)).max() {
        row[keyed(key) as usize] += KEY_GAIN;
    }
    for lag in ECHO_LAGS {
        if let Some(earlier) = back(lag).filter(|&earlier| is_speakable(earlier)) {
            let echoed = speakable().iter().filter(|&&token| echoes(lag, earlier, token));
            echoed.for_each(|&token| row[token as usize] += ECHO);
        }
    }
    row
}
