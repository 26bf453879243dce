//! Each step is a fixed number of launches on the caller's stream, with no allocation and no wait, and a graph
//! of it follows whatever its inputs hold when it is replayed.

use logitmus_cuda::timing::{Floor, Graph, Queue};
use logitmus_cuda::{
    BeamConfig, BeamStepper, Bitmasks, Buffer, Device, Dtype, Error, GenerateConfig, Generator, Histories,
    Logits, MaskApplier, Matchers, Sampler, SamplerConfig, Stream, TreeMasker, Verifier, VerifyConfig,
};
use logitmus_emulator::Emulator;
use logitmus_oracle::request::Processor;

use crate::common::{CHECKED, counted, device};
use crate::{Chain, trie};

const BANNED: f32 = f32::NEG_INFINITY;
const BEST_IS_1: [f32; 3] = [1.0, 4.0, 3.0];
const BEST_IS_2: [f32; 3] = [1.0, 3.0, 4.0];

struct Rig {
    device: Device,
    queue: Queue,
    stream: Stream,
    /// Two rows.
    buffer: Buffer<[f32; 3]>,
    logits: Logits,
}

impl Rig {
    fn new() -> Self {
        let device = device(CHECKED);
        let (queue, buffer) = (Queue::new(&device).unwrap(), device.upload(&[BEST_IS_1; 2]).unwrap());
        let logits = Logits::new(buffer.ptr().address(), Dtype::F32, 2, 3, 3).unwrap();
        Self { device, stream: queue.stream(), queue, buffer, logits }
    }
}

/// A launch on any other stream would run at once, and be counted.
#[track_caller]
fn capture(device: &Device, queue: &Queue, step: impl FnOnce(Stream) -> Result<(), Error>) -> Graph {
    counted(device, 0, || queue.capture(step))
}

#[track_caller]
fn replay(device: &Device, graph: &Graph, launches: u64) {
    counted(device, launches, || unsafe { graph.replay() });
}

#[test]
fn a_beam_step_is_four_launches_and_one_more_for_rules_that_read_histories() {
    let Rig { device, queue, stream, mut buffer, logits } = Rig::new();
    let ids = trie(&device, vec![vec![1, 1], vec![1, 2], vec![2, 2]], 3, &[0]);
    let (fixed, by_history) = (Processor::Temperature { value: 2.0 }, Processor::NoRepeatNgram { size: 3 });
    for (processor, constraint, launches) in
        [(fixed.clone(), None, 4), (fixed, Some(ids.clone()), 4), (by_history, Some(ids), 5)]
    {
        let mut config = BeamConfig::new(3, 2, 2);
        (config.eos, config.processors, config.constraint) = (vec![0], vec![processor], constraint);
        let mut stepper = BeamStepper::new(&device, &config, &[vec![1]]).unwrap();
        let graph = capture(&device, &queue, |stream| unsafe { stepper.step(&logits, stream) });
        for rows in [[BEST_IS_1; 2], [BEST_IS_2; 2]] {
            buffer.write(&rows, stream).unwrap();
            replay(&device, &graph, launches);
        }
        assert_eq!(stepper.results(stream).unwrap().remove(0).unwrap()[0].tokens, [1, 2]);
    }
}

#[test]
fn a_traversal_is_two_launches() {
    let Rig { device, queue, stream, mut buffer, logits } = Rig::new();
    let constraint = trie(&device, vec![vec![1, 2], vec![2]], 3, &[0]);
    let mut masker = TreeMasker::new(&constraint, 1, 2, Default::default()).unwrap();
    let (mut chain, masks) = (Chain::new(&device, &[0, 1]), device.allocate(2).unwrap());
    let writing = capture(&device, &queue, |stream| unsafe {
        masker.write_masks(&chain.batch(), &Bitmasks::new(masks.ptr(), 1, 1)?, stream)
    });
    let masking =
        capture(&device, &queue, |stream| unsafe { masker.mask_logits(&chain.batch(), &logits, stream) });
    for (drafted, mask, row) in [(1, 0b100, [BANNED, BANNED, 3.0]), (2, 0b001, [1.0, BANNED, BANNED])] {
        chain.tokens.write(&[0, drafted], stream).unwrap();
        buffer.write(&[BEST_IS_1; 2], stream).unwrap();
        replay(&device, &writing, 2);
        replay(&device, &masking, 2);
        assert_eq!(masks.read(stream).unwrap(), [0b110, mask]);
        assert_eq!(buffer.read(stream).unwrap(), [[BANNED, 4.0, 3.0], row]);
    }
}

#[test]
fn sampling_and_processing_are_one_launch_each() {
    let Rig { device, queue, stream, mut buffer, logits } = Rig::new();
    let mut config = SamplerConfig::new(2, 3);
    config.processors = vec![Processor::TopK { k: 2 }];
    let mut sampler = Sampler::new(&device, &config).unwrap();
    let (mut draws, tokens) = (device.allocate(2).unwrap(), device.allocate(2).unwrap());
    let sampling = capture(&device, &queue, |stream| unsafe {
        sampler.sample(&logits, &Histories::EMPTY, Some(draws.ptr()), tokens.ptr(), 1, stream)
    });
    let processing =
        capture(&device, &queue, |stream| unsafe { sampler.process(&logits, &Histories::EMPTY, stream) });
    // Token 1 has 73% of the first row, and 27% of the second.
    for (row, drawn, expected) in [(BEST_IS_1, [0.5, 0.9], [1, 2]), (BEST_IS_2, [0.5, 0.1], [2, 1])] {
        buffer.write(&[row; 2], stream).unwrap();
        draws.write(&drawn, stream).unwrap();
        replay(&device, &sampling, 1);
        replay(&device, &processing, 1);
        assert_eq!(tokens.read(stream).unwrap(), expected);
        assert_eq!(buffer.read(stream).unwrap(), [[BANNED, row[1], row[2]]; 2]);
    }
}

#[test]
fn a_step_of_generation_is_one_launch() {
    let Rig { device, queue, stream, mut buffer, logits } = Rig::new();
    let mut generator = Generator::new(&device, &GenerateConfig::new(3, 2), &[vec![0], vec![0]]).unwrap();
    let graph = capture(&device, &queue, |stream| unsafe { generator.step(&logits, None, None, stream) });
    // The third comes after the end.
    for rows in [[BEST_IS_1, BEST_IS_2], [BEST_IS_2; 2], [BEST_IS_1; 2]] {
        buffer.write(&rows, stream).unwrap();
        replay(&device, &graph, 1);
    }
    let outputs = generator.results(stream).unwrap().into_iter().map(|output| output.unwrap().tokens);
    assert_eq!(Vec::from_iter(outputs), [[1, 2], [2, 2]]);
}

#[test]
fn a_verification_is_three_launches() {
    let Rig { device, queue, stream, mut buffer, logits } = Rig::new();
    let mut verifier = Verifier::new(&device, &VerifyConfig::new(3, 1, 2, 2)).unwrap();
    let chain = Chain::new(&device, &[0, 1]);
    let graph = capture(&device, &queue, |stream| unsafe {
        verifier.verify(&chain.batch(), &logits, &Histories::EMPTY, None, stream)
    });
    for (root, expected) in [(BEST_IS_1, &[1, 2][..]), (BEST_IS_2, &[2])] {
        buffer.write(&[root, BEST_IS_2], stream).unwrap();
        replay(&device, &graph, 3);
        assert_eq!(verifier.results(stream).unwrap().remove(0).unwrap().tokens, expected);
    }
}

#[test]
fn each_call_of_matchers_and_of_the_mask_applier_is_one_launch() {
    let Rig { device, queue, stream, mut buffer, logits } = Rig::new();
    let mut matchers = Matchers::new(&trie(&device, vec![vec![1, 2], vec![2]], 3, &[0]), 2, 1).unwrap();
    let mut applier = MaskApplier::new(&device).unwrap();
    let (mut tokens, words) = (device.allocate(2).unwrap(), device.allocate(2).unwrap());
    let (masks, counts) = (Bitmasks::new(words.ptr(), 1, 1).unwrap(), device.upload(&[1, 1]).unwrap());
    let graph = capture(&device, &queue, |stream| unsafe {
        matchers.accept(tokens.ptr(), 1, stream)?;
        matchers.write_masks(&masks, stream)?;
        matchers.rollback(counts.ptr(), stream)?;
        applier.apply(&logits, &masks, None, stream)
    });
    let (after_1, after_2) = ([BANNED, BANNED, 3.0], [1.0, BANNED, BANNED]);
    for (accepted, expected) in [([1, 2], [after_1, after_2]), ([2, 1], [after_2, after_1])] {
        tokens.write(&accepted, stream).unwrap();
        buffer.write(&[BEST_IS_1; 2], stream).unwrap();
        replay(&device, &graph, 4);
        assert_eq!(buffer.read(stream).unwrap(), expected);
    }
}

#[test]
fn what_is_dropped_during_a_capture_leaves_the_capture_sound() {
    let Rig { device, queue, stream, mut buffer, .. } = Rig::new();
    let (spare, old_graph) =
        (device.allocate::<u8>(1).unwrap(), queue.capture(|stream| buffer.fill_bytes(1, stream)).unwrap());
    // On the emulator this sampler holds the last use of a device, and so of its modules.
    let sampler = Sampler::new(&crate::common::device(CHECKED), &SamplerConfig::new(2, 3)).unwrap();
    let graph = capture(&device, &queue, |stream| {
        drop((spare, old_graph, sampler));
        buffer.fill_bytes(0, stream)
    });
    replay(&device, &graph, 0);
    assert_eq!(buffer.read(stream).unwrap(), [[0.0; 3]; 2]);
}

#[test]
fn an_emulated_capture_refuses_an_allocation_and_a_wait() {
    let Rig { device, queue, buffer, .. } = Rig::new();
    // A drop relaxes the thread's mode, and must restore it.
    drop(buffer);
    let allocating = queue.capture(|_| device.allocate::<u8>(1).map(drop)).unwrap_err();
    assert!(allocating.to_string().contains("allocating while a stream is being captured"), "{allocating}");
    let waiting = queue.capture(|stream| device.synchronize(stream)).unwrap_err();
    assert!(waiting.to_string().contains("waiting while a stream is being captured"), "{waiting}");
}

#[test]
fn emulated_floors_move_every_byte_once_between_the_events() {
    let Rig { device, queue, .. } = Rig::new();
    let (floor, mut buffer) = (Floor::new(&device).unwrap(), device.allocate::<u8>(40_000).unwrap());
    let graph =
        capture(&device, &queue, |stream| floor.write(&mut buffer, stream).and(floor.read(&buffer, stream)));
    assert_eq!(unsafe { graph.time() }, Ok(2000.0));
    let moved = Emulator::load().unwrap().take_traffic(buffer.ptr().address()).unwrap();
    assert_eq!((moved.read_wide, moved.written_wide), (40_000, 40_000));
}
