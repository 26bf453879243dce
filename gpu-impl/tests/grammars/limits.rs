//! A sequence that passes a grammar's limit is reported, and costs no other its result. Each step is a graph.

use logitmus_cuda::timing::Queue;
use logitmus_cuda::{
    BeamConfig, BeamStepper, Bitmasks, Buffer, Device, DeviceConstraint, DraftTrees, Dtype, Error,
    GenerateConfig, Generator, Histories, Logits, Matchers, NodeStatus, RowFault, Stream, TreeFault,
    TreeMasker, Verifier, VerifyConfig,
};
use logitmus_oracle::Constraint;
use logitmus_oracle::request::ConstraintSpec;

use crate::common::{CHECKED, counted, device};
use crate::spelled;

const TOKENS: [&str; 5] = ["", "(", ")", "a", ")(("];
const OPEN: i64 = 1;
const LETTER: i64 = 3;
const NESTED: &str = r#"root ::= "(" root* ")" | "a""#;
/// Each open bracket after the first doubles the stacks.
const AMBIGUOUS: &str = r#"root ::= "(" x ")" | "(" y "a" | "a"
x ::= "(" x ")" | "(" y "a" | "a" "a"
y ::= "(" y ")" ")" | "(" x "a" "a" | ")""#;
const STREAM: Stream = Stream::DEFAULT;
const OVER_LIMIT: Error = Error::Row { row: 0, fault: RowFault::OverLimit };

fn grammar(device: &Device, gbnf: &str, room: usize) -> DeviceConstraint {
    let spec = ConstraintSpec::Grammar { gbnf: gbnf.into() };
    let compiled = Constraint::compile(&spec, TOKENS.len(), &[0], Some(&spelled(&TOKENS))).unwrap();
    DeviceConstraint::with_room(device, &compiled, room).unwrap()
}

/// How many open brackets lead to a state that is not over a limit, of twice the greatest depth.
fn brackets_that_fit(device: &Device, constraint: &DeviceConstraint) -> usize {
    let tokens = device.upload(&[OPEN; 2 * DeviceConstraint::MAX_DEPTH]).unwrap();
    let mut matchers = Matchers::new(constraint, 1, 1).unwrap();
    let read = |array| unsafe { device.download(array, 1, STREAM) }.unwrap()[0];
    unsafe { matchers.accept(tokens.ptr(), 2 * DeviceConstraint::MAX_DEPTH, STREAM) }.unwrap();
    assert_eq!(read(matchers.states()), DeviceConstraint::OVER_LIMIT);
    let (moved, one) = (read(matchers.moved()), device.upload(&[1]).unwrap());
    unsafe { matchers.rollback(one.ptr(), STREAM) }.unwrap();
    assert!(read(matchers.states()) < DeviceConstraint::OVER_LIMIT);
    moved as usize - 1
}

/// Replays a graph of the step, which is so many launches.
pub(crate) fn replay(
    device: &Device,
    times: usize,
    launches: u64,
    step: impl FnOnce(Stream) -> Result<(), Error>,
) {
    let queue = Queue::new(device).unwrap();
    let graph = counted(device, 0, || queue.capture(step));
    (0..times).for_each(|_| counted(device, launches, || unsafe { graph.replay() }));
    device.synchronize(queue.stream()).unwrap();
}

/// A row for each of these, in which that token is best, and EOS next.
fn favouring(device: &Device, tokens: &[i64]) -> (Buffer<[f32; 5]>, Logits) {
    let row = |&best: &i64| [0, 1, 2, 3, 4].map(|token| if token == best { 9.0 } else { -token as f32 });
    let buffer = device.upload(&Vec::from_iter(tokens.iter().map(row))).unwrap();
    let logits = Logits::new(buffer.ptr().address(), Dtype::F32, tokens.len(), 5, 5).unwrap();
    (buffer, logits)
}

#[test]
fn depth_ambiguity_and_room_each_have_their_limit() {
    let device = device(CHECKED);
    let fit = |gbnf, room| brackets_that_fit(&device, &grammar(&device, gbnf, room));
    assert_eq!(fit(NESTED, 4096), DeviceConstraint::MAX_DEPTH);
    assert_eq!(1 << (fit(AMBIGUOUS, 4096) - 1), DeviceConstraint::MAX_STACKS);
    assert!((8..=17).contains(&fit(NESTED, 16)));
}

#[test]
fn a_search_or_a_sequence_ends_alone() {
    let device = device(CHECKED);
    let (constraint, prompts) = (Some(grammar(&device, AMBIGUOUS, 4096)), [vec![1], vec![1]]);
    let (_buffer, logits) = favouring(&device, &[OPEN, LETTER]);

    let mut config = BeamConfig::new(5, 1, 12);
    (config.eos, config.constraint) = (vec![0], constraint.clone());
    let mut search = BeamStepper::new(&device, &config, &prompts).unwrap();
    replay(&device, 12, 5, |stream| unsafe { search.step(&logits, stream) });
    let results = search.results(STREAM).unwrap();
    assert_eq!(results[0], Err(OVER_LIMIT));
    assert_eq!(results[1].as_ref().unwrap()[0].tokens, [3, 0]);

    let mut config = GenerateConfig::new(5, 12);
    (config.eos, config.constraint) = (vec![0], constraint);
    let mut generator = Generator::new(&device, &config, &prompts).unwrap();
    for _ in 0..2 {
        replay(&device, 12, 3, |stream| unsafe { generator.step(&logits, None, None, stream) });
        let results = generator.results(STREAM).unwrap();
        assert_eq!(results[0], Err(OVER_LIMIT));
        assert_eq!(results[1].as_ref().unwrap().tokens, [3, 0]);
        generator.reset(STREAM).unwrap();
        device.synchronize(STREAM).unwrap();
    }
}

/// The first tree is a chain of brackets from three below the greatest depth. At the greatest, the state is known,
/// but not whether the token that closes one bracket and opens two may follow.
#[test]
fn a_tree_has_every_mask_that_is_known_and_zeros_for_the_rest() {
    const NODES: usize = 5;
    let device = device(CHECKED);
    let constraint = grammar(&device, NESTED, 4096);
    let depth = DeviceConstraint::MAX_DEPTH - 2;
    let prefixes = device.upload(&[vec![OPEN; depth], vec![-1; depth]].concat()).unwrap();
    let roots = device.upload(&[DeviceConstraint::START; 2]).unwrap();
    unsafe { constraint.accept(roots.ptr(), prefixes.ptr(), 2, depth, STREAM) }.unwrap();
    let arrays =
        [[1, 2, 3, 4, -1], [-1; NODES], [OPEN; NODES]].map(|it| device.upload(&[it; 2].concat()).unwrap());
    let [next_token, next_sibling, draft_tokens] = arrays.each_ref().map(Buffer::ptr);
    let batch = DraftTrees { next_token, next_sibling, draft_tokens, root_states: roots.ptr() };

    let mut masker = TreeMasker::new(&constraint, 2, NODES, Default::default()).unwrap();
    let words = device.upload(&[u32::MAX; 2 * NODES]).unwrap();
    let masks = Bitmasks::new(words.ptr(), 1, 1).unwrap();
    replay(&device, 1, 2, |stream| unsafe { masker.write_masks(&batch, &masks, stream) });
    let (start, first, deeper) = (0b01010, 0b01110, 0b11110);
    assert_eq!(words.read(STREAM).unwrap(), [deeper, deeper, 0, 0, 0, start, first, deeper, deeper, deeper]);
    assert_eq!(masker.read_faults(STREAM).unwrap(), [Some(TreeFault::OverLimit), None]);
    let is_over =
        Vec::from_iter(masker.read_statuses(STREAM).unwrap().iter().map(|&it| it == NodeStatus::OverLimit));
    assert_eq!(is_over, [false, false, true, true, true, false, false, false, false, false]);

    let mut config = VerifyConfig::new(5, 2, NODES, NODES);
    (config.eos, config.constraint) = (vec![0], Some(constraint));
    let mut verifier = Verifier::new(&device, &config).unwrap();
    let (_buffer, logits) = favouring(&device, &[OPEN; 2 * NODES]);
    replay(&device, 1, 4, |stream| unsafe {
        verifier.verify(&batch, &logits, &Histories::EMPTY, None, stream)
    });
    let results = verifier.results(STREAM).unwrap();
    assert_eq!(results[0], Err(OVER_LIMIT));
    assert_eq!(results[1].as_ref().unwrap().tokens, [1; NODES]);
}
