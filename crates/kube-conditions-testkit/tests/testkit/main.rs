//! The testkit against a real API server.

mod history;
mod kubelet;
mod plane;
mod process;
mod proxy;
mod restart;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use kube_conditions_testkit::ControlPlane;
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn crd(kind: &str) -> CustomResourceDefinition {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    serde_json::from_value(json!({
        "metadata": {"name": format!("{plural}.testkit.example")},
        "spec": {
            "group": "testkit.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            }],
        },
    }))
    .unwrap()
}

fn widget_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("testkit.example", "v1", "Widget"))
}

/// Widgets in a namespace of their own.
struct Widgets {
    api: Api<DynamicObject>,
    namespace: String,
}

impl Widgets {
    async fn on(plane: &ControlPlane) -> Outcome<Self> {
        plane.install_crd(&crd("Widget")).await?;
        let namespace = plane.namespace("widgets").await?;
        Ok(Self { api: Api::namespaced_with(plane.client(), &namespace, &widget_resource()), namespace })
    }

    fn through(&self, client: Client) -> Self {
        let api = Api::namespaced_with(client, &self.namespace, &widget_resource());
        Self { api, namespace: self.namespace.clone() }
    }

    async fn create(&self, name: &str) -> kube::Result<DynamicObject> {
        self.api.create(&Default::default(), &DynamicObject::new(name, &widget_resource())).await
    }

    async fn set_status(&self, name: &str, status: Value) -> kube::Result<DynamicObject> {
        self.api.patch_status(name, &Default::default(), &Patch::Merge(json!({"status": status}))).await
    }

    async fn set_synced(&self, name: &str, statuses: &[&str]) -> kube::Result<()> {
        for status in statuses {
            let conditions = json!([{"type": "Synced", "status": status, "reason": "Tested"}]);
            self.set_status(name, json!({"conditions": conditions, "observedGeneration": 1})).await?;
        }
        Ok(())
    }

    async fn delete(&self, name: &str) -> kube::Result<()> {
        self.api.delete(name, &Default::default()).await.map(drop)
    }
}

fn code_of<T>(result: kube::Result<T>) -> Option<u16> {
    match result {
        Err(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
fn panic_of(assertion: impl FnOnce()) -> String {
    let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(assertion)).unwrap_err();
    panic.downcast_ref::<&str>().map(ToString::to_string).or(panic.downcast_ref::<String>().cloned()).unwrap()
}
