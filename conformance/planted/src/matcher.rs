//! A matcher that accepts tokens and rolls them back, and the operation `matcher`.

use logitmus_protocol::Token;
use logitmus_protocol::reply::{Mask, MatcherAnswer, MatcherStep};
use logitmus_protocol::request::{self, Action, Fill};

use crate::Engine;
use crate::declined::Declined;
use crate::faults::*;
use crate::language::{Language, Place};

pub(crate) struct Matcher<'a> {
    engine: &'a Engine,
    language: &'a Language<'a>,
    place: Place,
    /// Where it stood before each token that it accepted.
    trail: Vec<Place>,
    has_ended: bool,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(engine: &'a Engine, language: &'a Language<'a>) -> Self {
        Self { engine, language, place: language.start(&[]), trail: Vec::new(), has_ended: false }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(crate) fn accept(&mut self, token: Token) -> bool {
        let Some(next) = self.language.advance(&self.place, token).filter(|_| !self.has_ended) else {
            return false;
        };
        self.has_ended = matches!(next, Place::Ended);
        if !(self.has_ended && self.engine.has(&ROLLBACK_OVER_STOP_TOKEN)) {
            self.trail.push(std::mem::replace(&mut self.place, next));
        }
        if self.engine.has(&ROLLBACK_REACHES_16_TOKENS) && self.trail.len() > 16 {
            self.trail.remove(0);
        }
        true
    }

    pub(crate) fn roll_back(&mut self, count: usize) {
        let kept = match count {
            0 if self.engine.has(&ROLLBACK_OF_ZERO_UNDOES_ALL) => 0,
            0 => return,
            _ => self.trail.len().saturating_sub(count),
        };
        if let Some(place) = self.trail.drain(kept..).next() {
            let stays_begun = self.engine.has(&ROLLBACK_KEEPS_THE_MARKER) && !self.place.is_waiting();
            self.place = if stays_begun && place.is_waiting() { self.language.inner_start() } else { place };
        }
        self.has_ended &= self.engine.has(&TERMINATED_FLAG_SURVIVES_ROLLBACK);
    }

    /// As after an internal error: nothing is allowed, and nothing can be undone.
    pub(crate) fn break_down(&mut self) {
        (self.place, self.trail) = (Place::Ended, Vec::new());
    }

    pub(crate) fn allowed(&self) -> Vec<Token> {
        self.language.allowed(&self.place)
    }

    pub(crate) fn mask(&self) -> Option<Mask> {
        (!self.has_ended).then(|| self.engine.bitmask(self.language.compiled.vocab_size(), self.allowed()))
    }
}

impl Engine {
    pub(crate) fn bitmask(&self, vocab_size: usize, tokens: impl IntoIterator<Item = Token>) -> Mask {
        let mut words = vec![0_u32; vocab_size.div_ceil(32)];
        let written =
            if self.has(&LAST_PARTIAL_WORD_IS_NOT_FILLED) { (vocab_size / 32).max(1) } else { words.len() };
        for token in tokens.into_iter().filter(|&token| (token as usize / 32) < written) {
            words[token as usize / 32] |= 1 << (token % 32);
        }
        if self.has(&SIGN_BIT_IS_LOST) {
            words.iter_mut().for_each(|word| *word &= u32::MAX >> 1);
        }
        let may_pad = self.profile.tree.padding_bits != Default::default() || self.has(&PADDING_BITS_ARE_SET);
        if may_pad && !vocab_size.is_multiple_of(32) {
            words[vocab_size / 32] |= u32::MAX << (vocab_size % 32);
        }
        words
    }

    pub(crate) fn run_script(&self, request: &request::Matcher) -> Result<MatcherAnswer, Declined> {
        let language =
            Language::new(self, &request.constraint, request.validate()?, request.vocabulary.as_deref());
        let mut matcher = Matcher::new(self, &language);
        let mut answer = MatcherAnswer::new(matcher.mask().unwrap_or_default(), Vec::new());
        for action in &request.script {
            let stale = matcher.mask().filter(|_| self.has(&ROLLBACK_KEEPS_THE_CACHED_MASK));
            answer.steps.push(match *action {
                Action::Accept(ref tokens) => {
                    let accepted = self.accept_all(&mut matcher, tokens, &request.eos);
                    MatcherStep::new(Some(accepted).filter(|_| !self.habits.is_closed), matcher.mask())
                }
                Action::Rollback(count) => {
                    matcher.roll_back(if self.has(&ROLLBACK_UNDOES_ONE_TOKEN) {
                        count.min(1)
                    } else {
                        count
                    });
                    MatcherStep::new(None, stale.or_else(|| matcher.mask()))
                }
                _ => return Err(Declined::unknown("script", format!("{action:?}"))),
            });
        }
        request.fill.iter().for_each(|fill| self.pass_through(fill, &mut answer));
        Ok(answer)
    }

    /// Writes each mask into the buffer, and reads it back from its row.
    fn pass_through(&self, fill: &Fill, answer: &mut MatcherAnswer) {
        let (stride, words, mut memory) = (fill.buffer[0].len(), answer.mask.len(), fill.buffer.concat());
        let first = fill.row * if self.has(&FILL_IGNORES_MASK_STRIDE) { words } else { stride };
        let later = answer.steps.iter_mut().filter_map(|step| step.mask.as_mut());
        for mask in [&mut answer.mask].into_iter().chain(later) {
            if !self.has(&FILL_KEEPS_OLD_BITS) {
                memory[first..][..if self.has(&FILL_CLEARS_THE_WHOLE_STRIDE) { stride } else { words }]
                    .fill(0);
            }
            memory[first..].iter_mut().zip(&*mask).for_each(|(word, bits)| *word |= bits);
            *mask = memory[fill.row * stride..][..words].into();
        }
        answer.buffer = Some(memory.chunks(stride).map(Vec::from).collect());
    }

    fn accept_all(&self, matcher: &mut Matcher, tokens: &[Token], eos: &[Token]) -> usize {
        if self.has(&EOS_CONSUMPTION_DEPENDS_ON_CHUNKS)
            && matcher.allowed().iter().all(|token| eos.contains(token))
        {
            // A grammar that was complete before the call counts as stopped.
            return 0;
        }
        if self.has(&ACCEPT_SKIPS_A_REFUSED_TOKEN) {
            return tokens.iter().filter(|&&token| matcher.accept(token)).count();
        }
        let accepted = tokens.iter().take_while(|&&token| matcher.accept(token)).count();
        if accepted < tokens.len() && self.has(&REFUSAL_UNDOES_A_TOKEN) {
            matcher.roll_back(1);
        }
        accepted
    }
}
