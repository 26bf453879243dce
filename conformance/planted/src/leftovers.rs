//! What earlier requests leave behind. Only a fault of the kind `Reuse` keeps any of it.

use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::{ConstraintSpec, Matcher, Part, Processor};
use logitmus_protocol::{Answer, Code, Reply, Request, Token};

use crate::Engine;
use crate::faults::*;

const BLOCK: usize = 16;
const LONGEST_KEY: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Leftovers {
    /// The request before, and its reply.
    last: Option<(Request, Reply)>,
    /// The first request that had each compiled constraint.
    compiled: Vec<Matcher>,
}

impl Engine {
    /// Answers a request, with and for whatever the fault keeps.
    pub(crate) fn call_with_leftovers(&mut self, asked: &Request) -> Reply {
        let mut request = asked.clone();
        if let Some((mut before, reply)) = self.left.last.clone().filter(|(it, _)| it.op() == asked.op()) {
            let was_malformed = matches!(reply, Reply::Rejected(it) if it.code == Code::InvalidTree);
            for (own, left) in request.parts_mut().into_iter().zip(before.parts_mut()) {
                self.inherit(own, left, was_malformed);
            }
        }
        if let Request::Matcher(matcher) = &mut request {
            self.look_up(matcher);
        }
        // What does not fit the request is not used.
        if request != *asked && request.validate().is_err() {
            request = asked.clone();
        }
        let mut reply = self.answer(&request).map_or_else(Reply::from, Reply::Result);
        let left = (asked.clone(), reply.clone());
        self.keep_old_pool(&request, &mut reply);
        self.left.last = Some(left);
        reply
    }

    fn inherit(&self, own: Part, left: Part, was_malformed: bool) {
        match (own, left) {
            (Part::Processors(own), Part::Processors(left)) => self.inherit_chain(own, left),
            (Part::MinNewTokens(own @ 0), Part::MinNewTokens(left)) if self.has(&MINIMUM_IS_NOT_CLEARED) => {
                *own = *left;
            }
            (Part::Indices(own @ None), Part::Indices(left)) if self.has(&INDICES_ARE_NOT_CLEARED) => {
                *own = left.take();
            }
            (Part::Prefix(own), Part::Prefix(left))
                if was_malformed && self.has(&REFUSED_TREE_KEEPS_ITS_PREFIX) =>
            {
                own.splice(..0, left.drain(..));
            }
            (Part::Prompts(own), Part::Prompts(left)) if self.has(&PREFIX_KEY_IS_THE_LAST_BLOCK) => {
                for (own, left) in own.iter_mut().zip(left).filter(|(own, _)| own.len() > BLOCK) {
                    if own.len() == left.len() && left.ends_with(&own[own.len() - BLOCK..]) {
                        own.clone_from(left);
                    }
                }
            }
            _ => {}
        }
    }

    fn inherit_chain(&self, own: &mut Vec<Processor>, left: &[Processor]) {
        let is_a_bias = |it: &&Processor| matches!(it, Processor::LogitBias { .. });
        let has_same_kinds = own.iter().map(Processor::kind).eq(left.iter().map(Processor::kind));
        let has_same_members = own.len() == left.len() && own.iter().all(|it| left.contains(it));
        if (has_same_kinds && self.has(&CHAIN_KEY_LACKS_THE_VALUES))
            || (has_same_members && self.has(&CHAIN_KEY_LACKS_THE_ORDER))
        {
            *own = left.into();
        } else if self.has(&BIAS_IS_NOT_CLEARED) && !own.iter().any(|it| is_a_bias(&it)) {
            own.extend(left.iter().find(is_a_bias).cloned());
        }
    }

    /// Gives a matcher the constraint that was first compiled under its key.
    fn look_up(&mut self, own: &mut Matcher) {
        let is_hit = |kept: &&Matcher| {
            let same_kind = kept.constraint.kind() == own.constraint.kind();
            let same_constraint = match text(&kept.constraint).zip(text(&own.constraint)) {
                Some((kept, own)) if self.has(&CONSTRAINT_KEY_LACKS_THE_KIND) => kept == own,
                Some((kept, own)) if self.has(&CONSTRAINT_KEY_IS_CUT_SHORT) => {
                    same_kind && kept.bytes().take(LONGEST_KEY).eq(own.bytes().take(LONGEST_KEY))
                }
                _ => kept.constraint == own.constraint,
            };
            same_constraint
                && kept.vocab_size == own.vocab_size
                && (self.has(&CONSTRAINT_KEY_LACKS_THE_EOS_IDS) || kept.eos == own.eos)
                && (self.has(&CONSTRAINT_KEY_LACKS_THE_BYTES) || kept.vocabulary == own.vocabulary)
        };
        match self.left.compiled.iter().find(is_hit).cloned() {
            Some(kept) => {
                (own.constraint, own.eos, own.vocabulary) = (kept.constraint, kept.eos, kept.vocabulary)
            }
            None => self.left.compiled.push(own.clone()),
        }
    }

    fn keep_old_pool(&self, request: &Request, reply: &mut Reply) {
        if self.has(&POOL_OUTLIVES_ITS_REQUEST)
            && let (Request::BeamSearch(own), Reply::Result(Answer::BeamSearch(answer))) = (request, reply)
            && let Some((Request::BeamSearch(before), old)) = self.left_output()
            && (before.beam_width, before.model.vocab_size) == (own.beam_width, own.model.vocab_size)
            && old.finish == Some(Finish::Eos)
            && let Some(rank) =
                answer.outputs[0].iter().position(|it| it.score.map(|it| it.0) < old.score.map(|it| it.0))
            && answer.outputs[0].iter().all(|it| it.tokens != old.tokens)
        {
            answer.outputs[0].pop();
            answer.outputs[0].insert(rank, old.clone());
        }
    }

    /// The request before, and its first output.
    fn left_output(&self) -> Option<(&Request, &Output)> {
        let (request, reply) = self.left.last.as_ref()?;
        let outputs = match reply {
            Reply::Result(Answer::BeamSearch(answer)) => &answer.outputs,
            Reply::Result(Answer::Generate(answer)) => &answer.outputs,
            _ => return None,
        };
        Some((request, outputs.first()?.first()?))
    }

    /// Under `fault`, what the request before generated.
    pub(crate) fn left_tokens(&self, fault: &'static Fault) -> &[Token] {
        self.left_output().filter(|_| self.has(fault)).map_or(&[], |(_, output)| &output.tokens)
    }

    /// What processors see besides a prompt.
    pub(crate) fn left_history(&self, prompt: &[Token], vocab_size: usize) -> &[Token] {
        match &self.left.last {
            Some((Request::Generate(it), _))
                if it.prompts[..] != [prompt] && it.model.vocab_size == vocab_size =>
            {
                self.left_tokens(&PENALTIES_OUTLIVE_THEIR_REQUEST)
            }
            _ => &[],
        }
    }

    /// The sum that a search starts from.
    pub(crate) fn left_sum(&self, width: usize) -> f32 {
        match self.left_output().filter(|_| width > 8 && self.has(&BEAM_SUMS_FROM_WRONG_SLOT)) {
            Some((Request::BeamSearch(it), best)) if it.beam_width > 8 => best.score.map_or(0.0, |it| it.0),
            _ => 0.0,
        }
    }
}

fn text(constraint: &ConstraintSpec) -> Option<&str> {
    match constraint {
        ConstraintSpec::Regex { pattern: text } | ConstraintSpec::Grammar { gbnf: text } => Some(text),
        _ => None,
    }
}
