//! The status writer's edit that runs again, on a built-in kind.

use crate::{
    widget::{Log, ONE, Test},
    writer::may_write,
};
use k8s_openapi::{
    api::core::v1::{LoadBalancerIngress, Service, ServiceStatus},
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
};
use kube_conditions::{ConditionList, Observation, Redactor, StatusWriter, Written};
use kube_conditions_testkit::{ControlPlane, HistoryRecorder};
use serde_json::{Value, from_value, json};

async fn service() -> Test<(Api<Service>, Service)> {
    let plane = ControlPlane::shared().await?;
    let api = Api::<Service>::namespaced(plane.client(), &plane.namespace("edits").await?);
    let spec =
        json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]});
    let service = api
        .create(&Default::default(), &from_value(json!({"metadata": {"name": ONE}, "spec": spec}))?)
        .await?;
    Ok((api, service))
}

async fn writer(name: &str) -> Test<StatusWriter> {
    Ok(StatusWriter::new(may_write("", "services").await?.client(), name))
}

fn add_address(status: &mut ServiceStatus, ip: &str) {
    let ingress = status.load_balancer.get_or_insert_default().ingress.get_or_insert_default();
    if ingress.iter().all(|it| it.ip.as_deref() != Some(ip)) {
        ingress.push(LoadBalancerIngress { ip: Some(ip.into()), ..Default::default() });
    }
}

#[tokio::test]
async fn two_writers_add_addresses_while_a_third_sets_conditions_and_none_loses_anything() -> Test {
    let (api, stale) = service().await?;
    let recorder = HistoryRecorder::all(&api).await?;
    let add = async |network: u8| {
        let writer = writer(&format!("balancer-{network}")).await?;
        for host in 0..8 {
            let ip = format!("10.0.{network}.{host}");
            assert_eq!(writer.edit(&stale, |status| add_address(status, &ip)).await?, Written::Stored);
        }
        Test::Ok(())
    };
    let set = async {
        let writer = writer("prober").await?;
        for number in 0..8 {
            writer.set_condition(&stale, Observation::new(format!("Probe{number}"), true, "Answers")).await?;
        }
        Test::Ok(())
    };
    tokio::try_join!(add(1), add(2), set)?;

    let count = |list: &Value| list.as_array().map_or(0, Vec::len);
    let history = recorder.history().await?;
    let sizes = history
        .versions()
        .iter()
        .map(|it| [&it.status()["loadBalancer"]["ingress"], &it.status()["conditions"]].map(count));
    let sizes: Vec<_> = sizes.collect();
    assert_eq!(sizes.last(), Some(&[16, 8]));
    assert!(
        sizes.iter().enumerate().all(|(writes, [addresses, conditions])| addresses + conditions == writes),
        "{sizes:?}"
    );
    Ok(())
}

#[tokio::test]
async fn what_the_server_fills_in_is_no_change() -> Test {
    let ((api, _), writer) = (service().await?, writer("balancer").await?);
    let set = async |ip: &str| {
        let replace = |status: &mut ServiceStatus| {
            status.load_balancer = None;
            add_address(status, ip);
        };
        Test::Ok(writer.edit(&api.get(ONE).await?, replace).await?)
    };
    assert_eq!([set("10.0.0.1").await?, set("10.0.0.1").await?], [Written::Stored, Written::Unchanged]);
    assert_eq!(
        json!(api.get(ONE).await?.status)["loadBalancer"]["ingress"],
        json!([{"ip": "10.0.0.1", "ipMode": "VIP"}])
    );

    let (log, other) = (Log::capture(), self::writer("other").await?);
    let same = |status: &mut Value| status["loadBalancer"]["ingress"] = json!([{"ip": "10.0.0.1"}]);
    other.edit(&api.get(ONE).await?, same).await?;
    assert!(!log.text().contains("dropped"), "{}", log.text());
    other.edit(&api.get(ONE).await?, |status| add_address(status, "10.0.0.2")).await?;
    assert_eq!(set("10.0.0.1").await?, Written::Stored);
    Ok(())
}

#[tokio::test]
async fn an_untyped_object_is_edited_as_json_and_registered_secrets_stay_out_of_conditions() -> Test {
    let ((api, service), writer) = (service().await?, writer("balancer").await?);
    let (object, kind): (DynamicObject, _) =
        (from_value(json!(service))?, ApiResource::erase::<Service>(&()));
    let set_host =
        |status: &mut Value| status["loadBalancer"]["ingress"] = json!([{"hostname": "lb.example.com"}]);
    assert_eq!(writer.edit_dynamic(&object, &kind, set_host).await?, Written::Stored);

    let mut redactor = Redactor::new();
    redactor.add("hunter2");
    let writer = writer.with_redactor(redactor);
    let refused = |type_| Observation::new(type_, false, "Refused").message("hunter2 is wrong");
    writer.set_condition(&service, refused("A")).await?;
    let set_b = |status: &mut ServiceStatus| {
        status.conditions.get_or_insert_default().set_condition(refused("B"), None, Timestamp::now());
    };
    assert_eq!(
        [writer.edit(&service, set_b).await?, writer.edit(&service, set_b).await?],
        [Written::Stored, Written::Unchanged]
    );

    let status = json!(api.get(ONE).await?.status);
    assert_eq!(status["loadBalancer"]["ingress"][0]["hostname"], "lb.example.com");
    assert_eq!([0, 1].map(|at| &status["conditions"][at]["message"]), ["[redacted] is wrong"; 2]);
    Ok(())
}

#[derive(serde::Serialize, serde::Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct OnlyBalancer {
    load_balancer: Option<Value>,
}

#[derive(serde::Serialize, serde::Deserialize, Default)]
struct Nothing {}

#[tokio::test]
async fn what_is_deferred_outlives_a_later_edit_whose_type_cannot_see_it() -> Test {
    let ((api, first), writer) = (service().await?, writer("balancer").await?);
    writer.set_condition(&first, Observation::new("Probed", true, "First")).await?;
    let echo = api.get(ONE).await?;
    let set_host =
        |status: &mut OnlyBalancer| status.load_balancer = Some(json!({"ingress": [{"hostname": "lb"}]}));
    let written = [
        writer.set_condition(&echo, Observation::new("Probed", true, "Second")).await?,
        writer.edit(&echo, set_host).await?,
        writer.edit(&echo, |_: &mut Nothing| {}).await?,
    ];
    assert_eq!(written, [Written::Deferred; 3]);
    writer.flush().await?;
    let status = json!(api.get(ONE).await?.status);
    assert_eq!(
        [&status["conditions"][0]["reason"], &status["loadBalancer"]["ingress"][0]["hostname"]],
        ["Second", "lb"]
    );
    Ok(())
}
