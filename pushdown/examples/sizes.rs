//! Measures the flat form: `sizes tokenizer.json FILE...`.
//!
//! A file is a `.gbnf` grammar, which is walked at random, or has a group `{"name", "schema", "tests"}` a line, whose
//! valid instances are read. Each gets a line with the size of its arrays and the most stacks and depth that it needed.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use logitmus_pushdown::flat::{Bounds, Pushdown, Stacks};
use logitmus_pushdown::{Lexicon, Markers};
use logitmus_text::{Grammar, Vocabulary};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Deserializer, Value};

const UNBOUNDED: Bounds = Bounds { stacks: usize::MAX, depth: usize::MAX };

fn main() -> Result<(), Box<dyn Error>> {
    let mut paths = std::env::args().skip(1);
    let tokenizer = std::fs::read_to_string(paths.next().ok_or("usage: sizes tokenizer.json FILE...")?)?;
    let tokens = Vocabulary::from_tokenizer_json(&tokenizer)?;
    let lexicon = Arc::new(Lexicon::new((0..tokens.len() as u32).map(|token| tokens.bytes(token))));
    // Token b is byte b.
    let bytes = Vec::from_iter(0..=u8::MAX);
    let alphabet = Lexicon::new(bytes.chunks(1));
    println!("name\tms\tstates\tmasks\tkB\tmost open\tstacks\tdepth");
    let report = |name: &str, grammar: Grammar, read: &dyn Fn(&Pushdown) -> Vec<Bounds>| {
        let started = Instant::now();
        let flat = match Pushdown::new(&grammar.bnf(), &lexicon, &Markers::default(), &[]) {
            Ok(flat) => flat,
            Err(error) => return println!("{name}\t{error}"),
        };
        let (time, peaks) = (started.elapsed().as_millis(), read(&flat));
        let sizes = [
            flat.states.len(),
            flat.masks.len() / flat.words,
            flat.bytes() / 1000,
            flat.states.iter().map(|state| flat.open.get(state.open).len()).max().unwrap_or(0),
            peaks.iter().map(|peak| peak.stacks).max().unwrap_or(0),
            peaks.iter().map(|peak| peak.depth).max().unwrap_or(0),
        ];
        println!("{name}\t{time}\t{}", sizes.map(|size| size.to_string()).join("\t"));
    };
    let step = |flat: &Pushdown, from: &Stacks, byte: u8| {
        from.advance(flat, &alphabet, byte.into(), UNBOUNDED).ok()?
    };
    for path in paths {
        let text = std::fs::read_to_string(&path)?;
        if path.ends_with(".gbnf") {
            let wander = |flat: &Pushdown, seed| {
                let (mut random, mut order) = (ChaCha8Rng::seed_from_u64(seed), bytes.clone());
                let next = |from: &Stacks| {
                    order.shuffle(&mut random);
                    order.iter().find_map(|&byte| step(flat, from, byte))
                };
                let walk = std::iter::successors(Some(Stacks::start(flat)), next);
                Some(walk.take(400).last()?.peak)
            };
            report(&path, Grammar::parse(&text)?, &|flat| {
                (0..40).filter_map(|seed| wander(flat, seed)).collect()
            });
            continue;
        }
        for group in Deserializer::from_str(&text).into_iter::<Value>() {
            let group = group?;
            let Ok(grammar) = Grammar::from_json_schema(&group["schema"]) else { continue };
            let valid =
                || group["tests"].as_array().into_iter().flatten().filter(|test| test["valid"] == true);
            let read = |flat: &Pushdown, text: String| {
                let mut bytes = text.bytes();
                let walk =
                    std::iter::successors(Some(Stacks::start(flat)), |from| step(flat, from, bytes.next()?));
                Some(walk.last()?.peak)
            };
            let name = group["name"].as_str().unwrap_or(&path);
            report(name, grammar, &|flat| {
                valid().filter_map(|test| read(flat, test["data"].to_string())).collect()
            });
        }
    }
    Ok(())
}
