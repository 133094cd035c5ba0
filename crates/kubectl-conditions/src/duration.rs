//! Durations on the command line.

use std::time::Duration;

/// A duration as Go spells it, or a bare number of seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let parsed = match (text.parse(), text.parse::<kube::core::Duration>()) {
        (Ok(seconds), _) => Duration::from_secs(seconds),
        (_, Ok(parsed)) if !parsed.is_negative() && !text.is_empty() => parsed.into(),
        _ => return Err("expected a duration such as 30s, 5m or 1h30m".into()),
    };
    // Adding a longer one to the clock would overflow.
    Ok(parsed.min(CENTURY))
}
