//! What the server's answer about a child means. No I/O.

use super::address::Address;
use crate::{
    model::{Reason, names::reason},
    policy::Failure,
    store::api::{is_denial, is_refusal_of_content},
};
use kube::{api::ApiResource, core::Status};

pub(super) const CHILD_NOT_OWNED: &str = "ChildNotOwned";
pub(super) const CHILD_REFUSED: &str = "ChildRefused";

/// The ways in which built-in kinds, and the usual CEL rule, say that a field can't be changed.
const IMMUTABLE: [&str; 8] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "can not be changed",
    "cannot be changed",
    "updates to ",
    "may not be updated",
];

/// Whether the manifest itself is at fault, so that sending it again won't help.
pub(super) fn is_invalid(status: &Status) -> bool {
    !is_denial(status) && (matches!(status.code, 400 | 413 | 422) || is_refusal_of_content(status))
}

/// Whether the object is no longer the version that the request was locked by.
pub(super) fn is_failed_precondition(status: &Status) -> bool {
    status.code == 409 && !is_denial(status)
}

/// A denial is somebody's prose, so its words never mean this.
pub(super) fn is_only_about_immutable_fields(status: &Status) -> bool {
    let is_immutable = |message: &str| {
        // The message begins with the refused value, which may hold any words.
        let verdict = message
            .rsplit_once("\": ")
            .or(message.rsplit_once("}: "))
            .map_or(message, |(_, verdict)| verdict);
        let says_so = |text: &str| IMMUTABLE.iter().any(|words| text.to_lowercase().contains(words));
        says_so(if message.starts_with("Forbidden: ") { message } else { verdict })
            || is_equality_rule(verdict)
    };
    status.code == 422
        && !is_denial(status)
        && causes(status).next().is_some()
        && causes(status).all(|cause| is_immutable(&cause.message))
}

/// A CRD's `self == oldSelf` that has no message of its own. A rule such as `self >= oldSelf` guards data, and is not one.
fn is_equality_rule(verdict: &str) -> bool {
    let rule = verdict.split_once("failed rule: ").map(|(_, rule)| rule.replace(' ', ""));
    let Some((left, right)) = rule.as_deref().and_then(|rule| rule.split_once("==")) else { return false };
    let compares = |new: &str, old: &str| {
        new.strip_prefix("self").is_some_and(|field| old.strip_prefix("oldSelf") == Some(field))
    };
    compares(left, right) || compares(right, left)
}

pub(super) fn being_deleted(address: &Address) -> Failure {
    Failure::waiting(
        reason::CHILD_NOT_READY,
        format!("{address} is being deleted, and is made again once it is gone"),
    )
}

pub(super) fn keeps_changing(address: &Address, doing: &str) -> Failure {
    Failure::retryable("ChildUnavailable", format!("failed to {doing} {address}: it keeps changing"))
}

fn causes(status: &Status) -> impl Iterator<Item = &kube::core::response::StatusCause> {
    status.details.iter().flat_map(|details| &details.causes)
}

/// The failure for a request about a child. `doing` is such as "apply".
pub(super) fn failure(address: &Address, doing: &str, error: kube::Error) -> Failure {
    explain(&format!("failed to {doing} {address}"), "Child", error, |status| cause(address, status))
}

pub(super) fn of_dependency(address: &Address, error: kube::Error) -> Failure {
    explain(&format!("failed to read {address}"), "Dependency", error, |status| cause(address, status))
        .into_retryable()
}

pub(super) fn of_list(kind: &ApiResource, role: &str, error: kube::Error) -> Failure {
    explain(&format!("failed to list {}", kind.plural), role, error, |status| status.message.clone())
        .into_retryable()
}

/// `role` begins the reason.
fn explain(failed: &str, role: &str, error: kube::Error, cause: impl Fn(&Status) -> String) -> Failure {
    let kube::Error::Api(status) = error else {
        return Failure::retryable(format!("{role}Unavailable"), format!("{failed}: {error}"));
    };
    let message = format!("{failed}: {}", cause(&status));
    let failure = if is_invalid(&status) {
        Failure::terminal(format!("{role}Refused"), message)
    } else if is_denial(&status) || matches!(status.code, 401 | 403) {
        Failure::retryable(format!("{role}Forbidden"), message)
    } else {
        Failure::retryable(format!("{role}Unavailable"), message)
    };
    failure.with_api_status(status)
}

fn cause(address: &Address, status: &Status) -> String {
    if address.is_secret() && !is_denial(status) {
        return without_quotes(status);
    }
    // The server's own words begin with the kind and the name once more.
    let rest =
        status.message.strip_prefix(&address.kind.kind).and_then(|rest| rest.split_once(" is invalid: "));
    rest.map_or(&*status.message, |(_, rest)| rest).to_owned()
}

/// An error about a Secret may quote a few bytes from the middle of a value, which no redaction
/// would find. So this has only the server's fixed words.
fn without_quotes(status: &Status) -> String {
    let is_fixed = |words| {
        status.code == 403 && status.message.starts_with("secrets \"") && status.message.contains(words)
    };
    if [
        "cannot patch resource",
        "cannot create resource",
        "cannot get resource",
        "cannot delete resource",
        "is being terminated",
        "exceeded quota",
    ]
    .into_iter()
    .any(is_fixed)
    {
        return status.message.clone();
    }
    let is_path = |field: &str| {
        !field.is_empty() && field.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-[]".contains(&b))
    };
    let causes = causes(status).filter(|cause| is_path(&cause.field));
    let fields: String =
        causes.map(|cause| format!(", {}: {}", cause.field, Reason::from(cause.reason.as_str()))).collect();
    format!(
        "the API server answered {}{fields} (its message is left out, since it may quote the Secret)",
        status.code
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn is_immutable(messages: &[&str]) -> bool {
        let causes: Vec<_> = messages.iter().map(|message| json!({"message": message})).collect();
        is_only_about_immutable_fields(
            &serde_json::from_value(json!({"code": 422, "details": {"causes": causes}})).unwrap(),
        )
    }

    #[test]
    fn only_a_refusal_whose_every_cause_is_immutability_counts() {
        let selector = r#"Invalid value: {"matchLabels":{"a":"b"}}: field is immutable"#;
        let template =
            "Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden";
        assert!(is_immutable(&[selector, template]));
        assert!(!is_immutable(&[selector, "Required value"]));
        assert!(!is_immutable(&[r#"Invalid value: "immutable!": a valid label must be alphanumeric"#]));
        assert!(!is_immutable(&[]));
    }

    #[test]
    fn a_rule_without_a_message_means_immutable_only_if_it_demands_equality() {
        let of_rule = |rule| is_immutable(&[&format!(r#"Invalid value: "string": failed rule: {rule}"#)]);
        let rules = ["self == oldSelf", "oldSelf.zone==self.zone", "self >= oldSelf", "self.a == oldSelf.b"];
        assert_eq!(rules.map(of_rule), [true, true, false, false]);
    }
}
