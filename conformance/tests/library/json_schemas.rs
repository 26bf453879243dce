//! The judge's bounds under a JSON Schema, on replies that are written out.

use logitmus_fixtures::generate::Recipe;
use logitmus_instances::Schema;
use logitmus_oracle::Oracle;
use logitmus_protocol::{Greeting, Profile, Reply, Request, bitmask, json};
use logitmus_suite::judge::{Judge, Judgement};
use serde_json::{Value, json};

const WORDS: [&str; 8] = ["[", "]", "1", "2", ",", " ", "x", ""];

fn tokens(words: &str) -> Vec<u32> {
    let token = |letter: char| WORDS.iter().position(|it| *it == letter.to_string()).unwrap_or(7) as u32;
    words.chars().map(token).collect()
}

/// `$` is EOS.
fn mask(words: &str) -> Vec<u32> {
    bitmask::from_tokens(WORDS.len(), tokens(words))
}

/// A list of at most one digit.
fn request(mut fields: Value) -> Request {
    let schema = json!({"type": "array", "items": {"enum": [1, 2]}, "maxItems": 1});
    fields["constraint"] = json!({"kind": "json_schema", "schema": schema});
    (fields["eos"], fields["vocabulary"]) = (json!([7]), json!(WORDS.map(hex::encode)));
    json::convert(&fields).unwrap()
}

/// The first rule that is broken, or the verdict.
fn verdict(request: &Request, reply: Reply) -> String {
    let greeting = Greeting::new("written", "1", Request::OPS);
    match (Judge { greeting, profile: Profile::default(), is_bit_exact: false }).judge(request, false, &reply)
    {
        Judgement::Examined(exam) => exam.findings.first().map_or("pass".into(), |it| it.rule.clone()),
        Judgement::Unsupported(_) => "unsupported".into(),
        Judgement::Error(_) => "error".into(),
    }
}

/// Each step is a token, whether it was accepted, and the mask after it.
fn of_matcher(first: &str, steps: &[(char, usize, &str)]) -> String {
    let script = Vec::from_iter(steps.iter().map(|it| json!({"accept": tokens(&it.0.to_string())})));
    let steps = Vec::from_iter(steps.iter().map(|it| json!({"accepted": it.1, "mask": mask(it.2)})));
    let answer = json::convert(&json!({"mask": mask(first), "steps": steps})).unwrap();
    let request = request(json!({"op": "matcher", "vocab_size": 8, "script": script}));
    verdict(&request, Reply::Result(logitmus_protocol::Answer::Matcher(answer)))
}

#[test]
fn masks_lie_between_the_plain_and_the_valid() {
    assert_eq!(of_matcher("[", &[('[', 1, "12]"), ('1', 1, "]"), (']', 1, "$")]), "pass");
    assert_eq!(of_matcher("[ ", &[('[', 1, "12] "), ('1', 1, "] "), (']', 1, "$ ")]), "pass");
    assert_eq!(of_matcher("[", &[('[', 1, "12]"), ('1', 1, "]$")]), "schema.finished-is-valid");
    let two_items = [('[', 1, "1"), ('1', 1, ","), (',', 1, "2"), ('2', 1, "]"), (']', 1, "$")];
    assert_eq!(of_matcher("[", &two_items), "schema.finished-is-valid");
    assert_eq!(of_matcher("[", &[('[', 1, "12"), (']', 0, "12")]), "schema.plain-is-possible");
    assert_eq!(of_matcher("[", &[('[', 1, "12]"), (']', 1, " ")]), "schema.plain-is-possible");
    assert_eq!(of_matcher("[", &[('[', 1, "12]x")]), "schema.no-dead-end");
}

#[test]
fn a_script_goes_on_after_it_rolls_back_a_token_that_the_engine_refused() {
    let judged = |offered: &str, last_mask: &str| {
        let script =
            json!([{"accept": tokens(offered)}, {"rollback": offered.len()}, {"accept": tokens("[")}]);
        let refused = json!({"accepted": 0, "mask": mask("[")});
        let steps = json!([refused, {"mask": mask("[")}, {"accepted": 1, "mask": mask(last_mask)}]);
        let answer = json::convert(&json!({"mask": mask("["), "steps": steps})).unwrap();
        let request = request(json!({"op": "matcher", "vocab_size": 8, "script": script}));
        verdict(&request, Reply::Result(logitmus_protocol::Answer::Matcher(answer)))
    };
    assert_eq!(judged(" [", "12]"), "pass");
    assert_eq!(judged(" [", "12]$"), "schema.finished-is-valid");
}

#[test]
fn a_matcher_accepts_what_it_allows() {
    assert_eq!(of_matcher("[ ", &[(' ', 0, "[ ")]), "mask.accept");
    assert_eq!(of_matcher("[", &[(' ', 1, "[")]), "mask.accept");
}

#[test]
fn an_engine_that_requires_white_space_is_not_failed() {
    assert_eq!(of_matcher("[", &[('[', 1, " "), (']', 0, " ")]), "unsupported");
    assert_eq!(of_generation("[ 1]$", without_a_liking_for_space()), "unsupported");
}

#[test]
fn nor_is_it_passed_for_refusing_an_invalid_text() {
    assert_eq!(of_matcher("[", &[('[', 1, " "), ('x', 0, " ")]), "unsupported");
}

fn without_a_liking_for_space() -> Value {
    json!({"model": {"vocab_size": 8, "default": [1, 2, 3, 0.5, 4, 0, 0, 5]}})
}

/// The verdict on an engine that takes `8` under `maximum: 7`, and then allows these bytes.
fn after_a_digit_too_high(bytes: &[u8]) -> String {
    let recipe = json!({"instance": {"schema": {"type": "integer", "maximum": 7}, "text": "8"}});
    let case = json!({"id": "schema/own/breaks", "purpose": "", "rules": [], "generate": recipe});
    let request = json::convert::<logitmus_fixtures::Case>(&case).unwrap().request().into_owned();
    let mask = |bytes: &[u8]| bitmask::from_tokens(257, bytes.iter().map(|&byte| u32::from(byte)));
    let answer = json!({"mask": mask(b"012345678"), "steps": [{"accepted": 1, "mask": mask(bytes)}]});
    verdict(&request, Reply::Result(logitmus_protocol::Answer::Matcher(json::convert(&answer).unwrap())))
}

#[test]
fn a_text_that_nothing_can_mend_is_a_dead_end() {
    assert_eq!(after_a_digit_too_high(b""), "schema.no-dead-end");
    assert_eq!(after_a_digit_too_high(b" \n"), "schema.no-dead-end");
    // 8e-1 is a way on, as far as its masks show.
    assert_eq!(after_a_digit_too_high(b" e"), "pass");
}

#[test]
fn a_refused_schema_is_unsupported() {
    let request = request(json!({"op": "matcher", "vocab_size": 8, "script": []}));
    let refusal = json::convert(&json!({"code": "engine_refused", "message": "maxItems"})).unwrap();
    assert_eq!(verdict(&request, Reply::Rejected(refusal)), "unsupported");
}

/// The model prefers a space after `[`, then `1`, then a comma, and `2` least.
fn of_generation(text: &str, more: Value) -> String {
    let rows = [json!({"history": [6, 0], "logits": [0, 1, 4, 0.5, 0, 5, 0, 0]})];
    let model = json!({"vocab_size": 8, "rows": rows, "default": [1, 2, 3, 0.5, 4, 0, 0, 5]});
    let mut fields = json!({"op": "generate", "model": model, "prompts": [[6]], "max_new_tokens": 8});
    fields.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    let answer = json::convert(&json!({"outputs": [[{"tokens": tokens(text), "finish": "eos"}]]})).unwrap();
    verdict(&request(fields), Reply::Result(logitmus_protocol::Answer::Generate(answer)))
}

#[test]
fn a_generation_may_take_another_spelling_but_not_a_worse_one() {
    assert_eq!(of_generation("[1]$", json!({})), "pass");
    assert_eq!(of_generation("[ 1]$", json!({})), "pass");
    assert_eq!(of_generation("[2]$", json!({})), "schema.plain-is-possible");
    assert_eq!(of_generation("[1,1]$", json!({})), "schema.finished-is-valid");
    assert_eq!(of_generation("[1$", json!({})), "schema.finished-is-valid");
    assert_eq!(of_generation("[ 1]$", json!({"max_new_tokens": 4})), "stop.max-length");
    assert_eq!(of_generation("[ 1]$", json!({"random": {"seed": 1}})), "unsupported");
}

/// Otherwise a case would pass without a look at what it is for.
#[test]
fn each_instance_of_our_cases_is_what_its_id_says() {
    let (mut count, mut wrong) = (0, Vec::new());
    for case in logitmus_fixtures::embedded().unwrap() {
        let Some(Recipe::Instance(recipe)) = &case.generate else { continue };
        let (schema, text) = (Schema::new(&recipe.schema).unwrap(), recipe.text.as_bytes());
        let holds =
            if case.id.contains("/valid-") { schema.is_plain(text) } else { schema.check(text).is_err() };
        wrong.extend((!holds).then(|| case.id.clone()));
        count += usize::from(Oracle::default().answer(&case.request()).is_ok());
    }
    assert!(wrong.is_empty(), "{wrong:?}");
    assert!(count > 150, "the oracle enforces the schemas of only {count} cases");
}
