//! Times as seconds since 1970, and the newest time in an object, by which a dump tells when it was taken.

use std::sync::LazyLock;

use k8s_openapi::jiff::Timestamp;
use memchr::memmem::Finder;

pub(super) const MINUTE: i64 = 60;

/// The fields that record what has happened. Others, such as `notAfter` or `deletionTimestamp`, may lie ahead.
const RECORDS: [&str; 15] = [
    "creationTimestamp",
    "lastTimestamp",
    "deprecatedLastTimestamp",
    "eventTime",
    "lastObservedTime",
    "lastTransitionTime",
    "lastUpdateTime",
    "lastHeartbeatTime",
    "lastProbeTime",
    "lastScheduleTime",
    "completionTime",
    "startedAt",
    "finishedAt",
    "renewTime",
    "time",
];

pub(super) fn seconds(text: &str) -> Option<i64> {
    text.parse().ok().map(Timestamp::as_second).filter(|second| *second > 0)
}

/// The newest record in an object's JSON text. It searches the text, since parsing every object would cost too much.
pub(super) fn newest(json: &str) -> Option<i64> {
    static END: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"Z\""));
    let mut newest = "";
    for end in END.find_iter(json.as_bytes()) {
        let Some((before, time)) = json[..=end].rsplit_once('"') else { continue };
        // Times in UTC sort as their text does.
        if time > newest && time.starts_with(|c: char| c.is_ascii_digit()) {
            let key = before.trim_end().strip_suffix(':').and_then(|key| key.rsplit('"').nth(1));
            if key.is_some_and(|key| RECORDS.contains(&key)) {
                newest = time;
            }
        }
    }
    seconds(newest)
}
