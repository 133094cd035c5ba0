//! Both readings against labels that came from elsewhere: Go's kstatus, and Argo CD's tests.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health;
use serde_json::Value;

use crate::labelled::{Score, by_health, rows};

pub(crate) const GENERATED: &str = include_str!("generated.jsonl");

fn public() -> String {
    let path =
        std::env::var("KUBE_CONDITIONS_HEALTH_DATA").expect("KUBE_CONDITIONS_HEALTH_DATA names the file");
    std::fs::read_to_string(path).unwrap()
}

fn assert_kstatus_equals_labels(text: &str, expected_rows: usize) {
    let (rows, now) = (rows(text), Timestamp::now());
    let misses: Vec<_> = rows.iter().filter(|row| row.view().kstatus(now).as_str() != row.kstatus).collect();
    assert_eq!(rows.len(), expected_rows);
    assert!(misses.is_empty(), "{:?}", misses.iter().map(|row| &row.id).collect::<Vec<_>>());
}

#[test]
fn kstatus_equals_go_on_generated_objects() {
    assert_kstatus_equals_labels(GENERATED, 2500);
}

#[test]
#[ignore = "needs KUBE_CONDITIONS_HEALTH_DATA"]
fn kstatus_equals_go_on_public_objects() {
    assert_kstatus_equals_labels(&public(), 742);
}

#[test]
#[ignore = "needs KUBE_CONDITIONS_HEALTH_DATA"]
fn health_agrees_with_the_labels_as_well_as_the_manual_says() {
    let text = public();
    let score = Score::of(rows(&text).iter(), by_health);
    assert!(score.agreement.percent() >= 90.3, "agreement {}", score.agreement);
    assert!(score.false_green.percent() <= 4.1, "false green {}", score.false_green);
    assert!(score.false_alarm.percent() <= 10.4, "false alarm {}", score.false_alarm);
}

/// Each row has the verdicts that would be right (model-labelled), and may have words that must be shown.
#[test]
fn objects_that_are_easy_to_misread_get_a_right_verdict_and_their_own_words() {
    for line in include_str!("pitfalls.jsonl").lines() {
        let row: Value = line.parse().unwrap();
        let verdict = health::of(&row["object"]);
        assert!(
            row["accept"].as_array().unwrap().contains(&verdict.health().as_str().into()),
            "{}: {verdict}",
            row["id"]
        );
        assert!(
            verdict.to_string().contains(row["says"].as_str().unwrap_or_default()),
            "{}: {verdict}",
            row["id"]
        );
    }
}
