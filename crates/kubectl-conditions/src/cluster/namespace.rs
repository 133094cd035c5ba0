//! The namespace that kubectl falls back on inside a Pod.

use std::{fs, path::Path};

pub(super) const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The Pod's own, whichever cluster the kubeconfig leads to. `None` outside a Pod, which kubectl knows by the two
/// variables and the token.
pub(super) fn of_pod(service_account: &Path, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    variable("KUBERNETES_SERVICE_HOST").and(variable("KUBERNETES_SERVICE_PORT"))?;
    if !service_account.join("token").is_file() {
        return None;
    }
    variable("POD_NAMESPACE").or_else(|| {
        let text = fs::read_to_string(service_account.join("namespace")).ok()?;
        Some(text.trim().to_owned()).filter(|name| !name.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_pod_the_variable_comes_before_the_service_account() {
        let account = tempfile::tempdir().unwrap();
        let namespace =
            |set: &[&str]| of_pod(account.path(), |name| set.contains(&name).then(|| "set".to_owned()));
        let all = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "POD_NAMESPACE"];
        fs::write(account.path().join("namespace"), "runners\n").unwrap();
        assert_eq!(namespace(&all), None, "with no token, it is no Pod");
        fs::write(account.path().join("token"), "").unwrap();
        assert_eq!(namespace(&all).as_deref(), Some("set"));
        assert_eq!(namespace(&all[..2]).as_deref(), Some("runners"));
        assert_eq!(namespace(&all[1..]), None);
    }
}
