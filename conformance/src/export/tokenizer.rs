//! The tokenizer of a checkpoint: the request's `vocabulary` if it has one, and otherwise a word for each id.

use std::collections::HashSet;

use logitmus_protocol::Token;
use logitmus_protocol::request::Hex;
use serde_json::{Map, Value, json};

use super::table::Table;

/// Names must differ, and not be empty. Where spellings fall short, this and the id are added, and the decoder
/// drops them. It stands for no byte.
const MARK: char = '№';

/// The contents of `tokenizer.json` and of `tokenizer_config.json`.
pub(crate) fn descriptions(table: &Table) -> [Value; 2] {
    let names = table.vocabulary.as_deref().map_or_else(|| words(table.vocab_size), byte_level_names);
    let name = |token: Token| &names[token as usize];
    let vocab: Map<_, _> = names.iter().cloned().zip((0_u32..).map(Value::from)).collect();
    let mut config = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": table.positions,
        "eos_token": table.eos.first().copied().map(name),
    });
    let mut tokenizer = json!({"version": "1.0", "added_tokens": []});
    if table.vocabulary.is_some() {
        // The pad id is not named, since a special token would lose its bytes in a text.
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
        let unmark = json!({"type": "Replace", "pattern": {"Regex": format!("{MARK}[0-9]+")}, "content": ""});
        tokenizer["decoder"] = if marked(table).is_empty() {
            bytes.clone()
        } else {
            json!({"type": "Sequence", "decoders": [unmark, bytes]})
        };
        tokenizer["pre_tokenizer"] = bytes;
        tokenizer["model"] = json!({"type": "BPE", "vocab": vocab, "merges": []});
    } else {
        tokenizer["pre_tokenizer"] = json!({"type": "WhitespaceSplit"});
        tokenizer["model"] = json!({"type": "WordLevel", "vocab": vocab, "unk_token": name(0)});
        (config["unk_token"], config["pad_token"]) = (json!(name(0)), json!(table.pad.map(name)));
    }
    [tokenizer, config]
}

/// The tokens whose bytes only the decoder of `tokenizer.json` tells.
pub(crate) fn marked(table: &Table) -> Vec<Token> {
    let names = byte_level_names(table.vocabulary.as_deref().unwrap_or_default());
    (0..).zip(names).filter(|(_, name)| name.contains(MARK)).map(|(token, _)| token).collect()
}

/// Names of one length: a special token is matched inside text, so none may begin another.
fn words(vocab_size: usize) -> Vec<String> {
    let digits = (vocab_size - 1).to_string().len();
    (0..vocab_size).map(|token| format!("t{token:0digits$}")).collect()
}

fn byte_level_names(vocabulary: &[Hex]) -> Vec<String> {
    let mut taken = HashSet::from([&[][..]]);
    let mut names = Vec::new();
    for (token, Hex(bytes)) in vocabulary.iter().enumerate() {
        let name = byte_level(bytes);
        names.push(if taken.insert(bytes) { name } else { format!("{name}{MARK}{token}") });
    }
    names
}

/// A token's name in a byte-level vocabulary.
pub(crate) fn byte_level(bytes: &[u8]) -> String {
    bytes.iter().copied().map(letter).collect()
}

/// GPT-2's alphabet: a printable byte of Latin-1 is itself, and the others follow in order from U+0100.
fn letter(byte: u8) -> char {
    let code = u32::from(byte);
    let code = match byte {
        0x00..=0x20 => 0x100 + code,
        0x7F..=0xA0 => 0x121 + (code - 0x7F),
        0xAD => 0x143,
        _ => code,
    };
    char::from_u32(code).expect("it is below the surrogates")
}
