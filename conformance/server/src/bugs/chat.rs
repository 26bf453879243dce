//! A format, a tool or the split of a chat's message is mishandled.

use serde_json::Value;

use crate::body::Body;
use crate::format::ResponseFormat;
use crate::message::{Message, Piece};
use crate::tools::{Mode, Tool, ToolChoice};

/// Calls `edit` on each object in a schema.
fn edit_each(schema: &mut Value, edit: &dyn Fn(&mut serde_json::Map<String, Value>)) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_each(item, edit)),
        Value::Object(members) => {
            edit(members);
            members.values_mut().for_each(|member| edit_each(member, edit));
        }
        _ => {}
    }
}

fn edit_format(body: &mut Body, edit: impl Fn(&mut serde_json::Map<String, Value>)) {
    if let Some(ResponseFormat::JsonSchema { json_schema }) = &mut body.response_format {
        edit_each(&mut json_schema.schema, &edit);
    }
}

fn ignore(body: &mut Body, keywords: &[&str]) {
    edit_format(body, |schema| schema.retain(|keyword, _| !keywords.contains(&&**keyword)));
}

fn edit_choice(body: &mut Body, is_lost: fn(&ToolChoice) -> bool) {
    body.tool_choice.take_if(|choice| is_lost(choice));
}

/// The place of the first piece after the reasoning, if there is both.
fn after_reasoning(message: &Message) -> Option<usize> {
    message.pieces.iter().position(|it| !matches!(it, Piece::Reasoning(_))).filter(|&at| at > 0)
}

fn has_calls(message: &Message) -> bool {
    message.pieces.iter().any(|it| matches!(it, Piece::Call(..)))
}

bugs! { "a format, a tool or a chat's message is mishandled":
    "schema-loses-its-bounds", SchemaFinishedIsValid, "`minimum` and `maximum` are dropped from a schema.",
        Body(|body| ignore(body, &["minimum", "maximum"]));
    "schema-loses-its-pattern", SchemaFinishedIsValid, "`pattern` is dropped from a schema.",
        Body(|body| ignore(body, &["pattern"]));
    "schema-loses-its-item-counts", SchemaFinishedIsValid, "`minItems` and `maxItems` are dropped from a schema.",
        Body(|body| ignore(body, &["minItems", "maxItems"]));
    "schema-requires-nothing", SchemaFinishedIsValid, "`required` is dropped from a schema.",
        Body(|body| ignore(body, &["required"]));
    "schema-requires-everything", SchemaPlainIsPossible, "Each property of a schema is made required.",
        Body(|body| edit_format(body, |schema| if let Some(Value::Object(properties)) = schema.get("properties") {
            schema.insert("required".into(), properties.keys().cloned().collect());
        }));
    "format-is-lost-beside-reasoning", ConstraintOutputObeys, "The mask is never switched on after reasoning.",
        Body(|body| if body.reasons() {
            body.response_format = None;
        });
    "format-binds-the-reasoning", SampleGreedy, "Under a format, the mask applies from the first token.",
        Body(|body| if body.response_format.is_some() {
            body.reasoning_effort = None;
        });
    "required-is-auto", ChatToolChoice, "A `tool_choice` of `required` forces nothing.",
        Body(|body| edit_choice(body, |it| matches!(it, ToolChoice::Mode(Mode::Required))));
    "named-choice-is-auto", ChatToolChoice, "A `tool_choice` that names a function is passed over.",
        Body(|body| edit_choice(body, |it| matches!(it, ToolChoice::Named(_))));
    "none-is-auto", ChatToolChoice, "Calls are parsed under a `tool_choice` of `none`.",
        Body(|body| edit_choice(body, |it| matches!(it, ToolChoice::Mode(Mode::None))));
    "choice-is-lost-beside-reasoning", ChatToolChoice, "After reasoning, no call is forced.",
        Body(|body| if body.reasons() {
            body.tool_choice = None;
        });
    "calls-are-always-parallel", ChatToolChoice, "`parallel_tool_calls` is accepted, and not followed.",
        Body(|body| body.parallel_tool_calls = None);
    "arguments-are-any-object", ChatArguments, "The mask of a call knows its name, and not its parameters.",
        Body(|body| for Tool::Function { function } in body.tools.iter_mut().flatten() {
            function.parameters = None;
        });
    "strict-needs-a-forced-call", ChatArguments, "Under `auto`, the arguments of a strict tool are free.",
        Body(|body| for Tool::Function { function } in body.tools.iter_mut().flatten() {
            function.strict = None;
        });
    "first-content-is-lost", ChatParts, "The token after the end of reasoning is dropped with the marker.",
        Message(|_, message| if let Some(at) = after_reasoning(message) {
            message.pieces.extract_if(at..=at, |it| matches!(it, Piece::Content(_))).for_each(drop);
        });
    "cut-reasoning-is-content", ChatParts, "Reasoning that `max_new_tokens` cuts is given as content.",
        Message(|_, message| if after_reasoning(message).is_none() && message.finish_reason == "length" {
            for piece in &mut message.pieces {
                if let Piece::Reasoning(text) = piece {
                    *piece = Piece::Content(text.clone());
                }
            }
        });
    "content-is-lost-beside-a-call", ChatParts, "A message that has a call has no content.",
        Message(|_, message| if has_calls(message) {
            message.pieces.retain(|it| !matches!(it, Piece::Content(_)));
        });
    "second-call-is-lost", ChatParts, "Only the first call is parsed.",
        Message(|_, message| message.pieces.retain(|it| !matches!(it, Piece::Call(1.., _) | Piece::Arguments(1.., _))));
    "last-reasoning-is-also-content", ChatStreamJoins, "The piece before the marker is sent as both.",
        Message(|body, message| if let Some(at) = after_reasoning(message).filter(|_| body.streams())
            && let Piece::Reasoning(text) = message.pieces[at - 1].clone()
        {
            message.pieces.insert(at, Piece::Content(text));
        });
    "start-of-a-tag-is-lost", ChatStreamJoins, "Text that might begin a tag is held back, and never sent.",
        Message(|body, message| if body.streams() {
            message.pieces.pop_if(|it| matches!(it, Piece::Reasoning(text) | Piece::Content(text) if text == "<"));
        });
    "end-of-arguments-is-lost", ChatStreamJoins, "The last piece of a call's arguments is never sent.",
        Message(|body, message| _ = message.pieces.pop_if(|it| body.streams() && matches!(it, Piece::Arguments(..))));
    "name-comes-with-each-piece", ChatStreamJoins, "Each piece of the arguments repeats the function's name.",
        Message(|body, message| if body.streams() {
            let mut opening = None;
            for piece in std::mem::take(&mut message.pieces) {
                match piece {
                    Piece::Call(..) => opening = Some(piece),
                    _ => message.pieces.extend(opening.clone().into_iter().chain([piece])),
                }
            }
        });
    "every-call-has-index-zero", ChatStreamJoins, "A stream gives all its calls the index 0.",
        Message(|body, message| for piece in message.pieces.iter_mut().filter(|_| body.streams()) {
            if let Piece::Call(index, _) | Piece::Arguments(index, _) = piece {
                *index = 0;
            }
        });
    "calls-end-with-stop", ChatFinishReason, "A message that has calls ends with `stop`.",
        Message(|_, message| if message.finish_reason == "tool_calls" {
            message.finish_reason = "stop";
        });
    "call-hides-the-cap", ChatFinishReason, "A message that has a call ends with `tool_calls`, even at `max_new_tokens`.",
        Message(|_, message| if has_calls(message) {
            message.finish_reason = "tool_calls";
        });
}
