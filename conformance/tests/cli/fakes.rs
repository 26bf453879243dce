//! Adapters that are the oracle but for the one defect that names them.

use std::io;

use logitmus::reply::BeamAnswer;
use logitmus::request::{ConstraintSpec, Row};
use logitmus::{Answer, Backend, LogitsVia, Oracle, Real, Reply, Request};

pub(crate) fn serve(defect: String) {
    let mut fake = Fake { defect, cases_seen: 0 };
    logitmus::serve(&mut fake, io::stdin().lock(), io::stdout()).unwrap();
}

struct Fake {
    defect: String,
    cases_seen: usize,
}

impl Backend for Fake {
    fn call(&mut self, request: &Request) -> Reply {
        let mut reply = Oracle::default().call(request);
        self.cases_seen += usize::from(request.op() != "hello");
        let is_the_wide_case =
            matches!(request, Request::BeamSearch(search) if search.model.vocab_size == 8192);
        match (self.defect.as_str(), &mut reply) {
            ("no-trees", Reply::Result(Answer::Hello(greeting))) => {
                greeting.ops.retain(|op| op != "draft_tree")
            }
            ("small-vocabulary", Reply::Result(Answer::Hello(greeting))) => {
                greeting.limits.vocab_size = Some(8000)
            }
            ("tiny-limits", Reply::Result(Answer::Hello(greeting))) => {
                let limits = &mut greeting.limits;
                (limits.vocab_size, limits.batch, limits.tokens) = (Some(5), Some(2), Some(6));
                (limits.beam_widths, limits.nodes) = (Some(vec![2, 4]), Some(3));
            }
            ("hook-only", Reply::Result(Answer::Hello(greeting))) => {
                greeting.logits_via = Some(LogitsVia::Hook)
            }
            ("misnamed", Reply::Result(Answer::Hello(greeting))) => {
                greeting.engine.name = "x\n::error::boom\r\u{202e}\u{200f}\u{2028}\u{85}".into();
                greeting.engine.version = "1\n2".into();
            }
            ("a-bit-of-everything", _) => spoil_a_bit_of_everything(request, &mut reply),
            (_, Reply::Result(Answer::Hello(_))) => {}
            ("logs-and-crashes-once", _) if !is_the_wide_case => eprintln!("all is well"),
            ("crashes-once" | "logs-and-crashes-once", _) if is_the_wide_case => {
                eprintln!("about to fall over \x1b[2J");
                std::process::exit(3);
            }
            ("crashes-on-constraints", _) if matches!(request, Request::BeamSearch(it) if it.constraint.is_some()) => {
                std::process::exit(3)
            }
            ("floods-its-log", _) if self.cases_seen == 1 => eprintln!("{}", "noise\n".repeat(200_000)),
            ("declines-everything", _) => return Reply::unsupported("op", "not today"),
            ("declines-constraints", _) if matches!(request, Request::BeamSearch(it) if it.constraint.is_some()) =>
            {
                return Reply::unsupported("constraint", "it has none");
            }
            (defect, Reply::Result(Answer::BeamSearch(answer))) => {
                defect.split('+').for_each(|part| spoil(part, request, answer))
            }
            _ => {}
        }
        reply
    }
}

/// The engine of the frozen baseline and report, which so have every kind of entry.
fn spoil_a_bit_of_everything(request: &Request, reply: &mut Reply) {
    match reply {
        Reply::Result(Answer::Hello(greeting)) => {
            (greeting.engine.name, greeting.engine.version) = ("fake".into(), "0.3".into());
            greeting.ops.retain(|op| op != "verify");
            (greeting.logits_via, greeting.limits.batch) = (Some(LogitsVia::Hook), Some(2));
        }
        Reply::Result(Answer::BeamSearch(answer)) => spoil("stale-hook", request, answer),
        Reply::Result(Answer::DraftTree(answer)) => {
            answer.masks.iter_mut().flatten().take(1).for_each(|mask| mask[0] ^= 1);
        }
        Reply::Result(Answer::ApplyMask(_)) => *reply = Reply::error("no kernel for that"),
        _ => {}
    }
}

fn spoil(defect: &str, request: &Request, answer: &mut BeamAnswer) {
    let Request::BeamSearch(search) = request else { return };
    let has_a_trie = matches!(search.constraint, Some(ConstraintSpec::Trie { .. }));
    let is_large = |row: &Row| matches!(row, Row::List(logits) if logits.iter().any(|logit| logit.0 > 88.0));
    let mut shift_scores = |amount: f32| {
        answer
            .outputs
            .iter_mut()
            .flatten()
            .for_each(|output| output.score = output.score.map(|it| Real(it.0 + amount)));
    };
    match defect {
        "stale-hook" => answer.observed.iter_mut().flatten().for_each(|steps| {
            for number in 1..steps.len() {
                let (earlier, later) = steps.split_at_mut(number);
                for (before, row) in earlier[number - 1].rows.iter().zip(&mut later[0].rows) {
                    let (Some(buffer), Some(history)) = (&before.hook, &mut row.hook) else { continue };
                    history[..buffer.len()].copy_from_slice(buffer);
                }
            }
        }),
        "unwatched" => answer.observed = None,
        "low-scores" => shift_scores(-0.5),
        "lower-scores" => shift_scores(-0.6),
        "scores-by-feature" if has_a_trie || search.length_penalty != 1.0 => shift_scores(-0.5),
        // As if it took exponentials without subtracting the row's best.
        "overflows" if search.model.rows.iter().any(|row| is_large(&row.logits)) => shift_scores(f32::NAN),
        "noisy" => shift_scores(2e-5),
        _ => {}
    }
}
