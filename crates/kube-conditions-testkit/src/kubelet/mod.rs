//! A stand-in for the kubelet and the scheduler, which writes the status of Pods and runs nothing.

mod behavior;
mod sync;

use std::{collections::HashMap, fmt};

use serde_json::Value;
use tokio::{sync::watch, task::JoinHandle};

use crate::{ControlPlane, Result, error::During, items};
pub use behavior::PodBehavior;

/// Gives the Pods of one namespace a node and a status, as the test says. No container runs.
///
/// Beside [`controller_manager`](crate::ControlPlaneBuilder::controller_manager), Deployments, StatefulSets,
/// DaemonSets and Jobs then roll out, fail and complete as they do in a cluster.
///
/// A Pod follows the behavior set for its name, else that for one of its images, else the default, which is
/// [`PodBehavior::ready`] at first. A change applies to the Pods that exist too, unless they have ended.
/// Deleted Pods go at once. It stops when it is dropped.
///
/// ```no_run
/// use kube_conditions_testkit::{ControlPlane, Kubelet, PodBehavior};
///
/// # async fn example() -> kube_conditions_testkit::Result<()> {
/// let plane = ControlPlane::builder().controller_manager().start().await?;
/// let namespace = plane.namespace("rollout").await?;
/// let kubelet = Kubelet::start(&plane, &namespace).await?;
/// kubelet.set_image("web:2", PodBehavior::crash(1, "no such table: orders"));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Kubelet {
    script: watch::Sender<Script>,
    task: JoinHandle<()>,
}

impl Kubelet {
    /// The name of the Node, which all kubelets of a plane share. A Pod on another node is left alone.
    pub const NODE: &'static str = "stand-in";

    /// Registers the Node, and starts to follow the Pods of `namespace` on the current runtime.
    pub async fn start(plane: &ControlPlane, namespace: &str) -> Result<Self> {
        let client = plane.client();
        sync::register_node(&client).await.during("register the kubelet's Node")?;
        let (script, changes) = watch::channel(Script {
            by_pod: HashMap::new(),
            by_image: HashMap::new(),
            default: Box::new(|_| PodBehavior::ready()),
        });
        Ok(Self { script, task: tokio::spawn(sync::run(client, namespace.to_owned(), changes)) })
    }

    /// Sets what the Pods do that have no behavior by name or by image.
    pub fn set_default(&self, behavior: PodBehavior) {
        self.set_default_by(move |_| behavior.clone());
    }

    /// As [`set_default`](Self::set_default), with a behavior that depends on the Pod's JSON.
    pub fn set_default_by(&self, choose: impl Fn(&Value) -> PodBehavior + Send + Sync + 'static) {
        self.script.send_modify(|script| script.default = Box::new(choose));
    }

    /// Sets what the Pods do that have a container with exactly this image.
    pub fn set_image(&self, image: &str, behavior: PodBehavior) {
        self.script.send_modify(|script| _ = script.by_image.insert(image.to_owned(), behavior));
    }

    /// Sets what the Pod of this name does, and any later one of that name.
    pub fn set_pod(&self, name: &str, behavior: PodBehavior) {
        self.script.send_modify(|script| _ = script.by_pod.insert(name.to_owned(), behavior));
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// All that the test has said so far.
struct Script {
    by_pod: HashMap<String, PodBehavior>,
    by_image: HashMap<String, PodBehavior>,
    default: Box<dyn Fn(&Value) -> PodBehavior + Send + Sync>,
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script")
            .field("by_pod", &self.by_pod)
            .field("by_image", &self.by_image)
            .finish_non_exhaustive()
    }
}

impl Script {
    fn behavior_of(&self, pod: &Value) -> PodBehavior {
        let by_name = pod["metadata"]["name"].as_str().and_then(|name| self.by_pod.get(name));
        let by_image = || {
            items(&pod["spec"]["containers"])
                .find_map(|container| self.by_image.get(container["image"].as_str()?))
        };
        by_name.or_else(by_image).cloned().unwrap_or_else(|| (self.default)(pod))
    }
}
