//! Adapters that are the oracle but for the one defect that names them.

use std::io;
use std::time::Duration;

use logitmus::reply::BeamAnswer;
use logitmus::{Answer, Backend, LogitsVia, Oracle, Real, Reply, Request};

pub fn serve(defect: String) {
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
            ("hook-only", Reply::Result(Answer::Hello(greeting))) => {
                greeting.logits_via = Some(LogitsVia::Hook)
            }
            ("future-protocol", Reply::Result(Answer::Hello(greeting))) => greeting.protocol = 99,
            (_, Reply::Result(Answer::Hello(_))) => {}
            ("crashes-once", _) if is_the_wide_case => {
                eprintln!("about to fall over \x1b[2J");
                std::process::exit(3);
            }
            ("crashes-on-constraints", _) if matches!(request, Request::BeamSearch(it) if it.constraint.is_some()) => {
                std::process::exit(3)
            }
            ("hangs-once", _) if is_the_wide_case => std::thread::sleep(Duration::from_secs(600)),
            ("chatters-once", _) if is_the_wide_case => println!("loading weights"),
            ("floods-its-log", _) if self.cases_seen == 1 => eprintln!("{}", "noise\n".repeat(200_000)),
            ("declines-everything", _) => return Reply::unsupported("op", "not today"),
            (defect, Reply::Result(Answer::BeamSearch(answer))) => {
                defect.split('+').for_each(|part| spoil(part, answer))
            }
            _ => {}
        }
        reply
    }
}

fn spoil(defect: &str, answer: &mut BeamAnswer) {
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
        "noisy" => shift_scores(2e-5),
        _ => {}
    }
}
