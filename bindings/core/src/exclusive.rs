//! Neither C nor Python without its lock keeps two threads out of one object, so this does.

use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::error::{Error, Kind, Result};

/// Refuses a second thread. To make it wait would hide a race, since the order of the calls decides their results.
#[derive(Debug)]
pub struct Exclusive<T> {
    name: &'static str,
    value: Mutex<T>,
}

impl<T> Exclusive<T> {
    pub fn new(name: &'static str, value: T) -> Self {
        Self { name, value: value.into() }
    }

    pub fn enter(&self) -> Result<MutexGuard<'_, T>> {
        let name = self.name;
        self.value.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::new(
                Kind::Busy,
                format_args!(
                    "this {name} is in use by another thread; give each thread its own, or hold a lock"
                ),
            ),
            TryLockError::Poisoned(_) => Error::new(
                Kind::Internal,
                format_args!("an earlier call on this {name} met a bug; make a new one"),
            ),
        })
    }
}
