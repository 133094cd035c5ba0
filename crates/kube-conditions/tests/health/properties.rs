//! Seeded property tests over random objects, and over damaged copies of the labelled ones.

use fastrand::Rng;
use kube_conditions::health::{self, KindInfo, ObjectView};
use kube_conditions::lint::History;
use serde_json::{Value, json};

use crate::labelled::rows;
use crate::objects::{TIME, now, widget_crd};
use crate::scores::GENERATED;

const TYPES: &str = "example.com/v1:Widget example.com/v1:Widget example.com/v1:Widget example.com/v1:TrainJob \
    apps/v1:Deployment apps/v1:StatefulSet apps/v1:DaemonSet apps/v1:ReplicaSet batch/v1:Job batch/v1:CronJob v1:Pod \
    v1:Service v1:Node v1:Namespace v1:PersistentVolume v1:PersistentVolumeClaim autoscaling/v1:HorizontalPodAutoscaler \
    autoscaling/v2:HorizontalPodAutoscaler policy/v1:PodDisruptionBudget apiregistration.k8s.io/v1:APIService \
    apiextensions.k8s.io/v1:CustomResourceDefinition";
const KEYS: &str = "phase state ready message errors conditions parents replicas readyReplicas updatedReplicas \
    availableReplicas desiredNumberScheduled observedGeneration lastDoneGeneration operation uid startTime suspend \
    containerStatuses name waiting terminated reason exitCode updateStrategy rollingUpdate partition loadBalancer \
    ingress ports error lastScheduleTime finalizers versions";
const WORDS: &str = "Ready Synced Reconciling Stalled Paused Available Progressing Degraded Failed Complete Running \
    Pending BackupReady ReplicaFailure ScalingActive Retrying ReconcileSuccess NotFound CrashLoopBackOff Remaining";

fn pick(random: &mut Rng, list: &'static str) -> &'static str {
    // The word around a random byte, which is far quicker in a debug build than splitting the list.
    let start = list[..random.usize(..list.len())].rfind(' ').map_or(0, |space| space + 1);
    list[start..].split(' ').next().unwrap()
}

fn condition(random: &mut Rng) -> Value {
    json!({
        "type": pick(random, WORDS), "status": pick(random, "True True False Unknown"), "reason": pick(random, WORDS),
        "message": pick(random, WORDS), "observedGeneration": random.choice([None, Some(1), Some(2), Some(2)]),
        "lastTransitionTime": pick(random, "2030-01-01T00:00:00Z 2030-01-01T00:00:01Z"),
    })
}

fn any_value(random: &mut Rng, depth: u8) -> Value {
    let odd_text = ["", "é/é", "1/0", "\u{0}\u{1b}", "9999-12-31T23:59:59Z", "0000-00-00T00:00:0é+é", TIME];
    match random.u8(..if depth == 0 { 6 } else { 10 }) {
        0 => json!(random.choice([None, Some(true), Some(false)])),
        1 => json!(random.choice([i64::MIN, -1, 0, 1, 2, 3, i64::MAX])),
        2 => random.choice([json!(1.5), json!(u64::MAX), json!("é".repeat(301))]).unwrap(),
        3 => json!(random.choice(odd_text)),
        4 | 5 => json!(pick(random, WORDS)),
        6 => (0..random.u8(..4)).map(|_| condition(random)).collect(),
        7 => (0..random.u8(..4)).map(|_| any_object(random, depth - 1)).collect(),
        _ => any_object(random, depth - 1),
    }
}

fn any_object(random: &mut Rng, depth: u8) -> Value {
    Value::Object(
        (0..random.u8(..5)).map(|_| (pick(random, KEYS).to_owned(), any_value(random, depth))).collect(),
    )
}

fn random_objects(random: &mut Rng) -> Vec<Value> {
    let object = |_| {
        let (api_version, kind) = pick(random, TYPES).split_once(':').unwrap();
        let mut status = any_object(random, 2);
        status["conditions"] = (0..random.u8(..6)).map(|_| condition(random)).collect();
        status["observedGeneration"] = json!(2);
        let metadata = json!({"generation": 2, "deletionTimestamp": (random.u8(..10) == 0).then_some(TIME)});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": any_object(random, 1), "status": status})
    };
    (0..3000).map(object).collect()
}

pub(crate) fn samples(random: &mut Rng) -> Vec<Value> {
    let labelled = rows(GENERATED).into_iter().map(|row| serde_json::from_str(row.object.get()).unwrap());
    labelled.chain(random_objects(random)).chain(vec![widget_crd(); 200]).collect()
}

fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn damage(random: &mut Rng, value: &mut Value) {
    for child in children(value) {
        if random.u8(..10) == 0 { *child = any_value(random, 2) } else { damage(random, child) }
    }
}

fn shuffle(random: &mut Rng, value: &mut Value) {
    if let Value::Array(items) = value {
        random.shuffle(items);
    }
    children(value).into_iter().for_each(|child| shuffle(random, child));
}

#[test]
fn any_value_in_any_field_gets_a_verdict() {
    let (mut random, mut history) = (Rng::with_seed(2), History::new());
    for mut value in samples(&mut random) {
        damage(&mut random, &mut value);
        let object = ObjectView::of(&value);
        let info = KindInfo::from_crd(&object);
        let verdict = object.health_with(info.as_ref());
        assert!(!verdict.rule().is_empty() && !verdict.reason().is_empty(), "{value}");
        let _ = (verdict.since(), object.kstatus(now()), history.observe(&object, info.as_ref(), now()));
    }
}

#[test]
fn the_order_of_a_list_never_decides() {
    let mut random = Rng::with_seed(3);
    for value in samples(&mut random) {
        let mut shuffled = value.clone();
        shuffle(&mut random, &mut shuffled);
        assert_eq!(health::of(&shuffled), health::of(&value), "{value}");
    }
}
