//! One prompt's search, with all the memory that its steps need.

use logitmus_protocol::profile::{DeadEnd, Score};
use logitmus_protocol::reply::Output;
use logitmus_protocol::{Code, Refusal, Token};

use super::plan::Plan;
use super::progress::Progress;
use super::row::{Beam, Row};
use super::scan::Scan;
use super::screen::{Screen, rows_a_wave};
use super::select::Selection;
use super::special::{Special, Specials};
use super::window::Window;
use crate::constraint::check_work;
use crate::error::{Error, Result};
use crate::logits::{Logits, Values};

#[derive(Clone, Copy, Debug)]
enum Fault {
    BadLogit,
    DeadEnd,
    OverBudget,
}

/// What a step learns of the beam in one slot.
#[derive(Debug)]
struct Slot {
    specials: Vec<Special>,
    windows: Vec<Vec<Special>>,
    scan: Scan,
}

impl Slot {
    fn row<'a>(
        &'a self,
        plan: &'a Plan,
        beam: &'a Beam,
        logits: Values<'a>,
        shared: &'a [Special],
    ) -> Row<'a> {
        Row::new(plan, beam, logits, Specials { shared, own: &self.specials }, &self.windows)
    }
}

#[derive(Debug)]
pub(super) struct Search {
    pub progress: Progress,
    /// The prompt's place in the batch.
    index: usize,
    prompt: Vec<Token>,
    shared_specials: Vec<Special>,
    slots: Vec<Slot>,
    selection: Selection,
    fault: Option<Fault>,
}

impl Search {
    /// Each beam has `room` for special tokens of its own.
    pub(crate) fn new(plan: &Plan, index: usize, prompt: &[Token], room: usize) -> Self {
        let window = |it: &Window| Vec::with_capacity(it.room(prompt, plan.config.max_new_tokens));
        let slot = |_| Slot {
            specials: Vec::with_capacity(room),
            windows: plan.rules.windows.iter().map(window).collect(),
            scan: Scan::new(plan.config.vocab_size),
        };
        Self {
            progress: Progress::new(plan, prompt),
            index,
            prompt: prompt.to_vec(),
            shared_specials: plan.rules.shared_specials(prompt),
            slots: (0..plan.config.beam_width).map(slot).collect(),
            selection: Selection::new(plan),
            fault: None,
        }
    }

    pub(crate) fn start(&mut self, plan: &Plan) {
        self.progress.start(plan);
        self.fault = None;
    }

    pub(crate) fn step(&mut self, plan: &Plan, logits: &Logits) {
        self.progress.fetch_masks(plan);
        let beams = self.progress.live();
        if beams.is_empty() {
            return;
        }
        let (slots, shared) = (&mut self.slots[..beams.len()], &self.shared_specials[..]);
        let logits_of = |rank: usize| logits.row(self.index * plan.config.beam_width + rank);
        let (mut screen, mut is_sound, wave) = (Screen::default(), true, rows_a_wave(plan));
        for (first, slots) in (0..).step_by(wave).zip(slots.chunks_mut(wave)) {
            let bar = self.selection.bar(plan);
            plan.threads.for_each(slots, |index, Slot { specials, windows, scan }| {
                let beam = &beams[first + index];
                plan.rules.list_own_specials(&self.prompt, &beam.tokens, specials);
                for (window, list) in plan.rules.windows.iter().zip(&mut *windows) {
                    window.count(&self.prompt, &beam.tokens, list);
                }
                let specials = Specials { shared, own: specials };
                screen.scan(&Row::new(plan, beam, logits_of(first + index), specials, windows), bar, scan);
            });
            is_sound = slots.iter().all(|slot| slot.scan.is_sound);
            if !is_sound {
                break;
            }
            beams[first..].iter().zip(&*slots).for_each(|(beam, slot)| screen.learn(beam.sum, &slot.scan));
            self.selection.offer(plan, first..first + slots.len(), |rank| {
                let slot = &slots[rank - first];
                (slot.row(plan, &beams[rank], logits_of(rank), shared), &slot.scan)
            });
        }

        let is_stuck = |beam: &Beam| beam.allowed(plan).is_some_and(|mut tokens| tokens.next().is_none());
        if !is_sound {
            self.fault = Some(Fault::BadLogit);
        } else if plan.choices.dead_end == DeadEnd::Refused && beams.iter().any(is_stuck) {
            self.fault = Some(Fault::DeadEnd);
        } else if check_work(self.progress.work).is_err() {
            self.fault = Some(Fault::OverBudget);
        }
        if self.fault.is_some() {
            self.selection.clear();
            return self.progress.abandon();
        }

        let row = |rank: usize| slots[rank].row(plan, &beams[rank], logits_of(rank), shared);
        let ranked = self.selection.take_ranked(plan, beams.len(), row);
        self.progress.advance(plan, ranked);
    }

    pub(crate) fn result(&self, plan: &Plan) -> Result<Vec<Output>> {
        let (prompt, step) = (self.index, self.progress.steps);
        match self.fault {
            Some(Fault::BadLogit) => return Err(Error::BadLogit { prompt, step }),
            Some(Fault::DeadEnd) => {
                let cause = format_args!("allows nothing after a beam of prompt {prompt}, at step {step}");
                return Err(Refusal::at(Code::NoAllowedToken, "constraint", cause).into());
            }
            Some(Fault::OverBudget) => check_work(self.progress.work)?,
            None => {}
        }
        let outputs = self.progress.pool.entries.iter().take(plan.config.returned()).map(|entry| {
            let score = if plan.choices.score == Score::Sum { entry.sum } else { entry.score };
            Output::new(entry.tokens.clone(), Some(score), Some(entry.finish))
        });
        Ok(outputs.collect())
    }
}
