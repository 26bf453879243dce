//! The processor or the rows at fault, found by asking smaller requests.

use logitmus::internal::planted;
use logitmus::request::Processor;
use logitmus::{Answer, Backend, Oracle, Reply, Request};
use logitmus_analysis::smaller;
use logitmus_fixtures::Case;
use logitmus_suite::report::{CaseReport, Verdict};
use logitmus_suite::runner::Runner;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_says, logitmus, read, record, write};

/// The oracle, on a request that it has misread.
struct Misreads<F>(F);

impl<F: FnMut(&Request) -> Request> Backend for Misreads<F> {
    fn call(&mut self, request: &Request) -> Reply {
        Oracle::default().call(&self.0(request))
    }
}

/// Its n-grams are one token too short, so it bans too much.
fn short_ngrams() -> impl Backend + Send {
    let misread = |processor: &Processor| match *processor {
        Processor::NoRepeatNgram { size } => Processor::NoRepeatNgram { size: size - 1 },
        _ => processor.clone(),
    };
    Misreads(move |request: &Request| {
        smaller::with_chains(request, |chain| chain.iter().map(misread).collect())
    })
}

fn case(request: &Value) -> Value {
    json!({"id": "process/own", "purpose": "", "rules": ["process.in-order"], "request": request})
}

fn run(engine: impl Backend + Send + 'static, request: &Value) -> CaseReport {
    let case: Case = serde_json::from_value(case(request)).unwrap();
    Runner::greet(engine, None).unwrap().run(&case).report
}

fn rules(report: &CaseReport) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.rule.as_str()).collect()
}

/// A request of each operation that has a chain. Token 0 is the best, and is in the history.
fn with_an_ngram_among_others() -> [Value; 6] {
    let chain = json!([
        {"kind": "no_repeat_ngram", "size": 2},
        {"kind": "bad_words", "sequences": [[3]]},
        {"kind": "logit_bias", "bias": [[0, 0.5]]},
    ]);
    let (row, history) = (json!([3, 1, 2, 0]), json!([0, 1]));
    let model = json!({"vocab_size": 4, "default": row});
    let tree = json!({"prompt": history, "next_token": [-1], "next_sibling": [-1], "draft_tokens": [1]});
    [
        json!({"op": "process", "logits": [row], "histories": [history], "processors": chain}),
        json!({"op": "process", "logits": [row, row], "histories": [history, [2]], "row_processors": [chain, []]}),
        json!({"op": "sample", "logits": [row], "histories": [history], "processors": chain}),
        json!({"op": "generate", "model": model, "prompts": [history], "max_new_tokens": 1, "processors": chain}),
        json!({"op": "verify", "model": model, "trees": [tree], "processors": chain}),
        json!({"op": "beam_search", "model": model, "prompts": [history], "beam_width": 1, "max_new_tokens": 1,
               "processors": chain}),
    ]
}

#[test]
fn the_processor_at_fault_comes_first_in_every_operation() {
    for request in with_an_ngram_among_others() {
        let report = run(short_ngrams(), &request);
        assert_eq!(rules(&report)[0], "process.no-repeat-ngram", "{request}");
        assert!(rules(&report)[1..].iter().all(|rule| !rule.starts_with("process.")), "{report:?}");
        let cause = report.findings[0].cause.as_deref().unwrap();
        assert!(cause.starts_with("it fails with no_repeat_ngram alone, and passes without it"), "{cause}");

        let case: Case = serde_json::from_value(case(&request)).unwrap();
        let before = Runner::greet(short_ngrams(), None).unwrap().run_without_narrowing(&case).report;
        assert_eq!(rules(&report.in_first_release_terms()), rules(&before));
        assert_eq!(json!(report.returned), json!(before.returned));
    }
}

#[test]
fn no_processor_is_blamed_for_a_failure_that_also_needs_the_constraint() {
    let wrong_beside_both = Misreads(|request: &Request| {
        smaller::with_chains(request, |chain| match chain.is_empty() || request.constraint().is_none() {
            true => chain.to_vec(),
            false => vec![Processor::ForbiddenTokens { tokens: vec![0] }],
        })
    });
    let request = json!({
        "op": "generate", "model": {"vocab_size": 4, "default": [3, 1, 2, 0]}, "prompts": [[1]], "eos": [3],
        "max_new_tokens": 1, "constraint": {"kind": "trie", "sequences": [[0], [2]]},
        "processors": [{"kind": "bad_words", "sequences": [[1]]}],
    });
    let report = run(wrong_beside_both, &request);
    assert_eq!(rules(&report), ["sample.greedy"]);
    let cause = report.findings[0].cause.as_deref().unwrap();
    assert!(cause.starts_with("it fails only with both bad_words and the constraint"), "{cause}");
}

#[test]
fn no_processor_is_blamed_for_a_failure_that_needs_two_or_has_gone() {
    let row = json!([[0, 1, 2]]);
    let penalties =
        json!([{"kind": "frequency_penalty", "penalty": 0.25}, {"kind": "presence_penalty", "penalty": 3}]);
    let request = json!({"op": "sample", "logits": row, "histories": [[2]], "processors": penalties});
    assert_eq!(rules(&run(planted("presence-lost-beside-frequency").unwrap(), &request)), ["sample.greedy"]);

    let mut is_first = true;
    let wrong_once =
        Misreads(move |request: &Request| match request.op() != "hello" && std::mem::take(&mut is_first) {
            true => smaller::with_chains(request, |_| Vec::new()),
            false => request.clone(),
        });
    let request = json!({"op": "sample", "logits": row, "histories": [[2]], "processors": [penalties[1]]});
    assert_eq!(rules(&run(wrong_once, &request)), ["sample.greedy"]);
}

#[test]
fn a_processor_that_only_leads_to_another_bug_is_not_blamed() {
    // Without the bias, EOS comes at once.
    let model = json!({"vocab_size": 4, "default": [9, 1, 2, 0]});
    let bias = json!([{"kind": "logit_bias", "bias": [[0, -20]]}]);
    let request = json!({"op": "generate", "model": model, "prompts": [[1]], "eos": [0], "max_new_tokens": 3,
                         "processors": bias});
    assert_eq!(rules(&run(planted("cap-is-one-late").unwrap(), &request))[0], "stop.max-length");

    /// Spoils the second token of each sequence.
    struct SecondStep;
    impl Backend for SecondStep {
        fn call(&mut self, request: &Request) -> Reply {
            let mut reply = Oracle::default().call(request);
            if let Reply::Result(Answer::Generate(answer)) = &mut reply
                && let Some(token) = answer.outputs[0][0].tokens.get_mut(1)
            {
                *token = if *token == 1 { 2 } else { 1 };
            }
            reply
        }
    }
    let report = run(SecondStep, &request);
    assert!(report.breaks("sample.greedy") && !report.breaks("process.logit-bias"), "{report:?}");
}

/// Counts its requests, and takes token 0 where `is_wrong` holds of a row's place and its first logit.
struct Sampler(fn(usize, f32) -> bool, std::sync::mpsc::Sender<()>);

impl Backend for Sampler {
    fn call(&mut self, request: &Request) -> Reply {
        let mut reply = Oracle::default().call(request);
        if let (Request::Sample(sample), Reply::Result(Answer::Sample(answer))) = (request, &mut reply) {
            self.1.send(()).unwrap();
            let rows = answer.tokens.iter_mut().zip(&sample.logits).enumerate();
            rows.filter(|(place, (_, row))| self.0(*place, row[0].0))
                .for_each(|(_, (tokens, _))| tokens[0] = 0);
        }
        reply
    }
}

#[test]
fn a_large_batch_is_halved_until_it_passes_or_one_row_fails() {
    let request = json!({"op": "sample", "logits": Vec::from_iter((0..1000).map(|row| [row, 2000]))});
    let (asked, requests) = std::sync::mpsc::channel();

    let report = run(Sampler(|place, _| place >= 32, asked.clone()), &request);
    assert_eq!(rules(&report), ["batch.independent", "sample.greedy"]);
    assert_eq!(report.findings[0].place, "rows 0 to 61");
    assert_eq!(rules(&report.in_first_release_terms()), ["sample.greedy"]);
    assert_eq!(requests.try_iter().count(), 8);

    let report = run(Sampler(|_, first_logit| first_logit == 999.0, asked), &request);
    assert_eq!((report.verdict, rules(&report)), (Verdict::Fail, vec!["sample.greedy"]));
    assert_eq!(requests.try_iter().count(), 21);
}

#[test]
fn a_file_of_replies_names_the_processor_if_it_has_the_shorter_chains() {
    let folder = TempDir::new().unwrap();
    let cases = json!({"format": 1, "cases": [case(&with_an_ngram_among_others()[2])]});
    write(&folder, "own.json", &cases.to_string());
    let lines = record(&folder, "--fixtures own.json", &mut short_ngrams());
    assert_eq!(read(&folder, "requests.jsonl").lines().count(), 2 + 7);
    let judge = || logitmus(&folder, "judge --fixtures own.json replies.jsonl", 1);
    assert_says(&judge(), &["FAIL process/own   rule process.no-repeat-ngram"]);

    // The first release asked no more than this.
    write(&folder, "replies.jsonl", &lines[..2].join("\n"));
    assert_says(&judge(), &["FAIL process/own   rule sample.", "1 failed, 0 unsupported, 0 errors"]);
}
