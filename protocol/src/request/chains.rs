//! What the choices of a profile make of a chain of processors.

use std::borrow::Cow;

use super::Processor;
use crate::profile::{OwnScope, ProcessChoices, Scope, TopPMass};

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
            TypicalP { .. } | MinKeep { .. } => return None,
            PenaltyWindow { processor, .. } => return self.scope_of(processor),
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
            use Processor::{Temperature, TopK, TopP};
            let runs = chain
                .to_mut()
                .split_mut(|it| !matches!(it.unwrapped(), TopK { .. } | TopP { .. } | Temperature { .. }));
            for run in runs.filter(|run| run.iter().any(|it| matches!(it.unwrapped(), TopP { .. }))) {
                run.sort_by_key(|it| matches!(it, TopK { .. }));
            }
        }
        chain
    }
}
