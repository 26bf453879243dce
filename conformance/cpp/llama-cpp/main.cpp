// The adapter for llama.cpp. scripts/llama-cpp-adapter builds it, and defines LLAMA_BUILD.

#include "../logitmus.hpp"
#include "log.hpp"
#include "masks.hpp"
#include "samplers.hpp"

using logitmus::Names;

static Names operator+(Names all, Names more) {
    all.merge(more);
    return all;
}

int main() {
    llama_log_set(keep_errors, nullptr);
    logitmus::Adapter adapter({
        {"engine", {{"name", "llama.cpp"}, {"version", LLAMA_BUILD}}},
        {"profile", "llama-cpp"},
        {"setup", "its samplers, grammars and schema converter, with no model; the adapter walks draft trees"},
        // llama.cpp has no bitmask, no rollback and no call for a tree.
        {"adapter_applies",
         {"mask.rollback", "tree.dead-row", "tree.empty", "tree.matcher-restored", "tree.padding-bits"}},
    });

    const Names processors = {"temperature",       "top_k",            "top_p",
                              "min_p",             "logit_bias",       "forbidden_tokens",
                              "frequency_penalty", "presence_penalty", "repetition_penalty"};
    const Names rows = Names{"logits", "histories", "processors", "row_processors"} +
                       Names{"value", "k", "p", "penalty", "bias", "tokens"};
    adapter.offer("process", {rows, processors, process});
    adapter.offer("sample", {rows + Names{"random", "seed", "count"}, processors, sample});

    const Names constraints = {"trie", "automaton", "grammar", "json_schema", "after"};
    const Names grammar = Names{"vocab_size", "eos", "vocabulary", "constraint"} +
                          Names{"sequences", "start", "accepting", "edges", "gbnf", "schema", "marker"};
    const Names tree = {"next_token", "next_sibling", "draft_tokens", "prefix", "then"};
    adapter.offer("matcher", {grammar + Names{"script", "accept", "rollback"}, constraints, run_script});
    adapter.offer("draft_tree", {grammar + tree, constraints, draft_tree});

    adapter.serve();
}
