//! An engine that cannot be our child: its requests go to one file, and its replies come back in another.

mod replies;

use std::borrow::Cow;

use logitmus_analysis::batch;
use logitmus_fixtures::Case;
use logitmus_protocol::Request;
use logitmus_suite::narrow;
use sha2::{Digest, Sha256};

pub(crate) use replies::Replies;

/// The id of the greeting. Every other id is a case's, `@`, and the digest of the request.
pub(crate) const HELLO: &str = "hello";

/// Ties a reply to the very request that it answers, whatever became of the case since. A request of a sequence is
/// also told by its `turn`, the id `CASE#N`, since its reply may depend on its place.
fn digest(request: &Request, turn: Option<&str>) -> String {
    let mut wire = serde_json::to_vec(request).expect("requests have only string keys");
    wire.extend(turn.unwrap_or_default().bytes());
    hex::encode(&Sha256::digest(wire)[..8])
}

/// A larger request is not written again in smaller forms: a few of them would make up most of the file.
const MOST_BYTES_TO_NARROW: usize = 16 << 10;

/// One line of a file of requests.
pub(crate) struct Question<'a> {
    /// The case's id, with `#N` for a request of a sequence.
    pub asker: String,
    pub digest: String,
    pub request: Cow<'a, Request>,
}

/// What a run may ask for a case, in order, as far as the engine is in reach of it.
pub(crate) fn questions_of(case: &Case, is_in_reach: impl Fn(&Request) -> bool) -> Vec<Question<'_>> {
    if case.before.is_empty() {
        // The smaller forms of a request are asked only after the request.
        let asked = requests_of(case).into_iter().take_while(|request| is_in_reach(request));
        return asked
            .map(|request| Question { asker: case.id.clone(), digest: digest(&request, None), request })
            .collect();
    }
    let question = |turn: Case| {
        let request = turn.request.filter(&is_in_reach)?;
        Some(Question {
            digest: digest(&request, Some(&turn.id)),
            asker: turn.id,
            request: Cow::Owned(request),
        })
    };
    case.sequence().into_iter().filter_map(question).collect()
}

/// A case's request, and what a run may ask should that fail: each row of a batch alone, and fewer processors.
fn requests_of(case: &Case) -> Vec<Cow<'_, Request>> {
    let whole = case.request();
    let mut smaller = batch::split(&whole);
    if serde_json::to_vec(&whole).is_ok_and(|wire| wire.len() <= MOST_BYTES_TO_NARROW) {
        smaller.extend(narrow::questions(&whole));
    }
    std::iter::once(whole).chain(smaller.into_iter().map(Cow::Owned)).collect()
}
