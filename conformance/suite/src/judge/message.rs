//! Judges a chat's message, as in `docs/spec/chat.md`.

use logitmus_fixtures::http::{Http, MessageForm};
use logitmus_instances::Schema;
use logitmus_oracle::Oracle;
use logitmus_oracle::output::message::{Call, Message, Parser, TOOL_CALL};
use logitmus_protocol::reply::Finish;
use logitmus_protocol::request::Generate;
use logitmus_protocol::{Answer, Profile, Request, Rule};
use serde_json::{Value, json};

use super::schema::space;
use super::{Examination, Finding, Shown};
use crate::link::Said;
use crate::show;

/// The oracle's message, and what the request demands of any.
pub(crate) struct Due {
    message: Message,
    reaches_the_cap: bool,
    has_reasoning: bool,
    format: Option<Schema>,
    tools: Vec<Tool>,
    choice: ToolChoice,
    takes_one_call: bool,
}

struct Tool {
    name: String,
    /// The schema of its arguments, if it is `strict`.
    schema: Option<Schema>,
}

#[derive(PartialEq)]
enum ToolChoice {
    None,
    Auto,
    Required,
    Named(String),
}

impl Due {
    /// The error says why no message can be judged.
    pub(crate) fn new(request: &Generate, http: &Http, profile: &Profile) -> Result<Self, String> {
        let with = Value::from(http.with.clone());
        let compile = |schema: &Value| Schema::new(schema).map_err(|why| format!("the case's schema: {why}"));
        let tool = |tool: &Value| {
            let function = &tool["function"];
            let schema = function.get("parameters").filter(|_| function["strict"] == true);
            let name = function["name"].as_str().unwrap_or_default().into();
            Ok(Tool { name, schema: schema.map(compile).transpose()? })
        };
        let tools = with["tools"].as_array().into_iter().flatten().map(tool);
        let tools: Vec<Tool> = tools.collect::<Result<_, String>>()?;
        let choice = match (with["tool_choice"].as_str(), with["tool_choice"]["function"]["name"].as_str()) {
            _ if tools.is_empty() => ToolChoice::None,
            (Some("none"), _) => ToolChoice::None,
            (Some("required"), _) => ToolChoice::Required,
            (_, Some(name)) => ToolChoice::Named(name.into()),
            _ => ToolChoice::Auto,
        };
        let format = match with["response_format"]["type"].as_str() {
            Some("json_object") => Some(compile(&json!({"type": "object"}))?),
            Some("json_schema") => Some(compile(&with["response_format"]["json_schema"]["schema"])?),
            _ => None,
        };
        let shown = match Oracle::new(profile.clone()).answer(&Request::Generate(request.clone())) {
            Ok(Answer::Generate(answer)) => Shown::of(&answer.outputs[0][0]),
            Ok(_) => unreachable!("the oracle answers the request's own operation"),
            Err(refusal) => return Err(format!("the oracle has no answer: {}", refusal.message)),
        };
        let has_reasoning = http.message == Some(MessageForm::AfterReasoning);
        let parser = Parser { has_reasoning, has_calls: choice != ToolChoice::None };
        let mut message = parser.message(&shown.text.unwrap_or_default());
        let takes_one_call = with["parallel_tool_calls"] == false;
        message.calls.truncate(if takes_one_call { 1 } else { usize::MAX });
        let reaches_the_cap = shown.finish == Some(Finish::Length);
        Ok(Self { message, reaches_the_cap, has_reasoning, format, tools, choice, takes_one_call })
    }

    /// Whether the text holds a call that is cut short or not wanted. Servers differ in what they show of it.
    pub(crate) fn has_a_loose_end(&self) -> bool {
        !self.tools.is_empty() && self.message.content.contains(TOOL_CALL[0])
    }

    pub(crate) fn has_the_reasoning_of(&self, said: &Said) -> bool {
        self.message.reasoning.trim() == said.message.reasoning.trim()
    }

    /// Whether a message reaches the cap where the script does not, after a call in the server's own spelling.
    pub(crate) fn is_overrun_by(&self, said: &Said) -> bool {
        self.steers_a_call() && said.finish.as_deref() == Some("length") && !self.reaches_the_cap
    }

    /// Whether a server may bind a call to a grammar of its own.
    fn steers_a_call(&self) -> bool {
        let needs_a_mask = self.takes_one_call || self.tools.iter().any(|it| it.schema.is_some());
        self.forces_a_call() || (self.choice == ToolChoice::Auto && needs_a_mask)
    }

    fn forces_a_call(&self) -> bool {
        matches!(self.choice, ToolChoice::Required | ToolChoice::Named(_))
    }

    pub(crate) fn examine(&self, said: &Said) -> Examination {
        let (mut exam, message) = (Examination::default(), &said.message);
        let is_cut = said.finish.as_deref() == Some("length");
        let reasoning = texts(Rule::ChatParts, "the reasoning", &self.message.reasoning, &message.reasoning);
        // Servers force a call in spellings of their own, which the script cannot foresee.
        if reasoning.is_none() && self.is_overrun_by(said) {
            return self.first_call_alone(&message.calls);
        }
        if reasoning.is_none() && self.is_lawfully_spaced(message.content.trim().as_bytes(), is_cut) {
            exam.undecided = Some(space::IS_REQUIRED.into());
            return exam;
        }
        let finding = reasoning
            .or_else(|| self.wrong_choice(&message.calls))
            .or_else(|| message.calls.iter().filter(|_| !is_cut).find_map(|call| self.wrong_arguments(call)))
            .or_else(|| self.wrong_content(&message.content, is_cut))
            .or_else(|| self.wrong_calls(&message.calls))
            .or_else(|| self.wrong_finish(said.finish.as_deref()));
        exam.find_any(finding);

        [Rule::ProtocolReplyShape, Rule::ChatParts, Rule::ChatFinishReason]
            .into_iter()
            .for_each(|rule| exam.check(rule));
        if !self.tools.is_empty() {
            exam.expose([Rule::ChatToolChoice, Rule::ChatArguments]);
        }
        if self.format.is_some() {
            exam.expose([Rule::SchemaFinishedIsValid, Rule::SchemaPlainIsPossible]);
            exam.expose(self.has_reasoning.then_some(Rule::ConstraintOutputObeys));
        }
        exam
    }

    /// What follows a call may be free text, which runs to the cap. The call is whole if it is valid, or not the last.
    fn first_call_alone(&self, calls: &[Call]) -> Examination {
        let mut exam = Examination::default();
        let is_valid = |call: &Call| self.schema_of(call).is_some() && self.wrong_arguments(call).is_none();
        match calls.first().filter(|&first| calls.len() > 1 || is_valid(first)) {
            Some(first) => {
                exam.find_any(self.wrong_choice(&calls[..1]).or_else(|| self.wrong_arguments(first)));
                exam.expose([Rule::ChatToolChoice, Rule::ChatArguments]);
            }
            None => {
                exam.undecided =
                    Some("the server's own spelling of a call does not end within max_new_tokens".into())
            }
        }
        exam
    }

    /// Such white space puts the rest of the script out of step.
    fn is_lawfully_spaced(&self, content: &[u8], is_cut: bool) -> bool {
        let is_lawful = |format: &Schema| {
            format.check(content).is_ok() || (is_cut && logitmus_instances::is_json_prefix(content))
        };
        self.format.as_ref().is_some_and(is_lawful)
            && space::leads_away(self.message.content.trim().as_bytes(), content)
    }

    fn wrong_choice(&self, calls: &[Call]) -> Option<Finding> {
        let has = |name: &String| calls.iter().all(|call| call.name == *name);
        let are_offered = calls.iter().all(|call| self.tools.iter().any(|tool| tool.name == call.name));
        let expected = match &self.choice {
            ToolChoice::None if !calls.is_empty() => "no call".into(),
            ToolChoice::Required if calls.is_empty() || !are_offered => "a call of one of the tools".into(),
            ToolChoice::Named(name) if calls.is_empty() || !has(name) => format!("a call of {name:?}"),
            _ if self.takes_one_call && calls.len() > 1 => "at most one call".into(),
            _ => return None,
        };
        Some(Finding::new(Rule::ChatToolChoice, "the calls", expected, listed(calls)))
    }

    fn schema_of(&self, call: &Call) -> Option<&Schema> {
        self.tools.iter().find(|tool| tool.name == call.name)?.schema.as_ref()
    }

    fn wrong_arguments(&self, call: &Call) -> Option<Finding> {
        let flaw = self.schema_of(call)?.check(call.arguments.as_bytes()).err()?;
        let (place, saw) = (format!("the arguments of {:?}", call.name), show::quoted(&call.arguments));
        Some(Finding::new(Rule::ChatArguments, place, "an instance of its schema", saw).because(why(&flaw)))
    }

    fn wrong_content(&self, content: &str, is_cut: bool) -> Option<Finding> {
        let due = &self.message.content;
        let finding = texts(Rule::ChatParts, "the content", due, content)?;
        if self.has_a_loose_end() {
            let before = due.split(TOOL_CALL[0]).next().unwrap_or_default().trim();
            let is_a_beginning = content.trim().starts_with(before) && due.trim().starts_with(content.trim());
            return (!is_a_beginning).then_some(finding);
        }
        // After reasoning, the message alone does not show whether the parser or the mask is at fault.
        let Some(format) = self.format.as_ref().filter(|_| !self.has_reasoning) else { return Some(finding) };
        let under = |rule: Rule| Finding { rule: rule.id().into(), ..finding.clone() };
        Some(match format.check(content.as_bytes()) {
            Err(flaw) if !is_cut => under(Rule::SchemaFinishedIsValid).because(why(&flaw)),
            Err(_) if !logitmus_instances::is_json_prefix(content.as_bytes()) => {
                under(Rule::SchemaNoDeadEnd).because("no JSON text begins so")
            }
            _ => {
                under(Rule::SchemaPlainIsPossible).because("it leaves the valid text that the model prefers")
            }
        })
    }

    /// A call that a mask may have steered is held only to its schema.
    fn wrong_calls(&self, calls: &[Call]) -> Option<Finding> {
        let due = &self.message.calls;
        let fits = |(due, call): (&Call, &Call)| {
            is_same(due, call) || (due.name == call.name && self.schema_of(call).is_some())
        };
        let is_counted = calls.len() == due.len() || (self.has_a_loose_end() && calls.len() == due.len() + 1);
        let is_right = self.forces_a_call() || (is_counted && due.iter().zip(calls).all(fits));
        (!is_right).then(|| Finding::new(Rule::ChatParts, "the calls", listed(due), listed(calls)))
    }

    fn wrong_finish(&self, finish: Option<&str>) -> Option<Finding> {
        let due: &[&str] = match () {
            () if self.reaches_the_cap => &["length"],
            () if self.forces_a_call() => &["tool_calls", "stop"],
            () if self.message.calls.is_empty() => &["stop"],
            () => &["tool_calls"],
        };
        let finding =
            Finding::new(Rule::ChatFinishReason, "the finish reason", due.join(" or "), reason(finish));
        finish.is_none_or(|finish| !due.contains(&finish)).then_some(finding)
    }
}

/// Where a stream, once joined, is not the whole message.
pub(crate) fn difference(whole: &Said, streamed: &Said) -> Option<Finding> {
    let (rule, due, joined) = (Rule::ChatStreamJoins, &whole.message, &streamed.message);
    let has_its_calls = due.calls.len() == joined.calls.len()
        && due.calls.iter().zip(&joined.calls).all(|(due, call)| is_same(due, call));
    let calls = || Finding::new(rule, "the joined calls", listed(&due.calls), listed(&joined.calls));
    let finding = texts(rule, "the joined reasoning", &due.reasoning, &joined.reasoning)
        .or_else(|| (!has_its_calls).then(calls))
        .or_else(|| texts(rule, "the joined content", &due.content, &joined.content))?;
    Some(finding.because("without streaming, the message is right"))
}

/// White space at the ends is free.
fn texts(rule: Rule, place: &str, due: &str, text: &str) -> Option<Finding> {
    let (expected, saw) = show::differing(due, text);
    (due.trim() != text.trim()).then(|| Finding::new(rule, place, expected, saw))
}

/// A server may write the arguments out anew.
fn is_same(due: &Call, call: &Call) -> bool {
    let value = |call: &Call| serde_json::from_str::<Value>(&call.arguments).ok();
    due.name == call.name && value(due) == value(call)
}

fn listed(calls: &[Call]) -> String {
    let each = calls
        .iter()
        .map(|call| format!("{} with {}", show::quoted(&call.name), show::quoted(&call.arguments)));
    if calls.is_empty() { "no call".into() } else { show::list(&Vec::from_iter(each)) }
}

fn reason(finish: Option<&str>) -> String {
    finish.map_or("none".into(), show::quoted)
}

fn why(flaw: &logitmus_instances::Flaw) -> String {
    flaw.keyword.as_ref().map_or("it is not JSON".into(), |keyword| format!("it breaks `{keyword}`"))
}
