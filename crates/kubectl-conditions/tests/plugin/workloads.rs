//! A control plane with the real controllers and the stand-in kubelet, and workloads to run on it.

use kube_conditions_testkit::{ControlPlane, Kubelet, Program, RbacRule, User, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::*;

/// A namespace in which Pods run as `kubelet` is told.
pub(crate) struct Site {
    pub(crate) shop: Shop<'static>,
    pub(crate) kubelet: Kubelet,
}

impl Site {
    /// `None` where kube-controller-manager can't be had.
    pub(crate) async fn open() -> Option<Self> {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await?;
        let start = || ControlPlane::builder().controller_manager().start();
        let shop = Shop::on(PLANE.get_or_try_init(start).await.unwrap()).await;
        Some(Self { kubelet: Kubelet::start(shop.plane, &shop.namespace).await.unwrap(), shop })
    }

    pub(crate) async fn kubectl(&self, words: &str, input: &str) -> Ran {
        let mut command = self.shop.plane.kubectl();
        run(command.args(["-n", &self.shop.namespace]).args(words.split(' ')), input.as_bytes())
            .await
            .exits(0)
    }

    pub(crate) async fn apply(&self, objects: &[Value]) {
        self.kubectl("apply --server-side --validate=false -f -", &lines(objects)).await;
    }

    /// A user who may read these resources of this namespace, and nothing else.
    pub(crate) async fn reader(&self, resources: &[(&str, &str)]) -> User {
        let rule =
            |(group, resource): &(&str, &str)| RbacRule::new(group, &[resource], &["get", "list", "watch"]);
        self.shop.plane.user_in(&self.shop.namespace, "reader", resources.iter().map(rule)).await.unwrap()
    }

    /// Waits until `why ROOT` gives just one cause, whose `Kind/name` begins with `cause` and whose row has `words`.
    pub(crate) async fn finds(&self, root: &str, cause: &str, words: &[&str]) -> Value {
        let what = format!("{cause} to be the cause for {root}");
        let found = eventually(&what, PATIENCE, || async {
            let ran = self.shop.run(&format!("why {root} -o jsonl")).await;
            match &ran.records()[..] {
                [row] if is_cause(row, cause, words) => Ok(row.clone()),
                _ => Err(format!("{ran:#?}")),
            }
        });
        found.await.unwrap()
    }

    pub(crate) async fn finds_nothing(&self, root: &str) {
        let what = format!("{root} to have no cause");
        let found = eventually(&what, PATIENCE, || async {
            let ran = self.shop.run(format!("why --exit-code {root}").trim_end()).await;
            if ran.code == Some(0) { Ok(()) } else { Err(format!("{ran:#?}")) }
        });
        found.await.unwrap();
    }
}

pub(crate) fn label_of(row: &Value) -> String {
    format!("{}/{}", row["kind"].as_str().unwrap(), row["name"].as_str().unwrap())
}

pub(crate) fn is_cause(row: &Value, cause: &str, words: &[&str]) -> bool {
    let text = ["health", "reason", "message"].map(|field| row[field].as_str().unwrap()).join(" ");
    label_of(row).starts_with(cause) && words.iter().all(|word| text.contains(word))
}

/// A Deployment, StatefulSet, DaemonSet or Job, whose Pods have the label `app=NAME`.
pub(crate) fn workload(kind: &str, name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": image}]}});
    let (api_version, spec) = match kind {
        "Job" => ("batch/v1", json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}})),
        "DaemonSet" => ("apps/v1", json!({"selector": {"matchLabels": labels}})),
        _ => ("apps/v1", json!({"replicas": 2, "selector": {"matchLabels": labels}})),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": with(json!({"template": template}), spec)})
}

pub(crate) fn with_pod_spec(workload: Value, spec: Value) -> Value {
    with(workload, json!({"spec": {"template": {"spec": spec}}}))
}

pub(crate) fn service(name: &str, app: &str) -> Value {
    with(object("Service", name), json!({"spec": {"selector": {"app": app}, "ports": [{"port": 80}]}}))
}

pub(crate) fn ingress(name: &str, service: &str, port: u16) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name},
        "spec": {"defaultBackend": {"service": {"name": service, "port": {"number": port}}}},
    })
}

pub(crate) fn claim(name: &str, class: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}},
    })
}

pub(crate) fn owned_by(object: Value, owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"],
        "uid": metadata["uid"].as_str().unwrap_or_default(), "blockOwnerDeletion": true,
    });
    with(object, json!({"metadata": {"ownerReferences": [reference]}}))
}
