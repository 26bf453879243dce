//! The stream of trials that a seed gives for one engine.

use logitmus_analysis::batch::Size;
use logitmus_analysis::features::{self, Feature};
use logitmus_analysis::nodes::Nodes;
use logitmus_coverage::{Model, Plan};
use logitmus_fixtures::Relation;
use logitmus_fixtures::generate::enlarged::Enlarged;
use logitmus_fixtures::generate::words::Words;
use logitmus_fixtures::http::Endpoint;
use logitmus_protocol::profile::Server;
use logitmus_protocol::request::Op;
use logitmus_protocol::{Greeting, Request, limits};
use logitmus_suite::reach::beyond_reach;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::repertoire::Repertoire;
use super::server;
use super::trial::Trial;

/// How often a request is drawn anew if it is beyond the engine's limits, or cannot do without a feature that the
/// engine seems to lack.
const REDRAWS: usize = 64;

pub(crate) struct Source {
    words: Words,
    /// The operations in the order of their turns.
    turns: Vec<Model>,
    /// A server gets only generations on the test model.
    server: Option<(BoxedStrategy<Request>, TestRunner)>,
    greeting: Greeting,
    taken: usize,
    pub repertoire: Repertoire,
}

pub(crate) struct Drawn {
    pub trial: Trial,
    recipe: Enlarged,
}

impl Drawn {
    /// The request as it was before it was enlarged, and with one enlargement at a time.
    pub(crate) fn smaller(&self) -> Vec<Request> {
        let Enlarged { prompt, vocabulary, batch, request } = self.recipe.clone();
        let small = || Enlarged::new(request.clone());
        let recipes = [
            small(),
            Enlarged { batch, ..small() },
            Enlarged { prompt, ..small() },
            Enlarged { vocabulary, ..small() },
        ];
        recipes.iter().filter(|_| !self.recipe.changes_nothing()).map(Enlarged::whole).collect()
    }
}

impl Source {
    /// `ops` is not empty.
    pub(crate) fn new(seed: u64, ops: &[&'static str], greeting: &Greeting, server: Option<&Server>) -> Self {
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
        Self {
            words: Words::new(seed),
            turns: ops.iter().copied().chain(further).filter_map(Op::named).map(Model::of).collect(),
            server: server.map(|server| (server::requests(server), random)),
            greeting: greeting.clone(),
            taken: 0,
            repertoire: Repertoire::default(),
        }
    }

    pub(crate) fn next(&mut self) -> Drawn {
        self.taken += 1;
        let mut redraws = 0;
        let mut drawn = loop {
            let mut recipe = self.draw(redraws);
            self.shorten(&mut recipe.request);
            let is_taken = self.withhold(&mut recipe.request);
            let trial = Trial::new(recipe.whole(), None);
            if redraws == REDRAWS || is_taken && beyond_reach(&self.greeting, &trial.request).is_none() {
                break Drawn { trial, recipe };
            }
            redraws += 1;
        };
        let endpoint = if self.taken.is_multiple_of(2) { Endpoint::Chat } else { Endpoint::Completions };
        drawn.trial.endpoint = self.server.is_some().then_some(endpoint);
        drawn
    }

    fn draw(&mut self, redraws: usize) -> Enlarged {
        if let Some((requests, random)) = &mut self.server {
            return Enlarged::new(
                requests.new_tree(random).expect("no limit is set on rejections").current(),
            );
        }
        let model = &self.turns[(self.taken - 1) % self.turns.len()];
        let mut widths = self.greeting.limits.beam_widths.clone().unwrap_or_default();
        widths.retain(|width| (1..=limits::BEAM_WIDTH).contains(width));
        loop {
            let plan = Plan::random(model, &widths, redraws < 4, &mut self.words);
            if let Some(recipe) =
                logitmus_coverage::draw(&plan, &mut self.words).filter(|it| it.request.validate().is_ok())
            {
                return recipe;
            }
        }
    }

    /// Cuts a request down to small limits, which few draws would meet by chance.
    fn shorten(&self, request: &mut Request) {
        let (limits, size) = (&self.greeting.limits, Size::of(request));
        let room = limits
            .tokens
            .and_then(|most| most.checked_sub(size.tokens - size.steps))
            .filter(|&room| room > 0);
        room.into_iter().for_each(|room| features::limit_steps(request, room));
        if let Some(most) = limits.nodes {
            request
                .trees_mut()
                .into_iter()
                .for_each(|tree| Nodes::read(&tree).pruned(|node| node < most).write(tree));
        }
    }

    /// Takes out most of what the engine seems to lack. False if the request cannot do without it.
    fn withhold(&mut self, request: &mut Request) -> bool {
        const STEPS: usize = 1 << 20;
        Trial::new(request.clone(), None).features().into_iter().all(|feature| {
            if (self.words.below(STEPS) as f64) < self.repertoire.trust(request.op(), &feature) * STEPS as f64
            {
                return true;
            }
            features::remove(request, feature);
            !matches!(feature, Feature::Constraint(_)) || request.constraint().is_none()
        })
    }

    /// A relation that may hold for the request.
    pub(crate) fn relation(&mut self, request: &Request) -> Relation {
        if self.server.is_some() {
            return if request.random().is_some() { Relation::Again } else { Relation::Whole };
        }
        let size = Size::of(request);
        let mut options = vec![Relation::Relabelled { pivot: self.words.below(size.vocab_size) as u32 }];
        if matches!(request.operation(), Op::BeamSearch | Op::Generate | Op::Verify | Op::Sample) {
            options.push(Relation::Shifted { constant: self.words.pick(&[-100.0, -8.0, 3.0, 100.0]) });
        }
        options.extend([Relation::Alone; 2].into_iter().filter(|_| size.batch > 1));
        let has_drafts = matches!(request, Request::Generate(it) if it.draft.is_some())
            || request.operation() == Op::Verify;
        options.extend([Relation::Plain; 2].into_iter().filter(|_| has_drafts));
        options.extend(features::of(request).contains(&Feature::Stream).then_some(Relation::Whole));
        self.words.pick(&options)
    }
}
