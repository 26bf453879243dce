//! The tools of a chat, and the constraint that they put on its calls.

use logitmus_common::prompted;
use logitmus_oracle::output::message::TOOL_CALL;
use logitmus_protocol::request::ConstraintSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::{Body, Failure, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Tool {
    Function { function: Function },
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Function {
    pub name: String,
    pub parameters: Option<Value>,
    pub strict: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = r#""none", "auto", "required", or a function by its name"#)]
pub(crate) enum ToolChoice {
    Mode(Mode),
    Named(Tool),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    None,
    Auto,
    Required,
}

impl Body {
    /// Those that the model may call.
    pub(crate) fn functions(&self) -> Vec<&Function> {
        let all = self.tools.iter().flatten().map(|Tool::Function { function }| function);
        let is_chosen = |it: &&Function| match &self.tool_choice {
            Some(ToolChoice::Named(Tool::Function { function })) => function.name == it.name,
            Some(ToolChoice::Mode(mode)) => *mode != Mode::None,
            None => true,
        };
        all.filter(is_chosen).collect()
    }

    pub(crate) fn forces_a_call(&self) -> bool {
        matches!(self.tool_choice, Some(ToolChoice::Named(_) | ToolChoice::Mode(Mode::Required)))
    }
}

/// Free text up to the opening tag, and then one call. There is none unless a call is forced or a tool is strict.
pub(crate) fn constraint(body: &Body) -> Result<Option<ConstraintSpec>, Failure> {
    let (functions, is_forced) = (body.functions(), body.forces_a_call());
    require(!is_forced || !functions.is_empty(), "tool_choice", "it must choose among `tools`")?;
    if !is_forced && functions.iter().all(|it| it.strict != Some(true)) {
        return Ok(None);
    }
    let call = |(index, function): (usize, &Function)| {
        let mut arguments = function.parameters.clone().unwrap_or(json!({"type": "object"}));
        require(arguments["type"] == "object", "tools", "`parameters` must have the type `object`")?;
        move_references(&mut arguments, &format!("#/anyOf/{index}/properties/arguments"));
        let properties = json!({"name": {"const": function.name}, "arguments": arguments});
        Ok(
            json!({"type": "object", "properties": properties, "required": ["name", "arguments"], "additionalProperties": false}),
        )
    };
    let calls: Vec<Value> = functions.into_iter().enumerate().map(call).collect::<Result<_, Failure>>()?;
    let constraint = ConstraintSpec::JsonSchema { schema: json!({"anyOf": calls}) }.into();
    Ok(Some(ConstraintSpec::After {
        marker: prompted::encode(TOOL_CALL[0]),
        constraint,
        may_end: !is_forced,
    }))
}

/// A schema that becomes part of another must refer to itself by its new place.
fn move_references(schema: &mut Value, root: &str) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| move_references(item, root)),
        Value::Object(members) => {
            for (key, member) in members {
                match member.as_str().and_then(|it| it.strip_prefix('#')).filter(|_| key == "$ref") {
                    Some(path) => *member = format!("{root}{path}").into(),
                    None => move_references(member, root),
                }
            }
        }
        _ => {}
    }
}
