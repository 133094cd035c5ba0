//! What the library adds to a CRD beside the schema of status.

use super::{Declaration, HasCommonStatus, names};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, CustomResourceDefinitionVersion,
    JSONSchemaProps,
};
use kube::{CustomResourceExt, ResourceExt, core::object::HasStatus};

/// `K::crd()`, with the printer columns and the annotation `kube-conditions/types`.
///
/// The columns are Ready, Synced, the types marked `column`, those of `#[kube(printcolumn)]`,
/// Status and Age. One of yours takes the place of one of the same name.
pub fn crd<K>() -> CustomResourceDefinition
where
    K: CustomResourceExt + HasStatus<Status: HasCommonStatus>,
{
    crd_from::<K>(K::crd())
}

/// As [`crd`], for a definition of `K` that was made another way, such as by kube's `merge_crds`.
///
/// A version whose schema has a status without conditions keeps its columns as they are.
pub fn crd_from<K>(mut crd: CustomResourceDefinition) -> CustomResourceDefinition
where
    K: HasStatus<Status: HasCommonStatus>,
{
    let declaration = Declaration::of::<<K::Status as HasCommonStatus>::Condition>();
    crd.annotations_mut().insert(names::TYPES_ANNOTATION.into(), declaration.to_string());
    for version in &mut crd.spec.versions {
        let fields = status_schema(version).and_then(|status| status.properties.as_ref());
        if fields.is_none_or(|fields| fields.contains_key("conditions")) {
            let authors = version.additional_printer_columns.take().unwrap_or_default();
            version.additional_printer_columns = Some(columns(&declaration, authors));
        }
    }
    crd
}

/// The CRD for as long as a release may run that never writes `status.observedGeneration`.
///
/// It lacks the default of -1, which such a release would leave in place, and Helm would wait on until its timeout.
/// The price is that Helm takes a new object for ready until its first status is written.
pub fn crd_without_initial_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for status in crd.spec.versions.iter_mut().filter_map(status_schema) {
        status.default = None;
        if let Some(generation) = field_schema(status, "observedGeneration") {
            generation.default = None;
        }
    }
    crd
}

fn status_schema(version: &mut CustomResourceDefinitionVersion) -> Option<&mut JSONSchemaProps> {
    field_schema(version.schema.as_mut()?.open_api_v3_schema.as_mut()?, "status")
}

fn field_schema<'a>(object: &'a mut JSONSchemaProps, name: &str) -> Option<&'a mut JSONSchemaProps> {
    object.properties.as_mut()?.get_mut(name)
}

fn columns(declaration: &Declaration, mut authors: Vec<Column>) -> Vec<Column> {
    let column = |name: &str, type_: &str, json_path| Column {
        name: name.into(),
        type_: type_.into(),
        json_path,
        ..Column::default()
    };
    let field_of = |type_: &str, field| format!(r#".status.conditions[?(@.type=="{type_}")].{field}"#);
    let declared = declaration.types().iter().filter(|type_| type_.column).map(|type_| type_.name());
    let statuses = [names::READY, declaration.synced()].into_iter().chain(declared);
    let mut first: Vec<_> =
        statuses.map(|type_| column(type_, "string", field_of(type_, "status"))).collect();
    let mut last = vec![
        column("Status", "string", field_of(names::READY, "message")),
        column("Age", "date", ".metadata.creationTimestamp".into()),
    ];
    for ours in first.iter_mut().chain(&mut last) {
        if let Some(same) = authors.iter().position(|theirs| theirs.name.eq_ignore_ascii_case(&ours.name)) {
            *ours = authors.remove(same);
        }
    }
    [first, authors, last].concat()
}
