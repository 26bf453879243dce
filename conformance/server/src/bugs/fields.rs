//! A field is dropped or misread on its way to the sampler.

use crate::body::{Body, Prompt, Stops};

/// The tokens that a step with a draft model may add.
const BLOCK: usize = 4;

fn edit_stops(body: &mut Body, edit: fn(Vec<String>) -> Vec<String>) {
    let stops = edit(body.stops()).into_iter().filter(|stop| !stop.is_empty());
    body.stop = Some(Stops::Several(stops.collect()));
}

fn edit_cap(body: &mut Body, edit: fn(usize) -> usize) {
    (body.max_tokens, body.max_completion_tokens) = (Some(edit(body.cap())), None);
}

bugs! { "a field is dropped or misread":
    "ignores-logit-bias", ProcessLogitBias, "`logit_bias` is accepted, and not applied.",
        Body(|body| body.logit_bias = None);
    "bias-only-bans", ProcessLogitBias, "Only a bias of -100 is applied.",
        Body(|body| body.logit_bias.iter_mut().for_each(|all| all.retain(|_, bias| *bias == -100.0)));
    "chat-ignores-frequency-penalty", ProcessFrequencyPenalty, "The chat endpoint does not pass the field on.",
        Body(|body| body.frequency_penalty = body.frequency_penalty.filter(|_| !body.is_chat));
    "negative-penalty-is-off", ProcessFrequencyPenalty, "A frequency penalty is applied only if it is above 0.",
        Body(|body| body.frequency_penalty = body.frequency_penalty.filter(|&it| it > 0.0));
    "penalties-are-swapped", ProcessPresencePenalty, "The two penalties are passed in each other's place.",
        Body(|body| std::mem::swap(&mut body.frequency_penalty, &mut body.presence_penalty));
    "presence-lost-beside-frequency", ProcessPresencePenalty, "Where both penalties are given, only one is applied.",
        Body(|body| body.presence_penalty = body.presence_penalty.filter(|_| body.frequency_penalty.is_none()));
    "stream-ignores-top-p", ProcessTopP, "A streamed request loses `top_p`.",
        Body(|body| body.top_p = body.top_p.filter(|_| !body.streams()));
    "top-p-zero-is-absent", ProcessTopP, "A `top_p` of 0 is taken for none.",
        Body(|body| body.top_p = body.top_p.filter(|&p| p != 0.0));
    "temperature-is-capped", ProcessTemperature, "A temperature above 1 is taken for 1.",
        Body(|body| body.temperature = body.temperature.map(|it| it.min(1.0)));
    "ignores-seed", SampleSeedRepeats, "`seed` is accepted, and not used.",
        Body(|body| body.seed = None);
    "seed-zero-is-absent", SampleSeedRepeats, "A seed of 0 is taken for none.",
        Body(|body| body.seed = body.seed.filter(|&seed| seed != 0));
    "default-seed-is-fixed", SampleFrequencies, "Every request without a seed gets the same one.",
        Body(|body| body.seed = body.seed.or(Some(0)));
    "ignores-max-completion-tokens", StopMaxLength, "Only `max_tokens` is read, and not `max_completion_tokens`.",
        Body(|body| body.max_tokens = body.max_completion_tokens.take().map(|_| 16).or(body.max_tokens));
    "cap-is-one-more", StopMaxLength, "`max_new_tokens` is tested before a token is added, not after.",
        Body(|body| edit_cap(body, |cap| cap + 1));
    "block-overruns-the-cap", StopMaxLength, "`max_new_tokens` is tested only after each block of accepted drafts.",
        Body(|body| edit_cap(body, |cap| 1 + (cap - 1).next_multiple_of(BLOCK)));
    "three-stops-fit", StopStrings, "The fourth stop string is dropped.",
        Body(|body| edit_stops(body, |stops| stops.into_iter().take(3).collect()));
    "stops-are-trimmed", StopStrings, "White space is stripped from each stop string.",
        Body(|body| edit_stops(body, |stops| stops.iter().map(|stop| stop.trim().into()).collect()));
    "stop-string-is-a-list", StopOnlyForCause, "A `stop` that is one string is read as a list of its characters.",
        Body(|body| if let Some(Stops::One(stop)) = &body.stop {
            body.stop = Some(Stops::Several(stop.chars().map(String::from).collect()));
        });
    "ignores-n", ProtocolReplyShape, "There is always one choice.",
        Body(|body| body.n = None);
    "ignores-echo", ProtocolReplyShape, "The prompt is never echoed.",
        Body(|body| body.echo = None);
    "ignores-response-format", ConstraintOutputObeys, "`response_format` is accepted, and not enforced.",
        Body(|body| body.response_format = None);
    "long-prompt-is-cut", SampleGreedy, "Only the last 512 tokens of a prompt are read.",
        Body(|body| {
            let end = |prompt: Vec<_>| prompt[prompt.len().saturating_sub(512)..].to_vec();
            body.prompt = Some(Prompt::IdLists(body.prompts().into_iter().map(end).collect()));
        });
}
