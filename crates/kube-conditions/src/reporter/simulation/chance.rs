//! The clock and the dice of one run, and the unreliable network that they make.

use crate::{
    policy::Now,
    store::{clock::Clock, lock},
};
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use kube::core::{Status, response::StatusDetails};
use serde_json::json;
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// Everything in a run shares it.
#[derive(Clone)]
pub(super) struct Chance {
    rng: Arc<Mutex<Rng>>,
    has_faults: Arc<AtomicBool>,
    began: Instant,
}

impl Chance {
    pub(super) fn new(rng: Rng) -> Self {
        Self { rng: Arc::new(rng.into()), has_faults: Arc::new(true.into()), began: Instant::now() }
    }

    pub(super) fn number(&self) -> u64 {
        lock(&self.rng).u64(..)
    }

    pub(super) fn stop_faults(&self) {
        self.has_faults.store(false, Ordering::Relaxed);
    }

    pub(super) fn unlucky(&self, percent: u8) -> bool {
        self.has_faults.load(Ordering::Relaxed) && lock(&self.rng).u8(..100) < percent
    }

    /// Mostly a few milliseconds, and seldom as long as `2^max_exponent`.
    pub(super) async fn delay(&self, max_exponent: u32) {
        let exponent = if self.unlucky(25) { lock(&self.rng).u32(..=max_exponent) } else { 2 };
        let millis = lock(&self.rng).u64(1..=1 << exponent);
        sleep(Duration::from_millis(millis)).await;
    }

    /// One request of a process. It is slow, may be lost either way, and never ends once the process is `killed`.
    pub(super) async fn exchange<T>(
        &self,
        killed: &CancellationToken,
        handle: impl FnOnce() -> kube::Result<T>,
    ) -> kube::Result<T> {
        let exchange = async {
            self.delay(9).await;
            if self.unlucky(6) {
                return Err(refusal(500, ""));
            }
            let reply = handle();
            self.delay(9).await;
            if self.unlucky(10) { Err(refusal(500, "")) } else { reply }
        };
        match killed.run_until_cancelled(exchange).await {
            Some(reply) => reply,
            None => std::future::pending().await,
        }
    }
}

impl Clock for Chance {
    fn now(&self) -> Now {
        Now { at: Timestamp::UNIX_EPOCH + self.began.elapsed(), entropy: self.number() }
    }

    fn new_id(&self) -> uuid::Uuid {
        uuid::Uuid::from_u128(lock(&self.rng).u128(..))
    }
}

pub(super) fn refusal(code: u16, name: &str) -> kube::Error {
    let details: StatusDetails = serde_json::from_value(json!({"name": name})).unwrap();
    kube::Error::Api(Status::failure("refused", "Refused").with_code(code).with_details(details).boxed())
}
