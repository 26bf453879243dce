//! A small room serves any number of requests if it is collected, and one sequence can take only so much of it.

use logitmus_common::model::seeded_logit;
use logitmus_cuda::{
    BeamConfig, BeamStepper, Bitmasks, Device, DeviceConstraint, DevicePtr, Dtype, GenerateConfig, Generator,
    LiveStates, Logits, Matchers, Stream,
};
use logitmus_oracle::request::ConstraintSpec;
use logitmus_oracle::{Constraint, Token};
use logitmus_protocol::bitmask;

use crate::common::{CHECKED, counted, device};
use crate::limits::replay;
use crate::spelled;

const STREAM: Stream = Stream::DEFAULT;
const TOKENS: [&str; 12] = ["", "(", "[", "{", ")", "]", "}", "a", "([", "[{", ")(", "]{("];
/// Three sorts of bracket make many distinct stacks. A brace can be read in two ways, which makes sets.
const BRACKETS: &str = r#"root ::= "(" root* ")" | "[" root* "]" | "{" root* "}" | "{" other "a" | "a"
other ::= "(" other ")" | "a""#;

fn compile(gbnf: &str, tokens: &[&str]) -> Constraint {
    let spec = ConstraintSpec::Grammar { gbnf: gbnf.into() };
    Constraint::compile(&spec, tokens.len(), &[0], Some(&spelled(tokens))).unwrap()
}

fn after(device: &Device, constraint: &DeviceConstraint, tokens: &[i64]) -> u32 {
    let (state, given) = (device.upload(&[DeviceConstraint::START]).unwrap(), device.upload(tokens).unwrap());
    unsafe { constraint.accept(state.ptr(), given.ptr(), 1, tokens.len(), STREAM) }.unwrap();
    state.read(STREAM).unwrap()[0]
}

fn used(constraint: &DeviceConstraint) -> usize {
    constraint.read_room_used(STREAM).unwrap()
}

/// Requests of unequal ages take turns at a few matchers, and roll back across collections. Returns how many ended,
/// as an error if one then passed a limit.
fn requests_served(collects: bool) -> Result<usize, usize> {
    const SLOTS: usize = 4;
    let (device, oracle) = (device(CHECKED), compile(BRACKETS, &TOKENS));
    let constraint = DeviceConstraint::with_room(&device, &oracle, 300).unwrap();
    let start = || (Matchers::new(&constraint, 1, 2).unwrap(), vec![oracle.start()]);
    let (mut slots, mut served) = ([(); SLOTS].map(|()| start()), 0);
    let (mut token, words) = (device.allocate(1).unwrap(), device.allocate(1).unwrap());
    let (two, masks) = (device.upload(&[2]).unwrap(), Bitmasks::new(words.ptr(), 1, 1).unwrap());
    for step in 0..1200_usize {
        let slot = step % SLOTS;
        let (matcher, path) = &mut slots[slot];
        if step.is_multiple_of(23) && path.len() > 3 {
            unsafe { matcher.rollback(two.ptr(), STREAM) }.unwrap();
            path.truncate(path.len() - 2);
        } else {
            let score = |token: &Token| seeded_logit(step as u32, *token);
            let allowed = oracle.allowed(&path[path.len() - 1]).into_iter().filter(|&it| it != 0);
            let best = allowed.max_by(|left, right| score(left).total_cmp(&score(right))).unwrap();
            token.write(&[best.into()], STREAM).unwrap();
            unsafe { matcher.accept(token.ptr(), 1, STREAM) }.unwrap();
            path.push(oracle.advance(&path[path.len() - 1], best).unwrap());
        }
        unsafe { matcher.write_masks(&masks, STREAM) }.unwrap();
        if unsafe { device.download(matcher.states(), 1, STREAM) }.unwrap() == [DeviceConstraint::OVER_LIMIT]
        {
            return Err(served);
        }
        let allowed = oracle.allowed(&path[path.len() - 1]);
        assert_eq!(
            words.read(STREAM).unwrap(),
            bitmask::from_tokens(TOKENS.len(), allowed.clone()),
            "{step}"
        );
        if allowed == [0] || path.len() > 5 + 2 * slot {
            (slots[slot], served) = (start(), served + 1);
        }
        if collects && used(&constraint) > 200 {
            let live = slots.each_ref().map(|(matcher, _)| matcher.live_states());
            replay(&device, 1, SLOTS as u64 + 1, |stream| unsafe {
                constraint.collect_states(&live, stream)
            });
        }
    }
    unsafe { constraint.collect_states(&[], STREAM) }.unwrap();
    assert_eq!(used(&constraint), 0);
    Ok(served)
}

#[test]
fn a_collected_room_serves_requests_for_ever() {
    let [without, with] = [false, true].map(requests_served);
    assert!(without.is_err() && with.is_ok_and(|served| served > 100), "{without:?} and {with:?}");
}

/// If a stack were stored again in a slot that was freed before it, equal stacks would count as two.
#[test]
fn a_stack_that_stays_is_found_again_and_any_value_may_be_named() {
    let device = device(CHECKED);
    let constraint = DeviceConstraint::with_room(&device, &compile(BRACKETS, &TOKENS), 70).unwrap();
    let (dropped, kept) = ([1; 30], [[2, 1].repeat(11), vec![3, 1]].concat());
    after(&device, &constraint, &dropped);
    let state = after(&device, &constraint, &kept);
    assert!(state < DeviceConstraint::OVER_LIMIT);
    let others = [DeviceConstraint::ENDED, DeviceConstraint::OVER_LIMIT, 1 << 20, DeviceConstraint::START];
    let (live, before) = (device.upload(&[&others[..], &[state; 70]].concat()).unwrap(), used(&constraint));
    unsafe { constraint.collect_states(&[LiveStates::new(live.ptr(), 74)], STREAM) }.unwrap();
    assert!((kept.len() - 1..=before - dropped.len() + 1).contains(&used(&constraint)));
    assert_eq!(after(&device, &constraint, &kept), state);

    let refusal = unsafe { constraint.collect_states(&[LiveStates::new(DevicePtr::new(0), 1)], STREAM) };
    assert_eq!(refusal.unwrap_err().to_string(), "live states: the address is null");
    assert_eq!(after(&device, &constraint, &[1; 60]), DeviceConstraint::OVER_LIMIT);
    unsafe { constraint.forget_states(STREAM) }.unwrap();
    assert_eq!(used(&constraint), 0);
    assert!(after(&device, &constraint, &[1; 60]) < DeviceConstraint::OVER_LIMIT);
}

#[test]
fn searches_and_generation_go_on_across_collections() {
    const STEPS: usize = 14;
    let (device, vocab) = (device(CHECKED), TOKENS.len());
    let run = |collects: bool| {
        let constraint = DeviceConstraint::with_room(&device, &compile(BRACKETS, &TOKENS), 1000).unwrap();
        let (mut beams, mut sequences) =
            (BeamConfig::new(vocab, 3, STEPS), GenerateConfig::new(vocab, STEPS));
        (beams.eos, beams.constraint) = (vec![0], Some(constraint.clone()));
        (sequences.eos, sequences.constraint) = (vec![0], Some(constraint.clone()));
        let mut search = BeamStepper::new(&device, &beams, &[vec![1]]).unwrap();
        let mut generator = Generator::new(&device, &sequences, &vec![vec![1]; 3]).unwrap();
        for step in 0..STEPS as u32 {
            let opens = |at: Token| if [1, 2, 3, 8, 9].contains(&(at as usize % vocab)) { 4.0 } else { 0.0 };
            let values = (0..3 * vocab as Token).map(|at| seeded_logit(step, at) + opens(at));
            let buffer = device.upload(&Vec::from_iter(values)).unwrap();
            let logits = Logits::new(buffer.ptr().address(), Dtype::F32, 3, vocab, vocab).unwrap();
            unsafe { search.step(&logits, STREAM) }.unwrap();
            unsafe { generator.step(&logits, None, None, STREAM) }.unwrap();
            if collects {
                unsafe {
                    constraint.collect_states(&[search.live_states(), generator.live_states()], STREAM)
                }
                .unwrap();
            }
        }
        let mut outputs = search.results(STREAM).unwrap().remove(0).unwrap();
        outputs.extend(generator.results(STREAM).unwrap().into_iter().map(Result::unwrap));
        (outputs, used(&constraint))
    };
    let ((expected, all), (seen, kept)) = (run(false), run(true));
    assert_eq!(seen, expected);
    assert!(kept < all, "{kept} of {all}");
}

#[test]
fn one_token_or_one_mask_adds_only_so_many_stacks() {
    let device = device(CHECKED);
    // 16 distinct nests of 400 brackets: in one token, and each in a token that first closes a bracket.
    let nest = |number: usize| {
        let sorts = (0..400).map(|level| number >> (level % 4) & 1);
        let opening = String::from_iter(sorts.clone().map(|sort| ['(', '['][sort]));
        opening + &String::from_iter(sorts.rev().map(|sort| [')', ']'][sort]))
    };
    let long = [String::from_iter((0..16).map(nest))].into_iter();
    let long = Vec::from_iter(long.chain((0..16).map(|number| format!("}}{}", nest(number)))));
    let tokens = Vec::from_iter(["", "(", "{"].into_iter().chain(long.iter().map(String::as_str)));
    let oracle = compile(r#"root ::= "(" root* ")" | "[" root* "]" | "{" root* "}""#, &tokens);
    let constraint = DeviceConstraint::with_room(&device, &oracle, 20_000).unwrap();
    let most = DeviceConstraint::MAX_NEW_STACKS;

    assert_eq!(after(&device, &constraint, &[1, 3]), DeviceConstraint::OVER_LIMIT);
    assert!((most..=most + 2).contains(&used(&constraint)), "{}", used(&constraint));
    unsafe { constraint.forget_states(STREAM) }.unwrap();

    let mut matchers = Matchers::new(&constraint, 2, 0).unwrap();
    let (tokens, words) = (device.upload(&[1, 2, 1, 1]).unwrap(), device.allocate(2).unwrap());
    unsafe { matchers.accept(tokens.ptr(), 2, STREAM) }.unwrap();
    let before = used(&constraint);
    unsafe { matchers.write_masks(&Bitmasks::new(words.ptr(), 1, 1).unwrap(), STREAM) }.unwrap();
    assert_eq!(used(&constraint) - before, most);
    assert_eq!(words.read(STREAM).unwrap(), [0, 0b1110]);
}

#[test]
fn a_grammar_holds_only_the_room_that_it_needs() {
    let device = device(CHECKED);
    let upload = |gbnf, room| DeviceConstraint::with_room(&device, &compile(gbnf, &TOKENS), room).unwrap();
    let (small, large, flat) =
        (upload(BRACKETS, 16), upload(BRACKETS, 1616), upload(r#"root ::= "a"+"#, 1616));
    assert_eq!(large.device_bytes() - small.device_bytes(), 1600 * 8 + 1600 / 4);
    assert_eq!((large.room(), flat.room(), used(&flat)), (1616, 0, 0));
    counted(&device, 0, || unsafe { flat.collect_states(&[], STREAM) });
}
