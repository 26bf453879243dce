//! Log-probabilities or token counts are wrong.

use logitmus_protocol::Real;
use logitmus_protocol::reply::LogprobEntry;
use serde_json::Value;

use crate::choices::Choice;

fn entries(choice: &mut Choice) -> impl Iterator<Item = &mut LogprobEntry> {
    choice.chunks.iter_mut().flat_map(|chunk| &mut chunk.logprobs)
}

fn counts(documents: &mut [Value]) -> impl Iterator<Item = &mut Value> {
    documents.iter_mut().filter_map(|it| it.get_mut("usage")).filter(|usage| usage.is_object())
}

fn in_byte_level_spelling(value: &mut Value) {
    match value {
        Value::Object(fields) if fields.contains_key("bytes") => {
            fields["token"] = fields["token"].as_str().unwrap_or_default().replace(' ', "Ġ").into();
        }
        Value::Object(fields) => fields.values_mut().for_each(in_byte_level_spelling),
        Value::Array(items) => items.iter_mut().for_each(in_byte_level_spelling),
        _ => {}
    }
}

bugs! { "a log-probability or a count is wrong":
    "silent-tokens-have-no-entry", LogprobsEntries, "A token that releases no text gets no entry (llama-server).",
        EachChoice(|_, choice| choice.chunks.retain(|chunk| !chunk.text.is_empty() || chunk.finish.is_some()));
    "stream-has-no-entries", LogprobsEntries, "A stream ignores `logprobs` (mlx-lm).",
        EachChoice(|body, choice| if body.streams() {
            choice.chunks.iter_mut().for_each(|chunk| chunk.logprobs.clear());
        });
    "entry-has-the-best-value", LogprobsChosen, "An entry has the best token's value, whichever was chosen.",
        EachChoice(|_, choice| for entry in entries(choice) {
            entry.chosen.value = entry.top.first().map_or(entry.chosen.value, |best| best.value);
        });
    "accepted-drafts-are-certain", LogprobsChosen, "Three tokens in four, as if drafted, have a probability of 1.",
        EachChoice(|_, choice| for (_, entry) in entries(choice).enumerate().filter(|(at, _)| at % 4 != 0) {
            entry.chosen.value = Real(0.0);
        });
    "five-alternatives-fit", LogprobsTop, "No entry lists more than five tokens.",
        EachChoice(|_, choice| entries(choice).for_each(|entry| entry.top.truncate(5)));
    "alternatives-are-a-step-late", LogprobsTop, "Each entry but the first has the alternatives of the step before.",
        EachChoice(|_, choice| {
            let mut earlier = None;
            for entry in entries(choice) {
                if let Some(stale) = earlier.replace(entry.top.clone()) {
                    entry.top = stale;
                }
            }
        });
    "names-are-the-tokenizers", LogprobsNames, "A space in a token is named as the tokenizer's file spells it (mlx-lm).",
        Documents(|documents| documents.iter_mut().for_each(in_byte_level_spelling));
    "count-is-of-the-text", UsageGenerated, "The generated tokens are counted by encoding the text again.",
        EachChoice(|_, choice| choice.completion_tokens = logitmus_common::prompted::encode(&choice.text()).len());
    "count-is-of-one-choice", UsageGenerated, "Only the first choice's tokens are counted (llama-server).",
        Choices(|choices| choices[1..].iter_mut().for_each(|choice| choice.completion_tokens = 0));
    "prompt-counts-for-each-choice", UsagePrompt, "A prompt is counted once for each of its choices.",
        Choices(|choices| for at in 1..choices.len() {
            choices[at].prompt_tokens = choices[at].prompt_tokens.max(choices[at - 1].prompt_tokens);
        });
    "stream-has-no-counts", ProtocolReplyShape, "`include_usage` is accepted, and not followed.",
        Body(|body| body.stream_options = None);
    "total-lacks-the-prompt", ProtocolReplyShape, "`total_tokens` is the count of generated tokens.",
        Documents(|documents| counts(documents).for_each(|usage| usage["total_tokens"] = usage["completion_tokens"].clone()));
}
