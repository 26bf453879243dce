//! Compiles processors and stop rules into the tables of beam_rules.cuh.

use logitmus_protocol::known;
use logitmus_protocol::profile::MatchFrom;
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Token, bitmask};

use super::BeamConfig;
use crate::choices::{processors_see_prompt, require_plain_minimum};
use crate::device::{Arena, DevicePtr, SequencesArgs};
use crate::error::{Error, Result};
use crate::logits::TILE;
use crate::stop_strings::StopStringsArgs;

/// `Rules` in beam_rules.cuh.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct RulesArgs {
    permitted: DevicePtr<u32>,
    adjustments: DevicePtr<Adjustment>,
    bias_tokens: DevicePtr<Token>,
    bias_amounts: DevicePtr<f32>,
    ngram_sizes: DevicePtr<u32>,
    eos: DevicePtr<Token>,
    bad_words: SequencesArgs,
    stop_sequences: SequencesArgs,
    stop_strings: StopStringsArgs,
    adjustment_count: u32,
    bias_count: u32,
    ngram_count: u32,
    eos_count: u32,
    counts_history: u32,
    processors_see_prompt: u32,
    stops_see_prompt: u32,
    window_count: u32,
}

/// `Adjustment` in beam_rules.cuh: its kind, its amount's bits, and its range of biases or its window.
type Adjustment = [u32; 4];

#[derive(Clone, Copy)]
enum Kind {
    Temperature,
    Repetition,
    Frequency,
    Presence,
    Bias,
}

impl RulesArgs {
    pub(crate) fn upload(config: &BeamConfig, arena: &mut Arena) -> Result<Self> {
        let padded_vocab = config.vocab_size.next_multiple_of(TILE);
        let mut permitted = bitmask::from_tokens(padded_vocab, 0..config.vocab_size as Token);
        let (mut adjustments, mut biases) = (Vec::new(), Vec::new());
        let (mut ngram_sizes, mut bad_words, mut counts_history) = (Vec::new(), Vec::new(), false);

        let mut window_count = 0;
        for (index, processor) in config.processors.iter().enumerate() {
            let mut window = [0, 0];
            if let Processor::PenaltyWindow { size, .. } = *processor {
                window_count += 1;
                window = [window_count, u32::try_from(size).unwrap_or(u32::MAX)];
            }
            let mut adjust = |kind: Kind, amount: f64| {
                counts_history |= !matches!(kind, Kind::Temperature);
                adjustments.push([kind as u32, (amount as f32).to_bits(), window[0], window[1]]);
            };
            match processor.unwrapped().known() {
                known::Processor::Temperature { value } => adjust(Kind::Temperature, *value),
                known::Processor::RepetitionPenalty { penalty } => adjust(Kind::Repetition, *penalty),
                known::Processor::FrequencyPenalty { penalty } => adjust(Kind::Frequency, *penalty),
                known::Processor::PresencePenalty { penalty } => adjust(Kind::Presence, *penalty),
                known::Processor::LogitBias { bias } => {
                    let first = biases.len();
                    biases.extend(bias.iter().map(|&(token, amount)| (token, amount.0)));
                    biases[first..].sort_unstable_by_key(|&(token, _)| token);
                    adjustments.push([Kind::Bias as u32, 0, first as u32, biases.len() as u32]);
                }
                known::Processor::NoRepeatNgram { size } => ngram_sizes.push(*size as u32),
                known::Processor::BadWords { sequences } => bad_words.extend(sequences),
                known::Processor::AllowedTokens { tokens } => {
                    let allowed = bitmask::from_tokens(padded_vocab, tokens.iter().copied());
                    permitted.iter_mut().zip(allowed).for_each(|(word, allowed)| *word &= allowed);
                }
                known::Processor::ForbiddenTokens { tokens } => {
                    tokens.iter().for_each(|&token| permitted[token as usize / 32] &= !(1 << (token % 32)));
                }
                known::Processor::TopK { .. }
                | known::Processor::TopP { .. }
                | known::Processor::MinP { .. }
                | known::Processor::TypicalP { .. }
                | known::Processor::MinKeep { .. }
                | known::Processor::PenaltyWindow { .. } => {
                    let message = format!("{} does not run inside a CUDA beam search", processor.kind());
                    return Err(Error::unsupported(format!("processors[{index}]"), message));
                }
            }
        }

        require_plain_minimum(&config.profile, config.min_new_tokens, &config.stop_sequences)?;
        let (bias_tokens, bias_amounts): (Vec<Token>, Vec<f32>) = biases.into_iter().unzip();
        Ok(Self {
            permitted: arena.upload(&permitted)?,
            adjustments: arena.upload(&adjustments)?,
            bias_tokens: arena.upload(&bias_tokens)?,
            bias_amounts: arena.upload(&bias_amounts)?,
            ngram_sizes: arena.upload(&ngram_sizes)?,
            eos: arena.upload(&config.eos)?,
            bad_words: arena.upload_sequences(bad_words)?,
            stop_sequences: arena.upload_sequences(&config.stop_sequences)?,
            stop_strings: StopStringsArgs::upload(
                &config.stop_strings,
                config.vocabulary.as_deref(),
                config.min_new_tokens,
                &config.profile,
                arena,
            )?,
            adjustment_count: adjustments.len() as u32,
            bias_count: bias_tokens.len() as u32,
            ngram_count: ngram_sizes.len() as u32,
            eos_count: config.eos.len() as u32,
            counts_history: counts_history.into(),
            processors_see_prompt: processors_see_prompt(&config.profile, &config.processors)?.into(),
            stops_see_prompt: (config.profile.stop.match_from == MatchFrom::Prompt).into(),
            window_count,
        })
    }

    /// Whether two beams of one prompt may differ in what the rules do to them.
    pub(crate) fn reads_history(&self) -> bool {
        self.counts_history != 0
            || self.ngram_count != 0
            || self.bad_words.count + self.stop_sequences.count != 0
            || self.stop_strings.last_token_count != 0
    }

    /// The tables of one beam: its special tokens, and the tokens in each penalty window.
    pub(crate) fn tables(&self) -> usize {
        1 + self.window_count as usize
    }

    /// A bound on the tokens that would end one beam.
    pub(crate) fn max_endings(&self) -> usize {
        (self.eos_count + self.stop_strings.last_token_count) as usize + self.stop_sequences.count as usize
    }

    /// A bound on one beam's special tokens.
    pub(crate) fn max_specials(&self, longest_history: usize) -> usize {
        let listed = self.max_endings() + self.bias_count as usize;
        listed + if self.counts_history != 0 { longest_history } else { 0 }
    }
}
