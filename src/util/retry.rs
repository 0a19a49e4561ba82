//! Polls and retries. They wait on tokio's timer, which a simulation can pause.

use std::time::Duration;

use tokio::time::Instant;

/// Paces a poll: quick at first, then ever slower, so that a wait overshoots by at most a tenth.
#[derive(Clone, Copy)]
pub struct Backoff {
    started: Instant,
    min: Duration,
    max: Duration,
}

impl Backoff {
    pub fn between(min: Duration, max: Duration) -> Self {
        Self { started: Instant::now(), min, max }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn interval(&self) -> Duration {
        (self.elapsed() / 10).clamp(self.min, self.max)
    }

    pub async fn pause(&self) {
        tokio::time::sleep(self.interval()).await;
    }

    /// Repeats `call` for up to `timeout`, while it fails in a way that `is_transient`.
    pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
        self,
        timeout: Duration,
        is_transient: impl Fn(&E) -> bool,
        call: impl Fn() -> F,
    ) -> Result<T, E> {
        retry(call, |error, _| (is_transient(error) && self.elapsed() < timeout).then(|| self.interval())).await
    }
}

/// Repeats `call` for as long as `delay` gives one. That gets the error, and the number of attempts so far.
pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    call: impl Fn() -> F,
    delay: impl Fn(&E, u32) -> Option<Duration>,
) -> Result<T, E> {
    let mut attempts = 0;
    loop {
        let result = call().await;
        attempts += 1;
        match result.as_ref().err().and_then(|error| delay(error, attempts)) {
            Some(delay) => tokio::time::sleep(delay).await,
            None => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_transient_errors_are_retried_and_only_until_the_timeout() {
        let second = Duration::from_secs(1);
        for (answers, expected, calls) in [
            (&[Err("busy"), Err("busy"), Ok(())][..], Ok(()), 3),
            (&[Err("busy"), Err("denied"), Ok(())], Err("denied"), 2),
            (&[Err("busy"); 9], Err("busy"), 6),
        ] {
            let count = Cell::new(0);
            let call = || async { answers[count.replace(count.get() + 1)] };
            let result = Backoff::between(second, second).retry(5 * second, |error| *error == "busy", call).await;
            assert_eq!((result, count.get()), (expected, calls));
        }
    }
}
