//! `beam_search`: the prompts of a batch advance in step, each in its own slots.

mod candidates;
mod pool;
mod slots;
mod step;
mod variety;

use std::borrow::Cow;

use logitmus_common::model::Script;
use logitmus_protocol::Token;
use logitmus_protocol::profile::BeamChoices;
use logitmus_protocol::reply::{BeamAnswer, ObservedStep};
use logitmus_protocol::request::{BeamSearch, Processor};

use crate::Engine;
use crate::declined::Declined;
use crate::faults::*;
use crate::language::Language;
use crate::stopping::{Stopping, stopping_of};
use pool::Pool;
use slots::Slot;

/// Histories are not shown where they would hold more tokens than this.
const MOST_OBSERVED: usize = 1 << 22;

/// What the searches of a batch share.
struct Batch<'a> {
    engine: &'a Engine,
    request: &'a BeamSearch,
    choices: BeamChoices,
    /// That of one group.
    width: usize,
    model: Script<'a>,
    language: Option<Language<'a>>,
    stopping: Stopping<'a>,
}

/// The search of one prompt, or of one of its groups.
struct Search<'a> {
    batch: &'a Batch<'a>,
    row: usize,
    /// The tokens that earlier groups took at this step.
    avoided: Vec<Token>,
    prompt: &'a [Token],
    /// What processors see before the generated tokens.
    preamble: Vec<Token>,
    slots: Vec<Slot>,
    /// The parent of each slot at the step before.
    earlier_parents: Vec<usize>,
    pool: Pool<'a>,
    /// Whether the first candidate of some step has ended.
    best_has_ended: bool,
    is_running: bool,
    observed: Option<Vec<ObservedStep>>,
}

impl Engine {
    pub(crate) fn beam_search(&self, request: &BeamSearch) -> Result<BeamAnswer, Declined> {
        let request = &*self.as_understood(request);
        let language = request.constraint.as_ref().zip(request.validate()?);
        let batch = Batch {
            engine: self,
            request,
            choices: self.profile.beam,
            width: request.beam_width / request.beam_groups,
            model: Script::new(&request.model),
            language: language
                .map(|(spec, compiled)| Language::new(self, spec, compiled, request.vocabulary.as_deref())),
            stopping: stopping_of!(self, request),
        };
        let groups = request.beam_groups;
        let mut searches = Vec::from_iter(
            (0..request.prompts.len() * groups).map(|index| Search::new(&batch, index / groups)),
        );
        for number in 1.. {
            let mut taken = Vec::new();
            for (index, search) in searches.iter_mut().enumerate() {
                search.begin_turn(index % groups == 0, &mut taken);
                let is_dragged_along = !search.slots.is_empty() && self.has(&EARLY_STOP_WAITS_FOR_BATCH);
                if search.is_running || is_dragged_along {
                    search.step(number, &mut taken)?;
                }
            }
            let running = searches.iter().filter(|search| search.is_running).count();
            if running == 0 || (running < searches.len() && self.has(&FIRST_PROMPT_TO_STOP_ENDS_THE_BATCH)) {
                break;
            }
        }

        let (outputs, observed): (_, Vec<_>) = searches.chunks_mut(groups).map(variety::joined).unzip();
        let mut answer = BeamAnswer::new(outputs);
        batch.stopping.hand_back(&mut answer.outputs, request.beam_width);
        answer.observed = observed.into_iter().collect();
        Ok(answer)
    }

    /// The request as it reaches the search.
    fn as_understood<'a>(&self, asked: &'a BeamSearch) -> Cow<'a, BeamSearch> {
        let mut request = Cow::Borrowed(asked);
        if self.has(&BEAM_IGNORES_ALLOW_LIST) {
            request
                .to_mut()
                .processors
                .retain(|processor| !matches!(processor, Processor::AllowedTokens { .. }));
        }
        if self.has(&BEAM_IGNORES_THE_CONSTRAINT) {
            request.to_mut().constraint = None;
        }
        if self.has(&BEAM_IGNORES_STOP_STRINGS) {
            request.to_mut().stop_strings.clear();
        }
        if self.has(&WIDTH_ONE_SKIPS_THE_MINIMUM) && asked.beam_width == 1 {
            request.to_mut().min_new_tokens = 0;
        }
        if self.has(&WIDTH_ZERO_IS_TAKEN_FOR_ONE) {
            request.to_mut().beam_width = asked.beam_width.max(1);
        }
        if self.has(&NUM_RETURN_IS_IGNORED) {
            request.to_mut().num_return = None;
        }
        if self.has(&LENGTH_PENALTY_ZERO_IS_TAKEN_FOR_UNSET) && asked.length_penalty == 0.0 {
            request.to_mut().length_penalty = 1.0;
        }
        request
    }
}

impl<'a> Search<'a> {
    fn new(batch: &'a Batch<'a>, row: usize) -> Self {
        let (engine, request, prompt) = (batch.engine, batch.request, &batch.request.prompts[row][..]);
        let mut preamble = engine.seen_of(prompt).to_vec();
        if engine.has(&PADDING_COUNTS_AS_HISTORY) {
            let longest = request.prompts.iter().map(Vec::len).max().unwrap_or(0);
            preamble.splice(..0, vec![request.pad.unwrap_or(0); longest - prompt.len()]);
        }
        let copies = if engine.has(&ALL_SLOTS_START_LIVE) { batch.width } else { 1 };
        let shown = request.prompts.len() * request.beam_width * request.max_new_tokens.pow(2);
        Self {
            batch,
            row,
            avoided: Vec::new(),
            prompt,
            preamble,
            slots: vec![Slot::first(batch, prompt); copies],
            earlier_parents: Vec::new(),
            pool: Pool::new(batch, prompt),
            best_has_ended: false,
            is_running: true,
            observed: (!engine.habits.is_closed && shown <= MOST_OBSERVED).then(Vec::new),
        }
    }
}
