//! Each rule on histories, where it fires and where it must not.

use k8s_openapi::jiff::SignedDuration;
use kube_conditions::health::ObjectView;
use kube_conditions::lint::History;
use serde_json::Value;

use crate::objects::{ids, now, widget, with};

/// The findings on `count` versions that are seen `step_ms` apart.
fn watch(count: i64, step_ms: i64, version: impl Fn(i64) -> Value) -> Vec<&'static str> {
    let mut history = History::new();
    let observe = |i| {
        history.observe(&ObjectView::of(&version(i)), None, now() + SignedDuration::from_millis(i * step_ms))
    };
    ids(&(0..count).flat_map(observe).collect::<Vec<_>>())
}

fn counting(i: i64) -> Value {
    with(widget(&["Ready=True"]), "/status/passes", i)
}

fn flipping(type_: &str, i: i64) -> Value {
    widget(&["Ready=False", &format!("{type_}={}", ["True", "False"][i as usize % 2])])
}

fn ready_since(second: i64) -> Value {
    with(
        widget(&["Ready=True"]),
        "/status/conditions/0/lastTransitionTime",
        format!("2030-01-01T00:00:{second:02}Z"),
    )
}

#[test]
fn write_loop_fires_once_from_the_thirtieth_write_in_ten_seconds() {
    assert_eq!(watch(31, 300, counting), ["write-loop"]);
    assert_eq!(watch(500, 10, counting), ["write-loop"]);
    assert_eq!(watch(30, 300, counting), [""; 0]);
    assert_eq!(watch(500, 400, counting), [""; 0]);
}

#[test]
fn writes_that_follow_the_spec_and_edits_of_labels_are_no_loop() {
    assert_eq!(watch(100, 10, |i| with(counting(i), "/spec/size", i / 20)), [""; 0]);
    assert_eq!(watch(100, 10, |i| with(counting(0), "/metadata/resourceVersion", i.to_string())), [""; 0]);
}

#[test]
fn time_without_transition() {
    assert_eq!(watch(3, 1000, ready_since), ["time-without-transition"]);
    let with_transition =
        |i| with(ready_since(i), "/status/conditions/0/status", ["True", "False"][i as usize % 2]);
    assert_eq!(watch(3, 1000, with_transition), [""; 0]);
}

#[test]
fn a_time_may_move_across_a_gap_a_removal_or_a_new_object() {
    assert_eq!(
        watch(3, 1000, |i| if i == 1 { widget(&["Available=True"]) } else { ready_since(i) }),
        [""; 0]
    );
    assert_eq!(watch(3, 1000, |i| with(ready_since(i), "/metadata/uid", i.to_string())), [""; 0]);

    let mut history = History::new();
    history.observe(&ObjectView::of(&ready_since(0)), None, now());
    history.gap();
    assert_eq!(history.observe(&ObjectView::of(&ready_since(1)), None, now()), []);
}

#[test]
fn flapping_fires_from_the_sixth_change_in_a_minute() {
    assert_eq!(watch(7, 10_000, |i| flipping("Synced", i)), ["flapping"]);
    assert_eq!(watch(6, 10_000, |i| flipping("Synced", i)), [""; 0]);
    assert_eq!(watch(50, 13_000, |i| flipping("Synced", i)), [""; 0]);
}

#[test]
fn flapping_spares_new_generations_and_the_types_that_follow_attempts() {
    assert_eq!(watch(20, 1000, |i| with(flipping("Synced", i), "/metadata/generation", 2 + i / 4)), [""; 0]);
    assert_eq!(watch(20, 1000, |i| flipping("AsyncOperation", i)), [""; 0]);
    assert_eq!(watch(20, 1000, |i| flipping("Reconciling", i)), [""; 0]);
}

#[test]
fn a_passing_fault_of_one_version_is_found() {
    let version =
        |i| if i == 1 { widget(&["Reconciling=True", "Stalled=True"]) } else { widget(&["Ready=True"]) };
    assert_eq!(watch(3, 1000, version), ["reconciling-and-stalled"]);
}

#[test]
fn a_long_watch_does_not_grow() {
    let mut history = History::new();
    let mut size_after = |versions: std::ops::Range<i64>| {
        for i in versions {
            history.observe(&ObjectView::of(&widget(&[&format!("Type{i}=Maybe")])), None, now());
        }
        format!("{history:?}").len()
    };
    let early = size_after(1000..1100);
    assert!(size_after(1100..2000) < early + 10);
}

#[test]
fn a_nested_condition_is_followed_by_its_entrys_key_and_not_by_its_place() {
    let route = |parents: [(&str, i64); 2]| {
        let parents = parents.map(|(controller, second)| {
            let conditions = ready_since(second)["status"]["conditions"].take();
            serde_json::json!({"parentRef": {"name": "web"}, "controllerName": controller, "conditions": conditions})
        });
        with(widget(&["Ready=True"]), "/status/parents", parents.to_vec())
    };
    assert_eq!(watch(2, 1000, |i| route([("a", 1), ("b", i)])), ["time-without-transition"]);
    assert_eq!(
        watch(2, 1000, |i| route(if i == 0 { [("a", 1), ("b", 2)] } else { [("b", 2), ("a", 1)] })),
        [""; 0]
    );
}
