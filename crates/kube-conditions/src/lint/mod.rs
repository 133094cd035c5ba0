//! Rules that a truthful status keeps, for any operator in any language. No I/O: the clock is an argument.
//!
//! [`check`] judges one object or one CRD, and a [`History`] the versions of one object as they are seen.
//! An operator built on this library gives no finding. Rules may be added, or get better, between releases.
//!
//! ```
//! use k8s_openapi::jiff::Timestamp;
//! use kube_conditions::{health::ObjectView, lint};
//!
//! let object = ObjectView::parse(
//!     r#"{"apiVersion": "example.com/v1", "kind": "Bucket", "metadata": {"generation": 1},
//!         "status": {"observedGeneration": 1, "phase": "Failed"}}"#,
//! )?;
//! let findings = lint::check(&object, None, Timestamp::now());
//! assert_eq!(findings[0].rule().id(), "false-green");
//! println!("{}\n{}\n{}", findings[0], findings[0].rule().why(), findings[0].rule().fix());
//! # Ok::<(), kube_conditions::health::ParseError>(())
//! ```

mod crd;
mod entries;
mod finding;
mod history;
mod lists;
mod rules;
mod status;

pub use finding::{Finding, Rule, Severity};
pub use history::History;
use k8s_openapi::jiff::Timestamp;

use crate::health::{KindInfo, ObjectView, Verdict};

/// Every rule: those on objects, then on CRDs, then on histories.
pub fn rules() -> impl Iterator<Item = &'static Rule> + Clone {
    rules::ALL.iter().copied()
}

/// Judges one object, with what its CRD says where that is at hand. A CRD is also judged as a definition.
///
/// Errors come before warnings.
pub fn check(object: &ObjectView<'_>, kind: Option<&KindInfo>, now: Timestamp) -> Vec<Finding> {
    check_with_verdict(object, kind, &object.health_with(kind), now)
}

/// As [`check`], with the caller's own verdict on the object in place of the one that `health` gives.
pub fn check_with_verdict(
    object: &ObjectView<'_>,
    kind: Option<&KindInfo>,
    verdict: &Verdict,
    now: Timestamp,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    entries::check(object, kind, now, &mut findings);
    status::check(object, kind, verdict, now, &mut findings);
    if object.is_crd() {
        crd::check(object, &mut findings);
    }
    findings.sort_by_key(|finding| finding.severity() != Severity::Error);
    findings
}
