//! An operator for Widgets, each of which has a ConfigMap and a Deployment. It polls, and is honest but for one fault.

use std::{cell::RefCell, collections::BTreeSet, env, time::Duration};

use anyhow::{Result, ensure};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Secret},
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

/// The name of the check that the operator should fail.
pub(crate) const FAULT: &str = "WIDGET_FAULT";
/// The name of the Widgets that this process looks after, so that several can share a plane.
pub(crate) const NAME: &str = "WIDGET_NAME";
/// How long an outage goes unreported under the fault `late`.
pub(crate) const LATENESS: Duration = Duration::from_secs(8);

#[tokio::test]
#[ignore = "not a test: the other tests run it as the operator's process"]
async fn operator() -> Result<()> {
    let (Ok(fault), Ok(name)) = (env::var(FAULT), env::var(NAME)) else { return Ok(()) };
    let operator = Widgets { client: Client::try_default().await?, fault, memory: RefCell::default() };
    let all = Api::<DynamicObject>::all_with(operator.client.clone(), &widgets());
    loop {
        let list = all.list(&ListParams::default().fields(&format!("metadata.name={name}"))).await?;
        let results = futures::future::join_all(list.iter().map(|widget| operator.reconcile(widget))).await;
        results.into_iter().filter_map(Result::err).for_each(|error| eprintln!("{error}"));
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn widgets() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"))
}

struct Widgets {
    client: Client,
    fault: String,
    /// What has happened to which uid, which only the faults go by.
    memory: RefCell<BTreeSet<(String, &'static str)>>,
}

impl Widgets {
    fn api(&self, widget: &DynamicObject, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &widget.namespace().unwrap_or_default(), kind)
    }

    /// Says whether `event` has ever happened to the Widget.
    fn ever(&self, widget: &DynamicObject, event: &'static str, happens_now: bool) -> bool {
        let entry = (widget.uid().unwrap_or_default(), event);
        if happens_now {
            self.memory.borrow_mut().insert(entry.clone());
        }
        self.memory.borrow().contains(&entry)
    }

    async fn reconcile(&self, widget: &DynamicObject) -> Result<()> {
        let (api, name, params) = (self.api(widget, &widgets()), widget.name_any(), PatchParams::default());
        let finalizers = |list: Vec<&String>| {
            Patch::Merge(
                json!({"metadata": {"finalizers": list, "resourceVersion": widget.resource_version()}}),
            )
        };
        let ours = "example.com/widget".to_owned();
        if widget.metadata.deletion_timestamp.is_some() {
            if self.fault == "orphan" {
                _ = self
                    .api(widget, &ApiResource::erase::<ConfigMap>(&()))
                    .delete(&name, &Default::default())
                    .await;
            }
            if self.fault != "deletion" {
                let others = widget.finalizers().iter().filter(|it| **it != ours).collect();
                api.patch(&name, &params, &finalizers(others)).await?;
            }
            return Ok(());
        }
        if widget.finalizers().is_empty() {
            api.patch(&name, &params, &finalizers(vec![&ours])).await?;
        }
        let is_available = self.make_children(widget).await;
        let status = self.status(widget, is_available).await?;
        if status != widget.data["status"] {
            api.patch_status(&name, &params, &Patch::Merge(json!({"status": status}))).await?;
        }
        Ok(())
    }

    /// Says whether the Deployment is rolled out and available.
    async fn make_children(&self, widget: &DynamicObject) -> Result<bool> {
        let is_forgotten = self.fault == "deleted-child" && self.ever(widget, "made", false);
        if !is_forgotten {
            let made =
                self.apply(widget, ApiResource::erase::<ConfigMap>(&()), json!({"data": {"a": "b"}})).await;
            self.ever(widget, "made", made.is_ok());
            if self.fault != "refused-child" {
                made?;
            }
        }
        let labels = json!({"app": "widget"});
        let pod = json!({"containers": [{"name": "main", "image": widget.data["spec"]["image"]}]});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let deployment =
            self.apply(widget, ApiResource::erase::<Deployment>(&()), json!({"spec": spec})).await?;
        Ok(kube_conditions::health::of(&deployment).health() == kube_conditions::health::Health::Healthy)
    }

    async fn apply(
        &self,
        widget: &DynamicObject,
        kind: ApiResource,
        content: Value,
    ) -> Result<DynamicObject> {
        let (api, name) = (self.api(widget, &kind), widget.name_any());
        if let Some(live) = api.get_opt(&name).await? {
            let is_ours =
                live.owner_references().iter().any(|owner| Some(&owner.uid) == widget.metadata.uid.as_ref());
            ensure!(is_ours || self.fault == "stranger", "the {} {name} is somebody else's", kind.kind);
            let image = |object: &Value| object["spec"]["template"]["spec"]["containers"][0]["image"].clone();
            if is_ours && (self.fault == "edit" || image(&live.data) == image(&content)) {
                return Ok(live);
            }
        }
        let mut child = DynamicObject::new(&name, &kind).data(content);
        child.metadata.owner_references =
            kube::Resource::controller_owner_ref(widget, &widgets()).map(|it| vec![it]);
        Ok(api.patch(&name, &PatchParams::apply("widgets").force(), &Patch::Apply(child)).await?)
    }

    async fn status(&self, widget: &DynamicObject, is_available: Result<bool>) -> Result<Value> {
        let (is_up, old) = (matches!(is_available, Ok(true)), &widget.data["status"]);
        let is_known = self.ever(widget, "seen", false);
        let was_up = self.ever(widget, "up", is_up);
        let was_down = self.ever(widget, "down", was_up && !is_up);
        self.ever(widget, "seen", true);
        if self.fault == "late" && was_down && old["conditions"][0]["status"] == "True" {
            tokio::time::sleep(LATENESS).await;
        }
        let is_ready = match self.fault.as_str() {
            "settles" => false,
            "early-green" => is_up || (is_available.is_ok() && !was_up),
            "outage" => was_up,
            "recovery" => is_up && !was_down,
            "restart" => is_up && is_known,
            _ => is_up,
        };
        // The user's name is no secret.
        let mut message = is_available.err().map_or("serves reporting".to_owned(), |error| error.to_string());
        if self.fault == "secrets" {
            let secrets =
                Api::<Secret>::namespaced(self.client.clone(), &widget.namespace().unwrap_or_default());
            message += str::from_utf8(&secrets.get("login").await?.data.unwrap_or_default()["password"].0)?;
        }

        let ready = if is_ready { "True" } else { "False" };
        let since = match &old["conditions"][0] {
            before if before["status"] == ready => before["lastTransitionTime"].clone(),
            _ => format!("{:.0}", Timestamp::now()).into(),
        };
        let generation = widget.metadata.generation;
        let reason = match self.fault.as_str() {
            "lint" => "not one word",
            _ if is_ready => "Available",
            _ => "Unavailable",
        };
        let mut condition = json!({"type": "Ready", "status": ready, "reason": reason, "message": message, "lastTransitionTime": since});
        if self.fault != "unseen-edit" {
            condition["observedGeneration"] = generation.into();
        }
        Ok(match self.fault.as_str() {
            "unseen-edit" => json!({"observedGeneration": null, "conditions": [condition]}),
            "helm" => {
                json!({"observedGeneration": generation, "phase": if is_ready { "Running" } else { "Pending" }})
            }
            "quiet" => {
                json!({"observedGeneration": generation, "conditions": [condition], "polled": Timestamp::now()})
            }
            _ => json!({"observedGeneration": generation, "conditions": [condition]}),
        })
    }
}
