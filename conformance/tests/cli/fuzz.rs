//! `logitmus fuzz`. Every run has a seed and a count, so none depends on the machine's speed.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use logitmus::Request;
use serde_json::Value;

use crate::{AS_ADAPTER, Desk, Ran};

crate::tests![
    the_built_in_backends_come_out_clean,
    the_oracle_comes_out_clean_under_every_profile,
    a_stale_history_is_found_shrunk_and_replayed,
    lawful_variants_are_not_accused,
    a_seed_and_a_count_repeat_a_run,
    one_fault_does_not_hide_another,
    a_broken_relation_is_replayed,
    a_relation_that_does_not_apply_is_no_pass,
    crashes_are_survived_and_shrunk,
    requests_keep_to_the_greeting_and_to_what_the_engine_takes,
    files_that_were_there_stay_as_they_are,
    a_fuzzer_that_judged_nothing_is_no_success,
    an_interrupt_keeps_what_was_found,
];

const FAILURES: &str = "fuzz-failures";
const BEAMS: [&str; 2] = ["--op", "beam_search"];

fn fake(defect: &str) -> [String; 4] {
    let this_binary = std::env::current_exe().unwrap();
    ["--", this_binary.to_str().unwrap(), AS_ADAPTER, defect].map(String::from)
}

impl Desk {
    fn fuzz(&self, seed: u32, cases: u32, words: &[&str]) -> Ran {
        self.logitmus(
            &[&["fuzz", "--seed", &seed.to_string(), "--cases", &cases.to_string()], words].concat(),
        )
    }

    fn fuzz_fake(&self, defect: &str, seed: u32, cases: u32, words: &[&str]) -> Ran {
        self.fuzz(seed, cases, &[words, &fake(defect).each_ref().map(String::as_str)].concat())
    }

    fn fuzz_planted(&self, name: &str, seed: u32, cases: u32) -> Ran {
        self.fuzz(seed, cases, &["--", env!("CARGO_BIN_EXE_logitmus"), "serve", "--planted", name])
    }

    /// The name and the case of each file that was written.
    fn failures(&self) -> Vec<(String, Value)> {
        let entries = std::fs::read_dir(self.0.path().join(FAILURES)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        let case = |name: &str| {
            serde_json::from_str::<Value>(&self.read(&format!("{FAILURES}/{name}"))).unwrap()["cases"][0]
                .clone()
        };
        names.into_iter().map(|name| (name.clone(), case(&name))).collect()
    }

    /// Runs each command that a fuzzer printed for one failure, which must print that failure again.
    #[track_caller]
    fn assert_replays(&self, fuzzed: &Ran) {
        let is_failure = |block: &&str| block.starts_with("FAIL") || block.starts_with("ERROR");
        let blocks = Vec::from_iter(fuzzed.text.split("\n\n").filter(is_failure));
        assert_eq!(blocks.len(), self.failures().len(), "{}", fuzzed.text);
        for block in blocks {
            let words = shlex::split(block.split_once("repeat: logitmus ").unwrap().1).unwrap();
            self.logitmus(&Vec::from_iter(words.iter().map(String::as_str))).assert(1, &[block]);
        }
    }
}

impl Ran {
    /// One operation's judged, failed, errors, dropped and unsupported.
    fn tally(&self, op: &str) -> [u32; 5] {
        let line = self.text.lines().find_map(|line| line.strip_prefix(&format!("{op} "))).expect(&self.text);
        let counts = line.split_whitespace().map_while(|word| word.parse().ok());
        Vec::from_iter(counts).try_into().unwrap()
    }
}

fn the_built_in_backends_come_out_clean(desk: &Desk) {
    let relations = ["alone and batched", "relabelled tokens", "a constant added", "speculative and plain"];
    for (backend, cases) in [("oracle", 330), ("cuda-emulator", 220)] {
        let ran = desk.fuzz(1, cases, &["--backend", backend]);
        ran.assert(0, &[&relations[..], &["with seed 1", ", 0 distinct failures"]].concat());
        for op in Request::OPS {
            assert!(ran.tally(op)[0] >= cases / 11 / 2, "few of {op} were judged:\n{}", ran.text);
        }
        // These have no ties, so a request could be dropped only for being invalid.
        assert_eq!(["draft_tree", "matcher", "apply_mask"].map(|op| ran.tally(op)[3]), [0; 3]);
        assert!(ran.tally("beam_search")[3] > 0, "nothing was near a tie:\n{}", ran.text);
    }
    assert!(!desk.0.path().join(FAILURES).exists());
}

fn the_oracle_comes_out_clean_under_every_profile(desk: &Desk) {
    let profiles =
        ["transformers", "ctranslate2", "vllm", "onnxruntime-genai", "kept-slot", "xgrammar", "llguidance"];
    for (seed, profile) in (2..).zip(profiles) {
        desk.fuzz(seed, 55, &["--backend", "oracle", "--profile", profile]).assert(0, &[profile]);
    }
}

fn a_stale_history_is_found_shrunk_and_replayed(_: &Desk) {
    for seed in 1..=3 {
        let desk = Desk::new();
        let ran = desk.fuzz_planted("beam-callback-slot-history", seed, 40);
        ran.assert(1, &["rule beam.hook-sees-ancestry", "the slot's previous beam, plus the new token"]);
        desk.assert_replays(&ran);
        let is_small = |(_, case): &(String, Value)| {
            let request = &case["request"];
            request["beam_width"] == 2
                && request["max_new_tokens"] == 3
                && request["model"]["vocab_size"].as_u64() <= Some(4)
        };
        assert!(desk.failures().iter().any(is_small), "{:?}", desk.failures());
        desk.judge("none", &["--fixtures", FAILURES]).assert(0, &["0 failed, 0 unsupported"]);
    }
}

fn lawful_variants_are_not_accused(desk: &Desk) {
    let variants =
        ["lawful-bf16", "lawful-bf16-logits-in-disorder", "lawful-closed", "lawful-unusual-choices"];
    for (seed, variant) in (1..).zip(variants) {
        desk.fuzz_planted(variant, seed, 110).assert(0, &["relabelled tokens"]);
    }
}

fn a_seed_and_a_count_repeat_a_run(desk: &Desk) {
    let first = desk.fuzz_fake("stale-hook", 7, 60, &BEAMS);
    let files = desk.failures();
    let words = shlex::split(first.text.split_once("repeat this run: logitmus ").unwrap().1).unwrap();
    let again = desk.logitmus(&Vec::from_iter(words.iter().map(String::as_str)));
    assert_eq!((again.tally("beam_search"), desk.failures()), (first.tally("beam_search"), files));
    assert_ne!(desk.fuzz_fake("stale-hook", 8, 60, &BEAMS).tally("beam_search"), first.tally("beam_search"));
}

fn one_fault_does_not_hide_another(desk: &Desk) {
    // Both defects break the rule on scores, each under a feature of its own.
    let ran = desk.fuzz_fake("stale-hook+scores-by-feature", 1, 150, &BEAMS);
    ran.assert(1, &["hook-sees-ancestry", "score-is-frozen-length_penalty-", "score-is-frozen-trie-"]);
    desk.judge("stale-hook+scores-by-feature", &["--fixtures", FAILURES]).assert(1, &["\n0 passed"]);
}

fn a_broken_relation_is_replayed(desk: &Desk) {
    let ran = desk.fuzz_fake("overflows", 1, 120, &BEAMS);
    ran.assert(1, &["rule relation.shifted", "when 100 is added to some rows"]);
    desk.assert_replays(&ran);
    assert!(desk.failures().iter().any(|(_, case)| case["relation"]["shifted"]["constant"] == 100.0));
    desk.judge("none", &["--fixtures", FAILURES]).assert(0, &["0 failed, 0 unsupported"]);
}

fn a_relation_that_does_not_apply_is_no_pass(desk: &Desk) {
    let shifted = serde_json::json!({"shifted": {"constant": -8}});
    let penalty = serde_json::json!([{"kind": "repetition_penalty", "penalty": 4}]);
    for (logits, processors, verdict) in [
        ([3, 1], &Value::Array(vec![]), "pass"),
        ([3, 1], &penalty, "unsupported"),
        ([1, 1], &Value::Array(vec![]), "unsupported"),
    ] {
        let request = serde_json::json!({"op": "sample", "logits": [logits], "histories": [[0]], "processors": processors});
        let case = serde_json::json!({
            "id": "sample/x", "purpose": "", "rules": ["sample.greedy"], "request": request, "relation": shifted,
        });
        desk.write("case.json", &serde_json::json!({"format": 1, "cases": [case]}).to_string());
        desk.judge("none", &["--fixtures", "case.json", "--report", "report.json"]);
        assert_eq!(desk.reported()[0]["verdict"], verdict, "{request}");
    }
}

fn crashes_are_survived_and_shrunk(desk: &Desk) {
    let ran = desk.fuzz_fake("crashes-on-constraints", 1, 30, &BEAMS);
    ran.assert(1, &["ERROR beam/fuzz/", "ended without a reply (exit status: 3)"]);
    let [judged, _, errors, ..] = ran.tally("beam_search");
    assert!(judged > 5 && errors > 2, "{}", ran.text);
    desk.assert_replays(&ran);
    assert!(desk.failures().iter().all(|(_, case)| case["request"]["max_new_tokens"] == 1));
}

fn requests_keep_to_the_greeting_and_to_what_the_engine_takes(desk: &Desk) {
    let limited = desk.fuzz_fake("tiny-limits", 1, 110, &[]);
    limited.assert(0, &[]);
    for op in ["beam_search", "generate", "process", "sample", "apply_mask"] {
        assert_eq!(limited.tally(op)[4], 0, "{}", limited.text);
    }
    // One in three of the searches that are drawn has a constraint.
    let picky = desk.fuzz_fake("declines-constraints", 1, 400, &BEAMS);
    picky.assert(0, &["lacks after, automaton, grammar, json_schema, regex, trie\n"]);
    assert!(picky.tally("beam_search")[4] < 25, "{}", picky.text);
}

fn files_that_were_there_stay_as_they_are(desk: &Desk) {
    desk.fuzz_fake("low-scores", 1, 5, &BEAMS).assert(1, &[]);
    let paths = Vec::from_iter(desk.failures().iter().map(|(name, _)| format!("{FAILURES}/{name}")));
    let edited = |path: &String| desk.read(path).replace("Fuzzing found", "I found");
    let texts = Vec::from_iter(paths.iter().map(edited));
    paths.iter().zip(&texts).for_each(|(path, text)| desk.write(path, text));

    desk.fuzz_fake("low-scores", 1, 5, &BEAMS).assert(1, &[]);
    assert_eq!(Vec::from_iter(paths.iter().map(|path| desk.read(path))), texts);
    assert_eq!(desk.failures().len(), 2 * paths.len());
    desk.judge("low-scores", &["--fixtures", FAILURES]).assert(1, &["\n0 passed"]);

    desk.write("taken", "");
    desk.fuzz_fake("none", 1, 5, &["--out", "taken/below"]).assert(2, &["cannot write in taken/below"]);
}

fn a_fuzzer_that_judged_nothing_is_no_success(desk: &Desk) {
    desk.fuzz_fake("declines-everything", 1, 30, &[]).assert(2, &["nothing was judged"]);
    desk.fuzz_fake("no-trees", 1, 30, &["--op", "draft_tree"]).assert(2, &["does not drive draft_tree"]);
    desk.fuzz(1, 0, &["--backend", "oracle"]).assert(2, &["--cases"]);
    desk.fuzz(1, 5, &["--op", "beams"]).assert(2, &["beam_search"]);
}

fn an_interrupt_keeps_what_was_found(desk: &Desk) {
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process};
        let mut command = Command::new(env!("CARGO_BIN_EXE_logitmus"));
        command
            .args(["fuzz", "--seed", "1", "--cases", "100000"])
            .args(fake("stale-hook"))
            .current_dir(&desk.0);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        while !text.contains(": wrote ") {
            assert!(output.read_line(&mut text).unwrap() > 0, "{text}");
        }
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        output.read_to_string(&mut text).unwrap();
        let ran = Ran { status: child.wait().unwrap().code().unwrap(), text };
        ran.assert(2, &["rule beam.hook-sees-ancestry", "repeat this run"]);
        desk.judge("stale-hook", &["--fixtures", FAILURES]).assert(1, &["\n0 passed"]);
    }
}
