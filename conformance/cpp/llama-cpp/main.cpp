// The adapter for llama.cpp. scripts/llama-cpp-adapter builds it, and defines LLAMA_BUILD.
//
// A mask is the grammar sampler's verdict on a row of zeros. A token is accepted if it passes alone, which is
// how llama-server asks. Tries and automata are grammars of token references, and `after` is a lazy grammar.
// Without a `penalty_window`, the penalties see the whole history, not the usual 64 tokens.
//
// llama.cpp refuses left recursion by design. The handshake does not exclude it, since that would hide the
// grammars in which llama.cpp misses it.

#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <new>

#include "../logitmus.hpp"
#include "log.hpp"
#include "masks.hpp"
#include "samplers.hpp"

using logitmus::Names;

static Names operator+(Names all, Names more) {
  all.merge(more);
  return all;
}

// Some grammars make llama.cpp allocate for ever. The process must then end: the parser would catch
// bad_alloc, and the bug would pass for a refusal.
static void exit_when_memory_runs_away() {
  const rlimit gibibyte = {1 << 30, 1 << 30};
  setrlimit(RLIMIT_DATA, &gibibyte);
  std::set_new_handler([] {
    std::fputs("the engine has taken 1 GiB of memory, and asks for more\n", stderr);
    std::_Exit(EXIT_FAILURE);
  });
}

int main() {
  exit_when_memory_runs_away();
  llama_log_set(keep_errors, nullptr);
  const Json handshake = {
      {"profile", "llama-cpp"},
      {"setup", "its samplers, grammars and schema converter, with no model; the adapter walks trees"},
      // llama.cpp has no bitmask, no rollback and no call for a tree.
      {"adapter_applies",
       {"mask.rollback", "tree.dead-row", "tree.empty", "tree.matcher-restored", "tree.padding-bits"}},
  };
  logitmus::Adapter adapter("llama.cpp", LLAMA_BUILD, handshake);

  const Names processors = Names{"temperature", "top_k", "top_p", "min_p", "logit_bias", "forbidden_tokens"} +
                           Names{"repetition_penalty", "frequency_penalty", "presence_penalty"} +
                           Names{"typical_p", "min_keep", "penalty_window"};
  const Names rows = Names{"logits", "histories", "processors", "row_processors"} +
                     Names{"value", "k", "p", "penalty", "bias", "tokens", "count", "size", "processor"};
  adapter.offer("process", {rows, processors, process});
  adapter.offer("sample", {rows + Names{"random", "seed"}, processors, sample});

  const Names constraints = {"trie", "automaton", "grammar", "json_schema", "after"};
  const Names grammar = Names{"vocab_size", "eos", "vocabulary", "constraint"} +
                        Names{"sequences", "start", "accepting", "edges", "gbnf", "schema", "marker"};
  const Names tree = {"next_token", "next_sibling", "draft_tokens", "prefix", "then"};
  adapter.offer("matcher", {grammar + Names{"script", "accept", "rollback"}, constraints, run_script});
  adapter.offer("draft_tree", {grammar + tree, constraints, draft_tree});

  adapter.serve();
}
