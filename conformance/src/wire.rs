//! Requests and replies as JSON lines.

use logitmus_fixtures::json::{self, Misfit};
use logitmus_oracle::request::{ConstraintSpec, Processor};
use logitmus_oracle::{Answer, Code, Refusal, Reply, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The longest line that is read, in either direction.
pub const MAX_LINE_BYTES: u64 = 256 << 20;

/// A request or a reply with its id, without the line feed.
pub fn line(id: &Value, body: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        id: &'a Value,
        #[serde(flatten)]
        body: &'a T,
    }
    serde_json::to_string(&Envelope { id, body }).expect("requests and replies have only string keys")
}

pub fn parse_object(line: &[u8]) -> Result<serde_json::Map<String, Value>, String> {
    match json::parse(str::from_utf8(line).map_err(|error| error.to_string())?)? {
        Value::Object(fields) => Ok(fields),
        _ => Err("expected a JSON object".into()),
    }
}

/// Reads a line as a request, or gives the reply that it gets instead. The id is null if it has none.
pub fn parse_request(line: &[u8]) -> (Value, Result<Request, Box<Reply>>) {
    let reject = |refusal| Err(Box::new(Reply::Rejected(refusal)));
    let mut fields = match parse_object(line) {
        Ok(fields) => fields,
        Err(cause) => {
            return (Value::Null, reject(Refusal::new(Code::InvalidRequest, format!("no request: {cause}"))));
        }
    };
    let Some(id) = fields.shift_remove("id").filter(|id| id.is_string() || id.is_number()) else {
        return (
            Value::Null,
            reject(Refusal::at(Code::InvalidRequest, "id", "a request needs one, as a string")),
        );
    };
    let Some(Value::String(op)) = fields.shift_remove("op") else {
        return (id, reject(Refusal::at(Code::InvalidRequest, "op", "a request needs one, as a string")));
    };
    let body = Value::Object(fields);
    // Serde buffers the body of a tagged enum, and then cannot say which field is at fault.
    let request = match op.as_str() {
        "hello" => json::convert(&body).map(Request::Hello),
        "beam_search" => json::convert(&body).map(Request::BeamSearch),
        "draft_tree" => json::convert(&body).map(Request::DraftTree),
        "process" => json::convert(&body).map(Request::Process),
        "sample" => json::convert(&body).map(Request::Sample),
        "generate" => json::convert(&body).map(Request::Generate),
        "verify" => json::convert(&body).map(Request::Verify),
        "apply_mask" => json::convert(&body).map(Request::ApplyMask),
        "matcher" => json::convert(&body).map(Request::Matcher),
        _ => return (id, Err(Reply::unsupported("op", format!("there is no operation {op:?}")).into())),
    };
    (id, request.map_err(|misfit| decline(&body, misfit).into()))
}

fn decline(body: &Value, misfit: Misfit) -> Reply {
    let Misfit { mut field, cause, is_unknown } = misfit;
    let is_about_a_key = cause.starts_with("unknown field") || cause.starts_with("missing field");
    let inner = if is_about_a_key { cause.split('`').nth(1) } else { culprit(body, &field, &cause) };
    if let Some(key) = inner.filter(|&key| field.rsplit('.').next() != Some(key)) {
        field = if field.is_empty() { key.to_owned() } else { format!("{field}.{key}") };
    }
    if is_unknown && (is_about_a_key || field.ends_with(".kind")) {
        return Reply::unsupported(field, cause);
    }
    Reply::Rejected(Refusal::at(Code::InvalidRequest, field, cause))
}

/// The field of the constraint or processor at `path` that fails in this way on its own.
fn culprit<'a>(body: &'a Value, path: &str, cause: &str) -> Option<&'a str> {
    let tagged =
        body.pointer(&format!("/{}", path.replace(['.', '['], "/").replace(']', "")))?.as_object()?;
    let kind = tagged.get("kind")?;
    let fails_alone = |key: &str| {
        let alone = json!({"kind": kind, key: tagged[key]});
        let errors = [ConstraintSpec::deserialize(&alone).err(), Processor::deserialize(&alone).err()];
        errors.iter().flatten().any(|error| error.to_string() == cause)
    };
    tagged.keys().map(String::as_str).find(|key| fails_alone(key))
}

/// Reads a line as the reply to `request`, which was sent under `id`. The error says why it is none.
pub fn parse_reply(line: &[u8], id: &Value, request: &Request) -> Result<Reply, String> {
    let fields = parse_object(line)?;
    match fields.get("id") {
        Some(given) if given == id => {}
        Some(_) => return Err("it does not have the id of the request".into()),
        None => return Err("it has no id".into()),
    }
    let mut present =
        ["result", "rejected", "unsupported", "error"].into_iter().filter(|&key| fields.contains_key(key));
    let (Some(key), None) = (present.next(), present.next()) else {
        return Err("it needs exactly one of result, rejected, unsupported and error".into());
    };
    let body = &fields[key];
    let text = |name: &str| body[name].as_str().or(body.as_str()).unwrap_or_default().to_owned();
    let reply = match key {
        "result" => parse_answer(body, request).map(Reply::Result),
        "rejected" => json::convert(body).map(Reply::Rejected),
        "unsupported" => Ok(Reply::unsupported(text("field"), text("message"))),
        _ => Ok(Reply::error(text("message"))),
    };
    // The line itself was in order, so the engine can go on.
    Ok(reply.unwrap_or_else(|misfit| Reply::error(format!("malformed `{key}`: {misfit}"))))
}

/// Reads a `result` as the answer to `request`.
pub fn parse_answer(result: &Value, request: &Request) -> Result<Answer, Misfit> {
    match request {
        Request::Hello(_) => json::convert(result).map(Answer::Hello),
        Request::BeamSearch(_) => json::convert(result).map(Answer::BeamSearch),
        Request::DraftTree(_) => json::convert(result).map(Answer::DraftTree),
        Request::Process(_) => json::convert(result).map(Answer::Process),
        Request::Sample(_) => json::convert(result).map(Answer::Sample),
        Request::Generate(_) => json::convert(result).map(Answer::Generate),
        Request::Verify(_) => json::convert(result).map(Answer::Verify),
        Request::ApplyMask(_) => json::convert(result).map(Answer::ApplyMask),
        Request::Matcher(_) => json::convert(result).map(Answer::Matcher),
        _ => unreachable!("{} has no answer type", request.op()),
    }
}

/// The next line, or none at the end of the input. One that is too long is left partly unread.
pub fn read_line(input: &mut impl std::io::BufRead) -> std::io::Result<Line> {
    use std::io::{BufRead, Read};
    let mut bytes = Vec::new();
    input.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
    Ok(match bytes.last() {
        None => Line::End,
        Some(&last) if last != b'\n' && bytes.len() as u64 == MAX_LINE_BYTES => Line::TooLong,
        Some(_) => Line::Whole(bytes),
    })
}

pub enum Line {
    Whole(Vec<u8>),
    TooLong,
    End,
}
