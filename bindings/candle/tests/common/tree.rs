//! Draft trees on any device.

use logitmus_candle::candle_core::{Device, Tensor};
use logitmus_candle::{Constraint, ConstraintSpec, DraftTree, Hex, TreeMasker};
use logitmus_oracle::request;
use logitmus_oracle::tree::{self, Status};
use serde_json::json;

use super::strategies::{draft_tree, for_each};

/// The first is EOS.
pub(crate) const SPELLINGS: [&str; 8] = ["", "(", "[", ")", "]", "1", ",", "]]"];

pub(crate) trait Start: Fn(&Constraint) -> TreeMasker<'_> {}
impl<F: Fn(&Constraint) -> TreeMasker<'_>> Start for F {}

fn vocabulary() -> Vec<Hex> {
    SPELLINGS.map(|text| Hex(text.into())).into()
}

pub(crate) fn on_text(spec: &ConstraintSpec) -> Constraint {
    Constraint::compile(spec, SPELLINGS.len(), &[0], Some(&vocabulary())).unwrap()
}

pub(crate) fn tree_of([next_token, next_sibling, draft_tokens]: &[Tensor; 3]) -> DraftTree<'_> {
    DraftTree { next_token, next_sibling, draft_tokens }
}

/// The arrays and the masks are views, and the masker is a clone. Returns how many nodes are live.
fn assert_same_masks(request: &request::DraftTree, device: &Device, start: &impl Start) -> usize {
    let constraint = request.validate().unwrap();
    let mut first = start(&constraint);
    first.accept(&request.prefix).unwrap();
    let (masker, nodes, words) = (first.clone(), request.draft_tokens.len(), first.mask_words());
    let buffer = Tensor::from_vec(vec![7_u32; (nodes + 2) * words], (nodes + 2, words), device).unwrap();
    let arrays = [&request.next_token, &request.next_sibling, &request.draft_tokens]
        .map(|it| Tensor::new([&[9], &it[..]].concat(), device).unwrap().narrow(0, 1, nodes).unwrap());
    let live = masker.write_masks(tree_of(&arrays), &buffer.narrow(0, 1, nodes).unwrap()).unwrap();

    let (answer, statuses) = tree::run(request, Default::default()).unwrap();
    let guard = vec![vec![7; words]];
    let expected = [guard.clone(), answer.masks.into_iter().flatten().collect(), guard].concat();
    assert_eq!(buffer.to_vec2::<u32>().unwrap(), expected);
    assert_eq!(live, Vec::from_iter(statuses.iter().map(|node| node.status == Status::Live)));
    live.into_iter().filter(|&it| it).count()
}

pub(crate) fn assert_equals_the_oracle(cases: u32, device: &Device, start: impl Start) {
    for_each(cases, draft_tree(), |(request, _)| _ = assert_same_masks(&request, device, &start));
}

/// After `[`, the drafts are `[1]]` and EOS, and beside them `)`.
pub(crate) fn assert_text_equals_the_oracle(device: &Device, start: impl Start) {
    let grammar = json!({"kind": "grammar", "gbnf": r#"root ::= "1" | "[" (root ("," root)*)? "]""#});
    for constraint in [grammar, json!({"kind": "json_schema", "schema": {"type": "array", "maxItems": 2}})] {
        let mut request =
            request::DraftTree::new(SPELLINGS.len(), serde_json::from_value(constraint).unwrap());
        (request.eos, request.vocabulary, request.prefix) = (vec![0], Some(vocabulary()), vec![2]);
        (request.next_token, request.next_sibling) = (vec![1, 2, 3, 4, -1, -1], vec![-1, 5, -1, -1, -1, -1]);
        request.draft_tokens = vec![0, 2, 5, 7, 0, 3];
        assert_eq!(assert_same_masks(&request, device, &start), 4);
    }
}

pub(crate) fn assert_an_error_changes_nothing(device: &Device, start: impl Start) {
    let trie = ConstraintSpec::Trie { sequences: vec![vec![1, 32], vec![31]] };
    let constraint = Constraint::compile(&trie, 33, &[0], None).unwrap();
    let (mut masker, bitmask) = (start(&constraint), Tensor::new(&[[5_i32; 2]; 2], device).unwrap());
    let refusal = masker.accept(&[1, 2]).unwrap_err().to_string();
    assert_eq!(refusal, "invalid_request: tokens[1]: the constraint forbids token 2 here");
    let write = |children: [i64; 2]| {
        let arrays = [children, [-1, -1], [0, 1]].map(|it| Tensor::new(&it, device).unwrap());
        masker.write_masks(tree_of(&arrays), &bitmask).map_err(|error| error.to_string())
    };
    assert_eq!(write([1, 1]), Err("invalid_tree: next_token[1]: node 1 is linked to twice".into()));
    assert_eq!(bitmask.to_vec2::<i32>().unwrap(), [[5; 2]; 2]);
    assert_eq!(write([1, -1]), Ok(vec![true; 2]));
    assert_eq!(bitmask.to_vec2::<i32>().unwrap(), [[i32::MIN + 2, 0], [0, 1]]);
}
