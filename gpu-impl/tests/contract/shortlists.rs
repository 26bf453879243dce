//! Rows that are longer than a shortlist: they equal the oracle's whether or not one settles them, and the usual
//! chains read them at most three times.

use logitmus_common::model::seeded_logit;
use logitmus_cuda::timing::Queue;
use logitmus_cuda::{Device, Dtype, Histories, Logits, RowFault, Sampler, SamplerConfig, Stream};
use logitmus_emulator::{Emulator, Traffic};
use logitmus_oracle::processors::apply_chain;
use logitmus_oracle::request::Processor;
use logitmus_oracle::sample::Distribution;
use logitmus_oracle::{Profile, Token};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::common::strategies::{PLAIN_LOGITS, dtype, emulation, processor, profile, token};
use crate::common::{CHECKED, DTYPES, counted, decode, device, encode, seeded, size, write_at};

const STREAM: Stream = Stream::DEFAULT;
const BANNED: f32 = f32::NEG_INFINITY;
const DRAWS: [f64; 7] = [0.0, 0.1, 0.25, 0.5, 0.77, 0.99, 1.0_f64.next_down()];

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub row: Vec<f32>,
    pub history: Vec<Token>,
    pub chain: Vec<Processor>,
}

fn chain(processors: Value) -> Vec<Processor> {
    serde_json::from_value(processors).unwrap()
}

pub(crate) fn usual_chain() -> Vec<Processor> {
    use Processor::{Temperature, TopK, TopP};
    vec![Temperature { value: 0.7 }, TopK { k: 50 }, TopP { p: 0.9 }]
}

pub(crate) fn seeded_row(seed: u32, vocab: usize) -> Vec<f32> {
    (0..vocab as Token).map(|token| seeded_logit(seed, token)).collect()
}

pub(crate) fn take_traffic() -> Traffic {
    Emulator::load().unwrap().take_thread_traffic()
}

/// What one call read on the checked emulator, as multiples of the bytes of its logits.
#[derive(Debug)]
struct Reads {
    /// All reads of the logits and of the processed rows, and wide reads of any other buffer.
    of_rows: f64,
    /// Also the settings and histories, once for each thread that reads them.
    of_anything: f64,
}

/// Compares the processed rows and their tokens with the oracle's.
fn assert_as_oracle(device: &Device, cases: &[Case], profile: &Profile, dtype: Dtype) -> Option<Reads> {
    let (rows, vocab) = (cases.len(), cases[0].row.len());
    let bytes = encode(dtype, &Vec::from_iter(cases.iter().flat_map(|case| case.row.iter().copied())));
    let buffer = device.upload(&bytes).unwrap();
    let logits = Logits::new(buffer.ptr().address(), dtype, rows, vocab, vocab).unwrap();
    let stride = 1 + cases.iter().map(|case| case.history.len()).max().unwrap();
    let padded =
        cases.iter().flat_map(|case| case.history.iter().copied().chain([0].repeat(stride)).take(stride));
    let past = device.upload(&Vec::from_iter(padded)).unwrap();
    let lengths = device.upload(&Vec::from_iter(cases.iter().map(|case| case.history.len() as u32))).unwrap();
    let histories = Histories::new(past.ptr(), lengths.ptr(), stride);
    let mut config = SamplerConfig::new(rows, vocab);
    config.row_processors = cases.iter().map(|case| case.chain.clone()).collect();
    config.profile = profile.clone();
    let mut sampler = Sampler::new(device, &config).unwrap();

    let (draws, count) = (device.upload(&DRAWS.repeat(rows)).unwrap(), DRAWS.len());
    let (best, drawn) = (device.allocate(rows).unwrap(), device.allocate(rows * count).unwrap());
    unsafe { sampler.sample(&logits, &histories, None, best.ptr(), 1, STREAM) }.unwrap();
    let watched = [buffer.ptr().address(), sampler.processed().address()];
    let take_reads = || {
        let narrow = watched.map(|at| Emulator::load().unwrap().take_traffic(at).unwrap().read_narrow);
        let all = take_traffic();
        let [of_rows, of_anything] = [narrow[0] + narrow[1], all.read_narrow]
            .map(|narrow| (all.read_wide + narrow) as f64 / bytes.len() as f64);
        Reads { of_rows, of_anything }
    };
    device.is_emulated().then(take_reads);
    unsafe { sampler.sample(&logits, &histories, Some(draws.ptr()), drawn.ptr(), count, STREAM) }.unwrap();
    let reads = device.is_emulated().then(take_reads);

    let processed = unsafe { device.download(sampler.processed(), rows * vocab, STREAM) }.unwrap();
    let (best, drawn) = (best.read(STREAM).unwrap(), drawn.read(STREAM).unwrap());
    let faults = sampler.read_faults(STREAM).unwrap();
    for (index, (case, row)) in cases.iter().zip(decode(dtype, &bytes).chunks_mut(vocab)).enumerate() {
        apply_chain(&case.chain, &case.history, row, profile.process);
        let differs = |&token: &usize| row[token].to_bits() != processed[index * vocab + token].to_bits();
        assert_eq!((0..vocab).find(differs), None, "row {index}, {:?}", case.chain);
        let expected = Distribution::new(row).map_or((Some(RowFault::NothingAllowed), -1, [-1; 7]), |row| {
            (None, row.best.into(), DRAWS.map(|draw| row.draw(draw).into()))
        });
        let seen = (faults[index], best[index], drawn[index * count..][..count].try_into().unwrap());
        assert_eq!(seen, expected, "row {index}, {:?}", case.chain);
    }
    reads
}

fn truncation() -> impl Strategy<Value = Processor> {
    let by_share = || {
        let share =
            || prop_oneof![select(vec![0.0, 1e-13, 0.01, 0.5, 0.9, 1.0_f64.next_down(), 1.0]), 0.0..1.0];
        prop_oneof![share().prop_map(|p| Processor::TopP { p }), share().prop_map(|p| Processor::MinP { p })]
    };
    let count = || prop_oneof![1..4_usize, 1..200_usize, 250..260_usize, select(vec![3000, usize::MAX])];
    prop_oneof![
        2 => count().prop_map(|k| Processor::TopK { k }),
        3 => by_share(),
        1 => (count(), by_share()).prop_map(|(count, inner)| Processor::MinKeep { count, processor: inner.into() }),
    ]
}

/// Rows from flat to steep, with few ties or many, and with their best tokens spread out or close together.
fn row(vocab: usize) -> impl Strategy<Value = Vec<f32>> {
    let scale = select(vec![-1.0, 0.0, 0.01, 1.0, 1.0, 1.5, 2.0, 4.0]);
    let (grain, slope) = (select(vec![1e-6, 1e-6, 0.25, 2.0]), select(vec![0.0, 0.0, 0.001, -0.001, 0.1]));
    let (spacing, planted) =
        (select(vec![1, 1, 1, 33, 700]), vec((token(vocab), select(PLAIN_LOGITS)), 0..4));
    (any::<u32>(), scale, grain, slope, spacing, planted).prop_map(
        move |(seed, scale, grain, slope, spacing, planted): (_, f32, f32, f32, Token, _)| {
            let value = |token: Token| {
                let exact = seeded_logit(seed, token) * scale - token as f32 * slope;
                if token.is_multiple_of(spacing) { (exact / grain).round() * grain } else { BANNED }
            };
            let mut row = Vec::from_iter((0..vocab as Token).map(value));
            planted.into_iter().for_each(|(token, value)| row[token as usize] = value);
            row
        },
    )
}

pub(crate) fn case(vocab: usize) -> impl Strategy<Value = Case> {
    let adjusting = move || processor(vocab, PLAIN_LOGITS);
    let tail = vec(prop_oneof![adjusting(), truncation()], 0..3);
    let history = (vec(token(vocab), 0..20), 0..300_usize);
    (row(vocab), history, vec(adjusting(), 0..3), truncation(), tail).prop_map(
        |(row, (mut history, best), head, truncation, tail)| {
            // Penalties then change which tokens lead.
            history.splice(0..0, logitmus_oracle::processors::ranked(&row).into_iter().take(best));
            Case { row, history, chain: [head, vec![truncation], tail].concat() }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(200) })]

    #[test]
    fn long_rows_equal_the_oracle(
        cases in select(vec![8193, 9216, 16_384, 20_001]).prop_flat_map(|vocab| vec(case(vocab), 1..4)).prop_map(Batch),
        (profile, dtype, emulation) in (profile(), dtype(), prop::bool::weighted(0.2).prop_flat_map(emulation)),
    ) {
        assert_as_oracle(&device(emulation), &cases.0, &profile, dtype);
    }
}

/// Too long to print.
pub(crate) struct Batch(pub Vec<Case>);

impl std::fmt::Debug for Batch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.iter().map(|case| (case.row.len(), &case.chain))).finish()
    }
}

#[test]
fn the_longest_row_and_values_that_saturate() {
    let device = device(crate::common::UNCHECKED);
    let long = Case { row: seeded_row(1, 1 << 20), history: Vec::new(), chain: usual_chain() };
    assert_as_oracle(&device, &[long], &Profile::default(), Dtype::Bf16);
    let mut row = seeded_row(2, 9000);
    (row[5], row[4000], row[8999], row[7]) = (3e38, f32::MAX, 2.9e38, f32::MIN);
    let cases =
        [Processor::TopK { k: 1 }, Processor::TopP { p: 0.5 }, Processor::MinP { p: 0.5 }].map(|last| Case {
            row: row.clone(),
            history: Vec::new(),
            chain: vec![Processor::Temperature { value: 0.5 }, last],
        });
    assert_as_oracle(&device, &cases, &Profile::default(), Dtype::F32);
}

#[test]
fn emulated_sampling_reads_a_row_at_most_three_times() {
    const VOCAB: usize = 151_936;
    let (device, row) = (device(CHECKED), seeded_row(3, VOCAB));
    let penalties = chain(json!([{"kind": "logit_bias", "bias": [[7, 30.0], [151_935, -1.0]]},
        {"kind": "repetition_penalty", "penalty": 1.1}]));
    let cooled = |last| vec![Processor::Temperature { value: 0.5 }, last];
    for (name, chain, most) in [
        ("the usual chain", usual_chain(), 1.25),
        ("a bias and a penalty before it", [penalties, usual_chain()].concat(), 1.25),
        ("min-p", cooled(Processor::MinP { p: 0.05 }), 1.25),
        ("top-p alone", cooled(Processor::TopP { p: 0.9 }), 2.25),
    ] {
        let history = Vec::from_iter((0..512).map(|position| position * 293));
        let cases = [Case { row: row.clone(), history, chain }];
        for dtype in [Dtype::F32, Dtype::Bf16] {
            let reads = assert_as_oracle(&device, &cases, &Profile::default(), dtype).unwrap();
            println!("{name}, {dtype}: {reads:.2?}");
            assert!((1.0..=most).contains(&reads.of_rows), "{name}, {dtype}: {reads:?}");
            assert!(cases[0].chain != usual_chain() || reads.of_anything <= 3.0, "{dtype}: {reads:?}");
        }
    }
}

#[test]
fn one_graph_settles_a_row_or_falls_back_or_reports_its_fault() {
    const VOCAB: usize = 9001;
    let device = device(CHECKED);
    let queue = Queue::new(&device).unwrap();
    let penalty = Processor::PresencePenalty { penalty: 1.0 };
    let truncations = [(Processor::TopK { k: 5 }, 3), (Processor::TopP { p: 0.1 }, 4)];
    for (dtype, (truncation, launches)) in DTYPES.into_iter().zip(truncations.iter().cycle().cloned()) {
        let mut config = SamplerConfig::new(1, VOCAB);
        config.processors = vec![penalty.clone(), truncation];
        let mut sampler = Sampler::new(&device, &config).unwrap();
        let (mut buffer, tokens) =
            (device.allocate(VOCAB * size(dtype)).unwrap(), device.allocate(1).unwrap());
        let logits = Logits::new(buffer.ptr().address(), dtype, 1, VOCAB, VOCAB).unwrap();
        let (mut past, mut length) = (device.upload(&[0]).unwrap(), device.upload(&[1]).unwrap());
        let histories = Histories::new(past.ptr(), length.ptr(), 1);
        let graph = counted(&device, 0, || {
            queue.capture(|stream| unsafe {
                sampler.sample(&logits, &histories, None, tokens.ptr(), 1, stream)
            })
        });
        let with_last = |last| [seeded_row(4, VOCAB - 1), vec![last]].concat();
        for (row, history, expected) in [
            (with_last(40.0), (0, 1), (9000, None)),
            (vec![1.0; VOCAB], (0, 1), (1, None)),
            (with_last(f32::NAN), (0, 1), (-1, Some(RowFault::BadLogit))),
            (with_last(f32::INFINITY), (0, 1), (-1, Some(RowFault::BadLogit))),
            (vec![BANNED; VOCAB], (0, 1), (-1, Some(RowFault::NothingAllowed))),
            (with_last(40.0), (VOCAB as Token, 1), (-1, Some(RowFault::BadHistory))),
            (with_last(40.0), (0, 2), (-1, Some(RowFault::BadHistory))),
            (with_last(40.0), (9000, 1), (9000, None)),
        ] {
            buffer.write(&encode(dtype, &row), queue.stream()).unwrap();
            past.write(&[history.0], queue.stream()).unwrap();
            length.write(&[history.1], queue.stream()).unwrap();
            counted(&device, launches, || unsafe { graph.replay() });
            let fault = sampler.read_faults(queue.stream()).unwrap()[0];
            assert_eq!((tokens.read(queue.stream()).unwrap()[0], fault), expected, "{dtype} {history:?}");
        }
    }
}

#[test]
fn the_processed_rows_may_be_the_logits() {
    const VOCAB: usize = 9000;
    let device = device(CHECKED);
    let mut config = SamplerConfig::new(1, VOCAB);
    config.processors = usual_chain();
    let (mut sampler, token) = (Sampler::new(&device, &config).unwrap(), device.allocate(1).unwrap());
    let (row, address) = ([seeded_row(4, VOCAB - 1), vec![40.0]].concat(), sampler.processed().address());
    unsafe { write_at(&device, address, &encode(Dtype::F32, &row)) };
    let logits = Logits::new(address, Dtype::F32, 1, VOCAB, VOCAB).unwrap();
    unsafe { sampler.sample(&logits, &Histories::EMPTY, None, token.ptr(), 1, STREAM) }.unwrap();
    assert_eq!(token.read(STREAM).unwrap(), [8999]);
}
