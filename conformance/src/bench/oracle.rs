//! The `oracle` backend under the benchmark: what the plain code costs. It has one thread.

use std::time::Duration;

use anyhow::Result;
use logitmus_common::step::BeamConfig;
use logitmus_cpu::internal::Floor;
use logitmus_oracle::beam::{Rules, Step};
use logitmus_oracle::tree;
use logitmus_protocol::Constraint;

use super::beams::{BeamWorkload, LiveBeam, oracle_step};
use super::host::{self, read_time};
use super::measure::timed;
use super::report::Setting;
use super::trees::{NODES, TreeWorkload};
use super::{BeamRun, Subject, TreeRun};

pub(crate) struct PlainOracle;

impl Subject for PlainOracle {
    type Trie = Constraint;

    fn setting(&self) -> Setting {
        Setting { instruction_set: "scalar".into(), threads: 1 }
    }

    fn prepare(&self, trie: Constraint) -> Result<Constraint> {
        Ok(trie)
    }

    fn beams<'a>(
        &self,
        workload: &'a BeamWorkload,
        trie: Option<Constraint>,
    ) -> Result<Box<dyn BeamRun + 'a>> {
        let config = workload.config.with_constraint(trie);
        let floor = Floor::new(1, workload.rows(), config.vocab_size)?;
        Ok(Box::new(Beams { workload, config, last: Vec::new(), floor }))
    }

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>> {
        let (constraint, compile_time) = timed(|| workload.compile());
        let constraint = constraint?;
        host::trees(workload, 1, compile_time, move |masks| {
            let mut total = Duration::ZERO;
            let each_tree = workload.prefixes.iter().zip(masks.chunks_mut(NODES * workload.words()));
            for (index, (prefix, masks)) in each_tree.enumerate() {
                let arrays = [&workload.next_token, &workload.next_sibling, &workload.draft_tokens];
                let arrays = arrays.map(|array| &array[index * NODES..][..NODES]);
                let root = constraint.accept(constraint.start(), "prefix", prefix)?;
                let (nodes, time) = timed(|| tree::traverse(arrays, &constraint, root));
                let words = nodes?.into_iter().filter_map(|node| node.mask).flatten();
                masks.iter_mut().zip(words).for_each(|(place, word)| *place = word);
                total += time;
            }
            Ok(total)
        })
    }
}

struct Beams<'a> {
    workload: &'a BeamWorkload,
    config: BeamConfig<Constraint>,
    /// One for each prompt, once the search has been reset.
    last: Vec<Step>,
    floor: Floor,
}

impl BeamRun for Beams<'_> {
    fn reset(&mut self) -> Result<()> {
        let rules = Rules::new(&self.config, &self.workload.prompts)?;
        self.last = self.workload.prompts.iter().map(|_| rules.start()).collect();
        Ok(())
    }

    fn step(&mut self, index: usize) -> Result<Duration> {
        let (workload, vocab_size) = (self.workload, self.config.vocab_size);
        let (rules, mut total) = (Rules::new(&self.config, &workload.prompts)?, Duration::ZERO);
        let firsts = workload.window(index).step_by(self.config.beam_width * vocab_size);
        for (last, first) in self.last.iter_mut().zip(firsts) {
            let (rows, previous) = (first..first + last.live.len() * vocab_size, std::mem::take(last));
            let (step, time) =
                timed(|| oracle_step(&rules, previous, &workload.log_probabilities(rows), vocab_size));
            (*last, total) = (step?, total + time);
        }
        Ok(total)
    }

    fn floor(&mut self, index: usize) -> Result<Duration> {
        read_time(&mut self.floor, self.workload, index)
    }

    fn live(&self) -> Result<Vec<LiveBeam>> {
        Ok(LiveBeam::all_of(&self.last, self.config.beam_width))
    }
}
