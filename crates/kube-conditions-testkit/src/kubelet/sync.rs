//! The kubelet's requests: it keeps its Node alive, and brings each Pod in line with the script.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    jiff::Timestamp,
};
use kube::{
    Api, Client, Error, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions, WatchEvent},
};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{Kubelet, PodBehavior, Script};

/// kube-controller-manager takes a Node for lost after 50 seconds of silence.
const HEARTBEAT: Duration = Duration::from_secs(10);
const SIGTERM_EXIT: i32 = 143;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn register_node(client: &Client) -> kube::Result<()> {
    // DaemonSets often select by these.
    let labels = json!({"kubernetes.io/hostname": Kubelet::NODE, "kubernetes.io/os": "linux"});
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": Kubelet::NODE, "labels": labels}});
    let params = PatchParams::apply("kubelet");
    Api::<Node>::all(client.clone()).patch(Kubelet::NODE, &params, &Patch::Apply(node)).await?;
    report_node_ready(client).await
}

async fn report_node_ready(client: &Client) -> kube::Result<()> {
    let ready =
        json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "lastHeartbeatTime": now()});
    let patch = Patch::Strategic(json!({"status": {"conditions": [ready]}}));
    Api::<Node>::all(client.clone()).patch_status(Kubelet::NODE, &Default::default(), &patch).await.map(drop)
}

/// Never returns. Any request that fails, as in a restart of the API server, is made up for by the next list.
pub(super) async fn run(client: Client, namespace: String, script: watch::Receiver<Script>) {
    let heartbeats = async {
        loop {
            sleep(HEARTBEAT).await;
            _ = report_node_ready(&client).await;
        }
    };
    let mut pods = Pods { api: Api::namespaced(client.clone(), &namespace), script, written: HashMap::new() };
    let follow = async {
        loop {
            if pods.follow().await.is_err() {
                sleep(RETRY_PAUSE).await;
            }
        }
    };
    tokio::join!(heartbeats, follow);
}

struct Pods {
    api: Api<Pod>,
    script: watch::Receiver<Script>,
    /// By uid, the behavior and generation of the last status written. It isn't written again, so that our own
    /// write doesn't cause another, and a test may edit the status.
    written: HashMap<String, (PodBehavior, Option<i64>)>,
}

impl Pods {
    /// Syncs every Pod, and then each that changes, until the watch ends or the script changes.
    async fn follow(&mut self) -> kube::Result<()> {
        self.script.mark_unchanged();
        let list = self.api.list(&Default::default()).await?;
        for pod in &list.items {
            self.sync(pod).await?;
        }
        let version = list.metadata.resource_version.unwrap_or_default();
        let api = self.api.clone();
        let mut events = pin!(api.watch(&Default::default(), &version).await?);
        // A receiver of its own: `sync` reads the script meanwhile.
        let mut script = self.script.clone();
        loop {
            let event = tokio::select! {
                event = events.next() => event.transpose()?,
                Ok(()) = script.changed() => None,
            };
            match event {
                Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => self.sync(&pod).await?,
                Some(WatchEvent::Deleted(pod)) => _ = self.written.remove(&pod.uid().unwrap_or_default()),
                Some(WatchEvent::Bookmark(_)) => {}
                Some(WatchEvent::Error(status)) => return Err(Error::Api(status)),
                None => return Ok(()),
            }
        }
    }

    async fn sync(&mut self, pod: &Pod) -> kube::Result<()> {
        match self.step(pod).await {
            // The Pod has changed or gone, and the watch will say how.
            Err(Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
            other => other,
        }
    }

    /// Makes at most one write. Its echo on the watch leads to the next step.
    async fn step(&mut self, pod: &Pod) -> kube::Result<()> {
        let json = json!(pod);
        let (name, uid) = (pod.name_any(), pod.uid().unwrap_or_default());
        let behavior = self.script.borrow().behavior_of(&json);
        let has_ended = matches!(json["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let is_deleting = pod.metadata.deletion_timestamp.is_some();
        let is_bound = match json["spec"]["nodeName"].as_str() {
            Some(Kubelet::NODE) => true,
            Some(_) => return Ok(()),
            None => false,
        };
        if is_deleting && has_ended && pod.metadata.deletion_grace_period_seconds != Some(0) {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            self.api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(same_pod)).await?;
        } else if is_deleting && is_bound && !has_ended {
            // The Job controller keeps its finalizer on a Pod until that has ended.
            let mut stopped = json.clone();
            stopped["spec"]["restartPolicy"] = "Never".into();
            self.write_status(pod, &stopped, &PodBehavior::crash(SIGTERM_EXIT, "")).await?;
        }
        if is_deleting || has_ended {
            return Ok(());
        }

        if is_bound == behavior.needs_node() {
            let wanted = (behavior, pod.metadata.generation);
            if self.written.get(&uid) != Some(&wanted) {
                self.write_status(pod, &json, &wanted.0).await?;
                self.written.insert(uid, wanted);
            }
        } else if !is_bound && !json["spec"]["schedulingGates"].is_array() {
            let binding = json!({
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": name, "uid": uid},
                "target": {"kind": "Node", "name": Kubelet::NODE},
            });
            self.api.create_subresource::<_, Value>("binding", &name, &Default::default(), &binding).await?;
        }
        Ok(())
    }

    async fn write_status(&self, pod: &Pod, json: &Value, behavior: &PodBehavior) -> kube::Result<()> {
        // From the range for documentation, so that it is nobody's address.
        let new_address = format!("192.0.2.{}", crate::dice().u8(1..=254));
        let address = json["status"]["podIP"].as_str().unwrap_or(&new_address);
        let patch = json!({
            "metadata": {"resourceVersion": pod.resource_version()},
            "status": behavior.status(json, address, &now()),
        });
        self.api.patch_status(&pod.name_any(), &Default::default(), &Patch::Merge(patch)).await.map(drop)
    }
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
