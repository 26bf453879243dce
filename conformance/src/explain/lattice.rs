//! A beam search, step by step.

use logitmus_analysis::trace::Trace;
use logitmus_analysis::trace::{Fate, Ranked, Step};
use logitmus_oracle::beam::{Finished, Search, Stop};
use logitmus_protocol::request::BeamSearch;
use logitmus_protocol::{Profile, Refusal};
use logitmus_suite::show;

use super::at_most;

pub(crate) fn draw(request: &BeamSearch, profile: &Profile) -> Result<Vec<String>, Refusal> {
    let search = Search::new(request, profile)?;
    let mut lines = Vec::new();
    for prompt in &request.prompts {
        let trace = Trace::of(&search, prompt)?;
        lines.push(format!("prompt {}", show::list(prompt)));
        for (step, margin) in &trace.steps {
            let margin = if margin.is_finite() { format!("   margin {margin:.4}") } else { String::new() };
            lines.push(format!("step {}{margin}", step.number));
            lines.extend(at_most(candidates(step)));
            lines.extend(at_most(
                step.died
                    .iter()
                    .map(|&rank| format!("  beam {rank} {} dies", show::list(&step.parents[rank].tokens))),
            ));
            if step.ranked.iter().any(|candidate| candidate.fate == Fate::Finished) {
                lines.extend(at_most(
                    step.pool.iter().map(|entry| format!("  finished: {}", finished(entry))),
                ));
            }
            lines.extend(step.stop.map(|stop| match stop {
                Stop::LastStep => "  stop: the last step".into(),
                Stop::NoLiveBeam => "  stop: no beam is live".into(),
                Stop::StopTest => "  stop: the stop test holds".into(),
            }));
        }
        lines.push(if trace.result.is_empty() { "result: none" } else { "result" }.into());
        lines.extend(at_most(trace.result.iter().map(|entry| format!("  {}", finished(entry)))));
    }
    Ok(lines)
}

fn finished(entry: &Finished) -> String {
    format!("{} {} {}", show::list(&entry.tokens), entry.finish, show::real(entry.score))
}

/// One line a candidate, best first: from which beam, by which token, to what.
fn candidates(step: &Step) -> impl Iterator<Item = String> {
    let stems: Vec<String> = step.parents.iter().map(|beam| show::list(&beam.tokens)).collect();
    let stem_width = stems.iter().map(String::len).max().unwrap_or(0);
    let token_width =
        step.ranked.iter().map(|candidate| candidate.token.to_string().len()).max().unwrap_or(0);
    let mut next_rank = 0..;
    step.ranked.iter().map(move |&Ranked { parent, token, sum, finish, fate }| {
        let outcome = match (fate, finish) {
            (Fate::Live, _) => format!("beam {}", next_rank.next().unwrap_or_default()),
            (Fate::Finished, Some(finish)) => format!("ends ({finish})"),
            (_, Some(finish)) => format!("dropped ({finish})"),
            (_, None) => "dropped".into(),
        };
        format!(
            "  beam {parent} {:stem_width$} ─{token:─>token_width$}─▶ {:>10}  {outcome}",
            stems[parent],
            show::real(sum)
        )
    })
}
