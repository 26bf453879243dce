//! A step or a warm traversal allocates nothing, and a stepper is small beside its logits.
//!
//! The allocator counts for the whole process, so this runs alone, with no harness and none of its threads.

use std::alloc::System;

use half::bf16;
use logitmus_common::model::seeded_logit;
use logitmus_cpu::{BeamConfig, BeamStepper, CpuConstraint, DraftTrees, Logits, NodeStatus, TreeMasker};
use logitmus_oracle::request::Hex;
use logitmus_oracle::{Constraint, Token};
use serde_json::{Value, from_value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn allocations(work: impl FnOnce()) -> usize {
    let region = Region::new(ALLOCATOR);
    work();
    region.change().allocations + region.change().reallocations
}

/// Every kind of rule at once.
fn busy_config(vocab: usize, width: usize, steps: usize, choices: Value) -> BeamConfig {
    let mut config = BeamConfig::new(vocab, width, steps);
    (config.eos, config.min_new_tokens, config.stop_sequences) = (vec![0, 1], 2, vec![vec![2, 3], vec![4]]);
    config.stop_strings = vec!["xyz".into()];
    let spelling =
        |token: usize| Hex(if token < 30 { ["x", "y", "z"][token % 3].into() } else { "w".into() });
    config.vocabulary = Some((0..vocab).map(spelling).collect());
    config.processors = from_value(json!([
        {"kind": "temperature", "value": 0.8}, {"kind": "repetition_penalty", "penalty": 1.2},
        {"kind": "no_repeat_ngram", "size": 2}, {"kind": "bad_words", "sequences": [[5, 6], [7]]},
        {"kind": "logit_bias", "bias": [[0, 9], [2, 12], [3, 12], [4, 8], [5, 12]]},
    ]))
    .unwrap();
    config.profile =
        from_value(json!({"name": "test", "beam": choices, "stop": {"conflict": "constraint_wins"}}))
            .unwrap();
    config
}

fn automaton(config: &BeamConfig) -> CpuConstraint {
    let edges: Vec<_> =
        (2..config.vocab_size).flat_map(|id| [[0, id, id % 2], [1 + id % 50, id, 0]]).collect();
    let spec =
        from_value(json!({"kind": "automaton", "start": 0, "accepting": [0], "edges": edges})).unwrap();
    CpuConstraint::new(Constraint::compile(&spec, config.vocab_size, &config.eos, None).unwrap()).unwrap()
}

/// Runs `searches` whole searches from a new stepper's first step, and gives their steps and allocations.
fn count(config: &BeamConfig, threads: Option<usize>, searches: usize) -> (usize, usize) {
    let mut stepper =
        BeamStepper::new(config, &[vec![8, 9, 8], vec![2]]).unwrap().with_threads(threads).unwrap();
    let values: Vec<f32> =
        (0..stepper.rows() * config.vocab_size).map(|id| seeded_logit(1, id as Token)).collect();
    let logits = Logits::new(&values, stepper.rows(), config.vocab_size, config.vocab_size).unwrap();
    let mut steps = 0;
    let allocations = allocations(|| {
        for _ in 0..searches {
            stepper.reset();
            while !stepper.is_done() {
                stepper.step(&logits).unwrap();
                steps += 1;
            }
        }
    });
    assert!(
        steps >= 3 * searches
            && stepper.results().iter().all(|outputs| !outputs.as_ref().unwrap().is_empty())
    );
    (steps, allocations)
}

fn no_step_allocates(threads: Option<usize>) {
    let profiles = [
        json!({}),
        json!({"mask_stage": "before_softmax", "finishing_ranks": "all", "at_cap": "live_beams"}),
        json!({"candidates": "twice_width_per_beam", "finishing_ranks": "all"}),
        json!({"candidates": "width_per_eos", "finishing_ranks": "all", "stop_test": "never"}),
        json!({"finished_beam": "keeps_slot"}),
    ];
    for choices in profiles {
        let mut config = busy_config(3000, 40, 12, choices.clone());
        assert_eq!(count(&config, threads, 2).1, 0, "{choices}");
        config.constraint = Some(automaton(&config));
        assert_eq!(count(&config, threads, 2).1, 0, "{choices}, constrained");
    }
}

/// A pool whose threads have all started and looked for work, which they allocate for once.
fn settle(broadcast: impl Fn(&(dyn Fn(rayon::BroadcastContext) + Sync))) {
    broadcast(&|_| _ = rayon::yield_now());
}

fn a_step_from_outside_a_pool_allocates_only_in_rayons_queue() {
    settle(|work| _ = rayon::broadcast(work));
    let (steps, allocations) = count(&busy_config(3000, 40, 12, json!({"stop_test": "never"})), None, 11);
    assert!(allocations <= steps.div_ceil(63), "{allocations} allocations in {steps} steps");
}

fn a_stepper_takes_under_a_tenth_of_its_logits() {
    let (vocab, width) = (151_936, 128);
    let mut config = busy_config(vocab, width, 512, json!({}));
    // Stop strings keep the vocabulary's bytes, which are an input as a constraint is.
    (config.stop_strings, config.vocabulary) = (Vec::new(), None);
    let prompt: Vec<Token> = (0..512).collect();
    let region = Region::new(ALLOCATOR);
    let _stepper = BeamStepper::new(&config, &[prompt]).unwrap();
    // All that was ever allocated, whether or not it was freed.
    let (bytes, smallest_logits) = (region.change().bytes_allocated, width * vocab * size_of::<bf16>());
    println!("a stepper of width {width} allocates {bytes} bytes; its logits take {smallest_logits} in bf16");
    assert!((100_000..smallest_logits / 10).contains(&bytes));
}

fn a_warm_masker_allocates_nothing() {
    let vocabulary = Vec::from_iter((0..3000).map(|token| Hex(vec![b'a' + (token % 3) as u8])));
    let grammar = json!({"kind": "grammar", "gbnf": r#"root ::= "a" root? "b""#});
    for spec in
        [json!({"kind": "regex", "pattern": "a+b+"}), json!({"kind": "trie", "sequences": [[0, 1]]}), grammar]
    {
        let constraint =
            Constraint::compile(&from_value(spec).unwrap(), 3000, &[], Some(&vocabulary)).unwrap();
        let mut masker = TreeMasker::new(constraint, Default::default()).unwrap();
        let (root_states, mut masks) = (&[masker.start()], vec![0; 4 * 94]);
        let (next_token, next_sibling) = (&[1, 2, -1, -1], &[-1, 3, -1, -1]);
        let batch = DraftTrees { next_token, next_sibling, draft_tokens: &[0, 0, 1, 2], root_states };
        let mut traverse = || allocations(|| masker.write_masks(&batch, &mut masks, 94).unwrap());
        assert_ne!(traverse(), 0);
        assert_eq!(traverse(), 0);
        assert_eq!(masker.statuses()[2..], [NodeStatus::Live, NodeStatus::Rejected]);
    }
}

fn main() {
    // nextest asks each binary for its tests, and then for its ignored ones.
    let is_given = |flag: &str| std::env::args().any(|word| word == flag);
    if is_given("--ignored") {
        return;
    }
    if is_given("--list") {
        return println!("memory: test");
    }
    assert_eq!(allocations(|| drop(std::hint::black_box(vec![0_u8]))), 1);
    a_stepper_takes_under_a_tenth_of_its_logits();
    a_warm_masker_allocates_nothing();
    no_step_allocates(Some(1));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    settle(|work| _ = pool.broadcast(work));
    pool.install(|| no_step_allocates(None));
    a_step_from_outside_a_pool_allocates_only_in_rayons_queue();
}
