//! The tokens are right, and the text or the stream is not.

use logitmus_common::prompted::{self, SPECIAL};
use logitmus_protocol::Token;
use logitmus_protocol::reply::{Chunk, Finish, Stop};
use serde_json::Value;

use crate::body::Body;
use crate::choices::Choice;
use crate::documents::DONE;

fn spelled(tokens: &[Token]) -> String {
    let shown = tokens.iter().filter(|token| !SPECIAL.contains(token));
    String::from_utf8_lossy(&Vec::from_iter(shown.flat_map(|&token| prompted::spelling(token)))).into()
}

/// Sends `texts` in place of the choice's own.
fn resend(choice: &mut Choice, texts: impl IntoIterator<Item = String>) {
    choice.chunks.iter_mut().for_each(|chunk| chunk.text.clear());
    choice.chunks.splice(..0, texts.into_iter().map(|text| Chunk::new(text, None)));
}

/// Drops the end of a stream's text if a stop string begins with it.
fn lose_held_text(body: &Body, choice: &mut Choice, finish: Finish) {
    let (text, stops) = (choice.text(), body.stops());
    let held = text.char_indices().find(|&(at, _)| stops.iter().any(|stop| stop.starts_with(&text[at..])));
    if let Some((at, _)) = held.filter(|_| body.streams() && choice.finish() == Some(finish)) {
        resend(choice, [text[..at].into()]);
    }
}

fn edit_finish(choice: &mut Choice, from: Finish, to: Finish) {
    choice
        .chunks
        .iter_mut()
        .filter(|chunk| chunk.finish == Some(from))
        .for_each(|chunk| chunk.finish = Some(to));
}

fn parts(documents: &mut [Value]) -> impl Iterator<Item = &mut Value> {
    documents.iter_mut().filter_map(|it| it.get_mut("choices")?.as_array_mut()).flatten()
}

bugs! { "the text or the stream is wrong":
    "stop-stays-in-the-text", TextStopCut, "The text is cut after the stop string, not before it.",
        EachChoice(|body, choice| if let Some(Stop::String(stop)) = choice.stop.as_ref().filter(|_| !body.streams()) {
            resend(choice, [choice.text() + stop]);
        });
    "first-listed-stop-wins", TextStopCut, "The text is cut at the first stop of the list that it holds (SGLang).",
        EachChoice(|body, choice| {
            let all = spelled(&choice.tokens);
            if let Some(at) = body.stops().iter().find_map(|stop| all.find(stop)) {
                resend(choice, [all[..at].into()]);
            }
        });
    "stop-takes-its-whole-token", TextStopCut, "The text before a stop, in the token where it begins, is lost.",
        EachChoice(|_, choice| if choice.stop.is_some() {
            let (text, ends) = (choice.text(), (0..=choice.tokens.len()).rev());
            let whole = ends.map(|end| spelled(&choice.tokens[..end])).find(|start| text.starts_with(start));
            resend(choice, whole);
        });
    "text-is-trimmed", TextSpelling, "White space at the end of a chat's message is stripped.",
        EachChoice(|body, choice| if body.is_chat && !body.streams() {
            resend(choice, [choice.text().trim_end().into()]);
        });
    "invalid-bytes-are-dropped", TextInvalidBytes, "Bytes that are no character leave no trace.",
        EachChoice(|_, choice| choice.chunks.iter_mut().for_each(|chunk| chunk.text.retain(|it| it != '\u{fffd}')));
    "stream-holds-nothing-back", StreamHoldsBack, "Each token is sent at once, unless it completes a stop.",
        EachChoice(|body, choice| {
            let before_the_last = spelled(&choice.tokens[..choice.tokens.len() - 1]);
            if body.streams() && choice.stop.is_some() && before_the_last.len() > choice.text().len() {
                resend(choice, [before_the_last]);
            }
        });
    "held-text-is-lost-at-the-cap", StreamReleases, "Text that might begin a stop is never sent (llama-server).",
        EachChoice(|body, choice| lose_held_text(body, choice, Finish::Length));
    "held-text-is-lost-at-eos", StreamReleases, "The same at EOS (mlx-lm).",
        EachChoice(|body, choice| lose_held_text(body, choice, Finish::Eos));
    "stream-decodes-each-token", StreamWholeCharacters, "Each token's bytes are read as UTF-8 on their own.",
        EachChoice(|body, choice| if body.streams() && choice.stop.is_none() && !body.echoes() {
            resend(choice, Vec::from_iter(choice.tokens.chunks(1).map(spelled)));
        });
    "last-chunk-has-all-the-text", StreamJoins, "The chunk with the finish reason repeats the whole text.",
        EachChoice(|body, choice| if body.streams() {
            resend(choice, [choice.text(), choice.text()]);
        });
    "finish-comes-twice", StreamOneFinish, "An empty chunk repeats the finish reason.",
        EachChoice(|_, choice| choice.chunks.push(Chunk::new("", choice.finish())));
    "text-follows-the-finish", StreamOneFinish, "What was held back is sent after the finish reason.",
        EachChoice(|_, choice| {
            let rest = choice.chunks.last_mut().map(|last| std::mem::take(&mut last.text));
            choice.chunks.extend(rest.filter(|rest| !rest.is_empty()).map(|rest| Chunk::new(rest, None)));
        });
    "eos-at-the-cap-is-length", StopFinishReason, "`max_new_tokens` is tested before EOS.",
        EachChoice(|body, choice| if choice.tokens.len() == body.cap() {
            edit_finish(choice, Finish::Eos, Finish::Length);
        });
    "cap-is-reported-as-stop", StopFinishReason, "A streamed chat always ends with `stop`.",
        EachChoice(|body, choice| if body.is_chat && body.streams() {
            edit_finish(choice, Finish::Length, Finish::Stop);
        });
    "stream-lacks-done", ProtocolReplyShape, "A stream ends without `[DONE]`.",
        Documents(|documents| documents.retain(|event| event != DONE));
    "every-index-is-zero", ProtocolReplyShape, "All choices have the index 0.",
        Documents(|documents| parts(documents).for_each(|part| part["index"] = 0.into()));
}
