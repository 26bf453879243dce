//! The built-in backends against answers that real engines gave, compared without the judge.

use std::path::Path;

use logitmus::internal::Builtin;
use logitmus::profile::EosInOutput;
use logitmus::reply::{Finish, Output};
use logitmus::{Answer, Real, Reply};
use logitmus_fixtures::profiles;
use logitmus_protocol::wire::{parse_answer, parse_request};
use serde_json::Value;

fn is_near(ours: Real, theirs: Real) -> bool {
    ours == theirs || (ours.0 - theirs.0).abs() <= 1e-4 * ours.0.abs().min(theirs.0.abs()).max(1.0)
}

fn pairwise<T>(ours: &[T], theirs: &[T], agree: impl Fn(&T, &T) -> bool) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| agree(ours, theirs))
}

/// Built-in backends keep an EOS also where the engine drops it.
fn reproduces(ours: &Answer, theirs: &Answer, drops_eos: bool) -> bool {
    let same_output = |ours: &Output, theirs: &Output| {
        let kept = ours.tokens.len() - usize::from(drops_eos && ours.finish == Some(Finish::Eos));
        ours.tokens[..kept] == theirs.tokens
            && theirs.score.is_none_or(|score| is_near(ours.score.unwrap(), score))
    };
    match (ours, theirs) {
        (Answer::BeamSearch(ours), Answer::BeamSearch(theirs)) => {
            pairwise(&ours.outputs, &theirs.outputs, |ours, theirs| pairwise(ours, theirs, same_output))
        }
        (Answer::DraftTree(ours), Answer::DraftTree(theirs)) => {
            let is_blank = |row: &Option<Vec<u32>>| row.iter().flatten().all(|&word| word == 0);
            ours.mask_after == theirs.mask_after
                && pairwise(&ours.masks, &theirs.masks, |ours, theirs| {
                    ours == theirs || (theirs.is_none() && is_blank(ours))
                })
        }
        (Answer::Process(ours), Answer::Process(theirs)) => {
            let (ours, theirs) = (ours.logits.batch().concat(), theirs.logits.batch().concat());
            pairwise(&ours, &theirs, |ours, theirs| {
                pairwise(ours, theirs, |ours, theirs| is_near(*ours, *theirs))
            })
        }
        _ => false,
    }
}

/// How many lines of a file a backend reproduces. It must decline all the others.
fn reproduced(builtin: Builtin, file: &str, profile: &str) -> usize {
    let profile = profiles::shipped(profile).unwrap();
    let drops_eos = profile.stop.eos_in_output == EosInOutput::Dropped;
    let mut backend = builtin.open(profile, Default::default()).unwrap();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../fixtures/recorded/{file}.jsonl"));
    let is_reproduced = |line: &&str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let (id, request) = parse_request(record["request"].to_string().as_bytes());
        let request = request.unwrap();
        let theirs = parse_answer(&record["result"], &request).unwrap();
        match backend.call(&request) {
            Reply::Unsupported { .. } => false,
            Reply::Result(ours) if reproduces(&ours, &theirs, drops_eos) => true,
            other => panic!("{id} on {builtin:?}: {other:?}\nrecorded: {theirs:?}"),
        }
    };
    std::fs::read_to_string(path).unwrap().lines().filter(is_reproduced).count()
}

/// Each file, its profile, its lines, and how many of them the kernels take.
const FILES: [(&str, &str, usize, usize); 7] = [
    ("beam-transformers", "reference", 120, 120),
    ("beam-ctranslate2", "ctranslate2", 60, 60),
    ("beam-onnxruntime-genai", "onnxruntime-genai", 60, 60),
    ("beam-vllm", "vllm", 60, 0),
    ("tree-xgrammar", "reference", 100, 100),
    ("text-xgrammar", "reference", 42, 42),
    ("process-transformers", "reference", 80, 80),
];

#[test]
fn the_oracle_reproduces_every_recorded_answer() {
    for (file, profile, lines, _) in FILES {
        assert_eq!(reproduced(Builtin::Oracle, file, profile), lines, "{file}");
    }
}

#[test]
fn the_emulated_kernels_reproduce_all_but_the_cut_for_each_beam() {
    for (file, profile, _, lines) in FILES {
        assert_eq!(reproduced(Builtin::CudaEmulator, file, profile), lines, "{file}");
    }
}
