use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Resource};
use kube_conditions::Failure;
use std::collections::BTreeMap;

/// The data of a Secret in `object`'s namespace.
pub(crate) async fn read(
    client: &Client,
    object: &impl Resource,
    name: &str,
) -> Result<BTreeMap<String, Vec<u8>>, Failure> {
    let secret: Option<Secret> = crate::setup::beside(client, object).get_opt(name).await?;
    let secret = secret
        .ok_or_else(|| Failure::retryable("SecretMissing", format!("the Secret {name} doesn't exist")))?;
    Ok(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect())
}

/// One key of such a Secret, as text.
pub(crate) async fn text(
    client: &Client,
    object: &impl Resource,
    name: &str,
    key: &str,
) -> Result<String, Failure> {
    let value = read(client, object, name).await?.remove(key);
    let value = value
        .ok_or_else(|| Failure::retryable("SecretMissing", format!("the Secret {name} has no key {key}")))?;
    Ok(String::from_utf8(value)?)
}
