//! Workers as threads of one process.

use std::sync::{Barrier, Mutex};

use crate::error::Result;
use crate::peers::Peers;

struct Meeting {
    barrier: Barrier,
    offers: Mutex<Vec<Vec<u64>>>,
}

struct Worker<'a> {
    meeting: &'a Meeting,
    rank: usize,
}

/// Each worker's result, in rank order.
pub(super) fn on_workers<R: Send>(count: usize, work: impl Fn(&dyn Peers) -> R + Sync) -> Vec<R> {
    let meeting = &Meeting { barrier: Barrier::new(count), offers: Mutex::new(vec![Vec::new(); count]) };
    let work = &work;
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..count).map(|rank| scope.spawn(move || work(&Worker { meeting, rank }))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    })
}

impl Peers for Worker<'_> {
    fn sum_slices(&self, slices: Vec<&mut [i64]>) -> Result<()> {
        let own: Vec<u64> = slices.iter().flat_map(|slice| slice.iter().map(|&value| value as u64)).collect();
        let (len, all) = (own.len(), self.concatenate(own)?);
        for (index, value) in slices.into_iter().flatten().enumerate() {
            *value = all[index..].iter().step_by(len).map(|&value| value as i64).sum();
        }
        Ok(())
    }

    fn concatenate(&self, values: Vec<u64>) -> Result<Vec<u64>> {
        self.meeting.offers.lock().unwrap()[self.rank] = values;
        self.meeting.barrier.wait();
        let all = self.meeting.offers.lock().unwrap().concat();
        self.meeting.barrier.wait();
        Ok(all)
    }

    fn rank(&self) -> usize {
        self.rank
    }
}
