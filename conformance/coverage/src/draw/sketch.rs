//! The generation that a request is made from: its sizes, its prompts and its model.

use logitmus_analysis::walk;
use logitmus_common::model::Script;
use logitmus_fixtures::generate::enlarged::{Enlarged, Insertion};
use logitmus_fixtures::generate::words::Words;
use logitmus_oracle::Oracle;
use logitmus_protocol::request::{
    BeamSearch, Draft, EarlyStopping, Generate, Op, Random, Row, ScriptedModel,
};
use logitmus_protocol::{Answer, Profile, Request, Token};

use crate::model::DISTANT;
use crate::{Plan, fair};

/// In a long output over this many tokens, some token comes late for the first time.
const TOKENS_FOR_A_LATE_ONE: usize = 300;
/// Features that must name such a token.
const NAMING_ONE: &[&str] =
    &["logit_bias", "forbidden_tokens", "pad", "ignore_eos", "bad-word-of-1", "stop-of-1"];

pub(super) struct Sketch<'a> {
    pub plan: &'a Plan<'a>,
    pub op: Op,
    pub words: &'a mut Words,
    pub twin: Generate,
    /// The settings that only a search has.
    pub search: Option<BeamSearch>,
    pub prompt: Option<Insertion>,
    /// Features are aimed at the generated tokens after so many.
    pub from: usize,
    /// How many tokens precede the tree.
    pub prefix: usize,
}

/// A generated token, and all that came before it.
pub(super) struct Aim {
    pub history: Vec<Token>,
    /// How many of them were generated.
    pub generated: usize,
}

impl Aim {
    pub(super) fn token(&self) -> Token {
        self.history[self.history.len() - 1]
    }

    pub(super) fn phrase(&self, length: usize) -> Vec<Token> {
        self.history[self.history.len().saturating_sub(length)..].into()
    }
}

impl<'a> Sketch<'a> {
    pub(super) fn new(plan: &'a Plan<'a>, words: &'a mut Words) -> Self {
        let op = plan.model.op;
        let late = ["long-output", "long-search", "long-phrase", "long-draft", "deep-tree", "long-rollback"];
        let late = late.into_iter().find_map(|name| plan.size(name, words));
        let prefix = plan.size("long-prefix", words).map(|least| least + 3);
        let prefix = prefix.unwrap_or_else(|| if plan.has("prefix") { words.within(1, 3) } else { 0 });
        let steps = match op {
            Op::Process | Op::Sample => 1,
            _ if plan.is_loose && words.one_in(8) => words.pick(&[1, 2, 9, 17]),
            _ => words.within(3, 7),
        };
        let steps = prefix + steps + late.map_or(0, |least| least + least / 12);
        let wide = plan.size("wide-beam", words).map(|least| least + 2);
        let names_one = plan.has_any(NAMING_ONE) || plan.has("eos") && !plan.has("min_new_tokens");
        let vocab_size = match late.or(Some(prefix).filter(|&prefix| prefix > 8)) {
            _ if plan.has("json_schema") => 9,
            Some(late)
                if names_one || plan.has_any(&["no_repeat_ngram", "prompt-as-history"]) && late > 100 =>
            {
                (late * 2).min(TOKENS_FOR_A_LATE_ONE)
            }
            _ if plan.has("n-gram-of-4") => words.within(3, 4),
            _ if plan.has("width-above-vocabulary") => words.within(4, 5),
            _ if plan.is_loose && words.one_in(5) => words.pick(&[2, 3, 12, 31, 32, 33, 64, 65, 257]),
            _ if wide.is_some() || plan.has_any(&["distant-history", "n-gram-of-1"]) => words.within(8, 14),
            _ => words.within(4, 8),
        };
        let model = ScriptedModel::new(vocab_size, Row::Seeded { seed: words.below(10_000) as u32 });
        let twin = Generate::new(model, Vec::new(), steps);
        let from = prefix + late.unwrap_or(0);
        let mut sketch = Self { plan, op, words, twin, search: None, prompt: None, from, prefix };
        sketch.draw_prompts();
        sketch.search = (op == Op::BeamSearch).then(|| sketch.draw_search(wide));
        sketch
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.plan.has(name)
    }

    pub(super) fn vocab_size(&self) -> usize {
        self.twin.model.vocab_size
    }

    pub(super) fn token(&mut self) -> Token {
        self.words.below(self.vocab_size()) as Token
    }

    fn draw_prompts(&mut self) {
        let several = ["unequal_batch", "row_processors", "row_constraints", "twin-prompts", "empty-history"];
        let batch = match self.op {
            Op::DraftTree | Op::Matcher => 1,
            // A period of three sets each row apart from those a power of two before it.
            _ if self.has("large-batch") => 3,
            _ if self.has("twin-prompts") && self.has("unequal_batch") => 3,
            _ if self.plan.has_any(&several) || self.has("lone-root") && self.op == Op::Verify => {
                self.words.pick(&[2, 2, 3])
            }
            _ if self.plan.is_loose => self.words.pick(&[1, 1, 1, 2, 3]),
            _ => 1,
        };
        let longest = if self.has("n-gram-of-4") {
            20
        } else if self.twin.max_new_tokens == 1 {
            8
        } else {
            4
        };
        let length = self.words.within(2, longest);
        for row in 0..batch {
            let length = match row {
                0 if self.has("prompt-of-1") => 1,
                _ if self.has("unequal_batch") => 2 + (length + row) % (longest - 1),
                _ if self.has("prompt-of-1") => 1,
                _ => length,
            };
            let prompt = Vec::from_iter((0..length).map(|_| self.token()));
            self.twin.prompts.push(prompt);
        }
        if self.has("twin-prompts") {
            self.twin.prompts[batch - 2] = self.twin.prompts[batch - 1].clone();
        }
        let (last, token) = (self.twin.prompts[batch - 1].clone(), self.token());
        let near = self.plan.size("long-prompt", self.words).map(|least| (1, least + 5));
        let distant = self.plan.size("distant-history", self.words).map(|least| {
            (
                last.len().saturating_sub(2).max(1),
                if self.plan.is_loose { least + 5 } else { 2 * DISTANT + 5 },
            )
        });
        self.prompt =
            distant.or(near).map(|(at, times)| Insertion { after: last[..at].into(), token, times });
    }

    fn draw_search(&mut self, wide: Option<usize>) -> BeamSearch {
        let width = match wide {
            _ if !self.plan.widths.is_empty() => self.words.pick(self.plan.widths),
            Some(wide) => wide,
            None if self.has("width-of-1") => 1,
            None if self.has("width-above-vocabulary") => self.vocab_size() / 2 * 2 + 2,
            None if self.has("diversity_penalty") => self.words.pick(&[2, 4, 4]),
            None if self.from > 0 => 2,
            None => self.words.pick(&[2, 2, 3, 3, 4]),
        };
        if wide.is_some() {
            self.twin.max_new_tokens = self.words.within(3, 4);
        }
        let mut search = BeamSearch::new(self.twin.model.clone(), Vec::new(), width, 1);
        search.num_return = self.has("num_return").then(|| self.words.within(1, width.max(2) - 1));
        if self.has("diversity_rate") {
            search.diversity_rate = self.words.pick(&[0.25, 0.5, 1.0]);
        } else if self.has("diversity_penalty") && width % 2 == 0 {
            (search.beam_groups, search.diversity_penalty) = (2, self.words.pick(&[0.75, 1.5]));
        } else if self.has("beam-sampling") {
            search.random = Some(Random::Seed(self.words.below(1000) as _));
        }
        search.length_penalty = match () {
            () if self.has("negative_length_penalty") => self.words.pick(&[-1.0, -0.5]),
            () if self.has("zero_length_penalty") => 0.0,
            () if self.has("other_length_penalty") => self.words.pick(&[0.5, 1.5, 2.0]),
            () => 1.0,
        };
        search.early_stopping = match () {
            () if self.has("immediate") => EarlyStopping::Immediate,
            () if self.has("never") => EarlyStopping::Never,
            () => EarlyStopping::Heuristic,
        };
        search
    }

    /// The generation or the search so far.
    pub(super) fn as_request(&self) -> Request {
        let (Some(mut search), twin) = (self.search.clone(), self.twin.clone()) else {
            return Request::Generate(self.twin.clone());
        };
        (search.model, search.prompts, search.eos, search.pad) =
            (twin.model, twin.prompts, twin.eos, twin.pad);
        (search.max_new_tokens, search.min_new_tokens) = (twin.max_new_tokens, twin.min_new_tokens);
        (search.processors, search.constraint) = (twin.processors, twin.constraint);
        (search.stop_sequences, search.stop_strings) = (twin.stop_sequences, twin.stop_strings);
        search.vocabulary = twin.vocabulary;
        Request::BeamSearch(search)
    }

    /// The same with its long prompt, which changes its seeded rows.
    pub(super) fn in_full(&self) -> Request {
        Enlarged { prompt: self.prompt.clone(), ..Enlarged::new(self.as_request()) }.whole()
    }

    /// What each prompt generates so far.
    pub(super) fn outputs(&self) -> Option<Vec<Vec<Vec<Token>>>> {
        let outputs = match Oracle::default().answer(&self.in_full()).ok()? {
            Answer::BeamSearch(answer) => answer.outputs,
            Answer::Generate(answer) => answer.outputs,
            _ => return None,
        };
        Some(outputs.into_iter().map(|all| all.into_iter().map(|it| it.tokens).collect()).collect())
    }

    /// A token that is generated so far, at `least` tokens or later. In a long output, a phrase of `length` that
    /// ends there has not come before.
    pub(super) fn aim(&mut self, least: usize, length: usize) -> Option<Aim> {
        let outputs = self.outputs()?;
        let row = if self.words.one_in(3) { self.words.below(outputs.len()) } else { outputs.len() - 1 };
        let tokens = outputs[row].get(self.words.below(outputs[row].len()))?;
        let is_new = |&end: &usize| {
            let phrase = &tokens[end.saturating_sub(length)..end];
            self.from < 8 || !tokens[..end - 1].windows(phrase.len()).any(|earlier| earlier == phrase)
        };
        let ends = Vec::from_iter((least.max(self.from + 1)..=tokens.len()).filter(is_new));
        let generated = *ends.get(self.words.below(ends.len()))?;
        Some(Aim { history: [&self.twin.prompts[row], &tokens[..generated]].concat(), generated })
    }

    pub(super) fn randomise(&mut self) {
        let has_draft = self.plan.has_any(&["draft-accepted", "draft-rejected"]);
        if has_draft && self.op == Op::Generate {
            let length = match () {
                () if self.has("draft-of-1") => 1,
                () if self.has("draft-past-cap") => self.twin.max_new_tokens + 2,
                () if self.has("long-draft") => self.from + 2,
                () => self.words.within(2, 4),
            };
            self.twin.draft = Some(Draft::new(self.twin.model.clone(), length));
        }
        if self.has("count") {
            self.twin.count = self.words.within(2, 3);
        }
        if self.has("seed") {
            self.twin.random = Some(Random::Seed(self.words.below(1000) as _));
            // An engine's own draws show a wrong row only if there are many.
            let repeats = match self.op {
                Op::Sample => 200,
                Op::Verify => 40,
                _ => 10,
            };
            let is_large = self.plan.points & self.plan.model.of_class(crate::Class::Size) != 0;
            self.twin.count = if is_large { self.twin.count.max(2) } else { repeats };
        } else if self.has("draws") {
            self.twin.random = Some(self.draws(&vec![self.twin.draws_each(); self.twin.prompts.len()]));
        }
    }

    /// For each row, as many as its repeats set aside.
    pub(super) fn draws(&mut self, each: &[usize]) -> Random {
        let has_ends = self.has("draw-at-an-end");
        let mut draw = |index: usize| match has_ends && index.is_multiple_of(2) && self.words.one_in(2) {
            true => self.words.pick(&[0.0, 1.0_f64.next_down()]),
            false => self.words.within(1, 99) as f64 / 100.0,
        };
        let count = self.twin.count;
        Random::Draws(each.iter().map(|each| (0..each * count).map(&mut draw).collect()).collect())
    }

    /// A long search has close calls by chance. Each is given another row.
    pub(super) fn clear_margins(&mut self) {
        for _ in 0..if self.from > 16 && !self.plan.is_loose { 40 } else { 0 } {
            let Some(history) = fair::first_close_step(&self.as_request(), 0.04) else { return };
            self.twin.model.rows.retain(|row| row.history != history);
            let row = Row::Seeded { seed: self.words.below(10_000) as u32 };
            self.twin.model = self.twin.model.clone().with_row(history, row);
        }
    }

    /// Lists the rows that are read, where the plan changes their values or their tokens' ids.
    pub(super) fn write_rows(&mut self) {
        let needing = [
            "last-ids",
            "scattered-ids",
            "buried-ids",
            "long-lists",
            "distant-history",
            "negative-logits",
            "banned-logits",
            "masked-logits",
            "large-logits",
            "certain-token",
        ];
        if !self.plan.has_any(&needing) {
            return;
        }
        let whole = self.in_full();
        let seeded = self.twin.model.clone();
        let script = Script::new(&seeded);
        let mut model = ScriptedModel::new(self.vocab_size(), self.written(script.logits(&[]), false));
        for mut history in walk::histories(&whole, &Profile::default()) {
            let row = self.written(script.logits(&history), true);
            if let Some(Insertion { after, times, .. }) =
                self.prompt.as_ref().filter(|it| history.len() > it.times)
            {
                history.drain(after.len()..after.len() + times);
            }
            model = model.with_row(history, row);
        }
        self.twin.model = model;
    }

    /// Sixteenths, which are short to write and stay exact when they are moved.
    pub(super) fn written(&mut self, logits: Vec<f32>, may_ban: bool) -> Row {
        let offset = if self.has("negative-logits") { -12.0 } else { 0.0 };
        let mut values =
            Vec::from_iter(logits.iter().map(|it| (it.min(11.0) * 16.0).round() / 16.0 + offset));
        if may_ban && self.has("banned-logits") {
            let token = self.token() as usize;
            let is_best = values.iter().all(|value| *value <= values[token]);
            values[token] = if is_best { values[token] } else { f32::NEG_INFINITY };
        }
        let (token, best) = (self.token() as usize, values.iter().copied().fold(f32::MIN, f32::max));
        if may_ban && self.has("masked-logits") && values[token] < best {
            // Models and hooks mask with a finite number too.
            values[token] = -1e30;
        }
        if may_ban && self.has("certain-token") && self.words.one_in(3) {
            values[token] = (best + 28.0).round();
        }
        if self.has("large-logits") {
            // Its exponential overflows. Halves stay exact in bf16.
            values.iter_mut().for_each(|value| *value = (*value * 4.0).round().min(40.0) / 2.0 + 100.0);
        }
        Row::list(values)
    }
}
