//! Two Route processes on the same HTTPRoutes.

use crate::scene::{OPERATOR, PATIENCE, Test};
use anyhow::ensure;
use example_operators::{
    Kind,
    gateway_api::{Gateway, HttpRoute},
};
use k8s_openapi::{
    api::core::v1::{Namespace, Service},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use kube_conditions::{health::ObjectView, lint};
use kube_conditions_testkit::{AuditLog, ControlPlane, HistoryRecorder, Process, RbacRule, User, eventually};
use serde_json::{Value, from_value, json};
use std::{collections::BTreeSet, fs, sync::LazyLock};

const CONTROLLERS: [&str; 2] = ["a", "b"];
const BACKENDS: [&str; 3] = ["red", "green", "blue"];

/// The stand-ins, or the Gateway API's own CRDs from the folder that the variable names.
static CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(|| read_crds().expect("readable CRDs"));

fn read_crds() -> Test<Vec<CustomResourceDefinition>> {
    let Some(folder) = std::env::var_os("KUBE_CONDITIONS_GATEWAY_CRDS") else {
        return Ok(serde_saphyr::from_multiple(include_str!("gateway-crds.yaml"))?);
    };
    fs::read_dir(folder)?
        .map(|file| Ok(serde_saphyr::from_str(&fs::read_to_string(file?.path())?)?))
        .collect()
}

/// A namespace with the Gateways `a`, `a2`, `b` and `b2`, each of the controller with its letter.
struct Scene {
    plane: &'static ControlPlane,
    namespace: String,
    user: User,
    routes: Api<DynamicObject>,
    services: Api<Service>,
    audit_log: AuditLog,
}

impl Scene {
    async fn new() -> Test<Self> {
        let plane = ControlPlane::shared().await?;
        for crd in CRDS.iter() {
            plane.install_crd(crd).await?;
        }
        let namespace = plane.namespace("route").await?;
        let scene = Self {
            user: plane.user("route", Kind::Route.rights()).await?,
            routes: Api::namespaced_with(plane.client(), &namespace, &ApiResource::erase::<HttpRoute>(&())),
            services: Api::namespaced(plane.client(), &namespace),
            audit_log: plane.audit_log().starting_now()?,
            plane,
            namespace,
        };
        for controller in CONTROLLERS {
            let class = format!("{}-{controller}", scene.namespace);
            scene
                .create(
                    "GatewayClass",
                    &class,
                    json!({"controllerName": format!("example.com/{controller}")}),
                )
                .await?;
            let spec = json!({"gatewayClassName": class, "listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}]});
            for name in [controller, &format!("{controller}2")] {
                scene.create("Gateway", name, spec.clone()).await?;
            }
        }
        Ok(scene)
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        let gvk = GroupVersionKind::gvk("gateway.networking.k8s.io", "v1", kind);
        match kind {
            "GatewayClass" => {
                Api::all_with(self.plane.client(), &ApiResource::from_gvk_with_plural(&gvk, "gatewayclasses"))
            }
            _ => {
                let resource = ApiResource::from_gvk_with_plural(&gvk, &(kind.to_lowercase() + "s"));
                Api::namespaced_with(self.plane.client(), &self.namespace, &resource)
            }
        }
    }

    async fn create(&self, kind: &str, name: &str, spec: Value) -> Test {
        let object = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.api(kind).create(&Default::default(), &from_value(object)?).await?;
        Ok(())
    }

    fn start(&self, controller: &str) -> Test<Process> {
        let arguments = [
            "run",
            "route",
            "--no-lease",
            "-n",
            &self.namespace,
            "--controller-name",
            &format!("example.com/{controller}"),
        ];
        Ok(Process::spawn(self.user.command(OPERATOR).args(arguments))?)
    }

    async fn toggle_service(&self, name: &str) -> Test {
        if self.services.get_opt(name).await?.is_some() {
            return Ok(self.services.delete(name, &Default::default()).await.map(drop)?);
        }
        let service = json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}});
        Ok(self.services.create(&Default::default(), &from_value(service)?).await.map(drop)?)
    }

    /// Waits until each route has exactly the entries that its spec, the Gateways and the Services call for.
    async fn settle(&self) -> Test {
        let services: Vec<_> =
            self.services.list(&Default::default()).await?.iter().map(ResourceExt::name_any).collect();
        let gateways: Vec<_> =
            self.api("Gateway").list(&Default::default()).await?.iter().map(ResourceExt::name_any).collect();
        let is_settled = || async {
            for route in self.routes.list(&Default::default()).await? {
                let (spec, generation) = (&route.data["spec"], route.metadata.generation.unwrap_or_default());
                let is_resolved =
                    services.iter().any(|name| spec["rules"][0]["backendRefs"][0]["name"] == **name);
                let resolved = if is_resolved { "True/ResolvedRefs" } else { "False/BackendNotFound" };
                let parents = items(&spec["parentRefs"])
                    .iter()
                    .map(|it| text(&it["name"]))
                    .filter(|it| gateways.contains(it));
                let wanted = parents.map(|name| {
                    format!(
                        "{name} example.com/{} True/Accepted@{generation} {resolved}@{generation}",
                        &name[..1]
                    )
                });
                let stored = items(&route.data["status"]["parents"]).iter().map(|entry| {
                    let show = |it: &Value| {
                        format!(
                            "{}/{}@{}",
                            text(&it["status"]),
                            text(&it["reason"]),
                            it["observedGeneration"]
                        )
                    };
                    let conditions = Vec::from_iter(items(&entry["conditions"]).iter().map(show)).join(" ");
                    format!(
                        "{} {} {conditions}",
                        text(&entry["parentRef"]["name"]),
                        text(&entry["controllerName"])
                    )
                });
                ensure!(
                    stored.len() == wanted.clone().count() && BTreeSet::from_iter(stored) == wanted.collect(),
                    "{}",
                    route.data
                );
            }
            Ok(())
        };
        Ok(eventually("all entries", PATIENCE * 2, is_settled).await?)
    }

    /// Waits until the entries of a route have these conditions, in the order of its `parentRefs`.
    async fn expect(&self, route: &str, type_: &str, wanted: &[&str]) -> Test {
        let has_them = || async {
            let route = self.routes.get(route).await?;
            let entries = items(&route.data["status"]["parents"]);
            let stored = items(&route.data["spec"]["parentRefs"]).iter().filter_map(|parent| {
                let keys = ["namespace", "name", "sectionName", "port"];
                let entry =
                    entries.iter().find(|it| keys.iter().all(|key| it["parentRef"][key] == parent[key]))?;
                let condition = items(&entry["conditions"]).iter().find(|it| it["type"] == type_)?;
                Some(format!("{}/{}", text(&condition["status"]), text(&condition["reason"])))
            });
            ensure!(Vec::from_iter(stored) == wanted, "{}", route.data);
            Ok(())
        };
        Ok(eventually(&format!("{type_}: {wanted:?}"), PATIENCE, has_them).await?)
    }

    /// Makes a Gateway of `a` in another namespace, with a listener for each rule, and a route to each listener.
    async fn route_to_shared_gateway(&self, rules: &[Value]) -> Test {
        let namespace = self.plane.namespace("gateways").await?;
        let listeners = Vec::from_iter(rules.iter().zip(80..).map(|(rule, port)| {
            json!({"name": format!("l{port}"), "port": port, "protocol": "HTTP", "allowedRoutes": {"namespaces": rule}})
        }));
        let parents = Vec::from_iter(
            listeners
                .iter()
                .map(|it| json!({"namespace": namespace, "name": "shared", "sectionName": it["name"]})),
        );
        let spec = json!({"gatewayClassName": format!("{}-a", self.namespace), "listeners": listeners});
        let gateways = Api::<Gateway>::namespaced(self.plane.client(), &namespace);
        gateways.create(&Default::default(), &Gateway::new("shared", from_value(spec)?)).await?;
        self.create("HTTPRoute", "guest", json!({"parentRefs": parents})).await
    }

    fn writes(&self) -> Test<usize> {
        let entries = self.audit_log.entries()?;
        Ok(entries.iter().filter(|entry| entry.user() == self.user.name() && entry.is_write()).count())
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn spec(parents: &[&str], backend: &str) -> Value {
    let parents = Vec::from_iter(parents.iter().map(|name| json!({"name": name})));
    json!({"parentRefs": parents, "rules": [{"backendRefs": [{"name": backend, "port": 80}]}]})
}

fn random_spec(random: &mut fastrand::Rng) -> Value {
    let mut parents = vec!["a", "a2", "b", "b2", "nobodys"];
    random.shuffle(&mut parents);
    spec(&parents[..random.usize(..=5)], BACKENDS[random.usize(..3)])
}

#[tokio::test]
async fn two_controllers_keep_their_own_entries_while_parents_and_backends_change() -> Test {
    let scene = Scene::new().await?;
    let recorder = HistoryRecorder::all(&scene.routes).await?;
    let mut processes = [scene.start("a")?, scene.start("b")?];
    let mut random = fastrand::Rng::with_seed(13);
    for number in 0..100 {
        scene.create("HTTPRoute", &format!("r{number}"), random_spec(&mut random)).await?;
    }
    for step in 0..200 {
        let patch = Patch::Merge(json!({"spec": random_spec(&mut random)}));
        scene.routes.patch(&format!("r{}", random.usize(..100)), &Default::default(), &patch).await?;
        if step % 40 == 0 {
            scene.toggle_service(BACKENDS[random.usize(..3)]).await?;
        }
    }
    scene.settle().await?;
    scene.api("Gateway").delete("b2", &Default::default()).await?;
    scene.settle().await?;

    // A restart, and then a change of a Service that no route names, each run a reconcile of every route.
    let writes = scene.writes()?;
    processes[0].terminate().await?;
    processes[0] = scene.start("a")?;
    scene.toggle_service("unused").await?;
    scene.create("HTTPRoute", "last", spec(&["a", "b"], "red")).await?;
    scene.settle().await?;
    let entries = scene.audit_log.entries()?;
    let later =
        entries.iter().filter(|entry| entry.user() == scene.user.name() && entry.is_write()).skip(writes);
    assert_eq!(BTreeSet::from_iter(later.map(|entry| entry.name())), [Some("last")].into());

    let history = recorder.history().await?;
    for route in history.objects() {
        let mut lint = lint::History::new();
        let findings = route
            .versions()
            .iter()
            .flat_map(|it| lint.observe(&ObjectView::of(it.json()), None, it.seen_at()));
        // Helm reads no route's status, which is no controller's fault.
        let findings: Vec<_> = findings.filter(|finding| finding.rule().id() != "false-green").collect();
        assert!(findings.is_empty(), "{findings:?}");
    }
    for pair in history.objects().iter().flat_map(|route| route.versions().windows(2)) {
        let [before, after] = [0, 1].map(|at| items(&pair[at].status()["parents"]));
        let of = |list: &[Value], controller: &str| {
            Vec::from_iter(
                list.iter().filter(|it| text(&it["controllerName"]).ends_with(controller)).cloned(),
            )
        };
        assert!(
            CONTROLLERS.iter().any(|it| of(before, it) == of(after, it)),
            "both changed:\n{}\n{}",
            pair[0],
            pair[1]
        );
        let kept = |list: &[Value], other: &[Value]| {
            let references = list.iter().map(|entry| entry["parentRef"].clone());
            Vec::from_iter(references.filter(|it| other.iter().any(|entry| entry["parentRef"] == *it)))
        };
        assert_eq!(kept(before, after), kept(after, before));
    }
    Ok(())
}

#[tokio::test]
async fn a_list_that_is_full_of_others_entries_gives_an_error_until_there_is_room() -> Test {
    let scene = Scene::new().await?;
    scene.create("HTTPRoute", "full", spec(&["a"], "red")).await?;
    let accepted = json!({"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    let fill = async |count: usize| {
        let entry = |number| json!({"parentRef": {"name": format!("g{number}")}, "controllerName": "example.com/c", "conditions": [accepted]});
        let status = json!({"status": {"parents": Vec::from_iter((0..count).map(entry))}});
        scene.routes.patch_status("full", &Default::default(), &Patch::Merge(status)).await
    };
    fill(32).await?;
    let process = scene.start("a")?;
    process
        .wait_for_output("status.parents is full: it holds 32 entries, 32 of them other controllers'")
        .await?;
    fill(31).await?;
    let has_entry = || async {
        ensure!(
            scene.routes.get("full").await?.data["status"]["parents"][31]["controllerName"]
                == "example.com/a"
        );
        Ok(())
    };
    Ok(eventually("our entry", PATIENCE, has_entry).await?)
}

const ACCEPTED: &str = "True/Accepted";
const NO_LISTENER: &str = "False/NoMatchingParent";
const NOT_ALLOWED: &str = "False/NotAllowedByListeners";

fn selecting(key: &str, value: &str) -> Value {
    json!({"from": "Selector", "selector": {"matchLabels": {key: value}}})
}

#[tokio::test]
async fn a_route_is_accepted_only_once_its_listener_is_there() -> Test {
    let scene = Scene::new().await?;
    let _process = scene.start("a")?;
    let parents = json!([{"name": "a", "sectionName": "http"}, {"name": "a", "sectionName": "admin"}, {"name": "a2", "port": 81}]);
    scene.create("HTTPRoute", "early", json!({"parentRefs": parents})).await?;
    scene.expect("early", "Accepted", &[ACCEPTED, NO_LISTENER, NO_LISTENER]).await?;

    let patch = json!({"spec": {"listeners": [{"name": "admin", "port": 81, "protocol": "HTTP"}]}});
    for gateway in ["a", "a2"] {
        scene.api("Gateway").patch(gateway, &Default::default(), &Patch::Merge(&patch)).await?;
    }
    scene.expect("early", "Accepted", &[NO_LISTENER, ACCEPTED, ACCEPTED]).await
}

#[tokio::test]
async fn a_route_is_accepted_only_while_its_namespace_is_allowed() -> Test {
    let scene = Scene::new().await?;
    let _process = scene.start("a")?;
    let rules = [json!({"from": "Same"}), json!({"from": "All"}), selecting("team", "shop")];
    scene.route_to_shared_gateway(&rules).await?;
    scene.expect("guest", "Accepted", &[NOT_ALLOWED, ACCEPTED, NOT_ALLOWED]).await?;

    let namespaces = Api::<Namespace>::all(scene.plane.client());
    for (team, selected) in [("shop", ACCEPTED), ("bank", NOT_ALLOWED)] {
        let patch = Patch::Merge(json!({"metadata": {"labels": {"team": team}}}));
        namespaces.patch(&scene.namespace, &Default::default(), &patch).await?;
        scene.expect("guest", "Accepted", &[NOT_ALLOWED, ACCEPTED, selected]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn without_the_right_to_read_namespaces_only_a_selector_of_labels_is_undecided() -> Test {
    let mut scene = Scene::new().await?;
    let group = "gateway.networking.k8s.io";
    let rights = [
        RbacRule::new(group, &["httproutes"], &["get", "list", "watch"]),
        RbacRule::new(group, &["httproutes/status"], &["patch"]),
        RbacRule::new(group, &["gateways", "gatewayclasses"], &["list", "watch"]),
        RbacRule::new("", &["services"], &["list", "watch"]),
    ];
    scene.user = scene.plane.user("route", rights).await?;
    let _process = scene.start("a")?;
    let by_name = selecting("kubernetes.io/metadata.name", &scene.namespace);
    let rules = [json!({"from": "Same"}), json!({"from": "All"}), by_name, selecting("team", "shop")];
    scene.route_to_shared_gateway(&rules).await?;
    scene.expect("guest", "Accepted", &[NOT_ALLOWED, ACCEPTED, ACCEPTED, "Unknown/Pending"]).await
}

#[tokio::test]
async fn a_backend_in_another_namespace_is_not_permitted() -> Test {
    let scene = Scene::new().await?;
    let _process = scene.start("a")?;
    scene.toggle_service("red").await?;
    for (route, namespace, name, wanted) in [
        ("own", scene.namespace.as_str(), "red", "True/ResolvedRefs"),
        ("present", "default", "kubernetes", "False/RefNotPermitted"),
        ("absent", "default", "red", "False/RefNotPermitted"),
    ] {
        let backend = json!({"namespace": namespace, "name": name, "port": 80});
        let spec = json!({"parentRefs": [{"name": "a"}], "rules": [{"backendRefs": [backend]}]});
        scene.create("HTTPRoute", route, spec).await?;
        scene.expect(route, "ResolvedRefs", &[wanted]).await?;
    }
    Ok(())
}
