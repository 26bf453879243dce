/// What became of a node of a draft tree. On a GPU it is a `u32`, numbered from 0 in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeStatus {
    /// Its path is allowed, and goes on.
    Live,
    /// Its parent is live, and does not allow its token.
    Rejected,
    /// Its token is an EOS that its live parent allows; for a root, the sequence had ended.
    Eos,
    /// Its parent is not live.
    CutOff,
    /// No path from the root leads to it.
    Unreachable,
    /// Its arrays are no tree, and the masker's `faults` say why. Its row allows no token.
    Malformed,
    /// Its state or its mask is unknown, since it passes a GPU's limits for a grammar. Its row allows no token.
    OverLimit,
}
