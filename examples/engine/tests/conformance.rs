use logitmus_suite::libtest_mimic::{Arguments, run};
use logitmus_suite::reply::LogitsAnswer;
use logitmus_suite::request::{ApplyMask, Logits};
use logitmus_suite::{Answer, Backend, Greeting, Real, Reply, Request};

struct MyEngine;

impl Backend for MyEngine {
    fn call(&mut self, request: &Request) -> Reply {
        match request {
            // The handshake: the engine's name, its version, and the operations that it answers.
            Request::Hello(_) => {
                let version = env!("CARGO_PKG_VERSION");
                Reply::Result(Answer::Hello(Greeting::new("my-engine", version, &["apply_mask"])))
            }
            Request::ApplyMask(request) => apply_mask(request),
            other => Reply::unsupported("op", format!("the engine has no {}", other.op())),
        }
    }
}

/// Only translates between the request and the engine's own function.
fn apply_mask(request: &ApplyMask) -> Reply {
    if let Err(refusal) = request.validate() {
        // The engine never saw this request, so it gets no credit for refusing it.
        return Reply::unsupported("request", refusal.message);
    }
    let mut rows: Vec<Vec<f32>> =
        request.logits.iter().map(|row| row.iter().map(|it| it.0).collect()).collect();
    for row in request.masked_rows() {
        let (columns, words) = (request.view_columns(), request.view_words());
        my_engine::apply_mask(&mut rows[row][..columns], &request.masks[row][..words]);
    }
    let rows = rows.into_iter().map(|row| row.into_iter().map(Real).collect()).collect();
    Reply::Result(Answer::ApplyMask(LogitsAnswer::new(Logits::Rows(rows))))
}

fn main() {
    let trials = logitmus_suite::trials_with_baseline("my-engine", "tests/known.toml", || Ok(MyEngine));
    run(&Arguments::from_args(), trials).exit();
}
