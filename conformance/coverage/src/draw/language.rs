//! Constraints, and the text that tokens spell. Patterns and grammars keep to what every dialect shares.

use logitmus_protocol::Token;
use logitmus_protocol::request::{ConstraintSpec, Hex};
use serde_json::json;

use super::sketch::Sketch;
use crate::model::CONSTRAINTS;

const JSON_PIECES: [&str; 9] = ["[", "]", ",", "1", "2", "1,", "[2", "2]", "]]"];
const LITERALS: [&str; 6] = ["a", "b", "c", "ab", "ba", "ca"];

/// a, b, c, aa, ab and so on.
fn word(index: usize) -> Vec<u8> {
    let mut letters = if index < 3 { Vec::new() } else { word(index / 3 - 1) };
    letters.push(b"abc"[index % 3]);
    letters
}

impl Sketch<'_> {
    pub(super) fn is_constrained(&self) -> bool {
        self.plan.has_any(CONSTRAINTS) || self.has("row_constraints")
    }

    /// Single letters come first, so that most patterns can be spelled.
    pub(super) fn spell(&mut self) {
        let mut pieces = Vec::from_iter((0..self.vocab_size().max(12)).map(word));
        self.words.shuffle(&mut pieces[3..]);
        // Two long tokens differ only in their last byte, which a constraint must reach.
        let [long, longer] = [&b"a"[..], b"c"].map(|end| [&[b'a'; 260][..], end].concat());
        let special: [(_, &[&[u8]]); 5] = [
            ("long-token", &[&long, &longer]),
            ("twin-tokens", &[b"a"]),
            ("split-character", &[b"\xc3", b"\xa9"]),
            ("zero-byte", &[b"a\0b"]),
            ("white-space", &[b" a", b"\n"]),
        ];
        for (_, spellings) in special.into_iter().filter(|(name, _)| self.has(name)) {
            pieces.splice(2..2, spellings.iter().map(|bytes| bytes.to_vec()));
        }
        if self.has("json_schema") {
            pieces = JSON_PIECES.map(Vec::from).into();
        }
        pieces.truncate(self.vocab_size() - self.twin.eos.len());
        self.words.shuffle(&mut pieces);
        let of_token = |token| match self.twin.eos.contains(&token) {
            true if self.plan.is_loose && token % 2 == 1 => format!("<eos{token}>").into(),
            true => Vec::new(),
            false => pieces.pop().unwrap_or_default(),
        };
        self.twin.vocabulary =
            Some((0..self.twin.model.vocab_size as Token).map(of_token).map(Hex).collect());
    }

    pub(super) fn constrain(&mut self) -> Option<()> {
        if let Some(kind) = CONSTRAINTS.iter().find(|kind| self.has(kind)) {
            self.twin.constraint = Some(self.constraint(kind)?);
        } else if self.has("row_constraints") {
            for row in 0..self.twin.prompts.len() {
                let kind = self.words.pick(&CONSTRAINTS[..3]);
                let is_free = row == 0 && self.words.one_in(2);
                let constraint = if is_free { None } else { Some(self.constraint(kind)?) };
                self.twin.row_constraints.push(constraint);
            }
        }
        Some(())
    }

    /// Whether a constraint must go on for ever.
    fn must_last(&self) -> bool {
        self.from > 8 || self.twin.eos.is_empty() && !self.has("dead-end")
    }

    fn constraint(&mut self, kind: &str) -> Option<ConstraintSpec> {
        let all = Vec::from_iter((0..self.vocab_size() as Token).filter(|it| !self.twin.eos.contains(it)));
        let tokens = self.words.distinct(&all, 8);
        tokens.first()?;
        Some(match kind {
            "trie" => self.trie(&tokens),
            "automaton" => self.automaton(&tokens),
            "regex" => ConstraintSpec::Regex { pattern: self.pattern(false, &[]) },
            "grammar" => self.grammar(),
            "json_schema" => self.schema(),
            _ => {
                let length = if self.from > 8 { self.phrase_length() } else { self.words.within(1, 2) };
                let steps = self.twin.max_new_tokens;
                // Some steps must be left for what follows the marker.
                self.twin.max_new_tokens = steps.saturating_sub(2).max(self.from + 1);
                let (eos, minimum) = (self.twin.eos.clone(), self.twin.min_new_tokens);
                self.twin.min_new_tokens = self.twin.max_new_tokens;
                let marker = self.aim(length, length).map(|aim| aim.phrase(length));
                (self.twin.max_new_tokens, self.twin.min_new_tokens) = (steps, minimum);
                let inner = self.words.pick(&CONSTRAINTS[1..4]);
                ConstraintSpec::after(
                    marker.filter(|it| !it.iter().any(|it| eos.contains(it)))?,
                    self.constraint(inner)?,
                )
            }
        })
    }

    /// Each member leaves an earlier one at some point.
    fn trie(&mut self, tokens: &[Token]) -> ConstraintSpec {
        let (steps, width) = (self.twin.max_new_tokens, self.search.as_ref().map_or(1, |it| it.beam_width));
        let count = if self.from > 8 { 4 } else { self.words.within(3, 6) * width.max(2) };
        let mut members: Vec<Vec<Token>> = vec![Vec::new()];
        for _ in 0..count {
            let mut member = members[self.words.below(members.len())].clone();
            member.truncate(if self.from > 8 {
                self.from + self.words.below(3)
            } else {
                self.words.below(steps)
            });
            let least = member.len().max(self.from) + 1;
            let is_whole = self.twin.eos.is_empty() && !self.has("dead-end");
            let length = if is_whole { steps } else { self.words.within(least.min(steps), steps) };
            member.resize_with(length, || self.words.pick(tokens));
            members.push(member);
        }
        ConstraintSpec::Trie { sequences: members.split_off(1) }
    }

    fn automaton(&mut self, tokens: &[Token]) -> ConstraintSpec {
        // State 3 has no edges.
        let states = if self.must_last() || !(self.has("dead-end") || self.plan.is_loose) { 3 } else { 4 };
        let mut edges = Vec::new();
        for from in 0..3 {
            let count = self.words.within(tokens.len().div_ceil(2), tokens.len().max(2) - 1);
            let mut allowed = self.words.distinct(tokens, count);
            allowed.sort_unstable();
            edges.extend(allowed.into_iter().map(|token| (from, token, self.words.below(states) as u32)));
        }
        let count = self.words.within(1, 2);
        ConstraintSpec::Automaton { start: 0, accepting: self.words.distinct(&[0, 1, 2], count), edges }
    }

    /// A regular expression, or the body of a GBNF rule, which may name `rules`.
    fn pattern(&mut self, is_gbnf: bool, rules: &[&str]) -> String {
        let gap = if is_gbnf { " " } else { "" };
        let parts = Vec::from_iter((0..self.words.within(2, 3)).map(|_| self.expression(is_gbnf, rules, 2)));
        let body = parts.join(gap);
        if self.must_last() || self.words.one_in(3) { format!("({body})+") } else { body }
    }

    fn expression(&mut self, is_gbnf: bool, rules: &[&str], depth: usize) -> String {
        let quoted = |text: &str| if is_gbnf { format!("\"{text}\"") } else { text.into() };
        let bar = if is_gbnf { " | " } else { "|" };
        match self.words.below(if depth == 0 { 3 } else { 6 }) {
            0 if self.has("split-character") => quoted("é"),
            0 if self.plan.has_any(&["zero-byte", "white-space"]) => "[^c]".into(),
            0 if !rules.is_empty() => self.words.pick(rules).into(),
            0 => quoted(self.words.pick(&LITERALS)),
            1 if self.has("long-token") => format!("{}*", quoted("a")),
            1 | 2 => self.words.pick(&["[ab]", "[a-c]", "[bc]", "[ac]"]).into(),
            3 => {
                let [left, right] = [(); 2].map(|()| self.expression(is_gbnf, rules, depth - 1));
                format!("({left}{bar}{right})")
            }
            _ => {
                let repeat = self.words.pick(&["*", "+", "?", "{2}", "{1,3}", "{0,2}"]);
                format!("({}){repeat}", self.expression(is_gbnf, rules, depth - 1))
            }
        }
    }

    /// The recursive rule has an alternative that names no rule, so it derives some text.
    fn grammar(&mut self) -> ConstraintSpec {
        // An ambiguous grammar takes cubic time over a long text.
        if self.has("long-token") {
            return ConstraintSpec::Grammar {
                gbnf: "root ::= item+\nitem ::= \"b\" item \"c\" | \"a\"".into(),
            };
        } else if self.from > 8 {
            let gbnf = "root ::= item+\nitem ::= \"a\" item [bc] | \"c\" | \"b\" [ab]".into();
            return ConstraintSpec::Grammar { gbnf };
        }
        let root = self.pattern(true, &["item"]);
        let [open, close, base] = [(); 3].map(|()| self.expression(true, &[], 0));
        // Recursion on the left, which some engines declare that they refuse.
        let open = if self.plan.is_loose && self.words.one_in(6) { "\"\"".into() } else { open };
        ConstraintSpec::Grammar {
            gbnf: format!("root ::= item {root}\nitem ::= {open} item {close} | {base}"),
        }
    }

    /// Of lists and numbers alone, whose spelling engines agree on.
    fn schema(&mut self) -> ConstraintSpec {
        let (number, least) = (json!({"enum": [1, 2, 12]}), self.words.below(3));
        let schema = match self.words.below(3) {
            _ if self.from > 8 => json!({"type": "array", "items": number, "minItems": self.from}),
            // Only a number can both end and go on.
            _ if self.plan.has_any(&["min_new_tokens", "bias-on-eos"]) => {
                json!({"enum": [1, 2, 12, 21, 122, 1212]})
            }
            0 => json!({"type": "array", "items": number, "minItems": least, "maxItems": least + 1}),
            1 => json!({"type": "array", "items": {"type": "array", "items": number}, "minItems": 1}),
            _ => json!({"type": "array", "items": number, "minItems": least}),
        };
        ConstraintSpec::JsonSchema { schema }
    }
}
