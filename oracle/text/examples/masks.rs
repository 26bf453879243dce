//! Times the masks of a grammar over a real vocabulary, along seeded random walks.

use std::error::Error;
use std::fs::read_to_string;
use std::time::Instant;

use logitmus_text::{Grammar, Recogniser, Vocabulary};
use rand::{SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

const MASKS: usize = 1000;
const WALK_TOKENS: usize = 20;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, tokenizer, gbnf, prefix] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: masks TOKENIZER.json GRAMMAR.gbnf PREFIX".into());
    };
    let vocabulary = Vocabulary::from_tokenizer_json(&read_to_string(tokenizer)?)?;
    let grammar = Grammar::parse(&read_to_string(gbnf)?)?;
    let empty = grammar.start().ok_or("the grammar has no member")?;
    let start = prefix.bytes().try_fold(empty, |state, byte| grammar.step(&state, byte));
    let start = start.ok_or("the grammar refuses the prefix")?;

    let mut random = ChaCha8Rng::seed_from_u64(0);
    let (mut state, mut allowed) = (start.clone(), 0);
    let began = Instant::now();
    for mask in 1..=MASKS {
        let successors = vocabulary.successors(&grammar, &state);
        allowed += successors.len();
        state = match successors.choose(&mut random) {
            Some((_, next)) if mask % WALK_TOKENS != 0 => next.clone(),
            _ => start.clone(),
        };
    }
    let (time, tokens) = (began.elapsed(), vocabulary.len());
    println!("{MASKS} masks in {time:.1?}; on average {} of {tokens} tokens allowed", allowed / MASKS);
    Ok(())
}
