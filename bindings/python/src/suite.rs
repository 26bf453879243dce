//! The oracle and the judge, over lines of the wire protocol. `logitmus/judging.py` is their interface.

use std::fmt::Display;

use logitmus_fixtures::{Case, profiles};
use logitmus_protocol::request::Hello;
use logitmus_protocol::{Answer, Backend, Profile, Reply, Request, Rule, file, json, profile, wire};
use logitmus_suite::judge::{Judge, Judgement};
use logitmus_suite::report::CaseReport;
use logitmus_suite::{Oracle, messages};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Value, json};

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(oracle, module)?)?;
    module.add_function(wrap_pyfunction!(judge, module)?)
}

pub(crate) fn value_error(cause: impl Display) -> PyErr {
    PyValueError::new_err(format!("{cause:#}"))
}

/// From JSON: a string with a shipped profile's name or a file's path, or a whole profile.
pub(crate) fn read_profile(text: &str) -> PyResult<Profile> {
    match json::parse(text).map_err(value_error)? {
        Value::String(name_or_path) => profiles::find(&name_or_path).map_err(value_error),
        whole => file::check_format(&whole, profile::FORMAT)
            .and_then(|()| json::convert(&whole))
            .map_err(|misfit| value_error(format_args!("profile: {misfit}"))),
    }
}

fn read_request(line: &str) -> PyResult<Request> {
    let cause = match wire::parse_request(line.as_bytes()).1 {
        Ok(Request::Hello(_)) => "op: the handshake has no right answer".into(),
        Ok(request) => return Ok(request),
        Err(reply) => match *reply {
            Reply::Rejected(refusal) => refusal.message,
            Reply::Unsupported { field, message } => format!("{field}: {message}"),
            other => json!(other).to_string(),
        },
    };
    Err(value_error(format_args!("request: {cause}")))
}

/// The line that replies to `request`.
#[pyfunction]
fn oracle(py: Python<'_>, request: &str, profile: &str) -> PyResult<String> {
    py.detach(|| {
        let reply = Oracle::new(read_profile(profile)?).call(&read_request(request)?);
        Ok(wire::line(&Value::Null, &reply))
    })
}

/// A report of the reply as JSON, and its findings as the command prints them.
#[pyfunction]
fn judge(
    py: Python<'_>,
    request: &str,
    reply: &str,
    greeting: &str,
    profile: &str,
) -> PyResult<(String, String)> {
    py.detach(|| {
        let request = read_request(request)?;
        let Reply::Result(Answer::Hello(greeting)) = read_reply(greeting, &Request::Hello(Hello::default()))?
        else {
            return Err(value_error("the handshake has no result"));
        };
        let judge = Judge { greeting, profile: read_profile(profile)?, is_bit_exact: false };
        let report = report(request.op(), judge.judge(&request, false, &read_reply(reply, &request)?))?;
        Ok((json!(report).to_string(), messages::findings(&report)))
    })
}

/// A malformed reply is the caller's mistake here, and no verdict on an engine.
fn read_reply(line: &str, request: &Request) -> PyResult<Reply> {
    let malformed = |cause| value_error(format_args!("reply: {cause}"));
    let fields = wire::parse_object(line.as_bytes()).map_err(malformed)?;
    match wire::reply_from(&fields, fields.get("id").unwrap_or_default(), request).map_err(malformed)? {
        Reply::Error { message } if !fields.contains_key("error") => Err(value_error(message)),
        reply => Ok(reply),
    }
}

/// A request alone cites no rule, so it is reported as a case that cites those which its reply was held to.
fn report(op: &str, judgement: Judgement) -> PyResult<CaseReport> {
    let mut rules = vec![Rule::ProtocolReplyShape];
    if let Judgement::Examined(exam) = &judgement {
        rules.extend(exam.tested(&[]));
    }
    let case: Case =
        json::convert(&json!({ "id": op, "purpose": "", "rules": rules })).map_err(value_error)?;
    let mut report = CaseReport::new(&case, op);
    match judgement {
        Judgement::Examined(exam) => report.conclude(&case, *exam),
        Judgement::Unsupported(why) => report.decline(why),
        Judgement::Error(breakdown) => report = CaseReport::of_error(&case, op, breakdown),
    }
    Ok(report)
}
