//! Whether a server applies a chain of processors in the chain's order. A body has no way to say it.

use logitmus_protocol::profile::Server;
use logitmus_protocol::request::Processor;
use serde_json::json;

const SUMS: [&str; 3] = ["logit_bias", "frequency_penalty", "presence_penalty"];
const TRUNCATIONS: [&str; 4] = ["top_k", "top_p", "min_p", "typical_p"];

/// Either order gives the same row.
fn commute(first: &str, second: &str) -> bool {
    let among = |kinds: &[&str]| kinds.contains(&first) && kinds.contains(&second);
    among(&SUMS) || among(&["temperature", "top_k"]) || among(&["min_p", "top_k"])
}

/// Why the server may not do as the chain says.
pub(crate) fn objection(chain: &[Processor], server: &Server, any_order: bool) -> Option<String> {
    let kinds = Vec::from_iter(chain.iter().map(|it| it.unwrapped().kind()));
    let place = |kind: &str| server.order.iter().position(|stage| json!(stage) == kind);
    let objection = |first: &str, second: &str| match place(first).zip(place(second)) {
        _ if first == second => Some(format!("a server applies {first} once")),
        _ if any_order || commute(first, second) => None,
        Some((earlier, later)) => (earlier > later).then(|| "the profile gives them another order".into()),
        // OpenAI's API adds these to the logits before sampling. Some engines divide by the temperature before
        // they penalise, so that order is not taken for granted.
        None if SUMS.contains(&first) && TRUNCATIONS.contains(&second) => None,
        None if (first, second) == ("logit_bias", "temperature") => None,
        None => Some("the profile does not give their order".into()),
    };
    (0..kinds.len()).find_map(|at| kinds[at + 1..].iter().find_map(|second| objection(kinds[at], second)))
}
