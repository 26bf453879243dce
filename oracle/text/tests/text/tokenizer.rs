use logitmus_text::{TextError, Vocabulary};
use serde_json::{Value, json};

fn load(model: Value, decoder: Value, added: &[(u32, &str, bool)]) -> Result<Vocabulary, TextError> {
    let added = added.iter().map(|(id, content, special)| {
        json!({"id": id, "content": content, "special": special,
               "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    });
    let file = json!({"version": "1.0", "added_tokens": added.collect::<Value>(), "decoder": decoder, "model": model});
    Vocabulary::from_tokenizer_json(&file.to_string())
}

fn bpe(pieces: &[&str]) -> Value {
    json!({"type": "BPE", "vocab": pieces.iter().copied().zip(0..).collect::<Value>(), "merges": []})
}

fn byte_level() -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true})
}

#[track_caller]
fn assert_spellings(vocabulary: Result<Vocabulary, TextError>, expected: &[&[u8]]) {
    let vocabulary = vocabulary.unwrap();
    assert_eq!(
        (0..vocabulary.len() as u32).map(|token| vocabulary.bytes(token)).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn byte_level_tokens_may_be_part_of_a_character() {
    let model = bpe(&["Ġa", "Ċ", "Ã", "Ã©", "ĀġŃ", "<0x41>"]);
    let loaded = load(model, byte_level(), &[(6, "<|end|>", true), (7, "a 中", false)]);
    assert_spellings(
        loaded,
        &[b" a", b"\n", b"\xC3", b"\xC3\xA9", b"\0\x7F\xAD", b"<0x41>", b"", "a 中".as_bytes()],
    );
}

#[test]
fn byte_fallback_gives_lone_bytes_and_the_leading_space_stays() {
    let decoder = json!({"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]});
    let loaded = load(bpe(&["<s>", "<0xE2>", "▁▁é", "<0xZZ>"]), decoder, &[(0, "<s>", true)]);
    assert_spellings(loaded, &[b"", b"\xE2", "  é".as_bytes(), b"<0xZZ>"]);
}

#[test]
fn metaspace_alone_has_no_byte_tokens() {
    let model =
        json!({"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0], ["▁a", -1.0], ["<0x41>", -2.0]]});
    let decoder = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"});
    assert_spellings(load(model, decoder, &[(0, "<unk>", true)]), &[b"", b" a", b"<0x41>"]);
}

#[test]
fn unused_ids_have_no_bytes_and_ids_have_a_limit() {
    let sparse = |id: u32| load(json!({"type": "BPE", "vocab": {"a": id}, "merges": []}), byte_level(), &[]);
    assert_spellings(sparse(2), &[b"", b"", b"a"]);
    assert!(sparse(1 << 24).unwrap_err().is_over_limit());
}

#[test]
fn tokens_without_fixed_bytes_are_refused_by_name() {
    for (decoder, cause) in [
        (json!({"type": "WordPiece", "prefix": "##", "cleanup": true}), "WordPiece"),
        (json!({"type": "BPEDecoder", "suffix": "</w>"}), "BPEDecoder"),
        (json!({"type": "Replace", "pattern": {"Regex": "a+"}, "content": ""}), "Replace"),
        (json!({"type": "Sequence", "decoders": [{"type": "Fuse"}, byte_level()]}), "ByteLevel"),
        (Value::Null, "no decoder"),
    ] {
        let message = load(bpe(&["a"]), decoder, &[]).unwrap_err().to_string();
        assert!(message.contains("no fixed bytes") && message.contains(cause), "{message}");
    }
}

#[test]
fn other_files_are_refused() {
    for json in [
        "",
        "[]",
        "{}",
        r#"{"model": 3}"#,
        r#"{"decoder": {"type": "New"}}"#,
        r#"{"normalizer": {"type": "Precompiled"}}"#,
    ] {
        let message = Vocabulary::from_tokenizer_json(json).unwrap_err().to_string();
        assert!(message.starts_with("not a tokenizer.json"), "{message}");
    }
}
