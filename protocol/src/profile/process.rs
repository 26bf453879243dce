//! The choices of processors and sampling.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
        /// Whether `top_p`'s prefix may end at exactly p.
        top_p_edge: TopPEdge,
        /// The probabilities that `top_p` adds up when it follows `top_k`.
        top_p_mass: TopPMass,
        /// Tokens that tie with the last of `typical_p`'s prefix.
        typical_p_ties: TypicalPTies,
        /// Which token a given random number selects.
        draw_order: DrawOrder,
    }
}

choice! {
    /// Whether `top_p`'s prefix may end at exactly p.
    TopPEdge {
        /// It ends as soon as its probability is at least p.
        Reached,
        /// It ends as soon as its probability is more than p.
        Passed,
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
    /// The probabilities that `top_p` adds up when it follows `top_k`, with nothing but temperatures between.
    TopPMass {
        /// Those of the k tokens, which sum to 1.
        Renormalised,
        /// Those of the row before `top_k`. A token stays if both would keep it.
        BeforeTopK,
    }
}

choice! {
    /// Which token a given random number selects.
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

choice! {
    /// Tokens that tie with the last of `typical_p`'s prefix.
    TypicalPTies {
        /// All are kept.
        Kept,
        /// Only as many as reach p are kept. Any will do; built-in backends take the lowest ids.
        Cut,
    }
}
