use super::manifest::Address;
use crate::{model::Reason, policy::Failure};
use kube::core::Status;

/// The failure for a request about a child. `doing` is "apply" or "delete".
pub(super) fn failure(address: &Address, doing: &str, error: kube::Error) -> Failure {
    let kube::Error::Api(status) = error else {
        return Failure::retryable("ChildUnavailable", format!("failed to {doing} {address}: {error}"));
    };
    let cause = if address.is_secret { without_quotes(&status) } else { status.message.clone() };
    // The server's own words begin with the kind and the name once more.
    let cause = cause
        .strip_prefix(&address.kind)
        .and_then(|rest| rest.split_once(" is invalid: "))
        .map_or(&*cause, |(_, rest)| rest);
    let message = format!("failed to {doing} {address}: {cause}");
    match status.code {
        400 | 413 | 422 => Failure::terminal("ChildRefused", message),
        401 | 403 => Failure::retryable("ChildForbidden", message),
        _ => Failure::retryable("ChildUnavailable", message),
    }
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
    let causes =
        status.details.iter().flat_map(|details| &details.causes).filter(|cause| is_path(&cause.field));
    let fields: String =
        causes.map(|cause| format!(", {}: {}", cause.field, Reason::from(cause.reason.as_str()))).collect();
    format!(
        "the API server answered {}{fields} (its message is left out, since it may quote the Secret)",
        status.code
    )
}
