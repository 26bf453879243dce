//! The beginnings of JSON texts.

use std::sync::LazyLock;

use logitmus_text::{Grammar, GrammarState, Recogniser};

/// No two runs of whitespace meet, so the grammar is unambiguous and a byte takes constant time.
const JSON: &str = r#"
root   ::= space value space
value  ::= object | array | string | number | "true" | "false" | "null"
object ::= "{" space (member ("," space member)*)? "}"
member ::= string space ":" space value space
array  ::= "[" space (value space ("," space value space)*)? "]"
string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] ("+" | "-")? [0-9]+)?
space  ::= [ \t\n\r]*
"#;

static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| Grammar::parse(JSON).expect("the grammar is valid"));

/// Bytes that begin some JSON text, in UTF-8 and with any whitespace.
#[derive(Clone, Debug)]
pub struct JsonPrefix(GrammarState);

impl JsonPrefix {
    /// None if no JSON text begins so.
    pub fn of(text: &[u8]) -> Option<Self> {
        Self(GRAMMAR.start()?).then(text)
    }

    /// The same with more bytes.
    pub fn then(&self, bytes: &[u8]) -> Option<Self> {
        bytes.iter().try_fold(self.0.clone(), |state, &byte| GRAMMAR.step(&state, byte)).map(Self)
    }
}

/// Whether some JSON text begins with these bytes.
pub fn is_json_prefix(text: &[u8]) -> bool {
    JsonPrefix::of(text).is_some()
}
