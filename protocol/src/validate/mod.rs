//! Refuses a request that has no meaning, naming the field at fault. Algorithms assume a valid one.

mod draft_probs;
mod processor;
mod rows;
mod tree;
mod variety;
mod work;

pub use processor::validate_chain;
pub use tree::shape as validate_tree;

use logitmus_text::Budget;

use crate::constraint::RowConstraints;
use crate::request::{
    Action, BeamSearch, BeamSettings, ConstraintSpec, DraftTree, Generate, Hex, Matcher, Request,
    ScriptedModel, Verify, VerifyTree,
};
use crate::{Code, Constraint, Refusal, Token, checks, limits};

impl Request {
    /// Checks every field, whichever the operation.
    pub fn validate(&self) -> Result<(), Refusal> {
        match self {
            Self::Hello(_) => Ok(()),
            Self::BeamSearch(it) => it.validate().map(drop),
            Self::DraftTree(it) => it.validate().map(drop),
            Self::Process(it) => it.validate(),
            Self::Sample(it) => it.validate(),
            Self::Generate(it) => it.validate().map(drop),
            Self::Verify(it) => it.validate().map(drop),
            Self::ApplyMask(it) => it.validate(),
            Self::Matcher(it) => it.validate().map(drop),
        }
    }
}

impl BeamSearch {
    /// Checks every field, and compiles the constraint if there is one.
    pub fn validate(&self) -> Result<Option<Constraint>, Refusal> {
        variety::check(self)?;
        self.settings().validate_work(&self.prompts, self.constraint.as_ref())?;
        compile(self.constraint.as_ref(), self.model.vocab_size, &self.eos, self.vocabulary.as_deref())
    }
}

impl BeamSettings<'_> {
    /// Only a request has a `model` and a `pad`.
    pub fn validate(
        &self,
        prompts: &[Vec<Token>],
        model: Option<&ScriptedModel>,
        pad: Option<Token>,
    ) -> Result<(), Refusal> {
        let vocab_size = self.vocab_size;
        checks::count("beam_width", self.beam_width, limits::BEAM_WIDTH)?;
        checks::within("num_return", self.returned, 1..=self.beam_width)?;
        checks::within("length_penalty", self.length_penalty, -10.0..=10.0)?;
        model.map_or_else(|| checks::token_ids(vocab_size, &[]), |model| checks::model("model", model))?;
        checks::generation(vocab_size, prompts, self.max_new_tokens)?;
        model.map_or(Ok(()), |model| checks::prompts_for(model, prompts))?;
        let step = [prompts.len(), self.beam_width, vocab_size];
        limits::check("prompts × beam_width × vocab_size", &step, limits::STEP_LOGITS)?;
        checks::within("min_new_tokens", self.min_new_tokens, 0..=limits::NEW_TOKENS)?;
        checks::special_ids(self.eos, pad, vocab_size)?;
        validate_chain("processors", self.processors, vocab_size)?;
        if let Some(index) = self.processors.iter().position(|processor| processor.truncates()) {
            let cause =
                format_args!("{} truncates, which beam search does not allow", self.processors[index].kind());
            return Err(Refusal::invalid(format_args!("processors[{index}]"), cause));
        }
        checks::stop_rules(self.stop_sequences, self.stop_strings, vocab_size, self.vocabulary)
    }
}

impl DraftTree {
    /// Checks every field, and compiles the constraint.
    pub fn validate(&self) -> Result<Constraint, Refusal> {
        let constraint = self.validate_fields()?;
        // Whether a grammar keeps to its budget shows only by following it.
        if self.constraint.is_context_free() {
            tree::within_budget(self, &constraint)?;
        }
        Ok(constraint)
    }

    /// All but the budget of a grammar, for a caller that is about to follow it.
    #[doc(hidden)]
    pub fn validate_fields(&self) -> Result<Constraint, Refusal> {
        checks::count("vocab_size", self.vocab_size, limits::VOCAB_SIZE)?;
        tree::shape("", &self.next_token, &self.next_sibling, &self.draft_tokens)?;
        limits::check("then", &[self.then.len()], limits::NODES)?;
        let row =
            work::Row { vocab_size: self.vocab_size, history: 0, vocabulary: self.vocabulary.as_deref() };
        work::masks("draft_tokens", self.draft_tokens.len() + self.then.len(), row, &self.constraint)?;
        checks::tokens("prefix", &self.prefix, self.vocab_size)?;
        checks::tokens("then", &self.then, self.vocab_size)?;
        let constraint =
            Constraint::compile(&self.constraint, self.vocab_size, &self.eos, self.vocabulary.as_deref())?;
        let state = constraint.accept(constraint.start(), "prefix", &self.prefix)?;
        constraint.accept(state, "then", &self.then)?;
        Ok(constraint)
    }
}

impl Generate {
    /// Checks every field, and gives `constraint` compiled, if there is one. It gives no `row_constraints`.
    pub fn validate(&self) -> Result<Option<Constraint>, Refusal> {
        Ok(self.validate_rows()?.shared)
    }

    /// Checks every field, and compiles the constraint of each prompt.
    #[doc(hidden)]
    pub fn validate_rows(&self) -> Result<RowConstraints, Refusal> {
        self.validate_settings()?;
        let vocab_size = self.model.vocab_size;
        checks::repeats(
            self.random.as_ref(),
            self.count,
            &vec![self.draws_each(); self.prompts.len()],
            vocab_size,
        )?;
        work::generate(self)?;
        let specs = (self.constraint.as_ref(), &self.row_constraints[..]);
        RowConstraints::compile(specs, self.prompts.len(), vocab_size, &self.eos, self.vocabulary.as_deref())
    }

    /// All but the constraint, the draws and the work of the whole request.
    #[doc(hidden)]
    pub fn validate_settings(&self) -> Result<(), Refusal> {
        let vocab_size = self.model.vocab_size;
        checks::model("model", &self.model)?;
        checks::generation(vocab_size, &self.prompts, self.max_new_tokens)?;
        checks::prompts_for(&self.model, &self.prompts)?;
        limits::check("prompts × vocab_size", &[self.prompts.len(), vocab_size], limits::STEP_LOGITS)?;
        checks::within("min_new_tokens", self.min_new_tokens, 0..=limits::NEW_TOKENS)?;
        checks::special_ids(&self.eos, self.pad, vocab_size)?;
        if self.ignore_eos && self.row_constraints.iter().chain([&self.constraint]).any(Option::is_some) {
            return Err(Refusal::invalid("ignore_eos", "cannot be given together with a constraint"));
        }
        validate_chain("processors", &self.processors, vocab_size)?;
        if let Some(draft) = &self.draft {
            checks::model("draft.model", &draft.model)?;
            checks::prompts_for(&draft.model, &self.prompts)?;
            checks::length(
                "draft.model.vocab_size",
                draft.model.vocab_size,
                vocab_size,
                "the model's vocabulary",
            )?;
            checks::count("draft.length", draft.length, limits::DRAFT_LENGTH)?;
        }
        if let Some(text) = &self.text {
            limits::check("text.special", &[text.special.len()], limits::EOS_IDS)?;
            checks::tokens("text.special", &text.special, vocab_size)?;
            checks::spellings(self.vocabulary.as_deref(), vocab_size, Some("text"))?;
        }
        limits::check("logprobs", &[self.logprobs.unwrap_or(0)], limits::VOCAB_SIZE)?;
        checks::stop_rules(&self.stop_sequences, &self.stop_strings, vocab_size, self.vocabulary.as_deref())
    }
}

impl Verify {
    /// Checks every field, and gives `constraint` compiled, if there is one. It gives no `row_constraints`.
    pub fn validate(&self) -> Result<Option<Constraint>, Refusal> {
        Ok(self.validate_rows()?.shared)
    }

    /// Checks every field, and compiles the constraint of each tree.
    #[doc(hidden)]
    pub fn validate_rows(&self) -> Result<RowConstraints, Refusal> {
        let vocab_size = self.model.vocab_size;
        checks::model("model", &self.model)?;
        checks::count("trees", self.trees.len(), limits::BATCH)?;
        checks::token_ids(vocab_size, &self.eos)?;
        processor::chains(&self.processors, &self.row_processors, self.trees.len(), vocab_size)?;
        let specs = (self.constraint.as_ref(), &self.row_constraints[..]);
        let constraints = RowConstraints::compile(
            specs,
            self.trees.len(),
            vocab_size,
            &self.eos,
            self.vocabulary.as_deref(),
        )?;
        let budget = Budget::default();
        self.trees.iter().enumerate().try_for_each(|(index, draft)| {
            let path = &format!("trees[{index}]");
            tree::shape(&format!("{path}."), &draft.next_token, &draft.next_sibling, &draft.draft_tokens)?;
            if draft.draft_tokens.is_empty() {
                return Err(Refusal::at(Code::InvalidTree, path, "has no root"));
            }
            draft_probs::check(path, draft, vocab_size)?;
            checks::count(format_args!("{path}.prompt"), draft.prompt.len(), limits::CONTEXT)?;
            checks::tokens(format_args!("{path}.prompt"), &draft.prompt, vocab_size)?;
            checks::prompt_for(&self.model, format_args!("{path}.prompt"), &draft.prompt)?;
            let prefix = format!("{path}.prefix");
            limits::check(&prefix, &[draft.prefix.len()], limits::CONTEXT)?;
            checks::tokens(&prefix, &draft.prefix, vocab_size)?;
            if draft.prefix.iter().any(|token| self.eos.contains(token)) {
                return Err(Refusal::invalid(prefix, "holds an EOS id, after which nothing is verified"));
            }
            constraints
                .of(index)
                .iter()
                .try_for_each(|it| it.accept_within(&budget, it.start(), &prefix, &draft.prefix).map(drop))
        })?;
        let draws_each: Vec<usize> = self.trees.iter().map(VerifyTree::draws_each).collect();
        checks::repeats(self.random.as_ref(), self.count, &draws_each, vocab_size)?;
        work::verify(self)?;
        Ok(constraints)
    }
}

impl Matcher {
    /// Checks every field, and compiles the constraint.
    pub fn validate(&self) -> Result<Constraint, Refusal> {
        let (vocab_size, vocabulary) = (self.vocab_size, self.vocabulary.as_deref());
        let constraint = Constraint::compile(&self.constraint, vocab_size, &self.eos, vocabulary)?;
        limits::check("script", &[self.script.len()], limits::NODES)?;
        self.fill.iter().try_for_each(|fill| fill.validate(vocab_size))?;
        work::masks(
            "script",
            self.script.len(),
            work::Row { vocab_size, history: 0, vocabulary },
            &self.constraint,
        )?;
        // How far a rollback may go depends on what was accepted before it.
        let (mut states, budget) = (vec![constraint.start()], Budget::default());
        checks::each("script", &self.script, |path, action| match action {
            Action::Accept(tokens) => {
                for &token in tokens {
                    let Some(next) = constraint.advance_within(&budget, &states[states.len() - 1], token)?
                    else {
                        break;
                    };
                    states.push(next);
                }
                checks::tokens(format_args!("{path}.accept"), tokens, self.vocab_size)
            }
            Action::Rollback(count) => {
                checks::within(format_args!("{path}.rollback"), *count, 0..=states.len() - 1)?;
                states.truncate(states.len() - count);
                Ok(())
            }
        })?;
        Ok(constraint)
    }
}

fn compile(
    spec: Option<&ConstraintSpec>,
    vocab_size: usize,
    eos: &[Token],
    vocabulary: Option<&[Hex]>,
) -> Result<Option<Constraint>, Refusal> {
    spec.map(|spec| Constraint::compile(spec, vocab_size, eos, vocabulary)).transpose()
}
