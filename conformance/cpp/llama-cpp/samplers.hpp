// `process` and `sample`, through a chain of llama.cpp's samplers.
#pragma once

#include <llama-cpp.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "../logitmus.hpp"

using logitmus::Json;

// A row as samplers see it. They reorder and drop its candidates, so a token is known only by its `id`.
class Candidates {
public:
  explicit Candidates(const std::vector<float> &logits) {
    for (float logit : logits)
      storage_.push_back({llama_token(storage_.size()), logit, 0});
    array_ = {storage_.data(), storage_.size(), /*selected=*/-1, /*sorted=*/false};
  }
  Candidates(const Candidates &) = delete;

  void apply(llama_sampler *sampler) { llama_sampler_apply(sampler, &array_); }

  llama_token selected() const { return storage_.at(array_.selected).id; }

  std::vector<float> logits() const {
    std::vector<float> row(storage_.size(), -INFINITY);
    for (size_t i = 0; i < array_.size; ++i)
      row.at(array_.data[i].id) = array_.data[i].logit;
    return row;
  }

  std::vector<llama_token> support() const {
    std::vector<llama_token> tokens;
    for (size_t i = 0; i < array_.size; ++i) {
      if (array_.data[i].logit != -INFINITY)
        tokens.push_back(array_.data[i].id);
    }
    return tokens;
  }

private:
  std::vector<llama_token_data> storage_;
  llama_token_data_array array_;
};

inline llama_sampler *new_sampler(const Json &spec, int32_t vocab_size, int32_t window, size_t min_keep = 0) {
  const std::string kind = spec.at("kind");
  if (kind == "min_keep")
    return new_sampler(spec.at("processor"), vocab_size, window, spec.at("count"));
  if (kind == "penalty_window") {
    // The engine allocates a whole window at once.
    if (spec.at("size") > 1 << 24)
      throw logitmus::Unsupported{"processors", "the window does not fit the adapter's memory"};
    return new_sampler(spec.at("processor"), vocab_size, spec.at("size"));
  }
  if (kind == "temperature")
    return llama_sampler_init_temp(spec.at("value"));
  if (kind == "top_k")
    return llama_sampler_init_top_k(std::min(spec.at("k"), Json(INT32_MAX)));
  if (kind == "top_p")
    return llama_sampler_init_top_p(spec.at("p"), min_keep);
  if (kind == "min_p")
    return llama_sampler_init_min_p(spec.at("p"), min_keep);
  if (kind == "typical_p")
    return llama_sampler_init_typical(spec.at("p"), min_keep);
  if (kind == "logit_bias" || kind == "forbidden_tokens") {
    std::vector<llama_logit_bias> biases;
    for (const Json &pair : logitmus::list(spec, "bias")) {
      biases.push_back({pair.at(0), logitmus::read_float(pair.at(1))});
    }
    for (llama_token token : logitmus::list(spec, "tokens"))
      biases.push_back({token, -INFINITY});
    return llama_sampler_init_logit_bias(vocab_size, biases.size(), biases.data());
  }
  // One sampler has all three penalties.
  const float penalty = spec.at("penalty");
  return llama_sampler_init_penalties(window, kind == "repetition_penalty" ? penalty : 1,
                                      kind == "frequency_penalty" ? penalty : 0,
                                      kind == "presence_penalty" ? penalty : 0);
}

// The processors of one batch row, once they have seen its history.
inline llama_sampler_ptr new_chain(const Json &request, size_t row) {
  const Json &specs = request.contains("row_processors") ? request.at("row_processors").at(row)
                                                         : logitmus::list(request, "processors");
  const Json history = request.contains("histories") ? request.at("histories").at(row) : Json::array();
  const size_t vocab_size = request.at("logits").at(row).size();
  llama_sampler_ptr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
  // The window of a penalty, usually 64 tokens, is the whole history unless the request gives one.
  for (const Json &spec : specs) {
    llama_sampler_chain_add(chain.get(), new_sampler(spec, vocab_size, history.size()));
  }
  for (llama_token token : history)
    llama_sampler_accept(chain.get(), token);
  return chain;
}

inline Json process(const Json &request) {
  Json rows = Json::array();
  for (size_t row = 0; row < request.at("logits").size(); ++row) {
    Candidates candidates(logitmus::read_row(request.at("logits")[row]));
    candidates.apply(new_chain(request, row).get());
    rows.push_back(logitmus::write_row(candidates.logits()));
  }
  return {{"logits", rows}};
}

inline llama_sampler *new_selector(const Json &request) {
  if (!request.contains("random"))
    return llama_sampler_init_greedy();
  const uint32_t seed = request.at("random").at("seed");
  if (seed == LLAMA_DEFAULT_SEED)
    throw logitmus::Unsupported{"random.seed", "this seed asks for a random one"};
  return llama_sampler_init_dist(seed);
}

inline Json sample(const Json &request) {
  const llama_sampler_ptr selector(new_selector(request));
  Json tokens = Json::array(), support = Json::array();
  for (size_t row = 0; row < request.at("logits").size(); ++row) {
    Candidates candidates(logitmus::read_row(request.at("logits")[row]));
    candidates.apply(new_chain(request, row).get());
    support.push_back(candidates.support());
    std::vector<llama_token> chosen(request.value("count", 1));
    for (llama_token &token : chosen) {
      candidates.apply(selector.get());
      token = candidates.selected();
    }
    tokens.push_back(chosen);
  }
  return {{"tokens", tokens}, {"support", support}};
}
