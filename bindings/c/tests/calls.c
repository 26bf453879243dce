// The calls that examples/cpp leaves out, and what a caller may get wrong. scripts/c-check runs it in an
// empty folder.
#include <logitmus.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static int failures;

static void expect(bool holds, int line) {
  if (!holds)
    failures++,
        fprintf(stderr, "calls.c:%d is wrong; the last error is: %s\n", line, logitmus_error_message());
}

#define HOLDS(condition) expect(condition, __LINE__)
#define OK(call) HOLDS((call) == LOGITMUS_STATUS_OK)
#define FAILS(call, code, words)                                                                             \
  HOLDS((call) == LOGITMUS_STATUS_##code && strstr(logitmus_error_message(), words))

static const uint32_t END = 0, IDS[] = {1, 2, 3};

static void check_search(const LogitmusConstraint *trie) {
  LogitmusBeamConfig *config;
  LogitmusBeamStepper *stepper;
  const size_t lengths[] = {1, 2}, endless[] = {SIZE_MAX, 2};
  OK(logitmus_beam_config_new(4, 1, 3, trie, NULL, &config));
  FAILS(logitmus_beam_config_set(config, "length_penalti", "1"), INVALID_ARGUMENT, "did you mean");
  FAILS(logitmus_beam_config_set(config, "eos", "[1,"), INVALID_ARGUMENT, "eos");
  FAILS(logitmus_beam_config_set(config, "eos", NULL), INVALID_ARGUMENT, "json: the pointer is null");
  FAILS(logitmus_beam_config_set(config, "\xff", "1"), INVALID_ARGUMENT, "name: invalid utf-8");
  OK(logitmus_beam_config_set(config, "profile", "{\"beam\": {\"finishing_ranks\": \"before_k_live\"}}"));
  FAILS(logitmus_beam_stepper_new(config, IDS, lengths, 2, NULL, &stepper), UNSUPPORTED, "finishing_ranks");
  HOLDS(stepper == NULL);
  OK(logitmus_beam_config_set(config, "profile", "\"transformers\""));
  FAILS(logitmus_beam_stepper_new(config, NULL, lengths, 2, NULL, &stepper), INVALID_ARGUMENT, "prompts");
  FAILS(logitmus_beam_stepper_new(config, IDS, endless, 2, NULL, &stepper), OVER_LIMIT, "prompts");
  FAILS(logitmus_beam_stepper_new(config, IDS, lengths, 2, "cuda:999", &stepper), UNAVAILABLE, "");
  FAILS(logitmus_beam_stepper_new(config, IDS, lengths, 2, NULL, NULL), INVALID_ARGUMENT, "out");
  OK(logitmus_beam_stepper_new(config, IDS, lengths, 2, NULL, &stepper));
  logitmus_beam_config_free(config);

  const float logits[] = {0, 1, 2, 3, NAN, NAN, NAN, NAN};
  FAILS(logitmus_beam_stepper_step(NULL, logits, 0, 2, 4, 4, NULL), INVALID_ARGUMENT, "stepper");
  FAILS(logitmus_beam_stepper_step(stepper, NULL, 0, 2, 4, 4, NULL), INVALID_ARGUMENT, "null");
  FAILS(logitmus_beam_stepper_step(stepper, (const char *)logits + 1, 0, 2, 4, 4, NULL), INVALID_ARGUMENT,
        "of 4");
  FAILS(logitmus_beam_stepper_step(stepper, logits, 9, 2, 4, 4, NULL), INVALID_ARGUMENT, "dtype");
  FAILS(logitmus_beam_stepper_step(stepper, logits, 0, 1, 4, 4, NULL), INVALID_ARGUMENT, "shape");
  FAILS(logitmus_beam_stepper_step(stepper, logits, 0, 2, 4, 3, NULL), INVALID_ARGUMENT, "overlap");
  FAILS(logitmus_beam_stepper_step(stepper, logits, 0, 2, 4, SIZE_MAX, NULL), INVALID_ARGUMENT, "fits");
  for (int step = 0; step < 3; step++)
    OK(logitmus_beam_stepper_step(stepper, logits, LOGITMUS_DTYPE_F32, 2, 4, 4, NULL));

  LogitmusResults *results;
  const LogitmusHypothesis *best;
  size_t count;
  OK(logitmus_beam_stepper_results(stepper, NULL, &results));
  OK(logitmus_beam_stepper_reset(stepper, NULL));
  HOLDS(logitmus_beam_stepper_outputs(stepper)->steps[0] == 0);
  logitmus_beam_stepper_free(stepper);
  OK(logitmus_results_get(results, 0, 0, &best));
  HOLDS(best->length == 3 && best->tokens[0] == 2 && best->tokens[1] == 3);
  FAILS(logitmus_results_get(results, 0, 1, &best), INVALID_ARGUMENT, "rank");
  FAILS(logitmus_results_count(results, 1, &count), BAD_LOGIT, "prompt 1");
  FAILS(logitmus_results_count(results, 2, &count), INVALID_ARGUMENT, "prompt");
  logitmus_results_free(results);
}

// Its language is "1" or "12", and it is freed.
static void check_text(LogitmusConstraint *constraint) {
  LogitmusMatcher *start, *later;
  LogitmusTreeMasker *masker;
  size_t accepted;
  bool may_end, has_ended;
  OK(logitmus_matcher_new(constraint, &start));
  OK(logitmus_tree_masker_new(constraint, 2, 1, "\"reference\"", NULL, &masker));
  logitmus_constraint_free(constraint);
  OK(logitmus_matcher_fork(start, &later));
  OK(logitmus_matcher_accept(later, IDS, 1, &accepted));
  OK(logitmus_matcher_may_end(later, &may_end));
  OK(logitmus_matcher_has_ended(later, &has_ended));
  HOLDS(accepted == 1 && may_end && !has_ended);
  FAILS(logitmus_matcher_rollback(start, 1), INVALID_ARGUMENT, "cannot roll back");

  const LogitmusMatcher *roots[] = {start, later}, *lacking[] = {start, NULL};
  const int64_t none[] = {-1, -1}, outside[] = {-1, 7};
  uint32_t masks[2];
  FAILS(logitmus_matcher_write_mask(start, masks, 0), INVALID_ARGUMENT, "mask: the shape");
  FAILS(logitmus_tree_masker_write_masks_from(masker, lacking, none, none, none, masks, 1, 1),
        INVALID_ARGUMENT, "roots");
  FAILS(logitmus_tree_masker_write_masks_from(masker, roots, none, NULL, none, masks, 1, 1), INVALID_ARGUMENT,
        "next_sibling");
  OK(logitmus_tree_masker_write_masks_from(masker, roots, none, none, none, masks, 1, 1));
  HOLDS(masks[0] == 2 && masks[1] == 5);
  OK(logitmus_tree_masker_write_masks_from(masker, roots, outside, none, none, masks, 1, 1));
  FAILS(logitmus_tree_masker_check(masker, NULL), INVALID_TREE, "tree 1");
  logitmus_tree_masker_free(masker);
  logitmus_matcher_free(start);
  logitmus_matcher_free(later);
}

// Its members are [1] and [2, 3].
static void check_reset(const LogitmusConstraint *trie) {
  LogitmusMatchers *batch;
  const int64_t tokens[] = {2, 2};
  uint32_t masks[2];
  OK(logitmus_matchers_new(trie, 2, 1, NULL, &batch));
  OK(logitmus_matchers_accept(batch, tokens, 1, NULL));
  FAILS(logitmus_matchers_reset(batch, 2, NULL), INVALID_ARGUMENT, "no matcher 2");
  OK(logitmus_matchers_reset(batch, 1, NULL));
  OK(logitmus_matchers_write_masks(batch, masks, 1, 1, NULL));
  HOLDS(masks[0] == 8 && masks[1] == 6);
  logitmus_matchers_free(batch);
}

int main(void) {
  LogitmusVocabulary *vocabulary;
  LogitmusConstraint *constraint;
  HOLDS(*logitmus_error_message() == 0 && logitmus_beam_stepper_outputs(NULL) == NULL);
  logitmus_constraint_free(NULL);
  FAILS(logitmus_vocabulary_new(SIZE_MAX, NULL, NULL, &END, 1, &vocabulary), OVER_LIMIT, "size");
  FAILS(logitmus_vocabulary_load("tokenizer.json", 0, &END, 1, &vocabulary), FILE, "tokenizer.json");
  FILE *file = fopen("tokenizer.json", "w");
  fputs("{\"model\": {\"type\": \"BPE\", \"vocab\": {\"e\": 0, \"1\": 1, \"2\": 2}, \"merges\": []},"
        " \"decoder\": {\"type\": \"Fuse\"}}",
        file);
  fclose(file);
  OK(logitmus_vocabulary_load("tokenizer.json", 4, &END, 1, &vocabulary));

  FAILS(logitmus_constraint_regex("(", vocabulary, &constraint), INVALID_ARGUMENT, "pattern");
  FAILS(logitmus_constraint_regex("1", NULL, &constraint), INVALID_ARGUMENT, "vocabulary");
  FAILS(logitmus_constraint_trie(IDS, SIZE_MAX, 2, NULL, vocabulary, &constraint), OVER_LIMIT, "ids");
  FAILS(logitmus_constraint_trie(NULL, 1, 2, NULL, vocabulary, &constraint), INVALID_ARGUMENT, "ids");
  OK(logitmus_constraint_regex("12?", vocabulary, &constraint));
  check_text(constraint);
  OK(logitmus_constraint_json_schema("{\"enum\": [1, 12]}", vocabulary, &constraint));
  check_text(constraint);

  const size_t lengths[] = {1, 2};
  OK(logitmus_constraint_trie(IDS, 2, 0, lengths, vocabulary, &constraint));
  logitmus_vocabulary_free(vocabulary);
  OK(logitmus_constraint_save(constraint, "ids.trie"));
  logitmus_constraint_free(constraint);
  FAILS(logitmus_constraint_load("tokenizer.json", &constraint), FILE, "not a logitmus catalogue");
  for (int mapped = 0; mapped < 2; mapped++) {
    OK((mapped ? logitmus_constraint_map : logitmus_constraint_load)("ids.trie", &constraint));
    HOLDS(logitmus_constraint_vocab_size(constraint) == 4);
    size_t left = 1;
    OK(logitmus_constraint_collect_states(constraint, NULL, NULL, &left));
    HOLDS(left == 0);
    check_search(constraint);
    check_reset(constraint);
    logitmus_constraint_free(constraint);
  }
  return failures > 0;
}
