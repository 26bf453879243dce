//! A line as `logitmus serve` reads it. Whatever it gets must be a line that the runner reads back.
#![no_main]

use logitmus_oracle::request::VerifyTree;
use logitmus_oracle::{Oracle, Reply, Request};
use logitmus_protocol::wire;

/// A valid request with more logits than this is not answered, to keep the fuzzer quick.
const MOST_LOGITS: usize = 1 << 14;

/// The factors of a request's logits, or none if it is refused.
fn sizes(request: &Request) -> Option<Vec<usize>> {
    Some(match request {
        Request::BeamSearch(it) => {
            it.validate().ok()?;
            vec![it.prompts.len(), it.beam_width, it.max_new_tokens, it.model.vocab_size + it.max_new_tokens]
        }
        Request::Generate(it) => {
            it.validate().ok()?;
            let rows_a_step = 1 + it.draft.as_ref().map_or(0, |draft| draft.length);
            vec![it.prompts.len(), it.count, it.max_new_tokens, rows_a_step, it.model.vocab_size]
        }
        Request::Verify(it) => {
            it.validate().ok()?;
            vec![it.trees.iter().map(VerifyTree::levels).sum(), it.count, it.model.vocab_size]
        }
        Request::Sample(it) => {
            it.validate().map(|()| vec![it.count, it.logits.len(), it.logits[0].len()]).ok()?
        }
        Request::DraftTree(it) => {
            it.validate().map(|_| vec![it.draft_tokens.len() + 1, it.vocab_size]).ok()?
        }
        Request::Matcher(it) => it.validate().map(|_| vec![it.script.len() + 1, it.vocab_size]).ok()?,
        // The others do no more than their own length.
        _ => Vec::new(),
    })
}

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let (id, Ok(request)) = wire::parse_request(line) else { return };
    if sizes(&request).is_some_and(|sizes| sizes.iter().product::<usize>() > MOST_LOGITS) {
        return;
    }
    let reply = Reply::from(Oracle::default().answer(&request));
    assert_eq!(wire::parse_reply(wire::line(&id, &reply).as_bytes(), &id, &request), Ok(reply));
});
