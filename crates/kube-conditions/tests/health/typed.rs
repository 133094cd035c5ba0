//! Typed objects, `DynamicObject` and the predicates for `await_condition`.

use k8s_openapi::api::batch::v1::Job;
use kube::core::DynamicObject;
use kube::runtime::wait::Condition;
use kube_conditions::health::{self, Health, ObjectView};
use serde_json::{Value, json};

use crate::objects::{conditions, object, widget, with};

fn job(list: &[&str]) -> Value {
    object("batch/v1", "Job", json!({}), json!({"conditions": conditions(list)}))
}

fn typed(job: Value) -> Job {
    serde_json::from_value(job).unwrap()
}

#[test]
fn every_form_of_an_object_gets_the_same_verdict() {
    let value = job(&["Failed=True/BackoffLimitExceeded too many"]);
    let dynamic: DynamicObject = serde_json::from_value(value.clone()).unwrap();
    let verdict = ObjectView::parse(&format!("{value:#}")).unwrap().health();
    assert_eq!(verdict.to_string(), "Failed (BackoffLimitExceeded): 0 pods succeeded: too many");
    assert_eq!(
        [health::of(&value), health::of(&dynamic), health::of(&typed(value))],
        [(); 3].map(|()| verdict.clone())
    );
}

#[test]
fn an_item_of_a_typed_list_takes_the_type_that_it_is_given() {
    let item = with(with(job(&[]), "/kind", Value::Null), "/apiVersion", Value::Null);
    assert_eq!(ObjectView::of(&item).or_type("batch/v1", "Job").into_owned().health().rule(), "job");
    assert_eq!(ObjectView::of(&job(&[])).or_type("v1", "Pod").kind(), Some("Job"));
}

#[test]
fn what_is_no_object_is_unknown() {
    assert_eq!(health::of(&[1, 2]).health(), Health::Unknown);
}

#[test]
fn predicates_are_conditions_for_kube() {
    let jobs = [None, Some(job(&[])), Some(job(&["Complete=True"])), Some(job(&["Failed=True"]))]
        .map(|job| job.map(typed));
    let matches =
        |condition: &dyn Condition<Job>| jobs.each_ref().map(|job| condition.matches_object(job.as_ref()));
    assert_eq!(matches(&health::is_healthy()), [false, false, true, false]);
    assert_eq!(matches(&health::is_settled()), [false, false, true, true]);
    assert_eq!(matches(&health::has_health(Health::Progressing)), [false, true, false, false]);
}

#[test]
fn a_condition_is_true_only_for_the_current_generation() {
    let holds = |object: Value| health::is_condition_true("Ready")(Some(&object));
    assert!(holds(widget(&["Ready=True"])));
    assert!(holds(widget(&["Ready=True@0"])));
    assert!(!holds(widget(&["Ready=False"])));
    assert!(!holds(widget(&["Ready=True@1"])));
    assert!(!holds(with(widget(&["Ready=True@0"]), "/status/observedGeneration", 1)));
}
