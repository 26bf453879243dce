//! The step interfaces that use no beams, given data that no host has checked.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test owns the buffers it passes")]

mod common;

use common::{CHECKED, counted, device};
use logitmus_cuda::RowFault::{BadDraw, BadHistory, BadLogit, BadTree, NothingAllowed};
use logitmus_cuda::{
    Bitmasks, Buffer, Device, DeviceConstraint, DevicePtr, DraftTrees, Dtype, Error, GenerateConfig,
    Generator, Histories, Logits, MaskApplier, Matchers, Plain, Sampler, SamplerConfig, Stream, Verifier,
    VerifyConfig,
};
use logitmus_oracle::Constraint;
use logitmus_oracle::reply::{Accepted, Finish, Output};
use logitmus_oracle::request::{ConstraintSpec, Processor};

const STREAM: Stream = Stream::DEFAULT;
const BANNED: f32 = f32::NEG_INFINITY;
/// Token 1 is the best.
const SOUND: [f32; 3] = [1.0, 4.0, 3.0];
const NOT_A_NUMBER: [f32; 3] = [1.0, f32::NAN, 3.0];

fn upload(device: &Device, rows: &[[f32; 3]]) -> (Buffer<[f32; 3]>, Logits) {
    let buffer = device.upload(rows).unwrap();
    let logits = Logits::new(buffer.ptr().address(), Dtype::F32, rows.len(), 3, 3).unwrap();
    (buffer, logits)
}

fn read<T: Plain>(device: &Device, array: DevicePtr<T>, len: usize) -> Vec<T> {
    unsafe { device.download(array, len, STREAM) }.unwrap()
}

/// One tree's arrays in each member of `trees`, and its root's state.
fn forest<const NODES: usize>(
    device: &Device,
    trees: &[[[i64; NODES]; 3]],
) -> (impl Sized + use<NODES>, DraftTrees) {
    let arrays = [0, 1, 2]
        .map(|array| device.upload(&Vec::from_iter(trees.iter().flat_map(|tree| tree[array]))).unwrap());
    let states = device.upload(&vec![DeviceConstraint::START; trees.len()]).unwrap();
    let [next_token, next_sibling, draft_tokens] = arrays.each_ref().map(Buffer::ptr);
    let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states: states.ptr() };
    ((arrays, states), batch)
}

#[test]
fn a_bad_row_is_reported_and_costs_only_itself() {
    let device = device(CHECKED);
    let rows = [SOUND, [BANNED; 3], NOT_A_NUMBER, [f32::INFINITY; 3], SOUND, SOUND, SOUND];
    let (buffer, logits) = upload(&device, &rows);
    let (seen, lengths) = (
        device.upload(&[1, 1, 1, 1, 3, 1, 1]).unwrap(),
        device.upload(&[1, 1, 1, 1, 1, u32::MAX, 1]).unwrap(),
    );
    let histories = Histories::new(seen.ptr(), lengths.ptr(), 1);
    let mut config = SamplerConfig::new(rows.len(), 3);
    config.processors = vec![Processor::RepetitionPenalty { penalty: 2.0 }, Processor::TopK { k: 1 }];
    let mut sampler = Sampler::new(&device, &config).unwrap();
    let mut faults = [
        None,
        Some(NothingAllowed),
        Some(BadLogit),
        Some(BadLogit),
        Some(BadHistory),
        Some(BadHistory),
        Some(BadDraw),
    ];

    let draws = device.upload(&[&[0.0; 18][..], &[1.0, f64::NAN, 0.5]].concat()).unwrap();
    let tokens = device.allocate(21).unwrap();
    counted(&device, 1, || unsafe {
        sampler.sample(&logits, &histories, Some(draws.ptr()), tokens.ptr(), 3, STREAM)
    });
    assert_eq!(tokens.read(STREAM).unwrap(), [&[2; 3][..], &[-1; 17], &[2]].concat());
    assert_eq!(sampler.read_faults(STREAM).unwrap(), faults);

    counted(&device, 1, || unsafe { sampler.process(&logits, &histories, STREAM) });
    let mut expected = rows;
    (expected[0], expected[6], faults[6]) = ([BANNED, BANNED, 3.0], [BANNED, BANNED, 3.0], None);
    assert_eq!(format!("{:?}", buffer.read(STREAM).unwrap()), format!("{expected:?}"));
    assert_eq!(sampler.read_faults(STREAM).unwrap(), faults);
}

#[test]
fn a_fault_ends_only_its_own_sequence_and_rows_past_a_rejected_draft_are_not_read() {
    let device = device(CHECKED);
    let rows = [[SOUND; 2], [SOUND, NOT_A_NUMBER], [SOUND, NOT_A_NUMBER], [[BANNED; 3]; 2], [SOUND; 2]];
    let (_buffer, logits) = upload(&device, rows.as_flattened());
    let drafts = device.upload(&[1, i64::MAX, 1, 1, 1]).unwrap();
    let draws = device.upload(&[&[0.5; 24][..], &[-0.5; 6]].concat()).unwrap();
    let mut config = GenerateConfig::new(3, 3);
    config.draft_length = 1;
    let mut generator = Generator::new(&device, &config, &vec![vec![2]; 5]).unwrap();
    assert!(matches!(unsafe { generator.step(&logits, None, None, STREAM) }, Err(Error::InvalidArgument(_))));

    for _ in 0..2 {
        for step in 0..5 {
            assert_eq!(generator.is_done(STREAM).unwrap(), step >= 3);
            counted(&device, 1, || unsafe {
                generator.step(&logits, Some(drafts.ptr()), Some(draws.ptr()), STREAM)
            });
        }
        let whole = || Ok(Output::new(vec![1; 3], None, Some(Finish::Length)));
        let fault = |row, fault| Err(Error::Row { row, fault });
        let expected = [whole(), whole(), fault(2, BadLogit), fault(3, NothingAllowed), fault(4, BadDraw)];
        assert_eq!(generator.results(STREAM).unwrap(), expected);
        assert_eq!(read(&device, generator.tokens(), 5), [1, 1, 1, 2, 2]);
        counted(&device, 1, || generator.reset(STREAM));
    }
}

#[test]
fn a_fault_counts_only_where_a_verification_reaches_it() {
    let device = device(CHECKED);
    let fan = [[1, -1, -1], [-1, 2, -1], [0, 0, 1]];
    let (too_deep, cycle) = ([[1, 2, -1], [-1; 3], [0, 1, 1]], [[-1, 2, 1], [-1; 3], [0, 1, 1]]);
    let (_arrays, batch) = forest(&device, &[fan, fan, too_deep, cycle, [[9, -7, 1 << 40]; 3]]);
    let mut rows = [SOUND; 15];
    (rows[1], rows[5]) = (NOT_A_NUMBER, [BANNED; 3]);
    let (_buffer, logits) = upload(&device, &rows);
    let mut verifier = Verifier::new(&device, &VerifyConfig::new(3, 5, 3, 2)).unwrap();
    let (lawful, unlawful) = (device.upload(&[0.5; 20]).unwrap(), device.upload(&[1.0; 20]).unwrap());
    let fault = |row, fault| Err(Error::Row { row, fault });

    for draws in [None, Some(lawful.ptr())] {
        counted(&device, 3, || unsafe { verifier.verify(&batch, &logits, &Histories::EMPTY, draws, STREAM) });
        let accepted = Ok(Accepted::new(vec![1, 1], Some(vec![2])));
        let expected =
            [accepted, fault(1, NothingAllowed), fault(2, BadTree), fault(3, BadTree), fault(4, BadTree)];
        assert_eq!(verifier.results(STREAM).unwrap(), expected);
        assert_eq!(read(&device, verifier.tokens(), 10), [1, 1, 1, -1, 1, 1, -1, -1, -1, -1]);
    }
    unsafe { verifier.verify(&batch, &logits, &Histories::EMPTY, Some(unlawful.ptr()), STREAM) }.unwrap();
    assert_eq!(
        verifier.results(STREAM).unwrap()[0].as_ref().unwrap_err().to_string(),
        "member 0 of the batch: a draw is not from 0 up to but not including 1"
    );
}

#[test]
fn an_index_that_is_no_row_is_skipped_and_counted() {
    let device = device(CHECKED);
    let (buffer, logits) = upload(&device, &[SOUND; 2]);
    let (words, indices) =
        (device.upload(&[0, 0b101]).unwrap(), device.upload(&[-1, 1, 2, 1 << 32]).unwrap());
    let (mut applier, masks) =
        (MaskApplier::new(&device).unwrap(), Bitmasks::new(words.ptr(), 1, 1).unwrap());
    counted(&device, 1, || unsafe { applier.apply(&logits, &masks, Some((indices.ptr(), 4)), STREAM) });
    assert_eq!(buffer.read(STREAM).unwrap(), [SOUND, [1.0, BANNED, 3.0]]);
    assert_eq!(read(&device, applier.skipped(), 1), [3]);
}

#[test]
fn matchers_roll_back_only_as_far_as_they_remember() {
    let device = device(CHECKED);
    let spec = ConstraintSpec::Trie { sequences: vec![vec![0, 1, 2]] };
    let constraint =
        DeviceConstraint::new(&device, &Constraint::compile(&spec, 4, &[3], None).unwrap()).unwrap();
    let mut matchers = Matchers::new(&constraint, 3, 2).unwrap();
    let tokens = device.upload(&[0, 1, 2, 3, 0, 1, 2, 3, 0, i64::MIN, 1, 2]).unwrap();
    let (counts, words) = (device.upload(&[2, 3, u32::MAX]).unwrap(), device.upload(&[7; 6]).unwrap());
    counted(&device, 1, || unsafe { matchers.accept(tokens.ptr(), 4, STREAM) });
    assert_eq!(read(&device, matchers.moved(), 3), [4, 4, 1]);
    counted(&device, 1, || unsafe { matchers.rollback(counts.ptr(), STREAM) });
    assert_eq!(read(&device, matchers.moved(), 3), [2, 0, 0]);
    counted(&device, 1, || unsafe { matchers.write_masks(&Bitmasks::new(words.ptr(), 1, 2)?, STREAM) });
    assert_eq!(words.read(STREAM).unwrap(), [0b100, 7, 0, 7, 0b10, 7]);
}

#[test]
fn every_interface_reaches_rows_beyond_32_bit_offsets() {
    const STRIDE: usize = (1 << 31) + 8;
    let device = device(CHECKED);
    // Only the start of each row is ever touched.
    let buffer = device.allocate::<u16>(2 * STRIDE + 3).unwrap();
    let start = |row: usize| buffer.ptr().offset(row * STRIDE).address();
    for row in 0..3 {
        let mut values = [1.0; 3];
        values[2 - row] = 4.0;
        let bytes = common::encode(Dtype::Bf16, &values);
        unsafe { common::write_at(&device, start(row), &bytes) };
    }
    let logits = Logits::new(start(0), Dtype::Bf16, 3, 3, STRIDE).unwrap();
    let last_row = || common::decode(Dtype::Bf16, &read(&device, DevicePtr::new(start(2)), 6));

    let mut generator = Generator::new(&device, &GenerateConfig::new(3, 1), &vec![vec![1]; 3]).unwrap();
    unsafe { generator.step(&logits, None, None, STREAM) }.unwrap();
    assert_eq!(read(&device, generator.tokens(), 3), [2, 1, 0]);

    let (_arrays, batch) = forest(&device, &[[[1, 2, -1], [-1; 3], [0, 2, 1]]]);
    let mut verifier = Verifier::new(&device, &VerifyConfig::new(3, 1, 3, 3)).unwrap();
    unsafe { verifier.verify(&batch, &logits, &Histories::EMPTY, None, STREAM) }.unwrap();
    assert_eq!(read(&device, verifier.tokens(), 3), [2, 1, 0]);

    let (mut config, tokens) = (SamplerConfig::new(3, 3), device.allocate(3).unwrap());
    config.processors = vec![Processor::Temperature { value: 2.0 }];
    let mut sampler = Sampler::new(&device, &config).unwrap();
    unsafe { sampler.sample(&logits, &Histories::EMPTY, None, tokens.ptr(), 1, STREAM) }.unwrap();
    assert_eq!(tokens.read(STREAM).unwrap(), [2, 1, 0]);
    unsafe { sampler.process(&logits, &Histories::EMPTY, STREAM) }.unwrap();
    assert_eq!(last_row(), [2.0, 0.5, 0.5]);

    let (words, mut applier) = (device.upload(&[7, 7, 0b011]).unwrap(), MaskApplier::new(&device).unwrap());
    unsafe { applier.apply(&logits, &Bitmasks::new(words.ptr(), 1, 1).unwrap(), None, STREAM) }.unwrap();
    assert_eq!(last_row(), [2.0, 0.5, BANNED]);
}

#[test]
fn a_verification_takes_any_history_root_state_draft_token_and_logit() {
    let device = device(CHECKED);
    let spec = ConstraintSpec::Automaton { start: 0, accepting: vec![0], edges: vec![(0, 1, 0), (0, 2, 0)] };
    let mut config = VerifyConfig::new(3, 7, 3, 3);
    config.constraint =
        DeviceConstraint::new(&device, &Constraint::compile(&spec, 3, &[], None).unwrap()).ok();
    config.processors =
        vec![Processor::PresencePenalty { penalty: 0.5 }, Processor::NoRepeatNgram { size: 3 }];
    let mut verifier = Verifier::new(&device, &config).unwrap();
    // As a `u32`, the second draft would be the best token.
    let (_arrays, batch) = forest(&device, &[[[1, -1, -1], [-1, 2, -1], [0, i64::MIN, (1 << 32) + 1]]; 7]);
    let roots = device.upload(&[0, 0, 0, 0, 1, DeviceConstraint::REJECTED, DeviceConstraint::ENDED]).unwrap();
    let batch = DraftTrees { root_states: roots.ptr(), ..batch };
    let seen = device.upload(&[0, u32::MAX, 0, 0, 0, 0, 0]).unwrap();
    let lengths = device.upload(&[1, 1, 2, 1, 1, 1, 1]).unwrap();
    let mut rows = [SOUND; 21];
    rows[9][0] = f32::INFINITY;
    let ((_buffer, logits), draws) = (upload(&device, &rows), device.upload(&[0.5; 42]).unwrap());

    for draws in [None, Some(draws.ptr())] {
        let histories = Histories::new(seen.ptr(), lengths.ptr(), 1);
        unsafe { verifier.verify(&batch, &logits, &histories, draws, STREAM) }.unwrap();
        let mut results = verifier.results(STREAM).unwrap();
        assert_eq!(results.remove(0), Ok(Accepted::new(vec![1], Some(vec![]))));
        assert_eq!(
            Vec::from_iter(results.into_iter().map(|result| result.unwrap_err().to_string())),
            [
                "member 1 of the batch: the history is longer than its row, or holds a token outside the vocabulary",
                "member 2 of the batch: the history is longer than its row, or holds a token outside the vocabulary",
                "member 3 of the batch: a logit is NaN or +inf",
                "member 4 of the batch: the arrays are no tree, or it is deeper than its levels",
                "member 5 of the batch: the arrays are no tree, or it is deeper than its levels",
                "member 6 of the batch: every token is banned",
            ]
        );
    }
}

#[test]
fn a_state_or_a_token_that_the_constraint_lacks_is_rejected() {
    let device = device(CHECKED);
    // The root has a ready mask, and its children have edges.
    let members = Vec::from_iter((1..40).map(|token| [token, 1]));
    let trie = Constraint::trie(members.iter().map(|member| &member[..]), 40, &[0]).unwrap();
    let constraint = DeviceConstraint::new(&device, &trie).unwrap();
    let states = device.upload(&[0, 0, 0, 0, 0, 1 << 20, DeviceConstraint::ENDED, 0]).unwrap();
    let tokens =
        [[40, 1, 0], [-2, 1, 0], [(1 << 32) + 1, 1, 0], [1, i64::MAX, 0], [0; 3], [1; 3], [1; 3], [1, 1, 0]];
    let tokens = device.upload(tokens.as_flattened()).unwrap();
    unsafe { constraint.accept(states.ptr(), tokens.ptr(), 8, 3, STREAM) }.unwrap();
    let expected = [&[DeviceConstraint::REJECTED; 7][..], &[DeviceConstraint::ENDED]].concat();
    assert_eq!(states.read(STREAM).unwrap(), expected);
}

#[test]
fn masks_of_any_bits_change_only_the_logits_that_they_ban() {
    let device = device(CHECKED);
    let mut applier = MaskApplier::new(&device).unwrap();
    let words = device.upload(&[!0b100, u32::MAX]).unwrap();
    for (length, expected) in [(2, [f32::INFINITY, f32::NAN, BANNED]), (0, [BANNED; 3])] {
        let (buffer, logits) = upload(&device, &[[f32::INFINITY, f32::NAN, f32::NAN]]);
        unsafe { applier.apply(&logits, &Bitmasks::new(words.ptr(), length, 2).unwrap(), None, STREAM) }
            .unwrap();
        assert_eq!(format!("{:?}", buffer.read(STREAM).unwrap()), format!("{:?}", [expected]));
    }
}
