//! Constraints, and the text that tokens spell. Patterns and grammars keep to what every dialect shares.

use logitmus_protocol::request::{ConstraintSpec, Hex};
use logitmus_protocol::{Token, known};
use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::strategy::Union;

use super::world::World;
use super::{Part, field, one_of};

/// A text constraint is asked about every token of every row, so it is kept to requests with few.
const MOST_WORK_ON_TEXT: usize = 1 << 12;
/// What spellings are made of: characters, and the halves of one.
const PIECES: [&[u8]; 11] = [b"a", b"a", b"b", b"b", b"c", b"(", b")", b")", b"\xc3\xa9", b"\xc3", b"\xa9"];
const LITERALS: [&str; 9] = ["a", "b", "c", "ab", "ba", "aa", "(", ")", "é"];

pub(crate) fn constraint(world: &World) -> Part {
    let text = if world.sizes.work() <= MOST_WORK_ON_TEXT { 1 } else { 0 };
    let regex = expression(false, &[]).prop_map(|pattern| ConstraintSpec::Regex { pattern }).boxed();
    let weighted = |kind: ConstraintSpec| match kind.known() {
        known::ConstraintSpec::Trie { .. } => (3, trie(world)),
        known::ConstraintSpec::Automaton { .. } => (2, automaton(world)),
        known::ConstraintSpec::Regex { .. } => (text, regex.clone()),
        known::ConstraintSpec::Grammar { .. } => (text, grammar()),
        // The tokens here spell no JSON. `run --schemas` is the way to try many schemas.
        known::ConstraintSpec::JsonSchema { .. } => (0, Just(kind).boxed()),
        known::ConstraintSpec::After { .. } => {
            let parts = (vec(ordinary_tokens(world), 1..4), prop_oneof![trie(world), automaton(world)]);
            (text, parts.prop_map(|(marker, inner)| ConstraintSpec::after(marker, inner)).boxed())
        }
    };
    let kinds = ConstraintSpec::of_each_kind().into_iter().map(weighted).filter(|(weight, _)| *weight > 0);
    field("constraint", Union::new_weighted(kinds.collect()).boxed())
}

fn ordinary_tokens(world: &World) -> BoxedStrategy<Token> {
    one_of(Vec::from_iter(world.palette.iter().copied().filter(|token| !world.eos.contains(token))))
}

fn trie(world: &World) -> BoxedStrategy<ConstraintSpec> {
    let (token, steps) = (ordinary_tokens(world), world.sizes.steps.min(40));
    prop_oneof![
        // With about as many members as beams, a search runs short of candidates.
        5 => vec(vec(token.clone(), 0..steps.max(2)), 1..=world.sizes.width + 2),
        2 => vec(vec(token.clone(), 0..=steps + 1), 4..24),
        // Ids of one length, which need no EOS.
        1 => vec(vec(token, steps), 1..40),
    ]
    .prop_map(|sequences| ConstraintSpec::Trie { sequences })
    .boxed()
}

fn automaton(world: &World) -> BoxedStrategy<ConstraintSpec> {
    let (vocab, eos) = (world.sizes.vocab as Token, world.eos.clone());
    // State 3 has no edges.
    let target = one_of([0, 1, 2, 0, 1, 2, 0, 1, 2, 3]);
    let edges = btree_map((0..3_u32, ordinary_tokens(world)), target, 1..=3 * world.palette.len().min(6) / 2);
    let dense_stride = prop::option::weighted(0.25, one_of([1, 2, 3, 31]));
    let parts = (edges, dense_stride, btree_set(0..4_u32, 1..4), one_of([0, 0, 1]));
    let assemble = parts.prop_map(move |(mut edges, stride, accepting, start)| {
        let dense = stride.into_iter().flat_map(|stride| (0..vocab.min(2048)).step_by(stride));
        edges.extend(dense.filter(|token| !eos.contains(token)).map(|token| ((1, token), token % 3)));
        let edges = edges.into_iter().map(|((from, token), to)| (from, token, to)).collect();
        ConstraintSpec::Automaton { start, accepting: accepting.into_iter().collect(), edges }
    });
    assemble.boxed()
}

/// A regular expression, or the body of a GBNF rule, which may name `rules`.
fn expression(is_gbnf: bool, rules: &[&str]) -> BoxedStrategy<String> {
    let literal = |text: &str| match is_gbnf {
        true => format!("\"{text}\""),
        false => text.replace('(', r"\(").replace(')', r"\)"),
    };
    let classes = ["[ab]", "[a-c]", "[bcé]", "[^a]"].iter().chain(rules.iter().cycle().take(4));
    let leaves = LITERALS.into_iter().map(literal).chain(classes.map(ToString::to_string));
    let gap = if is_gbnf { " " } else { "" };
    let compound = move |inner: BoxedStrategy<String>| {
        let repeats = one_of(["*", "+", "?", "{2}", "{1,3}", "{0,2}"]);
        prop_oneof![
            vec(inner.clone(), 1..4).prop_map(move |parts| parts.join(gap)),
            (inner.clone(), inner.clone())
                .prop_map(move |(left, right)| format!("({left}{gap}|{gap}{right})")),
            (inner, repeats).prop_map(|(body, repeat)| format!("({body}){repeat}")),
        ]
    };
    let piece = one_of(Vec::from_iter(leaves)).prop_recursive(3, 10, 2, compound);
    vec(piece, 1..4).prop_map(move |parts| parts.join(gap)).boxed()
}

/// Each rule has an alternative that names no rule, so it derives some text.
fn grammar() -> BoxedStrategy<ConstraintSpec> {
    let base = || prop_oneof![3 => expression(true, &[]), 1 => Just("\"\"".to_owned())];
    let rule = |names: &[&str]| {
        (expression(true, names), base()).prop_map(|(body, base)| format!("{body} | {base}"))
    };
    prop_oneof![
        expression(true, &[]).prop_map(|body| format!("root ::= {body}")),
        rule(&["root"]).prop_map(|body| format!("root ::= {body}")),
        (expression(true, &["item"]), rule(&["item"]))
            .prop_map(|(root, item)| format!("root ::= {root} item\nitem ::= {item}")),
    ]
    .prop_map(|gbnf| ConstraintSpec::Grammar { gbnf })
    .boxed()
}

pub(crate) fn stop_strings() -> Part {
    field("stop_strings", vec(vec(one_of(LITERALS), 1..3).prop_map(|parts| parts.concat()), 1..3).boxed())
}

/// The first ordinary tokens are single letters, so that most patterns can be spelled.
pub(crate) fn vocabulary(world: &World) -> Part {
    let (vocab, eos) = (world.sizes.vocab, world.eos.clone());
    let spelling = prop_oneof![24 => vec(one_of(PIECES), 1..4), 1 => Just(vec![])];
    let spell = move |drawn: Vec<Vec<&[u8]>>| {
        let letters = [b"a", b"b"].map(|letter| letter.to_vec());
        let mut ordinary = letters.into_iter().chain(drawn.iter().map(|pieces| pieces.concat()));
        let of_token = |token| match eos.contains(&token) {
            true => format!("<eos{token}>").into_bytes(),
            false => ordinary.next().unwrap_or_else(|| format!("a{token}").into_bytes()),
        };
        Vec::from_iter((0..vocab as Token).map(of_token).map(Hex))
    };
    field("vocabulary", vec(spelling, vocab.min(64)).no_shrink().prop_map(spell).boxed())
}
