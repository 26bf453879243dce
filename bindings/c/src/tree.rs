//! Draft trees.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use logitmus_bindings::{Element, Exclusive, Profile, Result, Roots, Stream, TreeMasker, parse_json};

use crate::arguments::{Matrix, create, free, list, object, open, text};
use crate::constraint::LogitmusConstraint;
use crate::matcher::{LogitmusMatcher, LogitmusMatchers};
use crate::status::{LogitmusStatus, guarded};

/// What became of a node of a draft tree.
pub type LogitmusNodeStatus = u32;
pub const LOGITMUS_NODE_LIVE: LogitmusNodeStatus = 0;
pub const LOGITMUS_NODE_REJECTED: LogitmusNodeStatus = 1;
pub const LOGITMUS_NODE_EOS: LogitmusNodeStatus = 2;
pub const LOGITMUS_NODE_CUT_OFF: LogitmusNodeStatus = 3;
pub const LOGITMUS_NODE_UNREACHABLE: LogitmusNodeStatus = 4;
pub const LOGITMUS_NODE_MALFORMED: LogitmusNodeStatus = 5;
pub const LOGITMUS_NODE_OVER_LIMIT: LogitmusNodeStatus = 6;

/// Finds the mask of every node of a batch of draft trees.
pub struct LogitmusTreeMasker {
    masker: Exclusive<TreeMasker>,
    shape: [usize; 2],
    statuses: *const u32,
}

/// For `trees` trees of `nodes` nodes each. `profile` says what dead rows hold: it is NULL, or JSON as for a search.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_tree_masker_new(
    constraint: *const LogitmusConstraint,
    trees: usize,
    nodes: usize,
    profile: *const c_char,
    device: *const c_char,
    out: *mut *mut LogitmusTreeMasker,
) -> LogitmusStatus {
    create(out, || {
        let profile = if profile.is_null() {
            Profile::default()
        } else {
            logitmus_bindings::profile(&parse_json("profile", text("profile", profile)?)?)?
        };
        let masker =
            TreeMasker::new(&object("constraint", constraint)?.0, trees, nodes, &profile, open(device)?)?;
        let statuses = masker.statuses().address as _;
        Ok(LogitmusTreeMasker {
            masker: Exclusive::new("tree masker", masker),
            shape: [trees, nodes],
            statuses,
        })
    })
}

impl LogitmusTreeMasker {
    unsafe fn write_masks(
        &self,
        roots: Roots,
        arrays: [*const i64; 3],
        (masks, words, row_stride): (*mut u32, usize, usize),
        stream: Stream,
    ) -> Result<()> {
        let (mut masker, [trees, nodes]) = (self.masker.enter()?, self.shape);
        let memory = masker.device().memory();
        let [next_token, next_sibling, draft_tokens] =
            arrays.map(|it| Matrix::new(it, Element::Int(64), self.shape, nodes));
        let arrays = [
            next_token.on(memory, "next_token"),
            next_sibling.on(memory, "next_sibling"),
            draft_tokens.on(memory, "draft_tokens"),
        ];
        let masks = Matrix::new(masks, Element::Uint(32), [trees * nodes, words], row_stride);
        masker.write_masks(roots, arrays, &masks.on(memory, "masks"), stream)
    }
}

/// Writes [trees * nodes] masks of `words` words, `row_stride` apart. `roots` has a matcher for each tree, and is not
/// changed. The three arrays are [trees][nodes]: each node's first child or -1, its next sibling or -1, and its token.
/// Arrays that are no tree give rows that allow nothing, and logitmus_tree_masker_check reports them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_tree_masker_write_masks(
    masker: *mut LogitmusTreeMasker,
    roots: *const LogitmusMatchers,
    next_token: *const i64,
    next_sibling: *const i64,
    draft_tokens: *const i64,
    masks: *mut u32,
    words: usize,
    row_stride: usize,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| {
        let (masker, roots) = (object("masker", masker)?, object("roots", roots)?.batch.enter()?);
        let arrays = [next_token, next_sibling, draft_tokens];
        masker.write_masks(Roots::Batch(&roots), arrays, (masks, words, row_stride), Stream::from_raw(stream))
    })
}

/// The same on the CPU, where `roots` is [trees] single matchers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_tree_masker_write_masks_from(
    masker: *mut LogitmusTreeMasker,
    roots: *const *const LogitmusMatcher,
    next_token: *const i64,
    next_sibling: *const i64,
    draft_tokens: *const i64,
    masks: *mut u32,
    words: usize,
    row_stride: usize,
) -> LogitmusStatus {
    guarded(|| {
        let masker = object("masker", masker)?;
        let state = |&root| Ok(Roots::state_of(&*object::<LogitmusMatcher>("roots", root)?.0.enter()?));
        let roots =
            Roots::Each(list("roots", roots, masker.shape[0])?.iter().map(state).collect::<Result<_>>()?);
        masker.write_masks(
            roots,
            [next_token, next_sibling, draft_tokens],
            (masks, words, row_stride),
            Stream::DEFAULT,
        )
    })
}

/// [trees][nodes], on its device: what became of each node in the last call. NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_tree_masker_statuses(
    masker: *const LogitmusTreeMasker,
) -> *const LogitmusNodeStatus {
    masker.as_ref().map_or(null(), |it| it.statuses)
}

/// Waits for the stream, and fails if a tree of the last call was malformed, or passed a GPU's limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_tree_masker_check(
    masker: *const LogitmusTreeMasker,
    stream: *mut c_void,
) -> LogitmusStatus {
    guarded(|| object("masker", masker)?.masker.enter()?.check(Stream::from_raw(stream)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn logitmus_tree_masker_free(masker: *mut LogitmusTreeMasker) {
    free(masker)
}
