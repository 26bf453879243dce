// Runs a beam search, a matcher and a draft tree, and checks each result. Usage: example [cpu | cuda |
// cuda:N]
#include "device.hpp"
#include <cmath>
#include <cstdio>
#include <logitmus.h>
#include <memory>

using Words = std::vector<uint32_t>;
using Longs = std::vector<int64_t>;

// The tokens are "", "(", ")" and "a". The first is EOS.
constexpr size_t VOCAB = 4;
constexpr uint32_t END = 0, OPEN = 1, CLOSE = 2, A = 3;

static void check(LogitmusStatus status) {
  if (status != LOGITMUS_STATUS_OK)
    throw std::runtime_error(logitmus_error_message());
}

static void expect(bool holds, const char *what) {
  if (!holds)
    throw std::runtime_error(std::string("wrong ") + what);
}

// Calls a function whose last argument receives a new object, and owns that object.
template <class T, class Make, class... Arguments>
auto own(void (*free)(T *), Make make, Arguments... arguments) {
  T *made = nullptr;
  check(make(arguments..., &made));
  return std::unique_ptr<T, void (*)(T *)>(made, free);
}

// Finds the best two of a catalogue of three ids.
static void search(Device &device, const LogitmusVocabulary *vocabulary) {
  const uint32_t ids[] = {OPEN, CLOSE, A, OPEN, A, A}, prompt[] = {A};
  const size_t width = 2, prompt_length = 1;
  auto catalogue = own(logitmus_constraint_free, logitmus_constraint_trie, ids, 3, 2, nullptr, vocabulary);
  auto config =
      own(logitmus_beam_config_free, logitmus_beam_config_new, VOCAB, width, 3, catalogue.get(), nullptr);
  check(logitmus_beam_config_set(config.get(), "length_penalty", "0"));
  auto stepper = own(logitmus_beam_stepper_free, logitmus_beam_stepper_new, config.get(), prompt,
                     &prompt_length, 1, device.name.c_str());
  const LogitmusBeamOutputs *outputs = logitmus_beam_stepper_outputs(stepper.get());

  const float chances[VOCAB] = {0.1f, 0.3f, 0.2f, 0.4f};
  std::vector<float> rows;
  for (size_t index = 0; index < width * VOCAB; index++)
    rows.push_back(std::log(chances[index % VOCAB]));
  const float *logits = device.upload(rows);

  std::vector<Words> tokens;
  for (bool done = false; !done;) {
    check(logitmus_beam_stepper_step(stepper.get(), logits, LOGITMUS_DTYPE_F32, width, VOCAB, VOCAB,
                                     device.stream));
    // A model would reorder its KV cache by outputs->parents, and run on these.
    tokens.push_back(device.download(outputs->tokens, outputs->rows));
    check(logitmus_beam_stepper_is_done(stepper.get(), device.stream, &done));
  }
  expect(tokens == std::vector<Words>{{A, OPEN}, {A, OPEN}, {0, 0}}, "tokens");

  auto results = own(logitmus_results_free, logitmus_beam_stepper_results, stepper.get(), device.stream);
  size_t count = 0;
  check(logitmus_results_count(results.get(), 0, &count));
  expect(count == width, "number of sequences");
  for (size_t rank = 0; rank < count; rank++) {
    const LogitmusHypothesis *found = nullptr;
    check(logitmus_results_get(results.get(), 0, rank, &found));
    const uint32_t second = rank == 0 ? A : OPEN;
    expect(Words(found->tokens, found->tokens + found->length) == Words{A, second, END}, "sequence");
    expect(std::abs(found->score - std::log(chances[A] * chances[second] * chances[END])) < 1e-5, "score");
    expect(found->finish == LOGITMUS_FINISH_EOS, "reason");
  }
}

// Follows one sequence on the host.
static void match(const LogitmusConstraint *grammar) {
  auto matcher = own(logitmus_matcher_free, logitmus_matcher_new, grammar);
  const uint32_t tokens[] = {OPEN, A, CLOSE, CLOSE};
  size_t accepted = 0;
  uint32_t mask = 0;
  check(logitmus_matcher_accept(matcher.get(), tokens, 4, &accepted));
  check(logitmus_matcher_write_mask(matcher.get(), &mask, 1));
  expect(accepted == 3 && mask == 1u << END, "mask after (a)");
  check(logitmus_matcher_rollback(matcher.get(), 1));
  check(logitmus_matcher_write_mask(matcher.get(), &mask, 1));
  expect(mask == 1u << CLOSE, "mask after (a");
}

// After "(", a draft model proposes "a" and then ")", or else ")" at once.
static void speculate(Device &device, const LogitmusConstraint *grammar) {
  const size_t nodes = 4, words = logitmus_constraint_mask_words(grammar);
  auto roots = own(logitmus_matchers_free, logitmus_matchers_new, grammar, 1, 8, device.name.c_str());
  auto masker = own(logitmus_tree_masker_free, logitmus_tree_masker_new, grammar, 1, nodes, nullptr,
                    device.name.c_str());
  check(logitmus_matchers_accept(roots.get(), device.upload(Longs{OPEN, A}), 2, device.stream));
  check(logitmus_matchers_rollback(roots.get(), device.upload(Words{1}), device.stream));
  expect(device.download(logitmus_matchers_moved(roots.get()), 1) == Words{1}, "rollback");

  uint32_t *masks = device.upload(Words(nodes * words));
  check(logitmus_matchers_write_masks(roots.get(), masks, words, words, device.stream));
  check(logitmus_matchers_check(roots.get(), device.stream));
  expect(device.download(masks, 1) == Words{1u << OPEN | 1u << A}, "mask of the root");

  const int64_t *next_token = device.upload(Longs{1, 3, -1, -1}),
                *next_sibling = device.upload(Longs{-1, 2, -1, -1});
  const int64_t *draft_tokens = device.upload(Longs{OPEN, A, CLOSE, CLOSE});
  check(logitmus_tree_masker_write_masks(masker.get(), roots.get(), next_token, next_sibling, draft_tokens,
                                         masks, words, words, device.stream));
  check(logitmus_tree_masker_check(masker.get(), device.stream));
  expect(device.download(masks, nodes) == Words{1u << OPEN | 1u << A, 1u << CLOSE, 0, 1u << END},
         "masks of the tree");
  expect(device.download(logitmus_tree_masker_statuses(masker.get()), nodes) ==
             Words{LOGITMUS_NODE_LIVE, LOGITMUS_NODE_LIVE, LOGITMUS_NODE_REJECTED, LOGITMUS_NODE_LIVE},
         "statuses");
}

int main(int count, char **words) try {
  const char *name = count > 1 ? words[1] : "cpu";
  const uint8_t bytes[] = {'(', ')', 'a'};
  const size_t lengths[] = {0, 1, 1, 1};
  auto vocabulary = own(logitmus_vocabulary_free, logitmus_vocabulary_new, VOCAB, bytes, lengths, &END, 1);
  auto grammar = own(logitmus_constraint_free, logitmus_constraint_grammar,
                     R"gbnf(root ::= "(" root ")" | "a")gbnf", vocabulary.get());

  // Any object on the device opens it.
  own(logitmus_matchers_free, logitmus_matchers_new, grammar.get(), 1, 0, name);
  Device device(name);
  search(device, vocabulary.get());
  match(grammar.get());
  speculate(device, grammar.get());
  std::printf("logitmus %s: all results are right on %s\n", logitmus_version(), name);
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
