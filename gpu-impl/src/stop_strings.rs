//! Stop strings on the device.

use logitmus_protocol::profile::Minimum;
use logitmus_protocol::request::Hex;
use logitmus_protocol::{Profile, Token};

use crate::device::{Arena, DevicePtr, SequencesArgs};
use crate::error::Result;

/// `StopStrings` in stop_strings.cuh. The default is none.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StopStringsArgs {
    strings: SequencesArgs<u8>,
    spellings: SequencesArgs<u8>,
    last_tokens: DevicePtr<Token>,
    pub last_token_count: u32,
    min_steps: u32,
}

impl StopStringsArgs {
    /// The settings are valid, so there is a vocabulary if there are strings.
    pub(crate) fn upload(
        strings: &[String],
        vocabulary: Option<&[Hex]>,
        min_new_tokens: usize,
        profile: &Profile,
        arena: &mut Arena,
    ) -> Result<Self> {
        let Some(vocabulary) = vocabulary.filter(|_| !strings.is_empty()) else {
            return Ok(Self::default());
        };
        let is_last = |&token: &Token| {
            strings.iter().any(|string| can_end_in(string.as_bytes(), &vocabulary[token as usize].0))
        };
        let last_tokens = Vec::from_iter((0..vocabulary.len() as Token).filter(is_last));
        Ok(Self {
            strings: arena.upload_sequences(strings)?,
            spellings: arena.upload_sequences(vocabulary.iter().map(|Hex(bytes)| bytes))?,
            last_tokens: arena.upload(&last_tokens)?,
            last_token_count: last_tokens.len() as u32,
            min_steps: if profile.stop.minimum == Minimum::HoldsStops { min_new_tokens as u32 } else { 0 },
        })
    }
}

/// Whether, after some text, an occurrence of the string ends in the token.
fn can_end_in(string: &[u8], token: &[u8]) -> bool {
    (1..=token.len()).any(|end| token[..end].ends_with(string) || string.ends_with(&token[..end]))
}
