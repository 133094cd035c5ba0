//! What the reporter measures. With the feature `metrics`, it goes to a Prometheus registry.
#![cfg_attr(not(feature = "metrics"), allow(dead_code))]

#[cfg(feature = "metrics")]
pub(crate) mod prometheus;

use crate::model::CommonStatus;
use k8s_openapi::jiff::Timestamp;
use std::time::Duration;

/// One thing that happened, for the [`Meter`].
pub(crate) enum Measure<'a> {
    /// A newer version of an object. There is no `before` for the first that this process sees.
    Version {
        uid: &'a str,
        namespace: Option<&'a str>,
        name: &'a str,
        before: Option<CommonStatus>,
        status: CommonStatus,
        deleted: Option<Timestamp>,
    },
    Gone {
        uid: &'a str,
        deleted: Option<Timestamp>,
    },
    Tracked(usize),
    Write(WriteResult),
    Started {
        name: &'a str,
    },
    Ended {
        name: &'a str,
        outcome: &'static str,
        took: Duration,
    },
}

/// What became of one attempt to write status.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WriteResult {
    Sent,
    Skipped,
    Deferred,
    Conflict,
    Failed,
}

type Sink = dyn Fn(Measure<'_>) + Send + Sync;

/// Where a reporter's measures go. By default, nowhere.
#[derive(Default)]
pub(crate) struct Meter(Option<Box<Sink>>);

impl Meter {
    /// Costs nothing when metrics are off.
    pub(crate) fn record<'a>(&self, measure: impl FnOnce() -> Measure<'a>) {
        if let Some(sink) = &self.0 {
            sink(measure());
        }
    }

    pub(crate) fn write(&self, result: WriteResult) {
        self.record(|| Measure::Write(result));
    }
}
