//! What is hidden in status, events and the log, and what is not.

use crate::{children::*, widget::*};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, Secret},
};
use kube_conditions::{
    ChildOptions, ConditionType, Failure, Notice, Outcome, Pass, Reconciler, Redactor, StatusReporterBuilder,
};
use kube_conditions_testkit::PassTester;
use serde_json::{Value, json};
use std::sync::Arc;

const SECRET: &str = "Zq7wXk2pLm9vRt4nBy6cHd3f";

fn login(data: Value) -> Secret {
    let encoded =
        data.as_object().unwrap().iter().map(|(key, value)| (key, STANDARD.encode(value.as_str().unwrap())));
    child("login", json!({"data": Value::from_iter(encoded)}))
}

fn complaining(name: &str, text: &str) -> Deployment {
    let failure =
        json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": text});
    let status = serde_json::from_value(json!({"observedGeneration": 1, "conditions": [failure]})).ok();
    Deployment { status, ..deployment(name) }
}

/// Sends one text through every place where the library may cut it, and registers the secret last.
struct Talkative {
    text: String,
    limit: usize,
}

impl Reconciler for Talkative {
    type Kind = Widget;

    async fn apply(&self, widget: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        let text = self.text.clone();
        pass.set(Available.is(false, "Down").message(&text));
        pass.summarize(Broken, &["a", "b"].map(|name| complaining(name, &text)));
        pass.publish(Notice::normal("Said", &text));
        pass.apply_with(&deployment("web"), ChildOptions::new().explain_by_pods()).await?;
        pass.redact(SECRET);
        match widget.spec.size {
            0 => Ok(Outcome::waiting("Waiting", text)),
            1 => Err(text.into()),
            2 => pass.apply(&config(json!({}))).await.map(|_| Outcome::Done),
            3 => Ok(Outcome::Done),
            _ => Ok(pass.operation("Apply", async move |op| {
                op.progress(&text);
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                Err(text.into())
            })),
        }
    }

    fn configure(&self, builder: StatusReporterBuilder<Widget>) -> StatusReporterBuilder<Widget> {
        builder.redactor(Redactor::new().limit(self.limit))
    }
}

/// All that reaches status and events.
async fn all_that_is_said(text: &str, limit: usize) -> String {
    let mut tester =
        PassTester::new(Talkative { text: text.into(), limit }, Widget::new(ONE, Default::default()));
    tester.refuse("PATCH", "/configmaps/config", 422, text);
    tester.pass().await;
    let web: Deployment = tester.get("web").unwrap();
    let crash = json!({"name": "c", "state": {"terminated": {"exitCode": 1, "message": text}}});
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": web.metadata.uid});
    let pod = json!({"metadata": {"labels": {"a": "b"}, "ownerReferences": [owner]}, "status": {"phase": "Running", "containerStatuses": [crash]}});
    tester.put::<Pod>(&child("web-1", pod));
    tester.put(&Deployment { status: serde_json::from_value(json!({"observedGeneration": 1})).ok(), ..web });
    let mut said = String::new();
    for size in 0..5 {
        tester.edit(|widget| widget.spec.size = size);
        let pass = tester.pass().await;
        said += &format!("{} {:?} {:?}", pass.object().status(), pass.events(), pass.error());
    }
    said + &tester.run_operation().await.status().to_string() + &tester.pass().await.events().concat()
}

#[tokio::test(start_paused = true)]
async fn no_piece_of_a_secret_survives_a_cut_wherever_it_stands() {
    let log = Log::capture();
    // A cut keeps both ends, so the offsets are counted from each. The first text is past the limits of a
    // complaint, a note and its message. `EVERY_OFFSET=1` leaves none out. Otherwise the step is still short
    // enough that every cut falls where it would leave eight bytes.
    let step = if std::env::var_os("EVERY_OFFSET").is_some() { 1 } else { 15 };
    let offsets = (0..=700).step_by(step).map(|offset| (1400, 1100, offset));
    for (length, limit, offset) in
        offsets.chain((1950..=2100).step_by(step).map(|offset| (4200, 4096, offset)))
    {
        for before in [offset, length - offset] {
            let text = format!("{}{SECRET}{}", ".".repeat(before), ".".repeat(length - before));
            let said = all_that_is_said(&text, limit).await;
            assert!(said.contains("Pod web-1") && said.contains("[cut]"), "{said}");
            let is_shown = |said: &str| (0..=SECRET.len() - 8).any(|at| said.contains(&SECRET[at..at + 8]));
            assert!(!is_shown(&said), "after {before} of {length} bytes: {said}");
        }
    }
    assert!(log.text().contains("[redacted]") && !log.text().contains(&SECRET[8..16]));
}

/// Reads the Secret `login`, and applies the Deployment `orders`.
struct Reader;

impl Reconciler for Reader {
    type Kind = Widget;

    async fn apply(&self, _: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        pass.get::<Secret>("login").await?;
        pass.apply(&deployment("orders")).await?;
        done(pass).await
    }
}

/// The message of a pass after each of these versions of the Secret, for a child that complains so.
async fn message_after(versions: &[Value], complaint: &str) -> String {
    let mut tester = PassTester::new(Reader, Widget::new(ONE, Default::default()));
    for data in versions {
        tester.put(&login(data.clone()));
        tester.pass().await;
    }
    tester.put(&Deployment { status: complaining("", complaint).status, ..tester.get("orders").unwrap() });
    message(tester.pass().await.object(), "Reconciling").to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_value_stays_hidden_through_seven_rotations() {
    let versions = Vec::from_iter((0..9).map(|number| json!({"password": format!("hunter-{number}")})));
    assert!(
        message_after(&versions, "hunter-0 hunter-1 hunter-8")
            .await
            .ends_with("hunter-0 [redacted] [redacted]")
    );
}

#[tokio::test(start_paused = true)]
async fn the_name_of_a_database_is_no_secret() {
    let said = message_after(
        &[json!({"database": "orders", "password": "hunter2"})],
        "no table in orders for hunter2",
    )
    .await;
    assert!(said.ends_with("no table in orders for [redacted]"), "{said}");
}

#[tokio::test(start_paused = true)]
async fn a_childs_name_stays_where_the_library_writes_it() {
    let said = message_after(&[json!({"DB_NAME": "orders"})], "no table in orders").await;
    assert!(said.starts_with("Deployment orders: ") && said.ends_with("no table in [redacted]"), "{said}");
}

#[test]
fn a_large_secret_is_found_in_its_lines_and_in_stretches() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut line = |length| String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(length));
    let lines = Vec::from_iter((0..3000).map(|number| line(16 + number % 100)));
    let mut redactor = Redactor::new();
    redactor.add(lines.join("\n"));
    let text = format!("a {} b {} c", lines[0], lines[99]);
    assert_eq!(redactor.message(&text), "a [redacted] b [redacted] c");
}
