//! Which fault a request gets. No I/O.

use std::time::Duration;

use http::Method;
use tokio::sync::{oneshot, watch};

/// What happens to one request at the [`FaultProxy`](crate::FaultProxy).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It is forwarded after this time.
    Delay(Duration),
    /// It is forwarded once the test [releases](crate::ScriptedFault::release) it.
    Hold,
    /// It is forwarded and takes effect, and then the connection is closed without a reply.
    DropReply,
    /// It is not forwarded, and gets a Kubernetes `Status` with this HTTP code. A 429 has `Retry-After: 1`.
    Refuse(u16),
}

/// The share of requests, from 0 to 1, that gets each fault. The default is none.
///
/// A request gets one fault at most, so the shares should add up to 1 or less.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct FaultRates {
    delay: f64,
    longest_delay: Duration,
    drop_reply: f64,
    too_many_requests: f64,
    server_error: f64,
}

impl FaultRates {
    /// Delays this share of requests, each by a random time up to `longest`.
    pub fn delay(self, share: f64, longest: Duration) -> Self {
        Self { delay: share, longest_delay: longest, ..self }
    }

    /// Applies this share of writes and drops the reply. Reads are spared.
    pub fn drop_reply(self, share: f64) -> Self {
        Self { drop_reply: share, ..self }
    }

    /// Refuses this share of requests with 429.
    pub fn too_many_requests(self, share: f64) -> Self {
        Self { too_many_requests: share, ..self }
    }

    /// Refuses this share of requests with 500.
    pub fn server_error(self, share: f64) -> Self {
        Self { server_error: share, ..self }
    }

    fn draw(&self, method: &Method, dice: &mut fastrand::Rng) -> Option<Fault> {
        // Always two draws, so that the nth request's fault doesn't depend on what the earlier ones got.
        let (mut roll, length) = (dice.f64(), dice.f64());
        let bands = [
            (self.delay, Some(Fault::Delay(self.longest_delay.mul_f64(length)))),
            (self.drop_reply, (!method.is_safe()).then_some(Fault::DropReply)),
            (self.too_many_requests, Some(Fault::Refuse(429))),
            (self.server_error, Some(Fault::Refuse(500))),
        ];
        let hit = bands.into_iter().find(|(share, _)| {
            roll -= share.max(0.0);
            roll < 0.0
        });
        hit?.1
    }
}

#[derive(Debug)]
pub(super) struct Script {
    pub(super) method: String,
    pub(super) path_suffix: String,
    pub(super) fault: Fault,
    pub(super) hit: watch::Sender<bool>,
    pub(super) released: oneshot::Receiver<()>,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) rates: FaultRates,
    pub(super) dice: fastrand::Rng,
    pub(super) scripts: Vec<Script>,
    pub(super) injected: Vec<Fault>,
}

impl Plan {
    /// The request's fault, and for a scripted one the signal that ends a hold.
    pub(super) fn decide(
        &mut self,
        method: &Method,
        path: &str,
    ) -> (Option<Fault>, Option<oneshot::Receiver<()>>) {
        let matches = |script: &Script| {
            script.method.eq_ignore_ascii_case(method.as_str()) && path.ends_with(&script.path_suffix)
        };
        let (fault, released) = match self.scripts.iter().position(matches) {
            Some(index) => {
                let script = self.scripts.remove(index);
                script.hit.send_replace(true);
                (Some(script.fault), Some(script.released))
            }
            None => (self.rates.draw(method, &mut self.dice), None),
        };
        self.injected.extend(fault);
        (fault, released)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(seed: u64, method: &Method) -> Vec<Option<Fault>> {
        let rates = FaultRates::default().drop_reply(0.1).too_many_requests(0.2).server_error(0.3);
        let mut dice = fastrand::Rng::with_seed(seed);
        (0..10_000).map(|_| rates.draw(method, &mut dice)).collect()
    }

    #[test]
    fn each_fault_gets_its_share_except_that_no_read_loses_its_reply() {
        let tenths =
            |method, fault| (draws(1, &method).iter().filter(|it| **it == fault).count() + 500) / 1000;
        let faults = [Some(Fault::DropReply), Some(Fault::Refuse(429)), Some(Fault::Refuse(500)), None];
        assert_eq!(faults.map(|fault| tenths(Method::PATCH, fault)), [1, 2, 3, 4]);
        assert_eq!(faults.map(|fault| tenths(Method::GET, fault)), [0, 2, 3, 5]);
    }

    #[test]
    fn the_seed_decides() {
        assert!(draws(1, &Method::PUT) == draws(1, &Method::PUT));
        assert!(draws(1, &Method::PUT) != draws(2, &Method::PUT));
    }
}
