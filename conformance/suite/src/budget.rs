//! Fits a case to the draws that a slow engine can afford.

use std::borrow::Cow;
use std::collections::BTreeMap;

use logitmus_fixtures::Case;
use logitmus_protocol::request::{Random, VerifyTree};
use logitmus_protocol::{Greeting, Request};

use crate::report::{Report, Verdict};

/// The `count` of a request with a seed, and the most tokens that each repeat draws.
pub fn draws(request: &Request) -> Option<(usize, usize)> {
    let is_seeded = |random: &Option<Random>| matches!(random, Some(Random::Seed(_)));
    match request {
        Request::Sample(it) if is_seeded(&it.random) => Some((it.count, it.logits.len())),
        Request::Generate(it) if is_seeded(&it.random) => {
            Some((it.count, it.prompts.len().saturating_mul(it.max_new_tokens)))
        }
        // Only a valid tree has levels.
        Request::Verify(it) if is_seeded(&it.random) && it.validate().is_ok() => {
            Some((it.count, it.trees.iter().map(VerifyTree::levels).sum()))
        }
        _ => None,
    }
}

/// Why not even one repeat of a request fits.
pub(crate) fn excess(greeting: &Greeting, request: &Request) -> Option<String> {
    let budget = greeting.draw_budget.get(request.op())?;
    (draws(request)?.1 > *budget).then(|| format!("its draws are beyond the engine's budget of {budget}"))
}

/// The case as it is sent, and its own `count` if that had to be lowered.
pub(crate) fn fit<'a>(greeting: &Greeting, case: &'a Case) -> (Cow<'a, Case>, Option<usize>) {
    let lowered = || {
        let mut request = (!greeting.draw_budget.is_empty()).then(|| case.request())?;
        let (budget, (full, each)) = (greeting.draw_budget.get(request.op())?, draws(&request)?);
        let affordable = budget.checked_div(each).filter(|it| (1..full).contains(it))?;
        match request.to_mut() {
            Request::Sample(it) => it.count = affordable,
            Request::Generate(it) => it.count = affordable,
            Request::Verify(it) => it.count = affordable,
            _ => return None,
        }
        let case = Case { request: Some(request.into_owned()), generate: None, ..case.clone() };
        Some((Cow::Owned(case), Some(full)))
    };
    lowered().unwrap_or((Cow::Borrowed(case), None))
}

/// For each operation whose cases passed on fewer draws than they ask for, a sentence on the power that was reached.
pub fn shortfalls(report: &Report) -> Vec<String> {
    let mut errors_by_op = BTreeMap::<&str, Vec<Option<f64>>>::new();
    for case in report.cases.iter().filter(|case| case.verdict == Verdict::Pass && case.full_count.is_some())
    {
        errors_by_op.entry(&case.op).or_default().push(case.power.and_then(|it| it.relative_error));
    }
    let sentence = |(op, errors): (&str, Vec<Option<f64>>)| {
        let reached = match errors.iter().flatten().copied().reduce(f64::min) {
            Some(error) => format!("may miss an error below {:.1}%", 100.0 * error),
            None => "may miss any error".into(),
        };
        let cases = errors.len();
        format!(
            "{cases} cases of {op} passed on fewer draws than they ask for, and {reached} in a likely token"
        )
    };
    errors_by_op.into_iter().map(sentence).collect()
}
