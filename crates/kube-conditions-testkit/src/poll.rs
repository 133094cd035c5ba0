use std::{ops::ControlFlow, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};

use crate::{Error, Result};

/// Long enough for a busy CI machine: a wait that succeeds doesn't last this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Asks again and again, until `check` gives `Ok`.
///
/// The `Err` of a check says what was seen instead, and the last one is printed on a timeout. To wait for
/// an object, [`Wait`](crate::Wait) is better: it watches, and so misses no version.
///
/// ```
/// # use std::{path::Path, time::Duration};
/// # async fn example(state: &Path) -> kube_conditions_testkit::Result<()> {
/// use kube_conditions_testkit::eventually;
///
/// let timeout = Duration::from_secs(30);
/// let text = eventually("the state file", timeout, || async { std::fs::read_to_string(state) }).await?;
/// # Ok(()) }
/// ```
pub async fn eventually<T, E, F>(what: &str, timeout: Duration, mut check: impl FnMut() -> F) -> Result<T>
where
    E: std::fmt::Display,
    F: Future<Output = Result<T, E>>,
{
    poll(what, timeout, || {
        let checked = check();
        async { Ok(settled(checked.await)) }
    })
    .await
}

/// `Break` with the value, or `Continue` with what was seen instead.
pub(crate) type Progress<T> = ControlFlow<T, String>;

pub(crate) fn settled<T>(result: Result<T, impl std::fmt::Display>) -> Progress<T> {
    result.map_or_else(|seen| ControlFlow::Continue(seen.to_string()), ControlFlow::Break)
}

/// As [`eventually`], but an `Err` ends the wait at once.
pub(crate) async fn poll<T, F>(what: &str, timeout: Duration, mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Progress<T>>>,
{
    let deadline = Instant::now() + timeout;
    let mut pause = Duration::from_millis(5);
    let mut last = String::from("the first check did not finish");
    while let Ok(progress) = timeout_at(deadline, check()).await {
        match progress? {
            ControlFlow::Break(value) => return Ok(value),
            ControlFlow::Continue(seen) => last = seen,
        }
        if Instant::now() >= deadline {
            break;
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(100));
    }
    Err(Error::Timeout { what: what.into(), after: timeout, last })
}
