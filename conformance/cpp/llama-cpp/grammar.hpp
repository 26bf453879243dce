// Turns a request's constraint into llama.cpp's grammar sampler.
#pragma once

#include <llama-cpp.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "../logitmus.hpp"
#include "log.hpp"

using logitmus::Json;

// llama-server's converter. It is in libllama-common, whose headers the package leaves out.
std::string json_schema_to_grammar(const nlohmann::ordered_json &schema, bool force_gbnf);

inline bool is_on_text(const Json &constraint) {
  if (constraint.at("kind") == "after")
    return is_on_text(constraint.at("constraint"));
  return constraint.at("kind") == "grammar" || constraint.at("kind") == "json_schema";
}

// Each token's bytes, in hexadecimal.
inline std::vector<std::string> spellings(const Json &request) {
  const size_t vocab_size = request.at("vocab_size");
  if (is_on_text(request.at("constraint"))) {
    if (logitmus::list(request, "vocabulary").size() == vocab_size)
      return request.at("vocabulary");
    throw logitmus::Unsupported{"vocabulary", "no tokenizer can be built without a spelling for each token"};
  }
  // The grammar names tokens by id, so they can be spelled anyhow. Token 12 is "12;".
  std::vector<std::string> all(vocab_size);
  for (size_t token = 0; token < vocab_size; ++token) {
    for (char digit : std::to_string(token))
      all[token] += {'3', digit};
    all[token] += "3b";
  }
  return all;
}

inline std::string references(const Json &tokens) {
  std::string text = "\"\"";
  for (const Json &token : tokens)
    text += " <[" + token.dump() + "]>";
  return text;
}

// An empty rule would derive the empty text, so a dead end waits for a token that is never offered.
inline std::string rule(const std::string &name, const std::vector<std::string> &alternatives,
                        size_t vocab_size) {
  std::string text = name + " ::= ";
  for (size_t i = 0; i < alternatives.size(); ++i)
    text += (i ? " | " : "") + alternatives[i];
  return text + (alternatives.empty() ? references(Json::array({vocab_size})) : "") + "\n";
}

// llama.cpp keeps a stack for each alternative that is open, so members must share their prefixes.
inline Json as_automaton(const Json &trie) {
  Json automaton = {{"start", 0}};
  std::map<std::pair<size_t, llama_token>, size_t> targets;
  for (const Json &sequence : logitmus::list(trie, "sequences")) {
    size_t state = 0;
    for (llama_token token : sequence) {
      const auto [edge, is_new] = targets.try_emplace({state, token}, targets.size() + 1);
      if (is_new)
        automaton["edges"].push_back({state, token, edge->second});
      state = edge->second;
    }
    automaton["accepting"].push_back(state);
  }
  return automaton;
}

inline std::string automaton_gbnf(const Json &automaton, size_t vocab_size) {
  const auto name = [](const Json &state) { return "state-" + state.dump(); };
  const std::string start = name(automaton.at("start"));
  std::map<std::string, std::vector<std::string>> states = {{start, {}}};
  for (const Json &state : logitmus::list(automaton, "accepting"))
    states[name(state)].push_back("\"\"");
  for (const Json &edge : logitmus::list(automaton, "edges")) {
    states[name(edge.at(0))].push_back(references(Json::array({edge.at(1)})) + " " + name(edge.at(2)));
    states.try_emplace(name(edge.at(2)));
  }
  std::string text = rule("root", {start}, vocab_size);
  for (const auto &[state, alternatives] : states)
    text += rule(state, alternatives, vocab_size);
  return text;
}

inline std::string gbnf(const Json &constraint, size_t vocab_size) {
  const std::string kind = constraint.at("kind");
  if (kind == "grammar")
    return constraint.at("gbnf");
  if (kind == "trie")
    return automaton_gbnf(as_automaton(constraint), vocab_size);
  if (kind == "automaton")
    return automaton_gbnf(constraint, vocab_size);
  if (kind == "after")
    throw logitmus::Unsupported{"constraint.constraint", "a lazy grammar starts only once"};
  const Json &schema = constraint.at("schema");
  try {
    return json_schema_to_grammar(schema, /*force_gbnf=*/true);
  } catch (const std::exception &refusal) {
    throw logitmus::Refused{refusal.what()};
  }
}

// A lazy grammar masks nothing until its trigger comes, and must then match the trigger too.
inline llama_sampler *new_lazy_grammar(const llama_vocab *vocab, const Json &after, size_t vocab_size) {
  const std::vector<llama_token> marker = after.at("marker");
  const char *root = "marker-then-root";
  const std::string text =
      rule(root, {references(marker) + " root"}, vocab_size) + gbnf(after.at("constraint"), vocab_size);
  if (marker.size() == 1) {
    return llama_sampler_init_grammar_lazy_patterns(vocab, text.c_str(), root, nullptr, 0, marker.data(), 1);
  }
  if (is_on_text(after)) {
    throw logitmus::Unsupported{"constraint.marker",
                                "a lazy grammar waits for one id or a text, not for ids"};
  }
  // Where the adapter spells the tokens, no other ids have the marker's text.
  std::string pattern = "\\b";
  for (llama_token token : marker)
    pattern += std::to_string(token) + ";";
  const char *patterns[] = {pattern.c_str()};
  return llama_sampler_init_grammar_lazy_patterns(vocab, text.c_str(), root, patterns, 1, nullptr, 0);
}

inline llama_sampler_ptr new_grammar(const llama_vocab *vocab, const Json &constraint, size_t vocab_size) {
  llama_sampler_ptr grammar(
      constraint.at("kind") == "after"
          ? new_lazy_grammar(vocab, constraint, vocab_size)
          : llama_sampler_init_grammar(vocab, gbnf(constraint, vocab_size).c_str(), "root"));
  if (grammar)
    return grammar;
  // `limits.excludes` could keep such grammars away, but would hide those that llama.cpp fails to detect.
  if (last_error.find("left recursion detected") != std::string::npos) {
    throw logitmus::Unsupported{"constraint", "llama.cpp refuses left recursion by design"};
  }
  throw logitmus::Refused{last_error};
}
