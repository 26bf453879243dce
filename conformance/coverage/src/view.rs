//! A request and its reference answer, in a form that is the same for every operation.

use logitmus_analysis::batch::Size;
use logitmus_analysis::nodes::Nodes;
use logitmus_oracle::Oracle;
use logitmus_protocol::reply::{Finish, Output};
use logitmus_protocol::request::{Action, Hex, Logits, Parameter, Part, Processor, Random, Row};
use logitmus_protocol::{Answer, Code, Profile, Real, Request, Token};

/// A change of a beam's score that no tolerance hides.
const VISIBLE: f32 = 0.02;

/// What a request says.
#[derive(Default)]
pub(crate) struct Fields {
    pub size: Size,
    /// Or histories.
    pub prompts: Vec<Vec<Token>>,
    pub eos: Vec<Token>,
    pub pad: Option<Token>,
    pub minimum: usize,
    pub length_penalty: f64,
    pub chains: Vec<Vec<Processor>>,
    pub stop_sequences: Vec<Vec<Token>>,
    pub spellings: Vec<Hex>,
    pub draws: Vec<f64>,
    pub draft_length: Option<usize>,
    pub logprobs: Option<usize>,
    pub trees: Vec<Nodes>,
    pub prefix: usize,
    pub script: Vec<Action>,
    /// Those that it writes out, a row at a time.
    pub logits: Vec<Vec<Real>>,
    /// The length of its longest list of EOS ids, stops, members, edges or a processor's entries.
    pub longest_list: usize,
}

impl Fields {
    pub(crate) fn of(request: &Request) -> Self {
        let mut fields = Self { size: Size::of(request), length_penalty: 1.0, ..Self::default() };
        let mut request = request.clone();
        fields.trees = request.trees_mut().iter().map(Nodes::read).collect();
        fields.chains = request.chains_mut().into_iter().map(|chain| chain.clone()).collect();
        let mut lengths = vec![request.stop_strings().len()];
        let length = |parameter: Parameter| match parameter {
            Parameter::Tokens(list) => list.len(),
            Parameter::Sequences(list) => list.len(),
            Parameter::TokenValues(list) => list.len(),
            Parameter::Edges(list) => list.len(),
            _ => 0,
        };
        lengths.extend(
            request.chains_mut().into_iter().flatten().flat_map(|it| it.parameters_mut()).map(length),
        );
        lengths.extend(request.constraints_mut().into_iter().flat_map(|it| it.parameters_mut()).map(length));
        request.parts_mut().into_iter().for_each(|part| fields.take(part));
        lengths.extend([fields.eos.len(), fields.stop_sequences.len()]);
        fields.longest_list = lengths.into_iter().fold(fields.longest_list, usize::max);
        fields
    }

    fn take(&mut self, part: Part) {
        use std::mem::take;
        match part {
            Part::Prompts(prompts) | Part::Histories(prompts) => self.prompts = take(prompts),
            Part::Trees(trees) => {
                self.prefix = trees.iter().map(|tree| tree.prefix.len()).max().unwrap_or(0);
                self.prompts = trees.iter_mut().map(|tree| take(&mut tree.prompt)).collect();
            }
            Part::Prefix(prefix) => self.prefix = prefix.len(),
            Part::Eos(eos) => self.eos = take(eos),
            Part::Pad(pad) => self.pad = *pad,
            Part::MinNewTokens(minimum) => self.minimum = *minimum,
            Part::LengthPenalty(exponent) => self.length_penalty = *exponent,
            Part::StopSequences(stops) => self.stop_sequences = take(stops),
            Part::Vocabulary(Some(spellings)) => self.spellings = take(spellings),
            Part::Random(Some(Random::Draws(draws))) => self.draws = draws.concat(),
            Part::Draft(Some(draft)) => self.draft_length = Some(draft.length),
            Part::Text(Some(text)) => self.longest_list = text.special.len(),
            Part::Logprobs(top) => self.logprobs = *top,
            Part::Script(script) => self.script = take(script),
            Part::Logits(Logits::Rows(rows)) | Part::LogitRows(rows) => self.logits = take(rows),
            Part::Logits(Logits::Positions(rows)) => self.logits = rows.concat(),
            Part::Model(model) => {
                let rows = model.rows.iter_mut().map(|row| &mut row.logits).chain([&mut model.default]);
                self.logits.extend(rows.filter_map(|row| match row {
                    Row::List(values) => Some(take(values)),
                    Row::Sparse { fill, set } => Some(set.iter().map(|it| it.1).chain([*fill]).collect()),
                    _ => None,
                }));
            }
            _ => {}
        }
    }

    pub(crate) fn processors(&self) -> impl Iterator<Item = &Processor> {
        self.chains.iter().flatten()
    }

    /// The number of each processor of a kind that has one.
    pub(crate) fn numbers(&self, kind: &str) -> Vec<f64> {
        let number = |parameter: Parameter| match parameter {
            Parameter::Amount(it) | Parameter::Mass(it) | Parameter::Ratio(it) => Some(*it),
            Parameter::Rank(it) | Parameter::Length(it) => Some(*it as f64),
            _ => None,
        };
        let of_kind = self.processors().flat_map(Processor::layers).filter(|it| it.kind() == kind);
        of_kind.filter_map(|it| it.clone().parameters_mut().into_iter().find_map(number)).collect()
    }
}

pub(crate) struct View<'a> {
    pub request: &'a Request,
    pub fields: Fields,
    pub answer: Answer,
}

impl<'a> View<'a> {
    /// None if the request is refused.
    pub(crate) fn of(request: &'a Request) -> Option<Self> {
        let answer = Oracle::default().answer(request).ok()?;
        Some(Self { request, fields: Fields::of(request), answer })
    }

    pub(crate) fn outputs(&self) -> Vec<(&[Token], Option<Finish>)> {
        outputs(&self.answer)
    }

    pub(crate) fn longest_output(&self) -> usize {
        self.outputs().iter().map(|(tokens, _)| tokens.len()).max().unwrap_or(0)
    }

    /// The tokens that the answer is about: those that are generated, allowed, or near the top of a row.
    pub(crate) fn tokens(&self) -> Vec<Token> {
        let of_mask = |mask: &Vec<u32>| {
            let words = (0..).step_by(32).zip(mask).filter(|(_, word)| **word != 0);
            Vec::from_iter(words.flat_map(|(base, word)| {
                (0..32).filter(move |bit| word >> bit & 1 == 1).map(move |bit| base + bit)
            }))
        };
        let near_the_top = |row: &Vec<Real>| {
            let best = row.iter().fold(f32::MIN, |best, value| best.max(value.0));
            Vec::from_iter((0..).zip(row).filter(|(_, value)| value.0 > best - 4.0).map(|it| it.0))
        };
        match &self.answer {
            Answer::DraftTree(it) => it.masks.iter().flatten().flat_map(of_mask).collect(),
            Answer::Matcher(it) => it.steps.iter().flat_map(|step| &step.mask).flat_map(of_mask).collect(),
            Answer::Process(_) | Answer::Sample(_) | Answer::ApplyMask(_) => {
                self.fields.logits.iter().flat_map(near_the_top).collect()
            }
            _ => self.outputs().into_iter().flat_map(|(tokens, _)| tokens).copied().collect(),
        }
    }

    /// Where another request, or this one under a profile, gets another answer. None if it does not, or means nothing.
    pub(crate) fn difference(&self, other: &Request, profile: Profile) -> Option<Difference> {
        let other = match Oracle::new(profile).answer(other) {
            Ok(other) => other,
            Err(refusal) => {
                return (refusal.code == Code::NoAllowedToken).then_some(Difference { position: 0 });
            }
        };
        let differs = match (&self.answer, &other) {
            (Answer::BeamSearch(left), Answer::BeamSearch(right)) => {
                let scores = |outputs: &[Vec<_>]| {
                    Vec::from_iter(outputs.iter().flatten().flat_map(|it: &Output| it.score))
                };
                let mut pairs = scores(&left.outputs).into_iter().zip(scores(&right.outputs));
                self.outputs() != outputs(&other)
                    || pairs.any(|(left, right)| (left.0 - right.0).abs() > VISIBLE)
            }
            (left, right) => left != right,
        };
        let shared = |(left, right): (&(&[Token], _), (&[Token], _))| {
            (*left != right)
                .then(|| left.0.iter().zip(right.0).take_while(|(left, right)| left == right).count())
        };
        let position = self.outputs().iter().zip(outputs(&other)).filter_map(shared).max();
        differs.then_some(Difference { position: position.unwrap_or(0) })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Difference {
    /// The latest position at which a sequence first departs from its counterpart.
    pub position: usize,
}

fn outputs(answer: &Answer) -> Vec<(&[Token], Option<Finish>)> {
    match answer {
        Answer::BeamSearch(it) => it.outputs.iter().flatten().map(|it| (&it.tokens[..], it.finish)).collect(),
        Answer::Generate(it) => it.outputs.iter().flatten().map(|it| (&it.tokens[..], it.finish)).collect(),
        Answer::Verify(it) => it.outputs.iter().flatten().map(|it| (&it.tokens[..], None)).collect(),
        _ => Vec::new(),
    }
}
