//! Gives the tokens of a request other ids, and leaves some out.

use std::collections::{BTreeSet, HashMap, HashSet};

use logitmus_protocol::Token;
use serde_json::{Value, json};

struct Renumbering<'a> {
    /// The old id of each new one.
    order: &'a [Token],
    new_ids: HashMap<u64, usize>,
    old_size: usize,
}

/// Token `order[i]` of the old vocabulary becomes token i. Seeded rows are left as they are, so they change.
pub fn renumber(request: &mut Value, old_size: usize, order: &[Token]) {
    let new_ids = order.iter().enumerate().map(|(new, &old)| (old.into(), new)).collect();
    Renumbering { order, new_ids, old_size }.visit("", request);
}

/// The tokens that a request names, and some other small numbers that it holds.
pub fn mentioned(request: &Value, vocab_size: usize) -> BTreeSet<Token> {
    const NO_TOKENS: [&str; 6] = ["logits", "default", "masks", "random", "next_token", "next_sibling"];
    let within = |value| mentioned(value, vocab_size);
    match request {
        Value::Array(items) => items.iter().flat_map(within).collect(),
        Value::Object(fields) => {
            let named =
                fields.iter().filter(|(key, value)| value.is_object() || !NO_TOKENS.contains(&key.as_str()));
            named.map(|(_, value)| value).flat_map(within).collect()
        }
        _ => {
            request.as_u64().filter(|&id| id < vocab_size as u64).map(|id| id as Token).into_iter().collect()
        }
    }
}

impl Renumbering<'_> {
    /// Whether the token stays. One that does not becomes token 0.
    fn token(&self, id: &mut Value) -> bool {
        let Some(old) = id.as_u64() else { return true };
        let beyond = (old as usize).checked_sub(self.old_size).map(|by| self.order.len() + by);
        let new = beyond.or(self.new_ids.get(&old).copied());
        *id = new.unwrap_or(0).into();
        new.is_some()
    }

    /// Whether all the tokens stay.
    fn tokens(&self, list: &mut Value) -> bool {
        let lost = list.as_array_mut().into_iter().flatten().map(|id| self.token(id)).filter(|stays| !stays);
        lost.count() == 0
    }

    fn visit(&self, key: &str, value: &mut Value) {
        match (key, value) {
            ("vocab_size", size) => *size = self.order.len().into(),
            ("columns", size) => *size = size.as_u64().unwrap_or(0).min(self.order.len() as u64).into(),
            ("pad", id) => _ = self.token(id),
            ("prompt" | "draft_tokens", list) => _ = self.tokens(list),
            ("prompts" | "histories", Value::Array(lists)) => {
                lists.iter_mut().for_each(|it| _ = self.tokens(it))
            }
            ("eos" | "prefix" | "then" | "accept" | "tokens", Value::Array(ids)) => {
                ids.retain_mut(|id| self.token(id));
            }
            ("sequences" | "stop_sequences", Value::Array(lists)) => lists.retain_mut(|it| self.tokens(it)),
            ("set" | "bias", Value::Array(pairs)) => pairs.retain_mut(|pair| self.token(&mut pair[0])),
            ("edges", Value::Array(edges)) => edges.retain_mut(|edge| self.token(&mut edge[1])),
            ("rows", Value::Array(rows)) => self.rows(rows),
            ("logits" | "default" | "vocabulary", Value::Array(row)) if !row.iter().any(Value::is_array) => {
                *row = self
                    .order
                    .iter()
                    .map(|&old| row.get(old as usize).cloned().unwrap_or(json!(0)))
                    .collect();
            }
            (_, Value::Array(items)) => items.iter_mut().for_each(|item| self.visit(key, item)),
            (_, Value::Object(fields)) => fields.iter_mut().for_each(|(key, value)| self.visit(key, value)),
            _ => {}
        }
    }

    /// A history that lost a token keeps its row unless another now has the same: a prompt may have lost it too.
    fn rows(&self, rows: &mut Vec<Value>) {
        let renumbered = |mut row: Value| {
            self.visit("logits", &mut row["logits"]);
            (!self.tokens(&mut row["history"]), row)
        };
        let mut all = Vec::from_iter(rows.drain(..).map(renumbered));
        all.sort_by_key(|(has_lost_a_token, _)| *has_lost_a_token);
        let mut seen = HashSet::new();
        rows.extend(
            all.into_iter().map(|(_, row)| row).filter(|row| seen.insert(row["history"].to_string())),
        );
    }
}
