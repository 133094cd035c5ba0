//! Users with limited rights.

use std::{ffi::OsStr, path::Path};

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::process::Command;

use super::ControlPlane;
use crate::{Result, access::Access, error::During, eventually, poll::PATIENCE, unique};

const RBAC: &str = "rbac.authorization.k8s.io";
const TOKEN_SECONDS: u32 = 30 * 24 * 60 * 60;

/// An RBAC rule. One that needs more than [`new`](Self::new) offers converts from a [`PolicyRule`].
#[derive(Clone, Debug)]
pub struct RbacRule(PolicyRule);

impl RbacRule {
    /// Allows `verbs` on `resources`, such as `"pods"` or `"pods/status"`, of `group` (`""` is the core).
    pub fn new(group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        Self(PolicyRule {
            api_groups: Some(owned(&[group])),
            resources: Some(owned(resources)),
            verbs: owned(verbs),
            ..PolicyRule::default()
        })
    }

    /// An access review of a request that this rule allows.
    fn review(&self, user: &str) -> Value {
        let first = |list: &Option<Vec<String>>| list.iter().flatten().next().cloned().unwrap_or_default();
        let (rule, verb) = (&self.0, self.0.verbs.first());
        let (path, target) = (first(&rule.non_resource_urls), first(&rule.resources));
        if !path.is_empty() {
            return json!({"spec": {"user": user, "nonResourceAttributes": {"verb": verb, "path": path}}});
        }
        let (resource, subresource) = target.split_once('/').unwrap_or((&target, ""));
        json!({"spec": {"user": user, "resourceAttributes": {
            "verb": verb, "group": first(&rule.api_groups), "name": first(&rule.resource_names),
            "resource": resource, "subresource": subresource,
        }}})
    }
}

impl From<PolicyRule> for RbacRule {
    fn from(rule: PolicyRule) -> Self {
        Self(rule)
    }
}

/// A service account with limited rights, from [`ControlPlane::user`].
#[derive(Clone, Debug)]
pub struct User {
    name: String,
    pub(crate) access: Access,
    binding: Binding,
}

/// The role binding that gives a user its rules, kept so that it can be made again.
#[derive(Clone, Debug)]
struct Binding {
    collection: String,
    name: String,
    body: Value,
    /// An access review that the binding decides. A user without rules has none.
    review: Option<Value>,
}

impl User {
    /// The name that the audit log and the API server's errors show: `system:serviceaccount:default:…`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As [`ControlPlane::client`], for this user.
    pub fn client(&self) -> Client {
        self.access.client()
    }

    /// As [`ControlPlane::config`], for this user.
    pub fn config(&self) -> Config {
        self.access.config.clone()
    }

    /// The path of a kubeconfig for this user.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.kubeconfig
    }

    /// As [`ControlPlane::command`], for this user.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.access.command(program)
    }
}

impl ControlPlane {
    /// Creates a user who has `rules` in the whole cluster, and waits until they are in force.
    ///
    /// The name is made unique, so a user also tells one test's requests from others in the audit log.
    ///
    /// ```
    /// # use kube_conditions_testkit::{ControlPlane, RbacRule};
    /// # async fn example(plane: &ControlPlane) -> kube_conditions_testkit::Result<()> {
    /// let reader = plane.user("reader", [RbacRule::new("", &["pods"], &["get", "list", "watch"])]).await?;
    /// let client = reader.client();
    /// # Ok(()) }
    /// ```
    pub async fn user(&self, prefix: &str, rules: impl IntoIterator<Item = RbacRule>) -> Result<User> {
        self.create_user(None, prefix, rules.into_iter().collect()).await
    }

    /// As [`user`](Self::user), but the rules hold in one namespace only.
    pub async fn user_in(
        &self,
        namespace: &str,
        prefix: &str,
        rules: impl IntoIterator<Item = RbacRule>,
    ) -> Result<User> {
        self.create_user(Some(namespace), prefix, rules.into_iter().collect()).await
    }

    async fn create_user(&self, namespace: Option<&str>, prefix: &str, rules: Vec<RbacRule>) -> Result<User> {
        let (client, account) = (self.client(), unique(prefix));
        let name = format!("system:serviceaccount:default:{account}");
        let metadata = json!({"name": account});
        let accounts = "/api/v1/namespaces/default/serviceaccounts";
        let bindings =
            namespace.map_or("clusterrolebindings".into(), |it| format!("namespaces/{it}/rolebindings"));
        let role =
            json!({"metadata": metadata, "rules": rules.iter().map(|rule| &rule.0).collect::<Vec<_>>()});
        let body = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": account},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": account}],
        });
        post(&client, accounts, json!({"metadata": metadata})).await?;
        post(&client, &format!("/apis/{RBAC}/v1/clusterroles"), role).await?;
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let issued = post(&client, &format!("{accounts}/{account}/token"), request).await?;
        let token = issued["status"]["token"].as_str().unwrap_or_default();
        let access = Access::new(&self.layout.scratch, &self.layout.url(), Some(token)).await?;

        // A role comes into force whole, so one rule speaks for all.
        let mut review = rules.first().map(|rule| rule.review(&name));
        if let Some(attributes) =
            review.as_mut().and_then(|review| review["spec"].get_mut("resourceAttributes"))
        {
            attributes["namespace"] = json!(namespace);
        }
        let binding =
            Binding { collection: format!("/apis/{RBAC}/v1/{bindings}"), name: account, body, review };
        let user = User { name, access, binding };
        self.grant(&user).await?;
        Ok(user)
    }

    /// Deletes the user's role binding, as a chart does that makes it anew, and waits until its requests get 403.
    pub async fn revoke(&self, user: &User) -> Result<()> {
        let Binding { collection, name, .. } = &user.binding;
        let deleted = async {
            let request = kube::core::Request::new(collection).delete(name, &Default::default());
            self.client().request_text(request.map_err(kube::Error::BuildRequest)?).await
        };
        deleted.await.during(format_args!("delete the role binding of {}", user.name))?;
        self.wait_until_allowed(user, false).await
    }

    /// Gives the user its rules again after [`revoke`](Self::revoke), and waits until they are in force.
    pub async fn grant(&self, user: &User) -> Result<()> {
        post(&self.client(), &user.binding.collection, user.binding.body.clone()).await?;
        self.wait_until_allowed(user, true).await
    }

    /// The authorizer reads a cache, so a change takes a moment to count.
    async fn wait_until_allowed(&self, user: &User, allowed: bool) -> Result<()> {
        let (Some(review), client) = (&user.binding.review, self.client()) else { return Ok(()) };
        eventually(&format!("the rights of {} to change", user.name), PATIENCE, || async {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let answer = post(&client, path, review.clone()).await.map_err(|error| error.chain())?;
            if answer["status"]["allowed"] == allowed { Ok(()) } else { Err(answer["status"].to_string()) }
        })
        .await
    }
}

async fn post(client: &Client, path: &str, body: Value) -> Result<Value> {
    let sent = async {
        let request = kube::core::Request::new(path).create(&Default::default(), body.to_string().into());
        client.request(request.map_err(kube::Error::BuildRequest)?).await
    };
    sent.await.during(format_args!("create a user, at {path}"))
}
