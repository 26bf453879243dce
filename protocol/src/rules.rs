//! The rules of the specification, which hold under every profile. Their ids are permanent.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! rules {
    ($($name:ident = $id:literal: $statement:literal,)*) => {
        /// A rule of the specification.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        #[expect(missing_docs, reason = "each has its statement")]
        pub enum Rule {
            $(#[serde(rename = $id)] $name,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Its permanent id, such as `beam.best-first`.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$name => $id,)*
                }
            }

            /// What it demands, in a sentence.
            pub fn statement(self) -> &'static str {
                match self {
                    $(Self::$name => $statement,)*
                }
            }
        }
    };
}

rules! {
    ProtocolReplyShape = "protocol.reply-shape":
        "A result has the fields, sizes and token ids that its request calls for.",
    RequestValidIsAnswered = "request.valid-is-answered":
        "A request that has an answer is not refused.",
    RequestInvalidIsRefused = "request.invalid-is-refused":
        "A request that has no meaning is refused, not answered.",
    RequestIndependent = "request.independent":
        "A request gives the same result whatever was asked before it.",
    BatchIndependent = "batch.independent":
        "A request gives the same result alone and in a batch.",
    NumbersNoNan = "numbers.no-nan":
        "No score or logit in a result is NaN.",
    BeamHookSeesAncestry = "beam.hook-sees-ancestry":
        "At each step a logits processor is given the history of every live beam: its parent's tokens, and one more.",
    BeamCacheFollowsParent = "beam.cache-follows-parent":
        "At each step the KV cache holds the history of every live beam.",
    BeamBestCandidates = "beam.best-candidates":
        "The next live beams are the best k candidates that do not end.",
    BeamFinishers = "beam.finishers":
        "A candidate that ends becomes a finished hypothesis exactly if it ranks high enough.",
    BeamPoolKeepsBest = "beam.pool-keeps-best":
        "The result holds the best of all the finished hypotheses.",
    BeamStopTest = "beam.stop-test":
        "A search goes on until its early-stopping test holds, and no longer.",
    BeamScoreIsFrozen = "beam.score-is-frozen":
        "A score is that of the sequence's own tokens and length, whatever happens later.",
    BeamBestFirst = "beam.best-first":
        "Sequences are returned best first.",
    BeamNoDuplicates = "beam.no-duplicates":
        "No sequence is returned twice, unless two groups find it.",
    BeamDiesAlone = "beam.dies-alone":
        "A beam with no candidate dies, and changes nothing for the others.",
    BeamFillerIsMarked = "beam.filler-is-marked":
        "Results are padded with placeholder hypotheses only if the profile says so. These have a sum of -1e8 or less, and follow all real results.",
    BeamDrawnCandidates = "beam.drawn-candidates":
        "Beam sampling draws candidates without replacement, in proportion to their probability, and ranks them as the profile declares.",
    BeamDiversityRate = "beam.diversity-rate":
        "The rate times the rank of a candidate's beam counts in the ranking, and never in a sum.",
    BeamDiversityPenalty = "beam.diversity-penalty":
        "A token loses the penalty once for each beam of an earlier group that took it at the same step.",
    ConstraintOutputObeys = "constraint.output-obeys":
        "Every generated token is one that the constraint allows there.",
    ConstraintEosAtMembers = "constraint.eos-at-members":
        "EOS is allowed exactly where the sequence so far is a complete match of the constraint.",
    SchemaFinishedIsValid = "schema.finished-is-valid":
        "A text that may end under a JSON Schema is valid under it: each keyword is enforced or refused.",
    SchemaPlainIsPossible = "schema.plain-is-possible":
        "The plain spelling of a valid instance is allowed, and may end.",
    SchemaNoDeadEnd = "schema.no-dead-end":
        "A text that is allowed under a JSON Schema begins a JSON text, and something may follow it.",
    TreeLiveRow = "tree.live-row":
        "A live node's row holds exactly the tokens allowed after the path to it.",
    TreeDeadRow = "tree.dead-row":
        "The row of a node that is not live holds what the profile declares.",
    TreePaddingBits = "tree.padding-bits":
        "Bits beyond the vocabulary hold what the profile declares.",
    TreeMatcherRestored = "tree.matcher-restored":
        "A traversal leaves the matcher as it found it.",
    TreeMalformedIsRefused = "tree.malformed-is-refused":
        "Arrays that do not form a tree are refused.",
    TreeEmpty = "tree.empty":
        "An empty tree gives no rows, or is refused where the profile says so.",
    ProcessInOrder = "process.in-order":
        "A chain applies each of its processors once, in order; an empty one changes nothing.",
    ProcessLastPositionOnly = "process.last-position-only":
        "At rank 3 only the last position changes.",
    ProcessBanHolds = "process.ban-holds":
        "A token whose value is -inf is never generated.",
    ProcessTemperature = "process.temperature":
        "Temperature divides every value.",
    ProcessTopK = "process.top-k":
        "Top-k keeps the best k tokens, and ties as the profile declares.",
    ProcessTopP = "process.top-p":
        "Top-p keeps the smallest prefix, best first, whose probability reaches p.",
    ProcessMinP = "process.min-p":
        "Min-p keeps probabilities of at least p times the best.",
    ProcessTypicalP = "process.typical-p":
        "Typical-p keeps the smallest prefix, most typical first, whose probability reaches p.",
    ProcessMinKeep = "process.min-keep":
        "A truncation that would keep too few tokens keeps the least number, in its own order.",
    ProcessRepetitionPenalty = "process.repetition-penalty":
        "Each distinct token of the history is penalised once: divided if positive, else multiplied.",
    ProcessFrequencyPenalty = "process.frequency-penalty":
        "A token loses the penalty once for each time that it occurs in the history.",
    ProcessPresencePenalty = "process.presence-penalty":
        "Each distinct token of the history loses the penalty once.",
    ProcessPenaltyWindow = "process.penalty-window":
        "A penalty with a window sees exactly that many of the last tokens of its history.",
    ProcessNoRepeatNgram = "process.no-repeat-ngram":
        "A token that would repeat an n-gram of the history is banned, and no other.",
    ProcessBadWords = "process.bad-words":
        "A sequence's last token is banned exactly where the history ends with the rest.",
    ProcessLogitBias = "process.logit-bias":
        "A bias is added to its token, and to no other.",
    ProcessAllowedTokens = "process.allowed-tokens":
        "Every token that is not listed is banned.",
    ProcessForbiddenTokens = "process.forbidden-tokens":
        "Every token that is listed is banned.",
    SampleGreedy = "sample.greedy":
        "Greedy decoding takes a best token.",
    SampleSupport = "sample.support":
        "Sampling can give exactly the tokens that are not banned.",
    SampleFrequencies = "sample.frequencies":
        "Each token is drawn as often as its renormalised probability says.",
    SampleDraw = "sample.draw":
        "A given random number selects the token whose interval of cumulative probability holds it.",
    SampleNothingAllowed = "sample.nothing-allowed":
        "A step at which no token is allowed is refused, never answered with some token.",
    StopNothingAfterEos = "stop.nothing-after-eos":
        "A sequence ends at its first EOS.",
    StopMinLength = "stop.min-length":
        "EOS is banned exactly while fewer than min_new_tokens tokens precede it.",
    StopIgnoreEos = "stop.ignore-eos":
        "Under ignore_eos no EOS id ends a sequence: it is an ordinary token or banned, as the profile declares.",
    StopMaxLength = "stop.max-length":
        "No sequence has more than max_new_tokens tokens.",
    StopOnlyForCause = "stop.only-for-cause":
        "A sequence ends only on EOS, on a stop sequence or string, or at max_new_tokens.",
    StopFinishReason = "stop.finish-reason":
        "The finish reason is the first that holds of eos, stop and length.",
    StopSequences = "stop.sequences":
        "A sequence ends at the token that completes a stop sequence.",
    StopStrings = "stop.strings":
        "A sequence ends at the token in which a stop string ends.",
    StopPadding = "stop.padding":
        "Whatever follows a sequence in a padded row is the pad id.",
    VerifyGreedy = "verify.greedy":
        "Greedy verification emits what plain greedy decoding would.",
    VerifyDistribution = "verify.distribution":
        "Sampled verification emits each token with the target's probability.",
    VerifyAcceptance = "verify.acceptance":
        "A draft that was drawn from q is accepted with probability min(1, p/q), and a rejection leaves the residual.",
    VerifyDraftedPath = "verify.drafted-path":
        "The accepted tokens are a path of the tree from its root.",
    VerifyBonus = "verify.bonus":
        "Verification goes on while a child drafted the chosen token, and ends with one that none did, or with EOS.",
    MaskBansUnsetBits = "mask.bans-unset-bits":
        "Applying a mask bans each token of its row whose bit is not set, those beyond its last word included.",
    MaskTouchesNothingElse = "mask.touches-nothing-else":
        "Applying a mask changes no other value, in its row or outside it.",
    MaskAllowedNext = "mask.allowed-next":
        "A matcher's mask holds exactly the tokens allowed after those that it accepted.",
    MaskAccept = "mask.accept":
        "A matcher accepts a token exactly if it is allowed; a refusal changes nothing.",
    MaskRollback = "mask.rollback":
        "Rolling back n tokens, EOS included, restores the state from before them.",
    MaskFillsItsRow = "mask.fills-its-row":
        "Filling a row of a buffer replaces that row's mask, and changes no other word.",
    SampleSeedRepeats = "sample.seed-repeats":
        "A request with a seed gives the same result each time.",
    TextSpelling = "text.spelling":
        "The text is the bytes of the generated tokens, in order, read as UTF-8.",
    TextInvalidBytes = "text.invalid-bytes":
        "Bytes that are no character become U+FFFD, and the text around them stays.",
    TextSpecialTokens = "text.special-tokens":
        "Special tokens and EOS are in the text exactly where the request and the profile say so.",
    TextStopCut = "text.stop-cut":
        "The text ends where the earliest stop begins.",
    TextMatchedStop = "text.matched-stop":
        "The stop that an output names is the one that cut its text.",
    StreamJoins = "stream.joins":
        "The chunks join to the text that the request gives without streaming.",
    StreamHoldsBack = "stream.holds-back":
        "No chunk holds any part of the stop that ends the sequence.",
    StreamReleases = "stream.releases":
        "Text that was held back is sent when it turns out to be no stop, and also at EOS and at max_new_tokens.",
    StreamWholeCharacters = "stream.whole-characters":
        "A character whose bytes span tokens is sent whole.",
    StreamOneFinish = "stream.one-finish":
        "Exactly one chunk has a finish reason, and no text or entry follows it.",
    LogprobsEntries = "logprobs.entries":
        "Each generated token has one log-probability entry, in order.",
    LogprobsNames = "logprobs.names":
        "An entry names its token by that token's own id, text and bytes.",
    LogprobsChosen = "logprobs.chosen":
        "An entry has its token's log-probability, with a draft model as without.",
    LogprobsTop = "logprobs.top":
        "An entry lists as many of the best tokens as were asked for, each with its log-probability.",
    UsagePrompt = "usage.prompt":
        "The count of prompt tokens is the prompt's length, once for all of its sequences.",
    UsageGenerated = "usage.generated":
        "The count of generated tokens includes those that a stop cuts, and none beyond the end.",
    ChatParts = "chat.parts":
        "Reasoning, content and calls each hold their own part of the text, with nothing lost or doubled.",
    ChatToolChoice = "chat.tool-choice":
        "A message has a call where the request demands one, and none that the request rules out.",
    ChatArguments = "chat.arguments":
        "The arguments in a call of a strict tool are valid under that tool's schema.",
    ChatFinishReason = "chat.finish-reason":
        "A message ends with length at max_new_tokens, or else with tool_calls if the model chose to call, or else with stop.",
    ChatStreamJoins = "chat.stream-joins":
        "The pieces of a stream join to the reasoning, content and calls of the whole message.",
    SampleIndependent = "sample.independent":
        "With a seed, no draw depends on another: of an earlier repeat, of another row, or of an earlier step.",
}

impl Rule {
    /// The rule that has this id.
    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id)
    }

    /// The message for an id that names no rule.
    #[doc(hidden)]
    pub fn unknown(id: &str) -> String {
        match crate::spelling::nearest(id, Self::ALL.iter().map(|rule| rule.id())) {
            Some(meant) => format!("there is no rule `{id}`; did you mean `{meant}`?"),
            None => format!("there is no rule `{id}`; `logitmus list --rules` shows the ids"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.id())
    }
}
