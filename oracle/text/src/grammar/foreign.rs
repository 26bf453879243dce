//! xgrammar's additions to GBNF. They are recognised only so that a refusal can name them.

use super::lexer::Lexer;
use crate::TextError;

const MACROS: [&str; 6] = ["TagDispatch", "TokenTagDispatch", "Token", "ExcludeToken", "Regex", "Substring"];

/// The macro that is called next, if one is. A rule of that name before a group looks the same.
pub(super) fn macro_call<'text>(mut lexer: Lexer<'text>) -> Option<&'text str> {
    let name = lexer.name().filter(|name| MACROS.contains(name))?;
    lexer.skip_blanks();
    lexer.eat("(").then_some(name)
}

/// The refusal of the first of `calls` that is no rule of the grammar.
pub(super) fn refuse_macros(gbnf: &str, calls: &[(&str, Lexer)]) -> Option<TextError> {
    let lines = || gbnf.split(['\r', '\n']).map(|line| Lexer::new(line.trim_start_matches([' ', '\t'])));
    let is_a_rule = |name| lines().any(|mut line| line.at_definition() && line.name() == Some(name));
    let (name, call) = calls.iter().find(|(name, _)| !is_a_rule(*name))?;
    Some(call.invalid(format!("xgrammar's macro `{name}` is not supported")))
}

/// Refuses the start of a definition with options, `name[lazy] ::=`, and a lookahead, `(= …)`.
pub(super) fn refuse_next(lexer: Lexer) -> Result<(), TextError> {
    if let Some(options) = rule_options(lexer) {
        return Err(lexer.invalid(format!("xgrammar's rule options are not supported: `[{options}]`")));
    }
    if { lexer }.eat("(=") {
        return Err(lexer.invalid("xgrammar's lookahead `(= …)` is not supported"));
    }
    Ok(())
}

fn rule_options<'text>(mut lexer: Lexer<'text>) -> Option<&'text str> {
    lexer.name()?;
    lexer.eat("[").then_some(())?;
    let options = lexer.take_while(|character| !matches!(character, ']' | '\r' | '\n'));
    lexer.eat("]").then_some(())?;
    lexer.skip_blanks();
    lexer.eat("::=").then_some(options)
}
