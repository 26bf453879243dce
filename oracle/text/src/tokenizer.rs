//! Each token's bytes, from a Hugging Face `tokenizer.json`.
//!
//! The library's own `decode` gives text, in which part of a character has become U+FFFD and a leading
//! space may be gone. So the library reads the file, and its decoder's steps are applied here, to bytes.

use serde_json::Value;
use tokenizers::{DecoderWrapper, Model, Tokenizer};

use crate::{TextError, Vocabulary, limits};

impl Vocabulary {
    /// The bytes that each token adds in the middle of a text. Special tokens and unused ids have none.
    ///
    /// Reads byte-level BPE and SentencePiece-style tokenizers. One whose tokens have no fixed bytes, such
    /// as WordPiece, is refused.
    pub fn from_tokenizer_json(json: &str) -> Result<Self, TextError> {
        let tokenizer =
            load(json).map_err(|error| TextError::invalid(format!("not a tokenizer.json: {error}")))?;
        let decoder = tokenizer.get_decoder().ok_or_else(|| no_fixed_bytes("it has no decoder"))?;
        let mut speller = Speller::default();
        speller.add_step(decoder)?;

        let added = tokenizer.get_added_tokens_decoder();
        let ids = tokenizer.get_model().get_vocab().into_values().chain(added.keys().copied());
        let size = ids.max().map_or(0, |last| last as usize + 1);
        if size > limits::TOKENIZER_IDS {
            return Err(TextError::over_limit("the tokenizer's number of token ids", limits::TOKENIZER_IDS));
        }
        let spellings = (0..size as u32).map(|id| match tokenizer.id_to_token(id) {
            Some(piece) if !added.get(&id).is_some_and(|token| token.special) => speller.spell(piece),
            _ => Vec::new(),
        });
        Ok(Self::new(spellings.collect()))
    }
}

/// Leaves out what only encoding needs: the library panics on some malformed normalizers and merges.
fn load(json: &str) -> tokenizers::Result<Tokenizer> {
    let mut file: Value = serde_json::from_str(json.strip_prefix('\u{FEFF}').unwrap_or(json))?;
    for (part, nothing) in [("/normalizer", Value::Null), ("/model/merges", Value::Array(Vec::new()))] {
        if let Some(part) = file.pointer_mut(part) {
            *part = nothing;
        }
    }
    file.to_string().parse()
}

fn no_fixed_bytes(cause: &str) -> TextError {
    TextError::invalid(format!("the tokenizer's tokens have no fixed bytes: {cause}"))
}

/// What a decoder does to one token, whatever its neighbours.
#[derive(Default)]
struct Speller {
    replacements: Vec<(String, String)>,
    byte_level: bool,
    byte_fallback: bool,
    /// The tokens have been joined, so that later steps see one text.
    fused: bool,
}

impl Speller {
    fn add_step(&mut self, step: &DecoderWrapper) -> Result<(), TextError> {
        let fields = serde_json::to_value(step).map_err(TextError::invalid)?;
        let tokens_are_apart = !self.fused && !self.byte_fallback;
        match (step, fields["pattern"]["String"].as_str()) {
            (DecoderWrapper::Sequence(steps), _) => {
                steps.get_decoders().iter().try_for_each(|step| self.add_step(step))?;
            }
            (DecoderWrapper::Replace(replace), Some(pattern)) if tokens_are_apart && !pattern.is_empty() => {
                // A chain of such steps could grow a token without bound.
                if replace.content.len() > pattern.len() {
                    return Err(TextError::invalid(
                        "the tokenizer's decoder has a Replace that lengthens tokens",
                    ));
                }
                self.replacements.push((pattern.to_owned(), replace.content.clone()));
            }
            (DecoderWrapper::Metaspace(metaspace), _) if tokens_are_apart => {
                self.replacements.push((metaspace.get_replacement().to_string(), " ".to_owned()));
            }
            (DecoderWrapper::ByteLevel(_), _) if tokens_are_apart => {
                (self.byte_level, self.fused) = (true, true)
            }
            (DecoderWrapper::ByteFallback(_), _) if tokens_are_apart => self.byte_fallback = true,
            (DecoderWrapper::Fuse(_), _) => self.fused = true,
            // This trims only the ends of the whole text.
            (DecoderWrapper::Strip(_), _) if self.fused => {}
            _ => return Err(no_fixed_bytes(&format!("its decoder has the step {}", fields["type"]))),
        }
        Ok(())
    }

    fn spell(&self, piece: String) -> Vec<u8> {
        let piece = self.replacements.iter().fold(piece, |piece, (from, to)| piece.replace(from, to));
        let escaped = if self.byte_level {
            piece.chars().map(byte_level_byte).collect()
        } else if self.byte_fallback {
            fallback_byte(&piece).map(|byte| vec![byte])
        } else {
            None
        };
        escaped.unwrap_or_else(|| piece.into_bytes())
    }
}

/// GPT-2 writes a visible Latin-1 byte as itself, and the other bytes, in order, from U+0100 on.
fn byte_level_byte(character: char) -> Option<u8> {
    let is_visible = |byte: &u8| matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF);
    match u8::try_from(character) {
        Ok(byte) => Some(byte).filter(is_visible),
        Err(_) => (0..=u8::MAX).filter(|byte| !is_visible(byte)).nth(character as usize - 0x100),
    }
}

/// SentencePiece writes a lone byte as `<0xE2>`.
fn fallback_byte(piece: &str) -> Option<u8> {
    let hex = piece.strip_prefix("<0x")?.strip_suffix('>').filter(|hex| hex.len() == 2)?;
    u8::from_str_radix(hex, 16).ok()
}
