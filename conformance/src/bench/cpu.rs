//! The `cpu` backend under the benchmark.

use std::time::Duration;

use anyhow::{Context, Result};
use logitmus_cpu::internal::{Floor, InstructionSet};
use logitmus_cpu::{BeamConfig, BeamStepper, ConstraintState, CpuConstraint, DraftTrees, Logits, TreeMasker};
use logitmus_oracle::Constraint;
use logitmus_oracle::profile::TreeChoices;

use super::beams::{BeamWorkload, LiveBeam, VOCAB_SIZE, Values};
use super::measure::timed;
use super::report::Setting;
use super::trees::TreeWorkload;
use super::{BeamRun, Subject, TreeRun};

pub struct Cpu {
    threads: usize,
    instruction_set: (&'static str, InstructionSet),
}

impl Cpu {
    /// With no instruction set named, it takes the widest.
    pub fn new(threads: usize, wanted: Option<&str>) -> Result<Self> {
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
        let request = &workload.request;
        let mut config = BeamConfig::new(VOCAB_SIZE, request.beam_width, request.max_new_tokens);
        (config.eos, config.constraint) = (request.eos.clone(), trie);
        (config.threads, config.instruction_set) = (Some(self.threads), self.instruction_set.1);
        let stepper = BeamStepper::new(&config, &request.prompts)?;
        Ok(Box::new(Beams {
            workload,
            stepper,
            floor: Floor::new(self.threads, request.beam_width, VOCAB_SIZE)?,
        }))
    }

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>> {
        let (masker, compile_time) = timed(|| TreeMasker::new(workload.compile()?, TreeChoices::default()));
        let masker = masker?.with_threads(Some(self.threads))?;
        let roots =
            workload.prefixes.iter().map(|prefix| masker.start().after(prefix)).collect::<Result<_, _>>()?;
        let floor = Floor::new(self.threads, workload.draft_tokens.len(), workload.words())?;
        // Not zeros, whose pages the system would supply during the first call.
        let masks = vec![u32::MAX; workload.expected.len()];
        Ok(Box::new(Trees { workload, masker, roots, masks, floor, compile_time }))
    }
}

fn logits(workload: &BeamWorkload, index: usize) -> Result<Logits<'_>> {
    let (window, rows) = (workload.window(index), workload.request.beam_width);
    Ok(match &workload.logits {
        Values::F32(values) => Logits::new(&values[window], rows, VOCAB_SIZE, VOCAB_SIZE),
        Values::Bf16(values) => Logits::new(&values[window], rows, VOCAB_SIZE, VOCAB_SIZE),
    }?)
}

/// The quicker of two ways to read a step's logits.
pub fn read_time(floor: &mut Floor, workload: &BeamWorkload, index: usize) -> Result<Duration> {
    let logits = logits(workload, index)?;
    Ok(timed(|| _ = floor.read::<1>(&logits)).1.min(timed(|| _ = floor.read::<4>(&logits)).1))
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
        Ok((0..stepper.live_counts()[0] as usize).map(beam).collect())
    }
}

struct Trees<'a> {
    workload: &'a TreeWorkload,
    masker: TreeMasker,
    roots: Vec<ConstraintState>,
    masks: Vec<u32>,
    floor: Floor,
    compile_time: Duration,
}

impl TreeRun for Trees<'_> {
    fn compile_time(&self) -> Duration {
        self.compile_time
    }

    fn traverse(&mut self) -> Result<Duration> {
        let TreeWorkload { next_token, next_sibling, draft_tokens, .. } = self.workload;
        let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states: &self.roots };
        let (outcome, time) =
            timed(|| self.masker.write_masks(&batch, &mut self.masks, self.workload.words()));
        Ok(outcome.map(|()| time)?)
    }

    fn floor(&mut self) -> Result<Duration> {
        Ok(timed(|| self.floor.write(&mut self.masks, self.workload.words())).1)
    }

    fn masks(&self) -> Result<Vec<u32>> {
        Ok(self.masks.clone())
    }
}
