use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Resource};
use kube_conditions::Failure;
use std::{collections::BTreeMap, time::Duration};

/// The data of a Secret in `object`'s namespace.
pub(crate) async fn read(
    client: &Client,
    object: &impl Resource,
    name: &str,
) -> Result<BTreeMap<String, Vec<u8>>, Failure> {
    let api = crate::setup::beside::<Secret>(client, object);
    // Any error of a pass shows in `Synced`, and one hiccup of the API server is not worth that.
    let secret = (|| api.get_opt(name))
        .retry(ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(2))
        .when(|error| !matches!(error, kube::Error::Api(status) if status.code < 500))
        .await?;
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
