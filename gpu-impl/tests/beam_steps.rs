//! The step interface of beam search, driven as an engine would drive it.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test owns the buffers and streams it passes")]

mod common;

use logitmus_common::model::Script;
use logitmus_cuda::timing::Queue;
use logitmus_cuda::{
    BeamConfig, BeamStepper, Buffer, Device, DeviceConstraint, DevicePtr, Dtype, Error, Logits, Plain, Stream,
};
use logitmus_oracle::beam::{Search, Step};
use logitmus_oracle::profile::MaskStage;
use logitmus_oracle::reply::Output;
use logitmus_oracle::request::{BeamSearch, ConstraintSpec, Processor, Row, ScriptedModel};
use logitmus_oracle::{Constraint, Profile};

use common::{CHECKED, DTYPES, device};

const STREAM: Stream = Stream::DEFAULT;

fn read<T: Plain>(device: &Device, array: DevicePtr<T>, len: usize) -> Vec<T> {
    unsafe { device.download(array, len, STREAM) }.unwrap()
}

fn stepper(device: &Device, request: &BeamSearch) -> BeamStepper {
    let mut config = BeamConfig::new(request.model.vocab_size, request.beam_width, request.max_new_tokens);
    config.eos.clone_from(&request.eos);
    config.processors.clone_from(&request.processors);
    BeamStepper::new(device, &config, &request.prompts).unwrap()
}

fn oracle(request: &BeamSearch) -> (Vec<Step>, Vec<Vec<Output>>) {
    let profile = Profile::default();
    let search = Search::new(request, &profile).unwrap();
    let mut steps = Vec::new();
    search.run(&request.prompts[0], |step| steps.push(step.clone())).unwrap();
    (steps, search.answer().unwrap().outputs)
}

fn outputs(stepper: &BeamStepper, stream: Stream) -> Vec<Vec<Output>> {
    stepper.results(stream).unwrap().into_iter().map(Result::unwrap).collect()
}

/// A search whose rows are all `row`, with those logits on the device.
fn constant_model(
    device: &Device,
    row: &[f32],
    prompts: usize,
    steps: usize,
) -> (BeamSearch, Buffer<f32>, Logits) {
    let model = ScriptedModel::new(row.len(), Row::list(row.iter().copied()));
    let mut request = BeamSearch::new(model, vec![vec![1]; prompts], 3, steps);
    request.eos = vec![0];
    request.processors = vec![Processor::FrequencyPenalty { penalty: 0.75 }];
    let buffer = device.upload(&row.repeat(3 * prompts)).unwrap();
    let logits = Logits::new(buffer.ptr().address(), Dtype::F32, 3 * prompts, row.len(), row.len()).unwrap();
    (request, buffer, logits)
}

#[test]
fn each_step_matches_the_trace_at_any_alignment() {
    const VOCAB: usize = 2100;
    const WIDTH: usize = 4;
    const STEPS: usize = 5;
    let request =
        BeamSearch::new(ScriptedModel::new(VOCAB, Row::Seeded { seed: 4 }), vec![vec![7]], WIDTH, STEPS);
    let (script, (trace, expected)) = (Script::new(&request.model), oracle(&request));
    let switches = trace[1..].iter().flat_map(|step| step.live.iter().enumerate());
    assert!(switches.filter(|(slot, beam)| beam.parent != *slot).count() > 3, "the beams must change slots");

    let layouts = [(0, VOCAB + 4), (0, VOCAB + 1), (1, VOCAB), (3, VOCAB + 7)];
    for (dtype, (lead, stride)) in DTYPES.into_iter().flat_map(|dtype| layouts.map(|layout| (dtype, layout)))
    {
        let device = device(CHECKED);
        let mut stepper = stepper(&device, &request);
        let mut cache = [[u32::MAX; STEPS]; WIDTH];
        for step in &trace {
            // Gaps and unused rows hold NaN, and the buffer ends with the last logit.
            let mut values = vec![f32::NAN; lead + (WIDTH - 1) * stride + VOCAB];
            for (slot, beam) in step.parents.iter().enumerate() {
                let row = script.logits(&[&[7], &beam.tokens[..]].concat());
                values[lead + slot * stride..][..VOCAB].copy_from_slice(&row);
            }
            let buffer = device.upload(&common::encode(dtype, &values)).unwrap();
            let address = buffer.ptr().offset(lead * common::size(dtype)).address();
            unsafe { stepper.step(&Logits::new(address, dtype, WIDTH, VOCAB, stride).unwrap(), STREAM) }
                .unwrap();

            assert_eq!(read(&device, stepper.steps(), 1), [step.number as u32]);
            assert_eq!(read(&device, stepper.live_counts(), 1), [step.live.len() as u32]);
            let (tokens, parents) =
                (read(&device, stepper.tokens(), WIDTH), read(&device, stepper.parents(), WIDTH));
            let sums = read(&device, stepper.sums(), WIDTH);
            let indirection = read(&device, stepper.cache_indirection(), WIDTH * STEPS);
            for (slot, beam) in step.live.iter().enumerate() {
                assert_eq!((parents[slot] as usize, sums[slot].to_bits()), (beam.parent, beam.sum.to_bits()));
                cache[slot][step.number - 1] = tokens[slot];
                let cached = (0..step.number).map(|at| cache[indirection[slot * STEPS + at] as usize][at]);
                assert_eq!(cached.collect::<Vec<_>>(), beam.tokens);
            }
        }
        assert_eq!(outputs(&stepper, STREAM), expected);
    }
}

#[test]
fn a_captured_step_replays_and_does_nothing_after_the_end() {
    let device = device(CHECKED);
    let (request, _buffer, logits) = constant_model(&device, &[1.0, 2.0, 0.5, 2.25, -1.0], 2, 12);
    let (trace, expected) = oracle(&request);
    assert!((3..12).contains(&trace.len()), "the stop test must end the search");
    let mut stepper = stepper(&device, &request);

    let queue = Queue::new(&device).unwrap();
    let stream = queue.stream();
    let graph = queue.capture(|stream| unsafe { stepper.step(&logits, stream) }).unwrap();
    assert_eq!(read(&device, stepper.steps(), 2), [0, 0], "a launch left the caller's stream");

    for _ in 0..2 {
        (0..20).for_each(|_| unsafe { graph.replay() }.unwrap());
        assert_eq!(outputs(&stepper, stream), expected);
        assert_eq!(read(&device, stepper.steps(), 2), [trace.len() as u32; 2]);
        stepper.reset(stream).unwrap();
        assert!(!stepper.is_done(stream).unwrap());
    }
}

#[test]
fn a_bad_logit_ends_only_its_own_prompt() {
    let mut row = vec![-8.0; 1500];
    row[..4].copy_from_slice(&[0.0, 2.0, 1.5, 1.0]);
    for (bad, token) in [(f32::NAN, 0), (f32::NAN, 1499), (f32::INFINITY, 1), (f32::INFINITY, 1024)] {
        let device = device(CHECKED);
        let (request, mut buffer, logits) = constant_model(&device, &row, 2, 4);
        let mut stepper = stepper(&device, &request);
        // The second slot is first read at step 2.
        let mut values = row.repeat(2);
        values[row.len() + token] = bad;
        buffer.write(&values, STREAM).unwrap();
        (0..4).for_each(|_| unsafe { stepper.step(&logits, STREAM) }.unwrap());

        let expected = [Err(Error::BadLogit { prompt: 0, step: 2 }), Ok(oracle(&request).1.remove(1))];
        assert_eq!(stepper.results(STREAM).unwrap(), expected);
        let message = expected[0].as_ref().unwrap_err().to_string();
        assert_eq!(message, "the logits of prompt 0 held NaN or +inf at step 2");
        assert_eq!(read(&device, stepper.parents(), 3), [0, 1, 2]);
    }
}

#[test]
fn rows_may_lie_beyond_32_bit_offsets() {
    const STRIDE: usize = (1 << 31) + 8;
    let (device, row) = (device(CHECKED), [1.0, 2.0, 0.5, 2.25]);
    let (request, ..) = constant_model(&device, &row, 1, 4);
    let buffer = device.allocate::<u16>(2 * STRIDE + row.len()).unwrap();
    for slot in 0..3 {
        let (to, bytes) = (buffer.ptr().offset(slot * STRIDE).address(), common::encode(Dtype::Bf16, &row));
        unsafe { common::write_at(&device, to, &bytes) };
    }
    let logits = Logits::new(buffer.ptr().address(), Dtype::Bf16, 3, row.len(), STRIDE).unwrap();
    let mut stepper = stepper(&device, &request);
    (0..4).for_each(|_| unsafe { stepper.step(&logits, STREAM) }.unwrap());
    assert_eq!(outputs(&stepper, STREAM), oracle(&request).1);
}

#[test]
fn where_masks_come_first_only_an_allowed_token_can_be_a_bad_logit() {
    let device = device(CHECKED);
    // The root's children are gathered if there are 3, and have a ready mask if there are 200.
    for (children, token) in
        [3, 200].into_iter().flat_map(|children| [0, 2, 500].map(|token| (children, token)))
    {
        let sequences = (1..=children).map(|child| vec![child]).chain([vec![]]).collect();
        let trie = Constraint::compile(&ConstraintSpec::Trie { sequences }, 1000, &[0], None).unwrap();
        let mut config = BeamConfig::new(1000, 1, 2);
        (config.eos, config.constraint) = (vec![0], Some(DeviceConstraint::new(&device, &trie).unwrap()));
        config.profile.beam.mask_stage = MaskStage::BeforeSoftmax;
        let mut stepper = BeamStepper::new(&device, &config, &[vec![1]]).unwrap();
        let mut row = [0.0; 1000];
        row[token] = f32::NAN;
        let buffer = device.upload(&row).unwrap();
        let logits = Logits::new(buffer.ptr().address(), Dtype::F32, 1, 1000, 1000).unwrap();
        unsafe { stepper.step(&logits, STREAM) }.unwrap();
        let expected = (token != 500).then_some(Error::BadLogit { prompt: 0, step: 1 });
        assert_eq!(stepper.results(STREAM).unwrap().remove(0).err(), expected, "{children} children");
    }
}
