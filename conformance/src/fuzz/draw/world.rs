//! What the parts of one request share: its sizes, and the tokens on which its features meet.

use std::ops::RangeInclusive;

use logitmus_common::model::Script;
use logitmus_oracle::sample::Distribution;
use logitmus_protocol::request::{Row, ScriptedModel};
use logitmus_protocol::{Limits, Token, limits};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::one_of;

/// The most logits that one request makes a model give, and the most that it holds itself.
pub(crate) const MOST_EVALUATED: usize = 1 << 21;
const MOST_HELD: usize = 1 << 18;
/// In a vocabulary up to this size, features meet on any token by chance.
const SMALL_VOCABULARY: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub vocab: usize,
    pub batch: usize,
    pub width: usize,
    /// The steps of a generation, the nodes of a tree, or the calls of a script.
    pub steps: usize,
    pub prompt: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct World {
    pub sizes: Sizes,
    /// The seed of the model's rows.
    pub seed: u32,
    pub prompts: Vec<Vec<Token>>,
    pub eos: Vec<Token>,
    /// How the first prompt goes on under the seeded rows, greedily.
    pub path: Vec<Token>,
    /// Tokens that are likely to be generated, and those at the edges of words and of the vocabulary.
    pub palette: Vec<Token>,
}

/// Mostly small; otherwise at or beside a size at which engines change code path.
fn size(
    small: RangeInclusive<usize>,
    [medium, large]: [&[usize]; 2],
    rarity: u32,
    limit: Option<usize>,
) -> BoxedStrategy<usize> {
    let sizes = prop_oneof![4 * rarity => small, 3 => one_of(medium), 1 => one_of(large)];
    sizes.prop_map(move |size| size.min(limit.unwrap_or(size)).max(1)).boxed()
}

fn widths(limits: &Limits) -> BoxedStrategy<usize> {
    let mut listed = limits.beam_widths.clone().unwrap_or_default();
    listed.retain(|width| (1..=limits::BEAM_WIDTH).contains(width));
    if !listed.is_empty() {
        return one_of(listed);
    }
    let any_width =
        size(1..=5, [&[6, 7, 8, 9, 16, 17], &[31, 32, 33, 64, 65, 129, 257]], 4, limits.beam_width);
    let pair = limits.beam_width.unwrap_or(2).clamp(1, 2);
    prop_oneof![1 => Just(pair), 3 => any_width].boxed()
}

fn sizes(op: &str, limits: &Limits) -> BoxedStrategy<Sizes> {
    let has_masks = matches!(op, "draft_tree" | "matcher" | "apply_mask");
    let has_rows = matches!(op, "process" | "sample" | "apply_mask");
    let vocabularies: [&[usize]; 2] = [
        &[1, 2, 12, 17, 31, 32, 33, 63, 64, 65, 100],
        &[127, 129, 256, 257, 1023, 1025, 4097, 32_769, 65_537],
    ];
    let vocab = size(3..=SMALL_VOCABULARY, vocabularies, if has_masks { 1 } else { 4 }, limits.vocab_size);
    let several = size(2..=3, [&[4, 5, 8, 9], &[16, 17, 33, 65]], 5, limits.batch);
    let batch = match op {
        "draft_tree" | "matcher" => Just(1).boxed(),
        _ => prop_oneof![3 => Just(1), 2 => several].boxed(),
    };
    let width = if op == "beam_search" { widths(limits) } else { Just(1).boxed() };
    let nodes: [&[usize]; 2] = [&[15, 17, 31, 32, 33, 64, 65], &[127, 129, 257, 1025]];
    let steps = match op {
        "draft_tree" | "verify" => size(1..=9, nodes, 8, limits.nodes),
        "matcher" => size(1..=8, nodes, 12, None),
        _ if has_rows => Just(1).boxed(),
        _ => size(1..=6, [&[7, 8, 9, 12, 17], &[31, 33, 65]], 12, limits.tokens.map(|tokens| tokens / 2)),
    };
    let prompts: [&[usize]; 2] = [&[7, 8, 9, 16, 17, 33], &[63, 65, 129, 257, 1025]];
    let prompt = size(1..=4, prompts, if has_rows { 4 } else { 12 }, limits.tokens.map(|tokens| tokens / 2));
    let most = if has_rows { MOST_HELD } else { MOST_EVALUATED };
    [vocab, batch, width, steps, prompt]
        .prop_map(|[vocab, batch, width, steps, prompt]| Sizes { vocab, batch, width, steps, prompt })
        .prop_filter("quick to answer", move |sizes| sizes.work() + sizes.history_tokens() <= most)
        .boxed()
}

impl Sizes {
    /// The logits that the request can make a model give.
    pub(crate) fn work(&self) -> usize {
        self.vocab * self.batch * self.width * self.steps
    }

    fn history_tokens(&self) -> usize {
        self.batch * self.width * self.steps * (self.prompt + self.steps)
    }

    fn edge_tokens(&self) -> Vec<Token> {
        let vocab = self.vocab as Token;
        if self.vocab <= SMALL_VOCABULARY {
            return (0..vocab).collect();
        }
        let edges = [0, 1, 31, 32, 255, 256, 65_535, 65_536].into_iter().filter(|&token| token < vocab - 1);
        edges.chain([vocab - 1]).collect()
    }
}

pub(crate) fn worlds(op: &str, limits: &Limits) -> BoxedStrategy<World> {
    let of_sizes = |sizes: Sizes| {
        let token = prop_oneof![3 => one_of(sizes.edge_tokens()), 1 => 0..sizes.vocab as Token].boxed();
        let prompts = prop_oneof![
            vec(vec(token.clone(), sizes.prompt), sizes.batch),
            vec(vec(token, 1..=sizes.prompt), sizes.batch)
        ];
        let eos = one_of([0, 0, 1, 1, 1, 1, 1, 1, 2, 3]).prop_flat_map(|count| vec(any::<Index>(), count));
        (any::<u32>(), prompts, eos)
            .prop_map(move |(seed, prompts, eos)| World::new(sizes, seed, prompts, &eos))
    };
    sizes(op, limits).prop_flat_map(of_sizes).boxed()
}

impl World {
    fn new(sizes: Sizes, seed: u32, prompts: Vec<Vec<Token>>, eos_picks: &[Index]) -> Self {
        let model = ScriptedModel::new(sizes.vocab, Row::Seeded { seed });
        let (script, mut history) = (Script::new(&model), prompts[0].clone());
        for _ in 0..sizes.steps.clamp(2, 6) {
            history.extend(Distribution::new(&script.logits(&history)).map(|row| row.best));
        }
        let path = history.split_off(prompts[0].len());
        let mut palette = [sizes.edge_tokens(), path.clone()].concat();
        palette.sort_unstable();
        palette.dedup();
        let mut eos = Vec::new();
        for token in eos_picks.iter().map(|pick| *pick.get(&palette)) {
            // A constraint needs a token that is no EOS.
            if !eos.contains(&token) && eos.len() + 1 < palette.len() {
                eos.push(token);
            }
        }
        Self { sizes, seed, prompts, eos, path, palette }
    }

    pub(crate) fn token(&self) -> BoxedStrategy<Token> {
        one_of(self.palette.clone())
    }

    /// One to three tokens, which often do occur: across the end of the prompt, or after it.
    pub(crate) fn phrase(&self) -> BoxedStrategy<Vec<Token>> {
        let last_of_prompt = &self.prompts[0][self.prompts[0].len() - 1..];
        let text = [last_of_prompt, &self.path].concat();
        let slices = (1..=3).flat_map(|length| text.windows(length).map(<[Token]>::to_vec));
        prop_oneof![one_of(Vec::from_iter(slices)), vec(self.token(), 1..=3)].boxed()
    }
}
