//! What is said of a server's wrong answers and refusals.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use serde_json::json;
use tempfile::TempDir;

use super::{CAPS, is_marked, run, twisting_one_case};
use crate::mock::{Asked, Mock, response};
use crate::{assert_says, logitmus, write};

#[test]
fn a_failure_that_does_not_come_again_says_so_and_is_repeated_with_the_cases_before_it() {
    let has_failed = AtomicBool::new(false);
    let mock = Mock::start(move |asked, _| {
        (is_marked(asked) && !has_failed.swap(true, SeqCst)).then(|| asked.answer(("Q".into(), "length")))
    });
    let phrases = ["it passed when it was sent again", "--until server/end/cap-of-one/chat ", "1 failed"];
    assert_says(&run(&mock, "", 1).0, &phrases);
}

#[test]
fn the_printed_command_is_that_of_the_draw_that_failed() {
    let mock =
        Mock::start(|asked, _| (asked.body["seed"] == 3).then(|| asked.answer(("Q".into(), "length"))));
    let line = format!("run --url {} --filter server/top-p/cross*", mock.url);
    let text = logitmus(&TempDir::new().unwrap(), &line, 1);
    assert_says(&text, &[r#""seed":3"#, "# number 3 of"]);
}

#[test]
fn a_seed_that_is_ignored_fails_in_the_same_way_each_time() {
    let (folder, seen) = (TempDir::new().unwrap(), AtomicUsize::new(0));
    let mock = Mock::start(move |asked, _| {
        let turn = asked.body.get("seed").map(|_| seen.fetch_add(1, SeqCst))?;
        // Each run of the case goes another way, by a token that the script makes likely.
        let (steps, turn) = (std::cell::Cell::new(0), turn % 5);
        Some(asked.answer(asked.greedy(|row| {
            if steps.replace(steps.get() + 1) == turn {
                let best = row.iter_mut().max_by(|left, right| left.total_cmp(right));
                *best.unwrap() = f32::NEG_INFINITY;
            }
        })))
    });
    let line = format!("run --url {} --filter server/seed/zero/chat-stream --baseline b.toml", mock.url);
    assert_says(&logitmus(&folder, &format!("{line} --write-baseline"), 0), &["rule sample.seed-repeats"]);
    assert_says(&logitmus(&folder, &line, 0), &["All is as b.toml says"]);
}

#[test]
fn lists_of_log_probabilities_must_be_equally_long() {
    let mock = twisting_one_case(|asked, _| {
        let logprobs = json!({"tokens": [], "token_logprobs": [0]});
        let choice = json!({"index": 0, "text": asked.greedy(|_| {}).0, "finish_reason": "length", "logprobs": logprobs});
        response(200, &json!({"choices": [choice]}).to_string())
    });
    let request = json!({"op": "generate", "max_new_tokens": 1, "logprobs": 0, "prompts": [{"say": ["cde", "A", "<eos>"]}]});
    let case = json!({"id": "server/own", "purpose": "", "rules": ["logprobs.entries"], "http": {"ways": ["completions"]}, "generate": {"prompted": request}});
    let folder = TempDir::new().unwrap();
    write(&folder, "case.json", &json!({"format": 1, "cases": [case]}).to_string());
    let text = logitmus(&folder, &format!("run --url {} --fixtures case.json", mock.url), 1);
    assert_says(&text, &["0 in tokens, 1 in token_logprobs"]);
}

#[test]
fn a_refusal_is_unsupported_and_a_baseline_can_hold_an_error() {
    let refusal = json!({"error": {"message": "too small", "param": "max_tokens"}}).to_string();
    let (text, counts) = run(&twisting_one_case(move |_, _| response(400, &refusal)), "", 0);
    assert_says(&text, &["max_tokens: the server refuses it with status 400: too small", "4 unsupported"]);
    assert_eq!(counts, [8, 0]);

    let (folder, seen) = (TempDir::new().unwrap(), AtomicUsize::new(0));
    let failing =
        twisting_one_case(move |_, _| response(500, &format!("task {}", seen.fetch_add(1, SeqCst))));
    let line = format!("run --url {} {CAPS} --baseline b.toml", failing.url);
    logitmus(&folder, &format!("{line} --write-baseline"), 0);
    assert_says(&logitmus(&folder, &line, 0), &["All is as b.toml says"]);
    for shard in 1..=2 {
        logitmus(&folder, &format!("{line} --shard {shard}/2 --report {shard}.json"), 0);
    }
    assert_says(&logitmus(&folder, "merge 1.json 2.json --baseline b.toml", 0), &["All is as b.toml says"]);
}

#[test]
fn a_field_that_is_silently_ignored_fails() {
    let mock = Mock::start(|_, _| None);
    for case in [
        "prompt/echo/completions",
        "logprobs/top-one/chat",
        "usage/at-eos/chat-stream",
        "n/uneven-endings/chat",
    ] {
        let line = format!("run --url {} --filter server/{case}", mock.url);
        assert_says(
            &logitmus(&TempDir::new().unwrap(), &line, 1),
            &[&format!("FAIL server/{case}"), "  curl "],
        );
    }
    let never_streams = Mock::start(|asked, _| {
        let whole = Asked { body: json!({}), ..asked.clone() };
        (asked.body["stream"] == true).then(|| whole.answer(asked.greedy(|_| {})))
    });
    assert_says(&run(&never_streams, "", 1).0, &["expected a stream", "6 passed, 6 failed"]);
}

#[test]
fn an_answer_that_is_wrong_only_beside_others_is_blamed_on_the_batch() {
    let crowd = "--filter server/crowd/early-difference";
    let (seen, meeting) = (AtomicUsize::new(0), Arc::new(Barrier::new(3)));
    // After the first member, three must be under way at once, and then one of them goes wrong.
    let mock = Mock::start(move |asked, _| {
        let is_a_member = asked.prompt().contains("<:K><:K>");
        let meets = is_a_member && (1..=3).contains(&seen.fetch_add(1, SeqCst));
        (meets && meeting.wait().is_leader()).then(|| asked.answer(("KKKK".into(), "stop")))
    });
    let folder = TempDir::new().unwrap();
    let text = logitmus(&folder, &format!("run --url {} {crowd} --concurrency 3", mock.url), 1);
    assert_says(&text, &["rule batch.independent", "right when it is sent alone"]);
    assert_eq!(text.matches("  curl ").count(), 1);
    let alone = logitmus(&folder, &format!("run --url {} {crowd} --concurrency 1", mock.url), 2);
    assert_says(&alone, &["--concurrency is 1"]);
}

#[test]
fn fuzzing_shrinks_a_failure_to_a_case_that_replays() {
    let (folder, mock) = (TempDir::new().unwrap(), Mock::start(|_, _| None));
    let text = logitmus(&folder, &format!("fuzz --url {} --seed 1 --cases 12", mock.url), 1);
    assert_says(&text, &["FAIL server/fuzz/generate-logprobs.entries-logprobs-", "  curl "]);
    let replayed = logitmus(&folder, &format!("run --url {} --fixtures fuzz-failures", mock.url), 1);
    assert_says(&replayed, &["\n0 passed"]);
    let files = std::fs::read_dir(folder.path().join("fuzz-failures")).unwrap().map(|it| it.unwrap().path());
    let cases = files.flat_map(|file| logitmus_fixtures::from_folder(&file).unwrap());
    let smallest =
        cases.filter(|case| case.id.contains("entries-logprobs-")).map(|case| json!(case.request)).next();
    assert_eq!(smallest.unwrap()["max_new_tokens"], 1);
}
