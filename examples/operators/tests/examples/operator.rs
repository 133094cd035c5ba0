//! What `Operator` does by itself: probes, waiting for a cure, polling, unreadable objects, and its scope.

use crate::{
    database::quick,
    scene::{Mode, ONE, OPERATOR, PATIENCE, Scene, Test, is_done, says},
};
use anyhow::{Context, ensure};
use example_operators::{
    Kind,
    cloud::Cloud,
    database::{Database, Databases},
    lease_rights,
    migration::Migrations,
};
use kube::api::Patch;
use kube_conditions::Operator;
use kube_conditions_testkit::{ControlPlane, ObjectVersion, Process, RbacRule, Wait, eventually};
use serde_json::{Value, from_value, json};
use std::net::{Ipv4Addr, TcpListener};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
};

/// Waits until `path` answers with this code and this text.
async fn answers(address: &str, path: &str, code: u16, text: &str) -> Test {
    let ask = || async {
        let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        ensure!(reply.contains(&format!(" {code} ")) && reply.contains(text), "{reply}");
        Ok(())
    };
    Ok(eventually(text, PATIENCE, ask).await?)
}

struct Probed {
    process: Process,
    address: String,
}

impl Probed {
    async fn start(command: &mut Command) -> Test<Self> {
        let process = Process::spawn(command.args(["--metrics", "127.0.0.1:0"]).env("RUST_LOG", "info"))?;
        process.wait_for_output("/metrics\n").await?;
        let output = process.output();
        let address =
            output.split("http://").nth(1).and_then(|rest| rest.split('/').next()).context("no address")?;
        Ok(Self { address: address.into(), process })
    }

    /// The operator is unready for this cause, alive, and has logged it once.
    async fn waits_for(&self, cure: &str) -> Test {
        answers(&self.address, "/readyz", 503, cure).await?;
        answers(&self.address, "/healthz", 200, "ok").await?;
        self.process.wait_for_output(cure).await?;
        assert_eq!(self.process.output().matches(cure).count(), 1, "{}", self.process.output());
        Ok(())
    }
}

#[tokio::test]
async fn it_names_each_thing_that_it_waits_for_at_start_up() -> Test {
    let (plane, cloud) = (ControlPlane::start().await?, tempfile::tempdir()?);
    let user = plane.user("operator", Kind::Database.rights().into_iter().chain([lease_rights()])).await?;
    plane.revoke(&user).await?;
    plane.stop_api_server().await?;
    let operator =
        Probed::start(user.command(OPERATOR).args(["run", "database", "--cloud"]).arg(cloud.path())).await?;
    operator.waits_for("the API server doesn't answer").await?;
    plane.start_api_server().await?;
    operator.waits_for("grant it `list` on `databases`").await?;
    plane.grant(&user).await?;
    operator.waits_for("install that CRD").await?;

    let scene = Scene::on(&plane, "Database", Mode::Operator).await?;
    answers(&operator.address, "/readyz", 200, "ok").await?;
    scene.create(ONE, quick("a")).await?;
    scene.wait(ONE).until("done", is_done).await?;
    assert!(operator.process.terminate().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_port_in_use_ends_it() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let second = Process::spawn(scene.command().arg(format!("--metrics={}", taken.local_addr()?)))?;
    assert!(!second.wait(PATIENCE).await?.success() && second.output().contains("choose another port"));
    Ok(())
}

#[tokio::test]
async fn a_missing_verb_for_status_or_the_lease_makes_it_unready() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let user = scene
        .plane
        .user("reader", [RbacRule::new("example.com", &["migrations"], &["get", "list", "watch"])])
        .await?;
    let operator = Probed::start(scene.command().env("KUBECONFIG", user.kubeconfig())).await?;
    scene.create(ONE, json!({})).await?;
    operator.waits_for("grant it `patch` on `migrations/status`").await?;
    let candidate = Probed::start(scene.command_with_lease().env("KUBECONFIG", user.kubeconfig())).await?;
    candidate.waits_for("needs `get`, `create` and `patch` on `leases`").await?;
    candidate.waits_for("`without_lease()`").await?;
    scene.delete(ONE).await?;
    answers(&operator.address, "/readyz", 200, "ok").await
}

#[tokio::test]
async fn a_kind_that_it_may_not_watch_is_polled_with_one_warning() -> Test {
    let scene = Scene::new("Database", Mode::Operator).await?;
    let rights = [
        RbacRule::new("example.com", &["databases", "databases/status"], &["get", "list", "watch", "patch"]),
        RbacRule::new("", &["configmaps"], &["get", "list", "create", "patch"]),
    ];
    let user = scene.plane.user_in(&scene.namespace, "operator", rights).await?;
    let operator = Process::spawn(scene.command().env("KUBECONFIG", user.kubeconfig()))?;
    scene.create(ONE, quick("a")).await?;
    scene.wait(ONE).until("done", is_done).await?;
    let children = scene.all::<k8s_openapi::api::core::v1::ConfigMap>();
    children.delete(ONE, &Default::default()).await?;
    Wait::on(&children, ONE).until("the child", |_| true).await?;
    let output = operator.output();
    let about_it: Vec<_> = output.lines().filter(|line| line.contains("configmaps")).collect();
    assert!(matches!(about_it[..], [line] if line.contains("grant it `watch` on `configmaps`")), "{output}");
    Ok(())
}

#[tokio::test]
async fn an_unreadable_object_stalls_only_itself() -> Test {
    let plane = ControlPlane::start().await?;
    let scene = Scene::on(&plane, "Database", Mode::Operator).await?;
    let mut crd = json!(kube_conditions::crd::<Database>());
    let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
    schema["spec"]["properties"]["applyMillis"] = anything.clone();
    schema["status"]["properties"]["endpoint"] = anything;
    plane.install_crd(&from_value(crd)?).await?;
    scene.create("wrong", json!({"parameterGroup": "a", "applyMillis": "soon"})).await?;
    for name in ["deep", "deep-status"] {
        scene.create(name, quick("a")).await?;
    }
    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    let patch = async |target: &[&str], patch: String| {
        let output = plane
            .kubectl()
            .args(["patch", "-n", &scene.namespace, "--type=merge", "database"])
            .args(target)
            .args(["-p", &patch])
            .output()
            .await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    patch(&["deep"], format!(r#"{{"spec":{{"applyMillis":{deep}}}}}"#)).await?;
    patch(&["deep-status", "--subresource=status"], format!(r#"{{"status":{{"endpoint":{deep}}}}}"#)).await?;

    for neighbour in ["first", "second"] {
        let _operator = scene.operator()?;
        scene.create(neighbour, quick("a")).await?;
        // Not even the test's own client can read all of this namespace, so it asks kubectl.
        let get = async |name: &str, type_: &str, field: &str| {
            let path = format!(r#"-o=jsonpath={{.status.conditions[?(@.type=="{type_}")].{field}}}"#);
            let output = plane
                .kubectl()
                .args(["get", "-n", &scene.namespace, "database", name, &path])
                .output()
                .await?;
            Test::Ok(String::from_utf8(output.stdout)?)
        };
        for (name, type_, field, wanted) in [
            (neighbour, "Ready", "status", "True"),
            ("wrong", "Stalled", "message", "spec.applyMillis: invalid type"),
            ("deep", "Stalled", "reason", "Unreadable"),
            ("deep-status", "Stalled", "reason", "Unreadable"),
        ] {
            let shown =
                || async { get(name, type_, field).await?.contains(wanted).then_some(()).context("not yet") };
            eventually(&format!("{wanted} on {name}"), PATIENCE, shown).await?;
        }
    }
    let _operator = scene.operator()?;
    assert_eq!(scene.status_requests("wrong")?, 1);
    scene.edit("wrong", quick("a")).await?;
    scene.wait("wrong").until("done", is_done).await?;
    Ok(())
}

#[tokio::test]
async fn one_process_runs_two_kinds_in_some_namespaces_by_label() -> Test {
    let new = async |kind| Scene::new(kind, Mode::Operator).await;
    let (databases, migrations, elsewhere) =
        (new("Database").await?, new("Migration").await?, new("Database").await?);
    let user =
        databases.plane.user("both", [Kind::Database.rights(), Kind::Migration.rights()].concat()).await?;
    let cloud = Cloud::open(databases.cloud.path().into())?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let operator = Operator::new("both")
        .without_lease()
        .client(user.client())
        .namespaces([&databases.namespace, &migrations.namespace])
        .labels("shard=a")
        .concurrency(1)
        .reconciler(Databases { cloud: cloud.clone() })
        .reconciler(Migrations { cloud })
        .shutdown_on(async { stopped.await.unwrap_or(()) });
    let play = async {
        let _stop_at_the_end = stop;
        databases.create("unlabelled", quick("a")).await?;
        for (scene, spec) in
            [(&elsewhere, quick("a")), (&databases, quick("denied")), (&migrations, json!({"steps": 1}))]
        {
            scene.create(ONE, spec).await?;
            scene
                .api
                .patch(
                    ONE,
                    &Default::default(),
                    &Patch::Merge(json!({"metadata": {"labels": {"shard": "a"}}})),
                )
                .await?;
        }
        databases
            .wait(ONE)
            .until("the error", |it: &ObjectVersion| says(it, "Synced", "access denied"))
            .await?;
        Test::Ok(migrations.wait(ONE).until("done", is_done).await?)
    };
    let (ran, played) = tokio::join!(operator.run(), play);
    ran?;
    played?;
    for (scene, name) in [(&databases, "unlabelled"), (&elsewhere, ONE)] {
        assert_eq!(scene.api.get(name).await?.data["status"]["conditions"], Value::Null);
    }
    Ok(())
}

#[tokio::test]
async fn a_selector_that_the_server_refuses_makes_it_unready() -> Test {
    let scene = Scene::new("Migration", Mode::Operator).await?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let operator = Operator::new("picky").client(scene.user.client()).labels("a b").serve(address);
    let operator = operator.reconciler(Migrations { cloud: Cloud::open(scene.cloud.path().into())? });
    let address = address.to_string();
    tokio::select! {
        ended = operator.shutdown_on(std::future::pending()).run() => anyhow::bail!("it ended: {ended:?}"),
        answered = answers(&address, "/readyz", 503, "check the label selector") => answered,
    }
}
