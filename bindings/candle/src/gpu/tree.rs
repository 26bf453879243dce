//! Draft trees whose arrays and masks stay on the GPU.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use candle_core::Tensor;
use logitmus_cuda::{
    Bitmasks, Buffer, DeviceConstraint, DevicePtr, DraftTrees, LiveStates, NodeStatus, RowFault, TreeFault,
    TreeMasker,
};

use super::{Gpu, address, is_crowded};
use crate::error::invalid;
use crate::tree::Follower;
use crate::{BackendError, Constraint, DraftTree, Error, Token};

const TOKENS_AT_ONCE: usize = 256;
const OVER_LIMIT: Error = Error::Backend(BackendError::Row { row: 0, fault: RowFault::OverLimit });

pub(crate) fn start(gpu: impl Gpu, constraint: &Constraint) -> Result<Box<dyn Follower>, Error> {
    let shared = Shared {
        constraint: DeviceConstraint::with_room(gpu.device(), constraint, gpu.room())?,
        states: Vec::new(),
        root: gpu.device().allocate(1)?,
        tokens: gpu.device().allocate(TOKENS_AT_ONCE)?,
        traversal: None,
        gpu,
    };
    let first =
        OnGpu { shared: Arc::new(Mutex::new(shared)), state: Arc::new(DeviceConstraint::START.into()) };
    Ok(first.fork())
}

/// What a masker and its clones take turns at. Each call has waited for its work when it lets go.
struct Shared<G> {
    gpu: G,
    constraint: DeviceConstraint,
    /// Every clone's.
    states: Vec<Weak<AtomicU32>>,
    root: Buffer<u32>,
    tokens: Buffer<i64>,
    /// For the last number of nodes.
    traversal: Option<(usize, TreeMasker, Buffer<u32>)>,
}

impl<G: Gpu> Shared<G> {
    fn make_room(&self) -> Result<(), Error> {
        if is_crowded(&self.gpu, &self.constraint)? {
            let states =
                Vec::from_iter(self.states.iter().filter_map(|it| Some(it.upgrade()?.load(Relaxed))));
            let live = self.gpu.device().upload(&states)?;
            // SAFETY: these are all the states there are, no other call is under way, and the buffer outlives the wait.
            unsafe {
                self.constraint
                    .collect_states(&[LiveStates::new(live.ptr(), states.len())], self.gpu.stream())
            }?;
            self.gpu.device().synchronize(self.gpu.stream())?;
        }
        Ok(())
    }

    fn after(&mut self, state: u32, tokens: &[Token]) -> Result<u32, Error> {
        let stream = self.gpu.stream();
        self.root.write(&[state], stream)?;
        for some in tokens.chunks(TOKENS_AT_ONCE) {
            self.tokens.write(&Vec::from_iter(some.iter().copied().map(i64::from)), stream)?;
            // SAFETY: both buffers are ours, and long enough.
            unsafe { self.constraint.accept(self.root.ptr(), self.tokens.ptr(), 1, some.len(), stream) }?;
        }
        Ok(self.root.read(stream)?[0])
    }
}

struct OnGpu<G> {
    shared: Arc<Mutex<Shared<G>>>,
    state: Arc<AtomicU32>,
}

impl<G> OnGpu<G> {
    fn lock(&self) -> MutexGuard<'_, Shared<G>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<G: Gpu> Follower for OnGpu<G> {
    fn fork(&self) -> Box<dyn Follower> {
        let (states, state) = (&mut self.lock().states, Arc::new(AtomicU32::new(self.state.load(Relaxed))));
        states.retain(|it| it.strong_count() > 0);
        states.push(Arc::downgrade(&state));
        Box::new(Self { shared: self.shared.clone(), state })
    }

    fn accept(&mut self, tokens: &[Token]) -> Result<(), Error> {
        let (shared, mut state) = (&mut *self.lock(), self.state.load(Relaxed));
        shared.make_room()?;
        match shared.after(state, tokens)? {
            DeviceConstraint::OVER_LIMIT => Err(OVER_LIMIT),
            DeviceConstraint::REJECTED => {
                for (index, &token) in tokens.iter().enumerate() {
                    state = shared.after(state, &[token])?;
                    if state == DeviceConstraint::REJECTED {
                        let cause = format_args!("the constraint forbids token {token} here");
                        return Err(invalid(format_args!("tokens[{index}]"), cause));
                    }
                }
                Err(OVER_LIMIT)
            }
            next => {
                self.state.store(next, Relaxed);
                Ok(())
            }
        }
    }

    fn write_masks(&self, tree: DraftTree, bitmask: &Tensor) -> Result<Vec<NodeStatus>, Error> {
        let shared = &mut *self.lock();
        shared.make_room()?;
        let Shared { gpu, constraint, root, traversal, .. } = shared;
        let ((nodes, words), stream) = (bitmask.dims2()?, gpu.stream());
        let [next_token, next_sibling, draft_tokens] = tree.arrays().map(|(name, array)| {
            address(gpu, name, array, array.layout().start_offset()).map(DevicePtr::new)
        });
        let batch = DraftTrees {
            next_token: next_token?,
            next_sibling: next_sibling?,
            draft_tokens: draft_tokens?,
            root_states: root.ptr(),
        };
        // The masks go to a buffer of our own first, since an error must leave the caller's as it was.
        let (_, masker, masks) = match traversal.take().filter(|last| last.0 == nodes) {
            Some(last) => traversal.insert(last),
            None => {
                let masker = TreeMasker::new(constraint, 1, nodes, Default::default())?;
                traversal.insert((nodes, masker, gpu.device().allocate(nodes * words)?))
            }
        };
        root.write(&[self.state.load(Relaxed)], stream)?;
        // SAFETY: the arrays have a value a node and the buffer a mask, and all outlive the wait.
        unsafe { masker.write_masks(&batch, &Bitmasks::new(masks.ptr(), words, words)?, stream) }?;
        match masker.read_faults(stream)?[0] {
            None => {}
            Some(TreeFault::OverLimit) => return Err(OVER_LIMIT),
            Some(fault) => return Err(tree.read().err().unwrap_or_else(|| invalid("tree", fault))),
        }
        // SAFETY: the buffer has the tensor's shape, and outlives the wait.
        unsafe { gpu.copy_into(masks.ptr(), bitmask) }?;
        Ok(masker.read_statuses(stream)?)
    }
}
