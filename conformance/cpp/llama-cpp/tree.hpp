// The arrays of a draft tree. llama.cpp takes none, so the adapter must know that it can walk them.
#pragma once

#include <cstdint>
#include <vector>

struct Tree {
  std::vector<int64_t> next_token, next_sibling, draft_tokens;

  bool is_well_formed() const {
    const int64_t size = draft_tokens.size();
    if (next_token.size() != draft_tokens.size() || next_sibling.size() != draft_tokens.size())
      return false;
    std::vector<int64_t> linked_from(size, -1);
    for (int64_t node = 0; node < size; ++node) {
      for (int64_t link : {next_token[node], next_sibling[node]}) {
        if (link == -1)
          continue;
        if (link <= 0 || link >= size || linked_from[link] != -1)
          return false;
        linked_from[link] = node;
      }
    }
    // Following links from the nodes that nothing links to reaches all but those of a cycle.
    std::vector<int64_t> reached;
    for (int64_t node = 0; node < size; ++node) {
      if (linked_from[node] == -1)
        reached.push_back(node);
    }
    for (size_t i = 0; i < reached.size(); ++i) {
      for (int64_t link : {next_token[reached[i]], next_sibling[reached[i]]}) {
        if (link != -1)
          reached.push_back(link);
      }
    }
    return reached.size() == draft_tokens.size() && (size == 0 || next_sibling[0] == -1);
  }
};
