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

/// Ties a reply to the very request that it answers, whatever became of the case since.
pub(crate) fn digest(request: &Request) -> String {
    let wire = serde_json::to_vec(request).expect("requests have only string keys");
    hex::encode(&Sha256::digest(wire)[..8])
}

/// A larger request is not written again in smaller forms: a few of them would make up most of the file.
const MOST_BYTES_TO_NARROW: usize = 16 << 10;

/// A case's request, and what a run may ask should that fail: each row of a batch alone, and fewer processors.
pub(crate) fn requests_of(case: &Case) -> Vec<Cow<'_, Request>> {
    let whole = case.request();
    let mut smaller = batch::split(&whole);
    if serde_json::to_vec(&whole).is_ok_and(|wire| wire.len() <= MOST_BYTES_TO_NARROW) {
        smaller.extend(narrow::questions(&whole));
    }
    std::iter::once(whole).chain(smaller.into_iter().map(Cow::Owned)).collect()
}
