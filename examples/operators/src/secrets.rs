//! Reading Secrets whose absence is a failure, rather than something to wait for.

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Resource, ResourceExt};
use kube_conditions::{Failure, Pass, ReportedKind};
use std::{collections::BTreeMap, time::Duration};

type Data = BTreeMap<String, Vec<u8>>;

/// The data of a Secret in the parent's namespace.
pub(crate) async fn read<K: ReportedKind>(pass: &Pass<K>, name: &str) -> Result<Data, Failure> {
    pass.get::<Secret>(name).await?.map(data).ok_or_else(|| missing(name))
}

/// One key of such a Secret, as text.
pub(crate) async fn text<K: ReportedKind>(pass: &Pass<K>, name: &str, key: &str) -> Result<String, Failure> {
    let value = read(pass, name).await?.remove(key);
    let value = value
        .ok_or_else(|| Failure::retryable("SecretMissing", format!("the Secret {name} has no key {key}")))?;
    Ok(String::from_utf8(value)?)
}

/// The data of such a Secret if it exists, for an operation's work, which has no pass.
pub(crate) async fn fetch(
    client: &Client,
    object: &impl Resource,
    name: &str,
) -> Result<Option<Data>, Failure> {
    let api = Api::<Secret>::namespaced(client.clone(), &object.namespace().unwrap_or_default());
    // Any error shows in `Synced`, and one hiccup of the API server is not worth that.
    let secret = (|| api.get_opt(name))
        .retry(ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(2))
        .when(|error| !matches!(error, kube::Error::Api(status) if status.code < 500))
        .await?;
    Ok(secret.map(data))
}

pub(crate) fn missing(name: &str) -> Failure {
    Failure::retryable("SecretMissing", format!("the Secret {name} doesn't exist"))
}

fn data(secret: Secret) -> Data {
    secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()
}
