//! The kind and the reconciler that the model runs.

use crate::{
    children::ChildOptions,
    model::CommonStatus,
    policy::Failure,
    reporter::{Outcome, Pass, Reconciler, simulation::chance::Chance},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, ResourceExt, api::PropagationPolicy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{collections::BTreeSet, sync::Arc};

/// Applied while the spec names them, and pruned afterwards.
pub(super) const PAGES: [&str; 3] = ["page-1", "page-2", "page-3"];
/// Removed with `ensure_absent`, also by the clean-up.
pub(super) const OPTIONAL: &str = "optional";
/// It has no owner, and is the same for both parents while their values are.
pub(super) const SHARED: &str = "shared";
/// Immutable, and so made again for each value.
pub(super) const FROZEN: &str = "frozen";
/// Made once.
pub(super) const PASSWORD: &str = "password";
pub(super) const CHILDREN: [&str; 7] = [PAGES[0], PAGES[1], PAGES[2], OPTIONAL, SHARED, FROZEN, PASSWORD];

#[derive(CustomResource, Serialize, Deserialize, Clone, Debug)]
#[kube(group = "model.example.com", version = "v1", kind = "Parent", namespaced)]
#[kube(status = "CommonStatus", schema = "disabled")]
pub(super) struct ParentSpec {
    pub(super) children: BTreeSet<String>,
    pub(super) value: u32,
}

impl ParentSpec {
    /// The key `even` comes and goes.
    pub(super) fn data(&self) -> Value {
        let value = self.value.to_string();
        if self.value.is_multiple_of(2) {
            json!({"value": value, "even": ""})
        } else {
            json!({"value": value})
        }
    }
}

pub(super) struct Author(pub(super) Chance);

impl Reconciler for Author {
    type Kind = Parent;
    const FINALIZER: Option<&str> = Some("example.com/parent");

    async fn apply(&self, parent: Arc<Parent>, pass: &mut Pass<Parent>) -> Result<Outcome, Failure> {
        self.0.delay(9).await;
        let spec = &parent.spec;
        let mut first_error = Ok(());
        for name in CHILDREN {
            let mut child: ConfigMap =
                serde_json::from_value(json!({"metadata": {"name": name}, "data": spec.data()}))?;
            let options = ChildOptions::new();
            let result = match (name, spec.children.contains(name)) {
                (OPTIONAL, false) => pass.ensure_absent::<ConfigMap>(name).await,
                (SHARED, false) => pass.ensure_absent_with::<ConfigMap>(name, options.without_owner()).await,
                (_, false) => Ok(()),
                (SHARED, true) => pass.apply_with(&child, options.without_owner()).await.map(drop),
                (FROZEN, true) => {
                    child.immutable = Some(true);
                    let options = options.recreate_if_immutable(PropagationPolicy::Background);
                    pass.apply_with(&child, options).await.map(drop)
                }
                (PASSWORD, true) => {
                    child.data = Some([(parent.name_any(), self.0.number().to_string())].into());
                    pass.create_once(&child).await.map(drop)
                }
                (_, true) => pass.apply(&child).await.map(drop),
            };
            first_error = first_error.and(result);
        }
        pass.prune::<ConfigMap>().await?;
        first_error.map(|()| Outcome::Done)
    }

    async fn clean_up(&self, _: Arc<Parent>, pass: &mut Pass<Parent>) -> Result<Outcome, Failure> {
        pass.ensure_absent::<ConfigMap>(OPTIONAL).await?;
        pass.ensure_absent_with::<ConfigMap>(SHARED, ChildOptions::new().without_owner()).await?;
        Ok(Outcome::Done)
    }
}
