//! Reuses histograms' memory. Fresh pages from the system cost more than filling them does.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, PoisonError};

use crate::fixed::Sums;

type Spares = Arc<Mutex<Vec<Vec<Sums>>>>;

pub(super) struct Pool {
    len: usize,
    spares: Spares,
}

/// Returns to its pool when dropped.
pub(crate) struct Buffer {
    sums: Vec<Sums>,
    spares: Spares,
}

impl Pool {
    pub fn new(len: usize) -> Self {
        Self { len, spares: Spares::default() }
    }

    /// The buffer still holds whatever it was last used for.
    pub fn take(&self) -> Buffer {
        let spare = self.spares.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Buffer { sums: spare.unwrap_or_else(|| vec![Sums::default(); self.len]), spares: self.spares.clone() }
    }
}

impl Deref for Buffer {
    type Target = [Sums];

    fn deref(&self) -> &[Sums] {
        &self.sums
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [Sums] {
        &mut self.sums
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.spares.lock().unwrap_or_else(PoisonError::into_inner).push(std::mem::take(&mut self.sums));
    }
}
