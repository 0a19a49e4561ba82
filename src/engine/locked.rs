//! Work that stops cleanly on Ctrl-C, with or without the stack's lock.

use std::io;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt};
use tokio::time::timeout;

use super::{Exit, Frontend};
use crate::platform::World;
use crate::store::Lock;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);
/// The lines that say what is still running come next, and a CI runner kills the process within seconds.
const INTERRUPTED_RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// `None` if an interrupt came first, and `work` was abandoned.
pub async fn unless_interrupted<T>(world: &World, work: impl Future<Output = T>) -> io::Result<Option<T>> {
    let mut interrupts = world.interrupts.listen()?;
    tokio::select! {
        biased;
        _ = interrupts.next() => Ok(None),
        done = Box::pin(work) => Ok(Some(done)),
    }
}

/// Does `work` under the stack's lock, and abandons it if the lock is lost or the user interrupts.
pub async fn locked(
    world: &World,
    frontend: &dyn Frontend,
    command: &str,
    lock_timeout: Duration,
    work: impl Future<Output = Result<Exit>>,
) -> Result<Exit> {
    locked_with_check(world, frontend, command, lock_timeout, work, async || Ok(())).await
}

/// After a lapse of the lease, `work` goes on only if `after_lapse` succeeds.
pub async fn locked_with_check(
    world: &World,
    frontend: &dyn Frontend,
    command: &str,
    lock_timeout: Duration,
    work: impl Future<Output = Result<Exit>>,
    after_lapse: impl AsyncFn() -> Result<()>,
) -> Result<Exit> {
    let (mut interrupts, progress) = (world.interrupts.listen()?, frontend.progress());
    let lock = tokio::select! {
        biased;
        _ = interrupts.next() => return Ok(Exit::Interrupted),
        lock = Lock::acquire(world, command, lock_timeout, progress) => lock?,
    };
    // Even after a panic, the lock must be released and the last lines must say what is still running.
    let work = AssertUnwindSafe(Box::pin(work))
        .catch_unwind()
        .map(|exit| exit.unwrap_or_else(|_| Err(anyhow!("gpuplan has a bug: please report the lines above"))));
    let exit = tokio::select! {
        biased;
        _ = interrupts.next() => Ok(Exit::Interrupted),
        exit = lock.guard(work, after_lapse, progress) => exit.flatten(),
    };
    let time_limit = if matches!(exit, Ok(Exit::Interrupted)) { INTERRUPTED_RELEASE_TIMEOUT } else { RELEASE_TIMEOUT };
    // Once the lease has lapsed, its next holder may be resuming the very same uploads.
    let abandon = OptionFuture::from(lock.is_current().then(|| world.storage.abandon_uploads()));
    let release = async {
        let (released, _) = futures::join!(timeout(time_limit, lock.release()), timeout(time_limit, abandon));
        released.context("the store did not answer").flatten()
    };
    tokio::select! {
        biased;
        _ = interrupts.next() => {}
        released = release => if let Err(error) = released {
            frontend.message(&format!("warning: the lock was not released, and will expire: {error:#}"));
        },
    }
    exit
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::location::Location;
    use crate::model::stack::Stack;
    use crate::simulation::Transcript;
    use crate::store::Lease;

    #[tokio::test]
    async fn a_panic_is_an_error_like_any_other_and_frees_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let stack = Stack { name: "buggy".into(), environment: None, store: Location::on_disk(folder.path()).unwrap() };
        let world = crate::clients::connect(stack, None, Default::default());
        let exit = locked(&world, &Transcript::default(), "apply", Duration::ZERO, async { panic!("a bug") }).await;
        assert!(exit.unwrap_err().to_string().contains("has a bug"));
        assert!(Lease::in_force(&world).await.unwrap().is_none());
    }
}
