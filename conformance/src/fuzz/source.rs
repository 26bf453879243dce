//! The stream of trials that a seed gives for one engine.

use logitmus_analysis::batch::Size;
use logitmus_analysis::features::{self, Feature};
use logitmus_fixtures::Relation;
use logitmus_fixtures::http::Endpoint;
use logitmus_protocol::profile::Server;
use logitmus_protocol::request::Op;
use logitmus_protocol::{Limits, Request};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::draw;
use super::repertoire::Repertoire;
use super::trial::Trial;

/// How often a request is drawn anew if it cannot do without a feature that the engine seems to lack.
const REDRAWS: usize = 8;

pub(crate) struct Source {
    random: TestRunner,
    /// The operations in the order of their turns.
    turns: Vec<(&'static str, BoxedStrategy<Request>)>,
    taken: usize,
    is_for_a_server: bool,
    pub repertoire: Repertoire,
}

pub(crate) struct Drawn {
    pub trial: Trial,
    pub tree: Box<dyn ValueTree<Value = Request>>,
    /// The features that were taken out of the tree's value.
    pub withheld: Vec<Feature>,
}

/// The trial of a drawn request, without some of its features. None if it cannot do without its constraint.
pub(crate) fn finish(request: Request, withheld: &[Feature]) -> Option<Trial> {
    withheld.iter().try_fold(Trial::new(request, None), |mut trial, &feature| {
        if !trial.features().contains(&feature) {
            return Some(trial);
        }
        features::remove(&mut trial.request, feature);
        let is_needed = matches!(feature, Feature::Constraint(_)) && trial.request.constraint().is_some();
        (!is_needed).then(|| Trial::new(trial.request, None))
    })
}

impl Source {
    /// `ops` is not empty. A server gets only generations on the test model.
    pub(crate) fn new(seed: u64, ops: &[&'static str], limits: &Limits, server: Option<&Server>) -> Self {
        let mut key = [0; 32];
        key[..8].copy_from_slice(&seed.to_le_bytes());
        // The default reads environment variables, none of which may change what a seed gives.
        let config = Config {
            failure_persistence: None,
            max_local_rejects: u32::MAX,
            max_flat_map_regens: 0,
            ..Config::default()
        };
        let random = TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &key));
        // Whole generations have the most features.
        let further = ["beam_search", "generate", "beam_search"].into_iter().filter(|op| ops.contains(op));
        let turns = match server {
            Some(server) => vec![("generate", draw::server::requests(server))],
            None => ops.iter().copied().chain(further).map(|op| (op, draw::requests(op, limits))).collect(),
        };
        Self { random, turns, taken: 0, is_for_a_server: server.is_some(), repertoire: Repertoire::default() }
    }

    fn one<S: Strategy>(&mut self, strategy: S) -> S::Value {
        strategy.new_tree(&mut self.random).expect("these strategies reject nothing").current()
    }

    pub(crate) fn next(&mut self) -> Drawn {
        let mut drawn = self.draw();
        let endpoint = if self.taken.is_multiple_of(2) { Endpoint::Chat } else { Endpoint::Completions };
        drawn.trial.endpoint = self.is_for_a_server.then_some(endpoint);
        drawn
    }

    fn draw(&mut self) -> Drawn {
        let (op, strategy) = self.turns[self.taken % self.turns.len()].clone();
        self.taken += 1;
        let mut redraws = 0;
        loop {
            let tree = strategy.new_tree(&mut self.random).expect("no limit is set on rejections");
            let whole = Trial::new(tree.current(), None);
            let mut withheld = Vec::from_iter(whole.features());
            withheld.retain(|feature| !self.one(prop::bool::weighted(self.repertoire.trust(op, feature))));
            match finish(whole.request.clone(), &withheld) {
                Some(trial) => return Drawn { trial, tree, withheld },
                None if redraws == REDRAWS => return Drawn { trial: whole, tree, withheld: Vec::new() },
                None => redraws += 1,
            }
        }
    }

    /// A relation that may hold for the request.
    pub(crate) fn relation(&mut self, request: &Request) -> Relation {
        if self.is_for_a_server {
            return if request.random().is_some() { Relation::Again } else { Relation::Whole };
        }
        let size = Size::of(request);
        let mut options = vec![Relation::Relabelled { pivot: self.one(0..size.vocab_size as u32) }];
        if matches!(request.operation(), Op::BeamSearch | Op::Generate | Op::Verify | Op::Sample) {
            options.push(Relation::Shifted { constant: self.one(select(&[-100.0, -8.0, 3.0, 100.0][..])) });
        }
        options.extend([Relation::Alone; 2].into_iter().filter(|_| size.batch > 1));
        let has_drafts = matches!(request, Request::Generate(it) if it.draft.is_some())
            || request.operation() == Op::Verify;
        options.extend([Relation::Plain; 2].into_iter().filter(|_| has_drafts));
        options.extend(features::of(request).contains(&Feature::Stream).then_some(Relation::Whole));
        self.one(select(options))
    }
}
