//! The rules that a request gives a subject to. They act through the tokens, so no part of a reply is theirs alone.

use logitmus_protocol::request::Processor;
use logitmus_protocol::{Request, Rule, Token, known};

/// A rule about something that the request lacks cannot be tested by it, whatever its case says.
pub(super) fn of(request: &Request) -> Vec<Rule> {
    let mut rules = match request.known() {
        known::Request::BeamSearch(it) => {
            [of_chains(&it.processors, &[]), of_endings(&it.eos, it.min_new_tokens, &it.stop_sequences)]
                .concat()
        }
        known::Request::Generate(it) => {
            [of_chains(&it.processors, &[]), of_endings(&it.eos, it.min_new_tokens, &it.stop_sequences)]
                .concat()
        }
        known::Request::Verify(it) => {
            let after_eos = Vec::from_iter((!it.eos.is_empty()).then_some(Rule::StopNothingAfterEos));
            [of_chains(&it.processors, &it.row_processors), after_eos].concat()
        }
        known::Request::Sample(it) => of_chains(&it.processors, &it.row_processors),
        known::Request::Process(it) => of_chains(&it.processors, &it.row_processors),
        known::Request::DraftTree(_)
        | known::Request::Matcher(_)
        | known::Request::ApplyMask(_)
        | known::Request::Hello(_) => Vec::new(),
    };
    if request.constraints().next().is_some() {
        rules.extend([Rule::ConstraintOutputObeys, Rule::ConstraintEosAtMembers]);
    }
    let ignores_eos = matches!(request, Request::Generate(it) if it.ignore_eos && !it.eos.is_empty());
    if ignores_eos {
        rules.retain(|&rule| rule != Rule::StopNothingAfterEos);
        rules.push(Rule::StopIgnoreEos);
    }
    rules.extend((!request.stop_strings().is_empty()).then_some(Rule::StopStrings));
    rules
}

fn of_chains(shared: &[Processor], own: &[Vec<Processor>]) -> Vec<Rule> {
    let each = shared.iter().chain(own.iter().flatten()).flat_map(Processor::layers).map(Processor::rule);
    each.chain([Rule::ProcessInOrder, Rule::ProcessBanHolds]).collect()
}

fn of_endings(eos: &[Token], min_new_tokens: usize, stop_sequences: &[Vec<Token>]) -> Vec<Rule> {
    let rules = [
        (Rule::StopMaxLength, true),
        (Rule::StopNothingAfterEos, !eos.is_empty()),
        (Rule::StopMinLength, !eos.is_empty() || min_new_tokens > 0),
        (Rule::StopSequences, !stop_sequences.is_empty()),
    ];
    rules.into_iter().filter_map(|(rule, has_a_subject)| has_a_subject.then_some(rule)).collect()
}
