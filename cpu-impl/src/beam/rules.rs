//! Processors and stop rules, sorted by what they depend on: nothing, the prompt, or a beam's own tokens.
//!
//! A banned token stays banned through every later processor, so bans need no order. Adjustments keep theirs.

use std::collections::BTreeSet;

use logitmus_common::arithmetic::TILE;
use logitmus_protocol::known;
use logitmus_protocol::profile::{MatchFrom, Minimum, OwnScope, Scope};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::Processor;
use logitmus_protocol::{Token, bitmask};

use super::BeamConfig;
use super::history::History;
use super::special::{Special, tidy};
use super::stop_strings::StopStrings;
use super::window::{Window, look_up};
use crate::error::{Result, no_fast_path};

#[derive(Debug)]
enum Adjustment {
    Temperature(f32),
    Repetition(f32),
    Frequency(f32),
    Presence(f32),
    /// Ascending by token.
    Bias(Vec<(Token, f32)>),
    /// A penalty, and the index of its window.
    Windowed(Box<Adjustment>, usize),
}

#[derive(Debug, Default)]
pub(super) struct Rules {
    /// The tokens that are not banned for every beam, as a bitmask of whole tiles.
    pub permitted: Vec<u32>,
    /// The same tokens as an ascending list, if a processor names those that it allows.
    pub allow_list: Option<Vec<Token>>,
    /// The only adjustments that touch ordinary tokens.
    pub temperatures: Vec<f32>,
    adjustments: Vec<Adjustment>,
    pub windows: Vec<Window>,
    /// What is special for every beam of every prompt.
    always: Vec<Special>,
    counts_history: bool,
    /// The smallest size: it bans all that a larger one does.
    ngram_size: Option<usize>,
    bad_words: Vec<Vec<Token>>,
    stop_sequences: Vec<Vec<Token>>,
    stop_strings: StopStrings,
    repetition_sees_prompt: bool,
    counts_see_prompt: bool,
    bans_see_prompt: bool,
    min_new_tokens: usize,
    /// What the minimum length does besides banning EOS.
    banned_stops: Vec<Token>,
    minimum_holds_stops: bool,
    stops_see_prompt: bool,
}

impl Rules {
    pub(crate) fn new(config: &BeamConfig) -> Result<Self> {
        let vocab = 0..config.vocab_size as Token;
        let (process, stop) = (config.profile.process, config.profile.stop);
        let sees_prompt = |own| own == OwnScope::AsHistory && process.history == Scope::WithPrompt;
        let mut rules = Self {
            permitted: bitmask::from_tokens(config.vocab_size.next_multiple_of(TILE), vocab),
            stop_sequences: config.stop_sequences.clone(),
            stop_strings: StopStrings::new(
                &config.stop_strings,
                config.vocabulary.as_deref().unwrap_or_default(),
            ),
            repetition_sees_prompt: sees_prompt(OwnScope::AsHistory),
            counts_see_prompt: sees_prompt(process.count_history),
            bans_see_prompt: sees_prompt(process.ban_history),
            min_new_tokens: config.min_new_tokens,
            banned_stops: stop.banned_stops(&config.stop_sequences).collect(),
            minimum_holds_stops: stop.minimum == Minimum::HoldsStops && config.min_new_tokens > 0,
            stops_see_prompt: stop.match_from == MatchFrom::Prompt,
            ..Self::default()
        };
        config.processors.iter().try_for_each(|processor| rules.add(processor))?;
        if let Some(list) = &mut rules.allow_list {
            list.extend(bitmask::tokens(&rules.permitted));
        }
        rules.always.extend(config.eos.iter().map(|&token| Special::ending(token, Finish::Eos)));
        let always_stop = rules.stop_strings.whole.iter().filter(|_| !rules.minimum_holds_stops);
        rules.always.extend(always_stop.map(|&token| Special::ending(token, Finish::Stop)));
        Ok(rules)
    }

    fn add(&mut self, processor: &Processor) -> Result<()> {
        match processor.known() {
            known::Processor::Temperature { value } => {
                self.temperatures.push(*value as f32);
                self.adjustments.push(Adjustment::Temperature(*value as f32));
            }
            known::Processor::RepetitionPenalty { penalty } => {
                self.penalise(Adjustment::Repetition(*penalty as f32))
            }
            known::Processor::FrequencyPenalty { penalty } => {
                self.penalise(Adjustment::Frequency(*penalty as f32))
            }
            known::Processor::PresencePenalty { penalty } => {
                self.penalise(Adjustment::Presence(*penalty as f32))
            }
            known::Processor::LogitBias { bias } => {
                let mut amounts: Vec<_> = bias.iter().map(|&(token, amount)| (token, amount.0)).collect();
                amounts.sort_unstable_by_key(|&(token, _)| token);
                self.always.extend(amounts.iter().map(|&(token, _)| Special::new(token)));
                self.adjustments.push(Adjustment::Bias(amounts));
            }
            known::Processor::NoRepeatNgram { size } => {
                self.ngram_size = Some(self.ngram_size.unwrap_or(*size).min(*size))
            }
            known::Processor::BadWords { sequences } => {
                for sequence in sequences {
                    match sequence[..] {
                        [token] => self.forbid(token),
                        _ => self.bad_words.push(sequence.clone()),
                    }
                }
            }
            known::Processor::AllowedTokens { tokens } => {
                let allowed = bitmask::from_tokens(self.permitted.len() * 32, tokens.iter().copied());
                self.permitted.iter_mut().zip(allowed).for_each(|(word, allowed)| *word &= allowed);
                self.allow_list = Some(Vec::new());
            }
            known::Processor::ForbiddenTokens { tokens } => {
                tokens.iter().for_each(|&token| self.forbid(token))
            }
            known::Processor::PenaltyWindow { size, processor } => {
                self.add(processor)?;
                let is_repetition = matches!(**processor, Processor::RepetitionPenalty { .. });
                let sees_prompt =
                    if is_repetition { self.repetition_sees_prompt } else { self.counts_see_prompt };
                let windowed =
                    self.adjustments.pop().map(|it| Adjustment::Windowed(it.into(), self.windows.len()));
                self.adjustments.extend(windowed);
                self.windows.push(Window { size: *size, sees_prompt });
            }
            known::Processor::TopK { .. }
            | known::Processor::TopP { .. }
            | known::Processor::MinP { .. }
            | known::Processor::TypicalP { .. }
            | known::Processor::MinKeep { .. } => {
                return Err(no_fast_path("processors", processor.kind()));
            }
        }
        Ok(())
    }

    fn penalise(&mut self, penalty: Adjustment) {
        self.counts_history = true;
        self.adjustments.push(penalty);
    }

    fn forbid(&mut self, token: Token) {
        self.permitted[token as usize / 32] &= !(1 << (token % 32));
    }

    pub(crate) fn permits(&self, token: Token) -> bool {
        bitmask::contains(&self.permitted, token)
    }

    /// What is special for every beam of one prompt.
    pub(crate) fn shared_specials(&self, prompt: &[Token]) -> Vec<Special> {
        let mut list = self.always.clone();
        if self.counts_history && self.repetition_sees_prompt {
            list.extend(prompt.iter().copied().map(if self.counts_see_prompt {
                Special::seen
            } else {
                Special::prompted
            }));
        }
        tidy(&mut list);
        list.shrink_to_fit();
        list
    }

    /// The capacity with which `list_own_specials` never has to grow its list.
    pub(crate) fn room_for_own_specials(&self, prompt: &[Token], config: &BeamConfig) -> usize {
        let mut known: BTreeSet<Token> = self.stop_strings.possible_completions().collect();
        known
            .extend(self.bad_words.iter().chain(&self.stop_sequences).filter_map(|sequence| sequence.last()));
        known.extend(self.whole_stops_after_the_minimum());
        if self.ngram_size.is_some() && self.bans_see_prompt {
            known.extend(prompt);
        }
        let generated =
            if self.counts_history || self.ngram_size.is_some() { config.max_new_tokens } else { 0 };
        let distinct = (known.len() + generated).min(config.vocab_size);
        // The slack keeps a list that is nearly full from being tidied at every entry.
        distinct + distinct.div_ceil(4)
    }

    /// Lists what one beam's tokens make special.
    pub(crate) fn list_own_specials(&self, prompt: &[Token], generated: &[Token], list: &mut Vec<Special>) {
        list.clear();
        let mut add = |special| {
            if list.len() == list.capacity() {
                tidy(list);
            }
            list.push(special);
        };
        if self.counts_history {
            generated.iter().for_each(|&token| add(Special::seen(token)));
        }
        let history = History::new(prompt, generated, self.bans_see_prompt);
        if let Some(size) = self.ngram_size {
            history.for_each_repeat(size, |token| add(Special::banned(token)));
        }
        let bad_endings = self.bad_words.iter().filter_map(|word| history.completion(word));
        bad_endings.for_each(|token| add(Special::banned(token)));

        if generated.len() < self.min_new_tokens {
            self.banned_stops.iter().for_each(|&token| add(Special::banned(token)));
            if self.minimum_holds_stops {
                return tidy(list);
            }
        }
        let history = History::new(prompt, generated, self.stops_see_prompt);
        let stops = self.stop_sequences.iter().filter_map(|sequence| history.completion(sequence));
        stops
            .chain(self.stop_strings.completions(history))
            .chain(self.whole_stops_after_the_minimum())
            .for_each(|token| add(Special::ending(token, Finish::Stop)));
        tidy(list);
    }

    /// The tokens that hold a whole stop string, where they do not always stop.
    fn whole_stops_after_the_minimum(&self) -> impl Iterator<Item = Token> {
        self.stop_strings.whole.iter().copied().filter(|_| self.minimum_holds_stops)
    }

    /// An ordinary token's value after the processors.
    #[inline]
    pub(crate) fn adjust_ordinary(&self, value: f32) -> f32 {
        self.temperatures.iter().fold(value, |value, temperature| (value / temperature).min(f32::MAX))
    }

    /// A special token's value after the processors, bans aside.
    pub(crate) fn adjust_special(&self, value: f32, special: Special, windows: &[Vec<Special>]) -> f32 {
        self.adjustments.iter().fold(value, |value, it| it.apply(value, special, windows).min(f32::MAX))
    }
}

impl Adjustment {
    fn apply(&self, value: f32, special: Special, windows: &[Vec<Special>]) -> f32 {
        match self {
            Adjustment::Windowed(penalty, index) => {
                penalty.apply(value, look_up(&windows[*index], special.token), &[])
            }
            Adjustment::Temperature(temperature) => value / temperature,
            Adjustment::Bias(amounts) => {
                let found = amounts.binary_search_by_key(&special.token, |&(token, _)| token);
                found.map_or(value, |index| value + amounts[index].1)
            }
            _ if special.count == 0 && !special.in_prompt => value,
            Adjustment::Repetition(penalty) if value > 0.0 => value / penalty,
            Adjustment::Repetition(penalty) => value * penalty,
            _ if special.count == 0 => value,
            Adjustment::Frequency(penalty) => value - special.count as f32 * penalty,
            Adjustment::Presence(penalty) => value - penalty,
        }
    }
}
