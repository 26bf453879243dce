//! The choices of processors and sampling.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::Processor;

choices! {
    /// The choices of processors and sampling.
    ProcessChoices {
        /// The history that processors see in a whole generation.
        history: Scope,
        /// The history that the frequency and presence penalties see.
        count_history: OwnScope,
        /// The history that `bad_words` and `no_repeat_ngram` see.
        ban_history: OwnScope,
        /// Tokens that tie with the k-th of `top_k`.
        top_k_ties: TopKTies,
        /// Tokens that tie with the last of `top_p`'s prefix.
        top_p_ties: TopPTies,
        /// The probabilities that `top_p` adds up when it follows `top_k`.
        top_p_mass: TopPMass,
        /// Which token a given draw selects.
        draw_order: DrawOrder,
    }
}

#[doc(hidden)]
impl ProcessChoices {
    /// The history that a processor sees. None if it reads none.
    pub fn scope_of(self, processor: &Processor) -> Option<Scope> {
        use Processor::*;
        let own = match processor {
            RepetitionPenalty { .. } => OwnScope::AsHistory,
            FrequencyPenalty { .. } | PresencePenalty { .. } => self.count_history,
            NoRepeatNgram { .. } | BadWords { .. } => self.ban_history,
            Temperature { .. } | TopK { .. } | TopP { .. } | MinP { .. } => return None,
            LogitBias { .. } | AllowedTokens { .. } | ForbiddenTokens { .. } => return None,
        };
        Some(if own == OwnScope::Generated { Scope::Generated } else { self.history })
    }

    /// The history that all of these processors see, unless they differ in it.
    pub fn shared_scope<'a>(self, processors: impl IntoIterator<Item = &'a Processor>) -> Option<Scope> {
        let mut scopes = processors.into_iter().filter_map(|it| self.scope_of(it));
        let first = scopes.next().unwrap_or(self.history);
        scopes.all(|scope| scope == first).then_some(first)
    }

    /// A chain in the order that has the effect of `top_p_mass`: to count the row before a top-k is to run first.
    pub fn in_order(self, chain: &[Processor]) -> Cow<'_, [Processor]> {
        let mut chain = Cow::Borrowed(chain);
        if self.top_p_mass == TopPMass::BeforeTopK {
            let is_top_k = |it: &Processor| matches!(it, Processor::TopK { .. });
            let runs = chain.to_mut().split_mut(|it| !is_top_k(it) && !matches!(it, Processor::TopP { .. }));
            runs.for_each(|run| run.sort_by_key(is_top_k));
        }
        chain
    }
}

choice! {
    /// The history that one family of processors sees.
    OwnScope {
        /// What `history` says.
        AsHistory,
        /// The generated tokens, whatever it says.
        Generated,
    }
}

choice! {
    /// The probabilities that `top_p` adds up when it directly follows `top_k`.
    TopPMass {
        /// Those of the k tokens, which sum to 1.
        Renormalised,
        /// Those of the row before `top_k`. A token stays if both would keep it.
        BeforeTopK,
    }
}

choice! {
    /// Which token a given draw selects.
    DrawOrder {
        /// Tokens share [0, 1) in the order of their ids, after any drafted ones.
        TokenId,
        /// Nothing is promised but the support. Built-in backends go by token id.
        Any,
    }
}

choice! {
    /// The history that processors see.
    Scope {
        /// The prompt and the generated tokens.
        WithPrompt,
        /// The generated tokens.
        Generated,
    }
}

choice! {
    /// Tokens that tie with the k-th of `top_k`.
    TopKTies {
        /// All are kept.
        Kept,
        /// Exactly k tokens are kept. Any of the tied will do; built-in backends take the lowest ids.
        Cut,
    }
}

choice! {
    /// Tokens that tie with the last of `top_p`'s prefix.
    TopPTies {
        /// Only as many as reach p are kept. Any will do; built-in backends take the lowest ids.
        Cut,
        /// All are kept.
        Kept,
    }
}
