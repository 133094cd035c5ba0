//! Saying once what keeps the operator from working.

use crate::store::lock;
use kube::api::ApiResource;
use std::{collections::BTreeMap, sync::Mutex};

/// The current problems, by subject. Each is logged when it begins and when it ends.
#[derive(Default)]
pub(crate) struct Problems(Mutex<BTreeMap<String, String>>);

impl Problems {
    /// `detail` may change from one try to the next, so only `problem` decides whether this is news.
    pub(crate) fn set(&self, subject: &str, problem: String, detail: &str) {
        let mut all = lock(&self.0);
        if !all.values().any(|known| *known == problem) {
            tracing::warn!(detail, "{problem}");
        }
        all.insert(subject.to_owned(), problem);
    }

    pub(crate) fn clear(&self, subject: &str) {
        if lock(&self.0).remove(subject).is_some() {
            tracing::info!("{subject} works again");
        }
    }

    #[cfg(feature = "operator")]
    pub(crate) fn all(&self) -> Vec<String> {
        let mut all: Vec<_> = lock(&self.0).values().cloned().collect();
        all.dedup();
        all
    }
}

/// Why a request with this verb failed, and the cure.
pub(crate) fn explain(kind: &ApiResource, verb: &str, error: &kube::Error) -> String {
    let ApiResource { plural, group, version, .. } = kind;
    let code = match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    };
    match code {
        Some(404) => format!("the API server doesn't serve {plural}.{group} at {version}: install that CRD"),
        Some(403) => format!(
            "the operator may not {verb} {plural}: grant it `{verb}` on `{plural}` in the API group \"{group}\""
        ),
        Some(401) => {
            "the API server doesn't accept the operator's credentials: check its token or certificate".into()
        }
        Some(400 | 500) => format!(
            "the {verb} of {plural} keeps failing: check the label selector, and any conversion webhook of the kind"
        ),
        _ => "the API server doesn't answer: check that it runs, and its address in the kubeconfig".into(),
    }
}
