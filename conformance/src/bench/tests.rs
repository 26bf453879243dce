//! A backend that is wrong gets no time.

use anyhow::Result;
use logitmus_cpu::CpuConstraint;
use logitmus_protocol::Constraint;

use super::beams::{BeamShape, BeamWorkload, Catalogue, Ids};
use super::cpu::Cpu;
use super::measure::{self, WrongResult};
use super::oracle::PlainOracle;
use super::report::Setting;
use super::rows::{self, Work};
use super::trees::{Language, Tokens, TreeShape, TreeWorkload};
use super::{BeamRun, Subject, TreeRun};

/// Ignores the trie, and masks trees under another pattern.
struct Careless(Cpu);

impl Subject for Careless {
    type Trie = CpuConstraint;

    fn setting(&self) -> Setting {
        self.0.setting()
    }

    fn prepare(&self, trie: Constraint) -> Result<CpuConstraint> {
        self.0.prepare(trie)
    }

    fn beams<'a>(
        &self,
        workload: &'a BeamWorkload,
        _: Option<CpuConstraint>,
    ) -> Result<Box<dyn BeamRun + 'a>> {
        self.0.beams(workload, None)
    }

    fn trees<'a>(&self, workload: &'a TreeWorkload) -> Result<Box<dyn TreeRun + 'a>> {
        let other = TreeShape {
            trees: 1,
            language: Language::Pattern("[a-z]*"),
            tokens: Tokens::Seeded(workload.vocabulary.len()),
        };
        self.0.trees(Box::leak(Box::new(TreeWorkload::new(other, None)?)))
    }
}

#[test]
fn a_wrong_result_is_an_error() {
    let careless = Careless(Cpu::new(1, None).unwrap());
    let rows =
        rows::select(&["beam-step-trie/k2".into(), "tree/dense/seeded".into()], false, |_| true).unwrap();
    assert_eq!(rows.len(), 2);
    for (name, work) in rows {
        let outcome = match work {
            Work::Beams(shape) => measure::beams(&careless, shape, None),
            Work::Trees(shape) => measure::trees(&careless, shape, None, None),
            Work::Schemas | Work::Sampling(_) => unreachable!("it was not selected"),
        };
        assert!(outcome.unwrap_err().context(name).is::<WrongResult>());
    }
}

pub(super) const SMALL_RETRIEVAL: BeamShape = BeamShape {
    prompts: 3,
    width: 4,
    vocab_size: 65,
    catalogue: Some(Catalogue { count: 500, length: 4, ids: Ids::Semantic(16) }),
    ..rows::RETRIEVAL
};

#[test]
fn a_retrieval_is_checked_for_every_prompt() {
    let (cpu, shape) = (Cpu::new(1, None).unwrap(), SMALL_RETRIEVAL);
    for row in
        [measure::beams(&cpu, shape, None), measure::beams(&PlainOracle, shape, None)].map(Result::unwrap)
    {
        assert_eq!((row.steps_us.len(), row.bytes), (4, 3 * (3 * 4 * 65 * size_of::<f32>())));
    }
    assert!(measure::beams(&Careless(cpu), shape, None).unwrap_err().is::<WrongResult>());
}

#[test]
fn catalogues_run_only_when_asked_for() {
    let catalogues = |globs: &[&str], scale| {
        let rows =
            rows::select(&Vec::from_iter(globs.iter().map(|&glob| glob.into())), scale, |_| true).unwrap();
        rows.iter().filter(|(name, _)| name.contains("-10m")).count()
    };
    assert_eq!([catalogues(&[], false), catalogues(&["*/k128"], false)], [0, 0]);
    assert_eq!([catalogues(&[], true), catalogues(&["catalogue*"], false)], [3, 2]);
    assert_eq!(catalogues(&["retrieval*"], false), 1);
}
