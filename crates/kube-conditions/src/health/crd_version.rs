use super::json::{Json, Type};

/// One version of a CustomResourceDefinition.
pub(crate) struct CrdVersion<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_served: bool,
    /// Whether it has the status subresource.
    pub(crate) has_status: bool,
    pub(crate) status_schema: Json<'a>,
    pub(crate) columns: Json<'a>,
}

impl<'a> CrdVersion<'a> {
    /// The versions of a CRD that is indexed in full.
    pub(crate) fn all(crd: Json<'a>) -> impl Iterator<Item = Self> {
        let spec = crd.get("spec");
        spec.get("versions").items().map(move |version| {
            // In `apiextensions.k8s.io/v1beta1`, what all versions shared stood in `spec`.
            let field =
                |own, shared| Some(version.get(own)).filter(|v| !v.is_nothing()).unwrap_or(spec.get(shared));
            Self {
                name: version.get("name").str(),
                is_served: version.get("served").as_bool() != Some(false),
                has_status: field("subresources", "subresources").get("status").type_() == Type::Object,
                status_schema: field("schema", "validation").at(&["openAPIV3Schema", "properties", "status"]),
                columns: field("additionalPrinterColumns", "additionalPrinterColumns"),
            }
        })
    }

    pub(crate) fn conditions_schema(&self) -> Json<'a> {
        self.status_schema.at(&["properties", "conditions"])
    }

    /// Whether the schema names the fields of `status`, and `observedGeneration` is not among them.
    pub(super) fn lacks_observed_generation(&self) -> bool {
        let fields = self.status_schema.get("properties");
        fields.members().next().is_some()
            && fields.get("observedGeneration").is_nothing()
            && !self.status_schema.get("x-kubernetes-preserve-unknown-fields").is_true()
    }

    /// Whether a condition has the fields of KEP-1623 and no others, if the schema names its fields.
    pub(super) fn has_standard_conditions(&self) -> Option<bool> {
        let fields = self.conditions_schema().at(&["items", "properties"]);
        fields.members().next()?;
        Some(
            !fields.get("observedGeneration").is_nothing()
                && fields.members().all(|f| is_standard_field(f.key())),
        )
    }
}

/// Whether KEP-1623's condition has a field of this name.
pub(crate) fn is_standard_field(key: &str) -> bool {
    matches!(key, "type" | "status" | "reason" | "message" | "lastTransitionTime" | "observedGeneration")
}
