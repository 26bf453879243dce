//! Builds the prompt that makes the test model say something.

use logitmus_protocol::Token;

use super::{BLANK, STEPS, Track, cue, name};

/// What the test model is to say. A case states one by the recipe `prompted`: see `docs/writing-a-case.md`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script {
    /// Any tokens, to stand before the tracks: [`BLANK`]s to lengthen the prompt, one of [`super::KEYS`] to make
    /// its early part tell, or speakable tokens for a penalty to find.
    pub lead: Vec<Token>,
    /// In the order of [`Track::ALL`]. [`BLANK`] names nothing, and nor do the places after a track's end.
    pub tracks: [Vec<Token>; 5],
}

/// Why a script has no prompt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    #[error("a track has {0} places, and the test model reads {STEPS}")]
    TooLong(usize),
    #[error("the test model cannot say {:?}", name(*.0))]
    Unspeakable(Token),
}

impl Script {
    /// Replaces one track.
    pub fn with(mut self, track: Track, tokens: impl IntoIterator<Item = Token>) -> Self {
        self.tracks[track as usize] = tokens.into_iter().collect();
        self
    }

    /// The lead, and then [`super::WINDOW`] cues and blanks.
    pub fn prompt(&self) -> Result<Vec<Token>, ScriptError> {
        let mut prompt = self.lead.clone();
        for track in self.tracks.iter().rev() {
            if track.len() > STEPS {
                return Err(ScriptError::TooLong(track.len()));
            }
            for place in 0..STEPS {
                prompt.push(match track.get(place) {
                    None | Some(&BLANK) => BLANK,
                    Some(&token) => cue(token).ok_or(ScriptError::Unspeakable(token))?,
                });
            }
        }
        Ok(prompt)
    }
}
