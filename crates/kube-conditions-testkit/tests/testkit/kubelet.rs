use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::Pod,
};
use kube::{Api, api::Patch};
use kube_conditions_testkit::{ControlPlane, Kubelet, PodBehavior, Program, Wait};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Outcome;

fn template(name: &str, image: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

fn workload<K: DeserializeOwned>(name: &str, image: &str) -> K {
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template(name, image)});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

fn job(name: &str) -> Job {
    let mut template = template(name, name);
    template["spec"]["restartPolicy"] = "Never".into();
    serde_json::from_value(
        json!({"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": template}}),
    )
    .unwrap()
}

#[tokio::test]
async fn the_real_controllers_act_on_what_the_kubelet_is_told() -> Outcome {
    if Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_none() {
        return Ok(());
    }
    let plane = ControlPlane::builder().controller_manager().start().await?;
    let namespace = plane.namespace("kubelet").await?;
    let kubelet = Kubelet::start(&plane, &namespace).await?;
    let pods = Api::<Pod>::namespaced(plane.client(), &namespace);

    // A rollout ends only if the old Pods go.
    let deployments = Api::<Deployment>::namespaced(plane.client(), &namespace);
    deployments.create(&Default::default(), &workload("web", "web:1")).await?;
    Wait::on(&deployments, "web").condition("Available", "True").await?;
    let old = pods.list(&Default::default()).await?;
    let update = Patch::Merge(json!({"spec": {"template": template("web", "web:2")}}));
    deployments.patch("web", &Default::default(), &update).await?;
    assert_eq!(old.items.len(), 2);
    for pod in old {
        Wait::on(&pods, &pod.metadata.name.unwrap()).gone().await?;
    }

    let sets = Api::<StatefulSet>::namespaced(plane.client(), &namespace);
    kubelet.set_pod("db-0", PodBehavior::unschedulable("no room"));
    sets.create(&Default::default(), &workload("db", "db:1")).await?;
    let container = "/status/containerStatuses/0";
    for (behavior, path, value) in [
        (PodBehavior::unschedulable("no room"), "/status/conditions/0/message".to_owned(), json!("no room")),
        (PodBehavior::pending(), format!("{container}/state/waiting/reason"), json!("ContainerCreating")),
        (
            PodBehavior::pull_error("no tag"),
            format!("{container}/state/waiting/reason"),
            json!("ImagePullBackOff"),
        ),
        (
            PodBehavior::crash(3, "no disk"),
            format!("{container}/lastState/terminated/message"),
            json!("no disk"),
        ),
        (PodBehavior::crash(3, "no disk").restarts(4), format!("{container}/restartCount"), json!(4)),
        (PodBehavior::unready(), format!("{container}/started"), json!(true)),
    ] {
        kubelet.set_pod("db-0", behavior);
        Wait::on(&pods, "db-0").until(&path, |pod| pod.json().pointer(&path) == Some(&value)).await?;
        assert!(pods.get_opt("db-1").await?.is_none(), "db-1 starts only after db-0 is ready");
    }
    kubelet.set_pod("db-0", PodBehavior::ready());
    Wait::on(&pods, "db-1").condition("Ready", "True").await?;

    let jobs = Api::<Job>::namespaced(plane.client(), &namespace);
    kubelet.set_image("fails", PodBehavior::crash(1, "no schema"));
    kubelet.set_default(PodBehavior::complete());
    for (name, end) in [("fails", "Failed"), ("completes", "Complete")] {
        jobs.create(&Default::default(), &job(name)).await?;
        Wait::on(&jobs, name).condition(end, "True").await?;
    }
    Ok(())
}
