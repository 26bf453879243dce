//! The `cpu` backend under the benchmark.

use std::time::Duration;

use anyhow::{Context, Result};
use logitmus_cpu::internal::{Floor, InstructionSet};
use logitmus_cpu::{BeamStepper, CpuConstraint, DraftTrees, TreeMasker};
use logitmus_protocol::Constraint;
use logitmus_protocol::profile::TreeChoices;

use super::beams::{BeamWorkload, LiveBeam, live_rows};
use super::host::{self, logits, read_time};
use super::measure::timed;
use super::report::Setting;
use super::trees::TreeWorkload;
use super::{BeamRun, Subject, TreeRun};

pub(crate) struct Cpu {
    threads: usize,
    instruction_set: (&'static str, InstructionSet),
}

impl Cpu {
    /// With no instruction set named, it takes the widest.
    pub(crate) fn new(threads: usize, wanted: Option<&str>) -> Result<Self> {
        let at_hand =
            Vec::from_iter(InstructionSet::all().into_iter().filter_map(|(name, set)| Some((name, set?))));
        let found =
            at_hand.iter().find(|(name, _)| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(name)));
        let instruction_set = *found.with_context(|| {
            let names = Vec::from_iter(at_hand.iter().map(|(name, _)| *name)).join(", ");
            format!("this machine has no instruction set {:?}; it has {names}", wanted.unwrap_or_default())
        })?;
        Ok(Self { threads, instruction_set })
    }
}

impl Subject for Cpu {
    type Trie = CpuConstraint;

    fn setting(&self) -> Setting {
        Setting { instruction_set: self.instruction_set.0.into(), threads: self.threads }
    }

    fn prepare(&self, trie: Constraint) -> Result<CpuConstraint> {
        Ok(CpuConstraint::new(trie)?)
    }

    fn beams<'a>(
        &self,
        workload: &'a BeamWorkload,
        trie: Option<CpuConstraint>,
    ) -> Result<Box<dyn BeamRun + 'a>> {
        let config = workload.config.with_constraint(trie);
        let stepper = BeamStepper::new(&config, &workload.prompts)?
            .with_threads(Some(self.threads))?
            .with_instruction_set(self.instruction_set.1);
        Ok(Box::new(Beams {
            workload,
            stepper,
            floor: Floor::new(self.threads, workload.rows(), config.vocab_size)?,
        }))
    }

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>> {
        let (masker, compile_time) = timed(|| TreeMasker::new(workload.compile()?, TreeChoices::default()));
        let mut masker = masker?.with_threads(Some(self.threads))?;
        let roots: Vec<_> =
            workload.prefixes.iter().map(|prefix| masker.start().after(prefix)).collect::<Result<_, _>>()?;
        host::trees(workload, self.threads, compile_time, move |masks| {
            let TreeWorkload { next_token, next_sibling, draft_tokens, .. } = workload;
            let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states: &roots };
            let (outcome, time) = timed(|| masker.write_masks(&batch, masks, workload.words()));
            Ok(outcome.map(|()| time)?)
        })
    }
}

struct Beams<'a> {
    workload: &'a BeamWorkload,
    stepper: BeamStepper,
    floor: Floor,
}

impl BeamRun for Beams<'_> {
    fn reset(&mut self) -> Result<()> {
        self.stepper.reset();
        Ok(())
    }

    fn step(&mut self, index: usize) -> Result<Duration> {
        let (outcome, time) = timed(|| anyhow::Ok(self.stepper.step(&logits(self.workload, index)?)?));
        outcome.map(|()| time)
    }

    fn floor(&mut self, index: usize) -> Result<Duration> {
        read_time(&mut self.floor, self.workload, index)
    }

    fn live(&self) -> Result<Vec<LiveBeam>> {
        let stepper = &self.stepper;
        let beam = |row| LiveBeam {
            parent: stepper.parents()[row],
            token: stepper.tokens()[row],
            sum: stepper.sums()[row],
        };
        Ok(live_rows(stepper.live_counts(), self.workload.config.beam_width).map(beam).collect())
    }
}
