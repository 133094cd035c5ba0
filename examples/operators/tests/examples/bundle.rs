//! The Bundle example, as unit tests that need no server.

use crate::scene::{ONE, Test};
use example_operators::bundle::{Bundle, Bundles};
use k8s_openapi::api::core::v1::ConfigMap;
use kube_conditions_testkit::PassTester;
use serde_json::{Value, from_value, json};

fn tester(selector: Value) -> Test<PassTester<Bundles>> {
    Ok(PassTester::new(Bundles, Bundle::new(ONE, from_value(json!({"selector": selector}))?)))
}

fn source(name: &str, team: &str) -> Test<ConfigMap> {
    Ok(from_value(json!({"metadata": {"name": name, "labels": {"team": team}}, "data": {"ca": name}}))?)
}

fn files(test: &PassTester<Bundles>) -> Vec<String> {
    test.get::<ConfigMap>(ONE).and_then(|joined| joined.data).unwrap_or_default().into_keys().collect()
}

#[tokio::test(start_paused = true)]
async fn it_follows_the_labels() -> Test {
    let mut test = tester(json!({"matchLabels": {"team": "red"}}))?;
    assert!(test.pass().await.object().is("Ready", "False"));
    test.put(&source("a", "red")?);
    test.put(&source("b", "blue")?);
    assert!(test.pass().await.object().is("Ready", "True"));
    assert_eq!(files(&test), ["a_ca"]);

    test.put(&source("a", "blue")?);
    test.put(&source("b", "red")?);
    test.pass().await;
    assert_eq!(files(&test), ["b_ca"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_leaves_the_bundle_as_it_is() -> Test {
    let mut test = tester(json!({}))?;
    test.put(&source("a", "red")?);
    test.pass().await;
    test.pass().await;
    test.refuse("GET", "/configmaps", 403, "no list");
    let refused = test.pass().await;
    assert_eq!(refused.object().condition("Synced")["reason"], "DependencyForbidden");
    assert!(refused.object().is("Ready", "True"));
    assert_eq!(files(&test), ["a_ca"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_selector_that_makes_no_sense_stalls_it() -> Test {
    let mut test = tester(json!({"matchExpressions": [{"key": "team", "operator": "Near"}]}))?;
    assert_eq!(test.pass().await.object().condition("Stalled")["reason"], "InvalidSelector");
    Ok(())
}
