#include <algorithm>

#include "logitmus.hpp"

using logitmus::Json;

// These two stand in for your engine.
void temperature(std::vector<float> &row, float value) {
  for (float &logit : row)
    logit /= value;
}

void top_k(std::vector<float> &row, size_t k) {
  std::vector<float> sorted = row;
  std::sort(sorted.rbegin(), sorted.rend());
  const float least = sorted[std::min(k, row.size()) - 1];
  for (float &logit : row) {
    if (logit < least)
      logit = -INFINITY;
  }
}

Json process(const Json &request) {
  Json rows = Json::array();
  for (const Json &logits : request.at("logits")) {
    std::vector<float> row = logitmus::read_row(logits);
    for (const Json &spec : logitmus::list(request, "processors")) {
      if (spec.at("kind") == "temperature")
        temperature(row, spec.at("value"));
      if (spec.at("kind") == "top_k")
        top_k(row, spec.at("k"));
    }
    rows.push_back(logitmus::write_row(row));
  }
  return {{"logits", rows}};
}

int main() {
  logitmus::Adapter adapter("my-engine", "1.0");
  const logitmus::Names fields = {"logits", "histories", "processors", "value", "k"};
  adapter.offer("process", {fields, {"temperature", "top_k"}, process});
  adapter.serve();
}
