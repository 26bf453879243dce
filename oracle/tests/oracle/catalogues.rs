use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use logitmus_oracle::request::ConstraintSpec;
use logitmus_oracle::{Constraint, Token};
use proptest::collection::vec;
use tempfile::{NamedTempFile, tempdir};

use crate::strategies;

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../conformance/tests/frozen/catalogue/1.trie");

/// Every member, found by following what the constraint allows.
fn members(trie: &Constraint) -> BTreeSet<Vec<Token>> {
    let (mut found, mut open) = (BTreeSet::new(), vec![(trie.start(), Vec::new())]);
    while let Some((state, path)) = open.pop() {
        for token in trie.allowed(&state).into_iter().filter(|token| !trie.eos().contains(token)) {
            open.push((trie.advance(&state, token).unwrap(), [&path[..], &[token]].concat()));
        }
        found.extend(trie.is_member(&state).then_some(path));
    }
    found
}

fn opened(path: &Path) -> [io::Result<Constraint>; 2] {
    // SAFETY: no test writes to a file that it has mapped.
    [Constraint::load(path), unsafe { Constraint::map(path) }]
}

fn complaint(bytes: &[u8]) -> String {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let [loaded, mapped] = opened(file.path()).map(Result::unwrap_err);
    assert_eq!((loaded.kind(), loaded.to_string()), (ErrorKind::InvalidData, mapped.to_string()));
    loaded.to_string().strip_prefix(&format!("{}: ", file.path().display())).unwrap().into()
}

#[test]
fn flat_arrays_give_their_members_and_a_file_keeps_them() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("ids.trie");
    strategies::for_each(40, vec(vec(1..5_u32, 0..5), 0..60), |ids| {
        let (tokens, mut offsets) = (ids.concat(), vec![0]);
        ids.iter().for_each(|id| offsets.push(offsets[offsets.len() - 1] + id.len()));
        let rows = &tokens[..tokens.len() / 3 * 3];
        let expected = BTreeSet::from_iter(rows.chunks(3).map(Vec::from));
        assert_eq!(members(&Constraint::trie_of_rows(rows, 3, 6, &[0]).unwrap()), expected);

        Constraint::trie_of_ragged(&tokens, &offsets, 6, &[5, 0]).unwrap().save(&path).unwrap();
        for trie in opened(&path).map(Result::unwrap) {
            assert_eq!((trie.vocab_size(), trie.eos()), (6, &[0, 5][..]));
            assert_eq!(members(&trie), BTreeSet::from_iter(ids.iter().cloned()));
        }
    });
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn flat_arrays_of_a_wrong_shape_are_refused() {
    let rows = |length| Constraint::trie_of_rows(&[1, 2, 3, 9], length, 5, &[0]).unwrap_err().field.unwrap();
    assert_eq!([0, 3, 2].map(rows), ["length", "length", "constraint.sequences[1][1]"]);
    let ragged = |at: &[usize]| Constraint::trie_of_ragged(&[1, 0], at, 5, &[0]).unwrap_err().field.unwrap();
    assert_eq!(
        [&[][..], &[1, 2], &[0, 1], &[0, 7, 2], &[0, 1, 2]].map(ragged),
        ["offsets", "offsets", "offsets", "offsets[2]", "constraint.sequences[1][0]"]
    );
}

#[test]
fn a_catalogue_of_format_1_opens() {
    for trie in opened(Path::new(FROZEN)).map(Result::unwrap) {
        assert_eq!((trie.vocab_size(), trie.eos()), (300, &[0, 299][..]));
        assert_eq!(members(&trie), [vec![], vec![1], vec![1, 4], vec![1, 5, 6], vec![7, 1]].into());
    }
}

#[test]
fn a_file_that_is_cut_short_changed_or_foreign_is_refused() {
    let whole = fs::read(FROZEN).unwrap();
    for at in 0..whole.len() {
        complaint(&whole[..at]);
        let mut changed = whole.clone();
        changed[at] ^= 1 << (at % 8);
        complaint(&changed);
    }
    assert_eq!(complaint(br#"{"format": 1}"#), "it is not a logitmus catalogue");
    assert_eq!(
        complaint(b"LGTMTRIE\x02\0\0\0"),
        "format 2 is newer than this logitmus reads (up to 1); upgrade logitmus"
    );
    assert_eq!(
        complaint(&[&whole[..], &[0]].concat()),
        "the catalogue is damaged: it has 97 bytes, but its header says 96"
    );
}

#[test]
fn a_right_checksum_does_not_excuse_a_wrong_trie() {
    let whole = fs::read(FROZEN).unwrap();
    for (word, value, cause) in [
        (4, 0_u32, "vocab_size: must not be empty or zero"),
        (6, 0, "no trie has 0 nodes and 2 EOS ids"),
        (8, 300, "eos[1]: token 300 is outside the vocabulary of 300"),
        (9, 1, "its nodes do not own all edges"),
        (16, 7, "its nodes do not own all edges"),
        (10, 0, "node 1 is not below the root"),
        (11, 1, "node 1 has edges that do not exist"),
        (11, u32::MAX, "node 1 has edges that do not exist"),
        (18, 1, "node 0 has its tokens out of order"),
        (22, 299, "token 299 is an EOS id, or is outside the vocabulary"),
        (22, 300, "token 300 is an EOS id, or is outside the vocabulary"),
        (23, 0b010_1011, "node 6 leads to no member"),
    ] {
        let mut bytes = whole.clone();
        bytes[4 * word..][..4].copy_from_slice(&value.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[16..]);
        bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
        assert_eq!(complaint(&bytes), format!("the catalogue is damaged: {cause}"));
    }
}

#[test]
fn saving_spares_those_who_hold_the_old_file_and_takes_only_tries() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("ids.trie");
    let save = |id| Constraint::trie_of_rows(&[id], 1, 4, &[0]).unwrap().save(&path).unwrap();
    save(1);
    let [_, mapped] = opened(&path);
    save(2);
    assert_eq!(members(&mapped.unwrap()), [vec![1]].into());

    let automaton = ConstraintSpec::Automaton { start: 0, accepting: vec![0], edges: vec![(0, 1, 0)] };
    let refused = Constraint::compile(&automaton, 4, &[0], None).unwrap().save(&path);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(members(&Constraint::load(&path).unwrap()), [vec![2]].into());
    assert_eq!(Constraint::load(&folder).unwrap_err().kind(), ErrorKind::InvalidInput);
}
