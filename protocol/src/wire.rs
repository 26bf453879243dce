//! Requests and replies as JSON lines.

use std::cmp::Ordering;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use crate::file::check_format;
use crate::json::{self, Field, Misfit};
use crate::{Answer, Code, Greeting, PROTOCOL, Profile, Refusal, Reply, Request, profile};

/// The longest line that is read, in either direction.
pub const MAX_LINE_BYTES: u64 = json::MAX_BYTES;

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

/// The error says why the line is none.
pub fn parse_object(line: &[u8]) -> Result<Map<String, Value>, String> {
    read_object(line).map_err(|refusal| refusal.message)
}

fn read_object(line: &[u8]) -> Result<Map<String, Value>, Refusal> {
    let invalid = |cause: String| Refusal::new(Code::InvalidRequest, cause);
    let text = str::from_utf8(line).map_err(|error| invalid(format!("it is not UTF-8: {error}")))?;
    match json::parse(text.trim_ascii_end()) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(invalid("expected a JSON object".into())),
        Err(fault) if fault.is_over_limit => Err(Refusal::new(Code::OverLimit, fault.to_string())),
        Err(fault) => {
            let column = fault.place.map(|(_, column)| format!(" (column {column})"));
            Err(invalid(format!("{fault}{}", column.unwrap_or_default())))
        }
    }
}

fn is_id(id: &Value) -> bool {
    id.is_string() || id.is_number()
}

/// The id of a line that is JSON but was refused, found without keeping the rest.
fn id_alone(line: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct Envelope<T> {
        id: T,
    }
    fn read<T: DeserializeOwned + Into<Value>>(line: &[u8]) -> Option<Value> {
        serde_json::from_slice::<Envelope<T>>(line).ok().map(|envelope| envelope.id.into())
    }
    line.trim_ascii_start()
        .starts_with(b"{")
        .then(|| read::<String>(line).or_else(|| read::<Number>(line)))?
}

/// Reads a line as a request, or gives the reply that it gets instead. The id is null if it has none.
pub fn parse_request(line: &[u8]) -> (Value, Result<Request, Box<Reply>>) {
    let reject = |refusal| Err(Box::new(Reply::Rejected(refusal)));
    let lacks = |key| reject(Refusal::at(Code::InvalidRequest, key, "a request needs one, as a string"));
    let mut fields = match read_object(line) {
        Ok(fields) => fields,
        Err(refusal) => {
            let no_request = Refusal::new(Code::InvalidRequest, format!("no request: {}", refusal.message));
            return id_alone(line).map_or((Value::Null, reject(no_request)), |id| (id, reject(refusal)));
        }
    };
    let Some(id) = fields.shift_remove("id").filter(is_id) else { return (Value::Null, lacks("id")) };
    let Some(Value::String(op)) = fields.shift_remove("op") else { return (id, lacks("op")) };
    let body = Value::Object(fields);
    if let Some(cause) = other_protocol(&body).filter(|_| op == "hello") {
        return (id, reject(Refusal::at(Code::InvalidRequest, "protocol", cause)));
    }
    let decline = |Misfit { field, cause, is_unknown }| match is_unknown {
        true => Reply::unsupported(field.to_string(), cause),
        false => Reply::Rejected(Refusal::at(Code::InvalidRequest, field, cause)),
    };
    (id, json::convert_request(&op, &body).map_err(|misfit| decline(misfit).into()))
}

/// Looked at before the rest of a greeting, which another version may shape in any way.
fn other_protocol(greeting: &Value) -> Option<String> {
    greeting["protocol"].as_u64().and_then(protocol_mismatch)
}

/// Why we cannot speak this version of the protocol.
pub fn protocol_mismatch(version: u64) -> Option<String> {
    match version.cmp(&PROTOCOL.into()) {
        Ordering::Equal => None,
        Ordering::Less => Some(format!("there is no protocol {version}; this logitmus speaks {PROTOCOL}")),
        Ordering::Greater => Some(format!(
            "protocol {version} is newer than this logitmus speaks (up to {PROTOCOL}); upgrade logitmus"
        )),
    }
}

/// Reads a line as the reply to `request`, which was sent under `id`. The error says why it is none.
pub fn parse_reply(line: &[u8], id: &Value, request: &Request) -> Result<Reply, String> {
    reply_from(&parse_object(line)?, id, request)
}

/// The same, of a line that has been parsed.
pub fn reply_from(fields: &Map<String, Value>, id: &Value, request: &Request) -> Result<Reply, String> {
    match fields.get("id") {
        Some(given) if given == id => {}
        Some(given) if !given.is_string() => {
            return Err("its id is not a string, as the request's was".into());
        }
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
        Request::Hello(_) => parse_greeting(result).map(Answer::Hello),
        Request::BeamSearch(_) => json::convert(result).map(Answer::BeamSearch),
        Request::DraftTree(_) => json::convert(result).map(Answer::DraftTree),
        Request::Process(_) => json::convert(result).map(Answer::Process),
        Request::Sample(_) => json::convert(result).map(Answer::Sample),
        Request::Generate(_) => json::convert(result).map(Answer::Generate),
        Request::Verify(_) => json::convert(result).map(Answer::Verify),
        Request::ApplyMask(_) => json::convert(result).map(Answer::ApplyMask),
        Request::Matcher(_) => json::convert(result).map(Answer::Matcher),
    }
}

fn parse_greeting(result: &Value) -> Result<Greeting, Misfit> {
    if let Some(cause) = other_protocol(result) {
        return Err(Misfit::new(Field::named("protocol"), cause));
    }
    // Beside the name of a profile, serde could not say what is wrong with a whole one.
    if let whole @ Value::Object(_) = &result["profile"] {
        let checked = check_format(whole, profile::FORMAT).and_then(|()| json::convert::<Profile>(whole));
        checked.map_err(|misfit| misfit.within(Field::named("profile")))?;
    }
    json::convert(result)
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
