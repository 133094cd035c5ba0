//! Counting an operator's requests.

use kube_conditions_testkit::AuditEntry;
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Tally {
    pub status_writes: f64,
    /// Of the object that had the most.
    pub most_status_writes: f64,
    /// All but events, lists and watches. Status writes are among them.
    pub requests: f64,
    pub events: f64,
    /// Of the object that had the most.
    pub most_events: f64,
}

impl Tally {
    pub fn of(requests: &[AuditEntry]) -> Self {
        let (events, others): (Vec<_>, Vec<_>) = (requests.iter())
            .filter(|request| !matches!(request.verb(), "list" | "watch"))
            .partition(|request| request.resource() == Some("events"));
        let status_writes: Vec<_> = others.iter().copied().filter(|it| it.is_status_write()).collect();
        Self {
            status_writes: status_writes.len() as f64,
            most_status_writes: most_for_one_object(&status_writes),
            requests: others.len() as f64,
            events: events.len() as f64,
            most_events: most_for_one_object(&events),
        }
    }
}

fn most_for_one_object(requests: &[&AuditEntry]) -> f64 {
    let mut counts = HashMap::<_, u32>::new();
    for request in requests {
        // An event's name is its object's, a dot and a suffix.
        *counts.entry(request.name().and_then(|name| name.split('.').next())).or_default() += 1;
    }
    counts.into_values().max().unwrap_or_default().into()
}
