//! An engine that cannot be our child: its requests go to one file, and its replies come back in another.

mod replies;

use std::borrow::Cow;

use logitmus_analysis::batch;
use logitmus_fixtures::Case;
use logitmus_protocol::Request;
use sha2::{Digest, Sha256};

pub(crate) use replies::Replies;

/// The id of the greeting. Every other id is a case's, `@`, and the digest of the request.
pub(crate) const HELLO: &str = "hello";

/// Ties a reply to the very request that it answers, whatever became of the case since.
pub(crate) fn digest(request: &Request) -> String {
    let wire = serde_json::to_vec(request).expect("requests have only string keys");
    hex::encode(&Sha256::digest(wire)[..8])
}

/// All that a run may ask for a case: its request and, should that fail, each row of a batch alone.
pub(crate) fn requests_of(case: &Case) -> Vec<Cow<'_, Request>> {
    let whole = case.request();
    let rows = batch::split(&whole);
    std::iter::once(whole).chain(rows.into_iter().map(Cow::Owned)).collect()
}
