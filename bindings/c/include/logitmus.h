// The beam step, the tree masker and the matchers of logitmus. docs/c.md has an example.
// Generated from bindings/c/src: run `UPDATE_HEADER=1 cargo test --test header`.
//
// - A call that can fail returns a status, and logitmus_error_message() then says why. A null pointer is an
//   error unless a comment allows it. No other pointer can be checked: each must be what its comment says.
// - A `_new` or `_fork` call, or one that makes a vocabulary or a constraint, writes an object to `out`, or NULL if
//   it fails. Free it once, in any order: each object keeps alive what it needs. To free NULL does nothing.
// - `device` is "cpu", "cuda" or "cuda:N". NULL is "cpu". The arrays of a call that takes a `stream` are in the
//   memory of the object's device; all others are on the host. Strides count elements.
// - `stream` is a cudaStream_t of the device's primary context, or NULL for the default. The CPU ignores it. A call
//   only queues kernels, so a graph can capture it, unless its comment says that it waits. Its arrays must live until
//   the kernels have run.
// - Threads may share vocabularies and constraints. A call on any other object that another thread is in returns
//   LOGITMUS_STATUS_BUSY.
// - In a mask, token t is bit t % 32 of word t / 32.

#ifndef LOGITMUS_H
#define LOGITMUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. Later releases may add codes.
typedef enum {
  LOGITMUS_STATUS_OK = 0,
  LOGITMUS_STATUS_INVALID_ARGUMENT = 1,
  // The arrays are no tree.
  LOGITMUS_STATUS_INVALID_TREE = 2,
  LOGITMUS_STATUS_OVER_LIMIT = 3,
  // A search reached a step at which nothing is allowed.
  LOGITMUS_STATUS_NO_ALLOWED_TOKEN = 4,
  // A search read NaN or +inf.
  LOGITMUS_STATUS_BAD_LOGIT = 5,
  // The settings are valid, but this device does not handle them.
  LOGITMUS_STATUS_UNSUPPORTED = 6,
  // There is no such GPU or driver, or no thread could be started.
  LOGITMUS_STATUS_UNAVAILABLE = 7,
  // The device has too little free memory.
  LOGITMUS_STATUS_OUT_OF_MEMORY = 8,
  // The CUDA driver reported a failure.
  LOGITMUS_STATUS_DRIVER = 9,
  // A file is missing or damaged, or cannot be written.
  LOGITMUS_STATUS_FILE = 10,
  // Another thread is in a call on the same object.
  LOGITMUS_STATUS_BUSY = 11,
  // A bug in logitmus. Free the object.
  LOGITMUS_STATUS_INTERNAL = 12,
} LogitmusStatus;

// Why a sequence ended.
typedef enum {
  LOGITMUS_FINISH_EOS = 0,
  LOGITMUS_FINISH_STOP = 1,
  LOGITMUS_FINISH_LENGTH = 2,
} LogitmusFinish;

// The settings of a batch of beam searches. They are checked together when a stepper is made.
typedef struct LogitmusBeamConfig LogitmusBeamConfig;

// A batch of beam searches. Row r is slot r % beam_width of prompt r / beam_width. A prompt's live beams are in its
// first slots, best first.
typedef struct LogitmusBeamStepper LogitmusBeamStepper;

// The sequences that may be generated. Any number of searches, matchers and devices may share one.
typedef struct LogitmusConstraint LogitmusConstraint;

// Follows one sequence through a constraint, on the CPU.
typedef struct LogitmusMatcher LogitmusMatcher;

// A batch of matchers on either device.
typedef struct LogitmusMatchers LogitmusMatchers;

// Each prompt's finished sequences, on the host. Threads may share it.
typedef struct LogitmusResults LogitmusResults;

// Finds the mask of every node of a batch of draft trees.
typedef struct LogitmusTreeMasker LogitmusTreeMasker;

// A model's tokens, and the ids that end a sequence.
typedef struct LogitmusVocabulary LogitmusVocabulary;

// What each step writes, in the memory of the stepper's device. The addresses never change. Only the library makes
// one, so later releases may add fields at its end.
typedef struct {
  // The number of prompts times the width.
  size_t rows;
  // [rows]: each beam's newest token, the model's next input. 0 in an empty slot.
  const uint32_t *tokens;
  // [rows]: the row that each beam continues. The KV cache must follow. An empty slot is its own parent.
  const uint32_t *parents;
  // [rows]: each beam's sum of log-probabilities, or -inf in an empty slot.
  const float *sums;
  // [prompts]: the steps that each search has taken.
  const uint32_t *steps;
  // [prompts]: how many beams are live; none once a search has ended.
  const uint32_t *live_counts;
  // [rows][max_new_tokens]: the row that cached each of a beam's positions. NULL on the CPU.
  const uint32_t *cache_indirection;
} LogitmusBeamOutputs;

// The format of logits.
typedef uint32_t LogitmusDtype;

// A finished sequence. Only the library makes one, so later releases may add fields at its end.
typedef struct {
  // The generated tokens, without the prompt.
  const uint32_t *tokens;
  size_t length;
  float score;
  LogitmusFinish finish;
} LogitmusHypothesis;

// What became of a node of a draft tree.
typedef uint32_t LogitmusNodeStatus;

#define LOGITMUS_DTYPE_F32 0

#define LOGITMUS_DTYPE_F16 1

#define LOGITMUS_DTYPE_BF16 2

#define LOGITMUS_NODE_LIVE 0

#define LOGITMUS_NODE_REJECTED 1

#define LOGITMUS_NODE_EOS 2

#define LOGITMUS_NODE_CUT_OFF 3

#define LOGITMUS_NODE_UNREACHABLE 4

#define LOGITMUS_NODE_MALFORMED 5

#define LOGITMUS_NODE_OVER_LIMIT 6

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts `count` searches. `prompts` holds each one's `lengths[i]` tokens, end to end.
LogitmusStatus logitmus_beam_stepper_new(const LogitmusBeamConfig *config,
                                         const uint32_t *prompts,
                                         const size_t *lengths,
                                         size_t count,
                                         const char *device,
                                         LogitmusBeamStepper **out);

// It lives as long as the stepper. NULL for NULL.
const LogitmusBeamOutputs *logitmus_beam_stepper_outputs(const LogitmusBeamStepper *stepper);

// Takes one step of each search that has not ended. The logits are not changed, and only the rows of live beams are
// read. NaN or +inf ends its prompt's search, and logitmus_results_count reports it.
LogitmusStatus logitmus_beam_stepper_step(LogitmusBeamStepper *stepper,
                                          const void *logits,
                                          LogitmusDtype dtype,
                                          size_t rows,
                                          size_t vocab_size,
                                          size_t row_stride,
                                          void *stream);

// Starts afresh with the same prompts.
LogitmusStatus logitmus_beam_stepper_reset(LogitmusBeamStepper *stepper, void *stream);

// Waits for the stream, and says whether every search has ended. `out` is on the host.
LogitmusStatus logitmus_beam_stepper_is_done(const LogitmusBeamStepper *stepper, void *stream, bool *out);

// Waits for the stream, and copies each prompt's best finished sequences so far. Free them with logitmus_results_free.
LogitmusStatus logitmus_beam_stepper_results(const LogitmusBeamStepper *stepper,
                                             void *stream,
                                             LogitmusResults **out);

void logitmus_beam_stepper_free(LogitmusBeamStepper *stepper);

// How many sequences a prompt has. It fails with the error that ended that prompt's search, if one did.
LogitmusStatus logitmus_results_count(const LogitmusResults *results, size_t prompt, size_t *out);

// One of them, which lives as long as the results. Rank 0 is the best.
LogitmusStatus logitmus_results_get(const LogitmusResults *results,
                                    size_t prompt,
                                    size_t rank,
                                    const LogitmusHypothesis **out);

void logitmus_results_free(LogitmusResults *results);

// `constraint` and `vocabulary` may be NULL. Only stop strings need the vocabulary. The EOS ids default to the
// constraint's, or else the vocabulary's.
LogitmusStatus logitmus_beam_config_new(size_t vocab_size,
                                        size_t beam_width,
                                        size_t max_new_tokens,
                                        const LogitmusConstraint *constraint,
                                        const LogitmusVocabulary *vocabulary,
                                        LogitmusBeamConfig **out);

// Sets a field of a beam_search request to a JSON value: num_return, min_new_tokens, length_penalty, early_stopping,
// eos, stop_sequences, stop_strings or processors; or threads; or profile, to a name, a path or an object of choices.
LogitmusStatus logitmus_beam_config_set(LogitmusBeamConfig *config,
                                        const char *name,
                                        const char *json);

void logitmus_beam_config_free(LogitmusBeamConfig *config);

// A vocabulary of `size` ids. `bytes` holds each token's `lengths[id]` bytes, end to end. For a trie, both may be NULL.
LogitmusStatus logitmus_vocabulary_new(size_t size,
                                       const uint8_t *bytes,
                                       const size_t *lengths,
                                       const uint32_t *eos,
                                       size_t eos_count,
                                       LogitmusVocabulary **out);

// Reads a Hugging Face tokenizer.json. `size` is the length of the model's rows of logits, or 0 for the tokenizer's.
LogitmusStatus logitmus_vocabulary_load(const char *path,
                                        size_t size,
                                        const uint32_t *eos,
                                        size_t eos_count,
                                        LogitmusVocabulary **out);

void logitmus_vocabulary_free(LogitmusVocabulary *vocabulary);

// A catalogue of `count` members, end to end in `ids`. Each has `length` ids if `lengths` is NULL, and else its own.
LogitmusStatus logitmus_constraint_trie(const uint32_t *ids,
                                        size_t count,
                                        size_t length,
                                        const size_t *lengths,
                                        const LogitmusVocabulary *vocabulary,
                                        LogitmusConstraint **out);

// The texts that match a regular expression as a whole.
LogitmusStatus logitmus_constraint_regex(const char *pattern,
                                         const LogitmusVocabulary *vocabulary,
                                         LogitmusConstraint **out);

// The texts of a grammar in GBNF.
LogitmusStatus logitmus_constraint_grammar(const char *gbnf,
                                           const LogitmusVocabulary *vocabulary,
                                           LogitmusConstraint **out);

// The JSON texts that are valid under a schema.
LogitmusStatus logitmus_constraint_json_schema(const char *schema,
                                               const LogitmusVocabulary *vocabulary,
                                               LogitmusConstraint **out);

// A constraint of any kind, in the JSON of a request: {"kind": "after", "marker": [7], "constraint": {...}}.
LogitmusStatus logitmus_constraint_compile(const char *json,
                                           const LogitmusVocabulary *vocabulary,
                                           LogitmusConstraint **out);

// Writes a trie, with its vocabulary size and EOS ids, as a catalogue. An old file is replaced as a whole.
LogitmusStatus logitmus_constraint_save(const LogitmusConstraint *constraint, const char *path);

// Reads a catalogue, and checks its version and all of its content.
LogitmusStatus logitmus_constraint_load(const char *path, LogitmusConstraint **out);

// The same with no copy. Nothing but logitmus_constraint_save may change the file while the constraint is in use.
LogitmusStatus logitmus_constraint_map(const char *path,
                                       LogitmusConstraint **out);

// Frees the stacks of a grammar on a GPU that no stepper or batch of matchers needs, waits for the stream, and says
// how many are left. No other thread or stream may be using the constraint on that device meanwhile. `out` is on
// the host.
LogitmusStatus logitmus_constraint_collect_states(const LogitmusConstraint *constraint,
                                                  const char *device,
                                                  void *stream,
                                                  size_t *out);

// The size of the vocabulary that it was compiled for, or 0 for NULL.
size_t logitmus_constraint_vocab_size(const LogitmusConstraint *constraint);

// The words of one mask, or 0 for NULL.
size_t logitmus_constraint_mask_words(const LogitmusConstraint *constraint);

void logitmus_constraint_free(LogitmusConstraint *constraint);

LogitmusStatus logitmus_matcher_new(const LogitmusConstraint *constraint, LogitmusMatcher **out);

// A matcher that goes on from here by itself, and can roll back as far.
LogitmusStatus logitmus_matcher_fork(const LogitmusMatcher *matcher, LogitmusMatcher **out);

// Accepts the tokens in order, up to the first that is not allowed, and says how many.
LogitmusStatus logitmus_matcher_accept(LogitmusMatcher *matcher,
                                       const uint32_t *tokens,
                                       size_t length,
                                       size_t *out);

// Undoes this many accepted tokens, of which an EOS is one. More than there are is an error, and changes nothing.
LogitmusStatus logitmus_matcher_rollback(LogitmusMatcher *matcher,
                                         size_t count);

// Writes the tokens that may come next. After EOS there are none. `words` must be the constraint's mask_words.
LogitmusStatus logitmus_matcher_write_mask(const LogitmusMatcher *matcher,
                                           uint32_t *mask,
                                           size_t words);

// Whether EOS is allowed now.
LogitmusStatus logitmus_matcher_may_end(const LogitmusMatcher *matcher, bool *out);

// Whether the sequence ended with EOS.
LogitmusStatus logitmus_matcher_has_ended(const LogitmusMatcher *matcher, bool *out);

void logitmus_matcher_free(LogitmusMatcher *matcher);

// Starts `count` matchers, each of which can undo its last `max_rollback` tokens.
LogitmusStatus logitmus_matchers_new(const LogitmusConstraint *constraint,
                                     size_t count,
                                     size_t max_rollback,
                                     const char *device,
                                     LogitmusMatchers **out);

// Each accepts its row of [count][length] tokens, up to the first that is not allowed. -1 never is.
LogitmusStatus logitmus_matchers_accept(LogitmusMatchers *matchers,
                                        const int64_t *tokens,
                                        size_t length,
                                        void *stream);

// Each undoes its number of tokens, from [count] numbers. If it remembers fewer, it undoes none.
LogitmusStatus logitmus_matchers_rollback(LogitmusMatchers *matchers, const uint32_t *counts, void *stream);

// Puts one matcher back at the start, with nothing to undo, so that it can follow a new sequence.
LogitmusStatus logitmus_matchers_reset(LogitmusMatchers *matchers, size_t index, void *stream);

// Writes [count] masks of `words` words, `row_stride` apart. `words` must be the constraint's mask_words.
LogitmusStatus logitmus_matchers_write_masks(LogitmusMatchers *matchers,
                                             uint32_t *masks,
                                             size_t words,
                                             size_t row_stride,
                                             void *stream);

// [count], on their device: how many tokens the last accept or rollback took or undid. NULL for NULL.
const uint32_t *logitmus_matchers_moved(const LogitmusMatchers *matchers);

// Waits for the stream, and fails if a matcher has passed a GPU's limits for a grammar.
LogitmusStatus logitmus_matchers_check(const LogitmusMatchers *matchers, void *stream);

void logitmus_matchers_free(LogitmusMatchers *matchers);

// The library's version, such as "0.1.0".
const char *logitmus_version(void);

// Why this thread's last failed call failed, in UTF-8. It is valid until the next one fails, and is never NULL.
const char *logitmus_error_message(void);

// For `trees` trees of `nodes` nodes each. `profile` says what dead rows hold: it is NULL, or JSON as for a search.
LogitmusStatus logitmus_tree_masker_new(const LogitmusConstraint *constraint,
                                        size_t trees,
                                        size_t nodes,
                                        const char *profile,
                                        const char *device,
                                        LogitmusTreeMasker **out);

// Writes [trees * nodes] masks of `words` words, `row_stride` apart. `roots` has a matcher for each tree, and is not
// changed. The three arrays are [trees][nodes]: each node's first child or -1, its next sibling or -1, and its token.
// Arrays that are no tree give rows that allow nothing, and logitmus_tree_masker_check reports them.
LogitmusStatus logitmus_tree_masker_write_masks(LogitmusTreeMasker *masker,
                                                const LogitmusMatchers *roots,
                                                const int64_t *next_token,
                                                const int64_t *next_sibling,
                                                const int64_t *draft_tokens,
                                                uint32_t *masks,
                                                size_t words,
                                                size_t row_stride,
                                                void *stream);

// The same on the CPU, where `roots` is [trees] single matchers.
LogitmusStatus logitmus_tree_masker_write_masks_from(LogitmusTreeMasker *masker,
                                                     const LogitmusMatcher *const *roots,
                                                     const int64_t *next_token,
                                                     const int64_t *next_sibling,
                                                     const int64_t *draft_tokens,
                                                     uint32_t *masks,
                                                     size_t words,
                                                     size_t row_stride);

// [trees][nodes], on its device: what became of each node in the last call. NULL for NULL.
const LogitmusNodeStatus *logitmus_tree_masker_statuses(const LogitmusTreeMasker *masker);

// Waits for the stream, and fails if a tree of the last call was malformed, or passed a GPU's limits.
LogitmusStatus logitmus_tree_masker_check(const LogitmusTreeMasker *masker, void *stream);

void logitmus_tree_masker_free(LogitmusTreeMasker *masker);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LOGITMUS_H */
