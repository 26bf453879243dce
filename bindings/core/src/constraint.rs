//! A constraint that is compiled once, and uploaded to each device that first needs it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use logitmus_cpu::CpuConstraint;
use logitmus_cuda::{DeviceConstraint, LiveStates, Stream};
use logitmus_protocol::request::ConstraintSpec;
use logitmus_protocol::{Constraint as Compiled, Token, bitmask, json};
use serde_json::Value;

use crate::device::Device;
use crate::error::Result;
use crate::sequences::Sequences;
use crate::settings::misfit;
use crate::vocabulary::Vocabulary;

/// The states of every search and batch of matchers on a GPU, each with the ordinal of its device.
type Users = Arc<Mutex<Vec<(usize, Arc<LiveStates>)>>>;

/// Keeps some states through every collection. It must be dropped before their memory is freed.
#[derive(Debug)]
pub(crate) struct Kept(Users, Arc<LiveStates>);

impl Drop for Kept {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|user| !Arc::ptr_eq(&user.1, &self.1));
    }
}

/// Clones share it, and any number of threads may use it at once.
#[derive(Clone, Debug)]
pub struct Constraint {
    pub(crate) cpu: CpuConstraint,
    uploaded: Arc<Mutex<BTreeMap<usize, DeviceConstraint>>>,
    users: Users,
}

impl Constraint {
    /// With a `marker`, any tokens may come up to its first occurrence.
    pub fn compile(
        spec: ConstraintSpec,
        vocabulary: &Vocabulary,
        marker: Option<Vec<Token>>,
    ) -> Result<Self> {
        let spec = marker.into_iter().fold(spec, |spec, marker| ConstraintSpec::after(marker, spec));
        vocabulary.compile(&spec).map(Self::of)
    }

    /// From the `constraint` of a request.
    pub fn of_json(spec: &Value, vocabulary: &Vocabulary) -> Result<Self> {
        Self::compile(json::convert(spec).map_err(misfit("constraint"))?, vocabulary, None)
    }

    pub fn trie(members: &Sequences, vocabulary: &Vocabulary, marker: Option<Vec<Token>>) -> Result<Self> {
        if marker.is_some() {
            return Self::compile(ConstraintSpec::Trie { sequences: members.to_lists() }, vocabulary, marker);
        }
        let Sequences { tokens, bounds, .. } = members;
        let trie = Compiled::trie_of_ragged(tokens, bounds, vocabulary.size(), vocabulary.eos())?;
        Ok(Self::of(CpuConstraint::new(trie)?))
    }

    /// Writes a trie as a catalogue.
    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(self.cpu.source().save(path)?)
    }

    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self::of(CpuConstraint::new(Compiled::load(path)?)?))
    }

    /// # Safety
    /// Nothing may write to the file, or shorten it, while the constraint is in use.
    pub unsafe fn map(path: &Path) -> Result<Self> {
        // SAFETY: as the caller promises.
        Ok(Self::of(CpuConstraint::new(unsafe { Compiled::map(path) }?)?))
    }

    fn of(cpu: CpuConstraint) -> Self {
        Self { cpu, uploaded: Arc::default(), users: Arc::default() }
    }

    pub fn vocab_size(&self) -> usize {
        self.cpu.source().vocab_size()
    }

    pub fn eos(&self) -> &[Token] {
        self.cpu.source().eos()
    }

    pub fn mask_words(&self) -> usize {
        bitmask::words(self.vocab_size())
    }

    /// Frees the stacks on `device` that no search or matcher needs, waits, and says how many are left.
    ///
    /// # Safety
    /// No work that uses this constraint on that device may overlap it.
    pub unsafe fn collect_states(&self, device: &Device, stream: Stream) -> Result<usize> {
        let Device::Cuda(cuda, ordinal) = device else { return Ok(0) };
        let uploaded = self.on(cuda, *ordinal)?;
        let users = self.users.lock().unwrap_or_else(PoisonError::into_inner);
        let live = Vec::from_iter(users.iter().filter(|user| user.0 == *ordinal).map(|user| *user.1));
        // SAFETY: no user can be freed until the lock is released, after the wait. The caller vouches for the rest.
        unsafe { uploaded.collect_states(&live, stream) }?;
        Ok(uploaded.read_room_used(stream)?)
    }

    pub(crate) fn keep(&self, ordinal: usize, states: LiveStates) -> Kept {
        let states = Arc::new(states);
        self.users.lock().unwrap_or_else(PoisonError::into_inner).push((ordinal, states.clone()));
        Kept(self.users.clone(), states)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.uploaded, &other.uploaded)
    }

    pub(crate) fn on(&self, device: &logitmus_cuda::Device, ordinal: usize) -> Result<DeviceConstraint> {
        Ok(match self.uploaded.lock().unwrap_or_else(PoisonError::into_inner).entry(ordinal) {
            Entry::Occupied(uploaded) => uploaded.get().clone(),
            Entry::Vacant(place) => place.insert(DeviceConstraint::new(device, self.cpu.source())?).clone(),
        })
    }
}
