//! What the derives make.

use crate::widget::{Broken, Widget, WidgetCondition, WidgetStatus};
use k8s_openapi::jiff::Timestamp;
use kube::{CustomResourceExt, core::crd::merge_crds};
use kube_conditions::{ConditionList, ConditionType, Conditions, FailureReason, HasCommonStatus};
use serde_json::json;

#[test]
fn one_declaration_feeds_the_schema_the_columns_and_the_annotation() {
    let crd = json!(kube_conditions::crd::<Widget>());
    let version = &crd["spec"]["versions"][0];
    let columns = version["additionalPrinterColumns"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(columns.iter().map(|column| &column["name"])),
        ["Ready", "Synced", "example.com/Broken", "Status", "Age"]
    );
    assert_eq!(columns[2]["jsonPath"], r#".status.conditions[?(@.type=="example.com/Broken")].status"#);
    assert_eq!(
        crd["metadata"]["annotations"]["kube-conditions/types"],
        r#"{"synced":"Synced","types":[{"name":"Available","polarity":"positive","gatesReady":true},{"name":"example.com/Broken","polarity":"negative","gatesReady":false}]}"#
    );
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    assert_eq!(status["default"], json!({"observedGeneration": -1}));
    assert_eq!(status["properties"]["conditions"]["x-kubernetes-list-map-keys"], json!(["type"]));
    assert!(
        status["properties"]["conditions"]["description"]
            .to_string()
            .contains("Available (True is good, and Ready needs that). It answers.")
    );
}

#[derive(kube::CustomResource, serde::Serialize, serde::Deserialize, schemars::JsonSchema, Clone, Debug)]
#[kube(group = "test.example.com", version = "v1", kind = "Cache", status = "WidgetStatus")]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".status.since"}"#)]
#[kube(printcolumn = r#"{"name":"Size","type":"integer","jsonPath":".spec.size"}"#)]
#[kube(printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.ready"}"#)]
struct CacheSpec {}

#[test]
fn an_authors_column_takes_the_place_of_ours() {
    let columns = kube_conditions::crd::<Cache>().spec.versions.remove(0).additional_printer_columns.unwrap();
    assert_eq!(
        Vec::from_iter(columns.iter().map(|column| &column.name)),
        ["READY", "Synced", "example.com/Broken", "Size", "Status", "AGE"]
    );
}

#[derive(kube::CustomResource, serde::Serialize, serde::Deserialize, schemars::JsonSchema, Clone, Debug)]
#[kube(
    group = "test.example.com",
    version = "v1alpha1",
    kind = "Widget",
    root = "OldWidget",
    namespaced,
    status = "OldStatus"
)]
struct OldWidgetSpec {}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema, Clone, Debug)]
struct OldStatus {
    phase: String,
}

#[test]
fn a_merged_crd_gets_the_columns_where_it_has_conditions_and_can_do_without_the_initial_status() {
    let merged = merge_crds(vec![Widget::crd(), OldWidget::crd()], "v1").unwrap();
    let crd = kube_conditions::crd_from::<Widget>(merged.clone());
    let alone = kube_conditions::crd::<Widget>();
    assert_eq!((&crd.metadata, &crd.spec.versions[0]), (&alone.metadata, &alone.spec.versions[0]));
    assert_eq!(crd.spec.versions[1], merged.spec.versions[1]);
    assert_eq!(kube_conditions::crd_from::<Widget>(crd.clone()), crd);

    let defaults = |crd| json!(crd).to_string().matches(":-1").count();
    assert_eq!([defaults(crd.clone()), defaults(kube_conditions::crd_without_initial_status(crd))], [2, 0]);
}

#[derive(ConditionType, Clone, Copy)]
enum Acronym {
    DNSRecordReady,
}

#[test]
fn each_variant_has_a_constructor_and_a_test() {
    let mut list = Conditions::<WidgetCondition>::default();
    let at = |second| Timestamp::new(second, 5).unwrap();
    list.set_condition(WidgetCondition::new_broken(true, "Cracked", "first"), Some(1), at(1));
    list.set_condition(WidgetCondition::new_broken(true, "split in two", "second"), Some(2), at(2));
    assert!(
        WidgetCondition::is_broken(&list)
            && !WidgetCondition::is_available(&list)
            && !Acronym::is_dns_record_ready(&list)
    );
    assert_eq!(
        json!(list.get(Broken)),
        json!({"type": "example.com/Broken", "status": "True", "reason": "SplitInTwo", "message": "second",
            "lastTransitionTime": "1970-01-01T00:00:01Z", "observedGeneration": 2})
    );
}

#[derive(Debug, thiserror::Error, FailureReason)]
#[error("failed")]
enum CloudError {
    Throttled(u32),
    #[reason(terminal, rename = "InvalidSpec")]
    Invalid {
        _field: (),
    },
    #[reason(skip)]
    Other,
}

#[derive(Debug, thiserror::Error, FailureReason)]
enum OperatorError {
    #[error(transparent)]
    #[reason(transparent)]
    Cloud(#[from] CloudError),
}

#[test]
fn an_error_enum_gives_its_reasons() {
    let wrapped = OperatorError::from(CloudError::Invalid { _field: () });
    assert_eq!((wrapped.reason(), wrapped.is_terminal()), (Some("InvalidSpec".into()), true));
    let read = |error: CloudError| (error.reason().map(|reason| reason.to_string()), error.is_terminal());
    assert_eq!(read(CloudError::Throttled(1)), (Some("Throttled".into()), false));
    assert_eq!(read(CloudError::Invalid { _field: () }), (Some("InvalidSpec".into()), true));
    assert_eq!(read(CloudError::Other), (None, false));
}

#[test]
fn reading_never_fails_and_odd_entries_come_back_untouched() {
    let odd = json!([
        {"type": "A", "status": true},
        {"type": "B", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "9999-12-31T23:59:59Z", "observedGeneration": null},
        {"type": "C", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00.50+02:00", "extra": [1.5]},
        {"type": "E", "status": "true", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"},
        {"type": "F", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2016-12-31T23:59:60Z"},
        {"type": "G", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "0001-01-01T00:00:00Z", "observedGeneration": 1.0},
        {"type": "H", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "0001-01-01T00:00:00Z"},
        {"type": "I", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01t00:00:00z"},
        ["D", "True", "R", "", "2020-01-01T00:00:00Z"], null, 7,
    ]);
    let status: WidgetStatus =
        serde_json::from_value(json!({"conditions": odd, "observedGeneration": "abc", "operation": 5}))
            .unwrap();
    assert_eq!(json!(status.conditions()), odd);
    assert!(status.conditions().is_true("A"));
    for conditions in [json!({"Ready": true}), json!(null), json!("Ready")] {
        assert!(
            serde_json::from_value::<WidgetStatus>(json!({"conditions": conditions}))
                .unwrap()
                .conditions()
                .is_empty()
        );
    }
}
