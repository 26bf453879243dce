// `matcher` and `draft_tree`. The grammar sampler judges the tokens, and the adapter keeps clones of it.
#pragma once

#include <llama-cpp.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "../logitmus.hpp"
#include "grammar.hpp"
#include "samplers.hpp"
#include "tree.hpp"
#include "vocabulary.hpp"

// A grammar after some tokens. It never changes, so going back is keeping an earlier one.
class Position {
public:
  explicit Position(const Json &request)
      : vocab_size_(request.at("vocab_size")),
        model_(load_vocabulary(spellings(request), logitmus::list(request, "eos"))),
        grammar_(new_grammar(vocab(), request.at("constraint"), vocab_size_)) {}

  // Nothing if the token is not allowed here.
  std::optional<Position> after(int64_t token) const {
    if (has_ended() || token < 0 || token >= vocab_size_)
      return std::nullopt;
    // Accepting a token that is not allowed throws or aborts, so ask first, as llama-server does.
    llama_token_data candidate = {llama_token(token), 0, 0};
    llama_token_data_array one = {&candidate, 1, /*selected=*/-1, /*sorted=*/false};
    llama_sampler_apply(grammar_.get(), &one);
    if (candidate.logit == -INFINITY)
      return std::nullopt;

    Position next = *this;
    next.grammar_ = llama_sampler_ptr(llama_sampler_clone(grammar_.get()));
    llama_sampler_accept(next.grammar_.get(), token);
    if (llama_vocab_is_eog(vocab(), token))
      next.grammar_ = nullptr;
    return next;
  }

  bool has_ended() const { return !grammar_; }

  std::vector<uint32_t> empty_mask() const { return std::vector<uint32_t>((vocab_size_ + 31) / 32); }

  // Null after an EOS.
  Json mask() const {
    if (has_ended())
      return nullptr;
    Candidates candidates(std::vector<float>(vocab_size_, 0));
    candidates.apply(grammar_.get());
    std::vector<uint32_t> words = empty_mask();
    for (llama_token token : candidates.support())
      words[token / 32] |= 1u << token % 32;
    return words;
  }

private:
  const llama_vocab *vocab() const { return llama_model_get_vocab(model_.get()); }

  int64_t vocab_size_;
  std::shared_ptr<llama_model> model_;
  std::shared_ptr<llama_sampler> grammar_;
};

// The adapter keeps a clone for each token of a script, and each clone has all the rules.
inline void require_room_for_clones(const Json &request) {
  constexpr size_t most_cloned_edges = 10'000'000;
  size_t clones = 0;
  for (const Json &call : logitmus::list(request, "script"))
    clones += logitmus::list(call, "accept").size();
  if (clones * logitmus::list(request.at("constraint"), "edges").size() > most_cloned_edges)
    throw logitmus::Unsupported{"script", "a clone of this grammar for each token would fill the memory"};
}

inline Json run_script(const Json &request) {
  require_room_for_clones(request);
  std::vector<Position> path = {Position(request)};
  Json result = {{"mask", path.back().mask()}, {"steps", Json::array()}};
  for (const Json &call : logitmus::list(request, "script")) {
    Json step = Json::object();
    const size_t before = path.size();
    if (call.contains("accept")) {
      for (int64_t token : call.at("accept")) {
        const std::optional<Position> next = path.back().after(token);
        if (!next)
          break;
        path.push_back(*next);
      }
      step["accepted"] = path.size() - before;
    } else {
      size_t count = call.at("rollback");
      // Under a schema an engine may refuse a valid token, and then there is less to roll back.
      if (request.at("constraint").at("kind") == "json_schema")
        count = std::min(count, before - 1);
      if (count >= before)
        throw logitmus::Unsupported{"script", "llama.cpp has no rollback to refuse this"};
      path.erase(path.end() - count, path.end());
    }
    step["mask"] = path.back().mask();
    result["steps"].push_back(step);
  }
  return result;
}

inline Json node_masks(const Tree &tree, const Position &root) {
  Json masks(tree.draft_tokens.size(), root.empty_mask());
  std::vector<std::pair<int64_t, Position>> pending;
  if (!masks.empty())
    pending.emplace_back(0, root);
  while (!pending.empty()) {
    const auto [node, position] = pending.back();
    pending.pop_back();
    if (position.has_ended())
      continue;
    masks[node] = position.mask();
    for (int64_t child = tree.next_token[node]; child != -1; child = tree.next_sibling[child]) {
      if (const auto next = position.after(tree.draft_tokens[child]))
        pending.emplace_back(child, *next);
    }
  }
  return masks;
}

inline Position must_accept(const Position &position, int64_t token) {
  if (const auto next = position.after(token))
    return *next;
  throw logitmus::Refused{"the grammar does not allow token " + std::to_string(token)};
}

inline Json draft_tree(const Json &request) {
  const Tree tree = {logitmus::list(request, "next_token"), logitmus::list(request, "next_sibling"),
                     logitmus::list(request, "draft_tokens")};
  if (!tree.is_well_formed())
    throw logitmus::Unsupported{"next_token", "llama.cpp takes no tree to refuse"};
  Position position(request);
  for (int64_t token : logitmus::list(request, "prefix"))
    position = must_accept(position, token);
  Json result = {{"masks", node_masks(tree, position)}, {"mask_after", position.mask()}};
  for (int64_t token : logitmus::list(request, "then")) {
    position = must_accept(position, token);
    result["masks_then"].push_back(position.mask());
  }
  return result;
}
