//! The `oracle` backend under the benchmark: what the plain code costs. It has one thread.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use logitmus_cpu::internal::Floor;
use logitmus_oracle::beam::{Search, Step};
use logitmus_oracle::request::DraftTree;
use logitmus_oracle::{Constraint, Profile, tree};

use super::beams::{BeamWorkload, LiveBeam, VOCAB_SIZE, oracle_step};
use super::host::{self, read_time};
use super::measure::timed;
use super::report::Setting;
use super::trees::{NODES, TreeWorkload};
use super::{BeamRun, Subject, TreeRun};

static REFERENCE: LazyLock<Profile> = LazyLock::new(Profile::default);

pub struct PlainOracle;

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
        let mut search = Search::new(&workload.request, &REFERENCE)?;
        search.constraint = trie;
        let floor = Floor::new(1, workload.request.beam_width, VOCAB_SIZE)?;
        Ok(Box::new(Beams { workload, last: search.start(), search, floor }))
    }

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>> {
        let (constraint, compile_time) = timed(|| workload.compile());
        let request = |(index, prefix): (usize, &Vec<_>)| {
            let mut tree = DraftTree::new(workload.vocabulary.len(), workload.spec.clone());
            let arrays = [&workload.next_token, &workload.next_sibling, &workload.draft_tokens];
            [tree.next_token, tree.next_sibling, tree.draft_tokens] =
                arrays.map(|array| array[index * NODES..][..NODES].to_vec());
            tree.prefix.clone_from(prefix);
            tree
        };
        let (constraint, requests) =
            (constraint?, Vec::from_iter(workload.prefixes.iter().enumerate().map(request)));
        host::trees(workload, 1, compile_time, move |masks| {
            let mut total = Duration::ZERO;
            for (request, masks) in requests.iter().zip(masks.chunks_mut(NODES * workload.words())) {
                let root = constraint.accept(constraint.start(), "prefix", &request.prefix)?;
                let (nodes, time) = timed(|| tree::traverse(request, &constraint, root));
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
    search: Search<'a>,
    last: Step,
    floor: Floor,
}

impl BeamRun for Beams<'_> {
    fn reset(&mut self) -> Result<()> {
        self.last = self.search.start();
        Ok(())
    }

    fn step(&mut self, index: usize) -> Result<Duration> {
        let (first, previous) = (self.workload.window(index).start, std::mem::take(&mut self.last));
        let rows = first..first + previous.live.len() * VOCAB_SIZE;
        let (step, time) =
            timed(|| oracle_step(&self.search, previous, &mut self.workload.log_probabilities(rows)));
        self.last = step?;
        Ok(time)
    }

    fn floor(&mut self, index: usize) -> Result<Duration> {
        read_time(&mut self.floor, self.workload, index)
    }

    fn live(&self) -> Result<Vec<LiveBeam>> {
        Ok(LiveBeam::all_of(&self.last))
    }
}
