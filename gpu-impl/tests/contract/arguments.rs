//! What the host refuses before anything reaches a kernel.

use logitmus_cuda::{
    BeamConfig, BeamStepper, Bitmasks, Device, DevicePtr, DraftTrees, Dtype, GenerateConfig, Generator,
    Histories, Logits, MaskApplier, Matchers, Result, Sampler, SamplerConfig, Stream, TreeMasker, Verifier,
    VerifyConfig,
};
use logitmus_oracle::request::{Hex, Processor};

use crate::common::{CHECKED, counted, device};
use crate::{Chain, trie};

const STREAM: Stream = Stream::DEFAULT;
const HUGE: usize = usize::MAX;

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, expected: &str) {
    let message = outcome.err().expect(expected).to_string();
    assert!(message.contains(expected), "no {expected:?} in: {message}");
}

/// Also asserts that nothing was launched.
#[track_caller]
fn assert_stopped(device: &Device, expected: &str, call: impl FnOnce() -> Result<()>) {
    assert_refused(counted(device, 0, || Ok(call())), expected);
}

#[track_caller]
fn assert_checks_address<T>(device: &Device, name: &str, mut call: impl FnMut(DevicePtr<T>) -> Result<()>) {
    for (address, cause) in [
        (DevicePtr::new(0), "the address is null"),
        (DevicePtr::new(257), "the address 0x101 is not a multiple of"),
        (DevicePtr::new(256).offset(HUGE), "["),
    ] {
        assert_stopped(device, &format!("{name}: {cause}"), || call(address));
    }
}

fn changed<T>(mut settings: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut settings);
    settings
}

#[test]
fn settings_of_a_search() {
    let device = device(CHECKED);
    let refused = |expected, change: &dyn Fn(&mut BeamConfig)| {
        let config = changed(BeamConfig::new(8, 2, 3), change);
        assert_refused(BeamStepper::new(&device, &config, &[vec![1]]), expected);
    };
    refused("beam_width: 1025 is over the CUDA kernels' limit of 1024", &|it| it.beam_width = 1025);
    refused("over_limit: beam_width", &|it| it.beam_width = HUGE);
    refused("beam_width is 0", &|it| it.beam_width = 0);
    refused("over_limit: vocab_size: 1048577 is over", &|it| it.vocab_size = (1 << 20) + 1);
    refused("vocab_size is 0", &|it| it.vocab_size = 0);
    refused("prompts[0][0]: token 1 is outside", &|it| it.vocab_size = 1);
    refused("num_return is 3", &|it| it.num_return = Some(3));
    refused("max_new_tokens: must not be", &|it| it.max_new_tokens = 0);
    refused("over_limit: max_new_tokens", &|it| it.max_new_tokens = HUGE);
    refused("min_new_tokens: ", &|it| it.min_new_tokens = HUGE);
    refused("length_penalty: NaN", &|it| it.length_penalty = f64::NAN);
    refused("eos[0]: token 8 is outside", &|it| it.eos = vec![8]);
    refused("stop_sequences[0]: must not be", &|it| it.stop_sequences = vec![vec![]]);
    refused("vocabulary: ", &|it| {
        (it.stop_strings, it.vocabulary) = (vec!["a".into()], Some(vec![Hex::default(); 7]));
    });
    refused("top_k truncates", &|it| it.processors = vec![Processor::TopK { k: 1 }]);
    refused("tokens[0]: token 8 is outside", &|it| {
        it.processors = vec![Processor::ForbiddenTokens { tokens: vec![8] }]
    });
    refused("compiled for 9 tokens", &|it| it.constraint = Some(trie(&device, vec![], 9, &[])));
    refused("and the EOS ids [7], but", &|it| it.constraint = Some(trie(&device, vec![], 8, &[7])));
    assert_refused(BeamStepper::new(&device, &BeamConfig::new(8, 2, 3), &[]), "prompts: must not be empty");
}

#[test]
fn settings_of_a_generation() {
    let device = device(CHECKED);
    let refused = |expected, change: &dyn Fn(&mut GenerateConfig)| {
        assert_refused(
            Generator::new(&device, &changed(GenerateConfig::new(3, 1), change), &[vec![2]]),
            expected,
        );
    };
    refused("over_limit: vocab_size", &|it| it.vocab_size = HUGE);
    refused("prompts[0][0]: token 2 is outside", &|it| it.vocab_size = 2);
    refused("max_new_tokens: must not be", &|it| it.max_new_tokens = 0);
    refused("over_limit: max_new_tokens", &|it| it.max_new_tokens = HUGE);
    refused("min_new_tokens: ", &|it| it.min_new_tokens = HUGE);
    refused("over_limit: draft_length", &|it| it.draft_length = HUGE);
    refused("an EOS id is outside the vocabulary of 3", &|it| it.eos = vec![3]);
    refused("stop_sequences[0][0]: token 3", &|it| it.stop_sequences = vec![vec![3]]);
    refused("processors[0].value: 0.0", &|it| it.processors = vec![Processor::Temperature { value: 0.0 }]);
    refused("compiled for 4 tokens", &|it| it.constraint = Some(trie(&device, vec![], 4, &[])));
    assert_refused(Generator::new(&device, &GenerateConfig::new(3, 1), &[vec![]]), "prompts[0]: must not be");
}

#[test]
fn settings_of_a_sampler() {
    let device = device(CHECKED);
    let refused = |expected, change: &dyn Fn(&mut SamplerConfig)| {
        assert_refused(Sampler::new(&device, &changed(SamplerConfig::new(2, 3), change)), expected);
    };
    let ban = || vec![Processor::BadWords { sequences: vec![vec![3]] }];
    refused("vocab_size is 0", &|it| it.vocab_size = 0);
    refused("over_limit: vocab_size", &|it| it.vocab_size = HUGE);
    refused("rows: 18446744073709551615 is over", &|it| it.rows = HUGE);
    refused("processors[0].sequences[0][0]: token 3", &|it| it.processors = ban());
    refused("row_processors[1][0].sequences[0][0]", &|it| it.row_processors = vec![vec![], ban()]);
    refused("1 chains for a batch of 2", &|it| it.row_processors = vec![vec![]]);
    refused("cannot be given together", &|it| {
        (it.processors, it.row_processors) = (vec![Processor::TopK { k: 1 }], vec![vec![]; 2]);
    });
    refused("the device ran out of memory while allocating 4503599627370496 bytes", &|it| {
        (it.rows, it.vocab_size) = (1 << 30, 1 << 20);
    });
}

#[test]
fn settings_of_trees_and_matchers() {
    let device = device(CHECKED);
    let refused = |expected, change: &dyn Fn(&mut VerifyConfig)| {
        assert_refused(Verifier::new(&device, &changed(VerifyConfig::new(3, 1, 2, 2), change)), expected);
    };
    refused("vocab_size is 0", &|it| it.vocab_size = 0);
    refused("levels is 2 and nodes 0", &|it| it.nodes = 0);
    refused("levels is 0", &|it| it.levels = 0);
    refused("over_limit: nodes", &|it| (it.nodes, it.levels) = (HUGE, HUGE));
    refused("over_limit: count", &|it| it.count = HUGE);
    refused("trees × count: ", &|it| (it.trees, it.count) = (HUGE, 2));
    refused("trees × nodes: ", &|it| (it.trees, it.count) = (HUGE, 0));
    refused("an EOS id is outside", &|it| it.eos = vec![3]);
    refused("2 chains for a batch of 1", &|it| it.row_processors = vec![vec![]; 2]);
    refused("compiled for 4 tokens", &|it| it.constraint = Some(trie(&device, vec![], 4, &[])));

    let constraint = trie(&device, vec![], 3, &[]);
    let masker = |trees, nodes| TreeMasker::new(&constraint, trees, nodes, Default::default());
    assert_refused(masker(1, HUGE), "over_limit: nodes");
    assert_refused(masker(HUGE, 0), "trees × nodes: ");
    assert_refused(masker(1 << 16, 1 << 16), "trees × nodes: 4294967296 is over");
    assert_refused(Matchers::new(&constraint, HUGE, 1), "matchers and max_rollback: ");
    assert_refused(Matchers::new(&constraint, 1, HUGE), "matchers and max_rollback: ");
    assert_refused(Matchers::new(&constraint, 1 << 16, 1 << 30), "the device ran out of memory");
}

#[test]
fn descriptions_of_memory() {
    let device = device(CHECKED);
    for dtype in [Dtype::F32, Dtype::Bf16] {
        let logits = |at: DevicePtr<u8>| Logits::new(at.address(), dtype, 2, 8, 8).map(drop);
        assert_checks_address(&device, "logits", logits);
    }
    let logits = |rows, vocab, stride| Logits::new(256, Dtype::F32, rows, vocab, stride);
    assert_refused(Logits::new(258, Dtype::F32, 1, 1, 1), "0x102 is not a multiple of 4");
    assert_refused(logits(2, 0, 8), "vocab_size is 0");
    assert_refused(logits(2, HUGE, HUGE), "over_limit: vocab_size");
    assert_refused(logits(2, 8, 7), "rows of 8 logits cannot lie 7 apart");
    assert_refused(logits(4, 8, 1 << 62), "would pass the end of memory");
    assert_refused(logits(HUGE, 8, 8), "would pass the end of memory");
    for positions in [0, 2, HUGE] {
        assert_refused(logits(3, 8, 8).unwrap().last_positions(positions), "3 rows are not a batch with");
    }
    assert_refused(Bitmasks::new(DevicePtr::new(256), 2, 1), "rows of 2 words cannot lie 1 apart");
    assert_refused(device.allocate::<u32>(1).unwrap().write(&[1, 2], STREAM), "2 values do not fit");
    assert_checks_address::<u32>(&device, "from", |at| unsafe { device.download(at, 1, STREAM) }.map(drop));
}

/// Room for any of the small arrays below, all zeros, and two rows of three logits in it.
fn scratch(device: &Device) -> (impl Sized + use<>, u64, Logits) {
    let buffer = device.upload(&[0_u64; 32]).unwrap();
    let address = buffer.ptr().address();
    (buffer, address, Logits::new(address, Dtype::F32, 2, 3, 3).unwrap())
}

#[test]
fn logits_of_another_shape() {
    let device = device(CHECKED);
    let ((_memory, address, _), chain) = (scratch(&device), Chain::new(&device, &[0, 1]));
    let mut search = BeamStepper::new(&device, &BeamConfig::new(3, 2, 1), &[vec![1]]).unwrap();
    let mut generator = Generator::new(&device, &GenerateConfig::new(3, 1), &[vec![1], vec![1]]).unwrap();
    let mut sampler = Sampler::new(&device, &SamplerConfig::new(2, 3)).unwrap();
    let mut verifier = Verifier::new(&device, &VerifyConfig::new(3, 1, 2, 2)).unwrap();
    let mut masker = TreeMasker::new(&trie(&device, vec![], 3, &[]), 1, 2, Default::default()).unwrap();
    let (batch, none, tokens) = (chain.batch(), Histories::EMPTY, DevicePtr::new(address));
    for (rows, vocab) in [(1, 3), (2, 4)] {
        let logits = Logits::new(address, Dtype::F32, rows, vocab, vocab).unwrap();
        let expected = &format!("the logits are {rows} × {vocab}, and must be 2 × 3");
        unsafe {
            assert_stopped(&device, expected, || search.step(&logits, STREAM));
            assert_stopped(&device, expected, || generator.step(&logits, None, None, STREAM));
            assert_stopped(&device, expected, || sampler.process(&logits, &none, STREAM));
            assert_stopped(&device, expected, || sampler.sample(&logits, &none, None, tokens, 1, STREAM));
            assert_stopped(&device, expected, || verifier.verify(&batch, &logits, &none, None, STREAM));
            assert_stopped(&device, expected, || masker.mask_logits(&batch, &logits, STREAM));
        }
    }
}

#[test]
fn arrays_of_rows_and_sequences() {
    let device = device(CHECKED);
    let (_memory, address, logits) = scratch(&device);
    let (words, wide, none) = (DevicePtr::new(address), DevicePtr::new(address), Histories::EMPTY);
    let mut sampler = Sampler::new(&device, &SamplerConfig::new(2, 3)).unwrap();
    let config = changed(GenerateConfig::new(3, 1), |it| it.draft_length = 1);
    let mut generator = Generator::new(&device, &config, &[vec![1]]).unwrap();
    unsafe {
        let mut process = |tokens, lengths, stride| {
            sampler.process(&logits, &Histories::new(tokens, lengths, stride), STREAM)
        };
        assert_checks_address(&device, "histories.tokens", |at| process(at, words, 1));
        assert_checks_address(&device, "histories.lengths", |at| process(words, at, 1));
        assert_stopped(&device, "would pass the end of memory", || process(words, words, HUGE));

        let mut sample = |draws, tokens, count| sampler.sample(&logits, &none, draws, tokens, count, STREAM);
        assert_checks_address(&device, "draws", |at| sample(Some(at), wide, 1));
        assert_checks_address(&device, "tokens", |at| sample(None, at, 1));
        assert_stopped(&device, "over_limit: count", || sample(None, wide, HUGE));

        let mut step = |drafts, draws| generator.step(&logits, drafts, draws, STREAM);
        assert_checks_address(&device, "drafts", |at| step(Some(at), None));
        assert_checks_address(&device, "draws", |at| step(Some(wide), Some(at)));
        assert_stopped(&device, "draft_length is 1: give drafts exactly when", || step(None, None));
    }
}

#[test]
fn arrays_of_trees() {
    let device = device(CHECKED);
    let ((_memory, address, logits), chain) = (scratch(&device), Chain::new(&device, &[0, 1]));
    let (sound, words, none) = (chain.batch(), DevicePtr::new(address), Histories::EMPTY);
    let mut verifier = Verifier::new(&device, &VerifyConfig::new(3, 1, 2, 2)).unwrap();
    let mut masker = TreeMasker::new(&trie(&device, vec![], 3, &[]), 1, 2, Default::default()).unwrap();
    unsafe {
        for interface in 0..3 {
            let mut walk = |batch| match interface {
                0 => verifier.verify(&batch, &logits, &none, None, STREAM),
                1 => masker.mask_logits(&batch, &logits, STREAM),
                _ => masker.write_masks(&batch, &Bitmasks::new(words, 1, 1)?, STREAM),
            };
            assert_checks_address(&device, "next_token", |next_token| {
                walk(DraftTrees { next_token, ..sound })
            });
            assert_checks_address(&device, "next_sibling", |next_sibling| {
                walk(DraftTrees { next_sibling, ..sound })
            });
            assert_checks_address(&device, "draft_tokens", |draft_tokens| {
                walk(DraftTrees { draft_tokens, ..sound })
            });
            assert_checks_address(&device, "root_states", |root_states| {
                walk(DraftTrees { root_states, ..sound })
            });
        }
        let mut verify = |histories, draws| verifier.verify(&sound, &logits, &histories, draws, STREAM);
        assert_checks_address(&device, "draws", |at| verify(none, Some(at)));
        assert_checks_address(&device, "histories.lengths", |at| verify(Histories::new(words, at, 1), None));

        let mut write =
            |at, length, stride| masker.write_masks(&sound, &Bitmasks::new(at, length, stride)?, STREAM);
        assert_checks_address(&device, "masks", |at| write(at, 1, 1));
        assert_stopped(&device, "the masks have 0 words, and must have 1", || write(words, 0, 1));
        assert_stopped(&device, "would pass the end of memory", || write(words, 1, HUGE));
    }
}

#[test]
fn arrays_of_masks_and_matchers() {
    let device = device(CHECKED);
    let ((_memory, address, logits), constraint) = (scratch(&device), trie(&device, vec![], 3, &[]));
    let (words, wide) = (DevicePtr::new(address), DevicePtr::new(address));
    let mut applier = MaskApplier::new(&device).unwrap();
    let mut matchers = Matchers::new(&constraint, 2, 1).unwrap();
    unsafe {
        let mut apply =
            |at, stride, indices| applier.apply(&logits, &Bitmasks::new(at, 1, stride)?, indices, STREAM);
        assert_checks_address(&device, "masks", |at| apply(at, 1, None));
        assert_checks_address(&device, "indices", |at| apply(words, 1, Some((at, 1))));
        assert_stopped(&device, "would pass the end of memory", || apply(words, HUGE, None));
        assert_stopped(&device, "rows and indices: 4294967296 is over", || {
            apply(words, 1, Some((wide, 1 << 32)))
        });

        assert_checks_address(&device, "tokens", |at| matchers.accept(at, 1, STREAM));
        assert_stopped(&device, "length: 4294967296 is over", || matchers.accept(wide, 1 << 32, STREAM));
        assert_checks_address(&device, "counts", |at| matchers.rollback(at, STREAM));
        let write = |at, length| matchers.write_masks(&Bitmasks::new(at, length, 2)?, STREAM);
        assert_checks_address(&device, "masks", |at| write(at, 1));
        assert_stopped(&device, "the masks have 2 words, and must have 1", || write(words, 2));

        assert_checks_address(&device, "states", |at| constraint.accept(at, wide, 1, 1, STREAM));
        assert_checks_address(&device, "tokens", |at| constraint.accept(words, at, 1, 1, STREAM));
        assert_stopped(&device, "sequences and length: ", || {
            constraint.accept(words, wide, 1, 1 << 32, STREAM)
        });
    }
}
