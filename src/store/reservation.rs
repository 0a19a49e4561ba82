//! A reservation counts for as long as the apply that made it holds its stack's lock, so none has to be released.

use anyhow::Result;
use jiff::Timestamp;

use super::{Lease, LockLost, Storage, Store};
use crate::model::spend::Reservation;
use crate::model::stack::Stack;

impl Reservation {
    pub async fn in_force(storage: &Storage, stack: &Stack, now: Timestamp) -> Result<Option<Self>> {
        let Some(reservation) = storage.read::<Self>(&Self::location(stack)).await? else { return Ok(None) };
        let lease = storage.read::<Lease>(&stack.lock()).await?.filter(|lease| !lease.is_over(now));
        Ok(lease.is_some_and(|lease| reservation.lease.as_ref() == Some(&lease.token)).then_some(reservation))
    }

    /// For the holder of the lock.
    pub async fn make(&self, Store { storage, stack, .. }: &Store) -> Result<()> {
        let lease = storage.read::<Lease>(&stack.lock()).await?.ok_or(LockLost)?;
        storage.write(&Self::location(stack), &Self { lease: Some(lease.token), ..self.clone() }).await
    }

    pub async fn withdraw(&self, Store { storage, stack, .. }: &Store) -> Result<()> {
        storage.write(&Self::location(stack), &Self { lease: None, ..self.clone() }).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::record::Record;

    #[test]
    fn a_version_1_reservation_opens() {
        let stored = include_bytes!("../../tests/samples/v1/spend/store/fraud/places/reservation.json");
        assert_eq!(Reservation::decode(stored).unwrap().gpus, Some(2.0));
    }
}
