//! Keyed lists of conditions, on a kind that is typed as a crate of Gateway API bindings types it.

use crate::{
    widget::{ONE, PATIENCE, Test},
    writer::may_write,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, CustomResource, CustomResourceExt,
    api::{ApiResource, DynamicObject, Patch},
};
use kube_conditions::{
    KeyedEntry, KeyedList, Observation, StatusWriter, WriteError, WriteErrorKind, Written,
};
use kube_conditions_testkit::{ControlPlane, eventually};
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

const US: &str = "example.com/us";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

#[derive(CustomResource, Serialize, Deserialize, Clone, Debug)]
#[kube(
    group = "test.example.com",
    version = "v1",
    kind = "Route",
    namespaced,
    status = "RouteStatus",
    schema = "disabled"
)]
struct RouteSpec {}

#[derive(Serialize, Deserialize, Clone, Debug, Default)]
struct RouteStatus {
    #[serde(default)]
    parents: Vec<Parent>,
}

#[derive(Serialize, Deserialize, Clone, Debug)]
#[serde(rename_all = "camelCase")]
struct Parent {
    parent_ref: Reference,
    controller_name: String,
    #[serde(deserialize_with = "kube_conditions::plain::deserialize")]
    conditions: Vec<Condition>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default)]
struct Reference {
    kind: Option<String>,
    name: String,
    namespace: Option<String>,
}

struct Scene {
    namespace: String,
    api: Api<Route>,
    raw: Api<DynamicObject>,
    writer: StatusWriter,
}

impl Scene {
    /// A route whose list holds three entries at most.
    async fn new() -> Test<Self> {
        let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let text = |default| json!({"type": "string", "default": default});
        let group = text("gateway.networking.k8s.io");
        let parent = open(json!({"parentRef": open(json!({"group": group, "kind": text("Gateway")}))}));
        let listener =
            open(json!({"supportedKinds": {"type": "array", "items": open(json!({"group": group}))}}));
        let status = open(
            json!({"parents": {"type": "array", "maxItems": 3, "items": parent}, "listeners": {"type": "array", "items": listener}}),
        );
        let (plane, mut crd) = (ControlPlane::shared().await?, json!(Route::crd()));
        crd["spec"]["versions"][0]["schema"] = json!({"openAPIV3Schema": open(json!({"status": status}))});
        plane.install_crd(&from_value(crd)?).await?;

        let namespace = plane.namespace("entries").await?;
        let api = Api::namespaced(plane.client(), &namespace);
        api.create(&Default::default(), &Route::new(ONE, RouteSpec {})).await?;
        let raw = Api::namespaced_with(plane.client(), &namespace, &ApiResource::erase::<Route>(&()));
        Ok(Self { namespace, api, raw, writer: Self::writer().await? })
    }

    async fn writer() -> Test<StatusWriter> {
        Ok(StatusWriter::new(may_write("test.example.com", "routes").await?.client(), "router"))
    }

    async fn patch_status(&self, status: Value) -> Test {
        self.raw.patch_status(ONE, &Default::default(), &Patch::Merge(json!({"status": status}))).await?;
        Ok(())
    }

    async fn stored(&self, list: &str) -> Test<Value> {
        Ok(self.raw.get(ONE).await?.data["status"][list].take())
    }

    async fn names(&self) -> Test<Vec<String>> {
        let parents = self.api.get(ONE).await?.status.unwrap_or_default().parents;
        Ok(parents.into_iter().map(|parent| parent.parent_ref.name).collect())
    }

    async fn set(&self, entries: impl IntoIterator<Item = KeyedEntry>) -> Test<Result<Written, WriteError>> {
        Ok(self.writer.set_entries(&self.api.get(ONE).await?, KeyedList::parents(US), entries).await)
    }
}

fn accepted(name: &str, status: bool) -> KeyedEntry {
    KeyedEntry::new(Reference { name: name.into(), ..Default::default() })
        .set(Observation::new("Accepted", status, "Seen"))
}

fn condition(type_: &str, time: &str) -> Value {
    json!({"type": type_, "status": "True", "reason": "Seen", "message": "", "lastTransitionTime": time})
}

fn entry(name: &str, controller: &str, conditions: Value) -> Value {
    let reference = json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": name});
    json!({"parentRef": reference, "controllerName": controller, "conditions": conditions})
}

fn theirs(name: &str) -> Value {
    let mut entry = entry(name, "example.com/them", json!([condition("Accepted", "9999-12-31T23:59:59Z")]));
    entry["unknown"] = json!([1.5]);
    entry
}

#[tokio::test]
async fn others_entries_stay_whole_and_in_order_while_ours_come_and_go() -> Test {
    let scene = Scene::new().await?;
    assert_eq!(scene.set([]).await??, Written::Unchanged);
    assert_eq!(scene.set([accepted("a", true)]).await??, Written::Stored);
    let stale = scene.api.get(ONE).await?;
    let ours = scene.stored("parents").await?[0].take();
    scene.patch_status(json!({"parents": [theirs("a"), ours, theirs("z")]})).await?;

    let refusal =
        Observation::new("Accepted", false, "not allowed").message("at https://me:hunter2@example.com");
    scene.writer.set_entries(&stale, KeyedList::parents(US), [accepted("a", true).set(refusal)]).await?;
    let list = scene.stored("parents").await?;
    assert_eq!([&list[0], &list[2]], [&theirs("a"), &theirs("z")]);
    let stored = &list[1]["conditions"][0];
    assert_eq!([&stored["reason"], &stored["observedGeneration"]], [&json!("NotAllowed"), &json!(1)]);
    assert!(!list.to_string().contains("hunter2"), "{list}");

    assert_eq!(scene.set([]).await??, Written::Stored);
    assert_eq!(scene.stored("parents").await?, json!([theirs("a"), theirs("z")]));
    Ok(())
}

#[tokio::test]
async fn a_reference_is_the_same_with_and_without_defaults_and_keeps_its_times() -> Test {
    let mut scene = Scene::new().await?;
    let conditions = json!(
        ["example.com/Scanned", "PartiallyInvalid", "Accepted", "example.com/Ours"]
            .map(|it| condition(it, LONG_AGO))
    );
    let mut old = entry("a", US, conditions);
    old["parentRef"]["namespace"] = scene.namespace.clone().into();
    scene.patch_status(json!({"parents": [old, old]})).await?;

    assert_eq!(scene.set([accepted("a", true).unset("example.com/Ours")]).await??, Written::Stored);
    let mut kept = condition("Accepted", LONG_AGO);
    kept["observedGeneration"] = 1.into();
    assert_eq!(
        scene.stored("parents").await?,
        json!([entry("a", US, json!([condition("example.com/Scanned", LONG_AGO), kept]))])
    );

    scene.writer = Scene::writer().await?;
    let with = |kind: Option<&str>, namespace: Option<&str>| {
        let reference =
            Reference { kind: kind.map(Into::into), name: "a".into(), namespace: namespace.map(Into::into) };
        KeyedEntry::new(reference).set(Observation::new("Accepted", true, "Seen"))
    };
    assert_eq!(scene.set([with(None, None), with(Some("Gateway"), None)]).await??, Written::Unchanged);
    // A spec may name these three side by side.
    let three = [with(None, Some(&scene.namespace)), with(None, None), with(Some("Service"), None)];
    assert_eq!(
        [scene.set(three.clone()).await??, scene.set(three).await??],
        [Written::Stored, Written::Unchanged]
    );
    assert_eq!(scene.names().await?, ["a"; 3]);
    Ok(())
}

#[tokio::test]
async fn a_full_list_is_an_error_and_what_fits_is_stored() -> Test {
    let scene = Scene::new().await?;
    let ours = entry("a", US, json!([condition("Accepted", LONG_AGO)]));
    scene.patch_status(json!({"parents": [theirs("x"), ours, theirs("y")]})).await?;
    let audit = ControlPlane::shared().await?.audit_log().starting_now()?;
    for _ in 0..3 {
        let error = scene.set([accepted("b", true), accepted("a", false)]).await?.unwrap_err();
        assert_eq!(error.kind(), WriteErrorKind::ListFull);
        let cause = r#"status.parents is full: it holds 3 entries, 2 of them other controllers', so there is no room for {"name":"b"}"#;
        assert!(error.to_string().ends_with(cause), "{error}");
    }
    assert_eq!(scene.stored("parents").await?[1]["conditions"][0]["status"], "False");
    let writes = audit
        .entries()?
        .into_iter()
        .filter(|it| it.is_status_write() && it.namespace() == Some(&scene.namespace));
    assert_eq!(Vec::from_iter(writes.map(|it| it.code())), [422, 200]);

    assert_eq!(scene.set([accepted("b", true)]).await??, Written::Stored);
    assert_eq!(scene.names().await?, ["x", "y", "b"]);
    Ok(())
}

#[tokio::test]
async fn a_newer_generations_entries_stay() -> Test {
    let scene = Scene::new().await?;
    let old = scene.api.get(ONE).await?;
    scene.raw.patch(ONE, &Default::default(), &Patch::Merge(json!({"spec": {"edited": true}}))).await?;
    scene.set([accepted("new", true)]).await??;
    let late =
        Scene::writer().await?.set_entries(&old, KeyedList::parents(US), [accepted("old", true)]).await?;
    assert_eq!((late, scene.names().await?), (Written::Superseded, vec!["new".to_owned()]));
    Ok(())
}

#[tokio::test]
async fn listeners_have_fields_of_their_own_and_a_loop_is_paced_without_losing_others_entries() -> Test {
    let mut scene = Scene::new().await?;
    let kind = ApiResource::erase::<Route>(&());
    let set = async |scene: &Scene, routes: u32| {
        let https = KeyedEntry::new("https")
            .field("attachedRoutes", routes)
            .field("supportedKinds", json!([{"kind": "HTTPRoute"}]));
        let entries = [https.set(Observation::new("Programmed", true, "Programmed"))];
        Test::Ok(
            scene
                .writer
                .set_entries_dynamic(&scene.raw.get(ONE).await?, &kind, KeyedList::listeners(), entries)
                .await?,
        )
    };
    assert_eq!(set(&scene, 0).await?, Written::Stored);
    scene.writer = Scene::writer().await?;
    assert_eq!([set(&scene, 0).await?, set(&scene, 1).await?], [Written::Unchanged, Written::Stored]);
    assert_eq!([set(&scene, 2).await?, set(&scene, 3).await?], [Written::Deferred; 2]);

    scene.patch_status(json!({"parents": [theirs("x")]})).await?;
    let is_stored = || async {
        anyhow::ensure!(scene.stored("listeners").await?[0]["attachedRoutes"] == 3);
        Ok(())
    };
    eventually("the last change", PATIENCE, is_stored).await?;
    assert_eq!(scene.stored("parents").await?, json!([theirs("x")]));
    Ok(())
}

#[tokio::test]
async fn a_fight_with_a_controller_that_drops_our_entry_is_paced() -> Test {
    let scene = Scene::new().await?;
    let mut stored = 0;
    for _ in 0..12 {
        scene.patch_status(json!({"parents": [theirs("x")]})).await?;
        stored += usize::from(scene.set([accepted("a", true)]).await?? == Written::Stored);
    }
    assert!((2..=9).contains(&stored), "{stored}");
    scene.writer.flush().await?;
    assert_eq!(scene.names().await?, ["x", "a"]);
    Ok(())
}
