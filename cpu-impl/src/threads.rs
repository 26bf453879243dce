//! Where a step's work runs.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result, require};

const MAX_THREADS: usize = 1024;
/// Fewer logits than this take less time to read than a sleeping thread takes to wake.
const WORTH_SHARING: usize = 1 << 17;

#[derive(Debug)]
pub(crate) enum Threads {
    Calling,
    /// The rayon pool that the caller is in, or else the global one.
    Current,
    Own(ThreadPool),
}

impl Threads {
    /// The threads for steps that read up to `logits` values each.
    pub(crate) fn new(count: Option<usize>, logits: usize) -> Result<Self> {
        require(count.is_none_or(|count| (1..=MAX_THREADS).contains(&count)), || {
            format!("threads is {}, and must be from 1 to {MAX_THREADS}", count.unwrap_or_default())
        })?;
        if count == Some(1) || logits < WORTH_SHARING {
            return Ok(Self::Calling);
        }
        let Some(count) = count else {
            // Asking starts the global pool, which a step must not be the first to need.
            rayon::current_num_threads();
            return Ok(Self::Current);
        };
        let pool = ThreadPoolBuilder::new().num_threads(count).build();
        pool.map(Self::Own)
            .map_err(|error| Error::Unavailable(format!("no threads could be started: {error}")))
    }

    pub(crate) fn count(&self) -> usize {
        match self {
            Self::Calling => 1,
            Self::Current => rayon::current_num_threads(),
            Self::Own(pool) => pool.current_num_threads(),
        }
    }

    /// Calls `work` with each row of `length` values and its index. The last row may be shorter.
    pub(crate) fn for_each_row<T: Send>(
        &self,
        values: &mut [T],
        length: usize,
        work: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let work = |(index, row): (usize, &mut [T])| work(index, row);
        let is_large = values.len() >= WORTH_SHARING;
        match self {
            Self::Own(pool) if is_large => {
                pool.install(|| values.par_chunks_mut(length).enumerate().for_each(work))
            }
            Self::Current if is_large => values.par_chunks_mut(length).enumerate().for_each(work),
            _ => values.chunks_mut(length).enumerate().for_each(work),
        }
    }

    /// Calls `work` with each item and its index. `work` may call this again.
    pub(crate) fn for_each<T: Send>(&self, items: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
        let work = |(index, item): (usize, &mut T)| work(index, item);
        match self {
            Self::Own(pool) => pool.install(|| items.par_iter_mut().enumerate().for_each(work)),
            Self::Current if rayon::current_num_threads() > 1 => {
                items.par_iter_mut().enumerate().for_each(work)
            }
            _ => items.iter_mut().enumerate().for_each(work),
        }
    }
}
