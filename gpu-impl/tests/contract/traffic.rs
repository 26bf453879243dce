//! Logits and masks move 16 bytes at a time where alignment allows, and come out right where it does not.

use logitmus_cuda::{
    BeamConfig, BeamStepper, Bitmasks, Buffer, Device, Dtype, GenerateConfig, Generator, Histories, Logits,
    MaskApplier, Sampler, SamplerConfig, Stream, TreeMasker, Verifier, VerifyConfig,
};
use logitmus_emulator::{Emulator, Traffic};
use logitmus_oracle::profile::{DeadRow, MaskStage, TreeChoices};
use logitmus_oracle::request::Processor;
use logitmus_protocol::bitmask;

use crate::common::{CHECKED, DTYPES, decode, device, encode, size};
use crate::{Chain, trie};

const STREAM: Stream = Stream::DEFAULT;
/// Whole quads in every dtype, but neither whole tiles nor whole words.
const VOCAB: usize = 8200;

fn take_traffic<T: logitmus_cuda::Plain>(buffer: &Buffer<T>) -> Traffic {
    Emulator::load().unwrap().take_traffic(buffer.ptr().address()).unwrap()
}

/// Small whole numbers, which are exact in every dtype.
fn values(count: usize) -> Vec<f32> {
    (0..count).map(|index| (index * 7 % 101) as f32).collect()
}

/// Rows that start `lead` elements into their buffer.
fn upload(device: &Device, dtype: Dtype, lead: usize, rows: usize) -> (Buffer<u8>, Logits) {
    let buffer = device.upload(&encode(dtype, &values(lead + rows * VOCAB))).unwrap();
    let logits = Logits::new(buffer.ptr().offset(lead * size(dtype)).address(), dtype, rows, VOCAB, VOCAB);
    (buffer, logits.unwrap())
}

#[test]
fn an_emulated_beam_step_reads_each_row_once_and_a_few_tiles_again() {
    let device = device(CHECKED);
    for (dtype, stage) in DTYPES
        .into_iter()
        .flat_map(|dtype| [(dtype, MaskStage::AfterSoftmax), (dtype, MaskStage::BeforeSoftmax)])
    {
        let (buffer, logits) = upload(&device, dtype, 0, 2);
        let mut config = BeamConfig::new(VOCAB, 2, 3);
        config.profile.beam.mask_stage = stage;
        let mut stepper = BeamStepper::new(&device, &config, &[vec![1]]).unwrap();
        for live in [1, 2] {
            unsafe { stepper.step(&logits, STREAM) }.unwrap();
            let read_wide = ((live * VOCAB + 2 * 1024) * size(dtype)) as u64;
            assert_eq!(
                take_traffic(&buffer),
                Traffic { read_wide, ..Traffic::default() },
                "{dtype} {stage:?}"
            );
        }
    }
}

#[test]
fn an_emulated_beam_gathers_a_few_children_and_rereads_no_tile() {
    let device = device(CHECKED);
    let (buffer, logits) = upload(&device, Dtype::F32, 0, 2);
    // Each pass reads the three children: to sum them twice, if the scan has not, then to lead and to pick.
    for (stage, scanned, passes) in [(MaskStage::AfterSoftmax, VOCAB, 2), (MaskStage::BeforeSoftmax, 0, 4)] {
        let mut config = BeamConfig::new(VOCAB, 2, 3);
        config.constraint = Some(trie(&device, vec![vec![5, 1], vec![3000, 1], vec![8199, 1]], VOCAB, &[]));
        config.profile.beam.mask_stage = stage;
        let mut stepper = BeamStepper::new(&device, &config, &[vec![1]]).unwrap();
        unsafe { stepper.step(&logits, STREAM) }.unwrap();
        let moved = take_traffic(&buffer);
        assert_eq!((moved.read_wide, moved.read_narrow), (4 * scanned as u64, 4 * 3 * passes));
    }
}

#[test]
fn emulated_rows_are_read_and_rounded_back_in_quads() {
    let device = device(CHECKED);
    let (chain, tokens) = (Chain::new(&device, &[0]), device.allocate(1).unwrap());
    let mut config = SamplerConfig::new(1, VOCAB);
    config.processors = vec![Processor::Temperature { value: 2.0 }];
    let mut sampler = Sampler::new(&device, &config).unwrap();
    let mut generator = Generator::new(&device, &GenerateConfig::new(VOCAB, 9), &[vec![0]]).unwrap();
    let mut verifier = Verifier::new(&device, &VerifyConfig::new(VOCAB, 1, 1, 1)).unwrap();
    for dtype in DTYPES {
        let (buffer, logits) = upload(&device, dtype, 0, 1);
        let bytes = (VOCAB * size(dtype)) as u64;
        unsafe {
            sampler.sample(&logits, &Histories::EMPTY, None, tokens.ptr(), 1, STREAM).unwrap();
            generator.step(&logits, None, None, STREAM).unwrap();
            verifier.verify(&chain.batch(), &logits, &Histories::EMPTY, None, STREAM).unwrap();
        }
        assert_eq!(take_traffic(&buffer), Traffic { read_wide: 3 * bytes, ..Traffic::default() });
        if dtype != Dtype::F32 {
            unsafe { sampler.process(&logits, &Histories::EMPTY, STREAM) }.unwrap();
            assert_eq!(
                take_traffic(&buffer),
                Traffic { read_wide: bytes, written_wide: bytes, ..Traffic::default() }
            );
        }
    }
}

#[test]
fn rows_are_processed_at_any_alignment() {
    let device = device(CHECKED);
    let mut config = SamplerConfig::new(1, VOCAB);
    config.processors = vec![Processor::Temperature { value: 2.0 }];
    let mut sampler = Sampler::new(&device, &config).unwrap();
    for (dtype, lead) in DTYPES.into_iter().flat_map(|dtype| [0, 1, 4].map(|lead| (dtype, lead))) {
        let (buffer, logits) = upload(&device, dtype, lead, 1);
        unsafe { sampler.process(&logits, &Histories::EMPTY, STREAM) }.unwrap();
        let mut expected = values(lead + VOCAB);
        expected[lead..].iter_mut().for_each(|value| *value /= 2.0);
        assert!(decode(dtype, &buffer.read(STREAM).unwrap()) == expected, "{dtype} after {lead}");
    }
}

/// Runs of allowed tokens, runs of banned ones, and mixed runs.
fn patchy_tokens() -> impl Iterator<Item = u32> {
    (0..VOCAB as u32).filter(|token| [true, false, token % 3 == 0][*token as usize / 50 % 3])
}

#[test]
fn masks_are_applied_in_quads_at_any_alignment() {
    let device = device(CHECKED);
    let mask = bitmask::from_tokens(VOCAB, patchy_tokens());
    let words = device.upload(&mask).unwrap();
    let (masks, mut applier) =
        (Bitmasks::new(words.ptr(), mask.len(), mask.len()).unwrap(), MaskApplier::new(&device).unwrap());
    let constraint = trie(&device, patchy_tokens().map(|token| vec![token]).collect(), VOCAB, &[]);
    let (mut masker, chain) =
        (TreeMasker::new(&constraint, 1, 1, Default::default()).unwrap(), Chain::new(&device, &[0]));

    for (dtype, lead) in DTYPES.into_iter().flat_map(|dtype| (0..8).map(move |lead| (dtype, lead))) {
        let mut expected = values(lead + VOCAB);
        for (token, value) in (0..).zip(&mut expected[lead..]) {
            *value = if bitmask::contains(&mask, token) { *value } else { f32::NEG_INFINITY };
        }
        for by_tree in [false, true] {
            let (buffer, logits) = upload(&device, dtype, lead, 1);
            match by_tree {
                true => unsafe { masker.mask_logits(&chain.batch(), &logits, STREAM) }.unwrap(),
                false => unsafe { applier.apply(&logits, &masks, None, STREAM) }.unwrap(),
            }
            assert!(decode(dtype, &buffer.read(STREAM).unwrap()) == expected, "{dtype} after {lead}");
            if device.is_emulated() {
                // Only the ends of each block's columns may be narrow, and wholly banned quads are not read.
                let moved = take_traffic(&buffer);
                assert!(moved.read_narrow == 0 && moved.written_narrow <= 32, "{moved:?}");
                assert!(moved.read_wide < moved.written_wide, "{moved:?}");
            }
        }
    }
}

#[test]
fn masks_are_written_in_quads_at_any_alignment() {
    const GAP: u32 = 0xdead_beef;
    let device = device(CHECKED);
    let constraint = trie(&device, patchy_tokens().map(|token| vec![token, 9]).collect(), VOCAB, &[]);
    let mut choices = TreeChoices::default();
    choices.rejected_row = DeadRow::Ones;
    let (mut masker, chain) =
        (TreeMasker::new(&constraint, 1, 4, choices).unwrap(), Chain::new(&device, &[0, 1, 2, 3]));
    // A ready mask, one made from an edge, a rejected node's and that of a node cut off.
    let allowed = [patchy_tokens().collect(), vec![9], Vec::from_iter(0..VOCAB as u32), Vec::new()];
    let rows = allowed.map(|tokens| bitmask::from_tokens(VOCAB, tokens)).concat();

    for lead in 0..4 {
        let buffer = device.upload(&vec![GAP; lead + rows.len() + 1]).unwrap();
        let masks = Bitmasks::new(buffer.ptr().offset(lead), bitmask::words(VOCAB), bitmask::words(VOCAB));
        unsafe { masker.write_masks(&chain.batch(), &masks.unwrap(), STREAM) }.unwrap();
        assert!(
            buffer.read(STREAM).unwrap() == [&vec![GAP; lead][..], &rows, &[GAP]].concat(),
            "after {lead}"
        );
        if device.is_emulated() {
            let moved = take_traffic(&buffer);
            assert!(moved.written_narrow <= 4 * 24, "{moved:?}");
        }
    }
}
