//! The choices of processors and sampling.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

choices! {
    /// The choices of processors and sampling.
    ProcessChoices {
        /// The history that processors see in a whole generation.
        history: Scope,
        /// Tokens that tie with the k-th of `top_k`.
        top_k_ties: TopKTies,
        /// Tokens that tie with the last of `top_p`'s prefix.
        top_p_ties: TopPTies,
        /// Which token a given draw selects.
        draw_order: DrawOrder,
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
