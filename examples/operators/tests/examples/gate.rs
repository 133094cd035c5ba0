use crate::scene::{OPERATOR, Test};
use example_operators::{Kind, lease_rights};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch},
};
use kube_conditions_testkit::{ControlPlane, Process, Wait};
use serde_json::json;

const REGISTERED: &str = "example.com/registered";

#[tokio::test]
async fn a_gated_pod_gets_its_condition_in_one_write_and_keeps_the_others() -> Test {
    let plane = ControlPlane::shared().await?;
    let namespace = plane.namespace("gate").await?;
    let pods =
        Api::<DynamicObject>::namespaced_with(plane.client(), &namespace, &ApiResource::erase::<Pod>(&()));
    let create = async |name: &str, gate: &str| {
        let spec =
            json!({"containers": [{"name": "c", "image": "i"}], "readinessGates": [{"conditionType": gate}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        Test::Ok(pods.create(&Default::default(), &serde_json::from_value(pod)?).await?)
    };
    let user = plane.user("gate", [Kind::Gate.rights(), vec![lease_rights()]].concat()).await?;
    let start = || Process::spawn(user.command(OPERATOR).args(["run", "gate", "--namespace", &namespace]));
    create("gated", REGISTERED).await?;
    create("other", "example.com/other").await?;
    let theirs = json!({"type": "Odd", "status": "Maybe", "lastProbeTime": null, "lastTransitionTime": "9999-12-31T23:59:59Z"});
    pods.patch_status(
        "gated",
        &Default::default(),
        &Patch::Merge(json!({"status": {"conditions": [theirs]}})),
    )
    .await?;

    let audit = plane.audit_log().starting_now()?;
    let operator = start()?;
    let pod = Wait::on(&pods, "gated").until("the condition", |pod| pod.is(REGISTERED, "True")).await?;
    assert_eq!(*pod.condition("Odd"), theirs);
    assert!(operator.terminate().await?.success());
    let _operator = start()?;
    create("later", REGISTERED).await?;
    Wait::on(&pods, "later").until("the condition", |pod| pod.is(REGISTERED, "True")).await?;

    let entries = audit.entries()?;
    let written =
        entries.iter().filter(|entry| entry.namespace() == Some(&namespace) && entry.is_status_write());
    assert_eq!(
        written.filter(|entry| entry.name() != Some("later")).map(|entry| entry.name()).collect::<Vec<_>>(),
        [Some("gated")]
    );
    Ok(())
}
