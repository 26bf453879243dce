//! What a scripted request cannot reach: strides, logits of every bit pattern, faults and refusals.

use half::{bf16, f16};
use logitmus_common::model::{history_hash, seeded_logit};
use logitmus_cpu::internal::InstructionSet;
use logitmus_cpu::{BeamConfig, BeamStepper, CpuConstraint, Error, Logit, Logits};
use logitmus_oracle::Constraint;
use logitmus_oracle::arithmetic::log_softmax;
use logitmus_oracle::request::{ConstraintSpec, Processor};
use serde_json::json;

use crate::{INSTRUCTION_SETS, profile};

fn trie(vocab: usize, eos: &[u32], sequences: &[&[u32]]) -> CpuConstraint {
    let sequences = sequences.iter().map(|sequence| sequence.to_vec()).collect();
    let compiled = Constraint::compile(&ConstraintSpec::Trie { sequences }, vocab, eos, None);
    CpuConstraint::new(compiled.unwrap()).unwrap()
}

fn step<T: Logit>(stepper: &mut BeamStepper, values: &[T], vocab: usize) {
    stepper.step(&Logits::new(values, stepper.rows(), vocab, vocab).unwrap()).unwrap();
}

/// Asserts that the S of the best token is the oracle's log-probability, to the bit.
fn assert_same_softmax<T: Logit + Copy + Into<f32>>(row: &[T]) {
    let mut expected: Vec<f32> = row.iter().map(|&logit| logit.into()).collect();
    log_softmax(&mut expected);
    let best = expected.iter().copied().fold(f32::NEG_INFINITY, f32::max) + 0.0;
    for &(name, set) in INSTRUCTION_SETS.iter() {
        let config = BeamConfig::new(row.len(), 1, 2);
        let mut stepper = BeamStepper::new(&config, &[vec![0]]).unwrap().with_instruction_set(set);
        step(&mut stepper, row, row.len());
        assert_eq!(stepper.sums()[0].to_bits(), best.to_bits(), "{name}, {} logits", row.len());
        assert_eq!(expected[stepper.tokens()[0] as usize], best, "{name}");
    }
}

#[test]
fn every_weight_is_rounded_as_the_oracle_rounds_it() {
    // With the rest this far below the best, S is so near 0 that one unit of the integer sum changes it.
    for seed in 0..400 {
        let gap = |token: u32| -14.0 - (history_hash(seed, &[token]) >> 8) as f32 / 1_500_000.0;
        let mut row: Vec<f32> = (0..=seed * 7).map(gap).collect();
        row[seed as usize] = 0.0;
        assert_same_softmax(&row);
    }
}

#[test]
fn a_far_logit_weighs_nothing_whatever_the_signs() {
    for best in [-500.0, -0.0, 0.0, 20.0, 99.0, 500.0] {
        for gap in (30..260).step_by(3) {
            assert_same_softmax(&Vec::from_iter(
                (0..128).map(|id| if id == 5 { best } else { best - gap as f32 }),
            ));
        }
    }
}

#[test]
fn every_finite_half_precision_value_is_widened_exactly() {
    for first in (0..=u16::MAX).step_by(64) {
        let row = (first..=first + 63).chain(first..first + 13);
        if f16::from_bits(first).is_finite() {
            assert_same_softmax(&Vec::from_iter(row.clone().map(f16::from_bits)));
        }
        if bf16::from_bits(first).is_finite() {
            assert_same_softmax(&Vec::from_iter(row.map(bf16::from_bits)));
        }
    }
}

#[test]
fn the_arrays_describe_the_live_beams_and_a_reset_starts_afresh() {
    let mut config = BeamConfig::new(4, 3, 5);
    (config.eos, config.constraint) = (vec![3], Some(trie(4, &[3], &[&[1, 2], &[2]])));
    let mut stepper = BeamStepper::new(&config, &[vec![0], vec![0]]).unwrap();
    let logits = [[0.0_f32, 1.0, 2.0, 0.0].repeat(3), [0.0, 2.0, 1.0, 0.0].repeat(3)].concat();
    for _ in 0..2 {
        assert_eq!((stepper.live_counts(), stepper.history(0)), (&[1, 1][..], Some(&[][..])));
        step(&mut stepper, &logits, 4);
        assert_eq!((stepper.tokens(), stepper.parents()), (&[2, 1, 0, 1, 2, 0][..], &[0, 0, 2, 3, 3, 5][..]));
        step(&mut stepper, &logits, 4);
        assert_eq!((stepper.tokens(), stepper.parents()), (&[2, 0, 0, 2, 0, 0][..], &[1, 1, 2, 3, 4, 5][..]));
        assert_eq!(
            (stepper.history(3), stepper.history(4), stepper.history(6)),
            (Some(&[1, 2][..]), None, None)
        );
        assert!(
            stepper.sums()[0].is_finite() && stepper.sums()[1] == f32::NEG_INFINITY && !stepper.is_done()
        );
        step(&mut stepper, &logits, 4);
        let results = stepper.results();
        assert!(stepper.is_done() && results.iter().all(|outputs| outputs.as_ref().unwrap().len() == 2));

        step(&mut stepper, &[f32::NAN; 24], 4);
        assert_eq!((stepper.results(), stepper.steps()), (results, &[3, 3][..]));
        stepper.reset();
    }
}

#[test]
fn strides_positions_and_threads_change_nothing() {
    let (vocab, width, stride) = (9000, 16, 9003);
    let run = |threads, positions: usize, stride: usize| {
        let config = BeamConfig::new(vocab, width, 3);
        let mut stepper =
            BeamStepper::new(&config, &[vec![1], vec![2]]).unwrap().with_threads(threads).unwrap();
        let rows = stepper.rows() * positions;
        while !stepper.is_done() {
            // NaN lies wherever the step must not look.
            let mut values = vec![f32::NAN; (rows - 1) * stride + vocab];
            for (row, history) in (0..stepper.rows()).filter_map(|row| Some((row, stepper.history(row)?))) {
                let (hash, start) = (history_hash(row as u32, history), ((row + 1) * positions - 1) * stride);
                values[start..][..vocab]
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(logit, id)| *logit = seeded_logit(hash, id));
            }
            let logits = Logits::new(&values, rows, vocab, stride).unwrap();
            stepper.step(&logits.last_positions(positions).unwrap()).unwrap();
        }
        stepper.results().into_iter().map(Result::unwrap).collect::<Vec<_>>()
    };
    let plain = run(Some(1), 1, vocab);
    assert_eq!(plain[1].len(), width);
    for (threads, positions) in [(Some(1), 1), (Some(3), 2), (None, 3)] {
        assert_eq!(run(threads, positions, stride), plain);
    }
}

/// Whether `bad` at one token of the second prompt's row ends that prompt's search, and no other.
fn is_fault<T: Logit + Copy + Default>(
    config: &BeamConfig,
    set: InstructionSet,
    token: usize,
    bad: T,
) -> bool {
    let mut values = vec![T::default(); 2 * config.vocab_size];
    values[config.vocab_size + token] = bad;
    let mut stepper = BeamStepper::new(config, &[vec![0], vec![0]]).unwrap().with_instruction_set(set);
    step(&mut stepper, &values, config.vocab_size);
    assert!(stepper.results()[0].is_ok() && stepper.live_counts()[0] == 1);
    stepper.results()[1] == Err(Error::BadLogit { prompt: 1, step: 1 }) && stepper.live_counts()[1] == 0
}

#[test]
fn nan_and_infinity_end_only_their_own_prompt() {
    for &(name, set) in INSTRUCTION_SETS.iter() {
        let config = BeamConfig::new(1100, 1, 3);
        for token in (0..70).chain([1023, 1024, 1095, 1099]) {
            for bad in [f32::NAN, -f32::NAN, f32::INFINITY] {
                assert!(is_fault(&config, set, token, bad), "{name}: {bad} at {token}");
                assert!(is_fault(&config, set, token, f16::from_f32(bad)), "{name}: f16 {bad} at {token}");
                assert!(is_fault(&config, set, token, bf16::from_f32(bad)), "{name}: bf16 {bad} at {token}");
            }
            assert!(!is_fault(&config, set, token, f32::NEG_INFINITY), "{name}");
        }
    }
}

/// A search of width 2 after a step that leaves its second beam far behind, so that its row is first read roughly.
fn with_a_straggler(set: InstructionSet) -> (BeamStepper, Vec<f32>) {
    let config = BeamConfig::new(5000, 2, 3);
    let mut stepper = BeamStepper::new(&config, &[vec![0]]).unwrap().with_instruction_set(set);
    let mut values = vec![f32::NEG_INFINITY; 2 * 5000];
    (values[0], values[1]) = (0.0, -3.0);
    step(&mut stepper, &values, 5000);
    (stepper, vec![0.0; 2 * 5000])
}

#[test]
fn a_row_that_is_read_roughly_loses_no_candidate_and_hides_no_nan() {
    for &(name, set) in INSTRUCTION_SETS.iter() {
        // Its best token passes those of the first beam between these two logits.
        for (logit, parents) in [(3.003, [0, 0]), (3.005, [1, 0])] {
            let (mut stepper, mut values) = with_a_straggler(set);
            values[9000] = logit;
            step(&mut stepper, &values, 5000);
            assert_eq!(stepper.parents(), parents, "{name}");
        }
        for bad in [f32::NAN, -f32::NAN, f32::INFINITY] {
            let (mut stepper, mut values) = with_a_straggler(set);
            values[9000] = bad;
            step(&mut stepper, &values, 5000);
            assert_eq!(stepper.results()[0], Err(Error::BadLogit { prompt: 0, step: 2 }), "{name}");
            // The first beam's candidates, which were already chosen, do not outlive the search.
            stepper.reset();
            values[7] = 40.0;
            step(&mut stepper, &values, 5000);
            assert_eq!(stepper.sums(), [0.0, -40.0], "{name}");
        }
    }
}

#[test]
fn only_masks_before_the_softmax_leave_a_tile_unread() {
    let (mut config, set) = (BeamConfig::new(2048, 1, 3), InstructionSet::default());
    config.constraint = Some(trie(2048, &[], &[&[5, 6]]));
    assert!(is_fault(&config, set, 9, f32::NAN) && is_fault(&config, set, 2000, f32::NAN));
    config.profile = profile(json!({"beam": {"mask_stage": "before_softmax"}}));
    assert!(is_fault(&config, set, 9, f32::NAN) && !is_fault(&config, set, 2000, f32::NAN));
}

#[test]
fn bad_settings_are_refused_by_name() {
    type Change<'a> = &'a dyn Fn(&mut BeamConfig);
    let refusal = |change: Change| {
        let mut config = BeamConfig::new(8, 2, 4);
        change(&mut config);
        BeamStepper::new(&config, &[vec![1]]).unwrap_err().to_string()
    };
    let cases: [(&str, Change); 14] = [
        ("beam_width is 0", &|config| config.beam_width = 0),
        ("over_limit: beam_width", &|config| config.beam_width = usize::MAX),
        ("over_limit: vocab_size", &|config| config.vocab_size = usize::MAX),
        ("over_limit: max_new_tokens", &|config| config.max_new_tokens = usize::MAX),
        ("× vocab_size", &|config| (config.beam_width, config.vocab_size) = (4096, 1 << 20)),
        ("max_new_tokens: must not be", &|config| config.max_new_tokens = 0),
        ("num_return is 3", &|config| config.num_return = Some(3)),
        ("eos[0]", &|config| config.eos = vec![8]),
        ("length_penalty", &|config| config.length_penalty = f64::NAN),
        ("top_k truncates", &|config| config.processors = vec![Processor::TopK { k: 2 }]),
        ("needed by stop_strings", &|config| config.stop_strings = vec!["a".into()]),
        ("vocab_size is 0", &|config| config.vocab_size = 0),
        ("compiled for 9 tokens", &|config| config.constraint = Some(trie(9, &[], &[]))),
        ("EOS ids [7]", &|config| config.constraint = Some(trie(8, &[7], &[]))),
    ];
    for (cause, change) in cases {
        assert!(refusal(change).contains(cause), "{} should name {cause}", refusal(change));
    }
    let start = |prompts: &[Vec<u32>], threads| {
        BeamStepper::new(&BeamConfig::new(8, 2, 4), prompts).and_then(|stepper| stepper.with_threads(threads))
    };
    for (error, cause) in [
        (start(&[], None), "prompts: must not be empty"),
        (start(&[vec![1], vec![]], None), "prompts[1]: must not be empty"),
        (start(&[vec![8]], None), "prompts[0][0]: token 8 is outside"),
        (start(&[vec![1]], Some(0)), "threads is 0"),
        (start(&[vec![1]], Some(1025)), "must be from 1 to 1024"),
    ] {
        let message = error.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn logits_of_the_wrong_shape_are_refused_and_change_nothing() {
    let values = [0.0_f32; 12];
    for (rows, vocab, stride) in [(0, 4, 4), (3, 0, 4), (2, 4, 3), (3, 4, 5), (usize::MAX, 4, usize::MAX)] {
        assert!(Logits::new(&values, rows, vocab, stride).is_err(), "{rows} × {vocab}, {stride} apart");
    }
    let logits = Logits::new(&values, 3, 4, 4).unwrap();
    assert!([0, 2, 4].iter().all(|&positions| logits.last_positions(positions).is_err()));
    let mut stepper = BeamStepper::new(&BeamConfig::new(4, 2, 3), &[vec![1]]).unwrap();
    assert_eq!(stepper.step(&logits).unwrap_err().to_string(), "the logits are 3 × 4, and must be 2 × 4");
    assert_eq!(stepper.steps(), [0]);
}
