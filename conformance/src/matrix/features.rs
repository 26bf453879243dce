//! The features that people choose an engine by, and which of them a request uses.

use std::collections::BTreeSet;

use logitmus_analysis::features;
use logitmus_fixtures::http::{Endpoint, Http, MessageForm};
use logitmus_fixtures::{Case, is_in_server_area};
use serde_json::json;

pub(super) struct Feature {
    /// It is part of links, so it never changes.
    pub id: &'static str,
    pub group: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    /// A case uses the feature if it has one of these [`traits`].
    traits: &'static [&'static str],
}

impl Feature {
    /// Whether whoever implements the rule implements the feature.
    pub(super) fn is_defined_by(&self, rule: &str) -> bool {
        self.id
            == match rule {
                "batch.independent" => "batches",
                "mask.rollback" => "rollback",
                "stop.ignore-eos" => "ignore-eos",
                "stop.min-length" => "min-new-tokens",
                "stop.sequences" => "stop-sequences",
                "stop.strings" => "stop-strings",
                _ => rule.strip_prefix("process.").unwrap_or_default(),
            }
    }
}

macro_rules! features {
    ($($group:literal { $($id:literal $title:literal $description:literal $traits:expr,)* })*) => {
        pub(super) static FEATURES: &[Feature] = &[$($(
            Feature { id: $id, group: $group, title: $title, description: $description, traits: &$traits },
        )*)*];
    };
}

features! {
    "Constrained decoding" {
        "trie" "Trie" "A fixed list of sequences, or choices" ["trie"],
        "automaton" "Automaton" "A state machine over token ids" ["automaton"],
        "regex" "Regex" "A regular expression" ["regex"],
        "grammar" "Grammar" "GBNF, a context-free grammar" ["grammar"],
        "json-schema" "JSON Schema" "Structured output, response_format" ["json_schema"],
        "after-marker" "Constraint after a marker" "It starts when reasoning ends" ["after"],
        "token-masks" "Token masks" "Filling and applying a bitmask" ["matcher", "apply_mask"],
        "rollback" "Rollback" "Taking tokens back from a matcher" ["rollback"],
    }
    "Choosing tokens" {
        "greedy" "Greedy decoding" "Taking the best token" ["greedy"],
        "sampling" "Sampling" "With a seed, or given random numbers" ["seed", "draws"],
        "beam-search" "Beam search" "Its results, scores and KV cache" ["beam_search"],
        "diverse-beams" "Diverse beam search" "Beam groups, diversity rate" ["diversity_rate", "diversity_penalty"],
        "drafts" "Speculative decoding" "Verifying drafts" ["draft", "verify"],
        "draft-trees" "Draft trees" "A mask for each node of a tree of drafts" ["draft_tree"],
        "batches" "Batches" "Several rows or requests at once" ["batch"],
        "reuse" "Successive requests" "State that outlives a request" ["sequence"],
    }
    "Stopping" {
        "several-eos" "Several EOS ids" "More than one end-of-sequence token" ["several_eos"],
        "stop-strings" "Stop strings" "Stopping at a text" ["stop_strings"],
        "stop-sequences" "Stop sequences" "Stopping at token ids" ["stop_sequences"],
        "min-new-tokens" "Minimum length" "min_new_tokens" ["min_new_tokens"],
        "ignore-eos" "Ignoring EOS" "ignore_eos" ["ignore_eos"],
    }
    "Output" {
        "text" "Text" "Detokenization, special tokens" ["text"],
        "streaming" "Streaming" "Text that is sent in chunks" ["stream"],
        "logprobs" "Log-probabilities" "logprobs, top_logprobs" ["logprobs"],
        "chat" "Chat" "/chat/completions" ["chat"],
        "tools" "Tool calls" "tools, tool_choice" ["tools"],
        "reasoning" "Reasoning" "Splitting it from the content" ["reasoning"],
    }
    "Logits processors" {
        "temperature" "Temperature" "temperature" ["temperature"],
        "top-k" "Top-k" "top_k" ["top_k"],
        "top-p" "Top-p" "top_p, nucleus sampling" ["top_p"],
        "min-p" "Min-p" "min_p" ["min_p"],
        "typical-p" "Typical-p" "typical_p" ["typical_p"],
        "min-keep" "Least tokens kept" "min_keep" ["min_keep"],
        "repetition-penalty" "Repetition penalty" "repetition_penalty" ["repetition_penalty"],
        "frequency-penalty" "Frequency penalty" "frequency_penalty" ["frequency_penalty"],
        "presence-penalty" "Presence penalty" "presence_penalty" ["presence_penalty"],
        "penalty-window" "Penalty window" "penalty_window" ["penalty_window"],
        "no-repeat-ngram" "No repeated n-gram" "no_repeat_ngram" ["no_repeat_ngram"],
        "bad-words" "Bad words" "bad_words" ["bad_words"],
        "logit-bias" "Logit bias" "logit_bias" ["logit_bias"],
        "allowed-tokens" "Allowed tokens" "allowed_tokens" ["allowed_tokens"],
        "forbidden-tokens" "Forbidden tokens" "forbidden_tokens" ["forbidden_tokens"],
    }
}

/// The ids of the features that a case uses. Of one that is not at hand, only the operation is known.
pub(super) fn used_by(op: &str, case: Option<&Case>) -> BTreeSet<&'static str> {
    let mut traits = case.map(traits).unwrap_or_default();
    traits.retain(|name| case.is_some_and(|case| is_on_purpose(name, case)));
    let is_used = |feature: &&Feature| feature.traits.iter().any(|it| *it == op || traits.contains(it));
    FEATURES.iter().filter(is_used).map(|feature| feature.id).collect()
}

/// The same for each request of a sequence.
pub(super) fn of_turns(case: &Case) -> Vec<BTreeSet<&'static str>> {
    let of_turn = |turn: &Case| used_by("", Some(turn)).into_iter().chain(["reuse"]).collect();
    case.sequence().iter().map(of_turn).collect()
}

/// Whether a bug belongs to a feature, if `using` of the bug's `cases` use the feature.
pub(super) fn owns(feature: &str, using: usize, cases: usize) -> bool {
    // A server is sent most requests both ways, so these have half of the cases of any bug.
    if ["streaming", "chat"].contains(&feature) { using == cases } else { 2 * using >= cases }
}

/// Most requests are greedy, many roll back only to try another token, and each one to a server has text and
/// two EOS ids. Few of their cases test that.
fn is_on_purpose(name: &str, case: &Case) -> bool {
    let cites = |part| case.rules.iter().any(|rule| rule.id().contains(part));
    match (name, is_in_server_area(&case.id)) {
        ("greedy", _) => cites(".greedy"),
        ("rollback", _) => cites("mask.rollback"),
        ("text", true) => cites("text."),
        ("several_eos", true) => json!(case.generate).to_string().contains("<eot>"),
        _ => true,
    }
}

/// The operations, constraints, processors, fields and ways of asking in all the requests of a case.
fn traits(case: &Case) -> BTreeSet<&'static str> {
    let mut request = case.request().into_owned();
    // A case may have a malformed tree on purpose, which cannot be walked. No feature depends on the nodes.
    request.trees_mut().into_iter().for_each(|tree| tree.draft_tokens.clear());
    let mut found = BTreeSet::from_iter(features::of(&request).into_iter().map(features::Feature::name));
    let constraints = request.constraints().flat_map(|it| it.layers()).map(|it| it.kind());
    match case.http.as_ref().and_then(constraint_sent_instead) {
        Some(kind) => {
            constraints.for_each(|replaced| _ = found.remove(replaced));
            found.insert(kind);
        }
        None => found.extend(constraints),
    }
    found.insert(request.op());
    let chooses_tokens = ["sample", "generate", "verify"].contains(&request.op());
    let http = case.http.as_ref();
    let others = [
        ("greedy", chooses_tokens && request.random().is_none()),
        ("sequence", !case.before.is_empty()),
        ("batch", !case.crowd.is_empty()),
        ("chat", http.is_some_and(|it| it.endpoint == Some(Endpoint::Chat))),
        ("reasoning", http.is_some_and(|it| it.message == Some(MessageForm::AfterReasoning))),
    ];
    found.extend(others.into_iter().filter_map(|(name, is_there)| is_there.then_some(name)));
    let turns = case.sequence();
    found.extend(turns.iter().chain(case.crowd.iter().map(|member| &member.case)).flat_map(traits));
    found
}

fn constraint_sent_instead(http: &Http) -> Option<&'static str> {
    let asks_for_json = http.with.get("response_format").is_some_and(|format| format["type"] != "text");
    let kinds = [
        ("tools", http.with.contains_key("tools")),
        ("json_schema", asks_for_json),
        ("trie", !http.choice.is_empty()),
    ];
    kinds.into_iter().find_map(|(kind, is_sent)| is_sent.then_some(kind))
}
