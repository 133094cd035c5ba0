//! What a cluster would do for an operator, and a bare control plane doesn't: run Pods, and provide volumes and
//! load balancers.

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, Patch},
};
use kube_conditions_testkit::PodBehavior;
use serde_json::{Value, json};

use crate::json::items;

/// From the range for documentation, so that it is nobody's.
const LOAD_BALANCER: &str = "192.0.2.1";

/// What the Pods of one copy do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pods {
    /// Servers become ready, and tasks complete.
    Work,
    NeverStart,
    /// Servers crash. Tasks still complete, since a Job that has failed can't be mended.
    Crash,
}

/// Which Pods are tasks. A Pod that isn't always restarted may be a server too, and only trying tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tasks {
    #[default]
    OfJobs,
    AllThatMayEnd,
}

impl Tasks {
    pub(crate) fn include(self, pod: &Value) -> bool {
        match self {
            Self::OfJobs => items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "Job"),
            Self::AllThatMayEnd => pod["spec"]["restartPolicy"] != "Always",
        }
    }
}

impl Pods {
    pub(crate) fn behavior(self, tasks: Tasks, pod: &Value) -> PodBehavior {
        match self {
            Self::NeverStart => PodBehavior::pending(),
            Self::Work | Self::Crash if tasks.include(pod) => PodBehavior::complete(),
            Self::Work => PodBehavior::ready(),
            Self::Crash => PodBehavior::crash(1, "crashed by status-audit"),
        }
    }
}

/// Gives a claim its volume, and a Service or an Ingress its address.
///
/// A request that fails is not repeated: the object has gone, or has been provided for.
pub(crate) async fn provide(client: &Client, kind: &ApiResource, object: &DynamicObject) {
    let (spec, namespace) = (&object.data["spec"], object.namespace().unwrap_or_default());
    let needs_address = match (kind.group.as_str(), kind.kind.as_str()) {
        ("", "PersistentVolumeClaim") if spec["volumeName"].is_null() => {
            let volumes = ApiResource::erase::<k8s_openapi::api::core::v1::PersistentVolume>(&());
            let name = format!("pvc-{}", object.uid().unwrap_or_default());
            let volume = DynamicObject::new(&name, &volumes).data(json!({"spec": {
                "claimRef": {"namespace": namespace, "name": object.name_any(), "uid": object.uid()},
                "capacity": spec["resources"]["requests"],
                "accessModes": spec["accessModes"],
                "storageClassName": spec["storageClassName"],
                "volumeMode": spec["volumeMode"],
                "csi": {"driver": "stand-in", "volumeHandle": name},
            }}));
            _ = Api::all_with(client.clone(), &volumes).create(&Default::default(), &volume).await;
            false
        }
        ("", "Service") => spec["type"] == "LoadBalancer",
        ("networking.k8s.io", "Ingress") => true,
        _ => false,
    };
    if needs_address && object.data["status"]["loadBalancer"]["ingress"].is_null() {
        let status = Patch::Merge(json!({"status": {"loadBalancer": {"ingress": [{"ip": LOAD_BALANCER}]}}}));
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, kind);
        _ = api.patch_status(&object.name_any(), &Default::default(), &status).await;
    }
}
