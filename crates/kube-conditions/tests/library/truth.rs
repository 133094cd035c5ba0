//! Status that stays true while passes fail, or are paused.

use crate::{children::*, widget::*};
use kube_conditions::{ConditionType, Failure, Outcome, Pass, Reconciler};
use kube_conditions_testkit::PassTester;
use serde_json::json;
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

/// Sets its gate after a `?`, and ends with whatever the test has put there.
struct Careless(Arc<Mutex<Option<Fault>>>);

type Fault = fn() -> Failure;

impl Reconciler for Careless {
    type Kind = Widget;

    async fn apply(&self, _: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        self.0.lock().unwrap().map_or(Ok(()), |failure| Err(failure()))?;
        done(pass).await
    }
}

/// `Ready` at each pass that is due within five minutes of the trouble's start, and that pass's second.
async fn ready_during(trouble: fn() -> Failure, is_edited: bool) -> Vec<(u64, String)> {
    let shared = Arc::<Mutex<_>>::default();
    let mut tester = PassTester::new(Careless(shared.clone()), Widget::new(ONE, Default::default()));
    tester.pass().await;
    *shared.lock().unwrap() = Some(trouble);
    tester.edit(|widget| widget.spec.size += u32::from(is_edited));
    let (began, mut seen) = (tokio::time::Instant::now(), Vec::new());
    while began.elapsed() < Duration::from_secs(300) {
        let pass = tester.pass().await;
        seen.push((began.elapsed().as_secs(), show(pass.object(), &["Ready"])));
        tester.advance(pass.next_pass().unwrap() + Duration::from_millis(10)).await;
    }
    seen.dedup_by(|later, first| later.1 == first.1);
    seen
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_failing_passes_do_not_reach_is_unknown_after_a_minute() {
    for failure in [(|| "away".into()) as fn() -> Failure, || Failure::terminal("Gone", "for good")] {
        let expected = [(0, "Ready=True/Ready".to_owned()), (60, "Ready=Unknown/NotEvaluated".into())];
        assert_eq!(ready_during(failure, false).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_wait_nor_a_bad_edit_ages_a_gate() {
    let always_ready = [(0, "Ready=True/Ready".to_owned())];
    assert_eq!(ready_during(|| Failure::waiting("Dns", "spreading"), false).await, always_ready);
    assert_eq!(ready_during(|| Failure::terminal("InvalidSpec", "no"), true).await, always_ready);
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_only_apply_sets_is_unknown_after_a_minute_of_a_pause() {
    let mut tester = PassTester::new(Careless(Arc::default()), Widget::new(ONE, Default::default()));
    tester.pass().await;
    tester.edit(|widget| {
        widget.metadata.annotations = Some([("kube-conditions/paused".into(), "true".into())].into())
    });
    let paused = tester.pass().await;
    assert_eq!(
        (show(paused.object(), &["Ready"]), paused.next_pass()),
        ("Ready=True/Ready".into(), Some(Duration::from_secs(60)))
    );
    tester.advance(Duration::from_secs(61)).await;
    assert_eq!(show(tester.pass().await.object(), &["Ready"]), "Ready=Unknown/NotEvaluated");
    tester.edit(|widget| widget.metadata.annotations = None);
    assert_eq!(show(tester.pass().await.object(), &["Ready"]), "Ready=True/Ready");
}

/// Its gate is bad while there is a ConfigMap `down`. `Broken` follows how `apply` ended.
struct Observant;

impl Reconciler for Observant {
    type Kind = Widget;

    async fn apply(&self, widget: Arc<Widget>, _: &mut Pass<Widget>) -> Result<Outcome, Failure> {
        match widget.spec.size {
            0 => Ok(Outcome::Done),
            1 => Ok(Outcome::waiting("Dns", "spreading")),
            _ => Err("the quota is full".into()),
        }
    }

    async fn set_conditions(&self, _: Arc<Widget>, pass: &mut Pass<Widget>) -> Result<(), Failure> {
        let is_up = pass.get::<k8s_openapi::api::core::v1::ConfigMap>("down").await?.is_none();
        pass.set(Available.when(is_up, "Running", "Down").message(if is_up {
            ""
        } else {
            "no replica answers"
        }));
        match pass.apply_result().map(|result| result.is_err()) {
            Some(has_failed) => pass.set(Broken.is(has_failed, "Applied")),
            None => assert!(pass.apply(&config(json!({}))).await.is_err()),
        }
        Ok(())
    }
}

fn observant() -> PassTester<Observant> {
    PassTester::new(Observant, Widget::new(ONE, Default::default()))
}

fn down() -> k8s_openapi::api::core::v1::ConfigMap {
    child("down", json!({}))
}

#[tokio::test(start_paused = true)]
async fn ready_follows_the_gates_through_a_pause_in_which_nothing_is_applied() {
    let mut tester = observant();
    tester.pass().await;
    tester.edit(|widget| {
        widget.metadata.annotations = Some([("kube-conditions/paused".into(), "true".into())].into());
        widget.spec.size = 2;
    });
    tester.put(&down());
    let outage = tester.pass().await;
    assert_eq!(show(outage.object(), &["Ready", "Synced"]), "Ready=False/Down Synced=True/ReconcileSuccess");
    assert_eq!(message(outage.object(), "Ready"), "Paused by an annotation; no replica answers");
    assert_eq!((outage.applied(), &outage.object().status()["observedGeneration"]), (vec![], &json!(1)));
    tester.remove::<k8s_openapi::api::core::v1::ConfigMap>("down");
    let recovered = tester.pass().await;
    assert!(recovered.object().is("Ready", "True") && !recovered.object().is_current("Ready"));
}

#[tokio::test(start_paused = true)]
async fn set_conditions_reads_how_apply_ended() {
    let mut tester = observant();
    assert!(tester.pass().await.object().is("example.com/Broken", "False"));
    tester.edit(|widget| widget.spec.size = 2);
    assert!(tester.pass().await.object().is("example.com/Broken", "True"));
}

#[tokio::test(start_paused = true)]
async fn a_bad_gates_message_comes_before_an_unrelated_error() {
    let mut tester = observant();
    tester.put(&down());
    tester.edit(|widget| widget.spec.size = 2);
    assert_eq!(message(tester.pass().await.object(), "Ready"), "no replica answers; the quota is full");
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_waits_is_polled_with_the_backoff() {
    let mut tester = observant();
    tester.edit(|widget| widget.spec.size = 1);
    assert_eq!(tester.pass().await.next_pass(), Some(Duration::from_secs(1)));
}

#[tokio::test]
async fn the_items_that_a_pass_leaves_in_a_list_keep_the_fields_that_its_type_lacks() -> Test {
    let bench = Bench::new().await?;
    bench.set_status(json!({"members": [{"name": "a", "zone": "1"}, {"name": "b", "zone": "2"}]})).await?;
    let replacing_one = async |pass: &mut Pass<Widget>| {
        pass.status_mut().members.remove(0);
        pass.status_mut().members.push(Member { name: "c".into() });
        done(pass).await
    };
    assert_eq!(
        bench.after(replacing_one).await?.status()["members"],
        json!([{"name": "b", "zone": "2"}, {"name": "c"}])
    );
    Ok(())
}
