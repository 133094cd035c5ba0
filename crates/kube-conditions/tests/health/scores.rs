//! Both readings against labels that came from elsewhere: Go's kstatus, and Argo CD's tests.

use k8s_openapi::jiff::Timestamp;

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
fn health_agrees_with_the_labels_in_both_sets_of_groups() {
    let text = public();
    let rows = rows(&text);
    for held_out in [false, true] {
        let score = Score::of(rows.iter().filter(|row| row.is_held_out() == held_out), by_health);
        assert!(score.agreement.percent() >= 78.0, "agreement {}", score.agreement);
        assert!(score.false_green.percent() <= 15.0, "false green {}", score.false_green);
        assert!(score.false_alarm.percent() <= 12.0, "false alarm {}", score.false_alarm);
    }
}
