//! One request takes something from another.

use logitmus_protocol::Token;

use crate::body::{Body, Prompt};

/// The tokens in a block of the prefix cache.
const BLOCK: usize = 256;

/// A block's key leaves out the blocks before it, so a hit on the second brings the first one's state with it.
fn take_cached_start(body: &mut Body, earlier: &[Body]) {
    let second = |prompt: &[Token]| prompt.get(BLOCK..2 * BLOCK).map(<[Token]>::to_vec);
    let mut prompts = body.prompts();
    for prompt in prompts.iter_mut().filter(|prompt| second(prompt).is_some()) {
        if let Some(hit) = earlier.iter().flat_map(Body::prompts).find(|it| second(it) == second(prompt)) {
            prompt[..BLOCK].copy_from_slice(&hit[..BLOCK]);
        }
    }
    body.prompt = Some(Prompt::IdLists(prompts));
}

/// The request just before, if it has the same prompt.
fn same_prompt<'a>(body: &Body, earlier: &'a [Body]) -> Option<&'a Body> {
    earlier.last().filter(|it| (&it.prompt, &it.messages) == (&body.prompt, &body.messages))
}

bugs! { "requests are mixed up":
    "batch-shares-its-stops", BatchIndependent, "Every request of a batch has the first one's stop strings.",
        InBatch(|body, first| body.stop = first.stop.clone());
    "batch-shares-its-bias", BatchIndependent, "Every request of a batch has the first one's `logit_bias`.",
        InBatch(|body, first| body.logit_bias = first.logit_bias.clone());
    "batch-shares-its-format", BatchIndependent, "Every request of a batch has the first one's `response_format`.",
        InBatch(|body, first| body.response_format = first.response_format.clone());
    "batch-ends-with-its-first", BatchIndependent, "No request of a batch outlasts the first one's cap.",
        InBatch(|body, first| (body.max_tokens, body.max_completion_tokens) = (Some(body.cap().min(first.cap())), None));
    "batch-shares-its-top-logprobs", BatchIndependent, "The first request of a batch decides how many alternatives all get.",
        InBatch(|body, first| body.top_logprobs = first.top());
    "block-key-lacks-its-prefix", SampleGreedy, "The prefix cache keys a block by its own tokens alone.",
        AfterOthers(take_cached_start);
    "cache-key-lacks-the-penalty", ProcessPresencePenalty, "A prompt that was seen before keeps the presence penalty that it had.",
        AfterOthers(|body, earlier| {
            let same = earlier.iter().find(|it| (&it.prompt, &it.messages) == (&body.prompt, &body.messages));
            body.presence_penalty = same.map_or(body.presence_penalty, |same| same.presence_penalty);
        });
    "slot-keeps-its-stops", RequestIndependent, "A request without `stop` gets that of the last one with the same prompt.",
        AfterOthers(|body, earlier| body.stop = body.stop.take().or_else(|| same_prompt(body, earlier)?.stop.clone()));
    "slot-keeps-its-format", RequestIndependent, "A request without `response_format` gets that of the last one with the same prompt.",
        AfterOthers(|body, earlier| {
            let kept = same_prompt(body, earlier).and_then(|it| it.response_format.clone());
            body.response_format = body.response_format.take().or(kept);
        });
}
