//! An engine built for one vocabulary and one width, whose only opening is a logits hook. Its search, in
//! which a finished beam keeps its slot, shares no code with the oracle's.

use logitmus::reply::{BeamAnswer, ObservedRow, ObservedStep, Output};
use logitmus::request::BeamSearch;
use logitmus::{Answer, Backend, Greeting, LogitsVia, ProfileSource, Reply, Request, Token};
use logitmus_common::model::Script;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_says, logitmus, read_json, record};

const VOCAB_SIZE: usize = 8200;
const WIDTH: usize = 2;
const FIELDS: [&str; 6] = ["model", "prompts", "eos", "beam_width", "max_new_tokens", "length_penalty"];

#[derive(Clone, Copy)]
struct Hooked {
    /// The hook gets the tokens that each slot has held, and not its beam's.
    is_stale: bool,
    shows_histories: bool,
}

#[derive(Clone, Default)]
struct Beam {
    tokens: Vec<Token>,
    sum: f64,
}

impl Hooked {
    /// The engine's part.
    fn search(self, request: &BeamSearch, mut hook: impl FnMut(&[Token]) -> Vec<f32>) -> Vec<Beam> {
        let has_ended = |beam: &Beam| beam.tokens.last().is_some_and(|last| request.eos.contains(last));
        let (mut beams, mut buffers) = (vec![Beam::default()], vec![Vec::new(); WIDTH]);
        for _ in 0..request.max_new_tokens {
            let mut claims = Vec::new();
            for (slot, beam) in beams.iter().enumerate() {
                if has_ended(beam) {
                    claims.push((beam.sum, slot, None));
                    continue;
                }
                let logits = hook(if self.is_stale { &buffers[slot] } else { &beam.tokens });
                let top = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
                let finite =
                    || (0..).zip(logits.iter().map(|&it| f64::from(it) - top)).filter(|it| it.1.is_finite());
                let total: f64 = finite().map(|(_, logit)| logit.exp()).sum();
                claims.extend(
                    finite().map(|(token, logit)| (beam.sum + logit - total.ln(), slot, Some(token))),
                );
            }
            // Of equals it takes the last, where the oracle takes the first.
            claims.sort_by(|left, right| left.0.total_cmp(&right.0));
            let winners = claims.into_iter().rev().take(WIDTH).zip(&mut buffers);
            beams = Vec::from_iter(winners.map(|((sum, parent, token), buffer)| {
                buffer.extend(token);
                Beam { tokens: beams[parent].tokens.iter().copied().chain(token).collect(), sum }
            }));
        }
        let score = |beam: &Beam| beam.sum / (beam.tokens.len() as f64).powf(request.length_penalty);
        beams.sort_by(|left, right| score(right).total_cmp(&score(left)));
        beams
    }

    /// The adapter's part.
    fn answer(self, request: &BeamSearch) -> BeamAnswer {
        let (script, mut answer) = (Script::new(&request.model), BeamAnswer::default());
        for prompt in &request.prompts {
            let mut observed = Vec::new();
            let beams = self.search(request, |history| {
                let row = ObservedRow::new(Some(history.to_vec()), None);
                observed.push(ObservedStep::new(history.len() + 1, vec![row]));
                let mut logits = script.logits(&[prompt, history].concat());
                logits.resize(VOCAB_SIZE, f32::NEG_INFINITY);
                logits
            });
            let output = |beam: Beam| Output::new(beam.tokens, Some(beam.sum as f32), None);
            answer.outputs.push(beams.into_iter().map(output).collect());
            if self.shows_histories {
                answer.observed.get_or_insert_default().push(observed);
            }
        }
        answer
    }
}

impl Backend for Hooked {
    fn call(&mut self, request: &Request) -> Reply {
        let Request::BeamSearch(search) = request else {
            let mut greeting = Greeting::new("hooked", "1", &["beam_search"]);
            greeting.profile = Some(ProfileSource::Named("kept-slot".into()));
            greeting.logits_via = Some(LogitsVia::Hook);
            (greeting.limits.vocab_size, greeting.limits.beam_widths) = (Some(VOCAB_SIZE), Some(vec![WIDTH]));
            return Reply::Result(Answer::Hello(greeting));
        };
        assert!(search.beam_width == WIDTH && search.model.vocab_size <= VOCAB_SIZE, "beyond its limits");
        match json!(search).as_object().unwrap().keys().find(|field| !FIELDS.contains(&field.as_str())) {
            Some(field) => Reply::unsupported(field, "the engine has no such parameter"),
            None => search.validate().map(|_| Answer::BeamSearch(self.answer(search))).into(),
        }
    }
}

/// Greets first, so that only what is within the engine's limits is written. Gives the output and the cases.
fn judged(mut engine: Hooked, status: i32) -> (String, Vec<Value>) {
    let folder = TempDir::new().unwrap();
    record(&folder, "--filter tree/root/*", &mut engine);
    let replies = record(&folder, "--greeting replies.jsonl", &mut engine);
    assert!(replies.iter().all(|reply| !reply.contains("beyond its limits")));
    let text = logitmus(&folder, "judge --show-untested --report report.json replies.jsonl", status);
    (text, read_json(&folder, "report.json")["cases"].as_array().unwrap().clone())
}

fn case<'a>(cases: &'a [Value], id: &str) -> &'a Value {
    cases.iter().find(|case| case["id"] == id).unwrap()
}

#[test]
fn a_correct_one_passes_with_the_cache_untested() {
    let (text, cases) = judged(Hooked { is_stale: false, shows_histories: true }, 0);
    assert_says(
        &text,
        &["untested beam.cache-follows-parent: logits enter by a logits processor", " 0 failed", " 0 errors"],
    );
    assert!(cases.iter().filter(|case| case["verdict"] == "pass").count() > 50, "{text}");
    for id in ["parent-switch/both-from-first", "choices/kept-slot-narrows", "choices/kept-slot-overtaken"] {
        assert_eq!(case(&cases, &format!("beam/{id}"))["verdict"], "pass", "{id}");
    }
    assert_eq!(case(&cases, "beam/parent-switch/rotate-up")["verdict"], "unsupported");
}

#[test]
fn stale_histories_are_caught_at_the_step_that_shows_them() {
    let (text, cases) = judged(Hooked { is_stale: true, shows_histories: true }, 1);
    let findings = case(&cases, "beam/parent-switch/both-from-first")["findings"].to_string();
    assert_says(&findings, &["beam.hook-sees-ancestry", "step 3", "[1000, 4000]", "[2000, 4000]"]);
    assert_says(&text, &["repeat: logitmus judge --filter beam/parent-switch/both-from-first replies.jsonl"]);
}

#[test]
fn stale_histories_are_caught_by_the_output_alone() {
    let (_, cases) = judged(Hooked { is_stale: true, shows_histories: false }, 1);
    assert_eq!(case(&cases, "beam/parent-switch/both-from-first")["verdict"], "fail");
    assert_eq!(case(&cases, "beam/parent-switch/swap")["verdict"], "fail");
}

#[test]
fn a_finished_beam_may_lose_a_tie_for_the_last_slot_but_not_to_a_worse_sum() {
    let (folder, filter) = (TempDir::new().unwrap(), "--filter beam/choices/kept-slot-tie");
    let profile = logitmus_fixtures::profiles::shipped("kept-slot").unwrap();
    let lines = record(&folder, filter, &mut logitmus::Oracle::new(profile));
    let mut reply: Value = serde_json::from_str(&lines[1]).unwrap();
    for (third, status) in [(json!([1, 3]), 0), (json!([0, 1, 2]), 0), (json!([1, 1, 2]), 1)] {
        reply["result"] =
            json!({"outputs": [[{"tokens": [0, 0, 0]}, {"tokens": [0, 0, 1]}, {"tokens": third}]]});
        crate::write(&folder, "replies.jsonl", &format!("{}\n{reply}", lines[0]));
        logitmus(&folder, &format!("judge {filter} replies.jsonl"), status);
    }
}
