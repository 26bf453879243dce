//! The rows of the benchmark, by name.

use anyhow::{Result, ensure};
use logitmus_protocol::Dtype;
use wildmatch::WildMatch;

use super::beams::{BeamShape, Catalogue, Ids, VOCAB_SIZE};
use super::trees::{Language, Tokens, TreeShape};

const WIDTHS: [usize; 5] = [2, 8, 32, 128, 512];
const GPT2_VOCAB_SIZE: usize = 50_257;
/// Rows whose name starts so take too much time and memory to run unasked.
const HEAVY: [&str; 2] = ["catalogue", "retrieval"];

/// The vocabulary is EOS and the codes of four levels.
pub(super) const RETRIEVAL: BeamShape = BeamShape {
    prompts: 32,
    width: 128,
    vocab_size: 1 + 4 * 8192,
    dtype: Dtype::F32,
    catalogue: Some(Catalogue { count: 10_000_000, length: 4, ids: Ids::Semantic(8192) }),
};

/// Nearly every token is allowed at every node.
const DENSE: Language = Language::Pattern("[A-Za-z0-9 ,.]*");
/// Lines of JSON, in which literals alternate with free text.
const RECORDS: Language = Language::Pattern(
    r#"(\{"name": "[A-Za-z ]+", "age": [0-9]{1,3}, "email": "[a-z0-9.]+@[a-z]+\.(com|org)"\}\n)+"#,
);
/// Any JSON value, from some way inside one.
const JSON: Language =
    Language::Grammar { gbnf: include_str!("json.gbnf"), opening: r#"{"items": [{"tags": ["# };

#[derive(Clone, Copy)]
pub(crate) enum Work {
    Beams(BeamShape),
    Trees(TreeShape),
    Schemas,
    /// A token from each of this many rows.
    Sampling(usize),
}

fn all() -> Vec<(String, Work)> {
    let mut rows = Vec::new();
    let of = |count, ids| Some(Catalogue { count, length: 8, ids });
    for (family, dtype, catalogue, widths) in [
        ("beam-step", Dtype::F32, None, &WIDTHS[..]),
        ("beam-step-bf16", Dtype::Bf16, None, &WIDTHS[..4]),
        ("beam-step-trie", Dtype::F32, of(100_000, Ids::Semantic(256)), &WIDTHS),
        ("beam-step-scattered-trie", Dtype::F32, of(100_000, Ids::Scattered), &[128]),
        ("catalogue-10m", Dtype::F32, of(10_000_000, Ids::Semantic(256)), &[128]),
        ("catalogue-10m-scattered", Dtype::F32, of(10_000_000, Ids::Scattered), &[128]),
    ] {
        let shape = |width| BeamShape { prompts: 1, width, vocab_size: VOCAB_SIZE, dtype, catalogue };
        rows.extend(widths.iter().map(|&width| (format!("{family}/k{width}"), Work::Beams(shape(width)))));
    }
    rows.push(("retrieval-10m/32x128".into(), Work::Beams(RETRIEVAL)));
    rows.extend([1, 64].map(|batch| (format!("sample/{batch}"), Work::Sampling(batch))));
    for (source, tokens) in [("seeded", Tokens::Seeded(GPT2_VOCAB_SIZE)), ("tokenizer", Tokens::OfTokenizer)]
    {
        for (kind, language) in [("dense", DENSE), ("records", RECORDS), ("json", JSON)] {
            rows.push((
                format!("tree/{kind}/{source}"),
                Work::Trees(TreeShape { trees: 1, language, tokens }),
            ));
        }
    }
    let large = TreeShape { trees: 1, language: JSON, tokens: Tokens::Seeded(VOCAB_SIZE) };
    rows.push(("tree/json/large".into(), Work::Trees(large)));
    let batch = TreeShape { trees: 64, language: RECORDS, tokens: Tokens::Seeded(VOCAB_SIZE) };
    rows.push(("tree-batch/64x64".into(), Work::Trees(batch)));
    rows.push(("tree-batch/json-64x64".into(), Work::Trees(TreeShape { language: JSON, ..batch })));
    rows.push(("schemas/tokenizer".into(), Work::Schemas));
    rows
}

/// A filter that matches nothing is an error, since it is most likely misspelt.
pub(crate) fn select(
    globs: &[String],
    scale: bool,
    can_run: impl Fn(&Work) -> bool,
) -> Result<Vec<(String, Work)>> {
    let mut rows = all();
    rows.retain(|(_, work)| can_run(work));
    let is_heavy = |name: &str| HEAVY.iter().any(|family| name.starts_with(family));
    let takes = |glob: &str, name: &str| {
        WildMatch::new(glob).matches(name) && (scale || !is_heavy(name) || is_heavy(glob))
    };
    for glob in globs {
        ensure!(
            rows.iter().any(|(name, _)| takes(glob, name)),
            "no row matches {glob:?}; the rows are {}, and --tokenizer adds tree/*/tokenizer",
            Vec::from_iter(rows.iter().map(|(name, _)| name.as_str())).join(", ")
        );
    }
    rows.retain(|(name, _)| {
        globs.iter().any(|glob| takes(glob, name)) || globs.is_empty() && takes("*", name)
    });
    Ok(rows)
}
